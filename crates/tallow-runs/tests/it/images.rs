//! Images in a run's folder and journal.

use std::fs;
use std::io::Cursor;

use dbg_log::{Sink, Status};
use tallow_runs::{Entry, Error, Image, Journal, RunInfo, RunStatus, Runs, Summary};

fn grey(shade: u8) -> Image {
    Image::from_rgb(1, 1, vec![shade; 3]).unwrap()
}

/// The height, the width and the pixels.
fn decoded(png: Vec<u8>) -> (u32, u32, Vec<u8>) {
    let mut reader = png::Decoder::new(Cursor::new(png)).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let info = reader.next_frame(&mut pixels).unwrap();
    (info.height, info.width, pixels)
}

fn shades(run: &RunInfo) -> String {
    let summary = Summary::read(run).unwrap();
    let mut shown = Vec::new();
    for image in summary.images.values().flat_map(|images| images.values()) {
        let (_, _, pixels) = decoded(run.png(image).unwrap());
        shown.push(format!("{}@{}={}", image.key, image.step, pixels[0]));
    }
    shown.join(" ")
}

fn started() -> (tempfile::TempDir, Runs, Journal) {
    let dir = tempfile::tempdir().unwrap();
    let runs = Runs::in_folder(dir.path());
    let journal = runs.create("go", "run").unwrap();
    (dir, runs, journal)
}

#[test]
fn an_image_is_stored_by_a_flush_and_a_changed_file_is_noticed() {
    let (_dir, runs, mut journal) = started();
    let pixels: Vec<u8> = (0..18).collect();
    journal.add_image("val.sample", 7, Image::from_rgb(2, 3, pixels.clone()).unwrap());
    journal.flush().unwrap();
    let run = runs.find("run").unwrap();
    let image = &Summary::read(&run).unwrap().images["val/sample"][&7];
    assert_eq!((image.height, image.width), (2, 3));
    assert_eq!(decoded(run.png(image).unwrap()), (2, 3, pixels));
    fs::write(run.image_path(image), "another file").unwrap();
    assert!(matches!(run.png(image), Err(Error::ImageChanged { .. })));
}

#[test]
fn pixels_must_fit_the_size() {
    let error = Image::from_rgb(2, 3, vec![0; 6]).unwrap_err();
    assert!(error.to_string().ends_with("has 18 bytes, not 6"), "{error}");
    for (height, width) in [(0, 3), (3, 0), (usize::MAX, 2)] {
        assert!(matches!(Image::from_rgb(height, width, Vec::new()), Err(Error::ImageSize { .. })));
    }
}

#[test]
fn a_repeated_step_has_the_image_of_its_last_run() {
    let (_dir, runs, mut journal) = started();
    for step in 1..=4 {
        journal.add_image("a", step, grey(1));
    }
    journal.add_image("b", 2, grey(1));
    journal.end(Status::Killed).unwrap();
    let mut journal = runs.reopen("run", 2).unwrap();
    journal.add_image("a", 2, grey(2));
    journal.add_image("a", 3, grey(2));
    journal.add_image("a", 3, grey(3));
    journal.end(Status::Finished).unwrap();
    let run = runs.find("run").unwrap();
    assert_eq!(shades(&run), "a@1=1 a@2=2 a@3=3 b@2=1");

    #[cfg(feature = "tensorboard")]
    {
        let events = tallow_runs::EventFiles::export(&run, run.folder.join("logdir")).unwrap();
        let files = tallow_files::list(events.folder()).unwrap();
        let bytes: Vec<_> = files.iter().flat_map(|file| fs::read(file).unwrap()).collect();
        assert_eq!(bytes.windows(4).filter(|window| window == b"\x89PNG").count(), 4);
    }
}

#[test]
fn no_key_becomes_a_path() {
    let (dir, runs, mut journal) = started();
    for key in ["../../out", "/root\0", "..", "", &"long".repeat(300)] {
        journal.add_image(key, 1, grey(1));
    }
    journal.end(Status::Finished).unwrap();
    let run = runs.find("run").unwrap();
    assert_eq!(shades(&run), "out@1=1 root\0@1=1");
    let files = tallow_files::walk(dir.path(), |_| true).unwrap();
    let images = files.iter().filter(|file| file.parent() == Some(&run.folder.join("images")));
    assert_eq!((files.len(), images.count()), (3, 2));
}

#[test]
fn an_image_that_cannot_be_written_or_comes_late_costs_nothing_else() {
    let (_dir, runs, mut journal) = started();
    let obstacle = journal.folder().join("images");
    fs::write(&obstacle, "no folder").unwrap();
    journal.add_image("a", 1, grey(1));
    journal.flush().unwrap();
    fs::remove_file(&obstacle).unwrap();
    journal.add_image("a", 2, grey(2));
    journal.end(Status::Finished).unwrap();
    journal.add_image("a", 3, grey(3));
    let run = runs.find("run").unwrap();
    assert_eq!((shades(&run).as_str(), run.status), ("a@2=2", RunStatus::Finished));
}

/// The entry is built by hand, as `docs/reference/formats.md` has it.
#[test]
fn an_entry_whose_file_is_outside_the_run_is_damage() {
    for (file, is_sound) in [("1.png", true), ("../1.png", false)] {
        let mut body = vec![8];
        for number in [5000u64, 7, 2, 3, 0] {
            body.extend(number.to_le_bytes());
        }
        for text in ["key", file] {
            body.extend((text.len() as u32).to_le_bytes());
            body.extend(text.as_bytes());
        }
        let mut bytes = crate::FIXTURE.to_vec();
        for part in [&(body.len() as u32).to_le_bytes()[..], &body] {
            bytes.extend(part);
            bytes.extend(crc32fast::hash(part).to_le_bytes());
        }
        let (_dir, runs) = crate::with_journal(&bytes);
        match runs.find("run").unwrap().entries().unwrap().last().unwrap() {
            Ok(Entry::Image(image)) if is_sound => {
                let fields = (image.timestamp_ms, image.step, image.height, image.width);
                assert_eq!((&*image.key, fields), ("key", (5000, 7, 2, 3)));
            }
            other => assert!(!is_sound && matches!(other, Err(Error::Damaged { .. }))),
        }
    }
}
