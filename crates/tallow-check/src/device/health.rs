//! The check `health`: which NVIDIA cards are examined, and what their symptoms mean for the verdict.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tallow_telemetry::{Device as Card, DeviceType, Sampler, Snapshot};

use super::DeviceChoice;
use super::properties::{card_name, cuda_ordinal, host_name, unless_emulated};
use super::symptoms::{self, Readings};
use crate::finding::{Finding, counted};
use crate::session::Session;
use crate::skip::Skip;
use crate::{CheckConfig, Suite};

/// What one rank has seen. Ranks on one machine may see the same.
#[derive(Default, Serialize, Deserialize)]
struct Examination {
    cards: BTreeSet<String>,
    /// Each finding's text, and whether it is fatal.
    findings: BTreeSet<(String, bool)>,
}

/// Must be taken before any rank opens a device, so that no process on a card is one of the check's
/// own. `None` if no card is to be examined.
pub(crate) fn first_readings(config: &CheckConfig, sampler: &Sampler) -> Option<Snapshot> {
    if config.device == DeviceChoice::Cpu && !is_suite_named(config) {
        return None;
    }
    sampler.wait_for_readings();
    Some(sampler.snapshot())
}

fn is_suite_named(config: &CheckConfig) -> bool {
    config.suites.contains(&Suite::Device)
}

pub(super) fn examine(
    session: &mut Session<'_>,
    before: Option<Snapshot>,
    under_load: &[Snapshot],
) -> Result<String> {
    unless_emulated(session, "has no hardware to examine")?;
    let own = match (&session.sampler, &before) {
        (Some(sampler), Some(before)) => examine_here(session, sampler, before, under_load),
        _ => Examination::default(),
    };
    let mut all = Examination::default();
    for rank in session.ranks.gather(&own)? {
        all.cards.extend(rank.cards);
        all.findings.extend(rank.findings);
    }
    let is_sound = all.findings.is_empty();
    if session.ranks.group.is_first() {
        session.find(
            all.findings.into_iter().map(|(text, is_fatal)| Finding::fatal_if(is_fatal, text)),
        );
    }
    let cards = counted(all.cards.len(), "NVIDIA card");
    if all.cards.is_empty() {
        let reason =
            if before.is_none() { "the CPU was asked for" } else { "NVML shows no NVIDIA card" };
        bail!(Skip(reason.into()));
    }
    if is_sound {
        Ok(format!("nothing is wrong with the memory, clocks or links of {cards}"))
    } else {
        Ok(format!("looked at the memory, clocks and links of {cards}"))
    }
}

fn examine_here(
    session: &Session<'_>,
    sampler: &Sampler,
    before: &Snapshot,
    under_load: &[Snapshot],
) -> Examination {
    let mut examination = Examination::default();
    let Some(backend) = before.backends.iter().find(|backend| backend.kind == DeviceType::Cuda)
    else {
        return examination;
    };
    sampler.wait_for_new_readings();
    let now = sampler.snapshot();
    let host = host_name();
    let is_suite_named = is_suite_named(session.config);
    if let Some(problem) = &backend.problem
        && cards(&now).next().is_none()
    {
        let text = format!(
            "{host}: {problem}; reboot if the driver has been updated, or else install it again"
        );
        examination.findings.insert((text, is_suite_named));
    }

    let in_use = cuda_ordinal(&session.device).and_then(|ordinal| sampler.cuda_device(ordinal));
    let chosen = chosen(session, sampler, in_use.as_ref(), cards(&now).count());
    for (index, card) in cards(&now).enumerate() {
        // CUDA does not list a card that is lost, so any may be the job's.
        if card.problem.is_none() && !chosen.iter().any(|chosen| is_same(chosen, card)) {
            continue;
        }
        let readings = Readings {
            before: cards(before).nth(index).unwrap_or(card),
            under_load: under_load
                .iter()
                .filter_map(|snapshot| cards(snapshot).nth(index))
                .collect(),
            now: card,
        };
        let name = format!("{} on {host}", card_name(card));
        let can_fail_check =
            is_suite_named || in_use.as_ref().is_some_and(|in_use| is_same(in_use, card));
        for Finding { text, is_fatal, .. } in symptoms::of(&readings) {
            examination.findings.insert((format!("{name} {text}"), is_fatal && can_fail_check));
        }
        examination.cards.insert(name);
    }
    examination
}

/// The cards to examine: normally just the one in use. If none is in use, or if `tallow check
/// device` runs as a single rank, they are all the cards that CUDA would see.
fn chosen(
    session: &Session<'_>,
    sampler: &Sampler,
    in_use: Option<&Card>,
    count: usize,
) -> Vec<Card> {
    let has_ordinal = matches!(session.config.device, DeviceChoice::Cuda(Some(_)));
    let wants_all = is_suite_named(session.config) && session.ranks.count() == 1 && !has_ordinal;
    match in_use {
        Some(card) if !wants_all => vec![card.clone()],
        _ => (0..count).filter_map(|ordinal| sampler.cuda_device(ordinal)).collect(),
    }
}

fn cards(snapshot: &Snapshot) -> impl Iterator<Item = &Card> {
    snapshot.devices.iter().filter(|device| device.kind == DeviceType::Cuda)
}

fn is_same(one: &Card, other: &Card) -> bool {
    (&one.uuid, &one.pci_address) == (&other.uuid, &other.pci_address)
}
