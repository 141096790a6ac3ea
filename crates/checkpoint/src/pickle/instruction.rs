//! Cuts a pickle into instructions, from memory or from a file that is read a part at a time.

use super::opcode::*;
use crate::error::{error, refuse};
use crate::{Error, Result};

/// The bytes that are read from a file at a time, unless one instruction has more.
const WINDOW: usize = 256 << 10;

/// An opcode and its operand.
#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    /// Where in the pickle it starts.
    pub(super) position: usize,
    pub(super) opcode: u8,
    /// Without the count that precedes it, or the line break that ends it.
    pub(super) operand: &'a [u8],
}

impl<'a> Instruction<'a> {
    /// The instruction that `bytes` start with and the bytes after it, unless they end too early.
    fn first(bytes: &'a [u8], position: usize) -> Option<(Self, &'a [u8])> {
        let (&opcode, rest) = bytes.split_first()?;
        let fixed = |len| rest.split_at_checked(len);
        let counted = |width| {
            let (len, rest) = rest.split_at_checked(width)?;
            rest.split_at_checked(little_endian(len).try_into().ok()?)
        };
        let lines = |count: usize| {
            let (end, _) = rest.iter().enumerate().filter(|it| *it.1 == b'\n').nth(count - 1)?;
            Some((&rest[..end], &rest[end + 1..]))
        };
        let (operand, rest) = match opcode {
            PROTO | BINPUT | BINGET | BININT1 => fixed(1),
            BININT2 => fixed(2),
            LONG_BINPUT | LONG_BINGET | BININT => fixed(4),
            FRAME | BINFLOAT => fixed(8),
            LONG1 | SHORT_BINUNICODE | SHORT_BINSTRING | SHORT_BINBYTES => counted(1),
            LONG4 | BINUNICODE | BINSTRING | BINBYTES => counted(4),
            BINUNICODE8 | BINBYTES8 | BYTEARRAY8 => counted(8),
            INT => lines(1),
            GLOBAL => lines(2),
            _ => fixed(0),
        }?;
        Some((Instruction { position, opcode, operand }, rest))
    }

    pub(super) fn damaged(&self, cause: &str) -> Error {
        error!(Format, "the pickle is damaged at byte {}: {cause}", self.position)
    }

    /// The operand, which has at most eight bytes, as a number.
    pub(super) fn number(&self) -> usize {
        little_endian(self.operand) as usize
    }
}

/// The number in at most eight bytes.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Bytes that start with a pickle.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Memory(&'a [u8]),
    /// A length, and how to fill a buffer from an offset on.
    File(u64, &'a dyn Fn(u64, &mut [u8]) -> Result<()>),
}

/// How far the instructions reach in some bytes.
enum Reach {
    Stop(usize),
    Incomplete(usize),
}

impl Source<'_> {
    /// Visits the instructions in order, and gives the pickle's length, or `None` if it is truncated.
    pub(super) fn for_each(
        self,
        mut visit: impl FnMut(Instruction) -> Result<()>,
    ) -> Result<Option<usize>> {
        let (len, read) = match self {
            Source::Memory(bytes) => {
                super::check_length(bytes.len() as u64)?;
                return Ok(match visit_all(bytes, 0, &mut visit)? {
                    Reach::Stop(end) => Some(end),
                    Reach::Incomplete(_) => None,
                });
            }
            Source::File(len, read) => (super::check_length(len).map(|()| len as usize)?, read),
        };
        let (mut window, mut start, mut wanted) = (Vec::new(), 0, WINDOW);
        loop {
            window.resize(wanted.min(len - start), 0);
            read(start as u64, &mut window)?;
            match visit_all(&window, start, &mut visit)? {
                Reach::Stop(end) => return Ok(Some(end)),
                Reach::Incomplete(_) if start + window.len() == len => return Ok(None),
                Reach::Incomplete(next) if next == start => wanted *= 2,
                Reach::Incomplete(next) => start = next,
            }
        }
    }
}

/// Visits the whole instructions in `bytes`, which lie at `start` in the pickle.
fn visit_all(
    mut bytes: &[u8],
    start: usize,
    visit: &mut impl FnMut(Instruction) -> Result<()>,
) -> Result<Reach> {
    if start == 0 && bytes.first().is_some_and(|&first| first != PROTO) {
        refuse!(Format, "this is not a pickle of protocol 2 to 5");
    }
    let end = start + bytes.len();
    while let Some((instruction, rest)) = Instruction::first(bytes, end - bytes.len()) {
        bytes = rest;
        visit(instruction)?;
        if instruction.opcode == STOP {
            return Ok(Reach::Stop(end - bytes.len()));
        }
    }
    Ok(Reach::Incomplete(end - bytes.len()))
}
