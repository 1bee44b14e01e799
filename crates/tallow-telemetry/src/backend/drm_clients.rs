//! A card's used memory and utilisation, as the sum over the processes that have it open. The
//! kernel's `drm-usage-stats` page defines the keys of `proc/*/fdinfo/*`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::drm::percent;
use crate::files::{field, numbered, text};
use crate::probe::{Outcome, patch};

/// Searching every open file of a large machine is slow, so the next search waits this many times as
/// long as the last one took.
const SEARCH_PAUSE_FACTOR: u32 = 500;
const MOST_BETWEEN_SEARCHES: Duration = Duration::from_secs(60);

pub(super) struct Clients {
    proc: PathBuf,
    pci_address: String,
    files: Vec<PathBuf>,
    next_search: Instant,
    started: Instant,
    before: Option<HashMap<String, Client>>,
}

#[derive(Default)]
struct Client {
    memory_bytes: Option<u64>,
    engines: HashMap<String, Engine>,
}

/// One client's use of one kind of engine.
struct Engine {
    /// The time that the client kept the engines busy, summed over them, in cycles or nanoseconds.
    busy: u64,
    /// The time that has passed, in the same unit.
    clock: u64,
    /// How many engines of the kind there are.
    capacity: u64,
}

impl Clients {
    pub(super) fn new(proc: PathBuf, pci_address: String) -> Self {
        let now = Instant::now();
        Self { proc, pci_address, files: Vec::new(), next_search: now, started: now, before: None }
    }

    /// With no client in sight, memory and utilisation are absent rather than zero, since only root
    /// sees other users' clients.
    pub(super) fn read(&mut self) -> Outcome {
        let start = Instant::now();
        let is_searching = start >= self.next_search;
        if is_searching {
            self.files = self.candidates();
        }
        let mut clients = HashMap::new();
        self.files.retain(|path| {
            let Some(info) = text(path) else { return false };
            if field(&info, "drm-pdev:") != Some(&self.pci_address) {
                return false;
            }
            let Some(id) = field(&info, "drm-client-id:") else { return false };
            let nanoseconds = self.started.elapsed().as_nanos() as u64;
            clients.insert(id.to_owned(), Client::parse(&info, nanoseconds));
            true
        });
        if is_searching {
            self.next_search =
                start + (start.elapsed() * SEARCH_PAUSE_FACTOR).min(MOST_BETWEEN_SEARCHES);
        }
        let used =
            clients.values().filter_map(|client| client.memory_bytes).reduce(u64::saturating_add);
        let busy = self.before.as_ref().map(|before| busiest_engine(before, &clients));
        self.before = Some(clients);
        let Some(busy) = busy else { return Ok(None) };
        patch(move |device| {
            device.memory_used_bytes = used;
            device.utilization_percent = busy;
        })
    }

    fn candidates(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for (_, process) in numbered(&self.proc, "", "") {
            for (number, info) in numbered(&process.join("fdinfo"), "", "") {
                let target = process.join(format!("fd/{number}")).read_link().ok();
                if target.is_none_or(|target| target.starts_with("/dev/dri")) {
                    files.push(info);
                }
            }
        }
        files
    }
}

impl Client {
    fn parse(info: &str, nanoseconds: u64) -> Self {
        let number = |key: String| amount(field(info, &key)?);
        let mut client = Self::default();
        for (key, value) in info.lines().filter_map(|line| line.split_once(':')) {
            let Some(value) = amount(value) else { continue };
            let is_on_card =
                |region: &&str| region.starts_with("vram") || region.starts_with("local");
            let resident = key.strip_prefix("drm-resident-").filter(is_on_card);
            let total = key.strip_prefix("drm-total-").filter(is_on_card);
            if resident.is_some()
                || total.is_some_and(|region| number(format!("drm-resident-{region}:")).is_none())
            {
                client.memory_bytes = Some(value.saturating_add(client.memory_bytes.unwrap_or(0)));
            }
            let by_cycles = key
                .strip_prefix("drm-cycles-")
                .and_then(|name| Some((name, number(format!("drm-total-cycles-{name}:"))?)));
            let by_time =
                key.strip_prefix("drm-engine-").filter(|name| !name.starts_with("capacity-"));
            if let Some((name, clock)) = by_cycles.or(by_time.map(|name| (name, nanoseconds))) {
                let capacity = number(format!("drm-engine-capacity-{name}:")).unwrap_or(1);
                client.engines.insert(name.into(), Engine { busy: value, clock, capacity });
            }
        }
        client
    }
}

/// A number, in bytes if a unit of memory follows it.
fn amount(text: &str) -> Option<u64> {
    let mut words = text.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    number.checked_mul(match words.next() {
        Some("KiB") => 1 << 10,
        Some("MiB") => 1 << 20,
        _ => 1,
    })
}

/// Only clients that are in both readings count, since their counters begin with them.
fn busiest_engine(before: &HashMap<String, Client>, now: &HashMap<String, Client>) -> Option<f64> {
    let mut changes = HashMap::<&str, (u64, u64)>::new();
    for (id, client) in now {
        for (name, engine) in &client.engines {
            let Some(earlier) = before.get(id).and_then(|client| client.engines.get(name)) else {
                continue;
            };
            let (busy, possible) = changes.entry(name).or_default();
            *busy = busy.saturating_add(engine.busy.saturating_sub(earlier.busy));
            let elapsed = engine.clock.saturating_sub(earlier.clock);
            *possible = elapsed.saturating_mul(engine.capacity).max(*possible);
        }
    }
    changes.into_values().filter_map(|(busy, possible)| percent(busy, possible)).reduce(f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utilisation_is_the_busiest_engine_over_all_clients() {
        let clients = |infos: [&str; 2], nanoseconds| {
            HashMap::from_iter(
                ["1", "2"]
                    .map(String::from)
                    .into_iter()
                    .zip(infos.map(|info| Client::parse(info, nanoseconds))),
            )
        };
        let xe = |busy, clock| {
            format!(
                "drm-cycles-ccs: {busy}\ndrm-total-cycles-ccs: {clock}\ndrm-engine-capacity-ccs: 2\ndrm-cycles-rcs: 5\ndrm-total-cycles-rcs: {clock}"
            )
        };
        let before = clients([&xe(0, 1000), &xe(50, 1000)], 0);
        let now = clients([&xe(60, 1100), &xe(140, 1100)], 0);
        assert_eq!(busiest_engine(&before, &now), Some(75.0));
        let before = clients(["drm-engine-render: 100 ns", ""], 1000);
        let now = clients(["drm-engine-render: 350 ns", "drm-engine-render: 900 ns"], 2000);
        assert_eq!(busiest_engine(&before, &now), Some(25.0));
    }
}
