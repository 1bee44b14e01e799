use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use candle_core::{Device, DeviceLocation, Tensor};
use tallow_train::Group;

/// Where the check trains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// CUDA in a build that has it, else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The CUDA device with this ordinal, or else this rank's own. Never the CPU instead.
    Cuda(Option<usize>),
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("cuda:").map(str::parse)) {
            ("auto", _) => Ok(Self::Auto),
            ("cpu", _) => Ok(Self::Cpu),
            ("cuda", _) => Ok(Self::Cuda(None)),
            (_, Some(Ok(ordinal))) => Ok(Self::Cuda(Some(ordinal))),
            _ => Err("expected auto, cpu, cuda or cuda:N".into()),
        }
    }
}

impl DeviceChoice {
    /// The device, and why it is that one.
    pub(crate) fn open(self, group: &Group) -> Result<(Device, String)> {
        let (device, reason) = match self {
            Self::Cpu => (Device::Cpu, "as asked".into()),
            Self::Cuda(ordinal) => (open_cuda(ordinal, group)?, "as asked".into()),
            Self::Auto => match open_cuda(None, group) {
                Ok(device) => (device, "the GPU that was found".into()),
                Err(cause) => (Device::Cpu, format!("since {cause:#}")),
            },
        };
        let matrix = Tensor::new(&[[1f32, 2.0], [3.0, 4.0]], &device)?;
        let square = matrix.matmul(&matrix)?.to_vec2::<f32>()?;
        ensure!(square == [[7.0, 10.0], [15.0, 22.0]], "a 2×2 matrix product gave {square:?}");
        let detail = format!("{}, {reason}", name(&device));
        Ok((device, detail))
    }
}

fn open_cuda(ordinal: Option<usize>, group: &Group) -> Result<Device> {
    ensure!(
        candle_core::utils::cuda_is_available(),
        "this build has no CUDA (build with `--features cuda` where a toolkit is installed)"
    );
    match ordinal {
        Some(ordinal) => Device::new_cuda(ordinal)
            .with_context(|| format!("CUDA device {ordinal} does not open")),
        None => group.device().context("no CUDA device opens"),
    }
}

pub(crate) fn name(device: &Device) -> String {
    match device.location() {
        DeviceLocation::Cpu => "cpu".into(),
        DeviceLocation::Cuda { gpu_id } => format!("cuda:{gpu_id}"),
        DeviceLocation::Metal { gpu_id } => format!("metal:{gpu_id}"),
    }
}
