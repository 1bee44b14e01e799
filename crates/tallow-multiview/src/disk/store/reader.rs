use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prost::Message;
use tallow_files::{Entry, PathContext, StoredFile};

use super::records::{Extent, Index, SceneRecord, ViewRecord, Views, damaged, unseal};
use super::settings::check_agreement;
use super::site::draft_of;
use super::{CAMERAS, INDEX, INDEX_FORMAT, PROGRESS, Packed, part_name};
use crate::camera::{Camera, Pinhole};
use crate::disk::content::Hashes;
use crate::disk::frame::{Frame, LAYOUTS, SceneInfo};
use crate::disk::image_paths::file_size;
use crate::disk::scene::{Origin, Scene};
use crate::disk::stored::{Place, Stored};
use crate::pose::Pose;
use crate::{Error, SceneConfig, Size};

/// An open store's files.
#[derive(Debug)]
pub(in crate::disk) struct Store {
    pub(super) size: Size,
    pub(super) is_raw: bool,
    pub(super) settings: String,
    cameras: StoredFile,
    pub(super) parts: Vec<StoredFile>,
}

/// Any two of its three kinds of file tell, so that one that is lost is reported as such.
pub(in crate::disk) fn is_store(folder: &Path) -> Result<bool, Error> {
    let mut found = 0;
    for name in [INDEX, CAMERAS, &part_name(0)] {
        found += usize::from(file_size(&folder.join(name))?.is_some());
    }
    Ok(found >= 2)
}

/// A store's scenes. `None` if `path` is something else.
pub(in crate::disk) fn open(
    path: &Path,
    config: &SceneConfig,
) -> Result<Option<Vec<Scene>>, Error> {
    let draft = if tallow_files::is_url(path) || Entry::find(path)?.is_some() {
        path.into()
    } else {
        draft_of(path)
    };
    if file_size(&draft.join(PROGRESS))?.is_some() && is_store(&draft)? {
        let cause = "this store is not finished; run `tallow scenes prepare` again, and it goes on";
        return Err(Error::invalid(path, cause));
    }
    if !is_store(path)? {
        return Ok(None);
    }
    let index_path = path.join(INDEX);
    let index: Index = unseal(&INDEX_FORMAT, &index_path)?;
    let header = index.header.unwrap_or_default();
    check_agreement(&header.settings, config).map_err(|cause| Error::invalid(path, cause))?;
    let size = Size { height: header.height as usize, width: header.width as usize };
    let part = |(number, &bytes): (usize, &u64)| file_of(&path.join(part_name(number)), bytes);
    let store = Arc::new(Store {
        size: size.checked().map_err(|error| damaged(&index_path, error))?,
        is_raw: header.jpeg_quality == 0,
        settings: header.settings,
        cameras: file_of(&path.join(CAMERAS), index.cameras_bytes)?,
        parts: index.part_bytes.iter().enumerate().map(part).collect::<Result<_, _>>()?,
    });
    let scenes = index.scenes.into_iter().map(|record| store.scene(record)).collect::<Option<_>>();
    scenes.map(Some).ok_or_else(|| damaged(&index_path, "a scene's record is not sound"))
}

fn file_of(path: &Path, expected_bytes: u64) -> Result<StoredFile, Error> {
    let file = StoredFile::among_many(path)?;
    if file.size() != expected_bytes {
        return Err(damaged(path, format!("it has {} bytes, not {expected_bytes}", file.size())));
    }
    Ok(file)
}

impl Store {
    fn scene(self: &Arc<Self>, record: SceneRecord) -> Option<Scene> {
        let path = path_of(record.path);
        let info = match &record.table.failure {
            Some(cause) => Err(not_prepared(self.cameras.path(), cause)),
            None if u64::from(record.views) > record.table.length.min(self.cameras.size()) => {
                return None;
            }
            None => Ok(SceneInfo {
                path: path.clone(),
                layout: LAYOUTS.get(record.layout as usize)?.0,
                listed: record.listed as usize,
                views: record.views as usize,
                depths: record.depths as usize,
                masks: record.masks as usize,
                bytes: record.image_bytes,
                missing: None,
                prepared: Some(self.size),
            }),
        };
        let hashes = Hashes { positions: record.positions_hash, frames: record.frames_hash };
        Some(Scene::new(path, Origin::Store(Arc::clone(self), record.table), info, hashes))
    }

    pub(in crate::disk) fn frames(
        self: &Arc<Self>,
        table: &Extent,
        scene: &Path,
    ) -> Result<Vec<Frame>, Error> {
        let bytes = read(&self.cameras, table, scene)?;
        let records = Views::decode(&bytes[..]).ok();
        let frames = records
            .and_then(|records| records.views.into_iter().map(|view| self.frame(view)).collect());
        let unsound = || format!("the views of {} are not sound", scene.display());
        frames.ok_or_else(|| damaged(self.cameras.path(), unsound()))
    }

    fn frame(self: &Arc<Self>, record: ViewRecord) -> Option<Frame> {
        let (&intrinsics, c2w) = record.camera.split_first_chunk()?;
        let path = path_of(record.path);
        let stored = |extent: Extent| Stored {
            path: path.clone(),
            bytes: extent.length,
            place: Place::Store(Packed {
                store: Arc::clone(self),
                extent,
                excerpt_hash: record.excerpt_hash,
            }),
        };
        Some(Frame {
            number: record.frame as usize,
            image: stored(record.image),
            depth: record.depth.map(|extent| stored(extent).into()),
            mask: record.mask.map(|extent| stored(extent).into()),
            depth_scale: 1.0,
            camera: Camera::pinhole(Pinhole::from_intrinsics(intrinsics), self.size.sides()),
            c2w: Pose::affine(c2w.as_chunks().0).ok()?,
        })
    }

    pub(super) fn read_part(&self, extent: &Extent, source: &Path) -> Result<Vec<u8>, Error> {
        match (&extent.failure, self.parts.get(extent.part as usize)) {
            (Some(cause), _) => Err(not_prepared(self.cameras.path(), cause)),
            (None, Some(part)) => read(part, extent, source),
            (None, None) => {
                Err(damaged(self.cameras.path(), format!("there is no part {}", extent.part)))
            }
        }
    }
}

/// `source` is what the bytes were made from.
fn read(file: &StoredFile, extent: &Extent, source: &Path) -> Result<Vec<u8>, Error> {
    let fault = |cause: &str| {
        damaged(file.path(), format!("byte {} ({}): {cause}", extent.offset, source.display()))
    };
    if extent.offset.saturating_add(extent.length) > file.size() {
        return Err(fault("it lies past the end"));
    }
    let mut bytes = vec![0; extent.length as usize];
    file.read_at(extent.offset, &mut bytes).at(file.path(), "read")?;
    if crc32fast::hash(&bytes) != extent.crc {
        return Err(fault("checksum mismatch"));
    }
    Ok(bytes)
}

fn not_prepared(file: &Path, cause: &str) -> Error {
    Error::invalid(file.parent().unwrap_or(file), format!("when it was prepared: {cause}"))
}

fn path_of(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}
