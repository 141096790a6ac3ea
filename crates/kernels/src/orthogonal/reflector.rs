//! Single Householder reflectors `I - τ v vᵀ`, on contiguous vectors.
//!
//! All of this is inlined into its callers, which compile it for their instruction set.

use super::scale::Precision;
use crate::Float;

/// The number of interleaved chains in an inner product. It is part of the result, and so the same
/// for every vector width.
const CHAINS: usize = 16;

/// Turns `x` into the `v` of the reflector that takes it to `β` times the first unit vector, and
/// returns `β` and `τ`. `v` starts with 1, and `β` has the sign that avoids cancellation. If there
/// is nothing to annihilate, the reflector is the identity.
#[inline(always)]
pub(super) fn generate<T: Precision>(x: &mut [T]) -> (T, T) {
    let (head, tail) = x.split_first_mut().expect("a reflector is not empty");
    let mut alpha = std::mem::replace(head, T::ONE);
    let (mut squares, mut unit) = (inner(tail, tail), T::ONE);
    let least = T::SMALLEST_NORMAL / T::EPSILON;
    if !(least <= squares && alpha.fma(alpha, squares) * least <= T::ONE) {
        // Squares may have overflowed or lost digits. Neither `v` nor `τ` depends on the scale.
        let largest = tail.iter().fold(T::ZERO, |largest, x| largest.maximum(x.abs()));
        if largest == T::ZERO {
            return (alpha, T::ZERO);
        }
        unit = largest.maximum(alpha.abs()).binade();
        alpha = alpha / unit;
        divide(tail, unit);
        squares = inner(tail, tail);
    }
    let norm = alpha.fma(alpha, squares).sqrt();
    let beta = if alpha < T::ZERO { norm } else { -norm };
    divide(tail, alpha - beta);
    (beta * unit, (beta - alpha) / beta)
}

/// Multiplies `x` by the reflector.
#[inline(always)]
pub(super) fn apply<T: Float>(v: &[T], tau: T, x: &mut [T]) {
    add_multiple(x, -(tau * inner(v, x)), v);
}

/// Term `k` goes to chain `k % CHAINS`. The upper half of the chains is then added to the lower,
/// until one is left.
#[inline(always)]
pub(super) fn inner<T: Float>(x: &[T], y: &[T]) -> T {
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<CHAINS>(), y.as_chunks::<CHAINS>());
    let mut sums = [T::ZERO; CHAINS];
    for (x, y) in x.iter().zip(y) {
        for chain in 0..CHAINS {
            sums[chain] = x[chain].fma(y[chain], sums[chain]);
        }
    }
    for ((sum, x), &y) in sums.iter_mut().zip(x_rest).zip(y_rest) {
        *sum = x.fma(y, *sum);
    }
    let sums: [T; 8] = halve(sums);
    let sums: [T; 4] = halve(sums);
    let sums: [T; 2] = halve(sums);
    sums[0] + sums[1]
}

#[inline(always)]
fn halve<T: Float, const ALL: usize, const HALF: usize>(sums: [T; ALL]) -> [T; HALF] {
    std::array::from_fn(|chain| sums[chain] + sums[chain + HALF])
}

/// `sum += factor * x`.
#[inline(always)]
pub(super) fn add_multiple<T: Float>(sum: &mut [T], factor: T, x: &[T]) {
    for (sum, &x) in sum.iter_mut().zip(x) {
        *sum = factor.fma(x, *sum);
    }
}

#[inline(always)]
fn divide<T: Float>(x: &mut [T], divisor: T) {
    for x in x {
        *x = *x / divisor;
    }
}
