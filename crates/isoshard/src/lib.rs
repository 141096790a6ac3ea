//! Tensors sharded across a mesh of devices, with the same bits on any mesh.
//!
//! ```
//! use isoshard::{Key, prelude::*};
//!
//! axes!(Batch, Embed, Hidden);
//! mesh_axes!(X, Y);
//!
//! let x = Tensor::normal(Key::new(0), (Batch.of(64), Embed.of(300)));
//! let weight = Tensor::normal(Key::new(1), (Embed.of(300), Hidden.of(32)));
//! let on_one_device = x.dot(&weight, Embed);
//!
//! let mesh = Mesh::new((X.of(2), Y.of(3)))?;
//! let (x, weight) = (x, weight).shard(&mesh, (Batch.over(X), Embed.over(Y)));
//! let on_six: Tensor<(Sharded<Batch, X>, Hidden)> = x.dot(&weight, Embed);
//!
//! assert_eq!(on_six.fingerprint()?, on_one_device.fingerprint()?);
//! # Ok::<(), Error>(())
//! ```
//!
//! # Two levels
//!
//! A [`Tensor`] has its axes and their sharding in its type. Three rules cover its use:
//!
//! 1. Axes are picked by name: `x.sum(Batch)` works however `Batch` is sharded.
//! 2. Axes that meet must be sharded alike. Only [`shard`](Tree::shard) and
//!    [`unshard`](Tree::unshard) change a sharding.
//! 3. Code is generic over sharding with one bound per axis, [`B: Named<Batch>`](shape::Named).
//!
//! An [`Array`] knows all that only at run time, as in JAX. It has NumPy's broadcasting and
//! [`einsum`](Array::einsum), takes the meshes and specs of [`layout`], and reshards operands as
//! needed. A tensor is a view of an array, so converting either way moves nothing.
//!
//! # Errors
//!
//! A bug in the program, such as sizes that differ, panics at the caller's line. What depends on
//! data or on the machine returns an [`Error`].

#![deny(unsafe_code)]

// `nn` and `optim` derive `Tree` as a user would, and the derive names this crate.
extern crate self as isoshard;

pub mod advise;
pub mod checkpoint;
pub mod cluster;
pub mod flow;
pub mod gpu;
pub mod linalg;
mod mesh;
pub mod nn;
pub mod optim;
pub mod random;
pub mod shape;
mod tensor;
pub mod transform;
mod tree;
mod type_level;

pub use isoshard_core::{
    Array, ArrayLike, Bitwise, DType, DeviceUse, Dimensions, Element, Error, ErrorKind,
    Explanation, Fingerprint, Float, Integer, Keep, Key, MemoryUse, Number, PlannedTransfer,
    Reduced, Runtime, RuntimeBuilder, Shard, WideFloat, bf16, f16,
};
pub use isoshard_core::{Dimension, Padding, Position, Slice, Sliding, Subscript, Subscripts};

#[doc(no_inline)]
pub use crate::cluster::is_leader;
pub use crate::mesh::Mesh;
pub use crate::shape::axis::{Axis, Name, Prime, Sharded};
pub use crate::shape::mesh_axis::MeshAxis;
pub use crate::tensor::{Construct, IntoLayout, Layout, Tensor, TensorLike, Unsigned};
#[doc(no_inline)]
pub use crate::transform::{
    accumulate, custom_jvp, custom_vjp, explain, grad, hessian, jacobian, jacobian_forward, jit,
    jvp, recompute, scan, stop_gradient, value_and_grad, vjp, vmap,
};
pub use crate::tree::{Arguments, Stacked, Tree};

/// Declares tensor axes, each with optional attributes and visibility.
///
/// ```
/// isoshard::axes!(
///     /// The examples of one step.
///     pub Batch,
///     Embed,
/// );
/// ```
///
/// Axes of one spelling from two modules are different axes, and cannot meet in one operation.
///
#[doc(inline)]
pub use isoshard_macros::axes;

/// Declares mesh axes, each with optional attributes and visibility.
///
/// ```
/// isoshard::mesh_axes!(pub Data, pub Model);
/// ```
///
#[doc(inline)]
pub use isoshard_macros::mesh_axes;

/// Makes a struct or an enum a [`Tree`](trait@Tree), so that one call shards or maps all its tensors.
///
/// Each field is a tree, or else is marked `#[tree(constant)]` and is
/// `Clone + PartialEq + Debug + Send + Sync + 'static`. An enum's variant is part of the tree's structure,
/// and of its leaves' paths, as in `ffn.Dense.weight`.
///
/// Sharding changes a tensor's type, so it reaches the axes in the struct's type parameters, each
/// an axis, a shape or a tree. It leaves alone a parameter that a constant field uses, or that is
/// bounded by [`Element`] or one of its subtraits, [`MeshAxis`] or [`MeshAxes`](shape::MeshAxes).
///
/// ```
/// use isoshard::prelude::*;
/// axes!(Embed, Hidden);
/// mesh_axes!(Model);
///
/// #[derive(Clone, Debug, PartialEq)]
/// enum Activation { Identity, Square }
///
/// #[derive(Tree)]
/// struct Layer<H = Hidden, T: Float = f32> {
///     weight: Tensor<(Embed, H), T>,
///     bias: Option<Tensor<H, T>>,
///     #[tree(constant)]
///     activation: Activation,
/// }
///
/// let weight = Tensor::zeros((Embed.of(4), Hidden.of(16)));
/// let layer = Layer { weight, bias: None, activation: Activation::Square };
/// let layer = layer.shard(&Mesh::new(Model.of(2))?, Hidden.over(Model));
/// assert_eq!(layer.weight.to_string(), "[Embed: 4, Hidden@Model: 16]");
/// # Ok::<(), Error>(())
/// ```
///
#[doc(inline)]
pub use isoshard_macros::Tree;

/// Meshes and shardings that are known only at run time, as [`Array`] takes them.
pub mod layout {
    pub use isoshard_layout::{
        Device, DeviceKind, Drawing, LayoutError, Mesh, NamedSharding, PartitionSpec, Region,
    };

    /// Affine maps: where each element of a tensor lies in the shards that hold it, for layouts that
    /// no spec describes. Addresses count elements, never bytes.
    pub mod affine {
        pub use isoshard_layout::affine::{
            Addresses, AffineMap, Fault, Heads, MapError, MapWriter, Piece, PlanError, PlanSegment,
            Projection, Segment, ShardMap, Side, StatedMap,
        };
    }
}

/// What nearly every program on tensors needs.
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::shape::{Dot, Has, Join, Joined, Named, Shape, Unlike};
    #[doc(no_inline)]
    pub use crate::{
        Axis, Construct, Element, Error, Float, Integer, Mesh, MeshAxis, Name, Number, Prime,
        Sharded, Stacked, Tensor, Tree, accumulate, axes, custom_jvp, custom_vjp, explain, grad,
        hessian, jacobian, jacobian_forward, jit, jvp, mesh_axes, recompute, scan, stop_gradient,
        value_and_grad, vjp, vmap,
    };
}

/// What the macros' output refers to. It can change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::tree::constant::Constant;
    pub use crate::tree::node::Node;
    pub use crate::tree::retype::{Retype, RetypeStruct};
    pub use crate::tree::sharding::{SplitOnce, Substitute};
    pub use crate::type_level::list::{Concat, Nil};
    pub use crate::type_level::spelling::{DeclaredAxis, DeclaredMeshAxis, Digit, Spelled};
}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/advise.md")]
#[doc = include_str!("../../../docs/arrays.md")]
#[doc = include_str!("../../../docs/checkpoints.md")]
#[doc = include_str!("../../../docs/clusters.md")]
#[doc = include_str!("../../../docs/concepts.md")]
#[doc = include_str!("../../../docs/linalg.md")]
#[doc = include_str!("../../../docs/flows.md")]
#[doc = include_str!("../../../docs/gpus.md")]
#[doc = include_str!("../../../docs/maps.md")]
#[doc = include_str!("../../../docs/memory.md")]
#[doc = include_str!("../../../docs/random.md")]
#[doc = include_str!("../../../docs/operations.md")]
#[doc = include_str!("../../../docs/saving.md")]
#[doc = include_str!("../../../docs/tensors.md")]
#[doc = include_str!("../../../docs/transforms.md")]
#[doc = include_str!("../../../docs/nn.md")]
#[doc = include_str!("../../../docs/jax.md")]
struct Manual;
