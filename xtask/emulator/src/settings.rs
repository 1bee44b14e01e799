//! The environment's variables, which are read once.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

pub(crate) const DEVICE_NAME: &str = "Tallow emulator";
pub(crate) const DEVICE_BYTES: u64 = 80 << 30;
/// CUDA 13.0.
pub(crate) const CUDA_VERSION: i32 = 13000;

pub(crate) struct Settings {
    pub devices: usize,
    /// Such as 90, for 9.0.
    pub capability: usize,
    /// The kernel whose launches do nothing.
    pub spoiled_kernel: Option<String>,
    /// Where a step's counts go. With this, there is no arithmetic and the device reads as zeros.
    pub count_file: Option<PathBuf>,
    /// The rank that takes no part in any sum after its first.
    pub stalled_rank: Option<usize>,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    devices: number("TALLOW_EMULATOR_DEVICES", |count| count <= 8).unwrap_or(1),
    capability: number("TALLOW_EMULATOR_CAPABILITY", |value| [75, 80, 90].contains(&value))
        .unwrap_or(90),
    spoiled_kernel: env::var("TALLOW_EMULATOR_SPOIL").ok(),
    count_file: env::var_os("TALLOW_EMULATOR_COUNT").map(PathBuf::from),
    stalled_rank: number("TALLOW_EMULATOR_NCCL_STALL", |_| true),
});

impl Settings {
    pub fn only_counts(&self) -> bool {
        self.count_file.is_some()
    }

    /// What a block may have once its kernel has asked for it.
    pub fn max_shared_bytes(&self) -> usize {
        match self.capability {
            75 => 64 << 10,
            80 => 163 << 10,
            _ => 227 << 10,
        }
    }
}

/// A value that cannot be used ends the program, since a test would go on to prove something else.
fn number(variable: &str, is_allowed: fn(usize) -> bool) -> Option<usize> {
    let text = env::var(variable).ok()?;
    match text.parse() {
        Ok(value) if is_allowed(value) => Some(value),
        _ => panic!("the emulator does not model {variable}={text}"),
    }
}
