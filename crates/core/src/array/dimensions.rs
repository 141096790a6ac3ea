//! Lists of dimensions, as callers write them.

use std::fmt::Display;
use std::ops::RangeFull;

use isoshard_kernels::Dims;

use crate::error::refuse;
use crate::{Array, Error};

/// One dimension (`0`, or `-1` for the last), several (`[0, 2]`, a slice), or all of them (`..`).
///
/// This trait is sealed.
pub trait Dimensions: sealed::List {}
impl<T: sealed::List> Dimensions for T {}

/// One dimension: `0`, or `-1` for the last.
///
/// This trait is sealed.
pub trait Dimension: Dimensions + Copy + Display {}

mod sealed {
    pub trait List {
        /// The dimensions as written, for an array with `rank` of them.
        fn list(self, rank: usize) -> Vec<i128>;
    }
}

impl sealed::List for RangeFull {
    fn list(self, rank: usize) -> Vec<i128> {
        (0..rank as i128).collect()
    }
}

macro_rules! lists_of {
    ($($T:ty),*) => {$(
        impl Dimension for $T {}
        impl sealed::List for $T {
            fn list(self, _: usize) -> Vec<i128> {
                vec![self as i128]
            }
        }
        impl sealed::List for &[$T] {
            fn list(self, _: usize) -> Vec<i128> {
                self.iter().map(|&dim| dim as i128).collect()
            }
        }
        impl<const N: usize> sealed::List for [$T; N] {
            fn list(self, rank: usize) -> Vec<i128> {
                self[..].list(rank)
            }
        }
    )*};
}
lists_of!(i32, isize, usize);

/// `dim` counted from the front, if it is one of `rank` dimensions.
pub(super) fn from_front(dim: impl Dimension, rank: usize) -> Option<usize> {
    let (written, rank) = (dim.list(rank)[0], rank as i128);
    (-rank..rank).contains(&written).then(|| written.rem_euclid(rank) as usize)
}

impl Array {
    /// `dim` counted from the front.
    pub(crate) fn resolve_one(&self, name: &str, dim: impl Dimension) -> Result<usize, Error> {
        Ok(self.resolve(name, dim)?[0])
    }

    /// [`Array::resolve_one`] among the dimensions of a result that has one more.
    pub(super) fn resolve_new(&self, name: &str, dim: impl Dimension) -> Result<usize, Error> {
        match from_front(dim, self.rank() + 1) {
            Some(dim) => Ok(dim),
            None => refuse!(Shape, "{name}: {self} cannot have a new dimension {dim}"),
        }
    }

    /// `dims` counted from the front, in the caller's order.
    pub(super) fn resolve(&self, name: &str, dims: impl Dimensions) -> Result<Dims, Error> {
        let (rank, mut resolved) = (self.rank() as i128, Dims::new());
        for written in dims.list(self.rank()) {
            if !(-rank..rank).contains(&written) {
                refuse!(Shape, "{name}: {self} has no dimension {written}");
            }
            let dim = written.rem_euclid(rank) as usize;
            if resolved.contains(&dim) {
                refuse!(Shape, "{name}: dimension {dim} of {self} is listed twice");
            }
            resolved.push(dim);
        }
        Ok(resolved)
    }
}
