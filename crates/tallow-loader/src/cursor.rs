use serde::{Deserialize, Serialize};

const VERSION: u32 = 3;
const DIGITS: usize = 16;

/// Where the next batch begins. It is the same on every rank, and resumes on any number of ranks
/// and with any batch size. Store it with serde, beside the model's weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Cursor {
    pub(crate) epoch: u64,
    pub(crate) place: u64,
    pub(crate) fingerprint: u64,
    /// Of the samples' values, where the dataset has one.
    pub(crate) content: Option<u64>,
    /// Of the cache that batches take values from, where the dataset has one.
    pub(crate) cache: Option<u64>,
    /// Whether a loader takes it whatever its fingerprints are. This is not stored.
    pub(crate) ignores_data: bool,
}

impl Cursor {
    /// The epoch of the next batch.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// How many places of that epoch all ranks together have taken.
    pub fn place(&self) -> u64 {
        self.place
    }

    /// This cursor for data whose values were changed on purpose, such as images at another
    /// resolution. It is still refused where the samples or their order differ.
    pub fn ignoring_content(self) -> Self {
        Self { content: None, cache: None, ..self }
    }

    /// This cursor for data whose samples were changed on purpose, such as a folder that has gained
    /// files. A loader goes on at its epoch and place, in the order of the new samples. The rest of
    /// that epoch may repeat some samples and miss others; later epochs are whole.
    pub fn ignoring_data(self) -> Self {
        Self { ignores_data: true, ..self }
    }
}

/// The fingerprint is hexadecimal text, since TOML and JavaScript don't hold 64 bits. Version 2
/// appends the content's to it, and version 3 the cache's to that: a new field would break formats
/// that store no names.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Cursor")]
struct Stored {
    version: u32,
    epoch: u64,
    place: u64,
    fingerprint: String,
}

impl From<Cursor> for Stored {
    fn from(Cursor { epoch, place, fingerprint, content, cache, .. }: Cursor) -> Self {
        let (version, fingerprint) = match (content, cache) {
            (Some(content), Some(cache)) => {
                (3, format!("{fingerprint:016x}{content:016x}{cache:016x}"))
            }
            (Some(content), None) => (2, format!("{fingerprint:016x}{content:016x}")),
            (None, _) => (1, format!("{fingerprint:016x}")),
        };
        Self { version, epoch, place, fingerprint }
    }
}

impl TryFrom<Stored> for Cursor {
    type Error = String;

    fn try_from(
        Stored { version, epoch, place, fingerprint: text }: Stored,
    ) -> Result<Self, String> {
        if version > VERSION {
            return Err(format!(
                "this cursor has version {version}, newer than version {VERSION} that this \
                 release reads; upgrade Tallow"
            ));
        }
        let parse = |digits: Option<&str>| {
            let number = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
            number.ok_or_else(|| {
                format!("the cursor's fingerprint {text:?} is not hexadecimal, or is cut short")
            })
        };
        let last = |start| parse(text.get(start..).filter(|digits| digits.len() == DIGITS));
        let fingerprint = parse(if version < 2 { Some(&text) } else { text.get(..DIGITS) })?;
        let (content, cache) = match version {
            ..2 => (None, None),
            2 => (Some(last(DIGITS)?), None),
            _ => (Some(parse(text.get(DIGITS..2 * DIGITS))?), Some(last(2 * DIGITS)?)),
        };
        Ok(Self { epoch, place, fingerprint, content, cache, ignores_data: false })
    }
}
