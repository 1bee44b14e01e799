use derive_setters::Setters;
use serde::{Deserialize, Serialize};

use crate::Error;

/// How games become records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_", strip_option)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PackConfig {
    /// Records hold `seq_len + 1` tokens. Default 2048.
    pub seq_len: usize,
    /// Games on other boards are skipped. Default 19.
    pub board_size: u8,
    /// The shares of train, val and test, in any unit. Default 90, 5, 5.
    pub shares: [f64; 3],
    /// Whether a game longer than a record goes on in the next, rather than being skipped.
    /// Default false.
    pub continue_games: bool,
    /// Whether every skipped game and file gets a warning, and not only the first few. Default false.
    pub list_skipped: bool,
}

impl Default for PackConfig {
    fn default() -> Self {
        Self {
            seq_len: 2048,
            board_size: 19,
            shares: [90.0, 5.0, 5.0],
            continue_games: false,
            list_skipped: false,
        }
    }
}

impl PackConfig {
    pub(crate) fn check(&self) -> Result<(), Error> {
        tallow_tokens::check_seq_len(self.seq_len)?;
        let total: f64 = self.shares.iter().sum();
        if !(total.is_finite() && total > 0.0) || self.shares.iter().any(|&share| share < 0.0) {
            return Err(Error::setting("shares", "must be 0 or more, and not all 0"));
        }
        Ok(())
    }
}
