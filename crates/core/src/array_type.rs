//! What is known of an array without its values.

use std::fmt;

use isoshard_kernels::Dims;
use isoshard_layout::{Mesh, NamedSharding, PartitionSpec, Placement};

use crate::error::refuse;
use crate::{DType, Error};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ArrayType {
    pub(crate) dtype: DType,
    pub(crate) shape: Dims,
    pub(crate) sharding: NamedSharding,
}

impl ArrayType {
    pub(crate) fn new(
        dtype: DType,
        shape: &[usize],
        sharding: Option<&NamedSharding>,
    ) -> Result<Self, Error> {
        let sharding = sharding.cloned().unwrap_or_else(NamedSharding::unplaced);
        sharding.check(shape)?;
        Ok(ArrayType { dtype, shape: shape.into(), sharding })
    }

    /// The type on `mesh` whose dimensions have these sizes and mesh axes. A mesh axis that an
    /// earlier dimension has taken is left out, with those that follow it.
    pub(crate) fn from_dims<'a>(
        dtype: DType,
        mesh: &Mesh,
        dims: impl IntoIterator<Item = (usize, &'a [String])>,
    ) -> Result<Self, Error> {
        let (mut shape, mut spec) = (Dims::new(), Vec::<&[String]>::new());
        for (len, axes) in dims {
            let is_free = |axis: &&String| !spec.iter().any(|taken| taken.contains(axis));
            spec.push(&axes[..axes.iter().take_while(is_free).count()]);
            shape.push(len);
        }
        ArrayType::new(dtype, &shape, Some(&NamedSharding::new(mesh, PartitionSpec::new(spec))?))
    }

    /// The size and the mesh axes of each dimension.
    pub(crate) fn dims(&self) -> impl Iterator<Item = (usize, &[String])> + Clone {
        self.shape.iter().enumerate().map(|(dim, &len)| (len, self.sharding.spec().axes(dim)))
    }

    /// Of all its elements, each counted once.
    pub(crate) fn bytes(&self) -> u128 {
        self.shape.iter().map(|&len| len as u128).product::<u128>() * self.dtype.size() as u128
    }

    pub(crate) fn placement(&self) -> Placement {
        Placement::of(&self.sharding, &self.shape).expect("a type's sharding fits its shape")
    }

    pub(crate) fn mesh(&self) -> &Mesh {
        self.sharding.mesh()
    }
}

impl fmt::Display for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} {}", self.dtype, self.shape, self.sharding)
    }
}

/// The mesh on which the operation `name` meets its `operands`. Unplaced ones adopt that of the others.
pub(crate) fn common_mesh<'a>(name: &str, operands: &'a [ArrayType]) -> Result<&'a Mesh, Error> {
    let mut placed = operands.iter().filter(|of| !of.sharding.is_unplaced()).map(ArrayType::mesh);
    let mesh = placed.next().unwrap_or(operands[0].mesh());
    if let Some(other) = placed.find(|other| *other != mesh) {
        refuse!(
            Layout,
            "{name}: the operands lie on different meshes, {mesh} and {other}; \
             move one to the other's with device_put"
        );
    }
    Ok(mesh)
}
