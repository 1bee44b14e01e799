//! Which scenes are held out for validation.

use tallow_loader::Fingerprint;

use crate::{Error, SceneConfig, SceneSource};

/// The scenes for training and those for validation, each in the source's order.
///
/// Those whose names hash lowest are held out. So the number is exact, and adding scenes moves few
/// others across. The folders that all names share don't count, so a moved copy is split alike.
pub(crate) fn split(
    source: &dyn SceneSource,
    config: &SceneConfig,
) -> Result<[Vec<usize>; 2], Error> {
    let scenes = source.scenes();
    let mut training = Vec::from_iter(0..scenes);
    if config.validation == 0.0 {
        return Ok([training, Vec::new()]);
    }
    let held_out = ((config.validation * scenes as f64).round() as usize).max(1);
    if held_out >= scenes {
        let problem = format!("of {} leaves none of {scenes} for training", config.validation);
        return Err(Error::setting("validation", problem));
    }
    let names = Vec::from_iter((0..scenes).map(|scene| source.name(scene)));
    let shared = shared_folders(&names).len();
    let seeded = Fingerprint::new().number(config.split_seed);
    training.sort_by_cached_key(|&scene| seeded.text(&names[scene][shared..]).finish());
    let mut validation = Vec::from_iter(training.drain(..held_out));
    training.sort_unstable();
    validation.sort_unstable();
    Ok([training, validation])
}

fn shared_folders(names: &[String]) -> &str {
    let first = &names[0];
    let mut prefixes = first.rmatch_indices('/').map(|(slash, _)| &first[..=slash]);
    prefixes.find(|prefix| names.iter().all(|name| name.starts_with(prefix))).unwrap_or("")
}
