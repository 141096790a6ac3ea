//! The maps of attention weights, which are split between heads.

use std::ops::Range;

use super::build::{axis_len, rank_count};
use super::{AffineMap, MapError};

/// The heads of an attention layer. Each key-value head serves a group of consecutive query heads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heads {
    query: usize,
    key_value: usize,
}

/// Which heads a stretch of a weight belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Projection {
    /// The query heads: the rows of a query projection, or the columns of an output projection.
    Query,
    /// The key-value heads: the rows of a key or a value projection.
    KeyValue,
}

impl Heads {
    /// `query` heads that share `key_value` heads.
    pub fn new(query: usize, key_value: usize) -> Self {
        Heads { query, key_value }
    }

    fn count(self, part: Projection) -> usize {
        match part {
            Projection::Query => self.query,
            Projection::KeyValue => self.key_value,
        }
    }

    fn check(self, ranks: usize) -> Result<(), MapError> {
        let Heads { query, key_value } = self;
        let message = if query == 0 || !query.is_multiple_of(key_value) {
            format!("{query} query heads do not form {key_value} equal groups")
        } else if ranks > query {
            format!("{query} query heads are too few for {ranks} ranks")
        } else if ranks > key_value && !ranks.is_multiple_of(key_value) {
            format!("{key_value} key-value heads cannot be replicated evenly over {ranks} ranks")
        } else {
            return Ok(());
        };
        Err(MapError::malformed(message))
    }

    fn held(self, part: Projection, rank: usize, ranks: usize) -> Range<usize> {
        let group = self.query / self.key_value;
        let copies = ranks.div_ceil(self.key_value);
        let groups = share(self.key_value, rank / copies, ranks / copies);
        match part {
            Projection::KeyValue => groups,
            Projection::Query => {
                let (first, own) = (groups.start * group, groups.len() * group);
                let own = share(own, rank % copies, copies);
                first + own.start..first + own.end
            }
        }
    }
}

/// One of `ways` shares of `0..len`, of which the first ones take the remainder.
fn share(len: usize, index: usize, ways: usize) -> Range<usize> {
    let edge = |index: usize| len / ways * index + index.min(len % ways);
    edge(index)..edge(index + 1)
}

impl AffineMap {
    /// A weight of grouped-query attention, whose `axis` has the `parts` end to end: one part for a
    /// plain projection, or `[Query, KeyValue, KeyValue]` for a fused one.
    ///
    /// Ranks take whole groups, and the first ranks take the remainder: 3 groups on 2 ranks are 2
    /// and 1. Where ranks outnumber the groups, consecutive ranks replicate one key-value head and
    /// divide its query heads.
    ///
    /// # Errors
    /// If the heads do not form equal groups or do not divide the axis, if a rank would have no query
    /// head, or if the ranks outnumber the key-value heads and are not a multiple of them.
    pub fn grouped_query(
        shape: &[usize],
        axis: usize,
        heads: Heads,
        parts: &[Projection],
        ranks: usize,
    ) -> Result<Self, MapError> {
        let len = axis_len(shape, axis)?;
        heads.check(rank_count(ranks)?)?;
        let total = parts.iter().map(|&part| heads.count(part)).fold(0, usize::saturating_add);
        if len == 0 || !len.is_multiple_of(total) {
            let message = format!("axis {axis} of {shape:?} does not divide into {total} heads");
            return Err(MapError::malformed(message));
        }
        let width = len / total;
        let ranges_of = |rank| {
            let mut before = 0;
            let range = |&part: &Projection| {
                let (first, held) = (before, heads.held(part, rank, ranks));
                before += heads.count(part);
                (first + held.start) * width..(first + held.end) * width
            };
            parts.iter().map(range).collect()
        };
        AffineMap::gather(shape, axis, &(0..ranks).map(ranges_of).collect::<Vec<_>>())
    }
}
