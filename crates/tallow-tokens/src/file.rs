use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use tallow_files::{Hold, Upcoming, is_url};
use tallow_loader::{Fingerprint, opening};
use tallow_tfrecord::IndexedFile;

use crate::blob::MapBudget;
use crate::formats::{self, Contents, Found, Ids, first_ending_after};
use crate::record_masks::RecordMasks;
use crate::{Dtype, Error, Format, TokenConfig, find};

/// One open file of ids, with its side files.
#[derive(Debug)]
pub struct TokenFile(Contents);

impl TokenFile {
    /// A file, or all the token files under a folder in order of path.
    ///
    /// A file that is cut, or whose index ends elsewhere than it does, is an error. Only TFRecord
    /// takes a pass, once.
    pub fn open_all(path: impl AsRef<Path>, config: &TokenConfig) -> Result<Vec<Self>, Error> {
        let found = find::token_files(path.as_ref(), config)?;
        let files = Self::open_within(&found, config, &MapBudget::new(config.map_bytes))?;
        warn_of_unused_dtype(&files, config);
        Ok(files)
    }

    pub(crate) fn open_within(
        found: &[Found],
        config: &TokenConfig,
        budget: &MapBudget,
    ) -> Result<Vec<Self>, Error> {
        opening(found.iter().any(|file| is_url(&file.path)), || {
            let opened =
                in_order(found.par_iter().map(|file| formats::open(file, config, budget)))?;
            // The files that are still unopened are TFRecord.
            let unopened = found.iter().zip(&opened).filter(|(_, contents)| contents.is_none());
            let shards: Vec<_> = unopened.map(|(file, _)| &file.path).collect();
            let mut shards = open_records(&shards, config, budget)?.into_iter();
            let all = opened.into_iter().filter_map(|contents| contents.or_else(|| shards.next()));
            Ok(all.map(Self).collect())
        })
    }

    /// The file that holds the ids.
    pub fn path(&self) -> &Path {
        self.0.ids.path()
    }

    /// Its layout.
    pub fn format(&self) -> Format {
        self.0.format
    }

    /// The type of a stored id. For TFRecord it is `i64`.
    pub fn dtype(&self) -> Dtype {
        self.0.ids.dtype()
    }

    /// The number of ids.
    pub fn tokens(&self) -> u64 {
        self.0.ids.tokens()
    }

    /// The number of documents, empty ones included, if it has an index.
    pub fn documents(&self) -> Option<u64> {
        self.0.documents.as_ref().map(|documents| documents.count())
    }

    /// A hash of the sizes of the file and its index, and of four excerpts of each.
    pub fn fingerprint(&self) -> u64 {
        let of_index = self.0.documents.as_ref().map(|documents| documents.fingerprint());
        let start = Fingerprint::new().numbers([self.tokens(), self.0.ids.fingerprint()]);
        start.numbers(of_index).finish()
    }

    /// Some of its ids.
    pub fn read(&self, tokens: Range<u64>) -> Result<Vec<u32>, Error> {
        if tokens.start > tokens.end || tokens.end > self.tokens() {
            let cause = format!("there are no tokens {tokens:?} among its {}", self.tokens());
            return Err(Error::invalid(self.path(), cause));
        }
        let mut ids = Vec::new();
        let mut hold = Hold::default();
        self.will_read(tokens.clone(), &mut hold);
        let outcome = self.ids().append(tokens, &hold, &mut Upcoming::default(), &mut ids);
        self.check_unchanged()?;
        outcome.map(|()| ids)
    }

    /// Reads the whole index, and fails where it contradicts itself or the data.
    pub fn verify_index(&self) -> Result<(), Error> {
        self.for_each_end(0..self.tokens(), |_| {})?;
        self.0.documents.as_ref().map_or(Ok(()), |documents| documents.verify())?;
        self.check_unchanged()
    }

    /// Whether a mask beside its ids keeps some from being labels, be they prompts or padding.
    pub fn is_masked(&self) -> bool {
        self.masks() > 0
    }

    /// Whether its index alone says where documents end. That holds with a loss mask, since in a
    /// chat `eos` ends every turn.
    pub fn ignores_eos(&self) -> bool {
        self.has_loss_mask() && self.0.documents.is_some()
    }

    /// Fails if it or a side file has changed. Call this after reading, before using what was read.
    pub(crate) fn check_unchanged(&self) -> Result<(), Error> {
        self.0.ids.check_unchanged()?;
        if let Some(documents) = &self.0.documents {
            documents.check_unchanged()?;
        }
        self.0.masks.iter().try_for_each(|mask| mask.check_unchanged())
    }

    pub(crate) fn ids(&self) -> &dyn Ids {
        &*self.0.ids
    }

    /// Asks for tokens that will be read soon, without waiting.
    pub(crate) fn will_read(&self, tokens: Range<u64>, hold: &mut Hold) {
        for mask in &self.0.masks {
            mask.will_read(tokens.clone(), hold);
        }
        self.0.ids.will_read(tokens, hold);
    }

    /// How many masks it has.
    pub(crate) fn masks(&self) -> usize {
        self.0.masks.len()
    }

    /// Whether a mask hides more than padding.
    pub(crate) fn has_loss_mask(&self) -> bool {
        self.0.masks.iter().any(|mask| !mask.is_of_padding())
    }

    pub(crate) fn mask_fingerprints(&self) -> Result<Vec<u64>, Error> {
        self.0.masks.iter().map(|mask| mask.fingerprint()).collect()
    }

    /// Appends, for each token, whether it counts as a label.
    pub(crate) fn append_counts(
        &self,
        tokens: Range<u64>,
        counts: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let before = counts.len();
        counts.resize(before + (tokens.end - tokens.start) as usize, 1);
        for mask in &self.0.masks {
            mask.hide(tokens.clone(), &mut counts[before..])?;
        }
        Ok(())
    }

    /// Visits, in order, the end of each listed document whose last token is among these.
    pub(crate) fn for_each_end(
        &self,
        tokens: Range<u64>,
        mut visit: impl FnMut(u64),
    ) -> Result<(), Error> {
        let Some(documents) = self.0.documents.as_deref() else { return Ok(()) };
        let first =
            if tokens.start == 0 { 0 } else { first_ending_after(documents, tokens.start)? };
        let mut start = tokens.start;
        for document in first..documents.count() {
            let end = documents.end(document)?;
            if !(start..=self.tokens()).contains(&end) {
                let cause = format!(
                    "document {document} ends at token {end}, which is not between {start} and the \
                     {} that there are",
                    self.tokens()
                );
                return Err(Error::invalid(documents.path(), cause));
            }
            if end > tokens.end {
                break;
            }
            if end > start {
                visit(end);
            }
            start = end;
        }
        Ok(())
    }
}

/// The files that some rows have been read from.
#[derive(Default)]
pub(crate) struct FilesRead<'a>(Vec<&'a TokenFile>);

impl<'a> FilesRead<'a> {
    pub(crate) fn add(&mut self, file: &'a TokenFile) {
        if !self.0.last().is_some_and(|&last| std::ptr::eq(last, file)) {
            self.0.push(file);
        }
    }

    /// Checks each once.
    pub(crate) fn check_unchanged(mut self) -> Result<(), Error> {
        self.0.sort_unstable_by_key(|&file| std::ptr::from_ref(file));
        self.0.dedup_by_key(|file| std::ptr::from_ref(*file));
        self.0.into_iter().try_for_each(TokenFile::check_unchanged)
    }
}

fn open_records(
    paths: &[&PathBuf],
    config: &TokenConfig,
    budget: &MapBudget,
) -> Result<Vec<Contents>, Error> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let shards = IndexedFile::open_all(paths, &config.cache(), config.max_record_bytes)?;
    let shards: Vec<_> = shards.into_iter().map(Arc::new).collect();
    let masks = RecordMasks::of_first_record(&shards, config)?;
    let open = |shard| formats::tfrecord::open(shard, masks.clone(), config, budget);
    in_order(shards.into_par_iter().map(open))
}

/// Collects all first, so that the error is always the first file's.
fn in_order<T: Send>(
    outcomes: impl ParallelIterator<Item = Result<T, Error>>,
) -> Result<Vec<T>, Error> {
    outcomes.collect::<Vec<_>>().into_iter().collect()
}

/// A file's own word on its type wins, but a setting that applies to no file is likely a mistake.
pub(crate) fn warn_of_unused_dtype<'a>(
    files: impl IntoIterator<Item = &'a TokenFile> + Clone,
    config: &TokenConfig,
) {
    let Some(dtype) = config.dtype else { return };
    let may_use = |file: &TokenFile| file.dtype() == dtype || file.format() == Format::TfRecord;
    if let Some(file) = files.clone().into_iter().next()
        && !files.into_iter().any(may_use)
    {
        let path = file.path().display();
        log::warn!("{path} states that its ids are {}, so dtype {dtype} is ignored", file.dtype());
    }
}
