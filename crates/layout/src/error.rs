//! Why a mesh, a spec or a shape is refused. Each message names the cause and the remedy.

use crate::{Device, MAX_RANK, Mesh, PartitionSpec};

/// A mesh, partition spec or shape that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum LayoutError {
    /// Text that is not a mesh or a spec.
    #[error("cannot read the {what} `{}`: {cause}", text_of(text))]
    #[non_exhaustive]
    Syntax { what: &'static str, text: String, cause: String },

    /// A mesh axis with a bad name or size.
    #[error("mesh axis '{}' {cause}", text_of(axis))]
    #[non_exhaustive]
    MeshAxis { axis: String, cause: &'static str },

    /// A mesh beyond [`Mesh::MAX_DEVICES`] or [`Mesh::MAX_AXES`].
    #[error(
        "the mesh is too large: it may have at most {} devices and {} axes",
        Mesh::MAX_DEVICES,
        Mesh::MAX_AXES
    )]
    #[non_exhaustive]
    MeshTooLarge {},

    /// A list of devices that does not fill the mesh.
    #[error("the mesh has {positions} positions and needs one device for each, not {devices}")]
    #[non_exhaustive]
    DeviceCount { positions: usize, devices: usize },

    /// A device at two positions of a mesh.
    #[error("{device} is listed twice; a device takes one position in a mesh")]
    #[non_exhaustive]
    RepeatedDevice { device: Device },

    /// A spec that names an axis which the mesh lacks.
    #[error("the mesh {mesh} has no axis '{}'; {}", text_of(axis), suggest(nearest.as_deref()))]
    #[non_exhaustive]
    UnknownAxis { axis: String, mesh: Mesh, nearest: Option<String> },

    /// A spec with `'None'` where `None` was meant.
    #[error(
        "{spec} has the string 'None' for dimension {dim}; \
         write None without quotes to leave the dimension whole"
    )]
    #[non_exhaustive]
    StringNone { spec: PartitionSpec, dim: usize },

    /// A spec that names a mesh axis twice.
    #[error(
        "{spec} uses mesh axis '{axis}' twice; \
         a mesh axis can split only one dimension, once, so remove one use"
    )]
    #[non_exhaustive]
    RepeatedAxis { spec: PartitionSpec, axis: String },

    /// A spec with more entries than the array has dimensions.
    #[error(
        "{spec} is too long for the shape {shape:?}: there is no dimension {}; \
         give at most one entry for each dimension",
        shape.len()
    )]
    #[non_exhaustive]
    SpecTooLong { spec: PartitionSpec, shape: Vec<usize> },

    /// A shape with too many dimensions.
    #[error("a shape may have at most {MAX_RANK} dimensions, not {rank}")]
    #[non_exhaustive]
    RankTooHigh { rank: usize },

    /// A shape with more elements than can be addressed.
    #[error("the shape {shape:?} is too large: the limit is 2^56 elements")]
    #[non_exhaustive]
    ShapeTooLarge { shape: Vec<usize> },
}

fn suggest(nearest: Option<&str>) -> String {
    match nearest {
        Some("None") => "to leave a dimension whole, write None".to_owned(),
        Some(axis) => format!("did you mean '{axis}'?"),
        None => "give the mesh that axis, or write None".to_owned(),
    }
}

/// A user's text, cut short and with control characters escaped, so that it is safe on a terminal.
pub(crate) fn text_of(text: &str) -> String {
    const LONGEST: usize = 120;
    let mut shown = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == LONGEST => return shown + "...",
            '\'' | '"' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}
