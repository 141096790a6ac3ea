//! Running sums, each with the bits of the tree over its terms.
//!
//! The first `n` terms are one whole node for each bit that is set in `n`, largest first, and their
//! tree adds those from the right. So a stack of such nodes is all that later sums need of earlier
//! terms, and a sum takes one addition for each of them.

use std::iter::zip;

use super::Addend;
use crate::loops::{Axis, Loops};
use crate::tree::merge_top;
use crate::{Isa, View, ViewMut};

/// The lanes that are summed side by side.
const WIDTH: usize = 256;
/// The terms of one lane that are summed at once.
const BLOCK: usize = 64;

/// The terms that came before, on each lane.
#[derive(Clone, Debug)]
pub struct Prefix<'a, T> {
    /// Their number.
    pub len: usize,
    /// Their nodes along the last axis, one for each bit that is set in `len`.
    pub nodes: View<'a, T>,
}

/// Stores the running sums along the last axis of `terms`, from its end if it `is_reversed`.
///
/// # Panics
/// If the shapes do not fit.
pub fn cumsum<T: Addend>(
    isa: Isa,
    before: Option<&Prefix<T>>,
    (terms, is_reversed): (&View<T>, bool),
    mut out: ViewMut<T>,
) {
    assert_eq!(terms.shape(), out.shape(), "cumsum: the shapes differ");
    let (&len, lanes) = terms.shape().split_last().expect("cumsum: there is no axis");
    let Some((mut loops, mut stack)) = Stack::on(lanes, before, terms, &out).filter(|_| len > 0)
    else {
        return;
    };
    let (across, steps) = (loops.pop(), [out.strides(), terms.strides()].map(|s| s[lanes.len()]));
    let (mut to, mut from) = (out.pointer(), terms.pointer());
    let [mut to_step, mut from_step] = steps;
    if is_reversed {
        (to, from) =
            (to.wrapping_add((len - 1) * to_step), from.wrapping_add((len - 1) * from_step));
        [to_step, from_step] = steps.map(usize::wrapping_neg);
    }
    let is_by_lane = across.len < 4 || (len >= 16 && steps[1] < across.strides[1]);
    let width = if is_by_lane { 1 } else { WIDTH };
    loops.enter(
        isa,
        #[inline(always)]
        |&corner| {
            for start in (0..across.len).step_by(width) {
                let [target, source, earlier] = across.advance(corner, start);
                let run = Axis { len: width.min(across.len - start), ..across };
                let from = |term: usize| {
                    from.wrapping_add(source.wrapping_add(term.wrapping_mul(from_step)))
                };
                let to =
                    |term: usize| to.wrapping_add(target.wrapping_add(term.wrapping_mul(to_step)));
                // SAFETY: these lanes lie in all three views, for each of `len` terms, and `out` is
                // exclusive. The last arms differ only in what the compiler knows.
                unsafe {
                    stack.start(earlier, run);
                    match run.strides {
                        _ if is_by_lane => stack.sum_lane(len, from, to),
                        [1, 1, _] => stack.sum_lanes(len, from, to, [1, 1]),
                        [to_step, from_step, _] => {
                            stack.sum_lanes(len, from, to, [to_step, from_step])
                        }
                    }
                }
            }
        },
    );
}

/// Stores the nodes of the prefix that ends after `nodes`, which lie along the last axis and have
/// `lens` terms. Each must be a power of two that divides the number of terms before it.
///
/// # Panics
/// If the shapes do not fit.
pub fn advance<T: Addend>(
    before: Option<&Prefix<T>>,
    (nodes, lens): (&View<T>, &[usize]),
    mut out: ViewMut<T>,
) {
    let (&count, lanes) = nodes.shape().split_last().expect("advance: there is no axis");
    let total = before.map_or(0, |before| before.len) + lens.iter().sum::<usize>();
    let depth = total.count_ones() as usize;
    let fits = count == lens.len() && out.shape().split_last() == Some((&depth, lanes));
    assert!(fits, "advance: the shapes differ");
    let Some((mut loops, mut stack)) = Stack::on(lanes, before, nodes, &out) else { return };
    let (across, steps) = (loops.pop(), [out.strides(), nodes.strides()].map(|s| s[lanes.len()]));
    let (to, from) = (out.pointer(), nodes.pointer());
    loops.for_each(|&corner| {
        for start in (0..across.len).step_by(WIDTH) {
            let [target, source, earlier] = across.advance(corner, start);
            let run = Axis { len: WIDTH.min(across.len - start), ..across };
            // SAFETY: these lanes lie in all three views, with as many nodes as were counted, and `out`
            // is exclusive.
            unsafe {
                stack.start(earlier, run);
                for (number, &len) in lens.iter().enumerate() {
                    stack.append(from.add(source + number * steps[1]), run.strides[1]);
                    stack.settle(len);
                }
                for (number, node) in stack.nodes.chunks(run.len).take(depth).enumerate() {
                    for (lane, &sum) in node.iter().enumerate() {
                        *to.add(target + number * steps[0] + lane * run.strides[0]) = sum;
                    }
                }
            }
        }
    });
}

/// The nodes of the terms so far, on `width` lanes.
struct Stack<'a, T> {
    before: Option<&'a Prefix<'a, T>>,
    nodes: Vec<T>,
    width: usize,
    len: usize,
}

impl<'a, T: Addend> Stack<'a, T> {
    /// Loops over the `lanes` of `out`, `terms` and `before`, unless there is none, and a stack.
    fn on(
        lanes: &[usize],
        before: Option<&'a Prefix<T>>,
        terms: &View<T>,
        out: &ViewMut<T>,
    ) -> Option<(Loops<[usize; 3]>, Self)> {
        let fits = |Prefix { len, nodes }: &Prefix<T>| {
            nodes.shape().split_last() == Some((&(len.count_ones() as usize), lanes))
        };
        assert!(before.is_none_or(fits), "the prefix has another shape");
        let earlier = before.map_or(terms, |before| &before.nodes);
        let loops = Loops::new(lanes, [out.strides(), terms.strides(), earlier.strides()])?;
        Some((loops, Stack { before, nodes: Vec::new(), width: 0, len: 0 }))
    }

    /// Turns to the lanes of `run`, whose earlier nodes start at `offset`.
    ///
    /// # Safety
    /// The prefix must have those lanes.
    #[inline(always)]
    unsafe fn start(&mut self, offset: usize, run: Axis<[usize; 3]>) {
        self.nodes.clear();
        (self.width, self.len) = (run.len, self.before.map_or(0, |before| before.len));
        let Some(Prefix { nodes, .. }) = self.before else { return };
        let step = nodes.strides()[nodes.strides().len() - 1];
        for number in 0..self.len.count_ones() as usize {
            // SAFETY: the caller's promise, and `on` has counted the nodes.
            unsafe { self.append(nodes.pointer().add(offset + number * step), run.strides[2]) }
        }
    }

    /// # Safety
    /// `width` elements, `step` apart, must be readable at `from`.
    #[inline(always)]
    unsafe fn append(&mut self, from: *const T, step: usize) {
        // SAFETY: the caller's promise.
        self.nodes.extend((0..self.width).map(|lane| unsafe { *from.add(lane * step) }));
    }

    /// Counts the `len` terms of the node that was just appended, and adds it to its left siblings.
    #[inline(always)]
    fn settle(&mut self, len: usize) {
        let times = (self.len >> len.trailing_zeros()).trailing_ones() as usize;
        merge_top((&mut self.nodes, self.width), times, T::plus);
        self.len += len;
    }

    /// Takes one term of every lane at a time.
    ///
    /// # Safety
    /// For each of `len` terms, the lanes must be readable at `from` and writable at `to`.
    #[inline(always)]
    unsafe fn sum_lanes(
        &mut self,
        len: usize,
        from: impl Fn(usize) -> *const T,
        to: impl Fn(usize) -> *mut T,
        [to_step, from_step]: [usize; 2],
    ) {
        let mut sums = [T::NOTHING; WIDTH];
        let sums = &mut sums[..self.width];
        for term in 0..len {
            // SAFETY: the caller's promise.
            unsafe { self.append(from(term), from_step) };
            self.settle(1);
            sums.fill(T::NOTHING);
            for node in self.nodes.rchunks_exact(self.width) {
                zip(&mut *sums, node).for_each(|(sum, node)| *sum = node.plus(*sum));
            }
            for (lane, sum) in sums.iter().enumerate() {
                // SAFETY: the caller's promise.
                unsafe { *to(term).add(lane * to_step) = sum.root() }
            }
        }
    }

    /// Takes a whole node of one lane at a time.
    ///
    /// # Safety
    /// As for [`Stack::sum_lanes`].
    #[inline(always)]
    unsafe fn sum_lane(
        &mut self,
        len: usize,
        from: impl Fn(usize) -> *const T,
        to: impl Fn(usize) -> *mut T,
    ) {
        let (mut block, mut done) = ([T::NOTHING; BLOCK], 0);
        while done < len {
            let size = 1 << (self.len | BLOCK).trailing_zeros().min((len - done).ilog2());
            // SAFETY: the caller's promise.
            let read = |term: usize| unsafe { *from(done + term) };
            // SAFETY: likewise.
            let write = |term: usize, sum: T| unsafe { *to(done + term) = sum };
            match size {
                BLOCK => self.sum_node(&mut block, read, write),
                _ => self.sum_node(&mut block[..size], read, write),
            }
            done += size;
        }
    }

    #[inline(always)]
    fn sum_node(&mut self, sums: &mut [T], read: impl Fn(usize) -> T, write: impl Fn(usize, T)) {
        sums.iter_mut().enumerate().for_each(|(term, sum)| *sum = read(term));
        // Each level gives the right half of each node the total of its left half.
        #[inline(always)]
        fn level<T: Addend, const HALF: usize>(sums: &mut [T]) {
            for node in sums.chunks_exact_mut(2 * HALF) {
                let left = node[HALF - 1];
                node[HALF..].iter_mut().for_each(|sum| *sum = left.plus(*sum));
            }
        }
        level::<T, 1>(sums);
        level::<T, 2>(sums);
        level::<T, 4>(sums);
        level::<T, 8>(sums);
        level::<T, 16>(sums);
        level::<T, { BLOCK / 2 }>(sums);
        let total = sums[sums.len() - 1];
        for &node in self.nodes.iter().rev() {
            sums.iter_mut().for_each(|sum| *sum = node.plus(*sum));
        }
        sums.iter().enumerate().for_each(|(term, sum)| write(term, sum.root()));
        self.nodes.push(total);
        self.settle(sums.len());
    }
}
