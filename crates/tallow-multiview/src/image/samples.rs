use std::io::Cursor;

use super::Rgb;
use super::faults::damaged;

/// A decoded image, as its file has it.
pub(super) struct Samples {
    /// Width and height.
    pub(super) size: [usize; 2],
    /// Grey, grey and alpha, RGB, or RGBA.
    pub(super) channels: usize,
    pub(super) values: Values,
}

pub(super) enum Values {
    Bytes(Vec<u8>),
    Words(Vec<u16>),
    /// Wider integers, and floats.
    #[cfg_attr(not(feature = "codecs"), expect(dead_code, reason = "only TIFF has them"))]
    Numbers {
        values: Vec<f32>,
        are_whole: bool,
    },
}

impl Values {
    pub(super) fn into_floats(self) -> Vec<f32> {
        match self {
            Self::Bytes(bytes) => bytes.into_iter().map(f32::from).collect(),
            Self::Words(words) => words.into_iter().map(f32::from).collect(),
            Self::Numbers { values, .. } => values,
        }
    }
}

impl Samples {
    pub(super) fn of_png(mut reader: png::Reader<Cursor<&[u8]>>) -> Result<Self, String> {
        let length = reader.output_buffer_size().ok_or("the image does not fit in memory")?;
        let mut bytes = vec![0; length];
        let frame = reader.next_frame(&mut bytes).map_err(damaged("PNG"))?;
        bytes.truncate(frame.buffer_size());
        let values = match frame.bit_depth {
            png::BitDepth::Sixteen => {
                Values::Words(bytes.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect())
            }
            _ => Values::Bytes(bytes),
        };
        let size = [frame.width as usize, frame.height as usize];
        Ok(Self { size, channels: frame.color_type.samples(), values })
    }

    pub(super) fn into_rgb(self, background: [u8; 3]) -> Result<Rgb, String> {
        let bytes = match self.values {
            Values::Bytes(bytes) => bytes,
            Values::Words(words) => words.into_iter().map(|word| (word >> 8) as u8).collect(),
            Values::Numbers { .. } => {
                return Err("its values are not of 8 or 16 bits, so it has no known white".into());
            }
        };
        let pixels: Vec<[u8; 3]> = match self.channels {
            1 => bytes.iter().map(|&grey| [grey; 3]).collect(),
            2 => {
                let (pixels, _) = bytes.as_chunks();
                pixels.iter().map(|&[grey, alpha]| over([grey; 3], alpha, background)).collect()
            }
            3 => return Ok(Rgb { bytes, size: self.size }),
            _ => {
                let (pixels, _) = bytes.as_chunks();
                pixels.iter().map(|&[r, g, b, alpha]| over([r, g, b], alpha, background)).collect()
            }
        };
        Ok(Rgb { bytes: pixels.into_flattened(), size: self.size })
    }
}

/// Lays a partly transparent colour over the background.
#[inline]
fn over(colour: [u8; 3], alpha: u8, background: [u8; 3]) -> [u8; 3] {
    [0, 1, 2].map(|channel| {
        let front = u16::from(colour[channel]) * u16::from(alpha);
        let back = u16::from(background[channel]) * u16::from(255 - alpha);
        ((front + back + 127) / 255) as u8
    })
}
