//! Joins on equal keys.
//!
//! A right side that every rank can hold is sent to all, and the left stays where it is. Otherwise both are
//! cut by ranges of keys, and the result is sorted back into the left's order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::builder::ArrayBuilder;
use arrow::array::{Array, ArrayRef, UInt32Builder, UInt64Array};
use arrow::buffer::NullBuffer;
use isoshard::cluster::agree;

use super::Table;
use super::schema::{columns, common_type, schema_of};
use crate::error::{Result, refuse};
use crate::rows::index::{Groups, Index, WINDOW};
use crate::rows::sort::{Splitters, sort};
use crate::rows::{Chunk, Partition, Partitions, Sink, make, transport};
use crate::team::Team;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Inner,
    Left,
    /// An inner join in which a null matches a null, as it does within a group.
    Grouped,
}

impl Table {
    /// A row for each pair of rows that agree in the columns `keys`. A null agrees with nothing.
    ///
    /// The pairs are in this table's order, and then in that of `right`. The columns are this table's, and
    /// then the others of `right`, which get `_right` after a name that is taken.
    ///
    /// # Errors
    /// If there is no key, or one is missing or has types that cannot be compared.
    pub fn inner_join(&self, right: &Table, keys: &[impl AsRef<str>]) -> Result<Table> {
        self.join_by_name(right, &Vec::from_iter(keys.iter().map(AsRef::as_ref)), Kind::Inner)
    }

    /// [`Table::inner_join`], but a row that agrees with none of `right` is kept, with nulls for its columns.
    ///
    /// # Errors
    /// The same.
    pub fn left_join(&self, right: &Table, keys: &[impl AsRef<str>]) -> Result<Table> {
        self.join_by_name(right, &Vec::from_iter(keys.iter().map(AsRef::as_ref)), Kind::Left)
    }

    fn join_by_name(&self, right: &Table, keys: &[&str], kind: Kind) -> Result<Table> {
        if keys.is_empty() {
            refuse!(Argument, "a join needs a key");
        }
        let (mut left, mut right) = (self.clone(), right.clone());
        for key in keys {
            let (a, b) = (left.type_at(left.place(key)?), right.type_at(right.place(key)?));
            let Some(common) = common_type(a, b) else {
                refuse!(
                    DType,
                    "the key {key:?} holds {a} on the left and {b} on the right; cast one"
                );
            };
            (left, right) = (left.cast(key, &common)?, right.cast(key, &common)?);
        }
        let (team, right_keys) = (left.team()?, right.places(keys)?);
        right.check_team(&team)?;
        let added: Vec<_> =
            (0..right.schema.fields().len()).filter(|place| !right_keys.contains(place)).collect();
        let renamed = added.iter().map(|&place| match right.column_at(place) {
            (name, of) if left.schema.column_with_name(&name).is_some() => (name + "_right", of),
            column => column,
        });
        let schema = schema_of(columns(&left.schema).chain(renamed))?;
        let places = [right_keys, added].concat();
        let nothing = Chunk::empty(&right.schema).project(places.iter().copied());
        let parts = join(
            &team,
            (&left.parts, &left.places(keys)?, 0..left.schema.fields().len()),
            (&right.parts.project(&places), nothing),
            kind,
        )?;
        Ok(Table::new(&team, schema, parts))
    }
}

/// The columns of `left` that are `kept`, and those of `right` after its keys, which come first there.
/// `nothing` has their types.
pub(crate) fn join(
    team: &Team,
    (left, keys, kept): (&[Partition], &[usize], Range<usize>),
    (right, nothing): (&[Partition], Chunk),
    kind: Kind,
) -> Result<Vec<Partition>> {
    let lookup =
        |rows: Option<Chunk>| Lookup::new(rows.unwrap_or_else(|| nothing.clone()), keys, kind);
    if right.bytes() <= team.whole_bytes || left.is_empty() {
        let whole = if left.is_empty() { None } else { transport::to_all(team, right)? };
        let lookup = agree(lookup(whole))?;
        return make(team, "join", &left.ranks(), |at, sink| {
            lookup.probe(left[at].load()?, kept.clone(), sink)
        });
    }
    let (width, right_keys) = (left[0].column_bytes().count(), Vec::from_iter(0..keys.len()));
    let numbered = left.map(team, "number rows", |first, chunk| {
        let numbers = UInt64Array::from_iter_values((first as u64..).take(chunk.len));
        Ok(chunk.with([Arc::new(numbers) as ArrayRef]))
    })?;
    let splitters = Splitters::sample(team, right, &right_keys, false)?;
    let (lefts, ranks) = splitters.spread(team, &numbered, keys)?;
    drop(numbered);
    let (rights, _) = splitters.spread(team, right, &right_keys)?;
    let pairs = make(team, "join", &ranks, |at, sink| {
        let lookup = lookup(rights[at].load()?)?;
        lefts[at]
            .iter()
            .try_for_each(|part| lookup.probe(part.load()?, kept.clone().chain([width]), sink))
    })?;
    drop((lefts, rights));
    let (number, added) = (kept.len(), nothing.columns.len() - keys.len());
    let others = (0..=number + added).filter(|&place| place != number);
    Ok(sort(team, &pairs, &[number], false, &Ok)?.project(&Vec::from_iter(others)))
}

/// Rows of the right side, by their keys.
struct Lookup<'a> {
    index: Index,
    groups: Groups,
    added: Chunk,
    /// The places of the left side's keys.
    keys: &'a [usize],
    kind: Kind,
}

impl<'a> Lookup<'a> {
    fn new(right: Chunk, keys: &'a [usize], kind: Kind) -> Result<Self> {
        let (index, groups) = Index::new(&right.project(0..keys.len()))?;
        Ok(Lookup {
            index,
            groups,
            added: right.project(keys.len()..right.columns.len()),
            keys,
            kind,
        })
    }

    fn probe(&self, left: Chunk, kept: impl Iterator<Item = usize>, sink: &mut Sink) -> Result<()> {
        let (keys, left) = (left.project(self.keys.iter().copied()), left.project(kept));
        let nulls = keys.columns.iter().fold(None, |nulls, key| {
            NullBuffer::union(nulls.as_ref(), key.logical_nulls().as_ref())
        });
        let nulls = nulls.filter(|_| self.kind != Kind::Grouped);
        // A few rows can have any number of partners, so pairs are left a partition's worth at a time.
        let row_bytes = left.bytes() / left.len + self.added.bytes() / self.added.len.max(1);
        let most = (sink.limit / row_bytes.max(1)).max(1);
        let (mut lefts, mut rights) = (Vec::new(), UInt32Builder::new());
        let mut flush = |lefts: &mut Vec<u32>, rights: &mut UInt32Builder| {
            sink.push(
                left.take(std::mem::take(lefts))?.with(self.added.take(rights.finish())?.columns),
            )
        };
        let numbers = self.index.find(&keys)?;
        // Most rows have one partner, so that is fetched ahead too.
        let partners = numbers.chunks(WINDOW).flat_map(|numbers| {
            let all = Vec::from_iter(numbers.iter().map(|&number| self.groups.get(number)));
            Vec::from_iter(all.iter().map(|rows| rows.first().copied())).into_iter().zip(all)
        });
        for (row, (first, all)) in (0..).zip(partners) {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row as usize));
            let (first, others) =
                if is_null || all.is_empty() { (None, &[][..]) } else { (first, &all[1..]) };
            if first.is_none() && self.kind != Kind::Left {
                continue;
            }
            for partner in std::iter::once(first).chain(others.iter().copied().map(Some)) {
                lefts.push(row);
                rights.append_option(partner);
                if rights.len() == most {
                    flush(&mut lefts, &mut rights)?;
                }
            }
        }
        flush(&mut lefts, &mut rights)
    }
}
