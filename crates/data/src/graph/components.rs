//! Connected components.
//!
//! Every vertex points at the least vertex of its tree. In a round, each tree hooks onto the least tree
//! beside it, which gathering a minimum finds. Two rounds at least halve the trees of a component, however
//! long its paths are.

use isoshard::Array;
use isoshard::layout::NamedSharding;

use super::{Direction, Gather, Graph};
use crate::error::Result;

impl Graph {
    /// For each vertex, the number of its component, in `i64`. Edges connect both ways here, and components are
    /// numbered from 0 in the order of their first vertices.
    ///
    /// # Errors
    /// If edges cannot be read, stored or sent.
    pub fn components<'a>(&self, sharding: impl Into<Option<&'a NamedSharding>>) -> Result<Array> {
        let (team, count, sharding) = (self.team()?, self.vertex_count(), sharding.into());
        let matrices = [&self.incoming, self.outgoing(&team)?];
        let matrices = &matrices[..if self.direction == Direction::Directed { 2 } else { 1 }];
        // Every vertex's number is exact in a double.
        let mut roots: Vec<f64> = (0..count).map(|vertex| vertex as f64).collect();
        loop {
            let (labels, mut parents) =
                (Array::from_slice(&[count], &roots, sharding)?, roots.clone());
            for matrix in matrices {
                let least = matrix.gather::<f64>(&team, &labels, Gather::Min)?.to_vec::<f64>()?;
                roots.iter().zip(least).for_each(|(&root, least)| {
                    parents[root as usize] = parents[root as usize].min(least)
                });
            }
            // A parent precedes its child, so it points at its root already.
            (0..count).for_each(|vertex| parents[vertex] = parents[parents[vertex] as usize]);
            if std::mem::replace(&mut roots, parents) == roots {
                break;
            }
        }
        let (mut numbers, mut next) = (Vec::<i64>::with_capacity(count), 0..);
        for root in roots {
            let known = numbers.get(root as usize).copied();
            numbers.extend(known.or_else(|| next.next()));
        }
        Array::from_slice(&[count], &numbers, sharding)
    }
}
