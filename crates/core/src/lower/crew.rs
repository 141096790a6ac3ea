//! Submitting the tasks of a step whose kernel needs some of its indices whole, or in order.

use std::sync::Arc;

use isoshard_gpu::Operation;
use isoshard_kernels::{Dims, Isa, View};
use isoshard_layout::{Device, Region};
use isoshard_runtime::gpu::Operand;
use isoshard_runtime::{Access, Cause, Part, Read, Write};
use smallvec::SmallVec;

use super::argument::{Argument, Spread};
use super::compute::Share;
use super::{Lowering, tiles};
use crate::primitive::operation::Indices;
use crate::{DType, Error, Runtime};

/// As `with_type!`, with the type that sums elements of a [`DType`] that is `f32`, `f64` or an integer.
macro_rules! with_addend {
    ($T:ident = $dtype:expr => $body:expr) => {
        match $dtype {
            $crate::DType::F32 | $crate::DType::F64 => with_type!(float $T = $dtype => $body),
            _ => with_type!(sized $T = $dtype => $body),
        }
    };
}
pub(super) use with_addend;

/// Who makes one block, and with how much room.
#[derive(Clone, Copy)]
pub(super) struct Crew<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) dtype: DType,
    pub(super) device: Device,
    /// The most elements that a task may have of each of its parts.
    pub(super) room: usize,
    /// The number of blocks of like size, counting this one.
    blocks: usize,
}

/// What a running task reads.
pub(super) struct Reads<'a, R = Read>(&'a [R], &'a [Indices]);

impl<'a> Lowering<'a> {
    /// The crew for `share`, and those of its inputs that its device holds, each in one piece.
    pub(super) fn crew(&mut self, share: Share) -> (Crew<'a>, SmallVec<[Argument; 3]>) {
        let plan = self.plan;
        let is_held = |(input, _): &&(usize, _)| {
            plan.values[*input].placement.block(share.position).is_some()
        };
        let whole = |(input, indices): &(_, Indices)| Argument {
            pieces: self.pieces(*input, share.position, |_| false),
            indices: indices.clone(),
        };
        let arguments: SmallVec<[_; 3]> =
            share.step.inputs.iter().filter(is_held).map(whole).collect();
        let (runtime, value) = (self.runtime, &self.plan.values[share.id]);
        let room = runtime.room_for(arguments.iter().map(Argument::part));
        let crew = Crew {
            runtime,
            dtype: value.dtype,
            device: self.device(share.id, share.position),
            room: room.map_or(usize::MAX, |room| room.elements()),
            blocks: self.blocks(share.id),
        };
        (crew, arguments)
    }
}

impl Crew<'_> {
    /// The number of tasks that so much `work` on a block of the given shape is worth.
    pub(super) fn tasks(self, shape: &[usize], work: usize) -> usize {
        tiles::count(self.runtime, shape, work, self.blocks)
    }

    pub(super) fn allocate(self, region: &Region, dtype: DType) -> Part {
        self.runtime.allocate(&region.shape().collect::<Dims>(), dtype, self.device)
    }

    /// Submits a task for the host that changes `out`, or with `overwrites` stores all of it.
    pub(super) fn spawn(
        self,
        (name, work): (&'static str, usize),
        reads: impl IntoIterator<Item = Spread>,
        out: (Part, bool),
        body: impl Fn(Isa, Reads, &mut Write) -> Result<(), Error> + Send + Sync + 'static,
    ) {
        let ((access, indices), isa) = (self.access(name, reads, out), self.runtime.isa());
        let weight = tiles::weight(self.runtime, work);
        self.runtime.executor().spawn_kernel(access, weight, move |reads, writes| {
            body(isa, Reads(reads, &indices), &mut writes[0])
                .map_err(|error| Cause::Error(Arc::new(error)))
        });
    }

    /// [`Crew::spawn`], unless the device is a GPU. That does what `operation` gives instead.
    pub(super) fn spawn_anywhere(
        self,
        (name, work): (&'static str, usize),
        reads: impl IntoIterator<Item = Spread>,
        out: (Part, bool),
        body: impl Fn(Isa, Reads, &mut Write) + Send + Sync + 'static,
        operation: impl FnOnce(Reads<Operand>) -> Operation + Send + 'static,
    ) {
        let Some(gpu) = self.runtime.gpu_of(&out.0) else {
            return self.spawn((name, work), reads, out, move |isa, reads, out| {
                body(isa, reads, out);
                Ok(())
            });
        };
        let (access, indices) = self.access(name, reads, out);
        gpu.spawn(access, move |reads, _| operation(Reads(reads, &indices)));
    }

    fn access(
        self,
        name: &'static str,
        reads: impl IntoIterator<Item = Spread>,
        (out, overwrites): (Part, bool),
    ) -> (Access, SmallVec<[Indices; 2]>) {
        let (parts, indices): (SmallVec<[_; 2]>, _) =
            reads.into_iter().map(|read| (read.part, read.indices)).unzip();
        let is_own = |part: &Part| part.owner() == out.owner();
        assert!(
            !self.runtime.is_isolated() || parts.iter().all(is_own),
            "not this device's memory"
        );
        let access = Access::new(parts, [out]).named(name);
        (if overwrites { access.overwriting() } else { access }, indices)
    }
}

impl<'a> Reads<'a> {
    /// Part `number` as it is.
    pub(super) fn view<T: bytemuck::Pod>(&self, number: usize) -> View<'a, T> {
        self.0[number].view()
    }

    /// Part `number`, spread over a space of the given shape.
    pub(super) fn spread<T: bytemuck::Pod>(&self, number: usize, shape: &[usize]) -> View<'a, T> {
        self.view(number).spread(&self.1[number], shape)
    }
}

impl Reads<'_, Operand> {
    /// Part `number` as it is.
    pub(super) fn operand(&self, number: usize) -> Operand {
        self.0[number].clone()
    }

    /// Part `number`, spread over a space of the given shape.
    pub(super) fn spread_operand(&self, number: usize, shape: &[usize]) -> Operand {
        self.0[number].spread(&self.1[number], shape)
    }
}
