use std::fs;

use ndarray::array;
use serde_json::json;
use tallow_multiview::*;
use tempfile::TempDir;

use crate::stage::write;
use crate::{FIXTURE_SIZE, assert_fails, batches, config, fixture, picture_error};

fn chunks() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for name in ["plain.torch", "views.torch"] {
        fs::copy(fixture("scenes").join(name), dir.path().join(name)).unwrap();
    }
    dir
}

/// Every view of a chunk with these bytes.
fn views_of(bytes: &[u8]) -> Result<Vec<View>, String> {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path().join("0.torch"), bytes);
    let all = || {
        let folder = SceneFolder::open(dir.path(), &SceneConfig::default())?;
        let views = (0..folder.scenes())
            .flat_map(|scene| (0..folder.views(scene).unwrap_or(1)).map(move |view| (scene, view)));
        let unnamed = |mut view: View| {
            view.path.clear();
            view
        };
        views
            .map(|(scene, view)| folder.view(scene, view, FIXTURE_SIZE).map(unnamed))
            .collect::<Result<_, _>>()
    };
    all().map_err(|error| error.to_string())
}

/// A zip whose one member is this pickle.
fn saved(pickle: &[u8]) -> Vec<u8> {
    let mut zip = rawzip::ZipArchiveWriter::new(Vec::new());
    let (mut entry, config) = zip.new_file("x/data.pkl").start().unwrap();
    let mut writer = config.wrap(&mut entry);
    std::io::Write::write_all(&mut writer, pickle).unwrap();
    let (_, descriptor) = writer.finish().unwrap();
    entry.finish(descriptor).unwrap();
    zip.finish().unwrap()
}

#[test]
fn reads_what_torch_saved() {
    let dir = chunks();
    let folder = SceneFolder::open(dir.path(), &SceneConfig::default()).unwrap();
    assert_eq!(folder.scenes(), 3);
    for (scene, (name, views)) in
        [("plain.torch/a", 4), ("plain.torch/b", 3), ("views.torch/c", 3)].into_iter().enumerate()
    {
        let info = folder.info(scene).unwrap();
        assert_eq!(
            (&info.path, info.layout, info.views),
            (&dir.path().join(name), Layout::PixelSplat, views)
        );
        for frame in 0..views {
            let view = folder.view(scene, frame, FIXTURE_SIZE).unwrap();
            assert_eq!(
                (picture_error(&view, frame), view.intrinsics),
                (0, [15.0, 16.0, 6.75, 3.0])
            );
            assert_eq!(view.c2w[0], [1.0, 0.0, 0.0, frame as f64]);
        }
    }
    assert_eq!(survey(dir.path().join("views.torch"), &SceneConfig::default()).unwrap().len(), 1);
}

#[test]
fn the_evaluation_index_fixes_the_views_in_chunks_and_in_their_store() {
    let dir = chunks();
    let index = dir.path().join("evaluation.json");
    let store = dir.path().join(".store");
    let entries = json!({"a": {"context": [0, 3], "target": [1, 2, 3]}, "b": null, "c": {"context": [0, 2], "target": [0, 1, 2]}});
    write(&index, entries.to_string());
    let config = config("8x12:2+3:2").with_frames(index).with_shuffle(false);
    let expected = batches(dir.path(), config.clone()).unwrap();
    assert_eq!(expected[0].inputs.frames, array![[0, 3], [0, 2]]);
    assert_eq!(expected[0].targets.frames, array![[1, 2, 3], [0, 1, 2]]);

    prepare(dir.path(), &store, &config, &PrepareConfig::new(FIXTURE_SIZE), |_, _| {}).unwrap();
    assert_eq!(batches(&store, config.clone()).unwrap(), expected);
    write(dir.path().join("views.torch"), "<html>");
    assert_fails(
        batches(dir.path(), config),
        "views.torch: expected a chunk that `torch.save` wrote, found an HTML page",
    );
}

#[test]
fn a_cut_or_a_changed_byte_is_an_error_or_changes_nothing() {
    let bytes = fs::read(fixture("scenes/plain.torch")).unwrap();
    let whole = views_of(&bytes).unwrap();
    for at in (0..bytes.len()).step_by(3) {
        assert_fails(views_of(&bytes[..at]), "0.torch");
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        assert!(views_of(&changed).map_or(true, |views| views == whole), "byte {at}");
    }
}

#[test]
fn nothing_in_a_pickle_is_run_and_none_can_exhaust_the_reader() {
    let dir = tempfile::tempdir().unwrap();
    let marker = dir.path().join("ran").display().to_string();
    let command = format!("touch {marker}");
    let call = [
        b"\x80\x02cos\nsystem\nX",
        &(command.len() as u32).to_le_bytes()[..],
        command.as_bytes(),
        b"\x85R.",
    ];
    assert_fails(views_of(&saved(&call.concat())), "it does not hold a list of scenes");
    assert!(!dir.path().join("ran").exists());

    let nested = [&b"]"[..], &[0x85; 200_000], b"."].concat();
    let doubled = [&b"]"[..], &b"q\0h\0\x86".repeat(200), b"."].concat();
    for pickle in [&nested[..], &doubled, b"]q\0h\0a."] {
        assert_fails(views_of(&saved(pickle)), "scene 0 has no `key`");
    }
    assert_fails(views_of(&saved(b"X\xff\xff\xff\xff")), "byte 0 of its pickle: it is cut short");
    assert_fails(views_of(&saved(b"Ni.")), "byte 1 of its pickle: the instruction 0x69");
}
