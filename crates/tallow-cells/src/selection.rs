use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tallow_loader::Rng;

use crate::anndata::as_integer;
use crate::{AnnData, Error};

/// An error keeps no more names than this.
const MOST_LISTED: usize = 1 << 20;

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
        self.among_each(names.iter().map(String::as_str), what, seed, path)
    }

    pub(crate) fn among_each<'a>(
        &self,
        names: impl ExactSizeIterator<Item = &'a str> + Clone,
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
            Self::Names(wanted) => named(wanted, names.clone()).map_err(|unknown| {
                let there: Vec<_> = names.clone().take(MOST_LISTED).map(Into::into).collect();
                Error::missing(path, what, unknown, &there)
            })?,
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

/// The places of all that have a wanted name. An `Err` is one that none has.
fn named<'a, 'b>(
    wanted: &'a [String],
    names: impl Iterator<Item = &'b str>,
) -> Result<Vec<usize>, &'a str> {
    let mut is_found: HashMap<_, _> = wanted.iter().map(|name| (name.as_str(), false)).collect();
    let mut is_wanted = |name: &str| is_found.get_mut(name).map(|found| *found = true).is_some();
    let places =
        names.enumerate().filter(|(_, name)| is_wanted(name)).map(|(place, _)| place).collect();
    wanted.iter().find(|name| !is_found[name.as_str()]).map_or(Ok(places), |name| Err(name))
}

/// Whether each cell has, in every one of some columns, one of that column's labels.
pub(crate) fn cells_labelled(
    data: &AnnData,
    wanted: &BTreeMap<String, Vec<String>>,
) -> Result<Vec<bool>, Error> {
    let mut is_labelled = vec![true; data.cells()];
    for (column, wanted) in wanted {
        let labels = data.labels(column)?;
        let as_stored = |name: &String| {
            let same_number =
                || labels.names.iter().find(|label| as_integer(label) == as_integer(name));
            if labels.names.contains(name) { name } else { same_number().unwrap_or(name) }.clone()
        };
        let wanted = Selection::Names(wanted.iter().map(as_stored).collect()).among(
            &labels.names,
            "label",
            0,
            data.path(),
        )?;
        for (is_labelled, code) in is_labelled.iter_mut().zip(labels.codes) {
            *is_labelled &= code.is_some_and(|code| wanted.binary_search(&(code as usize)).is_ok());
        }
    }
    Ok(is_labelled)
}
