//! Whether a file's values are logarithms, from its `uns/log1p` and from some of its cells.

use std::collections::BTreeMap;
use std::f64::consts::E;
use std::path::Path;

use tallow_anndata::internal::{Line, Matrix};

use crate::{AnnData, Error, GrnConfig};

const CELLS_OF_EACH_FILE: usize = 16;
/// The bases that logarithms are tried in.
const BASES: [f64; 3] = [E, 2.0, 10.0];
/// A cell with fewer distinct values fits any scale by chance.
const FEWEST_DISTINCT: usize = 3;
/// How many of a cell's smallest distinct values are tried. Larger ones have lost too much to rounding.
const MOST_DISTINCT: usize = 8;
/// How far from a whole number a count may come out.
const COUNT_TOLERANCE: f64 = 0.02;
/// How far apart, as a share, the totals of cells that were scaled to one sum may come out.
const TOTAL_TOLERANCE: f64 = 1e-4;
const FEWEST_TOTALS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    /// Whole numbers, or each cell's counts times a factor.
    Linear,
    /// With their base.
    Logarithms(f64),
    Unknown,
}

/// The values of some evenly spaced cells of each file.
pub(crate) struct ScaleSample {
    /// By cell, the values that are not zero, sorted.
    values: BTreeMap<usize, Vec<f64>>,
}

impl ScaleSample {
    /// Chooses the cells, whose values are yet to be [added](Self::add).
    pub(crate) fn new(data: &AnnData) -> Self {
        let mut values = BTreeMap::new();
        for (_, cells) in data.files() {
            let step = cells.len().div_ceil(CELLS_OF_EACH_FILE).max(1);
            values.extend(cells.step_by(step).map(|cell| (cell, Vec::new())));
        }
        Self { values }
    }

    /// Chooses the cells, and reads them.
    pub(crate) fn read(data: &AnnData, matrix: &Matrix) -> Result<Self, Error> {
        let mut sample = Self::new(data);
        let cells: Vec<_> = sample.values.keys().copied().collect();
        matrix.for_each_of(&cells, |position, line| sample.add(cells[position], line))?;
        Ok(sample)
    }

    /// Keeps a cell's values if it is one of the chosen.
    pub(crate) fn add(&mut self, cell: usize, line: Line<'_>) {
        let Some(values) = self.values.get_mut(&cell) else { return };
        values.extend(line.values.iter().copied().map(f64::from));
        values.retain(|&value| value != 0.0 && value.is_finite());
        values.sort_unstable_by(f64::total_cmp);
    }

    /// Fails if some files have logarithms and others counts, or logarithms of another base.
    pub(crate) fn check_one_scale(&self, data: &AnnData, config: &GrnConfig) -> Result<(), Error> {
        if config.logarithms.is_some() {
            return Ok(());
        }
        let mut known = self.scales(data, config);
        known.retain(|&(_, scale)| scale != Scale::Unknown);
        let Some(&(first_path, first)) = known.first() else { return Ok(()) };
        let Some(&(path, other)) = known.iter().find(|&&(_, scale)| scale != first) else {
            return Ok(());
        };
        let cause = format!(
            "its values are {}, but those of {} are {}; choose a `layer` that is alike in all files, \
             or if they are on one scale, set `logarithms` to true or false",
            other.name(),
            first_path.display(),
            first.name()
        );
        Err(Error::invalid(path, cause))
    }

    /// The first file whose scale is known, and whether its values are logarithms.
    pub(crate) fn first_known<'a>(
        &self,
        data: &'a AnnData,
        config: &GrnConfig,
    ) -> Option<(&'a Path, bool)> {
        let mut scales = self.scales(data, config).into_iter();
        let (path, scale) = scales.find(|&(_, scale)| scale != Scale::Unknown)?;
        Some((path, scale != Scale::Linear))
    }

    fn scales<'a>(&self, data: &'a AnnData, config: &GrnConfig) -> Vec<(&'a Path, Scale)> {
        // `uns/log1p` does not say which matrix it is about, and scanpy's default is `X`.
        let is_noted_matrix = data.layer_name(config.layer.as_deref()) == "X";
        let mut scales = Vec::new();
        for ((path, own_cells), noted_base) in data.files().zip(data.logarithm_bases()) {
            let mut cells: Vec<_> =
                self.values.range(own_cells).map(|(_, values)| values.as_slice()).collect();
            cells.retain(|values| !values.is_empty());
            scales.push((path, Scale::of(&cells, if is_noted_matrix { noted_base } else { None })));
        }
        scales
    }
}

impl Scale {
    /// The values win over the note, which stays behind when counts are put back into `X`.
    fn of(cells: &[&[f64]], noted_base: Option<f64>) -> Self {
        if cells.is_empty() {
            return Self::Unknown;
        }
        let is_whole = cells.iter().copied().flatten().all(|value| value.fract() == 0.0);
        if is_whole || are_scaled_counts(cells, |value| value) {
            return Self::Linear;
        }
        if let Some(base) = noted_base {
            return Self::Logarithms(base);
        }
        for base in BASES {
            let undo = |value: f64| (value * base.ln()).exp_m1();
            if are_scaled_counts(cells, undo) || have_one_total(cells, undo) {
                return Self::Logarithms(base);
            }
        }
        Self::Unknown
    }

    fn name(self) -> String {
        match self {
            Self::Logarithms(E) => "natural logarithms".into(),
            Self::Logarithms(base) => format!("logarithms to the base {base}"),
            Self::Linear | Self::Unknown => "counts".into(),
        }
    }
}

/// Whether in most cells the values, once `undo` has changed them, are whole multiples of one unit.
fn are_scaled_counts(cells: &[&[f64]], undo: impl Fn(f64) -> f64) -> bool {
    let mut telling = 0;
    let mut fitting = 0;
    for values in cells {
        let mut distinct = values.to_vec();
        distinct.dedup();
        distinct.truncate(MOST_DISTINCT);
        if distinct.len() < FEWEST_DISTINCT {
            continue;
        }
        telling += 1;
        let unit = undo(distinct[0]);
        // Values that lie close together would all pass for a count of 1.
        let is_count = |&value: &f64| {
            let count = undo(value) / unit;
            count > 1.5 && (count - count.round()).abs() < COUNT_TOLERANCE && count < 1e4
        };
        if distinct[1..].iter().all(is_count) {
            fitting += 1;
        }
    }
    2 * fitting > telling
}

/// Whether all cells have one sum once `undo` has changed their values, and did not have one before.
fn have_one_total(cells: &[&[f64]], undo: impl Fn(f64) -> f64) -> bool {
    let are_alike = |change: &dyn Fn(f64) -> f64| {
        let totals: Vec<f64> =
            cells.iter().map(|values| values.iter().copied().map(change).sum()).collect();
        totals.iter().all(|total| (total / totals[0] - 1.0).abs() < TOTAL_TOLERANCE)
    };
    cells.len() >= FEWEST_TOTALS && are_alike(&undo) && !are_alike(&|value| value)
}
