use std::fs;
use std::path::{Path, PathBuf};

use candle_core::DType;
use tallow_train::{Checkpoint, Checkpoints, Error, Group, Saved};

use crate::checkpoints::cursor;
use crate::{model, weights};

/// A job on a node of its own: gives the step that it found, and saves these steps with their losses.
fn job(place: &Path, seed: u64, saves: &[(u64, f64)]) -> (Option<u64>, Vec<f64>) {
    let node = tempfile::tempdir().unwrap();
    let group = Group::alone();
    let (parameters, _) = model(seed, 2, DType::F32);
    let mut checkpoints = Checkpoints::new(node.path(), 2, &group).copied_to(place);
    let found = checkpoints.load_with::<()>(&parameters, &mut []).unwrap();
    for &(step, loss) in saves {
        let checkpoint = Checkpoint::new(step, cursor(), None, ()).with_loss(loss);
        checkpoints.save_in_background(&parameters, &[], &checkpoint).unwrap();
    }
    (found.map(|found| found.step), weights(&parameters))
}

fn steps_in(place: &Path) -> Vec<u64> {
    Saved::all(place).unwrap().iter().map(|saved| saved.step).collect()
}

#[test]
fn a_new_node_goes_on_from_the_copies_which_keep_the_newest_and_the_best() {
    let dir = tempfile::tempdir().unwrap();
    let place = dir.path().join("copies");
    let (found, first_weights) =
        job(&place, 1, &[(10, 0.9), (20, 0.1), (30, 0.5), (40, 0.6), (50, 0.7)]);
    assert_eq!((found, steps_in(&place)), (None, vec![20, 40, 50]));
    assert_eq!(job(&place, 2, &[(60, 0.8)]), (Some(50), first_weights));
    assert_eq!(steps_in(&place), [20, 50, 60]);

    // A copy that was cut short has no manifest yet.
    let newest = Saved::newest(&place).unwrap().path;
    fs::remove_file(newest.join("checkpoint.json")).unwrap();
    assert_eq!(job(&place, 3, &[(61, 0.8)]).0, Some(50));
    assert!(steps_in(&place) == [20, 50, 61] && !newest.exists());
}

#[test]
fn a_copy_that_fails_stops_no_save_and_is_made_up_for() {
    let dir = tempfile::tempdir().unwrap();
    let group = Group::alone();
    let place = dir.path().join("copies");
    let (parameters, _) = model(1, 2, DType::F32);
    let mut checkpoints = Checkpoints::new(dir.path().join("node"), 2, &group).copied_to(&place);
    checkpoints.load_with::<()>(&parameters, &mut []).unwrap();
    fs::write(&place, "in the way").unwrap();
    checkpoints.save_with(&parameters, &[], &Checkpoint::new(1, cursor(), None, ())).unwrap();
    assert!(checkpoints.wait_for_copies().unwrap_err().to_string().contains("copies"));

    fs::remove_file(&place).unwrap();
    checkpoints.save_with(&parameters, &[], &Checkpoint::new(2, cursor(), None, ())).unwrap();
    checkpoints.wait_for_copies().unwrap();
    assert_eq!(steps_in(&place), [1, 2]);
}

/// Folders for nodes, and one place for their copies.
struct Cluster {
    dir: tempfile::TempDir,
    place: PathBuf,
    group: Group,
}

impl Cluster {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { place: dir.path().join("copies"), dir, group: Group::alone() }
    }

    fn without_copies(&self, node: &str) -> Checkpoints<'_> {
        Checkpoints::new(self.dir.path().join(node), 2, &self.group)
    }

    fn job(&self, node: &str) -> Checkpoints<'_> {
        self.without_copies(node).copied_to(&self.place)
    }
}

fn load(checkpoints: &Checkpoints<'_>) -> Result<Option<u64>, Error> {
    let found = checkpoints.load_with::<()>(&model(1, 2, DType::F32).0, &mut [])?;
    Ok(found.map(|found| found.step))
}

/// And waits for its copy.
fn save(checkpoints: &mut Checkpoints<'_>, step: u64) -> Result<(), Error> {
    let checkpoint = Checkpoint::new(step, cursor(), None, ());
    checkpoints.save_with(&model(1, 2, DType::F32).0, &[], &checkpoint)?;
    checkpoints.wait_for_copies()
}

#[track_caller]
fn assert_shared<T: std::fmt::Debug>(outcome: Result<T, Error>) {
    let message = outcome.unwrap_err().to_string();
    assert!(
        message.contains("copies/checkpoint-") && message.contains("its own place"),
        "{message}"
    );
}

#[test]
fn copies_without_a_manifest_that_can_be_read_give_no_fresh_start() {
    let cluster = Cluster::new();
    save(&mut cluster.job("first"), 10).unwrap();
    let manifest = Saved::newest(&cluster.place).unwrap().path.join("checkpoint.json");
    fs::remove_file(&manifest).unwrap();
    let message = load(&cluster.job("second")).unwrap_err().to_string();
    assert!(message.contains("step-10: damaged: its checkpoint.json is missing"), "{message}");
    assert_eq!(load(&cluster.job("first")).unwrap(), Some(10));

    // Unlike a permission, a link to itself also stops root.
    std::os::unix::fs::symlink(&manifest, &manifest).unwrap();
    let message = load(&cluster.job("second")).unwrap_err().to_string();
    assert!(message.contains("checkpoint.json: cannot"), "{message}");
}

#[test]
fn a_failed_last_copy_is_made_up_without_another_save() {
    let cluster = Cluster::new();
    let mut first = cluster.job("node");
    load(&first).unwrap();
    fs::write(&cluster.place, "in the way").unwrap();
    for error in [save(&mut first, 10).unwrap_err(), first.wait_for_copies().unwrap_err()] {
        assert!(error.to_string().contains("copies: cannot list: Not a directory"), "{error}");
    }
    fs::remove_file(&cluster.place).unwrap();
    first.wait_for_copies().unwrap();
    assert_eq!(steps_in(&cluster.place), [10]);
    drop(first);

    save(&mut cluster.without_copies("node"), 20).unwrap();
    let with_nothing_left_to_train = cluster.job("node");
    assert_eq!(load(&with_nothing_left_to_train).unwrap(), Some(20));
    with_nothing_left_to_train.wait_for_copies().unwrap();
    assert_eq!(steps_in(&cluster.place), [10, 20]);
}

#[test]
fn two_runs_in_one_place_neither_load_nor_prune_the_other_s_copies() {
    let cluster = Cluster::new();
    let mut first = cluster.job("first").named("small");
    let mut second = cluster.job("second");
    assert_eq!([load(&first).unwrap(), load(&second).unwrap()], [None, None]);
    save(&mut first, 10).unwrap();
    for step in 1..=3 {
        assert_shared(save(&mut second, step));
    }
    drop(second);
    assert_eq!(Saved::newest(cluster.dir.path().join("second")).unwrap().step, 3);
    save(&mut first, 20).unwrap();

    assert_shared(load(&cluster.job("second")));
    assert_shared(save(&mut cluster.job("never loaded"), 1));
    assert_shared(load(&cluster.job("new node").named("large")));
    assert_eq!(load(&cluster.job("new node").named("small")).unwrap(), Some(20));
    assert_eq!(steps_in(&cluster.place), [10, 20]);
}

#[test]
fn of_two_jobs_that_go_on_from_one_copy_only_one_copies() {
    let cluster = Cluster::new();
    let mut first = cluster.job("first");
    save(&mut first, 10).unwrap();
    let mut second = cluster.job("second");
    assert_eq!(load(&second).unwrap(), Some(10));
    save(&mut second, 11).unwrap();
    for step in [20, 30] {
        assert_shared(save(&mut first, step));
    }
    save(&mut second, 12).unwrap();
    assert_eq!(steps_in(&cluster.place), [11, 12]);
}

#[test]
fn a_released_run_goes_on_from_node_to_node_and_back() {
    let cluster = Cluster::new();
    let released =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/release-1/checkpoints");
    for folder in [&cluster.place, &cluster.dir.path().join("first")] {
        let mut copy = std::process::Command::new("cp");
        assert!(copy.arg("-r").arg(&released).arg(folder).status().unwrap().success());
    }
    let parameters = tallow_train::Parameters::new(0);
    let builder = parameters.builder(DType::F32, &candle_core::Device::Cpu);
    tallow_ops::Embedding::new(33, 32, builder.pp("tokens")).unwrap();
    tallow_ops::Linear::new(32, 33, builder.pp("head")).unwrap();
    for (node, step) in [("second", 3), ("first", 4), ("third", 5)] {
        let mut job = cluster.job(node).named("gpt");
        assert_eq!(job.load_with::<()>(&parameters, &mut []).unwrap().unwrap().step, step);
        job.save_with(&parameters, &[], &Checkpoint::new(step + 1, cursor(), None, ())).unwrap();
        job.wait_for_copies().unwrap();
    }
    save(&mut cluster.without_copies("other"), 1).unwrap();
    assert_shared(load(&cluster.job("other")));
}

#[test]
fn a_killed_copy_leaves_no_litter() {
    let cluster = Cluster::new();
    save(&mut cluster.job("node"), 10).unwrap();
    save(&mut cluster.without_copies("node"), 20).unwrap();
    // The first is copied again, and the second was of a node that is gone.
    for killed in ["checkpoint-000002-step-20", "checkpoint-000003-step-25"] {
        let copy = cluster.place.join(killed);
        fs::create_dir(&copy).unwrap();
        fs::write(copy.join(".tallow-x1Y2z3.tmp"), "half of the weights").unwrap();
    }
    let mut job = cluster.job("node");
    assert_eq!(load(&job).unwrap(), Some(20));
    save(&mut job, 30).unwrap();
    let copies = fs::read_dir(&cluster.place).unwrap();
    let files = copies.map(|copy| fs::read_dir(copy.unwrap().path()).unwrap().count());
    assert_eq!((files.collect(), steps_in(&cluster.place)), (vec![2, 2], vec![20, 30]));
}
