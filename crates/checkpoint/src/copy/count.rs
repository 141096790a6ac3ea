//! Reading a tensor that is one count, as an optimizer's step is.

use super::{cast, read_whole};
use crate::Result;
use crate::io::Storage;
use crate::model::{Entry, StoredType, Value};

/// The count that `entry` holds, if it is one element, and that is a whole number from zero up.
pub(crate) fn read_count(storage: &Storage, entry: &Entry) -> Result<Option<u64>> {
    use StoredType::*;
    let size = entry.dtype.size();
    if entry.elements() != 1 || size > 8 {
        return Ok(None);
    }
    let (bytes, mut wide) = (read_whole(storage, entry)?, [0; 8]);
    match entry.dtype {
        F16 | BF16 | F32 => _ = cast(entry.dtype, &bytes, F64, &mut wide),
        _ => wide[..size].copy_from_slice(&bytes),
    }
    Ok(match entry.dtype {
        F16 | BF16 | F32 | F64 => Value::Float(f64::from_le_bytes(wide)).as_count(),
        I8 | I16 | I32 | I64 => (bytes[size - 1] < 0x80).then(|| u64::from_le_bytes(wide)),
        U8 | U16 | U32 | U64 => Some(u64::from_le_bytes(wide)),
        _ => None,
    })
}
