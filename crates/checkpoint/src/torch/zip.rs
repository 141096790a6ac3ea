//! Finds the members of a zip archive that stores them without compression.

use std::collections::HashMap;

use super::window::Window;
use crate::error::{error, refuse};
use crate::{Error, Result, quoted};

pub(super) const LOCAL_HEADER: [u8; 4] = *b"PK\x03\x04";
pub(super) const CENTRAL_HEADER: [u8; 4] = *b"PK\x01\x02";
pub(super) const END: [u8; 4] = *b"PK\x05\x06";
pub(super) const END_64: [u8; 4] = *b"PK\x06\x06";
pub(super) const LOCATOR_64: [u8; 4] = *b"PK\x06\x07";

/// The tag of the extra field that holds sizes and offsets of 64 bits...
pub(super) const EXTRA_64: u64 = 1;

/// ...for each field of 32 bits that has this value.
pub(super) const SEE_EXTRA: u64 = u32::MAX as u64;

/// The bytes in a local header, before the name.
pub(super) const LOCAL_HEADER_LEN: u64 = 30;
const END_LEN: u64 = 22;
const LOCATOR_LEN: u64 = 20;

/// The most bytes in the directory, which is enough for three million storages.
const LONGEST_DIRECTORY: u64 = 256 << 20;

/// The members, by their names below the folder that holds them all.
pub(super) struct Directory(HashMap<Box<[u8]>, Member>);

pub(super) struct Member {
    name: Box<[u8]>,
    is_stored: bool,
    header: u64,
    pub(super) len: u64,
    pub(super) checksum: u32,
}

impl Directory {
    pub(super) fn read(window: &mut Window) -> Result<Self> {
        let [count, len, start] = locate(window)?;
        if len > LONGEST_DIRECTORY {
            refuse!(
                Format,
                "the zip directory has {len} bytes, and the limit is {LONGEST_DIRECTORY}"
            );
        }
        let mut fields = Fields(window.exactly(start, len)?);
        let (mut members, mut folder) = (HashMap::new(), None);
        for _ in 0..count {
            let member = Member::parse(&mut fields)?;
            let slash = member.name.iter().position(|&byte| byte == b'/').map_or(0, |at| at + 1);
            let (first, rest) = member.name.split_at(slash);
            // Like PyTorch, take the folder from the first member.
            if *folder.get_or_insert_with(|| first.to_vec()) == first
                && members.insert(rest.into(), member).is_some()
            {
                return Err(damaged());
            }
        }
        if fields.0.is_empty() { Ok(Directory(members)) } else { Err(damaged()) }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Member> {
        self.0.get(name.as_bytes())
    }
}

/// The number of members, and the directory's length and offset.
fn locate(window: &mut Window) -> Result<[u64; 3]> {
    // Only a comment, which PyTorch does not write, can follow the last record.
    let mut end = None;
    for comment in [0, u64::from(u16::MAX)] {
        let start = window.len().saturating_sub(END_LEN + comment);
        let mut records = window.at_most(start, END_LEN + comment)?.windows(END_LEN as usize);
        end = records.rposition(|record| record.starts_with(&END)).map(|at| start + at as u64);
        if end.is_some() {
            break;
        }
    }
    let Some(end) = end else {
        refuse!(Format, "the file is truncated or damaged: its zip directory is missing");
    };
    let mut locator = Fields(window.exactly(end.saturating_sub(LOCATOR_LEN), LOCATOR_LEN)?);
    if locator.signature(LOCATOR_64).is_ok() {
        let [_disk, start] = locator.numbers([4, 8])?;
        let mut record = Fields(window.exactly(start, 56)?);
        record.signature(END_64)?;
        record.take(28)?;
        record.numbers([8, 8, 8])
    } else {
        Fields(&window.exactly(end, END_LEN)?[10..]).numbers([2, 4, 4])
    }
}

impl Member {
    fn parse(fields: &mut Fields) -> Result<Self> {
        fields.signature(CENTRAL_HEADER)?;
        let [_versions, flags, method, _time, checksum] = fields.numbers([4, 2, 2, 4, 4])?;
        let [mut stored_len, mut len] = fields.numbers([4, 4])?;
        let [name, extra, comment, _attributes, mut header] = fields.numbers([2, 2, 2, 8, 4])?;
        let (name, mut extra) = (fields.take(name)?.into(), Fields(fields.take(extra)?));
        fields.take(comment)?;
        while let Ok([tag, size]) = extra.numbers([2, 2]) {
            let mut wide = Fields(extra.take(size)?);
            for field in [&mut len, &mut stored_len, &mut header] {
                if tag == EXTRA_64 && *field == SEE_EXTRA {
                    [*field] = wide.numbers([8])?;
                }
            }
        }
        let is_stored = method == 0 && flags & 1 == 0;
        if is_stored && stored_len != len {
            return Err(damaged());
        }
        Ok(Member { name, is_stored, header, len, checksum: checksum as u32 })
    }

    /// Where its bytes start. Only the local header tells, since it alone holds their padding.
    pub(super) fn start(&self, window: &mut Window) -> Result<u64> {
        let name = || quoted(&String::from_utf8_lossy(&self.name));
        if !self.is_stored {
            refuse!(Unsupported, "{} is compressed or encrypted, which is not read", name());
        }
        let len = LOCAL_HEADER_LEN + self.name.len() as u64;
        let mut header = Fields(window.exactly(self.header, len)?);
        let is_header = header.take(26)?.starts_with(&LOCAL_HEADER);
        let [name_len, extra] = header.numbers([2, 2])?;
        if !is_header || name_len != self.name.len() as u64 || *header.0 != *self.name {
            refuse!(Format, "the file is damaged: {} has no zip header", name());
        }
        Ok(self.header + len + extra)
    }
}

fn damaged() -> Error {
    error!(Format, "the zip directory is damaged")
}

/// What is left of a record of little-endian fields.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        self.0.split_off(..len as usize).ok_or_else(damaged)
    }

    fn signature(&mut self, signature: [u8; 4]) -> Result<()> {
        if self.take(4)? == signature { Ok(()) } else { Err(damaged()) }
    }

    fn numbers<const N: usize>(&mut self, widths: [u64; N]) -> Result<[u64; N]> {
        let mut numbers = [0; N];
        for (number, width) in numbers.iter_mut().zip(widths) {
            *number = crate::pickle::little_endian(self.take(width)?);
        }
        Ok(numbers)
    }
}
