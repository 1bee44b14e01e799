//! Which files a path stands for.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tallow_files::{Entry, has_extension, warn_of_left_out};

use crate::Error;
use crate::find::Splits;
use crate::names::{needs_conversion, stem};

/// What `datasets` writes beside its data.
const DESCRIPTIONS: [&str; 3] = ["state.json", "dataset_info.json", "dataset_dict.json"];

/// The files that a conversion takes from a folder.
pub(super) struct Kind {
    pub(super) has_name: fn(&Path) -> bool,
    /// This and the next are for messages.
    pub(super) extensions: &'static str,
    pub(super) formats: &'static str,
}

pub(super) const TABLES: Kind = Kind {
    has_name: needs_conversion,
    extensions: ".parquet or .arrow file",
    formats: "Parquet or Arrow",
};

/// A file, or those of one split of a folder: training, unless the folder has only another.
pub(super) fn find(input: &Path, kind: &Kind) -> Result<Vec<PathBuf>, Error> {
    if tallow_files::is_url(input) {
        return Err(Error::invalid(
            input,
            "only local files are converted; copy it to a disk first",
        ));
    }
    if !Entry::is_folder(input) {
        return Ok(vec![input.into()]);
    }
    let Splits { train, validation, test } = Splits::new(input, data_files(input, kind)?);
    if !train.is_empty() {
        let reason = "for being named for validation or a test, to be converted apart";
        warn_of_left_out(input, reason, &[validation, test].concat());
        return Ok(train);
    }
    match (validation.is_empty(), test.is_empty()) {
        (false, true) => Ok(validation),
        (true, false) => Ok(test),
        (true, true) => Err(Error::NoFiles { path: input.into(), wanted: kind.extensions }),
        (false, false) => {
            let cause = "its files are named for validation and for a test; convert each apart";
            Err(Error::invalid(input, cause))
        }
    }
}

fn data_files(folder: &Path, kind: &Kind) -> Result<Vec<PathBuf>, Error> {
    // Spark and pyarrow keep what is unfinished under names such as `_temporary`.
    let is_unfinished = |name: &OsStr| name.as_encoded_bytes().starts_with(b"_");
    let is_finished =
        |path: &Path| !path.strip_prefix(folder).unwrap_or(path).iter().any(is_unfinished);
    let is_wanted =
        |path: &Path| (kind.has_name)(path) && !is_description(path) && is_finished(path);
    let (mut files, mut others) = tallow_files::inventory(folder, is_wanted)?;
    let mut listed = Vec::new();
    let mut unlisted = Vec::new();
    for state in others.iter().filter(|path| path.ends_with("state.json") && is_finished(path)) {
        listed.extend(listed_files(state)?);
        let is_beside =
            |file: &mut PathBuf| has_extension(file, &["arrow"]) && file.parent() == state.parent();
        unlisted.extend(files.extract_if(.., is_beside));
    }
    unlisted.retain(|file| !listed.contains(file));
    warn_of_left_out(folder, "for not being listed in state.json", &unlisted);

    let caches: Vec<_> = files.extract_if(.., |file| is_cache(file)).collect();
    let reason =
        "for repeating the dataset's rows, as the caches of `map` do (name one to convert it)";
    warn_of_left_out(folder, reason, &caches);

    others.retain(|path| !is_description(path));
    let reason = format!("for not being {}, or for a name that begins with _", kind.formats);
    warn_of_left_out(folder, &reason, &others);
    Ok([files, listed].concat())
}

fn is_description(file: &Path) -> bool {
    DESCRIPTIONS.iter().any(|name| file.ends_with(name))
}

fn is_cache(file: &Path) -> bool {
    has_extension(file, &["arrow"]) && stem(file).starts_with("cache-")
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
