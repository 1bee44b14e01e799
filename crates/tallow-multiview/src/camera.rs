//! A camera as its file states it. Coordinates are (x, y), and a pixel's centre is at +0.5.

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Camera {
    /// The image size that the other numbers are for. If not stated, that of the image.
    pub(crate) size: Option<[f64; 2]>,
    pub(crate) focal: Focal,
    /// If not stated, the middle of the image.
    pub(crate) centre: Option<[f64; 2]>,
    pub(crate) distortion: Distortion,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Focal {
    Pixels([f64; 2]),
    /// The field of view in radians: across, and if it is stated, down.
    Angles(f64, Option<f64>),
}

/// OpenCV's radial and tangential model.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Distortion {
    pub(crate) radial: [f64; 4],
    pub(crate) tangential: [f64; 2],
}

impl Distortion {
    /// Where the lens puts a point of the plane z = 1.
    pub(crate) fn apply(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let ([p1, p2], r2) = (self.tangential, x * x + y * y);
        let scale = 1.0 + self.radial.iter().rev().fold(0.0, |sum, k| (sum + k) * r2);
        [
            x * scale + 2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x),
            y * scale + p1 * (r2 + 2.0 * y * y) + 2.0 * p2 * x * y,
        ]
    }

    /// The point that the lens puts at `seen`, unless the iteration finds none.
    pub(crate) fn undo(&self, seen: [f64; 2]) -> Option<[f64; 2]> {
        let mut point = seen;
        for _ in 0..50 {
            let bent = self.apply(point);
            let miss = [0, 1].map(|axis| seen[axis] - bent[axis]);
            if miss[0].hypot(miss[1]) < 1e-7 {
                return Some(point);
            }
            point = [0, 1].map(|axis| point[axis] + miss[axis]);
        }
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pinhole {
    pub(crate) focal: [f64; 2],
    pub(crate) centre: [f64; 2],
}

impl Camera {
    pub(crate) fn checked(self) -> Result<Self, String> {
        let focal = match self.focal {
            Focal::Pixels(focal) => focal,
            Focal::Angles(x, y) => {
                [x, y.unwrap_or(x)].map(|angle| angle.min(std::f64::consts::PI - angle))
            }
        };
        let Distortion { radial, tangential } = self.distortion;
        let positive = focal.into_iter().chain(self.size.into_iter().flatten());
        let any = self.centre.into_iter().flatten().chain(radial).chain(tangential);
        if positive.clone().all(|x| x > 0.0) && positive.chain(any).all(f64::is_finite) {
            return Ok(self);
        }
        Err("the camera's numbers must be finite, its size and focal length above 0, and its angle below π".into())
    }

    /// The camera of an image of `size`, which may be a scaled copy of the one that was calibrated.
    pub(crate) fn for_image(&self, size: [f64; 2]) -> Result<Pinhole, String> {
        let ([width, height], stated @ [stated_width, stated_height]) =
            (size, self.size.unwrap_or(size));
        // Each side of the smaller of the two may have been rounded by a pixel.
        if (width * stated_height - height * stated_width).abs()
            > (width + height).max(stated_width + stated_height)
        {
            return Err(format!(
                "the image is {width}×{height}, which has another aspect than its camera's {stated_width}×{stated_height}"
            ));
        }
        let of_angle = |side: f64, angle: f64| side / 2.0 / (angle / 2.0).tan();
        let focal = match self.focal {
            Focal::Pixels(focal) => focal,
            Focal::Angles(x, None) => [of_angle(stated_width, x); 2],
            Focal::Angles(x, Some(y)) => [of_angle(stated_width, x), of_angle(stated_height, y)],
        };
        let rescaled = |pair: [f64; 2]| [0, 1].map(|axis| pair[axis] * size[axis] / stated[axis]);
        Ok(Pinhole {
            focal: rescaled(focal),
            centre: rescaled(self.centre.unwrap_or(stated.map(|side| side / 2.0))),
        })
    }
}

/// One of COLMAP's camera models.
pub(crate) struct Model {
    pub(crate) name: &'static str,
    /// Its parameters: one or two focal lengths, the centre, and this many of the lens.
    pub(crate) focals: usize,
    pub(crate) lens_parameters: usize,
    /// Whether those are a leading part of k1, k2, p1, p2.
    can_undo: bool,
}

/// A place here is the model's id in COLMAP's binary files.
pub(crate) const MODELS: [Model; 12] = {
    const fn model(
        name: &'static str,
        focals: usize,
        lens_parameters: usize,
        can_undo: bool,
    ) -> Model {
        Model { name, focals, lens_parameters, can_undo }
    }
    [
        model("SIMPLE_PINHOLE", 1, 0, true),
        model("PINHOLE", 2, 0, true),
        model("SIMPLE_RADIAL", 1, 1, true),
        model("RADIAL", 1, 2, true),
        model("OPENCV", 2, 4, true),
        model("OPENCV_FISHEYE", 2, 4, false),
        model("FULL_OPENCV", 2, 8, false),
        model("FOV", 2, 1, false),
        model("SIMPLE_RADIAL_FISHEYE", 1, 1, false),
        model("RADIAL_FISHEYE", 1, 2, false),
        model("THIN_PRISM_FISHEYE", 2, 8, false),
        model("RAD_TAN_THIN_PRISM_FISHEYE", 2, 12, false),
    ]
};

impl Model {
    pub(crate) fn named(name: &str) -> Result<&'static Self, String> {
        MODELS
            .iter()
            .find(|model| model.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("the camera model {name} is not supported"))
    }

    /// The distortion to undo, if any is to be.
    pub(crate) fn to_undo(
        &self,
        stated: Distortion,
        undistort: bool,
    ) -> Result<Distortion, String> {
        match (undistort, self.can_undo) {
            (false, _) => Ok(Distortion::default()),
            (true, true) => Ok(stated),
            (true, false) => Err(format!(
                "the camera model {} cannot be undone; undistort the images first, or turn `undistort` off",
                self.name
            )),
        }
    }
}
