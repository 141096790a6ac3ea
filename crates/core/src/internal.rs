//! What the crates above need and users do not. The `isoshard` crate does not re-export it.

use isoshard_gpu::Card;
pub use isoshard_kernels::expression::Op;
use isoshard_kernels::{Isa, ReduceOp};
pub use isoshard_layout::ranges::squarest;
use isoshard_layout::{Device, NamedSharding};
use isoshard_runtime::{Cause, Executor, Part};

use crate::array::Audience;
pub use crate::array::{Indexed, copy_into_buffer, count, from_buffer, with_private_shards};
pub use crate::array::{Roles, convolve, pool};
pub use crate::array::{Wanted, as_checkpoint, as_team, read_arrays, within_runtime};
use crate::array_type::ArrayType;
pub use crate::byte_size::ByteSize;
pub use crate::cluster::opening::{check_same, open_together};
use crate::dtype::{Literal, with_type};
pub use crate::error::{checkpoint_error, conclusion_error, flow_error, gpu_error, or_panic};
pub use crate::file::{StagedFile, display_path, link_target, write_atomically};
pub use crate::fingerprint::joint_fingerprint;
use crate::graph::Function;
pub use crate::npy::peek_npy;
use crate::primitive::Primitive;
use crate::primitive::operation::{Fold, Form};
pub use crate::runtime::{allowing_gathers, seat};
use crate::{Array, DType, Element, Error, Explanation, Runtime, RuntimeBuilder};

/// The dot product in index form: dimension `d` of `a` runs along the index `a_axes[d]`. The result
/// has the indices `0..rank`; the others are contracted, with the highest innermost.
///
/// # Panics
/// If sizes, element types or meshes do not fit.
#[track_caller]
pub fn dot(a: &Array, a_axes: &[usize], b: &Array, b_axes: &[usize], rank: usize) -> Array {
    or_panic(Array::combine("dot", Form::Fold(Fold::Dot), &[(a, a_axes), (b, b_axes)], rank))
}

/// [`dot`] of both operands cast to `dtype`, as one operation.
///
/// # Panics
/// As for [`dot`].
#[track_caller]
pub fn dot_as(
    (a, a_axes): (&Array, &[usize]),
    (b, b_axes): (&Array, &[usize]),
    rank: usize,
    dtype: DType,
) -> Array {
    if [a.dtype(), b.dtype()] == [dtype; 2] {
        return dot(a, a_axes, b, b_axes, rank);
    }
    or_panic(Array::try_composed([a, b], |[a, b]| {
        let operands = [(&a.cast(dtype), a_axes), (&b.cast(dtype), b_axes)];
        Array::combine("dot", Form::Fold(Fold::Dot), &operands, rank)
    }))
}

/// An elementwise operation in index form, as for [`dot`].
///
/// # Panics
/// As for [`dot`].
#[track_caller]
pub fn binary(
    op: Op,
    a: &Array,
    a_axes: &[usize],
    b: &Array,
    b_axes: &[usize],
    rank: usize,
) -> Array {
    or_panic(Array::combine(op.name(), Form::Apply(op), &[(a, a_axes), (b, b_axes)], rank))
}

/// `array` with its dimensions along `axes`, ready to broadcast to `rank` dimensions as in NumPy.
#[track_caller]
pub fn aligned(array: &Array, axes: &[usize], rank: usize) -> Array {
    or_panic(array.aligned(axes, rank))
}

/// `array` with its dimensions along `axes` of the given shape and sharding, and repeated along the rest.
#[track_caller]
pub fn spread(array: &Array, axes: &[usize], shape: &[usize], sharding: &NamedSharding) -> Array {
    let of = or_panic(ArrayType::new(array.dtype(), shape, Some(sharding)));
    or_panic(array.spread_as(axes.iter().copied().map(Some).collect(), &of))
}

/// `value` as an array of rank 0 on the devices of `near`, and in its trace.
pub fn scalar<T: Element>(value: T, near: &Array) -> Array {
    near.literal(Literal::new(value), T::DTYPE)
}

/// Calls `function` with traced stand-ins for `inputs`, and reports what it does with them.
///
/// # Errors
/// If an operation cannot be planned.
pub fn explain(
    inputs: &[Array],
    function: impl FnOnce(Vec<Array>) -> Vec<Array>,
) -> Result<Explanation, Error> {
    Function::trace("explain", inputs, function).explain()
}

/// What `explanation` does, in a sentence for each product, reduction and move.
pub fn account(explanation: &Explanation) -> Vec<String> {
    explanation.account()
}

/// The name of every primitive that a function can record.
pub fn primitives() -> Vec<&'static str> {
    // The first two are listed one by one below, and no user's function records the others.
    let apart = ["Apply", "Fold", "Fused", "Mirror", "Flaws"];
    let families = Primitive::variants().into_iter().filter(|name| !apart.contains(name));
    let folds = [ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Max, ReduceOp::Min]
        .map(Fold::Reduce)
        .into_iter()
        .chain([Fold::Dot])
        .map(Fold::name);
    families.chain(folds).chain(Op::ALL.iter().map(|op| op.name())).collect()
}

/// The [`primitives`] that `function` records.
pub fn primitives_of(function: &Function) -> impl Iterator<Item = &'static str> {
    function.graph.nodes.iter().map(|node| node.call.primitive.variant())
}

/// The bytes of all elements, in row-major order.
///
/// # Errors
/// As [`Array::wait`].
pub fn to_bytes(array: &Array) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    array.read_bytes(Audience::All, |chunk| {
        bytes.extend_from_slice(chunk);
        Ok(())
    })?;
    Ok(bytes)
}

/// The unplaced array for which [`to_bytes`] gives `bytes`.
///
/// # Errors
/// If it would not fit in memory.
pub fn from_bytes(mut bytes: &[u8], dtype: DType, shape: &[usize]) -> Result<Array, Error> {
    let of = ArrayType::new(dtype, shape, None)?;
    with_type!(sized T = dtype => Array::from_chunks::<T>(of, |_, chunk| {
        let chunk: &mut [u8] = bytemuck::cast_slice_mut(chunk);
        chunk.copy_from_slice(bytes.split_off(..chunk.len()).expect("there are enough bytes"));
        Ok(())
    }))
}

/// An array that gives `error` in place of its values.
///
/// # Errors
/// If the shape does not fit the sharding.
pub fn poisoned(
    error: Error,
    dtype: DType,
    shape: &[usize],
    sharding: &NamedSharding,
) -> Result<Array, Error> {
    Ok(Array::poisoned(ArrayType::new(dtype, shape, Some(sharding))?, error))
}

/// Whether `array` is known to be poisoned, without waiting.
pub fn is_poisoned(array: &Array) -> bool {
    array.clone().known_good().is_err()
}

/// Sets the least work that becomes a task, so that tests can have small arrays cut into tiles.
pub fn with_grain(mut builder: RuntimeBuilder, grain: usize) -> RuntimeBuilder {
    builder.grain = grain.max(1);
    builder
}

/// What a flow needs of `runtime`: its executor, its instruction set, and whether it is isolated.
pub fn engine(runtime: &Runtime) -> (&Executor, Isa, bool) {
    (runtime.executor(), runtime.isa(), runtime.is_isolated())
}

/// Whether `runtime` has GPUs for the tasks of flows.
pub fn offers_gpus(runtime: &Runtime) -> bool {
    runtime.offers_gpus()
}

/// The cards on which a flow's task for `device` may run.
///
/// # Errors
/// If `device` is a GPU that cannot be used.
pub fn cards_for(runtime: &Runtime, device: Option<Device>) -> Result<Vec<Card>, Cause> {
    runtime.cards_for(device)
}

/// The parts that hold the shards of `array`, by which tests can tell that memory was reused.
pub fn buffers(array: &Array) -> Vec<Part> {
    array.parts().cloned().collect()
}
