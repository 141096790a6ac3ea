//! PageRank, by power iteration.

use isoshard::cluster::agree;
use isoshard::layout::NamedSharding;
use isoshard::{Array, DType, jit};

use super::{Gather, Graph};
use crate::error::{Result, refuse};

/// The settings of [`Graph::pagerank`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct PageRank {
    damping: f64,
    /// `None` takes all the iterations.
    tolerance: Option<f64>,
    iterations: usize,
}

impl Default for PageRank {
    fn default() -> Self {
        PageRank { damping: 0.85, tolerance: Some(1e-9), iterations: 1000 }
    }
}

impl PageRank {
    /// A damping of 0.85, until the ranks change by less than 1e-9 in all, within 1000 iterations.
    pub fn new() -> Self {
        PageRank::default()
    }

    /// The chance that a walker follows an edge, and does not jump to any vertex.
    pub fn damping(self, damping: f64) -> Self {
        PageRank { damping, ..self }
    }

    /// Stops when an iteration changes the ranks by less than `tolerance` in all, which it must within `most` of them.
    pub fn until(self, tolerance: f64, most: usize) -> Self {
        PageRank { tolerance: Some(tolerance), iterations: most, ..self }
    }

    /// Stops after just so many iterations.
    pub fn iterations(self, iterations: usize) -> Self {
        PageRank { tolerance: None, iterations, ..self }
    }
}

impl Graph {
    /// The PageRank of each vertex, in `f64`. They add up to one.
    ///
    /// A walker picks an edge in proportion to its weight, and jumps to any vertex from one that has no way out.
    ///
    /// # Errors
    /// If the damping is not from 0 to 1, a weight is negative or not finite, or the ranks do not settle in time.
    pub fn pagerank<'a>(
        &self,
        settings: &PageRank,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array> {
        let (PageRank { damping, tolerance, iterations }, sharding) = (*settings, sharding.into());
        let (shape, count, totals) =
            ([self.vertex_count()], self.vertex_count() as f64, agree(self.out_weights.get())?);
        if !(0.0..=1.0).contains(&damping) {
            refuse!(Argument, "pagerank: the damping must be from 0 to 1, not {damping}");
        } else if let Some(vertex) = totals.iter().position(|total| !total.is_finite()) {
            refuse!(
                NotFinite,
                "pagerank: an edge from vertex number {vertex} has a weight that is negative or not finite"
            );
        }
        // A vertex with no way out sends nothing.
        let totals = Array::from_slice(&shape, &totals, sharding)?;
        let totals = totals.equal(0.0).select(f64::INFINITY, &totals);
        // All that has not come along an edge has jumped.
        let ranks = |received: &Array| {
            received * damping + (1.0 - received.sum(0) * damping).maximum(0.0) / count
        };
        // The ranks themselves are never stored, which spares a pass.
        let shares = jit(|received: &Array, totals: &Array| ranks(received) / totals);
        let change =
            jit(|received: &Array, last: &Array| (ranks(received) - ranks(last)).abs().sum(0));
        let mut received = Array::zeros(&shape, DType::F64, sharding)?;
        for _ in 0..iterations {
            let next = self.aggregate(&shares.call(&received, &totals), Gather::Sum)?;
            let last = std::mem::replace(&mut received, next);
            if let Some(tolerance) = tolerance
                && change.call(&received, &last).item::<f64>()? < tolerance
            {
                return Ok(ranks(&received));
            }
        }
        match tolerance {
            Some(tolerance) => refuse!(
                NotConverged,
                "pagerank: the ranks still change by {tolerance:e} or more after {iterations} iterations"
            ),
            None => Ok(ranks(&received)),
        }
    }
}
