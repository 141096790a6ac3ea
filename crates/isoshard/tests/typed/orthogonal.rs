//! The results of QR, eigh, the SVD and least squares are sharded as their types say.

use isoshard::prelude::*;
use isoshard::{Key, linalg};

axes!(Row, Column, Problem);
mesh_axes!(X, Y);

/// Checking the array against the type is what `from_array` does.
macro_rules! assert_typed {
    ($tensor:expr, $mesh:expr, $shape:ty) => {
        let tensor: Tensor<$shape> = $tensor;
        Tensor::<$shape>::from_array(tensor.as_array().clone(), $mesh).unwrap().wait().unwrap();
    };
}

#[test]
fn results_are_sharded_as_their_types_say() {
    type Rows = Sharded<Row, X>;
    type Columns = Sharded<Column, Y>;
    let mesh = &Mesh::new((X.of(3), Y.of(2))).unwrap();
    let whole: Tensor<_> = Tensor::normal(Key::new(1), (Row.of(11), Column.of(7)));
    let a = whole.shard(mesh, (Row.over(X), Column.over(Y)));

    let ((q, r), (u, s, vh)) = (linalg::qr(&a).unwrap(), linalg::svd(&a).unwrap());
    assert_eq!(linalg::spectral_norm(&a).unwrap().item(), Ok(s.to_vec().unwrap()[0]));
    assert_eq!(s.fingerprint(), linalg::svdvals(&whole).unwrap().fingerprint());
    assert_typed!(s, mesh, Columns);
    for matrix in [q, r, u, vh] {
        assert_typed!(matrix, mesh, (Rows, Columns));
    }

    let b: Tensor<_> =
        Tensor::normal(Key::new(2), mesh.layout((Row.over(X).of(11), Problem.of(2))));
    assert_typed!(linalg::lstsq(&a, &b, None).unwrap(), mesh, (Columns, Problem));
    assert_typed!(linalg::lstsq(&a, &b.sum(Problem), 1e-3).unwrap(), mesh, Columns);

    let layout = mesh.layout((Row.over(X).of(5), Prime(Row).over(Y).of(5)));
    let square: Tensor<_> = Tensor::normal(Key::new(3), layout);
    let (values, vectors) = linalg::eigh(&square).unwrap();
    assert_typed!(values, mesh, Sharded<Prime<Row>, Y>);
    assert_typed!(vectors, mesh, (Rows, Sharded<Prime<Row>, Y>));
}
