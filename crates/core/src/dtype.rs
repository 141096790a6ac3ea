//! Element types, as values and as Rust types.

use std::fmt;

/// The type of an array's elements.
///
/// Arithmetic is defined on the floats. The unsigned integers hold random bits, and can be made,
/// moved, read and saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named for its Rust type")]
pub enum DType {
    F32,
    F64,
    U8,
    U16,
    U32,
    U64,
}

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
        const UNIT: Self;

        /// The value as it may leave an array: every NaN is the one NaN.
        fn outward(self) -> Self;
    }
}

macro_rules! elements {
    ($($dtype:ident $T:ident $name:literal $outward:expr;)*) => {
        impl DType {
            pub(crate) const ALL: &[DType] = &[$(DType::$dtype),*];

            /// NumPy's name for it, such as `float32`.
            pub fn name(self) -> &'static str {
                match self { $(DType::$dtype => $name,)* }
            }

            /// The bytes in one element.
            pub fn size(self) -> usize {
                match self { $(DType::$dtype => size_of::<$T>(),)* }
            }
        }
        $(
            impl Element for $T {
                const DTYPE: DType = DType::$dtype;
            }
            impl sealed::Plain for $T {
                const UNIT: Self = 1 as $T;

                #[inline]
                fn outward(self) -> Self {
                    $outward(self)
                }
            }
        )*
    };
}
elements! {
    F32 f32 "float32" isoshard_kernels::Float::canonical;
    F64 f64 "float64" isoshard_kernels::Float::canonical;
    U8 u8 "uint8" std::convert::identity;
    U16 u16 "uint16" std::convert::identity;
    U32 u32 "uint32" std::convert::identity;
    U64 u64 "uint64" std::convert::identity;
}

impl DType {
    /// The gap between 1 and the next number of a float type.
    pub(crate) fn epsilon(self) -> f64 {
        if self == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F32 | DType::F64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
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

    pub(crate) fn get<T: Element>(self) -> T {
        bytemuck::pod_read_unaligned(&self.0[..size_of::<T>()])
    }
}

/// Evaluates an expression with a name bound to the Rust type of a [`DType`], which is `any`, or
/// known to be a `float` or `unsigned`.
macro_rules! with_type {
    (any $($rest:tt)*) => {
        with_type!([F32 f32, F64 f64, U8 u8, U16 u16, U32 u32, U64 u64] $($rest)*)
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
