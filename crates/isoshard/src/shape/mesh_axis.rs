//! The axes of a typed mesh.

use std::fmt::Debug;

use super::Size;
use crate::type_level::logic::Yes;
use crate::type_level::spelling::{DeclaredMeshAxis, NameEq};
use crate::type_level::{seal, sealed};

/// An axis of a [`Mesh`](crate::Mesh). Like a tensor axis, it is both a type and a value.
///
/// Declare mesh axes with [`mesh_axes!`](crate::mesh_axes). The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a mesh axis",
    note = "declare mesh axes with `mesh_axes!`"
)]
pub trait MeshAxis:
    Copy + Default + Debug + Send + Sync + 'static + NameEq<Self, Equal = Yes>
{
    #[doc(hidden)]
    const LABEL: &'static str;
    sealed!();

    /// Pairs the mesh axis with a number of devices, for [`Mesh::new`](crate::Mesh::new).
    fn of(self, devices: usize) -> Size<Self> {
        Size(self, devices)
    }

    /// Pairs the mesh axis with zero or more axes of an untyped mesh, major first, for
    /// [`Mesh::bind`](crate::Mesh::bind).
    fn bound_to<'a>(self, axes: impl IntoIterator<Item = &'a str>) -> Binding<Self> {
        Binding(self, axes.into_iter().map(String::from).collect())
    }
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<M: DeclaredMeshAxis> MeshAxis for M {
    const LABEL: &'static str = M::TEXT;
    seal!();
}

/// A mesh axis with the axes of an untyped mesh that it stands for, such as `Data.bound_to(["x"])`.
#[derive(Clone, Debug)]
pub struct Binding<M>(M, pub(crate) Vec<String>);
