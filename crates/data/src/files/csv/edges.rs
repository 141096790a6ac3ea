//! How edge lists differ from CSV files: their layout, their comments, and the weights of NetworkX.

use csv::ByteRecord;

use super::layout::{Layout, preamble};
use super::pieces::Piece;
use super::records::{Sample, unquoted};
use super::{Csv, Header};
use crate::error::{Result, refuse};

const SOURCES: [&str; 6] = ["source", "src", "from", "node1", "node_1", "id1"];
const TARGETS: [&str; 7] = ["target", "dst", "to", "node2", "node_2", "id2", "destination"];
/// A header has at most so many lines before it, comments aside.
const MOST_TITLES: usize = 4;

/// The layout of the edge list that begins with `head`.
pub(super) fn layout(head: &Piece, options: &Csv) -> Result<Layout> {
    if head.bytes.starts_with(b"%%MatrixMarket") {
        refuse!(Format, "it is a Matrix Market file, whose first line of numbers is no edge");
    }
    let (given, mut start) = preamble(head, options)?;
    let lines = head.bytes[start..].split_inclusive(|byte| b"\r\n".contains(byte));
    start += lines
        .take_while(|line| line.trim_ascii().is_empty() || is_comment(line))
        .map(<[u8]>::len)
        .sum::<usize>();
    let text = &head.bytes[start..];
    let delimiter = given.or_else(|| guess_delimiter(text)).filter(|&delimiter| delimiter != b' ');
    let samples = samples(text, delimiter);
    let header = match options.header {
        Header::Found => find_header(&samples),
        Header::AtLine(_) => samples.first(),
        Header::Absent => None,
    };
    start += header.map_or(0, |header| header.place.end);
    let (mut names, mut ends) = (vec!["weight".to_owned(); 3], [0, 1]);
    if let Some(header) = header {
        let mut named = (0..header.cells.len()).filter(|&at| !header.cells[at].is_empty());
        if let Some(found) = named_ends(header).or_else(|| Some([named.next()?, named.next()?])) {
            (names, ends) = (header.cells.clone(), found);
        }
    }
    names
        .iter_mut()
        .filter(|name| name.eq_ignore_ascii_case("weight"))
        .for_each(|name| name.make_ascii_lowercase());
    (names[ends[0]], names[ends[1]]) = ("source".to_owned(), "target".to_owned());
    Ok(Layout { delimiter, start, names, is_padded: true, ends: Some(ends) })
}

/// The first records that are no comments, with bare cells.
fn samples(text: &[u8], delimiter: Option<u8>) -> Vec<Sample> {
    let mut samples = Sample::first_of(text, delimiter);
    samples.retain(|sample| !is_comment(sample.cells[0].as_bytes()));
    samples
        .iter_mut()
        .flat_map(|sample| &mut sample.cells)
        .for_each(|cell| *cell = unquoted(cell.trim()).to_owned());
    samples
}

fn find_header(samples: &[Sample]) -> Option<&Sample> {
    let is_integer = |cell: &String| cell.parse::<f64>().is_ok_and(|number| number.fract() == 0.0);
    let is_numeric = |sample: &Sample| {
        sample.cells.iter().take(2).all(|cell| cell.is_empty() || is_integer(cell))
    };
    let is_text = |sample: &Sample| !sample.cells.iter().take(2).any(is_integer);
    let before_numbers = samples.iter().rposition(|sample| !is_numeric(sample));
    let before_numbers = before_numbers.filter(|&last| {
        last + 1 < samples.len() && last <= MOST_TITLES && samples[..=last].iter().all(is_text)
    });
    let named =
        samples.iter().take(MOST_TITLES + 1).position(|sample| named_ends(sample).is_some());
    named.or(before_numbers).map(|at| &samples[at])
}

fn named_ends(sample: &Sample) -> Option<[usize; 2]> {
    let find = |known: &[&str]| {
        sample
            .cells
            .iter()
            .position(|cell| known.iter().any(|name| name.eq_ignore_ascii_case(cell)))
    };
    Some([find(&SOURCES)?, find(&TARGETS)?])
}

/// The delimiter that most lines have, or `None` for blanks.
fn guess_delimiter(text: &[u8]) -> Option<u8> {
    let is_usual = |&delimiter: &u8| {
        let samples = samples(text, Some(delimiter));
        // A comma can also be within the weight of a line that has blanks.
        let has_it = |sample: &&Sample| {
            sample.cells.len() > 1 && !is_spaced(&sample.cells[0]) && !sample.cells[0].contains('{')
        };
        let is_lone = |sample: &&Sample| {
            sample.cells.len() == 1 && !sample.cells[0].contains([' ', '\t', ';', ','])
        };
        let count = samples.iter().filter(has_it).count();
        count > 0 && 2 * count >= samples.len() - samples.iter().filter(is_lone).count()
    };
    b"\t;,".iter().copied().find(is_usual)
}

/// Whether `cell` is several integers.
fn is_spaced(cell: &str) -> bool {
    cell.split_whitespace().nth(1).is_some()
        && cell.split_whitespace().all(|word| word.parse::<i128>().is_ok())
}

fn is_comment(text: &[u8]) -> bool {
    matches!(text.trim_ascii().first(), Some(b'#' | b'%'))
}

/// Leaves in `bare` what the `cells` of an edge on this `line` say, which is nothing for a comment. A comment
/// may also end the line, and the weight may be in Python's dictionary of attributes, as NetworkX writes it.
pub(super) fn strip(cells: &ByteRecord, line: usize, bare: &mut ByteRecord) -> Result<()> {
    bare.clear();
    for (at, cell) in cells.iter().map(<[u8]>::trim_ascii).enumerate() {
        if (at == 0 || cell.len() == 1) && is_comment(cell) {
            break;
        } else if at == 2 && cell.starts_with(b"{") {
            let rest = Vec::from_iter(cells.iter().skip(at)).join(&b' ');
            let rest = String::from_utf8_lossy(&rest);
            let weight = rest
                .split_once("'weight':")
                .and_then(|(_, after)| after.split([' ', ',', '}']).find(|word| !word.is_empty()));
            bare.push_field(weight.unwrap_or("1").as_bytes());
            break;
        } else if cells.len() == 1 && str::from_utf8(cell).is_ok_and(is_spaced) {
            refuse!(
                Format,
                "line {line} has blanks between its ids, where the others have a delimiter"
            );
        }
        let comment = cell.windows(3).position(|three| three == b" # ");
        bare.push_field(&cell[..comment.unwrap_or(cell.len())]);
        if comment.is_some() {
            break;
        }
    }
    Ok(())
}
