//! Many trees side by side, one to a lane, built on a stack that stays in the cache.

use std::marker::PhantomData;

use super::combine::Combine;
use crate::Float;
use crate::loops::covering;
use crate::simd::Simd;

/// The most bytes in a strip: long enough to stream from memory, while the top few entries of the
/// stack still fit in the first-level cache.
const STRIP_BYTES: usize = 4096;

/// A stack whose entries are nodes of the trees of a strip of neighbouring results.
///
/// Terms are read with whole vectors, so they must be contiguous unless `S` has one lane.
pub(super) struct Columns<T: Float, S: Simd<T>, C> {
    simd: S,
    op: C,
    /// The number of results in all strips together.
    len: usize,
    /// The number of results in a strip.
    width: usize,
    /// The number of vectors in an entry.
    vectors: usize,
    stack: Vec<S::Vector>,
    /// The number of vectors on the stack.
    top: usize,
    element: PhantomData<T>,
}

impl<T: Float, S: Simd<T>, C: Combine> Columns<T, S, C> {
    /// Makes room for `depth` entries, to work through `len` results: a vector's worth or more.
    pub(super) fn new(simd: S, op: C, len: usize, depth: usize) -> Self {
        assert!(len >= S::LANES);
        let strips = len.div_ceil(STRIP_BYTES / size_of::<T>());
        let width = len.div_ceil(strips).next_multiple_of(S::LANES).min(len);
        let vectors = width.div_ceil(S::LANES);
        let stack = vec![simd.splat(T::ZERO); depth * vectors];
        Columns { simd, op, len, width, vectors, stack, top: 0, element: PhantomData }
    }

    /// The first result of each strip. All are equally wide, so the last two may overlap.
    pub(super) fn strips(&self) -> impl Iterator<Item = usize> + Clone + use<T, S, C> {
        covering(self.len, self.width)
    }

    /// Pushes the tree over `N` terms, given as the start and the stride of a strip of each.
    ///
    /// # Safety
    /// Those strips must be readable.
    #[inline(always)]
    pub(super) unsafe fn push<const N: usize>(
        &mut self,
        term: impl Fn(usize) -> (*const T, usize),
    ) {
        let Columns { simd, op, width, .. } = *self;
        let terms: [_; N] = std::array::from_fn(term);
        let entry = &mut self.stack[self.top..][..self.vectors];
        self.top += self.vectors;
        for (node, column) in entry.iter_mut().zip(covering(width, S::LANES)) {
            let mut leaves = [simd.splat(T::ZERO); N];
            for (leaf, &(start, stride)) in leaves.iter_mut().zip(&terms) {
                let offset = if S::LANES == 1 { column * stride } else { column };
                // SAFETY: the vector ends within the strip.
                *leaf = unsafe { simd.load(start.add(offset)) };
            }
            *node = op.tree(simd, leaves);
        }
    }

    /// [`push`](Self::push) for one to four terms.
    ///
    /// # Safety
    /// The same.
    #[inline(always)]
    pub(super) unsafe fn push_few(
        &mut self,
        count: usize,
        term: impl Fn(usize) -> (*const T, usize),
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match count {
                1 => self.push::<1>(term),
                2 => self.push::<2>(term),
                3 => self.push::<3>(term),
                _ => self.push::<4>(term),
            }
        }
    }

    /// Replaces the top two entries by their parent, `count` times.
    #[inline(always)]
    pub(super) fn merge(&mut self, count: usize) {
        let Columns { simd, op, vectors, .. } = *self;
        for _ in 0..count {
            self.top -= vectors;
            let (lefts, rights) = self.stack[self.top - vectors..].split_at_mut(vectors);
            for (left, &right) in lefts.iter_mut().zip(&rights[..vectors]) {
                *left = op.pair(simd, *left, right);
            }
        }
    }

    /// Merges all entries, the latest first, and moves their root to `out`.
    ///
    /// # Safety
    /// A strip of elements `stride` apart must be writable there.
    #[inline(always)]
    pub(super) unsafe fn finish(&mut self, out: *mut T, stride: usize) {
        let Columns { simd, op, width, vectors, .. } = *self;
        while self.top > vectors {
            self.merge(1);
        }
        for (&node, column) in self.stack[..vectors].iter().zip(covering(width, S::LANES)) {
            // SAFETY: the vector ends within the strip.
            unsafe { simd.scatter(out.add(column * stride), stride, op.root(simd, node)) };
        }
        self.top = 0;
    }
}
