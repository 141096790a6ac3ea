//! Row by row, sorting and reducing.

use std::sync::Arc;

use isoshard::{ErrorKind, cluster};
use isoshard_data::Table;
use isoshard_data::arrow::array::{
    ArrayRef, AsArray, BooleanArray, DictionaryArray, LargeStringArray, UInt32Array,
};
use isoshard_data::arrow::compute::{kernels::numeric::mul, take_record_batch};
use isoshard_data::arrow::datatypes::{DataType, Int8Type, Int64Type};
use rand::Rng;

use crate::support::*;

fn counting(len: i64) -> Table {
    table([("n", ints(0..len)), ("text", texts((0..len).map(|n| format!("row {n}"))))])
}

#[test]
fn rows_are_filtered_mapped_and_selected_in_order() {
    anywhere(|| {
        let odd_squares = |table: Table| {
            let odd = table.filter(|rows| {
                Ok(BooleanArray::from_iter(
                    ints_of(&rows["n"])
                        .into_iter()
                        .map(|n| n.filter(|&n| n != 7).map(|n| n % 2 == 1)),
                ))
            })?;
            let twice = odd.map(|rows| {
                let each_twice =
                    UInt32Array::from_iter_values((0..2 * rows.num_rows() as u32).map(|at| at / 2));
                Ok(take_record_batch(rows, &each_twice)?)
            })?;
            twice
                .with_column("n", |rows| Ok(mul(&rows["n"], &rows["n"])?))?
                .rename("n", "square")?
                .select(&["text", "square"])
        };
        let kept = || (1..3000).step_by(2).filter(|&n| n != 7).flat_map(|n| [n, n]);
        let expected = batch([
            ("text", texts(kept().map(|n| format!("row {n}")))),
            ("square", ints(kept().map(|n| n * n))),
        ]);
        for count in [1, 2, 17] {
            assert_holds(odd_squares(counting(3000).repartition(count).unwrap()), &expected);
        }
        assert_holds(odd_squares(counting(0)), &expected.slice(0, 0));
    });
}

#[test]
fn slices_and_concatenations_keep_their_rows() {
    anywhere(|| {
        let (table, all) =
            (counting(100).repartition(7).unwrap(), counting(100).to_batch().unwrap());
        assert_eq!(table.partitions().len(), 7);
        let pieces =
            [0..0, 0..13, 13..14, 14..14, 14..60, 60..500, 500..600].map(|rows| table.slice(rows));
        assert_eq!(pieces.each_ref().map(Table::len), [0, 13, 1, 0, 46, 40, 0]);
        assert_holds(
            Table::concatenate(&pieces.each_ref()).and_then(|whole| whole.persist()),
            &all,
        );
        assert_eq!(table.repartition(1000).unwrap().partitions().len(), 100);
        assert!(table.preview(2).unwrap().ends_with("| 1 | row 1 |\n+---+-------+\nand 98 more"));
    });
}

#[test]
fn a_sort_is_stable_with_nan_and_then_nulls_last() {
    let mut rng = rng(1);
    let choices = [Some(-1.5), Some(-0.0), Some(0.0), Some(f64::NAN), Some(-f64::NAN), None];
    let keys: Vec<_> = (0..40_000)
        .map(|_| {
            choices.get(rng.random_range(0..12)).copied().unwrap_or_else(|| Some(wild(&mut rng)))
        })
        .collect();
    let mut order: Vec<i64> = (0..40_000).collect();
    let rank = |row: &i64| {
        keys[*row as usize].map_or((2, 0.0), |key| if key.is_nan() { (1, 0.0) } else { (0, key) })
    };
    let mut backwards = order.clone();
    order.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap());
    backwards
        .sort_by(|a, b| (rank(a).0 == 2, rank(b)).partial_cmp(&(rank(b).0 == 2, rank(a))).unwrap());
    anywhere(|| {
        // Under the budget this takes over 32 buckets, and so two rounds.
        let table = table([("key", floats(keys.clone())), ("row", ints(0..40_000))]);
        assert_holds(
            table.sort_descending(&["key"]).and_then(|sorted| sorted.select(&["row"])),
            &batch([("row", ints(backwards.clone()))]),
        );
        assert_holds(
            table.slice(0..3).sort_descending(&["row"]).and_then(|sorted| sorted.select(&["row"])),
            &batch([("row", ints([2, 1, 0]))]),
        );
        assert_holds(
            table.sort(&["key"]).and_then(|sorted| sorted.select(&["row"])),
            &batch([("row", ints(order.clone()))]),
        );
    });
}

#[test]
fn a_reduction_has_one_shape_on_any_partitions() {
    anywhere(|| {
        let spell = |table: &Table| {
            let leaf = |rows: &isoshard_data::arrow::array::RecordBatch| {
                Ok(format!(
                    "{}+{}",
                    rows["n"].as_primitive::<Int64Type>().value(0),
                    rows.num_rows()
                ))
            };
            table.reduce(leaf, |left, right| format!("({left} {right})")).unwrap()
        };
        let table = table([("n", ints(0..17_000))]);
        for count in [1, 3, 10] {
            assert_eq!(
                spell(&table.repartition(count).unwrap()).unwrap(),
                "(((0+4096 4096+4096) (8192+4096 12288+4096)) 16384+616)"
            );
        }
        assert_eq!(spell(&table.slice(0..0)), None);
    });
}

#[test]
fn equal_values_are_stored_alike() {
    anywhere(|| {
        let words = ["b", "a", "b"];
        let stored: [ArrayRef; 2] = [
            Arc::new(DictionaryArray::<Int8Type>::from_iter(words)),
            Arc::new(LargeStringArray::from(words.to_vec())),
        ];
        assert_holds(
            Table::from_batches(stored.map(|column| batch([("word", column)]))),
            &batch([("word", texts(words.repeat(2)))]),
        );
    });
}

#[test]
fn every_rank_gets_the_error_of_the_first_partition_that_fails() {
    anywhere(|| {
        let table = counting(100).repartition(10).unwrap();
        let failed = table.map(|rows| match ints_of(&rows["n"]).first() {
            Some(&Some(first)) if first >= 40 => Err(format!("no {first}").into()),
            _ => Ok(rows.clone()),
        });
        assert_eq!(failed.unwrap_err().to_string(), "no 40");
        let panicked = table.map(|rows| {
            if rows.num_rows() > 0 && cluster::is_leader() {
                panic!("oh")
            } else {
                Ok(rows.clone())
            }
        });
        assert_refused(panicked, ErrorKind::Task, "oh");

        assert_refused(
            table.select(&["m"]),
            ErrorKind::Argument,
            r#"no column "m" among ["n": Int64, "text": Utf8]"#,
        );
        assert_refused(
            table.rename("n", "text"),
            ErrorKind::Argument,
            r#"two columns would be named "text""#,
        );
        assert_refused(table.cast("text", &DataType::Int64), ErrorKind::DType, "'row 0'");
        assert_refused(
            table.filter(|_| Ok(vec![true].into())),
            ErrorKind::Shape,
            "1 values for 0 rows",
        );
        let fickle = table.map(|rows| Ok(rows.project(&[rows.num_rows().min(1)])?));
        assert_refused(fickle, ErrorKind::DType, "for some rows");
        assert_refused(
            Table::concatenate(&[&table, &table.select(&["n"]).unwrap()]),
            ErrorKind::DType,
            "differ from",
        );
        assert_refused(table.repartition(0), ErrorKind::Argument, "needs a partition");
        if cluster::ranks() > 1 {
            assert_refused(
                cluster::locally(|| table.to_batch()),
                ErrorKind::Ranks,
                "cannot be used on 1",
            );
            assert_refused(
                Table::from_batches([batch([("n", ints(0..cluster::rank() as i64))])]),
                ErrorKind::Ranks,
                "different batches",
            );
        }
    });
}
