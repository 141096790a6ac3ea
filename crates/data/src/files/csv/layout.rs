//! Finding a file's delimiter and header from its first records.

use rustc_hash::{FxHashMap, FxHashSet};

use super::formula::unguarded;
use super::pieces::Piece;
use super::records::{Sample, not_utf8, unquoted};
use super::{Csv, Header, header};
use crate::error::{Result, refuse};

/// The delimiter of a file that has one column: ASCII's unit separator, which text does not use.
pub(super) const NO_DELIMITER: u8 = 0x1f;

#[derive(Debug, Default)]
pub(super) struct Layout {
    /// `None` stands for any blanks.
    pub(super) delimiter: Option<u8>,
    /// The offset of the first record that has values.
    pub(super) start: usize,
    /// A column whose name is blank and which has no values is dropped.
    pub(super) names: Vec<String>,
    /// Whether its writer put blanks around the cells.
    pub(super) is_padded: bool,
    /// For an edge list, the columns of the two ends. Its records may lack cells, and have more.
    pub(super) ends: Option<[usize; 2]>,
}

impl Layout {
    /// The layout of the CSV file that begins with `head`.
    pub(super) fn of_table(head: &Piece, options: &Csv) -> Result<Layout> {
        let (given, skipped) = preamble(head, options)?;
        let text = &head.bytes[skipped..];
        let delimiter = given.unwrap_or_else(|| guess_delimiter(text));
        let samples = Sample::first_of(text, Some(delimiter));
        if samples.is_empty() {
            refuse!(Format, "it is empty");
        }
        let line_of = |at: usize| head.line_at(skipped + samples[at].place.start);
        let at = match if options.header == Header::Found { header::find(&samples) } else { Ok(0) }
        {
            Ok(at) => at,
            Err(both) => {
                let [first, second] = both.map(line_of);
                refuse!(
                    Format,
                    "line {first} and line {second} could each be the header; use `Csv::header_line`"
                );
            }
        };
        let (header, line) = (&samples[at], line_of(at));
        if options.header == Header::Absent {
            let names = vec![String::new(); header.cells.len()];
            return Ok(Layout {
                delimiter: Some(delimiter),
                start: skipped,
                names,
                ..Layout::default()
            });
        } else if str::from_utf8(&text[header.place.clone()]).is_err()
            || text[header.place.clone()].contains(&0)
        {
            return Err(not_utf8(line));
        } else if let Some(number) =
            header::stray_number(&header.cells).filter(|_| options.header == Header::Found)
        {
            refuse!(
                Format,
                "line {line} should name the columns, but has the number {number}; use `Csv::no_header` if there are no names, `Csv::header_line` if they are there or elsewhere, or `Csv::delimiter` if it is not {:?}",
                delimiter as char
            );
        }
        let name = |cell: &String| {
            if options.is_verbatim {
                cell.clone()
            } else {
                unguarded(unquoted(cell.trim())).to_owned()
            }
        };
        let is_padded = !options.is_verbatim
            && header.cells.len() > 1
            && header.cells[1..].iter().all(|cell| cell.trim() != cell);
        let (start, names) = (skipped + header.place.end, header.cells.iter().map(name).collect());
        Ok(Layout { delimiter: Some(delimiter), start, names, is_padded, ends: None })
    }

    /// The cells that a record must have: those up to the last with a name, or all if none has one.
    pub(super) fn least_cells(&self) -> usize {
        self.names
            .iter()
            .rposition(|name| !name.is_empty())
            .map_or(self.names.len(), |last| last + 1)
    }

    /// A name for each column. A blank one becomes `column_3`, and a second `price` becomes `price_2`.
    pub(super) fn distinct_names(&self) -> Vec<String> {
        let (mut taken, mut repeats) =
            (FxHashSet::from_iter(self.names.iter().cloned()), FxHashMap::default());
        let name = |(at, name): (usize, &String)| {
            let count = repeats.entry(name.clone()).or_insert(0);
            *count += 1;
            let (stem, first) = match (&name[..], *count) {
                ("", _) => ("column", at + 1),
                (_, 1) => return name.clone(),
                repeated => repeated,
            };
            (first..)
                .map(|number| format!("{stem}_{number}"))
                .find(|name| taken.insert(name.clone()))
                .expect("the numbers have no end")
        };
        self.names.iter().enumerate().map(name).collect()
    }
}

/// The delimiter that `options` or a first line such as Excel's `sep=;` give, and the bytes that they say to
/// pass over.
pub(super) fn preamble(head: &Piece, options: &Csv) -> Result<(Option<u8>, usize)> {
    let bytes = &head.bytes[..];
    let (announced, mut skipped) = match *bytes {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => (Some(delimiter), 5),
        _ => (None, 0),
    };
    if let Header::AtLine(line) = options.header {
        let is_start = |&at: &usize| {
            at == 0 || bytes[at - 1] == b'\n' || (bytes[at - 1] == b'\r' && bytes[at] != b'\n')
        };
        match line.checked_sub(1).and_then(|before| (0..bytes.len()).filter(is_start).nth(before)) {
            Some(start) => skipped = start,
            None => refuse!(
                Argument,
                "there is no line {line} in its first MiB, where the header must be"
            ),
        }
    }
    Ok((options.delimiter.map(|it| it as u8).or(announced), skipped))
}

/// The delimiter that gives most records one number of cells. A comma loses a tie, since numbers and prose
/// have it too.
fn guess_delimiter(text: &[u8]) -> u8 {
    let score = |delimiter: u8| {
        let samples = Sample::first_of(text, Some(delimiter));
        let lens: Vec<_> = samples.iter().map(|sample| sample.cells.len()).collect();
        let first = lens.iter().position(|&len| len > 1)?;
        // The commas of a title say nothing, unless the whole file is written so.
        let is_padded = samples.last().is_some_and(header::is_prose);
        let counts = |sample: &&Sample| is_padded || !header::is_prose(sample);
        let count = |len: usize| {
            samples[first..]
                .iter()
                .filter(counts)
                .filter(|sample| sample.cells.len() == len)
                .count()
        };
        let agreeing = lens[first..].iter().filter(|&&len| len > 1).map(|&len| count(len)).max()?;
        // Otherwise it is one column, some of whose values have that character.
        let is_text = |sample: &Sample| {
            header::is_prose(sample) && !sample.cells.iter().any(|cell| header::has_a_number(cell))
        };
        let is_list = !samples[first].follows_a_gap
            && samples.iter().filter(|sample| sample.cells.len() > 1).all(is_text);
        (first == 0 || (agreeing > count(1).max(1) && delimiter != b'|' && !is_list))
            .then_some((agreeing, delimiter))
    };
    b",|;\t"
        .iter()
        .copied()
        .filter_map(score)
        .max_by_key(|(agreeing, _)| *agreeing)
        .map_or(NO_DELIMITER, |(_, best)| best)
}
