//! What tells a sick NVIDIA card from a sound one.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::readings::readings;

readings! {
    /// A card's errors and limits. Counts are since the driver was loaded, unless they say otherwise.
    Health {
        ecc_corrected_errors: u64,
        ecc_uncorrected_errors: u64,
        lifetime_ecc_corrected_errors: u64,
        lifetime_ecc_uncorrected_errors: u64,
        /// Over the card's life. Cards before Ampere retire pages, and later ones remap rows.
        retired_pages: u64,
        /// A bad page is in use until the card is reset.
        page_retirement_pending: bool,
        /// Over the card's life, for errors that were corrected.
        remapped_rows_corrected: u64,
        /// Over the card's life, for errors that were not corrected.
        remapped_rows_uncorrected: u64,
        /// A bad row is in use until the card is reset.
        row_remap_pending: bool,
        /// A bad row could not be replaced.
        row_remap_failed: bool,
        /// How often each Xid error has come since the sampler started.
        xids: BTreeMap<u64, u64>,
        last_xid: u64,
        /// Why the clocks are below their highest now.
        clock_reasons: Vec<ClockReason>,
        /// Lanes in use.
        pcie_link_width: u64,
        pcie_max_link_width: u64,
        pcie_replays: u64,
        /// Summed over the links, like the next two.
        nvlink_crc_errors: u64,
        nvlink_replays: u64,
        nvlink_recoveries: u64,
    }
}

/// Why a card's clocks are held down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClockReason {
    /// It has no work.
    Idle,
    /// Someone has set its clocks.
    Setting,
    /// It draws as much as its limit allows, as a busy card does.
    PowerCap,
    /// It keeps pace with other cards.
    SyncBoost,
    /// The driver slows it, since it is over its operating temperature.
    SoftwareThermal,
    /// The hardware has at least halved its clocks, for any cause.
    HardwareSlowdown,
    /// The hardware has slowed it because of heat.
    HardwareThermal,
    /// The hardware has slowed it at the power supply's demand.
    PowerBrake,
}

impl ClockReason {
    pub(crate) const NAMES: [(Self, &str); 8] = [
        (Self::Idle, "idle"),
        (Self::Setting, "setting"),
        (Self::PowerCap, "power_cap"),
        (Self::SyncBoost, "sync_boost"),
        (Self::SoftwareThermal, "software_thermal"),
        (Self::HardwareSlowdown, "hardware_slowdown"),
        (Self::HardwareThermal, "hardware_thermal"),
        (Self::PowerBrake, "power_brake"),
    ];
}

impl fmt::Display for ClockReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(Self::NAMES[*self as usize].1)
    }
}

impl Serialize for ClockReason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A process that holds some of a device's memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Process {
    /// As the driver knows it, which in a container is the host's id for it.
    pub pid: u32,
    /// Its program, if `proc/` shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// How much it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_used_bytes: Option<u64>,
}
