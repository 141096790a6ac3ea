//! Which box of a `DTensor` one rank holds, by the mesh and the placements that it pickled.

use isoshard_layout::affine::Sizes;

use crate::Result;
use crate::error::{error, refuse};
use crate::model::{TensorView, Value, check_axes, check_shape};

/// What a rank holds of a tensor.
pub(in crate::formats) struct Part<'a> {
    /// The shape of the full tensor.
    pub(in crate::formats) shape: Sizes,
    /// The index there of the first element.
    pub(in crate::formats) corner: Sizes,
    pub(in crate::formats) local: &'a TensorView,
}

impl<'a> Part<'a> {
    /// The part that a `DTensor` is, or the whole of a plain tensor. `None` is for the name of an entry.
    pub(in crate::formats) fn of(tensor: &'a Value) -> Result<Option<Self>> {
        let (shape, local, spec): (Sizes, _, _) = match (tensor, tensor.as_object()) {
            (Value::View(local), _) => (local.shape.clone(), &**local, None),
            (_, Some(object)) => (
                object.arguments.first().unwrap_or(&Value::None).to()?,
                tensor.field("_local_tensor")?,
                Some(tensor.field::<&Value>("_spec")?),
            ),
            _ => return Ok(None),
        };
        check_shape(&shape)?;
        let mut part = Part { corner: Sizes::from_elem(0, shape.len()), shape, local };
        spec.map_or(Ok(()), |spec| part.place(spec))?;
        Ok(Some(part))
    }

    fn place(&mut self, spec: &Value) -> Result<()> {
        let mesh: &Value = spec.field("mesh")?;
        let Some(coordinate) = mesh.optional::<Sizes>("_coordinate_on_dim")? else {
            // The rank is outside the mesh.
            return match self.local.elements() {
                0 => Ok(()),
                _ => Err(unknown_mesh()),
            };
        };
        let sizes = mesh_sizes(mesh).ok_or_else(unknown_mesh)?;
        if sizes.len() != coordinate.len() || coordinate.iter().zip(&sizes).any(|(at, n)| at >= n) {
            refuse!(Format, "the rank is at {coordinate:?} in a mesh of {sizes:?}");
        }
        let mut shape = self.shape.clone();
        for (axis, mesh_axes) in cuts(spec, &sizes, shape.len())?.into_iter().enumerate() {
            for mesh_axis in mesh_axes {
                let width = shape[axis].div_ceil(sizes[mesh_axis]);
                let start = shape[axis].min(width * coordinate[mesh_axis]);
                self.corner[axis] += start;
                shape[axis] = width.min(shape[axis] - start);
            }
        }
        if shape != self.local.shape && !(shape.contains(&0) && self.local.elements() == 0) {
            let local = &self.local.shape;
            refuse!(
                Format,
                "its part has the shape {local:?}, where its placements give {shape:?}"
            );
        }
        Ok(())
    }
}

fn unknown_mesh() -> crate::Error {
    error!(Unsupported, "its DeviceMesh is of a form that is not read")
}

/// The fields are private, and have changed twice.
fn mesh_sizes(mesh: &Value) -> Option<Sizes> {
    let Some(layout) = mesh.get("_layout") else {
        return Some(mesh.get("mesh")?.as_view()?.shape.clone());
    };
    match layout.get("axes") {
        Some(axes) => axes.as_sequence()?.iter().map(|axis| product(axis.get("shape")?)).collect(),
        None => {
            let shape = layout.get("shape")?;
            shape.as_sequence().unwrap_or(std::slice::from_ref(shape)).iter().map(product).collect()
        }
    }
}

/// An axis that was flattened from several has a tuple for its size.
fn product(size: &Value) -> Option<usize> {
    let Some(factors) = size.as_sequence() else { return size.as_usize() };
    factors.iter().try_fold(1_usize, |total, factor| total.checked_mul(product(factor)?))
}

/// For each axis of the tensor, the axes of the mesh that cut it, in the order in which they do.
fn cuts(spec: &Value, sizes: &[usize], axes: usize) -> Result<Vec<Vec<usize>>> {
    let placements: &[Value] = spec.field("placements")?;
    check_axes(placements.len())?;
    if placements.len() != sizes.len() {
        refuse!(Format, "it has {} placements on a mesh of {sizes:?}", placements.len());
    }
    let mut cuts = vec![Vec::<usize>::new(); axes];
    for (mesh_axis, placement) in placements.iter().enumerate().rev() {
        let earlier: usize = match placement.class().map_or("", |class| &class.name) {
            "Replicate" => continue,
            "Shard" => 1,
            "_StridedShard"
                if spec.optional("use_strided_shard_as_shard_order")? != Some(false) =>
            {
                placement.field("split_factor")?
            }
            name if name.ends_with("Partial") => {
                refuse!(
                    Unsupported,
                    "it is Partial, a sum that has yet to be taken, which is not read"
                )
            }
            _ => refuse!(Unsupported, "its placement is {}, which is not read", placement.kind()),
        };
        let axis: i64 = placement.field("dim")?;
        let Some(cuts) = cuts.get_mut(if axis < 0 { axis + axes as i64 } else { axis } as usize)
        else {
            refuse!(Format, "it is cut along axis {axis} of {axes}");
        };
        // A strided shard cuts after those later axes of the mesh that make `split_factor` pieces.
        let pieces =
            |count| cuts.iter().take(count).try_fold(1_usize, |n, &by| n.checked_mul(sizes[by]));
        let Some(position) = (0..=cuts.len()).find(|&count| pieces(count) == Some(earlier)) else {
            refuse!(Unsupported, "its strided shards are not boxes, and are not read");
        };
        cuts.insert(position, mesh_axis);
    }
    for stated in spec.optional::<&[Value]>("shard_order")?.unwrap_or_default() {
        if let Some([axis, order]) = stated.as_object().map(|stated| &stated.arguments[..])
            && cuts.get(axis.to::<usize>()?) != Some(&order.to()?)
        {
            refuse!(Unsupported, "its shard_order is not that of its placements, and is not read");
        }
    }
    Ok(cuts)
}
