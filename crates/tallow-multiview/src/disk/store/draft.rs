//! A store while it is written, in `STORE.partial`. Its files only grow, and `progress` says how much
//! of each is on the disk for certain. So a writer that is killed at any moment can be continued.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use prost::Message;
use tallow_files::{Entry, PathContext};

use super::records::{Extent, Header, Index, Progress, SceneRecord, ViewRecord, Views, sealed};
use super::site::Site;
use super::{
    CAMERAS, CAMERAS_FORMAT, INDEX, INDEX_FORMAT, PART_FORMAT, PROGRESS, PROGRESS_FORMAT, part_name,
};
use crate::Error;

pub(super) struct Draft {
    site: Site,
    pub(super) progress: Progress,
    part_limit: u64,
    index: Appender,
    cameras: Appender,
    part: Appender,
}

impl Draft {
    pub(super) fn begin(
        site: Site,
        header: Header,
        source_hash: u64,
        part_limit: u64,
    ) -> Result<Self, Error> {
        if Entry::is_folder(&site.draft) {
            fs::remove_dir_all(&site.draft).at(&site.draft, "remove")?;
        }
        fs::create_dir(&site.draft).at(&site.draft, "create the folder")?;
        let progress = Progress { source_hash, part_bytes: vec![0], ..Progress::default() };
        let mut draft = Self::resume(site, progress, part_limit)?;
        draft.add_to_index(&INDEX_FORMAT.header())?;
        draft.add_to_index(&Index { header: Some(header), ..Index::default() }.encode_to_vec())?;
        draft.cameras.append(&CAMERAS_FORMAT.header())?;
        draft.part.append(&PART_FORMAT.header())?;
        draft.commit()?;
        Ok(draft)
    }

    /// Cuts the files back to `progress`.
    pub(super) fn resume(site: Site, progress: Progress, part_limit: u64) -> Result<Self, Error> {
        let last = progress.part_bytes.len() - 1;
        let kept = Vec::from_iter(
            (0..=last).map(part_name).chain([INDEX, CAMERAS, PROGRESS].map(Into::into)),
        );
        for entry in fs::read_dir(&site.draft).at(&site.draft, "list")? {
            let entry = entry.at(&site.draft, "list")?;
            if !kept.iter().any(|name| entry.file_name() == **name) {
                fs::remove_file(entry.path()).at(&entry.path(), "remove")?;
            }
        }
        for (number, &bytes) in progress.part_bytes[..last].iter().enumerate() {
            Appender::open(site.draft.join(part_name(number)), bytes)?;
        }
        Ok(Self {
            index: Appender::open(site.draft.join(INDEX), progress.index.length)?,
            cameras: Appender::open(site.draft.join(CAMERAS), progress.cameras_bytes)?,
            part: Appender::open(site.draft.join(part_name(last)), progress.part_bytes[last])?,
            site,
            progress,
            part_limit,
        })
    }

    pub(super) fn begin_scene(&mut self, mut record: SceneRecord, source_hash: u64) {
        record.table.offset = self.cameras.length;
        self.progress.begun = Some(record);
        self.progress.source_hash = source_hash;
    }

    /// Starts another part if this one is full. A view's image and maps stay together.
    pub(super) fn make_room(&mut self) -> Result<(), Error> {
        if self.part.length < self.part_limit.max(PART_FORMAT.header().len() as u64 + 1) {
            return Ok(());
        }
        self.part.sync()?;
        self.note_lengths();
        self.part =
            Appender::open(self.site.draft.join(part_name(self.progress.part_bytes.len())), 0)?;
        self.progress.part_bytes.push(0);
        self.part.append(&PART_FORMAT.header())
    }

    pub(super) fn add_bytes(&mut self, bytes: &[u8]) -> Result<Extent, Error> {
        let part = self.progress.part_bytes.len() as u32 - 1;
        let mut extent = Extent { part, offset: self.part.length, ..Extent::default() };
        extent.grow(bytes);
        self.part.append(bytes)?;
        Ok(extent)
    }

    pub(super) fn add_view(&mut self, view: ViewRecord) -> Result<(), Error> {
        let extents = [Some(&view.image), view.depth.as_ref(), view.mask.as_ref()];
        let failures = extents.into_iter().flatten().filter(|extent| extent.failure.is_some());
        self.progress.failed_files += failures.count() as u64;
        self.progress.failed_views += u64::from(view.image.failure.is_some());
        self.progress.views += 1;

        let scene = self.progress.begun.get_or_insert_default();
        let is_sound = |map: &Option<Extent>| map.as_ref().is_some_and(|map| map.failure.is_none());
        scene.views += 1;
        scene.depths += u32::from(is_sound(&view.depth));
        scene.masks += u32::from(is_sound(&view.mask));
        scene.image_bytes += view.image.length;
        let bytes = Views { views: vec![view] }.encode_to_vec();
        scene.table.grow(&bytes);
        self.cameras.append(&bytes)
    }

    pub(super) fn end_scene(&mut self) -> Result<(), Error> {
        let scene = self.progress.begun.take();
        self.progress.scenes += 1;
        if scene.as_ref().is_some_and(|scene| scene.table.failure.is_some()) {
            self.progress.failed_files += 1;
        }
        let scenes = Vec::from_iter(scene);
        self.add_to_index(&Index { scenes, ..Index::default() }.encode_to_vec())
    }

    fn add_to_index(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.progress.index.grow(bytes);
        self.index.append(bytes)
    }

    fn note_lengths(&mut self) {
        self.progress.cameras_bytes = self.cameras.length;
        self.progress.part_bytes.pop();
        self.progress.part_bytes.push(self.part.length);
    }

    /// What has been added so far will not be made again.
    pub(super) fn commit(&mut self) -> Result<(), Error> {
        self.part.sync()?;
        self.cameras.sync()?;
        self.index.sync()?;
        self.note_lengths();
        let bytes = sealed(&PROGRESS_FORMAT, &self.progress);
        Ok(tallow_files::write_atomically(self.site.draft.join(PROGRESS), &bytes)?)
    }

    /// Seals the index and puts the store in place. Gives its size.
    pub(super) fn finish(mut self) -> Result<u64, Error> {
        self.commit()?;
        let Progress { cameras_bytes, part_bytes, .. } = self.progress.clone();
        let data_bytes = cameras_bytes + part_bytes.iter().sum::<u64>();
        self.add_to_index(
            &Index { cameras_bytes, part_bytes, ..Index::default() }.encode_to_vec(),
        )?;
        self.index.append(&self.progress.index.crc.to_le_bytes())?;
        self.index.sync()?;

        let Site { store, draft, .. } = &self.site;
        // `progress` goes before the swap, after which this folder may hold the replaced store.
        fs::remove_file(draft.join(PROGRESS)).at(draft, "finish")?;
        tallow_files::replace_folder(draft, store).at(store, "replace")?;
        Ok(data_bytes + self.index.length)
    }

    /// Removes a draft that no later run could make a store of.
    pub(super) fn abandon(self) {
        let _ = fs::remove_dir_all(&self.site.draft);
    }
}

struct Appender {
    file: BufWriter<File>,
    path: PathBuf,
    length: u64,
}

impl Appender {
    /// Keeps the first `length` bytes.
    fn open(path: PathBuf, length: u64) -> Result<Self, Error> {
        let file = File::options().append(true).create(true).open(&path).at(&path, "create")?;
        file.set_len(length).at(&path, "write")?;
        Ok(Self { file: BufWriter::with_capacity(1 << 16, file), path, length })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.length += bytes.len() as u64;
        Ok(self.file.write_all(bytes).at(&self.path, "write")?)
    }

    fn sync(&mut self) -> Result<(), Error> {
        self.file.flush().at(&self.path, "write")?;
        Ok(self.file.get_ref().sync_data().at(&self.path, "write")?)
    }
}
