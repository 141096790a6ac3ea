//! The element types that files hold, which are more than arrays can.

use std::fmt;

use isoshard_kernels::DType;

macro_rules! stored_types {
    ($($dtype:ident $name:literal $code:literal $size:literal;)*) => {
        /// The type of a stored tensor's elements. All are little-endian.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum StoredType {
            $(#[doc = concat!("`", $name, "`.")] $dtype,)*
        }

        impl StoredType {
            /// Every type.
            pub const ALL: &[StoredType] = &[$(StoredType::$dtype),*];

            /// PyTorch's name for it, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self { $(StoredType::$dtype => $name,)* }
            }

            /// Its name in a safetensors header, such as `F32`.
            #[doc(hidden)]
    pub const fn code(self) -> &'static str {
                match self { $(StoredType::$dtype => $code,)* }
            }

            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self { $(StoredType::$dtype => $size,)* }
            }
        }
    };
}
stored_types! {
    Bool "bool" "BOOL" 1;
    I8 "int8" "I8" 1;
    I16 "int16" "I16" 2;
    I32 "int32" "I32" 4;
    I64 "int64" "I64" 8;
    U8 "uint8" "U8" 1;
    U16 "uint16" "U16" 2;
    U32 "uint32" "U32" 4;
    U64 "uint64" "U64" 8;
    F8E4M3 "float8_e4m3fn" "F8_E4M3" 1;
    F8E5M2 "float8_e5m2" "F8_E5M2" 1;
    F8E4M3Fnuz "float8_e4m3fnuz" "F8_E4M3FNUZ" 1;
    F8E5M2Fnuz "float8_e5m2fnuz" "F8_E5M2FNUZ" 1;
    F8E8M0 "float8_e8m0fnu" "F8_E8M0" 1;
    F16 "float16" "F16" 2;
    BF16 "bfloat16" "BF16" 2;
    F32 "float32" "F32" 4;
    F64 "float64" "F64" 8;
    C64 "complex64" "C64" 8;
    C128 "complex128" "C128" 16;
}

impl StoredType {
    /// The type with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// The type with this [`code`](Self::code).
    #[doc(hidden)]
    pub fn from_code(code: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.code() == code)
    }

    /// Whether it is a real floating-point type of 16 bits or more. Only those are cast: the 8-bit
    /// ones are quantised values, which mean nothing without their scales.
    pub const fn is_float(self) -> bool {
        matches!(self, StoredType::F16 | StoredType::BF16 | StoredType::F32 | StoredType::F64)
    }
}

/// The type in which to store a count of steps: PyTorch's own, unless that would round it.
pub(crate) fn step_type(step: u64) -> StoredType {
    if step as f32 as u64 == step { StoredType::F32 } else { StoredType::F64 }
}

impl fmt::Display for StoredType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

macro_rules! in_arrays_too {
    ($($dtype:ident)*) => {
        impl From<DType> for StoredType {
            fn from(dtype: DType) -> Self {
                match dtype {
                    $(DType::$dtype => StoredType::$dtype,)*
                    other => unreachable!("{other} has no stored type"),
                }
            }
        }

        impl StoredType {
            /// The type in which arrays hold it, if they can.
            pub fn to_dtype(self) -> Option<DType> {
                match self {
                    $(StoredType::$dtype => Some(DType::$dtype),)*
                    _ => None,
                }
            }
        }
    };
}
in_arrays_too!(Bool I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64);
