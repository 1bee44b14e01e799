//! Two views of one point.

use std::array::from_fn;

use tallow_multiview::View;

pub(super) type Vector = [f64; 3];
pub(super) type Pixel = [f64; 2];

pub(super) fn dot(a: Vector, b: Vector) -> f64 {
    a.into_iter().zip(b).map(|(a, b)| a * b).sum()
}

fn cross([ax, ay, az]: Vector, [bx, by, bz]: Vector) -> Vector {
    [ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx]
}

pub(super) fn distance([ax, ay]: Pixel, [bx, by]: Pixel) -> f64 {
    (ax - bx).hypot(ay - by)
}

/// Camera to world.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pose {
    /// Row-major.
    pub(super) rotation: [Vector; 3],
    pub(super) position: Vector,
}

impl Pose {
    pub(super) fn of(c2w: &[[f64; 4]; 4]) -> Self {
        Self {
            rotation: from_fn(|row| from_fn(|column| c2w[row][column])),
            position: from_fn(|row| c2w[row][3]),
        }
    }

    pub(super) fn transposed(self) -> Self {
        Self { rotation: from_fn(|row| self.rotation.map(|line| line[row])), ..self }
    }

    pub(super) fn inverted(self) -> Self {
        let back = self.transposed();
        Self { position: back.rotate(self.position).map(|x| -x), ..back }
    }

    /// From OpenCV's camera axes to OpenGL's, or back.
    pub(super) fn with_other_axes(self) -> Self {
        Self { rotation: self.rotation.map(|[x, y, z]| [x, -y, -z]), ..self }
    }

    /// 3 for the same orientation, and less the further they are turned apart.
    pub(super) fn alignment(&self, other: &Self) -> f64 {
        self.rotation.into_iter().zip(other.rotation).map(|(a, b)| dot(a, b)).sum()
    }

    fn rotate(&self, vector: Vector) -> Vector {
        self.rotation.map(|row| dot(row, vector))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Camera {
    pub(super) pose: Pose,
    focal: [f64; 2],
    centre: Pixel,
}

impl Camera {
    pub(super) fn of(view: &View) -> Self {
        let [fx, fy, cx, cy] = view.intrinsics;
        Self { pose: Pose::of(&view.c2w), focal: [fx, fy], centre: [cx, cy] }
    }

    /// The pixel of a point on the camera's plane z = 1.
    pub(super) fn pixel(&self, ray: [f64; 2]) -> Pixel {
        from_fn(|axis| ray[axis] * self.focal[axis] + self.centre[axis])
    }

    fn ray(&self, pixel: Pixel) -> Vector {
        let [x, y] = from_fn(|axis| (pixel[axis] - self.centre[axis]) / self.focal[axis]);
        [x, y, 1.0]
    }
}

/// The ray through a pixel of one view, as another view sees it.
pub(super) struct Epipolar<'a> {
    seen_by: &'a Camera,
    origin: Vector,
    direction: Vector,
}

impl<'a> Epipolar<'a> {
    pub(super) fn new(from: &Camera, pixel: Pixel, seen_by: &'a Camera) -> Self {
        let into_camera = seen_by.pose.transposed();
        let offset = from_fn(|axis| from.pose.position[axis] - seen_by.pose.position[axis]);
        let direction = into_camera.rotate(from.pose.rotate(from.ray(pixel)));
        Self { seen_by, origin: into_camera.rotate(offset), direction }
    }

    /// The signed distance from the ray's line, in pixels. NaN if the cameras stand in one place.
    fn off_line(&self, pixel: Pixel) -> f64 {
        let normal = cross(self.origin, self.direction);
        let [fx, fy] = self.seen_by.focal;
        dot(normal, self.seen_by.ray(pixel)) / (normal[0] / fx).hypot(normal[1] / fy)
    }

    /// How far `pixel` is from where the point could be seen. The line alone would allow a point
    /// behind the cameras, and so miss a camera that moves the wrong way.
    pub(super) fn error(&self, pixel: Pixel) -> f64 {
        let ray = self.seen_by.ray(pixel);
        let normal = cross(self.origin, self.direction);
        let is_in_front = dot(cross(ray, self.direction), normal) > 0.0
            && dot(cross(self.origin, ray), normal) > 0.0;
        if is_in_front {
            return self.off_line(pixel).abs();
        }
        match self.direction {
            [x, y, z] if z > 0.0 => distance(self.seen_by.pixel([x / z, y / z]), pixel),
            _ => f64::INFINITY,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(x: f64) -> Camera {
        let rotation = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
        Camera {
            pose: Pose { rotation, position: [x, 0.0, 0.0] },
            focal: [100.0; 2],
            centre: [50.0; 2],
        }
    }

    /// A step of 1 to the right moves a point at depth 5 by 20 pixels to the left.
    #[test]
    fn a_point_must_be_on_its_line_and_in_front() {
        let error = |x, pixel| Epipolar::new(&at(0.0), [60.0, 40.0], &at(x)).error(pixel);
        for (x, pixel, expected) in [
            (1.0, [40.0, 40.0], 0.0),
            (1.0, [40.0, 43.0], 3.0),
            (-1.0, [40.0, 40.0], 20.0),
            (0.0, [63.0, 44.0], 5.0),
        ] {
            assert!((error(x, pixel) - expected).abs() < 1e-9, "{x} {pixel:?}");
        }
    }
}
