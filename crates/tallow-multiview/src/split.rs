//! Which scenes are held out for validation and for the test.

use tallow_loader::Fingerprint;

use crate::{Error, SceneConfig, SceneSource};

/// The scenes of each split, in the source's order.
pub(crate) struct Splits {
    pub(crate) train: Vec<usize>,
    pub(crate) validation: Vec<usize>,
    pub(crate) test: Vec<usize>,
}

/// The scenes whose names hash lowest are for validation, and those that hash highest for the test.
/// So the numbers are exact, neither share moves the other, and adding scenes moves few across. The
/// folders that all names share are not hashed, so a moved copy is split alike.
pub(crate) fn split(source: &dyn SceneSource, config: &SceneConfig) -> Result<Splits, Error> {
    let scenes = source.scenes();
    let mut train = Vec::from_iter(0..scenes);
    let for_validation = count(config.validation, scenes);
    let for_test = count(config.test, scenes);
    if for_validation + for_test == 0 {
        return Ok(Splits { train, validation: Vec::new(), test: Vec::new() });
    }
    if for_validation + for_test >= scenes {
        let setting = if for_test == 0 { "validation" } else { "test with validation" };
        let share = config.validation + config.test;
        return Err(Error::setting(
            setting,
            format!("of {share} leaves none of {scenes} for training"),
        ));
    }
    let names = Vec::from_iter((0..scenes).map(|scene| source.name(scene)));
    let shared = shared_folders(&names).len();
    let seeded = Fingerprint::new().number(config.split_seed);
    train.sort_by_cached_key(|&scene| seeded.text(&names[scene][shared..]).finish());
    let mut test = train.split_off(scenes - for_test);
    let mut validation = Vec::from_iter(train.drain(..for_validation));
    for split in [&mut train, &mut validation, &mut test] {
        split.sort_unstable();
    }
    Ok(Splits { train, validation, test })
}

/// A share above 0 holds out at least one scene.
fn count(share: f64, scenes: usize) -> usize {
    if share == 0.0 { 0 } else { ((share * scenes as f64).round() as usize).max(1) }
}

fn shared_folders(names: &[String]) -> &str {
    let first = &names[0];
    let mut prefixes = first.rmatch_indices('/').map(|(slash, _)| &first[..=slash]);
    prefixes.find(|prefix| names.iter().all(|name| name.starts_with(prefix))).unwrap_or("")
}
