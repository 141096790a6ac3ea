//! Operations in index form, which is all that the planner knows of them.
//!
//! An operation ranges over a *space* of indices. The result has the first `rank` of them, in order;
//! the others are reduced, with the last innermost. Each dimension of an operand runs along one
//! index. So `ij,jk->ik` has the space `[I, K, J]`, rank 2, and operands along `[0, 2]` and `[2, 1]`.

use std::fmt;

use isoshard_kernels::{BinaryOp, Dims, ReduceOp, UnaryOp};
use isoshard_layout::NamedSharding;
use smallvec::SmallVec;

use crate::dtype::Literal;
use crate::{DType, Key};

/// All that is known of an array without its values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ArrayType {
    pub(crate) dtype: DType,
    pub(crate) shape: Dims,
    pub(crate) sharding: NamedSharding,
}

impl fmt::Display for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} {}", self.dtype, self.shape, self.sharding)
    }
}

/// The index that each dimension runs along, or `None` for one of size 1 that is broadcast.
pub(crate) type Indices = SmallVec<[Option<usize>; 4]>;

/// The indices of an array whose dimensions are the first `rank` of the space.
pub(crate) fn in_order(rank: usize) -> Indices {
    (0..rank).map(Some).collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub(crate) of: ArrayType,
    pub(crate) indices: Indices,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operation {
    pub(crate) primitive: Primitive,
    pub(crate) operands: SmallVec<[Operand; 2]>,
    pub(crate) space: Dims,
    pub(crate) rank: usize,
    pub(crate) dtype: DType,
    /// The result's sharding, where the caller chooses it.
    pub(crate) sharding: Option<NamedSharding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Primitive {
    /// Each element of the result comes from one element of each operand.
    Map(Map),
    /// Each comes from a tree over the reduced indices.
    Fold(Fold),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Map {
    /// The operand's elements as they are: resharded, transposed, or its diagonal.
    Copy,
    Cast,
    Unary(UnaryOp),
    Binary(BinaryOp),
    Fill(Literal),
    RandomBits(Key),
    Uniform(Key, [Literal; 2]),
    Normal(Key),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fold {
    Dot,
    Reduce(ReduceOp),
}

impl Map {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Map::Copy => "copy",
            Map::Cast => "cast",
            Map::Unary(op) => op.name(),
            Map::Binary(op) => op.name(),
            Map::Fill(_) => "full",
            Map::RandomBits(_) => "random_bits",
            Map::Uniform(..) => "uniform",
            Map::Normal(_) => "normal",
        }
    }
}

impl Fold {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Fold::Dot => "dot",
            Fold::Reduce(op) => op.name(),
        }
    }

    /// The operation at the tree's inner nodes.
    pub(crate) fn merge(self) -> ReduceOp {
        match self {
            Fold::Dot => ReduceOp::Sum,
            Fold::Reduce(op) => op,
        }
    }

    /// The terms in a leaf along `index`, in a space of `indices` indices.
    pub(crate) fn leaf(self, index: usize, indices: usize) -> usize {
        if self == Fold::Dot && index + 1 == indices { isoshard_kernels::tree::LEAF } else { 1 }
    }
}

impl Operation {
    pub(crate) fn name(&self) -> &'static str {
        match self.primitive {
            Primitive::Map(Map::Copy) if self.sharding.is_some() => "device_put",
            Primitive::Map(Map::Copy) if self.rank < self.operands[0].indices.len() => "diagonal",
            Primitive::Map(Map::Copy) => "transpose",
            Primitive::Map(map) => map.name(),
            Primitive::Fold(fold) => fold.name(),
        }
    }
}
