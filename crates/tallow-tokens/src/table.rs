//! Numbers that take a pass over the data to compute, kept in the cache and read from there.
//!
//! After the header come blocks of 31 numbers and a checksum, so that each is verified where it is
//! read. A last block holds their count.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Once;

use tallow_files::{AtomicFile, Entry, Format, LockFile, PathContext, StoredFile, is_url};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::blob::{Blob, MapBudget};
use crate::{Error, TokenConfig};

/// A folder of tables, beside remote data or up to this many levels above them.
pub(crate) const SHIPPED_TABLES: &str = "tallow.tables";
const SHIPPED_LEVELS: usize = 3;

/// Tables of this size are few, so each can have a file descriptor.
const LARGE_TABLE_BYTES: u64 = 16 << 20;

const FORMAT: Format = Format::new("token table", *b"TLWTABLE", 1);
const HEADER_BYTES: u64 = Format::HEADER_BYTES as u64;
const BLOCK_NUMBERS: u64 = 31;
const BLOCK_BYTES: u64 = 8 * (BLOCK_NUMBERS + 1);

#[derive(Debug)]
pub(crate) enum Table {
    Stored(StoredTable),
    /// Where the cache cannot be written.
    InMemory(Vec<u64>),
}

/// Takes a table's next number.
pub(crate) type Push<'a> = &'a mut dyn FnMut(u64) -> Result<(), Error>;

impl Table {
    /// The table that `key` names: one that was shipped beside `data`, or else the cache's.
    pub(crate) fn find_or_build(
        data: &Path,
        config: &TokenConfig,
        key: u64,
        budget: &MapBudget,
        build: impl Fn(Push<'_>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        static WARNED: Once = Once::new();
        if !is_url(data) || config.is_shipping {
            return Self::cached(config, key, budget, build);
        }
        let above = data.ancestors().skip(1).take(SHIPPED_LEVELS).filter(|folder| is_url(folder));
        let mut shipped = above
            .map(|folder| folder.join(SHIPPED_TABLES))
            .filter(|folder| Entry::is_folder(folder));
        if let Some(table) =
            shipped.find_map(|folder| StoredTable::open(&file_of(&folder, key), key, budget).ok())
        {
            return Ok(Self::Stored(table));
        }
        Self::cached(config, key, budget, |push| {
            WARNED.call_once(|| {
                log::warn!(
                    "{}: these rows need a table, so this node passes over the data before the first batch; \
                     `tallow tokens index` ships one",
                    data.display()
                );
            });
            build(push)
        })
    }

    /// Of the processes that share the cache, one calls `build`. If the cache then proves to be full, or
    /// is deleted meanwhile, it is called again.
    fn cached(
        config: &TokenConfig,
        key: u64,
        budget: &MapBudget,
        build: impl Fn(Push<'_>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let path = file_of(config.cache().folder(), key);
        let open = || StoredTable::open(&path, key, budget).map(Self::Stored);
        if let Ok(table) = open() {
            return Ok(table);
        }
        let _lock = LockFile::for_cached(&path);
        if let Ok(table) = open() {
            return Ok(table);
        }
        let cache_error = match TableWriter::write(&path, key, &build) {
            Ok(()) => match open() {
                Ok(table) => return Ok(table),
                Err(error) => error,
            },
            Err(Failure::Data(error)) => return Err(error),
            Err(Failure::Cache(error)) => error,
        };
        if config.is_shipping {
            return Err(cache_error);
        }
        Self::in_memory(&cache_error, build)
    }

    fn in_memory(
        reason: &Error,
        build: impl Fn(Push<'_>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        log::warn!(
            "{reason}; the table is kept in memory and computed at every start, unless \
             TALLOW_CACHE names a folder with room that can be written"
        );
        let mut numbers = Vec::new();
        build(&mut |number| {
            numbers.push(number);
            Ok(())
        })?;
        Ok(Self::InMemory(numbers))
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Stored(table) => table.len,
            Self::InMemory(numbers) => numbers.len() as u64,
        }
    }

    pub(crate) fn get(&self, at: u64) -> Result<u64, Error> {
        Ok(self.range(at..at.saturating_add(1))?[0])
    }

    pub(crate) fn range(&self, range: Range<u64>) -> Result<Vec<u64>, Error> {
        if range.is_empty() || range.end > self.len() {
            return Err(self.damaged());
        }
        match self {
            Self::Stored(table) => table.range(range),
            Self::InMemory(numbers) => Ok(numbers[range.start as usize..range.end as usize].into()),
        }
    }

    /// For a table that has proved wrong. The next to open it builds it again.
    pub(crate) fn damaged(&self) -> Error {
        match self {
            Self::Stored(table) => table.damaged(),
            Self::InMemory(_) => Error::setting("the data", "changed while they were read"),
        }
    }
}

fn file_of(folder: &Path, key: u64) -> PathBuf {
    folder.join(format!("{key:016x}.table"))
}

/// One that outlives the deletion of the cache: a large table stays open, and a small one mapped.
fn lasting_blob(path: &Path, budget: &MapBudget) -> Result<Blob, Error> {
    let file = StoredFile::among_many(path)?;
    if file.size() < LARGE_TABLE_BYTES {
        return Ok(Blob::index(file, &MapBudget::new(u64::MAX)));
    }
    Ok(Blob::index(StoredFile::open(path)?, budget))
}

/// It depends on the key and the place, so a block is sound only where it was written.
fn checksum(numbers: &[u8], key: u64, block: u64) -> [u8; 8] {
    xxh3_64_with_seed(numbers, key.wrapping_add(block)).to_le_bytes()
}

#[derive(Debug)]
pub(crate) struct StoredTable {
    blob: Blob,
    key: u64,
    len: u64,
}

impl StoredTable {
    fn open(path: &Path, key: u64, budget: &MapBudget) -> Result<Self, Error> {
        let blob = lasting_blob(path, budget)?;
        FORMAT.check_header(path, &blob.bytes(0..HEADER_BYTES)?)?;
        let blocks = blob.size().saturating_sub(HEADER_BYTES) / BLOCK_BYTES;
        let table = Self { blob, key, len: 0 };
        // The last block has another key, so a file that is cut between two blocks is refused.
        let last = table.block(blocks.saturating_sub(1), !key)?;
        let len = last[last.len() - 1];
        if len.div_ceil(BLOCK_NUMBERS) + 1 != blocks {
            return Err(table.damaged());
        }
        Ok(Self { len, ..table })
    }

    fn range(&self, range: Range<u64>) -> Result<Vec<u64>, Error> {
        let mut numbers = Vec::new();
        for block in range.start / BLOCK_NUMBERS..range.end.div_ceil(BLOCK_NUMBERS) {
            numbers.extend(self.block(block, self.key)?);
        }
        numbers.drain(..(range.start % BLOCK_NUMBERS) as usize);
        numbers.truncate((range.end - range.start) as usize);
        Ok(numbers)
    }

    fn block(&self, block: u64, key: u64) -> Result<[u64; BLOCK_NUMBERS as usize], Error> {
        let start = HEADER_BYTES + block * BLOCK_BYTES;
        let bytes = self.blob.bytes(start..start + BLOCK_BYTES)?;
        let (numbers, stated) = bytes.split_at(bytes.len() - 8);
        if stated != checksum(numbers, key, block) {
            return Err(self.damaged());
        }
        Ok(std::array::from_fn(|at| u64::from_le_bytes(numbers.as_chunks().0[at])))
    }

    fn damaged(&self) -> Error {
        if is_url(self.blob.path()) {
            return self.blob.invalid(
                "this table is damaged or out of date; `tallow tokens index` writes it anew",
            );
        }
        fs::remove_file(self.blob.path()).ok();
        self.blob.invalid(
            "this cached table is damaged, or its data have changed; it has been removed, so open \
             the data again",
        )
    }
}

/// Why a table was not written.
enum Failure {
    Data(Error),
    Cache(Error),
}

struct TableWriter {
    file: AtomicFile,
    path: PathBuf,
    key: u64,
    block: Vec<u8>,
    blocks: u64,
}

impl TableWriter {
    fn write(
        path: &Path,
        key: u64,
        build: impl Fn(Push<'_>) -> Result<(), Error>,
    ) -> Result<(), Failure> {
        let mut writer = Self::create(path, key).map_err(Failure::Cache)?;
        let mut len = 0;
        let mut has_cache_failed = false;
        let built = build(&mut |number| {
            len += 1;
            let pushed = writer.push(number);
            has_cache_failed |= pushed.is_err();
            pushed
        });
        match built {
            Ok(()) => writer.finish(len).map_err(Failure::Cache),
            Err(error) if has_cache_failed => Err(Failure::Cache(error)),
            Err(error) => Err(Failure::Data(error)),
        }
    }

    fn create(path: &Path, key: u64) -> Result<Self, Error> {
        let mut file = AtomicFile::create(path)?;
        file.write_all(&FORMAT.header()).at(path, "write")?;
        Ok(Self { file, path: path.into(), key, block: Vec::new(), blocks: 0 })
    }

    fn finish(mut self, len: u64) -> Result<(), Error> {
        while !self.block.is_empty() {
            self.push(0)?;
        }
        self.key = !self.key;
        (0..BLOCK_NUMBERS).try_for_each(|_| self.push(len))?;
        Ok(self.file.commit()?)
    }

    fn push(&mut self, number: u64) -> Result<(), Error> {
        self.block.extend(number.to_le_bytes());
        if self.block.len() as u64 == 8 * BLOCK_NUMBERS {
            self.block.extend(checksum(&self.block, self.key, self.blocks));
            self.file.write_all(&self.block).at(&self.path, "write")?;
            self.block.clear();
            self.blocks += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The numbers from 0 to `len`. `midway` is called while they are written.
    fn counting(cache: &Path, key: u64, len: u64, midway: impl Fn()) -> Table {
        let config = TokenConfig::default().with_index_dir(cache);
        let build = |push: Push<'_>| {
            midway();
            (0..len).try_for_each(push)
        };
        Table::find_or_build("data".as_ref(), &config, key, &MapBudget::new(0), build).unwrap()
    }

    /// Runs a test of this module in a process with a limit. True within that process.
    fn is_under_limit(limit: &str, test: &str) -> bool {
        if std::env::var_os("IS_LIMITED").is_some() {
            return true;
        }
        let script =
            format!("trap '' XFSZ; ulimit {limit}; exec \"$0\" --exact table::tests::{test}");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script]).arg(std::env::current_exe().unwrap()).env("IS_LIMITED", "1");
        let output = shell.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
        false
    }

    #[test]
    fn a_cache_that_is_deleted_during_the_pass_ends_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let cache = dir.path().join("cache");
        let table = counting(&cache, 1, 100, || drop(fs::remove_dir_all(&cache)));
        assert_eq!(table.range(0..100).unwrap(), Vec::from_iter(0..100));
    }

    #[test]
    fn a_full_cache_ends_nothing() {
        if !is_under_limit("-f 1", "a_full_cache_ends_nothing") {
            return;
        }
        let cache = tempfile::tempdir().unwrap();
        // The short one fails when it is flushed at the end, and the long one during the pass.
        for len in [1_000, 100_000] {
            let table = counting(cache.path(), len, len, || {});
            assert_eq!(table.range(0..len).unwrap(), Vec::from_iter(0..len));
        }
        assert_eq!(fs::read_dir(&cache).unwrap().count(), 0);
    }

    #[test]
    fn more_tables_than_descriptors_outlive_the_cache() {
        if !is_under_limit("-n 32", "more_tables_than_descriptors_outlive_the_cache") {
            return;
        }
        let cache = tempfile::tempdir().unwrap();
        let tables = Vec::from_iter((0..40).map(|key| counting(cache.path(), key, 100, || {})));
        fs::remove_dir_all(&cache).unwrap();
        assert!(tables.iter().all(|table| table.get(99).unwrap() == 99));
    }
}
