//! The latest outcome of every probe, from which snapshots are put together.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::backend::BACKENDS;
use crate::probe::{Found, Outcome, Patch, Role};
use crate::{Backend, Device, Snapshot, TelemetryConfig};

pub(crate) struct Board {
    /// One for each of [`BACKENDS`].
    sections: Vec<Section>,
    interval: Duration,
    grace: Duration,
}

enum Section {
    Searching { since: Instant },
    Unusable { reason: String },
    Found { devices: Vec<Device>, slots: Vec<Slot> },
}

struct Slot {
    role: Role,
    devices: Range<usize>,
    name: String,
    started: Instant,
    /// When the latest finished call began.
    asked: Option<Instant>,
    /// When it last gave a reading.
    answered: Option<Instant>,
    patch: Option<Patch>,
    failure: Option<String>,
}

impl Board {
    pub(crate) fn new(config: &TelemetryConfig) -> Self {
        let sections = BACKENDS.iter().map(|_| Section::Searching { since: Instant::now() });
        Self { sections: sections.collect(), interval: config.interval, grace: config.grace }
    }

    pub(crate) fn unusable(&mut self, section: usize, reason: String) {
        self.sections[section] = Section::Unusable { reason };
    }

    pub(crate) fn found(&mut self, section: usize, found: &Found) {
        let slots = found.probes.iter().map(|probe| Slot {
            role: probe.role,
            devices: probe.devices.clone(),
            name: probe.name.clone(),
            started: Instant::now(),
            asked: None,
            answered: None,
            patch: None,
            failure: None,
        });
        self.sections[section] =
            Section::Found { devices: found.devices.clone(), slots: slots.collect() };
    }

    /// Takes a probe's outcome. Gives its failure, if it was not failing before.
    pub(crate) fn post(
        &mut self,
        section: usize,
        slot: usize,
        asked: Instant,
        outcome: Outcome,
    ) -> Option<String> {
        let Section::Found { slots, .. } = &mut self.sections[section] else { return None };
        let slot = &mut slots[slot];
        slot.asked = Some(asked);
        match outcome {
            Ok(None) => None,
            Ok(patch) => {
                slot.patch = patch;
                slot.answered = Some(Instant::now());
                slot.failure = None;
                None
            }
            Err(cause) => {
                let failure = format!("{}: {cause}", slot.name);
                slot.patch = None;
                let was_failing = slot.failure.is_some();
                slot.failure = Some(failure.clone());
                if was_failing { None } else { Some(failure) }
            }
        }
    }

    /// Whether everything has given a reading or a failure, or is overdue with its first.
    pub(crate) fn is_settled(&self) -> bool {
        self.sections.iter().all(|section| match section {
            Section::Searching { since } => since.elapsed() > self.grace,
            Section::Unusable { .. } => true,
            Section::Found { slots, .. } => {
                slots.iter().all(|slot| self.is_heard_from_or_late(slot))
            }
        })
    }

    /// Whether everything has been asked after `moment` and has answered, or is overdue.
    pub(crate) fn is_newer_than(&self, moment: Instant) -> bool {
        let is_new = |slot: &Slot| {
            slot.role == Role::Identity
                || slot.asked.is_some_and(|asked| asked >= moment)
                || moment.elapsed() > self.lifetime(slot)
        };
        self.sections.iter().all(|section| match section {
            Section::Found { slots, .. } => slots.iter().all(is_new),
            _ => true,
        })
    }

    /// How long a reading is kept.
    fn lifetime(&self, slot: &Slot) -> Duration {
        (self.interval + slot.role.slack()).saturating_add(self.grace)
    }

    fn is_heard_from_or_late(&self, slot: &Slot) -> bool {
        slot.answered.is_some()
            || slot.failure.is_some()
            || slot.started.elapsed() > self.grace.saturating_add(slot.role.slack())
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for (section, (kind, _)) in self.sections.iter().zip(BACKENDS) {
            let problems = match section {
                Section::Searching { since } if since.elapsed() > self.grace => {
                    vec!["the driver does not answer".into()]
                }
                Section::Searching { .. } => continue,
                Section::Unusable { reason } => vec![reason.clone()],
                Section::Found { slots, .. } if slots.is_empty() => continue,
                Section::Found { devices, slots } => self.fill(&mut snapshot, devices, slots),
            };
            if let Some(kind) = *kind {
                let mut backend = Backend::empty(kind);
                backend.problem = (!problems.is_empty()).then(|| problems.join("; "));
                snapshot.backends.push(backend);
            }
        }
        snapshot
    }

    /// Adds one back end's devices with their fresh readings, and gives its problems.
    fn fill(&self, snapshot: &mut Snapshot, devices: &[Device], slots: &[Slot]) -> Vec<String> {
        let first = snapshot.devices.len();
        let mut problems = Vec::new();
        snapshot.devices.extend_from_slice(devices);
        for slot in slots {
            let devices = &mut snapshot.devices[first..][slot.devices.clone()];
            let age = slot.answered.map(|at| at.elapsed());
            let is_fresh =
                age.is_some_and(|age| age <= self.lifetime(slot) || slot.role == Role::Identity);
            let problem = match &slot.patch {
                Some(patch) if is_fresh => {
                    patch(&mut snapshot.host, devices);
                    None
                }
                _ => self.problem_without_reading(slot),
            };
            for device in devices {
                if slot.role == Role::Main {
                    device.age_seconds = age.map(|age| age.as_millis() as f64 / 1e3);
                }
                if matches!(slot.role, Role::Main | Role::Health) && device.problem.is_none() {
                    device.problem.clone_from(&problem);
                }
            }
            problems.extend(problem);
        }
        problems.dedup();
        problems
    }

    fn problem_without_reading(&self, slot: &Slot) -> Option<String> {
        match &slot.failure {
            Some(failure) => Some(failure.clone()),
            None if self.is_heard_from_or_late(slot) => Some(format!("{}: no answer", slot.name)),
            None => None,
        }
    }
}
