//! 256-bit vectors on x86-64.

use std::arch::x86_64::*;

use super::Simd;
use crate::Float;

/// Proof that the processor has AVX2 and FMA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Avx2(()))
    }
}

#[target_feature(enable = "avx2,fma")]
#[inline(never)]
fn with_features<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The operations that differ between the element types in their names alone.
macro_rules! lanewise {
    ($T:ty: $splat:ident $add:ident $sub:ident $mul:ident $div:ident $fma:ident $fnma:ident $min:ident
        $max:ident $and:ident $or:ident $compare:ident $blend:ident $load:ident $store:ident) => {
        type Narrow = Self;

        #[inline(always)]
        fn narrow(self) -> Self {
            self
        }

        #[inline(always)]
        fn enter<R>(self, body: impl FnOnce() -> R) -> R {
            // SAFETY: `self` proves the features.
            unsafe { with_features(body) }
        }

        #[inline(always)]
        fn splat(self, value: $T) -> Self::Vector {
            // SAFETY: `self` proves the features.
            unsafe { $splat(value) }
        }

        #[inline(always)]
        fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
            // SAFETY: `self` proves the features.
            unsafe { $add(a, b) }
        }

        #[inline(always)]
        fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
            // SAFETY: `self` proves the features.
            unsafe { $sub(a, b) }
        }

        #[inline(always)]
        fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
            // SAFETY: `self` proves the features.
            unsafe { $mul(a, b) }
        }

        #[inline(always)]
        fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
            // SAFETY: `self` proves the features.
            unsafe { $div(a, b) }
        }

        #[inline(always)]
        fn fma(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
            // SAFETY: `self` proves the features.
            unsafe { $fma(a, b, c) }
        }

        #[inline(always)]
        fn fnma(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
            // SAFETY: `self` proves the features.
            unsafe { $fnma(a, b, c) }
        }

        #[inline(always)]
        fn minimum(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
            // For zeros and NaNs the instruction returns its second operand, so ask both ways.
            // SAFETY: `self` proves the features.
            unsafe { $or($min(a, b), $min(b, a)) }
        }

        #[inline(always)]
        fn maximum(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
            // The `and` prefers +0 but can lose a NaN. The comparison's mask is one.
            // SAFETY: `self` proves the features.
            unsafe { $or($and($max(a, b), $max(b, a)), $compare::<_CMP_UNORD_Q>(a, b)) }
        }

        #[inline(always)]
        fn canonical(self, a: Self::Vector) -> Self::Vector {
            // SAFETY: `self` proves the features.
            unsafe { $blend(a, $splat(<$T as Float>::NAN), $compare::<_CMP_UNORD_Q>(a, a)) }
        }

        #[inline(always)]
        fn root(self, a: Self::Vector) -> Self::Vector {
            // SAFETY: `self` proves the features.
            Simd::<$T>::canonical(self, unsafe { $add(a, $splat(0.0)) })
        }

        #[inline(always)]
        fn prefetch(self, address: *const $T) {
            // SAFETY: a prefetch never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }

        #[inline(always)]
        unsafe fn load(self, from: *const $T) -> Self::Vector {
            // SAFETY: `self` proves the features, and the caller the memory.
            unsafe { $load(from) }
        }

        #[inline(always)]
        unsafe fn store(self, to: *mut $T, vector: Self::Vector) {
            // SAFETY: `self` proves the features, and the caller the memory.
            unsafe { $store(to, vector) }
        }
    };
}

impl Simd<f32> for Avx2 {
    type Vector = __m256;
    const LANES: usize = 8;

    lanewise!(f32: _mm256_set1_ps _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_div_ps _mm256_fmadd_ps
        _mm256_fnmadd_ps _mm256_min_ps _mm256_max_ps _mm256_and_ps _mm256_or_ps _mm256_cmp_ps
        _mm256_blendv_ps _mm256_loadu_ps _mm256_storeu_ps);

    #[inline(always)]
    unsafe fn load_columns(self, from: *const f32, stride: usize) -> [__m256; 4] {
        // SAFETY: `self` proves the features, and the caller the memory.
        unsafe {
            // With rows `i` and `i + 4` in one register, no shuffle has to cross its halves.
            let r0 = _mm256_loadu2_m128(from.add(4 * stride), from);
            let r1 = _mm256_loadu2_m128(from.add(5 * stride), from.add(stride));
            let r2 = _mm256_loadu2_m128(from.add(6 * stride), from.add(2 * stride));
            let r3 = _mm256_loadu2_m128(from.add(7 * stride), from.add(3 * stride));
            let (low01, high01) = (_mm256_unpacklo_ps(r0, r1), _mm256_unpackhi_ps(r0, r1));
            let (low23, high23) = (_mm256_unpacklo_ps(r2, r3), _mm256_unpackhi_ps(r2, r3));
            [
                _mm256_shuffle_ps::<0x44>(low01, low23),
                _mm256_shuffle_ps::<0xee>(low01, low23),
                _mm256_shuffle_ps::<0x44>(high01, high23),
                _mm256_shuffle_ps::<0xee>(high01, high23),
            ]
        }
    }
}

impl Simd<f64> for Avx2 {
    type Vector = __m256d;
    const LANES: usize = 4;

    lanewise!(f64: _mm256_set1_pd _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_div_pd _mm256_fmadd_pd
        _mm256_fnmadd_pd _mm256_min_pd _mm256_max_pd _mm256_and_pd _mm256_or_pd _mm256_cmp_pd
        _mm256_blendv_pd _mm256_loadu_pd _mm256_storeu_pd);

    #[inline(always)]
    unsafe fn load_columns(self, from: *const f64, stride: usize) -> [__m256d; 4] {
        // SAFETY: `self` proves the features, and the caller the memory.
        unsafe {
            // With rows `i` and `i + 2` in one register, no shuffle has to cross its halves.
            let left0 = _mm256_loadu2_m128d(from.add(2 * stride), from);
            let left1 = _mm256_loadu2_m128d(from.add(3 * stride), from.add(stride));
            let right0 = _mm256_loadu2_m128d(from.add(2 * stride + 2), from.add(2));
            let right1 = _mm256_loadu2_m128d(from.add(3 * stride + 2), from.add(stride + 2));
            [
                _mm256_unpacklo_pd(left0, left1),
                _mm256_unpackhi_pd(left0, left1),
                _mm256_unpacklo_pd(right0, right1),
                _mm256_unpackhi_pd(right0, right1),
            ]
        }
    }
}
