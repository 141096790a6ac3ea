//! Computing values again in a backward pass, so that they need not be kept for it.
//!
//! A value is *transient* if it is internal to a `recompute`, or was gathered: fully sharded weights
//! would otherwise all be whole at the end of the forward pass.

use isoshard_kernels::expression::Op;
use rustc_hash::FxHashMap;

use super::{Rewrite, holds};
use crate::graph::{Graph, Id, Node};
use crate::primitive::operation::{Form, Operation};
use crate::primitive::{Mark, Primitive};

/// `graph` with transient values made again where a later backward pass uses them, and for each of its
/// nodes whether it is such a copy.
pub(crate) fn recomputed(graph: &Graph) -> (Graph, Vec<bool>) {
    let (nodes, ends) = (graph.numbered(), ends(graph));
    let (mut rewrite, mut is_copy, mut turns) = (Rewrite::of(graph), Vec::new(), 0);
    let mut copies = FxHashMap::<Id, Id>::default();
    for (node, _) in &nodes {
        if is_turn(node) {
            turns += 1;
            copies = FxHashMap::default();
        }
        let is_lost = |copies: &FxHashMap<Id, Id>, id: Id| {
            ends[id].is_some_and(|end| end < turns) && !copies.contains_key(&id)
        };
        let renewed = |node: &Node, copies: &FxHashMap<Id, Id>, new: &[Id]| {
            node.renumbered(|id| *copies.get(&id).unwrap_or(&new[id]))
        };
        let mut wanted: Vec<Id> = node.operands.iter().rev().copied().collect();
        while let Some(&id) = wanted.last() {
            if !is_lost(&copies, id) {
                wanted.pop();
                continue;
            }
            let (maker, results) = &nodes[nodes.partition_point(|(_, results)| results.end <= id)];
            let waiting = wanted.len();
            wanted.extend(maker.operands.iter().rev().filter(|&&id| is_lost(&copies, id)));
            if wanted.len() == waiting {
                let made = rewrite.push(renewed(maker, &copies, &rewrite.new));
                copies.extend(results.clone().zip(made).filter(|(id, _)| ends[*id].is_some()));
                is_copy.push(true);
            }
        }
        let results = rewrite.push(renewed(node, &copies, &rewrite.new));
        rewrite.new.extend(results);
        is_copy.push(false);
    }
    (rewrite.finish(), is_copy)
}

pub(super) fn is_turn(node: &Node) -> bool {
    node.call.primitive == Primitive::Mark(Mark::Turn)
}

/// Whether it gives devices more of an array than they had, on the same mesh.
pub(super) fn is_gather(node: &Node) -> bool {
    let call = &node.call;
    matches!(call.primitive, Primitive::Mark(Mark::Place(_)))
        && holds(&call.results[0], &call.operands[0])
        && call.results[0] != call.operands[0]
}

/// For each transient value, the number of backward passes that had begun when its use ended.
fn ends(graph: &Graph) -> Vec<Option<usize>> {
    let mut ends = vec![None; graph.inputs.len()];
    // The values of all open scopes, and where those of each begin.
    let (mut scoped, mut starts, mut turns) = (Vec::<Id>::new(), Vec::new(), 0);
    for (node, results) in graph.numbered() {
        let mut is_alias = false;
        match &node.call.primitive {
            Primitive::Mark(Mark::Turn) => turns += 1,
            Primitive::Mark(Mark::Leave) => {
                let mut leaving = node.operands.clone();
                leaving.sort_unstable();
                for id in scoped.split_off(starts.pop().unwrap_or(scoped.len())) {
                    match leaving.binary_search(&id) {
                        Ok(_) if starts.is_empty() => {}
                        Ok(_) => scoped.push(id),
                        Err(_) => ends[id] = Some(turns),
                    }
                }
                is_alias = true;
            }
            Primitive::Mark(Mark::Enter | Mark::StopGradient)
            | Primitive::Operation(Operation {
                form: Form::Copy | Form::Apply(Op::Cast), ..
            }) => is_alias = true,
            _ => {}
        }
        for number in 0..results.len() {
            let follows = is_alias && ends[node.operands[number]].is_some();
            ends.push((follows || is_gather(node)).then_some(turns));
        }
        if !starts.is_empty() && !is_turn(node) {
            scoped.extend(results);
        }
        if node.call.primitive == Primitive::Mark(Mark::Enter) {
            starts.push(scoped.len());
        }
    }
    ends
}
