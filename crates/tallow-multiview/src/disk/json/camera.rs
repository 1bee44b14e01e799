//! A frame's camera, from the many ways in which files state one.

use serde_json::Value;

use super::entry::{Entry, number_in};
use super::number::Number;
use crate::SceneConfig;
use crate::camera::{Camera, Focal, NORMALISED_CENTRES};
use crate::lens::{Distortion, Family, Model, Projection};

/// What one entry says of the pinhole, for x and y.
#[derive(Clone, Copy, Default)]
struct Stated {
    focal: [Option<f64>; 2],
    centre: [Option<f64>; 2],
    angles: [Option<f64>; 2],
}

pub(super) fn camera(frame: &Entry, file: &Entry, config: &SceneConfig) -> Result<Camera, String> {
    let stated = Stated::by(frame)?.over(Stated::by(file)?);
    let focal = match (stated.focal, stated.angles) {
        ([Some(fx), fy], _) => Focal::Pixels([fx, fy.unwrap_or(fx)]),
        (_, [Some(across), down]) => Focal::Angles(across, down),
        (_, [_, Some(down)]) => Focal::AngleDown(down),
        _ => {
            let keys =
                "`fx`, `fl_x`, `fxfycxcy`, `K`, `camera_angle_x`, `camera_angle_y` and `x_fov`";
            return Err(format!("it has none of {keys}"));
        }
    };
    let size = [frame.w.or(file.w), frame.h.or(file.h)].map(plain);
    Camera {
        size: both("`w` and `h`", size)?,
        focal,
        centre: both("`cx` and `cy`", stated.centre)?,
        distortion: distortion(frame, file, config)?,
    }
    .checked()
}

impl Stated {
    fn by_usual_keys(entry: &Entry) -> Self {
        let packed = |index: usize| entry.fxfycxcy.map(|four| four[index]);
        Self {
            focal: [entry.fx.or(entry.fl_x).or(packed(0)), entry.fy.or(entry.fl_y).or(packed(1))]
                .map(plain),
            centre: [entry.cx.or(packed(2)), entry.cy.or(packed(3))].map(plain),
            angles: [entry.camera_angle_x, entry.camera_angle_y].map(plain),
        }
    }

    /// Other keys count only where the usual ones give no focal length.
    fn by(entry: &Entry) -> Result<Self, String> {
        let usual = Self::by_usual_keys(entry);
        if usual.focal[0].or(usual.angles[0]).is_some() {
            return Ok(usual);
        }
        let mut matrices =
            [&entry.k_matrix, &entry.intrinsic_matrix, &entry.intrinsics].into_iter().flatten();
        let matrix = matrices.find_map(Self::by_matrix).transpose()?;
        let angles = [&entry.x_fov, &entry.y_fov].map(|fov| number_in(fov).map(f64::to_radians));
        Ok(usual.or(Self { angles, ..matrix.unwrap_or_default() }))
    }

    /// From 3×3 or 4×4, as rows or in one list. `None` if it is no such matrix.
    fn by_matrix(matrix: &Value) -> Option<Result<Self, String>> {
        let rows = matrix.as_array().into_iter().flatten();
        let entries =
            rows.flat_map(|row| row.as_array().map_or(std::slice::from_ref(row), Vec::as_slice));
        let numbers = Vec::from_iter(entries.map(|entry| entry.as_f64().unwrap_or(f64::NAN)));
        let side = [3, 4].into_iter().find(|side| side * side == numbers.len())?;
        let at = |row: usize, column: usize| numbers[row * side + column];
        // A matrix that was factored out of a projection has a little noise.
        let is_zero = |number: f64| number.abs() < 1e-4 * at(0, 0).abs().max(1.0);
        let is_pinhole = [at(0, 1), at(1, 0), at(2, 0), at(2, 1)].into_iter().all(is_zero);
        if !is_pinhole || (at(2, 2) - 1.0).abs() > 1e-6 {
            let cause = "its matrix of intrinsics is not [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]";
            return Some(Err(cause.into()));
        }
        if [at(0, 2), at(1, 2)].iter().all(|centre| NORMALISED_CENTRES.contains(centre)) {
            let cause =
                "its matrix of intrinsics is normalised; multiply it by the width and the height";
            return Some(Err(cause.into()));
        }
        let focal = [at(0, 0), at(1, 1)].map(Some);
        Some(Ok(Self { focal, centre: [at(0, 2), at(1, 2)].map(Some), angles: [None; 2] }))
    }

    fn or(self, other: Self) -> Self {
        let either = |a: [Option<f64>; 2], b: [Option<f64>; 2]| [a[0].or(b[0]), a[1].or(b[1])];
        Self {
            focal: either(self.focal, other.focal),
            centre: either(self.centre, other.centre),
            angles: either(self.angles, other.angles),
        }
    }

    /// A frame's keys win over its file's. A frame's angle wins over the file's focal length too.
    fn over(self, mut file: Self) -> Self {
        if self.angles[0].is_some() {
            file.focal = [None; 2];
        }
        self.or(file)
    }
}

fn distortion(frame: &Entry, file: &Entry, config: &SceneConfig) -> Result<Distortion, String> {
    if frame.latlong.or(file.latlong) == Some(true) || frame.ftheta_p0.or(file.ftheta_p0).is_some()
    {
        return Err(
            "its lens is a panorama or f-theta one, which no pinhole camera describes".into()
        );
    }
    let model = match frame.is_fisheye.or(file.is_fisheye) {
        Some(true) => "OPENCV_FISHEYE",
        _ => frame.camera_model.as_deref().or(file.camera_model.as_deref()).unwrap_or("OPENCV"),
    };
    let of_frame = coefficients(frame);
    let of_file = coefficients(file);
    let [k1, k2, k3, k4, p1, p2, k5, k6] =
        std::array::from_fn(|index| of_frame[index].or(of_file[index]).unwrap_or(0.0));
    let polynomial =
        Distortion { radial: [k1, k2, k3, k4], tangential: [p1, p2], ..Distortion::default() };
    Model::named(model)?.to_undo(config.undistort, |family| match family {
        Family::Opencv => Some(polynomial),
        Family::Fisheye => Some(Distortion { projection: Projection::Fisheye, ..polynomial }),
        Family::Rational => Some(family.of_parameters(&[k1, k2, p1, p2, k3, k4, k5, k6])),
        Family::ThinPrism | Family::Fov | Family::Division | Family::Unified => None,
    })
}

/// k1, k2, k3, k4, p1, p2, k5, k6.
fn coefficients(entry: &Entry) -> [Option<f64>; 8] {
    let own = [entry.k1, entry.k2, entry.k3, entry.k4, entry.p1, entry.p2];
    std::array::from_fn(|index| match index {
        6 => number_in(&entry.k5),
        7 => number_in(&entry.k6),
        _ => plain(own[index].or(entry.distortion_params.map(|six| six[index]))),
    })
}

fn plain(number: Option<Number>) -> Option<f64> {
    number.map(|Number(number)| number)
}

fn both(names: &str, pair: [Option<f64>; 2]) -> Result<Option<[f64; 2]>, String> {
    match pair {
        [Some(first), Some(second)] => Ok(Some([first, second])),
        [None, None] => Ok(None),
        _ => Err(format!("it has only one of {names}")),
    }
}
