//! Running a function on a few rows of its batch at a time.

use isoshard_core::transform as core;

use super::along::{Mapped, Selection};
use super::flat::Flat;
use crate::shape::Axes;
use crate::tree::node::Slot;
use crate::type_level::{seal, sealed};
use crate::{Arguments, Axis, Tree};

/// Where the batch is in the arguments of [`accumulate`].
///
/// | `Self` | The batch is |
/// | --- | --- |
/// | an axis | that axis of each tensor that has it, found by name |
/// | `i32` | that dimension of each array; `-1` is the last |
/// | `[i32; N]` | in a tuple of `N` items, the dimension given for each item's arrays |
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say where the batch is",
    note = "write one axis such as `Batch`, or for arrays a dimension such as `0` or `[0, -1]`"
)]
pub trait BatchAxis {
    #[doc(hidden)]
    fn selection(self) -> Selection;
    sealed!();
}

#[diagnostic::do_not_recommend]
impl<A: Axis> BatchAxis for A {
    fn selection(self) -> Selection {
        Selection::Named(<A as Axes>::INFO)
    }
    seal!();
}

#[diagnostic::do_not_recommend]
impl BatchAxis for i32 {
    fn selection(self) -> Selection {
        Selection::Same(self)
    }
    seal!();
}

#[diagnostic::do_not_recommend]
impl<const N: usize> BatchAxis for [i32; N] {
    fn selection(self) -> Selection {
        Selection::ByItem(self.into())
    }
    seal!();
}

/// `f(arguments)`, bit for bit, computed from `size` rows of the batch at a time: gradient
/// accumulation.
///
/// `f` is written for the whole batch, and is traced with its sizes, so means divide by the whole
/// count and dropout drops the same elements. Only the micro-batch at hand has its activations in
/// memory. Reductions over the batch keep nodes of their trees, and results that have the batch are
/// joined. `size` counts the rows on all devices, and need not divide the batch.
///
/// ```
/// # use isoshard::{Key, prelude::*};
/// # axes!(Batch, Embed);
/// let x = Tensor::normal(Key::new(0), (Batch.of(100), Embed.of(8)));
/// let weight = Tensor::normal(Key::new(1), Embed.of(8));
/// let gradient = |x: &Tensor<(Batch, Embed)>| {
///     grad(&weight, |w| x.dropout(Key::new(2), 0.1).dot(w, Embed).square().mean(Batch))
/// };
/// assert_eq!(accumulate(Batch, 3, &x, gradient).fingerprint()?, gradient(&x).fingerprint()?);
/// # Ok::<(), Error>(())
/// ```
///
/// Take gradients inside `f`. Under `grad` or `vmap` the bits are right, but no memory is saved.
///
/// # Panics
///
/// If `size` is 0, or the arguments lack the batch or differ in its size. Also if `f` mixes rows, as
/// `x - x.mean(Batch)` does, or a softmax, running sum, sort, slice or lookup along the batch.
#[track_caller]
pub fn accumulate<A: Arguments, R: Tree>(
    batch: impl BatchAxis,
    size: usize,
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> R,
) -> R {
    let (flat, arrays) = Flat::<A, R>::new(arguments);
    let dimensions: Vec<_> = match batch.selection() {
        Selection::Named(axes) => {
            let find = |slot: &Slot| axes[0].position_in(slot.axes.as_ref()?);
            let found: Vec<_> = flat.arguments.slots().iter().map(find).collect();
            assert!(
                found.iter().any(Option::is_some),
                "accumulate: no tensor among the arguments has the axis {}",
                axes[0].name
            );
            found
        }
        numbered => {
            let mapped = Mapped::find("accumulate", numbered, (&flat.arguments, &arrays));
            mapped.dimensions.iter().map(|own| Some(own[0])).collect()
        }
    };
    flat.to_results(core::accumulate(&arrays, &dimensions, size, flat.body(f)))
}
