use hdf5_pure::FileBuilder;
use tallow_loader::Rng;

use super::Found;
use crate::Folder;

const CELLS: usize = 240;
const GENES: usize = 24;

struct Cell {
    values: Vec<f32>,
    condition: String,
    /// One of four, each with its own expression.
    origin: String,
}

/// Three conditions and a control, evenly over the origins. `obs` also has a column that follows
/// the condition and one that is random, and neither is worth matching on.
fn screen(change: impl Fn(usize, &mut Cell)) -> Folder {
    let folder = Folder::new();
    write(&folder, change);
    folder.write("job.toml", "[cells]\nmatch = \"origin\"");
    folder
}

fn write(folder: &Folder, change: impl Fn(usize, &mut Cell)) {
    let mut rng = Rng::new(&[]);
    let mut cells = Vec::new();
    for row in 0..CELLS {
        let level = |gene| 1.0 + rng.uniform() as f32 + if gene % 4 == row % 4 { 3.0 } else { 0.0 };
        let condition = ["ctrl", "A", "B", "C"][row / 4 % 4].into();
        cells.push(Cell {
            values: (0..GENES).map(level).collect(),
            condition,
            origin: format!("o{}", row % 4),
        });
        change(row, &mut cells[row]);
    }
    let values: Vec<_> = cells.iter().flat_map(|cell| cell.values.clone()).collect();
    let mut file = FileBuilder::new();
    let shape = [CELLS as u64, GENES as u64];
    file.create_dataset("X").with_f32_data(&values).with_shape(&shape);
    let mut layers = file.create_group("layers");
    let doubled: Vec<_> = values.iter().map(|value| 2.0 * value).collect();
    layers.create_dataset("doubled").with_f32_data(&doubled).with_shape(&shape);
    file.add_group(layers.finish());

    let obs: Vec<(_, Vec<String>)> = vec![
        ("_index", (0..CELLS).map(|row| format!("cell{row}")).collect()),
        ("condition", cells.iter().map(|cell| cell.condition.clone()).collect()),
        ("guide", cells.iter().map(|cell| format!("{}_1", cell.condition)).collect()),
        ("lane", (0..CELLS).map(|_| rng.below(3).to_string()).collect()),
        ("origin", cells.iter().map(|cell| cell.origin.clone()).collect()),
    ];
    let var = vec![("_index", (0..GENES).map(|gene| format!("gene{gene}")).collect())];
    for (name, columns) in [("obs", obs), ("var", var)] {
        let mut frame = file.create_group(name);
        for (name, column) in columns {
            frame
                .create_dataset(name)
                .with_vlen_strings(&Vec::from_iter(column.iter().map(String::as_str)));
        }
        file.add_group(frame.finish());
    }
    file.write(folder.path("screen.h5ad")).unwrap();
}

fn data(folder: &Folder) -> Found {
    Found::by(folder, "cells", "--cells screen.h5ad --config job.toml", "data")
}

#[test]
fn a_sound_screen_passes_once_it_is_matched() {
    let folder = screen(|_, _| {});
    data(&folder).is_clean(&["sample of 240 cells", "0 left out"]);
    folder.write("job.toml", "");
    data(&folder).warns(&["in 75% of pairs", "\"cell4\" (o0)", "`match = \"origin\"`"]);
}

#[test]
fn columns_that_follow_the_condition_or_chance_are_no_alarm() {
    let folder = screen(|_, cell| cell.origin = "one".into());
    folder.write("job.toml", "");
    data(&folder).is_clean(&[]);
}

#[test]
fn cells_that_are_all_alike_fail_and_many_copies_or_empty_cells_warn() {
    data(&screen(|_, cell| cell.values = vec![2.0; GENES]))
        .fails(&["no variation", "240 sampled cells are alike"]);
    let plant = |level| {
        screen(move |row, cell| {
            if row < 60 {
                cell.values = vec![level; GENES]
            }
        })
    };
    data(&plant(2.0)).warns(&["59 of 240", "copies"]);
    data(&plant(0.0)).warns(&["60 of 240", "zero in every gene"]);
}

#[test]
fn cells_that_are_left_out_are_counted_and_named() {
    let unlabelled = screen(|row, cell| {
        if row >= 120 {
            cell.condition.clear()
        }
    });
    data(&unlabelled).warns(&["120 of 240 cells (50%) are left out", "no label", "\"cell120\""]);
    let unmatched = screen(|_, cell| {
        if cell.condition == "B" {
            cell.origin = "elsewhere".into()
        }
    });
    data(&unmatched).warns(&["60 of 240", "no control cell in their group", "\"cell8\""]);
}

#[test]
fn a_condition_with_very_few_cells_is_named() {
    let folder = screen(|row, cell| {
        if [4, 5].contains(&row) {
            cell.condition = "rare".into()
        }
    });
    data(&folder).warns(&["1 of 4 conditions", "very few cells", "\"rare\" has 2"]);
}

#[test]
fn a_cursor_notices_other_values_and_another_layer() {
    let folder = screen(|_, _| {});
    let line = "cells batches screen.h5ad --limit 1";
    folder.json(&format!("{line} --save-cursor cursor"));
    folder.json(&format!("{line} --cursor cursor"));
    folder.write("layer.toml", "[cells]\nlayer = \"doubled\"");
    folder.fails(&format!("{line} --cursor cursor --config layer.toml"), 1, "content has changed");
    write(&folder, |row, cell| cell.values[3] += f32::from(row == 77));
    folder.fails(&format!("{line} --cursor cursor"), 1, "--ignore-content");
    folder.json(&format!("{line} --cursor cursor --ignore-content"));
}
