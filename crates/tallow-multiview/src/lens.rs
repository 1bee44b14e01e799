//! Lens distortion, and COLMAP's names for its models.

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
    /// Fitzgibbon's division model, with its k: the point seen at radius r has its ray at r / (1 + k r²).
    Division(f64),
    /// Khomutenko's enhanced unified camera model.
    Unified { alpha: f64, beta: f64 },
}

impl Projection {
    /// Gives NaN for a ray that the lens does not image.
    fn apply(self, point: [f64; 2]) -> [f64; 2] {
        let r2 = point[0] * point[0] + point[1] * point[1];
        let scale = match self {
            Self::Perspective | Self::Fov(0.0) => return point,
            Self::Fisheye => {
                let radius = r2.sqrt().max(1e-12);
                radius.atan() / radius
            }
            Self::Fov(omega) => {
                let radius = r2.sqrt().max(1e-12);
                (2.0 * radius * (omega / 2.0).tan()).atan() / (omega * radius)
            }
            Self::Division(k) => 2.0 / (1.0 + (1.0 - 4.0 * k * r2).sqrt()),
            Self::Unified { alpha, beta } => 1.0 / (alpha * (beta * r2 + 1.0).sqrt() + 1.0 - alpha),
        };
        point.map(|part| part * scale)
    }

    fn is_finite(self) -> bool {
        match self {
            Self::Perspective | Self::Fisheye => true,
            Self::Fov(parameter) | Self::Division(parameter) => parameter.is_finite(),
            Self::Unified { alpha, beta } => alpha.is_finite() && beta.is_finite(),
        }
    }
}

/// 1 + k₁ r² + k₂ r⁴ + …
fn polynomial(terms: &[f64], r2: f64) -> f64 {
    1.0 + terms.iter().rev().fold(0.0, |sum, k| (sum + k) * r2)
}

impl Distortion {
    /// Where the lens puts a point of the plane z = 1.
    pub(crate) fn apply(&self, point: [f64; 2]) -> [f64; 2] {
        let [x, y] = self.projection.apply(point);
        let [p1, p2] = self.tangential;
        let r2 = x * x + y * y;
        let scale = polynomial(&self.radial, r2) / polynomial(&self.divisor, r2);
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
        let terms = [&self.radial[..], &self.divisor, &self.tangential, &self.prism];
        self.projection.is_finite() && terms.into_iter().flatten().all(|term| term.is_finite())
    }
}

/// One of COLMAP's camera models.
pub(crate) struct Model {
    pub(crate) name: &'static str,
    /// Its parameters begin with this many focal lengths and the centre. A panorama has no focal
    /// length, and its size in place of the centre.
    pub(crate) focals: usize,
    /// How many parameters follow the centre.
    pub(crate) lens_parameters: usize,
    /// What the lens's parameters mean. `None` if it cannot be undone.
    pub(crate) family: Option<Family>,
}

/// What a lens's parameters are, in order. A model may have only the first few.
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
    /// k.
    Division,
    /// α, β.
    Unified,
}

/// A model's index here is its id in COLMAP's binary files.
pub(crate) const MODELS: [Model; 18] = {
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
        model("SIMPLE_DIVISION", 1, 1, Family::Division),
        model("DIVISION", 2, 1, Family::Division),
        model("SIMPLE_FISHEYE", 1, 0, Family::Fisheye),
        model("FISHEYE", 2, 0, Family::Fisheye),
        model("EUCM", 2, 2, Family::Unified),
        Model { name: "EQUIRECTANGULAR", focals: 0, lens_parameters: 0, family: None },
    ]
};

impl Family {
    /// From the lens's parameters in COLMAP's order.
    pub(crate) fn of_parameters(self, parameters: &[f64]) -> Distortion {
        let at = |index: usize| parameters.get(index).copied().unwrap_or(0.0);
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
            Self::Division if at(0) == 0.0 => none,
            Self::Division => Distortion { projection: Projection::Division(at(0)), ..none },
            Self::Unified => {
                Distortion { projection: Projection::Unified { alpha: at(0), beta: at(1) }, ..none }
            }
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

    pub(crate) fn parameters(&self) -> usize {
        self.focals + 2 + self.lens_parameters
    }

    /// The distortion to undo. `stated` gives the file's, if the file can state one of that family.
    /// A panorama is an error even without `undistort`, since it has no intrinsics to deliver.
    pub(crate) fn to_undo(
        &self,
        undistort: bool,
        stated: impl FnOnce(Family) -> Option<Distortion>,
    ) -> Result<Distortion, String> {
        if self.focals == 0 {
            return Err(format!(
                "the camera model {} is not supported: it is a panorama, which no pinhole camera describes; cut the images into perspective views first",
                self.name
            ));
        }
        if !undistort {
            return Ok(Distortion::default());
        }
        self.family.and_then(stated).ok_or_else(|| {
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
            ("SIMPLE_DIVISION", &[-0.2], [0.6269921554, -0.3582812317]),
            ("DIVISION", &usual, [0.7525940870, -0.4300537640]),
            ("SIMPLE_FISHEYE", &[], [0.5891252287, -0.3366429878]),
            ("FISHEYE", &[], [0.5891252287, -0.3366429878]),
            ("EUCM", &[0.6, 1.1], [0.5903446346, -0.3373397912]),
        ] {
            let model = Model::named(name).unwrap();
            let lens = model.family.unwrap().of_parameters(&parameters[..model.lens_parameters]);
            let miss = |a: [f64; 2], b: [f64; 2]| (a[0] - b[0]).hypot(a[1] - b[1]);
            assert!(miss(lens.apply([0.7, -0.4]), expected) < 1e-9, "{name}");
            assert!(miss(lens.undo(expected).unwrap(), [0.7, -0.4]) < 1e-6, "{name}");
        }
    }
}
