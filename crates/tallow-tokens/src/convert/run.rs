//! Copies each row of the inputs to the writer, without its padding and with its loss mask.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use derive_setters::Setters;
use tallow_files::{Entry, FileStream, PathContext, StoredFile};

use super::columns::{Rows, Unreadable, Wanted};
use super::writer::{Converted, Destination, MegatronWriter, Refusal};
use super::{arrow, inputs, parquet};
use crate::mask::{self, MaskKind};
use crate::{Dtype, Error};

/// What [`convert`] reads.
#[derive(Clone, Debug, PartialEq, Setters)]
#[setters(prefix = "with_")]
#[non_exhaustive]
pub struct ConvertConfig {
    /// The column that holds the ids. Default `input_ids`.
    #[setters(into)]
    pub column: String,
    /// Whether the columns of masks and labels beside it are applied. Default true.
    pub loss_masks: bool,
}

impl Default for ConvertConfig {
    fn default() -> Self {
        Self { column: "input_ids".into(), loss_masks: true }
    }
}

/// Writes a column of lists of ids to `PREFIX.bin` and `PREFIX.idx`, each row as a document.
///
/// `inputs` are Parquet or Arrow files, or folders of them. Ids whose `attention_mask` is 0 are left
/// out. Where `labels` are negative, or a mask such as `assistant_masks` is 0, `PREFIX.bin.loss`
/// keeps the loss off those tokens.
///
/// `progress` is given the bytes that have been read, and those in all. An earlier output is
/// replaced only once the new one is whole.
pub fn convert(
    inputs: &[impl AsRef<Path>],
    prefix: impl AsRef<Path>,
    config: &ConvertConfig,
    mut progress: impl FnMut(u64, u64) + Send,
) -> Result<Converted, Error> {
    let mut files = Vec::new();
    for input in inputs {
        for path in inputs::find(input.as_ref(), &inputs::TABLES)? {
            let bytes = Entry::file_size(&path).unwrap_or(0);
            files.push((path, bytes));
        }
    }
    let total = files.iter().map(|(_, bytes)| bytes).sum();
    let masks = if config.loss_masks { mask::names_beside(&config.column) } else { Vec::new() };
    let wanted = Wanted { ids: &config.column, masks: &masks };

    let destination = Destination::claim(prefix.as_ref())?;
    // A vocabulary that needs wider ids shows it within the first rows, so little is read twice.
    let mut dtype = Dtype::U16;
    'with_dtype: loop {
        let mut writer = MegatronWriter::create(&destination, dtype)?;
        let mut done = 0;
        for (path, bytes) in &files {
            let mut of_file = |share: f64| progress(done + (share * *bytes as f64) as u64, total);
            if let Some(wider) = copy_file(path, &wanted, &mut writer, &mut of_file)? {
                dtype = wider;
                continue 'with_dtype;
            }
            done += bytes;
        }
        progress(total, total);
        let converted = writer.finish()?;
        destination.commit()?;
        return Ok(converted);
    }
}

/// Gives the type that an id needs, if the writer's is too narrow.
fn copy_file(
    path: &Path,
    wanted: &Wanted<'_>,
    writer: &mut MegatronWriter,
    progress: &mut dyn FnMut(f64),
) -> Result<Option<Dtype>, Error> {
    let head = FileStream::open(path)?.head(256).at(path, "read")?;
    let read = if head.starts_with(b"PAR1") {
        parquet::read
    } else if arrow::is_header(&head) {
        arrow::read
    } else {
        let found = tallow_files::identify(&head).unwrap_or("another kind of file");
        return Err(Error::invalid(
            path,
            format!("expected Parquet or Arrow, found {found}; for text, set --tokenizer"),
        ));
    };
    let mut rows_copied = 0u64;
    let mut refusal = None;
    let mut visit = |rows: Rows| {
        for row in 0..rows.ids.rows.len() {
            if let Err(refused) = copy_row(&rows, row, wanted, writer) {
                refusal = Some(refused);
                return false;
            }
            rows_copied += 1;
        }
        progress(rows.share_read.clamp(0.0, 1.0));
        true
    };
    let stored = StoredFile::open(path)?;
    let file = File::open(path).at(path, "open")?;
    // Both libraries panic on some kinds of damage.
    let outcome = catch_unwind(AssertUnwindSafe(|| read(file, wanted, &mut visit)))
        .unwrap_or_else(|_| Err(Unreadable("the file is damaged".into())));
    stored.check_unchanged()?;
    match (outcome, refusal) {
        (Ok(()), None) => Ok(None),
        (_, Some(Refusal::Needs(dtype))) => Ok(Some(dtype)),
        (_, Some(Refusal::Failed(error))) => Err(error),
        (_, Some(Refusal::Row(cause))) | (Err(Unreadable(cause)), None) => {
            Err(Error::invalid(path, format!("at row {rows_copied}: {cause}")))
        }
    }
}

fn copy_row(
    rows: &Rows,
    row: usize,
    wanted: &Wanted<'_>,
    writer: &mut MegatronWriter,
) -> Result<(), Refusal> {
    let null = || Refusal::Row("a null stands in place of the row or of an id".into());
    let ids = rows.ids.row(row).ok_or_else(null)?;
    let mut counts = vec![1; ids.len()];
    let mut is_text = vec![1; ids.len()];
    for (position, lists) in &rows.masks {
        let (name, kind) = &wanted.masks[*position];
        let hidden = if *kind == MaskKind::Padding { &mut is_text } else { &mut counts };
        let outcome = match lists.row(row) {
            Some(values) => mask::hide(*kind, values, ids, hidden),
            None => Err("holds a null".into()),
        };
        outcome.map_err(|cause| {
            Refusal::Row(format!("{name:?} {cause}; to convert the ids alone, set --no-loss-masks"))
        })?;
    }
    if !is_text.contains(&0) {
        return writer.add(ids, &counts);
    }
    let text = (0..ids.len()).filter(|&token| is_text[token] == 1);
    let (ids, counts): (Vec<_>, Vec<_>) = text.map(|token| (ids[token], counts[token])).unzip();
    writer.add(&ids, &counts)
}
