//! Finding a file's delimiter and header from its first records.

use rustc_hash::{FxHashMap, FxHashSet};

use super::number::{Mark, is_number};
use super::pieces::Piece;
use super::records::Sample;
use super::{Csv, Header, unguarded};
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
        let (announced, mut skipped) = announced_delimiter(&head.bytes);
        if let Header::AtLine(line) = options.header {
            let mut starts =
                (0..head.bytes.len()).filter(|&at| at == 0 || is_line_start(&head.bytes, at));
            let Some(start) = line.checked_sub(1).and_then(|before| starts.nth(before)) else {
                refuse!(
                    Argument,
                    "there is no line {line} in its first MiB, where the header must be"
                );
            };
            skipped = start;
        }
        let text = &head.bytes[skipped..];
        let delimiter = options
            .delimiter
            .map(|it| it as u8)
            .or(announced)
            .unwrap_or_else(|| guess_delimiter(text));
        let samples = Sample::first_of(text, Some(delimiter));
        if samples.is_empty() {
            refuse!(Format, "it is empty");
        }
        let header =
            &samples[if options.header == Header::Found { find_header(&samples) } else { 0 }];
        let line = head.line_at(skipped + header.place.start);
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
            return Err(super::read::not_utf8(line));
        } else if let Some(number) =
            stray_number(&header.cells).filter(|_| options.header == Header::Found)
        {
            refuse!(
                Format,
                "line {line} should name the columns, but has the number {number}; use `Csv::no_header` if there are no names, `Csv::header_line` if they are there or elsewhere, or `Csv::delimiter` if it is not {:?}",
                delimiter as char
            );
        }
        let name = |cell: &String| {
            if options.is_verbatim { cell.clone() } else { unguarded(cell.trim()).to_owned() }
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

fn is_line_start(bytes: &[u8], at: usize) -> bool {
    bytes[at - 1] == b'\n' || (bytes[at - 1] == b'\r' && bytes[at] != b'\n')
}

/// The delimiter that a first line such as Excel's `sep=;` gives, and the length of that line.
pub(super) fn announced_delimiter(bytes: &[u8]) -> (Option<u8>, usize) {
    match *bytes {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => (Some(delimiter), 5),
        _ => (None, 0),
    }
}

/// The delimiter that gives most records one number of cells. A comma loses a tie, since numbers and prose have it too.
pub(super) fn guess_delimiter(text: &[u8]) -> u8 {
    let score = |delimiter: u8| {
        let lens: Vec<_> = Sample::first_of(text, Some(delimiter))
            .iter()
            .map(|sample| sample.cells.len())
            .collect();
        let first = lens.iter().position(|&len| len > 1)?;
        let count = |len: usize| lens[first..].iter().filter(|&&other| other == len).count();
        let agreeing = lens[first..].iter().filter(|&&len| len > 1).map(|&len| count(len)).max()?;
        // Otherwise it is one column, some of whose values have that character.
        (first == 0 || (agreeing > count(1).max(1) && delimiter != b'|'))
            .then_some((agreeing, delimiter))
    };
    b",|;\t"
        .iter()
        .copied()
        .filter_map(score)
        .max_by_key(|(agreeing, _)| *agreeing)
        .map_or(NO_DELIMITER, |(_, best)| best)
}

/// The place of the header among `samples`, which may begin with a title and notes.
fn find_header(samples: &[Sample]) -> usize {
    let mut widths: Vec<_> = samples.iter().map(Sample::used).collect();
    widths.sort_unstable();
    // One record with too many cells must not make a title of all the others.
    let full = widths[widths.len() - 1 - (widths.len() > 2) as usize];
    let has_number = |sample: &Sample| sample.cells.iter().any(|cell| has_any_number(cell));
    let first_full = samples
        .iter()
        .position(|sample| sample.used() >= full)
        .expect("that width is one of theirs");
    let is_sure = !has_number(&samples[first_full])
        && samples[first_full + 1..].iter().any(has_number)
        && !samples[..first_full]
            .iter()
            .skip(1)
            .any(|sample| has_number(sample) && sample.used() > 1);
    let is_wide = |sample: &Sample| sample.used() > (full / 2).max(1);
    samples[..first_full].iter().position(is_wide).filter(|_| !is_sure).unwrap_or(first_full)
}

fn has_any_number(cell: &str) -> bool {
    cell.contains(|it: char| it.is_ascii_digit())
        && [Mark::Point, Mark::Comma].iter().any(|&mark| is_number(cell.trim(), mark))
}

/// A number among `names` that suggests a record of values. Years do not, and nor does a count beside other names.
fn stray_number(names: &[String]) -> Option<&str> {
    let numbers: Vec<_> =
        names.iter().map(|name| name.trim()).filter(|name| has_any_number(name)).collect();
    let whole: Vec<i64> = numbers.iter().map_while(|number| number.parse().ok()).collect();
    let are_years = whole.iter().all(|year| (1800..2200).contains(year));
    let is_count =
        whole.len() > 2 && whole.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    let are_names =
        whole.len() == numbers.len() && numbers.len() < names.len() && (are_years || is_count);
    numbers.first().copied().filter(|_| !are_names)
}
