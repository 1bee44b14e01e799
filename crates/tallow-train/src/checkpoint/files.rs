//! The names in a checkpoint's folder.

use crate::Error;

pub(super) const MANIFEST: &str = "checkpoint.json";
pub(super) const WEIGHTS: &str = "weights.safetensors";

pub(super) fn of_state(kind: &str, number: usize) -> String {
    format!("{kind}-{number}.safetensors")
}

/// The file names for states of these kinds, in order.
pub(super) fn of_states<'a>(kinds: impl Iterator<Item = &'a str>) -> Result<Vec<String>, Error> {
    let kinds: Vec<_> = kinds.collect();
    if let Some(kind) = kinds.iter().find(|kind| !is_kind(kind)) {
        let problem = format!("must be 1 to 64 of a to z, 0 to 9 and _, not {kind:?}");
        return Err(Error::argument("a state's kind", problem));
    }
    let mut names = Vec::new();
    for (position, kind) in kinds.iter().enumerate() {
        let earlier_of_kind = kinds[..position].iter().filter(|other| *other == kind).count();
        names.push(of_state(kind, earlier_of_kind));
    }
    Ok(names)
}

/// `None` for a name that is no state's.
pub(super) fn kind_of(name: &str) -> Option<&str> {
    let (kind, number) = name.strip_suffix(".safetensors")?.split_once('-')?;
    (is_kind(kind) && number.parse::<u32>().is_ok()).then_some(kind)
}

fn is_kind(kind: &str) -> bool {
    (1..=64).contains(&kind.len())
        && kind.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}
