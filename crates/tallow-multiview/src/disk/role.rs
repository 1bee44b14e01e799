//! Which split a frame of a scene belongs to.

use std::collections::HashSet;

use tallow_files::Split;

/// What a frame is used for. Many datasets list the same frames for validation and for the test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Train,
    Val,
    Test,
    ValAndTest,
    /// Its file lists the frames for training, and no list has this one.
    Unlisted,
}

/// A role's index here is its number in a store.
pub(super) const ROLES: [Role; 5] =
    [Role::Train, Role::Val, Role::Test, Role::ValAndTest, Role::Unlisted];

impl Role {
    pub(super) fn is_for(self, split: Split) -> bool {
        match self {
            Self::Train => split == Split::Train,
            Self::Val => split == Split::Val,
            Self::Test => split == Split::Test,
            Self::ValAndTest => split != Split::Train,
            Self::Unlisted => false,
        }
    }
}

/// The images that a scene's files list for each split.
#[derive(Default)]
pub(super) struct SplitLists {
    /// `None` where there is no such list, and all that is not held out is for training.
    train: Option<HashSet<String>>,
    val: HashSet<String>,
    test: HashSet<String>,
}

impl SplitLists {
    pub(super) fn add<'a>(&mut self, split: Split, images: impl IntoIterator<Item = &'a str>) {
        let list = match split {
            Split::Train => self.train.get_or_insert_default(),
            Split::Val => &mut self.val,
            Split::Test => &mut self.test,
        };
        list.extend(images.into_iter().map(tidy_name));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.train.is_none() && self.val.is_empty() && self.test.is_empty()
    }

    /// An image that is listed for training is not held out, whatever other list repeats it: a scene
    /// with no split often has the same list three times.
    pub(super) fn role_of(&self, image: &str) -> Role {
        let image = tidy_name(image);
        if self.train.as_ref().is_some_and(|train| train.contains(&image)) {
            return Role::Train;
        }
        match (self.val.contains(&image), self.test.contains(&image)) {
            (true, true) => Role::ValAndTest,
            (true, false) => Role::Val,
            (false, true) => Role::Test,
            (false, false) if self.train.is_some() => Role::Unlisted,
            (false, false) => Role::Train,
        }
    }
}

/// One spelling for the ways in which files name one image.
pub(super) fn tidy_name(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches("./").to_owned()
}
