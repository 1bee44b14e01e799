//! Telling runs apart without a server.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use tallow_mlflow::{Image, Run, RunConfig, Status};
use tallow_runs::Runs;

use crate::Folder;

fn config(folder: &Folder) -> RunConfig {
    let mut config = RunConfig::default().with_runs(Runs::in_folder(folder.path("tallow-runs")));
    config.log.every = 1;
    config
}

fn train(run: &Run, lr: f64, first_step: u64, losses: &[f64]) {
    run.params(&json!({"lr": lr, "seed": 9007199254740993u64})).unwrap();
    for (step, &loss) in (first_step..).zip(losses) {
        run.add("train.loss", loss);
        run.commit(step).unwrap();
    }
    run.flush().unwrap();
}

/// `slow` and `fast`, which was resumed after step 2 with another rate; and `broken`, of another experiment.
fn with_runs() -> Folder {
    let folder = Folder::new();
    let run = Run::start("go", "slow", config(&folder)).unwrap();
    train(&run, 0.001, 1, &[4.0, 3.5, 3.0]);
    run.end().unwrap();
    let run = Run::start("go", "fast", config(&folder)).unwrap();
    train(&run, 0.1, 1, &[4.0, 1.0, 9.0, 9.0]);
    run.end().unwrap();
    let run = Run::resume("fast", 2, config(&folder)).unwrap();
    train(&run, 0.01, 3, &[2.0]);
    run.end().unwrap();
    let broken = Run::start("chess", "broken", config(&folder)).unwrap();
    train(&broken, 0.001, 1, &[0.5, f64::NAN]);
    broken.end_as(Status::Failed).unwrap();
    folder
}

#[test]
fn compare_gives_the_params_that_differ_and_each_metric_as_last_run() {
    let folder = with_runs();
    let [slow, fast] = &folder.json("runs compare slow fast")[..] else { panic!() };
    assert_eq!(
        [&slow["params"], &fast["params"]],
        [&json!({"lr": "0.001"}), &json!({"lr": "0.01"})]
    );
    let changes = json!([{"value": "0.1"}, {"value": "0.01", "after_step": 2}]);
    assert_eq!(fast["param_changes"]["lr"], changes);
    let values =
        |run: &Value| ["last", "min", "max"].map(|key| run["metrics"]["train/loss"][key].clone());
    assert_eq!(json!([values(slow), values(fast)]), json!([[3.0, 3.0, 4.0], [2.0, 1.0, 4.0]]));

    let shown = folder.run("runs compare slow fast").stdout;
    assert!(shown.contains("0.1, then 0.01 after step 2") && !shown.contains("seed"), "{shown}");
    assert!(shown.contains("4.0000 ┤#") && shown.contains("1.0000 @ 2"), "{shown}");
    assert!(folder.run("runs show fast").stdout.contains("0.1, then 0.01 after step 2"));
    assert_eq!(folder.json("runs show fast")[0]["metrics"]["train/loss"]["points"], 3);
    folder.fails("runs compare slow fast --metric val", 1, "the scope \"val\"");
}

#[test]
fn an_experiment_is_compared_whole_and_by_groups() {
    let folder = with_runs();
    for (name, lr, loss) in [("a", 0.1, 1.0), ("b", 0.2, 7.0), ("c", 0.1, 2.0), ("d", 0.1, 6.0)] {
        let run = Run::start("sweep", name, config(&folder)).unwrap();
        train(&run, lr, 1, &[9.0, loss]);
        run.end().unwrap();
    }
    let line = "runs compare --experiment sweep --group-by lr";
    let mut groups = Vec::from_iter(
        folder.json(line).iter().map(|run| format!("{}{}", run["name"], run["group"])),
    );
    groups.sort();
    assert_eq!(groups.join(" ").replace('"', ""), "a0.1 b0.2 c0.1 d0.1");
    let shown = folder.run(line).stdout;
    let words = Vec::from_iter(shown.split_whitespace()).join(" ");
    assert!(words.contains("lr=0.1 3 3.0000 1.0000 6.0000"), "{shown}");

    folder.fails("runs compare --experiment none", 1, "no run of the experiment");
    folder.fails("runs compare slow --experiment sweep", 2, "cannot be used with");
    folder.fails("runs compare slow fast --group-by rate --html page", 1, "differ in [\"lr\"]");
    assert!(!folder.path("page").exists());
}

#[test]
fn a_page_holds_fifty_of_many_images_from_the_first_to_the_last() {
    let folder = Folder::new();
    let run = Run::start("go", "run", config(&folder)).unwrap();
    for step in 0..99 {
        run.image("val.sample", step, Image::from_rgb(1, 1, vec![0; 3]).unwrap());
    }
    run.end().unwrap();
    folder.json("runs compare run --metric val --html page");
    let page = std::fs::read_to_string(folder.path("page")).unwrap();
    let (_, data) = page.split_once("application/json\">").unwrap();
    let data: Value = serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap();
    let shown = data["runs"][0]["images"][0][1]["shown"].as_array().unwrap();
    assert!(shown.iter().map(|image| image[0].as_u64().unwrap()).eq((0..99).step_by(2)));
    assert_eq!(folder.json("runs show run")[0]["images"]["val/sample"][98]["step"], 98);
}

#[test]
fn list_gives_params_as_they_are_now_and_shows_those_that_differ() {
    let folder = with_runs();
    let [fast] = &folder.json("runs list --param lr=0.01")[..] else { panic!() };
    assert_eq!(fast["params"], json!({"lr": "0.01", "seed": "9007199254740993"}));
    let shown = folder.run("runs list").stdout;
    assert!(shown.contains("lr=0.01\n") && !shown.contains("seed"), "{shown}");
}

#[test]
fn list_filters_and_sorts() {
    let folder = with_runs();
    for (flags, expected) in [
        ("--experiment chess", "broken"),
        ("--status finished,killed --sort train/loss", "fast slow"),
        ("--param lr=1e-3 --status finished", "slow"),
        ("--param seed=9007199254740992", ""),
        ("--sort train.loss --reverse", "slow fast broken"),
        ("--sort train/loss --by min", "broken fast slow"),
    ] {
        let runs = folder.json(&format!("runs list {flags}"));
        let names: Vec<_> = runs.iter().map(|run| run["name"].as_str().unwrap()).collect();
        assert_eq!(names.join(" "), expected, "{flags}");
    }
    folder.fails("runs list --sort loss", 1, "none of these runs has");
    folder.fails("runs list --param lr", 2, "KEY=VALUE");
}

#[test]
fn export_takes_several_runs_and_can_give_superseded_points() {
    let folder = with_runs();
    let points = |line: &str| {
        let points = folder.json(&format!("runs export {line}"));
        Vec::from_iter(
            points.iter().map(|p| format!("{}{}", p["name"].as_str().unwrap_or(""), p["value"])),
        )
    };
    assert_eq!(
        points("slow fast"),
        ["slow4.0", "slow3.5", "slow3.0", "fast4.0", "fast1.0", "fast2.0"]
    );
    assert_eq!(points("fast --all"), ["4.0", "1.0", "9.0", "9.0", "2.0"]);
    let csv = folder.run("runs export slow fast").stdout;
    assert!(csv.starts_with("key,step,value,timestamp,id,name\n") && csv.ends_with(",fast\n"));
    folder.fails("runs export slow --format tensorboard", 2, "--out");
    folder.fails("runs export slow --out x", 2, "--format tensorboard");
}

#[test]
fn event_files_stay_within_the_logdir_whatever_the_run_is_called() {
    let folder = Folder::new();
    let run = Run::start("go", "../a/b", config(&folder)).unwrap();
    train(&run, 0.1, 1, &[1.0, 2.0]);
    run.end().unwrap();
    let exported = &folder.json("runs export ../a/b --format tensorboard --out logdir")[0];
    let id = exported["id"].as_str().unwrap();
    assert_eq!(exported["folder"], format!("logdir/_a_b-{}", &id[16..]));
    let [file] = &tallow_files::walk(&folder.path("logdir"), |_| true).unwrap()[..] else {
        panic!()
    };
    // The version, the start, the params and two steps.
    assert_eq!(folder.json(&format!("records verify {}", file.display()))[0]["records"], 5);
}

#[test]
fn follow_shows_new_points_and_ends_with_the_run() {
    let folder = Folder::new();
    let run = Run::start("go", "live", config(&folder)).unwrap();
    train(&run, 0.1, 1, &[5.0]);
    let mut child =
        folder.command("runs show live --follow --json").stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut shown = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut next_loss = || shown.next().unwrap()["metrics"]["train/loss"]["value"].clone();
    assert_eq!(next_loss(), 5.0);
    run.add("train/loss", 4.0);
    run.commit(2).unwrap();
    assert_eq!(next_loss(), 4.0);
    run.end().unwrap();
    assert_eq!(shown.last().unwrap()["status"], "finished");
    assert!(child.wait().unwrap().success());
}
