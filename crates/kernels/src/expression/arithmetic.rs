//! The routine of each operation that keeps its type or compares.

use std::hint::select_unpredictable;
use std::slice;

use super::Op;
use super::operand::by_size;
use super::routine::{CHUNK, Call, Routine, routine};
use crate::math::{self, Real, unit_to_normal};
use crate::random::threefry;
use crate::{DType, Float, Isa};

/// The routine for `op` on operands of `dtype`, if it takes such, is no [link](super::chain) and has no [stages](super::staged).
/// Any NaN that it gives in `f32` or `f64` is the one NaN.
pub(super) fn arithmetic(op: Op, dtype: DType) -> Option<Routine> {
    match (op, dtype) {
        (_, DType::F32) => float::<f32>(op),
        (_, DType::F64) => float::<f64>(op),
        (Op::Select, _) => Some(by_size!(dtype.size(), T => {
            routine!(|mask: u8, a: T, b: T| select_unpredictable(mask != 0, a, b))
        })),
        (_, DType::F16 | DType::BF16) => None,
        (Op::Not, DType::Bool) => Some(routine!(|a: u8| a ^ 1)),
        (Op::And | Op::Or | Op::Xor | Op::Equal, DType::Bool) => wrapping(op, 1),
        (Op::Maximum | Op::Minimum | Op::Less | Op::LessEqual, DType::Bool) => {
            ordered(op, DType::U8)
        }
        (_, DType::Bool) => None,
        (Op::Threefry, DType::U64) => Some(blocks),
        _ => wrapping(op, dtype.size()).or_else(|| ordered(op, dtype)),
    }
}

/// The routine that copies elements, with every NaN as the one NaN.
pub(super) fn settled_copy(dtype: DType) -> Routine {
    match dtype {
        DType::F16 => routine!(|a: u16| if a & 0x7fff > 0x7c00 { 0x7e00 } else { a }),
        DType::BF16 => routine!(|a: u16| if a & 0x7fff > 0x7f80 { 0x7fc0 } else { a }),
        DType::F32 => routine!(|a: f32| a.canonical()),
        DType::F64 => routine!(|a: f64| a.canonical()),
        _ => copy(dtype.size()),
    }
}

fn copy(size: usize) -> Routine {
    by_size!(size, T => routine!(|a: T| a))
}

/// The routine of [`Op::Threefry`]. Its rounds have a loop to themselves: one that also held the
/// `u64`s would get only as many lanes as those do.
///
/// # Safety
/// As for any [`Routine`].
unsafe fn blocks(isa: Isa, call: &Call) {
    let Call { operands: [mut keys, mut counters, _], out, count } = *call;
    isa.enter_widest(
        #[inline(always)]
        move || {
            for chunk in 0..count {
                // SAFETY: the promise to any routine.
                let (keys, counters) = unsafe { (words(keys.next()), words(counters.next())) };
                let (mut high, mut low, mut pairs) = ([0; CHUNK], [0; CHUNK], [0; CHUNK]);
                for lane in 0..CHUNK {
                    let key = [keys[0][lane], keys[1][lane]];
                    [high[lane], low[lane]] = threefry(key, [counters[0][lane], counters[1][lane]]);
                }
                for lane in 0..CHUNK {
                    pairs[lane] = u64::from(high[lane]) << 32 | u64::from(low[lane]);
                }
                // SAFETY: the promise to any routine.
                unsafe { out.cast::<[u64; CHUNK]>().add(chunk).write(pairs) };
            }
        },
    );
}

/// The upper halves, and the lower ones.
#[inline(always)]
fn words(pairs: [u64; CHUNK]) -> [[u32; CHUNK]; 2] {
    let mut words = [[0; CHUNK]; 2];
    for (lane, pair) in pairs.into_iter().enumerate() {
        (words[0][lane], words[1][lane]) = ((pair >> 32) as u32, pair as u32);
    }
    words
}

fn float<T: Float + Real<Mask = bool>>(op: Op) -> Option<Routine> {
    macro_rules! of_angles {
        ($any:ident, $moderate:ident) => {
            |isa, call| {
                let any = routine!(|a: T| math::$any(a).canonical());
                let moderate = routine!(|a: T| math::$moderate(a).canonical());
                // SAFETY: the closure is only reachable as an unsafe function that asks the same.
                unsafe {
                    let routine =
                        if call.any(isa, math::is_huge_angle::<T>) { any } else { moderate };
                    routine(isa, call);
                }
            }
        };
    }
    Some(match op {
        Op::Select => {
            routine!(|mask: u8, a: T, b: T| select_unpredictable(mask != 0, a, b).canonical())
        }
        Op::Neg => routine!(|a: T| (-a).canonical()),
        Op::Abs => routine!(|a: T| Float::abs(a).canonical()),
        Op::Less => routine!(|a: T, b: T| a < b),
        Op::LessEqual => routine!(|a: T, b: T| a <= b),
        Op::Equal => routine!(|a: T, b: T| a == b),
        Op::Fma => routine!(|a: T, b: T, c: T| Float::fma(a, b, c).canonical()),
        Op::Sqrt => routine!(|a: T| Float::sqrt(a).canonical()),
        Op::Floor => routine!(|a: T| Float::floor(a).canonical()),
        Op::Round => routine!(|a: T| a.round().canonical()),
        Op::Binade => routine!(|a: T| a.binade()),
        Op::Exp => routine!(|a: T| math::exp(a).canonical()),
        Op::Expm1 => routine!(|a: T| math::expm1(a).canonical()),
        Op::Log => routine!(|a: T| math::log(a).canonical()),
        Op::Log1p => routine!(|a: T| math::log1p(a).canonical()),
        Op::Tanh => routine!(|a: T| math::tanh(a).canonical()),
        Op::Erf => routine!(|a: T| math::erf(a).canonical()),
        Op::Erfinv => routine!(|a: T| math::erfinv(a).canonical()),
        Op::Pow => routine!(|a: T, b: T| math::pow(a, b).canonical()),
        Op::Deviate => deviates::<T>,
        Op::Sin => of_angles!(sin, sin_of_moderate),
        Op::Cos => of_angles!(cos, cos_of_moderate),
        _ => return None,
    })
}

/// The routine of [`Op::Deviate`], which is faster for seeing many elements at once.
///
/// # Safety
/// As for any [`Routine`].
unsafe fn deviates<T: Float + Real<Mask = bool>>(isa: Isa, call: &Call) {
    // SAFETY: the promise to any routine.
    let values = unsafe {
        copy(size_of::<T>())(isa, call);
        slice::from_raw_parts_mut(call.out.cast::<T>(), call.count * CHUNK)
    };
    isa.enter_widest(
        #[inline(always)]
        move || {
            unit_to_normal(values);
            values.iter_mut().for_each(|value| *value = value.canonical());
        },
    );
}

/// The operations on integers of `size` bytes to which a sign makes no difference.
fn wrapping(op: Op, size: usize) -> Option<Routine> {
    macro_rules! table {
        ($T:ty $(, $portable:ident)?) => {
            match op {
                Op::Neg => routine!($($portable)? |a: $T| a.wrapping_neg()),
                Op::Add => routine!($($portable)? |a: $T, b: $T| a.wrapping_add(b)),
                Op::Sub => routine!($($portable)? |a: $T, b: $T| a.wrapping_sub(b)),
                Op::Mul => routine!($($portable)? |a: $T, b: $T| a.wrapping_mul(b)),
                Op::Equal => routine!($($portable)? |a: $T, b: $T| a == b),
                Op::Not => routine!($($portable)? |a: $T| !a),
                Op::And => routine!($($portable)? |a: $T, b: $T| a & b),
                Op::Or => routine!($($portable)? |a: $T, b: $T| a | b),
                Op::Xor => routine!($($portable)? |a: $T, b: $T| a ^ b),
                Op::ShiftLeft => routine!($($portable)? |a: $T, b: $T| {
                    if b < <$T>::BITS as $T { a << b } else { 0 }
                }),
                _ => return None,
            }
        };
    }
    // A chunk of narrow integers hardly fills a wide vector.
    Some(match size {
        1 => table!(u8, portable),
        2 => table!(u16, portable),
        4 => table!(u32),
        _ => table!(u64),
    })
}

/// The operations on integers that depend on a sign.
fn ordered(op: Op, dtype: DType) -> Option<Routine> {
    macro_rules! table {
        ($T:ty, $Unsigned:ty $(, $portable:ident)?) => {
            match op {
                Op::Abs => routine!($($portable)? |a: $T| a.abs_diff(0)),
                Op::Div => routine!(portable |a: $T, b: $T| match b {
                    0 => 0,
                    _ => a.wrapping_div(b),
                }),
                Op::Rem => routine!(portable |a: $T, b: $T| a.checked_rem(b).unwrap_or(0)),
                Op::Maximum => routine!($($portable)? |a: $T, b: $T| a.max(b)),
                Op::Minimum => routine!($($portable)? |a: $T, b: $T| a.min(b)),
                Op::Less => routine!($($portable)? |a: $T, b: $T| a < b),
                Op::LessEqual => routine!($($portable)? |a: $T, b: $T| a <= b),
                Op::ShiftRight => routine!($($portable)? |a: $T, b: $Unsigned| {
                    let last = <$T>::BITS as $Unsigned - 1;
                    if b <= last { a >> b } else { a >> last >> 1 }
                }),
                _ => return None,
            }
        };
    }
    Some(match dtype {
        DType::I8 => table!(i8, u8, portable),
        DType::I16 => table!(i16, u16, portable),
        DType::I32 => table!(i32, u32),
        DType::I64 => table!(i64, u64),
        DType::U8 => table!(u8, u8, portable),
        DType::U16 => table!(u16, u16, portable),
        DType::U32 => table!(u32, u32),
        DType::U64 => table!(u64, u64),
        _ => return None,
    })
}
