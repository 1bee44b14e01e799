//! Launchers bind a rank to one core unless they are told otherwise.

use std::fs::read_to_string;

use super::environment::first_number;

/// Each launcher's variable for the number of ranks, and how to give its ranks more cores. Launchers
/// that run inside others come first.
const REMEDIES: &[(&str, &str)] = &[
    ("OMPI_COMM_WORLD_SIZE", "give mpirun `--bind-to none`"),
    ("SLURM_STEP_NUM_TASKS", "give srun `--cpus-per-task N`"),
    ("PMI_SIZE", "give mpiexec `-bind-to none`"),
    ("WORLD_SIZE", "start the launcher with more cores"),
];

/// What to say if a launcher has confined this process to one core of a larger machine, where its
/// loader and its training must take turns. [`Group::join`](crate::Group::join) logs it.
pub fn core_warning() -> Option<String> {
    let (_, remedy) = REMEDIES.iter().find(|(count, _)| first_number(&[count]).is_some())?;
    let status = read_to_string("/proc/self/status").ok()?;
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?.trim();
    let cpus = |file: &str| {
        Some(read_to_string(format!("/sys/devices/system/cpu/{file}")).ok()?.trim().to_owned())
    };
    let online = cpus("online")?;
    let siblings = |cpu: &str| cpus(&format!("cpu{cpu}/topology/thread_siblings_list"));
    if allowed == online || !is_one_core(allowed, siblings) {
        return None;
    }
    Some(format!("may use only one core (CPU {allowed} of {online}); {remedy}"))
}

/// Lists are the kernel's, such as `0-3,8`. The CPUs that share a core are siblings.
fn is_one_core(list: &str, siblings: impl Fn(&str) -> Option<String>) -> bool {
    let first = list.split([',', '-']).next().unwrap_or_default();
    list == first || siblings(first).is_some_and(|siblings| siblings == list)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threads_of_a_core_count_as_one() {
        let siblings = |cpu: &str| Some(format!("{cpu},6{cpu}"));
        let found =
            ["3", "3,63", "3-4", "3,4", "3-4,63-64"].map(|list| is_one_core(list, siblings));
        assert_eq!(found, [true, true, false, false, false]);
    }
}
