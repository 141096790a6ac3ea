//! The inverse error function.
//!
//! The method is that of M. Giles, "Approximating the erfinv function": `erfinv(x) / x` is nearly
//! linear in `w = -log(1 - x²)` at the centre, and in `√w` in the tails. The `f32` coefficients are
//! his, as JAX uses them. Those for `f64` are our own fit.

use super::fitted::{ERFINV_CENTRE, ERFINV_TAIL};
use super::{Format, Real, log, log1p, polynomial};

/// In `w - 2.5`, for `w < 5`.
#[rustfmt::skip]
const GILES_CENTRE: [f64; 9] = [
    2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
    -0.00125372503, -0.00417768164, 0.246640727, 1.50140941,
];

/// In `√w - 3`, for the rest.
#[rustfmt::skip]
const GILES_TAIL: [f64; 9] = [
    -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
    -0.0076224613, 0.00943887047, 1.00167406, 2.83297682,
];

/// `√π / 2`, the slope at zero.
const SLOPE: f64 = 0.886_226_925_452_758;

/// The inverse of the error function: ±∞ at ±1, and NaN beyond. It is exactly odd.
///
/// The worst error is 2.47 ulp over the samples of `f64`.
///
/// In `f32` it follows JAX, so that one key gives both libraries the same normal deviates. That
/// recipe rounds `x²`, which costs accuracy near ±1. Over every `f32`, the worst error is 3.57 ulp
/// up to a magnitude of 0.9, and 64.8 ulp beyond.
///
/// ```
/// assert_eq!(isoshard_kernels::math::erfinv(0.5), 0.476_936_276_204_469_9);
/// ```
#[inline(always)]
pub fn erfinv<R: Real>(x: R) -> R {
    let w = match R::FORMAT {
        Format::F32 => w_of_rounded_square(x),
        Format::F64 => -log((-x).fma(x, x.constant(1.0))),
    };
    let result = R::select(in_centre(w), centre(x, w), tail(x, w));
    R::select(w.equal(x.constant(f64::INFINITY)), w * x, result)
}

/// `w` as JAX has it in either format. Near ±1, rounding the square is like moving `x` by up to a
/// quarter of its last place.
#[inline(always)]
pub(crate) fn w_of_rounded_square<R: Real>(x: R) -> R {
    -log1p(-x * x)
}

/// Whether [`centre`] applies rather than [`tail`].
#[inline(always)]
pub(crate) fn in_centre<R: Real>(w: R) -> R::Mask {
    w.less(w.constant(match R::FORMAT {
        Format::F32 => 5.0,
        Format::F64 => 6.25,
    }))
}

/// `erfinv(x)` for small `w`. In `f64` the leading term stays outside the polynomial, whose
/// rounding then weighs less; and likewise in [`tail`].
#[inline(always)]
pub(crate) fn centre<R: Real>(x: R, w: R) -> R {
    x * match R::FORMAT {
        Format::F32 => polynomial(w - x.constant(2.5), &GILES_CENTRE),
        Format::F64 => w.fma(polynomial(w - x.constant(3.125), &ERFINV_CENTRE), x.constant(SLOPE)),
    }
}

/// `erfinv(x)` for large but finite `w`.
#[inline(always)]
pub(crate) fn tail<R: Real>(x: R, w: R) -> R {
    let root = w.sqrt();
    match R::FORMAT {
        Format::F32 => x * polynomial(root - x.constant(3.0), &GILES_TAIL),
        Format::F64 => x.fma(root, x * polynomial(root - x.constant(4.25), &ERFINV_TAIL)),
    }
}
