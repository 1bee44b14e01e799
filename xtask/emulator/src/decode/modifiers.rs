//! The dotted words after an opcode. Decoding takes those that it understands, and must take all.

use crate::error::{Result, fail};
use crate::ptx::Type;

pub(super) struct Modifiers<'a>(Vec<&'a str>);

impl<'a> Modifiers<'a> {
    /// Gives the opcode's name too.
    pub fn split(opcode: &'a str) -> (&'a str, Self) {
        let mut words = opcode.split('.');
        let name = words.next().unwrap_or_default();
        (name, Self(words.collect()))
    }

    /// Whether the modifier was there.
    pub fn take(&mut self, name: &str) -> bool {
        self.take_from(&[(name, ())]).is_some()
    }

    /// The meaning of the first modifier that the table has.
    pub fn take_from<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        for (index, modifier) in self.0.iter().enumerate() {
            if let Some(&(_, meaning)) = table.iter().find(|(name, _)| name == modifier) {
                self.0.remove(index);
                return Some(meaning);
            }
        }
        None
    }

    pub fn require_from<T: Copy>(&mut self, table: &[(&str, T)]) -> Result<T> {
        match self.take_from(table) {
            Some(meaning) => Ok(meaning),
            None => fail!(InvalidPtx, "this form of the instruction is not modelled"),
        }
    }

    pub fn require(&mut self, names: &[&str]) -> Result<()> {
        for name in names {
            self.require_from(&[(name, ())])?;
        }
        Ok(())
    }

    pub fn require_type(&mut self) -> Result<Type> {
        self.require_from(Type::NAMES)
    }

    /// Takes modifiers that change nothing on this machine.
    pub fn ignore(&mut self, names: &[&str]) {
        self.0.retain(|modifier| !names.contains(modifier));
    }

    pub fn has_float_type(&self) -> bool {
        Type::NAMES.iter().any(|(name, element)| element.is_float() && self.0.contains(name))
    }

    pub fn finish(self) -> Result<()> {
        match self.0.first() {
            Some(modifier) => fail!(InvalidPtx, "the modifier .{modifier} is not modelled"),
            None => Ok(()),
        }
    }
}
