//! Seeded arrays with awkward shapes, layouts and values.

use bytemuck::Pod;
use isoshard_kernels::{Dims, Isa, View, ViewMut, for_each_index};
use rand::prelude::*;

/// Runs `case` once for each of `count` seeds.
pub(crate) fn cases(count: u64, mut case: impl FnMut(&mut SmallRng)) {
    (0..count).for_each(|seed| case(&mut SmallRng::seed_from_u64(seed)));
}

/// A shape of rank 0 to 4 and at most `limit` elements, with lengths on both sides of vector
/// widths.
pub(crate) fn shape(rng: &mut SmallRng, limit: usize) -> Vec<usize> {
    let mut room = limit.max(1);
    let mut shape = Vec::new();
    for _ in 0..*[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4].choose(rng).unwrap() {
        let longest = room.min(*[3, 9, 20, 70, 300, limit.max(1)].choose(rng).unwrap());
        let len = if rng.random_ratio(1, 60) { 0 } else { rng.random_range(1..=longest) };
        room /= len.max(1);
        shape.push(len);
    }
    shape.shuffle(rng);
    shape
}

/// Any bit pattern, signalling NaNs among them.
pub(crate) fn any_bits<T: Pod>(rng: &mut SmallRng) -> T {
    let mut value = T::zeroed();
    rng.fill_bytes(bytemuck::bytes_of_mut(&mut value));
    value
}

/// Elements spread over a buffer, with gaps that no kernel may touch.
#[derive(Clone)]
pub(crate) struct Array<T> {
    buffer: Vec<T>,
    shape: Dims,
    strides: Dims,
}

impl<T: Pod> Array<T> {
    /// An array whose axes may be permuted, padded, stepped and broadcast.
    pub(crate) fn input(
        rng: &mut SmallRng,
        shape: &[usize],
        value: impl Fn(&mut SmallRng) -> T,
    ) -> Self {
        Self::scattered(rng, shape, 0.1, value)
    }

    /// An array of noise whose axes may be permuted, padded and stepped.
    pub(crate) fn output(rng: &mut SmallRng, shape: &[usize]) -> Self {
        Self::scattered(rng, shape, 0.0, any_bits)
    }

    /// An array in which each axis is broadcast with the given probability.
    pub(crate) fn scattered(
        rng: &mut SmallRng,
        shape: &[usize],
        broadcast: f64,
        value: impl Fn(&mut SmallRng) -> T,
    ) -> Self {
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if rng.random() {
            order.shuffle(rng);
        }
        let mut strides = Dims::from_elem(0, shape.len());
        let mut extent = if rng.random_ratio(1, 8) { 2 } else { 1 };
        for axis in order {
            if !rng.random_bool(broadcast) {
                strides[axis] = extent;
                extent *= shape[axis] + usize::from(rng.random_ratio(1, 4));
            }
        }
        Array { buffer: (0..extent).map(|_| value(rng)).collect(), shape: shape.into(), strides }
    }

    pub(crate) fn view(&self) -> View<'_, T> {
        // SAFETY: `scattered` made the buffer long enough for these strides.
        unsafe { View::from_raw(self.buffer.as_ptr(), self.shape.clone(), self.strides.clone()) }
    }

    /// Asserts that, on every instruction set, `kernel` writes the bits of `expected` to each index
    /// of a copy of this [`Array::output`], and leaves the gaps alone.
    #[track_caller]
    pub(crate) fn check(
        &self,
        name: &str,
        kernel: impl Fn(Isa, ViewMut<T>),
        expected: impl Fn(&[usize]) -> T,
    ) {
        let Array { shape, strides, .. } = self;
        assert!(shape.contains(&0) || !strides.contains(&0), "an output is not broadcast");
        let after = |write: &dyn Fn(ViewMut<T>)| {
            let mut buffer = self.buffer.clone();
            // SAFETY: `scattered` made the buffer long enough, and each stride steps over all
            // smaller ones.
            write(unsafe {
                ViewMut::from_raw(buffer.as_mut_ptr(), shape.clone(), strides.clone())
            });
            buffer
        };
        let wanted = after(&|mut out| for_each_index(shape, |at| out.set(at, expected(at))));
        for isa in Isa::available() {
            let got = after(&|out| kernel(isa, out));
            for (offset, (got, wanted)) in got.iter().zip(&wanted).enumerate() {
                assert_eq!(
                    bytemuck::bytes_of(got),
                    bytemuck::bytes_of(wanted),
                    "{name} on {isa}, offset {offset} of shape {shape:?} and strides {strides:?}",
                );
            }
        }
    }
}
