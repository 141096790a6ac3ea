//! One device's share of a rearrangement: a view of its input where there is one, and else copies.

use isoshard_gpu::Operation;
use isoshard_kernels::{self as kernels, Dims};
use isoshard_layout::Region;
use isoshard_runtime::gpu::Operand;
use isoshard_runtime::{Access, Part, Read, Write};

use super::compute::Share;
use super::{Lowering, copy, tiles};
use crate::dtype::{Literal, with_type};
use crate::plan::{Transport, flattened, spans};
use crate::primitive::rearrange::Embedding;
use crate::primitive::section::Section;
use crate::{DType, Runtime};

impl Lowering<'_> {
    /// The result of `share` in the memory of its input, if it can be seen there.
    pub(super) fn view(&mut self, share: Share, transport: &Transport) -> Option<Part> {
        let Share { step, position, region, .. } = share;
        match transport {
            Transport::Flatten(_) | Transport::Unflatten(_) => {
                self.block(step.inputs[0].0, position).reshape(&region.shape().collect::<Dims>())
            }
            Transport::Extract(section) => {
                let input = step.inputs[0].0;
                Some(select(
                    &self.block(input, position),
                    self.region(input, position),
                    section,
                    region,
                ))
            }
            Transport::Reverse(_) | Transport::Embed(_) => None,
        }
    }

    /// Stores the result of `share` in `out`.
    pub(super) fn transport(&mut self, share: Share, transport: &Transport, out: &Part) {
        let (runtime, dtype) = (self.runtime, self.plan.values[share.id].dtype);
        let mut input = || self.block(share.step.inputs[0].0, share.position);
        match transport {
            Transport::Flatten(counts) => reshape(runtime, dtype, (&input(), out), counts, true),
            Transport::Unflatten(counts) => reshape(runtime, dtype, (out, &input()), counts, false),
            Transport::Reverse(dims) => reverse(runtime, dtype, &input(), dims, out),
            Transport::Extract(_) => {
                let view = self.view(share, transport).expect("a section is a view");
                copy(runtime, dtype, &view, out, false);
            }
            Transport::Embed(embedding) => self.embed(share, embedding, out),
        }
    }

    fn embed(&mut self, share: Share, embedding: &Embedding, out: &Part) {
        let Share { step, position, region: block, .. } = share;
        let (runtime, dtype) = (self.runtime, embedding.result.dtype);
        let held = |&(input, _): &(usize, _)| self.plan.values[input].placement.block(position);
        let (pieces, base) = step.inputs.split_at(embedding.sections.len());
        if pieces.iter().filter_map(held).map(Region::len).sum::<usize>() < block.len() {
            match embedding.fill {
                Some(value) => fill(runtime, dtype, value, out),
                None => copy(runtime, dtype, &self.block(base[0].0, position), out, false),
            }
        }
        for (section, (input, _)) in embedding.sections.iter().zip(pieces) {
            if self.plan.values[*input].placement.block(position).is_some() {
                for (positions, part) in self.pieces(*input, position, |_| true) {
                    copy(runtime, dtype, &part, &select(out, block, section, &positions), false);
                }
            }
        }
    }
}

/// The elements at `positions` of `section`, out of `part`, which holds `block` of the whole array.
fn select(part: &Part, block: &Region, section: &Section, positions: &Region) -> Part {
    let spanned = part.slice(&section.span(positions).within(block));
    section.0.iter().enumerate().rfold(spanned, |part, (dim, pick)| match pick.is_kept {
        true => part.step_by(dim, pick.step),
        false => part.squeeze(dim),
    })
}

/// Submits one task of a pass over `all`: `body`, or on a GPU what `operation` gives.
fn spawn(
    runtime: &Runtime,
    (name, all): (&'static str, &Part),
    (from, to): (Option<Part>, Part),
    body: impl Fn(&[Read], &mut Write) + Send + Sync + 'static,
    operation: impl FnOnce(&[Operand], &mut Operand) -> Operation + Send + 'static,
) {
    let gpu = runtime.gpu_of(&to);
    let weight = tiles::weight(runtime, all.size() / all.element_size());
    let access = Access::new(from, [to]).overwriting().named(name);
    if let Some(gpu) = gpu {
        return gpu.spawn(access, operation);
    }
    runtime.executor().spawn_kernel(access, weight, move |reads, writes| {
        body(reads, &mut writes[0]);
        Ok(())
    });
}

fn fill(runtime: &Runtime, dtype: DType, value: Literal, out: &Part) {
    tiles::for_each_tile(runtime, &out.shape(), [out], |tile| {
        let body = move |_: &[Read], out: &mut Write| {
            with_type!(sized T = dtype => kernels::fill::<T>(value.get(), out.view()));
        };
        spawn(runtime, ("fill", out), (None, out.slice(&tile)), body, move |_, _| {
            Operation::Fill(value.bits())
        });
    });
}

fn reverse(runtime: &Runtime, dtype: DType, from: &Part, dims: &Dims, out: &Part) {
    let shape = out.shape();
    tiles::for_each_tile(runtime, &shape, [from, out], |tile| {
        let parts = (Some(from.slice(&tile.mirrored(dims, &shape))), out.slice(&tile));
        let (axes, dims) = (dims.clone(), dims.clone());
        let body = move |from: &[Read], out: &mut Write| {
            with_type!(sized T = dtype => kernels::reverse::<T>(&from[0].view(), &dims, out.view()));
        };
        spawn(runtime, ("flip", out), parts, body, move |from, _| {
            Operation::Reverse(from[0].clone(), axes)
        });
    });
}

/// Copies between `fine` and `flat`, each of whose dimensions is `counts` of those of `fine`.
fn reshape(
    runtime: &Runtime,
    dtype: DType,
    (fine, flat): (&Part, &Part),
    counts: &[usize],
    is_flattening: bool,
) {
    let (shape, flat_shape, isa) = (fine.shape(), flat.shape(), runtime.isa());
    let most: Dims = match runtime.room_for([fine, flat]) {
        Some(room) => room.tile(&flat_shape),
        None => {
            let count = tiles::count(runtime, &shape, shape.iter().product(), 1);
            tiles::cut(&flat_shape, count, |_| true)[0].shape().collect()
        }
    };
    // A tile is a box of both only if it is one run of each group.
    let mut tile = shape.clone();
    for (dims, mut most) in spans(counts).zip(most) {
        for dim in dims.rev() {
            (tile[dim], most) = (most.clamp(1, shape[dim]), most / shape[dim]);
        }
    }
    tiles::for_each_box(&shape, &tile, |tile| {
        let run = flattened(&tile, &shape, counts).expect("the tile is a run");
        let (tile, run, shape) =
            (fine.slice(&tile), flat.slice(&run), tile.shape().collect::<Dims>());
        let parts = if is_flattening { (Some(tile), run) } else { (Some(run), tile) };
        let fine_shape = shape.clone();
        let operation = move |from: &[Operand], to: &mut Operand| {
            *to = to.unflatten(&fine_shape);
            Operation::Copy(from[0].unflatten(&fine_shape))
        };
        let body = move |from: &[Read], to: &mut Write| {
            with_type!(sized T = dtype => {
                kernels::copy::<T>(isa, &from[0].view().unflatten(&shape), to.view().unflatten(&shape));
            });
        };
        spawn(runtime, ("reshape", fine), parts, body, operation);
    });
}
