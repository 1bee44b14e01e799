//! Why games are left out of a pack, and the warnings that name them.

use std::fmt;

use serde::Serialize;

use crate::Error;

const MOST_NAMED_GAMES: u64 = 5;
const MOST_NAMED_BROKEN: u64 = 20;

/// Why a file or a game was not packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkipReason {
    /// The file cannot be read or unpacked, or is no SGF.
    Unreadable,
    /// The syntax is broken, or a value makes no sense.
    Invalid,
    /// The board is of another size.
    BoardSize,
    /// There is no move.
    NoMoves,
    /// The stones of a handicap are not recorded.
    Handicap,
    /// The game is longer than a record.
    TooLong,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Unreadable => "cannot be read",
            Self::Invalid => "invalid SGF",
            Self::BoardSize => "another board size",
            Self::NoMoves => "no moves",
            Self::Handicap => "a handicap without its stones",
            Self::TooLong => "longer than a record",
        })
    }
}

pub(crate) type Skip = (SkipReason, Error);

/// Names the first few skips. Sound games that don't fit come by the hundred, so they have a limit
/// of their own and cannot crowd out the broken files.
pub(crate) struct SkipWarnings {
    games_left: u64,
    broken_left: u64,
    unnamed: u64,
}

impl SkipWarnings {
    pub(crate) fn new(names_all: bool) -> Self {
        if names_all {
            return Self { games_left: u64::MAX, broken_left: u64::MAX, unnamed: 0 };
        }
        Self { games_left: MOST_NAMED_GAMES, broken_left: MOST_NAMED_BROKEN, unnamed: 0 }
    }

    pub(crate) fn add(&mut self, cause: &Error) {
        let is_sound_game = matches!(cause, Error::Unpackable { .. });
        let left = if is_sound_game { &mut self.games_left } else { &mut self.broken_left };
        if *left == 0 {
            self.unnamed += 1;
        } else {
            *left -= 1;
            log::warn!("skipped: {cause}");
        }
    }

    pub(crate) fn finish(&self) {
        if self.unnamed > 0 {
            log::warn!("skipped: {} more; `list_skipped` (--list-skipped) names all", self.unnamed);
        }
    }
}
