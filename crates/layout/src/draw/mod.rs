//! Pictures of which device holds what.

mod svg;
mod terminal;

use std::ops::Range;

use crate::device::list_devices;
use crate::{Device, LayoutError, NamedSharding, Placement, Region};

/// A picture of an array's shards. [`Display`](std::fmt::Display) draws it for a terminal.
///
/// The last two dimensions form a grid, with the numbers of the holding devices in each cell. An
/// array with more dimensions gets one grid for each piece of the leading ones.
#[derive(Clone, Debug)]
pub struct Drawing {
    title: String,
    /// The pieces of the last dimension but one. A vector or a scalar has a single `None`.
    rows: Vec<Option<Range<usize>>>,
    columns: Vec<Option<Range<usize>>>,
    panels: Vec<Panel>,
    footer: Option<String>,
}

#[derive(Clone, Debug)]
struct Panel {
    heading: Option<String>,
    /// The devices of each cell, by row and column.
    cells: Vec<Vec<String>>,
}

impl Drawing {
    /// Draws an array of the given shape under `sharding`.
    ///
    /// # Errors
    /// As [`NamedSharding::check`].
    pub fn new(sharding: &NamedSharding, shape: &[usize]) -> Result<Self, LayoutError> {
        let placement = Placement::of(sharding, shape)?;
        let devices = sharding.mesh().devices();
        let pieces = |from_end: usize| match placement.cuts().iter().rev().nth(from_end) {
            Some(cuts) => cuts.iter().cloned().map(Some).collect(),
            None => vec![None],
        };
        let (rows, columns) = (pieces(1), pieces(0));

        let blocks = placement.sources(&Region::whole(shape));
        let label = |(_, holders): &(Region, &[usize])| {
            list_devices(&holders.iter().map(|&position| devices[position]).collect::<Vec<_>>())
        };
        let panel = |blocks: &[(Region, &[usize])]| {
            let leading = &blocks[0].0.ranges()[..shape.len().saturating_sub(2)];
            let leading: Vec<_> = leading.iter().map(span).collect();
            Panel {
                heading: (!leading.is_empty()).then(|| format!("[{}, :, :]", leading.join(", "))),
                cells: (blocks.chunks(columns.len()))
                    .map(|row| row.iter().map(label).collect())
                    .collect(),
            }
        };
        let panels = blocks.chunks(rows.len() * columns.len()).map(panel).collect();

        let idle: Vec<Device> = (devices.iter().enumerate())
            .filter_map(|(position, &device)| placement.block(position).is_none().then_some(device))
            .collect();
        let footer = (!idle.is_empty()).then(|| format!("empty shards: {}", list_devices(&idle)));
        Ok(Drawing { title: format!("{shape:?} as {sharding}"), rows, columns, panels, footer })
    }
}

fn span(range: &Range<usize>) -> String {
    format!("{}:{}", range.start, range.end)
}

fn piece_label(piece: &Option<Range<usize>>) -> String {
    piece.as_ref().map(span).unwrap_or_default()
}

/// `label`, cut after a whole number if it is longer than a cell has room for.
fn abridge(label: &str) -> String {
    const LONGEST: usize = 17;
    match label.get(..LONGEST).filter(|_| label.len() > LONGEST).and_then(|s| s.rsplit_once(',')) {
        Some((start, _)) => format!("{start},…"),
        None => label.to_owned(),
    }
}
