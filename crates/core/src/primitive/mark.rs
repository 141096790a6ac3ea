//! Primitives that change no value.

use isoshard_layout::NamedSharding;
use smallvec::smallvec;

use super::operation::{Form, Operation};
use super::{Batch, Call, Factor, Rules, Tangents, Types, Work};
use crate::array_type::ArrayType;
use crate::plan::Plan;
use crate::transform::Accumulation;
use crate::{Array, Error};

/// Each result is the operand of the same number. Reverse mode takes them for one value, so that no
/// mark but `StopGradient` can change a gradient's bits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
pub(crate) enum Mark {
    /// The one operand, under this sharding.
    Place(NamedSharding),
    StopGradient,
    /// What a backward pass needs from between here and the matching `Leave`, it computes again.
    Enter,
    Leave,
    /// A backward pass starts here. What was gathered before is gathered again rather than kept.
    Turn,
    /// The results of this function, then its inputs. The optimiser has them made in micro-batches.
    Accumulated(Accumulation),
}

impl Mark {
    /// `arrays`, marked together.
    pub(crate) fn all(&self, arrays: &[Array]) -> Result<Vec<Array>, Error> {
        Ok(Array::bind(self.clone(), &arrays.iter().collect::<Vec<_>>())?.into_vec())
    }
}

impl Rules for Mark {
    fn name(&self) -> &'static str {
        match self {
            Mark::Place(_) => "device_put",
            Mark::StopGradient => "stop_gradient",
            Mark::Enter | Mark::Leave => "recompute",
            Mark::Turn => "backward",
            Mark::Accumulated(_) => "accumulate",
        }
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        Ok(match self {
            Mark::Place(sharding) => {
                smallvec![ArrayType { sharding: sharding.clone(), ..operands[0].clone() }]
            }
            _ => operands.into(),
        })
    }

    fn plan(&self, call: &Call, _: bool) -> Result<Work, Error> {
        let Mark::Place(_) = self else { return Ok(Work::Identity) };
        let copy = Operation::onto(Form::Copy, 1, &call.results[0]);
        Ok(Plan::indexed(&copy, call, false)?.into())
    }

    fn jvp(&self, _: &[Array], _: &[Array], tangents: &[Option<Array>]) -> Result<Tangents, Error> {
        Ok(if *self == Mark::StopGradient { vec![None; tangents.len()] } else { tangents.to_vec() })
    }

    fn transpose(&self, _: &[Factor], cotangents: &[Option<Array>]) -> Result<Tangents, Error> {
        Ok(cotangents.to_vec())
    }

    fn batch(
        &self,
        call: &Call,
        batch: &Batch,
        operands: &[Array],
        _: &[bool],
    ) -> Result<Vec<Array>, Error> {
        match self {
            Mark::Place(_) => Ok(vec![operands[0].device_put(&batch.sharding(&call.results[0])?)?]),
            // The function is for one example, so the batch of them stays whole.
            Mark::Accumulated(_) => Ok(operands.to_vec()),
            _ => self.all(operands),
        }
    }
}
