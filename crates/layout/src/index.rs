//! The two decisions behind every transfer, in memory or between files: which blocks meet what is
//! wanted, and which replica supplies each.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Region;

/// The most boxes that a leaf holds.
const LEAF: usize = 8;

/// Boxes in a tree of bounding boxes, so that a search takes time for what it finds, and a
/// logarithm.
#[derive(Debug)]
pub(crate) struct BoxIndex {
    /// The boxes in row-major order of their first corners, each with its number as it was given.
    boxes: Vec<(Region, usize)>,
    /// Indices into `boxes`, in an order that makes those of each node adjacent.
    order: Vec<usize>,
    /// The tree, each node before its descendants.
    nodes: Vec<Node>,
}

#[derive(Debug)]
struct Node {
    bounds: Region,
    /// Its stretch of `order`.
    members: Range<usize>,
    /// The first node that does not descend from it.
    after: usize,
}

impl BoxIndex {
    /// Indexes boxes of one rank, none of them empty. They may overlap.
    pub(crate) fn new(boxes: impl IntoIterator<Item = Region>) -> Self {
        let mut boxes: Vec<_> = boxes.into_iter().zip(0..).collect();
        boxes.sort_by(|a, b| corner(&a.0).cmp(corner(&b.0)));
        let mut index = BoxIndex { order: (0..boxes.len()).collect(), boxes, nodes: Vec::new() };
        if !index.boxes.is_empty() {
            index.grow(0..index.boxes.len());
        }
        index
    }

    fn grow(&mut self, members: Range<usize>) {
        let (boxes, order) = (&self.boxes, &mut self.order[members.clone()]);
        let along = |dim: usize| order.iter().map(move |&member| &boxes[member].0.ranges()[dim]);
        let hull = |dim| along(dim).cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let dims = 0..boxes[0].0.ranges().len();
        let bounds: Region = dims.clone().filter_map(hull).collect();

        // The halves are best told apart where the most boxes fit side by side.
        let room = |dim: usize| {
            bounds.ranges()[dim].len() as f64 / along(dim).map(|r| r.len() as f64).sum::<f64>()
        };
        let widest = dims.filter(|_| members.len() > LEAF);
        let widest = widest.max_by(|&a, &b| room(a).total_cmp(&room(b)));

        let node = self.nodes.len();
        self.nodes.push(Node { bounds, members: members.clone(), after: 0 });
        if let Some(dim) = widest {
            let half = members.len() / 2;
            order.select_nth_unstable_by_key(half, |&member| {
                let range = &boxes[member].0.ranges()[dim];
                (range.start + range.end, member)
            });
            self.grow(members.start..members.start + half);
            self.grow(members.start + half..members.end);
        }
        self.nodes[node].after = self.nodes.len();
    }

    /// The boxes that meet `wanted`, in row-major order: the number of each, and what they share.
    pub(crate) fn meeting(&self, wanted: &Region) -> impl Iterator<Item = (usize, Region)> {
        let mut found = SmallVec::<[usize; LEAF]>::new();
        let mut next = 0;
        while let Some(node) = self.nodes.get(next) {
            next += 1;
            if !node.bounds.overlaps(wanted) {
                next = node.after;
            } else if node.after == next || wanted.contains(&node.bounds) {
                let members = self.order[node.members.clone()].iter();
                found.extend(members.filter(|&&at| self.boxes[at].0.overlaps(wanted)).copied());
                next = node.after;
            }
        }
        found.sort_unstable();
        found.into_iter().filter_map(move |at| {
            let (region, number) = &self.boxes[at];
            Some((*number, region.intersection(wanted)?))
        })
    }
}

fn corner(region: &Region) -> impl Iterator<Item = usize> {
    region.ranges().iter().map(|range| range.start)
}

/// Which of `holders`, by its place among them, supplies the receiver numbered `to`, and whether it
/// is the receiver itself. `own` is the receiver's number as a holder; those numbers ascend.
///
/// A receiver takes from itself what it holds. Otherwise receivers spread over the replicas.
pub(crate) fn choose_replica<H>(
    holders: &[H],
    number: impl FnMut(&H) -> usize,
    own: Option<usize>,
    to: usize,
) -> (usize, bool) {
    let local = own.and_then(|own| holders.binary_search_by_key(&own, number).ok());
    (local.unwrap_or_else(|| usual_replica(holders.len(), to)), local.is_some())
}

/// Which of `count` replicas supplies the receiver numbered `to`, if it has none itself.
pub fn usual_replica(count: usize, to: usize) -> usize {
    to % count
}
