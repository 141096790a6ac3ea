//! A partition spec on a mesh, and the ranges that it gives each device.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::shape::is_too_large;
use crate::{Device, LayoutError, MAX_RANK, Mesh, PartitionSpec, Region};

/// How an array is laid over a mesh. Cloning is cheap.
///
/// Sizes need not divide. Cutting `n` in `k` gives pieces of `ceil(n / k)`, then a short one, then
/// empty ones; several mesh axes on one dimension cut it in turn. Mesh axes that the spec does not
/// name hold replicas. Trailing `None`s make no difference to equality.
#[derive(Clone)]
pub struct NamedSharding {
    mesh: Mesh,
    spec: Arc<PartitionSpec>,
}

impl NamedSharding {
    /// Binds `spec` to `mesh`.
    ///
    /// # Errors
    /// If the spec names an axis that the mesh lacks, or names one twice.
    pub fn new(mesh: &Mesh, spec: PartitionSpec) -> Result<Self, LayoutError> {
        let mut used = Vec::new();
        for (dim, axes) in spec.dims().enumerate() {
            for axis in axes {
                if axis == "None" {
                    return Err(LayoutError::StringNone { spec: spec.clone(), dim });
                } else if mesh.axis_size(axis).is_none() {
                    let (axis, nearest) = (axis.clone(), nearest_axis(mesh, axis));
                    return Err(LayoutError::UnknownAxis { axis, mesh: mesh.clone(), nearest });
                } else if used.contains(&axis) {
                    let (spec, axis) = (spec.clone(), axis.clone());
                    return Err(LayoutError::RepeatedAxis { spec, axis });
                }
                used.push(axis);
            }
        }
        Ok(NamedSharding { mesh: mesh.clone(), spec: Arc::new(spec) })
    }

    /// Binds a spec given as text, such as `P('x', None)` or `x,None`.
    ///
    /// # Errors
    /// If the text is not a spec, and as [`NamedSharding::new`].
    pub fn parse(mesh: &Mesh, spec: &str) -> Result<Self, LayoutError> {
        Self::new(mesh, spec.parse()?)
    }

    /// The whole array on every device.
    pub fn replicated(mesh: &Mesh) -> Self {
        NamedSharding { mesh: mesh.clone(), spec: Arc::default() }
    }

    /// The sharding of an array that was never placed: whole, on the first CPU device.
    pub fn unplaced() -> Self {
        static UNPLACED: LazyLock<NamedSharding> =
            LazyLock::new(|| NamedSharding::replicated(&Mesh::single(Device::cpu(0))));
        UNPLACED.clone()
    }

    /// Whether the mesh has no axes. Such an array adopts the mesh of one that it meets.
    pub fn is_unplaced(&self) -> bool {
        !self.mesh.has_axes()
    }

    /// The mesh.
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// The partition spec.
    pub fn spec(&self) -> &PartitionSpec {
        &self.spec
    }

    /// Checks that an array of this shape can have this sharding.
    ///
    /// # Errors
    /// If the spec is longer than the shape, or the shape is beyond the limits.
    pub fn check(&self, shape: &[usize]) -> Result<(), LayoutError> {
        if shape.len() > MAX_RANK {
            Err(LayoutError::RankTooHigh { rank: shape.len() })
        } else if is_too_large(shape) {
            Err(LayoutError::ShapeTooLarge { shape: shape.to_vec() })
        } else if self.spec.dims().len() > shape.len() {
            Err(LayoutError::SpecTooLong { spec: self.spec().clone(), shape: shape.to_vec() })
        } else {
            Ok(())
        }
    }

    /// What each position of the mesh holds of an array of this shape. An empty range lies at the
    /// end of its dimension.
    ///
    /// # Errors
    /// As [`NamedSharding::check`].
    pub fn regions(&self, shape: &[usize]) -> Result<Vec<Region>, LayoutError> {
        self.check(shape)?;
        let region = |position| {
            let range = |(dim, &len)| match cut(0..len, &self.mesh, self.spec.axes(dim), position) {
                range if range.is_empty() => len..len,
                range => range,
            };
            shape.iter().enumerate().map(range).collect()
        };
        Ok((0..self.mesh.devices().len()).map(region).collect())
    }

    fn split_dims(&self) -> impl Iterator<Item = (usize, &[String])> {
        self.spec.dims().enumerate().filter(|(_, axes)| !axes.is_empty())
    }
}

/// The piece of `range` that falls to `position` when the mesh axes `axes` cut it in turn.
///
/// # Panics
/// If the mesh lacks one of the axes.
pub fn cut(
    range: Range<usize>,
    mesh: &Mesh,
    axes: &[impl AsRef<str>],
    position: usize,
) -> Range<usize> {
    axes.iter().map(AsRef::as_ref).fold(range, |range, axis| {
        let place = mesh.coordinate(position, axis).zip(mesh.axis_size(axis));
        let (coordinate, pieces) = place.expect("the axis belongs to the mesh");
        crate::ranges::piece(&range, pieces, coordinate)
    })
}

fn nearest_axis(mesh: &Mesh, unknown: &str) -> Option<String> {
    let unknown: String = unknown.chars().take(64).flat_map(char::to_lowercase).collect();
    if ["none", "null", "nil", "_", "-", ""].contains(&unknown.as_str()) {
        return Some("None".to_owned());
    }
    let distance = |axis: &&str| strsim::osa_distance(&axis.to_lowercase(), &unknown);
    mesh.axes().map(|(axis, _)| axis).min_by_key(distance).map(str::to_owned)
}

impl PartialEq for NamedSharding {
    fn eq(&self, other: &Self) -> bool {
        self.mesh == other.mesh
            && (Arc::ptr_eq(&self.spec, &other.spec) || self.split_dims().eq(other.split_dims()))
    }
}

impl Eq for NamedSharding {}

impl std::hash::Hash for NamedSharding {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.mesh.hash(state);
        self.split_dims().for_each(|split| split.hash(state));
    }
}

/// Shows `P('x', None) on x=4,y=2`.
impl fmt::Display for NamedSharding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_unplaced() {
            write!(f, "whole on {}", self.mesh)
        } else {
            write!(f, "{} on {}", self.spec, self.mesh)
        }
    }
}

impl fmt::Debug for NamedSharding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NamedSharding({self})")
    }
}
