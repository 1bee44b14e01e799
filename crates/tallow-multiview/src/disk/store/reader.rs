use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prost::Message;
use tallow_files::{Entry, Split};

use super::files::{Store, not_prepared};
use super::records::{Extent, Index, SceneRecord, ViewRecord, Views, damaged, unseal};
use super::settings::check_agreement;
use super::site::draft_of;
use super::{CAMERAS, INDEX, INDEX_FORMAT, PROGRESS, Packed, part_name};
use crate::camera::{Camera, Pinhole};
use crate::disk::content::Hashes;
use crate::disk::frame::{DepthScale, Frame};
use crate::disk::image_paths::file_size;
use crate::disk::info::{LAYOUTS, SceneInfo};
use crate::disk::role::ROLES;
use crate::disk::stored::{Place, Stored};
use crate::pose::Pose;
use crate::{Error, SceneConfig};

/// A scene as a store's index has it.
pub(in crate::disk) struct StoredScene {
    pub(in crate::disk) path: PathBuf,
    pub(in crate::disk) store: Arc<Store>,
    /// Where its views' records are.
    pub(in crate::disk) table: Extent,
    pub(in crate::disk) split: Split,
    pub(in crate::disk) info: Result<SceneInfo, Error>,
    pub(in crate::disk) hashes: Hashes,
}

/// Two of a store's three kinds of file are enough, so that the loss of the third is reported as such.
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
) -> Result<Option<Vec<StoredScene>>, Error> {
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
    let store = Arc::new(Store::open(path, header, index.cameras_bytes, &index.part_bytes)?);
    let scenes =
        index.scenes.into_iter().map(|record| scene(&store, record)).collect::<Option<_>>();
    scenes.map(Some).ok_or_else(|| damaged(&index_path, "a scene's record is not sound"))
}

/// `None` if the record is not sound.
fn scene(store: &Arc<Store>, record: SceneRecord) -> Option<StoredScene> {
    let split = *Split::ALL.get(record.split as usize)?;
    let info = match &record.table.failure {
        Some(cause) => Err(not_prepared(store.cameras.path(), cause)),
        None => Ok(info(store, &record, split)?),
    };
    Some(StoredScene {
        path: path_of(record.path),
        store: Arc::clone(store),
        table: record.table,
        split,
        info,
        hashes: Hashes { positions: record.positions_hash, frames: record.frames_hash },
    })
}

fn info(store: &Store, record: &SceneRecord, split: Split) -> Option<SceneInfo> {
    // A view's record takes more than a byte.
    if u64::from(record.views) > record.table.length.min(store.cameras.size()) {
        return None;
    }
    Some(SceneInfo {
        path: path_of(record.path.clone()),
        layout: LAYOUTS.get(record.layout as usize)?.0,
        listed: record.listed as usize,
        views: record.views as usize,
        split,
        training_views: record.views.checked_sub(record.untrained_views)? as usize,
        validation_views: record.validation_views as usize,
        test_views: record.test_views as usize,
        lost_poses: record.lost_poses.iter().map(|&frame| frame as usize).collect(),
        depths: record.depths as usize,
        masks: record.masks as usize,
        bytes: record.image_bytes,
        missing: None,
        prepared: Some(store.size),
    })
}

/// The frames of a scene, whose records are at `table`.
pub(in crate::disk) fn frames(
    store: &Arc<Store>,
    table: &Extent,
    scene: &Path,
) -> Result<Vec<Frame>, Error> {
    let unsound =
        || damaged(store.cameras.path(), format!("the views of {} are not sound", scene.display()));
    let bytes = store.read_table(table, scene)?;
    let records = Views::decode(&bytes[..]).map_err(|_| unsound())?;
    records.views.into_iter().map(|record| frame(store, record).ok_or_else(unsound)).collect()
}

/// `None` if the record is not sound.
fn frame(store: &Arc<Store>, record: ViewRecord) -> Option<Frame> {
    let (&intrinsics, c2w) = record.camera.split_first_chunk()?;
    let path = path_of(record.path);
    let stored = |extent: Extent| Stored {
        path: path.clone(),
        bytes: extent.length,
        place: Place::Store(Packed {
            store: Arc::clone(store),
            extent,
            excerpt_hash: record.excerpt_hash,
        }),
    };
    Some(Frame {
        number: record.frame as usize,
        image: stored(record.image),
        depth: record.depth.map(|extent| stored(extent).into()),
        mask: record.mask.map(|extent| stored(extent).into()),
        depth_scale: DepthScale::new(Some(1.0), 1.0),
        camera: Camera::pinhole(Pinhole::from_intrinsics(intrinsics), store.size.sides()),
        c2w: Pose::affine(c2w.as_chunks().0).ok()?,
        role: *ROLES.get(record.role as usize)?,
    })
}

fn path_of(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}
