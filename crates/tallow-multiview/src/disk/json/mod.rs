//! The three JSON layouts, told apart by their keys.

mod camera;
mod entry;
mod file;
mod number;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tallow_files::Split;

use self::file::CameraFile;
use super::frame::Listed;
use super::info::Layout;
use super::role::{Role, SplitLists, tidy_name};
use crate::{Error, SceneConfig};

/// The frames of the file at `path`, with their roles. After them come the held-out frames that only
/// its `test_frames` or the `split_files` beside it have.
pub(super) fn read(
    path: &Path,
    split_files: &[(Split, PathBuf)],
    config: &SceneConfig,
) -> Result<(Layout, Vec<Listed>), Error> {
    let file = CameraFile::read(path)?;
    let mut frames = file.frames(config)?;
    let layout = file.layout(&frames);
    if let Some(list) = &config.frame_list {
        // The one list that is no split's is `all`.
        if let Some(split) = Split::named(list) {
            keep_list(&mut frames, &file, split)?;
        }
        return Ok((layout, frames));
    }

    let mut lists = SplitLists::default();
    for split in Split::ALL {
        if let Some(names) = file.list(split, &frames)? {
            lists.add(split, names);
        }
    }
    let mut others = file.test_frames(config)?;
    lists.add(Split::Test, images_of(&others));
    for (split, split_file) in split_files {
        if split_file == path {
            lists.add(*split, images_of(&frames));
            continue;
        }
        let split_file = CameraFile::read(split_file)?;
        if !split_file.names_images() {
            continue;
        }
        let of_split = split_file.frames(config)?;
        lists.add(*split, images_of(&of_split));
        others.extend(of_split);
    }
    append_new(&mut frames, others);
    if !lists.is_empty() {
        for frame in &mut frames {
            frame.role = lists.role_of(&frame.image);
        }
    }
    Ok((layout, frames))
}

fn images_of(frames: &[Listed]) -> impl Iterator<Item = &str> {
    frames.iter().map(|frame| frame.image.as_str())
}

/// Appends and numbers the frames whose image no earlier frame has.
fn append_new(frames: &mut Vec<Listed>, others: Vec<Listed>) {
    if others.is_empty() {
        return;
    }
    let mut known: HashSet<_> = images_of(frames).map(tidy_name).collect();
    for frame in others {
        if known.insert(tidy_name(&frame.image)) {
            frames.push(Listed { number: frames.len(), ..frame });
        }
    }
}

/// Keeps the frames of one list. In a file with no list, all frames are for training.
fn keep_list(frames: &mut Vec<Listed>, file: &CameraFile, split: Split) -> Result<(), Error> {
    if split == Split::Train && !file.has_lists() {
        return Ok(());
    }
    let Some(names) = file.list(split, frames)? else {
        return Err(file.invalid(format!("it has no list `{split}_filenames`")));
    };
    let mut kept = SplitLists::default();
    kept.add(Split::Train, names);
    frames.retain(|frame| kept.role_of(&frame.image) == Role::Train);
    Ok(())
}
