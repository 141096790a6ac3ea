//! Edge lists.

use std::path::Path;

use super::Csv;
use super::layout::{Layout, announced_delimiter};
use super::pieces::Piece;
use super::read::read;
use super::records::Sample;
use crate::error::{Result, refuse};
use crate::table::Table;

const SOURCES: [&str; 7] = ["source", "src", "from", "u", "node1", "node_1", "id1"];
const TARGETS: [&str; 8] = ["target", "dst", "to", "v", "node2", "node_2", "id2", "destination"];
/// A header has at most so many lines before it, comments aside.
const MOST_TITLES: usize = 4;

impl Table {
    /// The edges in a text file, as the columns `source`, `target` and, if it has one, `weight`.
    ///
    /// A line has two ids and perhaps a weight, with blanks, tabs, commas or semicolons between them. One id alone is a
    /// vertex, and gets a null for its target. Ids are `Int64` if all are integers, and else text. Comments begin with
    /// `#` or `%`. Under a header, the ends are the columns with names such as `source` and `target`, or else the first
    /// two, and only a column named `weight` is the weight.
    ///
    /// # Errors
    /// As [`Table::read_csv`], or if it is a Matrix Market file.
    pub fn read_edge_list(path: impl AsRef<Path>) -> Result<Table> {
        read(path.as_ref(), &Csv::new(), &layout)
    }
}

fn layout(head: &Piece) -> Result<Layout> {
    if head.bytes.starts_with(b"%%MatrixMarket") {
        refuse!(Format, "it is a Matrix Market file, whose first line of numbers is no edge");
    }
    let (announced, mut skipped) = announced_delimiter(&head.bytes);
    let lines = head.bytes[skipped..].split_inclusive(|byte| b"\r\n".contains(byte));
    let is_note = |line: &&[u8]| matches!(line.trim_ascii().first(), None | Some(b'#' | b'%'));
    skipped += lines.take_while(is_note).map(<[u8]>::len).sum::<usize>();
    let text = &head.bytes[skipped..];
    let delimiter = announced.or_else(|| guess_delimiter(text));
    let samples = Sample::first_of(text, delimiter);
    let mut layout = Layout { delimiter, start: skipped, is_padded: true, ..Layout::default() };

    let find = |sample: &Sample, known: &[&str]| {
        sample
            .cells
            .iter()
            .position(|cell| known.iter().any(|name| name.eq_ignore_ascii_case(cell.trim())))
    };
    let named_ends = |sample: &Sample| Some([find(sample, &SOURCES)?, find(sample, &TARGETS)?]);
    let is_numeric = |sample: &Sample| {
        sample
            .cells
            .iter()
            .take(2)
            .all(|cell| cell.trim().is_empty() || cell.trim().parse::<i128>().is_ok())
    };
    // Single letters are as likely to be vertices.
    let is_named = |sample: &Sample| {
        named_ends(sample).is_some_and(|[source, _]| sample.cells[source].trim().len() > 1)
    };
    let before_numbers = samples
        .iter()
        .rposition(|sample| !is_numeric(sample) && !sample.cells[0].starts_with(['#', '%']));
    let before_numbers = before_numbers.filter(|&last| {
        last + 1 < samples.len()
            && last <= MOST_TITLES
            && !samples[..=last].iter().any(has_an_integer_id)
    });
    let header = samples
        .iter()
        .take(MOST_TITLES + 1)
        .position(is_named)
        .or(before_numbers)
        .map(|at| &samples[at]);
    layout.start += header.map_or(0, |header| header.place.end);
    let (mut names, ends) = match header.filter(|header| header.cells.len() > 1) {
        Some(header) => (
            Vec::from_iter(header.cells.iter().map(|cell| cell.trim().to_owned())),
            named_ends(header).unwrap_or([0, 1]),
        ),
        None => (vec!["weight".to_owned(); 3], [0, 1]),
    };
    names
        .iter_mut()
        .filter(|name| name.eq_ignore_ascii_case("weight"))
        .for_each(|name| name.make_ascii_lowercase());
    (names[ends[0]], names[ends[1]]) = ("source".to_owned(), "target".to_owned());
    Ok(Layout { names, ends: Some(ends), ..layout })
}

fn has_an_integer_id(sample: &Sample) -> bool {
    sample.cells.first().is_some_and(|cell| cell.trim().parse::<i128>().is_ok())
}

/// The delimiter that most lines have, or `None` for blanks. A comma after a blank is within a weight or a dictionary.
fn guess_delimiter(text: &[u8]) -> Option<u8> {
    let is_usual = |&delimiter: &u8| {
        let samples = Sample::first_of(text, Some(delimiter));
        let is_spaced = |first: &str| {
            first.contains('{')
                || (first.trim().contains(' ')
                    && first.split_whitespace().all(|word| word.parse::<i128>().is_ok()))
        };
        let has_it = |sample: &&Sample| sample.cells.len() > 1 && !is_spaced(&sample.cells[0]);
        let is_lone = |sample: &&Sample| {
            sample.cells.len() == 1 && !sample.cells[0].trim().contains([' ', '\t', ';', ','])
        };
        let count = samples.iter().filter(has_it).count();
        count > 0 && 2 * count >= samples.len() - samples.iter().filter(is_lone).count()
    };
    b"\t;,".iter().copied().find(is_usual)
}
