//! Token files as their writers lay them out, and the rows that come of them.

#[cfg(feature = "convert")]
mod convert;
mod finding;
mod formats;
mod masks;
mod mixing;
mod rows;
#[cfg(feature = "text")]
mod text;
#[cfg(feature = "text")]
mod text_chats;

use std::path::{Path, PathBuf};

use tallow_loader::{Loader, Rng};
use tallow_tokens::{Dtype, TokenBatch, TokenConfig, TokenDataset, TokenFile, TokenRows};

const EOS: u32 = 0;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    /// Each document is a list of sequences.
    fn megatron(&self, prefix: &str, documents: &[Vec<Vec<u32>>]) -> PathBuf {
        let sequences = documents.concat();
        let mut index = b"MMIDIDX\0\0\x01\0\0\0\0\0\0\0\x08".to_vec();
        index.extend(u64s([sequences.len(), documents.len() + 1]));
        index.extend(sequences.iter().flat_map(|ids| (ids.len() as i32).to_le_bytes()));
        index.extend(u64s((0..sequences.len()).map(|at| 2 * sequences[..at].concat().len())));
        index.extend(u64s((0..=documents.len()).map(|at| documents[..at].concat().len())));
        self.write(&format!("{prefix}.idx"), index);
        self.write(&format!("{prefix}.bin"), u16s(&sequences.concat()))
    }

    fn datatrove(&self, name: &str, documents: &[Vec<u32>]) -> PathBuf {
        let ids = documents.concat();
        let ends = (1..=documents.len()).map(|count| documents[..count].concat().len());
        self.write(&format!("{name}.index"), u64s(ends));
        self.write(&format!("{name}.metadata"), format!("a|b.json|2\n{}\n0 kT", ids.len()));
        self.write(name, u16s(&ids))
    }

    /// Unshuffled and with the remainder.
    fn config(&self, seq_len: usize) -> TokenConfig {
        TokenConfig::default()
            .with_dtype(Dtype::U16)
            .with_seq_len(seq_len)
            .with_batch_size(3)
            .with_shuffle(false)
            .with_keep_remainder(true)
            .with_index_dir(self.path(".cache"))
    }

    /// The ids that are trained on, or the error. Each row has two, and they overlap by one.
    fn trained_ids(&self, name: &str) -> Result<Vec<u32>, String> {
        let opened = TokenDataset::open(self.path(name), self.config(1).with_batch_size(500));
        let loader = opened.and_then(|tokens| tokens.train()).map_err(|error| error.to_string())?;
        let rows = epoch(&loader);
        Ok(rows[0].ids[..1].iter().copied().chain(rows.iter().map(|row| row.ids[1])).collect())
    }

    fn open(&self, path: &Path) -> Result<TokenFile, String> {
        let files =
            TokenFile::open_all(path, &self.config(1)).map_err(|error| error.to_string())?;
        let [file] = files.try_into().unwrap();
        file.verify_index().map_err(|error| error.to_string())?;
        Ok(file)
    }
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/tokens").join(name)
}

fn u16s(ids: &[u32]) -> Vec<u8> {
    ids.iter().flat_map(|&id| (id as u16).to_le_bytes()).collect()
}

fn i32s(numbers: &[i32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// A `.npy` file.
fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn u64s(numbers: impl IntoIterator<Item = usize>) -> Vec<u8> {
    numbers.into_iter().flat_map(|number| (number as u64).to_le_bytes()).collect()
}

/// Each ends in `EOS`. The other ids count up from 1, so each tells where it is from.
fn documents(seed: u64, count: usize, longest: usize) -> Vec<Vec<u32>> {
    let mut rng = Rng::new(&[seed]);
    let mut ids = 1..;
    (0..count).map(|_| ids.by_ref().take(rng.below(longest)).chain([EOS]).collect()).collect()
}

fn all_ids(file: &TokenFile) -> Vec<u32> {
    file.read(0..file.tokens()).unwrap()
}

#[derive(Clone, Debug, PartialEq)]
struct Row {
    /// The inputs and the last label.
    ids: Vec<u32>,
    mask: Vec<u8>,
    positions: Vec<u32>,
    segments: Vec<u32>,
    source: usize,
    number: u64,
}

fn rows_of(batch: &TokenBatch) -> Vec<Row> {
    let row = |row| {
        let ids = [&[batch.inputs[(row, 0)]], batch.labels.row(row).as_slice().unwrap()].concat();
        assert_eq!(batch.inputs.row(row).to_vec(), ids[..ids.len() - 1]);
        let of = |array: &Option<ndarray::Array2<u32>>| {
            array.iter().flat_map(|array| array.row(row).to_vec()).collect()
        };
        Row {
            ids,
            mask: batch.mask.iter().flat_map(|mask| mask.row(row).to_vec()).collect(),
            positions: of(&batch.positions),
            segments: of(&batch.segments),
            source: batch.sources[row],
            number: batch.rows[row],
        }
    };
    (0..batch.real_rows).map(row).collect()
}

fn epoch(loader: &Loader<TokenRows>) -> Vec<Row> {
    loader.epoch(0).flat_map(|batch| rows_of(&batch.unwrap())).collect()
}
