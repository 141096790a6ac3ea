//! What the crates above need and users do not. The `isoshard` crate does not re-export it.

use std::sync::Arc;

pub use isoshard_kernels::BinaryOp;
use isoshard_kernels::Isa;
use isoshard_layout::NamedSharding;
use isoshard_runtime::Executor;

pub use crate::array::{copy_into_buffer, from_buffer, with_private_shards};
pub use crate::error::flow_error;
use crate::error::or_panic;
pub use crate::explanation::ByteSize;
pub use crate::file::{display_path, link_target, write_atomically};
pub use crate::npy::peek_npy;
use crate::operation::{ArrayType, Fold, Map, Primitive};
pub use crate::runtime::allowing_gathers;
use crate::trace::Trace;
use crate::{Array, DType, Error, ErrorKind, Explanation, Runtime, RuntimeBuilder};

/// The dot product in index form: dimension `d` of `a` runs along the index `a_axes[d]`. The result
/// has the indices `0..rank`; the others are contracted, with the highest innermost.
///
/// # Panics
/// If sizes, element types or meshes do not fit.
#[track_caller]
pub fn dot(a: &Array, a_axes: &[usize], b: &Array, b_axes: &[usize], rank: usize) -> Array {
    or_panic(Array::combine("dot", Primitive::Fold(Fold::Dot), &[(a, a_axes), (b, b_axes)], rank))
}

/// An elementwise operation in index form, as for [`dot`].
///
/// # Panics
/// As for [`dot`].
#[track_caller]
pub fn binary(
    op: BinaryOp,
    a: &Array,
    a_axes: &[usize],
    b: &Array,
    b_axes: &[usize],
    rank: usize,
) -> Array {
    let primitive = Primitive::Map(Map::Binary(op));
    or_panic(Array::combine(op.name(), primitive, &[(a, a_axes), (b, b_axes)], rank))
}

/// Calls `function` with traced stand-ins for `inputs`, and reports what it does with them.
///
/// # Errors
/// If an operation cannot be planned.
pub fn explain(inputs: &[Array], function: impl FnOnce(Vec<Array>)) -> Result<Explanation, Error> {
    let trace = Arc::new(Trace::default());
    function(inputs.iter().map(|input| input.stand_in(&trace)).collect());
    Ok(Explanation { nodes: trace.finish()? })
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

/// Makes an error.
pub fn error(kind: ErrorKind, message: String) -> Error {
    Error::new(kind, message)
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
