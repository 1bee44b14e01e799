//! Goes through files, folders and archives of games in order, parsing side by side.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tallow_files::{Entry, has_extension, warn_of_left_out};

#[cfg(feature = "archives")]
use crate::archive::{is_archive, unpack};
use crate::item::{Item, is_sgf};
use crate::sgf_properties::Parsed;
use crate::{Error, Game, sgf};

/// Files are parsed in groups, which bounds the memory.
const FILES_AT_ONCE: usize = 512;
const BYTES_AT_ONCE: u64 = 64 << 20;
const LEFT_OUT: &str = match cfg!(feature = "archives") {
    true => "for being unfinished, hidden, or named neither as SGF nor as an archive",
    false => "for not being named as SGF (archives need the feature `archives`)",
};

#[cfg(not(feature = "archives"))]
fn is_archive(_: &Path) -> bool {
    false
}

/// The files named, whatever they are called, and the `*.sgf` and `*.sgfs` files under the folders
/// named.
pub fn find_sgf(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for root in paths.iter().map(AsRef::as_ref) {
        files.extend(tallow_files::walk(root, |path| path == root || is_sgf(path))?);
    }
    Ok(files)
}

/// Visits each game of a file, folder or archive, or why it can't be read, with its file's path.
/// A file within an archive has a path under the archive's.
pub fn for_each_game<E: From<Error>>(
    path: impl AsRef<Path>,
    mut visit: impl FnMut(&Path, Result<Game, Error>) -> Result<(), E>,
) -> Result<(), E> {
    let with_path = |path: &Path, games| (path.to_owned(), games);
    Collection::find(&[path])?.read(with_path, |(path, games): (_, Vec<_>), _| {
        let mut games = games.into_iter();
        games.try_for_each(|game: Result<Parsed, _>| visit(&path, game.map(|parsed| parsed.game)))
    })?;
    Ok(())
}

pub(crate) struct Collection {
    pub(crate) files: Vec<PathBuf>,
    left_out: u64,
}

impl Collection {
    pub(crate) fn find(inputs: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut collection = Self { files: Vec::new(), left_out: 0 };
        for root in inputs.iter().map(AsRef::as_ref) {
            let is_wanted = |path: &Path| path == root || is_sgf(path) || is_archive(path);
            let (files, others) = tallow_files::inventory(root, is_wanted)?;
            warn_of_left_out(root, LEFT_OUT, &others);
            collection.files.extend(files);
            collection.left_out += others.len() as u64;
        }
        Ok(collection)
    }

    /// Calls `change` on each SGF file's games on any thread, and then `visit` in order, with the
    /// number of that file or its archive. Gives the count of files that were left out.
    pub(crate) fn read<T: Send, E>(
        &self,
        change: impl Fn(&Path, Vec<Result<Parsed, Error>>) -> T + Sync,
        mut visit: impl FnMut(T, usize) -> Result<(), E>,
    ) -> Result<u64, E> {
        let mut group = Group::default();
        let mut finish = |group: &mut Group| {
            let items = std::mem::take(group).items.into_par_iter();
            let parsed = items.map(|(item, number)| (Self::parse(item, &change), number));
            let mut parsed = parsed.collect::<Vec<_>>().into_iter();
            parsed.try_for_each(|(games, number)| visit(games, number))
        };
        let mut left_out = self.left_out;
        for (number, file) in self.files.iter().enumerate() {
            let mut others = Vec::new();
            Self::for_each_item(file, &mut |item| {
                match item {
                    Item::LeftOut(path) => others.push(path),
                    item => group.add(item, number),
                }
                if group.is_full() { finish(&mut group) } else { Ok(()) }
            })?;
            warn_of_left_out(file, LEFT_OUT, &others);
            left_out += others.len() as u64;
        }
        finish(&mut group).map(|()| left_out)
    }

    fn for_each_item<E>(
        file: &Path,
        visit: &mut dyn FnMut(Item) -> Result<(), E>,
    ) -> Result<(), E> {
        #[cfg(feature = "archives")]
        if is_archive(file) {
            return unpack(file, visit);
        }
        visit(Item::File(file.into()))
    }

    fn parse<T>(item: Item, change: impl Fn(&Path, Vec<Result<Parsed, Error>>) -> T) -> T {
        match item {
            Item::File(path) => change(&path, sgf::read(&path)),
            Item::Unpacked(path, bytes) => change(&path, sgf::parse(&path, &bytes)),
            Item::Broken(path, error) => change(&path, vec![Err(error)]),
            Item::LeftOut(path) => change(&path, Vec::new()),
        }
    }
}

#[derive(Default)]
struct Group {
    items: Vec<(Item, usize)>,
    bytes: u64,
}

impl Group {
    fn add(&mut self, item: Item, number: usize) {
        self.bytes += match &item {
            Item::Unpacked(_, bytes) => bytes.len() as u64,
            Item::File(path) if has_extension(path, &["sgfs"]) => {
                Entry::file_size(path).unwrap_or(0)
            }
            _ => 0,
        };
        self.items.push((item, number));
    }

    fn is_full(&self) -> bool {
        self.items.len() >= FILES_AT_ONCE || self.bytes >= BYTES_AT_ONCE
    }
}
