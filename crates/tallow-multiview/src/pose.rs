//! Rigid motions.

use std::array::from_fn;

pub(crate) type Vector = [f64; 3];

/// How far from rigid a pose may be. Files round to as few as three decimals.
const TOLERANCE: f64 = 5e-3;

pub(crate) fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub(crate) fn cross(a: Vector, b: Vector) -> Vector {
    from_fn(|i| a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3])
}

/// Whether these are the numbers of a frame whose tracking was lost. ScanNet writes -inf for it, and
/// other tools NaN.
pub(crate) fn is_lost(numbers: &[f64]) -> bool {
    !numbers.iter().all(|number| number.is_finite())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pose {
    /// The rotation's columns: for a camera, its x, y and z axes in the world.
    pub(crate) axes: [Vector; 3],
    pub(crate) position: Vector,
}

impl Pose {
    pub(crate) const IDENTITY: Self =
        Self { axes: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], position: [0.0; 3] };

    /// From the rows of a 3×4 or 4×4 matrix.
    pub(crate) fn from_rows(rows: &[[f64; 4]]) -> Result<Self, String> {
        Self::affine(rows)?.rigid()
    }

    /// As [`from_rows`](Self::from_rows), but the axes may be anything until [`rigid`](Self::rigid)
    /// has looked at them.
    pub(crate) fn affine(rows: &[[f64; 4]]) -> Result<Self, String> {
        if !matches!(rows.len(), 3 | 4) {
            return Err(format!("the pose has {} rows, not 4", rows.len()));
        }
        // A batch holds f32, so the numbers must be finite as f32 too.
        if let Some(number) = rows.as_flattened().iter().find(|&&x| !(x as f32).is_finite()) {
            return Err(format!("the pose is not finite: it holds {number:e}"));
        }
        let mut last_row = rows.get(3).into_iter().flatten().zip([0.0, 0.0, 0.0, 1.0]);
        if last_row.any(|(found, wanted)| (found - wanted).abs() > TOLERANCE) {
            return Err("the pose is not rigid: its last row is not 0 0 0 1".into());
        }
        let [x, y, z, position] = from_fn(|column| from_fn(|row| rows[row][column]));
        Ok(Self { axes: [x, y, z], position })
    }

    pub(crate) fn rigid(self) -> Result<Self, String> {
        let [x, y, z] = self.axes;
        if !self.is_orthonormal() {
            return Err("the pose is not rigid: it stretches or shears".into());
        }
        if dot(cross(x, y), z) < 0.0 {
            return Err("the pose is not rigid: it mirrors".into());
        }
        if !self.position.iter().all(|&x| (x as f32).is_finite()) {
            return Err("the pose is not finite".into());
        }
        Ok(self)
    }

    fn is_orthonormal(&self) -> bool {
        let [x, y, z] = self.axes;
        let errors =
            [dot(x, x) - 1.0, dot(y, y) - 1.0, dot(z, z) - 1.0, dot(x, y), dot(y, z), dot(z, x)];
        errors.iter().all(|error| error.abs() <= TOLERANCE)
    }

    /// Removes a uniform scale, such as Blender leaves, from a camera's axes. The camera stays where it is.
    pub(crate) fn unscaled(self) -> Self {
        let scale = (self.axes.iter().map(|&axis| dot(axis, axis)).sum::<f64>() / 3.0).sqrt();
        Self { axes: self.axes.map(|axis| axis.map(|part| part / scale)), ..self }
    }

    /// From a unit quaternion, `w` first, and a translation.
    pub(crate) fn from_quaternion(
        quaternion: [f64; 4],
        [tx, ty, tz]: Vector,
    ) -> Result<Self, String> {
        let norm = quaternion.iter().map(|x| x * x).sum::<f64>().sqrt();
        if (norm - 1.0).abs() > TOLERANCE {
            return Err(format!("the pose is not rigid: its quaternion has length {norm}"));
        }
        let [w, x, y, z] = quaternion.map(|part| part / norm);
        Self::from_rows(&[
            [1.0 - 2.0 * (y * y + z * z), 2.0 * (x * y - w * z), 2.0 * (x * z + w * y), tx],
            [2.0 * (x * y + w * z), 1.0 - 2.0 * (x * x + z * z), 2.0 * (y * z - w * x), ty],
            [2.0 * (x * z - w * y), 2.0 * (y * z + w * x), 1.0 - 2.0 * (x * x + y * y), tz],
        ])
    }

    pub(crate) fn rows(&self) -> [[f64; 4]; 4] {
        let Self { axes: [x, y, z], position } = self;
        from_fn(|row| {
            if row < 3 { [x[row], y[row], z[row], position[row]] } else { [0.0, 0.0, 0.0, 1.0] }
        })
    }

    /// The exact inverse, not the transpose: far from the origin, a rotation's rounding matters.
    pub(crate) fn inverse(&self) -> Self {
        let [x, y, z] = self.axes;
        let determinant = dot(x, cross(y, z));
        let adjugate = [cross(y, z), cross(z, x), cross(x, y)];
        let rows = adjugate.map(|row| row.map(|part| part / determinant));
        Self {
            axes: from_fn(|column| rows.map(|row| row[column])),
            position: rows.map(|row| -dot(row, self.position)),
        }
    }

    /// `other`, and then this.
    pub(crate) fn after(&self, other: &Self) -> Self {
        let rotate = |vector: Vector| from_fn(|row| dot(self.axes.map(|axis| axis[row]), vector));
        let moved: Vector = rotate(other.position);
        Self {
            axes: other.axes.map(rotate),
            position: from_fn(|row| moved[row] + self.position[row]),
        }
    }

    /// A camera with OpenGL's axes (y up, z backward) as one with OpenCV's.
    pub(crate) fn with_opencv_axes(self) -> Self {
        let [x, y, z] = self.axes;
        Self { axes: [x, y.map(|part| -part), z.map(|part| -part)], ..self }
    }
}
