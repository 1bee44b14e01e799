use std::collections::BTreeSet;

use tallow_anndata::internal::listed;

use crate::grammar::{Grammar, looks_like_control};
use crate::{AnnData, Error, GrnConfig, Labels};

/// The table behind `condition_id`: every part of any label, and the control, sorted.
///
/// A condition is a set of parts, so `A`, `A+ctrl` and `ctrl+A` are one, as are `A+B` and `B+A`.
/// A plus in brackets or with no name on one side, as in `(+)-JQ1` and `NAD+`, separates nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conditions {
    parts: Vec<String>,
    control: u32,
    width: usize,
    grammar: Grammar,
}

impl Conditions {
    /// The table for these labels, or `None` if none of them is the control.
    ///
    /// With no `control` named, it is `control` or `ctrl` in any letter case. So it is where one of
    /// those is named but no cell has it.
    pub fn new<'a>(
        labels: impl IntoIterator<Item = &'a str>,
        control: Option<&str>,
        separator: &str,
    ) -> Option<Self> {
        let labels: Vec<_> = labels.into_iter().collect();
        let grammar = Grammar::new(&labels, control, separator);
        let mut parts = BTreeSet::new();
        let mut controls = BTreeSet::new();
        let mut width = 2;
        for label in labels {
            let (of_control, others): (BTreeSet<_>, BTreeSet<_>) =
                grammar.split(label).into_iter().partition(|part| grammar.is_control(part));
            if others.is_empty() {
                controls.extend(of_control);
            }
            width = width.max(others.len());
            parts.extend(others);
        }
        let name = *controls.first()?;
        parts.insert(name);
        let control = parts.range(..name).count() as u32;
        Some(Self { parts: parts.into_iter().map(Into::into).collect(), control, width, grammar })
    }

    /// The names. An id is a place in this list.
    pub fn parts(&self) -> &[String] {
        &self.parts
    }

    /// The control's id.
    pub fn control(&self) -> u32 {
        self.control
    }

    /// How many ids stand for a condition: the most parts that any has, and at least 2.
    pub fn width(&self) -> usize {
        self.width
    }

    /// A label's row of `condition_id`: its parts' ids, rising, then the control's as padding.
    /// `None` if it is blank, has an unknown part, or has too many.
    pub fn ids(&self, label: &str) -> Option<Vec<u32>> {
        let parts = self.grammar.split(label);
        if parts.is_empty() {
            return None;
        }
        let mut ids = Vec::new();
        for part in parts {
            if !self.grammar.is_control(part) {
                let id = self.parts.binary_search_by(|known| known.as_str().cmp(part)).ok()?;
                ids.push(id as u32);
            }
        }
        ids.sort_unstable();
        ids.dedup();
        if ids.len() > self.width {
            return None;
        }
        ids.resize(self.width, self.control);
        Some(ids)
    }

    /// Whether a label is the control's.
    pub fn is_control(&self, label: &str) -> bool {
        self.ids(label).is_some_and(|ids| ids[0] == self.control)
    }

    /// A label in its usual spelling, such as `A+B` for `B+A`. One that is not known stays as it is.
    pub(crate) fn usual_label(&self, label: &str) -> String {
        match self.ids(label) {
            Some(ids) => self.label(&ids),
            None => label.into(),
        }
    }

    /// Whether the first release gave every label the same ids.
    pub(crate) fn are_as_in_first_release(&self) -> bool {
        self.parts.iter().all(|part| self.grammar.is_as_in_first_release(part))
    }

    /// The one label for a row of `condition_id`.
    pub fn label(&self, ids: &[u32]) -> String {
        let real = ids
            .iter()
            .filter(|&&id| id != self.control)
            .filter_map(|&id| self.parts.get(id as usize));
        let label = real.map(String::as_str).collect::<Vec<_>>().join(&self.grammar.separator);
        if label.is_empty() { self.parts[self.control as usize].clone() } else { label }
    }
}

/// The conditions of a screen's labels. It is an error unless it is plain which is the control.
pub(crate) fn conditions_of(
    labels: &Labels,
    data: &AnnData,
    config: &GrnConfig,
) -> Result<Conditions, Error> {
    let names: Vec<_> = labels.names.iter().map(String::as_str).collect();
    let control = config.control.as_deref();
    let Some(conditions) = Conditions::new(names.iter().copied(), control, &config.separator)
    else {
        let there: Vec<_> = labels.counts().into_keys().map(Into::into).collect();
        let name = control.unwrap_or("control");
        return Err(Error::missing(data.path(), "control label", name, &there));
    };
    refuse_a_gene_as_the_control(&names, &conditions.grammar, data, config)?;
    Ok(conditions)
}

/// `CTRL` is a human gene, and `Ctrl` a mouse's. Either is the control by default, but not where
/// another label may be the real one.
fn refuse_a_gene_as_the_control(
    labels: &[&str],
    grammar: &Grammar,
    data: &AnnData,
    config: &GrnConfig,
) -> Result<(), Error> {
    if grammar.has_named_control() {
        return Ok(());
    }
    let mut parts = labels.iter().flat_map(|label| grammar.split(label));
    let Some(gene) = parts.find(|part| ["CTRL", "Ctrl"].contains(part)) else { return Ok(()) };
    let mut rivals = Vec::new();
    for &label in labels {
        let parts = grammar.split(label);
        if !parts.is_empty() && parts.iter().all(|&part| part != gene && looks_like_control(part)) {
            rivals.push(label);
        }
    }
    if rivals.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "obs/{}: {gene:?} may be the control or the gene of that name, and {} may be the control \
         too; set `control` to the label of the unperturbed cells",
        config.condition,
        listed(&rivals)
    );
    Err(Error::invalid(data.path(), cause))
}
