//! Splitting text into records of cells.

use std::ops::Range;

use csv::{ByteRecord, ReaderBuilder};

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
                    split_spaced(line, cells);
                    std::mem::replace(at, *at + line.len())..*at
                }
            };
            if !cells.as_slice().trim_ascii().is_empty() {
                return Some(place);
            }
        }
    }
}

/// A line of an edge list. It may end in a comment, or in Python's dictionary of attributes, as NetworkX writes it.
fn split_spaced(line: &[u8], cells: &mut ByteRecord) {
    cells.clear();
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        match word[0] {
            b'#' | b'%' => return,
            b'{' if cells.len() == 2 => {
                let mut rest = [word]
                    .into_iter()
                    .chain(words)
                    .skip_while(|word| !word.ends_with(b"'weight':"));
                let weight = rest.nth(1).unwrap_or_default();
                return cells.push_field(
                    weight.strip_suffix(b"}").or(weight.strip_suffix(b",")).unwrap_or(weight),
                );
            }
            _ => cells.push_field(word),
        }
    }
}

/// One of the first records of a file.
#[derive(Debug)]
pub(super) struct Sample {
    pub(super) place: Range<usize>,
    pub(super) cells: Vec<String>,
}

impl Sample {
    /// The first 200 records of `bytes`.
    pub(super) fn first_of(bytes: &[u8], delimiter: Option<u8>) -> Vec<Sample> {
        let (mut records, mut cells) = (Records::new(bytes, delimiter), ByteRecord::new());
        let next = || {
            let place = records.next(&mut cells)?;
            Some(Sample {
                place,
                cells: cells
                    .iter()
                    .map(|cell| String::from_utf8_lossy(cell).into_owned())
                    .collect(),
            })
        };
        std::iter::from_fn(next).take(200).collect()
    }

    /// The number of cells up to the last that is not blank.
    pub(super) fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }
}
