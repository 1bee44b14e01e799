use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// Where the next batch begins. It is the same on every rank, and resumes on any number of ranks
/// and with any batch size. Store it with serde, beside the model's weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Cursor {
    pub(crate) epoch: u64,
    pub(crate) place: u64,
    pub(crate) fingerprint: u64,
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
}

/// The fingerprint is hexadecimal text, since TOML and JavaScript don't hold 64 bits.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Cursor")]
struct Stored {
    version: u32,
    epoch: u64,
    place: u64,
    fingerprint: String,
}

impl From<Cursor> for Stored {
    fn from(Cursor { epoch, place, fingerprint }: Cursor) -> Self {
        Self { version: VERSION, epoch, place, fingerprint: format!("{fingerprint:016x}") }
    }
}

impl TryFrom<Stored> for Cursor {
    type Error = String;

    fn try_from(Stored { version, epoch, place, fingerprint }: Stored) -> Result<Self, String> {
        if version > VERSION {
            return Err(format!(
                "this cursor has version {version}, newer than version {VERSION} that this \
                 release reads; upgrade Tallow"
            ));
        }
        let fingerprint = u64::from_str_radix(&fingerprint, 16)
            .map_err(|_| format!("the cursor's fingerprint {fingerprint:?} is not hexadecimal"))?;
        Ok(Self { epoch, place, fingerprint })
    }
}
