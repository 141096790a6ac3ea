//! Sliding windows, from which convolutions and pooling are composed.

use std::sync::Arc;

use isoshard_kernels::windows::Slide;
use smallvec::smallvec;

use super::{Batch, Call, Factor, Rules, Tangents, Types, Work};
use crate::array_type::ArrayType;
use crate::dtype::Literal;
use crate::plan::Plan;
use crate::{Array, Error};

/// Each has a slide for each of the array's last dimensions. [`isoshard_kernels::windows`] has the
/// layout of patches.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
pub(crate) enum Windows {
    /// The patches of an array, with this value for padding. Windows are split as their dimension is.
    Unfold(Arc<[Slide]>, Literal),
    /// The transpose, onto an array of this type: each element is a chain from +0 over the taps that
    /// are at it, in row-major order of the taps.
    Overlap(Arc<[Slide]>, ArrayType),
}

impl Rules for Windows {
    fn name(&self) -> &'static str {
        match self {
            Windows::Unfold(..) => "windows",
            Windows::Overlap(..) => "add_windows",
        }
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        let (of, slides) = match self {
            Windows::Unfold(slides, _) => (&operands[0], slides),
            Windows::Overlap(_, result) => return Ok(smallvec![result.clone()]),
        };
        let lead = of.shape.len() - slides.len();
        let taps = slides.iter().map(|slide| (slide.taps, &[][..]));
        let windows = slides.iter().zip(of.dims().skip(lead)).map(|(s, dim)| (s.windows, dim.1));
        let dims = of.dims().take(lead).chain(taps).chain(windows);
        Ok(smallvec![ArrayType::from_dims(of.dtype, of.mesh(), dims)?])
    }

    fn plan(&self, call: &Call, _: bool) -> Result<Work, Error> {
        Ok(Plan::windows(self, call)?.into())
    }

    fn jvp(&self, _: &[Array], _: &[Array], tangents: &[Option<Array>]) -> Result<Tangents, Error> {
        let linear = match self {
            Windows::Unfold(slides, _) => Windows::Unfold(Arc::clone(slides), Literal::ZERO),
            Windows::Overlap(..) => self.clone(),
        };
        let tangent = tangents[0].as_ref().expect("the one operand has a tangent");
        Ok(vec![Some(Array::apply(linear, &[tangent])?)])
    }

    fn transpose(
        &self,
        operands: &[Factor],
        cotangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let (Factor::Linear(of), Some(cotangent)) = (operands[0], &cotangents[0]) else {
            unreachable!("the one operand is linear, and the one result has a cotangent")
        };
        let transposed = match self {
            Windows::Unfold(slides, _) => Windows::Overlap(Arc::clone(slides), of.clone()),
            Windows::Overlap(slides, _) => Windows::Unfold(Arc::clone(slides), Literal::ZERO),
        };
        Ok(vec![Some(Array::apply(transposed, &[cotangent])?)])
    }

    fn batch(
        &self,
        _: &Call,
        batch: &Batch,
        operands: &[Array],
        _: &[bool],
    ) -> Result<Vec<Array>, Error> {
        let batched = match self {
            Windows::Unfold(..) => self.clone(),
            Windows::Overlap(slides, of) => {
                Windows::Overlap(Arc::clone(slides), batch.type_of(of)?)
            }
        };
        Ok(vec![Array::apply(batched, &[&operands[0]])?])
    }
}
