//! How much memory the process may use.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};

/// The least of the machine's memory and the limits of the process's cgroups, which containers and
/// schedulers set.
pub(crate) static JOB_BYTES: LazyLock<u64> = LazyLock::new(|| {
    let machine = match physical_memory() {
        0 => u64::MAX,
        bytes => bytes,
    };
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    machine.min(cgroup_limit(&memberships, Path::new("/sys/fs/cgroup")))
});

/// The bytes of memory that the machine has, or 0 if it does not say.
///
/// It is the default limit of maps: more data than that are read from the disk anyway, so mapping
/// them would gain nothing and cost page tables.
pub fn physical_memory() -> u64 {
    #[allow(unsafe_code, reason = "there is no safe call for it")]
    // SAFETY: `sysconf` takes any name, and touches no memory of the caller's.
    let [pages, page_bytes] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    pages.max(0) as u64 * page_bytes.max(0) as u64
}

/// The most bytes that the machine, the process's cgroups and `ulimit` all allow.
pub fn memory_limit() -> u64 {
    let limits = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
    limits.into_iter().flatten().fold(*JOB_BYTES, u64::min)
}

/// The lowest limit of the cgroups that `memberships` lists and of those above them, or `u64::MAX`.
///
/// Each line is `id:controllers:path`. Version 2 has no controllers there, and one tree for all.
fn cgroup_limit(memberships: &str, mount: &Path) -> u64 {
    let mut lowest = u64::MAX;
    for line in memberships.lines() {
        let (tree, file, group) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", group] => (mount.to_owned(), "memory.max", group),
            [_, "memory", group] => (mount.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        for folder in Path::new(group.trim_start_matches('/')).ancestors() {
            // A group with no limit says "max", and a container may not see those above its own.
            if let Ok(text) = fs::read_to_string(tree.join(folder).join(file))
                && let Ok(limit) = text.trim().parse()
            {
                lowest = lowest.min(limit);
            }
        }
    }
    lowest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_with(memberships: &str, files: &[(&str, &str)]) -> u64 {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            crate::write_atomically(mount.path().join(name), text.as_bytes()).unwrap();
        }
        cgroup_limit(memberships, mount.path())
    }

    #[test]
    fn a_job_s_limit_holds_for_its_steps() {
        let files = [("job/memory.max", "4096\n"), ("job/step/memory.max", "max\n")];
        assert_eq!(limit_with("0::/job/step\n", &files), 4096);
    }

    #[test]
    fn a_container_of_version_1_sees_its_own_group_as_the_root() {
        let files = [("memory/memory.limit_in_bytes", "8192\n")];
        assert_eq!(limit_with("5:cpu:/other\n4:memory:/docker/abc\n0::/\n", &files), 8192);
    }

    #[test]
    fn another_job_s_limit_does_not_count() {
        assert_eq!(limit_with("0::/job\n", &[("other/memory.max", "4096\n")]), u64::MAX);
    }
}
