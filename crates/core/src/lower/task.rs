//! Single tasks: the parts that each declares, and the kernel that its body calls.

use std::sync::Arc;

use isoshard_gpu::{Factor, Operation, Terms};
use isoshard_kernels::expression::{self, Input, Output};
use isoshard_kernels::{self as kernels, Carry, Dims, Isa, ReduceOp, Slabs, View};
use isoshard_layout::Region;
use isoshard_runtime::gpu::Operand;
use isoshard_runtime::{Access, Part, Read, Weight, Write};
use smallvec::SmallVec;

use super::argument::Argument;
use super::tiles;
use crate::dtype::with_type;
use crate::plan::Formula;
use crate::primitive::operation::Indices;
use crate::{DType, Number, Runtime};

/// The kernel that a task calls, with all but its arrays.
#[derive(Clone)]
pub(super) enum KernelCall {
    Copy,
    /// With the argument that the result replaces, if it is computed in place.
    Evaluate(Arc<Formula>, Option<usize>),
    /// With the number of terms that a third argument carries, and the types of the first two.
    Dot(usize, [DType; 2]),
    Reduce(ReduceOp, Option<Arc<Formula>>),
    Merge(ReduceOp, Arc<[u8]>),
}

impl KernelCall {
    /// What traces and learned costs know its tasks by.
    fn name(&self) -> &'static str {
        match self {
            KernelCall::Copy => "copy",
            KernelCall::Evaluate(formula, _) | KernelCall::Reduce(_, Some(formula)) => formula.name,
            KernelCall::Dot(..) => "dot",
            KernelCall::Reduce(op, None) => op.name(),
            KernelCall::Merge(..) => "merge",
        }
    }

    pub(super) fn is_dot(&self) -> bool {
        matches!(self, KernelCall::Dot(..))
    }
}

/// A call over a box of the index space.
pub(super) struct Task {
    pub(super) call: KernelCall,
    pub(super) dtype: DType,
    pub(super) space: Region,
}

/// How one of a task's reads lies in its space.
struct Slab {
    argument: usize,
    indices: Indices,
    shape: Dims,
}

impl Task {
    pub(super) fn spawn(
        self,
        runtime: &Runtime,
        arguments: &[Argument],
        out: Part,
        weight: Weight,
    ) {
        let (mut reads, mut slabs) = (SmallVec::<[Part; 2]>::new(), SmallVec::<[Slab; 2]>::new());
        let replaced =
            if let KernelCall::Evaluate(_, replaced) = self.call { replaced } else { None };
        for (number, argument) in arguments.iter().enumerate().filter(|(n, _)| Some(*n) != replaced)
        {
            for (piece, part) in &argument.pieces {
                let Some(reach) = argument.reach(piece, &self.space) else { continue };
                assert!(
                    !runtime.is_isolated() || part.owner() == out.owner(),
                    "not this device's memory"
                );
                let mut shape: Dims = self.space.shape().collect();
                for (index, len) in argument.indices.iter().zip(reach.shape()) {
                    index.iter().for_each(|&index| shape[index] = len);
                }
                reads.push(part.slice(&reach.within(piece)));
                slabs.push(Slab { argument: number, indices: argument.indices.clone(), shape });
            }
        }
        let (isa, gpu) = (runtime.isa(), runtime.gpu_of(&out));
        let access = Access::new(reads, [out]).named(self.call.name());
        let access = if replaced.is_none() { access.overwriting() } else { access };
        if let Some(gpu) = gpu {
            return gpu.spawn(access, move |reads, out| self.operation(reads, &slabs, out));
        }
        runtime.executor().spawn_kernel(access, weight, move |reads, writes| {
            self.run(isa, &Inputs { reads, slabs: &slabs }, &mut writes[0]);
            Ok(())
        });
    }

    /// What [`Task::run`] does, for a GPU.
    fn operation(self, reads: &[Operand], slabs: &[Slab], out: &Operand) -> Operation {
        let Task { call, dtype, space } = self;
        let spread = |(read, slab): (&Operand, &Slab)| read.spread(&slab.indices, &slab.shape);
        let of = |argument| {
            reads.iter().zip(slabs).filter(move |(_, slab)| slab.argument == argument).map(spread)
        };
        let whole = |argument| of(argument).next().expect("it was copied together");
        let terms = |formula: &Formula| Terms {
            function: formula.printed(),
            inputs: reads.iter().zip(slabs).map(spread).collect(),
            corner: tiles::corner(&space),
        };
        let rank = out.shape().len();
        match call {
            KernelCall::Copy => Operation::Copy(whole(0)),
            KernelCall::Evaluate(formula, replaced) => {
                let mut terms = terms(&formula);
                replaced.inspect(|&number| terms.inputs.insert(number, out.clone()));
                Operation::Evaluate(terms)
            }
            KernelCall::Reduce(op, None) => Operation::Reduce { op, dtype, x: whole(0) },
            KernelCall::Reduce(op, Some(formula)) => Operation::ReduceTerms {
                op,
                terms: terms(&formula),
                len: space.ranges()[rank].len(),
            },
            KernelCall::Dot(carried, dtypes) => Operation::Dot {
                factors: [0, 1]
                    .map(|side| Factor { dtype: dtypes[side], slabs: of(side).collect() }),
                carry: of(2).next().map(|sums| (sums.at(rank, 0), carried)),
            },
            KernelCall::Merge(op, merges) => {
                let nodes = of(0)
                    .flat_map(|slab| (0..slab.shape()[rank]).map(move |node| slab.at(rank, node)));
                Operation::Merge { op, dtype, nodes: nodes.collect(), merges }
            }
        }
    }

    fn run(&self, isa: Isa, inputs: &Inputs, out: &mut Write) {
        let dtype = self.dtype;
        let corner = || tiles::corner(&self.space);
        match &self.call {
            KernelCall::Copy => {
                with_type!(sized T = dtype => kernels::copy::<T>(isa, &inputs.whole(0), out.view()))
            }
            KernelCall::Evaluate(formula, replaced) => {
                let mut inputs = inputs.untyped();
                replaced.inspect(|&number| inputs.insert(number, Input::Output));
                expression::evaluate(
                    isa,
                    &formula.compiled,
                    &inputs,
                    &corner(),
                    untyped(out, dtype),
                );
            }
            KernelCall::Reduce(op, None) => {
                expression::reduce_any(isa, dtype, *op, &inputs.untyped()[0], untyped(out, dtype));
            }
            KernelCall::Reduce(op, Some(terms)) => {
                let (space, out) = (
                    (&corner()[..], &self.space.shape().collect::<Dims>()[..]),
                    untyped(out, dtype),
                );
                expression::evaluate_reduced(
                    isa,
                    &terms.compiled,
                    *op,
                    &inputs.untyped(),
                    space,
                    out,
                );
            }
            &KernelCall::Dot(terms, _) if dtype == DType::F64 => {
                let (out, [lhs, rhs]) = (out.view::<f64>(), [0, 1].map(|side| inputs.slabs(side)));
                kernels::dot(isa, &lhs, &rhs, inputs.carry(terms, out.shape()).as_ref(), out);
            }
            &KernelCall::Dot(terms, [left, right]) => inputs.with_factor(0, left, &mut |lhs| {
                inputs.with_factor(1, right, &mut |rhs| {
                    let out = out.view();
                    kernels::dot_widening(
                        isa,
                        lhs,
                        rhs,
                        inputs.carry(terms, out.shape()).as_ref(),
                        out,
                    );
                });
            }),
            KernelCall::Merge(op, merges) => with_type!(sized T = dtype => {
                let (rank, slabs) = (self.space.ranges().len() - 1, inputs.slabs::<T>(0));
                let nodes = slabs.iter().flat_map(|slab| {
                    (0..slab.shape()[rank]).map(move |node| slab.clone().at(rank, node).into())
                });
                expression::merge_any(isa, dtype, *op, &nodes.collect::<Vec<_>>(), merges, untyped(out, dtype));
            }),
        }
    }
}

/// The elements of `read`, whose dimensions run along `indices`, over a space of the given shape.
pub(super) fn spread_untyped<'a>(read: &'a Read, indices: &Indices, shape: &[usize]) -> Input<'a> {
    match read.element_size() {
        1 => Input::U8(read.view().spread(indices, shape)),
        2 => Input::U16(read.view().spread(indices, shape)),
        4 => Input::U32(read.view().spread(indices, shape)),
        _ => Input::U64(read.view().spread(indices, shape)),
    }
}

pub(super) fn untyped<'a>(out: &'a mut Write, dtype: DType) -> Output<'a> {
    match dtype.size() {
        1 => Output::U8(out.view()),
        2 => Output::U16(out.view()),
        4 => Output::U32(out.view()),
        _ => Output::U64(out.view()),
    }
}

/// What a running task reads, spread over its space.
struct Inputs<'a> {
    reads: &'a [Read],
    slabs: &'a [Slab],
}

impl<'a> Inputs<'a> {
    fn slabs<T: Number>(&self, argument: usize) -> SmallVec<[View<'a, T>; 1]> {
        let all = self.reads.iter().zip(self.slabs).filter(|(_, slab)| slab.argument == argument);
        all.map(|(read, slab)| read.view().spread(&slab.indices, &slab.shape)).collect()
    }

    /// Calls `body` with an operand of a product in `f32`, which is stored as `dtype`.
    fn with_factor(&self, argument: usize, dtype: DType, body: &mut dyn FnMut(Slabs)) {
        match dtype {
            DType::BF16 => body(Slabs::BF16(&self.slabs(argument))),
            DType::F16 => body(Slabs::F16(&self.slabs(argument))),
            _ => body(Slabs::F32(&self.slabs(argument))),
        }
    }

    /// The sums of so many `terms` that a product of the given shape goes on from, if there are any.
    fn carry<T: Number>(&self, terms: usize, shape: &[usize]) -> Option<Carry<'a, T>> {
        self.slabs(2).pop().map(|sums| Carry { sums: sums.at(shape.len(), 0), terms })
    }

    /// All arguments, each of which is in one piece.
    fn untyped(&self) -> SmallVec<[Input<'a>; 4]> {
        let input = |(read, slab): (_, &Slab)| spread_untyped(read, &slab.indices, &slab.shape);
        self.reads.iter().zip(self.slabs).map(input).collect()
    }

    fn whole<T: Number>(&self, argument: usize) -> View<'a, T> {
        let Ok([view]) = self.slabs(argument).into_inner() else {
            unreachable!("it was copied together")
        };
        view
    }
}
