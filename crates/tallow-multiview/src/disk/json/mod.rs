//! The three JSON layouts, told apart by their keys.

mod camera;
mod entry;
mod number;

use std::collections::HashSet;
use std::path::Path;

use self::entry::{Entry, number_in, text_in};
use self::number::{Number, quote_non_finite};
use super::frame::{DEPTH_SCALE, Layout, Listed};
use crate::pose::Pose;
use crate::{Error, SceneConfig};

pub(super) fn read(path: &Path, config: &SceneConfig) -> Result<(Layout, Vec<Listed>), Error> {
    let text = tallow_files::read_text(path)?;
    parse(&text, config).map_err(|cause| Error::invalid(path, cause))
}

fn parse(text: &str, config: &SceneConfig) -> Result<(Layout, Vec<Listed>), String> {
    let text = if config.rules > 1 { quote_non_finite(text) } else { text.into() };
    let parsed = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text)
            .map(|frames| Entry { frames: Some(frames), ..Entry::default() }),
        false => serde_json::from_str(&text),
    };
    let file: Entry = parsed.map_err(|error| error.to_string())?;
    let frames = file.frames.as_deref().ok_or("it has no `frames`")?;
    let one = |(number, frame)| {
        listed(number, frame, &file, config).map_err(|cause| format!("frame {number}: {cause}"))
    };
    let mut listed = frames.iter().enumerate().map(one).collect::<Result<Vec<_>, _>>()?;
    let layout = match frames.first().zip(listed.first()) {
        Some((frame, _)) if frame.w2c.is_some() => Layout::Opencv,
        Some((_, frame)) if frame.camera.focal.is_angle() => Layout::Blender,
        _ => Layout::Transforms,
    };
    if let Some(list) = &config.frame_list {
        keep_list(&mut listed, &file, list)?;
    }
    Ok((layout, listed))
}

fn listed(
    number: usize,
    frame: &Entry,
    file: &Entry,
    config: &SceneConfig,
) -> Result<Listed, String> {
    let c2w = pose(frame, config)?;
    let image = frame.file_path.as_ref().or(frame.image_path.as_ref());
    let to_units =
        config.depth_scale.or(number_in(&file.integer_depth_scale)).unwrap_or(DEPTH_SCALE);
    Ok(Listed {
        number,
        image: image.ok_or("it has neither `file_path` nor `image_path`")?.clone(),
        depth: text_in(&frame.depth_file_path).or_else(|| text_in(&frame.depth_path)),
        mask: text_in(&frame.mask_path),
        depth_scale: to_units * number_in(&file.applied_scale).unwrap_or(1.0),
        camera: camera::camera(frame, file, config)?,
        c2w,
    })
}

fn pose(frame: &Entry, config: &SceneConfig) -> Result<Pose, String> {
    let affine = |rows: &[[Number; 4]]| {
        Pose::affine(&Vec::from_iter(rows.iter().map(|row| row.map(|Number(number)| number))))
    };
    let (stated, c2w) = match (&frame.w2c, &frame.transform_matrix) {
        (Some(w2c), _) => affine(w2c).map(|w2c| (w2c, w2c.inverse()))?,
        (None, Some(c2w)) => affine(c2w).map(|c2w| (c2w, c2w.with_opencv_axes()))?,
        (None, None) => return Err("it has neither `w2c` nor `transform_matrix`".into()),
    };
    match stated.rigid() {
        Err(_) if config.rules > 1 => c2w.unscaled().rigid(),
        outcome => outcome.map(|_| c2w),
    }
}

/// Keeps the frames that nerfstudio's `train_filenames`, or another such list, names.
fn keep_list(listed: &mut Vec<Listed>, file: &Entry, list: &str) -> Result<(), String> {
    let lists = [
        ("train", &file.train_filenames),
        ("val", &file.val_filenames),
        ("test", &file.test_filenames),
    ];
    if list == "train" && lists.iter().all(|(_, names)| names.is_none()) {
        return Ok(());
    }
    let names = lists.iter().find_map(|(name, names)| names.as_ref().filter(|_| *name == list));
    let names = names
        .and_then(|names| names.as_array())
        .ok_or_else(|| format!("it has no list `{list}_filenames`"))?;
    let tidy = |name: &str| name.replace('\\', "/").trim_start_matches("./").to_owned();
    let known: HashSet<_> = listed.iter().map(|frame| tidy(&frame.image)).collect();
    let mut wanted = HashSet::new();
    for name in names {
        let known_name = name.as_str().map(tidy).filter(|name| known.contains(name));
        wanted.insert(
            known_name
                .ok_or_else(|| format!("`{list}_filenames` has {name}, which no frame has"))?,
        );
    }
    listed.retain(|frame| wanted.contains(&tidy(&frame.image)));
    Ok(())
}
