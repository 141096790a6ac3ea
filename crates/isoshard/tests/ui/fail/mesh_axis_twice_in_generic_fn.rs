include!("../setup.rs");

fn apply<B: Named<Batch>, H: Named<Hidden>>(x: &Tensor<(B, Feature)>, w: &Tensor<(Feature, H)>) {
    let _ = x.dot(w, Feature);
}

fn main() {
    apply(&data().shard(&mesh(), Batch.over(X)), &weight().shard(&mesh(), Hidden.over(X)));
}
