//! Numbers as people write them.

use std::borrow::Cow;

/// What stands before a fraction. The other may group thousands, and so may blanks and apostrophes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub(super) fn of(mark: char) -> Mark {
        if mark == ',' { Mark::Comma } else { Mark::Point }
    }

    /// It, and the other.
    fn characters(self) -> (char, char) {
        if self == Mark::Point { ('.', ',') } else { (',', '.') }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Whole,
    Fraction,
    /// Digits that a number would not keep: a leading zero, or more than 64 bits of them.
    Code,
}

pub(super) fn is_number(text: &str, mark: Mark) -> bool {
    form(text, mark).is_some()
}

/// What kind of number `text` is, if any.
pub(super) fn form(text: &str, mark: Mark) -> Option<Form> {
    let (own, other) = mark.characters();
    let unsigned = text.strip_prefix(['+', '-', '\u{2212}']).unwrap_or(text);
    let (first, mut rest) = split_digits(unsigned);
    if first.is_empty()
        && ["inf", "infinity", "nan"].iter().any(|word| word.eq_ignore_ascii_case(rest))
    {
        return Some(Form::Fraction);
    }
    let is_separator =
        |it: &char| [other, ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}'].contains(it);
    if let Some(separator) = rest.chars().next().filter(is_separator) {
        if !(1..=3).contains(&first.len()) || first.starts_with('0') {
            return None;
        }
        while let Some((group, after)) = rest.strip_prefix(separator).map(split_digits) {
            rest = (group.len() == 3).then_some(after)?;
        }
    }
    let has_zero = first.len() > 1 && first.starts_with('0');
    if rest.is_empty() && !first.is_empty() {
        let is_too_long = unsigned.len() > 18 && plain(text, mark).parse::<i64>().is_err();
        return Some(if has_zero || is_too_long { Form::Code } else { Form::Whole });
    }
    let (fraction, rest) = rest.strip_prefix(own).map_or(("", rest), split_digits);
    let exponent = rest
        .strip_prefix(['e', 'E'])
        .map(|it| split_digits(it.strip_prefix(['+', '-']).unwrap_or(it)));
    let is_whole_text =
        exponent.map_or(rest.is_empty(), |(digits, rest)| !digits.is_empty() && rest.is_empty());
    (is_whole_text && first.len() + fraction.len() > 0).then_some(if has_zero {
        Form::Code
    } else {
        Form::Fraction
    })
}

/// A number as Rust would parse it.
pub(super) fn plain(text: &str, mark: Mark) -> Cow<'_, str> {
    let is_kept = |it: char| it.is_ascii_alphanumeric() || it == '+' || it == '-';
    if text.chars().all(|it| is_kept(it) || (it == '.' && mark == Mark::Point)) {
        return text.into();
    }
    let translate = |it: char| match it {
        '\u{2212}' => Some('-'),
        _ if it == mark.characters().0 => Some('.'),
        _ => is_kept(it).then_some(it),
    };
    text.chars().filter_map(translate).collect()
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}
