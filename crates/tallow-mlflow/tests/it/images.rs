//! Images on their way to the server.

use std::fs;

use tallow_mlflow::{Image, Run, sync};
use tallow_runs::Summary;

use crate::mirror::{config, info};
use crate::server::{Fault, Server};

fn grey(shade: u8) -> Image {
    Image::from_rgb(1, 1, vec![shade; 3]).unwrap()
}

#[test]
fn a_repeated_step_replaces_its_image_whether_mirrored_or_synced() {
    let dir = tempfile::tempdir().unwrap();
    let live = Server::start();
    let run = Run::start("go", "run", config(&dir, Some(live.client()))).unwrap();
    run.image("val/a+b", 1, grey(1));
    run.image("val/a+b", 2, grey(2));
    run.end().unwrap();
    let run = Run::resume("run", 1, config(&dir, Some(live.client()))).unwrap();
    run.image("val/a+b", 2, grey(3));
    assert_eq!(run.end().unwrap().unsent, None);

    let run = info(&dir);
    let later = Server::start();
    later.state().only_for = Some(("mlflow-artifacts", Fault::status(503)));
    let error = sync(&later.client(), &run, |_, _| {}).unwrap_err().to_string();
    assert!(error.contains(".png: status 503"), "{error}");
    later.state().only_for = None;
    sync(&later.client(), &run, |_, _| {}).unwrap();

    let images = &Summary::read(&run).unwrap().images["val/a+b"];
    for server in [live, later] {
        assert_eq!(server.only_run().tags["mlflow.loggedImages"], "True");
        let artifacts = server.state().artifacts.clone();
        assert_eq!(artifacts.len(), 4);
        for (name, png) in artifacts {
            let name = percent_encoding::percent_decode_str(&name).decode_utf8_lossy();
            let rest = name.strip_prefix("0/0/artifacts/images/val~a_x2b_b+step+").unwrap();
            let step = rest.split_once("+timestamp+").unwrap().0.parse().unwrap();
            assert_eq!(png, run.png(&images[&step]).unwrap());
        }
    }
}

#[test]
fn a_run_that_is_dropped_keeps_its_images_and_a_disabled_one_takes_them() {
    Run::disabled().image("a", 1, grey(1));
    let dir = tempfile::tempdir().unwrap();
    let run = Run::start("go", "run", config(&dir, None)).unwrap();
    (0..20).for_each(|step| run.image("a", step, grey(1)));
    drop(run);
    assert_eq!(Summary::read(&info(&dir)).unwrap().images["a"].len(), 20);
    assert_eq!(fs::read_dir(info(&dir).folder.join("images")).unwrap().count(), 20);
}
