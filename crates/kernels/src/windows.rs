//! Sliding windows: laying them side by side, and adding them back up.
//!
//! An array `[..., index...]` has the *patches* `[..., tap..., window...]`: for each of its last
//! dimensions, one that numbers the places within a window, and one that numbers the windows.

use std::ops::Range;

use bytemuck::Pod;
use smallvec::SmallVec;

use crate::loops::{Axis, Loops};
use crate::{Dims, Float, Isa, View, ViewMut, copy, fill, for_each_index};

/// Windows along one dimension. A tap is at the index `offset + window * stride + tap * dilation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    /// The size of the dimension. Taps outside it are padding.
    pub len: usize,
    /// The number of windows.
    pub windows: usize,
    /// The number of taps in each.
    pub taps: usize,
    /// The index of the first tap of the first window.
    pub offset: isize,
    /// The distance from one window to the next.
    pub stride: usize,
    /// The distance from one tap to the next.
    pub dilation: usize,
}

impl Slide {
    fn index(&self, window: usize, tap: usize) -> isize {
        self.offset + (window * self.stride + tap * self.dilation).cast_signed()
    }

    /// The indices from the first that `taps` of `windows` are at, to the last. Neither may be empty.
    pub fn indices(&self, taps: &Range<usize>, windows: &Range<usize>) -> Range<usize> {
        let inside = |index: isize| index.max(0).cast_unsigned().min(self.len);
        inside(self.index(windows.start, taps.start))
            ..inside(self.index(windows.end - 1, taps.end - 1) + 1)
    }

    /// The windows that reach into `indices` between the first of `taps` and the last.
    pub fn windows(&self, taps: &Range<usize>, indices: &Range<usize>) -> Range<usize> {
        let first_from = |index: usize, tap: usize| {
            let distance = (index.cast_signed() - self.index(0, tap)).max(0).cast_unsigned();
            distance.div_ceil(self.stride).min(self.windows)
        };
        first_from(indices.start, taps.end - 1)..first_from(indices.end, taps.start)
    }
}

/// A view of a box of a larger array, and the box's first corner there.
pub type Block<V> = (Dims, V);

/// Fills a block of patches from blocks of the array, which hold all that it needs, and `padding`.
pub fn unfold<T: Pod>(
    isa: Isa,
    slides: &[Slide],
    (from, padding): (&[Block<View<T>>], T),
    (corner, mut to): Block<ViewMut<T>>,
) {
    let patches = ranges(&corner, to.shape());
    let lead = patches.len() - 2 * slides.len();
    for_each_tap(&patches[lead..][..slides.len()], |taps| {
        let mut to = (taps.iter().zip(&corner[lead..]))
            .fold(to.reborrow(), |to, (tap, first)| to.at(lead, tap - first));
        for (dim, (slide, &tap)) in (lead..).zip(slides.iter().zip(taps)) {
            let own = &patches[dim + slides.len()];
            let inside = slide.windows(&(tap..tap + 1), &(0..slide.len));
            let place = |window: usize| window.clamp(own.start, own.end) - own.start;
            for outside in [0..place(inside.start), place(inside.end)..own.len()] {
                fill(padding, to.reborrow().narrow(dim, outside));
            }
        }
        for (corner, from) in from {
            let Some(meeting) = meet(slides, taps, &patches, &ranges(corner, from.shape())) else {
                continue;
            };
            let (mut from, mut to) = (from.clone(), to.reborrow());
            for (dim, Meeting { windows, indices, step }) in meeting.into_iter().enumerate() {
                (from, to) =
                    (from.narrow(dim, indices).step_by(dim, step), to.narrow(dim, windows));
            }
            copy(isa, &from, to);
        }
    });
}

/// Adds `taps` of blocks of patches to the elements of `to` that they are at, one tap after another in
/// row-major order.
pub fn overlap<T: Float>(
    isa: Isa,
    slides: &[Slide],
    (from, taps): (&[Block<View<T>>], &[Range<usize>]),
    (corner, mut to): Block<ViewMut<T>>,
) {
    let array = ranges(&corner, to.shape());
    let lead = array.len() - slides.len();
    for_each_tap(taps, |taps| {
        for (corner, from) in from {
            let Some(meeting) = meet(slides, taps, &ranges(corner, from.shape()), &array) else {
                continue;
            };
            let mut from = (taps.iter().zip(&corner[lead..]))
                .fold(from.clone(), |from, (tap, first)| from.at(lead, tap - first));
            let mut to = to.reborrow();
            for (dim, Meeting { windows, indices, step }) in meeting.into_iter().enumerate() {
                (from, to) =
                    (from.narrow(dim, windows), to.narrow(dim, indices).step_by(dim, step));
            }
            add(isa, &from, to);
        }
    });
}

type Ranges = SmallVec<[Range<usize>; 8]>;

fn ranges(corner: &[usize], shape: &[usize]) -> Ranges {
    corner.iter().zip(shape).map(|(&first, len)| first..first + len).collect()
}

fn for_each_tap(taps: &[Range<usize>], mut visit: impl FnMut(&[usize])) {
    for_each_index(&taps.iter().map(Range::len).collect::<Dims>(), |offsets| {
        visit(
            &offsets.iter().zip(taps).map(|(offset, taps)| taps.start + offset).collect::<Dims>(),
        );
    });
}

/// Along one dimension, `windows` of a block of patches are at every `step`th of `indices` of a block
/// of the array. Both count from their block's corner.
struct Meeting {
    windows: Range<usize>,
    indices: Range<usize>,
    step: usize,
}

/// Where one tap of the box `patches` meets the box `array`, if it does.
fn meet(
    slides: &[Slide],
    taps: &[usize],
    patches: &[Range<usize>],
    array: &[Range<usize>],
) -> Option<SmallVec<[Meeting; 6]>> {
    let lead = array.len() - slides.len();
    let common = |a: &Range<usize>, b: &Range<usize>| {
        Some(a.start.max(b.start)..a.end.min(b.end)).filter(|range| !range.is_empty())
    };
    let within =
        |range: Range<usize>, all: &Range<usize>| range.start - all.start..range.end - all.start;
    let meeting = |(dim, held): (usize, &Range<usize>)| {
        let (own, windows, indices, step) = if dim < lead {
            let both = common(&patches[dim], held)?;
            (&patches[dim], both.clone(), both, 1)
        } else {
            let (slide, tap, own) =
                (&slides[dim - lead], taps[dim - lead], &patches[dim + slides.len()]);
            let tap = common(&(tap..tap + 1), &patches[dim])?;
            let windows = common(own, &slide.windows(&tap, held))?;
            (own, windows.clone(), slide.indices(&tap, &windows), slide.stride)
        };
        Some(Meeting { windows: within(windows, own), indices: within(indices, held), step })
    };
    array.iter().enumerate().map(meeting).collect()
}

/// `to += from`.
fn add<T: Float>(isa: Isa, from: &View<T>, mut to: ViewMut<T>) {
    assert_eq!(from.shape(), to.shape(), "the shapes differ");
    let Some(loops) = Loops::new(to.shape(), [to.strides(), from.strides()]) else { return };
    let (from, to) = (from.pointer(), to.pointer());
    loops.for_each_row(
        isa,
        #[inline(always)]
        // SAFETY: the row lies in both views, and `to` is exclusive.
        move |[target, source], Axis { len, strides }| unsafe {
            let (from, to) = (from.add(source), to.add(target));
            if strides == [1, 1] {
                let terms = std::slice::from_raw_parts(from, len);
                for (sum, &term) in std::slice::from_raw_parts_mut(to, len).iter_mut().zip(terms) {
                    *sum = *sum + term;
                }
            } else {
                for index in 0..len {
                    let sum = to.add(index * strides[0]);
                    *sum = *sum + *from.add(index * strides[1]);
                }
            }
        },
    );
}
