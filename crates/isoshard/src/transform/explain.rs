//! Asking what a function would move, compute and hold.

use isoshard_core::internal;

use super::flat::Flat;
use crate::{Arguments, Error, Explanation, Tree};

/// Plans `f(arguments)` without running it, and tells its transfers, flops and peak memory.
///
/// `arguments` is a [`Tree`], a reference to one, or a tuple of these. `f` receives them in the
/// same form, with stand-ins for their tensors and arrays that have sizes and shardings but no
/// values. Work on captured tensors alone is no part of the plan, and runs as usual.
///
/// ```
/// use isoshard::prelude::*;
/// axes!(Batch, Embed);
/// mesh_axes!(X);
///
/// let mesh = Mesh::new(X.of(2))?;
/// let x = Tensor::ones(mesh.layout((Batch.over(X).of(8), Embed.of(16))));
/// let scale = Tensor::ones(mesh.layout(Embed.of(16)));
///
/// let local = explain((&x, scale), |(x, scale)| (x * scale).sum(Embed))?;
/// assert_eq!(local.bytes_moved(), 0);
/// let gather = explain(&x, |x| x.unshard(Batch))?;
/// assert_eq!(gather.bytes_moved(), 8 * 16 * 4);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// If an operation in `f` cannot be planned.
pub fn explain<A: Arguments, R: Tree>(
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> R,
) -> Result<Explanation, Error> {
    let (flat, inputs) = Flat::<A, R>::new(arguments);
    internal::explain(&inputs, flat.body(f))
}
