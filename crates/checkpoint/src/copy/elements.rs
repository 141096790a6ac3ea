//! The only changes that a copy makes to elements: casts, signs and scales.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::model::StoredType;

/// The number of elements that are widened at a time, on the stack.
const BLOCK: usize = 1024;

/// Casts between two [floating-point types](StoredType::is_float), rounding once, to the nearest.
/// Gives the number of finite values that became infinite.
///
/// # Panics
/// If they are one type. All values pass through `f32`, which a copy of an `f64` must not.
pub fn cast(from: StoredType, values: &[u8], to: StoredType, results: &mut [u8]) -> u64 {
    assert_ne!(from, to, "a copy is no cast");
    let mut overflows = 0;
    let mut block = [0.0; BLOCK];
    let blocks = values.chunks(BLOCK * from.size()).zip(results.chunks_mut(BLOCK * to.size()));
    for (values, results) in blocks {
        let block = &mut block[..values.len() / from.size()];
        widen(from, values, to, block);
        narrow(block, to, results);
        if to.size() <= from.size() {
            overflows += match infinities(to, results) {
                0 => 0,
                after => after - infinities(from, values),
            };
        }
    }
    overflows
}

/// `values` as `f32`, from which one more rounding gives the nearest of the type `to`.
fn widen(from: StoredType, values: &[u8], to: StoredType, block: &mut [f32]) {
    match from {
        StoredType::F16 => {
            let mut halves = [f16::ZERO; BLOCK];
            bytemuck::cast_slice_mut(&mut halves[..block.len()]).copy_from_slice(values);
            halves[..block.len()].convert_to_f32_slice(block);
        }
        StoredType::BF16 => {
            read(values, block, |x| f32::from_bits(u32::from(u16::from_le_bytes(x)) << 16))
        }
        StoredType::F32 => read(values, block, f32::from_le_bytes),
        StoredType::F64 if to == StoredType::F32 => {
            read(values, block, |x| f64::from_le_bytes(x) as f32)
        }
        StoredType::F64 => read(values, block, |x| round_to_odd(f64::from_le_bytes(x))),
        _ => unreachable!("{from} is not cast"),
    }
    block.iter_mut().for_each(|x| *x = with_one_nan(*x));
}

fn with_one_nan(value: f32) -> f32 {
    if value.is_nan() { f32::from_bits(0x7fc0_0000) } else { value }
}

fn narrow(block: &[f32], to: StoredType, results: &mut [u8]) {
    match to {
        StoredType::F16 => {
            let mut halves = [f16::ZERO; BLOCK];
            halves[..block.len()].convert_from_f32_slice(block);
            results.copy_from_slice(bytemuck::cast_slice(&halves[..block.len()]));
        }
        // Without a branch for NaN, whose one pattern this keeps.
        StoredType::BF16 => write(block, results, |x| {
            (((x.to_bits() + 0x7fff + (x.to_bits() >> 16 & 1)) >> 16) as u16).to_le_bytes()
        }),
        StoredType::F32 => write(block, results, f32::to_le_bytes),
        StoredType::F64 => write(block, results, |x| f64::from(x).to_le_bytes()),
        _ => unreachable!("{to} is not cast"),
    }
}

/// `value` cut short, with its last bit set if anything was lost, so that rounding it further is
/// rounding once. `half` rounds an `f64` twice, and not alike on all processors.
#[inline]
pub fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let (given, got) = (value.abs(), f64::from(nearest).abs());
    f32::from_bits((nearest.to_bits() - u32::from(got > given)) | u32::from(got != given))
}

fn read<const N: usize>(bytes: &[u8], block: &mut [f32], value: impl Fn([u8; N]) -> f32) {
    block.iter_mut().zip(bytes.as_chunks().0).for_each(|(x, &bytes)| *x = value(bytes));
}

fn write<const N: usize>(block: &[f32], bytes: &mut [u8], value: impl Fn(f32) -> [u8; N]) {
    block.iter().zip(bytes.as_chunks_mut().0).for_each(|(&x, bytes)| *bytes = value(x));
}

fn infinities(dtype: StoredType, values: &[u8]) -> u64 {
    fn count<const N: usize>(values: &[u8], is_infinite: impl Fn([u8; N]) -> bool) -> u64 {
        values.as_chunks().0.iter().map(|&x| u16::from(is_infinite(x))).sum::<u16>().into()
    }
    match dtype {
        StoredType::F16 => count(values, |x| f16::from_le_bytes(x).is_infinite()),
        StoredType::BF16 => count(values, |x| bf16::from_le_bytes(x).is_infinite()),
        StoredType::F32 => count(values, |x| f32::from_le_bytes(x).is_infinite()),
        _ => count(values, |x| f64::from_le_bytes(x).is_infinite()),
    }
}

/// Replaces each value of a [floating-point type](StoredType::is_float) by what `operation` makes of it
/// and `scale`. As in PyTorch, all types but `f64` compute in `f32`.
pub(super) fn rescale(
    dtype: StoredType,
    values: &mut [u8],
    scale: f64,
    operation: fn(f64, f64) -> f64,
) {
    if dtype == StoredType::F64 {
        for x in values.as_chunks_mut().0 {
            *x = operation(f64::from_le_bytes(*x), scale).to_le_bytes();
        }
        return;
    }
    let mut block = [0.0; BLOCK];
    for values in values.chunks_mut(BLOCK * dtype.size()) {
        let block = &mut block[..values.len() / dtype.size()];
        widen(dtype, values, dtype, block);
        for x in block.iter_mut() {
            // An `f64` has so many more digits that rounding through it is rounding once.
            *x = with_one_nan(operation((*x).into(), (scale as f32).into()) as f32);
        }
        narrow(block, dtype, values);
    }
}

/// Negates each value. Integers wrap.
pub(super) fn negate(dtype: StoredType, values: &mut [u8]) {
    use StoredType::*;
    match dtype {
        F8E4M3 | F8E5M2 | F16 | BF16 | F32 | F64 | C64 | C128 => {
            let size = dtype.size() / if matches!(dtype, C64 | C128) { 2 } else { 1 };
            values.chunks_exact_mut(size).for_each(|value| value[size - 1] ^= 0x80);
        }
        // These have no negative zero: its pattern is their NaN.
        F8E4M3Fnuz | F8E5M2Fnuz => {
            values.iter_mut().filter(|value| **value & 0x7f != 0).for_each(|value| *value ^= 0x80);
        }
        I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 => {
            for value in values.chunks_exact_mut(dtype.size()) {
                let mut wide = [0; 8];
                wide[..value.len()].copy_from_slice(value);
                let negated = u64::from_le_bytes(wide).wrapping_neg().to_le_bytes();
                value.copy_from_slice(&negated[..value.len()]);
            }
        }
        Bool | F8E8M0 => unreachable!("a negated {dtype} has been refused"),
    }
}
