//! Seeded matrices with awkward layouts and values.

use bytemuck::bytes_of;
use isoshard_kernels::{Float, Isa, View, ViewMut};
use rand::prelude::*;

pub(crate) trait Element: Float + From<f32> {}
impl<T: Float + From<f32>> Element for T {}

/// What a matrix is filled with.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Values {
    /// Every bit is in use, so that any change of order shows.
    Ordinary,
    /// Few and small, so that magnitudes tie and zeros of both signs arise.
    Whole,
    /// Ordinary, but for an infinity or two, a NaN and a subnormal.
    Special,
}

impl Values {
    pub(crate) fn any(rng: &mut SmallRng) -> Self {
        *[Self::Ordinary, Self::Ordinary, Self::Whole, Self::Special].choose(rng).unwrap()
    }
}

/// Elements spread over a buffer, with gaps that no kernel may touch.
#[derive(Clone)]
pub(crate) struct Matrix<T> {
    buffer: Vec<T>,
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<T: Element> Matrix<T> {
    /// Either order in memory, perhaps padded, and now and then with no adjacent elements.
    pub(crate) fn new(rng: &mut SmallRng, shape: [usize; 2], values: Values) -> Self {
        let inner = rng.random_range(0..2);
        let mut strides = [if rng.random_ratio(1, 8) { 2 } else { 1 }; 2];
        strides[1 - inner] *= shape[inner].max(1) + rng.random_range(0..2) * 3;
        let mut value = || match values {
            Values::Whole => T::from(*[0.0, -0.0, 0.0, -0.0, 1.0, -1.0].choose(rng).unwrap()),
            _ => T::from(rng.random::<f32>() - 0.5) / T::from(0.3),
        };
        let mut buffer: Vec<_> =
            (0..strides[1 - inner] * shape[1 - inner]).map(|_| value()).collect();
        if let Values::Special = values {
            for special in [f32::INFINITY, f32::NEG_INFINITY, -f32::NAN, 1e-42] {
                if let Some(value) = buffer.choose_mut(rng).filter(|_| rng.random()) {
                    *value = special.into();
                }
            }
        }
        Matrix { buffer, shape, strides }
    }

    pub(crate) fn view(&self) -> View<'_, T> {
        // SAFETY: `new` made the buffer long enough for these strides.
        unsafe {
            View::from_raw(self.buffer.as_ptr(), self.shape[..].into(), self.strides[..].into())
        }
    }

    pub(crate) fn view_mut(&mut self) -> ViewMut<'_, T> {
        let (shape, strides) = (self.shape[..].into(), self.strides[..].into());
        // SAFETY: as above, and the larger stride steps over all of the other axis.
        unsafe { ViewMut::from_raw(self.buffer.as_mut_ptr(), shape, strides) }
    }

    /// Replaces each element by a function of its row, its column and itself.
    pub(crate) fn map(&mut self, change: impl Fn(usize, usize, T) -> T) {
        for row in 0..self.shape[0] {
            for column in 0..self.shape[1] {
                let value = &mut self.buffer[row * self.strides[0] + column * self.strides[1]];
                *value = change(row, column, *value);
            }
        }
    }

    /// Asserts that on every instruction set `kernel` does to the whole buffer what `twin` does, and
    /// returns the same. Any NaN equals any other.
    #[track_caller]
    pub(crate) fn check<R: PartialEq + std::fmt::Debug>(
        &self,
        case: &str,
        twin: impl Fn(ViewMut<T>) -> R,
        kernel: impl Fn(Isa, ViewMut<T>) -> R,
    ) {
        let mut wanted = self.clone();
        let returned = twin(wanted.view_mut());
        for isa in Isa::available() {
            let case =
                format!("{case} on {isa}, shape {:?}, strides {:?}", self.shape, self.strides);
            let mut got = self.clone();
            assert_eq!(kernel(isa, got.view_mut()), returned, "{case}");
            for (offset, (got, wanted)) in got.buffer.iter().zip(&wanted.buffer).enumerate() {
                let is_same = bytes_of(&got.canonical()) == bytes_of(&wanted.canonical());
                assert!(is_same, "{case}: {got:?} at offset {offset} should be {wanted:?}");
            }
        }
    }
}
