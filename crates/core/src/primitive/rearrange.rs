//! The primitives that give elements other indices, and never look at them.

use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::NamedSharding;
use smallvec::smallvec;

use super::section::Section;
use super::{Batch, Call, Factor, Rules, Tangents, Types, Work};
use crate::array_type::ArrayType;
use crate::dtype::Literal;
use crate::plan::Plan;
use crate::{Array, Error};

/// Those that change shapes state the types of their results, so that a transpose ends where the
/// operand lay without a second move.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
pub(crate) enum Rearrange {
    /// The elements in row-major order.
    Reshape(ArrayType),
    /// These dimensions backwards.
    Reverse(Dims),
    /// Each index along `dim` moved up by `shift`, which is below its size, and around.
    Roll { dim: usize, shift: usize },
    /// A result for each section of the operand. No two overlap.
    Extract(Arc<[(Section, NamedSharding)]>),
    /// An operand in each section of the result. No two overlap.
    Embed(Arc<Embedding>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Embedding {
    pub(crate) sections: Vec<Section>,
    /// What lies outside them. With `None`, it is a last operand of the result's shape.
    pub(crate) fill: Option<Literal>,
    pub(crate) result: ArrayType,
}

impl Array {
    /// Each of `pieces` in its section of an array of the type `result`, and `fill` elsewhere.
    pub(crate) fn embed<'a>(
        pieces: impl IntoIterator<Item = (Section, &'a Array)>,
        fill: Literal,
        result: ArrayType,
    ) -> Result<Array, Error> {
        let (sections, operands): (_, Vec<_>) = pieces.into_iter().unzip();
        let embedding = Embedding { sections, fill: Some(fill), result };
        Array::apply(Rearrange::Embed(embedding.into()), &operands)
    }

    /// [`Array::embed`], with this array for the fill.
    pub(crate) fn overlaid<'a>(
        &'a self,
        pieces: impl IntoIterator<Item = (Section, &'a Array)>,
        result: ArrayType,
    ) -> Result<Array, Error> {
        let (sections, mut operands): (_, Vec<_>) = pieces.into_iter().unzip();
        operands.push(self);
        Array::apply(Rearrange::Embed(Embedding { sections, fill: None, result }.into()), &operands)
    }
}

impl Embedding {
    /// The same embedding of other `pieces`, in `base`. `None` is zero.
    fn linear(&self, pieces: &[Option<Array>], base: Option<&Array>) -> Result<Array, Error> {
        let (pieces, result) = (self.sections.iter().zip(pieces), self.result.clone());
        let Some(base) = base else {
            let given =
                pieces.filter_map(|(section, piece)| Some((section.clone(), piece.as_ref()?)));
            return Array::embed(given, Literal::ZERO, result);
        };
        let or_zeros = |(section, piece): (&Section, &Option<Array>)| match piece {
            Some(piece) => Ok(piece.clone()),
            None => Ok(base.zeros_of(&section_type(&self.result, section)?)),
        };
        let pieces = pieces.map(or_zeros).collect::<Result<Vec<_>, Error>>()?;
        base.overlaid(self.sections.iter().cloned().zip(&pieces), result)
    }

    fn transpose(&self, operands: &[Factor], cotangent: &Array) -> Result<Tangents, Error> {
        let wanted = self.sections.iter().zip(operands).filter_map(|pair| match pair {
            (section, Factor::Linear(of)) => Some((section.clone(), of.sharding.clone())),
            _ => None,
        });
        let wanted: Arc<[_]> = wanted.collect();
        let mut terms = match wanted.is_empty() {
            true => Default::default(),
            false => Array::bind(Rearrange::Extract(wanted), &[cotangent])?,
        };
        if let Some(Factor::Linear(_)) = operands.get(self.sections.len()) {
            terms.push(self.linear(&vec![None; self.sections.len()], Some(cotangent))?);
        }
        let mut terms = terms.into_iter();
        let term = |factor: &Factor| matches!(factor, Factor::Linear(_)).then(|| terms.next())?;
        Ok(operands.iter().map(term).collect())
    }
}

/// The type of `section` of an array of the type `of`. The dimensions that it keeps stay split.
pub(crate) fn section_type(of: &ArrayType, section: &Section) -> Result<ArrayType, Error> {
    let kept = section.0.iter().zip(of.dims()).filter(|(pick, _)| pick.is_kept);
    ArrayType::from_dims(of.dtype, of.mesh(), kept.map(|(pick, (_, axes))| (pick.len, axes)))
}

impl Rules for Rearrange {
    fn name(&self) -> &'static str {
        match self {
            Rearrange::Reshape(_) => "reshape",
            Rearrange::Reverse(_) => "flip",
            Rearrange::Roll { .. } => "roll",
            Rearrange::Extract(pieces) if pieces.len() == 1 => "slice",
            Rearrange::Extract(_) => "split",
            Rearrange::Embed(embedding) if embedding.fill.is_none() => "set_slice",
            Rearrange::Embed(embedding) if embedding.sections.len() == 1 => "pad",
            Rearrange::Embed(_) => "concatenate",
        }
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        let piece = |(section, sharding): &(Section, _)| {
            ArrayType::new(operands[0].dtype, &section.shape(), Some(sharding))
        };
        match self {
            Rearrange::Reshape(result) => Ok(smallvec![result.clone()]),
            Rearrange::Reverse(_) | Rearrange::Roll { .. } => Ok(operands.into()),
            Rearrange::Extract(pieces) => pieces.iter().map(piece).collect(),
            Rearrange::Embed(embedding) => Ok(smallvec![embedding.result.clone()]),
        }
    }

    fn plan(&self, call: &Call, _: bool) -> Result<Work, Error> {
        let plan = |number| Plan::rearrange(self, call, number);
        (0..call.results.len()).map(plan).collect::<Result<_, _>>().map(Work::Plans)
    }

    fn jvp(&self, _: &[Array], _: &[Array], tangents: &[Option<Array>]) -> Result<Tangents, Error> {
        if let Rearrange::Embed(embedding) = self {
            let base = tangents.get(embedding.sections.len()).and_then(Option::as_ref);
            return Ok(vec![Some(embedding.linear(tangents, base)?)]);
        }
        let tangent = tangents[0].as_ref().expect("the one operand has a tangent");
        Ok(Array::bind(self.clone(), &[tangent])?.into_iter().map(Some).collect())
    }

    fn transpose(
        &self,
        operands: &[Factor],
        cotangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let cotangent = cotangents.iter().flatten().next().expect("a result has a cotangent");
        let inverse = match (self, operands[0]) {
            (Rearrange::Embed(embedding), _) => return embedding.transpose(operands, cotangent),
            (_, Factor::Known(_)) => unreachable!("the one operand is linear"),
            (Rearrange::Extract(pieces), Factor::Linear(of)) => {
                let terms = pieces.iter().zip(cotangents);
                let terms =
                    terms.filter_map(|(piece, term)| Some((piece.0.clone(), term.as_ref()?)));
                return Ok(vec![Some(Array::embed(terms, Literal::ZERO, of.clone())?)]);
            }
            (Rearrange::Reshape(_), Factor::Linear(of)) => Rearrange::Reshape(of.clone()),
            (Rearrange::Reverse(_), _) => self.clone(),
            (&Rearrange::Roll { dim, shift }, Factor::Linear(of)) => {
                Rearrange::Roll { dim, shift: (of.shape[dim] - shift) % of.shape[dim] }
            }
        };
        Ok(vec![Some(Array::apply(inverse, &[cotangent])?)])
    }

    fn batch(
        &self,
        call: &Call,
        batch: &Batch,
        operands: &[Array],
        is_mapped: &[bool],
    ) -> Result<Vec<Array>, Error> {
        let batched = match self {
            Rearrange::Reshape(result) => Rearrange::Reshape(batch.type_of(result)?),
            Rearrange::Reverse(dims) => {
                Rearrange::Reverse(dims.iter().map(|dim| dim + 1).collect())
            }
            &Rearrange::Roll { dim, shift } => Rearrange::Roll { dim: dim + 1, shift },
            Rearrange::Extract(pieces) => {
                let piece = |((section, _), of): (&(Section, _), _)| {
                    Ok((section.batched(batch.size), batch.sharding(of)?))
                };
                let pieces = pieces.iter().zip(&call.results).map(piece);
                Rearrange::Extract(pieces.collect::<Result<_, Error>>()?)
            }
            Rearrange::Embed(embedding) => Rearrange::Embed(Arc::new(Embedding {
                sections: embedding.sections.iter().map(|s| s.batched(batch.size)).collect(),
                fill: embedding.fill,
                result: batch.type_of(&embedding.result)?,
            })),
        };
        let operands = batch.all_mapped(operands, is_mapped)?;
        Ok(Array::bind(batched, &operands.iter().collect::<Vec<_>>())?.into_vec())
    }
}
