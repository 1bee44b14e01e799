//! Lens distortion, and COLMAP's names for its models.

use crate::SceneConfig;

/// Bends a point of the plane z = 1: first by the projection, then as OpenCV's polynomials do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Distortion {
    pub(crate) projection: Projection,
    /// Of r², r⁴, r⁶ and r⁸.
    pub(crate) radial: [f64; 4],
    /// Of r², r⁴ and r⁶, in the rational model's divisor.
    pub(crate) divisor: [f64; 3],
    pub(crate) tangential: [f64; 2],
    pub(crate) prism: [f64; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Projection {
    #[default]
    Perspective,
    /// The distance from the centre is the ray's angle.
    Fisheye,
    /// Devernay and Faugeras's model, with its angle ω.
    Fov(f64),
}

impl Projection {
    fn apply(self, point: [f64; 2]) -> [f64; 2] {
        let radius = || (point[0] * point[0] + point[1] * point[1]).sqrt().max(1e-12);
        let scale = match self {
            Self::Perspective | Self::Fov(0.0) => return point,
            Self::Fisheye => radius().atan() / radius(),
            Self::Fov(omega) => (2.0 * radius() * (omega / 2.0).tan()).atan() / (omega * radius()),
        };
        point.map(|part| part * scale)
    }
}

impl Distortion {
    /// Where the lens puts a point of the plane z = 1.
    pub(crate) fn apply(&self, point: [f64; 2]) -> [f64; 2] {
        let [x, y] = self.projection.apply(point);
        let [p1, p2] = self.tangential;
        let r2 = x * x + y * y;
        let polynomial =
            |terms: &[f64]| 1.0 + terms.iter().rev().fold(0.0, |sum, k| (sum + k) * r2);
        let scale = polynomial(&self.radial) / polynomial(&self.divisor);
        [
            x * scale + 2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x) + self.prism[0] * r2,
            y * scale + p1 * (r2 + 2.0 * y * y) + 2.0 * p2 * x * y + self.prism[1] * r2,
        ]
    }

    /// The point that the lens puts at `seen`, unless the iteration finds none.
    pub(crate) fn undo(&self, seen: [f64; 2]) -> Option<[f64; 2]> {
        let mut point = seen;
        for _ in 0..200 {
            let bent = self.apply(point);
            let miss = [0, 1].map(|axis| seen[axis] - bent[axis]);
            if miss[0].hypot(miss[1]) < 1e-7 {
                return Some(point);
            }
            point = [0, 1].map(|axis| point[axis] + miss[axis]);
        }
        None
    }

    pub(crate) fn is_finite(&self) -> bool {
        let omega = if let Projection::Fov(omega) = self.projection { omega } else { 0.0 };
        let terms = [&self.radial[..], &self.divisor, &self.tangential, &self.prism, &[omega]];
        terms.into_iter().flatten().all(|term| term.is_finite())
    }
}

/// One of COLMAP's camera models.
pub(crate) struct Model {
    pub(crate) name: &'static str,
    /// Its parameters: one or two focal lengths, the centre, and this many of the lens.
    pub(crate) focals: usize,
    pub(crate) lens_parameters: usize,
    /// What the lens's parameters mean. `None` if it cannot be undone.
    pub(crate) family: Option<Family>,
}

/// Each takes a leading part of the parameters that are listed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    /// k1, k2, p1, p2.
    Opencv,
    /// k1, k2, p1, p2, k3, k4, k5, k6.
    Rational,
    /// k1, k2, k3, k4.
    Fisheye,
    /// k1, k2, p1, p2, k3, k4, sx1, sy1.
    ThinPrism,
    /// ω.
    Fov,
}

/// A place here is the model's id in COLMAP's binary files.
pub(crate) const MODELS: [Model; 12] = {
    const fn model(name: &'static str, focals: usize, lens: usize, family: Family) -> Model {
        Model { name, focals, lens_parameters: lens, family: Some(family) }
    }
    [
        model("SIMPLE_PINHOLE", 1, 0, Family::Opencv),
        model("PINHOLE", 2, 0, Family::Opencv),
        model("SIMPLE_RADIAL", 1, 1, Family::Opencv),
        model("RADIAL", 1, 2, Family::Opencv),
        model("OPENCV", 2, 4, Family::Opencv),
        model("OPENCV_FISHEYE", 2, 4, Family::Fisheye),
        model("FULL_OPENCV", 2, 8, Family::Rational),
        model("FOV", 2, 1, Family::Fov),
        model("SIMPLE_RADIAL_FISHEYE", 1, 1, Family::Fisheye),
        model("RADIAL_FISHEYE", 1, 2, Family::Fisheye),
        model("THIN_PRISM_FISHEYE", 2, 8, Family::ThinPrism),
        Model { name: "RAD_TAN_THIN_PRISM_FISHEYE", focals: 2, lens_parameters: 12, family: None },
    ]
};

impl Family {
    /// From the lens's parameters in COLMAP's order.
    pub(crate) fn of_parameters(self, parameters: &[f64]) -> Distortion {
        let at = |place: usize| parameters.get(place).copied().unwrap_or(0.0);
        let none = Distortion::default();
        let tangential = [2, 3].map(at);
        match self {
            Self::Opencv | Self::Rational => {
                let radial = [at(0), at(1), at(4), 0.0];
                Distortion { radial, divisor: [5, 6, 7].map(at), tangential, ..none }
            }
            Self::Fisheye => {
                Distortion { projection: Projection::Fisheye, radial: [0, 1, 2, 3].map(at), ..none }
            }
            Self::ThinPrism => Distortion {
                projection: Projection::Fisheye,
                radial: [0, 1, 4, 5].map(at),
                tangential,
                prism: [6, 7].map(at),
                ..none
            },
            Self::Fov => Distortion { projection: Projection::Fov(at(0)), ..none },
        }
    }
}

impl Model {
    pub(crate) fn named(name: &str) -> Result<&'static Self, String> {
        MODELS
            .iter()
            .find(|model| model.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("the camera model {name} is not supported"))
    }

    /// The distortion to undo. `stated` gives the file's, if the file can state one of that family.
    pub(crate) fn to_undo(
        &self,
        config: &SceneConfig,
        stated: impl FnOnce(Family) -> Option<Distortion>,
    ) -> Result<Distortion, String> {
        if !config.undistort {
            return Ok(Distortion::default());
        }
        let family = self.family.filter(|&family| family == Family::Opencv || config.rules > 1);
        family.and_then(stated).ok_or_else(|| {
            format!(
                "the camera model {} cannot be undone; undistort the images first, or turn `undistort` off",
                self.name
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected points are pycolmap 4.2's.
    #[test]
    fn each_model_bends_a_point_as_colmap_does() {
        let usual = [0.1, -0.05, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07];
        for (name, parameters, expected) in [
            ("FOV", &[0.9][..], [0.6383939239, -0.3647965279]),
            ("SIMPLE_RADIAL_FISHEYE", &usual, [0.6162483797, -0.3521419312]),
            ("RADIAL_FISHEYE", &usual, [0.6100046705, -0.3485740974]),
            ("OPENCV_FISHEYE", &usual, [0.6119485749, -0.3496848999]),
            ("FULL_OPENCV", &usual, [0.7232630824, -0.3891503328]),
            ("THIN_PRISM_FISHEYE", &usual, [0.6679546395, -0.3165750703]),
        ] {
            let model = Model::named(name).unwrap();
            let lens = model.family.unwrap().of_parameters(&parameters[..model.lens_parameters]);
            let miss = |a: [f64; 2], b: [f64; 2]| (a[0] - b[0]).hypot(a[1] - b[1]);
            assert!(miss(lens.apply([0.7, -0.4]), expected) < 1e-9, "{name}");
            assert!(miss(lens.undo(expected).unwrap(), [0.7, -0.4]) < 1e-6, "{name}");
        }
    }
}
