//! Turns one kernel's syntax into a [`Program`].
//!
//! Calls are inlined, and names become rows. Arithmetic becomes steps in six types (u32, i32, f32
//! and their 64-bit kin): a narrower type is widened before and narrowed after, and a modifier such
//! as `.ftz` is a step of its own. An opcode or a modifier that nothing here takes is an error.

mod bits;
mod collective;
mod compare;
mod control;
mod convert;
mod float;
mod integer;
mod memory;
mod modifiers;
mod operands;
mod steps;
mod symbols;

use std::collections::HashMap;

use self::modifiers::Modifiers;
use self::symbols::{Label, Scope};
use crate::error::{Result, fail};
use crate::program::{Action, Guard, Instruction, Program, SHARED_START, special};
use crate::ptx::{self, Function, Module, Operand, Statement};
use crate::registers::Row;

/// These hold after inlining.
const MAX_STATEMENTS: usize = 1 << 20;
const MAX_ROWS: usize = 1 << 18;

pub(crate) fn decode(module: &Module, kernel: &Function) -> Result<Program> {
    let mut decoder = Decoder::new(module, kernel);
    decoder.kernel(kernel).map_err(|error| error.at(&kernel.name))?;
    Ok(decoder.program)
}

/// A register, a constant or an intermediate result.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Value {
    row: Row,
    is_wide: bool,
}

impl Value {
    fn narrow(row: Row) -> Self {
        Self { row, is_wide: false }
    }
}

struct Decoder<'a> {
    module: &'a Module,
    program: Program,
    /// The blocks around the statement in hand, outermost first.
    scopes: Vec<Scope>,
    /// The addresses of the module's variables that have been named so far.
    module_variables: HashMap<&'a str, Value>,
    constants: HashMap<u64, Row>,
    /// Each label's position, by its number.
    labels: Vec<usize>,
    /// Where `ret` goes in each function that is being inlined.
    returns: Vec<Label>,
    /// Pairs of rows for intermediate results, which last for one instruction.
    temporaries: Vec<Row>,
    temporaries_used: usize,
    /// What the last instruction made, if it is a step whose output can still be changed.
    last_result: Option<Value>,
    /// The carry flag of `add.cc` and its kin.
    carry: Value,
    /// Its address is known only once all static shared memory has been placed.
    dynamic_shared: Value,
    dynamic_shared_alignment: usize,
    statements_seen: usize,
    line: u32,
    guard: Option<Guard>,
}

impl<'a> Decoder<'a> {
    fn new(module: &'a Module, kernel: &Function) -> Self {
        let program = Program {
            name: kernel.name.clone(),
            rows: special::ROWS + 3,
            max_threads: kernel.max_threads,
            ..Program::default()
        };
        Self {
            module,
            program,
            scopes: vec![Scope::new()],
            module_variables: HashMap::new(),
            constants: HashMap::new(),
            labels: Vec::new(),
            returns: Vec::new(),
            temporaries: Vec::new(),
            temporaries_used: 0,
            last_result: None,
            carry: Value::narrow(special::ROWS),
            dynamic_shared: Value { row: special::ROWS + 1, is_wide: true },
            dynamic_shared_alignment: 1,
            statements_seen: 0,
            line: 0,
            guard: None,
        }
    }

    fn kernel(&mut self, kernel: &'a Function) -> Result<()> {
        for parameter in &kernel.parameters {
            self.declare_kernel_parameter(parameter)?;
        }
        self.block(&kernel.body)?;
        self.guard = None;
        self.emit(Action::Exit);

        for instruction in &mut self.program.instructions {
            if let Action::Branch(target) = &mut instruction.action {
                *target = self.labels[*target];
            }
        }
        let shared_bytes = &mut self.program.static_shared_bytes;
        *shared_bytes = shared_bytes.next_multiple_of(self.dynamic_shared_alignment);
        let address = SHARED_START + *shared_bytes as u64;
        self.define_constant(self.dynamic_shared.row, address);
        Ok(())
    }

    fn block(&mut self, statements: &'a [Statement]) -> Result<()> {
        self.scopes.push(Scope::new());
        for statement in statements {
            if let Statement::Label(name) = statement {
                self.declare_label(name);
            }
        }
        for statement in statements {
            self.statements_seen += 1;
            if self.statements_seen > MAX_STATEMENTS || self.program.rows > MAX_ROWS {
                fail!(InvalidPtx, "more than {MAX_STATEMENTS} statements or {MAX_ROWS} registers");
            }
            match statement {
                Statement::Block(inner) => self.block(inner)?,
                Statement::Label(name) => self.place_label(self.label(name)?),
                Statement::Declaration(variable) => self.declare(variable)?,
                Statement::Instruction(instruction) => {
                    let ptx::Instruction { line, opcode, .. } = instruction;
                    self.instruction(instruction)
                        .map_err(|error| error.at(format!("PTX line {line}: {opcode}")))?;
                }
            }
        }
        self.scopes.pop();
        Ok(())
    }

    fn instruction(&mut self, instruction: &'a ptx::Instruction) -> Result<()> {
        self.line = instruction.line;
        self.temporaries_used = 0;
        self.guard = match &instruction.guard {
            Some(operand) => Some(self.guard_of(operand)?),
            None => None,
        };
        let (name, mut modifiers) = Modifiers::split(&instruction.opcode);
        self.dispatch(name, &mut modifiers, &instruction.operands)?;
        modifiers.finish()
    }

    fn dispatch(
        &mut self,
        name: &str,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        match name {
            "bra" => self.branch(modifiers, operands),
            "call" => self.call(modifiers, operands),
            "ret" | "exit" | "trap" => self.leave(name, modifiers),
            "mov" => self.copy(modifiers, operands),
            "cvt" => self.convert(modifiers, operands),
            "selp" => self.select(modifiers, operands),
            "set" | "setp" => self.compare(name, modifiers, operands),

            "cvta" => self.convert_address(modifiers, operands),
            "ld" => self.load(modifiers, operands),
            "st" => self.store(modifiers, operands),
            "atom" | "red" => self.atomic(name, modifiers, operands),
            "cp" => self.copy_asynchronously(modifiers, operands),
            "membar" | "fence" => memory::fence(modifiers),

            "activemask" => self.active_mask(modifiers, operands),
            "bar" | "barrier" => self.barrier(modifiers, operands),
            "shfl" => self.shuffle(modifiers, operands),
            "vote" => self.vote(modifiers, operands),
            "match" => self.match_any(modifiers, operands),
            "redux" => self.reduce(modifiers, operands),
            "ldmatrix" => self.load_matrices(modifiers, operands),
            "mma" => self.multiply_matrices(modifiers, operands),

            "and" | "or" | "xor" | "not" | "shl" | "shr" | "shf" | "popc" | "clz" | "brev"
            | "bfind" | "bfe" | "bfi" | "prmt" | "lop3" => self.bits(name, modifiers, operands),
            "add" | "sub" | "mul" | "mad" | "div" | "rem" | "abs" | "neg" | "min" | "max"
            | "addc" | "subc" | "madc"
                if !modifiers.has_float_type() =>
            {
                self.integer(name, modifiers, operands)
            }
            "add" | "sub" | "mul" | "mad" | "fma" | "div" | "abs" | "neg" | "min" | "max"
            | "copysign" | "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2" | "sin" | "cos" | "tanh" => {
                self.float(name, modifiers, operands)
            }
            "testp" => self.test_float(modifiers, operands),
            _ => fail!(InvalidPtx, "this instruction is not modelled"),
        }
    }

    fn emit(&mut self, action: Action) {
        self.last_result = None;
        self.program.instructions.push(Instruction { line: self.line, guard: self.guard, action });
    }
}
