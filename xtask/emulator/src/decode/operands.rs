//! Reads and writes an instruction's operands.

use super::symbols::Symbol;
use super::{Decoder, Value};
use crate::error::{Result, fail};
use crate::program::{Action, Guard};
use crate::ptx::{Operand, Type};
use crate::registers::Row;

pub(super) const WORD: Type = Type::Unsigned(32);

pub(super) fn exactly<T, const COUNT: usize>(operands: &[T]) -> Result<&[T; COUNT]> {
    match operands.try_into() {
        Ok(operands) => Ok(operands),
        Err(_) => fail!(InvalidPtx, "expected {COUNT} operands, found {}", operands.len()),
    }
}

/// The destination, and the sources.
pub(super) fn split_destination(operands: &[Operand]) -> Result<(&Operand, &[Operand])> {
    match operands.split_first() {
        Some(parts) => Ok(parts),
        None => fail!(InvalidPtx, "there is no destination"),
    }
}

/// A vector's elements. Any other operand is a vector of one.
pub(super) fn elements(operand: &Operand) -> &[Operand] {
    match operand {
        Operand::List(items) => items,
        single => std::slice::from_ref(single),
    }
}

pub(super) fn literal(operand: &Operand) -> Result<u64> {
    match operand {
        Operand::Integer(value) => Ok(*value),
        other => fail!(InvalidPtx, "only a number is modelled in place of {other:?}"),
    }
}

impl Decoder<'_> {
    /// An operand's bits. Above a type of under 32 bits they may be anything.
    pub(super) fn raw(&mut self, operand: &Operand, element: Type) -> Result<Value> {
        let value = match *operand {
            Operand::Name(ref name) => self.named_value(name)?,
            Operand::Negated(ref name) => {
                let predicate = self.named_value(name)?;
                self.map1(predicate, |holds: u32| holds ^ 1)
            }
            Operand::Integer(value) if element == Type::Predicate => {
                self.constant(u64::from(value != 0))
            }
            Operand::Integer(value) if !element.is_float() || value == 0 => self.constant(value),
            Operand::F32(value) if element.bits() == 32 => self.constant(value.to_bits().into()),
            Operand::F64(value) if element.is_wide() => self.constant(value.to_bits()),
            Operand::F64(value) if element == Type::F32 => {
                self.constant((value as f32).to_bits().into())
            }
            _ => fail!(InvalidPtx, "{operand:?} is not modelled as {element:?}"),
        };
        if element.is_wide() && !value.is_wide {
            fail!(InvalidPtx, "{operand:?} has fewer than 64 bits");
        }
        Ok(Value { row: value.row, is_wide: element.is_wide() })
    }

    /// An operand's bits, with a short integer extended to 32.
    pub(super) fn read(&mut self, operand: &Operand, element: Type) -> Result<Value> {
        let value = self.raw(operand, element)?;
        Ok(self.extend_to_word(value, element))
    }

    pub(super) fn read_all<const COUNT: usize>(
        &mut self,
        operands: &[Operand],
        element: Type,
    ) -> Result<[Value; COUNT]> {
        let mut values = [self.carry; COUNT];
        for (value, operand) in values.iter_mut().zip(exactly::<_, COUNT>(operands)?) {
            *value = self.read(operand, element)?;
        }
        Ok(values)
    }

    pub(super) fn word(&mut self, operand: &Operand) -> Result<Row> {
        Ok(self.raw(operand, WORD)?.row)
    }

    /// The register that an operand names. What is written to `_` is lost.
    pub(super) fn register(&mut self, operand: &Operand) -> Result<Value> {
        match operand {
            Operand::Name(name) if name == "_" => Ok(self.temporary(true)),
            Operand::Name(name) if let Some(Symbol::Register(value)) = self.symbol(name) => {
                Ok(value)
            }
            other => fail!(InvalidPtx, "{other:?} is not a register"),
        }
    }

    /// The value must not be used afterwards.
    pub(super) fn write(&mut self, destination: &Operand, value: Value) -> Result<()> {
        let register = self.register(destination)?;
        if value.is_wide && !register.is_wide {
            fail!(InvalidPtx, "{destination:?} has fewer than 64 bits");
        }
        self.assign(register.row, value);
        Ok(())
    }

    /// For `ld` and `cvt`, which fill a register that is wider than their type.
    pub(super) fn write_extended(
        &mut self,
        destination: &Operand,
        value: Value,
        element: Type,
    ) -> Result<()> {
        let mut value = self.extend_to_word(value, element);
        if self.register(destination)?.is_wide {
            value = self.extend_to_wide(value, element);
        }
        self.write(destination, value)
    }

    /// Where the last step made the value, that step writes to the row and nothing is copied.
    pub(super) fn assign(&mut self, row: Row, value: Value) {
        if self.last_result != Some(value) {
            if value.is_wide {
                self.map1(value, |bits: u64| bits);
            } else {
                self.map1(value, |bits: u32| bits);
            }
        }
        let last = self.program.instructions.last_mut().map(|instruction| &mut instruction.action);
        if let Some(Action::Compute(step)) = last {
            step.output = row;
        }
        self.last_result = None;
    }

    pub(super) fn extend_to_word(&mut self, value: Value, element: Type) -> Value {
        match element {
            Type::Unsigned(bits @ ..32) => {
                let mask = (1_u32 << bits) - 1;
                self.map1(value, move |word: u32| word & mask)
            }
            Type::Signed(bits @ ..32) => {
                let spare = 32 - bits;
                self.map1(value, move |word: i32| word << spare >> spare)
            }
            _ => value,
        }
    }

    /// The value has at least 32 bits.
    pub(super) fn extend_to_wide(&mut self, value: Value, element: Type) -> Value {
        if value.is_wide {
            value
        } else if element.is_signed() {
            self.map1(value, |word: i32| i64::from(word))
        } else {
            self.map1(value, |word: u32| u64::from(word))
        }
    }

    pub(super) fn guard_of(&mut self, operand: &Operand) -> Result<Guard> {
        let (name, value) = match operand {
            Operand::Name(name) => (name, true),
            Operand::Negated(name) => (name, false),
            other => fail!(InvalidPtx, "{other:?} is not a predicate"),
        };
        Ok(Guard { predicate: self.named_value(name)?.row, value })
    }
}
