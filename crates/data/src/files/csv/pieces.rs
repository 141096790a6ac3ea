//! Cutting a file's text between records, without splitting those into cells.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use memchr::{memchr, memchr_iter, memrchr2};

use crate::error::{Result, refuse};

const MOST_RECORD_BYTES: usize = 64 << 20;

/// Whole records, and the number of their first line.
#[derive(Debug)]
pub(super) struct Piece {
    pub(super) line: usize,
    pub(super) bytes: Vec<u8>,
}

impl Piece {
    /// The line of the first character from `offset` on that is no line break.
    pub(super) fn line_at(&self, offset: usize) -> usize {
        self.line_counter()(offset)
    }

    /// [`Piece::line_at`] for offsets that ascend, in one pass.
    pub(super) fn line_counter(&self) -> impl FnMut(usize) -> usize {
        let (mut counted, mut line) = (0, self.line);
        move |offset| {
            let blank =
                self.bytes[offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            line +=
                line_breaks(&self.bytes[std::mem::replace(&mut counted, offset + blank)..counted]);
            line
        }
    }
}

pub(super) struct Cutter {
    reader: DecodeReaderBytes<File, Vec<u8>>,
    /// What has been read and not yet given out.
    rest: Piece,
    has_all: bool,
}

impl Cutter {
    pub(super) fn open(path: &Path, label: Option<&str>) -> Result<Cutter> {
        let encoding = label.and_then(|label| Encoding::for_label(label.as_bytes()));
        if let (Some(label), None) = (label, encoding) {
            refuse!(Argument, "there is no encoding {label:?}");
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        let reader = decoder.build(File::open(path)?);
        Ok(Cutter { reader, rest: Piece { line: 1, bytes: Vec::new() }, has_all: false })
    }

    /// The whole lines in about the first `size` bytes, which are still to be given out.
    pub(super) fn head(&mut self, mut size: usize) -> Result<Piece> {
        loop {
            self.fill(size)?;
            let bytes = &self.rest.bytes;
            match memrchr2(b'\r', b'\n', bytes) {
                _ if self.has_all => return Ok(Piece { line: 1, bytes: bytes.clone() }),
                Some(last) => return Ok(Piece { line: 1, bytes: bytes[..=last].to_vec() }),
                None if size < MOST_RECORD_BYTES => size *= 2,
                None => refuse!(Format, "line 1 takes over 64 MiB"),
            }
        }
    }

    /// Passes over `len` bytes of the head.
    pub(super) fn skip(&mut self, len: usize) {
        self.take(len + usize::from(len > 0 && self.rest.bytes[len - 1..].starts_with(b"\r\n")));
    }

    /// Reads on until it holds so many bytes, or the file ends.
    fn fill(&mut self, size: usize) -> Result<()> {
        let lacking = size.saturating_sub(self.rest.bytes.len());
        if !self.has_all {
            let read = self.reader.by_ref().take(lacking as u64).read_to_end(&mut self.rest.bytes);
            self.has_all = read? < lacking;
        }
        Ok(())
    }

    /// The first `len` bytes that it holds.
    fn take(&mut self, len: usize) -> Piece {
        let (line, bytes) =
            (self.rest.line + line_breaks(&self.rest.bytes[..len]), self.rest.bytes.split_off(len));
        std::mem::replace(&mut self.rest, Piece { line, bytes })
    }

    /// The next records, in about `size` bytes. Cells can be quoted only where there is a `delimiter`.
    pub(super) fn next(&mut self, mut size: usize, delimiter: Option<u8>) -> Result<Option<Piece>> {
        loop {
            self.fill(size + 1)?;
            let bytes = &self.rest.bytes;
            let is_last = self.has_all && bytes.len() <= size;
            // A carriage return must not be parted from its line feed.
            let len = bytes.len().min(size);
            let len = len + usize::from(!is_last && bytes[len - 1..].starts_with(b"\r\n"));
            match (scan(&bytes[..len], delimiter), is_last) {
                ((_, Some(quote)), true) => refuse!(
                    Format,
                    "line {}: a quote is opened and never closed",
                    self.rest.line_at(quote)
                ),
                (_, true) => return Ok((len > 0).then(|| self.take(len))),
                ((Some(end), _), false) => return Ok(Some(self.take(end))),
                _ if size < MOST_RECORD_BYTES => size = MOST_RECORD_BYTES.min(2 * size),
                _ => refuse!(
                    Format,
                    "line {}: the record takes over 64 MiB; a quote may have been left open",
                    self.rest.line_at(0)
                ),
            }
        }
    }
}

/// The end of the last whole record in `bytes`, which begin with a record, and the place of a quote that is
/// left open.
fn scan(bytes: &[u8], delimiter: Option<u8>) -> (Option<usize>, Option<usize>) {
    let (mut at, mut end) = (0, None);
    loop {
        // A quote within a cell is an ordinary character.
        let opens = |quote: &usize| {
            *quote == 0
                || [b'\r', b'\n']
                    .map(Some)
                    .into_iter()
                    .chain([delimiter])
                    .any(|it| it == Some(bytes[quote - 1]))
        };
        let opening = delimiter
            .and_then(|_| memchr_iter(b'"', &bytes[at..]).map(|found| at + found).find(opens));
        end = memrchr2(b'\r', b'\n', &bytes[at..opening.unwrap_or(bytes.len())])
            .map(|found| at + found + 1)
            .or(end);
        let Some(opening) = opening else { return (end, None) };
        at = opening;
        while bytes.get(at) == Some(&b'"') {
            let Some(found) = memchr(b'"', &bytes[at + 1..]) else { return (end, Some(opening)) };
            at += found + 2;
        }
    }
}

pub(super) fn line_breaks(bytes: &[u8]) -> usize {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    memchr_iter(b'\n', bytes).count() + lone_returns.count()
}
