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
use crate::image::{Fit, Framing};
use crate::retry::{unless_passing, with_retries};
use crate::{Error, SceneConfig};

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
    config: &SceneConfig,
    wanted: &PrepareConfig,
) -> Result<Vec<Step<Made>>, Error> {
    let one = |step| match step {
        Step::Begin(record, hash) => Ok(Step::Begin(record, hash)),
        Step::View(frame) => {
            with_retries(config.retries, || make_view(&frame, config, wanted)).map(Step::View)
        }
        Step::End => Ok(Step::End),
    };
    steps.into_par_iter().with_max_len(1).map(one).collect()
}

/// Fails only where storage does.
fn make_view(frame: &Frame, config: &SceneConfig, wanted: &PrepareConfig) -> Result<Made, Error> {
    let record = |intrinsics: [f64; 4]| {
        Ok::<_, Error>(ViewRecord {
            frame: frame.number as u32,
            path: frame.image.path.as_os_str().as_bytes().into(),
            camera: [&intrinsics, frame.c2w.rows()[..3].as_flattened()].concat(),
            excerpt_hash: frame.image.excerpt_hash()?,
            ..ViewRecord::default()
        })
    };
    let (image, framing) =
        match unless_passing(view::image(frame, Fit::Cover(wanted.size), config))? {
            Ok(delivered) => delivered,
            Err(error) => {
                return Ok(Made {
                    record: record([0.0; 4])?,
                    image: Err(error),
                    depth: None,
                    mask: None,
                });
            }
        };
    let [depth, mask] = make_maps(frame, &framing, config, wanted);
    Ok(Made {
        record: record(framing.delivered.intrinsics())?,
        image: pack_image(image, wanted).map_err(|cause| Error::invalid(&frame.image.path, cause)),
        depth: depth.map(unless_passing).transpose()?,
        mask: mask.map(unless_passing).transpose()?,
    })
}

fn make_maps(
    frame: &Frame,
    framing: &Framing,
    config: &SceneConfig,
    wanted: &PrepareConfig,
) -> [Option<Bytes>; 2] {
    let depth = frame.depth.as_ref().filter(|_| wanted.depth).map(|stored| {
        view::depth(stored, frame.depth_scale, framing, config)
            .map(|depth| pack_depth(&depth, wanted))
    });
    let mask = frame.mask.as_ref().filter(|_| wanted.masks);
    [
        depth,
        mask.map(|stored| view::mask(stored, framing, config).map(|mask| pack_mask(&mask, wanted))),
    ]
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
    let mut add = |bytes: Bytes| match bytes {
        Ok(bytes) => draft.add_bytes(&bytes),
        Err(error) if is_strict => Err(error),
        Err(error) => {
            if draft.progress.failed_files < MOST_NAMED_FAILURES {
                log::warn!("{error}");
            }
            Ok(Extent::failed(&error))
        }
    };
    let record = ViewRecord {
        image: add(made.image)?,
        depth: made.depth.map(&mut add).transpose()?,
        mask: made.mask.map(&mut add).transpose()?,
        ..made.record
    };
    draft.add_view(record)
}
