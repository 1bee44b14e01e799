use ndarray::{Array3, Array4, ArrayView2, Axis, s};

use crate::{SceneBatch, Views};

/// The frame around each view, in pixels.
const BORDER: usize = 3;
const INPUT_COLOUR: [u8; 3] = [0, 114, 178];
const TARGET_COLOUR: [u8; 3] = [230, 159, 0];
/// From near to far. Each is darker than the one before, and none is black.
const DEPTH_COLOURS: [[f32; 3]; 4] =
    [[255.0, 240.0, 110.0], [70.0, 190.0, 120.0], [45.0, 110.0, 150.0], [70.0, 30.0, 120.0]];

/// RGB: (height, width, 3).
type Tile = Array3<u8>;

impl SceneBatch {
    /// A PNG of what the model sees, pixel for pixel: a row for each real scene, with its inputs
    /// framed in blue and then its targets in orange.
    ///
    /// Below that row come the scene's depth maps, from yellow (nearest) to violet and black where
    /// unknown, and its masks, white where kept.
    pub fn contact_sheet(&self) -> Vec<u8> {
        let (_, inputs, _, height, width) = self.inputs.images.dim();
        let rows: Vec<_> = (0..self.real_rows).flat_map(|row| self.tiles(row)).collect();
        let tile_height = height + 2 * BORDER;
        let tile_width = width + 2 * BORDER;
        let columns = inputs + self.targets.frames.ncols();
        let shape = ((rows.len() * tile_height).max(1), columns * tile_width, 3);
        let colour = |x: usize| if x < inputs * tile_width { INPUT_COLOUR } else { TARGET_COLOUR };
        let mut sheet = Array3::from_shape_fn(shape, |(_, x, channel)| colour(x)[channel]);
        for (row, tiles) in rows.iter().enumerate() {
            for (column, tile) in tiles.iter().enumerate() {
                let top = row * tile_height + BORDER;
                let left = column * tile_width + BORDER;
                sheet.slice_mut(s![top..top + height, left..left + width, ..]).assign(tile);
            }
        }
        png_of(&sheet)
    }

    /// One scene's rows of the sheet.
    fn tiles(&self, row: usize) -> Vec<Vec<Tile>> {
        let both = [&self.inputs, &self.targets];
        let images = both.map(|views| views.images.index_axis(Axis(0), row));
        let images = images.iter().flat_map(|images| images.outer_iter());
        let images = images.map(|image| image.permuted_axes([1, 2, 0]).to_owned()).collect();

        let depths = maps_of(both, row, |views| &views.depth);
        let known = depths.iter().flatten().copied().filter(|&depth| depth > 0.0);
        let nearest = known.clone().fold(f32::INFINITY, f32::min);
        let farthest = known.fold(0.0, f32::max);
        let depths = depths.iter().map(|map| tile(map, |z| depth_colour(z, nearest, farthest)));

        let masks = maps_of(both, row, |views| &views.masks);
        let masks = masks.iter().map(|map| tile(map, |kept| [kept.saturating_mul(255); 3]));
        let mut rows: Vec<Vec<_>> = vec![images, depths.collect(), masks.collect()];
        rows.retain(|tiles| !tiles.is_empty());
        rows
    }
}

fn maps_of<T>(
    both: [&Views; 2],
    row: usize,
    maps: fn(&Views) -> &Option<Array4<T>>,
) -> Vec<ArrayView2<'_, T>> {
    let of_row = both.into_iter().flat_map(maps).map(|maps| maps.index_axis(Axis(0), row));
    of_row.flat_map(|maps| maps.into_outer_iter()).collect()
}

fn tile<T: Copy>(map: &ArrayView2<'_, T>, colour: impl Fn(T) -> [u8; 3]) -> Tile {
    Array3::from_shape_fn((map.nrows(), map.ncols(), 3), |(y, x, channel)| {
        colour(map[(y, x)])[channel]
    })
}

/// On a logarithmic scale, so that a far wall leaves room for what is near.
fn depth_colour(depth: f32, nearest: f32, farthest: f32) -> [u8; 3] {
    if depth <= 0.0 {
        return [0; 3];
    }
    let last = DEPTH_COLOURS.len() - 1;
    let position = last as f32 * (depth / nearest).ln() / (farthest / nearest).ln().max(1e-6);
    let below = (position as usize).min(last - 1);
    let from = DEPTH_COLOURS[below];
    let to = DEPTH_COLOURS[below + 1];
    [0, 1, 2].map(|at| (from[at] + (to[at] - from[at]) * (position - below as f32)).round() as u8)
}

fn png_of(sheet: &Tile) -> Vec<u8> {
    let (height, width, _) = sheet.dim();
    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let written = encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(sheet.as_slice().unwrap_or_default()));
    written.expect("the size is not zero, and memory takes any write");
    png
}
