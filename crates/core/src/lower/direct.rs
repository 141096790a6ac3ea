//! The short way for a small elementwise operation on operands that are in place and finished.

use isoshard_kernels::Dims;
use isoshard_kernels::expression::evaluate;
use isoshard_runtime::{Part, Weight};
use smallvec::SmallVec;

use super::task::{spread_untyped, untyped};
use super::{Shards, tiles};
use crate::Runtime;
use crate::plan::{Kernel, Origin, Plan, Step};

/// The result's shards, computed without tasks, if the plan and the runtime allow that. Its `holdings` are
/// as in [`Runtime::holdings`].
pub(super) fn lower(
    plan: &Plan,
    operands: &[&Shards],
    holdings: impl Iterator<Item = (usize, usize)>,
    runtime: &Runtime,
) -> Option<Shards> {
    let [result] = &plan.values[operands.len()..] else { return None };
    let Origin::Compute(Step { kernel: Kernel::Map, inputs, formula: Some(formula) }) =
        &result.origin
    else {
        return None;
    };
    let work = plan.output.shape.iter().product::<usize>().saturating_mul(formula.work());
    if tiles::weight(runtime, work) == Weight::Heavy || result.placement.mesh().has_gpus() {
        return None;
    }
    let (placement, mut shards) = (&result.placement, Shards::default());
    for (position, maker) in holdings {
        if maker != position {
            shards.push(position, shards.get(maker)?.clone());
            continue;
        }
        let (block, device) = (placement.block(position)?, placement.mesh().devices()[position]);
        let owner = runtime.is_isolated().then_some(device);
        let mut reads = SmallVec::<[&Part; 4]>::new();
        for (input, _) in inputs {
            let part = operands[*input].get(position)?;
            reads.push((owner.is_none() || part.owner() == owner).then_some(part)?);
        }
        let shape: Dims = block.shape().collect();
        let corner = tiles::corner(block);
        let of = (&shape[..], result.dtype.size(), owner);
        shards.push(
            position,
            runtime.executor().make_now(&reads, of, |reads, out| {
                let mut views = SmallVec::<[_; 4]>::new();
                for (read, (_, indices)) in reads.iter().zip(inputs) {
                    views.push(spread_untyped(read, indices, &shape));
                }
                evaluate(
                    runtime.isa(),
                    &formula.compiled,
                    &views,
                    &corner,
                    untyped(out, result.dtype),
                );
            })?,
        );
    }
    Some(shards)
}
