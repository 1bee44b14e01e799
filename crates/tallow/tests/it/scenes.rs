use serde_json::json;

use crate::Folder;
use crate::check::{failed, outcome};

/// A scene of 4×2 images, whose cameras stand at x = 0, 1, and so on.
pub fn write_scene(folder: &Folder, name: &str, views: usize) {
    let frame = |x: i32| json!({"file_path": format!("{x}.png"), "w2c": [[1, 0, 0, -x], [0, 1, 0, 0], [0, 0, 1, 0]], "fxfycxcy": [3, 3, 2, 1]});
    folder.write(
        &format!("{name}/opencv_cameras.json"),
        (0..3).map(frame).collect::<serde_json::Value>().to_string(),
    );
    for view in 0..views {
        let mut bytes = Vec::new();
        png::Encoder::new(&mut bytes, 4, 2)
            .write_header()
            .unwrap()
            .write_image_data(&std::array::from_fn::<u8, 8, _>(|at| (30 * at + view) as u8))
            .unwrap();
        folder.write(&format!("{name}/{view}.png"), bytes);
    }
}

#[test]
fn prints_scenes_and_batches_and_draws_a_sheet() {
    let folder = Folder::new();
    write_scene(&folder, "all/a", 2);
    write_scene(&folder, "all/none", 0);
    assert_eq!(
        folder.json("scenes info all")[0],
        json!({"path": "all/a", "format": "opencv", "views": 2, "listed": 3})
    );

    let batch = &folder.json("scenes batches all --bucket 4x4:1+1:1 --poses world --png sheets")[0];
    assert_eq!(
        (&batch["scenes"], &batch["intrinsics"][0][1]),
        (&json!(["all/a"]), &json!([6.0, 6.0, 2.0, 2.0]))
    );
    for view in 0..2 {
        assert_eq!(
            batch["images"][0][view],
            format!("all/a/{}.png", batch["c2w"][0][view][0][3].as_f64().unwrap().abs())
        );
    }
    let sheet = std::io::Cursor::new(std::fs::read(folder.path("sheets/batch-00000.png")).unwrap());
    assert_eq!(png::Decoder::new(sheet).read_info().unwrap().info().size(), (20, 10));

    folder.write("job.yaml", "training: {res_dict: [[4, 4]], num_views: [1], target_views: [1], batch_size_per_gpu: [1]}");
    folder.write("job.toml", "[scenes]\nbuckets = [{ size = { height = 4, width = 4 }, inputs = 1, targets = 1, batch_size = 1, weight = 2 }]");
    for config in ["job.yaml", "job.toml"] {
        assert_eq!(
            &folder.json(&format!("scenes batches all --config {config} --poses world"))[0],
            batch
        );
    }
    folder.fails("scenes batches all", 2, "--bucket");
    folder.fails("scenes batches all --bucket 4x4:0+1:1", 2, "size of zero");
    folder.fails("scenes batches all --bucket 4x4:2+1:1", 1, "no scene has more than 2");
}

#[test]
fn the_check_passes_on_one_view_names_what_is_left_out_and_fails_on_a_bad_image() {
    let folder = Folder::new();
    write_scene(&folder, "all/a", 1);
    write_scene(&folder, "all/none", 0);
    let report = &folder.json("check scenes --scenes all --steps 20")[0];
    assert!(outcome(report, "scenes", "files").1.contains("all/none"));
    folder.write("all/a/1.png", "<html>");
    assert!(
        outcome(&failed(&folder, "check scenes --scenes all"), "scenes", "files")
            .1
            .contains("all/a/1.png: expected a JPEG, PNG, WebP or TIFF")
    );
}

#[test]
fn every_command_takes_a_store() {
    let folder = Folder::new();
    ["all/a", "all/b", "all/c"].iter().for_each(|name| write_scene(&folder, name, 3));
    let prepared = &folder.json("scenes prepare all --out store --size 4x8")[0];
    assert_eq!((&prepared["scenes"], &prepared["views"]), (&json!(3), &json!(9)));
    assert_eq!(
        folder.json("scenes info store")[2],
        json!({"path": "all/c", "format": "opencv", "views": 3, "listed": 3, "prepared": "4x8"})
    );
    for (flags, count) in [
        ("--samples-per-scene 2", 6),
        ("--validation 0.3", 2),
        ("--validation 0.3 --split all", 3),
        ("--validation 0.3 --split val", 1),
    ] {
        let [ours, folders] = ["store", "all"]
            .map(|path| folder.json(&format!("scenes batches {path} --bucket 4x8:2+0:1 {flags}")));
        assert!(ours == folders && ours.len() == count, "{flags}");
    }
    let report = &folder.json("check scenes --scenes store --steps 20")[0];
    assert!(outcome(report, "scenes", "files").1.contains("9 were decoded"));
    folder.fails("scenes prepare all --out store --size 4", 2, "should be HxW");
}

#[test]
fn held_out_scenes_are_shown_left_out_of_the_checks_epoch_and_among_all() {
    let folder = Folder::new();
    for name in ["all/test/a", "all/train/b", "all/train/c", "all/val/d"] {
        write_scene(&folder, name, 3);
    }
    let splits = folder.json("scenes info all").into_iter().map(|info| info["split"].clone());
    assert_eq!(splits.collect::<serde_json::Value>(), json!(["test", null, null, "val"]));
    for (split, count) in [("train", 2), ("val", 1), ("test", 1), ("all", 4)] {
        let batches =
            folder.json(&format!("scenes batches all --bucket 4x8:2+1:1 --split {split}"));
        assert_eq!(batches.len(), count, "{split}");
    }
    let report = &folder.json("check scenes --scenes all --steps 2")[0];
    assert!(outcome(report, "scenes", "ranks").1.contains("each of 2 samples once"));
}

#[test]
fn prints_depth_and_masks_and_names_the_largest_model() {
    let folder = Folder::new();
    let store = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/v1-scenes/raw");
    std::os::unix::fs::symlink(store, folder.path("store")).unwrap();
    let batch =
        &folder.json("scenes batches store --bucket 8x12:1+1:1 --depth --masks --poses world")[0];
    assert_eq!(batch["mask_share"], json!([[0.75, 0.75]]));
    assert!((batch["mean_depth"][0][1].as_f64().unwrap() - 1.3555).abs() < 1e-6);

    for (model, images) in [(0, 1), (1, 2)] {
        folder.write(&format!("scene/sparse/{model}/cameras.txt"), "1 PINHOLE 4 2 3 3 2 1");
        folder.write(
            &format!("scene/sparse/{model}/images.txt"),
            "1 1 0 0 0 0 0 0 1 a.png\n\n".repeat(images),
        );
    }
    folder.fails("scenes info scene", 0, "scene/sparse/1, which has 2 images");
    folder.fails("scenes batches scene --bucket 4x4:1+0:1", 1, "there is no scene/images/a.png");
}

#[test]
fn the_check_warns_of_depth_in_the_wrong_unit() {
    let folder = Folder::new();
    write_scene(&folder, "scene", 3);
    let depth = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/scenes/depth-u16.png");
    for (scale, is_wrong) in [(1e-3, false), (1e-6, true)] {
        folder.write(
            "job.toml",
            format!("[scenes]\ndepth = true\ndepth_path = {depth:?}\ndepth_scale = {scale:e}"),
        );
        let report = folder.run("check scenes --scenes scene --steps 2 --config job.toml --json");
        assert_eq!(report.stdout.contains("is `depth_scale` right?"), is_wrong);
    }
}
