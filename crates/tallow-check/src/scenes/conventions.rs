//! The ways in which a camera file's poses are commonly wrong.

use tallow_multiview::Layout;

use super::geometry::Pose;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Matrix {
    AsStated,
    Inverted,
    /// The rotation is transposed, with the camera's position kept.
    Transposed,
    /// The rotation is transposed, with the translation of world to camera kept.
    TransposedInverse,
}

/// A way to read a file's poses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Convention {
    matrix: Matrix,
    has_other_axes: bool,
}

impl Convention {
    pub(super) const STATED: Self = Self { matrix: Matrix::AsStated, has_other_axes: false };

    /// Every convention but the stated one, the simplest first.
    pub(super) fn others() -> impl Iterator<Item = Self> {
        let mut others = vec![Self { has_other_axes: true, ..Self::STATED }];
        for has_other_axes in [false, true] {
            for matrix in [Matrix::Inverted, Matrix::Transposed, Matrix::TransposedInverse] {
                others.push(Self { matrix, has_other_axes });
            }
        }
        others.into_iter()
    }

    /// What a pose that the loader gave really is, if its file follows this convention.
    pub(super) fn corrected(self, loaded: Pose, layout: Layout) -> Pose {
        let flip = |pose: Pose, flips| if flips { pose.with_other_axes() } else { pose };
        let in_file = flip(loaded, has_opengl_axes(layout));
        let corrected = match self.matrix {
            Matrix::AsStated => in_file,
            Matrix::Inverted => in_file.inverted(),
            Matrix::Transposed => in_file.transposed(),
            Matrix::TransposedInverse => in_file.inverted().transposed().inverted(),
        };
        flip(corrected, has_opengl_axes(layout) != self.has_other_axes)
    }

    /// Completes "the poses are …", and then says what to do.
    pub(super) fn describe(self, layout: Layout) -> (String, String) {
        let is_opengl = has_opengl_axes(layout);
        let matrix = match self.matrix {
            Matrix::AsStated => None,
            Matrix::Inverted if is_opengl => {
                Some(("inverted (world to camera)", "invert each matrix"))
            }
            Matrix::Inverted => Some(("inverted (camera to world)", "invert each matrix")),
            Matrix::Transposed => {
                Some(("transposed", "transpose each rotation, keeping the camera's position"))
            }
            Matrix::TransposedInverse => Some((
                "transposed",
                "transpose each rotation, keeping the translation of world to camera",
            )),
        };
        let axes = if is_opengl {
            "in OpenCV's axes, not OpenGL's"
        } else {
            "in OpenGL's axes, not OpenCV's"
        };
        let axes = self.has_other_axes.then_some((axes, "negate each camera's y and z axes"));
        let (faults, remedies): (Vec<_>, Vec<_>) = matrix.into_iter().chain(axes).unzip();
        (faults.join(" and "), remedies.join(", then "))
    }
}

fn has_opengl_axes(layout: Layout) -> bool {
    matches!(layout, Layout::Transforms | Layout::Blender)
}
