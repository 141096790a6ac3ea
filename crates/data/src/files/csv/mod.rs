//! CSV files and edge lists, as people save them.
//!
//! The `layout` is found from the start of a file, which is then cut into `pieces` of whole records. Each is
//! split into cells in parallel, with the `evidence` that they give of their columns' types. Only when all of
//! that is in are they converted, so one late decimal counts as much as an early one.

mod edges;
mod evidence;
mod formula;
mod header;
mod layout;
mod number;
mod pieces;
mod read;
mod records;
mod write;

use arrow::datatypes::DataType;

use crate::error::{Result, refuse};

/// How a CSV file or an edge list is read, or a CSV file written. What is not set is found out in reading,
/// and is the standard in writing.
///
/// ```
/// use isoshard_data::{Csv, arrow::datatypes::DataType};
///
/// let german = Csv::new().delimiter(';').decimal_mark(',').column("day", DataType::Date32);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Csv {
    delimiter: Option<char>,
    decimal_mark: Option<char>,
    header: Header,
    types: Vec<(String, DataType)>,
    encoding: Option<String>,
    is_verbatim: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Header {
    #[default]
    Found,
    AtLine(usize),
    Absent,
}

impl Csv {
    /// Nothing set.
    pub fn new() -> Self {
        Csv::default()
    }

    /// The ASCII character between cells.
    pub fn delimiter(self, delimiter: char) -> Self {
        Csv { delimiter: Some(delimiter), ..self }
    }

    /// The mark before a fraction, which is `.` or `,`. In reading, the other may then group thousands.
    pub fn decimal_mark(self, mark: char) -> Self {
        Csv { decimal_mark: Some(mark), ..self }
    }

    /// Takes the names from this line, counted from 1, and passes over those before it.
    pub fn header_line(self, line: usize) -> Self {
        Csv { header: Header::AtLine(line), ..self }
    }

    /// For a file without names. Its columns are read as `column_1`, `column_2` and so on.
    pub fn no_header(self) -> Self {
        Csv { header: Header::Absent, ..self }
    }

    /// Reads the column `name` as this type. Dates and times must be written as in ISO 8601.
    pub fn column(mut self, name: impl Into<String>, of: DataType) -> Self {
        self.types.push((name.into(), of));
        self
    }

    /// Reads a file that has no byte-order mark in this encoding, such as `windows-1252`, and not as UTF-8.
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Csv { encoding: Some(label.into()), ..self }
    }

    /// Leaves text exactly as it is. Otherwise, text that a spreadsheet would take for a formula is written
    /// after an apostrophe, which reading takes off again.
    pub fn verbatim(self) -> Self {
        Csv { is_verbatim: true, ..self }
    }

    fn check(&self) -> Result<()> {
        if let Some(odd) = self.delimiter.filter(|it| !it.is_ascii() || "\"\r\n".contains(*it)) {
            refuse!(Argument, "{odd:?} cannot be a delimiter");
        } else if let Some(odd) = self.decimal_mark.filter(|it| !".,".contains(*it)) {
            refuse!(Argument, "a decimal mark is '.' or ',', not {odd:?}");
        }
        Ok(())
    }
}
