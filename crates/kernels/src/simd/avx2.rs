//! 256-bit vectors on x86-64.

use std::arch::x86_64::*;

use super::{Half, Simd};
use crate::Float;

/// Proof that the processor has AVX2 and FMA, and F16C, which is older than both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let is_there = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        is_there.then_some(Avx2(()))
    }
}

#[target_feature(enable = "avx2,fma,f16c")]
#[inline(never)]
fn with_features<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[inline(always)]
pub(super) fn prefetch_outer(line: *const u8) {
    // SAFETY: every x86-64 processor has it, and it touches nothing.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(line.cast()) }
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
        // SAFETY: the caller's promise.
        unsafe { self.load_words(from.cast(), stride * size_of::<f32>()) }
    }

    #[inline(always)]
    unsafe fn load_halves<const IS_BRAIN: bool>(self, from: *const Half<IS_BRAIN>) -> __m256 {
        // SAFETY: `self` proves the features, and the caller the memory.
        unsafe {
            let halves = _mm_loadu_si128(from.cast());
            if IS_BRAIN {
                // The broadcast comes with the load, which leaves one shuffle to do.
                let to_tops = _mm256_setr_epi8(
                    -1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, -1, -1, 8, 9, -1, -1,
                    10, 11, -1, -1, 12, 13, -1, -1, 14, 15,
                );
                let twice = _mm256_broadcastsi128_si256(halves);
                _mm256_castsi256_ps(_mm256_shuffle_epi8(twice, to_tops))
            } else {
                _mm256_cvtph_ps(halves)
            }
        }
    }

    #[inline(always)]
    unsafe fn load_half_columns<const IS_BRAIN: bool>(
        self,
        from: *const Half<IS_BRAIN>,
        stride: usize,
    ) -> [__m256; 8] {
        // Transposing them in pairs takes half the shuffles.
        // SAFETY: the caller's promise.
        let pairs = unsafe { self.load_words(from.cast(), stride * size_of::<u16>()) };
        let ([a, b], [c, d]) = (self.unzip::<IS_BRAIN>(pairs[0]), self.unzip::<IS_BRAIN>(pairs[1]));
        let ([e, f], [g, h]) = (self.unzip::<IS_BRAIN>(pairs[2]), self.unzip::<IS_BRAIN>(pairs[3]));
        [a, b, c, d, e, f, g, h]
    }
}

impl Avx2 {
    /// The first four columns of 32-bit words, of eight rows that start `stride` bytes apart.
    ///
    /// # Safety
    /// Those words must be readable. They need not be aligned.
    #[inline(always)]
    unsafe fn load_words(self, from: *const u8, stride: usize) -> [__m256; 4] {
        let row = |index: usize| from.wrapping_add(index * stride).cast();
        // SAFETY: `self` proves the features, and the caller the memory.
        unsafe {
            // With rows `i` and `i + 4` in one register, no shuffle has to cross its halves.
            let r0 = _mm256_loadu2_m128(row(4), row(0));
            let r1 = _mm256_loadu2_m128(row(5), row(1));
            let r2 = _mm256_loadu2_m128(row(6), row(2));
            let r3 = _mm256_loadu2_m128(row(7), row(3));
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

    /// The values of the first and of the second 16-bit float in each word.
    #[inline(always)]
    fn unzip<const IS_BRAIN: bool>(self, pairs: __m256) -> [__m256; 2] {
        // SAFETY: `self` proves the features.
        unsafe {
            let pairs = _mm256_castps_si256(pairs);
            if IS_BRAIN {
                let first = _mm256_slli_epi32::<16>(pairs);
                let second = _mm256_and_si256(pairs, _mm256_set1_epi32(-1 << 16));
                return [_mm256_castsi256_ps(first), _mm256_castsi256_ps(second)];
            }
            let apart = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
            let quarters = _mm256_shuffle_epi8(pairs, _mm256_broadcastsi128_si256(apart));
            let sorted = _mm256_permute4x64_epi64::<0b11_01_10_00>(quarters);
            [
                _mm256_cvtph_ps(_mm256_castsi256_si128(sorted)),
                _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(sorted)),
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
