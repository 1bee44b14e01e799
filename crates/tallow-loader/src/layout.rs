use std::fmt;
use std::ops::Range;

/// What a sample is taken to cost where nobody says.
const USUAL_SAMPLE_BYTES: u64 = 4096;

/// How samples lie in storage, which the [block order](crate::Order::Blocks) cuts them by.
///
/// It must depend on nothing but the data, since it decides the order. The default is 4 KiB a sample.
pub struct Layout<'a>(pub(crate) Kind<'a>);

pub(crate) enum Kind<'a> {
    Stored(Stored<'a>),
    /// Sources that are drawn by weight. Their samples are numbered one source after another.
    Mixed(Vec<Part<'a>>),
}

pub(crate) struct Stored<'a> {
    pub(crate) bytes_before: Box<dyn Fn(u64) -> u64 + 'a>,
    /// Sorted and apart.
    pub(crate) unseekable: Vec<Range<u64>>,
    pub(crate) files: Option<Files>,
}

/// Files that take turns, outside the block order.
pub(crate) struct Files {
    /// The indices of each file's samples.
    pub(crate) ranges: Vec<Range<u64>>,
    /// For the sequential order.
    pub(crate) window_samples: Option<u64>,
}

pub(crate) struct Part<'a> {
    pub(crate) weight: u64,
    pub(crate) samples: u64,
    pub(crate) layout: Layout<'a>,
}

impl<'a> Layout<'a> {
    /// Every sample takes this many bytes.
    pub fn even(sample_bytes: u64) -> Self {
        Self::new(move |index| index.saturating_mul(sample_bytes), [])
    }

    /// `bytes_before` gives the size of all samples before an index, up to the number of samples.
    /// `unseekable` are the samples of each file that can only be read from its start, such as a
    /// compressed one, in order.
    pub fn new(
        bytes_before: impl Fn(u64) -> u64 + 'a,
        unseekable: impl IntoIterator<Item = Range<u64>>,
    ) -> Self {
        let unseekable = unseekable.into_iter().filter(|file| !file.is_empty()).collect();
        Self(Kind::Stored(Stored { bytes_before: Box::new(bytes_before), unseekable, files: None }))
    }

    /// For samples that gain nothing from being read together, such as files of their own. The
    /// block order then shuffles them one by one.
    pub fn scattered() -> Self {
        Self::even(0)
    }

    /// For samples in files that take turns, 16 at a time, as in tf.data's deterministic interleave.
    /// `files` gives each one's number of samples. The block order and a mix take no notice.
    ///
    /// With no window, a shuffled epoch is still a full shuffle. With one, the files are read in
    /// sequence: they are shuffled, and samples are permuted within windows of that many. The
    /// dataset's fingerprint must then cover the window.
    pub fn interleaved(
        mut self,
        files: impl IntoIterator<Item = u64>,
        window_samples: Option<u64>,
    ) -> Self {
        let mut ranges = Vec::new();
        let mut start = 0;
        for samples in files {
            ranges.push(start..start + samples);
            start += samples;
        }
        if let Kind::Stored(stored) = &mut self.0 {
            stored.files = Some(Files { ranges, window_samples });
        }
        self
    }

    /// `None` for a mix.
    pub(crate) fn stored(self) -> Option<Stored<'a>> {
        if let Kind::Stored(stored) = self.0 { Some(stored) } else { None }
    }
}

impl Default for Layout<'_> {
    fn default() -> Self {
        Self::even(USUAL_SAMPLE_BYTES)
    }
}

impl fmt::Debug for Layout<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Layout").finish_non_exhaustive()
    }
}

/// The first number of `range` for which `is_before` is false, or its end.
pub(crate) fn partition_point(mut range: Range<u64>, is_before: impl Fn(u64) -> bool) -> u64 {
    while !range.is_empty() {
        let middle = range.start + (range.end - range.start) / 2;
        if is_before(middle) { range.start = middle + 1 } else { range.end = middle }
    }
    range.start
}
