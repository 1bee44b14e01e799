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
