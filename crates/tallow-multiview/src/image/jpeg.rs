//! EXIF rotation is ignored, as COLMAP ignores it.

use libjpeg_turbo_rs::{DecodeWarning, Decoder, PixelFormat, ScalingFactor, Subsampling};

use super::Rgb;
use super::crop::Region;
use super::faults::{damaged, text};

/// Decodes at the fewest eighths of full size that are enough, and only the blocks of the region.
/// Gives those pixels, and where in them the region is.
pub(super) fn decode(
    mut decoder: Decoder<'_>,
    region: Region,
    scale: f64,
) -> Result<(Rgb, Region), String> {
    if decoder.header().precision != 8 || decoder.header().is_lossless {
        return Err("only 8-bit lossy JPEG is supported".into());
    }
    let eighths = (scale * 8.0).ceil().clamp(1.0, 8.0) as u32;
    let common = 1 << eighths.trailing_zeros();
    decoder.set_scale(ScalingFactor::try_new(eighths / common, 8 / common).map_err(text)?);
    decoder.set_output_format(PixelFormat::Rgb);

    let reduced = f64::from(eighths) / 8.0;
    let corner = region.corner.map(|x| x * reduced);
    let size = region.size.map(|x| x * reduced);
    // The filter reaches one delivered pixel beyond the region, and chroma one more.
    let margin = reduced / scale + 2.0;
    let whole = [decoder.output_width(), decoder.output_height()];
    let start = corner.map(|x| (x - margin).max(0.0) as usize);
    let end =
        [0, 1].map(|axis| ((corner[axis] + size[axis] + margin).ceil() as usize).min(whole[axis]));
    decoder.set_crop_region(start[0], start[1], end[0] - start[0], end[1] - start[1]);
    let image = decoder.decode_image().map_err(damaged("JPEG"))?;
    for warning in &image.warnings {
        // Stray bytes between segments, which some cameras write, harm no pixel.
        if !matches!(warning, DecodeWarning::ExtraneousData { .. }) {
            return Err(damaged("JPEG")(warning));
        }
    }

    // The decoder moves the left edge out to a block's, and keeps the right.
    let corner = [corner[0] - (end[0] - image.width) as f64, corner[1] - start[1] as f64];
    Ok((Rgb { size: [image.width, image.height], bytes: image.data }, Region { corner, size }))
}

/// With colour at full resolution: at a model's sizes, halving it shows.
pub(crate) fn encode(image: &Rgb, quality: u8) -> Result<Vec<u8>, String> {
    let [width, height] = image.size;
    libjpeg_turbo_rs::compress(
        &image.bytes,
        width,
        height,
        PixelFormat::Rgb,
        quality,
        Subsampling::S444,
    )
    .map_err(text)
}
