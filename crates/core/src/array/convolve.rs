//! Convolution and pooling: patches, and then a product or a reduction.

use isoshard_kernels::Dims;
use isoshard_kernels::windows::Slide;

use super::reduce::inverse;
use super::sliding::Kind;
use super::{Array, Domain, Sliding, size_mismatch};
use crate::array_type::common_mesh;
use crate::dtype::{Literal, wide};
use crate::error::{or_panic, refuse};
use crate::primitive::operation::{Fold, Form};
use crate::primitive::windows::Windows;
use crate::transform::recompute;
use crate::{DType, Error};

impl Array {
    /// Slides `kernel` over this array and sums the products in each window, without reversing it, as
    /// neural networks do.
    ///
    /// The array is `[batch..., channel, spatial...]`, and the kernel `[output, channel, window...]`;
    /// the rank of the kernel tells the number of spatial dimensions. With
    /// [groups](Sliding::groups), it has the channels of one. The result is
    /// `[batch..., output, spatial...]`.
    ///
    /// Each element is one `dot` over the channels and the window, flattened in that order. Along a
    /// split spatial dimension, devices exchange only halos.
    ///
    /// ```
    /// # use isoshard_core::{Array, Padding, Sliding};
    /// let x = Array::from_slice(&[1, 4], &[1.0_f32, 2.0, 4.0, 8.0], None)?;
    /// let difference = Array::from_slice(&[1, 1, 2], &[-1.0_f32, 1.0], None)?;
    /// let causal = Sliding::new().padding(Padding::Causal);
    /// assert_eq!(x.conv(&difference, &causal).to_vec::<f32>()?, [1.0, 1.0, 2.0, 4.0]);
    /// assert_eq!(x.max_pool(&[2], &Sliding::new()).to_vec::<f32>()?, [2.0, 8.0]);
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the shapes, the element types, the meshes or `sliding` do not fit.
    #[track_caller]
    pub fn conv(&self, kernel: &Array, sliding: &Sliding) -> Array {
        let result = self.conv_in_groups(kernel, sliding, false);
        or_panic(result.map_err(|error| error.about(format_args!("conv of {self} with {kernel}"))))
    }

    /// The transpose of the [`conv`](Array::conv) with this `sliding`: each element adds its multiple of
    /// the kernel to a window of the result, and padding is cut off.
    ///
    /// The kernel is `[output, channel, window...]` here too, where `channel` is that of this array. A
    /// spatial size `n` becomes `(n - 1) * stride` plus the span of a window, less the padding; with
    /// `Same` or `Causal` padding, it becomes `n * stride`.
    ///
    /// # Panics
    /// As [`Array::conv`].
    #[track_caller]
    pub fn conv_transpose(&self, kernel: &Array, sliding: &Sliding) -> Array {
        let result = self.conv_in_groups(kernel, sliding, true);
        or_panic(
            result.map_err(|e| e.about(format_args!("conv_transpose of {self} with {kernel}"))),
        )
    }

    /// The [`max`](Array::max) of each window of the given sizes along the last dimensions. Padding is
    /// less than any element.
    ///
    /// # Panics
    /// If `window` or `sliding` does not fit.
    #[track_caller]
    pub fn max_pool(&self, window: &[usize], sliding: &Sliding) -> Array {
        let result = self.pool_last(window, sliding, true);
        or_panic(result.map_err(|error| error.about(format_args!("max_pool of {self}"))))
    }

    /// The [`mean`](Array::mean) of each window, flattened. Padding counts as zeros.
    ///
    /// # Panics
    /// If the elements are not floats, and as [`Array::max_pool`].
    #[track_caller]
    pub fn avg_pool(&self, window: &[usize], sliding: &Sliding) -> Array {
        let result = self.pool_last(window, sliding, false);
        or_panic(result.map_err(|error| error.about(format_args!("avg_pool of {self}"))))
    }

    fn conv_in_groups(
        &self,
        kernel: &Array,
        sliding: &Sliding,
        is_transposed: bool,
    ) -> Result<Array, Error> {
        let (groups, sliding) = sliding.without_groups();
        let &[outputs, channels, _, ..] = kernel.shape() else {
            refuse!(Shape, "a kernel needs outputs, channels and a window");
        };
        let spatial = kernel.rank() - 2;
        let Some(batch) = self.rank().checked_sub(spatial + 1) else {
            refuse!(Shape, "the array needs channels and {spatial} spatial dimensions");
        };
        let order: Dims = (0..spatial).collect();
        let roles = Roles { groups: 0, channels: 1, order: &order, is_transposed };
        if groups == 1 && self.shape()[batch] != channels {
            return Err(size_mismatch((self, batch), (kernel, 1)));
        } else if groups == 1 {
            return convolve(self, kernel, roles, &sliding);
        } else if groups == 0
            || !outputs.is_multiple_of(groups)
            || channels.checked_mul(groups) != Some(self.shape()[batch])
        {
            refuse!(Shape, "the channels and the outputs do not divide into {groups} such groups");
        }
        let x = self.unflatten(batch, &[groups, channels]);
        let kernel = kernel.unflatten(0, &[groups, outputs / groups]);
        Ok(convolve(&x, &kernel, Roles { groups: 1, ..roles }, &sliding)?.flatten(batch, batch + 1))
    }

    fn pool_last(&self, window: &[usize], sliding: &Sliding, is_max: bool) -> Result<Array, Error> {
        let Some(first) = self.rank().checked_sub(window.len()) else {
            refuse!(Shape, "the window {window:?} has more dimensions");
        };
        pool(self, &(first..self.rank()).collect::<Dims>(), window, sliding, is_max)
    }

    /// The patches, with the taps and so many dimensions of `channels` before them flattened into one.
    fn patches(&self, slides: &[Slide], channels: usize, padding: Literal) -> Result<Array, Error> {
        let lead = self.rank() - slides.len();
        let is_idle = |s: &Slide| (s.taps, s.stride, s.offset, s.windows) == (1, 1, 0, s.len);
        let patches = match slides.iter().all(is_idle) {
            true => slides.iter().fold(self.clone(), |x, _| x.expand_dims(lead)),
            false => Array::apply(Windows::Unfold(slides.into(), padding), &[self])?,
        };
        Ok(patches.flatten(lead - channels, lead + slides.len() - 1))
    }
}

/// The dimensions of an array `[batch..., groups..., channels..., spatial...]` and of its kernel
/// `[groups..., outputs..., channels..., window...]`.
#[derive(Clone, Copy, Debug)]
pub struct Roles<'a> {
    /// How many are groups.
    pub groups: usize,
    /// How many are channels.
    pub channels: usize,
    /// For each spatial one, its place in the lists of a [`Sliding`].
    pub order: &'a [usize],
    /// Whether the convolution is transposed.
    pub is_transposed: bool,
}

/// The convolution `[batch..., groups..., outputs..., spatial...]` of operands whose groups and channels
/// fit.
///
/// # Errors
/// If anything else does not fit.
pub fn convolve(
    x: &Array,
    kernel: &Array,
    roles: Roles,
    sliding: &Sliding,
) -> Result<Array, Error> {
    let Roles { groups, channels, order, is_transposed } = roles;
    let dtype = Domain::Numbers.common_type("the operands", [x, kernel])?;
    common_mesh("the operands", &[x.of().clone(), kernel.of().clone()])?;
    let (lead, window) = (x.rank() - order.len(), kernel.rank() - order.len());
    let (lens, kind) =
        (&x.shape()[lead..], if is_transposed { Kind::Transposed } else { Kind::Convolution });
    let slides = slides(sliding, kind, order, lens, &kernel.shape()[window..])?;

    let (batch, outputs) = (lead - channels - groups, window - channels - groups);
    let (first_output, rank) = (batch + groups, batch + groups + outputs + order.len());
    let left: Dims = (0..first_output).chain([rank]).chain(first_output + outputs..rank).collect();
    let right: Dims = (batch..first_output + outputs).chain([rank]).collect();
    let product = |x: &Array, kernel: &Array| {
        let (mut x, mut kernel) = (x.convert(wide(dtype)), kernel.convert(wide(dtype)));
        if is_transposed {
            let gap =
                |(slide, &len): (&Slide, &usize)| (0, 0, (slide.len - len) / (len.max(2) - 1));
            let gaps: Vec<_> = std::iter::repeat_n((0, 0, 0), lead)
                .chain(slides.iter().zip(lens).map(gap))
                .collect();
            if gaps.iter().any(|gap| gap.2 > 0) {
                x = x.padded(&gaps, Literal::ZERO)?;
            }
            kernel = kernel.flip(&(window..kernel.rank()).collect::<Dims>()[..]);
        }
        let patches = x.patches(&slides, channels, Literal::ZERO)?;
        let operands =
            [(&patches, &left[..]), (&kernel.flatten(window - channels, -1), &right[..])];
        Ok(Array::indexed("conv", Form::Fold(Fold::Dot), &operands, rank, wide(dtype))?
            .convert(dtype))
    };
    without_keeping_patches([x, kernel], |[x, kernel]| product(x, kernel))
}

/// The largest element, or else the mean, of each `window` along `dims`.
///
/// # Errors
/// If the element type or `sliding` does not fit.
pub fn pool(
    x: &Array,
    dims: &[usize],
    window: &[usize],
    sliding: &Sliding,
    is_max: bool,
) -> Result<Array, Error> {
    let dtype = if is_max { x.dtype() } else { Domain::Floats.common_type("the operand", [x])? };
    // Whatever order the caller lists them in, taps follow the order of the array's dimensions.
    let mut order: Dims = (0..dims.len()).collect();
    order.sort_by_key(|&place| dims[place]);
    let mut last: Dims = (0..x.rank()).collect();
    last.sort_by_key(|dim| dims.contains(dim));
    let lens: Dims = order.iter().map(|&place| x.shape()[dims[place]]).collect();
    let taps: Dims = order.iter().map(|&place| window[place]).collect();
    let slides = slides(sliding, Kind::Pooling, &order, &lens, &taps)?;

    let padding = if is_max { least(wide(dtype)) } else { Literal::ZERO };
    let transposed =
        |x: Array, order: &[usize]| if last.is_sorted() { x } else { x.transpose(order) };
    without_keeping_patches([x], |[x]| {
        let patches = transposed(x.convert(wide(dtype)), &last).patches(&slides, 0, padding)?;
        let taps = x.rank() - dims.len();
        let pooled = if is_max { patches.max(taps) } else { patches.mean(taps) };
        Ok(transposed(pooled.convert(dtype), &inverse(&last)))
    })
}

/// The slides along dimensions that have the given `order` in the lists of `sliding`.
fn slides(
    sliding: &Sliding,
    kind: Kind,
    order: &[usize],
    lens: &[usize],
    taps: &[usize],
) -> Result<Vec<Slide>, Error> {
    if order.is_empty() {
        refuse!(Shape, "there is no dimension to slide along");
    }
    let listed = |sizes: &[usize]| inverse(order).iter().map(|&dim| sizes[dim]).collect::<Dims>();
    let slides = sliding.slides(kind, &listed(lens), &listed(taps))?;
    Ok(order.iter().map(|&place| slides[place]).collect())
}

/// `body` as one operation. Patches are many times their array, so a backward pass makes them again.
fn without_keeping_patches<const N: usize>(
    operands: [&Array; N],
    body: impl FnOnce([&Array; N]) -> Result<Array, Error>,
) -> Result<Array, Error> {
    Array::try_composed(operands, |operands| {
        let mut refusal = Ok(());
        let mut results = recompute(&operands.map(Array::clone), |x: Vec<Array>| {
            let result = body(std::array::from_fn(|number| &x[number]));
            result.map_err(|error| refusal = Err(error)).into_iter().collect()
        });
        refusal.map(|()| results.remove(0))
    })
}

/// The least value of the type.
fn least(dtype: DType) -> Literal {
    match dtype {
        _ if dtype.is_float() => Literal::nearest(f64::NEG_INFINITY, dtype),
        _ if dtype.is_signed() => Literal::wrapping(1 << (8 * dtype.size() - 1), dtype),
        _ => Literal::ZERO,
    }
}
