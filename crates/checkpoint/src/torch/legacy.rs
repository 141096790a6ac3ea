//! The container that PyTorch wrote before 1.6: five pickles, and then each storage after its length.

use std::collections::HashMap;

use super::tensors::{self, StorageId};
use super::window::Window;
use crate::error::{error, refuse};
use crate::model::Value;
use crate::pickle::{self, Graph, Interpreter, Plain};
use crate::{Result, quoted};

/// The number in the first pickle, with its opcode and length.
const MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

pub(super) fn is_at_start_of(bytes: &[u8]) -> bool {
    // From protocol 4 on, a frame's header comes first.
    let is_at = |offset| bytes.get(offset..).is_some_and(|rest: &[u8]| rest.starts_with(MAGIC));
    bytes.starts_with(b"\x80") && (is_at(2) || is_at(11))
}

pub(super) fn read(window: &mut Window) -> Result<Value> {
    let mut offset = 0;
    let mut next = || next_pickle(window, &mut offset);
    let [_magic, _version, system, object, keys] = [next()?, next()?, next()?, next()?, next()?];
    if system.resolve(&mut Plain)?.optional("little_endian")? == Some(false) {
        refuse!(Unsupported, "big-endian files are not read");
    }
    // Lengths count elements, whose size only the tensors know.
    let mut census = Census::default();
    object.resolve(&mut census)?;
    let mut blobs = HashMap::new();
    for key in keys.resolve(&mut Plain)?.to::<Vec<String>>()? {
        let Some(&(count, len)) = census.0.get(&key) else {
            refuse!(Format, "the file is damaged: no tensor has the storage {}", quoted(&key));
        };
        if pickle::little_endian(window.exactly(offset, 8)?) != count {
            refuse!(Format, "the file is damaged: the storage {} has another length", quoted(&key));
        }
        blobs.insert(key, window.blob(offset + 8, len, None)?);
        offset += 8 + len;
    }
    tensors::resolve(&object, |key, _| {
        let missing = || error!(Format, "the file lacks the storage {}", quoted(key));
        blobs.get(key).copied().ok_or_else(missing)
    })
}

/// Nothing says how long a pickle is, so this tries ever longer reads.
fn next_pickle(window: &mut Window, offset: &mut u64) -> Result<Graph> {
    let mut len = 1 << 10;
    loop {
        let bytes = window.at_most(*offset, len)?;
        if let Some(graph) = Graph::parse_prefix(bytes)? {
            *offset += graph.len as u64;
            return Ok(graph);
        } else if (bytes.len() as u64) < len {
            refuse!(Format, "the file is truncated or damaged: a pickle goes past its end");
        } else if len == pickle::LONGEST {
            refuse!(Format, "a pickle is damaged, or has more than the limit of {len} bytes");
        }
        len = pickle::LONGEST.min(4 * len);
    }
}

/// The elements and the bytes in each storage, by its key.
#[derive(Default)]
struct Census(HashMap<String, (u64, u64)>);

impl Interpreter for Census {
    fn persistent(&mut self, id: &Value) -> Result<Value> {
        if let Some(StorageId { key, count, len, .. }) = StorageId::parse(id)? {
            self.0.entry(key.into()).or_insert((count, len));
        }
        Ok(Value::None)
    }
}
