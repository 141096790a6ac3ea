//! Primitives that depend on the order along one dimension: running sums, and sorts.

use smallvec::smallvec;

use super::{Batch, Call, Factor, Rules, Tangents, Types, Work, not_linear};
use crate::array_type::{ArrayType, common_mesh};
use crate::plan::Plan;
use crate::{Array, DType, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
pub(crate) enum Order {
    /// The sum of each element and those before it, or after it if it `is_reversed`.
    Cumsum { dim: usize, is_reversed: bool },
    /// The operand in order.
    Sort(Sorting),
    /// The positions that sort the operand, as `i64`.
    Argsort(Sorting),
    /// Those of its first so many, along a dimension that is not split.
    Top(Sorting, usize),
    /// The second operand, in the order that sorts the first.
    Permute(Sorting),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sorting {
    pub(crate) dim: usize,
    pub(crate) is_descending: bool,
}

impl Order {
    /// The dimension whose order matters.
    pub(crate) fn dim(mut self) -> usize {
        *self.dim_mut()
    }

    fn dim_mut(&mut self) -> &mut usize {
        let (Order::Cumsum { dim, .. }
        | Order::Sort(Sorting { dim, .. })
        | Order::Argsort(Sorting { dim, .. })
        | Order::Top(Sorting { dim, .. }, _)
        | Order::Permute(Sorting { dim, .. })) = self;
        dim
    }
}

impl Rules for Order {
    fn name(&self) -> &'static str {
        match self {
            Order::Cumsum { .. } => "cumsum",
            Order::Sort(_) => "sort",
            Order::Argsort(_) => "argsort",
            Order::Top(..) => "top_k",
            Order::Permute(_) => "sort_by",
        }
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        let (mesh, last) = (common_mesh(self.name(), operands)?, &operands[operands.len() - 1]);
        let is_positions = matches!(self, Order::Argsort(_) | Order::Top(..));
        let dtype = if is_positions { DType::I64 } else { last.dtype };
        let dims = last.dims().enumerate().map(|(dim, own)| match *self {
            Order::Top(sorting, count) if dim == sorting.dim => (count, &[][..]),
            _ => own,
        });
        Ok(smallvec![ArrayType::from_dims(dtype, mesh, dims)?])
    }

    fn plan(&self, call: &Call, _: bool) -> Result<Work, Error> {
        Ok(Plan::order(*self, call)?.into())
    }

    fn jvp(
        &self,
        operands: &[Array],
        _: &[Array],
        tangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let Some(tangent) = &tangents[tangents.len() - 1] else { return Ok(vec![None]) };
        Ok(vec![Some(match *self {
            Order::Sort(sorting) | Order::Permute(sorting) => {
                Array::apply(Order::Permute(sorting), &[&operands[0], tangent])?
            }
            _ => Array::apply(*self, &[tangent])?,
        })])
    }

    fn transpose(
        &self,
        operands: &[Factor],
        cotangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let cotangent = cotangents[0].as_ref().expect("the one result has a cotangent");
        match (*self, operands[0]) {
            (Order::Cumsum { dim, is_reversed }, _) => {
                let backwards = Order::Cumsum { dim, is_reversed: !is_reversed };
                Ok(vec![Some(Array::apply(backwards, &[cotangent])?)])
            }
            // Sorting by where each element came from sends it back there.
            (Order::Permute(sorting), Factor::Known(keys)) => {
                let origins = Array::apply(Order::Argsort(sorting), &[keys])?;
                let back = Order::Permute(Sorting { is_descending: false, ..sorting });
                Ok(vec![None, Some(Array::apply(back, &[&origins, cotangent])?)])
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
        let mut shifted = *self;
        *shifted.dim_mut() += 1;
        let operands = batch.all_mapped(operands, is_mapped)?;
        Ok(vec![Array::apply(shifted, &operands.iter().collect::<Vec<_>>())?])
    }
}
