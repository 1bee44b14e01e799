//! Token files with their side files.

use std::path::Path;

use tallow_loader::{Dataset, Step};
use tallow_tokens::{Dtype, Pack, TokenConfig, TokenDataset, TokenFile};

use crate::{BETWEEN, parts, write};

const IDS: &[u8] = &[1, 0, 2, 0, 3, 0, 4, 0, 5, 0];

const LITDATA_INDEX: &[u8] =
    br#"{"chunks": [{"filename": "chunk-0-0.bin", "chunk_size": 2, "dim": 5}],
    "config": {"data_format": ["no_header_numpy:5"]}}"#;

fn u64s(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// The number of parts tells the format.
pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let mut llmc = [20_240_520u32, 1, 5].map(u32::to_le_bytes).concat();
    llmc.resize(1024, 0);
    let index = [b"MMIDIDX\0\0", &u64s(&[1])[..], &[8], &u64s(&[2, 3, 2 | 3 << 32, 0, 4, 0, 1, 2])]
        .concat();
    let fairseq = [b"MMIDIDX\0\0", &u64s(&[1])[..], &[8], &u64s(&[2, 2 | 3 << 32, 0, 4])].concat();
    let chunk = [&[2u32, 16, 20, 26].map(u32::to_le_bytes).concat(), IDS].concat();
    vec![
        [&llmc, IDS].concat(),
        include_bytes!("../../fixtures/tokens/column-major.npy").into(),
        [b"LITPKDS", &u64s(&[1])[..], &[8], &u64s(&[5]), IDS].concat(),
        [IDS, &index].join(BETWEEN),
        [IDS, &fairseq].join(BETWEEN),
        [&chunk, LITDATA_INDEX, &[0, 0, 1, 1, 1]].join(BETWEEN),
        [IDS, &u64s(&[2, 2, 5]), b"gpt2|2\n5\n5 T", &[1, 0, 1, 1, 1]].join(BETWEEN),
    ]
}

/// The rows of both ways of packing hold the file's ids.
pub(crate) fn files(input: &[u8], folder: &Path) -> Option<()> {
    let parts = parts(input);
    let names: &[_] = match parts.len() {
        ..=2 => &["a.bin", "a.idx"],
        3 => &["chunk-0-0.bin", "index.json", "chunk-0-0_mask.bin"],
        _ => &["a.ds", "a.ds.index", "a.ds.metadata", "a.ds.loss"],
    };
    for (name, part) in names.iter().zip(parts) {
        write(folder, name, part);
    }
    let path = folder.join(names[0]);
    let config = TokenConfig::default().with_dtype(Dtype::U16).with_seq_len(1).with_eos(3);
    let config = config.with_batch_size(1).with_index_dir(folder.join("cache"));
    let file = TokenFile::open_all(&path, &config).ok()?.pop()?;
    let mut ids = file.read(0..file.tokens()).ok()?;

    let load_with = |config| {
        let loader = TokenDataset::open(&path, config).ok()?.train().ok()?;
        loader.dataset().load(&Step::of(0..loader.dataset().samples())).ok()
    };
    let load = |pack| load_with(config.clone().with_pack(pack));
    assert!(load(Pack::Concat)?.labels.iter().eq(&ids[1..]));
    load(Pack::Fit)?;
    // With a mask, the ends of long chats are in no row.
    let packed = load_with(config.clone().with_loss_masks(false).with_pack(Pack::Fit))?;
    let mut found: Vec<_> = packed.inputs.into_iter().chain(packed.labels).collect();
    for ids in [&mut ids, &mut found] {
        ids.retain(|&id| id != 0);
        ids.sort_unstable();
    }
    assert_eq!(found, ids);
    file.verify_index().ok()
}

pub(crate) fn file_list_seeds() -> Vec<Vec<u8>> {
    vec![b"tallow files 1\na.bin\nval/50%.bin\n".into(), b"tallow files 2\na.bin \n/end\n".into()]
}

/// A list is read before it is replaced.
pub(crate) fn file_list(input: &[u8], folder: &Path) -> Option<()> {
    write(folder, "tallow.files", input);
    tallow_files::write_file_list(folder).ok().map(drop)
}
