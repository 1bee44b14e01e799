use crate::{Error, launcher};

/// One process's part of every step: its rank among `world_size` ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    rank: usize,
    world_size: usize,
}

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

    /// The shard that torchrun, `mpirun` or Slurm's `srun` gave this process, or the only one if
    /// none of them started it. A rank from a launcher whose number of ranks is unknown is an error.
    pub fn from_env() -> Result<Self, Error> {
        launcher::rank_and_world_size()?
            .map_or(Ok(Self::default()), |(rank, ranks)| Self::new(rank, ranks))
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
    #[test]
    fn a_rank_past_the_last_is_an_error() {
        assert!(super::Shard::new(2, 2).unwrap_err().to_string().contains("rank 2 is not among 2"));
    }
}
