//! What a task can ask of a GPU. Each has the bits of the CPU's kernel that it names.

use std::sync::Arc;

use isoshard_kernels::factor::{Order, Triangle};
#[cfg(doc)]
use isoshard_kernels::{self as kernels, expression, factor, index};
use isoshard_kernels::{DType, Dims, ReduceOp};
use isoshard_runtime::gpu::Operand;

use crate::Function;

/// A kernel, with all its arguments but the one that it writes.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are the arguments of the kernel that each names")]
pub enum Operation {
    /// [`kernels::copy`].
    Copy(Operand),
    /// [`kernels::fill`], with the element whose bits are the low ones of this.
    Fill(u64),
    /// [`kernels::reverse`].
    Reverse(Operand, Dims),
    /// [`expression::evaluate`]. An input may be the output itself.
    Evaluate(Terms),
    /// [`expression::reduce_any`].
    Reduce { op: ReduceOp, dtype: DType, x: Operand },
    /// [`expression::evaluate_reduced`], over so many terms.
    ReduceTerms { op: ReduceOp, terms: Terms, len: usize },
    /// [`expression::merge_any`].
    Merge { op: ReduceOp, dtype: DType, nodes: Vec<Operand>, merges: Arc<[u8]> },
    /// [`kernels::dot`] or [`kernels::dot_widening`]. A carry has its number of terms.
    Dot { factors: [Factor; 2], carry: Option<(Operand, usize)> },
    /// [`factor::eliminate`].
    Eliminate { a: Operand, b: Operand, order: Order, only: Option<Triangle> },
    /// [`index::take`]. If it `clears`, elements of other rows become zero.
    Take { table: Operand, first: usize, indices: Operand, clears: bool },
    /// [`index::scatter`], or if it `adds` elements of some type, [`index::scatter_add`].
    Scatter { indices: Operand, sources: Operand, axis: usize, first: usize, adds: Option<DType> },
    /// [`index::add_nodes`].
    AddNodes { dtype: DType, nodes: Operand, merges: Arc<[u8]> },
}

/// The values of a function over a space.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The function.
    pub function: Arc<Function>,
    /// Each has the shape of the space.
    pub inputs: Vec<Operand>,
    /// Where its indices start.
    pub corner: Dims,
}

/// An operand of a product.
#[derive(Clone, Debug)]
pub struct Factor {
    /// What it is stored as.
    pub dtype: DType,
    /// They follow each other along the last axis.
    pub slabs: Vec<Operand>,
}
