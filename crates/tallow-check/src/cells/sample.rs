//! A synthetic screen: each perturbed gene shifts the expression of all others, and pairs add up.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hdf5_pure::{AttrValue, FileBuilder};
use tallow_cells::{GrnConfig, Selection};
use tallow_loader::Rng;

const GENES: usize = 96;
const PARTS: usize = 5;
const LINES: [&str; 2] = ["line1", "line2"];
/// The number of cells for each condition in each cell line.
const CELLS: usize = 5;

/// Writes the screen as `.h5ad`. Gives its path, and settings that hold out some of the pairs.
pub(super) fn make(scratch: &Path, seed: u64) -> Result<(PathBuf, GrnConfig)> {
    let path = scratch.join("screen.h5ad");
    write(&draw_cells(seed), &path)?;
    let config = GrnConfig::default()
        .with_match_columns(["line"])
        .with_genes(GENES / 2)
        .with_hold_out(Selection::Share(0.3))
        .with_hold_out_parts(2);
    Ok((path, config))
}

/// The rows of `X`, flat, and the columns of `obs`.
#[derive(Default)]
struct Cells {
    values: Vec<f32>,
    conditions: Vec<String>,
    lines: Vec<String>,
}

/// Cells of the control, of each single perturbation and of each pair.
fn draw_cells(seed: u64) -> Cells {
    let mut rng = Rng::new(&[seed]).named("cells sample");
    let baselines = LINES.map(|_| draw_profile(&mut rng));
    let effects = [(); PARTS].map(|()| draw_profile(&mut rng));
    let mut cells = Cells::default();
    // A condition has a bit for each part.
    for condition in (0..1u32 << PARTS).filter(|condition| condition.count_ones() <= 2) {
        let parts: Vec<_> = (0..PARTS).filter(|part| condition >> part & 1 == 1).collect();
        let mut label: Vec<_> = parts.iter().map(|part| format!("gene{part}")).collect();
        label.resize(2, "ctrl".into());
        for line in (0..CELLS * LINES.len()).map(|cell| cell % LINES.len()) {
            for (gene, baseline) in baselines[line].iter().enumerate() {
                let shift: f64 = parts.iter().map(|&part| effects[part][gene] - 0.5).sum();
                let level = 2.0 * baseline + shift + 0.1 * rng.normal();
                cells.values.push(level.max(0.0) as f32);
            }
            cells.conditions.push(label.join("+"));
            cells.lines.push(LINES[line].into());
        }
    }
    cells
}

fn draw_profile(rng: &mut Rng) -> [f64; GENES] {
    [(); GENES].map(|()| rng.uniform())
}

fn write(cells: &Cells, path: &Path) -> Result<()> {
    let count = cells.conditions.len();
    let cell_names: Vec<_> = (0..count).map(|cell| format!("cell{cell}")).collect();
    let gene_names: Vec<_> = (0..GENES).map(|gene| format!("gene{gene}")).collect();
    let mut file = FileBuilder::new();
    file.create_dataset("X").with_f32_data(&cells.values).with_shape(&[count as u64, GENES as u64]);
    let obs = [("_index", &cell_names), ("condition", &cells.conditions), ("line", &cells.lines)];
    add_frame(&mut file, "obs", &obs);
    add_frame(&mut file, "var", &[("_index", &gene_names)]);
    Ok(file.write(path)?)
}

fn add_frame(file: &mut FileBuilder, name: &str, columns: &[(&str, &Vec<String>)]) {
    let mut frame = file.create_group(name);
    frame.set_attr("_index", AttrValue::VarLenString("_index".into()));
    for (name, column) in columns {
        let texts: Vec<_> = column.iter().map(String::as_str).collect();
        frame.create_dataset(name).with_vlen_strings(&texts);
    }
    file.add_group(frame.finish());
}
