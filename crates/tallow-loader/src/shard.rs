use crate::Error;

/// One process's part of every step: its rank among `world_size` ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    rank: usize,
    world_size: usize,
}

/// Each launcher's variables for the number of ranks and for the rank. Inner launchers come
/// first, since torchrun and mpirun are often started inside a Slurm job. Slurm's is the count of
/// an `srun` step: `SLURM_NTASKS` is also set in a batch script that starts one process alone.
const LAUNCHERS: [[&str; 2]; 4] = [
    ["WORLD_SIZE", "RANK"],
    ["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"],
    ["PMI_SIZE", "PMI_RANK"],
    ["SLURM_STEP_NUM_TASKS", "SLURM_PROCID"],
];

const MAX_WORLD_SIZE: usize = 1 << 24;

impl Shard {
    /// Rank `rank` of `world_size`, counted from 0.
    pub fn new(rank: usize, world_size: usize) -> Result<Self, Error> {
        if world_size > MAX_WORLD_SIZE {
            let problem = format!("must be at most {MAX_WORLD_SIZE}, not {world_size}");
            return Err(Error::BadSetting { setting: "world_size", problem });
        }
        if rank >= world_size {
            return Err(Error::BadShard { rank, world_size });
        }
        Ok(Self { rank, world_size })
    }

    /// The shard that torchrun, `mpirun` or Slurm's `srun` gave this process, or the
    /// only one if none of them started it.
    pub fn from_env() -> Result<Self, Error> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let number = |name: &'static str| {
            let value = variable(name).unwrap_or_default();
            value.trim().parse().map_err(|_| Error::BadVariable { name, value })
        };
        let is_set = |name| variable(name).is_some_and(|value| !value.is_empty());
        match LAUNCHERS.into_iter().find(|[world_size, _]| is_set(world_size)) {
            Some([world_size, rank]) => Self::new(number(rank)?, number(world_size)?),
            None => Ok(Self::default()),
        }
    }

    /// This process's number, from 0.
    pub fn rank(self) -> usize {
        self.rank
    }

    /// How many processes share each step.
    pub fn world_size(self) -> usize {
        self.world_size
    }
}

impl Default for Shard {
    /// The only rank of a single process.
    fn default() -> Self {
        Self { rank: 0, world_size: 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shard(variables: &str) -> Result<(usize, usize), String> {
        let lookup = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        };
        Shard::from_variables(lookup).map(|s| (s.rank, s.world_size)).map_err(|e| e.to_string())
    }

    #[test]
    fn reads_each_launcher_and_prefers_the_inner_one() {
        let srun = "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1";
        assert_eq!(shard(""), Ok((0, 1)));
        assert_eq!(shard(srun), Ok((1, 2)));
        assert_eq!(shard(&format!("{srun} RANK=5 WORLD_SIZE=16")), Ok((5, 16)));
        let mpirun = format!("{srun} OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3");
        assert_eq!(shard(&mpirun), Ok((2, 3)));
    }

    #[test]
    fn a_batch_script_without_srun_is_one_rank() {
        assert_eq!(shard("SLURM_NTASKS=8 SLURM_PROCID=0"), Ok((0, 1)));
    }

    #[test]
    fn half_set_variables_are_an_error() {
        assert!(shard("WORLD_SIZE=2").unwrap_err().contains("RANK"));
        assert!(shard("WORLD_SIZE=two RANK=0").unwrap_err().contains("\"two\""));
        assert!(shard("WORLD_SIZE=2 RANK=2").unwrap_err().contains("rank 2 is not among 2"));
    }
}
