//! COLMAP's `cameras` and `images`, as text or binary. The 2D points, which are most of a model,
//! are passed over unless they are asked for.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use tallow_files::{FileStream, PathContext};

use super::frame::{DepthScale, Listed, TiePoint};
use super::image_paths::{file_size, is_named, natural_key};
use super::role::Role;
use crate::camera::{Camera, Focal};
use crate::lens::{MODELS, Model};
use crate::pose::{Pose, is_lost};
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

struct Image {
    frame: Listed,
    points: Vec<SeenPoint>,
}

/// A reconstructed point, and where in an image it was seen.
struct SeenPoint {
    id: u64,
    pixel: [f64; 2],
}

/// The frames, sorted by name with numbers as numbers.
pub(super) fn read(cameras: &Path, config: &SceneConfig) -> Result<Vec<Listed>, Error> {
    let depth_scale = DepthScale::new(config.depth_scale, 1.0);
    let images = read_images(cameras, config, &[])?.into_iter().enumerate();
    Ok(images.map(|(number, image)| Listed { number, depth_scale, ..image.frame }).collect())
}

/// The reconstructed points that some frames saw. `frames` are positions in what [`read`] gives.
pub(super) fn tie_points(
    cameras: &Path,
    config: &SceneConfig,
    frames: &[usize],
) -> Result<Vec<Vec<TiePoint>>, Error> {
    let listed = read(cameras, config)?;
    let wanted = frames.iter().filter_map(|&frame| listed.get(frame));
    let names = Vec::from_iter(wanted.map(|frame| frame.image.as_str()));
    let images = read_images(cameras, config, &names)?;
    let of_frame = |&frame: &usize| images.get(frame).and_then(tie_points_of).unwrap_or_default();
    Ok(frames.iter().map(of_frame).collect())
}

/// Leaves out a point whose distortion cannot be undone.
fn tie_points_of(image: &Image) -> Option<Vec<TiePoint>> {
    let camera = &image.frame.camera;
    let pinhole = camera.for_image(camera.size?).ok()?;
    let mut points = Vec::new();
    for point in &image.points {
        if let Some(ray) = camera.distortion.undo(pinhole.ray(point.pixel)) {
            points.push(TiePoint { id: point.id, ray });
        }
    }
    Some(points)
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
    images.sort_by_cached_key(|image| natural_key(&image.frame.image));
    Ok(images)
}

fn camera(
    model: &Model,
    size: [f64; 2],
    parameters: &[f64],
    config: &SceneConfig,
) -> Result<Camera, String> {
    let focals = model.focals;
    let expected = model.parameters();
    if parameters.len() != expected {
        return Err(format!(
            "{} takes {expected} parameters, not {}",
            model.name,
            parameters.len()
        ));
    }
    let lens = &parameters[focals + 2..];
    let distortion = model.to_undo(config.undistort, |family| Some(family.of_parameters(lens)))?;
    Camera {
        size: Some(size),
        focal: Focal::Pixels([parameters[0], parameters[focals - 1]]),
        centre: Some([parameters[focals], parameters[focals + 1]]),
        distortion,
    }
    .checked()
}

/// `w2c` is a quaternion, `w` first, and a translation.
fn frame(w2c: [f64; 7], camera: u32, name: &str, cameras: &Cameras) -> Result<Listed, String> {
    let found = cameras.get(&camera).ok_or_else(|| format!("there is no camera {camera}"))?;
    let camera = found.clone().map_err(|cause| format!("camera {camera}: {cause}"))?;
    let [w, x, y, z, translation @ ..] = w2c;
    let c2w = if is_lost(&w2c) {
        None
    } else {
        Some(Pose::from_quaternion([w, x, y, z], translation)?.inverse())
    };
    Ok(Listed {
        number: 0,
        image: format!("images/{name}"),
        depth: None,
        mask: None,
        depth_scale: DepthScale::new(None, 1.0),
        camera,
        c2w,
        role: Role::Train,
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
        let id = number as u32;
        if f64::from(id) != number {
            return Err(format!("expected an id, found {number}"));
        }
        Ok(id)
    }
}

/// Calls `parse` for each line that is neither empty nor a comment.
fn for_each_line(
    path: &Path,
    mut parse: impl FnMut(Words<'_>) -> Result<(), String>,
) -> Result<(), Error> {
    let text = tallow_files::read_text(path)?;
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        parse(Words(line))
            .map_err(|cause| Error::invalid(path, format!("line {number}: {cause}")))?;
    }
    Ok(())
}

fn text_cameras(path: &Path, config: &SceneConfig) -> Result<Cameras, Error> {
    let mut cameras = Cameras::new();
    for_each_line(path, |mut words| {
        let id = words.id()?;
        let model = Model::named(words.word());
        let size = [words.number()?, words.number()?];
        let mut parameters = Vec::new();
        while !words.0.is_empty() {
            parameters.push(words.number()?);
        }
        cameras.insert(id, model.and_then(|model| camera(model, size, &parameters, config)));
        Ok(())
    })?;
    Ok(cameras)
}

/// An image's second line, its points, may be empty, and editors drop or add empty lines. So it
/// is known by its form, not its place: it ends in a number and has three words for each point.
fn text_images(path: &Path, cameras: &Cameras, with_points: &[&str]) -> Result<Vec<Image>, Error> {
    let mut images = Vec::<Image>::new();
    let mut after_image = false;
    for_each_line(path, |words| {
        let is_points = after_image && words.are_points();
        after_image = !is_points;
        if !is_points {
            images.push(Image { frame: text_frame(words, cameras)?, points: Vec::new() });
        } else if let Some(image) = images.last_mut()
            && with_points.contains(&image.frame.image.as_str())
        {
            image.points = text_points(words)?;
        }
        Ok(())
    })?;
    Ok(images)
}

fn text_frame(mut words: Words<'_>, cameras: &Cameras) -> Result<Listed, String> {
    words.id()?;
    let mut pose = [0.0; 7];
    for part in &mut pose {
        *part = words.number()?;
    }
    let camera = words.id()?;
    let name = words.0;
    if name.is_empty() {
        return Err("the image has no name".into());
    }
    frame(pose, camera, name, cameras)
}

fn text_points(mut words: Words<'_>) -> Result<Vec<SeenPoint>, String> {
    let mut points = Vec::new();
    while !words.0.is_empty() {
        let pixel = [words.number()?, words.number()?];
        let id = words.number()?;
        // A keypoint that was not reconstructed has the id -1, which some tools print unsigned.
        if (0.0..i64::MAX as f64).contains(&id) {
            points.push(SeenPoint { id: id as u64, pixel });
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
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn floats(&mut self, into: &mut [f64]) -> io::Result<()> {
        for number in into {
            *number = f64::from_le_bytes(self.bytes()?);
        }
        Ok(())
    }

    /// Reads a count and that many items, and gives the position after them. `items` grows as they
    /// arrive, so that a false count allocates nothing.
    fn read_items<T>(
        &mut self,
        items: &mut Vec<T>,
        mut parse: impl FnMut(&mut Self) -> io::Result<T>,
    ) -> io::Result<u64> {
        for _ in 0..u64::from_le_bytes(self.bytes()?) {
            items.push(parse(self)?);
        }
        self.file.stream_position()
    }
}

fn each_binary<T>(
    path: &Path,
    what: &str,
    parse: impl FnMut(&mut Binary) -> io::Result<T>,
) -> Result<Vec<T>, Error> {
    let file = FileStream::open(path)?;
    let mut file =
        Binary { length: file.size().unwrap_or(0), file: BufReader::with_capacity(512, file) };
    let mut items = Vec::new();
    let cause = match file.read_items(&mut items, parse) {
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
    let id = u32::from_le_bytes(file.bytes()?);
    let model = u32::from_le_bytes(file.bytes()?);
    let model = MODELS.get(model as usize).ok_or_else(|| {
        io::Error::other(format!("the camera model with id {model} is not supported"))
    })?;
    let size = [file.bytes()?, file.bytes()?].map(|side| u64::from_le_bytes(side) as f64);
    let mut parameters = vec![0.0; model.parameters()];
    file.floats(&mut parameters)?;
    Ok((id, camera(model, size, &parameters, config)))
}

fn binary_image(file: &mut Binary, cameras: &Cameras, with_points: &[&str]) -> io::Result<Image> {
    let _id = file.bytes::<4>()?;
    let mut pose = [0.0; 7];
    file.floats(&mut pose)?;
    let camera = u32::from_le_bytes(file.bytes()?);
    let mut name = Vec::new();
    (&mut file.file).take(MAX_NAME_BYTES).read_until(0, &mut name)?;
    let point_bytes = u64::from_le_bytes(file.bytes()?).saturating_mul(POINT_BYTES);
    if name.pop() != Some(0) || point_bytes > file.length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let name = String::from_utf8_lossy(&name);
    let frame = frame(pose, camera, &name, cameras).map_err(io::Error::other)?;
    if !with_points.contains(&frame.image.as_str()) {
        file.file.seek_relative(point_bytes as i64)?;
        return Ok(Image { frame, points: Vec::new() });
    }
    let mut points = Vec::new();
    for _ in 0..point_bytes / POINT_BYTES {
        let mut pixel = [0.0; 2];
        file.floats(&mut pixel)?;
        // A keypoint that was not reconstructed has the id -1.
        if let Ok(id) = u64::try_from(i64::from_le_bytes(file.bytes()?)) {
            points.push(SeenPoint { id, pixel });
        }
    }
    Ok(Image { frame, points })
}
