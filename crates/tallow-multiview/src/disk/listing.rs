//! The frames of one camera file, with the files that are there for them.

use std::path::Path;

use super::discover::Found;
use super::frame::{Frame, Layout, Listed, SceneInfo};
use super::image_paths::{DEPTHS, Finder, IMAGES, Kind, MASKS, file_at, last_parts, natural_key};
use super::remarks::Remark;
use super::stored::Stored;
use super::{colmap, json};
use crate::camera::{Camera, Focal};
use crate::{Error, SceneConfig};

pub(super) struct Listing {
    pub(super) info: SceneInfo,
    pub(super) frames: Vec<Frame>,
    pub(super) remark: Option<Remark>,
}

pub(super) fn read(found: &Found, config: &SceneConfig) -> Result<Listing, Error> {
    let (layout, listed, base) = if colmap::is_cameras_file(&found.cameras) {
        (Layout::Colmap, colmap::read(&found.cameras, config)?, found.path.as_path())
    } else {
        let (layout, listed) = json::read(&found.cameras, config)?;
        (layout, listed, found.cameras.parent().unwrap_or(Path::new("")))
    };
    let mut finder = Finder::new(base, &found.cameras, config.rules);
    let names = Vec::from_iter(listed.iter().map(|frame| frame.image.as_str()));
    let images = finder.locate(&names, &IMAGES, config.image_folder.as_deref())?;
    let first = listed.iter().zip(&images.files).find(|(_, image)| image.is_there());
    first
        .map_or(Ok(()), |(frame, image)| check_scalable(frame, image, base))
        .map_err(|cause| Error::invalid(&found.cameras, cause))?;
    let remark = first.filter(|_| images.has_moved).map(|(frame, image)| {
        Remark::MovedImages(format!("{} for {}", image.path.display(), frame.image))
    });
    let missing =
        images.files.iter().find(|image| !image.is_there()).map(|image| image.path.clone());

    let count = listed.len();
    let maps = Maps { finder, base, listed: &listed }.find_both(config)?;
    let mut frames = frames_with_images(listed, images.files, maps);
    // nerfstudio and instant-ngp write frames in COLMAP's order, and sort them as they load.
    if matches!(layout, Layout::Transforms | Layout::Blender) {
        frames.sort_by_cached_key(|frame| natural_key(&frame.image.path.to_string_lossy()));
    }
    let info = SceneInfo { missing, ..SceneInfo::new(found.path.clone(), layout, count, &frames) };
    Ok(Listing { info, frames, remark })
}

/// A focal length in pixels needs its image's size, if the image was found in a folder such as
/// `images_4` though its name does not say so.
fn check_scalable(frame: &Listed, image: &Stored, base: &Path) -> Result<(), String> {
    let folder = image.path.strip_prefix(base).ok().and_then(|below| below.iter().next()?.to_str());
    let reduced =
        folder.filter(|folder| folder.starts_with("images_") && !frame.image.contains(folder));
    match (reduced, &frame.camera) {
        (Some(folder), Camera { size: None, focal: Focal::Pixels(_), .. }) => {
            Err(format!("it has no `w` and `h`, so its focal length cannot be scaled to {folder}"))
        }
        _ => Ok(()),
    }
}

fn frames_with_images(
    listed: Vec<Listed>,
    images: Vec<Stored>,
    [depths, masks]: [ForEachFrame; 2],
) -> Vec<Frame> {
    let mut frames = Vec::with_capacity(listed.len());
    for ((listed, image), (depth, mask)) in
        listed.into_iter().zip(images).zip(depths.into_iter().zip(masks))
    {
        let Listed { number, depth_scale, camera, c2w, .. } = listed;
        if image.is_there() {
            frames.push(Frame { number, image, depth, mask, depth_scale, camera, c2w });
        }
    }
    frames
}

/// Finds depth maps and masks.
struct Maps<'a> {
    finder: Finder<'a>,
    base: &'a Path,
    listed: &'a [Listed],
}

type ForEachFrame = Vec<Option<Box<Stored>>>;

impl Maps<'_> {
    fn find_both(mut self, config: &SceneConfig) -> Result<[ForEachFrame; 2], Error> {
        Ok([
            self.find(config.depth, &DEPTHS, config.depth_path.as_deref(), |frame| &frame.depth)?,
            self.find(config.masks, &MASKS, config.mask_path.as_deref(), |frame| &frame.mask)?,
        ])
    }

    fn find(
        &mut self,
        is_wanted: bool,
        kind: &Kind,
        asked: Option<&Path>,
        name_of: fn(&Listed) -> &Option<String>,
    ) -> Result<ForEachFrame, Error> {
        match asked {
            _ if !is_wanted => Ok(vec![None; self.listed.len()]),
            Some(asked) => self.named_after_images(&self.base.join(asked)),
            None => {
                let names =
                    Vec::from_iter(self.listed.iter().flat_map(name_of).map(String::as_str));
                let mut files = self.finder.locate(&names, kind, None)?.files.into_iter();
                let of_frame =
                    |frame| name_of(frame).as_ref().and_then(|_| files.next()).map(Box::new);
                Ok(self.listed.iter().map(of_frame).collect())
            }
        }
    }

    /// COLMAP's rule: that of `a/1.jpg` is `a/1.jpg.png`, or else `a/1.png`. A file serves all.
    fn named_after_images(&mut self, place: &Path) -> Result<ForEachFrame, Error> {
        if let Some(one) = file_at(place)? {
            return Ok(vec![Some(one.into()); self.listed.len()]);
        }
        let mut of_frame = |frame: &Listed| {
            let name = frame.image.replace('\\', "/");
            let name = Path::new(below_image_folder(&name));
            let mut with_extension = name.as_os_str().to_owned();
            with_extension.push(".png");
            let mut file = self.finder.file_like(&place.join(with_extension))?;
            if !file.is_there() {
                let other = self.finder.file_like(&place.join(name.with_extension("")))?;
                file = if other.is_there() { other } else { file };
            }
            Ok(Some(file.into()))
        };
        self.listed.iter().map(&mut of_frame).collect()
    }
}

fn below_image_folder(name: &str) -> &str {
    name.split_once("images/").map_or_else(|| last_parts(name, 1), |(_, below)| below)
}
