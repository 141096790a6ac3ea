//! Finds what intervals leave uncovered of a line, and rectangles of a plane, in `n log n` time.

use std::ops::Range;

/// The first point of `0..len` in none of the intervals.
pub(super) fn first_gap(len: u64, mut intervals: Vec<Range<u64>>) -> Option<u64> {
    intervals.sort_unstable_by_key(|interval| interval.start);
    let mut covered = 0;
    for interval in intervals {
        if interval.start > covered {
            break;
        }
        covered = covered.max(interval.end);
    }
    (covered < len).then_some(covered)
}

/// The first row and column, in row-major order, in none of the boxes of rows and columns.
pub(super) fn first_gap_in_plane(
    rows: u64,
    columns: u64,
    mut boxes: Vec<(Range<u64>, Range<u64>)>,
) -> Option<(u64, u64)> {
    // Most boxes continue another, and joining them is much cheaper than counting them.
    boxes.sort_by_key(|(rows, columns)| (rows.start, rows.end, columns.start));
    boxes.dedup_by(|next, kept| {
        (next.0 == kept.0 && join(&mut kept.1, &next.1))
            || (next.1 == kept.1 && join(&mut kept.0, &next.0))
    });

    let sides = boxes.iter().flat_map(|(_, columns)| [columns.start, columns.end]);
    let mut edges: Vec<_> = sides.chain([0, columns]).collect();
    edges.sort_unstable();
    edges.dedup();

    // The change by nothing has row 0 looked at even if no box begins there.
    let mut changes = vec![(0, 0, 0..0)];
    for (band, columns) in boxes {
        let cell = |column| edges.partition_point(|&edge| edge < column);
        let cells = cell(columns.start)..cell(columns.end);
        changes.push((band.start, 1, cells.clone()));
        if band.end < rows {
            changes.push((band.end, -1, cells));
        }
    }
    changes.sort_unstable_by_key(|&(row, ..)| row);

    let mut counts = Counts::new(edges.len() - 1);
    changes.chunk_by(|a, b| a.0 == b.0).find_map(|row| {
        row.iter().for_each(|(_, change, cells)| counts.add(cells, *change));
        counts.first_zero().map(|cell| (row[0].0, edges[cell]))
    })
}

/// Extends `range` by `next` if that begins within it or at its end.
fn join(range: &mut Range<u64>, next: &Range<u64>) -> bool {
    let meets = (range.start..=range.end).contains(&next.start);
    if meets {
        range.end = range.end.max(next.end);
    }
    meets
}

/// How many boxes cover each cell of a row.
///
/// The leaves of a binary tree hold the differences between neighbouring counts, so a box changes two
/// of them, and a count is the sum of the leaves up to its own.
struct Counts {
    cells: usize,
    /// The root is node 1, and the leaves are the second half.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    sum: i64,
    /// The least sum of the first one or more leaves below this node.
    least: i64,
}

impl Counts {
    fn new(cells: usize) -> Self {
        Counts { cells, nodes: vec![Node::default(); 2 * (cells + 1).next_power_of_two()] }
    }

    fn add(&mut self, cells: &Range<usize>, change: i64) {
        for (cell, change) in [(cells.start, change), (cells.end, -change)] {
            let mut node = self.nodes.len() / 2 + cell;
            let sum = self.nodes[node].sum + change;
            self.nodes[node] = Node { sum, least: sum };
            while node > 1 {
                node /= 2;
                let (left, right) = (self.nodes[2 * node], self.nodes[2 * node + 1]);
                let least = left.least.min(left.sum + right.least);
                self.nodes[node] = Node { sum: left.sum + right.sum, least };
            }
        }
    }

    fn first_zero(&self) -> Option<usize> {
        // The count just past the last cell is always zero, so the descent finds one.
        let leaves = self.nodes.len() / 2;
        let (mut node, mut before) = (1, 0);
        while node < leaves {
            node *= 2;
            if before + self.nodes[node].least > 0 {
                before += self.nodes[node].sum;
                node += 1;
            }
        }
        Some(node - leaves).filter(|&cell| cell < self.cells)
    }
}
