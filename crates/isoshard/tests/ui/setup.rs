use isoshard::prelude::*;

axes!(Batch, Feature, Hidden, Time);
mesh_axes!(X, Y, Z);

fn mesh() -> Mesh<(X, Y)> {
    Mesh::new((X.of(2), Y.of(2))).unwrap()
}

fn data() -> Tensor<(Batch, Feature)> {
    Tensor::ones((Batch.of(8), Feature.of(4)))
}

fn weight() -> Tensor<(Feature, Hidden)> {
    Tensor::ones((Feature.of(4), Hidden.of(2)))
}
