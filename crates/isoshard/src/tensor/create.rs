//! Constructors. Each takes plain sizes or a [`Layout`], and makes every shard where it belongs.

use std::borrow::Borrow;

use isoshard_core::internal::poisoned;

use super::{IntoLayout, Layout, Tensor};
use crate::layout::NamedSharding;
use crate::shape::{Axes, Distinct};
use crate::type_level::{seal, sealed};
use crate::{Array, Element, Error, ErrorKind, Float, Integer, Key};

impl<S: Distinct, T: Element> Tensor<S, T> {
    /// A tensor of `values` in row-major order.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Row, Column);
    /// let x = Tensor::from_vec((Row.of(2), Column.of(2)), vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(x.sum(Column).to_vec()?, [3.0, 7.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the number of values is not the product of the sizes.
    pub fn from_vec(layout: impl IntoLayout<Axes = S>, values: Vec<T>) -> Result<Self, Error> {
        Self::from_values("from_vec", layout.into_layout(), &values)
    }

    /// [`from_vec`](Tensor::from_vec) of borrowed values.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn from_slice(layout: impl IntoLayout<Axes = S>, values: &[T]) -> Result<Self, Error> {
        Self::from_values("from_slice", layout.into_layout(), values)
    }

    fn from_values(name: &str, layout: Layout<S>, values: &[T]) -> Result<Self, Error> {
        let count = layout.sizes.iter().try_fold(1, |count, &size| usize::checked_mul(count, size));
        if let Some(count) = count.filter(|&count| count != values.len()) {
            let message = format!("{name}: {layout} takes {count} values, not {}", values.len());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Array::from_slice(&layout.sizes, values, &layout.sharding).map(Self::unchecked)
    }

    /// A tensor whose element at each index, counted over all shards, is `f(index)`.
    ///
    /// `f` is called once for each element, in row-major order.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(N);
    /// let identity = Tensor::from_fn((N.of(2), Prime(N).of(2)), |[i, j]| f32::from(i == j));
    /// assert_eq!(identity.to_vec()?, [1.0, 0.0, 0.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If it has more than 2^56 elements. One that does not fit in memory is poisoned instead.
    #[track_caller]
    pub fn from_fn(layout: impl IntoLayout<Axes = S>, mut f: impl FnMut(S::Index) -> T) -> Self {
        let element = |position: &[usize]| {
            let mut index = S::Index::default();
            index.as_mut().copy_from_slice(position);
            f(index)
        };
        layout.into_layout().fill("from_fn", |sizes, on| Array::from_fn(sizes, on, element))
    }

    /// A tensor whose every element is `value`.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// assert_eq!(Tensor::full(Batch.of(2), 7_u8).to_vec()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If it has more than 2^56 elements. One that does not fit in memory is poisoned instead.
    #[track_caller]
    pub fn full(layout: impl IntoLayout<Axes = S>, value: T) -> Self {
        layout.into_layout().fill("full", |sizes, on| Array::full(sizes, value, on))
    }
}

// A default type parameter does not guide inference, so a `zeros` for every `T` would need an
// annotation at most calls. Paths prefer these to `Construct`'s unless they name another type.
impl<S: Distinct> Tensor<S, f32> {
    /// A tensor of `f32` zeros. For other element types, see [`Construct`].
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// assert_eq!(Tensor::zeros(Batch.of(2)).to_vec()?, [0.0_f32; 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If it has more than 2^56 elements. One that does not fit in memory is poisoned instead.
    #[track_caller]
    pub fn zeros(layout: impl IntoLayout<Axes = S>) -> Self {
        Construct::zeros(layout)
    }

    /// A tensor of `f32` ones. For other element types, see [`Construct`].
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// assert_eq!(Tensor::ones(Batch.of(2)).to_vec()?, [1.0_f32; 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If it has more than 2^56 elements. One that does not fit in memory is poisoned instead.
    #[track_caller]
    pub fn ones(layout: impl IntoLayout<Axes = S>) -> Self {
        Construct::ones(layout)
    }

    /// Standard normal `f32` random numbers. They depend on `key` and the sizes, not on the
    /// sharding. For `f64`, see [`Construct`].
    ///
    /// ```
    /// # use isoshard::{Key, prelude::*};
    /// # axes!(Batch);
    /// # mesh_axes!(X);
    /// let mesh = Mesh::new(X.of(3))?;
    /// let whole = Tensor::normal(Key::new(0), Batch.of(10));
    /// let sharded = Tensor::normal(Key::new(0), mesh.layout(Batch.over(X).of(10)));
    /// assert_eq!(sharded.to_vec()?, whole.to_vec()?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If it has more than 2^56 elements. One that does not fit in memory is poisoned instead.
    #[track_caller]
    pub fn normal(key: impl Borrow<Key>, layout: impl IntoLayout<Axes = S>) -> Self {
        Construct::normal(key, layout)
    }
}

/// The constructors that give `f32` by default, for any element type.
///
/// With this trait in scope, as it is with the [`prelude`](crate::prelude), name the type in the
/// path. The trait is sealed.
///
/// ```
/// use isoshard::prelude::*;
/// axes!(Batch);
///
/// assert_eq!(Tensor::ones(Batch.of(2)).to_vec()?, [1.0_f32; 2]);
/// assert_eq!(Tensor::<_, f64>::ones(Batch.of(2)).to_vec()?, [1.0_f64; 2]);
/// # Ok::<(), Error>(())
/// ```
pub trait Construct<S, T>: Sized {
    /// [`Tensor::zeros`] for any element type.
    #[track_caller]
    fn zeros(layout: impl IntoLayout<Axes = S>) -> Self;

    /// [`Tensor::ones`] for any element type.
    #[track_caller]
    fn ones(layout: impl IntoLayout<Axes = S>) -> Self;

    /// [`Tensor::eye`] for any element type.
    #[track_caller]
    fn eye(layout: impl IntoLayout<Axes = S>) -> Self;

    /// [`Tensor::normal`] for any floating-point type.
    #[track_caller]
    fn normal(key: impl Borrow<Key>, layout: impl IntoLayout<Axes = S>) -> Self
    where
        T: Float;

    sealed!();
}

impl<S: Distinct, T: Element> Construct<S, T> for Tensor<S, T> {
    fn zeros(layout: impl IntoLayout<Axes = S>) -> Self {
        layout.into_layout().fill("zeros", |sizes, on| Array::zeros(sizes, T::DTYPE, on))
    }

    fn ones(layout: impl IntoLayout<Axes = S>) -> Self {
        layout.into_layout().fill("ones", |sizes, on| Array::ones(sizes, T::DTYPE, on))
    }

    fn eye(layout: impl IntoLayout<Axes = S>) -> Self {
        layout.into_layout().fill("eye", |sizes, on| Array::eye(sizes, T::DTYPE, on))
    }

    fn normal(key: impl Borrow<Key>, layout: impl IntoLayout<Axes = S>) -> Self
    where
        T: Float,
    {
        layout.into_layout().fill("normal", |sizes, on| Array::normal(key, sizes, T::DTYPE, on))
    }

    seal!();
}

/// An element type that can hold [random bits](Tensor::random_bits). The trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not `u8`, `u16`, `u32` or `u64`")]
pub trait Unsigned: Integer {}

impl Unsigned for u8 {}
impl Unsigned for u16 {}
impl Unsigned for u32 {}
impl Unsigned for u64 {}

impl<S: Axes> Layout<S> {
    /// Calls a constructor of [`Array`] and sorts its errors: the machine's poison the tensor, and
    /// the program's panic.
    #[track_caller]
    pub(crate) fn fill<T: Element>(
        self,
        operation: &str,
        constructor: impl FnOnce(&[usize], &NamedSharding) -> Result<Array, Error>,
    ) -> Tensor<S, T> {
        let poison = |error: Error| match error.kind() {
            ErrorKind::OutOfMemory | ErrorKind::Task => {
                poisoned(error, T::DTYPE, &self.sizes, &self.sharding)
            }
            _ => Err(error),
        };
        match constructor(&self.sizes, &self.sharding).or_else(poison) {
            Ok(array) => Tensor::unchecked(array),
            Err(error) => panic!("{operation}: cannot make {self}: {error}"),
        }
    }
}
