//! What names stand for, and where variables are placed.

use std::collections::HashMap;

use super::{Decoder, MAX_ROWS, Value};
use crate::error::{Result, fail};
use crate::program::{SHARED_START, special, window};
use crate::ptx::{Extent, Space, Variable};
use crate::registers::{LANES, Row};

/// A card's limits.
const MAX_PARAMETER_BYTES: usize = 32764;
const MAX_STATIC_SHARED_BYTES: usize = 48 << 10;
const MAX_LOCAL_BYTES: usize = 512 << 10;
/// Ours.
const MAX_TABLE_BYTES: usize = 16 << 20;

/// Each thread's local memory starts on such a boundary.
const LOCAL_ALIGNMENT: usize = 16;

pub(super) type Scope = HashMap<String, Symbol>;

#[derive(Clone, Copy)]
pub(super) struct Label(pub usize);

#[derive(Clone, Copy)]
pub(super) enum Symbol {
    Register(Value),
    /// A constant that holds the variable's address in its own space.
    Variable(Value),
    Label(Label),
}

impl Decoder<'_> {
    pub(super) fn symbol(&self, name: &str) -> Option<Symbol> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name).copied())
    }

    pub(super) fn define(&mut self, name: String, symbol: Symbol) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(name, symbol);
        }
    }

    /// A register's content, or a variable's address.
    pub(super) fn named_value(&mut self, name: &str) -> Result<Value> {
        if let Some(Symbol::Register(value) | Symbol::Variable(value)) = self.symbol(name) {
            return Ok(value);
        }
        if let Some(value) = self.special_register(name) {
            return Ok(value);
        }
        if let Some(&address) = self.module_variables.get(name) {
            return Ok(address);
        }
        let module = self.module;
        let Some(variable) = module.variables.iter().find(|variable| variable.name == name) else {
            fail!(InvalidPtx, "{name} is neither declared nor modelled");
        };
        let address = self.place(variable)?;
        self.module_variables.insert(&variable.name, address);
        Ok(address)
    }

    fn special_register(&mut self, name: &str) -> Option<Value> {
        let lane = Value::narrow(special::LANE);
        match name {
            "WARP_SZ" => Some(self.constant(LANES as u64)),
            "%laneid" => Some(lane),
            "%lanemask_eq" => Some(self.map1(lane, |lane: u32| 1_u32 << lane)),
            "%lanemask_lt" => Some(self.map1(lane, |lane: u32| !(u32::MAX << lane))),
            "%lanemask_le" => Some(self.map1(lane, |lane: u32| u32::MAX >> (31 - lane))),
            "%lanemask_ge" => Some(self.map1(lane, |lane: u32| u32::MAX << lane)),
            "%lanemask_gt" => Some(self.map1(lane, |lane: u32| !(u32::MAX >> (31 - lane)))),
            "%dynamic_smem_size" => Some(Value::narrow(special::DYNAMIC_SHARED_BYTES)),
            _ => {
                let (vector, axis) = name.split_once('.')?;
                let axis = ["x", "y", "z"].iter().position(|&known| known == axis)?;
                let first = match vector {
                    "%tid" => special::THREAD_INDEX,
                    "%ntid" => special::BLOCK_SIZE,
                    "%ctaid" => special::BLOCK_INDEX,
                    "%nctaid" => special::GRID_SIZE,
                    _ => return None,
                };
                Some(Value::narrow(first + axis))
            }
        }
    }

    pub(super) fn declare(&mut self, variable: &Variable) -> Result<()> {
        if variable.space != Space::Register {
            let address = self.place(variable)?;
            self.define(variable.name.clone(), Symbol::Variable(address));
            return Ok(());
        }
        let names = match variable.extent {
            Extent::Single => vec![variable.name.clone()],
            Extent::Numbered(count) if count <= MAX_ROWS && variable.name.len() <= 64 => {
                (0..count).map(|number| format!("{}{number}", variable.name)).collect()
            }
            _ => fail!(InvalidPtx, "the registers {} are too many, or an array", variable.name),
        };
        let is_wide = variable.element.is_wide();
        for name in names {
            let row = self.new_rows(1 + usize::from(is_wide));
            self.define(name, Symbol::Register(Value { row, is_wide }));
        }
        Ok(())
    }

    pub(super) fn declare_kernel_parameter(&mut self, parameter: &Variable) -> Result<()> {
        let mut end = self.program.parameters.last().map_or(0, |range| range.end);
        let start = append(&mut end, parameter, MAX_PARAMETER_BYTES)?;
        self.program.parameters.push(start..end);
        let address = self.constant(window::PARAMETERS + start as u64);
        self.define(parameter.name.clone(), Symbol::Variable(address));
        Ok(())
    }

    /// Finds room for a variable, and gives its address.
    fn place(&mut self, variable: &Variable) -> Result<Value> {
        let program = &mut self.program;
        let address = match variable.space {
            Space::Shared if variable.extent == Extent::Unsized => {
                let alignment = self.dynamic_shared_alignment.max(variable.alignment);
                self.dynamic_shared_alignment = alignment;
                return Ok(self.dynamic_shared);
            }
            Space::Shared => {
                let end = &mut program.static_shared_bytes;
                SHARED_START + append(end, variable, MAX_STATIC_SHARED_BYTES)? as u64
            }
            // A parameter that is declared in a body is a call's.
            Space::Local | Space::Parameter => {
                let start = append(&mut program.local_bytes, variable, MAX_LOCAL_BYTES)?;
                program.local_bytes = program.local_bytes.next_multiple_of(LOCAL_ALIGNMENT);
                window::LOCAL + start as u64
            }
            Space::Global | Space::Constant => {
                let mut end = program.tables.len();
                let start = append(&mut end, variable, MAX_TABLE_BYTES)?;
                program.tables.resize(start, 0);
                program.tables.extend(&variable.initial_bytes);
                program.tables.resize(end, 0);
                window::TABLES + start as u64
            }
            Space::Register => fail!(InvalidPtx, "{} is outside any function", variable.name),
        };
        Ok(self.constant(address))
    }

    pub(super) fn new_rows(&mut self, count: usize) -> Row {
        self.program.rows += count;
        self.program.rows - count
    }

    pub(super) fn new_label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub(super) fn declare_label(&mut self, name: &str) {
        let label = self.new_label();
        self.define(name.to_owned(), Symbol::Label(label));
    }

    pub(super) fn place_label(&mut self, label: Label) {
        self.labels[label.0] = self.program.instructions.len();
    }

    pub(super) fn label(&self, name: &str) -> Result<Label> {
        match self.symbol(name) {
            Some(Symbol::Label(label)) => Ok(label),
            _ => fail!(InvalidPtx, "{name} is not a label"),
        }
    }
}

/// Moves `end` past the variable, and gives where the variable starts.
fn append(end: &mut usize, variable: &Variable, limit: usize) -> Result<usize> {
    let start = end.next_multiple_of(variable.alignment);
    *end = start + variable.bytes();
    if *end > limit {
        fail!(InvalidPtx, "{} ends past the {limit} bytes that its space has", variable.name);
    }
    Ok(start)
}
