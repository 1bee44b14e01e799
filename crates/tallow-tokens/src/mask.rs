//! The arrays that other tools keep beside ids, to say which of them count as labels.

/// What the values of such an array mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MaskKind {
    /// 0 where the token is no label, as in a prompt.
    Loss,
    /// The ids again, with a negative number, usually -100, where the token is no label.
    Labels,
    /// 0 where the token is padding.
    Padding,
}

/// Their usual names, as columns, as features and within the names of files.
pub(crate) const MASK_NAMES: [(&str, MaskKind); 8] = [
    ("attention_mask", MaskKind::Padding),
    ("input_mask", MaskKind::Padding),
    ("labels", MaskKind::Labels),
    ("loss_mask", MaskKind::Loss),
    ("label_mask", MaskKind::Loss),
    ("labels_mask", MaskKind::Loss),
    ("assistant_masks", MaskKind::Loss),
    ("completion_mask", MaskKind::Loss),
];

/// The columns or features that would hold masks for the one that holds ids.
///
/// A prefix carries over: `chosen_input_ids` goes with `chosen_labels`.
pub(crate) fn names_beside(ids: &str) -> Vec<(String, MaskKind)> {
    let prefix = ids.strip_suffix("input_ids").unwrap_or_default();
    let mut names = Vec::from(MASK_NAMES.map(|(name, kind)| (format!("{prefix}{name}"), kind)));
    names.retain(|(name, _)| name != ids);
    names
}

/// Sets `counts` to 0 for each of a row's `ids` that `values` hides. The error is the cause.
pub(crate) fn hide<Id: Copy + Into<i64>>(
    kind: MaskKind,
    values: &[i64],
    ids: &[Id],
    counts: &mut [u8],
) -> Result<(), String> {
    if values.len() != ids.len() {
        return Err(format!("has {} values for {} ids", values.len(), ids.len()));
    }
    if kind != MaskKind::Labels {
        for (count, &value) in counts.iter_mut().zip(values) {
            *count &= u8::from(value != 0);
        }
        return Ok(());
    }
    if values.iter().all(|&label| label >= 0) {
        return Ok(());
    }
    // Most trainers shift labels themselves, but some are given them shifted by one.
    let shift = [0, 1].into_iter().find(|&shift| are_labels_of(values, &ids[shift..]));
    let shift = shift.ok_or("does not repeat the ids where it is not negative")?;
    for (count, &label) in counts[shift..].iter_mut().zip(values) {
        *count &= u8::from(label >= 0);
    }
    Ok(())
}

/// Whether each label is its id, or negative.
pub(crate) fn are_labels_of<Id: Copy + Into<i64>>(labels: &[i64], ids: &[Id]) -> bool {
    labels.iter().zip(ids).all(|(&label, &id)| label < 0 || label == id.into())
}
