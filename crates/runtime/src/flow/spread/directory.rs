//! Which ranks have the latest value of each element of one buffer. Every rank keeps the same directory.
//!
//! Each tile is divided among *records*. Boxes divide exactly. A stride or a band cannot be cut out of a
//! record, so it leaves a *hole* there: a message has those elements too, and its receiver skips them.

use std::convert::Infallible;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::holders::{Holders, Whereabouts};
use crate::data::Buffer;
use crate::extent::{Band, Extent, Outline};
use crate::order::Grid;
use crate::ranks::{Homes, Seat};

/// A box that is fetched from more records than this becomes one.
const MOST_RECORDS: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) holes: Vec<Extent>,
    pub(super) place: Whereabouts,
}

/// Elements that a rank has to be sent.
pub(super) struct Delivery {
    pub(super) from: usize,
    pub(super) extent: Extent,
    pub(super) holes: Vec<Extent>,
}

/// The elements that a region has in one tile.
pub(super) struct Patch {
    pub(super) tile: usize,
    extent: Extent,
}

pub(super) struct Directory {
    seat: Seat,
    pub(super) homes: Homes,
    pub(super) buffer: Arc<Buffer>,
    /// Those that the flow has touched.
    tiles: FxHashMap<usize, Grid<Record>>,
    /// For a buffer that is restored, and so has one tile: the same, without any copy.
    written: Option<Grid<Record>>,
}

impl Directory {
    pub(super) fn new(seat: Seat, buffer: Arc<Buffer>, homes: Homes) -> Self {
        Directory { seat, homes, buffer, tiles: FxHashMap::default(), written: None }
    }

    pub(super) fn owner(&self, tile: usize) -> Option<usize> {
        self.homes.owner(tile, self.seat)
    }

    /// `outline`, tile by tile.
    pub(super) fn patches(&self, outline: Outline) -> SmallVec<[Patch; 1]> {
        let mut patches = SmallVec::new();
        let Ok(()) = self.buffer.for_each_piece(outline, |piece| {
            let axes = outline.axes.iter().zip(&piece.positions).map(|(axis, at)| axis.narrow(at));
            patches.push(Patch {
                tile: piece.tile,
                extent: Extent { axes: axes.collect(), band: piece.band },
            });
            Ok::<_, Infallible>(())
        });
        patches
    }

    /// All of the tiles that the flow has touched, in order.
    pub(super) fn touched(&self) -> Vec<Patch> {
        let whole = |&tile: &usize| Patch { tile, extent: self.buffer.tile_extent(tile) };
        let mut patches: Vec<_> = self.tiles.keys().map(whole).collect();
        patches.sort_unstable_by_key(|patch| patch.tile);
        patches
    }

    /// Shows `visit` the records of `patch`, each with about the bytes that the two share.
    pub(super) fn inspect(&mut self, patch: &Patch, mut visit: impl FnMut(&Whereabouts, usize)) {
        let size = self.buffer.element_size;
        self.records(patch.tile).retain_near(patch.extent.outline(), |outline, record| {
            if outline.overlaps(patch.extent.outline()) {
                visit(&record.place, size * outline.len().min(patch.extent.outline().len()));
            }
            true
        });
    }

    /// Counts `rank` as a holder of `patch`, and returns what it has to be sent for that.
    pub(super) fn fetch(&mut self, patch: &Patch, rank: usize) -> Vec<Delivery> {
        let (records, mut deliveries) = (self.records(patch.tile), Vec::new());
        for (extent, mut record) in
            cut_out(records, &patch.extent, |record| !record.place.holders.has(rank))
        {
            let from = record.place.holders.add(rank).expect("it was not among them");
            deliveries.push(Delivery { from, extent: extent.clone(), holes: record.holes.clone() });
            records.insert(extent.outline(), record);
        }
        let mut count = 0;
        if patch.extent.is_box() {
            self.inspect(patch, |_, _| count += 1);
        }
        if count > MOST_RECORDS {
            let records = self.records(patch.tile);
            let places = cut_out(records, &patch.extent, |_| true)
                .into_iter()
                .map(|(_, record)| record.place);
            let place = places.reduce(Whereabouts::of_both).expect("there are many");
            records.insert(patch.extent.outline(), Record { holes: Vec::new(), place });
        }
        deliveries
    }

    /// Notes that `patch` has a new value at `place`.
    pub(super) fn write(&mut self, patch: &Patch, place: Whereabouts) {
        if !matches!(self.homes, Homes::Tiles(_)) {
            let mut written = self.written.take().unwrap_or_else(|| self.at_first(patch.tile));
            // What every rank was to write, some may have skipped.
            let holders = if let Holders::All = place.holders {
                Holders::of([0])
            } else {
                place.holders.clone()
            };
            overwrite(&mut written, &patch.extent, Whereabouts { holders, ..place });
            self.written = Some(written);
        }
        overwrite(self.records(patch.tile), &patch.extent, place);
    }

    /// Notes that `rank` no longer has a copy of `tile`, whose owner is another.
    pub(super) fn forget_copy(&mut self, tile: usize, rank: usize) {
        let owner = self.owner(tile).expect("only owned tiles have copies");
        let whole = self.buffer.tile_extent(tile);
        let records = self.records(tile);
        for (extent, mut record) in cut_out(records, &whole, |_| true) {
            record.place.holders = match record.place.holders {
                Holders::Some(ranks) => Holders::of(ranks.iter().filter(|&holder| holder != rank)),
                Holders::All => Holders::of([owner]),
            };
            records.insert(extent.outline(), record);
        }
    }

    /// Counts only its writer as having each value: after a failure, messages may have had none.
    pub(super) fn distrust_copies(&mut self) {
        self.tiles = self.written.take().map(|written| (0, written)).into_iter().collect();
    }

    fn records(&mut self, tile: usize) -> &mut Grid<Record> {
        if !self.tiles.contains_key(&tile) {
            self.tiles.insert(tile, self.at_first(tile));
        }
        self.tiles.get_mut(&tile).expect("it is there by now")
    }

    /// The records of `tile` as the flow begins.
    fn at_first(&self, tile: usize) -> Grid<Record> {
        let holders = match &self.homes {
            Homes::Everywhere => Holders::All,
            Homes::Ranks(ranks) => Holders::of(ranks.iter().copied()),
            Homes::Tiles(owners) => Holders::of([self.seat.rank_of(owners.of(tile))]),
        };
        let (mut records, place) =
            (Grid::new(&self.buffer.shape), Whereabouts { holders, ready: 0.0 });
        records
            .insert(self.buffer.tile_extent(tile).outline(), Record { holes: Vec::new(), place });
        records
    }
}

fn overwrite(records: &mut Grid<Record>, written: &Extent, place: Whereabouts) {
    for (extent, mut record) in cut_out(records, written, |_| true) {
        // Diagonals beside each other make one hole, which may come to be all of the record.
        let mut hole = written.clone();
        record.holes.retain(|other| {
            let (a, b) = (hole.band, other.band);
            let is_beside = hole.axes == other.axes && a.low <= b.high + 1 && b.low <= a.high + 1;
            if is_beside {
                hole.band = Band { low: a.low.min(b.low), high: a.high.max(b.high) };
            }
            !is_beside && !covers(&hole, other)
        });
        record.holes.push(hole);
        keep(records, &extent, record);
    }
    records.insert(written.outline(), Record { holes: Vec::new(), place });
}

/// Takes the records that overlap `region` and are `wanted` out of `records`, as far as they lie in the
/// box around it.
fn cut_out(
    records: &mut Grid<Record>,
    region: &Extent,
    wanted: impl Fn(&Record) -> bool,
) -> Vec<(Extent, Record)> {
    let mut found = Vec::new();
    records.retain_near(region.outline(), |outline, record| {
        let is_taken = wanted(record) && outline.overlaps(region.outline());
        found.extend(is_taken.then(|| (outline.to_extent(), record.clone())));
        !is_taken
    });
    let inside = |(mut extent, record): (Extent, Record)| {
        for (axis, range) in region.bounds().enumerate() {
            for beside in [0..range.start, range.end..usize::MAX] {
                extent
                    .clipped(axis, beside)
                    .inspect(|beside| keep(records, beside, record.clone()));
            }
            extent = extent.clipped(axis, range)?;
        }
        pruned(&extent, record).map(|record| (extent, record))
    };
    found.into_iter().filter_map(inside).collect()
}

fn keep(records: &mut Grid<Record>, extent: &Extent, record: Record) {
    pruned(extent, record).into_iter().for_each(|record| records.insert(extent.outline(), record));
}

/// `record` with only the holes that `extent` meets, unless one of them is all of it.
fn pruned(extent: &Extent, mut record: Record) -> Option<Record> {
    record.holes.retain(|hole| hole.outline().overlaps(extent.outline()));
    (!record.holes.iter().any(|hole| covers(hole, extent))).then_some(record)
}

/// Whether `outer` has every element of `inner`. It may wrongly say no.
fn covers(outer: &Extent, inner: &Extent) -> bool {
    let has_band = |clipped: Extent| match &inner.axes[..] {
        [.., rows, columns] => {
            clipped.axes == inner.axes && clipped.band.covers(inner.band, rows.len, columns.len)
        }
        _ => false,
    };
    let clipped = || {
        inner.bounds().enumerate().try_fold(outer.clone(), |it, (axis, at)| it.clipped(axis, at))
    };
    outer.outline().covers(inner.outline())
        || (outer.band != Band::ALL && clipped().is_some_and(has_band))
}
