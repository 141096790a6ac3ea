//! Applying a function to each index of an axis, all at once.

use isoshard_core::transform as core;

use super::along::{Along, Lead, Mapped};
use super::flat::Flat;
use crate::{Arguments, Array, Tree};

/// What `f` returns for each index of `axis`, along that axis, which comes first.
///
/// `f` sees `arguments` [without the axis](Along), and what it captures is shared by all indices.
/// Each result has the bits that a loop would give. A sharded axis stays sharded, so each device
/// works on its own indices.
///
/// ```
/// # use isoshard::prelude::*;
/// # axes!(Batch, Embed);
/// let x = Tensor::from_vec((Embed.of(2), Batch.of(2)), vec![3.0, 5.0, 4.0, 12.0])?;
/// let lengths: Tensor<Batch, f64> = vmap(Batch, &x, |x| x.dot(x, Embed).sqrt());
/// assert_eq!(lengths.to_vec()?, [5.0, 13.0]);
///
/// let lengths = vmap(1, x.as_array(), |x| x.square().sum(0).sqrt());
/// assert_eq!(lengths.to_vec::<f64>()?, [5.0, 13.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// A captured tensor may have an axis of the same name. That is another axis, as in two nested
/// loops, and a result can keep it only under another name.
///
/// # Panics
///
/// If the arguments differ in the size, the mesh or the binding of the axis, or a dimension is out
/// of range. With a named axis, also if a mesh axis that splits it splits another axis of a value
/// in `f`, since one of the two would have to be gathered. For a returned tensor, that is an error
/// of `cargo build`.
#[track_caller]
pub fn vmap<D: Along<A, Axes: Lead<R>>, A: Arguments, R: Tree>(
    axis: D,
    arguments: A,
    f: impl FnOnce(<D::Example as Arguments>::Traced<'_>) -> R,
) -> <D::Axes as Lead<R>>::Output {
    const { assert!(!D::Axes::CLASHES, "the result uses a mesh axis twice") };
    let (structure, arrays) = arguments.into_node().flatten();
    let mapped = Mapped::find("vmap", axis.selection(), (&structure, &arrays));
    let flat = Flat::<D::Example, R>::of(structure);
    let (results, clash) = nested(&arrays, &mapped.dimensions, Box::new(flat.body(f)));
    if let (Some(axes), Some(value)) = (mapped.leading(), clash) {
        panic!(
            "vmap: {axes:#} cannot stay split beside the function's value {value}; \
             `unshard` or `shard` one of the two"
        );
    }
    Tree::from_node(flat.results().fill(mapped.settle(flat.results(), results)))
}

/// One `vmap` inside another, for each of the `dimensions` of every array in turn.
#[track_caller]
fn nested(
    arrays: &[Array],
    dimensions: &[Vec<usize>],
    body: Box<dyn core::Body + '_>,
) -> (Vec<Array>, Option<String>) {
    if dimensions[0].is_empty() {
        return (body(arrays.into()), None);
    }
    let outer: Vec<_> = dimensions.iter().map(|own| Some(own[0])).collect();
    let left = |own: &Vec<usize>| own[1..].iter().map(|&d| d - usize::from(d > own[0])).collect();
    let (inner, mut within): (Vec<_>, _) = (dimensions.iter().map(left).collect(), None);
    let (results, clash) = core::vmap_with_clash(arrays, &outer, |examples: Vec<Array>| {
        let results;
        (results, within) = nested(&examples, &inner, body);
        results
    });
    (results, within.or(clash))
}
