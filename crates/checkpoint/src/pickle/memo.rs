//! The values that a pickle refers to again.
//!
//! Python's pickler has nearly every value remembered, and recalls few. A first pass finds those few, so
//! that all others are known to have one owner.

use rustc_hash::FxHashMap;

use super::graph::Item;
use super::instruction::{Instruction, Source};
use super::opcode::{BINGET, BINPUT, LONG_BINGET, LONG_BINPUT};
use crate::Result;

pub(super) struct Memo {
    /// A slot for each index that the pickle recalls.
    slots: FxHashMap<u32, Option<Item>>,
    /// The index after the greatest that has been set.
    pub(super) len: usize,
}

impl Memo {
    /// An empty memo for a pickle and that pickle's length, or `None` if it is truncated.
    pub(super) fn survey(source: Source) -> Result<Option<(Memo, usize)>> {
        let mut slots = FxHashMap::default();
        let len = source.for_each(|instruction @ Instruction { opcode, position, .. }| {
            if !matches!(opcode, BINGET | LONG_BINGET | BINPUT | LONG_BINPUT) {
                return Ok(());
            }
            // Picklers count up from 0 or 1, and spend at least a byte on each index.
            if instruction.number() > position + usize::from(u8::MAX) {
                return Err(instruction.damaged("an index of the memo is out of range"));
            } else if matches!(opcode, BINGET | LONG_BINGET) {
                slots.insert(instruction.number() as u32, None);
            }
            super::check_count(slots.len())
        })?;
        Ok(len.map(|len| (Memo { slots, len: 0 }, len)))
    }

    /// Where to keep the value with this index, if it will be recalled.
    pub(super) fn slot(&mut self, index: usize) -> Option<&mut Option<Item>> {
        self.len = self.len.max(index + 1);
        self.slots.get_mut(&index.try_into().ok()?)
    }

    pub(super) fn recall(&self, index: usize) -> Option<Item> {
        *self.slots.get(&index.try_into().ok()?)?
    }
}
