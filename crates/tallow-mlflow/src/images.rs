//! Images as MLflow's `log_image(key=, step=)` leaves them, which is what its pages look for.

use tallow_runs::{LoggedImage, RunInfo};

use crate::names;

/// Without this tag, MLflow's pages do not look for a run's images.
pub(crate) const HAS_IMAGES_TAG: &str = "mlflow.loggedImages";
/// With the rest of the name, it stays within the 255 bytes of a file's name.
const MAX_KEY_BYTES: usize = 120;

/// The names of the full image and of the one that MLflow's grid shows.
///
/// MLflow's client puts the image's time and a random id in them. These hold the run's start and a
/// hash instead, so that an image which is sent again, or a step which is run again, replaces the
/// earlier file.
pub(crate) fn artifact_names(run: &RunInfo, image: &LoggedImage) -> [String; 2] {
    let hash = crc32fast::hash(image.key.as_bytes());
    let mut key = names::key(&image.key).replace('/', "~");
    if key.len() > MAX_KEY_BYTES {
        key.truncate(key.floor_char_boundary(MAX_KEY_BYTES));
        key += &format!("-{hash:08x}");
    }
    let stem = format!("images/{key}+step+{}+timestamp+{}+{hash:08x}", image.step, run.started_ms);
    [format!("{stem}.png"), format!("{stem}+compressed.png")]
}
