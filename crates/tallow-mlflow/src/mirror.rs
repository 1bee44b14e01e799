//! Sends a journal to a server.
//!
//! Each point arrives once, in one run. The senders of a journal agree on [its run](crate::claim).
//! The server says [how far it has got](crate::bookmark). A point that it may have all the same is
//! [looked for](crate::stored) first. And a file lock lets one of a folder's senders work at a time.

use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::time::Duration;

use tallow_runs::{Entries, Entry, RunInfo, RunStatus};

use crate::batch::{self, Item};
use crate::bookmark::Bookmark;
use crate::claim::Claim;
use crate::images::{self, HAS_IMAGES_TAG};
use crate::outbox::Outbox;
use crate::progress::ProgressFile;
use crate::stored::Stored;
use crate::uploads::Uploads;
use crate::{Client, Error, RemoteRun};

/// A copy's sender is taken to be done once its bookmark has stood still for this long.
const QUIET: Duration = Duration::from_secs(3);
/// Beyond the longest request, how long another sender of this folder is waited for.
const LOCK_PATIENCE: Duration = Duration::from_secs(600);

/// Is called with the journal's bytes that are sent and its total bytes, and may stop the pass.
pub(crate) type Watch<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

pub(crate) struct Mirror {
    pub(crate) client: Client,
    run: RunInfo,
    /// Whether this process is writing the journal.
    is_live: bool,
    /// A name that no other sender has.
    sender: String,
    progress: ProgressFile,
    /// What the last pass knew of the server's run, if that pass succeeded.
    link: Option<Link>,
    pub(crate) outbox: Outbox,
    pub(crate) uploads: Uploads,
    /// The offset of the first damage, or of the first batch with an item that a later sync may
    /// retry.
    refused_from: Option<u64>,
    pub(crate) mlflow_run_id: Option<String>,
}

/// The run on the server, and what is known of it.
struct Link {
    remote: RemoteRun,
    bookmark: Bookmark,
    /// The server's points. `Some` only while it may have points beyond the bookmark.
    stored: Option<Stored>,
}

impl Mirror {
    pub(crate) fn new(client: Client, run: RunInfo, is_live: bool) -> Self {
        Self {
            progress: ProgressFile::new(&run.folder, &client),
            client,
            run,
            is_live,
            sender: format!("{:016x}", RandomState::new().hash_one(std::process::id())),
            link: None,
            outbox: Outbox::default(),
            uploads: Uploads::default(),
            refused_from: None,
            mlflow_run_id: None,
        }
    }

    /// Sends everything that is in the journal now. An artifact that fails is no error here: it
    /// stays among the `uploads`, and unless this pass `is_last`, is left alone for a while.
    pub(crate) fn pass(&mut self, is_last: bool, watch: Watch<'_>) -> Result<(), Error> {
        let timeout = self.client.transport.config.timeout;
        let lock = self.progress.lock(timeout.saturating_add(LOCK_PATIENCE))?;
        // After a failure or another sender, only the server knows what it has.
        let mut link = match self.link.take() {
            Some(link) if self.progress.read().sender == self.sender => link,
            _ => self.connect(lock.is_some())?,
        };

        // Read first: a journal that was dead before its entries were read has no more of them.
        let is_dead = !self.is_live && RunInfo::read(&self.run.folder)?.status == RunStatus::Killed;
        let mut entries = self.run.entries_from(link.bookmark.offset)?;
        let is_stale_copy = is_dead && entries.journal_bytes() < link.bookmark.furthest;
        if self.send_entries(&mut link, &mut entries, is_stale_copy, watch)?.is_break() {
            return Ok(());
        }
        if is_dead && !is_stale_copy {
            self.end_as_killed(&link.remote)?;
        }
        if is_last || self.uploads.is_due() {
            self.uploads.send(&self.client, &link.remote, &mut self.outbox);
        }
        self.flush(&mut link, entries.offset(), &mut entries)?;
        self.link = Some(link);
        Ok(())
    }

    fn claim(&self) -> Claim<'_> {
        Claim { client: &self.client, run: &self.run, sender: &self.sender }
    }

    /// Without the folder's lock, this waits for other senders as if it were sending a copy.
    fn connect(&mut self, has_lock: bool) -> Result<Link, Error> {
        let remote = match self.claim().existing(self.progress.read().run_id.as_deref())? {
            Some(remote) if has_lock => remote,
            Some(remote) => self.after_other_copies(remote)?,
            None => self.after_other_copies(self.claim().find_or_create()?)?,
        };
        if remote.is_deleted {
            return Err(Error::Deleted { what: "run", name: remote.id });
        }
        let mut bookmark = Bookmark::to_go_on_from(&remote, &self.run)?;
        // What another sender failed to send is tried again. This sender's own failures are queued.
        if let Some(offset) = bookmark.retry_from
            && Some(offset) != self.retry_from()
        {
            bookmark.offset = bookmark.offset.min(offset);
        }
        if bookmark.offset == 0 {
            self.claim().reopen_if_joined(&remote)?;
        }
        self.mlflow_run_id = Some(remote.id.clone());
        self.progress.write(&remote.id, bookmark.offset, &self.sender);
        self.outbox.begin_anew(&remote);
        Ok(Link { stored: Some(Stored::in_run(remote.clone())), remote, bookmark })
    }

    /// Waits while a copy of the journal is being sent, since both would send the same points.
    fn after_other_copies(&self, mut remote: RemoteRun) -> Result<RemoteRun, Error> {
        let journal_bytes = self.run.entries()?.journal_bytes();
        let offset_of = |remote: &RemoteRun| {
            Bookmark::on_server(remote, &self.run).map_or(0, |bookmark| bookmark.offset)
        };
        while self.claim().is_anothers(&remote) && offset_of(&remote) < journal_bytes {
            let before = offset_of(&remote);
            std::thread::sleep(QUIET);
            remote = self.client.run(&remote.id)?;
            if offset_of(&remote) == before {
                break;
            }
        }
        Ok(remote)
    }

    fn send_entries(
        &mut self,
        link: &mut Link,
        entries: &mut Entries,
        is_stale_copy: bool,
        watch: Watch<'_>,
    ) -> Result<ControlFlow<()>, Error> {
        entries.make_durable()?;
        let journal_bytes = entries.journal_bytes();
        let mut start = entries.offset();
        while let Some(entry) = entries.next() {
            let size = if let Ok(Entry::Points(points)) = &entry { points.len() } else { 1 };
            if batch::would_overflow(&self.outbox.items, size) {
                self.flush(link, start, entries)?;
                if watch(start, journal_bytes).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            match entry {
                Ok(Entry::Resume { .. } | Entry::End { .. }) if is_stale_copy => {}
                Ok(change @ (Entry::Resume { .. } | Entry::End { .. })) => {
                    self.flush(link, start, entries)?;
                    self.change_status(&link.remote, &change)?;
                    // The bookmark moves past the marker in a request of its own, so that the steps
                    // which a resume repeats are known to be unsent.
                    self.flush(link, entries.offset(), entries)?;
                }
                Ok(entry) => self.queue(entry, start),
                Err(damage @ tallow_runs::Error::Damaged { .. }) => {
                    self.outbox.refuse(damage.to_string());
                    // Another copy of the journal may be sound here.
                    self.refused_from =
                        Some(self.refused_from.map_or(start, |first| first.min(start)));
                }
                Err(error) => return Err(error.into()),
            }
            start = entries.offset();
        }
        self.flush(link, start, entries)?;
        Ok(watch(journal_bytes, journal_bytes))
    }

    fn queue(&mut self, entry: Entry, offset: u64) {
        match entry {
            Entry::Points(points) => {
                for point in points {
                    self.outbox.push(Item::Metric(point));
                }
            }
            Entry::Param { key, value } => self.outbox.push(Item::Param(key, value)),
            Entry::Tag { key, value } => self.outbox.push(Item::Tag(key, value)),
            Entry::Artifact { name } => {
                let file = self.run.artifact(&name);
                self.uploads.add(name, file, offset);
            }
            Entry::Image(image) => {
                for name in images::artifact_names(&self.run, &image) {
                    self.uploads.add(name, self.run.image_path(&image), offset);
                }
                let is_the_tag =
                    |item: &Item| matches!(item, Item::Tag(key, _) if key == HAS_IMAGES_TAG);
                if !self.outbox.items.iter().any(is_the_tag) {
                    self.outbox.push(Item::Tag(HAS_IMAGES_TAG.into(), "True".into()));
                }
            }
            _ => {}
        }
    }

    /// Sends what is queued, which is every entry before `offset`, and then the bookmark for that.
    fn flush(&mut self, link: &mut Link, offset: u64, entries: &mut Entries) -> Result<(), Error> {
        let bookmark =
            link.bookmark.at(offset, entries.checksum_before(offset)?, self.retry_from());
        if bookmark == link.bookmark && self.outbox.items.is_empty() {
            return Ok(());
        }
        if let Some(stored) = &mut link.stored {
            self.outbox.items = stored
                .lacking(&self.outbox.items, |run_id, key| self.client.history(run_id, key))?;
        }
        self.outbox.items.push(bookmark.tag(&self.run));
        self.outbox.send(&self.client, &link.remote)?;

        if self.outbox.may_be_taken_later {
            self.refused_from.get_or_insert(link.bookmark.offset);
        }
        // Only the one batch after `furthest` can have arrived without its bookmark. Once that batch
        // is sent, no point needs to be looked for.
        if link.bookmark.offset >= link.bookmark.furthest {
            link.stored = None;
        }
        link.bookmark = bookmark;
        self.progress.write(&link.remote.id, offset, &self.sender);
        Ok(())
    }

    fn retry_from(&self) -> Option<u64> {
        self.refused_from.into_iter().chain(self.uploads.first_offset()).min()
    }

    fn change_status(&mut self, remote: &RemoteRun, change: &Entry) -> Result<(), Error> {
        let outcome = match *change {
            Entry::End { timestamp_ms, status } => self.end(remote, status.into(), timestamp_ms),
            Entry::Resume { timestamp_ms, step } => {
                let marker = format!("tallow.resumed.{timestamp_ms}");
                self.outbox.push(Item::Tag(marker, format!("after step {step}")));
                self.client.set_status(&remote.id, RunStatus::Running, timestamp_ms)
            }
            _ => Ok(()),
        };
        match outcome {
            Err(error) if error.has_code("BAD_REQUEST") => {
                self.outbox.refuse(format!("the run's status is not changed: {error}"));
                self.outbox.may_be_taken_later = true;
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn end_as_killed(&self, remote: &RemoteRun) -> Result<(), Error> {
        if self.client.run(&remote.id)?.status != RunStatus::Running {
            return Ok(());
        }
        let last_point = self.run.points()?.flatten().last();
        let timestamp_ms = last_point.map_or(self.run.started_ms, |point| point.timestamp_ms);
        self.end(remote, RunStatus::Killed, timestamp_ms)
    }

    fn end(&self, remote: &RemoteRun, status: RunStatus, timestamp_ms: u64) -> Result<(), Error> {
        self.client.set_status(&remote.id, status, timestamp_ms)?;
        self.claim().delete_twins(remote)
    }
}
