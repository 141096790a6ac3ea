//! The length of a whole tree, and limiting it.

use super::{wide, widened};
use crate::layout::NamedSharding;
use crate::{DType, Tensor, Tree};

/// The square root of the sum of the squares of all floats in `tree`. Leaves are added in order.
///
/// # Panics
///
/// If the leaves are on different meshes.
#[track_caller]
pub fn global_norm(tree: &impl Tree) -> Tensor<(), f64> {
    let mut total = Tensor::full((), 0.0).into_array();
    for (_, leaf) in tree.leaves().iter().filter(|(_, leaf)| leaf.dtype().is_float()) {
        total += wide(leaf).square().sum(..).cast(DType::F64);
    }
    Tensor::try_from(total.sqrt()).expect("a sum over all dimensions has none")
}

/// `gradients`, scaled down so that their [`global_norm`] is `limit`. Shorter ones keep their bits.
///
/// # Panics
///
/// Unless `limit` is positive and finite, and as [`global_norm`].
#[must_use]
#[track_caller]
pub fn clip_by_global_norm<P: Tree>(gradients: &P, limit: f64) -> P {
    assert!(limit > 0.0 && limit.is_finite(), "clip_by_global_norm: the limit is {limit}");
    let scale = (limit / global_norm(gradients)).minimum(1.0).into_array();
    // A leaf that was never placed must not adopt the mesh of the others.
    let unplaced = scale.device_put(&NamedSharding::unplaced()).expect("it splits no dimension");
    gradients.map_leaves(|leaf| {
        let scale = if leaf.sharding().is_unplaced() { &unplaced } else { &scale };
        widened(leaf, |leaf| scale.cast(leaf.dtype()) * leaf)
    })
}
