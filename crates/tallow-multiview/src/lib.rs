//! Posed photos to batches of input and target views, with a bucket sampler that wastes nothing.
//!
//! Whatever the layout on disk, one convention comes out: OpenCV axes (x right, y down, z forward),
//! poses from camera to world, and intrinsics in pixels of the delivered image, whose top left
//! corner is (0, 0).
//!
//! ```no_run
//! use tallow_multiview::{SceneConfig, SceneDataset};
//!
//! let buckets = ["224x224:6+6:4".parse()?, "224x224:12+6:2".parse()?];
//! let scenes = SceneDataset::open("data/scenes", SceneConfig::default().with_buckets(buckets))?;
//! for batch in scenes.train()?.epochs(0..3) {
//!     let batch = batch?;
//!     println!("{:?}", batch.inputs.images.dim()); // (scenes, views, 3, height, width)
//! }
//! # Ok::<(), tallow_multiview::Error>(())
//! ```
//!
//! The sampler also works alone, as plain indices:
//!
//! ```
//! let mut config = tallow_multiview::SceneConfig::default();
//! config.buckets = vec!["64x64:2+1:4".parse()?, "32x32:8+1:1".parse()?];
//! let steps = config.sampler(100)?.epochs(0..1);
//! assert_eq!(steps.map(|step| step.rows().count()).sum::<usize>(), 100);
//! # Ok::<(), tallow_multiview::Error>(())
//! ```
//!
//! [`prepare`] decodes every view once, into a store that opens in place of the folder. Implement
//! [`SceneSource`] for storage of your own. The feature `candle` adds `batch.to_device(&device)`,
//! `codecs` reads WebP and TIFF, and `yaml` reads existing trainers' configs.
//!
//! # Finding scenes
//!
//! The pickle in a `.torch` chunk is read as data: it needs no Python, and nothing in it is run.
//! Its scenes are called `CHUNK/KEY`. Every chunk is read at the start, so prepare a store of a
//! large set.
//!
//! Of COLMAP's numbered models, the one with the most images is used. Where a workspace has no
//! `images`, the undistorted copy under `dense/` is the scene. ScanNet++ has a capture in both
//! `nerfstudio/` and `colmap/`: the first is the scene, unless the path names the second or only
//! that is there.
//!
//! Views are in the order of their file, but for `transforms.json` and COLMAP, whose views are
//! sorted by name.
//!
//! # Frames that a scene holds out
//!
//! | Layout | Validation | Test |
//! | --- | --- | --- |
//! | nerfstudio | `val_filenames` | `test_filenames` |
//! | Blender | `transforms_val.json` | `transforms_test.json` |
//! | ScanNet++ | | `test_frames`, or for `colmap/`, `train_test_lists.json` |
//!
//! Where the frames for training are listed too, as in `train_filenames` or
//! `transforms_train.json`, training takes exactly those, and none of them is held out. Frames that
//! only `test_frames` or another file has are numbered on from the last of `frames`.
//!
//! A held-out sample takes both inputs and targets from the frames of its split. To take the inputs
//! from the training frames, name them in the setting `frames`.
//!
//! Which scenes `validation` and `test` hold out follows from `split_seed` and the scenes' names
//! below their common folder. Another `seed`, a moved folder or a store changes nothing, and adding
//! scenes moves few others between the splits.
//!
//! `validation_views` holds out the same views as nerfstudio does when its `train_split_fraction`
//! is 1 minus that share. They are evenly spread, and at 0.1 a scene of under 10 views has none. A
//! scene whose files hold out views for validation keeps to those. Each held-out view is the target
//! of one sample, whose inputs are the training views nearest to it in the frames' order. All
//! validation batches then have one target.
//!
//! `scenes.all()` (`--split all`) gives every scene once, unshuffled and unaugmented, held out or
//! not, but with views that the seed and the epoch choose. It takes no frame that a scene holds
//! out. `scenes.evaluation()` is `validation()` where there is one. Otherwise it gives the training
//! scenes as `all()` does, or every scene if none is for training.
//!
//! # Cameras
//!
//! In JSON the focal length is `fx`, `fl_x`, `fxfycxcy` or `camera_angle_x`, or else `K`,
//! `intrinsic_matrix`, `intrinsics`, `camera_angle_y`, `x_fov` or `y_fov`. The last two are in
//! degrees. A frame's keys win over the file's. Python's `NaN` is an error only in a camera's key
//! that is used. Intrinsics are in pixels, and ones that run from 0 to 1 are an error.
//!
//! A uniform scale is taken out of a rotation. A pose that stretches, shears or mirrors is an
//! error. A frame whose pose is NaN or infinite, as ScanNet marks lost tracking, is left out and
//! named in a warning. A scene with no other frame is an error.
//!
//! All of COLMAP's lens models are undone but `RAD_TAN_THIN_PRISM_FISHEYE`, which is an error
//! unless `undistort` is off. A panorama (`EQUIRECTANGULAR`) is always an error. JSON's
//! `camera_model` takes the same names, but for `FOV`, `THIN_PRISM_FISHEYE`, `SIMPLE_DIVISION`,
//! `DIVISION` and `EUCM`. A fisheye keeps its focal length, so the result shows the middle of the
//! photo.
//!
//! # Missing images
//!
//! Listed images that are missing are left out with a warning. If none is where it is listed, they
//! are looked for in `images_2`, `_4` and `_8`, then by the last parts of their paths within and
//! beside the scene's folder, and then by their bare names. That finds data that have moved, LVSM's
//! `images/KEY` and ScanNet++'s `resized_images`. A note names the place that was taken. An image
//! that has been converted, such as `a.jpg` for `a.png`, is found too.
//!
//! # Depth and masks
//!
//! Frames name their depth maps and masks as `depth_file_path` (or `depth_path`) and `mask_path`.
//! For other layouts, the settings `depth_path` and `mask_path` name a folder within each scene,
//! where that of `images/a/1.jpg` is `a/1.jpg.png`, or else `a/1` with any extension that is read.
//! `mask_path` may also be one file for all views. Either kind may have another size than its
//! image. An aspect that differs by more than 2% and a pixel is an error, since such a map usually
//! belongs to the photo before it was undistorted or cropped.
//!
//! Depth is a 16-bit PNG, a TIFF of 16 bits or more, or a `.npy`. As in nerfstudio, integers are
//! millimetres, and depth is multiplied by the file's `applied_scale`. Floats may be metres or
//! millimetres, so they are an error until `depth_scale` says which. What is 0, negative or not
//! finite is unknown, and so is 65535 in a map of 16 bits.
//!
//! A mask is an image or a `.npy`. A pixel is ignored where the mask is 0, or in a JPEG where it is
//! below 128.
//!
//! # Too many unusable scenes
//!
//! Each of these is an error unless `allow_unusable_scenes` is set:
//!
//! | What | From | Found |
//! | --- | --- | --- |
//! | Training scenes with too few views for a bucket | Half | By `train()` |
//! | Training scenes whose camera files are damaged | A tenth, and at least three | By `train()` |
//! | Training scenes with a damaged image, depth map or mask | The same | As they are loaded, so the epoch ends there |
//! | Scenes with none of their images, or in chunks that `index.json` names and that are not there | The same | At opening |
//! | Scenes that `frames` names and that are not there | The same | At opening |
//!
//! # A prepared store
//!
//! - A bucket of the store's size gets the folder's scenes, views, cameras and names, and the two
//!   take each other's cursors.
//! - A smaller bucket is scaled from the store's views, so one of another aspect is cropped twice.
//!   A larger one is an error.
//! - It keeps which scenes and frames are held out.
//! - Depth maps and masks are kept where there are any, unless `--no-depth` or `--no-masks` is
//!   given. Depth of floats needs `depth_scale` first.
//! - The settings for reading files are fixed in the store. Opening it with a different one is an
//!   error, unless that is the default.
//! - A file that cannot be read is a warning, and then fails in the store as in the folder.
//!   `--strict` stops at it.
//! - The work lies in `STORE.partial` until it is complete. After a kill the same command goes on,
//!   and ends with the same bytes. It starts over if the settings, or any file of a finished scene,
//!   have changed, or if what it has written is damaged.

mod augment;
mod batch;
mod bucket;
mod camera;
mod config;
mod contact_sheet;
mod dataset;
mod disk;
mod error;
mod failures;
mod frames;
mod held_out_views;
mod image;
mod lens;
mod normalise;
mod pose;
mod retry;
mod sample;
mod score;
mod size;
mod source;
mod split;
#[cfg(feature = "candle")]
mod tensors;
#[cfg(feature = "yaml")]
mod trainer_yaml;
mod view;

pub use augment::Augment;
pub use batch::{SceneBatch, Views};
pub use bucket::Bucket;
pub use config::{InputOrder, Poses, SceneConfig, Spacing};
pub use dataset::SceneDataset;
pub use disk::{
    Layout, Pixels, PrepareConfig, Prepared, SceneFolder, SceneInfo, TiePoint, prepare, survey,
};
pub use error::Error;
pub use failures::SceneFailure;
pub use size::Size;
pub use source::{SceneRequest, SceneSource, SourceError};
pub use tallow_files::Split;
#[cfg(feature = "candle")]
pub use tensors::{SceneTensors, ViewTensors};
pub use view::View;
