//! Runs one warp, instruction by instruction.

use super::async_copy::Copies;
use super::paths::{Path, Paths};
use super::{Machine, Seat};
use crate::error::{Error, Result, Status, fail};
use crate::program::{Action, Barrier, Instruction, Program, special};
use crate::registers::{ALL_LANES, LANES, Mask, Registers, Row, UNSET_BYTE, lanes_of, vectorised};

#[derive(Clone)]
pub(super) struct Warp {
    /// Its number in its block.
    pub number: usize,
    pub registers: Registers,
    pub paths: Paths,
    /// The instruction that it is running.
    pub position: usize,
    /// Each lane's local memory, one after another.
    pub local: Vec<u8>,
    pub copies: Copies,
}

impl Warp {
    pub fn new(program: &Program) -> Self {
        Self {
            number: 0,
            registers: Registers::new(program.rows),
            paths: Paths::default(),
            position: 0,
            local: vec![UNSET_BYTE; LANES * program.local_bytes],
            copies: Copies::default(),
        }
    }

    pub fn start(&mut self, seat: &Seat, block_index: [u32; 3]) {
        self.number = seat.warp;
        self.paths.start(seat.lanes);
        if !self.local.is_empty() {
            self.local.fill(UNSET_BYTE);
        }
        self.copies.clear();
        for (axis, thread_index) in seat.thread_index.iter().enumerate() {
            self.registers.set_words(special::THREAD_INDEX + axis, thread_index, ALL_LANES);
            self.registers.fill(special::BLOCK_INDEX + axis, block_index[axis]);
        }
    }

    /// A lane's thread in its block.
    pub fn thread(&self, lane: usize) -> usize {
        self.number * LANES + lane
    }

    /// Whether all the live lanes that a collective names are here.
    #[inline(always)]
    fn has_gathered(&self, members: Option<Row>, lanes: Mask) -> bool {
        let absent = self.paths.live() & !lanes;
        match members {
            Some(row) if absent != 0 => {
                lanes_of(lanes).all(|lane| self.registers.words(row)[lane] & absent == 0)
            }
            _ => absent == 0,
        }
    }
}

impl Machine<'_> {
    /// Runs until the warp is at a barrier, or has ended.
    pub(super) fn run_warp(&mut self, warp: &mut Warp) -> Result<Option<Barrier>> {
        while let Some(path) = warp.paths.take_next() {
            let outcome = vectorised(
                #[inline(always)]
                || self.follow(warp, path),
            );
            if let Some(barrier) = outcome.map_err(|error| self.locate_fault(error, warp))? {
                return Ok(Some(barrier));
            }
        }
        let Some(&Path { position, lanes, .. }) = warp.paths.first() else {
            return Ok(None);
        };
        warp.position = position;
        let message = format!("the warp has diverged: lanes {lanes:#010x} wait for the others");
        Err(self.locate_fault(Error::new(Status::LaunchFailed, message), warp))
    }

    fn locate_fault(&self, error: Error, warp: &Warp) -> Error {
        let line = self.program.instructions[warp.position].line;
        error.at(format!("warp {}, PTX line {line}", warp.number))
    }

    /// Runs a path until it parts, ends, waits or may meet another.
    #[inline(always)]
    fn follow(&mut self, warp: &mut Warp, path: Path) -> Result<Option<Barrier>> {
        let Path { mut position, lanes, .. } = path;
        let meeting = warp.paths.next_meeting(position);
        let instructions = self.program.instructions.as_slice();
        while position < meeting {
            let instruction = &instructions[position];
            let mask = guarded(instruction, &warp.registers, lanes);
            warp.position = position;
            position += 1;
            if mask == 0 {
                continue;
            }
            match &instruction.action {
                Action::Compute(step) => (step.function)(&mut warp.registers, step.output, mask),
                Action::Branch(target) if mask == warp.paths.live() => position = *target,
                Action::Branch(target) => {
                    warp.paths.add(*target, mask);
                    warp.paths.add(position, lanes & !mask);
                    return Ok(None);
                }
                Action::Exit => {
                    warp.paths.end(mask);
                    warp.paths.add(position, lanes & !mask);
                    return Ok(None);
                }
                Action::Trap => fail!(Assert, "device-side assert or trap"),
                Action::ActiveMask(result) => {
                    warp.registers.set_words(*result, &[mask; LANES], mask);
                }
                Action::Load(transfer) => self.load(warp, transfer, mask)?,
                Action::Store(transfer) => self.store(warp, transfer, mask)?,
                Action::Atomic(atomic) => self.atomic(warp, atomic, mask)?,
                Action::StartCopy(copy) => self.start_copy(warp, copy, mask)?,
                Action::CommitCopies => warp.copies.commit(mask),
                Action::AwaitCopies(groups_left) => self.land_copies(warp, *groups_left, mask)?,
                Action::Collective { members, operation } if warp.has_gathered(*members, mask) => {
                    self.collective(warp, *members, operation, mask)?;
                }
                Action::Barrier(barrier) if warp.has_gathered(None, mask) => {
                    warp.paths.add(position, lanes);
                    return Ok(Some(*barrier));
                }
                Action::Collective { .. } | Action::Barrier(_) => {
                    warp.paths.wait(warp.position, lanes);
                    return Ok(None);
                }
            }
        }
        warp.paths.add(position, lanes);
        Ok(None)
    }
}

#[inline(always)]
fn guarded(instruction: &Instruction, registers: &Registers, lanes: Mask) -> Mask {
    match instruction.guard {
        None => lanes,
        Some(guard) if guard.value => lanes & registers.mask(guard.predicate),
        Some(guard) => lanes & !registers.mask(guard.predicate),
    }
}
