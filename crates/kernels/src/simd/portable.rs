//! Vectors as arrays, for any processor.

use std::array::from_fn;

use super::Simd;
use crate::Float;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable<const LANES: usize>;

impl<T: Float, const LANES: usize> Simd<T> for Portable<LANES> {
    type Vector = [T; LANES];
    type Narrow = Self;
    const LANES: usize = LANES;

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn narrow(self) -> Self {
        self
    }

    #[inline(always)]
    fn splat(self, value: T) -> Self::Vector {
        from_fn(|_| value)
    }

    #[inline(always)]
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|lane| a[lane] + b[lane])
    }

    #[inline(always)]
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|lane| a[lane] - b[lane])
    }

    #[inline(always)]
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|lane| a[lane] / b[lane])
    }

    #[inline(always)]
    fn fma(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
        from_fn(|lane| a[lane].fma(b[lane], c[lane]))
    }

    #[inline(always)]
    fn fnma(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
        from_fn(|lane| (-a[lane]).fma(b[lane], c[lane]))
    }

    #[inline(always)]
    fn minimum(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|lane| a[lane].minimum(b[lane]))
    }

    #[inline(always)]
    fn maximum(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|lane| a[lane].maximum(b[lane]))
    }

    #[inline(always)]
    fn canonical(self, a: Self::Vector) -> Self::Vector {
        a.map(T::canonical)
    }

    #[inline(always)]
    fn root(self, a: Self::Vector) -> Self::Vector {
        a.map(T::root)
    }

    #[inline(always)]
    fn prefetch(self, _: *const T) {}

    #[inline(always)]
    unsafe fn load(self, from: *const T) -> Self::Vector {
        // SAFETY: the caller's promise; an array is aligned like its elements.
        unsafe { from.cast::<Self::Vector>().read() }
    }

    #[inline(always)]
    unsafe fn load_columns(self, from: *const T, stride: usize) -> [Self::Vector; 4] {
        // SAFETY: the caller's promise.
        from_fn(|column| from_fn(|row| unsafe { *from.add(row * stride + column) }))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T, vector: Self::Vector) {
        // SAFETY: the caller's promise; an array is aligned like its elements.
        unsafe { to.cast::<Self::Vector>().write(vector) }
    }
}
