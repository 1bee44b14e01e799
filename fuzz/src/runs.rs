//! The run journal.

use std::path::Path;

use tallow_runs::{RunInfo, Runs, Series, Summary};

use crate::{BETWEEN, parts, write};

const JOURNAL: &[u8] = include_bytes!("../../fixtures/v1/run/journal");
const HEADER_BYTES: usize = 12;

/// The entries' bodies, and then bytes that follow them unframed.
pub(crate) fn journal_seeds() -> Vec<Vec<u8>> {
    let mut rest = &JOURNAL[HEADER_BYTES..];
    let mut bodies = Vec::new();
    while let Some(length) = rest.first_chunk().map(|length| u32::from_le_bytes(*length) as usize) {
        bodies.push(&rest[8..8 + length]);
        rest = &rest[12 + length..];
    }
    bodies.push(&[]);
    vec![bodies.join(BETWEEN), JOURNAL[HEADER_BYTES..].into()]
}

/// Going on with a run keeps every entry that could be read before.
pub(crate) fn journal(input: &[u8], folder: &Path) -> Option<()> {
    let mut bodies = parts(input);
    let mut file = JOURNAL[..HEADER_BYTES].to_vec();
    let tail = bodies.pop()?;
    for body in bodies {
        for field in [&(body.len() as u32).to_le_bytes()[..], body] {
            file.extend(field.iter().chain(&crc32fast::hash(field).to_le_bytes()));
        }
    }
    write(folder, "run/journal", [&file, tail].concat());
    let run = RunInfo::read(folder.join("run")).ok()?;
    let entries =
        || Vec::from_iter(run.entries().unwrap().flatten().map(|entry| format!("{entry:?}")));
    let before = entries();
    let summary = Summary::read(&run).unwrap();
    let in_summary = summary.metrics.values().filter_map(Series::whole).map(|whole| whole.points);
    assert_eq!(in_summary.sum::<u64>(), run.latest_points().unwrap().flatten().count() as u64);
    drop(Runs::in_folder(folder).reopen("run", 1).ok()?);
    assert!(entries().starts_with(&before));
    Some(())
}
