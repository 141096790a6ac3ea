//! Conversions between element types, as chains of routines.
//!
//! A chain rounds once. On the way to a 16-bit float, earlier steps round *to odd*: they cut the
//! number short and set its last bit if anything was lost, which is all that the last step needs.

use smallvec::{SmallVec, smallvec};

use super::operand::by_size;
use super::routine::{Routine, routine};
use crate::DType::{self, *};
use crate::Float;
use crate::simd::Half;

/// The routines that convert `from` into `to`, each with the type that it gives. There is none if
/// the bits stay as they are. Any NaN that the last gives is the one NaN.
pub(super) fn cast(from: DType, to: DType) -> SmallVec<[(Routine, DType); 4]> {
    let through = |between| cast(from, between).into_iter().chain(cast(between, to)).collect();
    let routine = match (from, to) {
        _ if from == to => return smallvec![],
        (Bool, _) => return cast(U8, to),

        (F16, F32) => routine!(|a: u16| Half::<false>(a).value().canonical()),
        (BF16, F32) => routine!(|a: u16| Half::<true>(a).value().canonical()),
        (F16 | BF16, _) => return through(F32),
        (F32, F16) => routine!(|a: f32| to_f16(a)),
        (F32, BF16) => routine!(|a: f32| to_bf16(a)),
        (I8 | I16 | U8 | U16, F16 | BF16) => return through(F32),
        (I32 | U32, F16 | BF16) => return through(F64),
        (_, F16 | BF16) => {
            let first = match from {
                I64 => {
                    (routine!(portable |a: i64| odd_f64(a.unsigned_abs()).copysign(a as f64)), F64)
                }
                U64 => (routine!(portable |a: u64| odd_f64(a)), F64),
                _ => (routine!(|a: f64| odd_f32(a)), F32),
            };
            return [first].into_iter().chain(cast(first.1, to)).collect();
        }

        (F32, Bool) => routine!(|a: f32| a != 0.0),
        (F64, Bool) => routine!(|a: f64| a != 0.0),
        (_, Bool) => by_size!(from.size(), T => routine!(portable |a: T| a != 0)),

        (F32, F64) => routine!(|a: f32| f64::from(a).canonical()),
        (F64, F32) => routine!(|a: f64| (a as f32).canonical()),
        (F32, I32) => routine!(|a: f32| a as i32),
        (F32, _) => return through(F64),
        (F64, I8) => routine!(portable |a: f64| a as i8),
        (F64, I16) => routine!(portable |a: f64| a as i16),
        (F64, I32) => routine!(portable |a: f64| a as i32),
        (F64, I64) => routine!(portable |a: f64| a as i64),
        (F64, U8) => routine!(portable |a: f64| a as u8),
        (F64, U16) => routine!(portable |a: f64| a as u16),
        (F64, U32) => routine!(portable |a: f64| a as u32),
        (F64, _) => routine!(portable |a: f64| a as u64),

        (U8, F32) => routine!(|a: u8| f32::from(a)),
        (I32, F32) => routine!(|a: i32| a as f32),
        (U32, F32) => routine!(|a: u32| a as f32),
        (I64, F32) => routine!(|a: i64| a as f32),
        (U64, F32) => routine!(|a: u64| a as f32),
        (I32, F64) => routine!(|a: i32| f64::from(a)),
        (U32, F64) => routine!(|a: u32| f64::from(a)),
        (I64, F64) => routine!(|a: i64| a as f64),
        (U64, F64) => routine!(|a: u64| a as f64),
        (_, F32 | F64) => return through(I32),

        _ if from.size() == to.size() => return smallvec![],
        (I8, I32 | U32) => routine!(portable |a: i8| i32::from(a)),
        (U8, I32 | U32) => routine!(|a: u8| u32::from(a)),
        (I16, I32 | U32) => routine!(portable |a: i16| i32::from(a)),
        (U16, I32 | U32) => routine!(portable |a: u16| u32::from(a)),
        (I64 | U64, I32 | U32) => routine!(|a: u64| a as u32),
        (I32, I64 | U64) => routine!(|a: i32| i64::from(a)),
        (U32, I64 | U64) => routine!(|a: u32| u64::from(a)),
        (I32 | U32, I16 | U16) => routine!(portable |a: u32| a as u16),
        (I32 | U32, _) => routine!(portable |a: u32| a as u8),
        _ => return through(I32),
    };
    smallvec![(routine, to)]
}

#[inline(always)]
fn to_f16(x: f32) -> u16 {
    const SMALLEST_NORMAL: f32 = 1.0 / (1 << 14) as f32;
    let (sign, magnitude) = (x.to_bits() >> 16 & 0x8000, x.abs());
    let narrowed = if magnitude < SMALLEST_NORMAL {
        // The last place of one half is that of a subnormal `f16`, so the addition rounds for us.
        (magnitude + 0.5).to_bits().wrapping_sub(0.5_f32.to_bits())
    } else {
        shift_to_nearest(magnitude.to_bits().wrapping_sub(Half::REBIAS), 13).min(0x7c00)
    };
    (if x.is_nan() { 0x7e00 } else { sign | narrowed }) as u16
}

#[inline(always)]
fn to_bf16(x: f32) -> u16 {
    (if x.is_nan() { 0x7fc0 } else { shift_to_nearest(x.to_bits(), 16) }) as u16
}

/// `bits / 2^count`, rounded to nearest with ties to even.
#[inline(always)]
fn shift_to_nearest(bits: u32, count: u32) -> u32 {
    bits.wrapping_add((1 << (count - 1)) - 1 + (bits >> count & 1)) >> count
}

/// `x`, rounded to odd.
#[inline(always)]
fn odd_f32(x: f64) -> f32 {
    let nearest = x as f32;
    let (given, got) = (x.abs(), f64::from(nearest).abs());
    f32::from_bits(nearest.to_bits().wrapping_sub(u32::from(got > given)) | u32::from(got != given))
}

/// `x`, rounded to odd at 43 bits or more.
#[inline(always)]
fn odd_f64(x: u64) -> f64 {
    let lost = if x >> 53 == 0 { 0 } else { x & 0x7ff };
    ((x - lost) | u64::from(lost != 0) << 11) as f64
}
