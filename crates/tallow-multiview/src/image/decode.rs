//! JPEG and PNG, told apart by content. EXIF rotation is ignored, as COLMAP ignores it.

use std::io::Cursor;

use libjpeg_turbo_rs::{Decoder, PixelFormat, ScalingFactor};

use super::{Region, Rgb, text};

/// An image whose header has been read.
pub(super) enum Encoded<'a> {
    Jpeg(Box<Decoder<'a>>),
    Png(Box<png::Reader<Cursor<&'a [u8]>>>),
}

impl<'a> Encoded<'a> {
    pub(super) fn open(bytes: &'a [u8], max_pixels: u64) -> Result<Self, String> {
        let encoded = match bytes {
            [0xff, 0xd8, ..] => Self::Jpeg(Decoder::new(bytes).map_err(damaged("JPEG"))?.into()),
            [0x89, b'P', b'N', b'G', ..] => {
                let mut decoder = png::Decoder::new(Cursor::new(bytes));
                decoder.set_transformations(png::Transformations::normalize_to_color8());
                Self::Png(decoder.read_info().map_err(damaged("PNG"))?.into())
            }
            _ => {
                return Err(format!(
                    "expected a JPEG or PNG image, found {}",
                    tallow_files::identify(bytes).unwrap_or("another kind of file")
                ));
            }
        };
        let [width, height] = encoded.size();
        if !(1..=max_pixels).contains(&(width as u64 * height as u64)) {
            return Err(format!(
                "the image is {width}×{height}; the limit is {max_pixels} pixels (max_image_pixels)"
            ));
        }
        Ok(encoded)
    }

    pub(super) fn size(&self) -> [usize; 2] {
        match self {
            Self::Jpeg(decoder) => [decoder.header().width.into(), decoder.header().height.into()],
            Self::Png(reader) => [reader.info().width as usize, reader.info().height as usize],
        }
    }

    /// Pixels that hold `region` at `scale` or more, and where in them it is.
    pub(super) fn decode(
        self,
        region: Region,
        scale: f64,
        background: [u8; 3],
    ) -> Result<(Rgb, Region), String> {
        let size = self.size();
        match self {
            Self::Jpeg(decoder) => jpeg(*decoder, region, scale),
            Self::Png(reader) => Ok((Rgb { bytes: png(*reader, background)?, size }, region)),
        }
    }
}

fn damaged<E: ToString>(format: &str) -> impl Fn(E) -> String {
    move |error| {
        format!("the {format} image is damaged or of an unsupported kind: {}", error.to_string())
    }
}

/// Decodes at the fewest eighths of full size that are enough, and only the blocks of the region.
fn jpeg(mut decoder: Decoder<'_>, region: Region, scale: f64) -> Result<(Rgb, Region), String> {
    if decoder.header().precision != 8 || decoder.header().is_lossless {
        return Err("only 8-bit lossy JPEG is supported".into());
    }
    let eighths = (scale * 8.0).ceil().clamp(1.0, 8.0) as u32;
    let common = 1 << eighths.trailing_zeros();
    decoder.set_scale(ScalingFactor::try_new(eighths / common, 8 / common).map_err(text)?);
    decoder.set_output_format(PixelFormat::Rgb);
    decoder.set_stop_on_warning(true);

    let reduced = f64::from(eighths) / 8.0;
    let [corner, size] = [region.corner, region.size].map(|pair| pair.map(|x| x * reduced));
    // The filter reaches one delivered pixel beyond the region, and chroma one more.
    let margin = reduced / scale + 2.0;
    let whole = [decoder.output_width(), decoder.output_height()];
    let start = corner.map(|x| (x - margin).max(0.0) as usize);
    let end =
        [0, 1].map(|axis| ((corner[axis] + size[axis] + margin).ceil() as usize).min(whole[axis]));
    decoder.set_crop_region(start[0], start[1], end[0] - start[0], end[1] - start[1]);
    let image = decoder.decode_image().map_err(damaged("JPEG"))?;

    // The decoder moves the left edge out to a block's, and keeps the right.
    let corner = [corner[0] - (end[0] - image.width) as f64, corner[1] - start[1] as f64];
    Ok((Rgb { size: [image.width, image.height], bytes: image.data }, Region { corner, size }))
}

fn png(mut reader: png::Reader<Cursor<&[u8]>>, background: [u8; 3]) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0; reader.output_buffer_size().ok_or("the image does not fit in memory")?];
    let channels = reader.next_frame(&mut bytes).map_err(damaged("PNG"))?.color_type.samples();
    let over = |colour: [u8; 3], alpha: u8| {
        let mix = |front: u8, back: u8| {
            (u16::from(front) * u16::from(alpha) + u16::from(back) * u16::from(!alpha) + 127) / 255
        };
        [0, 1, 2].map(|channel| mix(colour[channel], background[channel]) as u8)
    };
    let pixels: Vec<[u8; 3]> = match channels {
        1 => bytes.iter().map(|&grey| [grey; 3]).collect(),
        2 => bytes.as_chunks().0.iter().map(|&[grey, alpha]| over([grey; 3], alpha)).collect(),
        3 => return Ok(bytes),
        _ => bytes
            .as_chunks()
            .0
            .iter()
            .map(|&[red, green, blue, alpha]| over([red, green, blue], alpha))
            .collect(),
    };
    Ok(pixels.into_flattened())
}
