//! The variables that launchers and users set.

use std::str::FromStr;

use crate::Error;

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
    let parse = |value: String| {
        value.parse().map_err(|_| tallow_loader::Error::BadVariable { name, value })
    };
    Ok(variable(name).map(parse).transpose()?)
}

pub(super) fn first_number(variables: &[&str]) -> Option<usize> {
    variables.iter().find_map(|name| variable(name)?.parse().ok())
}
