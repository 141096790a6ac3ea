//! Plans: what each device computes for one operation, and what it is sent.
//!
//! A plan is a short list of distributed [`Value`]s, each made from earlier ones. In a `Compute`,
//! every device works on its own blocks alone; only a `Move` crosses devices. The list does not grow
//! with the mesh, and a `Move` yields its transfers on demand, so plans are cheap to cost.

mod builder;
mod cache;
mod cost;
mod fold;
mod split;

use std::ops::Range;
use std::sync::Arc;

use isoshard_layout::Placement;
use smallvec::SmallVec;

use self::builder::Builder;
pub(crate) use self::cache::cached;
use self::fold::CutLeaf;
use self::split::Split;
use crate::dtype::Literal;
use crate::error::refuse;
use crate::operation::{ArrayType, Fold, Indices, Map, Operation, Primitive};
use crate::{DType, Error};

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) operation: Operation,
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
    Result,
}

#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) kernel: Kernel,
    pub(crate) inputs: SmallVec<[(ValueId, Indices); 2]>,
}

#[derive(Clone, Debug)]
pub(crate) enum Kernel {
    Map(Map),
    /// Reduces all indices past those of the value.
    Fold(Fold),
    /// Like `Fold`, but over spans of the first reduced index, one for each index of the value's
    /// extra, leading dimension. A span that starts before the device's terms do is continued from
    /// whichever of the `carries` the device holds.
    Partial {
        fold: Fold,
        spans: Arc<[Range<usize>]>,
        carries: Vec<ValueId>,
    },
    /// Finishes the tree from nodes, as `tree::merges` says.
    Merge {
        fold: Fold,
        merges: Arc<[u8]>,
    },
}

impl Plan {
    /// The cheapest plan for `operation`, whose sizes the caller has checked. With `forbid_gathers`,
    /// it is the cheapest that gathers nothing, if there is one.
    fn new(operation: &Operation, forbid_gathers: bool) -> Result<Plan, Error> {
        let target = Split::of_result(operation)?;
        let output = ArrayType {
            dtype: operation.dtype,
            shape: operation.space[..operation.rank].into(),
            sharding: operation.sharding.clone().unwrap_or_else(|| target.sharding(operation.rank)),
        };
        let start = Builder::new(operation, &output)?;
        Ok(match operation.primitive {
            _ if operation.space.contains(&0) => start.constant(Map::Fill(Literal::ZERO)),
            Primitive::Map(map) if operation.operands.is_empty() => start.constant(map),
            Primitive::Map(map) => start.map(map, &target),
            Primitive::Fold(fold) => {
                let plans = Split::candidates(operation, &target).into_iter().filter_map(|split| {
                    let cuts = CutLeaf::choices(fold, operation, &split).into_iter();
                    let plans =
                        cuts.map(|cut| start.fresh().fold(fold, split.clone(), cut, &target));
                    plans.min_by_key(Plan::bytes_moved)
                });
                let rank = |plan: &Plan| (forbid_gathers && plan.gathered().is_some(), plan.cost());
                plans.min_by_key(rank).expect("there is a candidate")
            }
        })
    }

    /// Fails if the plan gathers an operand though that is forbidden.
    pub(crate) fn check_gathers(&self, forbid_gathers: bool) -> Result<(), Error> {
        let Some(gathered) = self.gathered().filter(|_| forbid_gathers) else { return Ok(()) };
        let operands: Vec<_> = self.operation.operands.iter().map(|o| o.of.to_string()).collect();
        refuse!(
            Gather,
            "{} of {} would gather operand {gathered}, and gathers are forbidden; \
             reshard it first, so that dimensions that meet are split alike \
             and no mesh axis splits two of them",
            self.operation.name(),
            operands.join(" and "),
        )
    }

    pub(crate) fn result(&self) -> ValueId {
        self.values.len() - 1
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
    fn gathered(&self) -> Option<usize> {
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
