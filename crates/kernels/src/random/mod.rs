//! Random numbers that depend on a key and a global index alone, so any shard can make its own.
//!
//! The element with row-major index `i` in the whole array is made from the block
//! `threefry(key, [i >> 32, i])`. This is the layout of JAX's partitionable Threefry: [`bits`] and
//! [`uniform`] equal JAX's bit for bit, and [`normal`] to a few units in the last place.

mod batch;
mod threefry;

use bytemuck::Pod;
use smallvec::SmallVec;
pub use threefry::threefry;
pub(crate) use threefry::threefry_of;

use self::batch::{CAPACITY, generate};
use crate::math::{Deviate, Real};
use crate::{Float, Isa, ViewMut};

/// A key, and the place of a view in the whole array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counters {
    /// The key of the whole array.
    pub key: [u32; 2],
    /// The global row-major index of the view's first element.
    pub first: u64,
    /// How much that index grows with a step along each axis of the view.
    pub strides: SmallVec<[u64; 6]>,
}

/// An unsigned integer that [`bits`] can make.
pub trait RandomBits: Pod {
    /// The value that a block stands for.
    fn from_block(block: [u32; 2]) -> Self;
}

macro_rules! folded {
    ($($T:ty),*) => {$(
        impl RandomBits for $T {
            #[inline(always)]
            fn from_block([a, b]: [u32; 2]) -> Self {
                (a ^ b) as $T
            }
        }
    )*};
}
folded!(u8, u16, u32);

impl RandomBits for u64 {
    #[inline(always)]
    fn from_block([a, b]: [u32; 2]) -> Self {
        u64::from(a) << 32 | u64::from(b)
    }
}

/// A float that [`uniform`] and [`normal`] can make.
pub trait RandomFloat: Float + Real<Mask = bool> {
    /// The value in `[0, 1)` that a block stands for: its leading bits, as the fraction of a float.
    fn from_block(block: [u32; 2]) -> Self;
}

impl RandomFloat for f32 {
    #[inline(always)]
    fn from_block(block: [u32; 2]) -> Self {
        f32::from_bits(u32::from_block(block) >> 9 | 1.0_f32.to_bits()) - 1.0
    }
}

impl RandomFloat for f64 {
    #[inline(always)]
    fn from_block(block: [u32; 2]) -> Self {
        f64::from_bits(u64::from_block(block) >> 12 | 1.0_f64.to_bits()) - 1.0
    }
}

/// Fills `out` with uniform random bits.
///
/// ```
/// # use isoshard_kernels::random::{Counters, bits};
/// # use isoshard_kernels::{Isa, ViewMut};
/// let counters = |first, stride| Counters { key: [0, 7], first, strides: vec![stride].into() };
/// let (mut whole, mut odd) = ([0_u32; 4], [0_u32; 2]);
/// bits(Isa::best(), &counters(0, 1), ViewMut::new(&mut whole, &[4]));
/// bits(Isa::best(), &counters(1, 2), ViewMut::new(&mut odd, &[2]));
/// assert_eq!(odd, [whole[1], whole[3]]);
/// ```
///
/// # Panics
/// If `counters` does not have one stride for each axis of `out`.
pub fn bits<T: RandomBits>(isa: Isa, counters: &Counters, out: ViewMut<T>) {
    generate(isa, counters, out, T::from_block, |_| {});
}

/// Fills `out` with values spread evenly from `low` up to `high`. As in JAX, rounding can make one
/// equal `high`, and all equal `low` if `high` is less.
///
/// # Panics
/// If `counters` does not have one stride for each axis of `out`.
pub fn uniform<T: RandomFloat>(isa: Isa, counters: &Counters, low: T, high: T, out: ViewMut<T>) {
    generate(
        isa,
        counters,
        out,
        T::from_block,
        #[inline(always)]
        move |values| {
            for value in values {
                *value = Real::fma(*value, high - low, low).maximum(low).canonical();
            }
        },
    );
}

/// Whether [`uniform`] can span the range from `low` to `high`.
pub fn has_finite_width<T: crate::Float>(low: T, high: T) -> bool {
    !((high - low) * T::ZERO).is_nan()
}

/// Fills `out` with standard normal deviates: `√2 erfinv(x)`, for `x` uniform inside `(-1, 1)`.
///
/// The square of `x` is rounded in `f64` too, unlike in [`erfinv`](crate::math::erfinv). That
/// moves `x` by less than its last place, and keeps the far tails in step with JAX's.
///
/// # Panics
/// If `counters` does not have one stride for each axis of `out`.
pub fn normal<T: RandomFloat>(isa: Isa, counters: &Counters, out: ViewMut<T>) {
    generate(
        isa,
        counters,
        out,
        T::from_block,
        #[inline(always)]
        |values| unit_to_normal(values),
    );
}

/// Applies [`deviate`](crate::math::deviate) to each of `values`.
///
/// Fewer than one value in 250 lies in a tail, so it pays to treat all as central and then do those
/// again.
#[inline(always)]
pub fn unit_to_normal<T: Real<Mask = bool>>(values: &mut [T]) {
    for values in values.chunks_mut(CAPACITY) {
        let (mut xs, mut ws) = ([values[0]; CAPACITY], [values[0]; CAPACITY]);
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
