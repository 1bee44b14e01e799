//! What each thread has asked of the device.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

#[derive(Clone, Copy)]
pub(crate) enum Count {
    Launches,
    DriverCalls,
    Waits,
    PageableUploads,
    PageableBytes,
    PinnedUploads,
    EventRecords,
    AllocatedBytes,
    CopiedBytes,
    SetBytes,
    Blocks,
    MatrixInstructions,
    BankConflicts,
}

const NAMES: [(&str, Count); 13] = [
    ("launches", Count::Launches),
    ("driver_calls", Count::DriverCalls),
    ("waits", Count::Waits),
    ("pageable_uploads", Count::PageableUploads),
    ("pageable_bytes", Count::PageableBytes),
    ("pinned_uploads", Count::PinnedUploads),
    ("event_records", Count::EventRecords),
    ("allocated_bytes", Count::AllocatedBytes),
    ("copied_bytes", Count::CopiedBytes),
    ("set_bytes", Count::SetBytes),
    ("blocks", Count::Blocks),
    ("mma", Count::MatrixInstructions),
    ("bank_conflicts", Count::BankConflicts),
];

type Totals = [u64; NAMES.len()];

#[derive(Clone, Copy, Default)]
struct KernelTotals {
    launches: u64,
    bank_conflicts: u64,
}

thread_local! {
    static TOTALS: [Cell<u64>; NAMES.len()] = const { [const { Cell::new(0) }; NAMES.len()] };
    static KERNELS: RefCell<HashMap<String, KernelTotals>> = RefCell::default();
    static AT_LAST_STEP: Cell<Option<Totals>> = const { Cell::new(None) };
}

pub(crate) fn add(count: Count, amount: u64) {
    TOTALS.with(|totals| totals[count as usize].update(|total| total + amount));
}

pub(crate) fn add_launch(kernel: &str, bank_conflicts: u64) {
    add(Count::Launches, 1);
    add(Count::BankConflicts, bank_conflicts);
    KERNELS.with_borrow_mut(|kernels| {
        let totals = kernels.entry(kernel.to_owned()).or_default();
        totals.launches += 1;
        totals.bank_conflicts += bank_conflicts;
    });
}

/// The calling thread's total, if the name is one of a count.
pub(crate) fn total(name: &str) -> Option<u64> {
    if let Some((name, kernel)) = name.split_once(':') {
        let totals =
            KERNELS.with_borrow(|kernels| kernels.get(kernel).copied()).unwrap_or_default();
        return match name {
            "launches" => Some(totals.launches),
            "bank_conflicts" => Some(totals.bank_conflicts),
            _ => None,
        };
    }
    let &(_, count) = NAMES.iter().find(|(known, _)| *known == name)?;
    Some(TOTALS.with(|totals| totals[count as usize].get()))
}

/// Ends one of this thread's training steps. If it has ended one before, gives the step as JSON.
pub(crate) fn end_step(peak_bytes: u64) -> Option<String> {
    let now = TOTALS.with(|totals| totals.each_ref().map(Cell::get));
    let before = AT_LAST_STEP.replace(Some(now))?;
    let in_step = |count: Count| now[count as usize] - before[count as usize];
    let fields = [
        ("launches", in_step(Count::Launches)),
        ("driver_calls", in_step(Count::DriverCalls)),
        ("allocated_bytes", in_step(Count::AllocatedBytes)),
        ("peak_bytes", peak_bytes),
        ("waits", in_step(Count::Waits)),
    ];
    let fields = fields.map(|(name, value)| format!(r#""{name}":{value}"#));
    Some(format!("{{{}}}\n", fields.join(",")))
}
