//! pixelSplat's `.torch` chunks: a list of scenes, each a dict of `key`, `cameras` and `images`.

mod archive;
mod pickle;
mod tensor;

use std::array::from_fn;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

pub(super) use self::archive::Slice;
use self::pickle::{Id, Pickle};
use self::tensor::Tensor;
use super::frame::{DepthScale, Frame};
use super::info::{Layout, Listing, SceneInfo};
use super::remarks::counted;
use super::role::Role;
use super::stored::{Place, Stored};
use crate::Error;
use crate::camera::{Camera, Focal};
use crate::lens::Distortion;
use crate::pose::{Pose, is_lost};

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
            let key = match key {
                Some(key) if key.len() <= MAX_KEY_BYTES => key,
                _ => {
                    return Err(format!(
                        "scene {number} has no `key` that is a Python str of up to {MAX_KEY_BYTES} bytes"
                    ));
                }
            };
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
        let mut frames = Vec::with_capacity(images.len());
        let mut lost_poses = Vec::new();
        for (number, &image) in images.iter().enumerate() {
            let camera: [f64; 18] = from_fn(|column| cameras.float(&camera_bytes, number, column));
            let [_, _, _, _, _, _, w2c @ ..] = camera;
            if is_lost(&w2c) {
                lost_poses.push(number);
                continue;
            }
            let frame = self.frame(path, number, image, camera);
            frames.push(frame.map_err(|cause| invalid(format!("frame {number}: {cause}")))?);
        }
        if frames.is_empty() && !lost_poses.is_empty() {
            return Err(invalid("frame 0: the pose is not finite, and no other frame's is".into()));
        }
        let info = SceneInfo::new(path.into(), Layout::PixelSplat, images.len(), &frames);
        Ok(Listing { info: SceneInfo { lost_poses, ..info }, frames, moved_image: None })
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
            depth_scale: DepthScale::new(Some(1.0), 1.0),
            camera: camera.checked()?,
            c2w: Pose::from_rows(w2c.as_chunks().0)?.inverse(),
            role: Role::Train,
        })
    }
}

/// The chunks that a folder's `index.json` names and that are not there, as after a download that
/// was cut short.
pub(super) struct AbsentChunks {
    index: PathBuf,
    first: PathBuf,
    /// How many scenes they hold.
    pub(super) scenes: usize,
}

impl AbsentChunks {
    /// `chunks` are those that are there.
    pub(super) fn find(folder: &Path, chunks: &[&PathBuf]) -> Option<Self> {
        let index = folder.join("index.json");
        let text = tallow_files::read_text(&index).ok()?;
        let mut chunk_of_scene: BTreeMap<String, PathBuf> = serde_json::from_str(&text).ok()?;
        let present = BTreeSet::from_iter(chunks.iter().map(|chunk| chunk.file_name()));
        chunk_of_scene.retain(|_, chunk| !present.contains(&chunk.file_name()));
        let first = chunk_of_scene.values().min()?.clone();
        Some(Self { index, first, scenes: chunk_of_scene.len() })
    }
}

impl fmt::Display for AbsentChunks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}: chunks are missing, such as {}, and with them {}",
            self.index.display(),
            self.first.display(),
            counted(self.scenes)
        )
    }
}
