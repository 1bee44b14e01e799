use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use candle_core::utils::{cuda_is_available, metal_is_available};
use candle_core::{Device, DeviceLocation, Tensor};
use tallow_train::Group;

/// Where the check trains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// CUDA or Metal in a build that has it, else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The CUDA device with this ordinal, or else this rank's own. Never the CPU instead.
    Cuda(Option<usize>),
    /// Apple's GPU. Never the CPU instead.
    Metal,
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(Ok(ordinal)) = text.strip_prefix("cuda:").map(str::parse) {
            return Ok(Self::Cuda(Some(ordinal)));
        }
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "metal" => Ok(Self::Metal),
            "cuda" => Ok(Self::Cuda(None)),
            _ => Err("expected auto, cpu, cuda or cuda:N, or metal on a Mac".into()),
        }
    }
}

impl DeviceChoice {
    /// The device, and why it is that one.
    pub(crate) fn open(self, group: &Group) -> Result<(Device, String)> {
        let (device, reason) = match self {
            Self::Cpu => (Device::Cpu, "as asked".into()),
            Self::Cuda(ordinal) => (open_cuda(ordinal, group)?, "as asked".into()),
            Self::Metal => (open_metal()?, "as asked".into()),
            Self::Auto if cfg!(feature = "metal") => {
                (open_metal()?, "the GPU that was found".into())
            }
            Self::Auto => match open_cuda(None, group) {
                Ok(device) => (device, "the GPU that was found".into()),
                Err(cause) => (Device::Cpu, format!("since {cause:#}")),
            },
        };
        let detail = format!("{}, {reason}", name(&device));
        Ok((device, detail))
    }
}

/// Fails unless the device runs both the vendor's code and candle's.
pub(super) fn try_out(device: &Device) -> Result<()> {
    multiply(device)?;
    run_kernel(device).with_context(|| kernel_hint(device))
}

fn multiply(device: &Device) -> Result<()> {
    let matrix = Tensor::new(&[[1f32, 2.0], [3.0, 4.0]], device)?;
    let square = matrix.matmul(&matrix)?.to_vec2::<f32>()?;
    ensure!(square == [[7.0, 10.0], [15.0, 22.0]], "a 2×2 matrix product gave {square:?}");
    Ok(())
}

/// Matrix products are the vendor's, and run on any card. candle's own kernels are compiled for one generation.
fn run_kernel(device: &Device) -> Result<()> {
    let squares =
        Tensor::new(&[1f32, 2.0, 3.0], device)?.affine(2.0, 1.0)?.sqr()?.to_vec1::<f32>()?;
    ensure!(squares == [9.0, 25.0, 49.0], "the squares of 3, 5 and 7 came out as {squares:?}");
    Ok(())
}

fn kernel_hint(device: &Device) -> String {
    let hint = " (build with CUDA_COMPUTE_CAP set to what `nvidia-smi --query-gpu=compute_cap \
        --format=csv` shows, and with a toolkit no newer than the driver)";
    format!(
        "candle's kernels do not run on {}{}",
        name(device),
        if device.is_cuda() { hint } else { "" }
    )
}

fn open_metal() -> Result<Device> {
    ensure!(
        metal_is_available(),
        "this build has no Metal (build with `--features metal` on a Mac)"
    );
    Device::new_metal(0).context("the Metal device does not open")
}

fn open_cuda(ordinal: Option<usize>, group: &Group) -> Result<Device> {
    ensure!(
        cuda_is_available(),
        "this build has no CUDA (build with `--features cuda` where a toolkit is installed)"
    );
    match ordinal {
        Some(ordinal) => tallow_cuda::open(ordinal)
            .with_context(|| format!("CUDA device {ordinal} does not open")),
        None => group.device().context("no CUDA device opens"),
    }
}

pub(super) fn name(device: &Device) -> String {
    match device.location() {
        DeviceLocation::Cpu => "cpu".into(),
        DeviceLocation::Cuda { gpu_id } => format!("cuda:{gpu_id}"),
        DeviceLocation::Metal { gpu_id } => format!("metal:{gpu_id}"),
    }
}
