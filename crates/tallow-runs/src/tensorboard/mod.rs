//! A run as TensorBoard's event files: a folder, with a file for each attempt.

mod event;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tallow_files::{AtomicFile, PathContext};

use self::event::{Event, ScalarWriter};
use crate::attempts::Attempts;
use crate::{Entry, Error, LoggedImage, RunInfo, Summary};

const MOST_NAME_CHARS: usize = 40;
/// The random part of an id.
const ID_CHARS: usize = 12;

/// A run's event files, which TensorBoard shows and other trackers import.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let runs = tallow_runs::Runs::in_folder(folder.path());
/// # drop(runs.create("go", "baseline")?);
/// # let logdir = folder.path().join("logdir");
/// let mut events = tallow_runs::EventFiles::export(&runs.find("baseline")?, &logdir)?;
/// events.update()?; // now and then, while the run goes on
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct EventFiles {
    run: RunInfo,
    folder: PathBuf,
    /// The files hold the journal's entries before this.
    offset: u64,
    attempt: Attempt,
    /// As they are shown, with any changes.
    params: BTreeMap<String, String>,
    points: u64,
    scalars: ScalarWriter,
}

#[derive(Debug, Default)]
struct Attempt {
    number: usize,
    first_step: u64,
    /// Whether its start event and params are written. They wait for its first point, since an
    /// attempt without points supersedes nothing, and TensorBoard takes all params from one event.
    is_opened: bool,
}

impl EventFiles {
    /// Writes the run's [latest points](RunInfo::latest_points), images and params into a folder of
    /// its own within `logdir`. Each file appears whole, and replaces that of an earlier export.
    pub fn export(run: &RunInfo, logdir: impl AsRef<Path>) -> Result<Self, Error> {
        let attempts = Attempts::read(run.entries()?)?;
        let Summary { params, images, .. } = Summary::read(run)?;
        let is_latest = |image: &LoggedImage| {
            images.get(&image.key).and_then(|by_step| by_step.get(&image.step)) == Some(image)
        };
        let mut files = Self {
            run: run.clone(),
            folder: logdir.as_ref().join(folder_name(run)),
            offset: attempts.end(),
            attempt: Attempt::default(),
            params: params.into_iter().map(|(key, param)| (key, param.to_string())).collect(),
            points: 0,
            scalars: ScalarWriter::default(),
        };
        let mut file = files.create(run.started_ms)?;
        for entry in without_damage(attempts.latest_entries(run.entries()?)) {
            match entry? {
                Entry::Resume { timestamp_ms, step } => {
                    file.commit()?;
                    file = files.resume(timestamp_ms, step)?;
                }
                // The params have been collected already.
                Entry::Param { .. } => {}
                Entry::Image(image) if !is_latest(&image) => {}
                entry => files.write(entry, &mut file)?,
            }
        }
        file.commit()?;
        Ok(files)
    }

    /// Appends what the run has logged since. After an error, [`export`](Self::export) again.
    pub fn update(&mut self) -> Result<(), Error> {
        let mut entries = self.run.entries_from(self.offset)?;
        let mut file = self.reopen()?;
        for entry in without_damage(&mut entries) {
            match entry? {
                Entry::Resume { timestamp_ms, step } => {
                    file.flush().at(&self.path(), "write")?;
                    self.resume(timestamp_ms, step)?.commit()?;
                    file = self.reopen()?;
                }
                entry => self.write(entry, &mut file)?,
            }
        }
        self.offset = entries.offset();
        Ok(file.flush().at(&self.path(), "write")?)
    }

    /// The run's folder within the `logdir`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// How many points have been written.
    pub fn points(&self) -> u64 {
        self.points
    }

    /// TensorBoard reads a folder's files in the order of their names.
    fn path(&self) -> PathBuf {
        let seconds = self.run.started_ms / 1000;
        self.folder.join(format!("events.out.tfevents.{seconds}.tallow.{:06}", self.attempt.number))
    }

    fn create(&self, timestamp_ms: u64) -> Result<AtomicFile, Error> {
        let mut file = AtomicFile::create(self.path())?;
        self.append([Event::version(timestamp_ms)], &mut file)?;
        Ok(file)
    }

    fn resume(&mut self, timestamp_ms: u64, step: u64) -> Result<AtomicFile, Error> {
        let number = self.attempt.number + 1;
        self.attempt = Attempt { number, first_step: step.saturating_add(1), is_opened: false };
        self.create(timestamp_ms)
    }

    fn reopen(&self) -> Result<BufWriter<File>, Error> {
        let path = self.path();
        Ok(BufWriter::new(File::options().append(true).open(&path).at(&path, "open")?))
    }

    fn write(&mut self, entry: Entry, file: &mut impl Write) -> Result<(), Error> {
        match entry {
            Entry::Param { key, value } => {
                self.params.insert(key, value);
            }
            Entry::Points(points) if !points.is_empty() => {
                self.open_attempt(points[0].timestamp_ms, file)?;
                self.points += points.len() as u64;
                let outcome = self.scalars.write(&points, file);
                self.name_failure(outcome)?;
            }
            Entry::Image(image) => {
                self.open_attempt(image.timestamp_ms, file)?;
                match self.run.png(&image) {
                    Ok(png) => self.append([Event::image(&image, png)], file)?,
                    // As with damage to the journal, the rest of the run is still worth showing.
                    Err(error) => log::warn!("{error}; the image is left out"),
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn open_attempt(&mut self, timestamp_ms: u64, file: &mut impl Write) -> Result<(), Error> {
        if self.attempt.is_opened {
            return Ok(());
        }
        self.attempt.is_opened = true;
        let start = Event::start(timestamp_ms, self.attempt.first_step);
        let params = Event::params(timestamp_ms, self.attempt.first_step, &self.params);
        self.append([start].into_iter().chain(params), file)
    }

    fn append(
        &self,
        events: impl IntoIterator<Item = Event>,
        file: &mut impl Write,
    ) -> Result<(), Error> {
        self.name_failure(events.into_iter().try_for_each(|event| event.write(file)))
    }

    /// The path is put together only for an error, since that takes longer than most writes.
    fn name_failure(&self, outcome: io::Result<()>) -> Result<(), Error> {
        if outcome.is_ok() {
            return Ok(());
        }
        Ok(outcome.at(&self.path(), "write")?)
    }
}

/// TensorBoard shows the folder's name as the run's. No run's name can lead out of the `logdir`.
fn folder_name(run: &RunInfo) -> String {
    let safe = |character: char| match character {
        '-' | '=' | '.' => character,
        _ if character.is_alphanumeric() => character,
        _ => '_',
    };
    let name = run.name.trim_start_matches('.').chars().take(MOST_NAME_CHARS);
    let name: String = name.map(safe).collect();
    let before_random = run.id.chars().count().saturating_sub(ID_CHARS);
    let id: String = run.id.chars().skip(before_random).map(safe).collect();
    format!("{}-{id}", if name.is_empty() { "run" } else { &name })
}

fn without_damage(
    entries: impl Iterator<Item = Result<Entry, Error>>,
) -> impl Iterator<Item = Result<Entry, Error>> {
    entries.filter(|entry| {
        let Err(damage @ Error::Damaged { .. }) = entry else { return true };
        log::warn!("{damage}");
        false
    })
}
