//! The types that kernels take elements as, where their size is all or most of what matters.

use isoshard_kernels::DType;

/// The unsigned type that stands for any of `size` bytes.
pub(crate) fn bits_type(size: usize) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64][size.ilog2() as usize]
}

/// The float that kernels compute in, for results of `size` bytes.
pub(crate) fn float_type(size: usize) -> DType {
    if size == 8 { DType::F64 } else { DType::F32 }
}

/// The type that sums elements of `dtype`: a signed integer is summed as an unsigned one.
pub(crate) fn addend_type(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { bits_type(dtype.size()) }
}

/// Evaluates an expression with `$T` as the unsigned integer of some size, or as the type that sums some `DType`.
macro_rules! with {
    ($T:ident sized $size:expr => $body:expr) => {
        match $size {
            1 => with!($T = u8 => $body),
            2 => with!($T = u16 => $body),
            4 => with!($T = u32 => $body),
            _ => with!($T = u64 => $body),
        }
    };
    ($T:ident summing $dtype:expr => $body:expr) => {
        match $dtype {
            DType::F32 => with!($T = f32 => $body),
            DType::F64 => with!($T = f64 => $body),
            dtype => with!($T sized dtype.size() => $body),
        }
    };
    ($T:ident = $type:ty => $body:expr) => {{
        type $T = $type;
        $body
    }};
}

pub(crate) use with;
