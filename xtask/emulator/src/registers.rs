//! A warp's registers. Each is a row of 32 words, one for each lane, so that an instruction is a
//! loop which the compiler turns into vector code.

pub(crate) const LANES: usize = 32;

/// A bit for each lane.
pub(crate) type Mask = u32;
pub(crate) const ALL_LANES: Mask = Mask::MAX;

/// A row's index. A 64-bit value has its low words in one row and its high words in the next. Above
/// a 16-bit value, a word may hold anything. A predicate is 0 or 1.
pub(crate) type Row = usize;

/// All ones, which is NaN in every type of float.
pub(crate) const UNSET_WORD: u32 = u32::MAX;
pub(crate) const UNSET_BYTE: u8 = u8::MAX;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Words([u32; LANES]);

#[derive(Clone)]
pub(crate) struct Registers(Vec<Words>);

impl Registers {
    pub fn new(rows: usize) -> Self {
        Self(vec![Words([UNSET_WORD; LANES]); rows])
    }

    #[inline(always)]
    pub fn words(&self, row: Row) -> &[u32; LANES] {
        &self.0[row].0
    }

    #[inline(always)]
    pub fn set_words(&mut self, row: Row, words: &[u32; LANES], mask: Mask) {
        let target = &mut self.0[row].0;
        if mask == ALL_LANES {
            *target = *words;
            return;
        }
        for lane in 0..LANES {
            let taken = (mask >> lane & 1).wrapping_neg();
            target[lane] = words[lane] & taken | target[lane] & !taken;
        }
    }

    /// Gives every lane the same word.
    #[inline(always)]
    pub fn fill(&mut self, row: Row, word: u32) {
        self.0[row].0 = [word; LANES];
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub fn mask(&self, row: Row) -> Mask {
        let mut mask = 0;
        for (lane, word) in self.words(row).iter().enumerate() {
            mask |= (word & 1) << lane;
        }
        mask
    }

    /// A function from a lane to its value.
    #[inline(always)]
    pub fn read<T: Lane>(&self, row: Row) -> impl Fn(usize) -> T {
        let low = self.words(row);
        let high = if T::IS_WIDE { self.words(row + 1) } else { low };
        #[inline(always)]
        move |lane| T::from_words(low[lane], high[lane])
    }

    #[inline(always)]
    pub fn write<T: Lane>(&mut self, row: Row, values: &[T; LANES], mask: Mask) {
        self.set_words(row, &each_lane(|lane| values[lane].low_word()), mask);
        if T::IS_WIDE {
            self.set_words(row + 1, &each_lane(|lane| values[lane].high_word()), mask);
        }
    }
}

#[inline(always)]
pub(crate) fn each_lane<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; LANES] {
    let mut values = [T::default(); LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

#[inline(always)]
pub(crate) fn mask_of(holds: impl Fn(usize) -> bool) -> Mask {
    let mut mask = 0;
    for lane in 0..LANES {
        mask |= Mask::from(holds(lane)) << lane;
    }
    mask
}

/// The lanes of a mask, lowest first.
#[inline(always)]
pub(crate) fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        let lane = mask.trailing_zeros() as usize;
        mask &= mask - 1;
        Some(lane)
    })
}

#[cfg(target_arch = "x86_64")]
fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

/// Runs `work` with the processor's vector instructions. That reaches only what is inlined into it.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has both features.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Fills a row, in the lanes of a mask, from other rows.
pub(crate) type StepFunction = dyn Fn(&mut Registers, Row, Mask) + Send + Sync;

/// As [`vectorised`], but the choice is made once and not at each call.
pub(crate) fn vectorised_step<F>(step: F) -> Box<StepFunction>
where
    F: Fn(&mut Registers, Row, Mask) + Send + Sync + 'static,
{
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<F>(step: F) -> Box<StepFunction>
        where
            F: Fn(&mut Registers, Row, Mask) + Send + Sync + 'static,
        {
            // A closure has the features of the function that it is written in.
            Box::new(move |registers, output, mask| step(registers, output, mask))
        }
        // SAFETY: the processor has both features.
        return unsafe { with_avx2(step) };
    }
    Box::new(step)
}

/// A type that instructions compute in.
pub(crate) trait Lane: Copy + Default + 'static {
    const IS_WIDE: bool;
    fn from_words(low: u32, high: u32) -> Self;
    fn low_word(self) -> u32;
    fn high_word(self) -> u32;
}

macro_rules! narrow_lane {
    ($type:ty, $from_bits:expr, $to_bits:expr) => {
        impl Lane for $type {
            const IS_WIDE: bool = false;

            #[inline(always)]
            fn from_words(low: u32, _: u32) -> Self {
                $from_bits(low)
            }

            #[inline(always)]
            fn low_word(self) -> u32 {
                $to_bits(self)
            }

            #[inline(always)]
            fn high_word(self) -> u32 {
                0
            }
        }
    };
}

macro_rules! wide_lane {
    ($type:ty, $from_bits:expr, $to_bits:expr) => {
        impl Lane for $type {
            const IS_WIDE: bool = true;

            #[inline(always)]
            fn from_words(low: u32, high: u32) -> Self {
                $from_bits(u64::from(high) << 32 | u64::from(low))
            }

            #[inline(always)]
            fn low_word(self) -> u32 {
                $to_bits(self) as u32
            }

            #[inline(always)]
            fn high_word(self) -> u32 {
                ($to_bits(self) >> 32) as u32
            }
        }
    };
}

narrow_lane!(u32, u32::from, u32::from);
narrow_lane!(i32, u32::cast_signed, i32::cast_unsigned);
narrow_lane!(f32, f32::from_bits, f32::to_bits);
wide_lane!(u64, u64::from, u64::from);
wide_lane!(i64, u64::cast_signed, i64::cast_unsigned);
wide_lane!(f64, f64::from_bits, f64::to_bits);
