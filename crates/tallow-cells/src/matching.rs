//! Which columns a pair must agree in: those that the config names, or else those that tell kinds of
//! cell apart.

use tallow_anndata::internal::listed;

use crate::groups::Groups;
use crate::{AnnData, Error, GrnConfig, Labels};

/// Whole names of such columns, in lower case and without punctuation.
const KINDS_OF_CELL: [&str; 5] = ["cellline", "celltype", "donor", "individual", "patient"];
/// What may follow one of those, as in `donor_id`.
const ENDINGS: [&str; 5] = ["", "s", "id", "name", "label"];
/// The largest share of the cells that is left out for lacking a label in a column nobody named.
const MOST_UNLABELLED: f64 = 0.05;

/// What a cell is to a pair.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Control,
    Perturbed,
    /// It is not selected, or has no condition.
    Unused,
}

/// The groups within which pairs are drawn. With no `match` in the config, it is an error unless
/// every kind of perturbed cell has controls of its own.
pub(crate) fn groups_for_pairs(
    data: &AnnData,
    config: &GrnConfig,
    role_of: impl Fn(usize) -> Role,
) -> Result<Groups, Error> {
    if let Some(columns) = &config.match_columns {
        return groups_of_named(data, columns);
    }
    let mut groups = Groups::undivided();
    let mut all_labels = Vec::new();
    for column in kinds_of_cell(data, config)? {
        let labels = data.labels(&column)?;
        if tells_cells_apart(&column, &labels, &role_of, data)? {
            groups = groups.divided_by(&column, &labels);
            all_labels.push(labels);
        }
    }
    if all_labels.is_empty() {
        return Ok(groups);
    }
    if let Some(cell) = first_without_control(&groups, data.cells(), &role_of) {
        let mut names = Vec::new();
        for labels in &all_labels {
            names.extend(labels.codes[cell].map(|code| &labels.names[code as usize]));
        }
        let problem =
            format!("no control is of {}, as {:?} is", listed(&names), data.cell_name(cell));
        return Err(ask_for_match(data, &groups.columns, &problem));
    }
    log::info!(
        "{}: each control is drawn from the cells with its target's {}; `match` chooses other \
         columns, or with `match = []` none",
        data.path().display(),
        listed(&groups.columns)
    );
    Ok(groups)
}

/// The groups that a job is likely to have, whichever cells it selects and whatever its control is.
pub(crate) fn groups_of_all_cells(data: &AnnData, config: &GrnConfig) -> Result<Groups, Error> {
    if let Some(columns) = &config.match_columns {
        return groups_of_named(data, columns);
    }
    let mut groups = Groups::undivided();
    for column in kinds_of_cell(data, config)? {
        let labels = data.labels(&column)?;
        if labels.names.len() > 1 {
            groups = groups.divided_by(&column, &labels);
        }
    }
    Ok(groups)
}

fn groups_of_named(data: &AnnData, columns: &[String]) -> Result<Groups, Error> {
    let mut groups = Groups::undivided();
    for column in columns {
        groups = groups.divided_by(column, &data.labels_in_every_file(column)?);
    }
    Ok(groups)
}

/// The columns that are named as the cell line, the cell type or the donor.
fn kinds_of_cell(data: &AnnData, config: &GrnConfig) -> Result<Vec<String>, Error> {
    let mut columns = data.columns()?;
    columns.retain(|column| *column != config.condition && is_kind_of_cell(column));
    // A store may list its columns in another order than its source.
    columns.sort();
    Ok(columns)
}

fn is_kind_of_cell(column: &str) -> bool {
    let name = column.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let mut endings = KINDS_OF_CELL.iter().filter_map(|kind| name.strip_prefix(kind));
    endings.any(|ending| ENDINGS.contains(&ending))
}

/// Whether the cells in use have several labels in a column. It is an error if some have a label
/// and many have none, since matching would leave those out.
fn tells_cells_apart(
    column: &str,
    labels: &Labels,
    role_of: impl Fn(usize) -> Role,
    data: &AnnData,
) -> Result<bool, Error> {
    let mut is_used = vec![false; labels.names.len()];
    let mut cells = 0_usize;
    let mut unlabelled = 0_usize;
    for (cell, code) in labels.codes.iter().enumerate() {
        if role_of(cell) == Role::Unused {
            continue;
        }
        cells += 1;
        match code {
            Some(code) => is_used[*code as usize] = true,
            None => unlabelled += 1,
        }
    }
    let used = is_used.into_iter().filter(|&is_used| is_used).count();
    if used > 0 && unlabelled as f64 > MOST_UNLABELLED * cells as f64 {
        let problem = format!("{unlabelled} of the {cells} cells have no label there");
        return Err(ask_for_match(data, &[column.into()], &problem));
    }
    Ok(used > 1)
}

/// The first perturbed cell whose group has no control.
fn first_without_control(
    groups: &Groups,
    cells: usize,
    role_of: impl Fn(usize) -> Role,
) -> Option<usize> {
    let mut has_control = vec![false; groups.count];
    let mut first_perturbed = vec![None; groups.count];
    for cell in 0..cells {
        let Some(group) = groups.of(cell) else { continue };
        match role_of(cell) {
            Role::Control => has_control[group] = true,
            Role::Perturbed if first_perturbed[group].is_none() => {
                first_perturbed[group] = Some(cell);
            }
            _ => {}
        }
    }
    (0..groups.count).filter(|&group| !has_control[group]).find_map(|group| first_perturbed[group])
}

fn ask_for_match(data: &AnnData, columns: &[String], problem: &str) -> Error {
    let cause = format!(
        "obs: a control should agree with its target in {}, but {problem}; set `match = \
         {columns:?}` to leave such cells out, or `match = []` (--no-match) to draw from all controls",
        listed(columns)
    );
    Error::invalid(data.path(), cause)
}
