//! What PyTorch says of this process, if the program has imported it.

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use tallow_loader::Shard;

use crate::errors::{OrRaise, value_error};

const NO_WORKERS: &str = "Tallow's batches need no DataLoader and no workers: they are loaded ahead on threads \
    that never take the GIL, and each worker would repeat the same data. Iterate over them directly, \
    and set `threads` for more speed. For Hugging Face, use `tallow.huggingface.Trainer`";

/// For the ways in which a `DataLoader` would treat a loader as a dataset.
pub(crate) fn not_a_dataset(attempt: &str) -> PyErr {
    PyTypeError::new_err(format!("this cannot be {attempt}. {NO_WORKERS}"))
}

pub(crate) fn refuse_worker(py: Python<'_>) -> PyResult<()> {
    match imported(py, "torch.utils.data")? {
        Some(data) if !data.call_method0("get_worker_info")?.is_none() => {
            Err(PyRuntimeError::new_err(NO_WORKERS))
        }
        _ => Ok(()),
    }
}

/// This process's rank, when a dataset is opened.
#[derive(Clone, Copy)]
pub(crate) struct Ranks {
    pub(crate) shard: Shard,
    /// Whether a process group that is made later replaces it. It never replaces a rank that is given.
    pub(crate) follows_group: bool,
}

impl Ranks {
    /// As given, or else as `torch.distributed` or the launcher's variables say.
    pub(crate) fn new(
        py: Python<'_>,
        rank: Option<usize>,
        world_size: Option<usize>,
    ) -> PyResult<Self> {
        let shard = match (rank, world_size) {
            (Some(rank), Some(world_size)) => Shard::new(rank, world_size).or_raise()?,
            (None, Some(1)) => Shard::default(),
            (None, None) => match shard_of_group(py)? {
                Some(shard) => shard,
                // Lightning always makes a group before it asks for a batch.
                None if lightnings_ranks().is_some() => Shard::default(),
                None => Shard::from_env().or_raise()?,
            },
            _ => return Err(value_error("give both `rank` and `world_size`, or neither")),
        };
        Ok(Self { shard, follows_group: world_size.is_none() })
    }
}

pub(crate) fn is_rank_zero(py: Python<'_>) -> PyResult<bool> {
    if let Some(shard) = shard_of_group(py)? {
        return Ok(shard.rank() == 0);
    }
    match lightnings_ranks() {
        Some(ranks) => Ok(ranks.iter().all(|rank| rank.trim() == "0")),
        None => Ok(Shard::from_env().or_raise()?.rank() == 0),
    }
}

/// The node's rank and the rank within it, where Lightning's own launcher has set those and no `RANK`.
/// The process that the user starts on a node has no `LOCAL_RANK` at first.
fn lightnings_ranks() -> Option<[String; 2]> {
    let variable = |name| std::env::var(name).ok();
    if variable("RANK").is_some() || variable("WORLD_SIZE").is_none() {
        return None;
    }
    let local = variable("LOCAL_RANK").or_else(|| variable("SLURM_LOCALID"));
    Some([variable("NODE_RANK")?, local.unwrap_or("0".into())])
}

/// A tensor in a form that NumPy takes: on the CPU, with no gradient, and not in bf16. Any other value
/// stays as it is.
pub(crate) fn on_host<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let Some(torch) = imported(value.py(), "torch")? else { return Ok(value.clone()) };
    if !value.is_instance(&torch.getattr("Tensor")?)? {
        return Ok(value.clone());
    }
    let tensor = value.call_method0("detach")?.call_method0("cpu")?;
    if tensor.call_method0("is_floating_point")?.is_truthy()? {
        return tensor.call_method0("float");
    }
    Ok(tensor)
}

pub(crate) fn shard_of_group(py: Python<'_>) -> PyResult<Option<Shard>> {
    let Some(distributed) = imported(py, "torch.distributed")? else { return Ok(None) };
    let ask = |question| distributed.call_method0(question);
    if !(ask("is_available")?.is_truthy()? && ask("is_initialized")?.is_truthy()?) {
        return Ok(None);
    }
    Shard::new(ask("get_rank")?.extract()?, ask("get_world_size")?.extract()?).or_raise().map(Some)
}

fn imported<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    let module = py.import("sys")?.getattr("modules")?.call_method1("get", (name,))?;
    Ok((!module.is_none()).then_some(module))
}
