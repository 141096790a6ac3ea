//! Telling the header from a title and notes above it.

use super::evidence::is_missing;
use super::number::{Mark, is_number};
use super::records::Sample;

/// So many records can pass for a header before they are taken for rows of text.
const MOST_CANDIDATES: usize = 4;

/// The place of the header among `samples`, or else those of two records that both look like it.
pub(super) fn find(samples: &[Sample]) -> Result<usize, [usize; 2]> {
    let mut widths: Vec<_> = samples.iter().map(Sample::used).collect();
    widths.sort_unstable();
    // One record with too many cells must not make a title of all the others.
    let full = widths[widths.len() - 1 - usize::from(widths.len() > 2 && widths[0] > 1)];
    let full_ones = (0..samples.len()).filter(|&at| samples[at].used() >= full);
    let candidates: Vec<_> =
        full_ones.clone().take_while(|&at| stray_number(&samples[at].cells).is_none()).collect();
    let follows_a_gap = |at: usize| {
        samples[at].follows_a_gap && !samples.get(at + 1).is_some_and(|next| next.follows_a_gap)
    };
    let named =
        candidates.iter().take(MOST_CANDIDATES).copied().rfind(|&at| names_numbers(&samples[at..]));
    let are_prose_before = |at: usize| {
        candidates.iter().take_while(|&&other| other < at).all(|&other| is_prose(&samples[other]))
    };
    let first_plain =
        candidates.iter().take(MOST_CANDIDATES).copied().find(|&at| !is_prose(&samples[at]));
    match (candidates.first().copied(), named.or(first_plain)) {
        (Some(_), Some(at)) if follows_a_gap(at) || (named.is_some() && are_prose_before(at)) => {
            Ok(at)
        }
        (Some(first), Some(at)) if at != first => Err([first, at]),
        (Some(first), _) if samples[..first].iter().all(is_prose) => Ok(first),
        (first, _) => {
            let first = first.or(full_ones.min()).expect("that width is one of theirs");
            Ok(samples[..first]
                .iter()
                .position(|sample| sample.used() > (full / 2).max(1))
                .unwrap_or(first))
        }
    }
}

/// Whether the first of `samples` has text in some column where all the others that have a value have a number.
fn names_numbers(samples: &[Sample]) -> bool {
    samples[0].cells.iter().enumerate().any(|(at, name)| {
        let mut values = samples[1..]
            .iter()
            .filter_map(|sample| sample.cells.get(at))
            .filter(|cell| !is_missing(cell))
            .peekable();
        !is_missing(name)
            && !has_a_number(name)
            && values.peek().is_some()
            && values.all(|cell| has_a_number(cell))
    })
}

/// Whether a blank follows each delimiter, as in a sentence.
pub(super) fn is_prose(sample: &Sample) -> bool {
    sample.used() > 1 && sample.cells[1..sample.used()].iter().all(|cell| cell.starts_with(' '))
}

pub(super) fn has_a_number(cell: &str) -> bool {
    cell.contains(|it: char| it.is_ascii_digit())
        && [Mark::Point, Mark::Comma].iter().any(|&mark| is_number(cell.trim(), mark))
}

/// A number among `names` that suggests a record of values. Years do not, and nor does a count beside other
/// names.
pub(super) fn stray_number(names: &[String]) -> Option<&str> {
    let numbers: Vec<_> =
        names.iter().map(|name| name.trim()).filter(|name| has_a_number(name)).collect();
    let whole: Vec<i64> = numbers.iter().map_while(|number| number.parse().ok()).collect();
    let are_years = whole.iter().all(|year| (1800..2200).contains(year));
    let is_count =
        whole.len() > 2 && whole.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    let are_names =
        whole.len() == numbers.len() && numbers.len() < names.len() && (are_years || is_count);
    numbers.first().copied().filter(|_| !are_names)
}
