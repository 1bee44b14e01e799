use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use derive_setters::Setters;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::config::check_seq_len;
use crate::manifest::Manifest;
use crate::pack_folder::PackFolder;
use crate::shard_writer::ShardWriter;
use crate::{Action, Error, Game, Split, Vocabulary, find_sgf, read_sgf};

/// Files are parsed side by side in groups of this many, which bounds the memory.
const FILES_AT_ONCE: usize = 512;

/// How games become records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_", strip_option)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PackConfig {
    /// Records hold `seq_len + 1` tokens. A longer game is skipped. Default 2048.
    pub seq_len: usize,
    /// Games on other boards are skipped. Default 19.
    pub board_size: u8,
    /// The shares of train, val and test, in any unit. Default 90, 5, 5.
    pub shares: [f64; 3],
}

impl Default for PackConfig {
    fn default() -> Self {
        Self { seq_len: 2048, board_size: 19, shares: [90.0, 5.0, 5.0] }
    }
}

/// What [`pack`] tells its caller as it goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum PackEvent {
    /// Another file has been read.
    Progress {
        /// Files read so far.
        done: usize,
        /// Files found.
        total: usize,
    },
    /// A file or a game was left out, for this reason.
    Skipped(Error),
}

/// What [`pack`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PackSummary {
    /// Games written.
    pub games: u64,
    /// Games left out for repeating an earlier one's setup and moves.
    pub duplicates: u64,
    /// Files and games that could not be used.
    pub skipped: u64,
    /// Records written to each split.
    pub records: BTreeMap<Split, u64>,
}

/// Packs the games in SGF files and folders into `out/{train,val,test}/*.tfrecord`, beside
/// `out/vocabulary.json`.
///
/// A game's split follows from a hash of its moves, so it stays there when more games are added.
/// An earlier pack in `out` is replaced whole or not at all; other files in its place are an error.
pub fn pack(
    inputs: &[impl AsRef<Path>],
    out: impl AsRef<Path>,
    config: &PackConfig,
    mut observe: impl FnMut(PackEvent),
) -> Result<PackSummary, Error> {
    let vocabulary = Vocabulary::new(config.board_size)?;
    check_seq_len(config.seq_len)?;
    let total: f64 = config.shares.iter().sum();
    if !(total.is_finite() && total > 0.0) || config.shares.iter().any(|&share| share < 0.0) {
        return Err(Error::setting("shares", "must be 0 or more, and not all 0"));
    }
    let files = find_sgf(inputs)?;
    let folder = PackFolder::begin(out.as_ref())?;
    let mut writers = Split::ALL
        .map(|split| ShardWriter::new(folder.staging().join(split.name()), config.seq_len + 1));

    let (mut summary, mut seen, mut done) = (PackSummary::default(), HashSet::new(), 0);
    for group in files.chunks(FILES_AT_ONCE) {
        let parsed: Vec<_> =
            group.par_iter().map(|path| tokenise(path, vocabulary, config)).collect();
        for games in parsed {
            for game in games {
                match game {
                    Ok(game) if !seen.insert(game.hash) => summary.duplicates += 1,
                    Ok(game) => {
                        writers[game.split as usize].add(&game.ids)?;
                        summary.games += 1;
                    }
                    Err(reason) => {
                        summary.skipped += 1;
                        observe(PackEvent::Skipped(reason));
                    }
                }
            }
            done += 1;
            observe(PackEvent::Progress { done, total: files.len() });
        }
    }
    if summary.games == 0 {
        return Err(Error::NothingToPack { files: files.len(), skipped: summary.skipped });
    }

    let mut manifest = Manifest::new(vocabulary, config.seq_len);
    for (split, writer) in Split::ALL.into_iter().zip(writers) {
        let shards = writer.finish()?;
        summary.records.insert(split, shards.values().sum());
        manifest.shards.insert(split, shards);
    }
    folder.commit(&manifest)?;
    Ok(summary)
}

struct Tokenised {
    ids: Vec<u32>,
    hash: u128,
    split: Split,
}

fn tokenise(
    path: &Path,
    vocabulary: Vocabulary,
    config: &PackConfig,
) -> Vec<Result<Tokenised, Error>> {
    let one = |(number, game): (usize, Result<Game, Error>)| {
        let game = game?;
        let unpackable = |cause| Error::Unpackable { path: path.into(), game: number, cause };
        let ids = vocabulary.encode(&game).ok_or_else(|| {
            unpackable(format!("its board size is {}, not {}", game.size, config.board_size))
        })?;
        if game.moves() == 0 {
            return Err(unpackable("it has no moves".into()));
        }
        if ids.len() > config.seq_len + 1 {
            let (tokens, seq_len) = (ids.len(), config.seq_len);
            return Err(unpackable(format!("its {tokens} tokens need a seq_len above {seq_len}")));
        }
        let hash = xxh3_128(&ids.iter().flat_map(|id| id.to_le_bytes()).collect::<Vec<_>>());
        Ok(Tokenised { ids, hash, split: split_of(&game, config.shares) })
    };
    (1..).zip(read_sgf(path)).map(one).collect()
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
