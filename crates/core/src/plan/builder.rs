//! Adding values to a plan, and the plans of elementwise operations.

use std::sync::Arc;

use isoshard_layout::{Placement, Region};
use smallvec::SmallVec;

use super::split::Split;
use super::{Cargo, Kernel, Origin, Plan, Step, Value, ValueId};
use crate::Error;
use crate::operation::{ArrayType, Indices, Map, Operand, Operation};

/// The part of the index space that each position of the mesh works on.
pub(super) type Boxes = [Option<Region>];

pub(super) type Inputs = SmallVec<[(ValueId, Indices); 2]>;

pub(super) struct Builder<'a> {
    pub(super) operation: &'a Operation,
    output: &'a ArrayType,
    result: Arc<Placement>,
    values: Vec<Value>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(operation: &'a Operation, output: &'a ArrayType) -> Result<Self, Error> {
        let place = |of: &ArrayType| Placement::of(&of.sharding, &of.shape).map(Arc::new);
        let mut values = Vec::new();
        for operand in &operation.operands {
            let (dtype, placement) = (operand.of.dtype, place(&operand.of)?);
            values.push(Value { dtype, placement, origin: Origin::Operand });
        }
        Ok(Builder { operation, output, result: place(output)?, values })
    }

    /// Another builder with only the operands.
    pub(super) fn fresh(&self) -> Self {
        let operand = |value: &Value| Value {
            dtype: value.dtype,
            placement: Arc::clone(&value.placement),
            origin: Origin::Operand,
        };
        let values = self.values[..self.operation.operands.len()].iter().map(operand).collect();
        Builder { values, result: Arc::clone(&self.result), ..*self }
    }

    /// The plan for a result that depends on no operand.
    pub(super) fn constant(mut self, map: Map) -> Plan {
        let result = self.compute(Kernel::Map(map), Inputs::new(), Arc::clone(&self.result));
        self.finish(result)
    }

    /// The plan in which each device fetches what its shard of the result needs.
    pub(super) fn map(mut self, map: Map, target: &Split) -> Plan {
        let boxes = target.boxes();
        let inputs = self.fetch_operands(&boxes, &boxes);
        let result = match self.operation.sharding {
            Some(_) if map == Map::Copy => inputs[0].0,
            _ => self.compute(Kernel::Map(map), inputs, Arc::clone(&self.result)),
        };
        self.finish(result)
    }

    /// Gives each device what it needs of the operands to work on its box in `boxes`. Those are the
    /// boxes in `split` but for the ends of cut leaves.
    pub(super) fn fetch_operands(&mut self, boxes: &Boxes, split: &Boxes) -> Inputs {
        let operands = &self.operation.operands;
        let fetch = |(number, operand): (usize, &Operand)| {
            let needs = |builder: &Self, boxes: &Boxes| {
                builder.place(boxes, |region| {
                    let range =
                        |index: &Option<usize>| index.map_or(0..1, |i| region.ranges()[i].clone());
                    Some(operand.indices.iter().map(range).collect())
                })
            };
            let cargo = if self.operation.sharding.is_some() || operand.of.sharding.is_unplaced() {
                Cargo::Placed(number)
            } else if self.values[number].placement.elements_moved(&needs(self, split)) > 0 {
                Cargo::Gathered(number)
            } else {
                Cargo::LeafTerms(number)
            };
            (self.fetch(number, needs(self, boxes), cargo), operand.indices.clone())
        };
        operands.iter().enumerate().map(fetch).collect()
    }

    /// The placement that gives each position the block that `block` makes of its box.
    pub(super) fn place(
        &self,
        boxes: &Boxes,
        block: impl Fn(&Region) -> Option<Region>,
    ) -> Arc<Placement> {
        Arc::new(Placement::new(self.result.mesh(), |position| block(boxes[position].as_ref()?)))
    }

    /// `value` under `placement`.
    pub(super) fn fetch(
        &mut self,
        value: ValueId,
        placement: Arc<Placement>,
        cargo: Cargo,
    ) -> ValueId {
        let Value { dtype, placement: held, .. } = &self.values[value];
        if held.mesh() == placement.mesh() && held.blocks().eq(placement.blocks()) {
            return value;
        }
        self.values.push(Value { dtype: *dtype, placement, origin: Origin::Move(value, cargo) });
        self.values.len() - 1
    }

    pub(super) fn compute(
        &mut self,
        kernel: Kernel,
        inputs: Inputs,
        placement: Arc<Placement>,
    ) -> ValueId {
        let origin = Origin::Compute(Step { kernel, inputs });
        self.values.push(Value { dtype: self.output.dtype, placement, origin });
        self.values.len() - 1
    }

    /// Ends the plan by bringing `value`, the last one, to where the result belongs.
    pub(super) fn finish(mut self, value: ValueId) -> Plan {
        let result = self.fetch(value, Arc::clone(&self.result), Cargo::Result);
        assert_eq!(result + 1, self.values.len(), "the result comes last");
        Plan { operation: self.operation.clone(), output: self.output.clone(), values: self.values }
    }
}
