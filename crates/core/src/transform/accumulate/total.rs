//! A reduction over the batch, whose terms arrive a micro-batch at a time.
//!
//! Terms wait until they fill a *block*, and whole blocks become nodes of the whole batch's tree. Two
//! nodes are merged as soon as they are siblings, so those that are held are the binary digits of the
//! number of blocks so far. The root of each node has turned -0 into +0, which the last root would do
//! anyway.
//!
//! A block is a leaf at least, so the open leaf of a product waits as its terms. It is longer where
//! terms take less room than a node, as in the gradient of an embedding.

use std::ops::Range;

use isoshard_kernels::expression::Op;
use isoshard_kernels::{ReduceOp, tree};
use smallvec::smallvec;

use super::cut::{Cut, joined, sliced};
use crate::array_type::ArrayType;
use crate::primitive::Primitive;
use crate::primitive::lookup::Lookup;
use crate::primitive::operation::{Fold, Form, Operation, in_order};
use crate::{Array, Error};

pub(super) struct Total {
    primitive: Primitive,
    cut: Cut,
    result: ArrayType,
    /// The type of a node of the tree.
    node: ArrayType,
    /// The terms along what is cut, and those of a block.
    len: usize,
    block: usize,
    /// The operands of the micro-batches that have terms past those of `nodes`.
    waiting: Vec<(Range<usize>, Vec<Array>)>,
    nodes: Vec<(Range<usize>, Array)>,
}

impl Total {
    /// The total that `primitive` makes of `operands`, for the whole batch.
    pub(super) fn new(
        primitive: Primitive,
        cut: Cut,
        (operands, result): (&[ArrayType], &ArrayType),
    ) -> Result<Self, Error> {
        let (len, leaf, node) = match &primitive {
            Primitive::Operation(operation) => {
                let (space, fold) = (&operation.space, operation.fold().expect("it reduces"));
                let node = node_type(operation, cut.index, operands, result)?;
                (space[cut.index], Some(fold.leaf(cut.index, space.len())), node)
            }
            // A scatter has nodes only if it adds, and only along its outermost position.
            Primitive::Lookup(lookup @ (Lookup::Scatter(at) | Lookup::ScatterAdd(at))) => {
                let adds = matches!(lookup, Lookup::ScatterAdd(_));
                let has_nodes = adds && at.positions().next() == Some(cut.index);
                (at.shape[cut.index], has_nodes.then_some(1), result.clone())
            }
            _ => unreachable!("nothing else reduces"),
        };
        let terms = operands.iter().zip(&cut.operands).filter_map(|(of, dim)| Some((of, (*dim)?)));
        let node = terms.clone().try_fold(node, shared_out)?;
        let each = terms.map(|(of, _)| of.bytes()).sum::<u128>() / len as u128;
        let mut block = leaf.unwrap_or(len);
        // Doubling it has one block more wait, and one node fewer held.
        while block < len && block as u128 * each <= node.bytes() {
            block *= 2;
        }
        let (waiting, nodes) = Default::default();
        Ok(Total { primitive, cut, result: result.clone(), node, len, block, waiting, nodes })
    }

    /// Takes the `operands` for the next `rows` out of `count`. After the last, it gives the result.
    pub(super) fn add(
        &mut self,
        operands: &[Array],
        (rows, count): (&Range<usize>, usize),
    ) -> Result<Option<Array>, Error> {
        let end = self.len / count * rows.end;
        self.waiting.push((self.len / count * rows.start..end, operands.to_vec()));
        let done = self.nodes.last().map_or(0, |(span, _)| span.end);
        for span in tree::nodes(done..end, self.len, self.block) {
            let terms = self.take(&span)?;
            if span.len() == self.len {
                return apply(self.primitive.clone(), &terms).map(Some);
            }
            let node = self.reduce(terms, span.len())?;
            self.push(span, node);
        }
        if end < self.len {
            return Ok(None);
        }
        let (_, root) = self.nodes.pop().expect("there are terms");
        self.finish(root, operands).map(Some)
    }

    /// The operands for `span`, which is the first that waits.
    fn take(&mut self, span: &Range<usize>) -> Result<Vec<Array>, Error> {
        let (_, latest) = self.waiting.last().expect("a micro-batch has just come");
        let operand = |(slot, dim): (usize, &Option<usize>)| {
            let Some(dim) = *dim else { return Ok(latest[slot].clone()) };
            let pieces = self.waiting.iter().map(|(terms, operands)| {
                let within = |edge: usize| edge.clamp(terms.start, terms.end) - terms.start;
                sliced(&operands[slot], dim, within(span.start)..within(span.end))
            });
            joined(&pieces.collect::<Result<Vec<_>, _>>()?, dim)
        };
        let operands = self.cut.operands.iter().enumerate().map(operand).collect();
        self.waiting.retain(|(terms, _)| terms.end > span.end);
        operands
    }

    /// The node over `operands`, which have `len` terms.
    fn reduce(&self, mut operands: Vec<Array>, len: usize) -> Result<Array, Error> {
        let mut primitive = self.cut.resized(&self.primitive, |_| len);
        if let Primitive::Operation(operation) = &mut primitive {
            operation.rank = self.cut.index;
            operation.sharding = Some(self.node.sharding.clone());
        } else {
            // No root is -0, and adding that changes no bit, so it marks a row that received nothing.
            operands[0] = operands[2].full_of(-0.0, &self.node);
        }
        apply(primitive, &operands)
    }

    fn push(&mut self, mut span: Range<usize>, mut node: Array) {
        let op = match self.merge() {
            ReduceOp::Sum => Op::Add,
            ReduceOp::Prod => Op::Mul,
            ReduceOp::Max => Op::Maximum,
            ReduceOp::Min => Op::Minimum,
        };
        // The last node has no sibling to its right, so it moves up to the next one on its left.
        while let Some((left, sibling)) =
            self.nodes.pop_if(|(left, _)| left.len() == span.len() || span.end == self.len)
        {
            (span, node) = (left.start..span.end, Array::elementwise(op, &[&sibling, &node]));
        }
        self.nodes.push((span, node));
    }

    /// The result, given the `root` of the tree over the batch and the `operands` of any micro-batch.
    fn finish(&self, root: Array, operands: &[Array]) -> Result<Array, Error> {
        let (rank, sharding) = (self.result.shape.len(), &self.result.sharding);
        if !matches!(self.primitive, Primitive::Operation(_)) {
            let table = operands[0].placed(sharding)?;
            return Ok(Array::elementwise(Op::Add, &[&table, &root.placed(sharding)?]));
        } else if root.rank() == rank {
            return root.placed(sharding);
        }
        let outer = Operation {
            indices: smallvec![in_order(root.rank())],
            space: root.shape().into(),
            ..Operation::onto(Form::Fold(Fold::Reduce(self.merge())), 1, &self.result)
        };
        Array::apply(outer, &[&root])
    }

    fn merge(&self) -> ReduceOp {
        match &self.primitive {
            Primitive::Operation(operation) => operation.fold().expect("it reduces").merge(),
            _ => ReduceOp::Sum,
        }
    }
}

/// The type of a node along `index`. Reduced indices before that one nest outside the batch's tree, so
/// a node still has them.
fn node_type(
    operation: &Operation,
    index: usize,
    operands: &[ArrayType],
    result: &ArrayType,
) -> Result<ArrayType, Error> {
    let near = operands.iter().zip(&operation.indices).filter(|(of, _)| of.mesh() == result.mesh());
    let outer = (operation.rank..index).map(|outer| {
        let dims = near.clone().flat_map(|(of, indices)| of.dims().zip(indices));
        let mut own = dims.filter(|(_, along)| **along == Some(outer)).map(|(dim, _)| dim);
        own.next().unwrap_or((operation.space[outer], &[]))
    });
    ArrayType::from_dims(result.dtype, result.mesh(), result.dims().chain(outer))
}

/// `node`, with its longest dimension also split by the mesh axes that split `dim` of `terms`. So the
/// devices that share the batch hold a piece of each node, and gather only the root.
fn shared_out(node: ArrayType, (terms, dim): (&ArrayType, usize)) -> Result<ArrayType, Error> {
    let mut axes: Vec<_> = node.dims().map(|(_, axes)| axes.to_vec()).collect();
    let is_free = |axis: &&String| !node.dims().any(|(_, taken)| taken.contains(axis));
    let longest = (0..axes.len()).rev().max_by_key(|&dim| node.shape[dim]);
    let Some(longest) = longest.filter(|_| terms.mesh() == node.mesh()) else { return Ok(node) };
    axes[longest].extend(terms.sharding.spec().axes(dim).iter().filter(is_free).cloned());
    let dims = node.shape.iter().zip(&axes).map(|(&len, axes)| (len, &axes[..]));
    ArrayType::from_dims(node.dtype, node.mesh(), dims)
}

fn apply(primitive: Primitive, operands: &[Array]) -> Result<Array, Error> {
    Array::apply(primitive, &operands.iter().collect::<Vec<_>>())
}
