//! The three JSON layouts, told apart by their keys.

use std::path::Path;

use serde::Deserialize;

use super::frame::{Layout, Listed};
use crate::Error;
use crate::camera::{Camera, Distortion, Focal, Model};
use crate::pose::Pose;

/// The file, or one of its frames. A camera's key may stand in either, and the frame's wins.
#[derive(Default, Deserialize)]
struct Entry {
    frames: Option<Vec<Entry>>,
    file_path: Option<String>,
    image_path: Option<String>,
    w2c: Option<Vec<[f64; 4]>>,
    transform_matrix: Option<Vec<[f64; 4]>>,
    w: Option<f64>,
    h: Option<f64>,
    fxfycxcy: Option<[f64; 4]>,
    fx: Option<f64>,
    fy: Option<f64>,
    fl_x: Option<f64>,
    fl_y: Option<f64>,
    cx: Option<f64>,
    cy: Option<f64>,
    camera_angle_x: Option<f64>,
    camera_angle_y: Option<f64>,
    k1: Option<f64>,
    k2: Option<f64>,
    k3: Option<f64>,
    k4: Option<f64>,
    p1: Option<f64>,
    p2: Option<f64>,
    /// nerfstudio's k1, k2, k3, k4, p1, p2.
    distortion_params: Option<[f64; 6]>,
    camera_model: Option<String>,
    is_fisheye: Option<bool>,
    /// instant-ngp's other lenses.
    latlong: Option<bool>,
    ftheta_p0: Option<f64>,
}

pub(super) fn read(path: &Path, undistort: bool) -> Result<(Layout, Vec<Listed>), Error> {
    let text = tallow_files::read_text(path)?;
    let parsed = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text)
            .map(|frames| Entry { frames: Some(frames), ..Entry::default() }),
        false => serde_json::from_str(&text),
    };
    let file: Entry = parsed.map_err(|error| Error::invalid(path, error))?;
    let frames =
        file.frames.as_deref().ok_or_else(|| Error::invalid(path, "it has no `frames`"))?;
    let one = |(number, frame)| {
        listed(frame, &file, undistort)
            .map_err(|cause| Error::invalid(path, format!("frame {number}: {cause}")))
    };
    let listed = frames.iter().enumerate().map(one).collect::<Result<Vec<_>, _>>()?;
    let layout = match (
        frames.first().is_some_and(|frame| frame.w2c.is_some()),
        listed.first().map(|frame| frame.camera.focal),
    ) {
        (true, _) => Layout::Opencv,
        (false, Some(Focal::Angles(..))) => Layout::Blender,
        (false, _) => Layout::Transforms,
    };
    Ok((layout, listed))
}

fn listed(frame: &Entry, file: &Entry, undistort: bool) -> Result<Listed, String> {
    let c2w = match (&frame.w2c, &frame.transform_matrix) {
        (Some(w2c), _) => Pose::from_rows(w2c)?.inverse(),
        (None, Some(c2w)) => Pose::from_rows(c2w)?.with_opencv_axes(),
        (None, None) => return Err("it has neither `w2c` nor `transform_matrix`".into()),
    };
    let image = frame
        .file_path
        .clone()
        .or(frame.image_path.clone())
        .ok_or("it has neither `file_path` nor `image_path`")?;

    let get = |key: &dyn Fn(&Entry) -> Option<f64>| key(frame).or_else(|| key(file));
    let packed = |entry: &Entry, place: usize| entry.fxfycxcy.map(|four| four[place]);
    // A frame's angle wins over the file's focal length too.
    let in_pixels = |key: &dyn Fn(&Entry) -> Option<f64>| {
        key(frame).or_else(|| key(file).filter(|_| frame.camera_angle_x.is_none()))
    };
    let fx = in_pixels(&|entry| entry.fx.or(entry.fl_x).or(packed(entry, 0)));
    let fy = in_pixels(&|entry| entry.fy.or(entry.fl_y).or(packed(entry, 1)));
    let focal = match (fx, get(&|entry| entry.camera_angle_x)) {
        (Some(fx), _) => Focal::Pixels([fx, fy.unwrap_or(fx)]),
        (None, Some(angle)) => Focal::Angles(angle, get(&|entry| entry.camera_angle_y)),
        (None, None) => {
            return Err("it has none of `fx`, `fl_x`, `fxfycxcy` and `camera_angle_x`".into());
        }
    };
    let pair = |names: &str, first: Option<f64>, second: Option<f64>| match first.is_some()
        == second.is_some()
    {
        true => Ok(first.zip(second).map(<[f64; 2]>::from)),
        false => Err(format!("it has only one of {names}")),
    };
    let size = pair("`w` and `h`", get(&|entry| entry.w), get(&|entry| entry.h))?;
    let centre = pair(
        "`cx` and `cy`",
        get(&|entry| entry.cx.or(packed(entry, 2))),
        get(&|entry| entry.cy.or(packed(entry, 3))),
    )?;

    let coefficient = |place: usize| {
        let own =
            |entry: &Entry| [entry.k1, entry.k2, entry.k3, entry.k4, entry.p1, entry.p2][place];
        get(&|entry| own(entry).or(entry.distortion_params.map(|six| six[place]))).unwrap_or(0.0)
    };
    let stated =
        Distortion { radial: [0, 1, 2, 3].map(coefficient), tangential: [4, 5].map(coefficient) };
    if frame.latlong.or(file.latlong) == Some(true) || get(&|entry| entry.ftheta_p0).is_some() {
        return Err(
            "its lens is a panorama or f-theta one, which no pinhole camera describes".into()
        );
    }
    let model = match frame.is_fisheye.or(file.is_fisheye) {
        Some(true) => "OPENCV_FISHEYE",
        _ => frame.camera_model.as_deref().or(file.camera_model.as_deref()).unwrap_or("OPENCV"),
    };
    let distortion = Model::named(model)?.to_undo(stated, undistort)?;
    Ok(Listed { image, camera: Camera { size, focal, centre, distortion }.checked()?, c2w })
}
