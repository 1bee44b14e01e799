//! Which scenes, and which views of scenes, are held out for validation and for the test.

use tallow_files::Split;
use tallow_loader::Fingerprint;

use crate::{Error, SceneConfig, SceneSource};

/// A scene as a member of one split.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub(crate) scene: usize,
    /// Which of the scene's views the split has: see [`SceneRequest::views`](crate::SceneRequest).
    pub(crate) views: Split,
}

impl Member {
    /// A scene with the views that it does not hold out. If it holds all out, it has those of its split.
    pub(crate) fn whole(scene: usize, source: &dyn SceneSource) -> Self {
        let views = if source.views(scene) == Some(0) { source.split(scene) } else { Split::Train };
        Self { scene, views }
    }

    /// `None` if the source does not know.
    pub(crate) fn count_views(self, source: &dyn SceneSource) -> Option<usize> {
        match self.views {
            Split::Train => source.views(self.scene),
            held_out => Some(source.held_out_views(self.scene, held_out)),
        }
    }
}

/// The members of each split, in the source's order.
pub(crate) struct Splits {
    pub(crate) train: Vec<Member>,
    pub(crate) validation: Vec<Member>,
    pub(crate) test: Vec<Member>,
}

impl Splits {
    /// What the source holds out, and the config's shares of the scenes that it leaves for training.
    pub(crate) fn new(source: &dyn SceneSource, config: &SceneConfig) -> Result<Self, Error> {
        let mut split_of = Vec::from_iter((0..source.scenes()).map(|scene| source.split(scene)));
        hold_out_shares(&mut split_of, source, config)?;
        Ok(Self {
            train: members(Split::Train, &split_of, source),
            validation: members(Split::Val, &split_of, source),
            test: members(Split::Test, &split_of, source),
        })
    }
}

fn members(split: Split, split_of: &[Split], source: &dyn SceneSource) -> Vec<Member> {
    let mut members = Vec::new();
    for (scene, &own_split) in split_of.iter().enumerate() {
        if own_split == split {
            members.push(Member::whole(scene, source));
        } else if split != Split::Train && source.held_out_views(scene, split) > 0 {
            members.push(Member { scene, views: split });
        }
    }
    members
}

/// The training scenes whose names hash lowest go to validation, and those that hash highest to the
/// test. So the numbers are exact, neither share moves the other, and adding scenes moves few across.
/// The folders that all names share are not hashed, so a moved copy is split alike.
fn hold_out_shares(
    split_of: &mut [Split],
    source: &dyn SceneSource,
    config: &SceneConfig,
) -> Result<(), Error> {
    let mut scenes = Vec::from_iter(0..split_of.len());
    scenes.retain(|&scene| split_of[scene] == Split::Train);
    let for_validation = count(config.validation, scenes.len());
    let for_test = count(config.test, scenes.len());
    if for_validation + for_test == 0 {
        return Ok(());
    }
    if for_validation + for_test >= scenes.len() {
        let setting = if for_test == 0 { "validation" } else { "test with validation" };
        let share = config.validation + config.test;
        let problem = format!("of {share} leaves none of {} for training", scenes.len());
        return Err(Error::setting(setting, problem));
    }

    let names = Vec::from_iter(scenes.iter().map(|&scene| source.name(scene)));
    let shared = shared_folders(&names).len();
    let seeded = Fingerprint::new().number(config.split_seed);
    let hashes = names.iter().map(|name| seeded.text(&name[shared..]).finish());
    let mut by_hash = Vec::from_iter(hashes.zip(scenes));
    by_hash.sort_unstable();
    for &(_, scene) in &by_hash[..for_validation] {
        split_of[scene] = Split::Val;
    }
    for &(_, scene) in &by_hash[by_hash.len() - for_test..] {
        split_of[scene] = Split::Test;
    }
    Ok(())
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
