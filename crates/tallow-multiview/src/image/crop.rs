use ndarray::Array2;

use crate::camera::Pinhole;

/// A rectangle of an image, in its pixels or fractions of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Region {
    pub(super) corner: [f64; 2],
    pub(super) size: [f64; 2],
}

impl Region {
    pub(super) fn whole(size: [usize; 2]) -> Self {
        Self { corner: [0.0; 2], size: size.map(|side| side as f64) }
    }
}

/// The part of an image that fills a size. It is fractional, so that one scale serves both axes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crop {
    pub(crate) region: Region,
    scale: f64,
    size: [usize; 2],
}

impl Crop {
    /// The largest that fits in `whole`, made `zoom` times smaller. `position` is where it lies in the
    /// room that is left, from 0 to 1.
    pub(crate) fn new(whole: [f64; 2], size: [usize; 2], zoom: f64, position: [f64; 2]) -> Self {
        let scale = zoom * (size[0] as f64 / whole[0]).max(size[1] as f64 / whole[1]);
        let covered = [0, 1].map(|axis| (size[axis] as f64 / scale).min(whole[axis]));
        let corner = [0, 1].map(|axis| (whole[axis] - covered[axis]) * position[axis]);
        Self { region: Region { corner, size: covered }, scale, size }
    }

    /// The result's camera, from the whole image's.
    pub(crate) fn camera(&self, whole: Pinhole) -> Pinhole {
        Pinhole {
            focal: whole.focal.map(|focal| focal * self.scale),
            centre: [0, 1].map(|axis| (whole.centre[axis] - self.region.corner[axis]) * self.scale),
        }
    }

    /// Crops a map of the whole image's size, and blends no two values.
    pub(crate) fn nearest<T: Copy>(&self, map: &Array2<T>) -> Array2<T> {
        self.nearest_within(map, [map.ncols() as f64, map.nrows() as f64])
    }

    /// Likewise for a map of any size that covers an image of size `whole`.
    pub(super) fn nearest_within<T: Copy>(&self, map: &Array2<T>, whole: [f64; 2]) -> Array2<T> {
        let sources = |axis: usize, side: usize| {
            let centres = (0..self.size[axis]).map(|pixel| (pixel as f64 + 0.5) / self.scale);
            let shares = centres.map(|centre| (self.region.corner[axis] + centre) / whole[axis]);
            Vec::from_iter(shares.map(|share| pixel_at(share, side)))
        };
        let columns = sources(0, map.ncols());
        let rows = sources(1, map.nrows());
        Array2::from_shape_fn((rows.len(), columns.len()), |(y, x)| map[(rows[y], columns[x])])
    }
}

/// The pixel that lies at this share of a side. A share on the border of two pixels gives the
/// second, even if it was rounded down a little.
pub(super) fn pixel_at(share: f64, side: usize) -> usize {
    ((share * side as f64 + 1e-7) as usize).min(side - 1)
}
