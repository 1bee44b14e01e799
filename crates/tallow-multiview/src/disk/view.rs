//! From a frame to its view.

use ndarray::Array2;
use tallow_files::Watch;

use super::frame::{DepthScale, Frame};
use super::store::Packed;
use super::stored::{Place, Stored};
use crate::image::{self, Encoded, Fit, Framing, Rgb, guarded};
use crate::{Error, SceneConfig, View};

pub(super) fn load(
    frame: &Frame,
    fit: Fit,
    config: &SceneConfig,
    watch: Watch,
) -> Result<View, Error> {
    let outcome = read(frame, fit, config);
    check_unchanged(frame, config, watch)?;
    outcome
}

/// Call this after reading a frame's files, even if that failed: a change may have been the cause.
pub(super) fn check_unchanged(
    frame: &Frame,
    config: &SceneConfig,
    watch: Watch,
) -> Result<(), Error> {
    files_of(frame, config).into_iter().try_for_each(|file| file.check_unchanged(watch))
}

/// The frame's image, and those of its maps that the config asks for.
fn files_of<'a>(frame: &'a Frame, config: &SceneConfig) -> Vec<&'a Stored> {
    let mut files = vec![&frame.image];
    if config.depth {
        files.extend(frame.depth.as_deref());
    }
    if config.masks {
        files.extend(frame.mask.as_deref());
    }
    files
}

fn read(frame: &Frame, fit: Fit, config: &SceneConfig) -> Result<View, Error> {
    let (image, framing) = image(frame, fit, config)?;
    let mut view = View::new(
        image.into_array(),
        framing.delivered.intrinsics(),
        frame.c2w.rows(),
        frame.number,
    );
    view.path = frame.image.path.clone();
    let lacks = |what: &str| Error::invalid(&frame.image.path, format!("it has no {what}"));
    if config.depth {
        let stored = frame.depth.as_ref().ok_or_else(|| lacks("depth map (see `depth_path`)"))?;
        view.depth = Some(depth(stored, frame.depth_scale, &framing, config)?);
    }
    if config.masks {
        let stored = frame.mask.as_ref().ok_or_else(|| lacks("mask (see `mask_path`)"))?;
        view.mask = Some(mask(stored, &framing, config)?);
    }
    Ok(view)
}

/// Asks a store for some views' bytes, without waiting.
pub(super) fn will_load(frames: &[&Frame], config: &SceneConfig) {
    let mut in_store = Vec::new();
    for file in frames.iter().flat_map(|frame| files_of(frame, config)) {
        if let Place::Store(packed) = &file.place {
            in_store.push(packed);
        }
    }
    Packed::will_read(in_store);
}

/// Reads the bytes, and names their file in any error of `decode`.
fn decoded<T>(
    stored: &Stored,
    config: &SceneConfig,
    decode: impl FnOnce(Vec<u8>) -> Result<T, String>,
) -> Result<T, Error> {
    let bytes = stored.read(config.max_image_pixels)?;
    guarded(|| decode(bytes)).map_err(|cause| Error::invalid(&stored.path, cause))
}

pub(super) fn image(
    frame: &Frame,
    fit: Fit,
    config: &SceneConfig,
) -> Result<(Rgb, Framing), Error> {
    decoded(&frame.image, config, |bytes| {
        let encoded = match &frame.image.place {
            Place::Store(packed) if packed.is_raw() => Encoded::raw(packed.pixels(bytes)?),
            _ => Encoded::open(&bytes, config.max_image_pixels)?,
        };
        let framing = Framing::new(&frame.camera, encoded.size(), fit)?;
        Ok((framing.image(encoded, config.background)?, framing))
    })
}

pub(super) fn depth(
    stored: &Stored,
    scale: DepthScale,
    framing: &Framing,
    config: &SceneConfig,
) -> Result<Array2<f32>, Error> {
    if let Place::Store(packed) = &stored.place {
        return decoded(stored, config, |bytes| framing.map(&packed.depth(bytes)?, false));
    }
    if !(scale.factor.is_finite() && scale.factor > 0.0) {
        let cause = "its camera file's `applied_scale` or `integer_depth_scale` is not above 0";
        return Err(Error::invalid(&stored.path, cause));
    }
    let raw = decoded(stored, config, |bytes| image::depth_of(&bytes, config.max_image_pixels))?;
    if !raw.are_whole && !scale.is_stated {
        return Err(Error::UnknownDepthUnit { path: stored.path.clone() });
    }
    let framed = framing.map(&raw.values, config.stretch_maps);
    let mut depth = framed.map_err(|cause| Error::invalid(&stored.path, cause))?;
    depth.mapv_inplace(|value| {
        let scaled = (f64::from(value) * scale.factor) as f32;
        if scaled.is_finite() && scaled > 0.0 { scaled } else { 0.0 }
    });
    if config.ray_depth {
        framing.lengths_to_z(&mut depth);
    }
    Ok(depth)
}

pub(super) fn mask(
    stored: &Stored,
    framing: &Framing,
    config: &SceneConfig,
) -> Result<Array2<u8>, Error> {
    decoded(stored, config, |bytes| {
        let mask = match &stored.place {
            Place::Store(packed) => packed.mask(bytes)?,
            _ => image::mask_of(&bytes, config.max_image_pixels)?,
        };
        framing.map(&mask, config.stretch_maps)
    })
}
