//! Floating-point arithmetic. Approximate instructions are as exact as the host's.

use super::modifiers::Modifiers;
use super::operands::{exactly, split_destination};
use super::steps::by_float;
use super::{Decoder, Value};
use crate::error::{Result, fail};
use crate::ptx::{Operand, Type};
use crate::rounding::{self, Direction};

pub(super) const DIRECTIONS: &[(&str, Direction)] =
    &[("rz", Direction::TowardZero), ("rm", Direction::Down), ("rp", Direction::Up)];

type IsInClass = fn(f64) -> bool;

const CLASSES: &[(&str, IsInClass)] = &[
    ("finite", f64::is_finite),
    ("infinite", f64::is_infinite),
    ("number", |value| !value.is_nan()),
    ("notanumber", f64::is_nan),
];

/// An instruction, for one float of a type that is not a pair.
#[derive(Clone, Copy)]
struct Arithmetic<'a> {
    name: &'a str,
    element: Type,
    direction: Option<Direction>,
    flushes: bool,
    saturates: bool,
    keeps_nan: bool,
}

impl Decoder<'_> {
    pub(super) fn float(
        &mut self,
        name: &str,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        modifiers.ignore(&["rn", "approx", "full"]);
        let element = modifiers.require_type()?;
        let arithmetic = Arithmetic {
            name,
            element: element.half_of_pair().unwrap_or(element),
            direction: modifiers.take_from(DIRECTIONS),
            flushes: modifiers.take("ftz"),
            saturates: modifiers.take("sat"),
            keeps_nan: modifiers.take("NaN"),
        };
        let (destination, sources) = split_destination(operands)?;
        if sources.len() > 3 {
            fail!(InvalidPtx, "there are too many operands");
        }
        let mut inputs = Vec::new();
        for source in sources {
            inputs.push(self.raw(source, element)?);
        }
        let mut result = self.evaluate(arithmetic, inputs.clone())?;
        if element.half_of_pair().is_some() {
            let high_halves = inputs.into_iter().map(|pair| self.high_half(pair)).collect();
            let high = self.evaluate(arithmetic, high_halves)?;
            result = self.join_halves(result, high);
        }
        self.write(destination, result)
    }

    fn evaluate(&mut self, arithmetic: Arithmetic, mut inputs: Vec<Value>) -> Result<Value> {
        let Arithmetic { name, element, flushes, .. } = arithmetic;
        for input in &mut inputs {
            *input = self.widen(*input, element);
            if flushes {
                *input = self.flush(*input, element);
            }
        }
        let mut result = match (arithmetic.direction, inputs.as_slice()) {
            (Some(direction), _) => self.directed(name, element, direction, &inputs)?,
            (None, &[a]) => self.float_of_one(name, element, a)?,
            (None, &[a, b]) => self.float_of_two(arithmetic, [a, b])?,
            (None, &[a, b, c]) if name == "fma" || name == "mad" => {
                by_float!(element, T => self.map3([a, b, c], T::mul_add))
            }
            _ => fail!(InvalidPtx, "it is not modelled with {} operands", inputs.len()),
        };
        if flushes {
            result = self.flush(result, element);
        }
        if arithmetic.saturates {
            result = self.saturate(result, element);
        }
        Ok(self.narrow(result, element))
    }

    fn float_of_one(&mut self, name: &str, element: Type, a: Value) -> Result<Value> {
        Ok(match name {
            "abs" => by_float!(element, T => self.map1(a, T::abs)),
            "neg" => by_float!(element, T => self.map1(a, |a: T| -a)),
            "rcp" => by_float!(element, T => self.map1(a, T::recip)),
            "sqrt" => by_float!(element, T => self.map1(a, T::sqrt)),
            "rsqrt" => by_float!(element, T => self.map1(a, |a: T| a.sqrt().recip())),
            _ if element.is_wide() => fail!(InvalidPtx, "it is not modelled for f64"),
            "ex2" => self.map1(a, f32::exp2),
            "lg2" => self.map1(a, f32::log2),
            "sin" => self.map1(a, f32::sin),
            "cos" => self.map1(a, f32::cos),
            "tanh" => self.map1(a, f32::tanh),
            _ => fail!(InvalidPtx, "it is not modelled with one operand"),
        })
    }

    fn float_of_two(&mut self, arithmetic: Arithmetic, pair: [Value; 2]) -> Result<Value> {
        Ok(by_float!(arithmetic.element, T => {
            let result = match arithmetic.name {
                "add" => self.map2(pair, |a: T, b: T| a + b),
                "sub" => self.map2(pair, |a: T, b: T| a - b),
                "mul" => self.map2(pair, |a: T, b: T| a * b),
                "div" => self.map2(pair, |a: T, b: T| a / b),
                "min" => self.map2(pair, T::min),
                "max" => self.map2(pair, T::max),
                "copysign" => self.map2(pair, |sign: T, magnitude: T| magnitude.copysign(sign)),
                _ => fail!(InvalidPtx, "it is not modelled with two operands"),
            };
            if !arithmetic.keeps_nan {
                return Ok(result);
            }
            self.map3([pair[0], pair[1], result], |a: T, b: T, result: T| {
                if a.is_nan() || b.is_nan() { T::NAN } else { result }
            })
        }))
    }

    fn directed(
        &mut self,
        name: &str,
        element: Type,
        direction: Direction,
        inputs: &[Value],
    ) -> Result<Value> {
        let one = self.constant(1_f32.to_bits().into());
        let minus_one = self.constant((-1_f32).to_bits().into());
        let minus_zero = self.constant((-0_f32).to_bits().into());
        let terms = match (element, name, inputs) {
            (Type::F64, "add", &[a, b]) => {
                return Ok(self.map2([a, b], move |a, b| rounding::add_f64(a, b, direction)));
            }
            (Type::F32, "add", &[a, b]) => [a, one, b],
            (Type::F32, "sub", &[a, b]) => [b, minus_one, a],
            (Type::F32, "mul", &[a, b]) => [a, b, minus_zero],
            (Type::F32, "fma" | "mad", &[a, b, c]) => [a, b, c],
            _ => fail!(InvalidPtx, "this rounding is not modelled"),
        };
        Ok(self.map3(
            terms,
            #[inline(always)]
            move |a, b, c| rounding::multiply_add_f32(a, b, c, direction),
        ))
    }

    pub(super) fn test_float(
        &mut self,
        modifiers: &mut Modifiers,
        operands: &[Operand],
    ) -> Result<()> {
        let test = modifiers.require_from(CLASSES)?;
        let element = modifiers.require_from(&[("f32", Type::F32), ("f64", Type::F64)])?;
        let [destination, source] = exactly(operands)?;
        let value = self.raw(source, element)?;
        let value = self.extend_to_f64(value);
        let holds = self.map1(value, move |value: f64| u32::from(test(value)));
        self.write(destination, holds)
    }

    /// Makes an f32 of a 16-bit float, and leaves the other types as they are.
    pub(super) fn widen(&mut self, value: Value, element: Type) -> Value {
        match element {
            Type::F16 => self.map1(value, rounding::from_f16),
            Type::Bf16 => self.map1(value, rounding::from_bf16),
            _ => value,
        }
    }

    /// The inverse of [`Self::widen`].
    pub(super) fn narrow(&mut self, value: Value, element: Type) -> Value {
        match element {
            Type::F16 => self.map1(value, rounding::to_f16),
            Type::Bf16 => self.map1(value, rounding::to_bf16),
            _ => value,
        }
    }

    pub(super) fn extend_to_f64(&mut self, value: Value) -> Value {
        if value.is_wide { value } else { self.map1(value, |value: f32| f64::from(value)) }
    }

    /// Makes zero of a widened value that is subnormal in its own type.
    pub(super) fn flush(&mut self, value: Value, element: Type) -> Value {
        by_float!(element, T => {
            let least: T = if element == Type::F16 { 1.0 / 16384.0 } else { T::MIN_POSITIVE };
            self.map1(value, move |a: T| if a.abs() < least { T::copysign(0.0, a) } else { a })
        })
    }

    /// Clamps a widened value between 0 and 1. NaN becomes 0.
    pub(super) fn saturate(&mut self, value: Value, element: Type) -> Value {
        by_float!(element, T => self.map1(value, |a: T| if a > 0.0 { a.min(1.0) } else { 0.0 }))
    }

    pub(super) fn high_half(&mut self, pair: Value) -> Value {
        self.map1(pair, |word: u32| word >> 16)
    }

    pub(super) fn join_halves(&mut self, low: Value, high: Value) -> Value {
        self.map2([low, high], |low: u32, high: u32| high << 16 | low & 0xffff)
    }
}
