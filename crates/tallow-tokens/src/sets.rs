//! Files that lie side by side are a set. One that differs from the others has lost a side file,
//! or is a stray.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::{Error, Format, TokenFile};

pub(crate) fn check_alike<'a>(files: impl IntoIterator<Item = &'a TokenFile>) -> Result<(), Error> {
    let mut first_in_folder = HashMap::new();
    let mut first_in_series = HashMap::new();
    // A datatrove worker that got no document leaves an empty file, and no side files.
    for file in files.into_iter().filter(|file| file.tokens() > 0) {
        let first = *first_in_folder.entry(file.path().parent()).or_insert(file);
        for (odd, other) in [(file, first), (first, file)] {
            // Any integers pass for these two formats. The others are written for tokens alone.
            let is_plain = matches!(odd.format(), Format::Bare | Format::Npy);
            if is_plain && odd.format() != other.format() {
                return Err(stray(odd, other));
            }
        }
        let first = *first_in_series.entry(series_of(file)).or_insert(file);
        for (lacking, whole) in [(file, first), (first, file)] {
            if whole.documents().is_some() && lacking.documents().is_none() {
                return Err(lost(lacking, whole, "no .index", ""));
            }
            if whole.masks() > lacking.masks() {
                let lift = ", or set `loss_masks = false` to train without masks";
                return Err(lost(lacking, whole, "lost a loss mask (.loss) or labels", lift));
            }
        }
    }
    Ok(())
}

/// What is the same for files that one run of a tool wrote: the name but for its numbers, and for
/// datatrove, which writes each run to a folder of its own, the folder.
fn series_of(file: &TokenFile) -> PathBuf {
    let path = file.path();
    if file.format() == Format::Datatrove {
        return path.with_file_name(".ds");
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(name.replace(|letter: char| letter.is_ascii_digit(), ""))
}

fn stray(odd: &TokenFile, other: &TokenFile) -> Error {
    let cause = format!(
        "it would be read as {}, but {} beside it is {}, so one is a stray or has lost its .idx; to \
         train on both, give them as two sources",
        odd.format(),
        other.path().display(),
        other.format()
    );
    Error::invalid(odd.path(), cause)
}

fn lost(lacking: &TokenFile, whole: &TokenFile, what: &str, lift: &str) -> Error {
    let cause = format!(
        "it has {what}, which {} beside it has; restore that{lift}",
        whole.path().display()
    );
    Error::invalid(lacking.path(), cause)
}
