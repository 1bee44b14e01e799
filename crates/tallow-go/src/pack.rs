use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::Serialize;
use tallow_tokens::Manifest;

use crate::collection::Collection;
use crate::pack_folder::PackFolder;
use crate::shard_writer::ShardWriter;
use crate::skips::{Skip, SkipWarnings};
use crate::tokeniser::{Tokenised, Tokeniser};
use crate::{Error, PackConfig, SkipReason, Split, Vocabulary};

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
/// `progress` gets the number of files that are done, and of all. An archive is one file.
pub fn pack(
    inputs: &[impl AsRef<Path>],
    out: impl AsRef<Path>,
    config: &PackConfig,
    mut progress: impl FnMut(u64, u64) + Send,
) -> Result<PackSummary, Error> {
    let vocabulary = Vocabulary::new(config.board_size)?;
    config.check()?;
    let collection = Collection::find(inputs)?;
    let files = collection.files.len();
    let folder = PackFolder::begin(out.as_ref())?;
    let mut packer = Packer::new(folder.staging(), config);

    let tokeniser = Tokeniser { vocabulary, config };
    let left_out = collection.read(
        |path, games| tokeniser.of_file(path, games),
        |games, file| {
            for game in games {
                packer.add(game)?;
            }
            progress(file as u64 + 1, files as u64);
            Ok::<_, Error>(())
        },
    )?;
    packer.warnings.finish();
    if packer.summary.games == 0 {
        return Err(Error::NothingToPack { files, skipped: packer.summary.skipped });
    }

    let names = (0..vocabulary.size()).filter_map(|id| vocabulary.name(id)).collect();
    let mut manifest = Manifest::new(config.board_size, config.seq_len, names);
    let summary = packer.finish(&mut manifest)?;
    folder.commit(&manifest)?;
    Ok(PackSummary { left_out, ..summary })
}

struct Packer {
    record_tokens: usize,
    /// One for each split.
    writers: [ShardWriter; 3],
    /// The hashes of the games that were written.
    seen: HashSet<u128>,
    summary: PackSummary,
    warnings: SkipWarnings,
}

impl Packer {
    fn new(folder: &Path, config: &PackConfig) -> Self {
        let record_tokens = config.seq_len + 1;
        let writer = |split: Split| ShardWriter::new(folder.join(split.name()), record_tokens);
        Self {
            record_tokens,
            writers: Split::ALL.map(writer),
            seen: HashSet::new(),
            summary: PackSummary::default(),
            warnings: SkipWarnings::new(config.list_skipped),
        }
    }

    fn add(&mut self, game: Result<Tokenised, Skip>) -> Result<(), Error> {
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
                self.warnings.add(&error);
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
