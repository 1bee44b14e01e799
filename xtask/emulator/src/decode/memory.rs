//! Loads, stores, atomics and asynchronous copies.

use super::modifiers::Modifiers;
use super::operands::{elements, exactly, literal};
use super::{Decoder, Value};
use crate::error::{Result, fail};
use crate::program::{Action, Address, AsyncCopy, Atomic, Combine, Transfer, window};
use crate::ptx::{Operand, Space, Type};
use crate::registers::Row;

/// One thread runs at a time, and there are no caches, so none of these changes a result.
const ORDERINGS: &[&str] = &[
    "weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc", "cta", "gpu", "gl", "sys",
];
const CACHE_HINTS: &[&str] = &[
    "nc",
    "ca",
    "cg",
    "cs",
    "lu",
    "cv",
    "wb",
    "wt",
    "L1::evict_first",
    "L1::evict_last",
    "L1::no_allocate",
    "L2::64B",
    "L2::128B",
    "L2::256B",
];

const MAX_ACCESS_BYTES: usize = 16;

pub(super) const COMBINATIONS: &[(&str, Combine)] = &[
    ("add", Combine::Add),
    ("min", Combine::Minimum),
    ("max", Combine::Maximum),
    ("and", Combine::And),
    ("or", Combine::Or),
    ("xor", Combine::Xor),
    ("inc", Combine::Increment),
    ("dec", Combine::Decrement),
    ("exch", Combine::Exchange),
    ("cas", Combine::CompareAndSwap),
];

pub(super) fn fence(modifiers: &mut Modifiers) -> Result<()> {
    modifiers.ignore(ORDERINGS);
    Ok(())
}

impl Decoder<'_> {
    pub(super) fn address(&mut self, operand: &Operand, space: Option<Space>) -> Result<Address> {
        let Operand::Address(base, offset) = operand else {
            fail!(InvalidPtx, "{operand:?} is not an address");
        };
        let base = match &**base {
            Operand::Name(name) => self.named_value(name)?,
            other => self.constant(literal(other)?),
        };
        let high = if base.is_wide { base.row + 1 } else { self.constant(0).row };
        Ok(Address { space, low: base.row, high, offset: *offset })
    }

    pub(super) fn convert_address(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        let is_from_generic = modifiers.take("to");
        let space = modifiers.require_from(Space::NAMES)?;
        modifiers.require(&["u64"])?;
        let [destination, source] = exactly(operands)?;
        let mut address = self.raw(source, Type::Unsigned(64))?;
        if space == Space::Shared {
            let shift =
                if is_from_generic { window::SHARED.wrapping_neg() } else { window::SHARED };
            address = self.map1(address, move |address: u64| address.wrapping_add(shift));
        }
        self.write(destination, address)
    }

    pub(super) fn load(&mut self, modifiers: &mut Modifiers, operands: &[Operand]) -> Result<()> {
        let [destinations, address] = exactly(operands)?;
        let destinations = elements(destinations);
        let (space, element) = transfer_modifiers(modifiers, destinations.len())?;
        let address = self.address(address, space)?;

        let mut rows = Vec::new();
        let mut to_extend = Vec::new();
        for destination in destinations {
            let register = self.register(destination)?;
            if element.is_wide() && !register.is_wide {
                fail!(InvalidPtx, "{destination:?} has fewer than 64 bits");
            }
            rows.extend(rows_of(register, element));
            // The machine fills one row, with zeros above a short value.
            if register.is_wide != element.is_wide() || matches!(element, Type::Signed(..32)) {
                to_extend.push((destination, Value::narrow(register.row)));
            }
        }
        self.emit(Action::Load(transfer(address, element, rows)));
        for (destination, value) in to_extend {
            self.write_extended(destination, value, element)?;
        }
        Ok(())
    }

    pub(super) fn store(&mut self, modifiers: &mut Modifiers, operands: &[Operand]) -> Result<()> {
        let [address, sources] = exactly(operands)?;
        let sources = elements(sources);
        let (space, element) = transfer_modifiers(modifiers, sources.len())?;
        let address = self.address(address, space)?;
        let mut rows = Vec::new();
        for source in sources {
            rows.extend(rows_of(self.raw(source, element)?, element));
        }
        self.emit(Action::Store(transfer(address, element, rows)));
        Ok(())
    }

    /// `red` is `atom` with no destination.
    pub(super) fn atomic(
        &mut self,
        name: &str,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.ignore(ORDERINGS);
        modifiers.ignore(&["noftz"]);
        let space = modifiers.take_from(Space::NAMES);
        let combine = modifiers.require_from(COMBINATIONS)?;
        let element = modifiers.require_type()?;
        if element.is_float() && combine != Combine::Add {
            fail!(InvalidPtx, "floats can only be added");
        }
        let (destination, sources) = match (name, operands) {
            ("atom", [destination, sources @ ..]) => (Some(destination), sources),
            _ => (None, operands),
        };
        let (address, operand, replacement) = match (combine, sources) {
            (Combine::CompareAndSwap, [address, expected, new]) => (address, expected, new),
            (_, [address, operand]) => (address, operand, operand),
            _ => fail!(InvalidPtx, "these operands are not modelled"),
        };
        let previous = self.temporary(element.is_wide());
        let atomic = Atomic {
            address: self.address(address, space)?,
            element,
            combine,
            operand: self.raw(operand, element)?.row,
            replacement: self.raw(replacement, element)?.row,
            previous: previous.row,
        };
        self.emit(Action::Atomic(Box::new(atomic)));
        match destination {
            Some(destination) => self.write(destination, previous),
            None => Ok(()),
        }
    }

    pub(super) fn copy_asynchronously(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.require(&["async"])?;
        if modifiers.take("commit_group") {
            self.emit(Action::CommitCopies);
        } else if modifiers.take("wait_all") {
            self.emit(Action::CommitCopies);
            self.emit(Action::AwaitCopies(0));
        } else if modifiers.take("wait_group") {
            let [groups] = exactly(operands)?;
            self.emit(Action::AwaitCopies(literal(groups)? as u32));
        } else {
            modifiers.ignore(CACHE_HINTS);
            modifiers.require_from(&[("shared", ()), ("shared::cta", ())])?;
            modifiers.require(&["global"])?;
            let copy = self.async_copy(operands)?;
            self.emit(Action::StartCopy(Box::new(copy)));
        }
        Ok(())
    }

    fn async_copy(&mut self, operands: &[Operand]) -> Result<AsyncCopy> {
        let (to, from, bytes, source_bytes) = match operands {
            [to, from, bytes] => (to, from, bytes, bytes),
            [to, from, bytes, source_bytes] => (to, from, bytes, source_bytes),
            _ => fail!(InvalidPtx, "these operands are not modelled"),
        };
        let bytes = literal(bytes)? as usize;
        if ![4, 8, 16].contains(&bytes) {
            fail!(InvalidPtx, "it copies 4, 8 or 16 bytes");
        }
        Ok(AsyncCopy {
            to: self.address(to, Some(Space::Shared))?,
            from: self.address(from, Some(Space::Global))?,
            bytes,
            source_bytes: self.word(source_bytes)?,
        })
    }
}

fn transfer_modifiers(modifiers: &mut Modifiers, count: usize) -> Result<(Option<Space>, Type)> {
    modifiers.ignore(ORDERINGS);
    modifiers.ignore(CACHE_HINTS);
    let space = modifiers.take_from(Space::NAMES);
    let length = modifiers.take_from(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
    let element = modifiers.require_type()?;
    if count != length || length * element.bytes() > MAX_ACCESS_BYTES {
        fail!(InvalidPtx, "this vector is not modelled");
    }
    Ok((space, element))
}

fn rows_of(value: Value, element: Type) -> std::ops::Range<Row> {
    value.row..value.row + 1 + usize::from(element.is_wide())
}

fn transfer(address: Address, element: Type, rows: Vec<Row>) -> Transfer {
    Transfer { address, element_bytes: element.bytes().min(4), rows: rows.into() }
}
