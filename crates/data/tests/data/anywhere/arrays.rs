//! Columns to arrays and tensors, and back.

use isoshard::prelude::*;
use isoshard::{Array, DType, ErrorKind, Key};
use isoshard_data::Table;

use crate::support::*;

#[test]
fn each_device_gets_its_rows_and_they_come_back() {
    anywhere(|| {
        let rows = batch([
            ("a", floats((0..5000).map(f64::from))),
            ("b", floats((0..5000).map(|n| -f64::from(n) - 0.5))),
        ]);
        let table = Table::from_batches([rows.clone()]).unwrap().repartition(7).unwrap();
        for sharding in [
            None,
            Some(sharding("x=3", "x")),
            Some(sharding("x=2,y=2", "y,x")),
            Some(sharding("x=2,y=2", "x")),
        ] {
            let matrix = table.to_matrix::<f64>(&["a", "b"], sharding.as_ref()).unwrap();
            assert!(sharding.as_ref().is_none_or(|sharding| matrix.sharding() == sharding));
            for shard in matrix.local_shards().unwrap() {
                let [rows, columns] = [0, 1].map(|dim| shard.region().ranges()[dim].clone());
                let expected = rows
                    .flat_map(|row| [row as f64, -(row as f64) - 0.5][columns.clone()].to_vec());
                assert!(
                    isoshard::cluster::locally(|| shard.data().to_vec::<f64>())
                        .unwrap()
                        .into_iter()
                        .eq(expected)
                );
            }
            assert_holds(Table::from_array(&matrix, &["a", "b"]), &rows);
        }
        let none = table.slice(0..0).to_matrix::<f64>(&["a", "b"], &sharding("x=3", "x")).unwrap();
        assert_holds(Table::from_array(&none, &["a", "b"]), &rows.slice(0, 0));
    });
}

#[test]
fn tensors_have_their_layouts() {
    axes!(Row, Feature);
    mesh_axes!(X);
    anywhere(|| {
        let (table, mesh) = (
            table([("n", ints([1, 2, 3])), ("x", floats([0.5, 1.5, 2.5]))]),
            Mesh::new(X.of(4)).unwrap(),
        );
        let both: Tensor<(Sharded<Row, X>, Feature)> =
            table.to_tensor(&["x", "n"], mesh.layout((Row.over(X).of(3), Feature.of(2)))).unwrap();
        assert_eq!(both.sum(Row).to_vec().unwrap(), [4.5, 6.0]);
        let one: Tensor<Sharded<Row, X>, u8> =
            table.to_tensor(&["n"], mesh.layout(Row.over(X).of(3))).unwrap();
        assert_eq!(one.to_vec().unwrap(), [1, 2, 3]);
        let is_large = table.with_array(&one.as_array().greater(1), &["large"]).unwrap();
        assert_eq!(
            is_large.to_vector::<i8>("large", None).unwrap().to_vec::<i8>().unwrap(),
            [0, 1, 1]
        );
        assert_refused(
            table.to_tensor::<_, f32>(&["x", "n"], Row.of(3)),
            ErrorKind::Shape,
            "3 rows of 2 columns",
        );
    });
}

#[test]
fn nothing_is_lost_in_silence() {
    anywhere(|| {
        let table = table([
            ("n", ints([Some(1), Some(300), None])),
            ("x", floats([0.5; 3])),
            ("word", texts(["1"; 3])),
        ]);
        let table = table.repartition(3).unwrap();
        assert_refused(
            table.to_vector::<f32>("n", None),
            ErrorKind::Argument,
            r#""n" has no value in row 2"#,
        );
        assert_refused(table.to_vector::<u8>("n", None), ErrorKind::DType, "300");
        assert_refused(table.to_vector::<i32>("x", None), ErrorKind::DType, "lose its fractions");
        assert_refused(table.to_vector::<f32>("word", None), ErrorKind::DType, "not numbers");
        let long = Array::normal(Key::new(0), &[4], DType::BF16, None).unwrap();
        assert_refused(table.with_array(&long, &["y"]), ErrorKind::Shape, "does not fit 3 rows");
        assert_refused(
            table.with_array(&long.subscript(0..3), &["x"]),
            ErrorKind::Argument,
            "two columns",
        );
    });
}
