//! Finding the rows that share a key.

use std::ops::Range;

use arrow::array::Array;
use rustc_hash::FxHashMap;

use super::Chunk;
use super::keys::{encode, numbers_or_nulls, whole_numbers};
use crate::error::Result;

/// The number of a key that an [`Index`] lacks.
const ABSENT: u32 = u32::MAX;

/// Integers are counted, not hashed, if they span at most so many values for each row. Each value takes a
/// counter, whether or not it occurs.
const DENSE_SPREAD: u64 = 8;

/// So many scattered elements are fetched in a loop of their own, where their loads overlap.
pub(crate) const WINDOW: usize = 2048;

/// A number for each distinct key.
#[derive(Debug)]
pub(crate) enum Index {
    /// Integers that lie close together are counted from the least, so some numbers have no key.
    Dense {
        least: i64,
        count: usize,
    },
    Sparse(FxHashMap<i64, u32>),
    General(FxHashMap<Box<[u8]>, u32>),
}

impl Index {
    /// The index of `keys`, and their rows by number.
    pub(crate) fn new(keys: &Chunk) -> Result<(Index, Groups)> {
        let Some(numbers) = whole_numbers(keys)? else {
            let mut known = FxHashMap::<Box<[u8]>, u32>::default();
            let number = |key: &[u8]| {
                known.get(key).copied().unwrap_or_else(|| {
                    let next = known.len() as u32;
                    *known.entry(key.into()).or_insert(next)
                })
            };
            let numbers: Vec<_> =
                encode(keys, false)?.iter().map(|row| row.data()).map(number).collect();
            let groups = Groups::new(numbers.iter().copied(), known.len());
            return Ok((Index::General(known), groups));
        };
        let widen = |(least, most): (i64, i64), &key: &i64| (least.min(key), most.max(key));
        let (least, most) = numbers.iter().fold((i64::MAX, i64::MIN), widen);
        if most.abs_diff(least) < (DENSE_SPREAD * keys.len as u64).min(ABSENT.into()) {
            let count = most.abs_diff(least) as usize + 1;
            let groups = Groups::new(numbers.iter().map(|key| (key - least) as u32), count);
            return Ok((Index::Dense { least, count }, groups));
        }
        let mut known = FxHashMap::default();
        let number = |&key: &i64| {
            let next = known.len() as u32;
            *known.entry(key).or_insert(next)
        };
        let numbers: Vec<_> = numbers.iter().map(number).collect();
        let groups = Groups::new(numbers.iter().copied(), known.len());
        Ok((Index::Sparse(known), groups))
    }

    /// The number of each row of `keys`, or [`ABSENT`]. They have the types of its own.
    pub(crate) fn find(&self, keys: &Chunk) -> Result<Vec<u32>> {
        let by_integer = |find: &dyn Fn(i64) -> Option<u32>| {
            let numbers = numbers_or_nulls(keys)?.expect("they are integers");
            let nulls = keys.columns.first().and_then(|only| only.nulls());
            let find =
                |(row, &key)| find(key).filter(|_| nulls.is_none_or(|nulls| nulls.is_valid(row)));
            Ok(numbers.iter().enumerate().map(|pair| find(pair).unwrap_or(ABSENT)).collect())
        };
        match self {
            &Index::Dense { least, count } => by_integer(&|key| {
                (key >= least && key.abs_diff(least) < count as u64).then(|| (key - least) as u32)
            }),
            Index::Sparse(known) => by_integer(&|key| known.get(&key).copied()),
            Index::General(known) => Ok(encode(keys, false)?
                .iter()
                .map(|row| known.get(row.data()).copied().unwrap_or(ABSENT))
                .collect()),
        }
    }
}

/// Rows sorted by a small number. Those of one number keep their order.
#[derive(Debug)]
pub(crate) struct Groups {
    /// Where each group begins in `rows`, and where the last ends.
    pub(crate) starts: Vec<u32>,
    pub(crate) rows: Vec<u32>,
}

impl Groups {
    /// The rows by their `numbers`, which are below `count`.
    pub(crate) fn new(numbers: impl ExactSizeIterator<Item = u32> + Clone, count: usize) -> Groups {
        let (mut starts, mut rows) = (vec![0_u32; count + 1], vec![0; numbers.len()]);
        // Each entry is the count of the group before it, then that group's start, and at last its end.
        let (cursors, mut total) = (&mut starts[1..], 0);
        numbers.clone().for_each(|number| cursors[number as usize] += 1);
        for cursor in &mut *cursors {
            (*cursor, total) = (total, total + *cursor);
        }
        for (number, row) in numbers.zip(0..) {
            let cursor = &mut cursors[number as usize];
            rows[*cursor as usize] = row;
            *cursor += 1;
        }
        Groups { starts, rows }
    }

    /// Where each group is in `rows`.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
    }

    /// The rows of the group with this `number`, and none for [`ABSENT`].
    pub(crate) fn get(&self, number: u32) -> &[u32] {
        match self.starts.get(number as usize..) {
            Some(&[start, end, ..]) => &self.rows[start as usize..end as usize],
            _ => &[],
        }
    }
}
