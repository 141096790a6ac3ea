//! Lookups and scatters by arrays of indices, and slices at offsets that are arrays.

use isoshard_kernels::Dims;
use isoshard_kernels::expression::Op;

use super::{Array, Dimension, Domain, size_mismatch};
use crate::array_type::common_mesh;
use crate::error::{or_panic, refuse};
use crate::primitive::lookup::{Addressing, Limit};
use crate::primitive::operation::{Form, Indices};
use crate::{DType, Error};

/// A table and indices for one of its dimensions, as an operation called `name` has them.
#[derive(Debug)]
pub struct Indexed<'a> {
    name: &'static str,
    table: &'a Array,
    /// They are `u64`, and have been checked.
    indices: Array,
    addressing: Addressing,
}

impl Array {
    /// The elements that `indices` name along `dim`, whose place the dimensions of `indices` take. With
    /// a matrix and `dim` 0, this looks up embeddings.
    ///
    /// Indices may have any integer type. One that is negative or too large poisons the result with an
    /// error of the kind [`Index`](crate::ErrorKind::Index), which is the same on any layout. The array
    /// is never gathered: if `dim` is split, each device contributes the rows that it owns.
    ///
    /// ```
    /// # use isoshard_core::Array;
    /// let table = Array::from_slice(&[3, 2], &[0.0, 0.5, 1.0, 1.5, 2.0, 2.5], None)?;
    /// let rows = table.take(0, &Array::from_slice(&[2], &[2, 0], None)?);
    /// assert_eq!(rows.to_vec::<f64>()?, [2.0, 2.5, 0.0, 0.5]);
    /// let error = table.take_list(0, &[3]).wait().unwrap_err();
    /// assert_eq!(error.to_string(), "take: index 3 is out of range for size 3");
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Panics
    /// If there is no such dimension, or it is empty and there are indices; if those are not integers;
    /// or if the meshes differ.
    #[track_caller]
    pub fn take(&self, dim: impl Dimension, indices: &Array) -> Array {
        or_panic(Indexed::across("take", self, indices, dim).and_then(Indexed::take))
    }

    /// [`take`](Array::take) with a list of indices.
    ///
    /// # Panics
    /// As [`Array::take`].
    #[track_caller]
    pub fn take_list(&self, dim: impl Dimension, indices: &[usize]) -> Array {
        let everywhere = isoshard_layout::NamedSharding::replicated(self.of().mesh());
        let list = Array::from_fn(&[indices.len()], &everywhere, |at| indices[at[0]] as u64);
        self.take(dim, &or_panic(list))
    }

    /// [`take`](Array::take) with other indices for each lane along `dim`. They have the rank of this
    /// array, and broadcast with it along the other dimensions.
    ///
    /// # Panics
    /// If the shapes do not fit, and as [`Array::take`].
    #[track_caller]
    pub fn take_along_axis(&self, dim: impl Dimension, indices: &Array) -> Array {
        or_panic(Indexed::along("take_along_axis", self, indices, dim).and_then(Indexed::take))
    }

    /// This array, with `sources` stored where [`take`](Array::take) would read. They broadcast to the
    /// shape that it would give. Of several for one element, the last in row-major order wins.
    ///
    /// # Panics
    /// If `sources` has another element type or does not broadcast, and as [`Array::take`].
    #[track_caller]
    pub fn scatter(&self, dim: impl Dimension, indices: &Array, sources: &Array) -> Array {
        or_panic(Indexed::across("scatter", self, indices, dim).and_then(|at| at.set(sources)))
    }

    /// This array, with `sources` added where [`take`](Array::take) would read. Those for one element
    /// are first summed as [`sum`](Array::sum) would sum all positions, with zeros for the others.
    /// Elements that receive nothing keep their bits.
    ///
    /// # Panics
    /// If the elements are `bool`, and as [`Array::scatter`].
    #[track_caller]
    pub fn scatter_add(&self, dim: impl Dimension, indices: &Array, sources: &Array) -> Array {
        or_panic(Indexed::across("scatter_add", self, indices, dim).and_then(|at| at.add(sources)))
    }

    /// [`scatter`](Array::scatter) to where [`take_along_axis`](Array::take_along_axis) would read.
    ///
    /// # Panics
    /// As those two.
    #[track_caller]
    pub fn scatter_along_axis(
        &self,
        dim: impl Dimension,
        indices: &Array,
        sources: &Array,
    ) -> Array {
        let at = Indexed::along("scatter_along_axis", self, indices, dim);
        or_panic(at.and_then(|at| at.set(sources)))
    }

    /// [`scatter_add`](Array::scatter_add) to where [`take_along_axis`](Array::take_along_axis) would
    /// read.
    ///
    /// # Panics
    /// As those two.
    #[track_caller]
    pub fn scatter_add_along_axis(
        &self,
        dim: impl Dimension,
        indices: &Array,
        sources: &Array,
    ) -> Array {
        let at = Indexed::along("scatter_add_along_axis", self, indices, dim);
        or_panic(at.and_then(|at| at.add(sources)))
    }

    /// The `len` elements along `dim` that start at `offset`. That is an integer of rank 0, or has the
    /// first dimensions of this array, before `dim`, to give each row its own.
    ///
    /// The offset is data, so a function that is traced once serves every offset. A slice that does not
    /// fit poisons the result, as in [`take`](Array::take).
    ///
    /// # Panics
    /// If `len` exceeds the dimension or the shapes do not fit, and as [`Array::take`].
    #[track_caller]
    pub fn slice_at(&self, dim: impl Dimension, offset: &Array, len: usize) -> Array {
        or_panic(Indexed::leading("slice_at", self, (offset, len), dim).and_then(Indexed::take))
    }

    /// This array, with `update` in place of the [slice at](Array::slice_at) `offset` that has its
    /// length. Under `jit`, an array that is not used again is changed where it lies.
    ///
    /// # Panics
    /// If the ranks differ, and as [`Array::slice_at`] and [`Array::scatter`].
    #[track_caller]
    pub fn update_slice_at(&self, dim: impl Dimension, offset: &Array, update: &Array) -> Array {
        let (name, update_slice) = ("update_slice_at", |at: Indexed| at.set(update));
        assert!(update.rank() == self.rank(), "{name}: {update} does not have the rank of {self}");
        let len = update.shape()[or_panic(self.resolve_one(name, dim))];
        or_panic(Indexed::leading(name, self, (offset, len), dim).and_then(update_slice))
    }

    /// These indices along a new last dimension of size `classes`, which has one at the index and zero
    /// elsewhere. An index out of range poisons the result, as in [`take`](Array::take).
    ///
    /// # Panics
    /// If the elements are not integers.
    #[track_caller]
    pub fn one_hot(&self, classes: usize, dtype: DType) -> Array {
        let attempt = || {
            let indices = checked("one_hot", self, classes, None)?;
            let (all, rank): (Dims, _) = ((0..=self.rank()).collect(), self.rank());
            let operands = [(&indices, &all[..rank]), (&counting(self, classes)?, &all[rank..])];
            Array::indexed("one_hot", Form::Apply(Op::Equal), &operands, rank + 1, DType::Bool)
        };
        or_panic(attempt()).convert(dtype)
    }
}

impl<'a> Indexed<'a> {
    /// `lanes` has, for each dimension of `indices`, the one of `table` that it runs along. The others
    /// take the place of `dim`.
    ///
    /// # Errors
    /// As [`Array::take_along_axis`] panics.
    pub fn new(
        name: &'static str,
        (table, dim): (&'a Array, usize),
        indices: &Array,
        lanes: &[Option<usize>],
    ) -> Result<Self, Error> {
        check_lanes(name, table, indices, lanes)?;
        let indices = checked(name, indices, table.shape()[dim], None)?;
        Indexed::unchecked(name, (table, dim), indices, lanes)
    }

    /// The slices of `len` elements from `offset`, each dimension of which runs along one of `lanes`.
    ///
    /// # Errors
    /// As [`Array::slice_at`] panics.
    pub fn slices(
        name: &'static str,
        (table, dim): (&'a Array, usize),
        (offset, len): (&Array, usize),
        lanes: &[usize],
    ) -> Result<Self, Error> {
        let (size, rank) = (table.shape()[dim], offset.rank());
        if len > size {
            refuse!(Shape, "{name}: a slice of length {len} exceeds dimension {dim} of {table}");
        }
        let lanes: Indices = lanes.iter().copied().map(Some).chain([None]).collect();
        check_lanes(name, table, offset, &lanes)?;
        let (offset, all): (_, Dims) =
            (checked(name, offset, size, Some(len))?, (0..=rank).collect());
        let operands = [(&offset, &all[..rank]), (&counting(&offset, len)?, &all[rank..])];
        let indices = Array::indexed(name, Form::Apply(Op::Add), &operands, rank + 1, DType::U64)?;
        let mut slices = Indexed::unchecked(name, (table, dim), indices, &lanes)?;
        let is_unique = slices.addressing.positions().all(|position| position == dim);
        slices.addressing.is_unique = is_unique;
        Ok(slices)
    }

    fn across(
        name: &'static str,
        table: &'a Array,
        indices: &Array,
        dim: impl Dimension,
    ) -> Result<Self, Error> {
        let lanes = Indices::from_elem(None, indices.rank());
        Indexed::new(name, (table, table.resolve_one(name, dim)?), indices, &lanes)
    }

    fn along(
        name: &'static str,
        table: &'a Array,
        indices: &Array,
        dim: impl Dimension,
    ) -> Result<Self, Error> {
        let dim = table.resolve_one(name, dim)?;
        if indices.rank() != table.rank() {
            refuse!(Shape, "{name}: the indices, {indices}, do not have the rank of {table}");
        }
        let lanes: Indices = (0..table.rank()).map(|d| (d != dim).then_some(d)).collect();
        Indexed::new(name, (table, dim), indices, &lanes)
    }

    fn leading(
        name: &'static str,
        table: &'a Array,
        (offset, len): (&Array, usize),
        dim: impl Dimension,
    ) -> Result<Self, Error> {
        let dim = table.resolve_one(name, dim)?;
        if offset.rank() > dim {
            refuse!(
                Shape,
                "{name}: the offset, {offset}, has more dimensions than precede {dim} in {table}"
            );
        }
        Indexed::slices(name, (table, dim), (offset, len), &(0..offset.rank()).collect::<Dims>())
    }

    /// [`Indexed::new`] for `u64` indices that are known to fit, and to be in range.
    pub(super) fn unchecked(
        name: &'static str,
        (table, dim): (&'a Array, usize),
        indices: Array,
        lanes: &[Option<usize>],
    ) -> Result<Self, Error> {
        let own = indices.shape().iter().zip(lanes).filter(|(_, lane)| lane.is_none());
        let own: Dims = own.map(|(&len, _)| len).collect();
        let place = |d: usize| if d < dim { d } else { d + own.len() - 1 };
        let (before, after) = (&table.shape()[..dim], &table.shape()[dim + 1..]);
        let mut shape: Dims = [before, &own, after].into_iter().flatten().copied().collect();
        let (mut places, mut next) = (Dims::new(), dim..);
        for (&len, &lane) in indices.shape().iter().zip(lanes) {
            places.push(lane.map(place).or_else(|| next.next()).expect("the range is endless"));
            if let Some(lane) = lane.filter(|&lane| table.shape()[lane] == 1) {
                shape[place(lane)] = len;
            }
        }
        if table.shape()[dim] == 0 && !shape.contains(&0) {
            refuse!(Shape, "{name}: dimension {dim} of {table} is empty, so no index is in range");
        }
        let along = |place: usize, len: usize| (len == shape[place]).then_some(place);
        let of_table = |(d, &len): (usize, &usize)| (d != dim).then(|| along(place(d), len))?;
        let addressing = Addressing {
            table: table.shape().iter().enumerate().map(of_table).collect(),
            indices: places.iter().zip(indices.shape()).map(|(&at, &len)| along(at, len)).collect(),
            shape,
            dim,
            is_unique: false,
        };
        Ok(Indexed { name, table, indices, addressing })
    }

    /// The elements.
    ///
    /// # Errors
    /// If they would not fit their mesh.
    pub fn take(self) -> Result<Array, Error> {
        self.addressing.take(self.table, &self.indices)
    }

    /// The table, with `sources` in place of the elements.
    ///
    /// # Errors
    /// As [`Array::scatter`] panics.
    pub fn set(self, sources: &Array) -> Result<Array, Error> {
        self.addressing.scatter([self.table, &self.indices, &self.spread(sources)?])
    }

    /// The table, with `sources` added to the elements.
    ///
    /// # Errors
    /// As [`Array::scatter_add`] panics.
    #[expect(clippy::should_implement_trait, reason = "it can fail")]
    pub fn add(self, sources: &Array) -> Result<Array, Error> {
        Domain::Numbers.common_type(self.name, [self.table])?;
        self.addressing.scatter_add([self.table, &self.indices, &self.spread(sources)?])
    }

    /// `sources`, broadcast to the shape of the elements.
    fn spread(&self, sources: &Array) -> Result<Array, Error> {
        let Indexed { name, table, indices, addressing: Addressing { shape, .. } } = self;
        common_mesh(name, &[*table, indices, sources].map(|array| array.of().clone()))?;
        if sources.dtype() != table.dtype() {
            refuse!(
                DType,
                "{name}: the sources, {sources}, do not have the element type of {table}"
            );
        }
        if !sources.broadcasts_to(shape) {
            refuse!(Shape, "{name}: the sources, {sources}, do not broadcast to {shape:?}");
        }
        Ok(if sources.shape() == &shape[..] {
            sources.clone()
        } else {
            sources.broadcast_to(shape)
        })
    }
}

/// Fails unless `indices` meet `table` on one mesh, and broadcast with it along their `lanes`.
fn check_lanes(
    name: &str,
    table: &Array,
    indices: &Array,
    lanes: &[Option<usize>],
) -> Result<(), Error> {
    common_mesh(name, &[table.of().clone(), indices.of().clone()])?;
    for (dim, (&len, &lane)) in indices.shape().iter().zip(lanes).enumerate() {
        if let Some(lane) =
            lane.filter(|&lane| len != 1 && ![1, len].contains(&table.shape()[lane]))
        {
            return Err(size_mismatch((table, lane), (indices, dim)).about(name));
        }
    }
    Ok(())
}

/// `indices` as `u64`, poisoned unless all are within `size`.
pub(super) fn checked(
    operation: &'static str,
    indices: &Array,
    size: usize,
    slice: Option<usize>,
) -> Result<Array, Error> {
    if !indices.dtype().is_integer() {
        refuse!(DType, "{operation}: indices must be integers, not {indices}");
    }
    Limit { operation, size, slice, is_signed: indices.dtype().is_signed() }.apply(indices)
}

/// `0..len` as `u64`, on each device of `beside`.
fn counting(beside: &Array, len: usize) -> Result<Array, Error> {
    Ok(beside.counting(len)?.convert(DType::U64))
}
