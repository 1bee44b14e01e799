//! What users should know of their scenes, with one message for each kind.

use tallow_files::Split;

use super::info::SceneInfo;

const MOST_NAMED: usize = 5;

/// Each list has an item for each scene that it concerns.
#[derive(Default)]
pub(super) struct Remarks {
    pub(super) chosen_models: Vec<String>,
    pub(super) moved_images: Vec<String>,
    without_images: Vec<String>,
    missing_images: Vec<String>,
    lost_poses: Vec<String>,
    held_out_scenes: Vec<String>,
    held_out_views: Vec<String>,
}

impl Remarks {
    pub(super) fn add(&mut self, info: &SceneInfo) {
        let path = info.path.display();
        if info.is_empty() {
            self.without_images.push(describe_images(info));
        } else if info.views + info.lost_poses.len() < info.listed {
            self.missing_images.push(describe_images(info));
        }
        if !info.lost_poses.is_empty() {
            let frames =
                Vec::from_iter(info.lost_poses.iter().map(|frame| format!("frame {frame}")));
            let count = frames.len();
            let listed = info.listed;
            self.lost_poses.push(format!("{path} ({count} of {listed}: {})", first_few(&frames)));
        }
        if info.split != Split::Train {
            self.held_out_scenes.push(format!("{path} ({})", info.split));
        } else if info.training_views < info.views {
            let held_out = info.views - info.training_views;
            self.held_out_views.push(format!("{path} ({held_out} of {})", info.views));
        }
    }

    pub(super) fn log(&self) {
        note("whose largest COLMAP model is not the first", &self.chosen_models);
        note("with images elsewhere than listed", &self.moved_images);
        note("held out of training by name", &self.held_out_scenes);
        note("with views that are held out of training", &self.held_out_views);
        warn("left out, having none of their images", &self.without_images);
        warn("used without their missing images", &self.missing_images);
        warn("used without the frames whose pose is not finite", &self.lost_poses);
    }
}

pub(super) fn describe_images(
    SceneInfo { path, views, listed, missing, .. }: &SceneInfo,
) -> String {
    let tried = match missing {
        Some(image) => format!("; there is no {}", image.display()),
        None => String::new(),
    };
    format!("{} ({views} of {listed} images are there{tried})", path.display())
}

fn note(what: &str, scenes: &[String]) {
    if let Some(first) = scenes.first() {
        log::info!("{} {what}, such as {first}", counted(scenes.len()));
    }
}

fn warn(what: &str, scenes: &[String]) {
    if !scenes.is_empty() {
        log::warn!("{} {what}: {}", counted(scenes.len()), first_few(scenes));
    }
}

fn first_few(names: &[String]) -> String {
    if names.len() <= MOST_NAMED {
        return names.join(", ");
    }
    format!("{}, and more", names[..MOST_NAMED].join(", "))
}

pub(super) fn counted(scenes: usize) -> String {
    format!("{scenes} scene{}", if scenes == 1 { "" } else { "s" })
}
