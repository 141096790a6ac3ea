//! Moving the tensors of a tree to the shardings that its new type gives them.

use super::Tree;
use super::node::At;
use crate::layout::{NamedSharding, PartitionSpec};
use crate::mesh::BoundMesh;
use crate::shape::info::{AxisInfo, ShapeInfo};
use crate::tensor::operand::Operand;
use crate::{Error, ErrorKind};

/// Converts `tree` to `New`. `place` is given each tensor and its axes in `New`, and says where it
/// goes, or why it cannot.
pub(super) fn reshard<New: Tree>(
    operation: &str,
    tree: &impl Tree,
    place: impl Fn(Operand, &[AxisInfo]) -> Result<NamedSharding, String>,
) -> Result<New, Error> {
    // Only the new type knows which tensors change: a field of type `Tensor<Embed>` stays whole
    // while a type parameter that was `Embed` too is split. Passing through it reveals its axes.
    let (mut before, mut after) = (tree.to_node(), New::from_node(tree.to_node()).to_node());
    for ((path, old), (_, new)) in before.leaves().into_iter().zip(after.leaves()) {
        let (Some(old_axes), Some(new_axes)) = (&old.axes, &new.axes) else { continue };
        let sharding = place(Operand::new(old_axes, &old.array), new_axes).map_err(|fault| {
            Error::new(ErrorKind::Layout, format!("{operation}{}: {fault}", At(&path)))
        })?;
        if sharding != *old.array.sharding() {
            new.array = old.array.device_put(&sharding)?;
        }
    }
    Ok(New::from_node(after))
}

/// The sharding on `mesh` of a tensor whose axes become `axes`. Those that change or are among
/// `named` are split as `mesh` binds them, and the others must be able to stay exactly as they are.
pub(super) fn sharded(
    tensor: Operand,
    axes: &[AxisInfo],
    named: ShapeInfo,
    mesh: &BoundMesh,
) -> Result<NamedSharding, String> {
    let mut splits: Vec<Vec<String>> = Vec::new();
    for (dimension, axis) in axes.iter().enumerate() {
        let (held, bound) = (tensor.split(dimension), mesh.resolve(axis));
        let stays = bound.as_ref().is_none_or(|bound| bound == held)
            && (held.is_empty() || *tensor.sharding.mesh() == mesh.untyped);
        let asked = named.contains(axis) || *axis != tensor.axes[dimension];
        if !stays && !asked {
            return Err(format!(
                "`{axis}` of {tensor:#} cannot stay as it is on {mesh}; shard it in the same call"
            ));
        }
        let split = bound.unwrap_or_else(|| held.to_vec());
        for (earlier, taken) in axes.iter().zip(&splits) {
            if let Some(shared) = split.iter().find(|each| taken.contains(each)) {
                let both = format!("both `{earlier}` and `{axis}`");
                return Err(format!("{shared:?} would split {both}: from {tensor:#} to {mesh}"));
            }
        }
        splits.push(split);
    }
    NamedSharding::new(&mesh.untyped, PartitionSpec::new(splits)).map_err(|fault| fault.to_string())
}

/// The sharding of a tensor whose axes become `axes`, which differ only in splits that are gone.
pub(super) fn unsharded(tensor: Operand, axes: &[AxisInfo]) -> Result<NamedSharding, String> {
    if !tensor.is_split() {
        return Ok(tensor.sharding.clone());
    }
    let kept = |dimension: usize| match axes[dimension].over {
        [] => Vec::new(),
        _ => tensor.split(dimension).to_vec(),
    };
    let spec = PartitionSpec::new((0..axes.len()).map(kept));
    NamedSharding::new(tensor.sharding.mesh(), spec).map_err(|fault| fault.to_string())
}
