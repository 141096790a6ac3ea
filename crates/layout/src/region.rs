//! Boxes of indices.

use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

/// A box in an array: one half-open range for each dimension. It prints as `[0:4, 2:6]`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Region(SmallVec<[Range<usize>; 4]>);

impl Region {
    /// All of an array of the given shape.
    pub fn whole(shape: &[usize]) -> Self {
        shape.iter().map(|&len| 0..len).collect()
    }

    /// The range of each dimension.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.0
    }

    /// The length of each range.
    pub fn shape(&self) -> impl ExactSizeIterator<Item = usize> {
        self.0.iter().map(Range::len)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().fold(1, usize::saturating_mul)
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.0.iter().any(Range::is_empty)
    }

    /// The elements in both boxes, if there are any.
    pub fn intersection(&self, other: &Region) -> Option<Region> {
        let common = |(a, b): (&Range<usize>, &Range<usize>)| {
            Some(a.start.max(b.start)..a.end.min(b.end)).filter(|range| !range.is_empty())
        };
        self.0.iter().zip(&other.0).map(common).collect()
    }

    /// Whether the boxes share an element.
    pub fn overlaps(&self, other: &Region) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a.start.max(b.start) < a.end.min(b.end))
    }

    /// Whether each range of `other` lies within this box's.
    pub fn contains(&self, other: &Region) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a.start <= b.start && b.end <= a.end)
    }

    /// The same box, counted from the first corner of `outer`, which must contain it.
    #[must_use]
    pub fn within(&self, outer: &Region) -> Region {
        assert!(outer.contains(self), "{self} is not within {outer}");
        self.0.iter().zip(&outer.0).map(|(a, b)| a.start - b.start..a.end - b.start).collect()
    }

    /// Where the box lies once the dimensions `dims` of an array of the given shape are reversed.
    #[must_use]
    #[doc(hidden)]
    pub fn mirrored(&self, dims: &[usize], shape: &[usize]) -> Region {
        let mut region = self.clone();
        for &dim in dims {
            region.0[dim] = shape[dim] - self.0[dim].end..shape[dim] - self.0[dim].start;
        }
        region
    }

    /// The same box with another range for `dim`.
    #[must_use]
    #[doc(hidden)]
    pub fn with(&self, dim: usize, range: Range<usize>) -> Region {
        let mut region = self.clone();
        region.0[dim] = range;
        region
    }
}

impl FromIterator<Range<usize>> for Region {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        Region(ranges.into_iter().collect())
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges: Vec<_> = self.0.iter().map(|r| format!("{}:{}", r.start, r.end)).collect();
        f.pad(&format!("[{}]", ranges.join(", ")))
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
