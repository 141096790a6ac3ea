//! Element types, as values.

use std::fmt;

macro_rules! dtypes {
    ($($(#[$doc:meta])* $dtype:ident $name:literal $size:literal;)*) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $dtype,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &[DType] = &[$(DType::$dtype),*];

            /// NumPy's name for it, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$dtype => $name,)* }
            }

            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self { $(DType::$dtype => $size,)* }
            }
        }
    };
}
dtypes! {
    /// A byte that is 0 or 1.
    Bool "bool" 1;
    I8 "int8" 1;
    I16 "int16" 2;
    I32 "int32" 4;
    I64 "int64" 8;
    U8 "uint8" 1;
    U16 "uint16" 2;
    U32 "uint32" 4;
    U64 "uint64" 8;
    /// Operations compute in `float32`, and round once.
    F16 "float16" 2;
    /// Operations compute in `float32`, and round once.
    BF16 "bfloat16" 2;
    F32 "float32" 4;
    F64 "float64" 8;
}

impl DType {
    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Whether it is a signed integer type.
    pub const fn is_signed(self) -> bool {
        matches!(self, DType::I8 | DType::I16 | DType::I32 | DType::I64)
    }

    /// Whether it is an unsigned integer type.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, DType::U8 | DType::U16 | DType::U32 | DType::U64)
    }

    /// Whether it is an integer type, which `bool` is not.
    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
