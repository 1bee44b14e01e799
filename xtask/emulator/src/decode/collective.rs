//! What a warp's lanes, or a block's threads, do together.

use super::Decoder;
use super::memory::COMBINATIONS;
use super::modifiers::Modifiers;
use super::operands::{elements, exactly, literal};
use crate::error::{Result, fail};
use crate::program::{
    Action, Barrier, BlockVote, Collective, MatrixProduct, Shuffle, ShuffleMode, Vote,
};
use crate::ptx::{Operand, Space, Type};
use crate::registers::Row;

impl Decoder<'_> {
    pub(super) fn barrier(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.ignore(&["cta", "aligned"]);
        if modifiers.take("warp") {
            modifiers.require(&["sync"])?;
            let [members] = exactly(operands)?;
            return self.collective(Some(members), Collective::Synchronise);
        }
        let barrier = if modifiers.take("red") {
            let kinds = [("and", Vote::All), ("or", Vote::Any), ("popc", Vote::Count)];
            let kind = modifiers.require_from(&kinds)?;
            modifiers.require_type()?;
            let [result, number, predicate] = exactly(operands)?;
            let predicate = self.raw(predicate, Type::Predicate)?.row;
            let vote = BlockVote { kind, predicate, result: self.register(result)?.row };
            Barrier { number: literal(number)?, vote: Some(vote) }
        } else {
            modifiers.require(&["sync"])?;
            let [number] = operands else {
                fail!(InvalidPtx, "a barrier for part of a block is not modelled");
            };
            Barrier { number: literal(number)?, vote: None }
        };
        self.program.has_barrier = true;
        self.emit_unguarded(Action::Barrier(barrier));
        Ok(())
    }

    pub(super) fn active_mask(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.require(&["b32"])?;
        let [result] = self.result_rows(operands)?;
        self.emit(Action::ActiveMask(result));
        Ok(())
    }

    pub(super) fn shuffle(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.require(&["sync", "b32"])?;
        let mode = modifiers.require_from(&[
            ("up", ShuffleMode::Up),
            ("down", ShuffleMode::Down),
            ("bfly", ShuffleMode::Butterfly),
            ("idx", ShuffleMode::Index),
        ])?;
        let [destination, value, distance, bounds, members] = exactly(operands)?;
        let (result, is_in_range) = match destination {
            Operand::Pair(result, predicate) => (&**result, Some(self.register(predicate)?.row)),
            result => (result, None),
        };
        let shuffle = Shuffle {
            mode,
            value: self.word(value)?,
            distance: self.word(distance)?,
            bounds: self.word(bounds)?,
            result: self.register(result)?.row,
            is_in_range,
        };
        self.collective(Some(members), Collective::Shuffle(shuffle))
    }

    pub(super) fn vote(&mut self, modifiers: &mut Modifiers, operands: &[Operand]) -> Result<()> {
        modifiers.require(&["sync"])?;
        modifiers.require_type()?;
        let kind = modifiers.require_from(&[
            ("all", Vote::All),
            ("any", Vote::Any),
            ("uni", Vote::Uniform),
            ("ballot", Vote::Ballot),
        ])?;
        let [result, predicate, members] = exactly(operands)?;
        let predicate = self.raw(predicate, Type::Predicate)?.row;
        let result = self.register(result)?.row;
        self.collective(Some(members), Collective::Vote { kind, predicate, result })
    }

    pub(super) fn match_any(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.require(&["any", "sync", "b32"])?;
        let [result, value, members] = exactly(operands)?;
        let value = self.word(value)?;
        let result = self.register(result)?.row;
        self.collective(Some(members), Collective::Match { value, result })
    }

    pub(super) fn reduce(&mut self, modifiers: &mut Modifiers, operands: &[Operand]) -> Result<()> {
        modifiers.require(&["sync"])?;
        let combine = modifiers.require_from(COMBINATIONS)?;
        let element = modifiers.require_type()?;
        if !matches!(element, Type::Unsigned(32) | Type::Signed(32)) {
            fail!(InvalidPtx, "it takes integers of 32 bits");
        }
        let [result, value, members] = exactly(operands)?;
        let value = self.word(value)?;
        let result = self.register(result)?.row;
        self.collective(Some(members), Collective::Reduce { combine, element, value, result })
    }

    pub(super) fn load_matrices(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.require(&["sync", "aligned", "m8n8", "b16"])?;
        let space =
            modifiers.take_from(&[("shared", Space::Shared), ("shared::cta", Space::Shared)]);
        let is_transposed = modifiers.take("trans");
        let [results, address] = exactly(operands)?;
        let results = match modifiers.require_from(&[("x1", 1), ("x2", 2), ("x4", 4)])? {
            1 => self.result_rows::<1>(elements(results))?.to_vec(),
            2 => self.result_rows::<2>(elements(results))?.to_vec(),
            _ => self.result_rows::<4>(elements(results))?.to_vec(),
        };
        let address = self.address(address, space)?;
        self.collective(None, Collective::LoadMatrices { address, is_transposed, results })
    }

    pub(super) fn multiply_matrices(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.require(&["sync", "aligned", "m16n8k16", "row", "col", "f32", "f32"])?;
        let is_bf16 = modifiers.take("bf16");
        modifiers.require(if is_bf16 { &["bf16"] } else { &["f16", "f16"] })?;
        let [result, left, right, addend] = exactly(operands)?;
        let product = MatrixProduct {
            is_bf16,
            left: self.source_rows(left)?,
            right: self.source_rows(right)?,
            addend: self.source_rows(addend)?,
            result: self.result_rows(elements(result))?,
        };
        self.collective(None, Collective::MultiplyMatrices(product))
    }

    fn source_rows<const COUNT: usize>(&mut self, vector: &Operand) -> Result<[Row; COUNT]> {
        let values = self.read_all(elements(vector), Type::Unsigned(32))?;
        Ok(values.map(|value| value.row))
    }

    fn result_rows<const COUNT: usize>(&mut self, operands: &[Operand]) -> Result<[Row; COUNT]> {
        let mut rows = [0; COUNT];
        for (row, operand) in rows.iter_mut().zip(exactly::<_, COUNT>(operands)?) {
            *row = self.register(operand)?.row;
        }
        Ok(rows)
    }

    fn collective(&mut self, members: Option<&Operand>, operation: Collective) -> Result<()> {
        let members = members.map(|members| self.word(members)).transpose()?;
        self.emit_unguarded(Action::Collective { members, operation: Box::new(operation) });
        Ok(())
    }

    /// Lanes may have to wait at this instruction, so those that its guard leaves out go around it.
    fn emit_unguarded(&mut self, action: Action) {
        let after = self.branch_on_guard();
        self.emit(action);
        self.place_label(after);
    }
}
