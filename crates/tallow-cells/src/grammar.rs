//! How a label falls into parts, and which of those stand for no perturbation.

const USUAL_CONTROLS: [&str; 2] = ["control", "ctrl"];
/// What other labels of controls have in them, in lower case and without punctuation.
const IN_CONTROLS: [&str; 9] = [
    "control",
    "ctrl",
    "nontarget",
    "notarget",
    "safetarget",
    "safeharbor",
    "scrambl",
    "unperturbed",
    "untreated",
];
/// These count only as a label's first word, since genes such as `NT5E` and `WT1` begin with them.
const CONTROL_WORDS: [&str; 12] = [
    "dmso",
    "intergenic",
    "mock",
    "neg",
    "negative",
    "nt",
    "ntc",
    "pbs",
    "sgnt",
    "vehicle",
    "wildtype",
    "wt",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Grammar {
    control: Control,
    pub(crate) separator: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Control {
    /// The usual names, in any letter case.
    Usual,
    /// This spelling of one, and both in lower case. `CTRL` and `Ctrl` are then genes.
    Spelled(String),
    Only(String),
}

fn is_usual(text: &str) -> bool {
    USUAL_CONTROLS.iter().any(|usual| text.eq_ignore_ascii_case(usual))
}

/// Whether screens use such a name for their controls, as they do `non-targeting` and `DMSO_TF`.
pub(crate) fn looks_like_control(part: &str) -> bool {
    let lower_case = part.to_lowercase();
    let words: Vec<_> = lower_case.split(|letter: char| !letter.is_alphanumeric()).collect();
    let joined = words.concat();
    IN_CONTROLS.iter().any(|piece| joined.contains(piece))
        || CONTROL_WORDS.contains(&words[0])
        || CONTROL_WORDS.contains(&joined.as_str())
}

impl Grammar {
    /// The grammar for a screen with these labels, whose config may name the `control`.
    pub(crate) fn new(labels: &[&str], control: Option<&str>, separator: &str) -> Self {
        let mut grammar = Self { control: Control::Usual, separator: separator.into() };
        let Some(name) = control.map(str::trim) else { return grammar };
        if !is_usual(name) {
            grammar.control = Control::Only(name.into());
        } else if labels.iter().any(|label| grammar.consists_of(label, name)) {
            grammar.control = Control::Spelled(name.into());
        }
        grammar
    }

    /// Whether the first release took this part for the same thing. That release split a label at
    /// every separator, and took the usual names in any letter case for the control.
    pub(crate) fn is_as_in_first_release(&self, part: &str) -> bool {
        if self.is_control(part) {
            return true;
        }
        let was_split = !self.separator.is_empty() && part.contains(&self.separator);
        let was_control = matches!(self.control, Control::Spelled(_)) && is_usual(part);
        !was_split && !was_control
    }

    /// Whether each of a label's parts is `name`, as in `ctrl+ctrl`.
    fn consists_of(&self, label: &str, name: &str) -> bool {
        let parts = self.split(label);
        !parts.is_empty() && parts.iter().all(|&part| part == name)
    }

    /// Whether the config has settled which label is the control.
    pub(crate) fn has_named_control(&self) -> bool {
        self.control != Control::Usual
    }

    pub(crate) fn is_control(&self, part: &str) -> bool {
        match &self.control {
            Control::Usual => is_usual(part),
            Control::Spelled(name) => part == name || USUAL_CONTROLS.contains(&part),
            Control::Only(name) => part == name,
        }
    }

    /// A label's parts, trimmed, with none that is blank.
    pub(crate) fn split<'a>(&self, label: &'a str) -> Vec<&'a str> {
        let parts = if self.separator.is_empty() || self.is_control(label.trim()) {
            vec![label]
        } else {
            self.split_between_names(label)
        };
        parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect()
    }

    /// A separator in brackets, or with no name on one side, is part of a name: `(+)-JQ1`, `NAD+`.
    fn split_between_names<'a>(&self, label: &'a str) -> Vec<&'a str> {
        let is_bracketed = bracketed(label);
        let mut parts = Vec::new();
        let mut start = 0;
        for (at, separator) in label.match_indices(&self.separator) {
            let after = label[at + separator.len()..].trim_start();
            let has_name_before = !label[start..at].trim().trim_start_matches(separator).is_empty();
            let has_name_after = !after.is_empty() && !after.starts_with(separator);
            if has_name_before && has_name_after && !is_bracketed[at] {
                parts.push(&label[start..at]);
                start = at + separator.len();
            }
        }
        parts.push(&label[start..]);
        parts
    }
}

/// For each byte, whether it is within a pair of brackets.
fn bracketed(label: &str) -> Vec<bool> {
    // How the depth changes at each byte. A bracket that is never closed changes nothing.
    let mut changes = vec![0; label.len()];
    let mut open = Vec::new();
    for (at, byte) in label.bytes().enumerate() {
        if b"([{".contains(&byte) {
            open.push(at);
        } else if b")]}".contains(&byte)
            && let Some(start) = open.pop()
        {
            changes[start] = 1;
            changes[at] = -1;
        }
    }
    let mut is_within = Vec::with_capacity(label.len());
    let mut depth = 0;
    for change in changes {
        depth += change;
        is_within.push(depth > 0);
    }
    is_within
}
