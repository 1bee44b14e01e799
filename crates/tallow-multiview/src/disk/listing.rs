//! The frames of one camera file, with the files that are there for them.

use std::path::Path;

use super::discover::Found;
use super::frame::{Frame, Listed};
use super::image_paths::{
    DEPTHS, Finder, IMAGES, Kind, Located, MASKS, file_at, last_parts, natural_key,
};
use super::info::{Layout, Listing, SceneInfo};
use super::stored::Stored;
use super::{colmap, json, scannetpp};
use crate::camera::{Camera, Focal};
use crate::{Error, SceneConfig};

pub(super) fn read(found: &Found, config: &SceneConfig) -> Result<Listing, Error> {
    let invalid = |cause: String| Error::invalid(&found.cameras, cause);
    let (layout, listed) = read_cameras(found, config)?;
    let lost_poses = lost_poses(&listed).map_err(invalid)?;
    let base = match layout {
        Layout::Colmap => found.path.as_path(),
        _ => found.cameras.parent().unwrap_or(Path::new("")),
    };
    let mut finder = Finder::new(base, &found.cameras);
    let images = locate_images(&mut finder, &listed, config)?;

    let mut moved_image = None;
    if let Some((frame, image)) = listed.iter().zip(&images.files).find(|(_, file)| file.is_there())
    {
        check_scalable(frame, image, base).map_err(invalid)?;
        if images.has_moved {
            moved_image = Some(format!("{} for {}", image.path.display(), frame.image));
        }
    }
    let missing =
        images.files.iter().find(|image| !image.is_there()).map(|image| image.path.clone());

    let count = listed.len();
    let mut maps = Maps { finder, base, listed: &listed };
    let depths =
        maps.find(config.depth, &DEPTHS, config.depth_path.as_deref(), |frame| &frame.depth)?;
    let masks =
        maps.find(config.masks, &MASKS, config.mask_path.as_deref(), |frame| &frame.mask)?;
    let mut frames = usable_frames(listed, images.files, depths, masks);
    // nerfstudio and instant-ngp write frames in COLMAP's order, and sort them as they load.
    if matches!(layout, Layout::Transforms | Layout::Blender) {
        frames.sort_by_cached_key(|frame| natural_key(&frame.image.path.to_string_lossy()));
    }
    let info = SceneInfo::new(found.path.clone(), layout, count, &frames);
    Ok(Listing { info: SceneInfo { missing, lost_poses, ..info }, frames, moved_image })
}

fn read_cameras(found: &Found, config: &SceneConfig) -> Result<(Layout, Vec<Listed>), Error> {
    if !colmap::is_cameras_file(&found.cameras) {
        return json::read(&found.cameras, &found.split_files, config);
    }
    let mut listed = colmap::read(&found.cameras, config)?;
    if config.frame_list.as_deref() != Some("all") {
        scannetpp::assign_roles(&found.path, &mut listed)?;
    }
    Ok((Layout::Colmap, listed))
}

/// The numbers of the frames that have no pose. It is an error if none has one.
fn lost_poses(listed: &[Listed]) -> Result<Vec<usize>, String> {
    let lost = listed.iter().filter(|frame| frame.c2w.is_none());
    let lost = Vec::from_iter(lost.map(|frame| frame.number));
    match lost.first() {
        Some(first) if lost.len() == listed.len() => {
            Err(format!("frame {first}: the pose is not finite, and no other frame's is"))
        }
        _ => Ok(lost),
    }
}

fn locate_images(
    finder: &mut Finder<'_>,
    listed: &[Listed],
    config: &SceneConfig,
) -> Result<Located, Error> {
    let names = Vec::from_iter(listed.iter().map(|frame| frame.image.as_str()));
    let asked = config.image_folder.as_deref();
    if listed.iter().any(has_map_named_as_its_image) {
        return finder.locate(&names, &IMAGES, asked);
    }
    finder.locate_converted(&names, asked)
}

/// Whether only the extension tells its image from its depth map or its mask.
fn has_map_named_as_its_image(frame: &Listed) -> bool {
    let stem = |name: &str| Path::new(name).with_extension("");
    frame.depth.iter().chain(&frame.mask).any(|map| stem(map) == stem(&frame.image))
}

/// A focal length in pixels needs its image's size, if the image was found in a folder such as
/// `images_4` though its name does not say so.
fn check_scalable(frame: &Listed, image: &Stored, base: &Path) -> Result<(), String> {
    let folder = image.path.strip_prefix(base).ok().and_then(|below| below.iter().next()?.to_str());
    let folder = folder.unwrap_or_default();
    let is_reduced = folder.starts_with("images_") && !frame.image.contains(folder);
    if is_reduced && matches!(frame.camera, Camera { size: None, focal: Focal::Pixels(_), .. }) {
        return Err(format!(
            "it has no `w` and `h`, so its focal length cannot be scaled to {folder}"
        ));
    }
    Ok(())
}

/// Those that have their image and their pose.
fn usable_frames(
    listed: Vec<Listed>,
    images: Vec<Stored>,
    depths: ForEachFrame,
    masks: ForEachFrame,
) -> Vec<Frame> {
    let mut frames = Vec::with_capacity(listed.len());
    let maps = depths.into_iter().zip(masks);
    for ((listed, image), (depth, mask)) in listed.into_iter().zip(images).zip(maps) {
        let Listed { number, depth_scale, camera, c2w, role, .. } = listed;
        if let Some(c2w) = c2w
            && image.is_there()
        {
            frames.push(Frame { number, image, depth, mask, depth_scale, camera, c2w, role });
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
    fn find(
        &mut self,
        is_wanted: bool,
        kind: &Kind,
        asked: Option<&Path>,
        name_of: fn(&Listed) -> &Option<String>,
    ) -> Result<ForEachFrame, Error> {
        if !is_wanted {
            return Ok(vec![None; self.listed.len()]);
        }
        if let Some(asked) = asked {
            return self.named_after_images(&self.base.join(asked));
        }
        let names = Vec::from_iter(self.listed.iter().flat_map(name_of).map(String::as_str));
        let mut files = self.finder.locate(&names, kind, None)?.files.into_iter();
        let mut maps = Vec::with_capacity(self.listed.len());
        for frame in self.listed {
            let file = if name_of(frame).is_some() { files.next() } else { None };
            maps.push(file.map(Box::new));
        }
        Ok(maps)
    }

    /// `place` is a folder with a file for each image, or one file that serves all.
    fn named_after_images(&mut self, place: &Path) -> Result<ForEachFrame, Error> {
        if let Some(one) = file_at(place)? {
            return Ok(vec![Some(one.into()); self.listed.len()]);
        }
        let mut maps = Vec::with_capacity(self.listed.len());
        for frame in self.listed {
            maps.push(Some(self.named_after(&frame.image, place)?.into()));
        }
        Ok(maps)
    }

    /// COLMAP's rule: the map of `a/1.jpg` is `a/1.jpg.png`, or else `a/1.png`.
    fn named_after(&mut self, image: &str, folder: &Path) -> Result<Stored, Error> {
        let image = image.replace('\\', "/");
        let name = below_image_folder(&image);
        let appended = self.finder.file_like(&folder.join(format!("{name}.png")))?;
        if appended.is_there() {
            return Ok(appended);
        }
        let replaced = self.finder.file_like(&folder.join(Path::new(name).with_extension("")))?;
        Ok(if replaced.is_there() { replaced } else { appended })
    }
}

fn below_image_folder(name: &str) -> &str {
    name.split_once("images/").map_or_else(|| last_parts(name, 1), |(_, below)| below)
}
