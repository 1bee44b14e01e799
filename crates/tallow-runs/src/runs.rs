use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tallow_files::PathContext;

use crate::entry::now_ms;
use crate::run::JOURNAL;
use crate::{Entry, Error, Journal, RunInfo};

/// A folder of runs, each in a folder of its own that can be copied anywhere.
#[derive(Clone, Debug)]
pub struct Runs {
    folder: PathBuf,
}

impl Default for Runs {
    /// `$TALLOW_RUNS`, else `tallow-runs` in the current folder.
    fn default() -> Self {
        let named = std::env::var_os("TALLOW_RUNS").filter(|name| !name.is_empty());
        Self::in_folder(named.unwrap_or("tallow-runs".into()))
    }
}

impl Runs {
    /// The runs in `folder`, which is made with the first of them.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts a new run.
    pub fn create(&self, experiment: &str, name: &str) -> Result<Journal, Error> {
        let time = humantime::format_rfc3339_seconds(SystemTime::now())
            .to_string()
            .replace(['-', ':', 'Z'], "");
        let random = RandomState::new().hash_one((std::process::id(), SystemTime::now())) >> 16;
        let id = format!("{}-{random:012x}", time.replace('T', "-"));
        // Absolute, so that a program may change its directory while it runs.
        let folder = std::path::absolute(self.folder.join(&id)).at(&self.folder, "find")?;
        fs::create_dir_all(&folder).at(&folder, "create the folder")?;
        let experiment = experiment.into();
        let name = name.into();
        let start = Entry::Start { timestamp_ms: now_ms(), id: id.clone(), experiment, name };
        let journal = Journal::open(&folder, &id, &start, None)?;
        for changed in [&folder, &self.folder] {
            File::open(changed).and_then(|folder| folder.sync_all()).ok();
        }
        Ok(journal)
    }

    /// Opens a run that has ended or died, to go on after `step`. A marker in the journal says so;
    /// points that it holds beyond that step stay.
    pub fn reopen(&self, id: &str, step: u64) -> Result<Journal, Error> {
        let RunInfo { id, experiment, name, folder, .. } = self.find(id)?;
        let start = Entry::Start { timestamp_ms: now_ms(), id: id.clone(), experiment, name };
        let folder = std::path::absolute(&folder).at(&folder, "find")?;
        Journal::open(&folder, &id, &start, Some(step))
    }

    /// Every run, oldest first, followed by an error for each run that could not be read.
    pub fn list(&self) -> Result<Vec<Result<RunInfo, Error>>, Error> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        let folders = tallow_files::list(&self.folder)?
            .into_iter()
            .filter(|folder| folder.join(JOURNAL).exists());
        let mut runs: Vec<_> = folders.map(RunInfo::read).collect();
        runs.sort_by_key(|run| run.as_ref().map_or(u64::MAX, |run| run.started_ms));
        Ok(runs)
    }

    /// The one run that has this id, this name, or an id that begins or ends with `wanted`.
    pub fn find(&self, wanted: &str) -> Result<RunInfo, Error> {
        self.find_among(wanted, &mut None)
    }

    /// As [`find`](Self::find) for each, with at most one look through the folder.
    pub fn find_each(&self, wanted: &[impl AsRef<str>]) -> Vec<Result<RunInfo, Error>> {
        let mut listed = None;
        wanted.iter().map(|wanted| self.find_among(wanted.as_ref(), &mut listed)).collect()
    }

    /// `listed` caches the folder's runs between calls. A whole id is found without listing them.
    fn find_among(
        &self,
        wanted: &str,
        listed: &mut Option<Vec<RunInfo>>,
    ) -> Result<RunInfo, Error> {
        if !wanted.is_empty() && self.folder.join(wanted).join(JOURNAL).is_file() {
            return RunInfo::read(self.folder.join(wanted));
        }
        if listed.is_none() {
            *listed = Some(self.list()?.into_iter().flatten().collect());
        }
        let mut runs: Vec<_> = listed.iter().flatten().collect();
        let is_exact = |run: &&RunInfo| run.id == wanted || run.name == wanted;
        if runs.iter().any(is_exact) {
            runs.retain(is_exact);
        } else {
            runs.retain(|run| {
                !wanted.is_empty() && (run.id.starts_with(wanted) || run.id.ends_with(wanted))
            });
        }
        match runs.len() {
            0 => Err(Error::NoSuchRun { folder: self.folder.clone(), wanted: wanted.into() }),
            1 => Ok(runs[0].clone()),
            _ => Err(Error::Ambiguous {
                wanted: wanted.into(),
                ids: runs.into_iter().map(|run| run.id.clone()).collect(),
            }),
        }
    }
}
