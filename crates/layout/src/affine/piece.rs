//! Strided pieces of a tensor.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Side;
use crate::Region;
use crate::shape::saturating_len;

// Fields of these two types are hidden from users, who have methods that give slices. The containers
// can then change.

/// The length of each axis.
pub type Sizes = SmallVec<[usize; 4]>;

/// The step along each axis, in elements.
pub type Strides = SmallVec<[i64; 4]>;

/// An address for each index: the offset, plus each coordinate times its stride.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Addresses {
    /// The address of the first element.
    pub offset: i64,
    /// The step along each axis.
    #[doc(hidden)]
    pub strides: Strides,
}

impl Addresses {
    /// The addresses that start at `offset` and step by `strides`.
    pub fn new(offset: i64, strides: &[i64]) -> Self {
        Addresses { offset, strides: strides.into() }
    }

    /// The addresses of a row-major array that starts at `offset`.
    pub fn row_major(offset: i64, shape: &[usize]) -> Self {
        let mut strides = Strides::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1) as i64);
        }
        Addresses { offset, strides }
    }

    /// The addresses of `region` in a row-major array of the given shape.
    pub(super) fn of_region(region: &Region, shape: &[usize]) -> Self {
        let whole = Addresses::row_major(0, shape);
        let corner: Sizes = region.ranges().iter().map(|range| range.start).collect();
        Addresses { offset: whole.at(&corner), ..whole }
    }

    /// The step along each axis.
    pub fn strides(&self) -> &[i64] {
        &self.strides
    }

    /// The address of `index`.
    #[doc(hidden)]
    pub fn at(&self, index: &[usize]) -> i64 {
        index.iter().zip(&self.strides).fold(self.offset, |sum, (&i, step)| sum + i as i64 * step)
    }

    /// The lowest and the highest address of a box that is not empty, or `None` if one overflows.
    #[doc(hidden)]
    pub fn bounds(&self, shape: &[usize]) -> Option<(i64, i64)> {
        shape.iter().zip(&self.strides).try_fold(
            (self.offset, self.offset),
            |(low, high), (&len, &stride)| {
                let reach = i64::try_from(len.saturating_sub(1)).ok()?.checked_mul(stride)?;
                Some((low.checked_add(reach.min(0))?, high.checked_add(reach.max(0))?))
            },
        )
    }
}

/// A box of elements, with their addresses in the full tensor and in one shard.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Piece {
    /// The box. It need not have as many axes as the tensor.
    #[doc(hidden)]
    pub shape: Sizes,
    /// Where the elements lie in the full tensor. DeepSpeed calls this the source.
    pub full: Addresses,
    /// Where they lie in the shard. DeepSpeed calls this the destination.
    pub shard: Addresses,
    /// The shard holds the tensor's values times this.
    pub scale: f64,
    /// The ranks that are said to hold these elements, where a file states them. Validation checks
    /// the claim, and nothing else relies on it.
    pub locations: Option<Arc<[usize]>>,
}

impl Piece {
    /// A piece with a scale of 1.
    pub fn new(shape: &[usize], full: Addresses, shard: Addresses) -> Self {
        Piece { shape: shape.into(), full, shard, scale: 1.0, locations: None }
    }

    /// The box. It need not have as many axes as the tensor.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The addresses on one side.
    pub fn side(&self, side: Side) -> &Addresses {
        match side {
            Side::Full => &self.full,
            Side::Shard => &self.shard,
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        saturating_len(&self.shape)
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }
}

/// Whether values can be multiplied by `scale` and found again.
#[inline]
pub(super) fn is_scale(scale: f64) -> bool {
    scale.is_finite() && scale != 0.0
}
