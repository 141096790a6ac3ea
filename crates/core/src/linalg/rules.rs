//! The routines as primitives.

use isoshard_kernels::factor::Triangle;

use super::{Batched, Routine, derivative};
use crate::array_type::{ArrayType, common_mesh};
use crate::primitive::{Batch, Call, Factor, Rules, Tangents, Types, Work, not_linear};
use crate::{Array, Error};

impl Rules for Routine {
    fn name(&self) -> &'static str {
        Routine::name(*self)
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        Ok(self.types(operands, common_mesh(Rules::name(self), operands)?).into())
    }

    fn plan(&self, _: &Call, _: bool) -> Result<Work, Error> {
        Ok(Work::Routine(Batched::single(*self)))
    }

    fn jvp(
        &self,
        operands: &[Array],
        results: &[Array],
        tangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        derivative::of_routine(*self, operands, results, tangents)
    }

    fn transpose(
        &self,
        operands: &[Factor],
        cotangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let cotangent = cotangents[0].as_ref().expect("a solve has one result");
        match (*self, operands) {
            (Routine::SolveTriangular(triangle, diagonal), [Factor::Known(t), _]) => {
                let other =
                    if triangle == Triangle::Lower { Triangle::Upper } else { Triangle::Lower };
                let solve = Routine::SolveTriangular(other, diagonal);
                Ok(vec![None, Some(Array::apply(solve, &[&t.transpose([1, 0]), cotangent])?)])
            }
            (Routine::LuSolve, [Factor::Known(factors), _, Factor::Known(permutation)]) => {
                let solved = derivative::lu_solve_transposed(factors, permutation, cotangent)?;
                Ok(vec![None, Some(solved), None])
            }
            _ => not_linear(Rules::name(self)),
        }
    }

    fn batch(
        &self,
        call: &Call,
        batch: &Batch,
        operands: &[Array],
        is_mapped: &[bool],
    ) -> Result<Vec<Array>, Error> {
        let is_solve = matches!(self, Routine::SolveTriangular(..) | Routine::LuSolve);
        if !is_solve || is_mapped.iter().enumerate().any(|(number, &is)| is != (number == 1)) {
            return Batched::single(*self).batch(call, batch, operands, is_mapped);
        }
        // With one matrix for all examples, theirs are only more columns.
        let swapped = |x: &Array| x.transpose(&[1, 0, 2][..x.rank()]);
        let b = swapped(&operands[1]);
        let columns = b.reshape(&[b.shape()[0], b.shape()[1..].iter().product()]);
        let mut operands: Vec<_> = operands.iter().collect();
        operands[1] = &columns;
        Ok(vec![swapped(&Array::apply(*self, &operands)?.reshape(b.shape()))])
    }
}
