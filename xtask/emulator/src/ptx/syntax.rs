//! The syntax tree.

pub(crate) struct Module {
    pub variables: Vec<Variable>,
    /// Those that have a body.
    pub functions: Vec<Function>,
}

#[derive(Default)]
pub(crate) struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub results: Vec<Variable>,
    pub parameters: Vec<Variable>,
    /// From `__launch_bounds__`.
    pub max_threads: Option<u64>,
    pub body: Vec<Statement>,
}

pub(crate) enum Statement {
    Block(Vec<Statement>),
    Label(String),
    Declaration(Variable),
    Instruction(Instruction),
}

pub(crate) struct Variable {
    pub name: String,
    pub space: Space,
    pub element: Type,
    pub alignment: usize,
    pub extent: Extent,
    pub initial_bytes: Vec<u8>,
}

impl Variable {
    pub fn bytes(&self) -> usize {
        match self.extent {
            Extent::Array(length) => length * self.element.bytes(),
            Extent::Unsized => 0,
            Extent::Single | Extent::Numbered(_) => self.element.bytes(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Single,
    /// `name[4]`
    Array(usize),
    /// `name[]`, which is dynamic shared memory.
    Unsized,
    /// `%r<4>`, which declares `%r0` to `%r3`.
    Numbered(usize),
}

pub(crate) struct Instruction {
    pub line: u32,
    pub guard: Option<Operand>,
    /// With its modifiers, as in `add.rn.f32`.
    pub opcode: String,
    pub operands: Vec<Operand>,
}

#[derive(Debug)]
pub(crate) enum Operand {
    Name(String),
    /// `!%p`
    Negated(String),
    /// `%r|%p`
    Pair(Box<Operand>, Box<Operand>),
    Integer(u64),
    F32(f32),
    F64(f64),
    /// `[base+offset]`
    Address(Box<Operand>, u64),
    /// In braces or parentheses.
    List(Vec<Operand>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Register,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

impl Space {
    pub const NAMES: &[(&str, Space)] = &[
        ("reg", Space::Register),
        ("global", Space::Global),
        ("const", Space::Constant),
        ("shared", Space::Shared),
        ("shared::cta", Space::Shared),
        ("local", Space::Local),
        ("param", Space::Parameter),
    ];
}

/// The numbers are bits. Untyped bits count as unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Predicate,
    Unsigned(u32),
    Signed(u32),
    F16,
    Bf16,
    F16Pair,
    Bf16Pair,
    F32,
    F64,
}

impl Type {
    pub const NAMES: &[(&str, Type)] = &[
        ("pred", Type::Predicate),
        ("b8", Type::Unsigned(8)),
        ("b16", Type::Unsigned(16)),
        ("b32", Type::Unsigned(32)),
        ("b64", Type::Unsigned(64)),
        ("u8", Type::Unsigned(8)),
        ("u16", Type::Unsigned(16)),
        ("u32", Type::Unsigned(32)),
        ("u64", Type::Unsigned(64)),
        ("s8", Type::Signed(8)),
        ("s16", Type::Signed(16)),
        ("s32", Type::Signed(32)),
        ("s64", Type::Signed(64)),
        ("f16", Type::F16),
        ("bf16", Type::Bf16),
        ("f16x2", Type::F16Pair),
        ("bf16x2", Type::Bf16Pair),
        ("f32", Type::F32),
        ("f64", Type::F64),
    ];

    pub fn bits(self) -> u32 {
        match self {
            Type::Predicate => 8,
            Type::Unsigned(bits) | Type::Signed(bits) => bits,
            Type::F16 | Type::Bf16 => 16,
            Type::F16Pair | Type::Bf16Pair | Type::F32 => 32,
            Type::F64 => 64,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits() as usize / 8
    }

    pub fn is_wide(self) -> bool {
        self.bits() == 64
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Type::Signed(_))
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Type::Predicate | Type::Unsigned(_) | Type::Signed(_))
    }

    /// The type of each half, if this is a pair.
    pub fn half_of_pair(self) -> Option<Type> {
        match self {
            Type::F16Pair => Some(Type::F16),
            Type::Bf16Pair => Some(Type::Bf16),
            _ => None,
        }
    }
}
