//! Which scenes, and which views of scenes, are held out for validation and for the test.

use tallow_files::Split;
use tallow_loader::Fingerprint;

use crate::held_out_views::{self, Part};
use crate::{Error, SceneConfig, SceneSource};

/// A scene as a member of one split.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub(crate) scene: usize,
    /// Which of the scene's views the split has: see [`SceneRequest::views`](crate::SceneRequest).
    pub(crate) views: Split,
    /// Which of those a sample may have.
    pub(crate) part: Part,
}

impl Member {
    /// A scene with the views that it does not hold out. If it holds all out, it has those of its split.
    pub(crate) fn whole(scene: usize, source: &dyn SceneSource) -> Self {
        let views = if source.views(scene) == Some(0) { source.split(scene) } else { Split::Train };
        Self { scene, views, part: Part::Whole }
    }

    /// The views that a sample chooses among. `None` if the source does not know.
    pub(crate) fn count_views(
        self,
        source: &dyn SceneSource,
        config: &SceneConfig,
    ) -> Option<usize> {
        let views = match self.views {
            Split::Train => source.views(self.scene)?,
            held_out => source.held_out_views(self.scene, held_out),
        };
        match self.part {
            Part::Whole => Some(views),
            _ => Some(held_out_views::count_for_training(views, config.validation_views)),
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
        let mut splits = Self {
            train: members(Split::Train, &split_of, source),
            validation: members(Split::Val, &split_of, source),
            test: members(Split::Test, &split_of, source),
        };
        if config.validation_views > 0.0 {
            splits.hold_out_views(source, config)?;
        }
        Ok(splits)
    }

    /// Makes a member of validation from each view that the config's share holds out. A scene whose
    /// files hold out views for validation keeps to those, as in nerfstudio.
    fn hold_out_views(
        &mut self,
        source: &dyn SceneSource,
        config: &SceneConfig,
    ) -> Result<(), Error> {
        let share = config.validation_views;
        let most_inputs = config.buckets_in_use().map(|bucket| bucket.inputs).max().unwrap_or(0);
        for member in &mut self.train {
            let scene = member.scene;
            if source.held_out_views(scene, Split::Val) > 0 || source.damage(scene).is_some() {
                continue;
            }
            let Some(views) = source.views(scene) else {
                let problem =
                    format!("needs the number of views, which {} lacks", source.name(scene));
                return Err(Error::setting("validation_views", problem));
            };
            member.part = Part::Training;
            // Training warns of a scene that is too short for a bucket.
            if held_out_views::count_for_training(views, share) >= most_inputs {
                let targets = held_out_views::for_validation(views, share).into_iter();
                self.validation
                    .extend(targets.map(|view| Member { part: Part::Target(view), ..*member }));
            }
        }
        self.validation.sort_by_key(|member| member.scene);
        if self.validation.is_empty() {
            let problem = format!("of {share} holds out no view, since the scenes have so few");
            return Err(Error::setting("validation_views", problem));
        }
        Ok(())
    }
}

fn members(split: Split, split_of: &[Split], source: &dyn SceneSource) -> Vec<Member> {
    let mut members = Vec::new();
    for (scene, &own_split) in split_of.iter().enumerate() {
        if own_split == split {
            members.push(Member::whole(scene, source));
        } else if split != Split::Train && source.held_out_views(scene, split) > 0 {
            members.push(Member { scene, views: split, part: Part::Whole });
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
