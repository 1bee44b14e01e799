//! From the names in a camera file to the files that are there.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use tallow_files::Entry;

use super::stored::{Place, Stored};
use crate::Error;
use crate::retry::unless_passing;

/// What a name may lack. The first release knew the first four.
const EXTENSIONS: [&str; 8] = ["", ".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".npy"];
/// Datasets ship smaller copies beside a folder such as `images`, or in its place.
const REDUCED: [&str; 4] = ["", "_2", "_4", "_8"];
/// The most leading parts that are dropped from a path of another machine.
const MOST_DROPPED: usize = 32;

/// A kind of file that frames name.
pub(super) struct Kind {
    /// Its usual folder.
    pub(super) folder: &'static str,
    /// ScanNet++ names bare files, and has them beside `nerfstudio/`: as photographed, and undistorted.
    pub(super) scannetpp: [&'static [&'static str]; 2],
}

pub(super) const IMAGES: Kind = Kind {
    folder: "images",
    scannetpp: [&["resized_images"], &["resized_undistorted_images", "undistorted_images"]],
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

/// Looks for the files that one camera file names.
pub(super) struct Finder<'a> {
    /// Where its names start from.
    base: &'a Path,
    cameras: &'a Path,
    rules: u32,
    /// Each folder's files, by their names in lower case.
    listings: HashMap<PathBuf, HashMap<String, PathBuf>>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(base: &'a Path, cameras: &'a Path, rules: u32) -> Self {
        Self { base, cameras, rules, listings: HashMap::new() }
    }

    /// `asked` is a folder to look in, in place of the kind's usual ones.
    pub(super) fn locate(
        &mut self,
        names: &[&str],
        kind: &Kind,
        asked: Option<&str>,
    ) -> Result<Located, Error> {
        let names = Vec::from_iter(names.iter().map(|name| name.replace('\\', "/")));
        let names = Vec::from_iter(names.iter().map(|name| name.trim_start_matches("./")));
        let base = self.base;
        let usual = REDUCED.map(|reduced| format!("{}{reduced}", kind.folder));
        let folders =
            asked.map_or(usual.each_ref().map(String::as_str).into(), |folder| vec![folder]);
        let paths_in = |folder: &str| {
            let place = |name: &&str| base.join(within(name, kind, folder, asked.is_some()));
            Vec::from_iter(names.iter().map(place))
        };
        for folder in &folders {
            if let Some(files) = self.any_of(&paths_in(folder))? {
                return Ok(Located { files, has_moved: false });
            }
        }
        if self.rules > 1
            && asked.is_none()
            && let Some(files) = self.moved(&names, kind, &folders)?
        {
            return Ok(Located { files, has_moved: true });
        }
        let files = paths_in(folders[0]).iter().map(|path| nowhere(path)).collect();
        Ok(Located { files, has_moved: false })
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
        let from = |root: &Path, least: usize| {
            let counts = (least..=parts).rev().take(MOST_DROPPED);
            Vec::from_iter(counts.map(|count| (root.to_owned(), count)))
        };
        let parent = match self.base.file_name() {
            Some(_) => self.base.with_file_name(""),
            None => self.base.join(".."),
        };
        let mut places = from(self.base, 2);
        // Outside the scene's folder, a name needs a part that tells its scene from others.
        places.extend(from(&parent, 3));
        places.extend((parts >= 3).then(|| (PathBuf::new(), parts)));
        let is_undistorted = self.cameras.to_string_lossy().ends_with("_undistorted.json");
        let beside = kind.scannetpp[usize::from(is_undistorted)].iter().filter(|_| parts == 1);
        places.extend(beside.map(|folder| (parent.join(folder), 1)));
        places.extend(folders.iter().map(|folder| (self.base.join(folder), 1)));
        // Beside the camera file, only an image is what its bare name says.
        places.extend((kind.folder == IMAGES.folder).then(|| (self.base.into(), 1)));
        places
    }

    fn any_of(&mut self, paths: &[PathBuf]) -> Result<Option<Vec<Stored>>, Error> {
        let files = paths.iter().map(|path| self.file_like(path)).collect::<Result<Vec<_>, _>>()?;
        Ok(files.iter().any(Stored::is_there).then_some(files))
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
        let extensions = if self.rules > 1 { &EXTENSIONS[..] } else { &EXTENSIONS[..4] };
        let alike =
            extensions.iter().filter_map(|end| self.listings[folder].get(&format!("{name}{end}")));
        let found = alike.into_iter().find_map(|file| file_at(file).transpose()).transpose()?;
        Ok(found.unwrap_or_else(|| nowhere(path)))
    }
}

/// A name with `folder` in place of the kind's usual one. A folder that is asked for holds the
/// files themselves, wherever the cameras put them.
fn within(name: &str, kind: &Kind, folder: &str, is_asked: bool) -> String {
    let rest = name.strip_prefix(kind.folder).and_then(|rest| rest.strip_prefix('/'));
    let rest = rest.or(is_asked.then(|| last_parts(name, 1)));
    rest.map_or_else(|| name.into(), |rest| format!("{folder}/{rest}"))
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
        unless_passing(tallow_files::list(folder).map_err(Error::from))?.unwrap_or_default();
    Ok(files.into_iter().map(|file| (lower_case_name(&file), file)).collect())
}

fn lower_case_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(super) fn file_at(path: &Path) -> Result<Option<Stored>, Error> {
    Ok(file_size(path)?.map(|bytes| Stored { path: path.into(), bytes, place: Place::File }))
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
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padded = |run: &[u8]| {
        [
            &[b'0'; 32]
                [..if run[0].is_ascii_digit() { 32usize.saturating_sub(run.len()) } else { 0 }],
            run,
        ]
        .concat()
    };
    (runs.flat_map(padded).collect(), name.into())
}

pub(super) fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|found| found.eq_ignore_ascii_case(name))
}
