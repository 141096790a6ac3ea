//! Instruction sets: the vector operations that kernels are written in, and the choice among them.
//!
//! A kernel is generic over [`Simd`] and knows the vector width only as [`Simd::LANES`]. Lanes
//! always hold independent results or whole tree nodes, so the width cannot change a bit.
//!
//! Only kernels that are bound by arithmetic use 512-bit vectors. The others would gain nothing from
//! a third copy of their code, and those that read a row for each lane would follow more streams
//! than a cache has ways.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod stored;

use std::fmt;

pub(crate) use self::stored::{Bf16, F16, Half, Stored};
use crate::Float;

/// Vectors of one lane, which let a kernel handle short or strided data with its vector code.
pub(crate) const SCALAR: portable::Portable<1> = portable::Portable;

/// The width of the widest vector.
pub(crate) const MAX_LANES: usize = 16;
/// The most that [`Simd::VECTORS`] can be.
pub(crate) const MAX_VECTORS: usize = 4;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Token);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
}

impl Isa {
    /// Plain Rust, for any processor.
    pub const PORTABLE: Isa = Isa(Token::Portable);

    /// The tuned instruction sets that the processor claims to have, fastest last.
    pub(crate) fn detected() -> impl Iterator<Item = Isa> {
        let tuned = [
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Token::Avx2),
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Token::Avx512),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Token::Neon),
            None,
        ];
        tuned.into_iter().flatten().map(Isa)
    }

    /// Its name, such as `avx2+fma`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Token::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2+fma",
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
        }
    }

    /// Compiles `body`, which must be `#[inline(always)]`, for this instruction set and calls it.
    /// This is for scalar loops that the compiler vectorises by itself.
    #[inline(always)]
    pub(crate) fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        match self.0 {
            Token::Portable => body(),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) | Token::Avx512(avx512::Avx512(simd)) => {
                Simd::<f32>::enter(simd, body)
            }
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) => Simd::<f32>::enter(simd, body),
        }
    }

    /// [`enter`](Isa::enter), with the widest vectors.
    #[inline(always)]
    pub(crate) fn enter_widest<R>(self, body: impl FnOnce() -> R) -> R {
        match self.0 {
            Token::Portable => Simd::<f32>::enter(SCALAR, body),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => Simd::<f32>::enter(simd, body),
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => Simd::<f32>::enter(simd, body),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) => Simd::<f32>::enter(simd, body),
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Asks for so many bytes, which need not exist, to be brought into the second-level cache.
#[inline]
pub(crate) fn prefetch_outer(first: *const u8, bytes: usize) {
    for _line in (0..bytes).step_by(64).map(|offset| first.wrapping_add(offset)) {
        #[cfg(target_arch = "x86_64")]
        avx2::prefetch_outer(_line);
        #[cfg(target_arch = "aarch64")]
        neon::prefetch_outer(_line);
    }
}

/// Vectors of `T`. A value of the implementing type proves that the processor has them.
pub trait Simd<T: Float>: Copy {
    /// [`LANES`](Simd::LANES) elements.
    type Vector: Copy;
    /// The vectors of at most 256 bits that come with these.
    type Narrow: Simd<T>;
    /// A power of two: from 4 to 16 for an [`Isa`], and 1 for `SCALAR`.
    const LANES: usize;
    /// The vectors in each of the six rows of a register tile. One more row of them and a vector
    /// for the other operand must fit in the registers too.
    const VECTORS: usize = 2;
    /// The bytes of a packed strip: under half of the second-level cache that such processors have,
    /// so that the next strip's source fits beside it.
    const STRIP_BYTES: usize = 192 << 10;

    /// Calls `body` in a function of its own that may use the instruction set. Everything between
    /// here and the operations below must be `#[inline(always)]`, or they stay slow calls.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    /// The proof of [`Narrow`](Simd::Narrow).
    fn narrow(self) -> Self::Narrow;

    /// `value` in every lane.
    fn splat(self, value: T) -> Self::Vector;

    /// `a + b`.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// `a - b`.
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// `a * b`.
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// `a / b`.
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// `a * b + c`, rounded once.
    fn fma(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    /// `-a * b + c`, rounded once.
    fn fnma(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    /// [`Float::minimum`] in every lane.
    fn minimum(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// [`Float::maximum`] in every lane.
    fn maximum(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// [`Float::canonical`] in every lane.
    fn canonical(self, a: Self::Vector) -> Self::Vector;

    /// [`Float::root`] in every lane.
    fn root(self, a: Self::Vector) -> Self::Vector;

    /// Asks for the cache line at `address`, which need not be valid.
    fn prefetch(self, address: *const T);

    /// # Safety
    /// `LANES` elements at `from` must be readable.
    unsafe fn load(self, from: *const T) -> Self::Vector;

    /// The first four columns of a matrix of `LANES` rows that start `stride` apart.
    ///
    /// # Safety
    /// Those elements must be readable.
    unsafe fn load_columns(self, from: *const T, stride: usize) -> [Self::Vector; 4];

    /// # Safety
    /// `LANES` elements at `to` must be writable.
    unsafe fn store(self, to: *mut T, vector: Self::Vector);

    /// [`load`](Simd::load) for 16-bit floats.
    ///
    /// # Safety
    /// `LANES` of them at `from` must be readable.
    #[inline(always)]
    unsafe fn load_halves<const IS_BRAIN: bool>(self, from: *const Half<IS_BRAIN>) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { self.gather(from, 1) }
    }

    /// [`load_columns`](Simd::load_columns) for eight columns of 16-bit floats.
    ///
    /// # Safety
    /// Those elements must be readable.
    #[inline(always)]
    unsafe fn load_half_columns<const IS_BRAIN: bool>(
        self,
        from: *const Half<IS_BRAIN>,
        stride: usize,
    ) -> [Self::Vector; 8] {
        // SAFETY: the caller's promise.
        std::array::from_fn(|column| unsafe { self.gather(from.add(column), stride) })
    }

    /// A row of a register tile, in the first [`VECTORS`](Simd::VECTORS) places.
    ///
    /// # Safety
    /// That many vectors at `from` must be readable.
    #[inline(always)]
    unsafe fn load_row(self, from: *const T) -> [Self::Vector; MAX_VECTORS] {
        let mut row = [self.splat(T::ZERO); MAX_VECTORS];
        for (index, vector) in row[..Self::VECTORS].iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *vector = unsafe { self.load(from.add(index * Self::LANES)) };
        }
        row
    }

    /// [`prefetch`](Simd::prefetch) for a row of a register tile.
    #[inline(always)]
    fn prefetch_row(self, address: *const T) {
        for line in 0..(Self::VECTORS * size_of::<Self::Vector>()).div_ceil(64) {
            self.prefetch(address.wrapping_byte_add(64 * line));
        }
    }

    /// [`load`](Simd::load) for elements that are `stride` apart.
    ///
    /// # Safety
    /// Those elements must be readable.
    #[inline(always)]
    unsafe fn gather<E: Stored<T>>(self, from: *const E, stride: usize) -> Self::Vector {
        let mut lanes = [T::ZERO; MAX_LANES];
        for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *lane = unsafe { *from.add(index * stride) }.widen();
        }
        // SAFETY: the array is as long as any vector.
        unsafe { self.load(lanes.as_ptr()) }
    }

    /// [`store`](Simd::store) for elements that are `stride` apart.
    ///
    /// # Safety
    /// Those elements must be writable.
    #[inline(always)]
    unsafe fn scatter(self, to: *mut T, stride: usize, vector: Self::Vector) {
        let mut lanes = [T::ZERO; MAX_LANES];
        // SAFETY: the caller's promise, and the array is as long as any vector.
        unsafe {
            if stride == 1 {
                return self.store(to, vector);
            }
            self.store(lanes.as_mut_ptr(), vector);
            for (index, &lane) in lanes[..Self::LANES].iter().enumerate() {
                *to.add(index * stride) = lane;
            }
        }
    }
}

/// Work on elements of type `T` that can run at any vector width.
pub trait Kernel<T: Float> {
    /// Does the work. It calls [`Simd::enter`] around its hot loops.
    fn run<S: Simd<T>>(self, simd: S);
}

/// An element type that every instruction set has vectors of.
pub trait Vectorised: Sized {
    /// Runs `kernel` with the [narrow](Simd::Narrow) vectors of `isa`.
    fn dispatch(isa: Isa, kernel: impl Kernel<Self>)
    where
        Self: Float;

    /// Runs `kernel` with the widest vectors of `isa`.
    fn dispatch_widest(isa: Isa, kernel: impl Kernel<Self>)
    where
        Self: Float;
}

macro_rules! vectorised {
    ($($T:ty),*) => {$(
        impl Vectorised for $T {
            fn dispatch(isa: Isa, kernel: impl Kernel<Self>) {
                match isa.0 {
                    Token::Portable => kernel.run(portable::Portable::<4>),
                    #[cfg(target_arch = "x86_64")]
                    Token::Avx2(simd) | Token::Avx512(avx512::Avx512(simd)) => kernel.run(simd),
                    #[cfg(target_arch = "aarch64")]
                    Token::Neon(simd) => kernel.run(simd),
                }
            }

            fn dispatch_widest(isa: Isa, kernel: impl Kernel<Self>) {
                match isa.0 {
                    #[cfg(target_arch = "x86_64")]
                    Token::Avx512(simd) => kernel.run(simd),
                    _ => Self::dispatch(isa, kernel),
                }
            }
        }
    )*};
}
vectorised!(f32, f64);
