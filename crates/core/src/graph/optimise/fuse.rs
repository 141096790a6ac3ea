//! Fusing chains of elementwise operations, and the reductions that end them, into single passes.
//!
//! A value that is not stored is computed inside each pass that needs it. That is so for one that a
//! single pass uses, and for one that is cheaper to repeat than to write and read. Fusion neither
//! repeats work across a broadcast nor changes what moves between devices.

use std::ops::Range;
use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_kernels::expression::{Expression, Op, Term, TermId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Rewrite, node};
use crate::array_type::ArrayType;
use crate::graph::{Graph, Id, Node};
use crate::primitive::Primitive;
use crate::primitive::operation::{Fold, Form, Indices, Operation, in_order};

/// The most operations in one pass, and the most arrays that it reads, but for those of repeated values.
const MOST_OPERATIONS: usize = 96;
const MOST_READS: usize = 16;
/// The most cheap operations that are repeated to save storing their result.
const MOST_REPEATED: usize = 4;

/// Where an elementwise value is needed.
#[derive(Clone, PartialEq)]
enum Need {
    Nowhere,
    /// Only in the pass that stores this value, along these of its indices.
    In(Id, Indices),
    InSeveral,
    Stored,
}

struct Fusion<'a> {
    types: Vec<&'a ArrayType>,
    /// For each value, the node that makes it, if that is elementwise or a reduction.
    makers: Vec<Option<(&'a Node, &'a Operation)>>,
    is_stored: Vec<bool>,
}

pub(super) fn fused(graph: &Graph) -> Graph {
    let (nodes, types) = (graph.numbered(), graph.types());
    let mut makers = vec![None; types.len()];
    for (node, results) in &nodes {
        if let Primitive::Operation(operation) = &node.call.primitive
            && matches!(
                operation.form,
                Form::Copy
                    | Form::Apply(_)
                    | Form::Fill(_)
                    | Form::Iota(_)
                    | Form::Fold(Fold::Reduce(_))
            )
        {
            makers[results.start] = Some((*node, operation));
        }
    }
    let mut fusion = Fusion { is_stored: vec![true; types.len()], types, makers };
    fusion.choose(&nodes, &graph.outputs);

    // What has been fused into all its users is left for pruning.
    let mut rewrite = Rewrite::of(graph);
    for (node, results) in nodes {
        let pass = results
            .clone()
            .next()
            .filter(|&id| fusion.is_stored[id])
            .and_then(|id| fusion.pass(id));
        rewrite.emit(pass.as_ref().unwrap_or(node));
    }
    rewrite.finish()
}

impl Fusion<'_> {
    /// Decides what is stored, from the last node to the first.
    fn choose(&mut self, nodes: &[(&Node, Range<Id>)], outputs: &[Id]) {
        let is_repeatable = self.repeatable();
        let mut needs = vec![Need::Nowhere; self.types.len()];
        outputs.iter().for_each(|&id| needs[id] = Need::Stored);
        // Whether a pass would meet an element of the value more than once.
        let mut is_spread = vec![false; needs.len()];
        // The operations and the reads of each pass so far.
        let mut sizes = FxHashMap::<Id, [usize; 2]>::default();
        for (node, results) in nodes.iter().rev() {
            let id = results.start;
            let Some((_, operation)) = results.clone().next().and_then(|id| self.makers[id]) else {
                node.operands.iter().for_each(|&id| needs[id] = Need::Stored);
                continue;
            };
            let reads = node.operands.iter().filter(|&&id| !self.is_constant(id)).count();
            let need = match std::mem::replace(&mut needs[id], Need::Nowhere) {
                _ if operation.fold().is_some() => Need::Stored,
                _ if is_spread[id] && matches!(operation.form, Form::Apply(_)) => Need::Stored,
                Need::In(pass, along) => {
                    let [operations, all_reads] = sizes.entry(pass).or_insert([1, 3]);
                    let is_full =
                        *operations >= MOST_OPERATIONS || *all_reads + reads > MOST_READS + 1;
                    (*operations, *all_reads) =
                        (*operations + 1, (*all_reads + reads).saturating_sub(1));
                    if is_full && reads > 0 { Need::Stored } else { Need::In(pass, along) }
                }
                Need::InSeveral if is_repeatable[id] => Need::InSeveral,
                _ => Need::Stored,
            };
            self.is_stored[id] = need == Need::Stored;
            for (slot, &operand) in node.operands.iter().enumerate() {
                let indices = &operation.indices[slot];
                is_spread[operand] |=
                    spreads(operation, slot) || (is_spread[id] && !self.is_stored[id]);
                let here = match &need {
                    // A transposition costs nothing unless it is fused with what comes before.
                    Need::Stored
                        if operation.only_permutes() && *indices != in_order(operation.rank) =>
                    {
                        Need::Stored
                    }
                    _ if !self.can_absorb(id, slot) => Need::Stored,
                    Need::Stored => Need::In(id, indices.clone()),
                    Need::In(pass, along) => Need::In(*pass, composed(indices, along)),
                    _ => Need::InSeveral,
                };
                needs[operand] = match (std::mem::replace(&mut needs[operand], Need::Nowhere), here)
                {
                    (Need::Stored, _) | (_, Need::Stored) => Need::Stored,
                    (before, here) if before == Need::Nowhere || before == here => here,
                    _ => Need::InSeveral,
                };
            }
        }
    }

    /// Which values are a few cheap operations on at most one array of their own size.
    fn repeatable(&self) -> Vec<bool> {
        let mut costs: Vec<Option<(usize, Option<Id>)>> = Vec::with_capacity(self.types.len());
        for (id, maker) in self.makers.iter().enumerate() {
            let cost = maker.and_then(|(node, operation)| {
                let mut cost = match operation.form {
                    Form::Apply(op) if is_cheap(op) => 1,
                    Form::Copy => 1,
                    Form::Fill(_) | Form::Iota(_) => 0,
                    _ => return None,
                };
                let mut source = None;
                for (slot, &operand) in node.operands.iter().enumerate() {
                    let inner = costs[operand]
                        .filter(|_| self.can_absorb(id, slot) && !spreads(operation, slot));
                    let (more, read) = inner.unwrap_or((0, Some(operand)));
                    cost += more;
                    if let Some(read) = read.filter(|&read| {
                        4 * self.types[read].bytes() > self.types[id].bytes()
                            && !self.is_constant(read)
                    }) {
                        let is_wider = self.types[read].bytes() > 4 * self.types[id].bytes();
                        if is_wider || *source.get_or_insert(read) != read {
                            return None;
                        }
                    }
                }
                (cost <= MOST_REPEATED).then_some((cost, source))
            });
            costs.push(cost);
        }
        costs.iter().map(Option::is_some).collect()
    }

    /// Whether the maker of `user` can compute its operand in `slot` for itself.
    fn can_absorb(&self, user: Id, slot: usize) -> bool {
        let (node, operation) = self.makers[user].expect("the user is elementwise or a reduction");
        let (id, indices) = (node.operands[slot], &operation.indices[slot]);
        let Some((maker, inner)) = self.makers[id] else { return false };
        let stays = || stays(self.types[id], indices, self.types[user]);
        match inner.form {
            Form::Fill(_) | Form::Iota(_) => true,
            // A pass that ran along an operand twice could not be cut into micro-batches.
            Form::Copy if inner.takes_diagonal() => false,
            Form::Copy => {
                stays()
                    && self::stays(self.types[maker.operands[0]], &inner.indices[0], self.types[id])
            }
            Form::Apply(_) => stays(),
            _ => false,
        }
    }

    fn is_constant(&self, id: Id) -> bool {
        self.makers[id].is_some_and(|(node, _)| node.operands.is_empty())
    }

    /// The pass that stores `root`, if it takes in other nodes.
    fn pass(&self, root: Id) -> Option<Node> {
        let (maker, operation) = self.makers[root]?;
        maker.operands.iter().find(|&&id| self.is_inside(id))?;
        let mut pass = Pass {
            fusion: self,
            expression: Expression::default(),
            reads: Vec::new(),
            terms: FxHashMap::default(),
        };
        pass.compute(root, &in_order(operation.space.len()));

        let (operands, indices): (Dims, _) = pass.reads.into_iter().unzip();
        let form = match (pass.expression.terms(), operation.fold()) {
            ([(_, Term::Input(_))], fold) => fold.map_or(Form::Copy, Form::Fold),
            (_, fold) => Form::Fused(Arc::new(pass.expression), fold.map(Fold::merge)),
        };
        let sharding = Some(self.types[root].sharding.clone());
        Some(node(
            Operation { form, indices, sharding, ..operation.clone() },
            &operands,
            &self.types,
        ))
    }

    /// Whether a pass that uses the value computes it.
    fn is_inside(&self, id: Id) -> bool {
        self.is_constant(id) || !self.is_stored[id]
    }
}

/// The expression of one pass, in the making.
struct Pass<'a> {
    fusion: &'a Fusion<'a>,
    expression: Expression,
    reads: Vec<(Id, Indices)>,
    /// The term for each value along some indices of the pass.
    terms: FxHashMap<(Id, Indices), TermId>,
}

impl Pass<'_> {
    /// The term that computes `id`, whose space lies `along` these indices of the pass. The depth of
    /// this recursion is bounded by the size of a pass.
    fn compute(&mut self, id: Id, along: &Indices) -> TermId {
        let (node, operation) = self.fusion.makers[id].expect("it has a maker");
        let operand = |(slot, &operand): (usize, &Id)| {
            let key = (operand, composed(&operation.indices[slot], along));
            if let Some(&term) = self.terms.get(&key) {
                return term;
            }
            let term = if self.fusion.is_inside(operand) {
                self.compute(operand, &key.1)
            } else {
                self.reads.push((operand, key.1.clone()));
                self.expression
                    .push(self.fusion.types[operand].dtype, Term::Input(self.reads.len() - 1))
            };
            *self.terms.entry(key).or_insert(term)
        };
        let operands: SmallVec<[_; 3]> = node.operands.iter().enumerate().map(operand).collect();
        let leaf = match operation.form {
            Form::Apply(op) => return self.expression.apply(operation.dtype, op, &operands),
            Form::Fill(value) => Term::Constant(value.bits()),
            Form::Iota(index) => along[index].map_or(Term::Constant(0), Term::Index),
            _ => return operands[0],
        };
        self.expression.push(operation.dtype, leaf)
    }
}

/// The indices of a pass for an operand with `indices`, whose user's space lies `along` the pass.
fn composed(indices: &Indices, along: &Indices) -> Indices {
    indices.iter().map(|index| along[(*index)?]).collect()
}

/// Whether `operation` broadcasts its operand in `slot`.
fn spreads(operation: &Operation, slot: usize) -> bool {
    let Operation { space, indices, .. } = operation;
    (0..space.len()).any(|index| space[index] > 1 && !indices[slot].contains(&Some(index)))
}

/// Whether an operand of the type `of`, along `indices`, is where its `user` is computed.
fn stays(of: &ArrayType, indices: &Indices, user: &ArrayType) -> bool {
    let stays = |((_, axes), index): ((usize, &[String]), &Option<usize>)| match *index {
        Some(index) if index < user.shape.len() => {
            user.sharding.spec().axes(index).starts_with(axes)
        }
        Some(_) => true,
        None => axes.is_empty(),
    };
    of.mesh() == user.mesh() && of.dims().zip(indices).all(stays)
}

/// Whether it takes about one instruction for each vector.
fn is_cheap(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Cast | Bitcast
            | Select
            | Neg
            | Abs
            | Add
            | Sub
            | Mul
            | Fma
            | Maximum
            | Minimum
            | Less
            | LessEqual
            | Equal
            | Not
            | And
            | Or
            | Xor
    )
}
