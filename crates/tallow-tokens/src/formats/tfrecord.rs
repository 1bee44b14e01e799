//! TFRecord as a stream of ids. Their count in each record takes a pass, and is kept in a table.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use tallow_files::{Hold, Upcoming};
use tallow_loader::Fingerprint;
use tallow_tfrecord::{Compression, IndexedFile, ReadOptions, Reader, Record};

use super::contents::{Contents, Documents, Format, Ids, Mask, first_ending_after};
use crate::blob::MapBudget;
use crate::feature::Feature;
use crate::record_masks::RecordMasks;
use crate::table::Table;
use crate::{Dtype, Error, TokenConfig};

pub(crate) fn open(
    file: Arc<IndexedFile>,
    masks: RecordMasks,
    config: &TokenConfig,
    budget: &MapBudget,
) -> Result<Contents, Error> {
    let feature = Feature::of(config);
    let fingerprint = feature.fingerprint().number(file.fingerprint()).finish();
    let key = Fingerprint::new().text("record ends").number(fingerprint).finish();
    let ends = Table::find_or_build(file.path(), config, key, budget, |push| {
        let options = ReadOptions::default().with_max_record_bytes(config.max_record_bytes);
        let mut reader = Reader::with_options(file.path(), options)?;
        let mut ids = Vec::new();
        let mut end = 0;
        while let Some(record) = reader.next_record()? {
            ids.clear();
            feature.append_ids(record, &mut ids)?;
            end += ids.len() as u64;
            push(end)?;
        }
        Ok(())
    })?;
    let tokens = ends.len().checked_sub(1).map_or(Ok(0), |last| ends.get(last))?;
    let shard = Arc::new(Shard { file, feature, masks, ends, tokens, fingerprint });
    let mut contents =
        Contents::of(Format::TfRecord, Arc::clone(&shard)).with_documents(Arc::clone(&shard));
    if !shard.masks.is_empty() {
        contents.masks.push(Box::new(shard));
    }
    Ok(contents)
}

#[derive(Debug)]
struct Shard {
    file: Arc<IndexedFile>,
    feature: Feature,
    masks: RecordMasks,
    ends: Table,
    tokens: u64,
    fingerprint: u64,
}

/// One value for each of some tokens. `append` gives those of a whole record.
fn per_token<T>(
    shard: &Arc<Shard>,
    tokens: Range<u64>,
    append: impl Fn(Record<'_>, &mut Vec<T>) -> Result<(), Error>,
) -> Result<Vec<T>, Error> {
    if shard.file.compression() != Compression::None {
        let cause = "rows cannot be cut from a compressed file; inflate it with `tallow records \
                     convert --compression none`";
        return Err(Error::invalid(shard.file.path(), cause));
    }
    let mut record = first_ending_after(shard, tokens.start)?;
    let start = if record == 0 { 0 } else { shard.end(record - 1)? };
    let wanted = (tokens.start - start) as usize..(tokens.end - start) as usize;
    let mut values = Vec::new();
    let mut buffer = Vec::new();
    while values.len() < wanted.end {
        append(shard.file.read(record, &mut buffer)?, &mut values)?;
        record += 1;
    }
    values.truncate(wanted.end);
    values.drain(..wanted.start);
    Ok(values)
}

impl Ids for Arc<Shard> {
    fn check_unchanged(&self) -> Result<(), Error> {
        // Each record is held against its checksum in the index.
        Ok(())
    }

    fn path(&self) -> &Path {
        self.file.path()
    }

    fn dtype(&self) -> Dtype {
        Dtype::I64
    }

    fn tokens(&self) -> u64 {
        self.tokens
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn append(
        &self,
        tokens: Range<u64>,
        _: &Hold,
        _: &mut Upcoming<'_>,
        ids: &mut Vec<u32>,
    ) -> Result<(), Error> {
        ids.extend(per_token(self, tokens, |record, ids| self.feature.append_ids(record, ids))?);
        Ok(())
    }

    fn will_read(&self, tokens: Range<u64>, hold: &mut Hold) {
        let first = first_ending_after(self, tokens.start);
        let last = first_ending_after(self, tokens.end - 1);
        if let (Ok(first), Ok(last)) = (first, last) {
            self.file.will_read_run(first..last + 1, hold);
        }
    }
}

impl Documents for Arc<Shard> {
    fn check_unchanged(&self) -> Result<(), Error> {
        Ok(())
    }

    fn path(&self) -> &Path {
        self.file.path()
    }

    fn count(&self) -> u64 {
        self.ends.len()
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn end(&self, document: u64) -> Result<u64, Error> {
        self.ends.get(document)
    }
}

impl Mask for Arc<Shard> {
    fn check_unchanged(&self) -> Result<(), Error> {
        Ok(())
    }

    fn is_of_padding(&self) -> bool {
        !self.masks.has_loss_mask()
    }

    fn fingerprint(&self) -> Result<u64, Error> {
        Ok(self.fingerprint)
    }

    fn hide(&self, tokens: Range<u64>, counts: &mut [u8]) -> Result<(), Error> {
        let own = per_token(self, tokens, |record, counts| {
            let mut ids = Vec::new();
            self.feature.append_ids(record, &mut ids)?;
            self.masks.append_counts(record, &ids, counts)
        })?;
        for (count, own) in counts.iter_mut().zip(own) {
            *count &= own;
        }
        Ok(())
    }
}
