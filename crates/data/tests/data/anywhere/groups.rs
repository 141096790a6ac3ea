//! Group-by, against the definitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use isoshard::{Array, DType, ErrorKind};
use isoshard_data::Aggregate as A;
use isoshard_data::arrow::array::{
    ArrayRef, AsArray, BooleanArray, Float32Array, UInt8Array, UInt64Array,
};
use isoshard_data::arrow::datatypes::Float32Type;
use rand::Rng;

use crate::support::*;

#[test]
fn floats_follow_the_tree_over_row_numbers_on_any_partitions() {
    const ROWS: usize = 3001;
    // Keys that are counted from the least, hashed, and with nulls.
    for (seed, groups, spacing, nulls) in [(0, 5, 1, 0.0), (1, 700, 1 << 40, 0.0), (2, 40, 3, 0.1)]
    {
        let mut rng = rng(seed);
        let keys: Vec<_> = (0..ROWS)
            .map(|_| (!rng.random_bool(nulls)).then(|| rng.random_range(-2..groups) * spacing))
            .collect();
        let values: Vec<_> =
            (0..ROWS).map(|_| rng.random_bool(0.9).then(|| wild(&mut rng))).collect();
        let mut members = BTreeMap::<_, Vec<_>>::new();
        keys.iter()
            .enumerate()
            .for_each(|(row, key)| members.entry((key.is_none(), *key)).or_default().push(row));

        let present =
            |rows: &Vec<usize>| rows.iter().filter_map(|&row| values[row]).collect::<Vec<_>>();
        let sum_of = |rows: &Vec<usize>, term: &dyn Fn(f64) -> f64| {
            let mut terms = vec![0.0; ROWS];
            rows.iter().for_each(|&row| terms[row] = values[row].map_or(0.0, term));
            tree_sum(terms)
        };
        let over = |sum: f64, count: usize| (count > 0).then(|| sum / count as f64);
        let mean = |rows: &Vec<usize>| over(sum_of(rows, &|value| value), present(rows).len());
        let variance = |rows: &Vec<usize>, less| {
            let mean = mean(rows)?;
            over(sum_of(rows, &|value| (value - mean) * (value - mean)), present(rows).len() - less)
        };
        let each = || members.values();
        let expected = batch([
            ("key", ints(members.keys().map(|(_, key)| *key))),
            ("count", ints(each().map(|rows| rows.len() as i64))),
            ("x_count", ints(each().map(|rows| present(rows).len() as i64))),
            ("x_sum", floats(each().map(|rows| sum_of(rows, &|value| value)))),
            ("x_mean", floats(each().map(mean))),
            ("x_variance", floats(each().map(|rows| variance(rows, 1)))),
            ("spread", floats(each().map(|rows| variance(rows, 0)))),
            ("x_min", floats(each().map(|rows| present(rows).into_iter().reduce(f64::min)))),
            ("x_max", floats(each().map(|rows| present(rows).into_iter().reduce(f64::max)))),
        ]);
        let in_a_row = floats(each().map(|rows| present(rows).iter().sum::<f64>()));
        assert_ne!(&in_a_row, &expected["x_sum"], "the data must tell orders apart");

        let all = [
            A::count(),
            A::count_of("x"),
            A::sum("x"),
            A::mean("x"),
            A::variance("x"),
            A::population_variance("x").named("spread"),
            A::min("x"),
            A::max("x"),
        ];
        anywhere(|| {
            let table = table([("x", floats(values.clone())), ("key", ints(keys.clone()))]);
            for count in [1, 3, 29] {
                assert_holds(table.repartition(count).unwrap().group_by(&["key"], &all), &expected);
            }
        });
    }
}

#[test]
fn groups_too_many_for_small_nodes_keep_the_tree() {
    let (mut rng, groups) = (rng(4), 600_000);
    let key = |row| if row < groups { row } else { rng.random_range(0..groups) };
    let keys: Vec<i64> = (0..2_300_000).map(key).collect();
    let values: Vec<f64> = keys.iter().map(|_| wild(&mut rng)).collect();
    let x = Array::from_slice(&[values.len()], &values, None).unwrap();
    let indices = Array::from_slice(&[keys.len()], &keys, None).unwrap();
    let zeros = Array::zeros(&[groups as usize], DType::F64, None).unwrap();

    let table = table([("key", ints(keys)), ("x", floats(values))]);
    let sums = table.group_by(&["key"], &[A::sum("x")]).unwrap().to_vector::<f64>("x_sum", None);
    assert_eq!(sums.unwrap().fingerprint(), zeros.scatter_add(0, &indices, &x).fingerprint());
}

#[test]
fn a_sum_is_a_scatter_add_and_a_whole_table_is_an_array() {
    let mut rng = rng(3);
    let keys: Vec<i64> =
        (0..70_000).map(|row| if row < 9000 { row } else { rng.random_range(0..9000) }).collect();
    let values: Vec<f32> = keys.iter().map(|_| wild(&mut rng) as f32).collect();
    anywhere(|| {
        let table = table([
            ("key", ints(keys.clone())),
            ("x", Arc::new(Float32Array::from(values.clone())) as ArrayRef),
        ]);
        let x = Array::from_slice(&[values.len()], &values, None).unwrap();
        let indices = Array::from_slice(&[keys.len()], &keys, None).unwrap();
        let expected =
            Array::zeros(&[9000], DType::F32, None).unwrap().scatter_add(0, &indices, &x);
        let sums = table
            .group_by(&["key"], &[A::sum("x")])
            .unwrap()
            .to_vector::<f32>("x_sum", None)
            .unwrap();
        assert_eq!(sums.fingerprint(), expected.fingerprint());

        let whole = table
            .aggregate(&[A::sum("x"), A::mean("x"), A::population_variance("x")])
            .unwrap()
            .to_batch()
            .unwrap();
        let found =
            whole.columns().iter().map(|column| column.as_primitive::<Float32Type>().value(0));
        assert!(
            found.eq([x.sum(0), x.mean(0), x.var(0)].map(|result| result.item::<f32>().unwrap()))
        );
    });
}

#[test]
fn odd_keys_and_values_have_one_answer() {
    anywhere(|| {
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        let table = table([
            ("word", texts(["b", "", "b", "a", "b", "", "b", "b"])),
            ("number", floats([0.0, 1.0, -0.0, nan, -nan, 1.0, nan, -0.0])),
            (
                "x",
                floats([
                    Some(-0.0),
                    Some(infinity),
                    Some(-0.0),
                    None,
                    Some(-nan),
                    Some(-infinity),
                    Some(1.0),
                    Some(0.0),
                ]),
            ),
            ("big", ints([i64::MAX, 1, 1, 2, 3, 4, 5, 0])),
            ("small", Arc::new(UInt8Array::from(vec![200; 8])) as ArrayRef),
            (
                "flag",
                Arc::new(BooleanArray::from(vec![
                    true, false, true, true, false, false, true, false,
                ])),
            ),
        ]);
        let all = [
            A::sum("x"),
            A::mean("x"),
            A::min("x"),
            A::max("x"),
            A::sum("big"),
            A::sum("small"),
            A::sum("flag"),
            A::mean("flag"),
        ];
        let expected = batch([
            ("word", texts(["a", "b", "b", ""])),
            ("number", floats([nan, 0.0, nan, 1.0])),
            ("x_sum", floats([0.0, 0.0, nan, nan])),
            ("x_mean", floats([None, Some(0.0), Some(nan), Some(nan)])),
            ("x_min", floats([None, Some(-0.0), Some(nan), Some(-infinity)])),
            ("x_max", floats([None, Some(0.0), Some(nan), Some(infinity)])),
            ("big_sum", ints([2, i64::MIN, 8, 5])),
            ("small_sum", Arc::new(UInt64Array::from(vec![200, 600, 400, 400]))),
            ("flag_sum", ints([1, 2, 1, 0])),
            ("flag_mean", floats([1.0, 2.0 / 3.0, 0.5, 0.0])),
        ]);
        for count in [1, 8] {
            assert_holds(
                table.repartition(count).unwrap().group_by(&["word", "number"], &all),
                &expected,
            );
        }
        assert_holds(table.slice(0..0).group_by(&["word", "number"], &all), &expected.slice(0, 0));
        assert_holds(table.group_by(&["word"], &[]), &batch([("word", texts(["a", "b", ""]))]));

        let few = [A::count(), A::sum("big"), A::min("word"), A::max("word"), A::variance("small")];
        let row = |count, sum, [min, max]: [&str; 2], variance: Option<f64>| {
            batch([
                ("count", ints([count])),
                ("big_sum", ints([sum])),
                ("word_min", texts([min])),
                ("word_max", texts([max])),
                ("small_variance", floats([variance])),
            ])
        };
        assert_holds(table.slice(1..8).aggregate(&few), &row(7, 16, ["a", "b"], Some(0.0)));
        assert_holds(table.slice(0..0).aggregate(&few), &row(0, 0, ["", ""], None));
        assert_refused(
            table.aggregate(&[A::mean("word")]),
            ErrorKind::DType,
            r#""word" holds text"#,
        );
        assert_refused(
            table.aggregate(&[A::count(), A::count()]),
            ErrorKind::Argument,
            "two columns",
        );
    });
}
