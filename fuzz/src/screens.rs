//! AnnData in HDF5 and in Zarr, prepared stores, and labels.

use std::path::Path;

use hdf5_pure::{AttrValue, FileBuilder};
use tallow_cells::{AnnData, Conditions, GrnConfig, GrnDataset};

use crate::{BETWEEN, fixture, parts, write};

/// Batches from the disk are those of the matrix in memory.
fn use_screen(path: &Path, layer: Option<&str>) -> Option<()> {
    let data = AnnData::open(path).ok()?;
    let _ = data.labels("condition").map(|labels| labels.counts().len());
    // Missing chunks may stand for a matrix of any size.
    if data.cells() * data.gene_names().len() >= 1 << 20 {
        return None;
    }
    let expression = data.expression(layer).ok()?;
    let mut entries = (0..data.cells()).flat_map(|cell| expression.row(cell));
    assert!(
        entries.all(|(gene, value)| (gene as usize) < data.gene_names().len() && value.is_finite())
    );

    let mut config =
        GrnConfig::default().with_memory(0).with_threads(1).with_batches_per_condition(1);
    config.layer = layer.map(Into::into);
    let batch = GrnDataset::open(path, config).ok()?.train().unwrap().epoch(0).next()?.unwrap();
    for (pair, row) in batch.cells.iter().zip(batch.tgt_cell_data.outer_iter()) {
        let value = |gene| {
            expression.row(pair[1]).find(|entry| entry.0 == gene).map_or(0.0, |entry| entry.1)
        };
        assert_eq!(row, batch.input_gene_ids.mapv(value));
    }
    Some(())
}

pub(crate) fn h5ad_seeds() -> Vec<Vec<u8>> {
    let mut file = FileBuilder::new();
    let [mut x, mut obs, mut var] = ["X", "obs", "var"].map(|name| file.create_group(name));
    x.set_attr("encoding-type", AttrValue::VarLenString("csr_matrix".into()));
    x.set_attr("shape", AttrValue::I64Array(vec![2, 2]));
    x.create_dataset("data").with_f32_data(&[1.0, 2.0, 3.0]).with_chunks(&[2]).with_deflate(4);
    x.create_dataset("indices").with_i32_data(&[1, 0, 1]);
    x.create_dataset("indptr").with_i64_data(&[0, 2, 3]);
    obs.create_dataset("_index").with_vlen_strings(&["a", "b"]);
    obs.create_dataset("condition").with_vlen_strings(&["ctrl", "A"]);
    var.create_dataset("_index").with_vlen_strings(&["A", "B"]);
    for group in [x, obs, var] {
        file.add_group(group.finish());
    }
    vec![file.finish().unwrap(), std::fs::read(fixture("screens/plugins.h5ad")).unwrap()]
}

pub(crate) fn h5ad(input: &[u8], folder: &Path) -> Option<()> {
    let path = write(folder, "screen.h5ad", input);
    for layer in ["blosc", "blosc2", "lz4"] {
        use_screen(&path, Some(layer));
    }
    use_screen(&path, None)
}

/// Each file's name and bytes, by turns.
pub(crate) fn zarr_seeds() -> Vec<Vec<u8>> {
    let seed = |name| {
        let root = fixture(name);
        let mut parts = Vec::new();
        for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
            let path = entry.unwrap().into_path();
            if let Ok(bytes) = std::fs::read(&path) {
                parts.extend([path.strip_prefix(&root).unwrap().to_str().unwrap().into(), bytes]);
            }
        }
        parts.join(BETWEEN)
    };
    ["screens/2.zarr", "screens/3.zarr", "v1-screen"].map(seed).into()
}

pub(crate) fn zarr(input: &[u8], folder: &Path) -> Option<()> {
    for [name, bytes] in parts(input).as_chunks().0 {
        let name = str::from_utf8(name)
            .ok()
            .filter(|name| !name.starts_with('/') && !name.contains(".."))?;
        let mut bytes = bytes.to_vec();
        if name.starts_with("uns/")
            && !name.ends_with(".json")
            && let Some((data, checksum)) = bytes.split_last_chunk_mut()
        {
            *checksum = crc_fast::crc32_iscsi(data).to_le_bytes();
        }
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent()?).and_then(|()| std::fs::write(path, bytes)).ok()?;
    }
    use_screen(folder, None)
}

pub(crate) fn label_seeds() -> Vec<Vec<u8>> {
    vec![[&b"+"[..], b"ctrl", b"(+)-A+NAD++ctrl", "基因 + [a+b]".as_bytes()].join(BETWEEN)]
}

/// A separator, the control, and labels. Each label's ids are within the table.
pub(crate) fn labels(input: &[u8], _: &Path) -> Option<()> {
    let texts: Vec<_> =
        parts(input).into_iter().map(|part| str::from_utf8(part).ok()).collect::<Option<_>>()?;
    let (separator, labels) = texts.split_first()?;
    let conditions = Conditions::new(labels.iter().copied(), Some(labels.first()?), separator)?;
    for ids in labels.iter().filter_map(|label| conditions.ids(label)) {
        assert!(
            ids.len() == conditions.width()
                && ids.iter().all(|&id| (id as usize) < conditions.parts().len())
        );
    }
    Some(())
}
