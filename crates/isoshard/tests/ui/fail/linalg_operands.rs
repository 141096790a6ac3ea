include!("../setup.rs");

use isoshard::linalg;

fn main() {
    let square = data().rename(Feature, Prime(Batch));
    let _ = linalg::cholesky(&data());
    let _ = linalg::solve(&square, &weight());
    let _ = linalg::solve(&square, &data().shard(&mesh(), Batch.over(X)));
    let _ = linalg::lu(&data().sum(Batch));
    let _ = linalg::norm(&1.0);
}
