//! Runs a grid, one block after another.
//!
//! A warp's lanes run in lockstep. Each warp of a block runs alone until it reaches a barrier, so a
//! launch always takes the same course.

mod access;
mod async_copy;
mod atomic;
mod banks;
mod collective;
mod matrix;
mod paths;
mod shared;
mod transfer;
mod warp;

use self::shared::SharedMemory;
use self::warp::Warp;
use crate::error::{Result, fail};
use crate::program::{Barrier, Program, Vote, special};
use crate::registers::{ALL_LANES, LANES, each_lane};

/// Addresses that are in one piece on the host.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub start: u64,
    pub bytes: u64,
    pub host: *mut u8,
}

/// How a kernel reaches the device's allocations.
///
/// # Safety
///
/// A region's host memory must stay valid, and otherwise unused, until the launch ends.
pub(crate) unsafe trait GlobalMemory {
    /// The allocation that is nearest to the address, which it need not hold.
    fn region(&mut self, address: u64, is_write: bool) -> Result<Option<Region>>;
}

pub(crate) struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub parameters: Vec<u8>,
    /// The blocks before this one are left out.
    pub first_block: u64,
}

impl Launch {
    pub fn blocks(&self) -> u64 {
        self.grid.iter().map(|&size| u64::from(size)).product()
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub matrix_products: u64,
    pub bank_conflicts: u64,
}

/// What the warps of a launch have in common.
struct Machine<'a> {
    program: &'a Program,
    launch: &'a Launch,
    global: &'a mut dyn GlobalMemory,
    /// The allocation that each instruction reached last, by its position.
    recent_regions: Vec<Option<Region>>,
    shared: SharedMemory,
    tally: Tally,
}

/// The launch has no size of zero, and a block has no more than 1,024 threads.
pub(crate) fn run(
    program: &Program,
    launch: &Launch,
    global: &mut dyn GlobalMemory,
) -> Result<Tally> {
    let shared_bytes = program.static_shared_bytes + launch.dynamic_shared_bytes as usize;
    let mut machine = Machine {
        program,
        launch,
        global,
        recent_regions: vec![None; program.instructions.len()],
        shared: SharedMemory::new(shared_bytes),
        tally: Tally::default(),
    };
    let threads = launch.block.iter().product::<u32>() as usize;
    let seats: Vec<Seat> =
        (0..threads.div_ceil(LANES)).map(|warp| Seat::new(warp, launch.block)).collect();
    // With no barrier, each warp ends before the next begins, and they can share their registers.
    let at_once = if program.has_barrier { seats.len() } else { 1 };
    let mut warps = vec![machine.new_warp(); at_once];

    for block in launch.first_block..launch.blocks() {
        let index = coordinates(block, launch.grid);
        machine.shared.clear();
        for seats in seats.chunks(at_once) {
            for (warp, seat) in warps.iter_mut().zip(seats) {
                warp.start(seat, index);
            }
            machine.run_warps(&mut warps).map_err(|error| error.at(format!("block {index:?}")))?;
        }
    }
    Ok(machine.tally)
}

impl Machine<'_> {
    fn new_warp(&self) -> Warp {
        let mut warp = Warp::new(self.program);
        let registers = &mut warp.registers;
        for &(row, word) in &self.program.constants {
            registers.fill(row, word);
        }
        for axis in 0..3 {
            registers.fill(special::BLOCK_SIZE + axis, self.launch.block[axis]);
            registers.fill(special::GRID_SIZE + axis, self.launch.grid[axis]);
        }
        registers.fill(special::DYNAMIC_SHARED_BYTES, self.launch.dynamic_shared_bytes);
        registers.set_words(special::LANE, &each_lane(|lane| lane as u32), ALL_LANES);
        warp
    }

    fn run_warps(&mut self, warps: &mut [Warp]) -> Result<()> {
        loop {
            let mut arrivals = Vec::new();
            for warp in warps.iter_mut() {
                if let Some(barrier) = self.run_warp(warp)? {
                    arrivals.push((warp, barrier));
                }
            }
            if arrivals.is_empty() {
                return Ok(());
            }
            pass_barrier(&mut arrivals)?;
            self.shared.forget_accesses();
        }
    }
}

/// Every warp that has not ended is at a barrier.
fn pass_barrier(arrivals: &mut [(&mut Warp, Barrier)]) -> Result<()> {
    let number = arrivals[0].1.number;
    let mut voters = 0;
    let mut ayes = 0;
    for (warp, barrier) in arrivals.iter() {
        if barrier.number != number {
            fail!(LaunchFailed, "deadlock: warps wait at barriers {number} and {}", barrier.number);
        }
        if let Some(vote) = barrier.vote {
            voters += warp.paths.live().count_ones();
            ayes += (warp.registers.mask(vote.predicate) & warp.paths.live()).count_ones();
        }
    }
    for (warp, barrier) in arrivals {
        if let Some(vote) = barrier.vote {
            let outcome = match vote.kind {
                Vote::All => u32::from(ayes == voters),
                Vote::Any => u32::from(ayes > 0),
                _ => ayes,
            };
            warp.registers.fill(vote.result, outcome);
        }
    }
    Ok(())
}

/// A warp's place in its block.
struct Seat {
    warp: usize,
    lanes: u32,
    thread_index: [[u32; LANES]; 3],
}

impl Seat {
    fn new(warp: usize, block: [u32; 3]) -> Self {
        let first_thread = warp * LANES;
        let threads = block.iter().product::<u32>() as usize;
        let indices = each_lane(|lane| coordinates((first_thread + lane) as u64, block));
        Self {
            warp,
            lanes: ALL_LANES >> LANES.saturating_sub(threads - first_thread),
            thread_index: [0, 1, 2].map(|axis| each_lane(|lane| indices[lane][axis])),
        }
    }
}

/// The x, y and z of a block or a thread, from its number.
fn coordinates(number: u64, size: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = size.map(u64::from);
    [number % width, number / width % height, number / width / height].map(|index| index as u32)
}
