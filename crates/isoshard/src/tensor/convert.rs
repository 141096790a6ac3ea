//! Conversions between [`Tensor`] and [`Array`]. They check, and never move data.

use std::borrow::Borrow;

use super::Tensor;
use super::operand::Operand;
use crate::layout::NamedSharding;
use crate::shape::info::AxisInfo;
use crate::shape::{Covers, Distinct, Unsharded, WellSharded};
use crate::{Array, DType, Element, Error, ErrorKind, Mesh};

impl<S, T> Tensor<S, T> {
    /// The array underneath. Its dimensions are the axes of `S`, in order.
    pub fn as_array(&self) -> &Array {
        &self.array
    }

    /// The array underneath, by value.
    pub fn into_array(self) -> Array {
        self.array
    }
}

impl<S: Distinct, T: Element> Tensor<S, T> {
    /// Gives a type to an array that is sharded as `S` says, with the bindings of `mesh`.
    ///
    /// If `S` is unsharded, [`try_from`](TryFrom::try_from) needs no mesh.
    ///
    /// ```
    /// # use isoshard::{Array, DType, layout::NamedSharding, prelude::*};
    /// # axes!(Batch, Embed);
    /// # mesh_axes!(X);
    /// let mesh = Mesh::new(X.of(4))?;
    /// let rows = NamedSharding::parse(mesh.untyped(), "X,None")?;
    /// let array = Array::zeros(&[8, 16], DType::F32, &rows)?;
    /// let x = Tensor::<(Sharded<Batch, X>, Embed)>::from_array(array, &mesh)?;
    /// assert_eq!(x.to_string(), "[Batch@X: 8, Embed: 16]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the array has another element type, rank or sharding, or is on another mesh.
    pub fn from_array<M: Covers<S>>(array: Array, mesh: &Mesh<M>) -> Result<Self, Error>
    where
        Tensor<S>: WellSharded,
    {
        check_type(&array, S::INFO, T::DTYPE)?;
        let expected = mesh.sharding::<S>();
        let with_remedy =
            |fault: Error| Error::new(fault.kind(), format!("{fault}; `device_put` it first"));
        check_splits(&array, S::INFO, &expected).map_err(with_remedy)?;
        if !array.sharding().is_unplaced() && array.sharding().mesh() != mesh.untyped() {
            let found = Operand::new(S::INFO, &array);
            return Err(Error::new(
                ErrorKind::Layout,
                format!("{found:#} is not on the mesh {mesh}"),
            ));
        }
        Ok(Self::unchecked(array))
    }

    /// Assembles a tensor from one shard for each position of `mesh`, in row-major order.
    ///
    /// ```
    /// # use isoshard::{Array, prelude::*};
    /// # axes!(Batch);
    /// # mesh_axes!(X);
    /// let first = Array::from_slice(&[2], &[1.0_f32, 2.0], None)?;
    /// let second = Array::from_slice(&[1], &[3.0_f32], None)?;
    /// let x = Tensor::<Sharded<Batch, X>>::from_shards(&[first, second], &Mesh::new(X.of(2))?)?;
    /// assert_eq!(x.to_vec()?, [1.0, 2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Where [`Array::from_shards`] fails, and if the shards have another element type or rank.
    pub fn from_shards<M: Covers<S>>(
        shards: &[impl Borrow<Array>],
        mesh: &Mesh<M>,
    ) -> Result<Self, Error>
    where
        Tensor<S>: WellSharded,
    {
        shards.iter().try_for_each(|shard| check_type(shard.borrow(), S::INFO, T::DTYPE))?;
        Array::from_shards(shards, &mesh.sharding::<S>()).map(Self::unchecked)
    }
}

/// Gives a type to an array that is not split. It fails if the array is, or has another element
/// type or rank.
impl<S: Distinct + Unsharded, T: Element> TryFrom<Array> for Tensor<S, T> {
    type Error = Error;

    fn try_from(array: Array) -> Result<Self, Error> {
        check_type(&array, S::INFO, T::DTYPE)?;
        check_splits(&array, S::INFO, &NamedSharding::unplaced())?;
        Ok(Self::unchecked(array))
    }
}

impl<S, T> From<Tensor<S, T>> for Array {
    fn from(tensor: Tensor<S, T>) -> Array {
        tensor.array
    }
}

/// Checks that `array` has the element type `dtype` and a dimension for each of `axes`.
pub(crate) fn check_type(array: &Array, axes: &[AxisInfo], dtype: DType) -> Result<(), Error> {
    if array.dtype() != dtype {
        let message = format!("expected elements of type {dtype}, found {}", array.dtype());
        return Err(Error::new(ErrorKind::DType, message));
    }
    if array.shape().len() != axes.len() {
        let names = axes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let message = format!("expected the axes [{names}], found the shape {:?}", array.shape());
        return Err(Error::new(ErrorKind::Shape, message));
    }
    Ok(())
}

/// Checks that each dimension of `array` is split over the mesh axes that `expected` gives it.
pub(crate) fn check_splits(
    array: &Array,
    axes: &[AxisInfo],
    expected: &NamedSharding,
) -> Result<(), Error> {
    for (dimension, axis) in axes.iter().enumerate() {
        let expected = expected.spec().axes(dimension);
        let found = array.sharding().spec().axes(dimension);
        if found != expected {
            let message = format!("expected `{axis}` split over {expected:?}, found {found:?}");
            return Err(Error::new(ErrorKind::Layout, message));
        }
    }
    Ok(())
}
