use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tallow_loader::Rng;

use crate::Error;

/// Some of a screen's cells, genes or conditions. In a config file it is a number or a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a share from 0 to 1, a list of names, or a list of places")]
#[non_exhaustive]
pub enum Selection {
    /// A share from 0 to 1, drawn by the config's `selection_seed`. Above 0 it is at least one.
    Share(f64),
    /// All that have one of these names.
    Names(Vec<String>),
    /// Those at these places in the file, or for conditions in sorted order, counted from 0.
    Places(Vec<usize>),
}

impl Selection {
    /// The selected places among `names`, rising.
    pub(crate) fn among(
        &self,
        names: &[String],
        what: &'static str,
        seed: u64,
        path: &Path,
    ) -> Result<Vec<usize>, Error> {
        let mut places: Vec<_> = match self {
            &Self::Share(share @ 0.0..=1.0) => {
                let count =
                    ((share * names.len() as f64).round() as usize).max((share > 0.0).into());
                Rng::new(&[seed])
                    .named(what)
                    .choose(&mut (0..names.len()).collect::<Vec<_>>(), count)
                    .into()
            }
            Self::Share(share) => {
                return Err(Error::setting(
                    "a share",
                    format!("of {what}s must be from 0 to 1, not {share}"),
                ));
            }
            Self::Names(wanted) => {
                let known: HashSet<_> = names.iter().collect();
                if let Some(name) = wanted.iter().find(|name| !known.contains(name)) {
                    return Err(Error::missing(path, what, name, names));
                }
                let wanted: HashSet<_> = wanted.iter().collect();
                (0..names.len()).filter(|&place| wanted.contains(&names[place])).collect()
            }
            Self::Places(places) => places.clone(),
        };
        places.sort_unstable();
        places.dedup();
        match places.last().filter(|&&last| last >= names.len()) {
            Some(last) => Err(Error::invalid(
                path,
                format!("there is no {what} {last}: the {} count from 0", names.len()),
            )),
            None => Ok(places),
        }
    }
}
