//! Putting arrays side by side, and values around them.

use std::borrow::Borrow;

use super::operand::literal;
use super::{Array, Dimension, Domain};
use crate::array_type::{ArrayType, common_mesh};
use crate::dtype::Literal;
use crate::error::{or_panic, refuse};
use crate::primitive::section::{Pick, Section};
use crate::{Element, Error};

impl Array {
    /// Joins `arrays` along `dim`. Each dimension is split as in the first array that splits it, and
    /// only the elements that this puts on another device move.
    ///
    /// ```
    /// # use isoshard_core::Array;
    /// let x = Array::from_slice(&[2], &[1_u8, 2], None)?;
    /// assert_eq!(Array::concatenate(&[&x, &x.flip(0)], 0).to_vec::<u8>()?, [1, 2, 2, 1]);
    /// assert_eq!(Array::stack(&[&x, &x], -1).to_vec::<u8>()?, [1, 1, 2, 2]);
    /// assert_eq!(x.pad(0, (1, 2), 9).to_vec::<u8>()?, [9, 1, 2, 9, 9]);
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Panics
    /// If there is no array or no such dimension, or the arrays have no common element type, or differ
    /// in mesh or in another size.
    #[track_caller]
    pub fn concatenate(arrays: &[impl Borrow<Array>], dim: impl Dimension) -> Array {
        let arrays: Vec<_> = arrays.iter().map(Borrow::borrow).collect();
        let first = arrays.first().expect("concatenate: there is no array");
        let dim = or_panic(first.resolve_one("concatenate", dim));
        or_panic(join("concatenate", &arrays, dim, false))
    }

    /// Joins `arrays` of one shape along a new dimension, which is `dim` of the result and is not split.
    ///
    /// # Panics
    /// As [`Array::concatenate`].
    #[track_caller]
    pub fn stack(arrays: &[impl Borrow<Array>], dim: impl Dimension) -> Array {
        let arrays: Vec<_> = arrays.iter().map(Borrow::borrow).collect();
        let first = arrays.first().expect("stack: there is no array");
        let dim = or_panic(first.resolve_new("stack", dim));
        or_panic(join("stack", &arrays, dim, true))
    }

    /// Puts `value` so many times before and after the elements along `dim`.
    ///
    /// # Panics
    /// If there is no such dimension, or the element type cannot hold `value`.
    #[track_caller]
    pub fn pad(
        &self,
        dim: impl Dimension,
        (before, after): (usize, usize),
        value: impl Element,
    ) -> Array {
        self.pad_interior(dim, (before, after, 0), value)
    }

    /// [`pad`](Array::pad), with a third width for the gaps between neighbours.
    ///
    /// # Panics
    /// As [`Array::pad`].
    #[track_caller]
    pub fn pad_interior(
        &self,
        dim: impl Dimension,
        widths: (usize, usize, usize),
        value: impl Element,
    ) -> Array {
        let mut all = vec![(0, 0, 0); self.rank()];
        all[or_panic(self.resolve_one("pad", dim))] = widths;
        or_panic(self.padded(&all, or_panic(literal("pad", value.weak(), self.dtype()))))
    }

    /// [`pad`](Array::pad) along every dimension in one pass, as NumPy's `pad`.
    ///
    /// # Panics
    /// Unless there is a pair of widths for each dimension, and the element type can hold `value`.
    #[track_caller]
    pub fn pad_each(&self, widths: &[(usize, usize)], value: impl Element) -> Array {
        let widths: Vec<_> = widths.iter().map(|&(before, after)| (before, after, 0)).collect();
        or_panic(self.padded(&widths, or_panic(literal("pad", value.weak(), self.dtype()))))
    }

    pub(super) fn padded(
        &self,
        widths: &[(usize, usize, usize)],
        value: Literal,
    ) -> Result<Array, Error> {
        if widths.len() != self.rank() {
            refuse!(Shape, "pad: there are widths for {} dimensions of {self}", widths.len());
        }
        let (mut section, mut shape) = (Section::whole(self.shape()), self.of().shape.clone());
        for ((pick, len), &(before, after, gap)) in section.0.iter_mut().zip(&mut shape).zip(widths)
        {
            let gap = if *len > 1 { gap } else { 0 };
            // A size that saturates is refused below.
            let gaps = len.saturating_sub(1).saturating_mul(gap);
            *len = [before, gaps, after].into_iter().fold(*len, usize::saturating_add);
            (pick.start, pick.step) = (before, gap.saturating_add(1));
        }
        let result = ArrayType::new(self.dtype(), &shape, Some(self.sharding()));
        Array::embed([(section, self)], value, result.map_err(|error| error.about("pad"))?)
    }
}

/// Joins `arrays` along `dim` of the result, which they lack if it `is_new`.
fn join(name: &str, arrays: &[&Array], dim: usize, is_new: bool) -> Result<Array, Error> {
    let first = arrays[0];
    for array in arrays {
        let agree = |(d, (a, b)): (usize, (&usize, &usize))| a == b || (d == dim && !is_new);
        if array.rank() != first.rank()
            || !array.shape().iter().zip(first.shape()).enumerate().all(agree)
        {
            let but = if is_new { String::new() } else { format!(" outside dimension {dim}") };
            refuse!(Shape, "{name}: {first} and {array} differ in shape{but}");
        }
    }
    let dtype = Domain::Any.common_type(name, arrays.iter().copied())?;
    let arrays: Vec<_> = arrays.iter().map(|array| array.convert(dtype)).collect();
    let types: Vec<_> = arrays.iter().map(|array| array.of().clone()).collect();
    let axes = |dim| types.iter().map(|of| of.sharding.spec().axes(dim)).find(|a| !a.is_empty());
    let mut dims: Vec<_> = first
        .shape()
        .iter()
        .enumerate()
        .map(|(dim, &len)| (len, axes(dim).unwrap_or(&[])))
        .collect();
    if is_new {
        dims.insert(dim, (0, &[]));
    }
    let sizes: Vec<_> = arrays.iter().map(|x| if is_new { 1 } else { x.shape()[dim] }).collect();
    dims[dim].0 = sizes.iter().copied().fold(0, usize::saturating_add);
    let result = ArrayType::from_dims(dtype, common_mesh(name, &types)?, dims)
        .map_err(|error| error.about(name))?;
    let whole = Section::whole(&result.shape);
    let sections = crate::plan::spans(&sizes)
        .map(|range| whole.clone().with(dim, Pick { is_kept: !is_new, ..Pick::range(range) }));
    Array::embed(sections.zip(&arrays), Literal::ZERO, result)
}
