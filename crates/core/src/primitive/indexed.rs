//! The rules of operations in index form.

use isoshard_kernels::expression::Op;
use isoshard_kernels::{Dims, ReduceOp};
use smallvec::{SmallVec, smallvec};

use super::operation::{Fold, Form, Indices, Operation, dim_along, in_batch, in_order};
use super::{Batch, Call, Factor, Rules, Tangents, Types, Work, derivative, not_linear};
use crate::array_type::ArrayType;
use crate::dtype::wide;
use crate::plan::{Plan, result_sharding};
use crate::{Array, Error};

impl Rules for Operation {
    fn name(&self) -> &'static str {
        match self.form {
            Form::Copy if self.takes_diagonal() => "diagonal",
            Form::Copy if self.only_permutes() => "transpose",
            Form::Copy => "broadcast",
            Form::Apply(op) => op.name(),
            Form::Fill(_) => "full",
            Form::Iota(_) => "iota",
            Form::Fold(fold) => fold.name(),
            Form::Fused(_, None) => "fused",
            Form::Fused(_, Some(ReduceOp::Sum)) => "fused_sum",
            Form::Fused(_, Some(_)) => "fused_reduction",
        }
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        let sharding = result_sharding(self, operands)?;
        Ok(smallvec![ArrayType::new(self.dtype, &self.space[..self.rank], Some(&sharding))?])
    }

    fn plan(&self, call: &Call, forbid_gathers: bool) -> Result<Work, Error> {
        if self.form == Form::Fold(Fold::Dot) && self.dtype.is_integer() {
            return self.as_sum_of_products(&call.operands).plan(call, forbid_gathers);
        }
        Ok(Plan::indexed(self, call, forbid_gathers)?.into())
    }

    fn jvp(
        &self,
        operands: &[Array],
        results: &[Array],
        tangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let result = &results[0];
        // The same operation, with one operand replaced by its tangent.
        let linear = |number: usize| {
            let mut operands: SmallVec<[_; 2]> = operands.iter().collect();
            operands[number] = tangents[number].as_ref()?;
            Some(Array::apply(self.clone(), &operands))
        };
        let aligned = |number: usize, array: &Array| self.aligned(number, array);
        let tangent = match self.form {
            Form::Copy | Form::Fold(Fold::Reduce(ReduceOp::Sum)) => linear(0).transpose()?,
            Form::Fold(Fold::Dot) => match (linear(0).transpose()?, linear(1).transpose()?) {
                (Some(left), Some(right)) => Some(left + right),
                (left, right) => left.or(right),
            },
            Form::Fold(Fold::Reduce(op)) => {
                let tangent = tangents[0].as_ref().expect("the one operand has a tangent");
                let (x, tangent) = (aligned(0, &operands[0])?, aligned(0, tangent)?);
                Some(derivative::of_reduction(op, &x, result, &tangent))
            }
            Form::Apply(op) => {
                let operands = operands.iter().enumerate().map(|(n, x)| aligned(n, x));
                let tangents = tangents
                    .iter()
                    .enumerate()
                    .map(|(n, t)| t.as_ref().map(|t| aligned(n, t)).transpose());
                let (operands, tangents): (Vec<_>, Vec<_>) =
                    (operands.collect::<Result<_, _>>()?, tangents.collect::<Result<_, _>>()?);
                let tangent = derivative::of_element(op, &operands, result, &tangents);
                tangent.map(|tangent| tangent.broadcast_as(result.of())).transpose()?
            }
            Form::Fill(_) | Form::Iota(_) | Form::Fused(..) => {
                unreachable!("it has no operands, or comes after the transforms")
            }
        };
        Ok(vec![tangent])
    }

    fn transpose(
        &self,
        operands: &[Factor],
        cotangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let cotangent = cotangents[0].as_ref().expect("the one result has a cotangent");
        let known = |number: usize| match operands[number] {
            Factor::Known(array) => self.aligned(number, array),
            Factor::Linear(_) => not_linear(self.name()),
        };
        let of_operand = |number: usize, of: &ArrayType| {
            let terms = match (&self.form, number) {
                (Form::Fold(Fold::Dot), _) => match operands[1 - number] {
                    Factor::Known(other) => {
                        return self.transpose_dot(number, of, other, cotangent);
                    }
                    Factor::Linear(_) => return not_linear(self.name()),
                },
                (Form::Fold(Fold::Reduce(ReduceOp::Sum)), _) => {
                    let dim_of = |index| dim_along(&self.indices[0], index);
                    return cotangent.spread_as((0..self.rank).map(dim_of).collect(), of);
                }
                (Form::Copy | Form::Apply(Op::Add), _)
                | (Form::Apply(Op::Sub), 0)
                | (Form::Apply(Op::Fma), 2) => cotangent.clone(),
                (Form::Apply(Op::Neg | Op::Sub), _) => -cotangent,
                (Form::Apply(Op::Cast), _) if self.dtype.is_float() => cotangent.convert(of.dtype),
                (Form::Apply(Op::Mul | Op::Fma), _) => cotangent * known(1 - number)?,
                (Form::Apply(Op::Div), 0) => cotangent / known(1)?,
                (Form::Apply(Op::Select), 1 | 2) => {
                    let (mask, zero) = (known(0)?, cotangent.scalar(0.0));
                    let [then, otherwise] =
                        if number == 1 { [cotangent, &zero] } else { [&zero, cotangent] };
                    Array::elementwise(Op::Select, &[&mask, then, otherwise])
                }
                _ => return not_linear(self.name()),
            };
            collect(&terms, &self.indices[number], of)
        };
        let of_factor = |(number, factor): (usize, &Factor)| match factor {
            Factor::Known(_) => Ok(None),
            Factor::Linear(of) => of_operand(number, of).map(Some),
        };
        operands.iter().enumerate().map(of_factor).collect()
    }

    fn batch(
        &self,
        call: &Call,
        batch: &Batch,
        operands: &[Array],
        is_mapped: &[bool],
    ) -> Result<Vec<Array>, Error> {
        let indices = |(indices, &is_mapped)| in_batch(indices, is_mapped);
        let operation = Operation {
            form: self.form.clone(),
            indices: self.indices.iter().zip(is_mapped).map(indices).collect(),
            space: [batch.size].iter().chain(&self.space).copied().collect(),
            rank: self.rank + 1,
            dtype: self.dtype,
            sharding: Some(batch.sharding(&call.results[0])?),
        };
        Ok(vec![Array::apply(operation, &operands.iter().collect::<Vec<_>>())?])
    }
}

impl Operation {
    /// A dot product of integers, which have no kernel for it and need no order.
    fn as_sum_of_products(&self, operands: &[ArrayType]) -> Operation {
        let product = Operation { form: Form::Apply(Op::Mul), ..self.clone() };
        let terms = product.expression(operands).expect("it is elementwise");
        Operation { form: Form::Fused(terms.into(), Some(ReduceOp::Sum)), ..product }
    }

    /// `array`, which has the shape of operand `number`, arranged to broadcast over the space as in NumPy.
    fn aligned(&self, number: usize, array: &Array) -> Result<Array, Error> {
        let (indices, all) = (&self.indices[number], self.space.len());
        let mut backwards = indices.iter().rev().zip((0..all).rev());
        let is_trailing = backwards.all(|(index, place)| index.is_none_or(|index| index == place));
        if is_trailing && indices.len() <= all && (self.fold().is_none() || indices.len() == all) {
            return Ok(array.clone());
        }
        let len = |index| if indices.contains(&Some(index)) { self.space[index] } else { 1 };
        array.spread(indices.clone(), &(0..all).map(len).collect::<Dims>())
    }

    /// The cotangent of operand `number` of a product, which has the type `of`. The contracted indices
    /// nest in the order that they have here.
    fn transpose_dot(
        &self,
        number: usize,
        of: &ArrayType,
        other: &Array,
        cotangent: &Array,
    ) -> Result<Array, Error> {
        let (own, others) = (&self.indices[number], &self.indices[1 - number]);
        let is_had = |index: &usize| *index < self.rank || others.contains(&Some(*index));
        let summed = (0..self.space.len()).filter(|i| is_had(i) && !own.contains(&Some(*i)));
        let order: Indices =
            own.iter().map(|index| index.filter(is_had)).chain(summed.map(Some)).collect();
        let mut space: Dims =
            order.iter().map(|index| index.map_or(1, |i| self.space[i])).collect();
        if space.len() == own.len() {
            space.push(1);
        }
        let place =
            |index: &Option<usize>| index.and_then(|_| order.iter().position(|i| i == index));
        let mut indices: SmallVec<[Indices; 2]> = smallvec![
            in_order(self.rank).iter().map(place).collect(),
            others.iter().map(place).collect()
        ];
        let mut operands = [cotangent, other];
        indices.swap(0, number);
        operands.swap(0, number);
        let sharding = placed_beside(of, cotangent).filter(|_| space[..own.len()] == *of.shape);
        let (form, rank) = (Form::Fold(Fold::Dot), own.len());
        let product = Operation { form, indices, space, rank, dtype: of.dtype, sharding };
        Array::apply(product, &operands)?.broadcast_as(of)
    }
}

/// The transpose of a broadcast: sums `terms` onto an operand of the type `of` that ran along `indices`.
fn collect(terms: &Array, indices: &Indices, of: &ArrayType) -> Result<Array, Error> {
    if *indices == in_order(terms.rank()) {
        return Ok(terms.clone());
    }
    let first_dim = |index: usize| dim_along(indices, index);
    let repeats = || {
        (0..indices.len())
            .filter_map(|dim| Some((first_dim(indices[dim]?)?, dim)))
            .filter(|(a, b)| a != b)
    };
    let mut space = of.shape.clone();
    repeats().for_each(|(_, dim)| space[dim] = 1);
    let place = |(index, &len): (usize, &usize)| {
        first_dim(index).or_else(|| {
            (len != 1).then(|| {
                space.push(len);
                space.len() - 1
            })
        })
    };
    let along: Indices = terms.shape().iter().enumerate().map(place).collect();
    let rank = of.shape.len();
    let sharding = placed_beside(of, terms).filter(|_| space[..rank] == *of.shape);
    let form =
        if space.len() > rank { Form::Fold(Fold::Reduce(ReduceOp::Sum)) } else { Form::Copy };
    let dtype = if form == Form::Copy { of.dtype } else { wide(of.dtype) };
    let sum = Operation { form, indices: smallvec![along], space, rank, dtype, sharding };
    let mut sums =
        Array::apply(sum, &[&terms.convert(dtype)])?.convert(of.dtype).broadcast_as(of)?;
    for (first, again) in repeats() {
        let is_diagonal = Array::elementwise(
            Op::Equal,
            &[&sums.indices_along(first), &sums.indices_along(again)],
        );
        sums = Array::elementwise(Op::Select, &[&is_diagonal, &sums, &sums.scalar(0.0)]);
    }
    Ok(sums)
}

/// The sharding of `of`, if work on `array` can end there without changing mesh.
fn placed_beside(of: &ArrayType, array: &Array) -> Option<isoshard_layout::NamedSharding> {
    (of.mesh() == array.sharding().mesh()).then(|| of.sharding.clone())
}
