//! Between tensors, arrays, shards and files.

use isoshard::layout::NamedSharding;
use isoshard::prelude::*;
use isoshard::{Array, DType, ErrorKind};

use crate::support::*;

type Rows = Tensor<(Sharded<Batch, X>, Embed)>;

fn array(mesh: &str, spec: &str) -> Array {
    let sharding = NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap();
    Array::zeros(&[4, 2], DType::F32, &sharding).unwrap()
}

#[test]
fn a_tensor_is_its_array() {
    assert_eq!(size_of::<Rows>(), size_of::<Array>());
    strictly(|runtime| {
        let x =
            Tensor::from_fn(mesh().layout((Batch.over(X).of(2), Embed.of(1))), |[i, _]| i as f32);
        let (back, bytes) = copying(runtime, || Rows::from_array(x.into(), &mesh()).unwrap());
        assert_eq!((held(&back), bytes), (vec![vec![0.0], vec![0.0], vec![1.0], vec![1.0]], 0));
    });
    let renamed = Tensor::<(Seq, Dim)>::try_from(counting().into_array()).unwrap();
    assert_eq!(renamed.to_string(), "[Seq: 4, Dim: 2]");
}

#[test]
fn an_array_must_match_the_type() {
    let refusal = |array| {
        let error = Rows::from_array(array, &mesh()).unwrap_err();
        (error.kind(), error.to_string())
    };
    assert_eq!(
        refusal(array("X=2,Y=2", "X,None").cast(DType::F64)),
        (ErrorKind::DType, "expected elements of type float32, found float64".into())
    );
    assert_eq!(
        refusal(counting().sum(Embed).into()),
        (ErrorKind::Shape, "expected the axes [Batch@X, Embed], found the shape [4]".into())
    );
    assert_eq!(
        refusal(array("X=2,Y=2", "X,Y")),
        (
            ErrorKind::Layout,
            r#"expected `Embed` split over [], found ["Y"]; `device_put` it first"#.into()
        )
    );
    assert_eq!(
        refusal(counting().into()).1,
        r#"expected `Batch@X` split over ["X"], found []; `device_put` it first"#
    );
    assert_eq!(
        refusal(array("X=4", "X,None")).1,
        "[Batch@X: 4, Embed: 2] as P('X', None) on X=4 is not on the mesh X=2,Y=2"
    );
    let error = Tensor::<(Batch, Embed)>::try_from(array("x=2", "x")).unwrap_err();
    assert_eq!(error.to_string(), r#"expected `Batch` split over [], found ["x"]"#);
}

#[test]
fn local_shards_assemble_into_the_same_tensor() {
    let mesh = Mesh::new(X.of(3)).unwrap();
    let x = counting().shard(&mesh, Batch.over(X));
    let shards: Vec<_> = x.local_shards().unwrap().iter().map(|each| each.data().clone()).collect();
    let assembled = Rows::from_shards(&shards, &mesh).unwrap();
    assert_eq!((held(&assembled), assembled.sharding()), (held(&x), x.sharding()));

    assert!(Rows::from_shards(&shards[..2], &mesh).is_err());
    let error = Tensor::<(Sharded<Batch, X>, Embed), f64>::from_shards(&shards, &mesh).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DType);
}

#[test]
fn a_file_goes_from_any_sharding_to_any_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    counting().shard(&mesh(), Embed.over(Y)).save_npy(&path).unwrap();

    assert_eq!(values(&Tensor::<(Seq, Dim)>::load_npy(&path).unwrap()), values(&counting()));
    let rows = Rows::load_npy_on(&path, &Mesh::new(X.of(2)).unwrap()).unwrap();
    assert_eq!(held(&rows), [[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]]);

    let error = Tensor::<Batch>::load_npy(&path).unwrap_err().to_string();
    assert!(error.ends_with("x.npy: expected the axes [Batch], found the shape [4, 2]"), "{error}");
    assert_eq!(Tensor::<(Seq, Dim), f64>::load_npy(&path).unwrap_err().kind(), ErrorKind::DType);
}
