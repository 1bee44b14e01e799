//! A screen's groups, counted for people to read.

use crate::conditions::conditions_of;
use crate::matching::groups_of_all_cells;
use crate::{AnnData, Error, GrnConfig, Labels};

/// The cells that have the same labels in the matched columns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// One for each of those columns.
    pub labels: Vec<String>,
    /// How many are controls.
    pub controls: usize,
    /// How many have another condition.
    pub perturbed: usize,
}

impl Group {
    /// The groups of the columns that the config matches on, or would by default, sorted, whatever it
    /// selects. It reads only `obs`.
    pub fn all(data: &AnnData, config: &GrnConfig) -> Result<Vec<Self>, Error> {
        let labels = data.labels_in_every_file(&config.condition)?;
        let conditions = conditions_of(&labels, data, config)?;
        let ids: Vec<_> = labels.names.iter().map(|label| conditions.ids(label)).collect();
        let of_cells = groups_of_all_cells(data, config)?;
        let mut groups =
            vec![Self { labels: Vec::new(), controls: 0, perturbed: 0 }; of_cells.count];
        // One cell of each group, from which to take the group's labels.
        let mut members = vec![0; of_cells.count];
        for (cell, code) in labels.codes.into_iter().enumerate() {
            let Some(group) = of_cells.of(cell) else { continue };
            members[group] = cell;
            match code.and_then(|code| ids[code as usize].as_ref()) {
                Some(ids) if ids[0] == conditions.control() => groups[group].controls += 1,
                Some(_) => groups[group].perturbed += 1,
                None => {}
            }
        }
        for column in &of_cells.columns {
            let Labels { names, codes, .. } = data.labels(column)?;
            for (group, &cell) in groups.iter_mut().zip(&members) {
                if let Some(code) = codes[cell] {
                    group.labels.push(names[code as usize].clone());
                }
            }
        }
        groups.sort_by(|a, b| a.labels.cmp(&b.labels));
        Ok(groups)
    }
}
