use std::path::Path;
use std::sync::Arc;

use tallow_files::{Entry, Split, is_url};
use tallow_loader::{Loader, LoaderConfig, Source};

use crate::blob::MapBudget;
use crate::file::warn_of_unused_dtype;
use crate::manifest::Manifest;
use crate::part::Part;
use crate::record_rows::RecordRows;
use crate::rows::Kind;
use crate::shards::ShardSource;
use crate::stream_rows::StreamRows;
use crate::streams::StreamSource;
use crate::symmetries::Symmetries;
use crate::{
    Error, Pack, Records, SourceSummary, TokenConfig, TokenRows, TokenSource, chats, find,
};

/// Token files as rows for next-token prediction.
///
/// In a folder, the files and folders that are named for validation or a test (`val.bin`,
/// `web_val_000000.bin`, `test/0.ds`) make those splits, and are never trained on.
#[derive(Clone, Debug)]
pub struct TokenDataset {
    config: TokenConfig,
    sources: Sources,
    weights: Option<Vec<f64>>,
    symmetries: Option<Arc<Symmetries>>,
}

#[derive(Clone, Debug)]
enum Sources {
    Streams(Vec<StreamSource>),
    Shards(Vec<ShardSource>),
}

impl TokenDataset {
    /// One source: a file, Megatron's prefix, or a folder.
    pub fn open(path: impl AsRef<Path>, config: TokenConfig) -> Result<Self, Error> {
        Self::mix([TokenSource::new(path.as_ref())], config)
    }

    /// Sources by weight, such as `[("web", 0.7), ("code", 0.3)]`. At any point of an epoch, each
    /// is within one row of its share. An epoch has as many rows as all the sources together.
    pub fn mix(
        sources: impl IntoIterator<Item = impl Into<TokenSource>>,
        mut config: TokenConfig,
    ) -> Result<Self, Error> {
        let given: Vec<TokenSource> = sources.into_iter().map(Into::into).collect();
        if given.is_empty() {
            return Err(tallow_loader::Error::Empty.into());
        }
        let weights: Option<Vec<_>> = given.iter().map(|source| source.weight).collect();
        if weights.is_none() && given.iter().any(|source| source.weight.is_some()) {
            return Err(Error::setting("a mix's weights", "must be given for all sources or none"));
        }
        find::look_ahead(given.iter().map(|source| source.path.as_path()), &config);
        let sources = match as_shards(&given, config.pack)? {
            Some(shards) => {
                complete_for_shards(&mut config, &shards)?;
                Sources::Shards(shards)
            }
            None => Sources::Streams(open_streams(given, &mut config)?),
        };
        Ok(Self { config, sources, weights, symmetries: None })
    }

    /// The rows for training, in a new order each epoch.
    pub fn train(&self) -> Result<Loader<TokenRows>, Error> {
        if self.config.symmetries && self.symmetries.is_none() {
            let problem = "needs games from `tallow go pack`, opened as `GoDataset` (tallow go)";
            return Err(Error::setting("symmetries", problem));
        }
        self.loader(Split::Train, self.weights.as_deref(), self.config.loader.clone())
    }

    /// The held-out share and the files that are named for validation: each row once, in order.
    pub fn validation(&self) -> Result<Loader<TokenRows>, Error> {
        self.evaluation(Split::Val)
    }

    /// The files that are named for a test: each row once, in order.
    pub fn test(&self) -> Result<Loader<TokenRows>, Error> {
        self.evaluation(Split::Test)
    }

    /// [`train`](Self::train), [`validation`](Self::validation) or [`test`](Self::test).
    pub fn split(&self, split: Split) -> Result<Loader<TokenRows>, Error> {
        if split == Split::Train { self.train() } else { self.evaluation(split) }
    }

    /// Any split as held-out data come: unshuffled, unweighted, and with its remainder.
    pub fn evaluation(&self, split: Split) -> Result<Loader<TokenRows>, Error> {
        self.loader(split, None, self.config.loader.clone().for_held_out())
    }

    /// For [`Pack::Records`]: a split's records one by one, to [combine](tallow_loader::Samples)
    /// with other sources.
    pub fn records(&self, split: Split) -> Result<Records, Error> {
        let Sources::Shards(sources) = &self.sources else {
            return Err(Error::setting("pack", "must be `records`, to give records"));
        };
        Ok(Records::join(&self.records_of_each(sources, split)?, &self.config))
    }

    /// The same sources with no weights, so that an epoch has each row once.
    pub fn unweighted(&self) -> Self {
        Self { weights: None, ..self.clone() }
    }

    /// The settings, with those that packed games or converted chats decide filled in.
    pub fn config(&self) -> &TokenConfig {
        &self.config
    }

    /// For each source whose rows are cut or packed: its size, its padding, and how often an epoch
    /// repeats it.
    pub fn sources(&self) -> Vec<SourceSummary> {
        let Sources::Streams(sources) = &self.sources else { return Vec::new() };
        let parts: Vec<_> = sources.iter().filter_map(|source| source.train.as_ref()).collect();
        let epoch = parts.iter().map(|part| part.samples()).sum::<u64>().max(1) as f64;
        let mut summaries = Vec::new();
        for part in parts {
            let rows = part.samples();
            let mut share = rows as f64 / epoch;
            let mut repeats = 1.0;
            if let Some(weights) = &self.weights {
                share = weights[part.source] / weights.iter().sum::<f64>();
                repeats = share * epoch / rows.max(1) as f64;
            }
            summaries.push(SourceSummary {
                path: sources[part.source].path.clone(),
                tokens: part.tokens(),
                rows,
                share,
                repeats,
                padding: part.padding(),
                left_over: part.left_over(),
                cut_chats: part.cut_chats(),
            });
        }
        summaries
    }

    /// The manifest, if the first source is packed games.
    #[doc(hidden)]
    pub fn manifest(&self) -> Option<&Manifest> {
        let Sources::Shards(sources) = &self.sources else { return None };
        sources[0].manifest.as_ref()
    }

    /// Applies these to the documents of each shuffled epoch.
    #[doc(hidden)]
    pub fn with_symmetries(self, symmetries: Symmetries) -> Self {
        Self { symmetries: Some(Arc::new(symmetries)), ..self }
    }

    fn loader(
        &self,
        split: Split,
        weights: Option<&[f64]>,
        mut config: LoaderConfig,
    ) -> Result<Loader<TokenRows>, Error> {
        let kind = match &self.sources {
            Sources::Streams(sources) => {
                config =
                    with_deep_prefetch(config, sources.iter().any(|source| is_url(&source.path)));
                let parts = self.parts(sources, split, weights)?;
                Kind::Stream(StreamRows::new(parts, weights, &self.config)?)
            }
            Sources::Shards(sources) => {
                let records = self.records_of_each(sources, split)?;
                let rows = RecordRows::new(records, weights, &self.config)?;
                warn_of_sequence_on_ranks(&sources[0].path, &rows, &config);
                Kind::Records(Box::new(rows))
            }
        };
        Ok(Loader::new(TokenRows { kind, symmetries: self.symmetries.clone() }, config)?)
    }

    /// Training needs rows from every source that has a share. A held-out split needs some.
    fn parts(
        &self,
        sources: &[StreamSource],
        split: Split,
        weights: Option<&[f64]>,
    ) -> Result<Vec<Part>, Error> {
        let mut parts = Vec::new();
        for source in sources {
            let own = source.parts(split, &self.config)?;
            if own.is_empty() && split == Split::Train {
                return Err(no_split(&source.path, split, false));
            }
            parts.extend(own);
        }
        if parts.is_empty() {
            return Err(no_split(&sources[0].path, split, false));
        }
        let has_share = |part: &&Part| weights.is_none_or(|weights| weights[part.source] != 0.0);
        let too_short = match split {
            Split::Train => parts.iter().filter(has_share).find(|part| part.samples() == 0),
            _ if parts.iter().all(|part| part.samples() == 0) => parts.first(),
            _ => None,
        };
        if let Some(part) = too_short {
            let path = sources[part.source].path.clone();
            let purpose = ["training", "validation", "the test"][split as usize];
            let seq_len = part.seq_len;
            if part.cut_chats() > 0 {
                return Err(Error::NoAnswers { path, purpose, seq_len });
            }
            return Err(Error::NoRows { path, purpose, tokens: part.tokens(), seq_len });
        }
        Ok(parts)
    }

    /// One for each source. As for [`parts`](Self::parts), only a held-out split may lack some.
    fn records_of_each(
        &self,
        sources: &[ShardSource],
        split: Split,
    ) -> Result<Vec<Records>, Error> {
        let mut all = Vec::new();
        for source in sources {
            let records = source.open(split, &self.config)?;
            let records = records.unwrap_or_else(|| Records::new(Vec::new(), &self.config));
            if records.samples() == 0 && split == Split::Train {
                return Err(no_split(&source.path, split, true));
            }
            all.push(records);
        }
        if all.iter().all(|records| records.samples() == 0) {
            return Err(no_split(&sources[0].path, split, true));
        }
        Ok(all)
    }
}

/// The sources as shards, if their rows are records: by `pack`, or for being packed games.
fn as_shards(given: &[TokenSource], pack: Option<Pack>) -> Result<Option<Vec<ShardSource>>, Error> {
    if matches!(pack, Some(Pack::Concat | Pack::Fit)) {
        return Ok(None);
    }
    let sources = given.iter().map(|source| ShardSource::new(source.path.clone()));
    let sources = sources.collect::<Result<Vec<_>, _>>()?;
    let packed = sources.iter().find(|source| source.manifest.is_some());
    let other = sources.iter().find(|source| source.manifest.is_none());
    match (packed, other) {
        _ if pack == Some(Pack::Records) => Ok(Some(sources)),
        (None, _) => Ok(None),
        (Some(_), None) => Ok(Some(sources)),
        (Some(packed), Some(other)) => {
            let cause = format!(
                "its records are rows, but {} is no packed games; set `pack` (--pack) for both",
                other.path.display()
            );
            Err(Error::invalid(&packed.path, cause))
        }
    }
}

fn complete_for_shards(config: &mut TokenConfig, sources: &[ShardSource]) -> Result<(), Error> {
    config.pack = Some(Pack::Records);
    config.check()?;
    let mut first: Option<&Manifest> = None;
    for source in sources {
        Entry::at(&source.path)?;
        let Some(manifest) = &source.manifest else { continue };
        if !first.get_or_insert(manifest).has_same_ids(manifest) {
            let cause =
                "its games are on another board than the first source's, so their ids differ";
            return Err(Error::invalid(&source.path, cause));
        }
        manifest.complete(config);
    }
    let is_remote = sources.iter().any(|source| is_url(&source.path));
    config.order = config.order.for_storage(is_remote && !config.sequential);
    Ok(())
}

fn open_streams(
    given: Vec<TokenSource>,
    config: &mut TokenConfig,
) -> Result<Vec<StreamSource>, Error> {
    config.check()?;
    let budget = Arc::new(MapBudget::new(config.map_bytes));
    let found = given.iter().map(|source| find::token_files(&source.path, config));
    let found = found.collect::<Result<Vec<_>, _>>()?;
    config.pack = chats::choose_pack(found.iter().flatten(), config.pack)?;
    let mut sources = Vec::new();
    for (number, (source, found)) in given.into_iter().zip(found).enumerate() {
        sources.push(StreamSource::open(source.path, found, number, config, Arc::clone(&budget))?);
    }
    warn_of_unused_dtype(sources.iter().flat_map(StreamSource::files), config);
    Ok(sources)
}

/// A batch that is cut from a stream takes microseconds, so by default eight wait for each core.
/// Threads that only wait for the network get two each: more would fall out of the cache.
fn with_deep_prefetch(config: LoaderConfig, is_remote: bool) -> LoaderConfig {
    if config.prefetch != 0 {
        return config;
    }
    let for_cores = config.worker_threads().saturating_mul(8);
    let config = config.for_storage(is_remote);
    let for_waiting = config.worker_threads().saturating_mul(2);
    config.with_prefetch(for_cores.max(for_waiting))
}

fn warn_of_sequence_on_ranks(path: &Path, rows: &RecordRows, config: &LoaderConfig) {
    let ranks = config.shard.world_size();
    if ranks == 1 || !rows.is_sequential() {
        return;
    }
    let cause = if rows.has_compressed() {
        " (compressed; `tallow records convert` can inflate it)"
    } else {
        ""
    };
    log::warn!(
        "{}{cause} is read in sequence, so each of the {ranks} ranks reads all of it; with \
         order = \"blocks\" each reads about its share",
        path.display()
    );
}

fn no_split(path: &Path, split: Split, are_records: bool) -> Error {
    let remedy = match split {
        _ if are_records => {
            format!("expected shards with records in {}", path.join(split.name()).display())
        }
        Split::Train => "all its files are named for validation or a test; to train on one, name \
                         that file itself"
            .into(),
        Split::Val => "set `validation` (--validation) to the share to hold out, or put files \
                       named like val.bin in the folder"
            .into(),
        Split::Test => "name a folder that has files such as test.bin or test/0.bin".into(),
    };
    Error::NoSplit { path: path.into(), split, remedy }
}
