//! Derivatives that are given rather than derived.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Batch, Call, Factor, Rules, Tangents, Types, Work};
use crate::array_type::ArrayType;
use crate::error::refuse;
use crate::graph::Graph;
use crate::transform::{batched, transposed};
use crate::{Array, Error};

/// The direction in which a derivative is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Forward,
    Reverse,
}

/// Passes on `y`, and ties it to `x` by a rule. Its operands are `y`, `x`, and what the rule captured.
///
/// The caller has computed `y` behind a `stop_gradient` of `x`, so `y` has no tangent of its own.
#[derive(Clone, Debug)]
pub(crate) struct Custom {
    pub(crate) mode: Mode,
    /// Takes the operands, then the tangents of `x` or the cotangents of `y`, and gives the others.
    pub(crate) rule: Arc<Graph>,
    /// The numbers of arrays in `y` and in `x`.
    pub(crate) outputs: usize,
    pub(crate) inputs: usize,
}

impl Custom {
    /// The error for a `y` that depends on another differentiated value than `x`. The rule says nothing
    /// of that, and mixed second derivatives could not be had from the function.
    pub(crate) fn refuse_captured(&self) -> Result<Tangents, Error> {
        let name = if self.mode == Mode::Forward { "custom_jvp" } else { "custom_vjp" };
        refuse!(
            Argument,
            "{name}: the function captured a value that is being differentiated; \
             pass it as an argument, or capture its `stop_gradient`"
        )
    }

    /// Applies the derivative in the direction `mode`. The rule sees `results` for `y`, so that it can
    /// be differentiated in its turn.
    pub(crate) fn derive(
        &self,
        mode: Mode,
        (operands, results): (&[Array], &[Array]),
        seeds: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let known = results.iter().chain(&operands[self.outputs..]);
        if mode != self.mode {
            let linear = self.rule.inputs[operands.len()..].iter().map(Factor::Linear);
            let factors: Vec<_> = known.map(Factor::Known).chain(linear).collect();
            return Ok(transposed(&self.rule, &factors, seeds)?.split_off(operands.len()));
        }
        let seed = |(seed, of): (&Option<Array>, _)| {
            seed.clone().unwrap_or_else(|| results[0].zeros_of(of))
        };
        let seeds = seeds.iter().zip(&self.rule.inputs[operands.len()..]).map(seed);
        let inputs: Vec<_> = known.cloned().chain(seeds).collect();
        Ok(self
            .rule
            .inline(inputs)
            .into_iter()
            .map(|d| d.dtype().is_float().then_some(d))
            .collect())
    }
}

impl Rules for Custom {
    fn name(&self) -> &'static str {
        "custom_derivative"
    }

    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error> {
        Ok(operands[..self.outputs].into())
    }

    fn plan(&self, _: &Call, _: bool) -> Result<Work, Error> {
        Ok(Work::Identity)
    }

    fn jvp(
        &self,
        operands: &[Array],
        results: &[Array],
        tangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        let (of_y, of_x) = tangents[..self.outputs + self.inputs].split_at(self.outputs);
        if of_y.iter().any(Option::is_some) {
            return self.refuse_captured();
        } else if of_x.iter().all(Option::is_none) {
            return Ok(of_y.to_vec());
        }
        self.derive(Mode::Forward, (operands, results), of_x)
    }

    /// As part of another rule, it is only the identity.
    fn transpose(
        &self,
        operands: &[Factor],
        cotangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        Ok(cotangents.iter().cloned().chain(std::iter::repeat(None)).take(operands.len()).collect())
    }

    fn batch(
        &self,
        _: &Call,
        batch: &Batch,
        operands: &[Array],
        is_mapped: &[bool],
    ) -> Result<Vec<Array>, Error> {
        // With every example its own `x`, the sum over a shared one is left to its broadcast.
        let tied = self.outputs + self.inputs;
        let is_wanted =
            |number: usize| number < tied || number >= operands.len() || is_mapped[number];
        let operand = |(number, operand): (usize, &Array)| {
            if is_wanted(number) {
                batch.mapped(operand, is_mapped[number])
            } else {
                Ok(operand.clone())
            }
        };
        let operands = operands.iter().enumerate().map(operand).collect::<Result<Vec<_>, _>>()?;
        let wanted: Vec<_> = (0..self.rule.inputs.len()).map(is_wanted).collect();
        let custom =
            Custom { rule: Arc::new(batched(&self.rule, batch, &wanted)?), ..self.clone() };
        Ok(Array::bind(custom, &operands.iter().collect::<Vec<_>>())?.into_vec())
    }
}

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.rule, &other.rule)
    }
}

impl Eq for Custom {}

impl Hash for Custom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.rule).hash(state);
    }
}

impl From<&Custom> for &'static str {
    fn from(custom: &Custom) -> Self {
        <Custom as strum::VariantNames>::VARIANTS[custom.mode as usize]
    }
}

impl strum::VariantNames for Custom {
    const VARIANTS: &[&str] = &["CustomForward", "CustomReverse"];
}
