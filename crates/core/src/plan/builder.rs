//! Adding values to a plan.

use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_kernels::expression::{Expression, Term};
use isoshard_layout::{Placement, Region};

use super::boxes::{Boxes, reached};
use super::{Cargo, Formula, Inputs, Kernel, Origin, Plan, Step, Value, ValueId};
use crate::array_type::ArrayType;
use crate::dtype::Literal;
use crate::primitive::operation::Indices;
use crate::{DType, Error};

/// A plan in the making. Its first values are the operands.
pub(super) struct Builder<'a> {
    pub(super) operands: &'a [ArrayType],
    pub(super) output: &'a ArrayType,
    /// Where the result belongs.
    pub(super) result: Arc<Placement>,
    pub(super) values: Vec<Value>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(operands: &'a [ArrayType], output: &'a ArrayType) -> Result<Self, Error> {
        let place = |of: &ArrayType| Placement::of(&of.sharding, &of.shape).map(Arc::new);
        let mut values = Vec::new();
        for of in operands {
            values.push(Value { dtype: of.dtype, placement: place(of)?, origin: Origin::Operand });
        }
        Ok(Builder { operands, output, result: place(output)?, values })
    }

    /// Another builder with only the operands.
    pub(super) fn fresh(&self) -> Self {
        let operand = |value: &Value| Value {
            dtype: value.dtype,
            placement: Arc::clone(&value.placement),
            origin: Origin::Operand,
        };
        let values = self.values[..self.operands.len()].iter().map(operand).collect();
        Builder { values, result: Arc::clone(&self.result), ..*self }
    }

    /// The placement that gives each position the block that `block` makes of its box.
    pub(super) fn place(
        &self,
        boxes: &Boxes,
        block: impl Fn(&Region) -> Option<Region>,
    ) -> Arc<Placement> {
        Arc::new(Placement::new(self.result.mesh(), |position| block(boxes[position].as_ref()?)))
    }

    /// The placement that gives each position what its box reaches of a value along `indices`.
    pub(super) fn needs(&self, boxes: &Boxes, indices: &Indices) -> Arc<Placement> {
        self.place(boxes, |region| Some(reached(region, indices)))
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

    /// Gives each device what its box reaches of operand `number`. Unless that was never placed, what
    /// moves is `cargo`.
    pub(super) fn reach(
        &mut self,
        (number, indices): (usize, &Indices),
        boxes: &Boxes,
        cargo: Cargo,
    ) -> (ValueId, Indices) {
        let needs = self.needs(boxes, indices);
        let cargo = match cargo {
            _ if self.operands[number].sharding.is_unplaced() => Cargo::Placed(number),
            Cargo::Gathered(_) if self.values[number].placement.elements_moved(&needs) == 0 => {
                Cargo::Placed(number)
            }
            cargo => cargo,
        };
        (self.fetch(number, needs, cargo), indices.clone())
    }

    /// A value of the result's element type, each block of which its device computes.
    pub(super) fn compute(
        &mut self,
        kernel: Kernel,
        inputs: Inputs,
        placement: Arc<Placement>,
    ) -> ValueId {
        self.step(Step { kernel, inputs, formula: None }, self.output.dtype, placement)
    }

    /// [`Builder::compute`] for any step and element type.
    pub(super) fn step(&mut self, step: Step, dtype: DType, placement: Arc<Placement>) -> ValueId {
        self.values.push(Value { dtype, placement, origin: Origin::Compute(step) });
        self.values.len() - 1
    }

    /// The plan for a result that is `value` everywhere.
    pub(super) fn full(mut self, value: Literal) -> Plan {
        let mut expression = Expression::default();
        expression.push(self.output.dtype, Term::Constant(value.bits()));
        let formula = Some(Formula::new("full", expression));
        let step = Step { kernel: Kernel::Map, inputs: Inputs::new(), formula };
        let result = self.step(step, self.output.dtype, Arc::clone(&self.result));
        self.finish(result)
    }

    /// Ends the plan by bringing `value`, the last one, to where the result belongs.
    pub(super) fn finish(mut self, value: ValueId) -> Plan {
        let result = self.fetch(value, Arc::clone(&self.result), Cargo::Result);
        assert_eq!(result + 1, self.values.len(), "the result comes last");
        Plan { space: Dims::new(), output: self.output.clone(), values: self.values }
    }
}
