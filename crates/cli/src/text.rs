//! Small pieces of formatting, for text and for JSON.

use isoshard::layout::{Drawing, Region};
use serde_json::{Value, json};

/// The room that drawings may take before they stop being a help.
const MAX_LINES: usize = 20;
const MAX_WIDTH: usize = 100;

/// `1 file`, `2 files`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lines up `rows` in columns. Those numbered in `flush_right` are for figures.
pub(crate) fn table<const N: usize>(rows: &[[String; N]], flush_right: &[usize]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: [String; N] = std::array::from_fn(|column| {
            let (cell, width) = (&row[column], widths[column]);
            // A width in `format!` panics beyond 16 bits, and an axis can have any name.
            let padding = " ".repeat(width - cell.chars().count());
            if flush_right.contains(&column) { padding + cell } else { format!("{cell}{padding}") }
        });
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// `drawings` in a row, if there is room.
pub(crate) fn side_by_side(drawings: &[Drawing]) -> Option<String> {
    let sides: Vec<_> = drawings.iter().map(Drawing::to_string).collect();
    let height =
        sides.iter().map(|side| side.lines().count()).max().filter(|&it| it <= MAX_LINES)?;
    let mut lines = vec![String::new(); height];
    for side in &sides {
        let width = lines.iter().map(|line| line.chars().count()).max().filter(|&it| it > 0);
        let margin = width.map_or(0, |width| width + 4).min(MAX_WIDTH);
        for (line, more) in lines.iter_mut().zip(side.lines()) {
            *line = format!("{line:margin$}{more}");
        }
    }
    lines.iter().all(|line| line.chars().count() <= MAX_WIDTH).then(|| lines.join("\n"))
}

/// `[[start, stop], ...]`.
pub(crate) fn ranges_json(region: &Region) -> Value {
    region.ranges().iter().map(|range| json!([range.start, range.end])).collect()
}

/// JSON has no numbers for `NaN`, `inf` and `-inf`, so they become strings.
pub(crate) fn number_json(number: f64) -> Value {
    if number.is_finite() { json!(number) } else { json!(number.to_string()) }
}

/// One object with the keys of all `objects`.
pub(crate) fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let entries = objects.into_iter().flat_map(|object| match object {
        Value::Object(entries) => entries,
        other => unreachable!("{other} is not an object"),
    });
    Value::Object(entries.collect())
}
