//! The type in which operands meet, and the one in which an operation computes.

use isoshard_kernels::ReduceOp;
use isoshard_kernels::expression::Op;

use super::Array;
use super::indexed::{check_meeting, trailing};
use crate::dtype::wide;
use crate::error::{or_panic, refuse};
use crate::primitive::operation::{Fold, Form};
use crate::{DType, Error};

/// The element types that an operation takes.
#[derive(Clone, Copy)]
pub(crate) enum Domain {
    Any,
    Numbers,
    Floats,
    Integers,
    Bits,
    Truths,
}

impl Domain {
    pub(crate) fn of(form: &Form) -> Self {
        use Op::*;
        match form {
            Form::Apply(Maximum | Minimum | Less | LessEqual | Equal) => Domain::Any,
            Form::Apply(Neg | Abs | Add | Sub | Mul | Div) => Domain::Numbers,
            Form::Apply(Rem | ShiftLeft | ShiftRight) => Domain::Integers,
            Form::Apply(Not | And | Or | Xor) => Domain::Bits,
            Form::Apply(_) => Domain::Floats,
            Form::Fold(Fold::Dot | Fold::Reduce(ReduceOp::Sum | ReduceOp::Prod)) => Domain::Numbers,
            _ => Domain::Any,
        }
    }

    /// The type in which `arrays` meet, which must be of this domain.
    pub(crate) fn common_type<'a>(
        self,
        name: &str,
        arrays: impl IntoIterator<Item = &'a Array>,
    ) -> Result<DType, Error> {
        let mut dtype = DType::Bool;
        for other in arrays.into_iter().map(Array::dtype) {
            let Some(both) = holding_both(dtype, other) else {
                refuse!(DType, "{name}: {dtype} and {other} have no common type; cast one of them");
            };
            dtype = both;
        }
        let wanted = match self {
            Domain::Numbers if dtype == DType::Bool => "numbers",
            Domain::Floats if !dtype.is_float() => "floats",
            Domain::Integers if !dtype.is_integer() => "integers",
            Domain::Bits if dtype.is_float() => "integers or bool",
            Domain::Truths if dtype != DType::Bool => "bool",
            _ => return Ok(dtype),
        };
        refuse!(DType, "{name}: the elements must be {wanted}, not {dtype}; cast them first")
    }
}

/// The narrowest type that holds every value of both. An integer never becomes a float unasked.
fn holding_both(a: DType, b: DType) -> Option<DType> {
    let holds = |outer: DType, inner: DType| {
        let is_akin = outer.is_float() == inner.is_float();
        let keeps_sign = !(outer.is_unsigned() && inner.is_signed());
        inner == outer
            || inner == DType::Bool
            || (is_akin && keeps_sign && outer.size() > inner.size())
    };
    let mut candidates = [b, a].into_iter().chain(DType::ALL.iter().copied());
    candidates.find(|&outer| holds(outer, a) && holds(outer, b))
}

impl Array {
    /// [`Array::indexed`] as a public operation: its operands are promoted, and 16-bit floats are
    /// widened and rounded once.
    pub(crate) fn combine<const N: usize>(
        name: &str,
        form: Form,
        operands: &[(&Array, &[usize]); N],
        rank: usize,
    ) -> Result<Array, Error> {
        let arrays = operands.map(|(array, _)| array);
        let common = Domain::of(&form).common_type(name, arrays)?;
        let inner = if form == Form::Copy { common } else { wide(common) };
        let (unrounded, rounded) = match form {
            Form::Apply(Op::Less | Op::LessEqual | Op::Equal) => (DType::Bool, DType::Bool),
            _ => (inner, common),
        };
        if arrays.iter().all(|array| array.dtype() == inner) {
            return Array::indexed(name, form, operands, rank, unrounded);
        }
        check_meeting(name, operands)?;
        Array::try_composed(arrays, |arrays| {
            let arrays = arrays.map(|array| array.convert(inner));
            let operands: [_; N] = std::array::from_fn(|n| (&arrays[n], operands[n].1));
            Ok(Array::indexed(name, form, &operands, rank, unrounded)?.convert(rounded))
        })
    }

    /// `op` as a public operation, on operands that broadcast as in NumPy.
    #[track_caller]
    pub(crate) fn promoted<const N: usize>(op: Op, operands: [&Array; N]) -> Array {
        let (rank, indices) = trailing(operands);
        let operands = std::array::from_fn::<_, N, _>(|n| (operands[n], &indices[n][..]));
        or_panic(Array::combine(op.name(), Form::Apply(op), &operands, rank))
    }

    /// `body` as one public operation on floats. It gets them in one type of at least 32 bits, and
    /// a float that it returns is rounded to the type in which they met.
    #[track_caller]
    pub(crate) fn widened<const N: usize>(
        name: &str,
        operands: [&Array; N],
        body: impl FnOnce([&Array; N]) -> Array,
    ) -> Array {
        let common = or_panic(Domain::Floats.common_type(name, operands));
        Array::composed(operands, |operands| {
            let result = body(operands.map(|x| x.convert(wide(common))).each_ref());
            if result.dtype().is_float() { result.convert(common) } else { result }
        })
    }

    /// [`Array::composed`] for a `body` that can refuse its operands.
    pub(crate) fn try_composed<const N: usize>(
        operands: [&Array; N],
        body: impl FnOnce([&Array; N]) -> Result<Array, Error>,
    ) -> Result<Array, Error> {
        let mut refusal = None;
        let result = Array::composed(operands, |operands| {
            body(operands).unwrap_or_else(|error| {
                refusal = Some(error);
                operands[0].clone()
            })
        });
        refusal.map_or(Ok(result), Err)
    }

    /// The type in which linear algebra computes with `arrays`: the wider of `f32` and `f64`.
    pub(crate) fn promote<'a>(
        name: &str,
        arrays: impl Iterator<Item = &'a Array>,
    ) -> Result<DType, Error> {
        let mut widest = DType::F32;
        for dtype in arrays.map(Array::dtype) {
            match dtype {
                DType::F32 => {}
                DType::F64 => widest = dtype,
                _ => refuse!(DType, "{name}: arithmetic needs float32 or float64, not {dtype}"),
            }
        }
        Ok(widest)
    }
}
