//! A file that fixes each scene's frames: `{"scene": {"context": [0, 8], "target": [4]}}`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::frame::Frame;
use super::remarks::counted;
use crate::{Bucket, Error};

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

impl FixedFrames {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let scenes = serde_json::from_str(&tallow_files::read_text(path)?)
            .map_err(|error| Error::invalid(path, error))?;
        Ok(Self { path: path.into(), scenes })
    }

    /// Says which scenes are left out. `found` of those that it names are at `path`.
    pub(super) fn account_for(&self, path: &Path, found: usize) -> Result<(), Error> {
        let file = self.path.display();
        if found == 0 {
            return Err(Error::invalid(
                &self.path,
                format!("it names no scene of {}", path.display()),
            ));
        }
        let named = self.scenes.values().flatten().count();
        if named > found {
            log::warn!("{file}: {} of its scenes are not in {}", named - found, path.display());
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

    /// The places among `frames` of the inputs, then the targets.
    pub(super) fn places(
        &self,
        scene: &Path,
        frames: &[Frame],
        buckets: &[Bucket],
    ) -> Result<Vec<usize>, Error> {
        let bad =
            |cause: String| Error::invalid(&self.path, format!("{}: {cause}", scene.display()));
        let Choice { inputs, targets } =
            self.of(scene).ok_or_else(|| bad("it has no entry".into()))?;
        if let Some(bucket) = buckets
            .iter()
            .find(|bucket| (bucket.inputs, bucket.targets) != (inputs.len(), targets.len()))
        {
            return Err(bad(format!(
                "{}+{} frames do not fit the bucket {bucket}",
                inputs.len(),
                targets.len()
            )));
        }
        if inputs.is_empty() {
            return Err(bad("it has no input".into()));
        }
        let place = |&number: &f64| {
            let place = frames.iter().position(|frame| frame.number as f64 == number);
            place.ok_or_else(|| bad(format!("there is no frame {number} with an image")))
        };
        inputs.iter().chain(targets).map(place).collect()
    }
}
