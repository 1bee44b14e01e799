//! What users should know of their scenes, with one warning for each kind.

use super::frame::SceneInfo;

const NAMED_IN_A_WARNING: usize = 5;

/// Each holds its scene's part of the warning.
#[derive(Clone, Debug)]
pub(super) enum Remark {
    LargerModel(String),
    MovedImages(String),
}

pub(super) fn warn_of<'a>(
    remarks: impl Iterator<Item = &'a Remark>,
    infos: impl Iterator<Item = &'a SceneInfo>,
) {
    let mut larger = Vec::new();
    let mut moved = Vec::new();
    for remark in remarks {
        match remark {
            Remark::LargerModel(text) => larger.push(text.clone()),
            Remark::MovedImages(text) => moved.push(text.clone()),
        }
    }
    warn("with a larger COLMAP model, which `colmap_model = \"largest\"` chooses", &larger);
    if let Some(first) = moved.first() {
        log::info!("{} with images elsewhere than listed, such as {first}", counted(moved.len()));
    }

    let (empty, partial): (Vec<_>, Vec<_>) = infos
        .filter(|info| info.views < info.listed || info.views == 0)
        .partition(|info| info.views == 0);
    let described = |infos: Vec<&SceneInfo>| Vec::from_iter(infos.into_iter().map(describe));
    warn("left out, having none of their images", &described(empty));
    warn("used without their missing images", &described(partial));
}

fn describe(SceneInfo { path, views, listed, missing, .. }: &SceneInfo) -> String {
    let tried = missing.as_ref().map(|path| format!("; there is no {}", path.display()));
    format!(
        "{} ({views} of {listed} images are there{})",
        path.display(),
        tried.unwrap_or_default()
    )
}

fn warn(what: &str, scenes: &[String]) {
    let named = scenes[..scenes.len().min(NAMED_IN_A_WARNING)].join(", ");
    let more = if scenes.len() > NAMED_IN_A_WARNING { ", and more" } else { "" };
    if !scenes.is_empty() {
        log::warn!("{} {what}: {named}{more}", counted(scenes.len()));
    }
}

pub(super) fn counted(scenes: usize) -> String {
    format!("{scenes} scene{}", if scenes == 1 { "" } else { "s" })
}
