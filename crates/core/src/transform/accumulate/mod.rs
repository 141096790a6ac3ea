//! Running a function on a few rows of its batch at a time, with the bits of the whole batch.
//!
//! The function is traced once, for the whole batch, so every count and index in it is global. Its
//! graph is recorded as it is, and ends in a [mark](Mark::Accumulated) that other transforms take for
//! the identity. The optimiser optimises the graph, and only then has it
//! [unrolled](Accumulation::unrolled), so nothing is shared or fused across micro-batches.
//!
//! `cut` says how each primitive can work on some rows alone, `rows` follows the batch through a
//! graph, `passes` writes the micro-batches down, and `total` reduces over them.

mod cut;
mod passes;
mod rows;
mod total;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use self::rows::Rows;
use super::vmap::batch_of;
use super::{Body, Function};
use crate::Array;
use crate::error::or_panic;
use crate::graph::Graph;
use crate::primitive::Mark;

/// The results of `body`, computed from `size` rows of the batch at a time. `dims` has the batch's
/// dimension for each argument, or `None` for one that lacks it.
///
/// # Panics
/// If `size` is 0, no argument has the batch, its dimensions are out of range or differ in size, or
/// `body` mixes rows.
#[track_caller]
pub fn accumulate(
    arguments: &[Array],
    dims: &[Option<usize>],
    size: usize,
    body: impl Body,
) -> Vec<Array> {
    assert!(size > 0, "accumulate: the size of a micro-batch is {size}, and must be at least 1");
    let rows = or_panic(batch_of("accumulate", arguments, dims)).size;
    let whole = Function::trace("accumulate", arguments, body);
    let mut dims = dims.to_vec();
    dims.resize(whole.graph.inputs.len(), None);
    if rows > 1 {
        or_panic(Rows::of(&whole.graph, &dims, rows).and_then(|found| found.check(&whole.graph)));
    }
    if size >= rows {
        return whole.call(arguments.to_vec());
    }

    let (inputs, graph) = ([arguments, &whole.captured].concat(), Arc::new(whole.graph));
    let mark = Mark::Accumulated(Accumulation { graph: Arc::clone(&graph), dims, rows, size });
    let marked = Function::trace("accumulate", &inputs, |inputs| {
        let mut results = or_panic(mark.all(&[graph.inline(inputs.clone()), inputs].concat()));
        results.truncate(graph.outputs.len());
        results
    });
    marked.call(inputs)
}

/// A function of a whole batch, and how to cut that.
#[derive(Clone, Debug)]
pub(crate) struct Accumulation {
    pub(crate) graph: Arc<Graph>,
    /// The batch's dimension in each input.
    dims: Vec<Option<usize>>,
    /// The rows of the batch, and of a micro-batch.
    rows: usize,
    size: usize,
}

impl Accumulation {
    /// What `optimised`, which was made from its graph, does, one micro-batch after another.
    pub(crate) fn unrolled(&self, optimised: &Graph) -> Graph {
        Rows::of(optimised, &self.dims, self.rows)
            .and_then(|rows| passes::unrolled(optimised, &rows, self.size))
            .expect("the function was checked, and the optimiser mixes no rows")
    }
}

impl PartialEq for Accumulation {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.graph, &other.graph)
    }
}

impl Eq for Accumulation {}

impl Hash for Accumulation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.graph).hash(state);
    }
}
