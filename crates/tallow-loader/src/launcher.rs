//! What a launcher's environment variables say of this process.

use crate::Error;

/// A launcher's variables for the rank and for the number of ranks.
type Launcher = [&'static str; 2];

const TORCHRUN: Launcher = ["RANK", "WORLD_SIZE"];
const OPEN_MPI: Launcher = ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"];
const PMI: Launcher = ["PMI_RANK", "PMI_SIZE"];
/// The count of an `srun` step: `SLURM_NTASKS` is also set in a batch script that starts one
/// process alone.
const SRUN: Launcher = ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"];
/// Inner launchers come first, since torchrun and mpirun are often started inside a Slurm job.
const LAUNCHERS: [Launcher; 4] = [TORCHRUN, OPEN_MPI, PMI, SRUN];
/// Ranks that may come with no number of ranks.
const LONE_RANKS: [&str; 5] = [TORCHRUN[0], OPEN_MPI[0], PMI[0], "PMIX_RANK", "PMI_ID"];

/// `None` if no launcher started this process.
pub(crate) fn rank_and_world_size() -> Result<Option<(usize, usize)>, Error> {
    let variables = Variables {
        lookup: &|name| std::env::var(name).ok(),
        process: std::process::id(),
        lacks_terminal: &|process| {
            let input = std::fs::read_link(format!("/proc/{process}/fd/0"));
            input.is_ok_and(|input| !input.starts_with("/dev/pts"))
        },
    };
    variables.rank_and_world_size()
}

struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    process: u32,
    /// Whether a process is known to have none as its input.
    lacks_terminal: &'a dyn Fn(u32) -> bool,
}

impl Variables<'_> {
    fn rank_and_world_size(&self) -> Result<Option<(usize, usize)>, Error> {
        let is_in_shell = self.is_in_srun_shell();
        // The shell has PMI's variables from Slurm too. MPICH's own launcher sets one more.
        let is_the_shells = |launcher| {
            is_in_shell
                && (launcher == SRUN || launcher == PMI && self.get("MPI_LOCALRANKID").is_none())
        };
        let mut launchers = LAUNCHERS.into_iter().filter(|&launcher| !is_the_shells(launcher));
        let Some(launcher @ [rank, world_size]) =
            launchers.find(|[_, size]| self.get(size).is_some())
        else {
            // A batch script or a shell is Slurm's rank 0, and is alone.
            self.refuse_other_ranks(&[SRUN[0]], Some(0))?;
            self.refuse_other_ranks(&LONE_RANKS, is_in_shell.then_some(0))?;
            return Ok(None);
        };
        let rank = self.number(rank)?;
        if launcher == SRUN {
            // Another rank is from a launcher that srun has started.
            self.refuse_other_ranks(&LONE_RANKS, Some(rank))?;
        }
        Ok(Some((rank, self.number(world_size)?)))
    }

    /// `srun --pty` gives task 0 a terminal, and a program that is typed there is alone. The tasks
    /// of a second `srun`, typed there too, may inherit the variable but have no terminal.
    fn is_in_srun_shell(&self) -> bool {
        let task = self.get("SLURM_TASK_PID").and_then(|task| task.parse().ok());
        let is_a_task =
            task.is_some_and(|task| task == self.process || (self.lacks_terminal)(task));
        self.get("SLURM_PTY_PORT").is_some() && self.number(SRUN[0]).unwrap_or(0) == 0 && !is_a_task
    }

    fn refuse_other_ranks(
        &self,
        names: &[&'static str],
        known: Option<usize>,
    ) -> Result<(), Error> {
        for &name in names {
            if let Some(value) = self.get(name)
                && known.is_none_or(|known| value.parse() != Ok(known))
            {
                return Err(Error::UnknownLauncher { name, value });
            }
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<String> {
        (self.lookup)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn number(&self, name: &'static str) -> Result<usize, Error> {
        let value = self.get(name).unwrap_or_default();
        value.parse().map_err(|_| Error::BadVariable { name, value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHELL: &str = "SLURM_PTY_PORT=4000 SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=0";

    /// This is process 5, and process 6 has no terminal.
    fn found(variables: &str) -> Result<Option<(usize, usize)>, String> {
        let lookup = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.rfind(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        };
        let variables =
            Variables { lookup: &lookup, process: 5, lacks_terminal: &|process| process == 6 };
        variables.rank_and_world_size().map_err(|error| error.to_string())
    }

    #[test]
    fn reads_each_launcher_and_prefers_the_inner_one() {
        let srun = "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 PMIX_RANK=1";
        assert_eq!(found(srun), Ok(Some((1, 2))));
        assert_eq!(found(&format!("{srun} RANK=5 WORLD_SIZE=16")), Ok(Some((5, 16))));
        let mpirun = format!("{srun} OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3");
        assert_eq!(found(&mpirun), Ok(Some((2, 3))));
    }

    #[test]
    fn a_batch_script_and_a_program_typed_in_srun_s_shell_are_alone() {
        assert_eq!(found(""), Ok(None));
        assert_eq!(found("SLURM_NTASKS=8 SLURM_PROCID=0"), Ok(None));
        for more in ["", "SLURM_TASK_PID=4", "PMIX_RANK=0", "PMI_RANK=0 PMI_SIZE=8"] {
            assert_eq!(found(&format!("{SHELL} {more}")), Ok(None), "{more}");
        }
    }

    #[test]
    fn launchers_that_are_typed_in_that_shell_still_count() {
        for (more, expected) in [
            ("SLURM_TASK_PID=5", (0, 8)),
            ("SLURM_TASK_PID=6", (0, 8)),
            ("SLURM_PROCID=3", (3, 8)),
            ("RANK=0 WORLD_SIZE=2", (0, 2)),
            ("PMI_RANK=0 PMI_SIZE=4 MPI_LOCALRANKID=0", (0, 4)),
        ] {
            assert_eq!(found(&format!("{SHELL} {more}")), Ok(Some(expected)), "{more}");
        }
    }

    #[test]
    fn a_launcher_that_is_half_recognised_is_an_error() {
        for lone in ["PMIX_RANK=0", "PMI_ID=3", "RANK=1", "PMI_RANK=0", "SLURM_PROCID=2"] {
            assert!(found(lone).unwrap_err().starts_with(lone.split('=').next().unwrap()));
        }
        let error = found("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 PMIX_RANK=7").unwrap_err();
        assert!(error.starts_with("PMIX_RANK is \"7\", so a launcher started"), "{error}");
        assert!(found("WORLD_SIZE=2").unwrap_err().contains("RANK"));
        assert!(found("WORLD_SIZE=two RANK=0").unwrap_err().contains("\"two\""));
    }
}
