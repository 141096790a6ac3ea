//! The arithmetic of strides, which views of any memory share.

use smallvec::{SmallVec, smallvec};

/// One number for each axis.
pub type Dims = SmallVec<[usize; 6]>;

/// The strides of a row-major array of the given shape.
#[inline]
pub fn row_major(shape: &[usize]) -> Dims {
    let (mut strides, mut len) = (Dims::from_slice(shape), 1_usize);
    for stride in strides.iter_mut().rev() {
        (*stride, len) = (len, len.saturating_mul(*stride));
    }
    strides
}

/// The strides for [`View::spread`](crate::View::spread), given the view's shape and strides.
#[inline]
pub fn spread(
    (lens, strides): (&[usize], &[usize]),
    axes: &[Option<usize>],
    shape: &[usize],
) -> Dims {
    assert_eq!(axes.len(), lens.len());
    let mut spread: Dims = smallvec![0; shape.len()];
    for ((axis, &len), stride) in axes.iter().zip(lens).zip(strides) {
        assert_eq!(axis.map_or(1, |axis| shape[axis]), len, "lengths differ");
        if let Some(axis) = *axis {
            spread[axis] = spread[axis].wrapping_add(*stride);
        }
    }
    spread
}

/// The strides for [`View::unflatten`](crate::View::unflatten), given the view's shape and strides.
pub fn unflatten((lens, strides): (&[usize], &[usize]), shape: &[usize]) -> Dims {
    let mut whole = lens.iter().zip(strides).filter(|(len, _)| **len != 1);
    let (mut strides, mut rest, mut stride) = (Dims::new(), 1, 0_usize);
    for &len in shape {
        if rest == 1 && len != 1 {
            (rest, stride) = whole.next().map_or((1, 0), |(len, stride)| (*len, *stride));
        }
        assert!(rest > 0 && rest.is_multiple_of(len), "the axes do not divide");
        rest /= len;
        strides.push(stride.wrapping_mul(rest));
    }
    assert!(rest == 1 && whole.next().is_none(), "the sizes differ");
    strides
}
