//! The parts of a dataset, and the names that put a file or folder in one.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A part of a dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// For training: reshuffled every epoch.
    Train,
    /// For validation: each sample once, in order.
    Val,
    /// For the final test: each sample once, in order.
    Test,
}

impl Split {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Train, Self::Val, Self::Test];

    /// `train`, `val` or `test`.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// The names that stand for this split on disk, the most usual first.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Train => &["train", "training"],
            Self::Val => &["val", "validation", "valid", "dev", "eval", "evaluation"],
            Self::Test => &["test", "testing"],
        }
    }

    /// The split that has this name, in any letter case.
    pub fn named(word: &str) -> Option<Self> {
        let has_name =
            |split: &Self| split.names().iter().any(|name| word.eq_ignore_ascii_case(name));
        Self::ALL.into_iter().find(has_name)
    }

    /// The split that a file's path puts it in, by the words of the names below `root`, as in
    /// `val.bin`, `web_val_000.bin` or `validation/0.ds`.
    ///
    /// A folder wins over the file's own name. Among folders, and among the words of one name, the
    /// last wins.
    pub fn of_path(root: &Path, path: &Path) -> Option<Self> {
        let below = path.strip_prefix(root).ok()?;
        let folders = below.parent()?.iter().rev();
        folders.chain(below.file_name()).find_map(|name| Self::in_name(&name.to_string_lossy()))
    }

    /// The split of the last of a name's words that is a split's name.
    pub fn in_name(name: &str) -> Option<Self> {
        name.rsplit(|letter: char| !letter.is_alphabetic()).find_map(Self::named)
    }
}

impl fmt::Display for Split {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Split {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::named(text).ok_or_else(|| format!("{text:?} is not train, val or test"))
    }
}
