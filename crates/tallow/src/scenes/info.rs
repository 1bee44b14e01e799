use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tallow_multiview::{SceneInfo, Split};

use crate::config_file::ConfigFile;
use crate::output::Output;
use crate::stderr::each_sound;

/// Show each scene's layout and how many of its images, depth maps and masks are there
#[derive(Args)]
#[command(after_help = "Example:\n  tallow scenes info data/scenes")]
pub struct Arguments {
    /// One scene, a folder of them, a file that lists them, or a store
    dir: PathBuf,
    /// TOML with the dataset's settings, such as `undistort` and `image_folder`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let config = ConfigFile::read(self.config.as_deref())?.scenes()?;
        each_sound(tallow_multiview::survey(&self.dir, &config)?, |info| print(output, &info))
    }
}

fn print(output: &mut Output, info: &SceneInfo) -> Result<()> {
    let &SceneInfo { layout, listed, views, depths, masks, prepared, .. } = info;
    let path = info.path.display().to_string();
    let mut line =
        json!({"path": path, "format": layout.to_string(), "views": views, "listed": listed});
    if info.split != Split::Train {
        line["split"] = info.split.name().into();
    }
    for (key, count) in [
        ("depths", depths),
        ("masks", masks),
        ("val_views", info.validation_views),
        ("test_views", info.test_views),
    ] {
        if count > 0 {
            line[key] = count.into();
        }
    }
    let mut format = layout.to_string();
    if let Some(size) = prepared {
        line["prepared"] = size.to_string().into();
        format += &format!(", prepared at {size}");
    }
    output.item(
        &line,
        [
            ("path", path),
            ("format", format),
            ("views", views.to_string()),
            ("listed", listed.to_string()),
            ("depths", depths.to_string()),
            ("masks", masks.to_string()),
            ("held out", held_out(info)),
        ],
    )
}

fn held_out(info: &SceneInfo) -> String {
    if info.split != Split::Train {
        return format!("all, for {}", info.split);
    }
    (info.views - info.training_views).to_string()
}
