//! Reading a text file in two passes: to cells and evidence, and then to types.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringBuilder, UInt32Array};
use arrow::datatypes::{DataType, UInt32Type};
use csv::ByteRecord;
use isoshard::cluster::{agree, all_gather};
use isoshard::flow::Stored;
use parking_lot::Mutex;

use super::evidence::{Evidence, Verdict};
use super::formula::unguarded;
use super::layout::{Layout, NO_DELIMITER};
use super::number::Mark;
use super::pieces::{Cutter, Piece};
use super::records::{Records, not_utf8, unquoted};
use super::{Csv, edges};
use crate::error::{Result, refuse};
use crate::files::reading;
use crate::rows::{Chunk, make};
use crate::table::{Table, plain, schema_of};
use crate::team::{Team, in_parallel};

/// The layout is found from so many bytes.
const HEAD: usize = 1 << 20;
const PIECE_BYTES: usize = 4 << 20;

impl Table {
    /// The rows of a CSV file. Columns become `Int64`, `Float64`, `Boolean` or `Utf8`, by all of their cells.
    ///
    /// The delimiter, the decimal mark and the header are found out unless `options` give them. A title above
    /// the header and rows without values are passed over.
    ///
    /// # Errors
    /// If the file cannot be read, is malformed, or could be read in two ways. The message names the line,
    /// and the option that settles it.
    pub fn read_csv(path: impl AsRef<Path>, options: &Csv) -> Result<Table> {
        read(path.as_ref(), options, &|head| Layout::of_table(head, options))
    }

    /// The edges in a text file, as the columns `source`, `target` and, if it has one, `weight`.
    ///
    /// A line has two ids and perhaps a weight, with blanks, tabs, commas or semicolons between them. One id
    /// alone is a vertex, and gets a null for its target. Ids are `Int64` if all are integers, and else text.
    /// Comments begin with `#` or `%`.
    ///
    /// A header is found if it has names such as `source` and `target`, or stands above integers; any other
    /// needs [`Csv::header_line`]. The ends are then the columns with such names, or else the first two that
    /// have a name, and only a column named `weight` is the weight.
    ///
    /// # Errors
    /// As [`Table::read_csv`], or if it is a Matrix Market file.
    pub fn read_edge_list(path: impl AsRef<Path>, options: &Csv) -> Result<Table> {
        read(path.as_ref(), options, &|head| edges::layout(head, options))
    }
}

/// The table in the file `path`, whose layout `find` tells from its first lines.
fn read(path: &Path, options: &Csv, find: &dyn Fn(&Piece) -> Result<Layout>) -> Result<Table> {
    let attempt = || {
        let team = Team::current()?;
        let Share { layout, stored, mut evidence, ranks } =
            agree(split(&team, path, options, find))?;
        team.check_same("files", (ranks.len(), layout.names.clone()))?;
        for of_a_rank in all_gather(Vec::from_iter(evidence.iter_mut().map(std::mem::take)))? {
            add(&mut evidence, of_a_rank);
        }
        let columns = judge(&layout, &evidence, options)?;
        let schema =
            schema_of(columns.iter().map(|(_, name, verdict)| (name, verdict.of.clone())))?;
        // Each piece's cells are let go as soon as they are converted.
        let stored: Vec<_> = stored.into_iter().map(|cells| Mutex::new(Some(cells))).collect();
        let first_own = ranks.partition_point(|&rank| rank < team.rank);
        let parts = make(&team, "convert cells", &ranks, |at, sink| {
            let (line, cells) = stored[at - first_own].lock().take().expect("it is converted once");
            sink.push(convert(&*cells.get()?, line, &columns)?)
        })?;
        Ok(Table::new(&team, schema, parts))
    };
    attempt().map_err(|error| reading(path, error))
}

/// A piece's first line, and its cells as text. A last column has each row's line, counted from that.
type Cells = (usize, Stored<Chunk>);

/// What a rank has made of a file.
struct Share {
    layout: Layout,
    /// Its own pieces, and what each column of them shows.
    stored: Vec<Cells>,
    evidence: Vec<Evidence>,
    /// The rank of each piece of the file.
    ranks: Vec<usize>,
}

fn add(evidence: &mut [Evidence], later: Vec<Evidence>) {
    evidence.iter_mut().zip(later).for_each(|(evidence, later)| evidence.add(later));
}

fn split(
    team: &Team,
    path: &Path,
    options: &Csv,
    find: &dyn Fn(&Piece) -> Result<Layout>,
) -> Result<Share> {
    options.check()?;
    let facts = fs::metadata(path)?;
    if team.ranks > 1 && !facts.is_file() {
        refuse!(Io, "several ranks can read only an ordinary file");
    }
    let (len, mut cutter) =
        (facts.len() as usize, Cutter::open(path, options.encoding.as_deref())?);
    let layout = find(&cutter.head(HEAD)?)?;
    cutter.skip(layout.start);
    // Cells take several times the bytes of their text.
    let size = (len / (4 * team.threads * team.ranks))
        .clamp(256 << 10, PIECE_BYTES)
        .min((team.partition_bytes / 4).max(256 * layout.names.len()));
    let (mut stored, mut wave, mut ranks, mut offset) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let mut evidence = vec![Evidence::default(); layout.names.len()];
    loop {
        // An error in an earlier piece comes first.
        let next = cutter.next(size, layout.delimiter);
        if wave.len() == 4 * team.threads || !matches!(next, Ok(Some(_))) {
            let job = |at: usize| split_piece(&wave[at], &layout, options);
            for (cells, shown) in in_parallel("split cells", wave.len(), job)? {
                stored.push(cells);
                add(&mut evidence, shown);
            }
            wave.clear();
        }
        let Some(piece) = next? else { return Ok(Share { layout, stored, evidence, ranks }) };
        let rank = (offset * team.ranks / len.max(1)).min(team.ranks - 1);
        ranks.push(rank);
        offset += piece.bytes.len();
        wave.extend((rank == team.rank).then_some(piece));
    }
}

fn split_piece(piece: &Piece, layout: &Layout, options: &Csv) -> Result<(Cells, Vec<Evidence>)> {
    let width = layout.names.len();
    let mut columns: Vec<_> = (0..width).map(|_| StringBuilder::with_capacity(0, 0)).collect();
    let (mut records, mut cells) =
        (Records::new(&piece.bytes, layout.delimiter), ByteRecord::new());
    let (mut lines, mut counter) = (Vec::new(), piece.line_counter());
    let (least_cells, mut bare) = (layout.least_cells(), ByteRecord::new());
    while let Some(place) = records.next(&mut cells) {
        let (line, found) = (counter(place.start), cells.len());
        let is_blank = |cell: &[u8]| cell.trim_ascii().is_empty();
        if layout.ends.is_some() {
            edges::strip(&cells, line, &mut bare)?;
            std::mem::swap(&mut cells, &mut bare);
            if cells.is_empty() {
                continue;
            }
        } else if found < least_cells || !cells.iter().skip(width).all(is_blank) {
            let cause = if found < width {
                "a note or a total may be among the rows, or the file be cut short"
            } else {
                "a cell that has the delimiter must be quoted"
            };
            refuse!(
                Format,
                "line {line} has {found} cells, and there are {width} columns; {cause}"
            );
        }
        for (at, column) in columns.iter_mut().enumerate() {
            let text =
                str::from_utf8(cells.get(at).unwrap_or_default()).map_err(|_| not_utf8(line))?;
            let text = if layout.is_padded { unquoted(text.trim()) } else { text };
            column.append_option(
                Some(if options.is_verbatim { text } else { unguarded(text) })
                    .filter(|text| !text.is_empty()),
            );
        }
        lines.push((line - piece.line) as u32);
    }
    let columns: Vec<_> = columns.iter_mut().map(StringBuilder::finish).collect();
    let shown = columns
        .iter()
        .map(|cells| Evidence::of(cells, |row| piece.line + lines[row] as usize))
        .collect();
    let chunk = Chunk {
        len: lines.len(),
        columns: columns.into_iter().map(|cells| Arc::new(cells) as ArrayRef).collect(),
    };
    Ok((
        (piece.line, Stored::new(chunk.with([Arc::new(UInt32Array::from(lines)) as ArrayRef]))?),
        shown,
    ))
}

/// The place, the name and the verdict of each column that is kept.
type Column = (usize, String, Verdict);

fn judge(layout: &Layout, evidence: &[Evidence], options: &Csv) -> Result<Vec<Column>> {
    let names = layout.distinct_names();
    if let Some((name, _)) = options.types.iter().find(|(name, _)| !names.contains(name)) {
        refuse!(Argument, "a type is given for {name:?}, but the columns are {names:?}");
    }
    let marks: Vec<_> = evidence.iter().filter_map(Evidence::mark).collect();
    let usual = marks.first().copied().filter(|first| marks.iter().all(|mark| mark == first));
    let is_standard =
        layout.delimiter.is_none_or(|delimiter| [b',', NO_DELIMITER].contains(&delimiter));
    let ends = layout.ends.as_ref().map_or(&[][..], |ends| ends);
    let id_type = if ends.iter().all(|&end| evidence[end].has_only_integers()) {
        DataType::Int64
    } else {
        DataType::Utf8
    };
    let column = |(at, name): (usize, String)| {
        let given = options
            .types
            .iter()
            .rfind(|(other, _)| *other == name)
            .map(|(_, of)| plain(of.clone()));
        let verdict = match ends.contains(&at) {
            true => Verdict::plain(id_type.clone()),
            false => evidence[at].verdict(
                &name,
                given.as_ref(),
                options.decimal_mark.map(Mark::of),
                usual,
                is_standard,
            )?,
        };
        Ok((at, name, verdict))
    };
    let is_kept = |at: usize| {
        !evidence[at].is_blank()
            || !(layout.names[at].is_empty() || (layout.ends.is_some() && !ends.contains(&at)))
    };
    names.into_iter().enumerate().filter(|(at, _)| is_kept(*at)).map(column).collect()
}

fn convert(cells: &Chunk, first_line: usize, columns: &[Column]) -> Result<Chunk> {
    let lines = cells.columns[cells.columns.len() - 1].as_primitive::<UInt32Type>();
    let convert = |(at, name, verdict): &Column| {
        verdict.convert(&cells.columns[*at]).map_err(|(row, error)| match row {
            Some(row) => {
                let (line, cell) = (
                    first_line + lines.value(row) as usize,
                    cells.columns[*at].as_string::<i32>().value(row),
                );
                error.about(format_args!("line {line}: {cell:.40?} in the column {name:?}"))
            }
            None => error.about(format_args!("the column {name:?}")),
        })
    };
    Ok(Chunk { len: cells.len, columns: columns.iter().map(convert).collect::<Result<_>>()? })
}
