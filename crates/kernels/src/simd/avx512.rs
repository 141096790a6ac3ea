//! 512-bit vectors on x86-64.

use std::arch::x86_64::*;

use super::Simd;
use super::avx2::Avx2;
use crate::Float;

/// Proof that the processor has AVX-512 F, BW, DQ and VL, and all that [`Avx2`] proves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Avx512(pub(super) Avx2);

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let is_there = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        Avx2::detect().filter(|_| is_there).map(Avx512)
    }
}

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
#[inline(never)]
fn with_features<R>(body: impl FnOnce() -> R) -> R {
    body()
}

macro_rules! simd {
    ($T:ty, $Vector:ty, $lanes:literal: $splat:ident $add:ident $sub:ident $mul:ident $div:ident $fma:ident
        $fnma:ident $min:ident $max:ident $and:ident $or:ident $compare:ident $blend:ident
        $load:ident $store:ident $widen:ident $insert:ident) => {
        impl Simd<$T> for Avx512 {
            type Vector = $Vector;
            type Narrow = Avx2;
            const LANES: usize = $lanes;
            const VECTORS: usize = 4;
            const STRIP_BYTES: usize = 320 << 10;

            #[inline(always)]
            fn enter<R>(self, body: impl FnOnce() -> R) -> R {
                // SAFETY: `self` proves the features.
                unsafe { with_features(body) }
            }

            #[inline(always)]
            fn narrow(self) -> Avx2 {
                self.0
            }

            #[inline(always)]
            fn splat(self, value: $T) -> $Vector {
                // SAFETY: `self` proves the features.
                unsafe { $splat(value) }
            }

            #[inline(always)]
            fn add(self, a: $Vector, b: $Vector) -> $Vector {
                // SAFETY: `self` proves the features.
                unsafe { $add(a, b) }
            }

            #[inline(always)]
            fn sub(self, a: $Vector, b: $Vector) -> $Vector {
                // SAFETY: `self` proves the features.
                unsafe { $sub(a, b) }
            }

            #[inline(always)]
            fn mul(self, a: $Vector, b: $Vector) -> $Vector {
                // SAFETY: `self` proves the features.
                unsafe { $mul(a, b) }
            }

            #[inline(always)]
            fn div(self, a: $Vector, b: $Vector) -> $Vector {
                // SAFETY: `self` proves the features.
                unsafe { $div(a, b) }
            }

            #[inline(always)]
            fn fma(self, a: $Vector, b: $Vector, c: $Vector) -> $Vector {
                // SAFETY: `self` proves the features.
                unsafe { $fma(a, b, c) }
            }

            #[inline(always)]
            fn fnma(self, a: $Vector, b: $Vector, c: $Vector) -> $Vector {
                // SAFETY: `self` proves the features.
                unsafe { $fnma(a, b, c) }
            }

            #[inline(always)]
            fn minimum(self, a: $Vector, b: $Vector) -> $Vector {
                // For zeros and NaNs the instruction returns its second operand, so ask both ways.
                // SAFETY: `self` proves the features.
                unsafe { $or($min(a, b), $min(b, a)) }
            }

            #[inline(always)]
            fn maximum(self, a: $Vector, b: $Vector) -> $Vector {
                // The `and` prefers +0 but can lose a NaN, which the blend puts back.
                // SAFETY: `self` proves the features.
                unsafe {
                    let larger = $and($max(a, b), $max(b, a));
                    $blend($compare::<_CMP_UNORD_Q>(a, b), larger, $splat(<$T as Float>::NAN))
                }
            }

            #[inline(always)]
            fn canonical(self, a: $Vector) -> $Vector {
                // SAFETY: `self` proves the features.
                unsafe { $blend($compare::<_CMP_UNORD_Q>(a, a), a, $splat(<$T as Float>::NAN)) }
            }

            #[inline(always)]
            fn root(self, a: $Vector) -> $Vector {
                // SAFETY: `self` proves the features.
                Simd::<$T>::canonical(self, unsafe { $add(a, $splat(0.0)) })
            }

            #[inline(always)]
            fn prefetch(self, address: *const $T) {
                self.0.prefetch(address);
            }

            #[inline(always)]
            unsafe fn load(self, from: *const $T) -> $Vector {
                // SAFETY: `self` proves the features, and the caller the memory.
                unsafe { $load(from) }
            }

            #[inline(always)]
            unsafe fn load_columns(self, from: *const $T, stride: usize) -> [$Vector; 4] {
                // SAFETY: `self` proves the features, and the caller the memory.
                unsafe {
                    let upper = self.0.load_columns(from, stride);
                    let lower = self.0.load_columns(from.add($lanes / 2 * stride), stride);
                    [
                        $insert::<1>($widen(upper[0]), lower[0]),
                        $insert::<1>($widen(upper[1]), lower[1]),
                        $insert::<1>($widen(upper[2]), lower[2]),
                        $insert::<1>($widen(upper[3]), lower[3]),
                    ]
                }
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut $T, vector: $Vector) {
                // SAFETY: `self` proves the features, and the caller the memory.
                unsafe { $store(to, vector) }
            }
        }
    };
}

simd!(f32, __m512, 16: _mm512_set1_ps _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_div_ps _mm512_fmadd_ps
    _mm512_fnmadd_ps _mm512_min_ps _mm512_max_ps _mm512_and_ps _mm512_or_ps _mm512_cmp_ps_mask
    _mm512_mask_blend_ps _mm512_loadu_ps _mm512_storeu_ps _mm512_castps256_ps512
    _mm512_insertf32x8);
simd!(f64, __m512d, 8: _mm512_set1_pd _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_div_pd _mm512_fmadd_pd
    _mm512_fnmadd_pd _mm512_min_pd _mm512_max_pd _mm512_and_pd _mm512_or_pd _mm512_cmp_pd_mask
    _mm512_mask_blend_pd _mm512_loadu_pd _mm512_storeu_pd _mm512_castpd256_pd512
    _mm512_insertf64x4);
