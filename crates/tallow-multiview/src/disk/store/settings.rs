use std::str::FromStr;

use derive_setters::Setters;
use serde_json::{Map, Value, json};

use crate::{Error, SceneConfig, Size};

/// What a store holds.
#[derive(Clone, Debug, PartialEq, Eq, Setters)]
#[setters(prefix = "with_")]
#[non_exhaustive]
pub struct PrepareConfig {
    /// The size of every view.
    #[setters(skip)]
    pub size: Size,
    /// How pixels are stored. Default: raw.
    pub pixels: Pixels,
    /// JPEG's quality, from 1 to 100. Default 95.
    pub quality: u8,
    /// Whether depth maps are kept, where there are any. Default true.
    pub depth: bool,
    /// Likewise masks.
    pub masks: bool,
    /// A file of pixels ends once it is this large. Default 1 GiB.
    pub part_bytes: u64,
}

impl PrepareConfig {
    /// The defaults, for views of `size`.
    pub fn new(size: Size) -> Self {
        Self {
            size,
            pixels: Pixels::Raw,
            quality: 95,
            depth: true,
            masks: true,
            part_bytes: 1 << 30,
        }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        self.size.checked()?;
        if !(1..=100).contains(&self.quality) {
            return Err(Error::setting(
                "quality",
                format!("must be 1 to 100, not {}", self.quality),
            ));
        }
        Ok(())
    }
}

/// How a store holds pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pixels {
    /// Three bytes each: exact, and the fastest.
    Raw,
    /// Smaller, slower and lossy. Depth maps and masks are deflated, and stay exact.
    Jpeg,
}

impl FromStr for Pixels {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "raw" => Ok(Self::Raw),
            "jpeg" => Ok(Self::Jpeg),
            _ => Err(format!("expected raw or jpeg, found {text:?}")),
        }
    }
}

/// The settings that decide a view, and so are fixed once a store is prepared.
pub(super) fn fixed_settings(config: &SceneConfig) -> Value {
    let text =
        |path: &Option<std::path::PathBuf>| path.as_ref().map(|path| path.display().to_string());
    json!({
        "background": config.background,
        "colmap_model": config.colmap_model,
        "depth_path": text(&config.depth_path),
        "depth_scale": config.depth_scale,
        "frame_list": config.frame_list,
        "image_folder": config.image_folder,
        "mask_path": text(&config.mask_path),
        "ray_depth": config.ray_depth,
        "stretch_maps": config.stretch_maps,
        "undistort": config.undistort,
    })
}

/// A setting that is left at its default takes the store's value. Any other must agree with it.
/// A recorded setting that the config does not have is null on both sides, and so is passed over.
pub(super) fn check_agreement(stored: &str, config: &SceneConfig) -> Result<(), String> {
    let stored: Map<String, Value> =
        serde_json::from_str(stored).map_err(|error| error.to_string())?;
    let asked = fixed_settings(config);
    let default = fixed_settings(&SceneConfig::default());
    for (name, value) in &stored {
        if asked[name] != default[name] && asked[name] != *value {
            let value = if value.is_null() { "its default".into() } else { value.to_string() };
            return Err(format!(
                "it was prepared with `{name}` = {value}, not {}; prepare it again, or leave that setting out",
                asked[name]
            ));
        }
    }
    Ok(())
}
