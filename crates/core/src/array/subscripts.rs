//! Indices and ranges, as callers write them.

use std::fmt;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::primitive::section::Pick;

/// A range of indices with a step. Negative ends count from the end of the dimension.
///
/// Any of Rust's ranges converts to one, so it needs naming only for a step:
/// `Slice::from(1..).step_by(2)`. Clippy takes `1..-1` for an empty range, which here it is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    start: i128,
    end: Option<i128>,
    step: usize,
}

impl Slice {
    /// Every `step`th index, from the first. To go backwards, `flip` the result.
    ///
    /// # Panics
    /// If `step` is 0.
    #[must_use]
    #[track_caller]
    pub fn step_by(self, step: usize) -> Slice {
        assert!(step > 0, "step_by: the step of a slice must be at least 1");
        Slice { step: self.step.saturating_mul(step), ..self }
    }
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Slice {
        Slice { start: 0, end: None, step: 1 }
    }
}

/// What to take of one dimension: an index, which drops it, or a range or a [`Slice`].
///
/// This trait is sealed.
pub trait Subscript: sealed::One {}
impl<T: sealed::One> Subscript for T {}

/// One index: a `usize`, or an `isize`, `i32` or `i64` that may count from the end.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `usize`, an `isize`, an `i32` or an `i64`"
)]
pub trait Position: Subscript + Copy {}

/// What to take of the first dimensions: one [`Subscript`], a tuple of up to six, or `&[Slice]`.
///
/// This trait is sealed.
pub trait Subscripts: sealed::List {}
impl<T: sealed::List> Subscripts for T {}

pub(crate) mod sealed {
    #[derive(Clone, Copy, Debug)]
    pub enum Written {
        Index(i128),
        Slice(super::Slice),
    }

    pub trait One {
        fn written(self) -> Written;
    }

    pub trait List {
        fn list(self) -> Vec<Written>;
    }
}
use sealed::Written;

impl Written {
    /// What it takes of a dimension of size `len`, if it lies within that.
    pub(crate) fn pick(self, len: usize) -> Option<Pick> {
        let from_front = |index: i128| {
            let index = if index < 0 { index + len as i128 } else { index };
            usize::try_from(index).ok().filter(|&index| index <= len)
        };
        match self {
            Written::Index(index) => from_front(index).filter(|&i| i < len).map(Pick::index),
            Written::Slice(Slice { start, end, step }) => {
                let (start, end) = (from_front(start)?, end.map_or(Some(len), from_front)?);
                let len = end.checked_sub(start)?.div_ceil(step);
                Some(Pick { start, step: if len > 1 { step } else { 1 }, len, is_kept: true })
            }
        }
    }
}

/// How many indices `subscript` takes of a dimension of size `len`.
///
/// # Errors
/// If it does not lie within that. The error prints as `index 7` or `range 2..9`.
pub fn count(subscript: impl Subscript, len: usize) -> Result<usize, impl fmt::Display> {
    let written = subscript.written();
    written.pick(len).map(|pick| pick.len).ok_or(written)
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Written::Index(index) => write!(f, "index {index}"),
            Written::Slice(Slice { start, end: None, .. }) => write!(f, "range {start}.."),
            Written::Slice(Slice { start, end: Some(end), .. }) => {
                write!(f, "range {start}..{end}")
            }
        }
    }
}

impl<T: Into<Slice>> sealed::One for T {
    fn written(self) -> Written {
        Written::Slice(self.into())
    }
}

macro_rules! subscripts_of {
    ($($T:ty),*) => {$(
        impl Position for $T {}
        impl sealed::One for $T {
            fn written(self) -> Written {
                Written::Index(self as i128)
            }
        }
        impl From<Range<$T>> for Slice {
            fn from(range: Range<$T>) -> Slice {
                Slice { start: range.start as i128, end: Some(range.end as i128), step: 1 }
            }
        }
        impl From<RangeInclusive<$T>> for Slice {
            fn from(range: RangeInclusive<$T>) -> Slice {
                let end = Some(*range.end() as i128 + 1).filter(|&end| end != 0);
                Slice { start: *range.start() as i128, end, step: 1 }
            }
        }
        impl From<RangeFrom<$T>> for Slice {
            fn from(range: RangeFrom<$T>) -> Slice {
                Slice { start: range.start as i128, end: None, step: 1 }
            }
        }
        impl From<RangeTo<$T>> for Slice {
            fn from(range: RangeTo<$T>) -> Slice {
                (0..range.end).into()
            }
        }
        impl From<RangeToInclusive<$T>> for Slice {
            fn from(range: RangeToInclusive<$T>) -> Slice {
                (0..=range.end).into()
            }
        }
    )*};
}
subscripts_of!(i32, i64, isize, usize);

impl<T: sealed::One> sealed::List for T {
    fn list(self) -> Vec<Written> {
        vec![self.written()]
    }
}

impl sealed::List for &[Slice] {
    fn list(self) -> Vec<Written> {
        self.iter().copied().map(Written::Slice).collect()
    }
}

macro_rules! tuples {
    ($last:ident $Last:ident) => {};
    ($first:ident $First:ident, $($value:ident $T:ident),*) => {
        impl<$First: sealed::One, $($T: sealed::One),*> sealed::List for ($First, $($T),*) {
            fn list(self) -> Vec<Written> {
                let ($first, $($value),*) = self;
                vec![$first.written(), $($value.written()),*]
            }
        }
        tuples!($($value $T),*);
    };
}
tuples!(a A, b B, c C, d D, e E, f F);
