//! A kernel as the machine runs it: no names, no calls, and few kinds of instruction.

use crate::ptx::{Space, Type};
use crate::registers::{Row, StepFunction};

/// Where each kind of memory lies among generic addresses. Device memory lies above them all.
/// Only shared memory has addresses of its own, which count from its window.
pub(crate) mod window {
    pub const BYTES: u64 = 1 << 32;
    pub const SHARED: u64 = BYTES;
    pub const LOCAL: u64 = 2 * BYTES;
    pub const PARAMETERS: u64 = 3 * BYTES;
    pub const TABLES: u64 = 4 * BYTES;
}

/// The shared address of a block's first byte. A card keeps the bytes below it for itself.
pub(crate) const SHARED_START: u64 = 1024;

/// The first rows, which the machine fills. Those of a size or an index hold x, y and z.
pub(crate) mod special {
    use crate::registers::Row;

    pub const THREAD_INDEX: Row = 0;
    pub const BLOCK_SIZE: Row = 3;
    pub const BLOCK_INDEX: Row = 6;
    pub const GRID_SIZE: Row = 9;
    pub const LANE: Row = 12;
    pub const DYNAMIC_SHARED_BYTES: Row = 13;
    pub const ROWS: usize = 14;
}

#[derive(Default)]
pub(crate) struct Program {
    pub name: String,
    pub instructions: Vec<Instruction>,
    pub rows: usize,
    /// The rows that hold one word in every lane, from start to end.
    pub constants: Vec<(Row, u32)>,
    /// Where each argument goes among the parameters' bytes.
    pub parameters: Vec<std::ops::Range<usize>>,
    /// The module's variables that the kernel names. They cannot be written.
    pub tables: Vec<u8>,
    pub static_shared_bytes: usize,
    /// For each thread.
    pub local_bytes: usize,
    pub max_threads: Option<u64>,
    pub has_barrier: bool,
}

impl Program {
    /// Whether it has an instruction that came with compute capability 8.0, and that Tallow's
    /// kernels could avoid.
    pub fn needs_ampere(&self) -> bool {
        self.instructions.iter().any(|instruction| match &instruction.action {
            Action::StartCopy(_) => true,
            Action::Collective { operation, .. } => {
                matches!(**operation, Collective::Reduce { .. } | Collective::MultiplyMatrices(_))
            }
            _ => false,
        })
    }
}

pub(crate) struct Instruction {
    pub line: u32,
    pub guard: Option<Guard>,
    pub action: Action,
}

/// An instruction runs in the lanes where a predicate has this value.
#[derive(Clone, Copy)]
pub(crate) struct Guard {
    pub predicate: Row,
    pub value: bool,
}

pub(crate) enum Action {
    Compute(Step),
    /// To an instruction's position.
    Branch(usize),
    Exit,
    /// `trap`, or a failed `assert`.
    Trap,
    ActiveMask(Row),
    Load(Transfer),
    Store(Transfer),
    Atomic(Box<Atomic>),
    StartCopy(Box<AsyncCopy>),
    CommitCopies,
    /// Until no more than this many groups are under way.
    AwaitCopies(u32),
    /// Runs once all the lanes that it names have come. With no row of members, it names them all.
    Collective {
        members: Option<Row>,
        operation: Box<Collective>,
    },
    Barrier(Barrier),
}

/// Arithmetic in each lane alone. The function knows its inputs, and is told its output.
pub(crate) struct Step {
    pub output: Row,
    pub function: Box<StepFunction>,
}

#[derive(Clone, Copy)]
pub(crate) struct Address {
    /// With none, the address is generic.
    pub space: Option<Space>,
    pub low: Row,
    pub high: Row,
    pub offset: u64,
}

/// Each row is one element of 1, 2 or 4 bytes, and the elements follow each other in memory.
pub(crate) struct Transfer {
    pub address: Address,
    pub element_bytes: usize,
    pub rows: Box<[Row]>,
}

impl Transfer {
    /// For one lane.
    pub fn bytes(&self) -> usize {
        self.element_bytes * self.rows.len()
    }
}

pub(crate) struct Atomic {
    pub address: Address,
    pub element: Type,
    pub combine: Combine,
    pub operand: Row,
    /// What `cas` stores.
    pub replacement: Row,
    pub previous: Row,
}

/// How an atomic or a reduction makes one value of two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Combine {
    Add,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    Exchange,
    CompareAndSwap,
}

pub(crate) struct AsyncCopy {
    pub to: Address,
    pub from: Address,
    pub bytes: usize,
    /// How many of the bytes are read. The others become zeros.
    pub source_bytes: Row,
}

pub(crate) enum Collective {
    Synchronise,
    Shuffle(Shuffle),
    Vote {
        kind: Vote,
        predicate: Row,
        result: Row,
    },
    /// Gives each lane the mask of those that have its value.
    Match {
        value: Row,
        result: Row,
    },
    Reduce {
        combine: Combine,
        element: Type,
        value: Row,
        result: Row,
    },
    LoadMatrices {
        address: Address,
        is_transposed: bool,
        results: Vec<Row>,
    },
    MultiplyMatrices(MatrixProduct),
}

pub(crate) struct Shuffle {
    pub mode: ShuffleMode,
    pub value: Row,
    pub distance: Row,
    /// The segments' mask in bits 8 to 12, and the last lane in bits 0 to 4.
    pub bounds: Row,
    pub result: Row,
    pub is_in_range: Option<Row>,
}

#[derive(Clone, Copy)]
pub(crate) enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}

/// `result = left × right + addend`, of 16 × 16 by 16 × 8.
pub(crate) struct MatrixProduct {
    pub is_bf16: bool,
    pub left: [Row; 4],
    pub right: [Row; 2],
    pub addend: [Row; 4],
    pub result: [Row; 4],
}

#[derive(Clone, Copy)]
pub(crate) struct Barrier {
    pub number: u64,
    pub vote: Option<BlockVote>,
}

#[derive(Clone, Copy)]
pub(crate) struct BlockVote {
    pub kind: Vote,
    pub predicate: Row,
    pub result: Row,
}
