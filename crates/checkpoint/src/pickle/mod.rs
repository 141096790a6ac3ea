//! Python's pickles, read and written as inert data.
//!
//! A pickle is a program for a stack machine. Running it here builds only a graph of containers,
//! in which a call is a record of its class and its arguments. The graph, which may have cycles and
//! any depth, is then resolved into a [`Value`], which has neither.

mod graph;
mod instruction;
mod machine;
mod memo;
mod opcode;
mod resolve;
mod write;

pub(crate) use graph::Graph;
pub(crate) use instruction::{Source, little_endian};
pub(crate) use machine::Digest;
pub(crate) use resolve::{Interpreter, Plain, SIZE_ALLOWANCE, SIZE_PER_BYTE};
pub(crate) use write::Pickler;

use crate::Result;
use crate::error::refuse;
use crate::model::Value;

/// The most bytes in a pickle.
pub const LONGEST: u64 = 1 << 30;

/// The most containers, and the most values that wait on the stack or in the memo. A byte or two are
/// enough to make one.
const MOST_VALUES: usize = 1 << 25;

fn check_count(values: usize) -> Result<()> {
    if values > MOST_VALUES {
        refuse!(Unsupported, "the pickle has over {MOST_VALUES} values");
    }
    Ok(())
}

/// Refuses a pickle that is too long to read.
pub(crate) fn check_length(len: u64) -> Result<()> {
    if len > LONGEST {
        refuse!(Unsupported, "the pickle has {len} bytes, and the limit is {LONGEST}");
    }
    Ok(())
}

/// The value in a pickle that has no tensors.
///
/// # Errors
/// If the pickle is damaged, or exceeds a limit.
pub fn read(bytes: &[u8]) -> Result<Value> {
    Graph::parse(bytes)?.resolve(&mut Plain)
}

/// `value` as a pickle of protocol 2.
///
/// # Errors
/// If it holds a tensor, or a name or text that the protocol cannot.
pub fn write(value: &Value) -> Result<Vec<u8>> {
    let mut pickler = Pickler::new(&|_| None);
    pickler.value(value)?;
    Ok(pickler.finish())
}
