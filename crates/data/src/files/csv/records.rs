//! Splitting text into records of cells.

use std::ops::Range;

use csv::{ByteRecord, ReaderBuilder};
use isoshard::{Error, ErrorKind};

use super::pieces::line_breaks;

/// Reads records, and passes over those whose cells are all blank.
pub(super) enum Records<'a> {
    Delimited(Box<csv::Reader<&'a [u8]>>),
    /// Cells with blanks between them, and how far those have been read.
    Spaced(&'a [u8], usize),
}

impl<'a> Records<'a> {
    pub(super) fn new(bytes: &'a [u8], delimiter: Option<u8>) -> Self {
        let Some(delimiter) = delimiter else { return Records::Spaced(bytes, 0) };
        Records::Delimited(
            ReaderBuilder::new()
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true)
                .from_reader(bytes)
                .into(),
        )
    }

    /// Puts the next record in `cells`, and tells which bytes it took.
    pub(super) fn next(&mut self, cells: &mut ByteRecord) -> Option<Range<usize>> {
        loop {
            let place = match self {
                Records::Delimited(reader) => {
                    let start = reader.position().byte() as usize;
                    let has_one = reader
                        .read_byte_record(cells)
                        .expect("it reads memory, and takes any number of cells");
                    has_one.then(|| start..reader.position().byte() as usize)?
                }
                Records::Spaced(bytes, at) => {
                    let line =
                        bytes[*at..].split_inclusive(|byte| b"\r\n".contains(byte)).next()?;
                    cells.clear();
                    let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                    cells.extend(words.take_while(|word| !b"#%".contains(&word[0])));
                    std::mem::replace(at, *at + line.len())..*at
                }
            };
            if !cells.as_slice().trim_ascii().is_empty() {
                return Some(place);
            }
        }
    }
}

/// `text` without the quotes around it, which were not taken for such, since blanks came first.
pub(super) fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text)
}

pub(super) fn not_utf8(line: usize) -> Error {
    let advice = "if it is text, name its encoding with `Csv::encoding`, such as \"windows-1252\"";
    Error::new(ErrorKind::Format, format_args!("line {line} is not UTF-8; {advice}"))
}

/// One of the first records of a file.
#[derive(Debug)]
pub(super) struct Sample {
    pub(super) place: Range<usize>,
    pub(super) cells: Vec<String>,
    /// Whether a blank row parts it from the record before it.
    pub(super) follows_a_gap: bool,
}

impl Sample {
    /// The first 200 records of `bytes`.
    pub(super) fn first_of(bytes: &[u8], delimiter: Option<u8>) -> Vec<Sample> {
        let (mut records, mut cells) = (Records::new(bytes, delimiter), ByteRecord::new());
        let is_break = |at: &usize| b"\r\n".contains(&bytes[*at]);
        // Where the text of the last record has ended.
        let mut last = None;
        let next = || {
            let place = records.next(&mut cells)?;
            let (start, end) =
                (place.clone().find(|at| !is_break(at))?, place.clone().rfind(|at| !is_break(at))?);
            let follows_a_gap =
                last.replace(end + 1).is_some_and(|last| line_breaks(&bytes[last..start]) > 1);
            let cells =
                cells.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect();
            Some(Sample { place, cells, follows_a_gap })
        };
        std::iter::from_fn(next).take(200).collect()
    }

    /// The number of cells up to the last that is not blank.
    pub(super) fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }
}
