//! Following a batch through a graph, and refusing a graph that mixes its rows.
//!
//! A value *has rows* if it follows from the batch without a reduction over it. Such a reduction is a
//! *total*. All other values are *shared*: weights, what follows from totals, and also what is as large
//! as the batch but does not follow from it, such as a dropout mask.

use isoshard_kernels::expression::Op;

use super::cut::{Cut, cuts};
use crate::error::refuse;
use crate::graph::{Graph, Node};
use crate::primitive::lookup::Lookup;
use crate::primitive::operation::{Form, Operation};
use crate::primitive::{Mark, Primitive};
use crate::{DType, Error};

const MIXES: &str = "accumulate: the function mixes rows of the batch";

/// Where the batch is in a graph.
pub(super) struct Rows {
    /// The size of the batch, which is at least 2.
    pub(super) count: usize,
    /// For each value that has rows, their dimension.
    pub(super) dims: Vec<Option<usize>>,
    /// For each node that works on rows, how it is cut.
    pub(super) cuts: Vec<Option<Cut>>,
}

/// The last total that a shared value follows from.
#[derive(Clone, Copy)]
struct Source {
    /// How many backward passes had begun before it.
    turns: usize,
    name: &'static str,
}

impl Rows {
    /// # Errors
    /// If a node needs several rows for a result that is no total.
    pub(super) fn of(graph: &Graph, inputs: &[Option<usize>], count: usize) -> Result<Self, Error> {
        let mut rows = Rows { count, dims: inputs.to_vec(), cuts: Vec::new() };
        for node in &graph.nodes {
            let (call, dims) = (&node.call, node.pick(&rows.dims));
            let end = rows.dims.len() + call.results.len();
            let mut chosen = None;
            if is_alias(node) {
                rows.dims.extend(&dims[..call.results.len()]);
            } else if let Some(first) = dims.iter().position(Option::is_some) {
                let fits = |cut: &Cut| {
                    dims.iter().zip(&cut.operands).all(|(dim, cut)| dim.is_none() || dim == cut)
                };
                let Some(cut) = cuts(call, count).into_iter().find(fits) else {
                    refuse!(
                        Argument,
                        "{MIXES}: `{}` does not keep them apart along dimension {} of {}",
                        call.name(),
                        dims[first].expect("it has rows"),
                        call.operands[first],
                    );
                };
                rows.dims.extend(cut.results.iter().copied().map(Some));
                chosen = Some(cut);
            }
            rows.dims.resize(end, None);
            rows.cuts.push(chosen);
        }
        Ok(rows)
    }

    /// Refuses a total that comes back to the rows, as in `x - x.mean(0)`, with three exceptions: a
    /// backward pass needs the totals that the loss was made from; `argmax` and the derivative of
    /// `max` compare each row with one; and a count of `bool`s is like the size of the batch.
    pub(super) fn check(&self, graph: &Graph) -> Result<(), Error> {
        let mut sources: Vec<Option<Source>> = vec![None; graph.inputs.len()];
        let mut is_truth: Vec<_> = graph.inputs.iter().map(|of| of.dtype == DType::Bool).collect();
        let mut turns = 0;
        for (node, cut) in graph.nodes.iter().zip(&self.cuts) {
            let (call, given, truths) = (&node.call, node.pick(&sources), node.pick(&is_truth));
            turns += usize::from(call.primitive == Primitive::Mark(Mark::Turn));
            if is_alias(node) {
                sources.extend(&given[..call.results.len()]);
                is_truth.extend(&truths[..call.results.len()]);
                continue;
            }
            let latest = |given: &[Option<Source>]| {
                given.iter().flatten().copied().max_by_key(|source| source.turns)
            };
            let mut source = latest(&given);
            if let Some(cut) = cut {
                let meeting = match call.primitive {
                    Primitive::Operation(Operation { form: Form::Apply(Op::Equal), .. }) => &[],
                    // No row sees the table that a total is added to.
                    Primitive::Lookup(Lookup::ScatterAdd(_)) if cut.is_total() => &given[1..],
                    _ => &given[..cut.operands.len()],
                };
                if let Some(total) = latest(meeting).filter(|total| total.turns == turns) {
                    refuse!(
                        Argument,
                        "{MIXES}: `{}` brings a `{}` over the batch back to each row, in {}; \
                         apply it to the other totals instead, as in `sum(x * w) / sum(w)`",
                        call.name(),
                        total.name,
                        call.results[0],
                    );
                }
                let is_count = truths.iter().all(|&is_truth| is_truth);
                source = (cut.is_total() && !is_count).then(|| Source { turns, name: call.name() });
            }
            let keeps_truth = only_moves_or_casts(node) && !truths.contains(&false);
            is_truth.extend(call.results.iter().map(|of| keeps_truth || of.dtype == DType::Bool));
            sources.resize(is_truth.len(), source);
        }
        Ok(())
    }
}

/// Whether each result is the operand of the same number, where it lay.
fn is_alias(node: &Node) -> bool {
    match node.call.primitive {
        Primitive::Mark(Mark::Place(_)) => false,
        Primitive::Mark(_) | Primitive::Custom(_) => true,
        _ => false,
    }
}

fn only_moves_or_casts(node: &Node) -> bool {
    matches!(
        node.call.primitive,
        Primitive::Operation(Operation { form: Form::Copy | Form::Apply(Op::Cast), .. })
            | Primitive::Rearrange(_)
            | Primitive::Mark(_)
    )
}
