//! The check `baseline`: a suite trains no worse than it did in an earlier report.

use anyhow::{Result, bail, ensure};

use crate::skip::Skip;
use crate::{Report, Training};

/// An earlier report to hold this run against.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Baseline {
    /// The earlier report.
    pub report: Report,
    /// The share by which a suite's final loss may be higher. Default 0.1.
    pub loss_margin: f64,
    /// The share by which its throughput may be lower. Default: any, since machines vary.
    pub throughput_margin: Option<f64>,
}

impl Baseline {
    /// With the default margins.
    pub fn new(report: Report) -> Self {
        Self { report, loss_margin: 0.1, throughput_margin: None }
    }

    pub(crate) fn verify(&self, now: &Training) -> Result<String> {
        let Some(earlier) = self.report.trainings.iter().find(|earlier| earlier.suite == now.suite)
        else {
            bail!(Skip("the baseline did not train this suite".into()));
        };
        if earlier.model_version != now.model_version {
            bail!(Skip(format!(
                "the check's model or its training has changed since the baseline of {}, so the \
                 losses do not compare; keep this run's report as the new baseline",
                self.report.started
            )));
        }
        let is_held_out = earlier.held_out_loss.is_some() && now.held_out_loss.is_some();
        let [before, after] = [earlier, now].map(|training| match training.held_out_loss {
            Some([_, after]) if is_held_out => after,
            _ => training.late_loss(),
        });
        let speed = now.units_per_second / earlier.units_per_second;
        let mut detail = format!(
            "{} loss {before:.4} → {after:.4} ({:+.1}%), throughput {:+.1}%",
            if is_held_out { "held-out" } else { "training" },
            (after / before - 1.0) * 100.0,
            (speed - 1.0) * 100.0,
        );
        if earlier.fingerprint != now.fingerprint || earlier.losses.len() != now.losses.len() {
            detail += ", though the baseline had other data, settings or steps";
        }
        ensure!(
            after <= before + before.abs() * self.loss_margin,
            "{detail}; the loss may rise by {}%",
            percent(self.loss_margin)
        );
        if let Some(margin) = self.throughput_margin {
            ensure!(
                speed >= 1.0 - margin,
                "{detail}; the throughput may fall by {}%",
                percent(margin)
            );
        }
        Ok(detail)
    }
}

fn percent(share: f64) -> f64 {
    (share * 1e4).round() / 100.0
}
