use std::fs;
use std::path::Path;

use candle_core::DType;
use tallow_train::{Checkpoint, Checkpoints, Group, Saved};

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
