//! Shapes as types, and the rules that relate them.
//!
//! A shape is `()`, one [`Axis`](crate::Axis), or a tuple of two to six. Each rule is a trait that
//! the compiler evaluates, and names in its message when an operation breaks the rule. Code with
//! concrete axes never mentions one; generic code needs few:
//!
//! | Code is generic over | Bound |
//! | --- | --- |
//! | sharding | [`B: Named<Batch>`](Named) |
//! | the whole shape, elementwise | [`S: Shape`](Shape) |
//! | the whole shape, along an axis | [`S: Has<Embed>`](Has) |
//! | the whole shape, contracted | [`S: Dot<W, A>`](Dot) |
//! | names, at a fixed rank | [`I: Axis, O: Unlike<I>`](Unlike) |
//!
//! Every trait here is sealed.

pub(crate) mod axis;
mod bounds;
mod conv;
pub(crate) mod info;
mod lookup;
pub(crate) mod mesh_axis;
mod regroup;
mod rules;
mod sharding;
mod tuples;

pub use axis::Size;
pub use bounds::{Has, Named, Shape, Unlike};
pub use conv::Conv;
pub use lookup::{Take, Taken};
pub use mesh_axis::Binding;
pub use regroup::{Flatten, Swap, Unflatten};
pub use rules::{
    Agree, Broadcast, Distinct, Dot, Join, Joined, Rename, Select, Transpose, Without,
};
pub use sharding::{Covers, DistinctMeshAxes, HasMeshAxis, Reshard, Unsharded, WellSharded};
pub use tuples::{Axes, Bindings, MeshAxes, Sizes};
