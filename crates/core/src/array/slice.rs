//! Taking sections out of an array, and replacing them, at indices that are known beforehand.

use super::subscripts::sealed::Written;
use super::{Array, Dimension, Position, Slice, Subscript, Subscripts};
use crate::Error;
use crate::array_type::{ArrayType, common_mesh};
use crate::error::{or_panic, refuse};
use crate::primitive::rearrange::{Rearrange, section_type};
use crate::primitive::section::{Pick, Section};

impl Array {
    /// The elements in `range` of `dim`. Negative ends count from the end, and a [`Slice`] can have a step.
    ///
    /// The dimension stays split over the same mesh axes, and only the elements that this puts on
    /// another device move. Where none does, the result shares this array's memory.
    ///
    /// ```
    /// # use isoshard_core::{Array, Slice};
    /// let x = Array::from_fn(&[3, 4], None, |at| (10 * at[0] + at[1]) as u32)?;
    /// assert_eq!(x.slice(1, 1..3).at(0, -1).to_vec::<u32>()?, [21, 22]);
    /// assert_eq!(x.subscript((Slice::from(..).step_by(2), 0)).to_vec::<u32>()?, [0, 20]);
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Panics
    /// If there is no such dimension, or the range is reversed or reaches outside it.
    #[track_caller]
    pub fn slice(&self, dim: impl Dimension, range: impl Into<Slice>) -> Array {
        or_panic(self.extract_one(self.section_along("slice", dim, range.into())))
    }

    /// The elements at `index` of `dim`, without that dimension. A negative index counts from the end.
    ///
    /// # Panics
    /// If there is no such dimension, or the index is out of range.
    #[track_caller]
    pub fn at(&self, dim: impl Dimension, index: impl Position) -> Array {
        or_panic(self.extract_one(self.section_along("at", dim, index)))
    }

    /// [`slice`](Array::slice) or [`at`](Array::at) in each of the first dimensions: NumPy's `x[-1, 1:3]`
    /// is `x.subscript((-1, 1..3))`.
    ///
    /// # Panics
    /// If there are more subscripts than dimensions, or one is out of range or reversed.
    #[track_caller]
    pub fn subscript(&self, subscripts: impl Subscripts) -> Array {
        or_panic(self.extract_one(self.section("subscript", 0, &subscripts.list())))
    }

    /// This array, with `update` in place of [`slice(dim, range)`](Array::slice). `update` broadcasts,
    /// and only it moves.
    ///
    /// # Panics
    /// If `update` has another element type or mesh or does not broadcast, and as [`Array::slice`].
    #[track_caller]
    pub fn set_slice(&self, dim: impl Dimension, range: impl Into<Slice>, update: &Array) -> Array {
        let section = or_panic(self.section_along("set_slice", dim, range.into()));
        or_panic(self.replace("set_slice", section, update))
    }

    /// This array, with `update` in place of [`at(dim, index)`](Array::at).
    ///
    /// # Panics
    /// As [`Array::set_slice`] and [`Array::at`].
    #[track_caller]
    pub fn set_at(&self, dim: impl Dimension, index: impl Position, update: &Array) -> Array {
        let section = or_panic(self.section_along("set_at", dim, index));
        or_panic(self.replace("set_at", section, update))
    }

    /// This array, with `update` in place of [`subscript(subscripts)`](Array::subscript).
    ///
    /// # Panics
    /// As [`Array::set_slice`] and [`Array::subscript`].
    #[track_caller]
    pub fn set_subscript(&self, subscripts: impl Subscripts, update: &Array) -> Array {
        let section = or_panic(self.section("set_subscript", 0, &subscripts.list()));
        or_panic(self.replace("set_subscript", section, update))
    }

    /// Consecutive slices along `dim` with the given `sizes`. This undoes
    /// [`concatenate`](Array::concatenate).
    ///
    /// # Panics
    /// If there is no such dimension, or the sizes do not add up to its size.
    #[track_caller]
    pub fn split(&self, dim: impl Dimension, sizes: &[usize]) -> Vec<Array> {
        let dim = or_panic(self.resolve_one("split", dim));
        let total = sizes.iter().try_fold(0, |total, &size| usize::checked_add(total, size));
        assert!(
            total == Some(self.shape()[dim]),
            "split: the sizes {sizes:?} do not add up to that of dimension {dim} of {self}"
        );
        or_panic(self.extract_along(dim, crate::plan::spans(sizes).map(Pick::range)))
    }

    /// `count` consecutive slices along `dim`, of one size.
    ///
    /// # Panics
    /// If there is no such dimension, or `count` does not divide its size.
    #[track_caller]
    pub fn chunk(&self, dim: impl Dimension, count: usize) -> Vec<Array> {
        let dim = or_panic(self.resolve_one("chunk", dim));
        let len = self.shape()[dim];
        assert!(
            count > 0 && len.is_multiple_of(count),
            "chunk: dimension {dim} of {self} does not divide into {count} equal pieces"
        );
        self.split(dim, &vec![len / count; count])
    }

    /// The slice at each index of `dim`. This undoes [`stack`](Array::stack).
    ///
    /// # Panics
    /// If there is no such dimension.
    #[track_caller]
    pub fn unstack(&self, dim: impl Dimension) -> Vec<Array> {
        let dim = or_panic(self.resolve_one("unstack", dim));
        or_panic(self.extract_along(dim, (0..self.shape()[dim]).map(Pick::index)))
    }

    /// The section whose dimensions from `first` on are as `written`.
    fn section(&self, name: &str, first: usize, written: &[Written]) -> Result<Section, Error> {
        if first + written.len() > self.rank() {
            refuse!(Shape, "{name}: there are {} subscripts for {self}", written.len());
        }
        let mut section = Section::whole(self.shape());
        for (dim, written) in (first..).zip(written) {
            let Some(pick) = written.pick(self.shape()[dim]) else {
                refuse!(Shape, "{name}: dimension {dim} of {self} has no {written}");
            };
            section.0[dim] = pick;
        }
        Ok(section)
    }

    fn section_along(
        &self,
        name: &str,
        dim: impl Dimension,
        subscript: impl Subscript,
    ) -> Result<Section, Error> {
        self.section(name, self.resolve_one(name, dim)?, &[subscript.written()])
    }

    fn extract_one(&self, section: Result<Section, Error>) -> Result<Array, Error> {
        Ok(self.extract([section?])?.remove(0))
    }

    fn extract_along(
        &self,
        dim: usize,
        picks: impl Iterator<Item = Pick>,
    ) -> Result<Vec<Array>, Error> {
        self.extract(picks.map(|pick| Section::whole(self.shape()).with(dim, pick)))
    }

    fn extract(&self, sections: impl IntoIterator<Item = Section>) -> Result<Vec<Array>, Error> {
        let mut sections = sections.into_iter().peekable();
        // All keep the same dimensions, so they share a sharding.
        let Some(first) = sections.peek() else { return Ok(Vec::new()) };
        let sharding = section_type(self.of(), first)?.sharding;
        let pieces = sections.map(|section| (section, sharding.clone())).collect();
        Ok(Array::bind(Rearrange::Extract(pieces), &[self])?.into_vec())
    }

    fn replace(&self, name: &str, section: Section, update: &Array) -> Result<Array, Error> {
        let (types, shape) = ([self.of().clone(), update.of().clone()], section.shape());
        if update.dtype() != self.dtype() {
            refuse!(DType, "{name}: the elements of {update} are not those of {self}");
        } else if !update.broadcasts_to(&shape) {
            refuse!(Shape, "{name}: {update} does not broadcast to the slice {shape:?} of {self}");
        }
        let result =
            ArrayType::from_dims(self.dtype(), common_mesh(name, &types)?, self.of().dims())?;
        self.overlaid([(section, &update.broadcast_to(&shape))], result)
    }
}
