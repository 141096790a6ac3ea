//! The plans of operations in index form.

use std::sync::Arc;

use isoshard_kernels::ReduceOp;
use isoshard_layout::Region;

use super::boxes::{Boxes, mapped};
use super::builder::Builder;
use super::fold::CutLeaf;
use super::split::Split;
use super::{Cargo, Formula, Inputs, Kernel, Plan, Step};
use crate::Error;
use crate::dtype::Literal;
use crate::primitive::operation::{Fold, Form, Indices, Operation, in_order};
use crate::primitive::{Call, Rules};

impl Plan {
    /// The cheapest plan for `operation` on the operands of `call`. With `forbid_gathers`, it is the
    /// cheapest that gathers nothing, if there is one.
    pub(crate) fn indexed(
        operation: &Operation,
        call: &Call,
        forbid_gathers: bool,
    ) -> Result<Plan, Error> {
        let operands = &call.operands;
        let (target, start) =
            (Split::of_result(operation, operands)?, Builder::new(operands, &call.results[0])?);
        let formula = operation
            .expression(operands)
            .map(|expression| Formula::new(operation.name(), expression));
        let spanning = |plan| Plan { space: operation.space.clone(), ..plan };
        if operation.space.contains(&0) {
            let is_product = operation.fold() == Some(Fold::Reduce(ReduceOp::Prod));
            return Ok(spanning(
                start.full(Literal::nearest(f64::from(is_product), operation.dtype)),
            ));
        }
        let Some(fold) = operation.fold() else {
            return Ok(spanning(start.map(operation, formula, &target)));
        };
        let plans =
            Split::candidates(operation, operands, &target).into_iter().filter_map(|split| {
                let plan = |cut| {
                    start.fresh().fold((operation, formula.clone()), split.clone(), cut, &target)
                };
                let plans = CutLeaf::choices(fold, operation, &split).into_iter().map(plan);
                plans.min_by_key(Plan::bytes_moved).map(spanning)
            });
        Ok(Plan::cheapest(plans, forbid_gathers))
    }
}

impl Builder<'_> {
    /// The plan in which each device fetches what its shard of the result needs.
    fn map(mut self, operation: &Operation, formula: Option<Arc<Formula>>, target: &Split) -> Plan {
        let is_spanned = |index| operation.indices[0].contains(&Some(index));
        if operation.takes_diagonal() && (0..operation.rank).all(is_spanned) {
            return self.diagonal(operation);
        }
        let boxes = target.boxes();
        let inputs = self.fetch_operands(operation, &boxes, &boxes);
        if operation.form == Form::Copy && inputs[0].1 == in_order(operation.rank) {
            return self.finish(inputs[0].0);
        }
        let kernel = Kernel::Map;
        let result =
            self.step(Step { kernel, inputs, formula }, operation.dtype, Arc::clone(&self.result));
        self.finish(result)
    }

    /// The plan in which each device takes what it holds of a diagonal, and only that moves.
    fn diagonal(mut self, operation: &Operation) -> Plan {
        let indices = &operation.indices[0];
        let placement = mapped(&self.values[0].placement, |block| {
            let mut along =
                indices.iter().zip(block.ranges()).filter_map(|(i, r)| Some(((*i)?, r)));
            let whole = Region::whole(&operation.space);
            along
                .try_fold(whole, |held, (i, range)| held.intersection(&held.with(i, range.clone())))
        });
        let value =
            self.compute(Kernel::Map, [(0, indices.clone())].into_iter().collect(), placement);
        self.finish(value)
    }

    /// Gives each device what it needs of the operands to work on its box in `boxes`. Those are the
    /// boxes in `split` but for the ends of cut leaves.
    pub(super) fn fetch_operands(
        &mut self,
        operation: &Operation,
        boxes: &Boxes,
        split: &Boxes,
    ) -> Inputs {
        let is_asked_for = operation.form == Form::Copy && operation.sharding.is_some();
        let fetch = |(number, indices): (usize, &Indices)| {
            let cargo = if is_asked_for || self.operands[number].sharding.is_unplaced() {
                Cargo::Placed(number)
            } else if self.values[number].placement.elements_moved(&self.needs(split, indices)) > 0
            {
                Cargo::Gathered(number)
            } else {
                Cargo::LeafTerms(number)
            };
            (self.fetch(number, self.needs(boxes, indices), cargo), indices.clone())
        };
        operation.indices.iter().enumerate().map(fetch).collect()
    }
}
