//! Hugging Face's Parquet and Arrow files to Megatron's format.

mod arrow;
mod parquet;
mod writer;

use std::ffi::OsStr;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tallow_files::{Entry, FileStream, PathContext, has_extension, warn_of_left_out};

use self::writer::{MegatronWriter, Refusal};
use crate::find::Splits;
use crate::formats::needs_conversion;
use crate::{Dtype, Error};

/// What `datasets` writes beside its data.
const DESCRIPTIONS: [&str; 3] = ["state.json", "dataset_info.json", "dataset_dict.json"];

/// What [`convert`] wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Converted {
    /// The ids.
    pub tokens: u64,
    /// One for each row, empty ones included.
    pub documents: u64,
    /// The narrowest of `u16`, `i32` and `i64` that holds every id.
    pub dtype: Dtype,
}

/// Takes one row's ids.
type Visit<'a> = &'a mut dyn FnMut(&[i64]) -> Result<(), Stop>;

/// Why a reader gave up.
enum Stop {
    /// Something is wrong with the file.
    Unreadable(String),
    Refused(Refusal),
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(cause: E) -> Self {
        Self::Unreadable(cause.to_string())
    }
}

/// Writes a column of lists of ids to `PREFIX.bin` and `PREFIX.idx`, each row as a document.
///
/// `inputs` are Parquet or Arrow files, or folders of them. `progress` is given the files done, and
/// those in all. An earlier pair is replaced only once the new one is whole.
pub fn convert(
    inputs: &[impl AsRef<Path>],
    prefix: impl AsRef<Path>,
    column: &str,
    mut progress: impl FnMut(usize, usize),
) -> Result<Converted, Error> {
    let mut files = Vec::new();
    for input in inputs {
        files.extend(find(input.as_ref())?);
    }
    // A vocabulary that needs wider ids shows it within the first rows, so little is read twice.
    let mut writer = MegatronWriter::create(prefix.as_ref(), Dtype::U16)?;
    let mut done = 0;
    while let Some(file) = files.get(done) {
        progress(done, files.len());
        done += 1;
        if let Some(wider) = copy(file, column, &mut writer)? {
            writer = MegatronWriter::create(prefix.as_ref(), wider)?;
            done = 0;
        }
    }
    writer.commit()
}

/// Gives the type that an id needs, if the writer's is too narrow.
fn copy(path: &Path, column: &str, writer: &mut MegatronWriter) -> Result<Option<Dtype>, Error> {
    let head = FileStream::open(path)?.head(256).at(path, "read")?;
    let read = if head.starts_with(b"PAR1") {
        parquet::read
    } else if arrow::is_header(&head) {
        arrow::read
    } else {
        let found = tallow_files::identify(&head).unwrap_or("another kind of file");
        return Err(Error::invalid(path, format!("expected Parquet or Arrow, found {found}")));
    };
    let mut row = 0u64;
    let mut visit = |ids: &[i64]| {
        writer.add(ids).map_err(Stop::Refused)?;
        row += 1;
        Ok(())
    };
    let file = File::open(path).at(path, "open")?;
    // Both libraries panic on some kinds of damage.
    let outcome = catch_unwind(AssertUnwindSafe(|| read(file, column, &mut visit)))
        .unwrap_or_else(|_| Err(Stop::Unreadable("the file is damaged".into())));
    match outcome {
        Ok(()) => Ok(None),
        Err(Stop::Refused(Refusal::Needs(dtype))) => Ok(Some(dtype)),
        Err(Stop::Refused(Refusal::Failed(error))) => Err(error),
        Err(Stop::Unreadable(cause) | Stop::Refused(Refusal::Row(cause))) => {
            Err(Error::invalid(path, format!("at row {row}: {cause}")))
        }
    }
}

fn no_such_column<'a>(column: &str, names: impl Iterator<Item = &'a str>) -> Stop {
    let names = names.collect::<Vec<_>>().join(", ");
    Stop::Unreadable(format!("there is no column {column:?}; set --column to one of {names}"))
}

fn no_lists_of_integers(column: &str) -> Stop {
    Stop::Unreadable(format!("the column {column:?} holds no lists of integers; is it tokenised?"))
}

fn null() -> Stop {
    Stop::Unreadable("a null stands in place of the row or of an id".into())
}

fn find(input: &Path) -> Result<Vec<PathBuf>, Error> {
    if !Entry::is_folder(input) {
        return Ok(vec![input.into()]);
    }
    // Spark and pyarrow keep what is unfinished under names such as `_temporary`.
    let is_unfinished = |name: &OsStr| name.as_encoded_bytes().starts_with(b"_");
    let is_wanted = |path: &Path| {
        needs_conversion(path)
            && !path.strip_prefix(input).unwrap_or(path).iter().any(is_unfinished)
    };
    let (files, mut others) = tallow_files::inventory(input, is_wanted)?;
    let mut states = Vec::new();
    for state in others.iter().filter(|path| path.ends_with("state.json")) {
        states.push((state.with_file_name(""), listed_files(state)?));
    }
    others.retain(|path| !DESCRIPTIONS.iter().any(|name| path.ends_with(name)));
    warn_of_left_out(
        input,
        "for not being Parquet or Arrow, or for a name that begins with _",
        &others,
    );

    // `map` leaves its caches beside a saved dataset, and they repeat its rows.
    let is_described = |file: &PathBuf| {
        has_extension(file, &["arrow"])
            && states.iter().any(|(folder, _)| file.parent() == Some(folder))
    };
    let (mut unlisted, mut files): (Vec<_>, Vec<_>) = files.into_iter().partition(is_described);
    files.extend(states.into_iter().flat_map(|(_, listed)| listed));
    unlisted.retain(|file| !files.contains(file));
    warn_of_left_out(input, "for not being listed in state.json", &unlisted);

    let Splits { train, validation, test } = Splits::new(input, files);
    let reason = "for being named for validation or a test, to be converted apart";
    warn_of_left_out(input, reason, &[validation, test].concat());
    if train.is_empty() {
        return Err(Error::NoFiles { path: input.into(), wanted: ".parquet or .arrow file" });
    }
    Ok(train)
}

fn listed_files(state: &Path) -> Result<Vec<PathBuf>, Error> {
    #[derive(Deserialize)]
    struct State {
        #[serde(rename = "_data_files")]
        files: Vec<Listed>,
    }
    #[derive(Deserialize)]
    struct Listed {
        filename: String,
    }
    let State { files } = serde_json::from_str(&tallow_files::read_text(state)?)
        .map_err(|cause| Error::invalid(state, format!("not the state of a dataset: {cause}")))?;
    Ok(files.into_iter().map(|listed| state.with_file_name(listed.filename)).collect())
}
