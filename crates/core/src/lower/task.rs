//! Single tasks: the parts that each declares, and the kernel that its body calls.

use std::sync::Arc;

use isoshard_kernels::random::{self, Counters};
use isoshard_kernels::{self as kernels, Carry, Dims, Isa, ReduceOp, View};
use isoshard_layout::Region;
use isoshard_runtime::{Access, Part, Read, Weight, Write};
use smallvec::SmallVec;

use super::Pieces;
use crate::dtype::with_type;
use crate::operation::{Fold, Indices, Map};
use crate::{DType, Element, Key, Runtime};

/// An input of a step on one device.
pub(super) struct Argument {
    pub(super) pieces: Pieces,
    pub(super) indices: Indices,
}

impl Argument {
    /// The box of `piece` that `space` reaches.
    fn reach(&self, piece: &Region, space: &Region) -> Option<Region> {
        let ranges = self.indices.iter().zip(piece.ranges());
        let wanted: Region =
            ranges.map(|(index, all)| index.map_or(all, |i| &space.ranges()[i]).clone()).collect();
        wanted.intersection(piece)
    }

    /// Where it starts along `index`, if it runs along that.
    pub(super) fn start(&self, index: usize) -> Option<usize> {
        let dim = self.indices.iter().position(|along| *along == Some(index))?;
        Some(self.pieces[0].0.ranges()[dim].start)
    }

    /// How many of its elements `space` reaches.
    pub(super) fn elements(&self, space: &Region) -> usize {
        self.pieces.iter().filter_map(|(piece, _)| self.reach(piece, space)).map(|r| r.len()).sum()
    }
}

#[derive(Clone)]
pub(super) enum Call {
    /// With the shape of the whole result, which random numbers depend on.
    Map(Map, Dims),
    /// With the number of terms that a third argument carries.
    Fold(Fold, usize),
    Merge(ReduceOp, Arc<[u8]>),
}

impl Call {
    /// What traces and learned costs know its tasks by.
    fn name(&self) -> &'static str {
        match self {
            Call::Map(map, _) => map.name(),
            Call::Fold(fold, _) => fold.name(),
            Call::Merge(..) => "merge",
        }
    }

    pub(super) fn is_dot(&self) -> bool {
        matches!(self, Call::Fold(Fold::Dot, _))
    }
}

/// A call over a box of the index space.
pub(super) struct Task {
    pub(super) call: Call,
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
        for (number, argument) in arguments.iter().enumerate() {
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
        let isa = runtime.isa();
        let access = Access::new(reads, [out]).overwriting().named(self.call.name());
        runtime.executor().spawn(access, weight, move |reads, writes| {
            self.run(isa, &Inputs { reads, slabs: &slabs }, &mut writes[0]);
        });
    }

    fn run(&self, isa: Isa, inputs: &Inputs, out: &mut Write) {
        match &self.call {
            Call::Map(map, shape) => self.map(*map, shape, isa, inputs, out),
            Call::Fold(Fold::Reduce(op), _) => with_type!(float T = self.dtype => {
                kernels::reduce::<T>(isa, *op, &inputs.whole(0), out.view());
            }),
            &Call::Fold(Fold::Dot, terms) => with_type!(float T = self.dtype => {
                let out = out.view::<T>();
                let rank = out.shape().len();
                let carry = inputs.slabs(2).pop().map(|sums| Carry { sums: sums.at(rank, 0), terms });
                kernels::dot(isa, &inputs.slabs(0), &inputs.slabs(1), carry.as_ref(), out);
            }),
            Call::Merge(op, merges) => with_type!(float T = self.dtype => {
                let out = out.view::<T>();
                let (rank, slabs) = (out.shape().len(), inputs.slabs::<T>(0));
                let nodes = slabs.iter().flat_map(|slab| {
                    (0..slab.shape()[rank]).map(move |node| slab.clone().at(rank, node))
                });
                kernels::merge(isa, *op, &nodes.collect::<Vec<_>>(), merges, out);
            }),
        }
    }

    fn map(&self, map: Map, shape: &[usize], isa: Isa, inputs: &Inputs, out: &mut Write) {
        let dtype = self.dtype;
        match map {
            Map::Copy => {
                with_type!(any T = dtype => kernels::copy::<T>(isa, &inputs.whole(0), out.view()))
            }
            Map::Cast if dtype == DType::F64 => kernels::widen(isa, &inputs.whole(0), out.view()),
            Map::Cast => kernels::narrow(isa, &inputs.whole(0), out.view()),
            Map::Unary(op) => with_type!(float T = dtype => {
                kernels::unary::<T>(isa, op, &inputs.whole(0), out.view());
            }),
            Map::Binary(op) => with_type!(float T = dtype => {
                kernels::binary::<T>(isa, op, &inputs.whole(0), &inputs.whole(1), out.view());
            }),
            Map::Fill(value) => {
                with_type!(any T = dtype => kernels::fill::<T>(value.get(), out.view()))
            }
            Map::RandomBits(key) => with_type!(unsigned T = dtype => {
                random::bits::<T>(isa, &self.counters(key, shape), out.view());
            }),
            Map::Uniform(key, [low, high]) => with_type!(float T = dtype => {
                random::uniform::<T>(isa, &self.counters(key, shape), low.get(), high.get(), out.view());
            }),
            Map::Normal(key) => with_type!(float T = dtype => {
                random::normal::<T>(isa, &self.counters(key, shape), out.view());
            }),
        }
    }

    /// The row-major indices of the task's elements in an array of the given shape.
    fn counters(&self, key: Key, shape: &[usize]) -> Counters {
        let stride = |dim: usize| shape[dim + 1..].iter().map(|&len| len as u64).product();
        let strides: SmallVec<_> = (0..shape.len()).map(stride).collect();
        let corner =
            self.space.ranges().iter().zip(&strides).map(|(r, stride)| r.start as u64 * stride);
        Counters { key: key.words(), first: corner.sum(), strides }
    }
}

/// What a running task reads, spread over its space.
struct Inputs<'a> {
    reads: &'a [Read],
    slabs: &'a [Slab],
}

impl<'a> Inputs<'a> {
    fn slabs<T: Element>(&self, argument: usize) -> SmallVec<[View<'a, T>; 1]> {
        let all = self.reads.iter().zip(self.slabs).filter(|(_, slab)| slab.argument == argument);
        all.map(|(read, slab)| read.view().spread(&slab.indices, &slab.shape)).collect()
    }

    fn whole<T: Element>(&self, argument: usize) -> View<'a, T> {
        let Ok([view]) = self.slabs(argument).into_inner() else {
            unreachable!("it was copied together")
        };
        view
    }
}
