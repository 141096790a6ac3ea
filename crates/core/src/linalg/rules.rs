//! The routines as primitives.

use super::Routine;
use crate::array_type::{ArrayType, common_mesh};
use crate::error::refuse;
use crate::primitive::{Batch, Call, Rules, Tangents, Types, Work};
use crate::{Array, Error};

impl Rules for Routine {
    fn name(&self) -> &'static str {
        Routine::name(*self)
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        Ok(self.types(operands, common_mesh(Rules::name(self), operands)?).into())
    }

    fn plan(&self, _: &Call, _: bool) -> Result<Work, Error> {
        Ok(Work::Routine(*self))
    }

    fn jvp(&self, _: &[Array], _: &[Array], _: &[Option<Array>]) -> Result<Tangents, Error> {
        refuse!(Argument, "{} has no derivative", Rules::name(self))
    }

    fn batch(&self, _: &Call, _: &Batch, _: &[Array], _: &[bool]) -> Result<Vec<Array>, Error> {
        refuse!(Argument, "{} cannot be mapped", Rules::name(self))
    }
}
