//! A file that fixes each scene's frames: `{"scene": {"context": [0, 8], "target": [4]}}`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tallow_files::Split;

use super::frame::Frame;
use super::remarks::counted;
use super::role::Role;
use crate::failures::are_too_many;
use crate::{Bucket, Error, SceneConfig};

pub(super) struct FixedFrames {
    path: PathBuf,
    /// A scene that is `null` is left out, as in pixelSplat's evaluation indexes.
    scenes: BTreeMap<String, Option<Choice>>,
}

#[derive(Deserialize)]
pub(super) struct Choice {
    #[serde(alias = "context")]
    inputs: Vec<f64>,
    #[serde(alias = "target")]
    targets: Vec<f64>,
}

/// One scene's fixed frames.
#[derive(Debug)]
pub(super) struct Fixed {
    /// The positions among its frames of the inputs, then the targets.
    pub(super) positions: Vec<usize>,
    /// The split that holds any of them out, so that the sample as a whole belongs to it.
    pub(super) held_out_for: Option<Split>,
}

impl FixedFrames {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let scenes = serde_json::from_str(&tallow_files::read_text(path)?)
            .map_err(|error| Error::invalid(path, error))?;
        Ok(Self { path: path.into(), scenes })
    }

    /// Says which scenes are left out. `found` of those that it names are at `path`.
    pub(super) fn account_for(
        &self,
        path: &Path,
        found: usize,
        config: &SceneConfig,
    ) -> Result<(), Error> {
        let file = self.path.display();
        if found == 0 {
            return Err(Error::invalid(
                &self.path,
                format!("it names no scene of {}", path.display()),
            ));
        }
        let named = self.scenes.values().flatten().count();
        if named > found {
            let absent = named - found;
            let cause =
                format!("{file}: {absent} of its {named} scenes are not in {}", path.display());
            if are_too_many(absent, named) && !config.allow_unusable_scenes {
                return Err(Error::TooManyUnusable { cause });
            }
            log::warn!("{cause}");
        }
        let nulls = self.scenes.len() - named;
        log::info!("{file}: it chooses {}, and has {nulls} that are null", counted(found));
        Ok(())
    }

    /// A key is the end of the scene's path, without `.json`. The longest that fits counts.
    pub(super) fn of(&self, scene: &Path) -> Option<&Choice> {
        let name = scene.to_string_lossy();
        let name = name.trim_end_matches('/').trim_end_matches(".json");
        let ends =
            [name].into_iter().chain(name.match_indices('/').map(|(slash, _)| &name[slash + 1..]));
        ends.filter_map(|end| self.scenes.get(end)).next()?.as_ref()
    }

    /// Finds the scene's fixed frames among all its `frames`.
    pub(super) fn find(
        &self,
        scene: &Path,
        frames: &[Frame],
        buckets: &[Bucket],
    ) -> Result<Fixed, Error> {
        let invalid =
            |cause: &str| Error::invalid(&self.path, format!("{}: {cause}", scene.display()));
        let Choice { inputs, targets } =
            self.of(scene).ok_or_else(|| invalid("it has no entry"))?;
        for bucket in buckets {
            if bucket.inputs != inputs.len() || bucket.targets != targets.len() {
                let counts = format!("{}+{}", inputs.len(), targets.len());
                return Err(invalid(&format!("{counts} frames do not fit the bucket {bucket}")));
            }
        }
        if inputs.is_empty() {
            return Err(invalid("it has no input"));
        }
        let mut positions = Vec::new();
        for &number in inputs.iter().chain(targets) {
            match frames.iter().position(|frame| frame.number as f64 == number) {
                Some(position) => positions.push(position),
                None => {
                    let cause = format!("there is no frame {number} with an image and a pose");
                    return Err(invalid(&cause));
                }
            }
        }
        let roles = Vec::from_iter(positions.iter().map(|&position| frames[position].role));
        Ok(Fixed { positions, held_out_for: held_out_for(&roles) })
    }
}

/// The test wins, since validation must not see its frames either.
fn held_out_for(roles: &[Role]) -> Option<Split> {
    let holds_any = |&split: &Split| roles.iter().any(|role| role.is_for(split));
    [Split::Test, Split::Val].into_iter().find(holds_any)
}
