//! pixelSplat's `.torch` chunks: a list of scenes, each a dict of `key`, `cameras` and `images`.

mod archive;
mod pickle;
mod tensor;

use std::array::from_fn;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

pub(super) use self::archive::Slice;
use self::pickle::{Id, Pickle};
use self::tensor::Tensor;
use super::frame::{Frame, Layout, SceneInfo};
use super::image_paths::is_named;
use super::listing::Listing;
use super::stored::{Place, Stored};
use crate::Error;
use crate::camera::{Camera, Focal};
use crate::lens::Distortion;
use crate::pose::Pose;

const MAX_PICKLE_BYTES: u64 = 64 << 20;
const MAX_FRAMES: usize = 1 << 19;
const MAX_KEY_BYTES: usize = 255;
/// fx, fy, cx, cy, two unused numbers, and world to camera as 3×4.
const CAMERA_NUMBERS: u64 = 18;
/// Cameras may be a view into a larger tensor, whose other elements are read with them.
const MAX_BYTES_PER_CAMERA: u64 = 4096;

pub(super) fn is_chunk(path: &Path) -> bool {
    tallow_files::has_extension(path, &["torch"])
}

/// A scene of a chunk, or why it cannot be used.
pub(super) struct Chunked {
    pub(super) path: PathBuf,
    pub(super) listing: Result<Listing, Error>,
}

/// The scenes whose paths are `wanted`. Of the images, only their places are read.
pub(super) fn read(file: &Path, wanted: &dyn Fn(&Path) -> bool) -> Result<Vec<Chunked>, Error> {
    let invalid = |cause: String| Error::invalid(file, cause);
    let members = archive::members(file)?;
    let bytes = pickle_bytes(file, &members)?;
    let chunk = Chunk { pickle: Pickle::parse(&bytes).map_err(invalid)?, members };
    let mut scenes = Vec::new();
    for (key, scene) in chunk.scenes().map_err(invalid)? {
        let path = PathBuf::from(format!("{}/{key}", file.display()));
        if wanted(&path) {
            scenes.push(Chunked { listing: chunk.listing(scene, &path), path });
        }
    }
    Ok(scenes)
}

fn pickle_bytes(file: &Path, members: &HashMap<Vec<u8>, Slice>) -> Result<Vec<u8>, Error> {
    if members.get(&b"byteorder"[..]).is_some_and(|order| order.len() != "little".len() as u64) {
        return Err(Error::invalid(file, "it was written on a big-endian machine"));
    }
    match members.get(&b"data.pkl"[..]) {
        None => Err(Error::invalid(file, "it has no data.pkl, so `torch.save` did not write it")),
        Some(pickle) if pickle.len() > MAX_PICKLE_BYTES => Err(Error::invalid(
            file,
            format!("its pickle is past the limit of {MAX_PICKLE_BYTES} bytes"),
        )),
        Some(pickle) => pickle.read(file),
    }
}

struct Chunk<'a> {
    pickle: Pickle<'a>,
    members: HashMap<Vec<u8>, Slice>,
}

impl Chunk<'_> {
    /// Each one's key and dict.
    fn scenes(&self) -> Result<Vec<(&str, Id)>, String> {
        let list =
            self.pickle.sequence(self.pickle.root).ok_or("it does not hold a list of scenes")?;
        let mut scenes = BTreeMap::new();
        let mut frames = 0;
        for (number, &scene) in list.iter().enumerate() {
            let key = self.pickle.field(scene, "key").and_then(|key| self.pickle.text(key));
            let key = key.filter(|key| key.len() <= MAX_KEY_BYTES);
            let key = key.ok_or_else(|| {
                format!("scene {number} has no `key` that is a Python str of up to {MAX_KEY_BYTES} bytes")
            })?;
            if scenes.insert(key, scene).is_some() {
                return Err(format!("two scenes have the key {key:?}"));
            }
            frames += self.images(scene).map_or(0, <[_]>::len).max(1);
            if frames > MAX_FRAMES {
                return Err(format!("it is past the limit of {MAX_FRAMES} frames"));
            }
        }
        Ok(scenes.into_iter().collect())
    }

    fn images(&self, scene: Id) -> Option<&[Id]> {
        self.pickle.sequence(self.pickle.field(scene, "images")?)
    }

    fn listing(&self, scene: Id, path: &Path) -> Result<Listing, Error> {
        let invalid = |cause: String| Error::invalid(path, cause);
        let images =
            self.images(scene).ok_or_else(|| invalid("it has no list of `images`".into()))?;
        let cameras = self
            .cameras(scene, images.len())
            .map_err(|cause| invalid(format!("`cameras`: {cause}")))?;
        let camera_bytes = cameras.bytes.read(path)?;
        let frame = |(number, &image): (usize, &Id)| {
            let camera = from_fn(|column| cameras.float(&camera_bytes, number, column));
            let frame = self.frame(path, number, image, camera);
            frame.map_err(|cause| invalid(format!("frame {number}: {cause}")))
        };
        let frames = images.iter().enumerate().map(frame).collect::<Result<Vec<_>, _>>()?;
        let info = SceneInfo::new(path.into(), Layout::PixelSplat, frames.len(), &frames);
        Ok(Listing { info, frames, remark: None })
    }

    fn cameras(&self, scene: Id, images: usize) -> Result<Tensor, String> {
        let id = self.pickle.field(scene, "cameras").ok_or("it is missing")?;
        let cameras = Tensor::new(&self.pickle, id, &self.members)?;
        if cameras.element_bytes == 1 || cameras.shape != [images as u64, CAMERA_NUMBERS] {
            let shape = cameras.shape;
            return Err(format!(
                "expected {images}×{CAMERA_NUMBERS} floats, found the shape {shape:?}"
            ));
        }
        if cameras.bytes.len() > images as u64 * MAX_BYTES_PER_CAMERA {
            return Err(format!(
                "it is spread over more than {MAX_BYTES_PER_CAMERA} bytes a camera"
            ));
        }
        Ok(cameras)
    }

    fn frame(
        &self,
        scene: &Path,
        number: usize,
        image: Id,
        camera: [f64; 18],
    ) -> Result<Frame, String> {
        let tensor = Tensor::new(&self.pickle, image, &self.members)?;
        if tensor.element_bytes != 1 || tensor.strides != [1] {
            return Err("its image is not a file's bytes, as uint8 on one axis".into());
        }
        let [fx, fy, cx, cy, _, _, w2c @ ..] = camera;
        if cx > 2.0 && cy > 2.0 {
            return Err(
                "its intrinsics are in pixels; divide them by the width and the height".into()
            );
        }
        let camera = Camera {
            size: None,
            focal: Focal::Normalised([fx, fy]),
            centre: Some([cx, cy]),
            distortion: Distortion::default(),
        };
        let path = scene.join(number.to_string());
        Ok(Frame {
            number,
            image: Stored { path, bytes: tensor.bytes.len(), place: Place::Chunk(tensor.bytes) },
            depth: None,
            mask: None,
            depth_scale: 1.0,
            camera: camera.checked()?,
            c2w: Pose::from_rows(w2c.as_chunks().0)?.inverse(),
        })
    }
}

/// A folder's `index.json` maps each scene to its chunk, and so shows a download that is not complete.
pub(super) fn warn_of_absent_chunks(folder: &Path, chunks: &[&PathBuf]) {
    let index = folder.join("index.json");
    let text = tallow_files::read_text(&index).unwrap_or_default();
    let mut scenes: BTreeMap<String, PathBuf> = serde_json::from_str(&text).unwrap_or_default();
    let present = BTreeSet::from_iter(chunks.iter().map(|chunk| chunk.file_name()));
    scenes.retain(|_, chunk| !present.contains(&chunk.file_name()));
    if let Some(chunk) = scenes.values().min() {
        log::warn!(
            "{}: chunks are missing, such as {}, and with them {}",
            index.display(),
            chunk.display(),
            super::remarks::counted(scenes.len())
        );
    }
}

pub(super) fn warn_of_both_splits<'a>(files: impl Iterator<Item = &'a Path> + Clone) {
    let folders = files.filter(|file| is_chunk(file)).filter_map(Path::parent);
    if ["train", "test"].iter().all(|split| folders.clone().any(|folder| is_named(folder, split))) {
        log::warn!(
            "the chunks of both train/ and test/ are used; name one of the two to keep them apart"
        );
    }
}
