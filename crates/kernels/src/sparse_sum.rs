//! The tree's sum of an axis on which all but some terms are zero.

use crate::Float;

/// Room to work out such sums, one after another.
///
/// Adding a zero changes nothing, so only the nodes at which two terms' paths part are worked out. The
/// higher such a node is, the greater is the exclusive or of those terms' indices.
///
/// ```
/// # use isoshard_kernels::SparseSum;
/// let mut sums = SparseSum::default();
/// assert_eq!(sums.of([(0, 1.0_f32), (1, 1e8), (2, -1e8)]), 0.0);
/// assert_eq!(sums.of([(0, 1.0), (2, 1e8), (3, -1e8)]), 1.0);
/// assert_eq!(sums.of([]), 0.0);
/// ```
#[derive(Debug)]
pub struct SparseSum<T> {
    /// The left children that wait for their right ones, with the height of each parent.
    waiting: [(u64, T); 65],
}

impl<T: Float> Default for SparseSum<T> {
    fn default() -> Self {
        SparseSum { waiting: [(u64::MAX, T::ZERO); 65] }
    }
}

impl<T: Float> SparseSum<T> {
    /// The sum of `terms`, each with its index. The indices must ascend.
    #[inline]
    pub fn of(&mut self, terms: impl IntoIterator<Item = (u64, T)>) -> T {
        let (waiting, mut terms) = (&mut self.waiting, terms.into_iter());
        let (mut top, (mut last, mut sum)) = (0, terms.next().unwrap_or((0, T::ZERO)));
        for (index, term) in terms {
            while waiting[top].0 < last ^ index {
                (sum, top) = (waiting[top].1 + sum, top - 1);
            }
            top += 1;
            (waiting[top], sum, last) = ((last ^ index, sum), term, index);
        }
        waiting[1..=top].iter().rfold(sum, |sum, &(_, left)| left + sum).root()
    }
}
