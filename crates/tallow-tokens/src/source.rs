use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;

/// A file or a folder of them, and how much of a mix it makes up. It parses from `PATH[=WEIGHT]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TokenSource {
    /// A file, Megatron's prefix, or a folder.
    pub path: PathBuf,
    /// Its share of the rows, in any unit. Where no source has one, each row comes once an epoch.
    pub weight: Option<f64>,
}

impl TokenSource {
    /// With no weight.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), weight: None }
    }
}

impl<P: Into<PathBuf>> From<(P, f64)> for TokenSource {
    fn from((path, weight): (P, f64)) -> Self {
        Self { path: path.into(), weight: Some(weight) }
    }
}

impl FromStr for TokenSource {
    type Err = String;

    /// A path that exists is taken whole, since folders are often named like `year=2024`.
    fn from_str(text: &str) -> Result<Self, String> {
        let exists = |path: &str| tallow_files::Entry::at(path.as_ref()).is_ok();
        tallow_files::check_url(text.as_ref()).map_err(|error| error.to_string())?;
        let Some((path, weight)) = text.rsplit_once('=') else { return Ok(Self::new(text)) };
        if exists(text) {
            return Ok(Self::new(text));
        }
        match weight.parse::<f64>() {
            Ok(weight) if weight.is_finite() && weight >= 0.0 => Ok((path, weight).into()),
            _ if exists(path) => Err(format!("the weight {weight:?} is no number from 0 up")),
            _ => Ok(Self::new(text)),
        }
    }
}

/// What one source gives to an epoch of training.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SourceSummary {
    /// As it was given.
    pub path: PathBuf,
    /// Its tokens, without those for validation.
    pub tokens: u64,
    /// The rows that they make.
    pub rows: u64,
    /// Its share of an epoch's rows.
    pub share: f64,
    /// How often an epoch goes through it. Below 1, each shuffled epoch draws its part anew.
    pub repeats: f64,
    /// The share of its rows' places that is padding.
    pub padding: f64,
    /// The tokens that are in no row: those after the last whole one, or the ends of long chats.
    pub left_over: u64,
    /// With [`Pack::Fit`](crate::Pack::Fit), the chats that were cut for being longer than a row.
    pub cut_chats: u64,
}

impl fmt::Display for SourceSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, tokens, rows, share, repeats, padding, left_over, cut_chats } = self;
        write!(formatter, "{}: {tokens} tokens in {rows} rows", path.display())?;
        write!(formatter, ", {:.2}% padding, {left_over} left over", 100.0 * padding)?;
        if *cut_chats > 0 {
            write!(formatter, " from {cut_chats} cut chat(s)")?;
        }
        if *share < 1.0 || *repeats != 1.0 {
            let percent = 100.0 * share;
            write!(formatter, "; {percent:.1}% of an epoch, which repeats it {repeats:.2} times")?;
        }
        Ok(())
    }
}
