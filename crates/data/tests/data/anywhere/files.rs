//! Files that are written and read back.

use std::fs;
use std::sync::Arc;

use isoshard::{Error, ErrorKind, cluster};
use isoshard_data::arrow::array::{
    ArrayRef, Date32Array, ListArray, NullArray, RecordBatch, TimestampSecondArray,
};
use isoshard_data::arrow::datatypes::{DataType, Int32Type};
use isoshard_data::{Aggregate, Csv, Table};
use rand::Rng;

use crate::support::*;

fn sample(len: usize) -> RecordBatch {
    let (mut rng, words) = (
        rng(0),
        ["plain", "", "a,b;c", "two\nlines", "\"quoted\"\r\n", " é ", "=1+1", "'-x", "NA", "'"],
    );
    let odd = [f64::NAN, f64::INFINITY, -0.0, 5e-324, 1e300];
    batch([
        ("n", ints((0..len as i64).map(|n| (n % 11 != 3).then_some(n - 5)))),
        (
            "@x",
            floats(
                (0..len).map(|row| odd.get(row % 50).copied().unwrap_or_else(|| wild(&mut rng))),
            ),
        ),
        ("a word", texts((0..len).map(|_| words[rng.random_range(0..words.len())]))),
        ("day", Arc::new(Date32Array::from_iter_values(0..len as i32))),
    ])
}

#[test]
fn parquet_keeps_every_type_and_is_read_in_part() {
    anywhere(|| {
        let lists = (0..3000).map(|n| (n % 7 != 0).then(|| (0..n % 4).map(Some)));
        let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists));
        let rows = sample(3000);
        let rows = batch([
            ("lists", lists),
            ("n", rows["n"].clone()),
            ("x", rows["@x"].clone()),
            ("word", rows["a word"].clone()),
            ("day", rows["day"].clone()),
        ]);
        let (folder, table) = (Folder::new(), Table::from_batches([rows.clone()]).unwrap());
        table.repartition(3).unwrap().write_parquet(folder.path("t.parquet")).unwrap();
        let read = Table::read_parquet(folder.path("t.parquet")).unwrap();
        assert_holds(Ok(read.clone()), &rows);
        assert_holds(
            read.slice(900..2100).select(&["word", "lists"]),
            &rows.slice(900, 1200).project(&[3, 0]).unwrap(),
        );
        let sums = |table: &Table| {
            table.group_by(&["word"], &[Aggregate::sum("n"), Aggregate::count_of("x")])
        };
        assert_holds(sums(&read), &sums(&table).unwrap().to_batch().unwrap());

        // A table may replace its own file, but must then have been persisted to be used again.
        let kept = read.persist().unwrap();
        read.slice(0..0).write_parquet(folder.path("t.parquet")).unwrap();
        assert_holds(Table::read_parquet(folder.path("t.parquet")), &rows.slice(0, 0));
        assert_holds(Ok(kept), &rows);
        assert_refused(read.to_batch(), ErrorKind::Io, "t.parquet: it has changed");
    });
}

#[test]
fn a_folder_is_read_in_the_order_of_its_numbers() {
    anywhere(|| {
        let (folder, all) = (Folder::new(), table([("n", ints(0..12))]));
        assert_refused(Table::read_parquet(folder.path("")), ErrorKind::Io, "has no .parquet file");
        (0..12).for_each(|n| {
            all.slice(n..n + 1).write_parquet(folder.path(&format!("part.{n}.parquet"))).unwrap()
        });
        folder.write("_SUCCESS", "");
        assert_holds(Table::read_parquet(folder.path("")), &batch([("n", ints(0..12))]));

        table([("n", Arc::new(NullArray::new(1)) as ArrayRef)])
            .write_parquet(folder.path("a.parquet"))
            .unwrap();
        assert_holds(
            Table::read_parquet(folder.path("")),
            &batch([("n", ints([None].into_iter().chain((0..12).map(Some))))]),
        );

        all.rename("n", "m").unwrap().write_parquet(folder.path("z.parquet")).unwrap();
        assert_refused(
            Table::read_parquet(folder.path("")),
            ErrorKind::Format,
            r#"z.parquet has the columns ["m": Int64]"#,
        );
        assert_refused(
            Table::read_parquet(folder.write("z.parquet", "n\n1\n")),
            ErrorKind::Format,
            "z.parquet: ",
        );
        cluster::on_leader(|| fs::create_dir(folder.path("year=2020")).map_err(Error::other))
            .unwrap();
        assert_refused(
            Table::read_parquet(folder.path("")),
            ErrorKind::Format,
            "may stand for a column",
        );
    });
}

#[test]
fn csv_gives_back_its_bits_and_its_text() {
    let rows = sample(2500);
    let german = Csv::new().delimiter(';').decimal_mark(',');
    anywhere(|| {
        let (folder, table) = (Folder::new(), Table::from_batches([rows.clone()]).unwrap());
        let [one, many] = ["one.csv", "many.csv"].map(|name| folder.path(name));
        for options in [Csv::new(), german.clone()] {
            table.write_csv(&one, &options).unwrap();
            table.repartition(9).unwrap().write_csv(&many, &options).unwrap();
            assert_eq!(fs::read(&one).unwrap(), fs::read(&many).unwrap());
            assert_holds(
                Table::read_csv(&many, &Csv::new().column("day", DataType::Date32)),
                &rows,
            );
        }
    });
}

#[test]
fn a_late_cell_decides_a_type_and_a_late_fault_has_its_line() {
    let body: String = (0..3000).map(|n| format!("{n};\"two\r\nlines\";{n}\r\n")).collect();
    anywhere(|| {
        let folder = Folder::new();
        let read = |end: &str| {
            Table::read_csv(folder.write("t.csv", format!("a;b;c\r\n{body}{end}")), &Csv::new())
        };
        let expected = batch([
            ("a", floats((0..3000).map(f64::from).chain([0.5]))),
            ("b", texts(["two\r\nlines"; 3001])),
            ("c", texts((0..3000).map(|n| n.to_string()).chain(["x".to_owned()]))),
        ]);
        assert_holds(read("0,5;\"two\r\nlines\";x"), &expected);
        assert_refused(
            read("\r\n1;2\r\n"),
            ErrorKind::Format,
            "line 6003 has 2 cells, and there are 3 columns",
        );
        assert_refused(
            read("1;\"2;3\r\n4;5;6\r\n"),
            ErrorKind::Format,
            "line 6002: a quote is opened and never closed",
        );
    });
}

#[test]
fn a_write_that_fails_leaves_what_was_there() {
    anywhere(|| {
        let (folder, table) = (Folder::new(), table([("n", ints([1]))]));
        let path = folder.write("t.csv", "precious");
        let too_late = table
            .with_column("n", |rows| {
                Ok(Arc::new(Date32Array::from(vec![i32::MAX; rows.num_rows()])))
            })
            .unwrap();
        assert_refused(too_late.write_csv(&path, &Csv::new()), ErrorKind::DType, "cannot write");
        assert_refused(
            table.write_parquet(folder.path("absent/t.parquet")),
            ErrorKind::Io,
            "cannot write",
        );
        cluster::agree(Ok(())).unwrap();
        assert_eq!(
            (fs::read_to_string(&path).unwrap(), fs::read_dir(folder.path("")).unwrap().count()),
            ("precious".to_owned(), 1)
        );
    });
}

#[test]
fn a_time_is_shown_in_its_zone() {
    let times: ArrayRef =
        Arc::new(TimestampSecondArray::from(vec![0]).with_timezone("Europe/Oslo"));
    assert!(table([("time", times)]).preview(1).unwrap().contains("1970-01-01T01:00:00+01:00"));
}
