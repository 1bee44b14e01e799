//! Makes a step of the program from a function of one lane.

use super::{Decoder, Value};
use crate::program::{Action, Step};
use crate::registers::{LANES, Lane, Mask, Registers, Row, each_lane, vectorised_step};

/// Evaluates the expression with `$T` as `u32` or `u64`, for what ignores the sign.
macro_rules! by_width {
    ($element:expr, $T:ident => $expression:expr) => {
        if $element.is_wide() {
            type $T = u64;
            $expression
        } else {
            type $T = u32;
            $expression
        }
    };
}

/// Evaluates the expression with `$T` as the integer type that holds the element.
macro_rules! by_integer {
    ($element:expr, $T:ident => $expression:expr) => {
        if !$element.is_signed() {
            $crate::decode::steps::by_width!($element, $T => $expression)
        } else if $element.is_wide() {
            type $T = i64;
            $expression
        } else {
            type $T = i32;
            $expression
        }
    };
}

/// Evaluates the expression with `$T` as the float type that holds the element.
macro_rules! by_float {
    ($element:expr, $T:ident => $expression:expr) => {
        if $element.is_wide() {
            type $T = f64;
            $expression
        } else {
            type $T = f32;
            $expression
        }
    };
}

pub(super) use {by_float, by_integer, by_width};

/// The functions run in idle lanes too, so no input may make them panic.
impl Decoder<'_> {
    pub(super) fn map1<A: Lane, R: Lane>(
        &mut self,
        a: Value,
        function: impl Fn(A) -> R + Send + Sync + 'static,
    ) -> Value {
        self.step(
            #[inline(always)]
            move |registers| {
                let a = registers.read(a.row);
                each_lane(
                    #[inline(always)]
                    |lane| function(a(lane)),
                )
            },
        )
    }

    pub(super) fn map2<A: Lane, B: Lane, R: Lane>(
        &mut self,
        [a, b]: [Value; 2],
        function: impl Fn(A, B) -> R + Send + Sync + 'static,
    ) -> Value {
        self.step(
            #[inline(always)]
            move |registers| {
                let a = registers.read(a.row);
                let b = registers.read(b.row);
                each_lane(
                    #[inline(always)]
                    |lane| function(a(lane), b(lane)),
                )
            },
        )
    }

    pub(super) fn map3<A: Lane, B: Lane, C: Lane, R: Lane>(
        &mut self,
        [a, b, c]: [Value; 3],
        function: impl Fn(A, B, C) -> R + Send + Sync + 'static,
    ) -> Value {
        self.step(
            #[inline(always)]
            move |registers| {
                let a = registers.read(a.row);
                let b = registers.read(b.row);
                let c = registers.read(c.row);
                each_lane(
                    #[inline(always)]
                    |lane| function(a(lane), b(lane), c(lane)),
                )
            },
        )
    }

    fn step<R: Lane>(
        &mut self,
        compute: impl Fn(&Registers) -> [R; LANES] + Send + Sync + 'static,
    ) -> Value {
        let result = self.temporary(R::IS_WIDE);
        let function = vectorised_step(
            #[inline(always)]
            move |registers: &mut Registers, output: Row, mask: Mask| {
                let values = compute(registers);
                registers.write(output, &values, mask);
            },
        );
        self.emit(Action::Compute(Step { output: result.row, function }));
        self.last_result = Some(result);
        result
    }

    pub(super) fn temporary(&mut self, is_wide: bool) -> Value {
        if self.temporaries_used == self.temporaries.len() {
            let row = self.new_rows(2);
            self.temporaries.push(row);
        }
        self.temporaries_used += 1;
        Value { row: self.temporaries[self.temporaries_used - 1], is_wide }
    }

    pub(super) fn constant(&mut self, bits: u64) -> Value {
        if let Some(&row) = self.constants.get(&bits) {
            return Value { row, is_wide: true };
        }
        let row = self.new_rows(2);
        self.constants.insert(bits, row);
        self.define_constant(row, bits);
        Value { row, is_wide: true }
    }

    pub(super) fn define_constant(&mut self, row: Row, bits: u64) {
        self.program.constants.push((row, bits.low_word()));
        self.program.constants.push((row + 1, bits.high_word()));
    }
}
