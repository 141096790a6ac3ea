//! Operations in index form: elementwise functions, reductions and products.
//!
//! An operation ranges over a *space* of indices. The result has the first `rank` of them, in order;
//! the others are reduced, with the last innermost. Each dimension of an operand runs along one
//! index. So `ij,jk->ik` has the space `[I, K, J]`, rank 2, and operands along `[0, 2]` and `[2, 1]`.

use std::sync::Arc;

use isoshard_kernels::expression::{Expression, Op, Term};
use isoshard_kernels::{Dims, ReduceOp};
use isoshard_layout::NamedSharding;
use smallvec::{SmallVec, smallvec};

use crate::DType;
use crate::array_type::ArrayType;
use crate::dtype::Literal;

/// The index that each dimension runs along, or `None` for one of size 1 that is broadcast.
pub(crate) type Indices = SmallVec<[Option<usize>; 4]>;

/// The indices of an array whose dimensions are the first `rank` of the space.
pub(crate) fn in_order(rank: usize) -> Indices {
    (0..rank).map(Some).collect()
}

/// The indices of the tree nodes for results of `rank` dimensions. They are stacked along a first
/// dimension, which runs along the reduced index.
pub(crate) fn of_nodes(rank: usize) -> Indices {
    [rank].into_iter().chain(0..rank).map(Some).collect()
}

/// The indices of an operand once a batch's index leads the space. It runs along that if it `is_mapped`.
pub(super) fn in_batch(indices: &Indices, is_mapped: bool) -> Indices {
    let own = indices.iter().map(|index| index.map(|index| index + 1));
    is_mapped.then_some(Some(0)).into_iter().chain(own).collect()
}

/// The first dimension that runs along `index`.
pub(crate) fn dim_along(indices: &Indices, index: usize) -> Option<usize> {
    indices.iter().position(|along| *along == Some(index))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operation {
    pub(crate) form: Form,
    /// For each operand.
    pub(crate) indices: SmallVec<[Indices; 2]>,
    pub(crate) space: Dims,
    pub(crate) rank: usize,
    pub(crate) dtype: DType,
    /// The result's sharding, where the caller chooses it.
    pub(crate) sharding: Option<NamedSharding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
pub(crate) enum Form {
    /// The operand's elements as they are: transposed, broadcast, or its diagonal.
    Copy,
    Apply(Op),
    Fill(Literal),
    /// This index, as an `i64`.
    Iota(usize),
    /// A tree over the reduced indices. The optimiser may give a product in `f32` operands of 16 bits.
    Fold(Fold),
    /// A chain of the elementwise forms, and perhaps its reduction. Only the optimiser makes one,
    /// after all transforms.
    Fused(Arc<Expression>, Option<ReduceOp>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fold {
    Dot,
    Reduce(ReduceOp),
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
    /// The operation that gives `result` from so many `operands` of the same shape.
    pub(crate) fn onto(form: Form, operands: usize, result: &ArrayType) -> Self {
        let ArrayType { dtype, shape: space, sharding } = result.clone();
        let (rank, sharding) = (space.len(), Some(sharding));
        Operation {
            form,
            indices: smallvec![in_order(rank); operands],
            space,
            rank,
            dtype,
            sharding,
        }
    }

    /// How it reduces, if it does.
    pub(crate) fn fold(&self) -> Option<Fold> {
        match self.form {
            Form::Fold(fold) => Some(fold),
            Form::Fused(_, op) => op.map(Fold::Reduce),
            _ => None,
        }
    }

    /// Whether it is a copy of an operand that runs along some index twice.
    pub(crate) fn takes_diagonal(&self) -> bool {
        self.form == Form::Copy && self.indices[0].iter().flatten().count() > self.rank
    }

    /// Whether it is a copy that neither adds nor drops a dimension. Their order may stay the same.
    pub(crate) fn only_permutes(&self) -> bool {
        self.form == Form::Copy
            && self.indices[0].len() == self.rank
            && !self.indices[0].contains(&None)
    }

    /// What it computes at each index of the space, unless that is a product or just an operand.
    pub(crate) fn expression(&self, operands: &[ArrayType]) -> Option<Expression> {
        let mut expression = Expression::default();
        match &self.form {
            Form::Copy | Form::Fold(_) => return None,
            Form::Fused(fused, _) => return Some(Expression::clone(fused)),
            Form::Fill(value) => expression.push(self.dtype, Term::Constant(value.bits())),
            &Form::Iota(index) => expression.push(self.dtype, Term::Index(index)),
            &Form::Apply(op) => {
                let input =
                    |(number, of): (_, &ArrayType)| expression.push(of.dtype, Term::Input(number));
                let inputs: Dims = operands.iter().enumerate().map(input).collect();
                expression.apply(self.dtype, op, &inputs)
            }
        };
        Some(expression)
    }
}

impl From<&Operation> for &'static str {
    fn from(operation: &Operation) -> Self {
        match operation.form {
            Form::Apply(op) => op.name(),
            Form::Fold(fold) => fold.name(),
            ref form => form.into(),
        }
    }
}

impl strum::VariantNames for Operation {
    const VARIANTS: &[&str] = Form::VARIANTS;
}
