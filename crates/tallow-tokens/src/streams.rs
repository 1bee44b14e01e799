//! A source whose files are one stream of tokens: the rows of each of its splits.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use tallow_files::Split;

use crate::blob::MapBudget;
use crate::corpus::Corpus;
use crate::find::Splits;
use crate::formats::Found;
use crate::part::Part;
use crate::sets::check_alike;
use crate::{Error, TokenConfig, TokenFile};

/// A file, or a folder's files in order of path.
#[derive(Clone, Debug)]
pub(crate) struct StreamSource {
    pub(crate) path: PathBuf,
    /// Its number among the dataset's sources.
    number: usize,
    /// `None` if all its files are named for the other splits.
    pub(crate) train: Option<Part>,
    /// The held-out share, and then the files that are named for validation.
    pub(crate) validation: Vec<Part>,
    /// These are opened only when the test split is asked for.
    test_files: Vec<Found>,
    /// Shared by all sources.
    budget: Arc<MapBudget>,
}

impl StreamSource {
    pub(crate) fn open(
        path: PathBuf,
        found: Vec<Found>,
        number: usize,
        config: &TokenConfig,
        budget: Arc<MapBudget>,
    ) -> Result<Self, Error> {
        let Splits { train, validation, test } = Splits::new(&path, found);
        note_held_out_files(&validation, "validation");
        note_held_out_files(&test, "a test");
        let mut source =
            Self { path, number, train: None, validation: Vec::new(), test_files: test, budget };
        if !train.is_empty() {
            let corpus = source.corpus(&train, config)?;
            let tokens = corpus.tokens();
            let held_out = tokens.min((tokens as f64 * config.validation).ceil() as u64);
            source.train = Some(source.part(&corpus, 0..tokens - held_out, config)?);
            if held_out > 0 {
                source.validation.push(source.part(&corpus, tokens - held_out..tokens, config)?);
            }
        }
        if !validation.is_empty() {
            source.validation.push(source.whole(&validation, config)?);
        }
        Ok(source)
    }

    /// The split's rows. There are no parts if the source has no such split.
    pub(crate) fn parts(&self, split: Split, config: &TokenConfig) -> Result<Vec<Part>, Error> {
        match split {
            Split::Train => Ok(Vec::from_iter(self.train.clone())),
            Split::Val => Ok(self.validation.clone()),
            Split::Test if self.test_files.is_empty() => Ok(Vec::new()),
            Split::Test => Ok(vec![self.whole(&self.test_files, config)?]),
        }
    }

    /// The files that are open.
    pub(crate) fn files(&self) -> impl Iterator<Item = &TokenFile> + Clone {
        self.train.iter().chain(&self.validation).flat_map(|part| &part.corpus.files)
    }

    fn corpus(&self, found: &[Found], config: &TokenConfig) -> Result<Arc<Corpus>, Error> {
        let files = TokenFile::open_within(found, config, &self.budget)?;
        check_alike(self.files().chain(&files))?;
        let corpus = Corpus::new(files, config);
        corpus.check_marks()?;
        Ok(Arc::new(corpus))
    }

    fn part(
        &self,
        corpus: &Arc<Corpus>,
        tokens: Range<u64>,
        config: &TokenConfig,
    ) -> Result<Part, Error> {
        let part = Part::open(self.number, Arc::clone(corpus), tokens, config, &self.budget)?;
        if part.cut_chats() > 0 {
            log::warn!(
                "{}: {} chat(s) are longer than a row and are cut at their end, which leaves out {} \
                 of {} tokens; a larger seq_len keeps them",
                self.path.display(),
                part.cut_chats(),
                part.left_over(),
                part.tokens()
            );
        }
        Ok(part)
    }

    fn whole(&self, found: &[Found], config: &TokenConfig) -> Result<Part, Error> {
        let corpus = self.corpus(found, config)?;
        self.part(&corpus, 0..corpus.tokens(), config)
    }
}

fn note_held_out_files(files: &[Found], purpose: &str) {
    let Some(first) = files.first().map(|file| file.path.display()) else { return };
    match files.len() - 1 {
        0 => log::info!("{first} is named for {purpose}, and is kept out of training"),
        more => {
            log::info!("{first} and {more} more are named for {purpose}, and kept out of training")
        }
    }
}
