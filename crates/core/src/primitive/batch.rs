//! The dimension that `vmap` hides.

use isoshard_layout::{Mesh, NamedSharding};

use crate::array_type::{ArrayType, common_mesh};
use crate::{Array, Error};

/// The size of a mapped dimension, and how it is split.
#[derive(Debug)]
pub(crate) struct Batch {
    pub(crate) size: usize,
    mesh: Mesh,
    axes: Vec<String>,
}

impl Batch {
    /// The batch that is dimension `dim` of `of`.
    pub(crate) fn along(of: &ArrayType, dim: usize) -> Self {
        let axes = of.sharding.spec().axes(dim).to_vec();
        Batch { size: of.shape[dim], mesh: of.mesh().clone(), axes }
    }

    /// The type of a batch of `example`s. Their own dimensions have the first claim to a mesh axis.
    pub(crate) fn type_of(&self, example: &ArrayType) -> Result<ArrayType, Error> {
        let mesh = if example.sharding.is_unplaced() { &self.mesh } else { example.mesh() };
        let is_free = |axis: &&String| {
            *mesh == self.mesh && !example.dims().any(|(_, taken)| taken.contains(axis))
        };
        let axes = &self.axes[..self.axes.iter().take_while(is_free).count()];
        let dims = [(self.size, axes)].into_iter().chain(example.dims());
        ArrayType::from_dims(example.dtype, mesh, dims)
    }

    /// Whether a batch of `example`s keeps all its mesh axes.
    pub(crate) fn stays_split(&self, example: &ArrayType) -> bool {
        self.axes.is_empty()
            || self.type_of(example).is_ok_and(|of| of.sharding.spec().axes(0) == self.axes)
    }

    /// The sharding of a batch of `example`s.
    pub(crate) fn sharding(&self, example: &ArrayType) -> Result<NamedSharding, Error> {
        Ok(self.type_of(example)?.sharding)
    }

    /// All `operands` on one mesh, with the batch's dimension and the `shared` ones after it split in
    /// one way.
    pub(crate) fn alike(
        &self,
        operands: &[Array],
        is_mapped: &[bool],
        shared: usize,
    ) -> Result<Vec<Array>, Error> {
        let operands = self.all_mapped(operands, is_mapped)?;
        let types: Vec<_> = operands.iter().map(|operand| operand.of().clone()).collect();
        let mesh = common_mesh("vmap", &types)?;
        // Each has as many of the batch's mesh axes as its own dimensions leave it.
        let least = types.iter().min_by_key(|of| of.sharding.spec().axes(0).len());
        let leading: Vec<_> = least.expect("there is an operand").dims().take(1 + shared).collect();
        let place = |operand: &Array| {
            let mut dims: Vec<_> = operand.of().dims().collect();
            dims[..=shared].copy_from_slice(&leading);
            operand.placed(&ArrayType::from_dims(operand.dtype(), mesh, dims)?.sharding)
        };
        operands.iter().map(place).collect()
    }

    /// Each of `operands`, [mapped](Batch::mapped).
    pub(crate) fn all_mapped(
        &self,
        operands: &[Array],
        is_mapped: &[bool],
    ) -> Result<Vec<Array>, Error> {
        operands.iter().zip(is_mapped).map(|(x, &is_mapped)| self.mapped(x, is_mapped)).collect()
    }

    /// `operand` with the batch's dimension: as it is if it `is_mapped`, and else repeated.
    pub(crate) fn mapped(&self, operand: &Array, is_mapped: bool) -> Result<Array, Error> {
        if is_mapped {
            return Ok(operand.clone());
        }
        operand.spread_as((1..=operand.rank()).map(Some).collect(), &self.type_of(operand.of())?)
    }
}
