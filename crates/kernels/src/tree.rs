//! The shape of the summation tree, as arithmetic on indices.
//!
//! Neighbours are added in pairs and an odd last node moves up unchanged. So a node covers a run of
//! leaves that starts at a multiple of a power of two and has that length, or ends with the axis;
//! and the tree below a node is the tree that its leaves would have on their own.

use std::ops::Range;

/// The number of terms in a leaf of a dot product. A leaf of a sum is one term.
pub const LEAF: usize = 64;

/// The largest whole nodes inside `range`, in order, on an axis of `len` terms.
///
/// Terms of a leaf that `range` only cuts belong to no node.
///
/// ```
/// # use isoshard_kernels::tree::nodes;
/// assert!(nodes(3..13, 13, 1).eq([3..4, 4..8, 8..13]));
/// assert!(nodes(100..300, 1000, 64).eq([128..256]));
/// ```
pub fn nodes(range: Range<usize>, len: usize, leaf: usize) -> impl Iterator<Item = Range<usize>> {
    let leaves = len.div_ceil(leaf);
    let end = if range.end == len { leaves } else { range.end / leaf };
    let mut next = range.start.div_ceil(leaf);
    std::iter::from_fn(move || {
        let start = next;
        let room = end.checked_sub(start).filter(|&room| room > 0)?;
        let fits = if end == leaves { room.next_power_of_two() } else { 1 << room.ilog2() };
        let aligned = 1 << (start | fits).trailing_zeros();
        next = (start + aligned).min(end);
        Some(start * leaf..(next * leaf).min(len))
    })
}

/// Replaces the top two of a stack of `nodes`, each `width` lanes wide, by their sum, so many `times`.
#[inline(always)]
pub(crate) fn merge_top<T: Copy>(
    (nodes, width): (&mut Vec<T>, usize),
    times: usize,
    add: impl Fn(T, T) -> T,
) {
    for _ in 0..times {
        let top = nodes.len() - width;
        let (left, right) = nodes[top - width..].split_at_mut(width);
        left.iter_mut().zip(right).for_each(|(left, right)| *left = add(*left, *right));
        nodes.truncate(top);
    }
}

/// The length of the left child of a node of `len` terms, which must span two leaves or more.
pub fn left_len(len: usize, leaf: usize) -> usize {
    len.div_ceil(leaf).next_power_of_two() / 2 * leaf
}

/// How to finish the tree from `nodes` that cover an axis in order: push each on a stack, then
/// replace the top two by their sum as many times as the result says for that node.
pub fn merges(nodes: &[Range<usize>], leaf: usize) -> Vec<u8> {
    fn visit(nodes: &[Range<usize>], leaf: usize, merges: &mut Vec<u8>) {
        let [first, .., last] = nodes else { return merges.push(0) };
        let middle = first.start + left_len(last.end - first.start, leaf);
        let (left, right) = nodes.split_at(nodes.partition_point(|node| node.end <= middle));
        assert_eq!(right[0].start, middle, "{:?} is not a node of the tree", right[0]);
        visit(left, leaf, merges);
        visit(right, leaf, merges);
        *merges.last_mut().expect("both sides have a node") += 1;
    }
    let mut merges = Vec::with_capacity(nodes.len());
    if !nodes.is_empty() {
        visit(nodes, leaf, &mut merges);
    }
    merges
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tree as text, straight from its definition.
    fn spell(leaves: Range<usize>) -> String {
        let mut level: Vec<_> = leaves.map(|leaf| leaf.to_string()).collect();
        while level.len() > 1 {
            let add = |pair: &[String]| match pair {
                [left, right] => format!("({left}+{right})"),
                _ => pair[0].clone(),
            };
            level = level.chunks(2).map(add).collect();
        }
        level.remove(0)
    }

    #[test]
    fn nodes_of_any_three_shards_finish_to_the_whole_tree() {
        for len in 1..40 {
            for (a, b) in (0..=len).flat_map(|b| (0..=b).map(move |a| (a, b))) {
                let shards = [0..a, a..b, b..len];
                let all: Vec<_> = shards.into_iter().flat_map(|s| nodes(s, len, 1)).collect();
                let mut stack = Vec::new();
                for (node, merges) in all.iter().zip(merges(&all, 1)) {
                    let mut sum = spell(node.clone());
                    for _ in 0..merges {
                        sum = format!("({}+{sum})", stack.pop().unwrap());
                    }
                    stack.push(sum);
                }
                assert_eq!(stack, [spell(0..len)], "{len} cut at {a} and {b}");
            }
        }
    }

    #[test]
    fn aligned_shards_have_one_node() {
        assert_eq!(nodes(512..1024, 2048, LEAF).count(), 1);
        assert_eq!(nodes(1024..1500, 1500, LEAF).count(), 1);
        assert_eq!(nodes(10..60, 1500, LEAF).count(), 0);
    }
}
