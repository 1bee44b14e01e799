use std::collections::BTreeSet;

const USUAL_CONTROLS: [&str; 2] = ["control", "ctrl"];

/// The table behind `condition_id`: every part of any label, and the control, sorted.
///
/// A condition is a set of parts, so `A`, `A+ctrl` and `ctrl+A` are one, as are `A+B` and `B+A`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conditions {
    parts: Vec<String>,
    control: u32,
    width: usize,
    grammar: Grammar,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Grammar {
    /// `None` stands for the usual names, in any letter case.
    control: Option<String>,
    separator: String,
}

impl Grammar {
    fn is_control(&self, text: &str) -> bool {
        match &self.control {
            Some(control) => text == control,
            None => USUAL_CONTROLS.iter().any(|usual| text.eq_ignore_ascii_case(usual)),
        }
    }

    fn split<'a>(&self, label: &'a str) -> Vec<&'a str> {
        let is_whole = self.separator.is_empty() || self.is_control(label.trim());
        let parts = if is_whole { vec![label] } else { label.split(&self.separator).collect() };
        parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect()
    }
}

impl Conditions {
    /// The table for these labels, or `None` if none of them is the control. With no `control`
    /// named, or either of the two, it is `control` or `ctrl` in any letter case.
    pub fn new<'a>(
        labels: impl IntoIterator<Item = &'a str>,
        control: Option<&str>,
        separator: &str,
    ) -> Option<Self> {
        let mut grammar = Grammar { control: None, separator: separator.into() };
        grammar.control =
            control.map(str::trim).filter(|name| !grammar.is_control(name)).map(Into::into);
        let (mut parts, mut controls, mut width) = (BTreeSet::new(), BTreeSet::new(), 2);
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
        let parts = Some(self.grammar.split(label)).filter(|parts| !parts.is_empty())?;
        let id = |part: &str| {
            Some(self.parts.binary_search_by(|known| known.as_str().cmp(part)).ok()? as u32)
        };
        let ids: BTreeSet<_> = parts
            .into_iter()
            .filter(|part| !self.grammar.is_control(part))
            .map(id)
            .collect::<Option<_>>()?;
        let padding = std::iter::repeat_n(self.control, self.width.checked_sub(ids.len())?);
        Some(ids.into_iter().chain(padding).collect())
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
