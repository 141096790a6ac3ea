//! Trees: tensors held in structs and containers, and handled all at once.

mod arguments;
pub(crate) mod constant;
mod containers;
mod leaves;
mod map;
pub(crate) mod node;
mod reshard;
pub(crate) mod retype;
pub(crate) mod sharding;
mod stacked;

pub use arguments::Arguments;
use arguments::owned_arguments;
use isoshard_core::internal::{joint_fingerprint, or_panic};
pub use stacked::Stacked;

use self::node::Node;
use self::reshard::{reshard, sharded, unsharded};
use crate::shape::{Axes, Covers, Distinct, Reshard, WellSharded};
use crate::{Array, Error, Fingerprint, Mesh};

/// A tensor, or any nest of structs and containers that holds tensors.
///
/// | Part of a tree | Types |
/// | --- | --- |
/// | leaf | [`Tensor`](crate::Tensor), [`Array`], [`Key`](crate::Key) |
/// | branch | a struct or an enum with [`#[derive(Tree)]`](macro@crate::Tree), a tuple, an array, `Vec`, `Option`, `BTreeMap`, `HashMap`, [`Stacked`] |
/// | constant | a number, `bool`, `char`, a string, a field marked `#[tree(constant)]` |
///
/// Constants are carried along unchanged, and so are a map's keys, which are `Ord` and `Display`.
/// Leaves are visited in the order of fields, positions and
/// sorted keys, and a leaf's *path* is those joined by dots, as in `blocks.0.weight`.
///
/// Implement the trait only by deriving it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tree of tensors",
    note = "give it `#[derive(Tree)]`, or mark a field that holds no tensor `#[tree(constant)]`",
    note = "a traced function unwraps a `Result`: what depends on values poisons its output instead"
)]
pub trait Tree: Sized + 'static {
    #[doc(hidden)]
    fn to_node(&self) -> Node;

    #[doc(hidden)]
    fn from_node(node: Node) -> Self;

    /// Puts every tensor on `mesh`, with each of `axes` sharded as given, whatever it was before.
    ///
    /// Other axes stay as they are, and so do [`Array`] leaves. A size need not divide evenly: `n`
    /// cut in `k` gives shards of `ceil(n / k)`, then a short one, then empty ones.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch, Embed);
    /// # mesh_axes!(X, Y);
    /// let mesh = Mesh::new((X.of(4), Y.of(2)))?;
    /// let x = Tensor::zeros((Batch.of(8), Embed.of(16)));
    ///
    /// let rows = x.shard(&mesh, Batch.over((X, Y)));
    /// assert_eq!(rows.to_string(), "[Batch@(X, Y): 8, Embed: 16]");
    /// let columns = rows.shard(&mesh, (Batch, Embed.over(X)));
    /// assert_eq!(columns.to_string(), "[Batch: 8, Embed@X: 16]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// Where [`try_shard`](Tree::try_shard) fails.
    #[must_use]
    #[track_caller]
    fn shard<M: Covers<P>, P: Distinct>(&self, mesh: &Mesh<M>, axes: P) -> Self::Output
    where
        Self: Reshard<P, Output: WellSharded>,
    {
        or_panic(self.try_shard(mesh, axes))
    }

    /// Like [`shard`](Tree::shard), for meshes that are not known to go together.
    ///
    /// # Errors
    ///
    /// If an axis that `axes` does not name cannot stay as it is, because it is split on another
    /// mesh, `mesh` binds its mesh axes differently, or one of `axes` needs the same devices.
    fn try_shard<M: Covers<P>, P: Distinct>(
        &self,
        mesh: &Mesh<M>,
        _axes: P,
    ) -> Result<Self::Output, Error>
    where
        Self: Reshard<P, Output: WellSharded>,
    {
        reshard("shard", self, |tensor, axes| sharded(tensor, axes, P::INFO, &mesh.bound))
    }

    /// Gathers `axes`, so that every device has the whole of them. Tensors stay on their mesh.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// # mesh_axes!(X);
    /// let sharded = Tensor::ones(Mesh::new(X.of(4))?.layout(Batch.over(X).of(8)));
    /// let gathered: Tensor<Batch> = sharded.unshard(Batch);
    /// assert_eq!(gathered.local_shards()?[3].data().shape(), [8]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    fn unshard<A: Axes>(&self, _axes: A) -> Self::Output
    where
        Self: Reshard<A::Names>,
    {
        or_panic(reshard("unshard", self, unsharded))
    }

    /// Every leaf with its path, in order.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// let tree = (vec![Tensor::zeros(()), Tensor::zeros(())], 0.5, Some(Tensor::ones(())));
    /// assert!(tree.leaves().iter().map(|(path, _)| path).eq(["0.0", "0.1", "2"]));
    /// ```
    fn leaves(&self) -> Vec<(String, Array)> {
        self.to_node().leaves().into_iter().map(|(path, leaf)| (path, leaf.array.clone())).collect()
    }

    /// Waits for the values of all leaves.
    ///
    /// # Errors
    ///
    /// That of the first leaf that is poisoned or traced.
    fn wait(&self) -> Result<(), Error> {
        self.to_node().flatten().1.iter().try_for_each(Array::wait)
    }

    /// A hash of the [`Fingerprint`]s of all leaves in order, or that of the only one. Paths and
    /// constants play no part, and nothing is copied together.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// # mesh_axes!(X);
    /// let tree = (Tensor::ones(Batch.of(5)), Tensor::full((), 7_u8));
    /// let sharded = tree.shard(&Mesh::new(X.of(3))?, Batch.over(X));
    /// assert_eq!(sharded.fingerprint()?, tree.fingerprint()?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`wait`](Tree::wait).
    fn fingerprint(&self) -> Result<Fingerprint, Error> {
        joint_fingerprint(&self.to_node().flatten().1)
    }

    /// The elements of all leaves, in order, as one array of rank 1.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// let tree = (Tensor::ones(Batch.of(2)), Tensor::zeros(()));
    /// assert_eq!(tree.ravel().to_vec::<f32>()?, [1.0, 1.0, 0.0]);
    /// assert_eq!(tree.unravel(&(tree.ravel() + 1.0)).1.item()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If there is no leaf, and where [`Array::concatenate`] does.
    #[track_caller]
    fn ravel(&self) -> Array {
        map::ravel(self.to_node())
    }

    /// The tree that [`ravel`](Tree::ravel)s to `elements`, with this one's types and shardings.
    ///
    /// # Panics
    ///
    /// Unless `elements` has rank 1, and as many elements as the leaves.
    #[must_use]
    #[track_caller]
    fn unravel(&self, elements: &Array) -> Self {
        Self::from_node(map::unravel(self.to_node(), elements))
    }

    /// The tree with `f` applied to each leaf.
    ///
    /// Leaves differ in their axes and element types, so `f` sees each as an [`Array`]. This is not
    /// called `map`, which would hide `Option::map` and `array::map` behind a reference.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// let (a, b) = (Tensor::ones(()), Tensor::full((), 2.0_f64)).map_leaves(|leaf| leaf * 10.0);
    /// assert_eq!((a.item()?, b.item()?), (10.0, 20.0));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If `f` changes the element type, the sizes, the sharding or the mesh of a tensor.
    #[must_use]
    #[track_caller]
    fn map_leaves(&self, mut f: impl FnMut(&Array) -> Array) -> Self {
        self.map_with_path(|_, leaf| f(leaf))
    }

    /// Like [`map_leaves`](Tree::map_leaves), and `f` is given each leaf's path first.
    #[must_use]
    #[track_caller]
    fn map_with_path(&self, mut f: impl FnMut(&str, &Array) -> Array) -> Self {
        Self::from_node(map::map(self.to_node(), &mut f))
    }

    /// The tree with `f` applied to each leaf and the leaf at the same path in `other`.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// let weights = vec![Tensor::full((), 3.0), Tensor::full((), 5.0)];
    /// let gradients = vec![Tensor::ones(()), Tensor::ones(())];
    /// let weights = weights.zip_map(&gradients, |weight, gradient| weight - gradient * 0.5);
    /// assert_eq!(weights[1].item()?, 4.5);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// With the path in the message, if the trees differ in a length, a key, a variant or a
    /// constant, if two tensors [do not fit](crate::Tensor#operands-that-do-not-fit), and where
    /// [`map_leaves`](Tree::map_leaves) would.
    #[must_use]
    #[track_caller]
    fn zip_map(&self, other: &Self, mut f: impl FnMut(&Array, &Array) -> Array) -> Self {
        self.zip_map_with_path(other, |_, left, right| f(left, right))
    }

    /// Like [`zip_map`](Tree::zip_map), and `f` is given each pair's path first.
    #[must_use]
    #[track_caller]
    fn zip_map_with_path(
        &self,
        other: &Self,
        mut f: impl FnMut(&str, &Array, &Array) -> Array,
    ) -> Self {
        Self::from_node(map::zip_map(self.to_node(), other.to_node(), &mut f))
    }

    /// The number of elements in all leaves, which for a model is that of its parameters.
    fn element_count(&self) -> usize {
        self.to_node().flatten().1.iter().map(Array::len).sum()
    }
}
