//! Classes of dimensions that meet in some operation, and so are best split alike.

use crate::array_type::ArrayType;
use crate::graph::{Function, Id};
use crate::primitive::Primitive;
use crate::primitive::lookup::Lookup;
use crate::primitive::operation::{Indices, in_order};
use crate::primitive::rearrange::Rearrange;

/// For each argument of `function`, and then each result, a number for each dimension, which those
/// of one class share.
pub fn classes(function: &Function) -> (Vec<Vec<usize>>, Vec<Vec<usize>>) {
    let (graph, types) = (&function.graph, function.graph.types());
    let mut sets = Sets::new(&types);
    for (node, results) in graph.numbered() {
        let (operands, result) = (&node.operands, results.start);
        let whole = |id: Id| in_order(types[id].shape.len());
        match &node.call.primitive {
            Primitive::Operation(operation) => {
                let operands = operands.iter().copied().zip(operation.indices.iter().cloned());
                sets.meet(operands.chain([(result, whole(result))]));
            }
            Primitive::Lookup(Lookup::Take(at)) => {
                let (table, indices) = (at.table.clone(), at.indices.clone());
                sets.meet([(operands[0], table), (operands[1], indices), (result, whole(result))]);
            }
            Primitive::Lookup(Lookup::Scatter(at) | Lookup::ScatterAdd(at)) => {
                let along = [at.table.clone(), at.indices.clone(), whole(operands[2])];
                sets.meet(operands.iter().copied().zip(along));
                sets.join_alike(operands[0], result);
            }
            Primitive::Rearrange(Rearrange::Reshape(_)) => sets.join_leading(operands[0], result),
            Primitive::Mark(_) | Primitive::Custom(_) => {
                operands.iter().zip(results).for_each(|(&from, to)| sets.join_alike(from, to));
            }
            _ => {
                operands.iter().for_each(|&operand| sets.join_alike(operand, result));
                results.for_each(|other| sets.join_alike(result, other));
            }
        }
    }
    let mut of = |id: Id| (0..types[id].shape.len()).map(|dim| sets.find(id, dim)).collect();
    let arguments = (0..graph.inputs.len() - function.captured.len()).map(&mut of).collect();
    (arguments, graph.outputs.iter().copied().map(of).collect())
}

/// Disjoint sets of the dimensions of all values.
struct Sets<'a> {
    types: &'a [&'a ArrayType],
    /// The number of each value's first dimension.
    first: Vec<usize>,
    parents: Vec<usize>,
}

impl<'a> Sets<'a> {
    fn new(types: &'a [&'a ArrayType]) -> Self {
        let mut count = 0;
        let first = types.iter().map(|of| {
            count += of.shape.len();
            count - of.shape.len()
        });
        Sets { types, first: first.collect(), parents: (0..count).collect() }
    }

    fn find(&mut self, id: Id, dim: usize) -> usize {
        let mut member = self.first[id] + dim;
        while self.parents[member] != member {
            self.parents[member] = self.parents[self.parents[member]];
            member = self.parents[member];
        }
        member
    }

    fn join(&mut self, a: (Id, usize), b: (Id, usize)) {
        // A dimension of size 1 meets any other, and cannot be split.
        if self.types[a.0].shape[a.1] > 1 && self.types[b.0].shape[b.1] > 1 {
            let (a, b) = (self.find(a.0, a.1), self.find(b.0, b.1));
            self.parents[a.max(b)] = a.min(b);
        }
    }

    /// Joins the dimensions that run along the same index.
    fn meet(&mut self, values: impl IntoIterator<Item = (Id, Indices)>) {
        let mut dims = Vec::new();
        for (id, indices) in values {
            let along =
                indices.iter().enumerate().filter(|(dim, _)| self.types[id].shape[*dim] > 1);
            dims.extend(along.filter_map(|(dim, index)| Some(((*index)?, (id, dim)))));
        }
        dims.sort_unstable();
        dims.windows(2)
            .filter(|pair| pair[0].0 == pair[1].0)
            .for_each(|p| self.join(p[0].1, p[1].1));
    }

    /// Joins dimensions of the same size, as far as they follow in the same order.
    fn join_alike(&mut self, a: Id, b: Id) {
        let (shape, other) = (&self.types[a].shape, &self.types[b].shape);
        let mut next = 0;
        for (dim, len) in shape.iter().enumerate() {
            let candidates =
                if shape.len() == other.len() { dim..dim + 1 } else { next..other.len() };
            if let Some(found) = candidates.into_iter().find(|&found| other[found] == *len) {
                self.join((a, dim), (b, found));
                next = found + 1;
            }
        }
    }

    /// Joins the dimensions that lead the same group in a reshape, which are those that keep a split.
    fn join_leading(&mut self, a: Id, b: Id) {
        let leading = |id: Id| {
            let shape = &self.types[id].shape;
            (0..shape.len()).map(move |dim| (shape[..dim].iter().product::<usize>(), (id, dim)))
        };
        let pairs = leading(a).flat_map(|from| leading(b).map(move |to| (from, to)));
        let pairs: Vec<_> = pairs.filter(|(from, to)| from.0 == to.0).collect();
        pairs.into_iter().for_each(|(from, to)| self.join(from.1, to.1));
    }
}
