use ndarray::{Array3, s};

use crate::SceneBatch;

/// The frame around each view, in pixels.
const BORDER: usize = 3;
const INPUT_COLOUR: [u8; 3] = [0, 114, 178];
const TARGET_COLOUR: [u8; 3] = [230, 159, 0];

impl SceneBatch {
    /// A PNG of what the model sees, pixel for pixel: a row for each real scene, with its inputs
    /// framed in blue and then its targets in orange.
    pub fn contact_sheet(&self) -> Vec<u8> {
        let (_, inputs, _, height, width) = self.inputs.images.dim();
        let (tile_height, tile_width) = (height + 2 * BORDER, width + 2 * BORDER);
        let (sheet_height, sheet_width) = (
            (self.real_rows * tile_height).max(1),
            (inputs + self.targets.frames.ncols()) * tile_width,
        );
        let colour = |x: usize| if x < inputs * tile_width { INPUT_COLOUR } else { TARGET_COLOUR };
        let mut sheet = Array3::from_shape_fn((sheet_height, sheet_width, 3), |(_, x, channel)| {
            colour(x)[channel]
        });
        for (row, (inputs, targets)) in self
            .inputs
            .images
            .outer_iter()
            .zip(self.targets.images.outer_iter())
            .take(self.real_rows)
            .enumerate()
        {
            for (column, image) in inputs.outer_iter().chain(targets.outer_iter()).enumerate() {
                let (top, left) = (row * tile_height + BORDER, column * tile_width + BORDER);
                sheet
                    .slice_mut(s![top..top + height, left..left + width, ..])
                    .assign(&image.permuted_axes([1, 2, 0]));
            }
        }

        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, sheet_width as u32, sheet_height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let written = encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(sheet.as_slice().unwrap_or_default()));
        written.expect("the size is not zero, and memory takes any write");
        png
    }
}
