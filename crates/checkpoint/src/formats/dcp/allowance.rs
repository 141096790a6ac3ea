//! One limit for all values that are not tensors.
//!
//! Each is a pickle of its own, which may repeat its shared parts up to a pickle's limits. A small file
//! could hold thousands that all do.

use crate::Result;
use crate::error::refuse;
use crate::model::{Entry, Value};
use crate::pickle::{SIZE_ALLOWANCE, SIZE_PER_BYTE};

/// What a tensor inside a value adds to its size, beside its name.
const ENTRY_SIZE: u64 = size_of::<Entry>() as u64;

/// The size that further values may have beyond what their own bytes pay for.
pub(super) struct Allowance(u64);

impl Allowance {
    pub(super) fn new() -> Self {
        Allowance(SIZE_ALLOWANCE)
    }

    /// Counts a value that was read from `len` bytes.
    pub(super) fn charge(&mut self, value: &Value, len: u64) -> Result<()> {
        let earned = self.0.saturating_add(len.saturating_mul(SIZE_PER_BYTE));
        let Some(left) = earned.checked_sub(size(value)) else {
            refuse!(Unsupported, "the checkpoint's items repeat their shared values too often");
        };
        self.0 = left;
        Ok(())
    }
}

/// The number of parts and of bytes of text, with a shared part counted each time that it appears.
fn size(value: &Value) -> u64 {
    let all = |values: &[Value]| values.iter().map(size).sum::<u64>();
    let pairs =
        |items: &[(Value, Value)]| items.iter().map(|(a, b)| size(a) + size(b)).sum::<u64>();
    1 + match value {
        Value::Text(text) => text.len() as u64,
        Value::Bytes(bytes) | Value::BigInt(bytes) => bytes.len() as u64,
        Value::Tensor(name) => ENTRY_SIZE + name.len() as u64,
        Value::Tuple(elements) | Value::List(elements) => all(elements),
        Value::Dict(items) => pairs(items),
        Value::Object(object) => {
            let call = size(&object.class) + all(&object.arguments);
            call + all(&object.appended) + pairs(&object.items) + all(object.state.as_slice())
        }
        _ => 0,
    }
}
