include!("../setup.rs");

#[derive(Tree)]
struct Layer<F, H> {
    weight: Tensor<(F, H)>,
}

fn main() {
    let _ = Layer { weight: weight() }.shard(&mesh(), (Feature.over(X), Hidden.over(X)));
}
