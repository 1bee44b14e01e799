use crate::Size;

/// The size to deliver.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fit {
    /// Scaled to cover this size, and cropped about the centre.
    Cover(Size),
    /// Uncropped, and scaled down if a side is longer than this.
    Within(usize),
}

impl Fit {
    pub(super) fn size_for(self, whole: [f64; 2]) -> [usize; 2] {
        match self {
            Self::Cover(size) => size.sides(),
            Self::Within(longest) => {
                let scale = (longest as f64 / whole[0].max(whole[1])).min(1.0);
                whole.map(|side| ((side * scale).round() as usize).max(1))
            }
        }
    }
}
