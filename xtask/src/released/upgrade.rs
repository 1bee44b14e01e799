//! The changelog's upgrade steps, as edits of the released programs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};

/// Each file's text, by its path in the repository.
pub type Sources = BTreeMap<PathBuf, String>;

/// One row of `CHANGELOG.md`.
pub struct Step {
    change: &'static str,
    /// Each text is replaced by the one beside it, in every file that has it.
    edits: &'static [(&'static str, &'static str)],
}

/// They are applied in this order. A new release empties the table.
pub const STEPS: &[Step] = &[
    Step { change: "A dropped run has failed", edits: &[(".fail_on_drop()", "")] },
    Step {
        change: "`FusedAdamW` is the one optimizer",
        edits: &[
            ("use tallow_train::{AdamW,", "use tallow_train::{FusedAdamW, Schedule,"),
            ("Activation, Optimizer,", "Activation,"),
            ("optimizer: AdamW", "optimizer: FusedAdamW"),
            (
                "AdamW::new_lr(parameters.vars(), 3e-3)",
                "FusedAdamW::new(&parameters, Schedule::constant(3e-3))",
            ),
        ],
    },
    Step {
        change: "`Checkpoints` has one call to save and one to load",
        edits: &[
            ("checkpoints.save(", "checkpoints.save_with("),
            ("checkpoints.load::<", "checkpoints.load_with::<"),
        ],
    },
];

/// An edit that finds nothing to change is an error, so that the table holds no stale step.
pub fn apply(steps: &[Step], sources: &mut Sources) -> Result<()> {
    for Step { change, edits } in steps {
        for (old, new) in *edits {
            ensure!(
                sources.values().any(|text| text.contains(old)),
                "the upgrade step {change:?} no longer applies: no released program has {old:?}"
            );
            for text in sources.values_mut() {
                *text = text.replace(old, new);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_edits_every_file_and_one_that_finds_nothing_is_an_error() {
        let steps = [Step { change: "renamed", edits: &[("old()", "new()")] }];
        let mut sources = Sources::from([
            ("a.rs".into(), "old(); old()".into()),
            ("b.rs".into(), "old()".into()),
        ]);
        apply(&steps, &mut sources).unwrap();
        assert_eq!(Vec::from_iter(sources.values()), ["new(); new()", "new()"]);

        let error = apply(&steps, &mut sources).unwrap_err().to_string();
        assert!(error.contains("\"renamed\" no longer applies"), "{error}");
    }
}
