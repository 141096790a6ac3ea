//! Element types, as values and as Rust types.

use std::fmt;

use half::{bf16, f16};
pub use isoshard_kernels::DType;

/// A Rust type that arrays can hold. This trait is sealed.
pub trait Element: Copy + PartialEq + fmt::Debug + Send + Sync + 'static + sealed::Plain {
    /// The same type, as a value.
    const DTYPE: DType;
}

/// A floating-point [`Element`]. This trait is sealed.
pub trait Float: Element + PartialOrd + Into<f64> {}
impl Float for f32 {}
impl Float for f64 {}

pub(crate) mod sealed {
    pub trait Plain: bytemuck::Pod {
        /// The value as it may leave an array: every NaN is the one NaN.
        fn outward(self) -> Self;
    }
}

macro_rules! elements {
    ($($dtype:ident $T:ident $outward:expr;)*) => {
        $(
            impl Element for $T {
                const DTYPE: DType = DType::$dtype;
            }
            impl sealed::Plain for $T {
                #[inline]
                fn outward(self) -> Self {
                    $outward(self)
                }
            }
        )*
    };
}
elements! {
    F32 f32 isoshard_kernels::Float::canonical;
    F64 f64 isoshard_kernels::Float::canonical;
    U8 u8 std::convert::identity;
    U16 u16 std::convert::identity;
    U32 u32 std::convert::identity;
    U64 u64 std::convert::identity;
}

/// The gap between 1 and the next number of `f32` or `f64`.
pub(crate) fn epsilon(dtype: DType) -> f64 {
    if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// One element of any type, as its bytes, so that it can be compared and hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Literal([u8; 8]);

impl Literal {
    /// Zero, in every type.
    pub(crate) const ZERO: Literal = Literal([0; 8]);

    pub(crate) fn new<T: Element>(value: T) -> Self {
        let mut bytes = [0; 8];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Literal(bytes)
    }

    /// `value` in any type. It is exact for small whole numbers, and floats round to nearest.
    pub(crate) fn nearest(value: f64, dtype: DType) -> Self {
        let bits = match dtype {
            DType::F64 => value.to_bits(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F16 => f16::from_f64(value).to_bits().into(),
            DType::BF16 => bf16::from_f64(value).to_bits().into(),
            DType::Bool => (value != 0.0).into(),
            _ => (value as i64).cast_unsigned() & (u64::MAX >> (64 - 8 * dtype.size())),
        };
        Literal(bits.to_le_bytes())
    }

    pub(crate) fn bits(self) -> u64 {
        u64::from_le_bytes(self.0)
    }

    pub(crate) fn get<T: Element>(self) -> T {
        bytemuck::pod_read_unaligned(&self.0[..size_of::<T>()])
    }
}

/// Evaluates an expression with a name bound to the Rust type of a [`DType`], which is `any`, or
/// known to be a `float` or `unsigned`. With `sized`, it is the unsigned type of the same size.
macro_rules! with_type {
    (any $($rest:tt)*) => {
        with_type!([F32 f32, F64 f64, U8 u8, U16 u16, U32 u32, U64 u64] $($rest)*)
    };
    (sized $T:ident = $dtype:expr => $body:expr) => {
        with_type!(unsigned $T = match $dtype.size() {
            1 => $crate::DType::U8,
            2 => $crate::DType::U16,
            4 => $crate::DType::U32,
            _ => $crate::DType::U64,
        } => $body)
    };
    (float $($rest:tt)*) => { with_type!([F32 f32, F64 f64] $($rest)*) };
    (unsigned $($rest:tt)*) => { with_type!([U8 u8, U16 u16, U32 u32, U64 u64] $($rest)*) };
    ([$($variant:ident $type:ty),*] $T:ident = $dtype:expr => $body:expr) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("{other} was refused earlier"),
        }
    };
}
pub(crate) use with_type;
