//! Leaving it to a product to widen its 16-bit operands, which it does as it reads them.
//!
//! That saves the copy in `f32`, and half of the bytes that the product reads and moves.

use isoshard_kernels::expression::Op;

use super::Rewrite;
use crate::DType;
use crate::array_type::ArrayType;
use crate::dtype::wide;
use crate::graph::{Graph, Id, Node};
use crate::primitive::operation::{Fold, Form, Operation, in_order};
use crate::primitive::{Call, Mark, Primitive};

/// `graph` with products that take the operand of a widening cast in place of its result. Whatever
/// only rearranges that result for products is done to the operand instead. Casts are left for pruning.
pub(super) fn widened_late(graph: &Graph) -> Graph {
    let (nodes, types) = (graph.numbered(), graph.types());
    let mut is_only_multiplied = vec![true; types.len()];
    graph.outputs.iter().for_each(|&id| is_only_multiplied[id] = false);
    for (Node { call, operands }, results) in nodes.iter().rev() {
        if !(is_product(call) || (rearranges(call) && is_only_multiplied[results.start])) {
            operands.iter().for_each(|&id| is_only_multiplied[id] = false);
        }
    }

    // For each old value, the new one that holds it in 16 bits, and that one's type.
    let mut narrow: Vec<Option<(Id, ArrayType)>> = vec![None; types.len()];
    let mut rewrite = Rewrite::of(graph);
    for (old, results) in nodes {
        let call = &old.call;
        let is_narrow = old.operands.iter().any(|&id| narrow[id].is_some());
        let on_narrow = |primitive: Primitive, new: &[Id]| {
            let operand =
                |&id: &Id| narrow[id].as_ref().map_or((new[id], types[id]), |(id, of)| (*id, of));
            let (operands, types): (_, Vec<_>) = old.operands.iter().map(operand).unzip();
            let call = Call::new(primitive, types.into_iter());
            Node { call: call.expect("element types play no part in shapes"), operands }
        };
        if is_narrow && is_product(call) {
            let results = rewrite.push(on_narrow(call.primitive.clone(), &rewrite.new));
            rewrite.new.extend(results);
            continue;
        }
        if is_widening(call) {
            narrow[results.start] = Some((rewrite.new[old.operands[0]], call.operands[0].clone()));
        } else if rearranges(call)
            && is_only_multiplied[results.start]
            && let Some((_, of)) = &narrow[old.operands[0]]
        {
            let primitive = match &call.primitive {
                Primitive::Operation(copy) => Operation { dtype: of.dtype, ..copy.clone() }.into(),
                place => place.clone(),
            };
            let twin = on_narrow(primitive, &rewrite.new);
            let of = twin.call.results[0].clone();
            narrow[results.start] = Some((rewrite.push(twin).start, of));
        }
        rewrite.emit(old);
    }
    rewrite.finish()
}

fn form(call: &Call) -> Option<&Form> {
    if let Primitive::Operation(operation) = &call.primitive { Some(&operation.form) } else { None }
}

fn is_product(call: &Call) -> bool {
    form(call) == Some(&Form::Fold(Fold::Dot)) && call.results[0].dtype == DType::F32
}

/// Whether it transposes, broadcasts or reshards.
fn rearranges(call: &Call) -> bool {
    form(call) == Some(&Form::Copy) || matches!(call.primitive, Primitive::Mark(Mark::Place(_)))
}

/// Whether it casts 16-bit floats to `f32`, and leaves each where it is.
fn is_widening(call: &Call) -> bool {
    let Primitive::Operation(cast) = &call.primitive else { return false };
    cast.form == Form::Apply(Op::Cast) && cast.indices[0] == in_order(cast.rank) && {
        let (from, to) = (&call.operands[0], &call.results[0]);
        from.dtype != to.dtype && wide(from.dtype) == to.dtype && from.sharding == to.sharding
    }
}
