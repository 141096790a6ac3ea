//! NEON on 64-bit Arm, with two of its 128-bit registers to a vector.
//!
//! It has twice as many registers as AVX2, of half the width. In pairs they give every kernel the
//! shape that it has there: the register tile is 24 accumulators, which keeps four multipliers busy.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{Half, Simd};
use crate::Float;

/// Proof that the processor has NEON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Neon(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("neon").then_some(Neon(()))
    }
}

#[target_feature(enable = "neon")]
#[inline(never)]
fn with_features<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[inline(always)]
pub(super) fn prefetch_outer(line: *const u8) {
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        asm!("prfm pldl2keep, [{}]", in(reg) line, options(readonly, nostack, preserves_flags))
    }
}

/// Operations that are one instruction on each half of a vector.
macro_rules! halfwise {
    ($($name:ident($($parameter:ident),*) = $intrinsic:ident($($argument:ident),*);)*) => {$(
        #[inline(always)]
        fn $name(self, $($parameter: Self::Vector),*) -> Self::Vector {
            // SAFETY: `self` proves the feature.
            unsafe { [$intrinsic($($argument[0]),*), $intrinsic($($argument[1]),*)] }
        }
    )*};
}

/// The operations that differ between the element types in their names alone.
macro_rules! lanewise {
    ($T:ty: $splat:ident $add:ident $sub:ident $mul:ident $div:ident $fma:ident $fnma:ident $min:ident
        $max:ident $equal:ident $select:ident $load:ident $store:ident) => {
        type Narrow = Self;

        // `fmin` and `fmax` are IEEE 754-2019's as they stand.
        halfwise! {
            add(a, b) = $add(a, b);
            sub(a, b) = $sub(a, b);
            mul(a, b) = $mul(a, b);
            div(a, b) = $div(a, b);
            fma(a, b, c) = $fma(c, a, b);
            fnma(a, b, c) = $fnma(c, a, b);
            minimum(a, b) = $min(a, b);
            maximum(a, b) = $max(a, b);
        }

        #[inline(always)]
        fn narrow(self) -> Self {
            self
        }

        #[inline(always)]
        fn enter<R>(self, body: impl FnOnce() -> R) -> R {
            // SAFETY: `self` proves the feature.
            unsafe { with_features(body) }
        }

        #[inline(always)]
        fn splat(self, value: $T) -> Self::Vector {
            // SAFETY: `self` proves the feature.
            [unsafe { $splat(value) }; 2]
        }

        #[inline(always)]
        fn canonical(self, [low, high]: Self::Vector) -> Self::Vector {
            // SAFETY: `self` proves the feature.
            unsafe {
                let nan = $splat(<$T as Float>::NAN);
                [$select($equal(low, low), low, nan), $select($equal(high, high), high, nan)]
            }
        }

        #[inline(always)]
        fn root(self, a: Self::Vector) -> Self::Vector {
            let zero = Simd::<$T>::splat(self, 0.0);
            Simd::<$T>::canonical(self, Simd::<$T>::add(self, a, zero))
        }

        #[inline(always)]
        fn prefetch(self, address: *const $T) {
            // SAFETY: a prefetch never faults, and changes nothing that a program can see.
            unsafe {
                asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
            }
        }

        #[inline(always)]
        unsafe fn load(self, from: *const $T) -> Self::Vector {
            // SAFETY: `self` proves the feature, and the caller the memory.
            unsafe { [$load(from), $load(from.byte_add(16))] }
        }

        #[inline(always)]
        unsafe fn store(self, to: *mut $T, [low, high]: Self::Vector) {
            // SAFETY: `self` proves the feature, and the caller the memory.
            unsafe {
                $store(to, low);
                $store(to.byte_add(16), high);
            }
        }
    };
}

impl Simd<f32> for Neon {
    type Vector = [float32x4_t; 2];
    const LANES: usize = 8;

    lanewise!(f32: vdupq_n_f32 vaddq_f32 vsubq_f32 vmulq_f32 vdivq_f32 vfmaq_f32 vfmsq_f32 vminq_f32
        vmaxq_f32 vceqq_f32 vbslq_f32 vld1q_f32 vst1q_f32);

    #[inline(always)]
    unsafe fn load_columns(self, from: *const f32, stride: usize) -> [Self::Vector; 4] {
        // SAFETY: `self` proves the feature, and the caller the memory.
        unsafe {
            let words = self.load_words(from.cast(), stride * size_of::<f32>());
            words.map(|[low, high]| [vreinterpretq_f32_u32(low), vreinterpretq_f32_u32(high)])
        }
    }

    #[inline(always)]
    unsafe fn load_halves<const IS_BRAIN: bool>(self, from: *const Half<IS_BRAIN>) -> Self::Vector {
        // SAFETY: `self` proves the feature, and the caller the memory.
        self.widen::<IS_BRAIN>(unsafe { vld1q_u16(from.cast()) })
    }

    #[inline(always)]
    unsafe fn load_half_columns<const IS_BRAIN: bool>(
        self,
        from: *const Half<IS_BRAIN>,
        stride: usize,
    ) -> [Self::Vector; 8] {
        // Transposing them in pairs takes half the shuffles.
        // SAFETY: the caller's promise.
        let pairs = unsafe { self.load_words(from.cast(), stride * size_of::<u16>()) };
        let ([a, b], [c, d]) = (self.unzip::<IS_BRAIN>(pairs[0]), self.unzip::<IS_BRAIN>(pairs[1]));
        let ([e, f], [g, h]) = (self.unzip::<IS_BRAIN>(pairs[2]), self.unzip::<IS_BRAIN>(pairs[3]));
        [a, b, c, d, e, f, g, h]
    }
}

impl Neon {
    /// The first four columns of 32-bit words, of eight rows that start `stride` bytes apart.
    ///
    /// # Safety
    /// Those words must be readable. They need not be aligned.
    #[inline(always)]
    unsafe fn load_words(self, from: *const u8, stride: usize) -> [[uint32x4_t; 2]; 4] {
        // SAFETY: `self` proves the feature, and the caller the memory.
        let row =
            |index: usize| unsafe { vreinterpretq_u32_u8(vld1q_u8(from.add(index * stride))) };
        let upper = self.transpose([row(0), row(1), row(2), row(3)]);
        let lower = self.transpose([row(4), row(5), row(6), row(7)]);
        [[upper[0], lower[0]], [upper[1], lower[1]], [upper[2], lower[2]], [upper[3], lower[3]]]
    }

    #[inline(always)]
    fn transpose(self, [r0, r1, r2, r3]: [uint32x4_t; 4]) -> [uint32x4_t; 4] {
        // SAFETY: `self` proves the feature.
        unsafe {
            let (low02, high02) = (vzip1q_u32(r0, r2), vzip2q_u32(r0, r2));
            let (low13, high13) = (vzip1q_u32(r1, r3), vzip2q_u32(r1, r3));
            [
                vzip1q_u32(low02, low13),
                vzip2q_u32(low02, low13),
                vzip1q_u32(high02, high13),
                vzip2q_u32(high02, high13),
            ]
        }
    }

    /// The values of the first and of the second 16-bit float in each word.
    #[inline(always)]
    fn unzip<const IS_BRAIN: bool>(self, [low, high]: [uint32x4_t; 2]) -> [[float32x4_t; 2]; 2] {
        // SAFETY: `self` proves the feature.
        unsafe {
            let (low, high) = (vreinterpretq_u16_u32(low), vreinterpretq_u16_u32(high));
            let (first, second) = (vuzp1q_u16(low, high), vuzp2q_u16(low, high));
            [self.widen::<IS_BRAIN>(first), self.widen::<IS_BRAIN>(second)]
        }
    }

    /// The values of eight 16-bit floats.
    #[inline(always)]
    fn widen<const IS_BRAIN: bool>(self, halves: uint16x8_t) -> [float32x4_t; 2] {
        // SAFETY: `self` proves the feature, which includes these conversions.
        unsafe {
            if IS_BRAIN {
                let low = vshll_n_u16::<16>(vget_low_u16(halves));
                [vreinterpretq_f32_u32(low), vreinterpretq_f32_u32(vshll_high_n_u16::<16>(halves))]
            } else {
                let halves = vreinterpretq_f16_u16(halves);
                [vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)]
            }
        }
    }
}

impl Simd<f64> for Neon {
    type Vector = [float64x2_t; 2];
    const LANES: usize = 4;

    lanewise!(f64: vdupq_n_f64 vaddq_f64 vsubq_f64 vmulq_f64 vdivq_f64 vfmaq_f64 vfmsq_f64 vminq_f64
        vmaxq_f64 vceqq_f64 vbslq_f64 vld1q_f64 vst1q_f64);

    #[inline(always)]
    unsafe fn load_columns(self, from: *const f64, stride: usize) -> [Self::Vector; 4] {
        // SAFETY: `self` proves the feature, and the caller the memory.
        unsafe {
            let row = |index: usize| Simd::<f64>::load(self, from.add(index * stride));
            let (r0, r1, r2, r3) = (row(0), row(1), row(2), row(3));
            [
                [vzip1q_f64(r0[0], r1[0]), vzip1q_f64(r2[0], r3[0])],
                [vzip2q_f64(r0[0], r1[0]), vzip2q_f64(r2[0], r3[0])],
                [vzip1q_f64(r0[1], r1[1]), vzip1q_f64(r2[1], r3[1])],
                [vzip2q_f64(r0[1], r1[1]), vzip2q_f64(r2[1], r3[1])],
            ]
        }
    }
}
