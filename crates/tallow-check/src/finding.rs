//! What a check has to say about the data, and the words that it says it in.

/// What was seen, how much of it, one example, and what to do.
#[derive(Debug)]
pub(crate) struct Finding {
    pub(crate) text: String,
    /// Whether training would be pointless, so that the check fails.
    pub(crate) is_fatal: bool,
    pub(crate) picture: Option<Picture>,
}

impl Finding {
    pub(crate) fn warning(text: String) -> Self {
        Self { text, is_fatal: false, picture: None }
    }

    pub(crate) fn fatal_if(is_fatal: bool, text: String) -> Self {
        Self { text, is_fatal, picture: None }
    }
}

/// A count out of a total.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub(crate) part: usize,
    pub(crate) whole: usize,
}

impl Share {
    pub(crate) fn of(part: usize, whole: usize) -> Self {
        Self { part, whole }
    }

    /// Whether the part is at least this share of the whole. A part of 0 never is.
    pub(crate) fn reaches(self, share: f64) -> bool {
        self.part > 0 && self.part as f64 >= share * self.whole as f64
    }

    /// Such as `3 of 12 cells (25%)`.
    pub(crate) fn counting(self, things: &str) -> String {
        let percent = 100.0 * self.part as f64 / self.whole as f64;
        let decimals = usize::from(percent < 10.0);
        format!("{} of {} {things} ({percent:.decimals$}%)", self.part, self.whole)
    }
}

/// Such as `1 scene` or `2 scenes`.
pub(crate) fn counted(count: impl TryInto<u64>, thing: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {thing}"),
        count => format!("{count} {thing}s"),
    }
}

/// Illustrates a finding. Only the HTML report shows it.
#[derive(Clone, Debug)]
pub(crate) struct Picture {
    pub(crate) caption: String,
    pub(crate) png: Vec<u8>,
}
