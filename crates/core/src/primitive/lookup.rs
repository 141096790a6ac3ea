//! Reading and writing the rows of a table that an array of indices names.

use isoshard_kernels::{Dims, ReduceOp};
use smallvec::smallvec;

use super::operation::{Fold, Form, Indices, dim_along, in_batch};
use super::{Batch, Call, Factor, Rules, Tangents, Types, Work, not_linear};
use crate::array_type::{ArrayType, common_mesh};
use crate::dtype::wide;
use crate::error::refuse;
use crate::plan::{Plan, taken_type};
use crate::{Array, DType, Error};

/// Indices are `u64`, and only `Check` takes any that are out of range.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
pub(crate) enum Lookup {
    /// Of indices and the largest of them: the indices, or a failure. Every device sees the same
    /// largest, so all fail, and with one message.
    Check(Limit),
    /// Of a table and indices.
    Take(Addressing),
    /// Of a table, indices and sources. The last source for an element wins.
    Scatter(Addressing),
    /// Of a table, indices and sources.
    ScatterAdd(Addressing),
}

/// What indices must stay within, and the words for one that does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Limit {
    pub(crate) operation: &'static str,
    pub(crate) size: usize,
    /// The length of the slice that starts at each, if they are offsets.
    pub(crate) slice: Option<usize>,
    /// Whether they were of a signed type, so that the largest ones are negative.
    pub(crate) is_signed: bool,
}

/// How a table and its indices lie in the shape of what is taken or scattered. The dimensions of that
/// shape which the table lacks are the *positions*.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Addressing {
    pub(crate) shape: Dims,
    /// The dimension of the table that the indices count along.
    pub(crate) dim: usize,
    /// It has `None` at `dim`.
    pub(crate) table: Indices,
    pub(crate) indices: Indices,
    /// Whether no two positions can name the same element.
    pub(crate) is_unique: bool,
}

impl Limit {
    pub(crate) fn check(self, largest: u64) -> Result<(), Error> {
        let Limit { operation, size, slice, is_signed } = self;
        if u128::from(largest) + slice.unwrap_or(1) as u128 <= size as u128 {
            return Ok(());
        }
        let index: i128 = if is_signed { largest.cast_signed().into() } else { largest.into() };
        match slice {
            Some(len) => refuse!(
                Index,
                "{operation}: a slice of length {len} at offset {index} is out of range for size {size}"
            ),
            None => refuse!(Index, "{operation}: index {index} is out of range for size {size}"),
        }
    }

    /// `indices` as `u64`, poisoned if any is out of range.
    pub(crate) fn apply(self, indices: &Array) -> Result<Array, Error> {
        let indices = indices.convert(DType::U64);
        if indices.is_empty() {
            return Ok(indices);
        }
        Array::apply(Lookup::Check(self), &[&indices, &largest(&indices)?])
    }
}

fn largest(indices: &Array) -> Result<Array, Error> {
    if indices.rank() == 0 {
        return Ok(indices.clone());
    }
    let (all, max): (Dims, _) = ((0..indices.rank()).collect(), Fold::Reduce(ReduceOp::Max));
    Array::indexed("max", Form::Fold(max), &[(indices, &all)], 0, DType::U64)
}

impl Addressing {
    pub(crate) fn take(&self, table: &Array, indices: &Array) -> Result<Array, Error> {
        Array::apply(Lookup::Take(self.clone()), &[table, indices])
    }

    pub(crate) fn scatter(&self, operands: [&Array; 3]) -> Result<Array, Error> {
        Array::apply(Lookup::Scatter(self.clone()), &operands)
    }

    pub(crate) fn scatter_add(
        &self,
        [table, indices, sources]: [&Array; 3],
    ) -> Result<Array, Error> {
        let dtype = table.dtype();
        let operands = [&table.convert(wide(dtype)), indices, &sources.convert(wide(dtype))];
        Ok(Array::apply(Lookup::ScatterAdd(self.clone()), &operands)?.convert(dtype))
    }

    /// The positions, outermost first, but for those of size 1.
    pub(crate) fn positions(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.len()).filter(|&d| self.shape[d] != 1 && !self.table.contains(&Some(d)))
    }

    /// The same for each example of a batch, which the table and the indices may each have or share.
    fn batched(&self, size: usize, [table, indices]: [bool; 2]) -> Self {
        Addressing {
            shape: [size].iter().chain(&self.shape).copied().collect(),
            dim: self.dim + usize::from(table),
            table: in_batch(&self.table, table),
            indices: in_batch(&self.indices, indices),
            is_unique: self.is_unique,
        }
    }

    /// `taken`, with zeros for the sources that a later one replaces in a table like `table`.
    fn of_winners(&self, taken: &Array, table: &Array, indices: &Array) -> Result<Array, Error> {
        // The winners are the same along the dimensions that the indices do not have.
        let mut race = self.clone();
        for along in race.table.iter_mut().filter(|along| !self.indices.contains(along)) {
            along.take().inspect(|&dim| race.shape[dim] = 1);
        }
        let dims = table.of().dims().zip(&race.table).enumerate();
        let dims = dims.map(
            |(dim, (own, along))| {
                if dim == self.dim || along.is_some() { own } else { (1, &[][..]) }
            },
        );
        let rows = table.zeros_of(&ArrayType::from_dims(DType::I64, table.of().mesh(), dims)?);
        let of = taken_type(&race, &[rows.of().clone(), indices.of().clone()])?;
        let positions: Dims = self.positions().collect();
        let numbers = taken.zeros_of(&of).positions(&positions).broadcast_as(&of)?;
        let winners = race.take(&race.scatter([&rows, indices, &numbers])?, indices)?;
        Ok(winners.equal(&numbers).select(taken, taken.scalar(0.0)))
    }
}

impl Rules for Lookup {
    fn name(&self) -> &'static str {
        match self {
            Lookup::Check(_) => "check_indices",
            Lookup::Take(_) => "take",
            Lookup::Scatter(_) => "scatter",
            Lookup::ScatterAdd(_) => "scatter_add",
        }
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        let (mesh, first) = (common_mesh(self.name(), operands)?, &operands[0]);
        Ok(smallvec![match self {
            Lookup::Take(addressing) => taken_type(addressing, operands)?,
            _ if first.mesh() == mesh => first.clone(),
            _ => ArrayType::from_dims(first.dtype, mesh, first.dims())?,
        }])
    }

    fn plan(&self, call: &Call, forbid_gathers: bool) -> Result<Work, Error> {
        if let Lookup::Scatter(addressing) | Lookup::ScatterAdd(addressing) = self
            && addressing.shape.contains(&0)
            && call.operands[0] == call.results[0]
        {
            return Ok(Work::Identity);
        }
        Ok(Plan::lookup(self, call, forbid_gathers)?.into())
    }

    fn jvp(
        &self,
        operands: &[Array],
        _: &[Array],
        tangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        if let (Lookup::ScatterAdd(_), [table, _, None]) = (self, tangents) {
            return Ok(vec![table.clone()]);
        }
        let linear = |(number, (operand, tangent)): (usize, (&Array, &Option<Array>))| match number
        {
            1 => operand.clone(),
            _ => tangent.clone().unwrap_or_else(|| operand.zeros_like()),
        };
        let operands: Vec<_> = operands.iter().zip(tangents).enumerate().map(linear).collect();
        Ok(vec![Some(Array::apply(self.clone(), &operands.iter().collect::<Vec<_>>())?)])
    }

    fn transpose(
        &self,
        operands: &[Factor],
        cotangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let cotangent = cotangents[0].as_ref().expect("the one result has a cotangent");
        let Factor::Known(indices) = operands[1] else { return not_linear(self.name()) };
        let is_wanted = |number: usize| matches!(operands[number], Factor::Linear(_));
        match (self, operands[0]) {
            (Lookup::Take(addressing), Factor::Linear(of)) => {
                // A table that was never placed would be summed on every device, and kept on one.
                let of = ArrayType::from_dims(of.dtype, cotangent.of().mesh(), of.dims())?;
                let zeros = cotangent.zeros_of(&of);
                Ok(vec![Some(addressing.scatter_add([&zeros, indices, cotangent])?), None])
            }
            (Lookup::ScatterAdd(addressing), _) => {
                let sources = is_wanted(2).then(|| addressing.take(cotangent, indices));
                Ok(vec![is_wanted(0).then(|| cotangent.clone()), None, sources.transpose()?])
            }
            (Lookup::Scatter(addressing), _) => {
                let taken = addressing.take(cotangent, indices)?;
                let table = is_wanted(0).then(|| {
                    // Each device makes the zeros that it needs, so none is sent.
                    let dims = addressing.shape.iter().enumerate().map(|(dim, &len)| {
                        let own = dim_along(&addressing.table, dim);
                        (len, own.map_or(&[][..], |own| cotangent.sharding().spec().axes(own)))
                    });
                    let of = ArrayType::from_dims(taken.dtype(), cotangent.of().mesh(), dims)?;
                    addressing.scatter([cotangent, indices, &cotangent.zeros_of(&of)])
                });
                let sources = is_wanted(2).then(|| match addressing.is_unique {
                    true => Ok(taken.clone()),
                    false => addressing.of_winners(&taken, cotangent, indices),
                });
                Ok(vec![table.transpose()?, None, sources.transpose()?])
            }
            _ => not_linear(self.name()),
        }
    }

    fn batch(
        &self,
        _: &Call,
        batch: &Batch,
        operands: &[Array],
        is_mapped: &[bool],
    ) -> Result<Vec<Array>, Error> {
        let (first, indices) = (&operands[0], &operands[1]);
        let scatter = |family: fn(Addressing) -> Lookup, addressing: &Addressing| {
            let [table, sources] = [0, 2].map(|n| batch.mapped(&operands[n], is_mapped[n]));
            let addressing = addressing.batched(batch.size, [true, is_mapped[1]]);
            Array::apply(family(addressing), &[&table?, indices, &sources?])
        };
        Ok(vec![match self {
            Lookup::Check(_) => Array::apply(self.clone(), &[first, &largest(&operands[1])?])?,
            Lookup::Take(addressing) => {
                addressing.batched(batch.size, [is_mapped[0], is_mapped[1]]).take(first, indices)?
            }
            Lookup::Scatter(addressing) => scatter(Lookup::Scatter, addressing)?,
            Lookup::ScatterAdd(addressing) => scatter(Lookup::ScatterAdd, addressing)?,
        }])
    }
}
