//! The same elements in another shape or order, or several times over.

use isoshard_kernels::Dims;

use super::{Array, Dimension, Dimensions};
use crate::Error;
use crate::array_type::ArrayType;
use crate::error::{or_panic, refuse};
use crate::plan::reshaped;
use crate::primitive::rearrange::Rearrange;

/// The size and the mesh axes of a dimension.
type Extent<'a> = (usize, &'a [String]);

impl Array {
    /// The same elements in row-major order, in another `shape`.
    ///
    /// Where dimensions merge or divide, their mesh axes go to the first of the new ones. If that leaves
    /// every element on its device, nothing moves, and row-major shards are not even copied.
    /// Otherwise the array is resharded, as `explain` shows.
    ///
    /// ```
    /// # use isoshard_core::{Array, DType};
    /// # use isoshard_layout::NamedSharding;
    /// let rows = NamedSharding::parse(&"x=4".parse()?, "P('x')")?;
    /// let x = Array::zeros(&[8, 6], DType::F32, &rows)?;
    /// assert_eq!(x.reshape(&[4, 2, 6]).to_string(), "float32[4, 2, 6] P('x', None, None) on x=4");
    /// assert_eq!(x.unflatten(-1, &[2, 3]).flatten(0, 1).shape(), [16, 3]);
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Panics
    /// If `shape` has another number of elements.
    #[track_caller]
    pub fn reshape(&self, shape: &[usize]) -> Array {
        or_panic(self.try_reshape(shape).map_err(|error| error.about("reshape")))
    }

    pub(super) fn try_reshape(&self, shape: &[usize]) -> Result<Array, Error> {
        if product(shape) != Some(self.len()) {
            refuse!(Shape, "{self} does not have as many elements as the shape {shape:?}");
        }
        self.reshape_as(reshaped(self.of(), shape)?)
    }

    /// All elements in row-major order, along one dimension.
    pub fn ravel(&self) -> Array {
        self.reshape(&[self.len()])
    }

    /// Merges the dimensions from `first` to `last`, both included. The new one has all their mesh axes.
    ///
    /// # Panics
    /// If one of the two is out of range, or `last` comes before `first`.
    #[track_caller]
    pub fn flatten(&self, first: impl Dimension, last: impl Dimension) -> Array {
        let first = or_panic(self.resolve_one("flatten", first));
        let last = or_panic(self.resolve_one("flatten", last));
        assert!(
            first <= last,
            "flatten: dimension {last} of {self} comes before dimension {first}"
        );
        let spec = self.sharding().spec();
        let axes: Vec<_> = (first..=last).flat_map(|dim| spec.axes(dim)).cloned().collect();
        let merged = (self.shape()[first..=last].iter().product(), &axes[..]);
        self.spliced(first..last + 1, [merged])
    }

    /// Divides `dim` into dimensions of the given `sizes`. The first has its mesh axes.
    ///
    /// # Panics
    /// If there is no such dimension, or its size is not the product of `sizes`.
    #[track_caller]
    pub fn unflatten(&self, dim: impl Dimension, sizes: &[usize]) -> Array {
        let dim = or_panic(self.resolve_one("unflatten", dim));
        assert!(
            product(sizes) == Some(self.shape()[dim]),
            "unflatten: the sizes {sizes:?} do not multiply to that of dimension {dim} of {self}"
        );
        let mut axes = self.sharding().spec().axes(dim);
        self.spliced(dim..dim + 1, sizes.iter().map(|&len| (len, std::mem::take(&mut axes))))
    }

    /// Drops `dims`.
    ///
    /// # Panics
    /// If one is out of range or listed twice, or its size is not 1.
    #[track_caller]
    pub fn squeeze(&self, dims: impl Dimensions) -> Array {
        let dims = or_panic(self.resolve("squeeze", dims));
        if let Some(dim) = dims.iter().find(|&&dim| self.shape()[dim] != 1) {
            panic!("squeeze: dimension {dim} of {self} does not have size 1");
        }
        let kept = self.of().dims().enumerate().filter(|(dim, _)| !dims.contains(dim));
        self.with_dims(kept.map(|(_, extent)| extent))
    }

    /// Adds a dimension of size 1, which is `dim` of the result: 0 prepends one, and -1 appends one.
    ///
    /// # Panics
    /// If the result would have no such dimension.
    #[track_caller]
    pub fn expand_dims(&self, dim: impl Dimension) -> Array {
        let dim = or_panic(self.resolve_new("expand_dims", dim));
        self.spliced(dim..dim, [(1, &[][..])])
    }

    /// Repeats the elements to fill `shape`, as in NumPy. New and stretched dimensions are not split.
    ///
    /// # Panics
    /// If it does not broadcast to `shape`.
    #[track_caller]
    pub fn broadcast_to(&self, shape: &[usize]) -> Array {
        assert!(self.broadcasts_to(shape), "broadcast_to: {self} does not broadcast to {shape:?}");
        if self.shape() == shape {
            return self.clone();
        }
        let along = |(index, &len): (usize, &usize)| (len == shape[index]).then_some(index);
        let indices = (shape.len() - self.rank()..).zip(self.shape()).map(along).collect();
        or_panic(self.spread(indices, shape))
    }

    /// Exchanges two dimensions, as [`transpose`](Array::transpose) would.
    ///
    /// # Panics
    /// If one is out of range.
    #[track_caller]
    pub fn swap_axes(&self, first: impl Dimension, second: impl Dimension) -> Array {
        let mut order: Dims = (0..self.rank()).collect();
        order.swap(
            or_panic(self.resolve_one("swap_axes", first)),
            or_panic(self.resolve_one("swap_axes", second)),
        );
        self.transpose(&order[..])
    }

    /// Reverses the order of the elements along `dims`.
    ///
    /// # Panics
    /// If one is out of range or listed twice.
    #[track_caller]
    pub fn flip(&self, dims: impl Dimensions) -> Array {
        let dims = or_panic(self.resolve("flip", dims));
        or_panic(Array::apply(Rearrange::Reverse(dims), &[self]))
    }

    /// Moves each element `shift` places up along `dim`. Those that leave at one end enter at the other.
    ///
    /// # Panics
    /// If there is no such dimension.
    #[track_caller]
    pub fn roll(&self, dim: impl Dimension, shift: isize) -> Array {
        let dim = or_panic(self.resolve_one("roll", dim));
        match shift.checked_rem_euclid(self.shape()[dim].cast_signed()).map(isize::cast_unsigned) {
            None | Some(0) => self.clone(),
            Some(shift) => or_panic(Array::apply(Rearrange::Roll { dim, shift }, &[self])),
        }
    }

    /// Repeats all of `dim`, `count` times over: `[a, b]` becomes `[a, b, a, b]`.
    ///
    /// # Panics
    /// If there is no such dimension.
    #[track_caller]
    pub fn tile(&self, dim: impl Dimension, count: usize) -> Array {
        let dim = or_panic(self.resolve_one("tile", dim));
        or_panic(self.stretched(dim, count).map_err(|error| error.about("tile")))
            .flatten(dim, dim + 1)
    }

    /// Repeats each index of `dim`, `count` times over: `[a, b]` becomes `[a, a, b, b]`.
    ///
    /// # Panics
    /// If there is no such dimension.
    #[track_caller]
    pub fn repeat(&self, dim: impl Dimension, count: usize) -> Array {
        let dim = or_panic(self.resolve_one("repeat", dim));
        or_panic(self.stretched(dim + 1, count).map_err(|error| error.about("repeat")))
            .flatten(dim, dim + 1)
    }

    pub(super) fn broadcasts_to(&self, shape: &[usize]) -> bool {
        let mut sizes = self.shape().iter().rev().zip(shape.iter().rev());
        self.rank() <= shape.len() && sizes.all(|(own, len)| own == len || *own == 1)
    }

    /// The array `count` times, along a new dimension `new`.
    fn stretched(&self, new: usize, count: usize) -> Result<Array, Error> {
        let mut shape = self.of().shape.clone();
        shape.insert(new, count);
        self.spread(
            (0..self.rank()).map(|dim| Some(dim + usize::from(dim >= new))).collect(),
            &shape,
        )
    }

    /// The same elements, with `new` dimensions in place of `old`.
    #[track_caller]
    fn spliced<'a>(
        &'a self,
        old: std::ops::Range<usize>,
        new: impl IntoIterator<Item = Extent<'a>>,
    ) -> Array {
        let own = self.of().dims();
        self.with_dims(own.clone().take(old.start).chain(new).chain(own.skip(old.end)))
    }

    #[track_caller]
    fn with_dims<'a>(&self, dims: impl Iterator<Item = Extent<'a>>) -> Array {
        let of = ArrayType::from_dims(self.dtype(), self.of().mesh(), dims);
        or_panic(of.and_then(|of| self.reshape_as(of)))
    }

    fn reshape_as(&self, of: ArrayType) -> Result<Array, Error> {
        let long =
            |shape: &[usize]| shape.iter().copied().filter(|&len| len != 1).collect::<Dims>();
        if self.shape() == &of.shape[..] {
            return Ok(self.clone());
        } else if !self.is_traced() || long(self.shape()) != long(&of.shape) {
            return Array::apply(Rearrange::Reshape(of), &[self]);
        }
        // Dimensions of size 1 come and go in index form too, which fuses with its neighbours.
        let mut places = (0..of.shape.len()).filter(|&dim| of.shape[dim] != 1);
        let place = |&len: &usize| if len == 1 { None } else { places.next() };
        self.spread_as(self.shape().iter().map(place).collect(), &of)
    }
}

fn product(sizes: &[usize]) -> Option<usize> {
    sizes.iter().try_fold(1, |product, &len| usize::checked_mul(product, len))
}
