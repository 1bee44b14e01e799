//! Checkpoints of weights on a GPU.

use candle_core::{DType, Module, Tensor};
use tallow_loader::{LoaderConfig, Plan};
use tallow_ops::Embedding;
use tallow_train::{Checkpoint, Checkpoints, FusedAdamW, Group, Parameters, Saved, Schedule};

#[test]
fn a_bad_id_is_an_error_before_any_checkpoint_and_the_weights_can_then_be_saved()
-> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let group = Group::alone();
    let device = group.device()?;
    let parameters = Parameters::new(0);
    let model = Embedding::new(5, 3, parameters.builder(DType::F32, &device))?;
    let mut optimizer = FusedAdamW::new(&parameters, Schedule::constant(0.1))?;
    let mut step = |id: u32| -> anyhow::Result<()> {
        let loss = model.forward(&Tensor::new(&[1, id], &device)?)?.sqr()?.sum_all()?;
        Ok(optimizer.step(&tallow_ops::backward(&loss)?).map(drop)?)
    };
    let mut checkpoints = Checkpoints::new(folder.path(), 2, &group);
    let cursor = Plan::new(100, &LoaderConfig::default())?.epochs(..).cursor();
    let mut save =
        |step| checkpoints.save_with(&parameters, &[], &Checkpoint::new(step, cursor, None, ()));

    step(4)?;
    let before = model.weight().to_vec2::<f32>()?;
    let error = step(5).and_then(|()| Ok(save(2)?)).unwrap_err();
    assert!(format!("{error:#}").contains("embedding: ids must be from 0 to below 5"), "{error:#}");
    assert!(matches!(Saved::newest(folder.path()), Err(tallow_train::Error::NoCheckpoint { .. })));
    save(1)?;
    assert_eq!(model.weight().to_vec2::<f32>()?, before);

    // As on a rank that has averaged another's gradients.
    parameters.vars()[0].set(&(model.weight().detach() * f64::NAN)?)?;
    assert!(save(3).unwrap_err().to_string().contains("the weights hold NaN"));
    assert_eq!(Saved::newest(folder.path())?.step, 1);
    Ok(())
}

#[test]
fn memory_that_a_step_frees_stays_in_the_pool_over_a_wait() -> anyhow::Result<()> {
    use candle_core::cuda::cudarc::driver::{result, sys};

    let device = Group::alone().device()?;
    let cuda = device.as_cuda_device()?;
    assert!(!cuda.is_event_tracking());
    let mut threshold = 0u64;
    #[allow(unsafe_code, reason = "cudarc has no safe way to ask")]
    // SAFETY: the handle is a live context's device, and this attribute is a `u64`.
    unsafe {
        let pool = result::device::get_mem_pool(cuda.cuda_stream().context().cu_device())?;
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        result::mem_pool::get_attribute(pool, attribute, (&raw mut threshold).cast())?;
    }
    assert_eq!(threshold, u64::MAX);
    Ok(())
}
