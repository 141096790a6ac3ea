//! Writing CSV.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use csv::{QuoteStyle, Writer, WriterBuilder};
use isoshard::ErrorKind;

use super::formula::guarded;
use super::{Csv, Header};
use crate::error::{OrKind, Result, refuse};
use crate::files::output::{Appender, write};
use crate::table::Table;

impl Table {
    /// Writes it as one CSV file in UTF-8. A float has the fewest digits that give its bits again, and a null
    /// is an empty cell. The bytes do not depend on the partitions.
    ///
    /// # Errors
    /// If a column is nested, or the file cannot be written. What was at `path` is then still there.
    pub fn write_csv(&self, path: impl AsRef<Path>, options: &Csv) -> Result<()> {
        options.check()?;
        let fields = self.schema.fields();
        if let Some(field) = fields.iter().find(|field| field.data_type().is_nested()) {
            refuse!(
                DType,
                "the column {:?} holds {}, which CSV cannot; write Parquet",
                field.name(),
                field.data_type()
            );
        }
        let begin = |mut file: File| {
            let mut writer = writer(options, fields.len());
            if options.header != Header::Absent {
                writer
                    .write_record(
                        fields.iter().map(|field| as_written(field.name().clone(), options)),
                    )
                    .or_kind(ErrorKind::Io)?;
            }
            file.append(&writer.into_inner().or_kind(ErrorKind::Io)?).map(|()| file)
        };
        write(self, path.as_ref(), begin, |batch| encode(&batch, options))
    }
}

impl Appender for File {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.write_all(bytes)?)
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}

fn writer(options: &Csv, columns: usize) -> Writer<Vec<u8>> {
    // In a single column, any character of a text could pass for a delimiter.
    let quoting = if columns == 1 { QuoteStyle::NonNumeric } else { QuoteStyle::Necessary };
    WriterBuilder::new()
        .delimiter(options.delimiter.unwrap_or(',') as u8)
        .quote_style(quoting)
        .from_writer(Vec::new())
}

fn encode(batch: &RecordBatch, options: &Csv) -> Result<Vec<u8>> {
    let (mut writer, format, mut text) =
        (writer(options, batch.num_columns()), FormatOptions::new(), String::new());
    let formatters =
        batch.columns().iter().map(|column: &ArrayRef| ArrayFormatter::try_new(column, &format));
    let formatters =
        formatters.collect::<std::result::Result<Vec<_>, _>>().or_kind(ErrorKind::DType)?;
    for row in 0..batch.num_rows() {
        for (formatter, column) in formatters.iter().zip(batch.columns()) {
            text.clear();
            formatter.value(row).write(&mut text).or_kind(ErrorKind::DType)?;
            match column.data_type() {
                DataType::Utf8 => text = as_written(text, options),
                of if of.is_numeric() && options.decimal_mark == Some(',') => {
                    text = text.replace('.', ",")
                }
                _ => {}
            }
            writer.write_field(&text).or_kind(ErrorKind::Io)?;
        }
        writer.write_record(None::<&str>).or_kind(ErrorKind::Io)?;
    }
    writer.into_inner().or_kind(ErrorKind::Io)
}

fn as_written(text: String, options: &Csv) -> String {
    if options.is_verbatim { text } else { guarded(text) }
}
