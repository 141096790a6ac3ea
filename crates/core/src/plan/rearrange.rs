//! The plans of rearranging. Elements get their new indices where they lie, or where they arrive, and
//! one move in between takes just those that change device.

use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::Placement;

use super::boxes::mapped;
use super::builder::Builder;
use super::{Cargo, Kernel, Plan, ValueId};
use crate::Error;
use crate::dtype::Literal;
use crate::primitive::Call;
use crate::primitive::operation::Indices;
use crate::primitive::rearrange::{Embedding, Rearrange};
use crate::primitive::section::{Pick, Section};

/// How a device rearranges what it holds.
#[derive(Clone, Debug)]
pub(crate) enum Transport {
    /// Each dimension of the value is so many of the input's.
    Flatten(Dims),
    /// Each dimension of the input is so many of the value's.
    Unflatten(Dims),
    Reverse(Dims),
    Extract(Arc<Section>),
    /// A device lacks the inputs whose sections miss its block.
    Embed(Arc<Embedding>),
}

impl Plan {
    /// The plan for result `number` of `call`.
    pub(crate) fn rearrange(
        rearrange: &Rearrange,
        call: &Call,
        number: usize,
    ) -> Result<Plan, Error> {
        let mut builder = Builder::new(&call.operands, &call.results[number])?;
        if builder.output.shape.contains(&0) {
            return Ok(builder.full(Literal::ZERO));
        }
        let value = match rearrange {
            Rearrange::Reshape(_) => builder.reshape(),
            Rearrange::Reverse(dims) => builder.reverse(dims),
            &Rearrange::Roll { dim, shift } => builder.roll(dim, shift),
            Rearrange::Extract(pieces) => builder.extract(&pieces[number].0),
            Rearrange::Embed(embedding) => builder.embed(embedding, 0..call.operands.len()),
        };
        Ok(builder.finish(value))
    }
}

impl Builder<'_> {
    pub(super) fn transport(
        &mut self,
        transport: Transport,
        inputs: impl IntoIterator<Item = ValueId>,
        placement: Arc<Placement>,
    ) -> ValueId {
        let inputs = inputs.into_iter().map(|input| (input, Indices::new())).collect();
        self.compute(Kernel::Transport(transport), inputs, placement)
    }

    fn reverse(&mut self, dims: &Dims) -> ValueId {
        let shape = &self.output.shape;
        let placement =
            mapped(&self.values[0].placement, |block| Some(block.mirrored(dims, shape)));
        self.transport(Transport::Reverse(dims.clone()), [0], placement)
    }

    fn roll(&mut self, dim: usize, shift: usize) -> ValueId {
        let (result, len) = (self.output.clone(), self.output.shape[dim]);
        let along = |range| Section::whole(&result.shape).with(dim, Pick::range(range));
        let pieces = [0..len - shift, len - shift..len].map(|range| self.extract(&along(range)));
        let sections = [shift..len, 0..shift].map(along).into();
        self.embed(&Arc::new(Embedding { sections, fill: Some(Literal::ZERO), result }), pieces)
    }

    fn extract(&mut self, section: &Section) -> ValueId {
        let placement = mapped(&self.values[0].placement, |block| section.positions(block));
        self.transport(Transport::Extract(section.clone().into()), [0], placement)
    }

    fn embed(
        &mut self,
        embedding: &Arc<Embedding>,
        pieces: impl IntoIterator<Item = ValueId>,
    ) -> ValueId {
        let fetch = |(number, piece)| {
            let placement = match embedding.sections.get(number) {
                Some(section) => mapped(&self.result, |block| Section::positions(section, block)),
                None => Arc::clone(&self.result),
            };
            let is_operand = piece < self.operands.len();
            let cargo = if is_operand { Cargo::Placed(piece) } else { Cargo::Other("pass on") };
            self.fetch(piece, placement, cargo)
        };
        let inputs: Vec<_> = pieces.into_iter().enumerate().map(fetch).collect();
        self.transport(Transport::Embed(Arc::clone(embedding)), inputs, Arc::clone(&self.result))
    }
}
