//! Element types, as values and as Rust types.

use std::fmt;

use bytemuck::Pod;
pub use half::{bf16, f16};
use isoshard_checkpoint::copy::round_to_odd;
pub use isoshard_kernels::DType;

/// A Rust type that arrays can hold: `bool`, an [`Integer`] or a [`Float`]. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element type",
    note = "those are `bool`, `i8` to `i64`, `u8` to `u64`, `f16`, `bf16`, `f32` and `f64`"
)]
pub trait Element: Copy + PartialOrd + fmt::Debug + Send + Sync + 'static + sealed::Plain {
    /// The same type, as a value.
    const DTYPE: DType;
}

/// An [`Element`] with arithmetic: any but `bool`. This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number type", note = "`cast` it first")]
pub trait Number: Element + Pod {}

/// `f16`, `bf16`, `f32` or `f64`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a floating-point type",
    note = "`cast` it first"
)]
pub trait Float: Number + Into<f64> {
    /// The nearest value to `value`, which is how generic code writes a constant.
    fn nearest(value: f64) -> Self {
        Literal::nearest(value, Self::DTYPE).get()
    }
}

/// `f32` or `f64`, the types of linear algebra. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither `f32` nor `f64`",
    note = "`cast` it first"
)]
pub trait WideFloat: Float {}
impl WideFloat for f32 {}
impl WideFloat for f64 {}

/// An [`Element`] with `&`, `|`, `^` and `!`: `bool` or an [`Integer`]. This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither `bool` nor an integer type")]
pub trait Bitwise: Element {}

/// `i8` to `i64`, or `u8` to `u64`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer type",
    note = "`cast` it first"
)]
pub trait Integer: Number + Bitwise + Ord + Into<i128> {}

pub(crate) mod sealed {
    use bytemuck::{CheckedBitPattern, NoUninit, Pod};

    pub trait Plain: NoUninit + CheckedBitPattern + Default {
        /// What memory holds: the type itself, or a byte for `bool`.
        type Stored: super::Element + Pod;

        /// The value as it may leave an array: every NaN is the one NaN.
        fn outward(self) -> Self;

        fn weak(self) -> Weak;
    }

    /// A number that takes the type of the array that it meets.
    #[derive(Clone, Copy, Debug)]
    pub enum Weak {
        Bool(bool),
        Integer(i128),
        Float(f64),
    }
}

macro_rules! elements {
    ($Weak:ident $bounds:tt: $($dtype:ident $T:ident in $Stored:ident $(, $nan:expr)?;)*) => {$(
        impl Element for $T {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Plain for $T {
            type Stored = $Stored;

            #[inline]
            fn outward(self) -> Self {
                $(if self.is_nan() {
                    return $T::from_bits($nan);
                })?
                self
            }

            fn weak(self) -> sealed::Weak {
                sealed::Weak::$Weak(self.into())
            }
        }

        elements!($T: $bounds);
    )*};
    ($T:ident: [$($Bound:ident),*]) => { $(impl $Bound for $T {})* };
}
elements! { Bool [Bitwise]: Bool bool in u8; }
elements! { Integer [Number, Bitwise, Integer]:
    I8 i8 in i8; I16 i16 in i16; I32 i32 in i32; I64 i64 in i64;
    U8 u8 in u8; U16 u16 in u16; U32 u32 in u32; U64 u64 in u64;
}
elements! { Float [Number, Float]:
    F16 f16 in f16, 0x7e00;
    BF16 bf16 in bf16, 0x7fc0;
    F32 f32 in f32, 0x7fc0_0000;
    F64 f64 in f64, 0x7ff8 << 48;
}

/// The type in which operations on `dtype` compute: `f32` for the 16-bit floats, and else itself.
pub(crate) fn wide(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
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
            DType::F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
            DType::BF16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
            DType::Bool => (value != 0.0).into(),
            _ => return Literal::wrapping(value as i128, dtype),
        };
        Literal(bits.to_le_bytes())
    }

    /// The low bits of `value`, for the integer type `dtype`.
    pub(crate) fn wrapping(value: i128, dtype: DType) -> Self {
        Literal((value as u64 & (u64::MAX >> (64 - 8 * dtype.size()))).to_le_bytes())
    }

    pub(crate) fn bits(self) -> u64 {
        u64::from_le_bytes(self.0)
    }

    pub(crate) fn get<T: Element>(self) -> T {
        bytemuck::checked::pod_read_unaligned(&self.0[..size_of::<T>()])
    }
}

/// Evaluates an expression with a name bound to the Rust type of a [`DType`]. That is `any` type as
/// memory holds it (`bool` as `u8`), or known to be a `float` of 32 or 64 bits, or `unsigned`. With
/// `sized`, it is the unsigned type of the same size.
macro_rules! with_type {
    (any $($rest:tt)*) => {
        with_type!([
            Bool u8, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64
        ] $($rest)*)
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
