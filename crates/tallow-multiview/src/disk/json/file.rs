//! One JSON file of cameras.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tallow_files::Split;

use super::camera::camera;
use super::entry::{Entry, number_in, text_in};
use super::number::{Number, quote_non_finite};
use crate::disk::frame::{DepthScale, Listed};
use crate::disk::info::Layout;
use crate::disk::role::{Role, tidy_name};
use crate::pose::{Pose, is_lost};
use crate::{Error, SceneConfig};

pub(super) struct CameraFile {
    path: PathBuf,
    top: Entry,
}

impl CameraFile {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let text = tallow_files::read_text(path)?;
        let top = parse(&quote_non_finite(&text)).map_err(|error| Error::invalid(path, error))?;
        Ok(Self { path: path.into(), top })
    }

    pub(super) fn invalid(&self, cause: impl ToString) -> Error {
        Error::invalid(&self.path, cause)
    }

    pub(super) fn frames(&self, config: &SceneConfig) -> Result<Vec<Listed>, Error> {
        let entries = self.top.frames.as_ref().ok_or_else(|| self.invalid("it has no `frames`"))?;
        self.listed(entries, "frame", config)
    }

    /// ScanNet++ has these beside `frames`. A key of that name that holds no frames is another tool's.
    pub(super) fn test_frames(&self, config: &SceneConfig) -> Result<Vec<Listed>, Error> {
        let entries = match &self.top.test_frames {
            Some(value) if value[0].is_object() => Vec::<Entry>::deserialize(value),
            _ => return Ok(Vec::new()),
        };
        let entries = entries.map_err(|error| self.invalid(format!("`test_frames`: {error}")))?;
        self.listed(&entries, "test frame", config)
    }

    /// False for a path of cameras that is only there to be rendered.
    pub(super) fn names_images(&self) -> bool {
        let mut entries = self.top.frames.iter().flatten();
        entries.any(|entry| entry.file_path.is_some() || entry.image_path.is_some())
    }

    fn listed(
        &self,
        entries: &[Entry],
        what: &str,
        config: &SceneConfig,
    ) -> Result<Vec<Listed>, Error> {
        let mut frames = Vec::with_capacity(entries.len());
        for (number, entry) in entries.iter().enumerate() {
            let frame = frame(number, entry, &self.top, config);
            frames.push(frame.map_err(|cause| self.invalid(format!("{what} {number}: {cause}")))?);
        }
        Ok(frames)
    }

    /// `frames` are its own.
    pub(super) fn layout(&self, frames: &[Listed]) -> Layout {
        let first_entry = self.top.frames.iter().flatten().next();
        if first_entry.is_some_and(|entry| entry.w2c.is_some()) {
            Layout::Opencv
        } else if frames.first().is_some_and(|frame| frame.camera.focal.is_angle()) {
            Layout::Blender
        } else {
            Layout::Transforms
        }
    }

    pub(super) fn has_lists(&self) -> bool {
        Split::ALL.into_iter().any(|split| self.list_value(split).is_some())
    }

    /// The images of nerfstudio's `train_filenames` or another such list. Each must be a frame's.
    pub(super) fn list(&self, split: Split, frames: &[Listed]) -> Result<Option<Vec<&str>>, Error> {
        let Some(value) = self.list_value(split) else { return Ok(None) };
        let Some(items) = value.as_array() else {
            return Err(self.invalid(format!("`{split}_filenames` is not a list")));
        };
        let known: HashSet<_> = frames.iter().map(|frame| tidy_name(&frame.image)).collect();
        let mut names = Vec::new();
        for item in items {
            match item.as_str() {
                Some(name) if known.contains(&tidy_name(name)) => names.push(name),
                _ => {
                    let cause = format!("`{split}_filenames` has {item}, which no frame has");
                    return Err(self.invalid(cause));
                }
            }
        }
        Ok(Some(names))
    }

    fn list_value(&self, split: Split) -> Option<&Value> {
        match split {
            Split::Train => self.top.train_filenames.as_ref(),
            Split::Val => self.top.val_filenames.as_ref(),
            Split::Test => self.top.test_filenames.as_ref(),
        }
    }
}

/// A file may be a bare list of frames.
fn parse(text: &str) -> serde_json::Result<Entry> {
    if text.trim_start().starts_with('[') {
        return Ok(Entry { frames: Some(serde_json::from_str(text)?), ..Entry::default() });
    }
    serde_json::from_str(text)
}

fn frame(
    number: usize,
    entry: &Entry,
    top: &Entry,
    config: &SceneConfig,
) -> Result<Listed, String> {
    let c2w = pose(entry)?;
    let image = entry.file_path.as_ref().or(entry.image_path.as_ref());
    let depth_unit = config.depth_scale.or(number_in(&top.integer_depth_scale));
    Ok(Listed {
        number,
        image: image.ok_or("it has neither `file_path` nor `image_path`")?.clone(),
        depth: text_in(&entry.depth_file_path).or_else(|| text_in(&entry.depth_path)),
        mask: text_in(&entry.mask_path),
        depth_scale: DepthScale::new(depth_unit, number_in(&top.applied_scale).unwrap_or(1.0)),
        camera: camera(entry, top, config)?,
        c2w,
        role: Role::Train,
    })
}

/// Camera to world, or `None` where tracking was lost.
fn pose(entry: &Entry) -> Result<Option<Pose>, String> {
    let Some(rows) = entry.w2c.as_ref().or(entry.transform_matrix.as_ref()) else {
        return Err("it has neither `w2c` nor `transform_matrix`".into());
    };
    let rows = Vec::from_iter(rows.iter().map(|row| row.map(|Number(number)| number)));
    if is_lost(rows.as_flattened()) {
        return Ok(None);
    }
    let stated = Pose::affine(&rows)?;
    let c2w = if entry.w2c.is_some() { stated.inverse() } else { stated.with_opencv_axes() };
    if stated.rigid().is_ok() {
        return Ok(Some(c2w));
    }
    c2w.unscaled().rigid().map(Some)
}
