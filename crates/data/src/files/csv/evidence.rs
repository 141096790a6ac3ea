//! What a column's cells say of its type.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Float32Array, Float64Array, Int64Array, StringArray,
    UInt64Array,
};
use arrow::datatypes::DataType;
use isoshard::flow::Transfer;
use isoshard::{Error, ErrorKind};

use super::number::{Form, Mark, form, plain};
use crate::error::{Result, refuse};
use crate::rows::keys::cast;

/// What stands for a missing value, except in text.
const MARKERS: [&str; 10] =
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "\\N", "-"];

/// Something that a cell can show.
#[derive(Clone, Copy, Debug)]
enum Sign {
    Marker,
    Value,
    NotBoolean,
    NotNumber,
    /// It is a number with just one of the marks.
    OnlyPoint,
    OnlyComma,
    /// It is another number with each mark.
    Ambiguous,
    FractionWithPoint,
    FractionWithComma,
    /// With a point, it is not an integer with zeros after that.
    NotIntegral,
    Code,
}

/// For each [`Sign`], the first cell that shows it, after its line.
#[derive(Clone, Debug, Default, Transfer)]
pub(super) struct Evidence([Option<(usize, String)>; Sign::Code as usize + 1]);

/// How a column is converted.
#[derive(Clone, Debug)]
pub(super) struct Verdict {
    pub(super) of: DataType,
    mark: Mark,
}

impl Evidence {
    /// The evidence of `cells`, of which `line` tells where each is.
    pub(super) fn of(cells: &StringArray, line: impl Fn(usize) -> usize) -> Evidence {
        let mut evidence = Evidence::default();
        for (row, cell) in cells.iter().enumerate() {
            let Some(cell) = cell.map(str::trim).filter(|cell| !cell.is_empty()) else { continue };
            let may_be_integral = !evidence.has(Sign::NotIntegral);
            let mut note = |sign: Sign| {
                evidence.0[sign as usize]
                    .get_or_insert_with(|| (line(row), cell.chars().take(40).collect()));
            };
            let with_point = form(cell, Mark::Point);
            let has_mark = cell.bytes().any(|byte| byte == b'.' || byte == b',');
            let with_comma = if has_mark { form(cell, Mark::Comma) } else { with_point };
            match (with_point, with_comma) {
                (None, None) if MARKERS.contains(&cell) => {
                    note(Sign::Marker);
                    continue;
                }
                (None, None) => note(Sign::NotNumber),
                (Some(_), None) => note(Sign::OnlyPoint),
                (None, Some(_)) => note(Sign::OnlyComma),
                _ if has_mark => note(Sign::Ambiguous),
                _ => {}
            }
            let signs = [
                (true, Sign::Value),
                (boolean(cell).is_none(), Sign::NotBoolean),
                (with_point == Some(Form::Fraction), Sign::FractionWithPoint),
                (with_comma == Some(Form::Fraction), Sign::FractionWithComma),
                (may_be_integral && integer(cell, Mark::Point).is_none(), Sign::NotIntegral),
                (with_point.or(with_comma) == Some(Form::Code), Sign::Code),
            ];
            signs.into_iter().filter(|(is_shown, _)| *is_shown).for_each(|(_, sign)| note(sign));
            if evidence.has(Sign::NotNumber) && evidence.has(Sign::NotBoolean) {
                break;
            }
        }
        evidence
    }

    /// Adds that of later cells.
    pub(super) fn add(&mut self, later: Evidence) {
        self.0.iter_mut().zip(later.0).for_each(|(own, later)| *own = own.take().or(later));
    }

    fn has(&self, sign: Sign) -> bool {
        self.0[sign as usize].is_some()
    }

    pub(super) fn is_blank(&self) -> bool {
        !self.has(Sign::Value) && !self.has(Sign::Marker)
    }

    fn is_text(&self) -> bool {
        self.has(Sign::NotNumber)
            || self.has(Sign::Code)
            || (self.has(Sign::Marker) && !self.has(Sign::Value))
    }

    /// Whether every cell is an integer, if perhaps with zeros after a point.
    pub(super) fn has_only_integers(&self) -> bool {
        let others = [Sign::Marker, Sign::OnlyComma, Sign::Ambiguous, Sign::NotIntegral];
        !self.is_text() && !others.into_iter().any(|sign| self.has(sign))
    }

    /// The mark that its numbers show, if they show just one.
    pub(super) fn mark(&self) -> Option<Mark> {
        match (self.has(Sign::OnlyPoint), self.has(Sign::OnlyComma)) {
            _ if self.is_text() => None,
            (true, false) => Some(Mark::Point),
            (false, true) => Some(Mark::Comma),
            _ => None,
        }
    }

    /// The verdict on the column of this `name`, for which the user may have given a type and a mark. `usual`
    /// is the mark of the file's other columns, and `is_standard` tells that commas part its cells.
    pub(super) fn verdict(
        &self,
        name: &str,
        given: Option<&DataType>,
        given_mark: Option<Mark>,
        usual: Option<Mark>,
        is_standard: bool,
    ) -> Result<Verdict> {
        let witness = |sign: Sign| self.0[sign as usize].as_ref();
        let as_type = |of: DataType| Ok(Verdict::plain(of));
        let fault = |sign, what: &str| match witness(sign) {
            Some((line, cell)) => {
                refuse!(Format, "line {line}: {cell:?} in the column {name:?} {what}")
            }
            None => Ok(()),
        };
        match given {
            Some(of) if !of.is_numeric() => return as_type(of.clone()),
            Some(_) => fault(Sign::NotNumber, "is not a number")?,
            None if self.is_blank() => return as_type(DataType::Float64),
            None if self.has(Sign::Value) && !self.has(Sign::NotBoolean) => {
                return as_type(DataType::Boolean);
            }
            None if self.is_text() => return as_type(DataType::Utf8),
            None => {}
        }
        let shown = [(Sign::OnlyPoint, Mark::Point), (Sign::OnlyComma, Mark::Comma)];
        let shown = shown
            .into_iter()
            .filter_map(|(sign, mark)| Some((witness(sign)?.0, mark)))
            .min_by_key(|(line, _)| *line);
        // Between commas a point is the custom, and if other columns go against that, nothing is sure.
        let by_custom =
            witness(Sign::Ambiguous).is_none_or(|(_, cell)| is_standard && cell.contains('.'));
        let by_others = match usual {
            Some(Mark::Comma) if by_custom && self.has(Sign::Ambiguous) => None,
            _ => usual.or(by_custom.then_some(Mark::Point)),
        };
        let mark = given_mark.or(shown.map(|(_, mark)| mark)).or(by_others);
        if mark.is_none() {
            fault(
                Sign::Ambiguous,
                "may have a fraction or a group of thousands, and the other numbers do not tell; use `Csv::decimal_mark`",
            )?;
        }
        let (mark, contrary, fraction, own) = match mark {
            Some(Mark::Comma) => (Mark::Comma, Sign::OnlyPoint, Sign::FractionWithComma, "comma"),
            _ => (Mark::Point, Sign::OnlyComma, Sign::FractionWithPoint, "point"),
        };
        let source = shown
            .filter(|_| given_mark.is_none())
            .map_or("was asked for".to_owned(), |(line, _)| format!("line {line} has"));
        fault(
            contrary,
            &format!(
                "is no number with a decimal {own}, which {source}; `Csv::column` can read it as text"
            ),
        )?;
        if given.is_some_and(DataType::is_integer) {
            fault(fraction, "is not an integer")?;
        }
        let found = if self.has(fraction) { DataType::Float64 } else { DataType::Int64 };
        Ok(Verdict { of: given.cloned().unwrap_or(found), mark })
    }
}

impl Verdict {
    pub(super) fn plain(of: DataType) -> Verdict {
        Verdict { of, mark: Mark::Point }
    }

    /// `cells` as its type, or else the row of one that does not fit, if that can be told, and the cause.
    pub(super) fn convert(
        &self,
        cells: &ArrayRef,
    ) -> std::result::Result<ArrayRef, (Option<usize>, Error)> {
        if self.of == DataType::Utf8 {
            return Ok(Arc::clone(cells));
        }
        self.convert_all(cells).map_err(|error| {
            let row = (0..cells.len()).find(|&row| self.convert_all(&cells.slice(row, 1)).is_err());
            (row, error)
        })
    }

    fn convert_all(&self, cells: &ArrayRef) -> Result<ArrayRef> {
        let values = cells
            .as_string::<i32>()
            .iter()
            .map(|cell| cell.map(str::trim).filter(|cell| !is_missing(cell)));
        let misfit = || Error::new(ErrorKind::Format, format_args!("it does not fit {}", self.of));
        macro_rules! parsed {
            ($Array:ty, $parse:expr) => {
                Arc::new(
                    values
                        .map(|cell| cell.map(|cell| $parse(cell).ok_or_else(misfit)).transpose())
                        .collect::<Result<$Array>>()?,
                )
            };
        }
        let parsed: ArrayRef = match &self.of {
            DataType::Boolean => parsed!(BooleanArray, boolean),
            DataType::Float32 => {
                parsed!(Float32Array, |cell| plain(cell, self.mark).parse::<f32>().ok())
            }
            DataType::UInt64 => {
                parsed!(UInt64Array, |cell| plain(cell, self.mark).parse::<u64>().ok())
            }
            of if of.is_floating() => {
                parsed!(Float64Array, |cell| plain(cell, self.mark).parse::<f64>().ok())
            }
            of if of.is_integer() => {
                parsed!(Int64Array, |cell| integer(cell, self.mark))
            }
            of if of.is_numeric() => parsed!(StringArray, |cell| Some(plain(cell, self.mark))),
            _ => parsed!(StringArray, Some),
        };
        cast(&parsed, &self.of).map_err(|_| misfit())
    }
}

/// Whether `cell` would be a null in a column of numbers.
pub(super) fn is_missing(cell: &str) -> bool {
    cell.trim().is_empty() || MARKERS.contains(&cell.trim())
}

/// The integer that `cell` is, though it may be written as a float.
fn integer(cell: &str, mark: Mark) -> Option<i64> {
    let (text, is_exact) = (plain(cell, mark), |number: &f64| {
        number.fract() == 0.0 && number.abs() < (1_u64 << f64::MANTISSA_DIGITS) as f64
    });
    text.parse().ok().or_else(|| text.parse().ok().filter(is_exact).map(|number| number as i64))
}

fn boolean(cell: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(cell))
        .map(|(_, value)| value)
}
