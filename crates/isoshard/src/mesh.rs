//! Typed meshes: labels in the type, bound at run time to the axes of an untyped mesh.

use std::fmt;
use std::marker::PhantomData;

use crate::layout::{self, Device, NamedSharding, PartitionSpec};
use crate::shape::info::AxisInfo;
use crate::shape::{Axes, Bindings, Covers, Distinct, DistinctMeshAxes, MeshAxes, Sizes};
use crate::shape::{HasMeshAxis, WellSharded};
use crate::{Error, ErrorKind, Layout, MeshAxis, Tensor};

/// Devices arranged along the mesh axes `M`.
///
/// The axes are logical. With [`new`](Mesh::new) each is one axis of a grid of devices. With
/// [`bind`](Mesh::bind) each stands for any number of the axes of a [`layout::Mesh`], so one
/// compiled program serves every layout that a configuration file can ask for.
#[derive(Clone, PartialEq, Eq)]
pub struct Mesh<M> {
    pub(crate) bound: BoundMesh,
    axes: PhantomData<M>,
}

/// A [`Mesh`] without its type, so that the code that uses it is compiled once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BoundMesh {
    pub(crate) untyped: layout::Mesh,
    /// Each label, and the axes of `untyped` that it stands for.
    bindings: Vec<(&'static str, Vec<String>)>,
}

impl<M: MeshAxes> Mesh<M> {
    /// Arranges as many CPU devices as the sizes ask for, whatever the number of cores.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// mesh_axes!(X, Y);
    /// let mesh = Mesh::new((X.of(4), Y.of(2)))?;
    /// assert_eq!(mesh.untyped().devices().len(), 8);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a size is zero, or [`layout::Mesh::new`] allows fewer devices.
    pub fn new(sizes: impl Sizes<Axes = M>) -> Result<Self, Error>
    where
        M: DistinctMeshAxes,
    {
        let axes = M::LABELS.iter().copied().zip(sizes.into_sizes());
        Ok(Self::one_to_one(layout::Mesh::new(axes)?))
    }

    /// Arranges the given devices, in row-major order.
    ///
    /// ```
    /// # use isoshard::{layout::Device, prelude::*};
    /// mesh_axes!(X);
    /// let mesh = Mesh::with_devices(X.of(2), [5, 3].map(Device::cpu))?;
    /// assert_eq!(mesh.untyped().devices()[0], Device::cpu(5));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`new`](Mesh::new), and unless there is one distinct device for each position.
    pub fn with_devices(
        sizes: impl Sizes<Axes = M>,
        devices: impl IntoIterator<Item = Device>,
    ) -> Result<Self, Error>
    where
        M: DistinctMeshAxes,
    {
        let axes = M::LABELS.iter().copied().zip(sizes.into_sizes());
        Ok(Self::one_to_one(layout::Mesh::with_devices(axes, devices)?))
    }

    /// Makes each typed mesh axis stand for zero or more axes of `untyped`.
    ///
    /// A tensor axis split over a mesh axis that stands for none is whole on every device, and
    /// tensors are replicated along the axes of `untyped` that no binding mentions.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// mesh_axes!(Data, Model);
    /// let untyped = "host=2,chip=4".parse()?;
    /// let mesh = Mesh::bind(&untyped, (Data.bound_to(["host", "chip"]), Model.bound_to([])))?;
    /// assert_eq!((mesh.size(Data), mesh.size(Model)), (8, 1));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `untyped` lacks one of the axes, or one is bound twice.
    pub fn bind(untyped: &layout::Mesh, bindings: impl Bindings<Axes = M>) -> Result<Self, Error>
    where
        M: DistinctMeshAxes,
    {
        let mesh = Self::unchecked(untyped.clone(), bindings.into_bindings());
        mesh.bound.check()?;
        Ok(mesh)
    }

    fn one_to_one(untyped: layout::Mesh) -> Self {
        Self::unchecked(untyped, M::LABELS.iter().map(|label| vec![label.to_string()]).collect())
    }

    pub(crate) fn unchecked(untyped: layout::Mesh, bindings: Vec<Vec<String>>) -> Self {
        let bindings = M::LABELS.iter().copied().zip(bindings).collect();
        Mesh { bound: BoundMesh { untyped, bindings }, axes: PhantomData }
    }

    /// The number of shards that a split over `axis` makes.
    pub fn size<A: MeshAxis>(&self, axis: A) -> usize
    where
        M: HasMeshAxis<A>,
    {
        self.binding(axis).iter().filter_map(|axis| self.untyped().axis_size(axis)).product()
    }

    /// The axes of the [untyped](Mesh::untyped) mesh that `axis` stands for.
    pub fn binding<A: MeshAxis>(&self, _axis: A) -> &[String]
    where
        M: HasMeshAxis<A>,
    {
        self.bound.binding(A::LABEL).expect("`HasMeshAxis` found the label")
    }

    /// The untyped mesh underneath.
    pub fn untyped(&self) -> &layout::Mesh {
        &self.bound.untyped
    }

    /// Places sizes on this mesh. Given the result, a constructor makes each shard where it
    /// belongs.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch, Embed);
    /// # mesh_axes!(X);
    /// let mesh = Mesh::new(X.of(4))?;
    /// let x = Tensor::zeros(mesh.layout((Batch.over(X).of(8), Embed.of(16))));
    /// assert_eq!(x.local_shards()?[0].data().shape(), [2, 16]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn layout<S: Distinct>(&self, sizes: impl Sizes<Axes = S>) -> Layout<S>
    where
        M: Covers<S>,
        Tensor<S>: WellSharded,
    {
        Layout::new(sizes.into_sizes(), self.sharding::<S>())
    }

    /// The untyped sharding that the shape `S` means on this mesh.
    pub(crate) fn sharding<S: Axes>(&self) -> NamedSharding
    where
        M: Covers<S>,
        Tensor<S>: WellSharded,
    {
        let resolve = |axis| self.bound.resolve(axis).expect("`Covers` found every label");
        NamedSharding::new(self.untyped(), PartitionSpec::new(S::INFO.iter().map(resolve)))
            .expect("distinct labels are bound to distinct axes of the mesh")
    }
}

/// The sharding of an array that has just these `dimensions` of one with `sharding`, each at most once.
pub(crate) fn sharding_along(sharding: &NamedSharding, dimensions: &[usize]) -> NamedSharding {
    if sharding.is_unplaced() {
        return sharding.clone();
    }
    let spec = PartitionSpec::new(dimensions.iter().map(|&each| sharding.spec().axes(each)));
    NamedSharding::new(sharding.mesh(), spec).expect("it is part of a sharding")
}

impl BoundMesh {
    fn binding(&self, label: &str) -> Option<&[String]> {
        self.bindings.iter().find(|(each, _)| *each == label).map(|(_, axes)| &axes[..])
    }

    /// The untyped mesh axes that split `axis`, if this mesh has all its labels.
    pub(crate) fn resolve(&self, axis: &AxisInfo) -> Option<Vec<String>> {
        let bindings = axis.over.iter().map(|label| self.binding(label));
        Some(bindings.collect::<Option<Vec<_>>>()?.concat())
    }

    fn check(&self) -> Result<(), Error> {
        let mut taken: Vec<(&String, &str)> = Vec::new();
        for (label, axes) in &self.bindings {
            for axis in axes {
                let refuse = |reason| {
                    let message = format!("cannot bind `{label}` to {axis:?}: {reason}");
                    Err(Error::new(ErrorKind::Layout, message))
                };
                if self.untyped.axis_size(axis).is_none() {
                    return refuse(format!("the mesh {} has no such axis", self.untyped));
                }
                if let Some((_, owner)) = taken.iter().find(|(other, _)| *other == axis) {
                    return refuse(format!("`{owner}` is bound to it already"));
                }
                taken.push((axis, label));
            }
        }
        Ok(())
    }
}

/// Shows the untyped mesh, then each binding that is not to the axis of the same name.
impl fmt::Display for BoundMesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.untyped)?;
        let mut separator = " with";
        for (label, axes) in self.bindings.iter().filter(|(label, axes)| *axes != [*label]) {
            write!(f, "{separator} {label}=({})", axes.join(","))?;
            separator = ",";
        }
        Ok(())
    }
}

impl<M> fmt::Display for Mesh<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bound.fmt(f)
    }
}

impl<M> fmt::Debug for Mesh<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mesh({self})")
    }
}
