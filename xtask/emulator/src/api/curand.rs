//! cuRAND's distributions, but not its numbers.

use std::f64::consts::TAU;
use std::ffi::c_int;

use super::{Out, call, on_stream};
use crate::counts::{self, Count};
use crate::driver::Handle;
use crate::error::{Result, Status, fail};

struct Generator {
    state: u64,
    stream: Handle,
}

impl Generator {
    /// SplitMix64, in (0, 1].
    fn uniform(&mut self) -> f64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.state;
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^= bits >> 31;
        ((bits >> 11) + 1) as f64 / (1_u64 << 53) as f64
    }

    /// By Box and Muller's transform.
    fn normal(&mut self, mean: f64, deviation: f64) -> f64 {
        let radius = (-2.0 * self.uniform().ln()).sqrt();
        mean + deviation * radius * (TAU * self.uniform()).cos()
    }

    fn fill<const BYTES: usize>(
        &mut self,
        address: u64,
        count: usize,
        draw: impl Fn(&mut Self) -> [u8; BYTES],
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        counts::add(Count::Launches, 1);
        on_stream("drawing random numbers", self.stream, |work| {
            for place in work.write(address, count * BYTES)?.as_chunks_mut().0 {
                *place = draw(self);
            }
            Ok(())
        })
    }
}

pub(super) fn code(status: Status) -> c_int {
    match status {
        // The length is not a multiple of two.
        Status::InvalidValue => 105,
        // The launch failed.
        _ => 201,
    }
}

fn check_even(count: usize) -> Result<()> {
    if !count.is_multiple_of(2) {
        fail!(InvalidValue, "normal numbers come in pairs, and {count} were asked for");
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn curandCreateGenerator(generator: Out<Box<Generator>>, _kind: c_int) -> c_int {
    call("curandCreateGenerator", code, || {
        generator.set(Box::new(Generator { state: 0, stream: 0 }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn curandDestroyGenerator(_generator: Option<Box<Generator>>) -> c_int {
    call("curandDestroyGenerator", code, || Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn curandSetPseudoRandomGeneratorSeed(generator: &mut Generator, seed: u64) -> c_int {
    call("curandSetPseudoRandomGeneratorSeed", code, || {
        generator.state = seed;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn curandSetStream(generator: &mut Generator, stream: Handle) -> c_int {
    call("curandSetStream", code, || {
        generator.stream = stream;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn curandGenerateUniform(generator: &mut Generator, to: u64, count: usize) -> c_int {
    call("curandGenerateUniform", code, || {
        generator.fill(to, count, |generator| (generator.uniform() as f32).to_le_bytes())
    })
}

#[unsafe(no_mangle)]
extern "C" fn curandGenerateUniformDouble(
    generator: &mut Generator,
    to: u64,
    count: usize,
) -> c_int {
    call("curandGenerateUniformDouble", code, || {
        generator.fill(to, count, |generator| generator.uniform().to_le_bytes())
    })
}

#[unsafe(no_mangle)]
extern "C" fn curandGenerateNormal(
    generator: &mut Generator,
    to: u64,
    count: usize,
    mean: f32,
    deviation: f32,
) -> c_int {
    call("curandGenerateNormal", code, || {
        check_even(count)?;
        generator.fill(to, count, |generator| {
            (generator.normal(mean.into(), deviation.into()) as f32).to_le_bytes()
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn curandGenerateNormalDouble(
    generator: &mut Generator,
    to: u64,
    count: usize,
    mean: f64,
    deviation: f64,
) -> c_int {
    call("curandGenerateNormalDouble", code, || {
        check_even(count)?;
        generator.fill(to, count, |generator| generator.normal(mean, deviation).to_le_bytes())
    })
}
