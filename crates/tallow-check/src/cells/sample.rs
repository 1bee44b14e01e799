//! A synthetic screen: each perturbed gene shifts the expression of all others, and pairs add up.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hdf5_pure::{AttrValue, FileBuilder};
use tallow_cells::{GrnConfig, Selection};
use tallow_loader::Rng;

const GENES: usize = 96;
const PARTS: usize = 5;
const LINES: [&str; 2] = ["line1", "line2"];
/// Of each condition in each line.
const CELLS: usize = 5;

/// Writes the screen as `.h5ad`. Gives its path, and settings that hold out some of the pairs.
pub(super) fn make(scratch: &Path, seed: u64) -> Result<(PathBuf, GrnConfig)> {
    let mut rng = Rng::new(&[seed]).named("cells sample");
    let mut profile = || [(); GENES].map(|()| rng.uniform());
    let (baselines, effects) = (LINES.map(|_| profile()), [(); PARTS].map(|()| profile()));
    let (mut values, mut obs) = (Vec::new(), [const { Vec::new() }; 3]);
    for condition in (0..1u32 << PARTS).filter(|condition| condition.count_ones() <= 2) {
        let parts: Vec<_> = (0..PARTS).filter(|part| condition >> part & 1 == 1).collect();
        let mut label: Vec<_> = parts.iter().map(|part| format!("gene{part}")).collect();
        label.resize(2, "ctrl".into());
        for line in (0..CELLS * LINES.len()).map(|cell| cell % LINES.len()) {
            values.extend((0..GENES).map(|gene| {
                let shift: f64 = parts.iter().map(|&part| effects[part][gene] - 0.5).sum();
                (2.0 * baselines[line][gene] + shift + 0.1 * rng.normal()).max(0.0) as f32
            }));
            let row = [format!("cell{}", obs[0].len()), label.join("+"), LINES[line].into()];
            obs.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
    }

    let (mut file, genes) =
        (FileBuilder::new(), [Vec::from_iter((0..GENES).map(|gene| format!("gene{gene}")))]);
    file.create_dataset("X")
        .with_f32_data(&values)
        .with_shape(&[obs[0].len() as u64, GENES as u64]);
    for (name, columns) in [("obs", &obs[..]), ("var", &genes)] {
        let mut frame = file.create_group(name);
        frame.set_attr("_index", AttrValue::VarLenString("_index".into()));
        for (name, column) in ["_index", "condition", "line"].into_iter().zip(columns) {
            frame
                .create_dataset(name)
                .with_vlen_strings(&Vec::from_iter(column.iter().map(String::as_str)));
        }
        file.add_group(frame.finish());
    }
    let path = scratch.join("screen.h5ad");
    file.write(&path)?;
    let config = GrnConfig::default()
        .with_match_column("line")
        .with_genes(GENES / 2)
        .with_hold_out(Selection::Share(0.3))
        .with_hold_out_parts(2);
    Ok((path, config))
}
