//! COLMAP's `cameras` and `images`, as text or binary. The 2D points, which are most of a model,
//! are passed over unless they are asked for.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use tallow_files::{FileStream, PathContext};

use super::frame::{DEPTH_SCALE, Listed, TiePoint};
use super::image_paths::{file_size, is_named, natural_key};
use crate::camera::{Camera, Focal};
use crate::lens::{MODELS, Model};
use crate::pose::Pose;
use crate::{Error, SceneConfig};

const MAX_NAME_BYTES: u64 = 4096;
const POINT_BYTES: u64 = 24;

/// By id. A camera that cannot be used is only an error if an image uses it.
type Cameras = HashMap<u32, Result<Camera, String>>;

pub(super) fn cameras_file_in(folder: &Path) -> Result<Option<PathBuf>, Error> {
    for name in ["cameras.bin", "cameras.txt"] {
        let cameras = tallow_files::in_any_case(folder, name);
        if file_size(&cameras)?.is_some() && file_size(&images_file(&cameras))?.is_some() {
            return Ok(Some(cameras));
        }
    }
    Ok(None)
}

pub(super) fn is_cameras_file(path: &Path) -> bool {
    is_named(path, "cameras.bin") || is_named(path, "cameras.txt")
}

fn images_file(cameras: &Path) -> PathBuf {
    let name = if is_named(cameras, "cameras.bin") { "images.bin" } else { "images.txt" };
    tallow_files::in_any_case(&cameras.with_file_name(""), name)
}

/// A frame, with the id and the pixel of each reconstructed point that it saw.
type Image = (Listed, Vec<(u64, [f64; 2])>);

/// The frames, sorted by name with numbers as numbers.
pub(super) fn read(cameras: &Path, config: &SceneConfig) -> Result<Vec<Listed>, Error> {
    let depth_scale = config.depth_scale.unwrap_or(DEPTH_SCALE);
    let images = read_images(cameras, config, &[])?.into_iter().enumerate();
    Ok(images.map(|(number, (listed, _))| Listed { number, depth_scale, ..listed }).collect())
}

/// The reconstructed points that some frames saw. `frames` are positions in what [`read`] gives.
pub(super) fn tie_points(
    cameras: &Path,
    config: &SceneConfig,
    frames: &[usize],
) -> Result<Vec<Vec<TiePoint>>, Error> {
    let listed = read(cameras, config)?;
    let names: Vec<_> = frames.iter().filter_map(|&at| Some(&listed.get(at)?.image[..])).collect();
    let images = read_images(cameras, config, &names)?;
    let of_frame = |&frame: &usize| {
        let (Listed { camera, .. }, points) = images.get(frame)?;
        let lens = camera.for_image(camera.size?).ok()?;
        let tie_point = |&(id, pixel): &(u64, [f64; 2])| {
            Some(TiePoint { id, ray: camera.distortion.undo(lens.ray(pixel))? })
        };
        Some(points.iter().filter_map(tie_point).collect())
    };
    Ok(frames.iter().map(|frame| of_frame(frame).unwrap_or_default()).collect())
}

/// Only the images named in `with_points` get their points.
fn read_images(
    cameras: &Path,
    config: &SceneConfig,
    with_points: &[&str],
) -> Result<Vec<Image>, Error> {
    let path = images_file(cameras);
    let mut images = if is_named(cameras, "cameras.bin") {
        let cameras = each_binary(cameras, "camera", |file| binary_camera(file, config))?;
        let cameras = cameras.into_iter().collect();
        each_binary(&path, "image", |file| binary_image(file, &cameras, with_points))?
    } else {
        text_images(&path, &text_cameras(cameras, config)?, with_points)?
    };
    images.sort_by_cached_key(|(frame, _)| natural_key(&frame.image));
    Ok(images)
}

fn camera(
    model: &Model,
    size: [f64; 2],
    parameters: &[f64],
    config: &SceneConfig,
) -> Result<Camera, String> {
    let focals = model.focals;
    let expected = focals + 2 + model.lens_parameters;
    if parameters.len() != expected {
        return Err(format!(
            "{} takes {expected} parameters, not {}",
            model.name,
            parameters.len()
        ));
    }
    let lens = &parameters[focals + 2..];
    Camera {
        size: Some(size),
        focal: Focal::Pixels([parameters[0], parameters[focals - 1]]),
        centre: Some([parameters[focals], parameters[focals + 1]]),
        distortion: model.to_undo(config, |family| Some(family.of_parameters(lens)))?,
    }
    .checked()
}

fn image(
    [w, x, y, z, tx, ty, tz]: [f64; 7],
    camera: u32,
    name: &str,
    cameras: &Cameras,
) -> Result<Listed, String> {
    let found = cameras.get(&camera).ok_or_else(|| format!("there is no camera {camera}"))?;
    let camera = found.clone().map_err(|cause| format!("camera {camera}: {cause}"))?;
    Ok(Listed {
        number: 0,
        image: format!("images/{name}"),
        depth: None,
        mask: None,
        depth_scale: DEPTH_SCALE,
        camera,
        c2w: Pose::from_quaternion([w, x, y, z], [tx, ty, tz])?.inverse(),
    })
}

/// A line's words, taken from its front.
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn word(&mut self) -> &'a str {
        let (word, rest) = self.0.split_once(char::is_whitespace).unwrap_or((self.0, ""));
        self.0 = rest.trim_start();
        word
    }

    fn are_points(&self) -> bool {
        let last = self.0.rsplit(char::is_whitespace).next();
        last.is_some_and(|last| last.parse::<f64>().is_ok())
            && self.0.split_ascii_whitespace().count().is_multiple_of(3)
    }

    fn number(&mut self) -> Result<f64, String> {
        let word = self.word();
        word.parse().map_err(|_| {
            format!("expected a number, found {:?}", word.chars().take(30).collect::<String>())
        })
    }

    fn id(&mut self) -> Result<u32, String> {
        let number = self.number()?;
        Some(number as u32)
            .filter(|&id| f64::from(id) == number)
            .ok_or_else(|| format!("expected an id, found {number}"))
    }
}

fn each_line<T>(
    path: &Path,
    mut parse: impl FnMut(Words<'_>) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let text = tallow_files::read_text(path)?;
    let lines = (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let one = |(number, line)| {
        parse(Words(line)).map_err(|cause| Error::invalid(path, format!("line {number}: {cause}")))
    };
    lines.map(one).collect()
}

fn text_cameras(path: &Path, config: &SceneConfig) -> Result<Cameras, Error> {
    let cameras = each_line(path, |mut words| {
        let (id, model, size, mut parameters) =
            (words.id()?, words.word(), [words.number()?, words.number()?], Vec::new());
        while !words.0.is_empty() {
            parameters.push(words.number()?);
        }
        Ok((id, Model::named(model).and_then(|model| camera(model, size, &parameters, config))))
    });
    Ok(cameras?.into_iter().collect())
}

/// An image's second line, its points, may be empty, and editors drop or add empty lines. So it
/// is known by its form, not its place: it ends in a number and has three words for each point.
fn text_images(path: &Path, cameras: &Cameras, with_points: &[&str]) -> Result<Vec<Image>, Error> {
    let mut images = Vec::<Image>::new();
    let mut after_image = false;
    each_line(path, |words| {
        after_image = !(after_image && words.are_points());
        if after_image {
            images.push((text_image(words, cameras)?, Vec::new()));
        } else if let Some((frame, points)) = images.last_mut()
            && with_points.contains(&&frame.image[..])
        {
            *points = text_points(words)?;
        }
        Ok(())
    })?;
    Ok(images)
}

fn text_image(mut words: Words<'_>, cameras: &Cameras) -> Result<Listed, String> {
    words.id()?;
    let mut pose = [0.0; 7];
    pose.iter_mut().try_for_each(|part| words.number().map(|number| *part = number))?;
    match (words.id()?, words.0) {
        (_, "") => Err("the image has no name".into()),
        (camera, name) => image(pose, camera, name, cameras),
    }
}

fn text_points(mut words: Words<'_>) -> Result<Vec<(u64, [f64; 2])>, String> {
    let mut points = Vec::new();
    while !words.0.is_empty() {
        let pixel = [words.number()?, words.number()?];
        let id = words.number()?;
        // A keypoint that was not reconstructed has the id -1, which some tools print unsigned.
        if (0.0..i64::MAX as f64).contains(&id) {
            points.push((id as u64, pixel));
        }
    }
    Ok(points)
}

struct Binary {
    file: BufReader<FileStream>,
    length: u64,
}

impl Binary {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes).map(|()| bytes)
    }

    fn floats(&mut self, into: &mut [f64]) -> io::Result<()> {
        into.iter_mut()
            .try_for_each(|number| self.bytes().map(|bytes| *number = f64::from_le_bytes(bytes)))
    }
}

fn each_binary<T>(
    path: &Path,
    what: &str,
    mut parse: impl FnMut(&mut Binary) -> io::Result<T>,
) -> Result<Vec<T>, Error> {
    let file = FileStream::open(path)?;
    let mut file =
        Binary { length: file.size().unwrap_or(0), file: BufReader::with_capacity(512, file) };
    // Grown as items arrive, so that a false count allocates nothing.
    let mut items = Vec::new();
    let outcome = file.bytes().and_then(|count| {
        (0..u64::from_le_bytes(count))
            .try_for_each(|_| parse(&mut file).map(|item| items.push(item)))
    });
    let cause = match outcome.and_then(|()| file.file.stream_position()) {
        Ok(position) if position == file.length => return Ok(items),
        Ok(position) if position < file.length => "there are bytes after the last one".into(),
        Err(error) if error.raw_os_error().is_some() => return Ok(Err(error).at(path, "read")?),
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => error.to_string(),
        _ => "the file is cut short".into(),
    };
    Err(match tallow_files::identify_file(path) {
        Some(kind) => Error::invalid(path, format!("expected a COLMAP model, found {kind}")),
        None => Error::invalid(path, format!("{what} {}: {cause}", items.len())),
    })
}

fn binary_camera(
    file: &mut Binary,
    config: &SceneConfig,
) -> io::Result<(u32, Result<Camera, String>)> {
    let (id, model) = (u32::from_le_bytes(file.bytes()?), u32::from_le_bytes(file.bytes()?));
    let model = MODELS.get(model as usize).ok_or_else(|| {
        io::Error::other(format!("the camera model with id {model} is not supported"))
    })?;
    let size = [file.bytes()?, file.bytes()?].map(|side| u64::from_le_bytes(side) as f64);
    let mut parameters = vec![0.0; model.focals + 2 + model.lens_parameters];
    file.floats(&mut parameters)?;
    Ok((id, camera(model, size, &parameters, config)))
}

fn binary_image(file: &mut Binary, cameras: &Cameras, with_points: &[&str]) -> io::Result<Image> {
    let (_id, mut pose, mut name) = (file.bytes::<4>()?, [0.0; 7], Vec::new());
    file.floats(&mut pose)?;
    let camera = u32::from_le_bytes(file.bytes()?);
    (&mut file.file).take(MAX_NAME_BYTES).read_until(0, &mut name)?;
    let point_bytes = u64::from_le_bytes(file.bytes()?).saturating_mul(POINT_BYTES);
    if name.pop() != Some(0) || point_bytes > file.length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let name = String::from_utf8_lossy(&name);
    let frame = image(pose, camera, &name, cameras).map_err(io::Error::other)?;
    if !with_points.contains(&&frame.image[..]) {
        file.file.seek_relative(point_bytes as i64)?;
        return Ok((frame, Vec::new()));
    }
    let mut points = Vec::new();
    for _ in 0..point_bytes / POINT_BYTES {
        let mut pixel = [0.0; 2];
        file.floats(&mut pixel)?;
        let id = u64::try_from(i64::from_le_bytes(file.bytes()?));
        points.extend(id.ok().map(|id| (id, pixel)));
    }
    Ok((frame, points))
}
