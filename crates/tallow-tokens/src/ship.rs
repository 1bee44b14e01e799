use std::path::{Path, PathBuf};

use tallow_files::{Entry, StoredFile, Temporary, has_extension};
use tallow_tfrecord::ShippedIndex;

use crate::table::SHIPPED_TABLES;
use crate::{Error, Format, Pack, TokenConfig, TokenDataset, TokenFile};

/// Computes all that opening a source with these settings takes a pass for, and puts it beside the data.
/// Nodes that read the data from object storage then need none. Gives the files that it wrote.
pub fn ship_indexes(source: impl AsRef<Path>, config: &TokenConfig) -> Result<Vec<PathBuf>, Error> {
    let source = source.as_ref();
    let parent = source.parent().filter(|parent| !parent.as_os_str().is_empty());
    let folder = if Entry::is_folder(source) { source } else { parent.unwrap_or(Path::new(".")) };
    let scratch = Temporary::folder()?;
    let config = TokenConfig { is_shipping: true, ..config.clone() }.with_index_dir(scratch.path());
    let dataset = TokenDataset::open(source, config.clone())?;
    // The test split's tables are made when it is asked for.
    match dataset.test() {
        Ok(_) | Err(Error::NoSplit { .. } | Error::NoRows { .. } | Error::NoAnswers { .. }) => {}
        Err(error) => return Err(error),
    }

    let mut written = Vec::new();
    for table in tallow_files::walk(scratch.path(), |path| has_extension(path, &["table"]))? {
        let shipped = folder.join(SHIPPED_TABLES).join(table.file_name().unwrap_or_default());
        tallow_files::copy(&StoredFile::open(&table)?, &shipped)?;
        written.push(shipped);
    }
    let is_tfrecord = |file: &TokenFile| file.format() == Format::TfRecord;
    let are_records = dataset.config().pack == Some(Pack::Records);
    if are_records || TokenFile::open_all(source, &config)?.iter().any(is_tfrecord) {
        written.push(ShippedIndex::write(folder, config.max_record_bytes, |_, _| {})?.path);
    }
    Ok(written)
}
