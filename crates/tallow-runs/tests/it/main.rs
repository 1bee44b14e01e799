//! Journals, whole, cut and damaged.

mod images;
mod views;

use std::fs;

use dbg_log::{Logger, Point, Sink, Status};
use tallow_runs::{Entry, Error, RunStatus, Runs};
use tempfile::TempDir;

const FIXTURE: &[u8] = include_bytes!("../../../../fixtures/v1/run/journal");
/// Where each of its entries ends, as `fixtures/journal.py` prints.
const ENDS: [usize; 7] = [53, 79, 105, 179, 205, 234, 263];

fn fixture_entries() -> [Entry; 7] {
    let point = |key: &str, step, value| Point { key: key.into(), step, value, timestamp_ms: 2000 };
    [
        Entry::Start {
            timestamp_ms: 1000,
            id: "run".into(),
            experiment: "go".into(),
            name: "碁".into(),
        },
        Entry::Param { key: "lr".into(), value: "0.1".into() },
        Entry::Tag { key: "host".into(), value: "a".into() },
        Entry::Points(vec![point("train/loss", 10, 0.5), point("val", 7, f64::INFINITY)]),
        Entry::Artifact { name: "notes.txt".into() },
        Entry::Resume { timestamp_ms: 3000, step: 5 },
        Entry::End { timestamp_ms: 4000, status: Status::Failed },
    ]
}

fn with_journal(bytes: &[u8]) -> (TempDir, Runs) {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("run")).unwrap();
    fs::write(dir.path().join("run/journal"), bytes).unwrap();
    let runs = Runs::in_folder(dir.path());
    (dir, runs)
}

fn entries(runs: &Runs, id: &str) -> Vec<Entry> {
    runs.find(id).unwrap().entries().unwrap().map(Result::unwrap).collect()
}

#[test]
fn cut_at_any_byte_it_opens_with_every_whole_entry_and_goes_on() {
    for cut in 0..=FIXTURE.len() {
        let (_dir, runs) = with_journal(&FIXTURE[..cut]);
        let whole = &fixture_entries()[..ENDS.partition_point(|&end| end <= cut)];
        assert_eq!(entries(&runs, "run"), whole, "cut at {cut}");
        let status = if cut == FIXTURE.len() { RunStatus::Failed } else { RunStatus::Killed };
        assert_eq!(runs.find("run").unwrap().status, status);
        assert_eq!(runs.find("run").unwrap().params().unwrap().len(), usize::from(cut >= ENDS[1]));

        runs.reopen("run", 9).unwrap().end(Status::Finished).unwrap();
        let after = entries(&runs, "run");
        assert!(after.starts_with(whole), "cut at {cut}");
        assert!(matches!(
            after[whole.len().max(1)..],
            [Entry::Resume { step: 9, .. }, Entry::End { .. }]
        ));
    }
}

#[test]
fn a_flipped_byte_is_reported_and_costs_only_its_entry_even_after_reopening() {
    for at in 12..FIXTURE.len() {
        let mut bytes = FIXTURE.to_vec();
        bytes[at] ^= 0x10;
        let (_dir, runs) = with_journal(&bytes);
        drop(runs.reopen("run", 0).unwrap());
        let (sound, damaged): (Vec<_>, Vec<_>) =
            runs.find("run").unwrap().entries().unwrap().partition(Result::is_ok);
        let hit = ENDS.partition_point(|&end| end <= at);
        let mut expected = fixture_entries().to_vec();
        expected.remove(hit);
        assert_eq!(sound.into_iter().flatten().take(6).collect::<Vec<_>>(), expected, "byte {at}");
        assert!(
            matches!(damaged[..], [Err(Error::Damaged { byte, length, .. })] if (byte + length) as usize == ENDS[hit])
        );
    }
}

#[test]
fn zeros_after_a_power_cut_are_an_end_and_a_newer_version_is_refused() {
    let (_dir, runs) = with_journal(&[&FIXTURE[..ENDS[3]], &[0; 4096]].concat());
    assert_eq!(entries(&runs, "run"), fixture_entries()[..4]);

    let (_dir, runs) = with_journal(&[b"TLWJOURN\x02\0\0\0", &FIXTURE[12..]].concat());
    assert!(runs.reopen("run", 0).unwrap_err().to_string().contains("version 2, newer"));
    let listed = runs.list().unwrap().remove(0).unwrap_err().to_string();
    assert!(listed.contains("version 2, newer"), "{listed}");
}

#[test]
fn a_live_run_is_running_and_has_one_writer() {
    let dir = tempfile::tempdir().unwrap();
    let runs = Runs::in_folder(dir.path());
    let journal = runs.create("go", "live").unwrap();
    assert_eq!(runs.find("live").unwrap().status, RunStatus::Running);
    assert!(matches!(runs.reopen(journal.id(), 0), Err(Error::Busy { .. })));

    let log = Logger::new(journal.clone());
    (0..2500).for_each(|key| log.add(&format!("key{key}"), key));
    log.flush().unwrap();
    let points = runs.find("live").unwrap().points().unwrap();
    assert!(points.map(|point| point.unwrap().value).eq((0..2500).map(f64::from)));

    fs::write(dir.path().join("notes.txt"), "text").unwrap();
    journal.add_artifact(dir.path().join("notes.txt")).unwrap();
    let panic = std::thread::spawn(move || panic!("planted, with {log:?}")).join().unwrap_err();
    assert!(panic.downcast::<String>().unwrap().starts_with("planted"));
    let run = runs.find(journal.id()).unwrap();
    assert_eq!(
        (run.status, fs::read(run.artifact("notes.txt")).unwrap()),
        (RunStatus::Failed, b"text".into())
    );
}

#[test]
fn a_run_is_found_by_id_name_or_part_of_an_id_unless_that_is_ambiguous() {
    let dir = tempfile::tempdir().unwrap();
    let runs = Runs::in_folder(dir.path().join("new"));
    assert!(runs.list().unwrap().is_empty());
    let ids = ["a", "a", "b"].map(|name| runs.create("go", name).unwrap().id().to_owned());
    assert_eq!(runs.find("b").unwrap().id, ids[2]);
    assert_eq!(runs.find(&ids[1][18..]).unwrap().id, ids[1]);
    assert!(matches!(runs.find("a"), Err(Error::Ambiguous { ids, .. }) if ids.len() == 2));
    assert!(matches!(runs.find("other"), Err(Error::NoSuchRun { .. })));
    let found = runs.find_each(&["b", "a", &ids[0], "other"]);
    let found: Vec<_> = found.into_iter().map(|run| Some(run.ok()?.id)).collect();
    assert_eq!(found, [Some(ids[2].clone()), None, Some(ids[0].clone()), None]);
}

#[test]
fn an_entry_that_has_lost_bytes_hides_none_after_it() {
    let (_dir, runs) =
        with_journal(&[&FIXTURE[..ENDS[2] + 10], &FIXTURE[ENDS[3]..ENDS[4]]].concat());
    for _ in 0..2 {
        let found: Vec<_> = runs.find("run").unwrap().entries().unwrap().collect();
        assert!(matches!(
            found[3..5],
            [Err(Error::Damaged { length: 10, .. }), Ok(Entry::Artifact { .. })]
        ));
        drop(runs.reopen("run", 0).unwrap());
    }
}
