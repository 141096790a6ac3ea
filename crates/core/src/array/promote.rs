//! The type in which operands meet.

use smallvec::SmallVec;

use super::Array;
use crate::error::refuse;
use crate::primitive::operation::Form;
use crate::{DType, Error};

impl Array {
    /// [`Array::indexed`], with the operands promoted.
    pub(crate) fn combine(
        name: &str,
        form: Form,
        operands: &[(&Array, &[usize])],
        rank: usize,
    ) -> Result<Array, Error> {
        let dtype = match form {
            Form::Copy => operands[0].0.dtype(),
            _ => Array::promote(name, operands.iter().map(|(array, _)| *array))?,
        };
        let arrays: SmallVec<[_; 2]> = operands.iter().map(|(x, _)| x.convert(dtype)).collect();
        let operands: SmallVec<[_; 2]> =
            arrays.iter().zip(operands).map(|(x, (_, i))| (x, *i)).collect();
        Array::indexed(name, form, &operands, rank, dtype)
    }

    /// The type in which to compute with `arrays`: the widest of their float types, as in NumPy.
    pub(crate) fn promote<'a>(
        name: &str,
        arrays: impl Iterator<Item = &'a Array>,
    ) -> Result<DType, Error> {
        let mut widest = DType::F32;
        for array in arrays {
            if !array.dtype().is_float() {
                refuse!(
                    DType,
                    "{name}: arithmetic needs float32 or float64, not {}",
                    array.dtype()
                );
            }
            widest = std::cmp::max_by_key(widest, array.dtype(), |dtype| dtype.size());
        }
        Ok(widest)
    }
}
