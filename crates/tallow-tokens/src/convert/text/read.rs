//! Finds the input files, and cuts them into chunks of records.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use tallow_files::{FileStream, PathContext, StoredFile, warn_of_left_out};

use super::config::TextConfig;
use super::lines::{self, LineFormat};
use super::record::{Record, Visit};
use super::tables;
use crate::Error;
use crate::convert::columns::Unreadable;
use crate::convert::{arrow, inputs};
use crate::names::needs_conversion;

const CHUNK_BYTES: usize = 1 << 17;

const TEXT_FILES: inputs::Kind = inputs::Kind {
    has_name: |path| needs_conversion(path) || LineFormat::of(path).is_some(),
    extensions: ".jsonl, .txt, .parquet or .arrow file",
    formats: "JSON Lines, text, Parquet or Arrow",
};

/// Records that follow each other in one file.
pub(super) struct Chunk<'a> {
    pub(super) path: &'a Path,
    pub(super) records: Vec<Record>,
    /// The stored bytes of all inputs that have been read with them.
    pub(super) bytes_read: u64,
}

/// The files that a path stands for.
pub(super) fn find(input: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = inputs::find(input, &TEXT_FILES)?;
    let is_plain = |path: &Path| LineFormat::of(path) == Some(LineFormat::Text);
    if !files.iter().all(|path| is_plain(path)) {
        let notes: Vec<_> = files.extract_if(.., |path| is_plain(path)).collect();
        let reason =
            "for being plain text beside records, as a licence is (name one to convert it)";
        warn_of_left_out(input, reason, &notes);
    }
    Ok(files)
}

/// Sends each chunk of the files, which come with their sizes, until `send` says to stop.
pub(super) fn for_each_chunk<'a>(
    files: &'a [(PathBuf, u64)],
    config: &TextConfig,
    send: &mut dyn FnMut(Chunk<'a>) -> bool,
) -> Result<(), Error> {
    let mut before = 0;
    for (path, file_bytes) in files {
        let mut records = Vec::new();
        let mut bytes = 0;
        let mut goes_on = true;
        let outcome = read_file(path, config, &mut |record, share_read| {
            bytes += record.bytes + size_of::<Record>();
            records.push(record);
            if bytes >= CHUNK_BYTES {
                bytes = 0;
                let bytes_read = before + (share_read.clamp(0.0, 1.0) * *file_bytes as f64) as u64;
                goes_on = send(Chunk { path, records: std::mem::take(&mut records), bytes_read });
            }
            goes_on
        });
        before += file_bytes;
        // The records before a failure go first, so that the error is always the earliest one.
        if !goes_on || !send(Chunk { path, records, bytes_read: before }) {
            break;
        }
        outcome?;
    }
    Ok(())
}

fn read_file(path: &Path, config: &TextConfig, visit: Visit<'_>) -> Result<(), Error> {
    let stored = StoredFile::open(path)?;
    let head = FileStream::open(path)?.head(256).at(path, "read")?;
    let file = File::open(path).at(path, "open")?;
    // The libraries for Parquet and Arrow panic on some kinds of damage.
    let outcome = catch_unwind(AssertUnwindSafe(|| read_format(path, file, &head, config, visit)))
        .unwrap_or_else(|_| Err(Unreadable("the file is damaged".into())));
    stored.check_unchanged()?;
    outcome.map_err(|Unreadable(cause)| Error::invalid(path, cause))
}

fn read_format(
    path: &Path,
    file: File,
    head: &[u8],
    config: &TextConfig,
    visit: Visit<'_>,
) -> Result<(), Unreadable> {
    let column = config.column.as_deref();
    match LineFormat::of(path) {
        Some(LineFormat::Text) if column.is_some() => {
            Err(Unreadable("plain text has no columns; if it is JSON Lines, name it .jsonl".into()))
        }
        Some(format) => lines::read(&file, head, format, config.document, visit),
        None if head.starts_with(b"PAR1") => tables::read_parquet(file, column, visit),
        None if arrow::is_header(head) => tables::read_arrow(&file, column, visit),
        None => {
            let found = tallow_files::identify(head).unwrap_or("another kind of file");
            Err(Unreadable(format!(
                "expected Parquet, Arrow, or a name with .jsonl or .txt, found {found}"
            )))
        }
    }
}
