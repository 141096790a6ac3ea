//! The array: a type, and shards that may still be in the making.

mod activation;
mod apply;
mod arithmetic;
mod blank;
mod buffers;
mod compare;
mod convolve;
mod counting;
mod create;
mod diagonals;
mod dimensions;
mod functions;
mod host;
mod indexed;
mod join;
mod lookup;
mod normalize;
mod operand;
mod order;
mod pattern;
mod preview;
mod product;
mod promote;
mod reading;
mod reduce;
mod reshape;
mod saving;
mod shards;
mod slice;
mod sliding;
mod statistics;
mod stored;
mod subscripts;

use std::fmt;
use std::sync::Arc;

use isoshard_layout::{NamedSharding, Placement};
use isoshard_runtime::Part;
use isoshard_runtime::ranks::Seat;

pub use self::buffers::{copy_into_buffer, from_buffer, with_private_shards};
pub use self::convolve::{Roles, convolve, pool};
pub use self::dimensions::{Dimension, Dimensions};
pub(crate) use self::host::Audience;
pub(crate) use self::indexed::size_mismatch;
pub use self::lookup::Indexed;
pub use self::operand::ArrayLike;
pub(crate) use self::promote::Domain;
pub use self::reduce::{Keep, Reduced};
pub use self::saving::{as_checkpoint, as_team};
pub use self::shards::Shard;
pub use self::sliding::{Padding, Sliding};
pub(crate) use self::stored::read_own;
pub use self::stored::{Wanted, read_arrays, within_runtime};
pub use self::subscripts::{Position, Slice, Subscript, Subscripts, count};
use crate::array_type::ArrayType;
use crate::error::or_panic;
use crate::graph::{Id, Trace};
use crate::lower::Shards;
use crate::{DType, Error, runtime};

/// An immutable array, split over a mesh of devices. Its element type, shape and sharding are known
/// at run time. Cloning shares the data.
///
/// Operations broadcast as in NumPy, move their operands as needed, and give the same bits however
/// those are split. Each dimension of a result keeps the mesh axes that an operand has on it; an
/// array that was never placed adopts the mesh of one that it meets.
///
/// An operation returns as soon as its work is queued. Sizes, types or meshes that do not fit are
/// bugs, and panic at the caller's line. Any other failure poisons the result and all that follows
/// from it, and comes back from [`wait`](Array::wait), [`to_vec`](Array::to_vec) and the other
/// methods that read values. Printing an array shows its type, and never waits.
///
/// On several [ranks](crate::cluster), each holds only its own devices' shards, and all must make the
/// same calls, those that read values too. An array that was never placed is each rank's own.
///
/// # Operands
///
/// `+ - * /` take numbers, `% << >>` integers, and `& | ^ !` integers or `bool`. Either side may be
/// an array, a reference or a [scalar](ArrayLike). Integers wrap; their quotient is rounded towards
/// zero, and is 0 where the divisor is.
///
/// Operands of different types meet in the narrowest that holds all values of both. An operation
/// panics if there is none, if an integer array meets a float one, if it does not take that type,
/// if the shapes do not broadcast, or if the meshes differ.
#[derive(Clone)]
#[must_use]
pub struct Array(Arc<Contents>);

/// The results of a primitive.
pub(crate) type Arrays = smallvec::SmallVec<[Array; 1]>;

struct Contents {
    of: ArrayType,
    data: Data,
    /// The rank whose shards it has, if those are not all.
    seat: Option<Seat>,
}

enum Data {
    Shards(Arc<Placement>, Shards),
    Traced(Arc<Trace>, Id),
    Failed(Error),
}

impl Data {
    /// The shards, but for replicas that share the first one's memory.
    fn buffers(&self) -> impl Iterator<Item = &Part> {
        let held = if let Data::Shards(placement, shards) = self {
            Some((placement, shards))
        } else {
            None
        };
        held.into_iter().flat_map(|(placement, shards)| {
            shards.iter().filter_map(|(position, shard)| {
                let (first, its) = shards.first_of(placement.replicas(position))?;
                (first == position || !its.shares_buffer(shard)).then_some(shard)
            })
        })
    }
}

/// An array without its shards.
#[derive(Debug)]
pub(crate) struct Frame(ArrayType, Arc<Placement>);

impl Frame {
    /// The array with the next of `parts` for each shard that is not empty.
    pub(crate) fn around(&self, parts: &mut impl Iterator<Item = Part>) -> Array {
        let Frame(of, placement) = self;
        let shards = placement.blocks().map(|(position, _)| position).zip(parts).collect();
        Array::new(of.clone(), Data::Shards(Arc::clone(placement), shards))
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        self.data.buffers().for_each(Part::release);
    }
}

impl Array {
    fn new(of: ArrayType, data: Data) -> Self {
        data.buffers().for_each(Part::claim);
        let is_partial = matches!(&data, Data::Shards(all, own) if own.len() < all.holding());
        Array(Arc::new(Contents { of, data, seat: is_partial.then(runtime::seat).flatten() }))
    }

    /// An array of the given type that gives `error` in place of its values.
    pub(crate) fn poisoned(of: ArrayType, error: Error) -> Self {
        Array::new(of, Data::Failed(error))
    }

    /// What is left without its shards, if it has them.
    pub(crate) fn frame(&self) -> Option<Frame> {
        let Data::Shards(placement, _) = &self.0.data else { return None };
        Some(Frame(self.0.of.clone(), Arc::clone(placement)))
    }

    pub(crate) fn of(&self) -> &ArrayType {
        &self.0.of
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.0.of.dtype
    }

    /// The size of each dimension, over all shards.
    pub fn shape(&self) -> &[usize] {
        &self.0.of.shape
    }

    /// The size of one dimension, over all shards. A negative one counts from the end.
    ///
    /// # Panics
    /// If there is no such dimension.
    #[track_caller]
    pub fn size(&self, dim: impl Dimension) -> usize {
        self.shape()[or_panic(self.resolve_one("size", dim))]
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements, over all shards.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// How it is laid over its mesh.
    pub fn sharding(&self) -> &NamedSharding {
        &self.0.of.sharding
    }
}

impl AsRef<Array> for Array {
    fn as_ref(&self) -> &Array {
        self
    }
}

/// Shows `float32[8, 4] P('x', None) on x=4`.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.of.fmt(f)
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({self})")
    }
}
