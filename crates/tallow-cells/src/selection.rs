use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tallow_anndata::internal::as_integer;
use tallow_loader::Rng;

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
    /// The indices of the selected ones among `names`, rising. `what` they are and the `path` are for errors.
    pub(crate) fn among(
        &self,
        names: &[String],
        what: &'static str,
        seed: u64,
        path: &Path,
    ) -> Result<Vec<usize>, Error> {
        self.among_each(names.iter().map(String::as_str), what, seed, path)
    }

    /// As [`among`](Self::among), for names that are not in a list.
    pub(crate) fn among_each<'a>(
        &self,
        names: impl ExactSizeIterator<Item = &'a str> + Clone,
        what: &'static str,
        seed: u64,
        path: &Path,
    ) -> Result<Vec<usize>, Error> {
        let total = names.len();
        let mut indices = match self {
            Self::Share(share) => draw_share(*share, total, what, seed)?,
            Self::Names(wanted) => indices_of(wanted, names.clone()).map_err(|unknown| {
                let there: Vec<_> = names.take(MOST_LISTED).map(Into::into).collect();
                Error::missing(path, what, unknown, &there)
            })?,
            Self::Places(indices) => indices.clone(),
        };
        indices.sort_unstable();
        indices.dedup();
        if let Some(&last) = indices.last()
            && last >= total
        {
            let cause = format!("there is no {what} {last}: the {total} count from 0");
            return Err(Error::invalid(path, cause));
        }
        Ok(indices)
    }
}

/// How many of `total` things a share is. Above 0 it is at least one.
pub(crate) fn count_of_share(share: f64, total: usize, what: &str) -> Result<usize, Error> {
    if !(0.0..=1.0).contains(&share) {
        let problem = format!("of {what}s must be from 0 to 1, not {share}");
        return Err(Error::setting("a share", problem));
    }
    let least = usize::from(share > 0.0);
    Ok(((share * total as f64).round() as usize).max(least))
}

/// A random share of the indices below `total`.
fn draw_share(
    share: f64,
    total: usize,
    what: &'static str,
    seed: u64,
) -> Result<Vec<usize>, Error> {
    let count = count_of_share(share, total, what)?;
    let mut indices: Vec<_> = (0..total).collect();
    Ok(Rng::new(&[seed]).named(what).choose(&mut indices, count).into())
}

/// The indices of all names that are wanted. An `Err` is a wanted name that is not among them.
fn indices_of<'a, 'b>(
    wanted: &'a [String],
    names: impl Iterator<Item = &'b str>,
) -> Result<Vec<usize>, &'a str> {
    let is_wanted: HashSet<_> = wanted.iter().map(String::as_str).collect();
    let mut found = HashSet::new();
    let mut indices = Vec::new();
    for (index, name) in names.enumerate() {
        if is_wanted.contains(name) {
            found.insert(name);
            indices.push(index);
        }
    }
    match wanted.iter().find(|name| !found.contains(name.as_str())) {
        Some(unknown) => Err(unknown),
        None => Ok(indices),
    }
}

/// Whether each cell has, in every one of some columns, one of that column's labels.
pub(crate) fn cells_labelled(
    data: &AnnData,
    wanted: &BTreeMap<String, Vec<String>>,
) -> Result<Vec<bool>, Error> {
    let mut is_labelled = vec![true; data.cells()];
    for (column, wanted) in wanted {
        let labels = data.labels_in_every_file(column)?;
        let wanted = wanted.iter().map(|name| as_stored(name, &labels.names).into()).collect();
        let codes = Selection::Names(wanted).among(&labels.names, "label", 0, data.path())?;
        for (is_labelled, code) in is_labelled.iter_mut().zip(labels.codes) {
            *is_labelled &= code.is_some_and(|code| codes.binary_search(&(code as usize)).is_ok());
        }
    }
    Ok(is_labelled)
}

/// A label as the column spells it, which for `1` may be `1.0`, and the other way round.
fn as_stored<'a>(name: &'a str, stored: &'a [String]) -> &'a str {
    if stored.iter().any(|label| label == name) {
        return name;
    }
    stored.iter().find(|label| as_integer(label) == as_integer(name)).map_or(name, String::as_str)
}
