//! The pieces from which operations and rules are composed. They neither promote nor check types.

use isoshard_kernels::Dims;
use isoshard_kernels::expression::Op;
use isoshard_layout::NamedSharding;
use smallvec::{SmallVec, smallvec};

use super::Array;
use super::operand::literal;
use crate::array_type::{ArrayType, common_mesh};
use crate::dtype::Literal;
use crate::error::or_panic;
use crate::graph::innermost;
use crate::primitive::Call;
use crate::primitive::operation::{Form, Indices, Operation};
use crate::{DType, Element, Error, ErrorKind};

impl Array {
    /// Applies `form` to operands whose dimensions run along the given indices, keeping the first
    /// `rank`. Dimensions of size 1 broadcast. `name` is for messages.
    pub(crate) fn indexed(
        name: &str,
        form: Form,
        operands: &[(&Array, &[usize])],
        rank: usize,
        dtype: DType,
    ) -> Result<Array, Error> {
        let mut space = space_of(operands, rank).map_err(|error| error.about(name))?;
        if matches!(form, Form::Fold(_)) && space.len() == rank {
            // A sum of one term, which still takes the last step of every sum.
            space.push(1);
        }
        let along = |(&index, &len): (&usize, &usize)| (len == space[index]).then_some(index);
        let indices =
            operands.iter().map(|(x, indices)| indices.iter().zip(x.shape()).map(along).collect());
        let operation =
            Operation { form, indices: indices.collect(), space, rank, dtype, sharding: None };
        Array::apply(operation, &operands.iter().map(|(x, _)| *x).collect::<SmallVec<[_; 3]>>())
    }

    /// `op` of operands that broadcast as in NumPy, and have the types that it takes.
    #[track_caller]
    pub(crate) fn elementwise(op: Op, operands: &[&Array]) -> Array {
        let dtype = match op {
            Op::Less | Op::LessEqual | Op::Equal => DType::Bool,
            _ => operands[operands.len() - 1].dtype(),
        };
        Array::elementwise_as(op, operands, dtype)
    }

    /// [`Array::elementwise`] with a result of the type `dtype`.
    #[track_caller]
    pub(crate) fn elementwise_as(op: Op, operands: &[&Array], dtype: DType) -> Array {
        let rank = operands.iter().map(|x| x.rank()).max().expect("there is an operand");
        let all: Dims = (0..rank).collect();
        let operands: SmallVec<[_; 3]> =
            operands.iter().map(|&x| (x, &all[rank - x.rank()..])).collect();
        or_panic(Array::indexed(op.name(), Form::Apply(op), &operands, rank, dtype))
    }

    /// The array in `dtype`.
    pub(crate) fn convert(&self, dtype: DType) -> Array {
        if dtype == self.dtype() {
            self.clone()
        } else {
            Array::elementwise_as(Op::Cast, &[self], dtype)
        }
    }

    /// The array under `sharding`, which it may have already.
    pub(crate) fn placed(&self, sharding: &NamedSharding) -> Result<Array, Error> {
        if self.sharding() == sharding { Ok(self.clone()) } else { self.device_put(sharding) }
    }

    /// An array of the given shape, with the dimensions of this one along `indices`, and repeated along
    /// the others. This transposes, broadcasts, and adds or drops dimensions of size 1.
    pub(crate) fn spread(&self, indices: Indices, shape: &[usize]) -> Result<Array, Error> {
        self.copy(indices, shape, None)
    }

    /// The array with its dimensions along `indices`, ready to broadcast to `rank` as in NumPy.
    pub(crate) fn aligned(&self, indices: &[usize], rank: usize) -> Result<Array, Error> {
        if indices.iter().copied().eq(rank - self.rank()..rank) {
            return Ok(self.clone());
        }
        let mut shape: Dims = smallvec![1; rank];
        indices.iter().zip(self.shape()).for_each(|(&index, &len)| shape[index] = len);
        self.spread(indices.iter().copied().map(Some).collect(), &shape)
    }

    /// [`Array::spread`] to the shape of `of`, and to its sharding if that is on this mesh.
    pub(crate) fn spread_as(&self, indices: Indices, of: &ArrayType) -> Result<Array, Error> {
        let is_near = self.sharding().is_unplaced() || self.of().mesh() == of.mesh();
        self.copy(indices, &of.shape, is_near.then(|| of.sharding.clone()))
    }

    /// [`Array::spread_as`], with dimensions aligned as in NumPy. One of that shape stays as it is.
    pub(crate) fn broadcast_as(&self, of: &ArrayType) -> Result<Array, Error> {
        if self.shape() == &of.shape[..] {
            return Ok(self.clone());
        }
        let first = of.shape.len() - self.rank();
        let along = |(index, &len): (usize, &usize)| (len == of.shape[index]).then_some(index);
        self.spread_as((first..).zip(self.shape()).map(along).collect(), of)
    }

    fn copy(
        &self,
        indices: Indices,
        shape: &[usize],
        sharding: Option<NamedSharding>,
    ) -> Result<Array, Error> {
        let (space, rank, dtype) = (shape.into(), shape.len(), self.dtype());
        let copy = Operation {
            form: Form::Copy,
            indices: smallvec![indices],
            space,
            rank,
            dtype,
            sharding,
        };
        Array::apply(copy, &[self])
    }

    /// An array of the type `of` that depends on no other. It is recorded where this one is, so that it
    /// can fuse with its users instead of taking memory.
    pub(crate) fn beside(&self, form: Form, of: &ArrayType) -> Array {
        let call = Call::new(Operation::onto(form, 0, of).into(), std::iter::empty());
        Array::perform(&or_panic(call), &[], innermost([self])).remove(0)
    }

    /// `0..len` as `i64`, whole on each device, [beside](Array::beside) this array.
    pub(crate) fn counting(&self, len: usize) -> Result<Array, Error> {
        let of = ArrayType::from_dims(DType::I64, self.of().mesh(), [(len, &[][..])])?;
        Ok(self.beside(Form::Iota(0), &of))
    }

    /// `value` everywhere in an array of the type `of`, [beside](Array::beside) this one.
    pub(crate) fn full_of(&self, value: f64, of: &ArrayType) -> Array {
        self.beside(Form::Fill(Literal::nearest(value, of.dtype)), of)
    }

    pub(crate) fn zeros_of(&self, of: &ArrayType) -> Array {
        self.beside(Form::Fill(Literal::ZERO), of)
    }

    /// Zeros with this array's element type, shape and sharding.
    pub fn zeros_like(&self) -> Array {
        self.zeros_of(self.of())
    }

    /// `value` everywhere, with this array's element type, shape and sharding.
    ///
    /// # Panics
    /// If `value` is a float and the elements are not, or an integer out of their range.
    #[track_caller]
    pub fn full_like(&self, value: impl Element) -> Array {
        self.beside(
            Form::Fill(or_panic(literal("full_like", value.weak(), self.dtype()))),
            self.of(),
        )
    }

    /// Ones with this array's element type, shape and sharding.
    pub fn ones_like(&self) -> Array {
        self.full_like(1)
    }

    /// `value` in this array's element type, on each of its devices.
    pub(crate) fn scalar(&self, value: f64) -> Array {
        self.literal(Literal::nearest(value, self.dtype()), self.dtype())
    }

    /// [`Array::scalar`] of any type, and exact.
    pub(crate) fn literal(&self, value: Literal, dtype: DType) -> Array {
        let sharding = NamedSharding::replicated(self.of().mesh());
        self.beside(Form::Fill(value), &ArrayType { dtype, shape: Dims::new(), sharding })
    }

    /// The index along `dim` as an `i64`, split as this array's. The other dimensions have size 1.
    pub(crate) fn indices_along(&self, dim: usize) -> Array {
        let dims =
            self.of().dims().enumerate().map(|(d, own)| if d == dim { own } else { (1, &[][..]) });
        self.beside(
            Form::Iota(dim),
            &or_panic(ArrayType::from_dims(DType::I64, self.of().mesh(), dims)),
        )
    }
}

/// The rank to which `operands` broadcast as in NumPy, and the indices of their dimensions.
pub(super) fn trailing<const N: usize>(operands: [&Array; N]) -> (usize, [Dims; N]) {
    let rank = operands.iter().map(|x| x.rank()).max().expect("there is an operand");
    (rank, operands.map(|x| (rank - x.rank()..rank).collect()))
}

/// Checks the sizes and meshes of a composed operation, whose steps would not know its `name`.
pub(super) fn check_meeting(name: &str, operands: &[(&Array, &[usize])]) -> Result<(), Error> {
    space_of(operands, 0).map_err(|error| error.about(name))?;
    let types: SmallVec<[_; 3]> = operands.iter().map(|(x, _)| x.of().clone()).collect();
    common_mesh(name, &types).map(drop)
}

/// [`check_meeting`] for operands that broadcast as in NumPy.
pub(super) fn check_broadcast<const N: usize>(
    name: &str,
    operands: [&Array; N],
) -> Result<(), Error> {
    let (_, indices) = trailing(operands);
    check_meeting(name, &std::array::from_fn::<_, N, _>(|n| (operands[n], &indices[n][..])))
}

/// The size of each index.
fn space_of(operands: &[(&Array, &[usize])], rank: usize) -> Result<Dims, Error> {
    let indices = operands.iter().flat_map(|(_, indices)| *indices).map(|index| index + 1).max();
    let mut space: Dims = smallvec![1; indices.unwrap_or(0).max(rank)];
    let mut owners: SmallVec<[(usize, usize); 6]> = smallvec![(0, 0); space.len()];
    for (number, (array, indices)) in operands.iter().enumerate() {
        for (dim, (&index, &len)) in indices.iter().zip(array.shape()).enumerate() {
            if space[index] == 1 {
                (space[index], owners[index]) = (len, (number, dim));
            } else if len != 1 && len != space[index] {
                let (other, other_dim) = owners[index];
                return Err(size_mismatch((operands[other].0, other_dim), (array, dim)));
            }
        }
    }
    Ok(space)
}

/// The error for two dimensions that meet and differ in size.
pub(crate) fn size_mismatch((a, a_dim): (&Array, usize), (b, b_dim): (&Array, usize)) -> Error {
    let (a_len, b_len) = (a.shape()[a_dim], b.shape()[b_dim]);
    Error::new(
        ErrorKind::Shape,
        format_args!(
            "dimension {a_dim} of {a} has size {a_len}, but dimension {b_dim} of {b} has size {b_len}"
        ),
    )
}
