//! Joins, against nested loops.

use std::collections::BTreeMap;

use isoshard::ErrorKind;
use isoshard_data::arrow::datatypes::DataType;
use rand::Rng;

use crate::support::*;

#[test]
fn pairs_are_in_the_order_of_nested_loops() {
    // Under the budget, the long right side is too large to be sent to all.
    for (seed, right_len, spacing) in [(0, 60, 1), (1, 6000, 1 << 33)] {
        let mut rng = rng(seed);
        let mut keys = |len, nulls| {
            Vec::from_iter((0..len).map(|_| {
                (!rng.random_bool(nulls)).then(|| rng.random_range(0..right_len) * spacing)
            }))
        };
        let (left, right) = (keys(2000, 0.05), keys(right_len, 0.01 * seed as f64));
        let mut partners = BTreeMap::<_, Vec<_>>::new();
        right
            .iter()
            .zip(0..)
            .for_each(|(key, row)| partners.entry(*key).or_default().push(Some(row)));
        partners.remove(&None);
        let expected = |unmatched: &[Option<i64>]| {
            let pairs = left.iter().zip(0..).flat_map(|(key, row)| {
                partners
                    .get(key)
                    .map_or(unmatched, |rows| rows)
                    .iter()
                    .map(move |partner| (*key, row, *partner))
            });
            let pairs: Vec<(_, i64, _)> = pairs.collect();
            batch([
                ("row", ints(pairs.iter().map(|it| it.1))),
                ("key", ints(pairs.iter().map(|it| it.0))),
                ("row_right", ints(pairs.iter().map(|it| it.2))),
            ])
        };
        anywhere(|| {
            let left = table([("row", ints(0..2000)), ("key", ints(left.clone()))]);
            let right = table([("row", ints(0..right_len)), ("key", ints(right.clone()))]);
            for count in [1, 5] {
                let [left, right] = [&left, &right].map(|table| table.repartition(count).unwrap());
                assert_holds(left.inner_join(&right, &["key"]), &expected(&[]));
                assert_holds(left.left_join(&right, &["key"]), &expected(&[None]));
            }
        });
    }
}

#[test]
fn keys_may_be_several_and_differ_in_width() {
    anywhere(|| {
        let left =
            table([("town", texts(["Oslo", "Bern", "Oslo", ""])), ("year", ints([1, 1, 2, 1]))]);
        let right = table([
            ("year", ints([2, 1, 1, 1])),
            ("x", floats([0.5, 1.5, 2.5, 3.5])),
            ("town", texts(["Oslo", "Oslo", "", "Oslo"])),
        ]);
        let narrow = right.cast("year", &DataType::UInt8).unwrap();
        let expected = batch([
            ("town", texts(["Oslo", "Oslo", "Bern", "Oslo", ""])),
            ("year", ints([1, 1, 1, 2, 1])),
            ("x", floats([Some(1.5), Some(3.5), None, Some(0.5), None])),
        ]);
        assert_holds(left.left_join(&narrow, &["town", "year"]), &expected);
        assert_holds(left.slice(0..0).left_join(&right, &["town", "year"]), &expected.slice(0, 0));
        assert_holds(
            left.slice(1..2).left_join(&right.slice(0..0), &["year", "town"]),
            &expected.slice(2, 1),
        );
        assert_eq!(left.left_join(&right.slice(0..0), &["year"]).unwrap().len(), 4);

        let as_text = right.cast("year", &DataType::Utf8).unwrap();
        assert_refused(
            left.inner_join(&as_text, &["year"]),
            ErrorKind::DType,
            "Int64 on the left and Utf8 on the right",
        );
        assert_refused(left.inner_join(&right, &[""; 0]), ErrorKind::Argument, "needs a key");
    });
}

#[test]
fn one_key_may_have_more_pairs_than_fit_the_budget() {
    anywhere(|| {
        let side = |name| table([("key", ints([7; 200])), (name, ints(0..200))]);
        let pairs =
            side("a").inner_join(&side("b"), &["key"]).and_then(|pairs| pairs.select(&["a", "b"]));
        assert_holds(
            pairs,
            &batch([
                ("a", ints((0..40_000).map(|n| n / 200))),
                ("b", ints((0..40_000).map(|n| n % 200))),
            ]),
        );
    });
}
