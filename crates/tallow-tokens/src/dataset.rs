use std::path::{Path, PathBuf};
use std::sync::Arc;

use tallow_loader::{Loader, LoaderConfig, Source};

use crate::blob::MapBudget;
use crate::corpus::Corpus;
use crate::file::warn_of_unused_dtype;
use crate::find::{self, Splits};
use crate::part::Part;
use crate::{Error, SourceSummary, TokenConfig, TokenFile, TokenRows, TokenSource};

/// Token files as rows for next-token prediction.
///
/// A source's files are one stream, in order of path. In a folder, those named for validation
/// (`val.bin`, `web_val_000000.bin`, `validation/0.ds`) or for a test are kept out of training.
#[derive(Clone, Debug)]
pub struct TokenDataset {
    config: TokenConfig,
    paths: Vec<PathBuf>,
    weights: Option<Vec<f64>>,
    /// One for each source.
    train: Vec<Part>,
    validation: Vec<Part>,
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
        config: TokenConfig,
    ) -> Result<Self, Error> {
        config.check()?;
        let sources: Vec<TokenSource> = sources.into_iter().map(Into::into).collect();
        let weights: Option<Vec<_>> = sources.iter().map(|source| source.weight).collect();
        if weights.is_none() && sources.iter().any(|source| source.weight.is_some()) {
            return Err(Error::setting("a mix's weights", "must be given for all sources or none"));
        }
        let budget = MapBudget::new(config.map_bytes);
        let mut dataset =
            Self { config, paths: Vec::new(), weights, train: Vec::new(), validation: Vec::new() };
        for source in sources {
            dataset.add(source.path, &budget)?;
        }
        let parts = dataset.train.iter().chain(&dataset.validation);
        warn_of_unused_dtype(parts.flat_map(|part| &part.corpus.files), &dataset.config);
        Ok(dataset)
    }

    /// The rows for training.
    pub fn train(&self) -> Result<Loader<TokenRows>, Error> {
        let weight_of = |source: usize| self.weights.as_ref().map(|weights| weights[source]);
        let is_needed = |part: &&Part| weight_of(part.source) != Some(0.0);
        if let Some(part) = self.train.iter().filter(is_needed).find(|part| part.samples() == 0) {
            return Err(self.no_rows(part, "training"));
        }
        self.loader(&self.train, self.weights.as_deref(), self.config.loader(self.is_remote()))
    }

    /// The held-out share and the files named for validation, if there are any. They come
    /// unshuffled, unweighted and with their remainder, so that each row counts once.
    pub fn validation(&self) -> Result<Option<Loader<TokenRows>>, Error> {
        let Some(first) = self.validation.first() else { return Ok(None) };
        if self.validation.iter().all(|part| part.samples() == 0) {
            return Err(self.no_rows(first, "validation"));
        }
        let config =
            self.config.loader(self.is_remote()).with_shuffle(false).with_keep_remainder(true);
        self.loader(&self.validation, None, config).map(Some)
    }

    /// The same sources with no weights, so that an epoch has each row once.
    pub fn unweighted(&self) -> Self {
        Self { weights: None, ..self.clone() }
    }

    /// For each source, its size, its padding, and how often an epoch repeats it.
    pub fn sources(&self) -> Vec<SourceSummary> {
        let epoch = self.train.iter().map(Part::samples).sum::<u64>().max(1) as f64;
        let summary = |part: &Part| {
            let rows = part.samples();
            let (share, repeats) = match &self.weights {
                None => (rows as f64 / epoch, 1.0),
                Some(weights) => {
                    let share = weights[part.source] / weights.iter().sum::<f64>();
                    (share, share * epoch / rows.max(1) as f64)
                }
            };
            SourceSummary {
                path: self.paths[part.source].clone(),
                tokens: part.tokens(),
                rows,
                share,
                repeats,
                padding: part.padding(),
                left_over: part.left_over(),
            }
        };
        self.train.iter().map(summary).collect()
    }

    fn is_remote(&self) -> bool {
        self.paths.iter().any(|path| tallow_files::is_url(path))
    }

    fn add(&mut self, path: PathBuf, budget: &MapBudget) -> Result<(), Error> {
        let config = &self.config;
        let source = self.paths.len();
        let corpus_of = |paths: &[PathBuf]| {
            TokenFile::open_within(paths, config, budget)
                .map(|files| Arc::new(Corpus::new(files, config)))
        };
        let part = |corpus: &Arc<Corpus>, tokens| {
            Part::open(source, Arc::clone(corpus), tokens, config, budget)
        };
        let splits = Splits::new(&path, find::token_files(&path)?);
        tallow_files::warn_of_left_out(&path, "for being named as a test", &splits.test);

        let corpus = corpus_of(&splits.train)?;
        corpus.check(&path)?;
        let all = corpus.tokens();
        let held_out = all.min((all as f64 * config.validation).ceil() as u64);
        self.train.push(part(&corpus, 0..all - held_out)?);
        if held_out > 0 {
            self.validation.push(part(&corpus, all - held_out..all)?);
        }
        if !splits.validation.is_empty() {
            note_validation_files(&splits.validation);
            let corpus = corpus_of(&splits.validation)?;
            self.validation.push(part(&corpus, 0..corpus.tokens())?);
        }
        self.paths.push(path);
        Ok(())
    }

    fn loader(
        &self,
        parts: &[Part],
        weights: Option<&[f64]>,
        config: LoaderConfig,
    ) -> Result<Loader<TokenRows>, Error> {
        Ok(Loader::new(TokenRows::new(parts.into(), weights, &self.config)?, config)?)
    }

    fn no_rows(&self, part: &Part, split: &'static str) -> Error {
        let path = self.paths[part.source].clone();
        Error::NoRows { path, split, tokens: part.tokens(), seq_len: self.config.seq_len }
    }
}

fn note_validation_files(files: &[PathBuf]) {
    let first = files[0].display();
    match files.len() - 1 {
        0 => log::info!("{first} is named for validation, and is kept out of training"),
        more => {
            log::info!("{first} and {more} more are named for validation, and kept out of training")
        }
    }
}
