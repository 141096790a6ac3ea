//! Random tensors, keys, shuffling and dropout. No result depends on the sharding.

use std::borrow::Borrow;
use std::ops::Range;

use super::{IntoLayout, Tensor, Unsigned};
use crate::shape::{Axes, Distinct, Select};
use crate::{Array, Axis, Element, Float, Integer, Key};

impl<S: Distinct, T: Element> Tensor<S, T> {
    /// Random numbers as from [`Array::uniform`]. They depend on `key` and the sizes, not on the
    /// sharding.
    ///
    /// ```
    /// # use isoshard::{Key, prelude::*};
    /// # axes!(Batch);
    /// let x = Tensor::uniform(Key::new(0), Batch.of(100), 0.0..1.0_f32);
    /// assert!(x.to_vec()?.iter().all(|value| (0.0..1.0).contains(value)));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the range is reversed, or its width is not finite, and as [`Tensor::full`].
    #[track_caller]
    pub fn uniform(
        key: impl Borrow<Key>,
        layout: impl IntoLayout<Axes = S>,
        range: Range<T>,
    ) -> Self
    where
        T: Float,
    {
        layout.into_layout().fill("uniform", |sizes, on| Array::uniform(key, sizes, range, on))
    }

    /// Random bits. They depend on `key` and the sizes, not on the sharding.
    ///
    /// ```
    /// # use isoshard::{Key, prelude::*};
    /// # axes!(Batch);
    /// let bits = Tensor::<_, u64>::random_bits(Key::new(0), Batch.of(2)).to_vec()?;
    /// assert_ne!(bits[0], bits[1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If it has more than 2^56 elements. One that does not fit in memory is poisoned instead.
    #[track_caller]
    pub fn random_bits(key: impl Borrow<Key>, layout: impl IntoLayout<Axes = S>) -> Self
    where
        T: Unsigned,
    {
        let bits = |sizes: &_, on: &_| Array::random_bits(key, sizes, T::DTYPE, on);
        layout.into_layout().fill("random_bits", bits)
    }

    /// Standard normal numbers, given that they lie in `range` or at its upper end. Either end may
    /// be infinite.
    ///
    /// # Panics
    ///
    /// If the range is reversed, or comes no nearer to zero than 6, and as [`Tensor::full`].
    #[track_caller]
    pub fn truncated_normal(
        key: impl Borrow<Key>,
        layout: impl IntoLayout<Axes = S>,
        range: Range<T>,
    ) -> Self
    where
        T: Float,
    {
        let numbers = |sizes: &_, on: &_| Array::truncated_normal(key, sizes, range, on);
        layout.into_layout().fill("truncated_normal", numbers)
    }

    /// Integers drawn evenly from `range`.
    ///
    /// # Panics
    ///
    /// If the range is empty, and as [`Tensor::full`].
    #[track_caller]
    pub fn randint(
        key: impl Borrow<Key>,
        layout: impl IntoLayout<Axes = S>,
        range: Range<T>,
    ) -> Self
    where
        T: Integer,
    {
        layout.into_layout().fill("randint", |sizes, on| Array::randint(key, sizes, range, on))
    }
}

impl<S: Distinct> Tensor<S, bool> {
    /// A mask, whose elements are each true with the given probability.
    ///
    /// # Panics
    ///
    /// If `probability` is not from 0 to 1, and as [`Tensor::full`].
    #[track_caller]
    pub fn bernoulli(
        key: impl Borrow<Key>,
        layout: impl IntoLayout<Axes = S>,
        probability: f64,
    ) -> Self {
        let mask = |sizes: &_, on: &_| Array::bernoulli(key, sizes, probability, on);
        layout.into_layout().fill("bernoulli", mask)
    }
}

impl<A: Axis> Tensor<A, i64> {
    /// The indices of an axis, in an order drawn evenly from all.
    ///
    /// # Panics
    ///
    /// As [`Tensor::full`].
    #[track_caller]
    pub fn permutation(key: impl Borrow<Key>, layout: impl IntoLayout<Axes = A>) -> Self {
        layout.into_layout().fill("permutation", |sizes, on| Array::permutation(key, sizes[0], on))
    }
}

impl<S: Axes, T> Tensor<S, T> {
    /// The tensor with its slices along `axis` in the order of a [`permutation`](Tensor::permutation).
    /// One key gives the same order to all tensors with as many slices.
    #[track_caller]
    pub fn shuffle<A: Axis>(&self, _axis: A, key: impl Borrow<Key>) -> Self
    where
        S: Select<A>,
    {
        Self::unchecked(self.array.shuffle(Self::dimension::<A>(), key))
    }
}

impl<S: Distinct> Tensor<S, u64> {
    /// The keys that [`Key::split`] gives, in row-major order, as a tensor to map over.
    /// `Key::from` makes a key of each element.
    ///
    /// # Panics
    ///
    /// As [`Tensor::full`].
    #[track_caller]
    pub fn split_key(key: impl Borrow<Key>, layout: impl IntoLayout<Axes = S>) -> Self {
        Tensor::random_bits(key, layout)
    }
}

/// The key that an element of [`Tensor::split_key`] stands for.
impl From<Tensor<(), u64>> for Key {
    fn from(tensor: Tensor<(), u64>) -> Key {
        Key::from_array(tensor.array)
    }
}

/// The key that an element of [`Tensor::split_key`] stands for.
impl From<&Tensor<(), u64>> for Key {
    fn from(tensor: &Tensor<(), u64>) -> Key {
        tensor.clone().into()
    }
}

impl<S, T: Float> Tensor<S, T> {
    /// Zeroes each element with probability `rate`, and divides the others by `1 - rate`. It keeps
    /// those where [`Tensor::bernoulli`] of `1 - rate` is true.
    ///
    /// # Panics
    ///
    /// If `rate` is not from 0 to 1.
    #[track_caller]
    pub fn dropout(&self, key: impl Borrow<Key>, rate: f64) -> Self {
        Self::unchecked(self.array.dropout(key, rate))
    }
}
