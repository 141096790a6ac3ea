//! How windows slide, as callers say it, and as the primitives take it.

use isoshard_kernels::Dims;
use isoshard_kernels::windows::Slide;

use crate::Error;
use crate::error::refuse;

/// No size that windows involve may be larger, so that arithmetic on them cannot overflow.
const LARGEST: usize = 1 << 56;

/// How the windows of a convolution or a pooling slide along its spatial dimensions.
///
/// By default there is no padding, a convolution moves one index at a time, and a pooling one window
/// at a time.
///
/// ```
/// # use isoshard_core::{Padding, Sliding};
/// let halving = Sliding::new().stride(2).padding(Padding::Same);
/// let uneven = Sliding::new().strides(&[2, 1]).padding(Padding::Widths(vec![(1, 0), (2, 2)]));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Sliding {
    /// These two have no value for the default, one for all dimensions, or one for each.
    strides: Dims,
    dilations: Dims,
    groups: Option<usize>,
    padding: Padding,
}

/// What windows reach beyond the ends of a dimension.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Padding {
    /// Nothing.
    #[default]
    Valid,
    /// Just enough for the size divided by the stride, rounded up. An odd place goes at the end.
    Same,
    /// So much at the start that window `w` ends at the index `w * stride`.
    Causal,
    /// So many places before and after each dimension. A single pair serves all.
    Widths(Vec<(usize, usize)>),
}

impl Sliding {
    /// The defaults.
    pub fn new() -> Self {
        Sliding::default()
    }

    /// Sets the distance from one window to the next, along all dimensions.
    pub fn stride(self, stride: usize) -> Self {
        self.strides(&[stride])
    }

    /// Sets it for each dimension.
    pub fn strides(self, strides: &[usize]) -> Self {
        Sliding { strides: strides.into(), ..self }
    }

    /// Sets the distance between neighbours within a window, along all dimensions.
    pub fn dilation(self, dilation: usize) -> Self {
        self.dilations(&[dilation])
    }

    /// Sets it for each dimension.
    pub fn dilations(self, dilations: &[usize]) -> Self {
        Sliding { dilations: dilations.into(), ..self }
    }

    /// Sets the padding.
    pub fn padding(self, padding: Padding) -> Self {
        Sliding { padding, ..self }
    }

    /// Has [`Array::conv`](crate::Array::conv) divide the channels into so many groups, each with its
    /// own kernels. In a `Tensor`, a group is an axis that both operands have.
    pub fn groups(self, groups: usize) -> Self {
        Sliding { groups: Some(groups), ..self }
    }

    /// The number of groups, and the rest.
    pub(super) fn without_groups(&self) -> (usize, Sliding) {
        (self.groups.unwrap_or(1), Sliding { groups: None, ..self.clone() })
    }

    /// The slides of windows of `taps` along dimensions of the sizes `lens`.
    pub(super) fn slides(
        &self,
        kind: Kind,
        lens: &[usize],
        taps: &[usize],
    ) -> Result<Vec<Slide>, Error> {
        if self.groups.is_some() {
            refuse!(Argument, "only the convolutions of arrays take a number of groups");
        }
        let count = lens.len();
        let slide = |dim: usize| {
            let (len, taps) = (lens[dim], taps[dim]);
            let stride = each("strides", &self.strides, dim, count)?;
            let stride = stride.unwrap_or(if kind == Kind::Pooling { taps } else { 1 });
            let dilation = each("dilations", &self.dilations, dim, count)?.unwrap_or(1);
            if [taps, stride, dilation].contains(&0) {
                refuse!(Argument, "windows, strides and dilations must be at least 1");
            }
            let span = (taps - 1).saturating_mul(dilation).saturating_add(1);
            let spread = if kind == Kind::Transposed { len.saturating_mul(stride) } else { len };
            let widths = match &self.padding {
                Padding::Widths(all) => each("paddings", all, dim, count)?.unwrap_or((0, 0)),
                _ => (0, 0),
            };
            if [span, stride, spread, widths.0, widths.1].iter().any(|&size| size > LARGEST) {
                refuse!(Argument, "the windows reach over more than 2^56 indices");
            }
            // What the windows of the convolution that is, or is transposed, would cover.
            let covered = (spread.div_ceil(stride).max(1) - 1) * stride + span;
            let (before, after) = match self.padding {
                Padding::Same => {
                    let both = covered.saturating_sub(spread);
                    (both / 2, both - both / 2)
                }
                Padding::Causal => (span - 1, 0),
                _ => widths,
            };
            if kind != Kind::Transposed {
                let windows = match (before + len + after).checked_sub(span) {
                    _ if len == 0 && matches!(self.padding, Padding::Same | Padding::Causal) => 0,
                    Some(room) => room / stride + 1,
                    None => refuse!(
                        Shape,
                        "a window spans {span} indices, but there are only {}",
                        before + len + after
                    ),
                };
                return Ok(Slide {
                    len,
                    windows,
                    taps,
                    offset: -before.cast_signed(),
                    stride,
                    dilation,
                });
            }
            // Windows move one index at a time over the operand with gaps in it, and see it backwards.
            let windows = match self.padding {
                Padding::Same | Padding::Causal => spread,
                _ if len == 0 => 0,
                _ if covered < before + after => {
                    refuse!(Shape, "the padding takes {} indices of {covered}", before + after)
                }
                _ => covered - before - after,
            };
            let offset = before.cast_signed() + 1 - span.cast_signed();
            Ok(Slide {
                len: (spread + 1).saturating_sub(stride),
                windows,
                taps,
                offset,
                stride: 1,
                dilation,
            })
        };
        (0..count).map(slide).collect()
    }
}

/// What the windows are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Convolution,
    Transposed,
    Pooling,
}

/// The value for dimension `dim` of `count`, unless it is the default.
fn each<T: Copy>(what: &str, values: &[T], dim: usize, count: usize) -> Result<Option<T>, Error> {
    if values.len() > 1 && values.len() != count {
        refuse!(Argument, "there are {} {what} for {count} dimensions", values.len());
    }
    Ok(values.get(dim).or(values.first()).copied())
}
