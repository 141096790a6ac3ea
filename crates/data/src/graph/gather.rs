//! Gathering values from neighbours: the product of the graph's matrix and an array.

use std::borrow::Cow;
use std::ops::Div;

use isoshard::flow::kernels::{SparseRows, sparse_dot};
use isoshard::layout::NamedSharding;
use isoshard::{Array, DType, WideFloat};

use super::Graph;
use super::adjacency::{Adjacency, Rows};
use crate::error::{Result, refuse};
use crate::rows::Partitions;
use crate::rows::arrays::{Common, assemble};
use crate::table::beats;
use crate::team::Team;

/// What a vertex makes of the values that come along its edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gather {
    /// The sum of each times its edge's weight. It is a `dot` over the edges, in ascending order of their sources.
    Sum,
    /// That sum over the number of edges, or zero for none.
    Mean,
    /// The least, whatever the weights, or infinity for none. NaN wins.
    Min,
    /// The greatest, or minus infinity for none.
    Max,
}

impl Graph {
    /// For each vertex, what it gathers from the rows of `x` at the sources of its edges. The result has the shape,
    /// the type and the sharding of `x`, which is a vector or a matrix of floats.
    ///
    /// Every rank is sent all rows of `x`, a strip of columns at a time. This cannot be traced, but the derivative of a
    /// sum is the sum on the [reversed](Graph::reversed) graph.
    ///
    /// # Errors
    /// If `x` has another shape or type, or is traced or poisoned.
    pub fn aggregate(&self, x: &Array, gather: Gather) -> Result<Array> {
        if !matches!(x.shape(), &[rows] | &[rows, _] if rows == self.vertex_count()) {
            refuse!(
                Shape,
                "aggregate: {x} is not a vector or a matrix with a row for each vertex of {self:?}"
            );
        }
        let team = self.team()?;
        match x.dtype() {
            DType::F64 => self.incoming.gather::<f64>(&team, x, gather),
            DType::F32 => self.incoming.gather::<f32>(&team, x, gather),
            DType::F16 | DType::BF16 => {
                Ok(self.aggregate(&x.cast(DType::F32), gather)?.cast(x.dtype()))
            }
            _ => refuse!(DType, "aggregate: {x} does not hold floats; cast it"),
        }
    }
}

impl Adjacency {
    pub(super) fn gather<T: WideFloat + Div<Output = T>>(
        &self,
        team: &Team,
        x: &Array,
        gather: Gather,
    ) -> Result<Array> {
        let (rows, width) = (x.shape()[0], x.shape().get(1).map_or(1, |width| *width));
        let (sharding, blocks) = (x.sharding(), self.blocks.blocks());
        let strip = (team.whole_bytes / size_of::<T>() / rows.max(1)).max(1);
        let product = |first: usize| {
            let columns = first..width.min(first + strip);
            let x = if strip < width { x.slice(1, columns.clone()) } else { x.clone() };
            // Under a budget even one column may be too long for a task, so it is held outside.
            let (values, whole);
            let common = if team.has_budget {
                values = x.to_vec()?;
                Common::Slice(&values)
            } else {
                whole = x.device_put(&NamedSharding::unplaced())?.reshape(&[x.len()]);
                Common::Array(&whole)
            };
            assemble::<T>(
                team,
                ([rows, columns.len()], Some(sharding)),
                (&blocks, common),
                &|at, x, out| {
                    self.blocks[at].load().map(|block| {
                        gather_block(Rows::of(&block), (x, columns.len()), gather, out)
                    })
                },
            )
        };
        match &(0..width).step_by(strip).map(product).collect::<Result<Vec<_>>>()?[..] {
            [] => Ok(x.clone()),
            [only] => only.reshape(x.shape()).device_put(sharding),
            strips => Array::concatenate(strips, 1).device_put(sharding),
        }
    }
}

fn gather_block<T: WideFloat + Div<Output = T>>(
    matrix: Rows,
    (x, width): (&[T], usize),
    gather: Gather,
    out: &mut [T],
) {
    if matches!(gather, Gather::Sum | Gather::Mean) {
        let weights = matrix.weights.map(|weights| match T::DTYPE {
            DType::F64 => Cow::Borrowed(bytemuck::cast_slice(weights)),
            _ => weights.iter().map(|&weight| T::nearest(weight)).collect(),
        });
        let Rows { starts, columns, .. } = matrix;
        sparse_dot(SparseRows { starts, columns, weights: weights.as_deref() }, x, out, width);
    }
    let is_max = gather == Gather::Max;
    for (row, out) in out.chunks_exact_mut(width).enumerate().take_while(|_| gather != Gather::Sum)
    {
        let sources = matrix.neighbours(row);
        if gather == Gather::Mean {
            let count = T::nearest(sources.len().max(1) as f64);
            out.iter_mut().for_each(|sum| *sum = *sum / count);
            continue;
        }
        out.fill(T::nearest(if is_max { f64::NEG_INFINITY } else { f64::INFINITY }));
        for &source in sources {
            let values = &x[source as usize * width..][..width];
            out.iter_mut()
                .zip(values)
                .filter(|(best, value)| beats((**value).into(), (**best).into(), is_max))
                .for_each(|(best, value)| *best = *value);
        }
    }
}
