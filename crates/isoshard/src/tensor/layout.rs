//! What a constructor needs to know besides the values: sizes, and where they go.

use std::fmt;
use std::marker::PhantomData;

use super::convert::{check_splits, check_type};
use super::operand::Operand;
use crate::layout::NamedSharding;
use crate::shape::{Axes, Distinct, Join, Joined, Sizes, Unsharded};
use crate::type_level::{seal, sealed};
use crate::{Array, Element, Error, ErrorKind, Tensor};

/// The sizes and the sharding of a tensor with the axes `S`, without its values.
///
/// It comes from [`Mesh::layout`](crate::Mesh::layout) or
/// [`Tensor::layout`](crate::Tensor::layout).
#[derive(Clone)]
pub struct Layout<S> {
    pub(crate) sizes: Vec<usize>,
    pub(crate) sharding: NamedSharding,
    axes: PhantomData<S>,
}

impl<S: Axes> Layout<S> {
    pub(crate) fn new(sizes: Vec<usize>, sharding: NamedSharding) -> Self {
        Layout { sizes, sharding, axes: PhantomData }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.sizes
    }

    /// How an [`Array`] with this layout is sharded.
    pub fn sharding(&self) -> &NamedSharding {
        &self.sharding
    }

    /// Gives a type to an `array` that was made with this [shape](Layout::shape) and this
    /// [sharding](Layout::sharding).
    ///
    /// # Errors
    ///
    /// If it has others, or another element type.
    pub fn adopt<T: Element>(&self, array: Array) -> Result<Tensor<S, T>, Error> {
        check_type(&array, S::INFO, T::DTYPE)?;
        check_splits(&array, S::INFO, &self.sharding)?;
        let kind =
            match (array.shape() == self.sizes, array.sharding().mesh() == self.sharding.mesh()) {
                (true, true) => return Ok(Tensor::unchecked(array)),
                (false, _) => ErrorKind::Shape,
                (true, false) => ErrorKind::Layout,
            };
        Err(Error::new(kind, format_args!("expected {self:?}, found {array}")))
    }

    /// The number of elements, over all shards, or `usize::MAX` if there are more.
    pub fn len(&self) -> usize {
        self.sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// Whether an axis has size zero.
    pub fn is_empty(&self) -> bool {
        self.sizes.contains(&0)
    }

    /// These axes, then those of `other`, each sized and split as it is.
    ///
    /// # Panics
    ///
    /// If the two are on different meshes, or use the same mesh axis.
    #[track_caller]
    pub fn join<R: Axes>(&self, other: impl IntoLayout<Axes = R>) -> Layout<Joined<S, R>>
    where
        S: Join<R>,
    {
        let other = other.into_layout();
        match self.operand().join(&other.operand()) {
            Ok(sharding) => Layout::new([&self.sizes[..], &other.sizes].concat(), sharding),
            Err(fault) => panic!("join: {fault}"),
        }
    }

    pub(super) fn operand(&self) -> Operand<'_> {
        Operand { axes: S::INFO, sizes: &self.sizes, sharding: &self.sharding }
    }
}

/// What constructors take: a [`Layout`], a reference to one, or plain sizes.
///
/// Plain sizes, such as `(Batch.of(8), Embed.of(16))`, give a tensor on one device that adopts the
/// mesh of any tensor that it meets. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a layout or a list of unsharded sizes",
    note = "write sizes such as `(Batch.of(8), Embed.of(16))`, or, to shard, `mesh.layout(sizes)`"
)]
pub trait IntoLayout {
    /// The axes of the tensor.
    type Axes;
    /// The layout that it stands for.
    fn into_layout(self) -> Layout<Self::Axes>;
    sealed!();
}

#[diagnostic::do_not_recommend]
impl<Z: Sizes<Axes: Unsharded>> IntoLayout for Z {
    type Axes = Z::Axes;
    fn into_layout(self) -> Layout<Z::Axes> {
        Layout::new(self.into_sizes(), NamedSharding::unplaced())
    }
    seal!();
}

#[diagnostic::do_not_recommend]
impl<S: Distinct> IntoLayout for Layout<S> {
    type Axes = S;
    fn into_layout(self) -> Self {
        self
    }
    seal!();
}

#[diagnostic::do_not_recommend]
impl<S: Distinct> IntoLayout for &Layout<S> {
    type Axes = S;
    fn into_layout(self) -> Layout<S> {
        self.clone()
    }
    seal!();
}

impl<S: Axes> fmt::Display for Layout<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.operand().to_string())
    }
}

impl<S: Axes> fmt::Debug for Layout<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.operand())
    }
}
