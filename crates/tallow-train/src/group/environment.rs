//! The variables that launchers and users set.

use std::str::FromStr;

use tallow_loader::Fingerprint;

use crate::Error;

/// The ids that torchrun, Slurm, PBS, LSF and Flux give to every process of a job.
const JOB_IDS: [&str; 5] =
    ["TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];

/// What tells this job from another at the same port. `TALLOW_JOB_ID` stands for all other ids.
pub(super) fn job_fingerprint() -> u64 {
    let names = if variable("TALLOW_JOB_ID").is_some() { &["TALLOW_JOB_ID"] } else { &JOB_IDS[..] };
    let ids = names.iter().map(|name| variable(name).unwrap_or_default());
    ids.fold(Fingerprint::new(), |job, id| job.text(&id)).finish()
}

/// torchrun's own children are no ranks of MPI, even where `srun` or `mpirun` started torchrun.
pub(super) fn is_started_for_mpi() -> bool {
    let has_mpi_rank = first_number(&["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"]).is_some();
    has_mpi_rank && variable("TORCHELASTIC_RUN_ID").is_none()
}

pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    let value = value.trim();
    if value.is_empty() { None } else { Some(value.to_owned()) }
}

pub(super) fn setting<T: FromStr>(name: &'static str) -> Result<Option<T>, Error> {
    let Some(value) = variable(name) else { return Ok(None) };
    match value.parse() {
        Ok(parsed) => Ok(Some(parsed)),
        Err(_) => Err(tallow_loader::Error::BadVariable { name, value }.into()),
    }
}

pub(super) fn first_number(variables: &[&str]) -> Option<usize> {
    variables.iter().find_map(|name| variable(name)?.parse().ok())
}
