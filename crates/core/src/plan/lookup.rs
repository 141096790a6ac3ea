//! The plans of lookups and scatters. A table stays where it is.
//!
//! A lookup ranges over the dimensions of its result, and then the table's rows. Where those are cut,
//! each owner fills in its own and leaves zero bits for the others, so the largest bits are the result.
//!
//! A scatter ranges over the dimensions of the table, and then the positions. Where those are cut, the
//! sources go to the table's owners, or else whole tables of tree nodes do, whichever costs less.

use std::ops::Range;
use std::sync::Arc;

use isoshard_kernels::{Dims, ReduceOp, tree};
use isoshard_layout::Region;
use smallvec::smallvec;

use super::boxes::{Cuts, stacked, whole_box};
use super::builder::Builder;
use super::split::Split;
use super::{Cargo, Inputs, Kernel, Plan, Step};
use crate::array_type::{ArrayType, common_mesh};
use crate::dtype::Literal;
use crate::primitive::Call;
use crate::primitive::lookup::{Addressing, Limit, Lookup};
use crate::primitive::operation::{Fold, Indices, dim_along, in_order, of_nodes};
use crate::{DType, Error};

const SHARED_INDICES: Cargo = Cargo::Other("share the indices");

/// A step of a lookup or a scatter.
#[derive(Clone, Debug)]
pub(crate) enum Rows {
    /// Copies its first input, if the second is within the limit.
    Check(Limit),
    /// Looks up indices, its second input, in the first. If it `is_partial`, it gives zero bits for
    /// rows that the device lacks, and has an extra, leading dimension that numbers the owners.
    Take { is_partial: bool },
    /// Of a table, indices that count along `dim`, and sources.
    Scatter { dim: usize, adds: bool },
    /// Of indices and sources: a table of what is added, for each index of the outer positions and each
    /// span of the next. Those are its extra, leading dimensions.
    Nodes { dim: usize, spans: Arc<[Range<usize>]> },
    /// Of a table and such nodes: the table plus their trees.
    AddNodes { merges: Arc<[u8]> },
}

impl Rows {
    /// Whether it changes its first input only where the result differs.
    pub(crate) fn updates(&self) -> bool {
        matches!(self, Rows::Scatter { .. } | Rows::AddNodes { .. })
    }
}

/// The type of what is taken from a table. Each dimension keeps the mesh axes that the indices have on
/// it, or else those of the table.
pub(crate) fn taken_type(
    addressing: &Addressing,
    operands: &[ArrayType],
) -> Result<ArrayType, Error> {
    let Addressing { shape, table, indices, .. } = addressing;
    let mut split = Split::whole(common_mesh("take", operands)?, shape);
    split.follow((&operands[1], indices), shape.len());
    split.follow((&operands[0], table), shape.len());
    ArrayType::new(operands[0].dtype, shape, Some(&split.sharding(shape.len())))
}

impl Plan {
    pub(crate) fn lookup(
        lookup: &Lookup,
        call: &Call,
        forbid_gathers: bool,
    ) -> Result<Plan, Error> {
        let start = Builder::new(&call.operands, &call.results[0])?;
        if start.output.shape.contains(&0) {
            return Ok(start.full(Literal::ZERO));
        }
        Ok(match lookup {
            &Lookup::Check(limit) => start.check(limit),
            Lookup::Take(addressing) => start.take(addressing),
            Lookup::Scatter(addressing) => start.scatter(&Scatter::new(addressing, call), false),
            Lookup::ScatterAdd(addressing) => {
                let scatter = Scatter::new(addressing, call);
                let (nodes, sources) =
                    (start.fresh().scatter_nodes(&scatter), start.scatter(&scatter, true));
                Plan::cheapest([sources].into_iter().chain(nodes), forbid_gathers)
            }
        })
    }
}

/// A scatter in index form.
struct Scatter {
    space: Dims,
    dim: usize,
    indices: Indices,
    sources: Indices,
}

impl Scatter {
    fn new(addressing: &Addressing, call: &Call) -> Self {
        let (table, positions): (_, Dims) =
            (&call.operands[0].shape, addressing.positions().collect());
        let index_of = |dim: usize| {
            let own = dim_along(&addressing.table, dim);
            own.or_else(|| Some(table.len() + positions.iter().position(|&d| d == dim)?))
        };
        let lens = positions.iter().map(|&dim| addressing.shape[dim]);
        Scatter {
            space: table.iter().copied().chain(lens).collect(),
            dim: addressing.dim,
            indices: addressing.indices.iter().map(|along| along.and_then(index_of)).collect(),
            sources: (0..addressing.shape.len()).map(index_of).collect(),
        }
    }
}

impl Builder<'_> {
    fn check(mut self, limit: Limit) -> Plan {
        let shape = &self.output.shape;
        let boxes = Split::onto(self.output, shape).boxes();
        let inputs = [(0, &in_order(shape.len())), (1, &Indices::new())]
            .map(|operand| self.reach(operand, &boxes, SHARED_INDICES));
        let kernel = Kernel::Rows(Rows::Check(limit));
        let result = self.compute(kernel, inputs.into(), Arc::clone(&self.result));
        self.finish(result)
    }

    fn take(mut self, addressing: &Addressing) -> Plan {
        let (table, output, rank) = (&self.operands[0], self.output, addressing.shape.len());
        let space: Dims =
            output.shape.iter().chain([&table.shape[addressing.dim]]).copied().collect();
        let mut along = addressing.table.clone();
        along[addressing.dim] = Some(rank);
        let mut split = Split::whole(output.mesh(), &space);
        split.follow((table, &along), rank + 1);
        split.follow((output, &in_order(rank)), rank);

        let boxes = split.boxes();
        let inputs: Inputs = smallvec![
            self.reach((0, &along), &boxes, Cargo::Gathered(0)),
            self.reach((1, &addressing.indices), &boxes, SHARED_INDICES),
        ];
        let owners = Cuts::along(rank, &boxes);
        let count = owners.ranges.len();
        let kernel = Kernel::Rows(Rows::Take { is_partial: count > 1 });
        if count == 1 {
            let held = self
                .place(&boxes, |region| Some(region.ranges()[..rank].iter().cloned().collect()));
            let result = self.compute(kernel, inputs, held);
            return self.finish(result);
        }

        let is_bits = |dtype: &&DType| dtype.is_unsigned() && dtype.size() == output.dtype.size();
        let bits = *DType::ALL.iter().find(is_bits).expect("every size has an unsigned type");
        let number = |region: &Region| owners.of(region)..owners.of(region) + 1;
        let held = self.place(&boxes, |region| Some(stacked(&number(region), region, rank)));
        let rows = self.step(Step { kernel, inputs, formula: None }, bits, held);
        let mergers = split.reduce(rank, &Split::onto(output, &space), rank);
        let wanted = self.place(&mergers, |region| Some(stacked(&(0..count), region, rank)));
        let rows = self.fetch(rows, wanted, Cargo::Other("contribute rows"));
        let merges = (0..count).map(|owner| u8::from(owner > 0)).collect();
        let merge = Step {
            kernel: Kernel::Merge { fold: Fold::Reduce(ReduceOp::Max), merges },
            inputs: smallvec![(rows, of_nodes(rank))],
            formula: None,
        };
        let result = self.step(merge, bits, self.place(&mergers, whole_box));
        self.finish(result)
    }

    /// The plan in which each owner of a block of the table fetches all sources that may be for it.
    fn scatter(mut self, scatter: &Scatter, adds: bool) -> Plan {
        let Scatter { space, dim, indices, sources } = scatter;
        let (rank, is_idle) = (self.output.shape.len(), space.contains(&0));
        let boxes = Split::onto(self.output, if is_idle { &space[..rank] } else { space }).boxes();
        let mut inputs: Inputs =
            smallvec![self.reach((0, &in_order(rank)), &boxes, Cargo::Placed(0))];
        if is_idle {
            return self.finish(inputs[0].0);
        }
        inputs.push(self.reach((1, indices), &boxes, SHARED_INDICES));
        // Any position may be for any row, so that is no fault of the layout. Other dimensions can be.
        let is_alike = |((_, own), index): ((usize, &[String]), &Option<usize>)| {
            index
                .filter(|&index| index < rank)
                .is_none_or(|index| self.output.sharding.spec().axes(index).starts_with(own))
        };
        let cargo = match self.operands[2].dims().zip(sources).all(is_alike) {
            true => Cargo::Other("send the sources to the table's owners"),
            false => Cargo::Gathered(2),
        };
        inputs.push(self.reach((2, sources), &boxes, cargo));
        let kernel = Kernel::Rows(Rows::Scatter { dim: *dim, adds });
        let result = self.compute(kernel, inputs, Arc::clone(&self.result));
        self.finish(result)
    }

    /// The plan that leaves the sources where they are, if a position is cut and the tree nodes are
    /// smaller than a copy of the sources for each replica of the table.
    fn scatter_nodes(mut self, scatter: &Scatter) -> Option<Plan> {
        let Scatter { space, dim, indices, sources } = scatter;
        let (output, rank) = (self.output, self.output.shape.len());
        let mut split = Split::whole(output.mesh(), space);
        split.follow((&self.operands[2], sources), space.len());
        split.follow((output, &in_order(rank)), rank);
        let boxes = split.boxes();
        let cut =
            (rank..space.len()).rfind(|&index| Cuts::along(index, &boxes).ranges.len() > 1)?;
        let shards = Cuts::along(cut, &boxes);
        let [spans, numbers] = shards.nodes(space[cut], 1);
        let replicas = self.result.holding() / self.result.distinct();
        let fetched = space[cut..].iter().product::<usize>().saturating_mul(replicas);
        if spans.len().saturating_mul(space[*dim]) > fetched {
            return None;
        }

        let all: Region =
            space[rank..cut].iter().chain([&spans.len()]).map(|&len| 0..len).collect();
        let nest = |inner, &len: &usize| nested(len, inner);
        let merges = space[rank..cut].iter().rfold(tree::merges(&spans, 1), nest).into();
        let inputs = smallvec![
            self.reach((1, indices), &boxes, SHARED_INDICES),
            self.reach((2, sources), &boxes, Cargo::Gathered(2)),
        ];
        let held = self.place(&boxes, |region| {
            let (table, outer) = region.ranges()[..cut].split_at(rank);
            Some(outer.iter().chain([&numbers[shards.of(region)]]).chain(table).cloned().collect())
        });
        let kernel = Kernel::Rows(Rows::Nodes { dim: *dim, spans: spans.into() });
        let nodes = self.compute(kernel, inputs, held);

        let target = Split::onto(output, space);
        let owners =
            (rank..space.len()).rfold(Vec::new(), |_, index| split.reduce(index, &target, rank));
        let wanted = self.place(&owners, |region| {
            Some(all.ranges().iter().chain(region.ranges()).cloned().collect())
        });
        let inputs = smallvec![
            self.reach((0, &in_order(rank)), &owners, Cargo::Other("share out the table")),
            (
                self.fetch(nodes, wanted, Cargo::Nodes),
                (rank..=cut).chain(0..rank).map(Some).collect()
            ),
        ];
        let kernel = Kernel::Rows(Rows::AddNodes { merges });
        let result = self.compute(kernel, inputs, self.place(&owners, whole_box));
        Some(self.finish(result))
    }
}

/// The [`tree::merges`] over `len` terms, each of which is finished by `inner`.
fn nested(len: usize, inner: Vec<u8>) -> Vec<u8> {
    let terms: Vec<_> = (0..len).map(|term| term..term + 1).collect();
    let mut merges = inner.repeat(len);
    for (term, outer) in merges.chunks_mut(inner.len()).zip(tree::merges(&terms, 1)) {
        term[inner.len() - 1] += outer;
    }
    merges
}
