//! Plans: what each device computes for one operation, and what it is sent.
//!
//! A plan is a short list of distributed [`Value`]s, each made from earlier ones. In a `Compute`,
//! every device works on its own blocks alone; only a `Move` crosses devices. The list does not grow
//! with the mesh, and a `Move` yields its transfers on demand, so plans are cheap to cost.

mod boxes;
mod builder;
mod cost;
mod fold;
mod grid;
mod indexed;
mod lookup;
mod order;
mod rearrange;
mod reshape;
mod split;
mod windows;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use isoshard_gpu::Function;
use isoshard_kernels::Dims;
use isoshard_kernels::expression::{Compiled, Expression};
use isoshard_layout::Placement;
use smallvec::SmallVec;

pub(crate) use self::grid::prime_factors;
pub(crate) use self::lookup::{Rows, taken_type};
pub(crate) use self::order::{Along, Direction, Ordered};
pub(crate) use self::rearrange::Transport;
pub(crate) use self::reshape::{flattened, reshaped, spans};
pub(crate) use self::split::result_sharding;
use crate::DType;
use crate::array_type::ArrayType;
use crate::primitive::operation::{Fold, Indices};
use crate::primitive::windows::Windows;

/// The making of one result.
#[derive(Debug)]
pub(crate) struct Plan {
    /// The size of each index, for an operation in index form.
    pub(crate) space: Dims,
    pub(crate) output: ArrayType,
    /// The operands first, and the result last.
    pub(crate) values: Vec<Value>,
}

/// An array inside a plan.
#[derive(Debug)]
pub(crate) struct Value {
    pub(crate) dtype: DType,
    pub(crate) placement: Arc<Placement>,
    pub(crate) origin: Origin,
}

/// The place of a value in its plan.
pub(crate) type ValueId = usize;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a plan has few values, and is made once")]
pub(crate) enum Origin {
    Operand,
    /// The elements of another value, placed anew.
    Move(ValueId, Cargo),
    Compute(Step),
}

/// Why elements move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cargo {
    /// The caller asked for it, or the operand was unplaced.
    Placed(usize),
    /// An operand is not where the work is.
    Gathered(usize),
    /// The few terms of an operand that complete leaves cut by a shard's edge.
    LeafTerms(usize),
    /// The running sums of such leaves.
    LeafSums,
    Nodes,
    /// Anything else that is no gather, in the words of `explain`.
    Other(&'static str),
    Result,
}

#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) kernel: Kernel,
    pub(crate) inputs: Inputs,
    /// The function of the inputs that is stored, or whose values are reduced.
    pub(crate) formula: Option<Arc<Formula>>,
}

/// Values, each with the indices that its dimensions run along.
pub(crate) type Inputs = SmallVec<[(ValueId, Indices); 2]>;

/// An elementwise function, and its forms for the CPU and for GPUs.
#[derive(Debug)]
pub(crate) struct Formula {
    pub(crate) name: &'static str,
    pub(crate) expression: Expression,
    pub(crate) compiled: Compiled,
    printed: OnceLock<Arc<Function>>,
}

impl Formula {
    pub(crate) fn new(name: &'static str, expression: Expression) -> Arc<Self> {
        Arc::new(Formula {
            name,
            compiled: Compiled::new(&expression),
            expression,
            printed: OnceLock::new(),
        })
    }

    pub(crate) fn printed(&self) -> Arc<Function> {
        Arc::clone(self.printed.get_or_init(|| Function::new(&self.expression).into()))
    }

    /// Roughly how long it takes for an element, in elements streamed.
    pub(crate) fn work(&self) -> usize {
        self.expression.terms().len().div_ceil(4)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Kernel {
    /// Stores the formula, or else copies the input.
    Map,
    /// Gives the elements of the inputs other indices.
    Transport(Transport),
    /// Its input comes with halos.
    Windows(Arc<Windows>),
    /// A step of a lookup or a scatter.
    Rows(Rows),
    /// A step of a running sum or a sort.
    Ordered(Ordered),
    /// Reduces all indices past those of the value.
    Fold(Fold),
    /// Like `Fold`, but over spans of the first reduced index, one for each index of the value's
    /// extra, leading dimension. A span that starts before the device's terms do is continued from
    /// whichever of the `carries` the device holds.
    Partial { fold: Fold, spans: Arc<[Range<usize>]>, carries: Vec<ValueId> },
    /// Finishes the tree from nodes, as `tree::merges` says.
    Merge { fold: Fold, merges: Arc<[u8]> },
}

impl Kernel {
    /// Whether it runs on the host even for a GPU, which has no kernel for it.
    pub(crate) fn needs_the_host(&self) -> bool {
        matches!(self, Kernel::Windows(_) | Kernel::Ordered(_))
    }
}

impl Plan {
    pub(crate) fn result(&self) -> ValueId {
        self.values.len() - 1
    }

    /// The operands whose buffers the result could be computed in: the last step reads each of their
    /// elements only for the one that takes its place.
    pub(crate) fn overwritable(&self) -> impl Iterator<Item = usize> {
        let inputs = match &self.values[self.result()].origin {
            Origin::Compute(Step { kernel: Kernel::Map, inputs, formula: Some(_) }) => &inputs[..],
            Origin::Compute(Step { kernel: Kernel::Rows(rows), inputs, .. }) if rows.updates() => {
                &inputs[..1]
            }
            _ => &[],
        };
        let is_alike = |(id, indices): &&(ValueId, Indices)| {
            let Value { dtype, origin, .. } = &self.values[*id];
            matches!(origin, Origin::Operand)
                && dtype.size() == self.output.dtype.size()
                && indices.iter().copied().eq((0..self.output.shape.len()).map(Some))
        };
        inputs.iter().filter(is_alike).map(|(id, _)| *id)
    }

    /// Each move, as its cargo, its source and its target.
    pub(crate) fn moves(&self) -> impl Iterator<Item = (Cargo, &Value, &Value)> {
        self.values.iter().filter_map(|value| match value.origin {
            Origin::Move(from, cargo) => Some((cargo, &self.values[from], value)),
            _ => None,
        })
    }

    pub(crate) fn bytes_moved(&self) -> u64 {
        self.moves().map(|(_, from, to)| from.bytes_to(to)).fold(0, u64::saturating_add)
    }

    /// The first operand that is gathered without the caller asking.
    pub(crate) fn gathered(&self) -> Option<usize> {
        self.moves().find_map(|(cargo, ..)| match cargo {
            Cargo::Gathered(operand) => Some(operand),
            _ => None,
        })
    }
}

impl Value {
    /// The bytes that cross devices when this value moves to `target`.
    pub(crate) fn bytes_to(&self, target: &Value) -> u64 {
        self.placement.elements_moved(&target.placement).saturating_mul(self.dtype.size() as u64)
    }
}
