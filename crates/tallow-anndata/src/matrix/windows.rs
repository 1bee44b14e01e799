//! Cuts a matrix's lines into ranges of about equal size.

use std::ops::Range;

/// All lines, in ranges that each end as soon as they have `entries` entries. `entries_before`
/// gives the number of entries before a line.
pub(super) fn windows_of(
    lines: usize,
    entries: usize,
    entries_before: impl Fn(usize) -> usize,
) -> Vec<Range<usize>> {
    let mut windows = Vec::<Range<usize>>::new();
    for line in 0..lines {
        match windows.last_mut() {
            Some(window) if entries_before(line) - entries_before(window.start) < entries => {
                window.end += 1;
            }
            _ => windows.push(line..line + 1),
        }
    }
    windows
}
