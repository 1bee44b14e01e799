use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use derive_setters::Setters;
use serde::{Deserialize, Serialize};

use crate::collection::Collection;
use crate::config::check_seq_len;
use crate::manifest::Manifest;
use crate::pack_folder::PackFolder;
use crate::sgf::Rules;
use crate::shard_writer::ShardWriter;
use crate::tokeniser::{Skip, Tokenised, Tokeniser};
use crate::{Error, SkipReason, Split, Vocabulary};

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
    /// Which files and games are taken. 1 gives what the first release packed. Default 2.
    pub rules: u32,
}

impl Default for PackConfig {
    fn default() -> Self {
        Self {
            seq_len: 2048,
            board_size: 19,
            shares: [90.0, 5.0, 5.0],
            continue_games: false,
            rules: Rules::Current as u32,
        }
    }
}

impl PackConfig {
    fn checked_rules(&self) -> Result<Rules, Error> {
        check_seq_len(self.seq_len)?;
        let total: f64 = self.shares.iter().sum();
        if !(total.is_finite() && total > 0.0) || self.shares.iter().any(|&share| share < 0.0) {
            return Err(Error::setting("shares", "must be 0 or more, and not all 0"));
        }
        let found =
            [Rules::First, Rules::Current].into_iter().find(|&rules| rules as u32 == self.rules);
        found.ok_or_else(|| Error::setting("rules", "must be 1 or 2"))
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
        /// Files found. An archive is one.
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
    /// `skipped`, by reason.
    pub skipped_by_reason: BTreeMap<SkipReason, u64>,
    /// Files that were not read, since they are not named as games or archives.
    pub left_out: u64,
    /// Games that go on in another record.
    pub continued: u64,
    /// The games' tokens.
    pub tokens: u64,
    /// The tokens that fill records after their last game.
    pub padding_tokens: u64,
}

impl PackSummary {
    /// The share of the records that is padding.
    pub fn padding(&self) -> f64 {
        self.padding_tokens as f64 / (self.tokens + self.padding_tokens).max(1) as f64
    }
}

/// Packs the games in SGF files, folders and archives into `out/{train,val,test}/*.tfrecord`, beside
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
    let rules = config.checked_rules()?;
    let collection = Collection::find(inputs, rules)?;
    let total = collection.files.len();
    let folder = PackFolder::begin(out.as_ref())?;
    let mut packer = Packer::new(folder.staging(), config.seq_len + 1);

    let tokeniser = Tokeniser { vocabulary, rules, config };
    let left_out = collection.read(
        |path, games| tokeniser.of_file(path, games),
        |games, file| {
            games.into_iter().try_for_each(|game| packer.add(game, &mut observe))?;
            observe(PackEvent::Progress { done: file + 1, total });
            Ok::<_, Error>(())
        },
    )?;
    if packer.summary.games == 0 {
        return Err(Error::NothingToPack { files: total, skipped: packer.summary.skipped });
    }

    let mut manifest = Manifest::new(vocabulary, config.seq_len, rules);
    let summary = packer.finish(&mut manifest)?;
    folder.commit(&manifest)?;
    Ok(PackSummary { left_out, ..summary })
}

struct Packer {
    record_tokens: usize,
    writers: [ShardWriter; 3],
    seen: HashSet<u128>,
    summary: PackSummary,
}

impl Packer {
    fn new(folder: &Path, record_tokens: usize) -> Self {
        let writer = |split: Split| ShardWriter::new(folder.join(split.name()), record_tokens);
        let writers = Split::ALL.map(writer);
        Self { record_tokens, writers, seen: HashSet::new(), summary: PackSummary::default() }
    }

    fn add(
        &mut self,
        game: Result<Tokenised, Skip>,
        observe: &mut impl FnMut(PackEvent),
    ) -> Result<(), Error> {
        let summary = &mut self.summary;
        match game {
            Ok(game) if !self.seen.insert(game.hash) => summary.duplicates += 1,
            Ok(game) => {
                self.writers[game.split as usize].add(&game.ids)?;
                summary.games += 1;
                summary.tokens += game.ids.len() as u64;
                summary.continued += u64::from(game.ids.len() > self.record_tokens);
            }
            Err((reason, error)) => {
                summary.skipped += 1;
                *summary.skipped_by_reason.entry(reason).or_default() += 1;
                observe(PackEvent::Skipped(error));
            }
        }
        Ok(())
    }

    fn finish(self, manifest: &mut Manifest) -> Result<PackSummary, Error> {
        let mut summary = self.summary;
        for (split, writer) in Split::ALL.into_iter().zip(self.writers) {
            let shards = writer.finish()?;
            summary.records.insert(split, shards.values().sum());
            manifest.shards.insert(split, shards);
        }
        let records: u64 = summary.records.values().sum();
        summary.padding_tokens = records * self.record_tokens as u64 - summary.tokens;
        Ok(summary)
    }
}
