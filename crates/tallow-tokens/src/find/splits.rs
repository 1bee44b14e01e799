use std::path::Path;

use tallow_files::Split;

/// A folder's files, by the split that their names give them. One with no such name is for training.
pub(crate) struct Splits<File> {
    pub(crate) train: Vec<File>,
    pub(crate) validation: Vec<File>,
    pub(crate) test: Vec<File>,
}

impl<File: AsRef<Path>> Splits<File> {
    /// `source` is the path that the user gave. If that is no folder, its files are for training.
    pub(crate) fn new(source: &Path, files: Vec<File>) -> Self {
        let mut splits = Self { train: Vec::new(), validation: Vec::new(), test: Vec::new() };
        for file in files {
            match Split::of_path(source, file.as_ref()) {
                None | Some(Split::Train) => splits.train.push(file),
                Some(Split::Val) => splits.validation.push(file),
                Some(Split::Test) => splits.test.push(file),
            }
        }
        splits
    }
}
