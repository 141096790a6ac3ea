//! The types that a kernel can read as its float: that float itself, and the two of 16 bits.

use super::Simd;
use crate::Float;

/// The bits of a `bf16` if it `IS_BRAIN`, and otherwise of an `f16`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Half<const IS_BRAIN: bool>(pub(crate) u16);

pub(crate) type Bf16 = Half<true>;
pub(crate) type F16 = Half<false>;

impl<const IS_BRAIN: bool> Half<IS_BRAIN> {
    /// Its exact value. A NaN keeps its payload.
    #[inline(always)]
    pub(crate) fn value(self) -> f32 {
        if IS_BRAIN {
            return f32::from_bits(u32::from(self.0) << 16);
        }
        let (sign, magnitude) = (u32::from(self.0 & 0x8000), u32::from(self.0 & 0x7fff));
        let widened = match magnitude {
            ..0x0400 => (magnitude.cast_signed() as f32 * (1.0 / (1 << 24) as f32)).to_bits(),
            0x0400..0x7c00 => (magnitude << 13) + F16::REBIAS,
            _ => magnitude << 13 | f32::INFINITY.to_bits(),
        };
        f32::from_bits(sign << 16 | widened)
    }
}

impl F16 {
    /// What the exponent field of `f32` holds beyond that of `f16`, in its place.
    pub(crate) const REBIAS: u32 = (127 - 15) << 23;
}

/// What memory may hold in place of a `T`. Widening it is exact.
pub trait Stored<T: Float>: Copy {
    /// How many vectors [`load_columns`](Stored::load_columns) gives.
    const COLUMNS: usize;

    /// Its value.
    fn widen(self) -> T;

    /// # Safety
    /// As for [`Simd::load`].
    unsafe fn load<S: Simd<T>>(simd: S, from: *const Self) -> S::Vector;

    /// The first [`COLUMNS`](Stored::COLUMNS) columns of a matrix, in the first places.
    ///
    /// # Safety
    /// As for [`Simd::load_columns`].
    unsafe fn load_columns<S: Simd<T>>(simd: S, from: *const Self, stride: usize)
    -> [S::Vector; 8];

    /// Copies `len` adjacent elements.
    ///
    /// # Safety
    /// They must be readable, and as many at `to` writable and apart from them.
    #[inline(always)]
    unsafe fn copy<S: Simd<T>>(simd: S, from: *const Self, to: *mut T, len: usize) {
        let whole = len / S::LANES * S::LANES;
        // SAFETY: the caller's promise.
        unsafe {
            for index in (0..whole).step_by(S::LANES) {
                simd.store(to.add(index), Self::load(simd, from.add(index)));
            }
            for index in whole..len {
                *to.add(index) = (*from.add(index)).widen();
            }
        }
    }
}

impl<T: Float> Stored<T> for T {
    const COLUMNS: usize = 4;

    #[inline(always)]
    fn widen(self) -> T {
        self
    }

    #[inline(always)]
    unsafe fn load<S: Simd<T>>(simd: S, from: *const T) -> S::Vector {
        // SAFETY: the caller's promise.
        unsafe { simd.load(from) }
    }

    #[inline(always)]
    unsafe fn load_columns<S: Simd<T>>(simd: S, from: *const T, stride: usize) -> [S::Vector; 8] {
        // SAFETY: the caller's promise.
        let [a, b, c, d] = unsafe { simd.load_columns(from, stride) };
        [a, b, c, d, a, b, c, d]
    }

    #[inline(always)]
    unsafe fn copy<S: Simd<T>>(_: S, from: *const T, to: *mut T, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { from.copy_to_nonoverlapping(to, len) }
    }
}

impl<T: Float, const IS_BRAIN: bool> Stored<T> for Half<IS_BRAIN> {
    const COLUMNS: usize = 8;

    #[inline(always)]
    fn widen(self) -> T {
        self.value().into()
    }

    #[inline(always)]
    unsafe fn load<S: Simd<T>>(simd: S, from: *const Self) -> S::Vector {
        // SAFETY: the caller's promise.
        unsafe { simd.load_halves(from) }
    }

    #[inline(always)]
    unsafe fn load_columns<S: Simd<T>>(
        simd: S,
        from: *const Self,
        stride: usize,
    ) -> [S::Vector; 8] {
        // SAFETY: the caller's promise.
        unsafe { simd.load_half_columns(from, stride) }
    }
}
