//! Which games are packed, as which ids, and into which split.

use std::path::Path;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::sgf_properties::Parsed;
use crate::skips::Skip;
use crate::{Action, Error, Game, PackConfig, SkipReason, Split, Vocabulary};

pub(crate) struct Tokenised {
    pub(crate) ids: Vec<u32>,
    pub(crate) hash: u128,
    pub(crate) split: Split,
}

pub(crate) struct Tokeniser<'a> {
    pub(crate) vocabulary: Vocabulary,
    pub(crate) config: &'a PackConfig,
}

impl Tokeniser<'_> {
    pub(crate) fn of_file(
        &self,
        path: &Path,
        games: Vec<Result<Parsed, Error>>,
    ) -> Vec<Result<Tokenised, Skip>> {
        let one = |(game, parsed): (usize, Result<Parsed, Error>)| match parsed {
            Ok(parsed) => self.of_game(&parsed).map_err(|(reason, cause)| {
                (reason, Error::Unpackable { path: path.into(), game, cause })
            }),
            Err(error @ Error::Sgf { .. }) => Err((SkipReason::Invalid, error)),
            Err(error) => Err((SkipReason::Unreadable, error)),
        };
        (1..).zip(games).map(one).collect()
    }

    fn of_game(&self, parsed: &Parsed) -> Result<Tokenised, (SkipReason, String)> {
        let game = &parsed.game;
        let &PackConfig { seq_len, board_size, continue_games, shares, .. } = self.config;
        let Some(ids) = self.vocabulary.encode(game) else {
            let cause = format!(
                "its board size is {}, not {board_size} (`board_size`, --board-size)",
                game.size
            );
            return Err((SkipReason::BoardSize, cause));
        };
        if game.moves() == 0 {
            return Err((SkipReason::NoMoves, "it has no moves".into()));
        }
        if let Some(stones) = parsed.missing_handicap {
            let cause = format!("it has a handicap of {stones} and White starts, but no stones");
            return Err((SkipReason::Handicap, cause));
        }
        if ids.len() > seq_len + 1 && !continue_games {
            let cause = format!("its {} tokens need a seq_len above {seq_len}", ids.len());
            return Err((SkipReason::TooLong, cause));
        }
        let hash = xxh3_128(&ids.iter().flat_map(|id| id.to_le_bytes()).collect::<Vec<_>>());
        Ok(Tokenised { ids, hash, split: split_of(game, shares) })
    }
}

/// Only the points played count, so copies that differ in setup or passes share a split too.
fn split_of(game: &Game, shares: [f64; 3]) -> Split {
    let points = game.actions.iter().filter_map(|action| match action {
        Action::Play(_, point) => Some([point.column, point.row]),
        _ => None,
    });
    let hash = xxh3_64(points.collect::<Vec<_>>().as_flattened());
    let [train, val, test] = shares;
    match f64::from((hash >> 32) as u32) / 2f64.powi(32) * (train + val + test) {
        at if at < train => Split::Train,
        at if at < train + val => Split::Val,
        _ => Split::Test,
    }
}
