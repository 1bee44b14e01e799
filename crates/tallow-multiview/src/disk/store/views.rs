//! A view's way into a store: it is made on any thread, and then written in its turn.

use std::os::unix::ffi::OsStrExt;

use rayon::prelude::*;

use super::PrepareConfig;
use super::draft::Draft;
use super::packed::{pack_depth, pack_image, pack_mask};
use super::records::{Extent, ViewRecord};
use super::steps::Step;
use crate::disk::frame::Frame;
use crate::disk::view;
use crate::image::Fit;
use crate::retry::{unless_of_storage, with_retries};
use crate::{Error, SceneConfig, SceneFolder};

/// Failures past this many are only counted.
pub(super) const MOST_NAMED_FAILURES: u64 = 20;

/// A file's bytes for the store, or why it could not be read.
type Bytes = Result<Vec<u8>, Error>;

/// A view that is ready to be written.
pub(super) struct Made {
    record: ViewRecord,
    image: Bytes,
    depth: Option<Bytes>,
    mask: Option<Bytes>,
}

pub(super) fn make(
    steps: Vec<Step<Frame>>,
    folder: &SceneFolder,
    wanted: &PrepareConfig,
) -> Result<Vec<Step<Made>>, Error> {
    let config = &folder.config;
    let one = |step| match step {
        Step::Begin(record, hash) => Ok(Step::Begin(record, hash)),
        Step::View(frame) => {
            let outcome = with_retries(config.retries, || make_view(&frame, config, wanted));
            view::check_unchanged(&frame, config, folder.watch)?;
            outcome.map(Step::View)
        }
        Step::End => Ok(Step::End),
    };
    steps.into_par_iter().with_max_len(1).map(one).collect()
}

/// A file that cannot be read is marked in the view. Only a failure of the storage is an error, and
/// depth whose unit a setting must give.
fn make_view(frame: &Frame, config: &SceneConfig, wanted: &PrepareConfig) -> Result<Made, Error> {
    let (image, framing) =
        match unless_of_storage(view::image(frame, Fit::Cover(wanted.size), config))? {
            Ok(delivered) => delivered,
            Err(error) => {
                let record = record_of(frame, [0.0; 4])?;
                return Ok(Made { record, image: Err(error), depth: None, mask: None });
            }
        };
    let mut made = Made {
        record: record_of(frame, framing.delivered.intrinsics())?,
        image: pack_image(image, wanted).map_err(|cause| Error::invalid(&frame.image.path, cause)),
        depth: None,
        mask: None,
    };
    if wanted.depth
        && let Some(stored) = &frame.depth
    {
        let depth = unless_of_storage(view::depth(stored, frame.depth_scale, &framing, config))?;
        if let Err(error @ Error::UnknownDepthUnit { .. }) = depth {
            return Err(error);
        }
        made.depth = Some(depth.map(|depth| pack_depth(&depth, wanted)));
    }
    if wanted.masks
        && let Some(stored) = &frame.mask
    {
        let mask = unless_of_storage(view::mask(stored, &framing, config))?;
        made.mask = Some(mask.map(|mask| pack_mask(&mask, wanted)));
    }
    Ok(made)
}

/// A view's record before its bytes are written.
fn record_of(frame: &Frame, intrinsics: [f64; 4]) -> Result<ViewRecord, Error> {
    Ok(ViewRecord {
        frame: frame.number as u32,
        path: frame.image.path.as_os_str().as_bytes().into(),
        camera: [&intrinsics, frame.c2w.rows()[..3].as_flattened()].concat(),
        excerpt_hash: frame.image.excerpt_hash()?,
        role: frame.role as u32,
        ..ViewRecord::default()
    })
}

pub(super) fn write(
    draft: &mut Draft,
    steps: Vec<Step<Made>>,
    is_strict: bool,
) -> Result<(), Error> {
    for step in steps {
        match step {
            Step::Begin(record, hash) => draft.begin_scene(record, hash),
            Step::View(made) => write_view(draft, made, is_strict)?,
            Step::End => draft.end_scene()?,
        }
    }
    draft.commit()
}

fn write_view(draft: &mut Draft, made: Made, is_strict: bool) -> Result<(), Error> {
    draft.make_room()?;
    let mut record = made.record;
    record.image = write_bytes(draft, made.image, is_strict)?;
    if let Some(depth) = made.depth {
        record.depth = Some(write_bytes(draft, depth, is_strict)?);
    }
    if let Some(mask) = made.mask {
        record.mask = Some(write_bytes(draft, mask, is_strict)?);
    }
    draft.add_view(record)
}

fn write_bytes(draft: &mut Draft, bytes: Bytes, is_strict: bool) -> Result<Extent, Error> {
    match bytes {
        Ok(bytes) => draft.add_bytes(&bytes),
        Err(error) if is_strict => Err(error),
        Err(error) => {
            if draft.progress.failed_files < MOST_NAMED_FAILURES {
                log::warn!("{error}");
            }
            Ok(Extent::failed(&error))
        }
    }
}
