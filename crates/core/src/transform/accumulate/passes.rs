//! Writing a graph down again, one micro-batch after another.
//!
//! A *pass* goes over the whole batch. There is one, unless rows need a total, as the backward pass of a
//! masked mean needs the count. That total then gets an earlier pass, which does nothing else.
//!
//! Only inputs and totals are held from one micro-batch to the next. Each makes the shared values that
//! it needs for itself, and only its own rows of those that it meets row by row. So a fully sharded
//! weight is gathered no longer than without accumulation, and no dropout mask is ever whole.

use std::ops::Range;
use std::sync::Arc;

use isoshard_layout::NamedSharding;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cut::{Cut, cuts, joined, sliced};
use super::rows::Rows;
use super::total::Total;
use crate::array::Arrays;
use crate::array_type::ArrayType;
use crate::graph::{Graph, Id, Node, Trace};
use crate::primitive::lookup::Lookup;
use crate::primitive::operation::{Form, Operation};
use crate::primitive::{Call, Primitive};
use crate::{Array, DType, Error};

/// A value: whole, or a micro-batch's rows of it along a dimension.
type Part = (Id, Option<usize>);

/// What `graph` computes, from `size` of its `rows` at a time. Some of its nodes may be dead.
pub(super) fn unrolled(graph: &Graph, rows: &Rows, size: usize) -> Result<Graph, Error> {
    Trace::graph("accumulate", graph.inputs.clone(), |trace, inputs| {
        let mut held: Vec<_> = inputs.into_iter().map(Some).collect();
        held.resize(rows.dims.len(), None);
        let mut unrolling = Unrolling { trace, nodes: graph.numbered(), rows, held };
        for (number, totals) in unrolling.passes(&graph.outputs).iter().enumerate().rev() {
            let outputs = if number == 0 { &graph.outputs[..] } else { &[] };
            unrolling.pass(totals, outputs, size)?;
        }
        unrolling.hold(&graph.outputs)?;
        Ok(graph.pick(&unrolling.held).into_iter().flatten().collect())
    })
}

struct Unrolling<'a> {
    trace: &'a Arc<Trace>,
    nodes: Vec<(&'a Node, Range<Id>)>,
    rows: &'a Rows,
    /// The values that are there whole, outside any micro-batch.
    held: Vec<Option<Array>>,
}

/// A node, as each micro-batch repeats it.
struct Step<'a> {
    node: &'a Node,
    first_result: Id,
    /// Without one, the node is repeated whole.
    cut: Option<Cut>,
    primitive: Primitive,
    /// The type of one more operand, if it takes the global indices along what is cut.
    indices: Option<ArrayType>,
    total: Option<Total>,
    /// Its latest call, and the number of rows that that is for.
    known: Option<(usize, Arc<Call>)>,
}

/// What has been made for some rows.
#[derive(Default)]
struct MicroBatch {
    rows: Range<usize>,
    parts: FxHashMap<Part, Array>,
    indices: FxHashMap<ArrayType, Array>,
}

impl<'a> Unrolling<'a> {
    /// The totals of each pass, from the last to the first. Each is in the latest that is in time, so
    /// that rows are computed as seldom as can be.
    fn passes(&self, outputs: &[Id]) -> Vec<Vec<Id>> {
        // For each value that is needed, the number of passes from the first that needs it to the end.
        let mut needs = vec![None; self.held.len()];
        for &id in outputs {
            needs[id] = Some(usize::from(self.rows.dims[id].is_some()));
        }
        let mut passes = vec![Vec::new()];
        for ((node, results), cut) in self.nodes.iter().zip(&self.rows.cuts).rev() {
            let Some(&(mut need)) = needs[results.clone()].iter().flatten().max() else { continue };
            if cut.as_ref().is_some_and(Cut::is_total) {
                passes.resize(passes.len().max(need + 1), Vec::new());
                passes[need].push(results.start);
                need += 1;
            }
            for (id, _) in operands(node, cut.as_ref()) {
                needs[id] = needs[id].max(Some(need));
            }
        }
        passes
    }

    /// Goes over the batch, and holds `totals` and those of `outputs` that have rows.
    fn pass(&mut self, totals: &[Id], outputs: &[Id], size: usize) -> Result<(), Error> {
        let unheld = outputs.iter().filter(|&&id| self.held[id].is_none());
        let mut outputs: Vec<_> =
            unheld.filter_map(|&id| Some((id, self.rows.dims[id]?, Vec::new()))).collect();
        let goals = outputs.iter().map(|&(id, dim, _)| (id, Some(dim)));
        let (mut steps, uncut) = self.steps(goals.chain(totals.iter().map(|&id| (id, None))))?;
        self.hold(&uncut)?;
        for start in (0..self.rows.count).step_by(size) {
            let rows = start..self.rows.count.min(start + size);
            let mut batch = MicroBatch { rows, ..MicroBatch::default() };
            steps.iter_mut().try_for_each(|step| self.perform(step, &mut batch))?;
            for (id, dim, pieces) in &mut outputs {
                pieces.push(self.part((*id, Some(*dim)), &mut batch)?);
            }
        }
        for (id, dim, pieces) in outputs {
            self.held[id] = Some(joined(&pieces, dim)?);
        }
        Ok(())
    }

    /// Makes the shared `values` once, from what is held.
    fn hold(&mut self, values: &[Id]) -> Result<(), Error> {
        let (mut steps, _) = self.steps(values.iter().map(|&id| (id, None)))?;
        let mut made = MicroBatch::default();
        steps.iter_mut().try_for_each(|step| self.perform(step, &mut made))?;
        for &id in values {
            self.held[id] = Some(self.part((id, None), &mut made)?);
        }
        Ok(())
    }

    /// The steps that make `goals` from what is held, and the shared values whose rows they need but
    /// that can only be made whole.
    fn steps(&self, goals: impl Iterator<Item = Part>) -> Result<(Vec<Step<'a>>, Vec<Id>), Error> {
        let mut wanted = vec![SmallVec::<[Option<usize>; 2]>::new(); self.held.len()];
        let want = |wanted: &mut [SmallVec<_>], (id, dim): Part| {
            if self.held[id].is_none() && !wanted[id].contains(&dim) {
                wanted[id].push(dim);
            }
        };
        goals.for_each(|goal| want(&mut wanted, goal));
        let (mut steps, mut uncut) = (Vec::new(), Vec::new());
        for ((node, results), own) in self.nodes.iter().zip(&self.rows.cuts).rev() {
            let mut ways: Vec<Option<Cut>> = Vec::new();
            for (number, id) in results.clone().enumerate() {
                for &dim in &wanted[id] {
                    let gives = |cut: &Cut| cut.results.get(number) == dim.as_ref();
                    if ways.iter().any(|way| way.as_ref().map_or(dim.is_none(), gives)) {
                        continue;
                    }
                    let found = |_| cuts(&node.call, self.rows.count).into_iter().find(gives);
                    match own.clone().or_else(|| dim.and_then(found)) {
                        None if dim.is_some() => uncut.push(id),
                        way => ways.push(way),
                    }
                }
            }
            for cut in ways {
                operands(node, cut.as_ref()).for_each(|part| want(&mut wanted, part));
                steps.push(Step::new(node, results.start, cut)?);
            }
        }
        steps.reverse();
        Ok((steps, uncut))
    }

    fn perform(&mut self, step: &mut Step, batch: &mut MicroBatch) -> Result<(), Error> {
        let parts = operands(step.node, step.cut.as_ref()).map(|part| self.part(part, batch));
        let mut operands = parts.collect::<Result<Vec<_>, _>>()?;
        if let Some(of) = &step.indices {
            operands.push(self.indices(of, batch)?);
        }
        let (rows, count) = (&batch.rows, self.rows.count);
        if let Some(total) = &mut step.total {
            self.held[step.first_result] = total.add(&operands, (rows, count))?;
            return Ok(());
        }
        let results = step.apply(self.trace, &operands, (rows.len(), count))?;
        for (number, result) in results.into_iter().enumerate() {
            let dim = step.cut.as_ref().map(|cut| cut.results[number]);
            batch.parts.insert((step.first_result + number, dim), result);
        }
        Ok(())
    }

    /// What `batch` has made of `part`, or else takes of it from what is held.
    fn part(&self, part: Part, batch: &mut MicroBatch) -> Result<Array, Error> {
        if let Some(made) = batch.parts.get(&part) {
            return Ok(made.clone());
        }
        let whole = self.held[part.0].as_ref().expect("what no step makes is held");
        let Some(dim) = part.1 else { return Ok(whole.clone()) };
        let each = whole.shape()[dim] / self.rows.count;
        let rows = sliced(whole, dim, each * batch.rows.start..each * batch.rows.end)?;
        Ok(batch.parts.entry(part).or_insert(rows).clone())
    }

    /// What falls to `batch` of the vector of the type `of` that counts from 0.
    fn indices(&self, of: &ArrayType, batch: &mut MicroBatch) -> Result<Array, Error> {
        if let Some(made) = batch.indices.get(of) {
            return Ok(made.clone());
        }
        let each = of.shape[0] / self.rows.count;
        let own = ArrayType { shape: [each * batch.rows.len()][..].into(), ..of.clone() };
        let iota = Call::new(Operation::onto(Form::Iota(0), 0, &own).into(), std::iter::empty())?;
        let indices = self.trace.push(&iota, &[]).remove(0) + (each * batch.rows.start) as i64;
        Ok(batch.indices.entry(of.clone()).or_insert(indices).clone())
    }
}

impl<'a> Step<'a> {
    fn new(node: &'a Node, first_result: Id, cut: Option<Cut>) -> Result<Self, Error> {
        let Call { primitive, operands, results, .. } = &*node.call;
        let (mut primitive, mut indices, mut total) = (primitive.clone(), None, None);
        if let Some(cut) = &cut {
            let mut cut = cut.clone();
            if let Some(operation) = cut.with_index_as_operand(&node.call) {
                let everywhere = NamedSharding::replicated(results[0].mesh());
                let len = operation.space[cut.index];
                indices = Some(ArrayType::new(DType::I64, &[len], Some(&everywhere))?);
                primitive = operation.into();
                cut.operands.push(Some(0));
            }
            if cut.is_total() {
                total = Some(Total::new(primitive.clone(), cut, (operands, &results[0]))?);
            }
        }
        Ok(Step { node, first_result, cut, primitive, indices, total, known: None })
    }

    /// Its results for `operands`, which have so many `rows` out of `count`.
    fn apply(
        &mut self,
        trace: &Arc<Trace>,
        operands: &[Array],
        (rows, count): (usize, usize),
    ) -> Result<Arrays, Error> {
        let operands: SmallVec<[_; 4]> = operands.iter().collect();
        let Some(cut) = &self.cut else { return Ok(trace.push(&self.node.call, &operands)) };
        if let Primitive::Lookup(Lookup::Check(limit)) = self.primitive {
            return Ok([limit.apply(operands[0])?].into());
        }
        let call = match self.known.take().filter(|(known, _)| *known == rows) {
            Some((_, call)) => call,
            None => {
                let primitive = cut.resized(&self.primitive, |len| len / count * rows);
                Call::new(primitive, operands.iter().map(|operand| operand.of()))?
            }
        };
        Ok(trace.push(&self.known.insert((rows, call)).1, &operands))
    }
}

/// What `node` needs under `cut`.
fn operands<'a>(node: &'a Node, cut: Option<&'a Cut>) -> impl Iterator<Item = Part> + 'a {
    let dim = move |slot: usize| cut.map_or(Some(None), |cut| cut.operands.get(slot).copied());
    node.operands.iter().enumerate().filter_map(move |(slot, &id)| Some((id, dim(slot)?)))
}
