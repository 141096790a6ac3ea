//! The inverse error function, and normal deviates.
//!
//! The method is that of M. Giles, "Approximating the erfinv function": `erfinv(x) / x` is nearly
//! linear in `w = -log(1 - x²)` at the centre, and in `√w` in the tails. Deviates in `f32` have his
//! coefficients, as in JAX. The others are our own fit.

use std::f64::consts::SQRT_2;

use super::fitted::{CENTRE_F32, CENTRE_F64, TAIL_F32, TAIL_F64};
use super::steps::{horner, polynomial, units};
use super::{Format, Real, log, log1p};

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

/// The `w` at which [`centre`] gives way to [`tail`].
const EDGE: f64 = 6.25;

/// The inverse of the error function: ±∞ at ±1, and NaN beyond. It is exactly odd.
///
/// ```
/// assert_eq!(isoshard_kernels::math::erfinv(0.5), 0.476_936_276_204_469_9);
/// ```
#[inline(always)]
pub fn erfinv<R: Real>(x: R) -> R {
    let w = -log((-x).fma(x, x.constant(1.0)));
    let result = R::select(w.less(x.constant(EDGE)), centre(x, w), tail(x, w));
    R::select(w.equal(x.constant(f64::INFINITY)), w * x, result)
}

/// `erfinv(x)` for small `w`. The leading term stays outside the polynomial, whose rounding then
/// weighs less; and likewise in [`tail`].
#[inline(always)]
fn centre<R: Real>(x: R, w: R) -> R {
    x * w.fma(polynomial(w - x.constant(3.125), &CENTRE_F32, &CENTRE_F64), x.constant(SLOPE))
}

/// `erfinv(x)` for large but finite `w`.
#[inline(always)]
fn tail<R: Real>(x: R, w: R) -> R {
    let root = w.sqrt();
    x.fma(root, x * polynomial(root - x.constant(4.25), &TAIL_F32, &TAIL_F64))
}

/// The standard normal deviate that a `unit` in `[0, 1)` stands for: `√2 erfinv(x)`, with `x` spread
/// inside `(-1, 1)`.
///
/// It follows JAX, so that one key gives both libraries nearly the same deviates. That recipe rounds
/// `x²`, which near ±1 is like moving `x` by up to a quarter of its last place.
#[inline(always)]
pub fn deviate<R: Real>(unit: R) -> R {
    let deviate = Deviate::new(unit);
    R::select(deviate.in_centre(), deviate.centre(), deviate.tail())
}

/// Applies [`deviate`] to each of `values`.
///
/// Fewer than one value in 250 lies in a tail, so it pays to treat all as central and then do those
/// again.
#[inline(always)]
pub(crate) fn unit_to_normal<T: Real<Mask = bool>>(values: &mut [T]) {
    const BATCH: usize = 256;
    for values in values.chunks_mut(BATCH) {
        let (mut xs, mut ws) = ([values[0]; BATCH], [values[0]; BATCH]);
        for ((x, w), &unit) in xs.iter_mut().zip(&mut ws).zip(&*values) {
            Deviate { x: *x, w: *w } = Deviate::new(unit);
        }
        let deviates = || xs.iter().zip(&ws).map(|(&x, &w)| Deviate { x, w });
        for (deviate, value) in deviates().zip(&mut *values) {
            *value = deviate.centre();
        }
        // A plain `if` would be vectorised into computing every tail and keeping few.
        let mut elements = deviates().zip(values);
        while let Some((deviate, value)) = elements.find(|(deviate, _)| !deviate.in_centre()) {
            *value = deviate.tail();
        }
    }
}

/// [`deviate`] taken apart, so that a loop can leave out the rare tails.
#[derive(Clone, Copy)]
struct Deviate<R> {
    x: R,
    w: R,
}

impl<R: Real> Deviate<R> {
    #[inline(always)]
    fn new(unit: R) -> Self {
        // From the float just above -1, whose distance from 1 rounds to 2.
        let x = unit.fma(unit.constant(2.0), unit.constant(0.5 / units::<R>() - 1.0));
        Deviate { x, w: -log1p(-x * x) }
    }

    #[inline(always)]
    fn in_centre(self) -> R::Mask {
        self.w.less(self.w.constant(R::FORMAT.pick(5.0, EDGE)))
    }

    #[inline(always)]
    fn centre(self) -> R {
        let Deviate { x, w } = self;
        let inverse = match R::FORMAT {
            Format::F32 => x * horner(w - x.constant(2.5), &GILES_CENTRE),
            Format::F64 => centre(x, w),
        };
        x.constant(SQRT_2) * inverse
    }

    #[inline(always)]
    fn tail(self) -> R {
        let Deviate { x, w } = self;
        let inverse = match R::FORMAT {
            Format::F32 => x * horner(w.sqrt() - x.constant(3.0), &GILES_TAIL),
            Format::F64 => tail(x, w),
        };
        x.constant(SQRT_2) * inverse
    }
}
