//! From the names in a camera file to the files that are there.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use tallow_files::Entry;

use super::role::tidy_name;
use super::stored::{Place, Stored};
use crate::Error;
use crate::retry::unless_of_storage;

/// What a name may lack.
const EXTENSIONS: [&str; 8] = ["", ".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".npy"];
/// What an image may have been converted to, in place of the extension that its name has.
const IMAGE_EXTENSIONS: [&str; 6] = ["png", "jpg", "jpeg", "webp", "tif", "tiff"];
/// Datasets ship smaller copies beside a folder such as `images`, or in its place.
const REDUCED: [&str; 4] = ["", "_2", "_4", "_8"];
/// The most leading parts that are dropped from a path of another machine.
const MOST_DROPPED: usize = 32;
/// Numbers in names are padded with zeros to this length, so that they sort as numbers.
const PADDED_DIGITS: usize = 32;

/// A kind of file that frames name.
pub(super) struct Kind {
    /// Its usual folder.
    pub(super) folder: &'static str,
    /// The folders beside `nerfstudio/` and `colmap/` in which ScanNet++ has the files that it
    /// names bare: as photographed, and undistorted.
    pub(super) scannetpp: [&'static [&'static str]; 2],
}

pub(super) const IMAGES: Kind = Kind {
    folder: "images",
    scannetpp: [&["resized_images", "rgb"], &["resized_undistorted_images", "undistorted_images"]],
};
pub(super) const DEPTHS: Kind = Kind { folder: "depths", scannetpp: [&[], &[]] };
pub(super) const MASKS: Kind = Kind {
    folder: "masks",
    scannetpp: [&["resized_anon_masks"], &["resized_undistorted_masks", "undistorted_anon_masks"]],
};

/// Each name's file. All are found by one rule: the first that finds any.
pub(super) struct Located {
    pub(super) files: Vec<Stored>,
    /// Whether they are elsewhere than their names say.
    pub(super) has_moved: bool,
}

/// When a file of the same name with another image's extension stands for a missing one.
#[derive(Clone, Copy, PartialEq)]
enum Converted {
    Never,
    /// In a folder that has some of the files under their listed names.
    BesideListed,
    Anywhere,
}

/// Looks for the files that one camera file names.
pub(super) struct Finder<'a> {
    /// Where its names start from.
    base: &'a Path,
    cameras: &'a Path,
    /// Whether an image may be found under another extension than it is listed with.
    converted: Converted,
    /// Each folder's files, by their names in lower case.
    listings: HashMap<PathBuf, HashMap<String, PathBuf>>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(base: &'a Path, cameras: &'a Path) -> Self {
        Self { base, cameras, converted: Converted::Never, listings: HashMap::new() }
    }

    /// As [`locate`](Self::locate) for images that may have been converted since they were listed.
    /// Files with the listed extensions win, wherever they are.
    pub(super) fn locate_converted(
        &mut self,
        names: &[&str],
        asked: Option<&str>,
    ) -> Result<Located, Error> {
        self.converted = Converted::BesideListed;
        let mut located = self.locate(names, &IMAGES, asked)?;
        if !located.files.iter().any(Stored::is_there) {
            self.converted = Converted::Anywhere;
            located = self.locate(names, &IMAGES, asked)?;
        }
        self.converted = Converted::Never;
        Ok(located)
    }

    /// `asked` is a folder to look in, in place of the kind's usual ones.
    pub(super) fn locate(
        &mut self,
        names: &[&str],
        kind: &Kind,
        asked: Option<&str>,
    ) -> Result<Located, Error> {
        let names = Vec::from_iter(names.iter().copied().map(tidy_name));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let usual = REDUCED.map(|reduced| format!("{}{reduced}", kind.folder));
        let folders = match asked {
            Some(folder) => vec![folder],
            None => usual.iter().map(String::as_str).collect(),
        };
        for folder in &folders {
            let paths = self.paths_in(folder, &names, kind, asked.is_some());
            if let Some(files) = self.any_of(&paths)? {
                return Ok(Located { files, has_moved: false });
            }
        }
        if asked.is_none()
            && let Some(files) = self.moved(&names, kind, &folders)?
        {
            return Ok(Located { files, has_moved: true });
        }
        let tried = self.paths_in(folders[0], &names, kind, asked.is_some());
        Ok(Located { files: tried.iter().map(|path| nowhere(path)).collect(), has_moved: false })
    }

    fn paths_in(&self, folder: &str, names: &[&str], kind: &Kind, is_asked: bool) -> Vec<PathBuf> {
        names.iter().map(|name| self.base.join(within(name, kind, folder, is_asked))).collect()
    }

    fn moved(
        &mut self,
        names: &[&str],
        kind: &Kind,
        folders: &[&str],
    ) -> Result<Option<Vec<Stored>>, Error> {
        for (root, parts) in self.other_places(names, kind, folders) {
            let paths = Vec::from_iter(names.iter().map(|name| root.join(last_parts(name, parts))));
            // With too few parts, the files of a rig's cameras would be taken for each other.
            if distinct(&paths) == distinct(names)
                && let Some(files) = self.any_of(&paths)?
            {
                return Ok(Some(files));
            }
        }
        Ok(None)
    }

    /// Where else to look: a folder, and how many of a name's last parts lead on from it.
    fn other_places(&self, names: &[&str], kind: &Kind, folders: &[&str]) -> Vec<(PathBuf, usize)> {
        let parts = names.first().map_or(0, |name| name.split('/').count());
        let parent = match self.base.file_name() {
            Some(_) => self.base.with_file_name(""),
            None => self.base.join(".."),
        };
        let mut places = below(self.base, parts, 2);
        // Outside the scene's folder, a name needs a part that tells its scene from others.
        places.extend(below(&parent, parts, 3));
        if parts >= 3 {
            places.push((PathBuf::new(), parts));
        }
        // A bare name in a COLMAP model arrives here as `images/NAME`.
        if parts == 1 || (parts == 2 && is_named(self.base, "colmap")) {
            let is_undistorted = self.cameras.to_string_lossy().ends_with("_undistorted.json");
            for folder in kind.scannetpp[usize::from(is_undistorted)] {
                places.push((parent.join(folder), 1));
            }
        }
        for folder in folders {
            places.push((self.base.join(folder), 1));
        }
        // A depth map or a mask often has its image's bare name, so only images are looked for
        // beside the camera file.
        if kind.folder == IMAGES.folder {
            places.push((self.base.into(), 1));
        }
        places
    }

    /// Each path's file, if any of them is there.
    fn any_of(&mut self, paths: &[PathBuf]) -> Result<Option<Vec<Stored>>, Error> {
        let mut files =
            paths.iter().map(|path| self.file_like(path)).collect::<Result<Vec<_>, _>>()?;
        let may_be_converted = match self.converted {
            Converted::Never => false,
            Converted::BesideListed => files.iter().any(Stored::is_there),
            Converted::Anywhere => true,
        };
        if may_be_converted && !files.iter().all(Stored::is_there) {
            self.find_converted(&mut files)?;
        }
        Ok(files.iter().any(Stored::is_there).then_some(files))
    }

    /// Replaces missing files by those with another extension, unless another frame has that one.
    fn find_converted(&self, files: &mut [Stored]) -> Result<(), Error> {
        let mut taken: HashSet<_> = files.iter().map(|file| file.path.clone()).collect();
        for file in files.iter_mut().filter(|file| !file.is_there()) {
            let name = lower_case_name(&file.path);
            let Some((stem, extension)) = name.rsplit_once('.') else { continue };
            if !IMAGE_EXTENSIONS.contains(&extension) {
                continue;
            }
            let names = IMAGE_EXTENSIONS.map(|other| format!("{stem}.{other}"));
            let folder = file.path.parent().unwrap_or(&file.path);
            if let Some(converted) = self.first_listed(folder, names)?
                && taken.insert(converted.path.clone())
            {
                *file = converted;
            }
        }
        Ok(())
    }

    /// The file itself, or one that differs in letter case or by an added extension. A folder is
    /// listed only when a name is not found as it is.
    pub(super) fn file_like(&mut self, path: &Path) -> Result<Stored, Error> {
        let folder = path.parent().unwrap_or(path);
        if self.listings.get(folder).is_some_and(HashMap::is_empty) {
            return Ok(nowhere(path));
        }
        if let Some(file) = file_at(path)? {
            return Ok(file);
        }
        if !self.listings.contains_key(folder) {
            self.listings.insert(folder.into(), listing(folder)?);
        }
        let name = lower_case_name(path);
        let names = EXTENSIONS.iter().map(|extension| format!("{name}{extension}"));
        Ok(self.first_listed(folder, names)?.unwrap_or_else(|| nowhere(path)))
    }

    /// The first of some names in lower case that is a file of a folder which has been listed.
    fn first_listed(
        &self,
        folder: &Path,
        names: impl IntoIterator<Item = String>,
    ) -> Result<Option<Stored>, Error> {
        let Some(listing) = self.listings.get(folder) else { return Ok(None) };
        for name in names {
            if let Some(path) = listing.get(&name)
                && let Some(file) = file_at(path)?
            {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }
}

/// `root` with each number of a name's last parts, from all its `parts` down to `least`.
fn below(root: &Path, parts: usize, least: usize) -> Vec<(PathBuf, usize)> {
    let counts = (least..=parts).rev().take(MOST_DROPPED);
    counts.map(|count| (root.to_owned(), count)).collect()
}

/// A name with `folder` in place of the kind's usual one. A folder that is asked for holds the
/// files themselves, wherever the cameras put them.
fn within(name: &str, kind: &Kind, folder: &str, is_asked: bool) -> String {
    match name.strip_prefix(kind.folder).and_then(|rest| rest.strip_prefix('/')) {
        Some(rest) => format!("{folder}/{rest}"),
        None if is_asked => format!("{folder}/{}", last_parts(name, 1)),
        None => name.into(),
    }
}

pub(super) fn last_parts(name: &str, parts: usize) -> &str {
    name.rmatch_indices('/').nth(parts - 1).map_or(name, |(slash, _)| &name[slash + 1..])
}

/// The last parts of a path, from all but the first down to `least` of them.
pub(super) fn endings(name: &str, least: usize) -> impl Iterator<Item = &str> {
    let counts = (least..name.split('/').count()).rev().take(MOST_DROPPED);
    counts.map(|parts| last_parts(name, parts)).filter(|ending| !ending.starts_with('/'))
}

fn distinct<T: Eq + std::hash::Hash>(items: &[T]) -> usize {
    HashSet::<_>::from_iter(items).len()
}

fn listing(folder: &Path) -> Result<HashMap<String, PathBuf>, Error> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let files =
        unless_of_storage(tallow_files::list(folder).map_err(Error::from))?.unwrap_or_default();
    Ok(files.into_iter().map(|file| (lower_case_name(&file), file)).collect())
}

fn lower_case_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(super) fn file_at(path: &Path) -> Result<Option<Stored>, Error> {
    let Some(bytes) = file_size(path)? else { return Ok(None) };
    let place = Place::File(tallow_files::absolute(path)?);
    Ok(Some(Stored { path: path.into(), bytes, place }))
}

fn nowhere(path: &Path) -> Stored {
    Stored { path: path.into(), bytes: 0, place: Place::Nowhere }
}

pub(super) fn file_size(path: &Path) -> Result<Option<u64>, Error> {
    Ok(Entry::find(path)?.and_then(Entry::size))
}

pub(super) fn is_folder(path: &Path) -> Result<bool, Error> {
    Ok(Entry::find(path)? == Some(Entry::Folder))
}

/// Sorts names with their numbers as numbers.
pub(super) fn natural_key(name: &str) -> (Vec<u8>, String) {
    let mut padded = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            padded.extend(std::iter::repeat_n(b'0', PADDED_DIGITS.saturating_sub(run.len())));
        }
        padded.extend_from_slice(run);
    }
    (padded, name.into())
}

pub(super) fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|found| found.eq_ignore_ascii_case(name))
}
