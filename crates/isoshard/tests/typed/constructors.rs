//! Making tensors, on one device and straight onto a mesh.

use isoshard::prelude::*;
use isoshard::{Array, DType, ErrorKind, Key};

use crate::support::*;

#[test]
fn constructors_fill_each_shard_in_place() {
    strictly(|runtime| {
        let layout = Mesh::new(X.of(3)).unwrap().layout(Batch.over(X).of(4));
        let from_vec = Tensor::from_vec(&layout, vec![0, 1, 2, 3_u8]).unwrap();
        assert_eq!(held(&from_vec), [vec![0, 1], vec![2, 3], vec![]]);
        assert_eq!(held(&Tensor::from_fn(&layout, |[i]| i as u8)), held(&from_vec));
        assert_eq!(held(&Tensor::full(&layout, 7_u16)), [vec![7, 7], vec![7, 7], vec![]]);
        assert_eq!(held(&Tensor::zeros(&layout)), [vec![0.0; 2], vec![0.0; 2], vec![]]);
        assert_eq!(held(&Tensor::ones(from_vec.layout())), [vec![1.0; 2], vec![1.0; 2], vec![]]);
        assert_eq!(runtime.bytes_copied(), 0);
    });
}

#[test]
fn random_numbers_do_not_depend_on_the_layout() {
    strictly(|runtime| {
        let (key, sizes) = (&Key::new(3), (Batch.of(5), Embed.of(7)));
        let tiled = mesh().layout((Batch.over(X).of(5), Embed.over(Y).of(7)));

        let normal = Tensor::normal(key, &tiled);
        normal.wait().unwrap();
        assert_eq!(runtime.bytes_copied(), 0);
        assert!(held(&normal).iter().map(Vec::len).eq([12, 9, 8, 6]));
        let untyped = Array::normal(key, &[5, 7], DType::F32, None).unwrap();
        assert_eq!(values(&normal), untyped.to_vec::<f32>().unwrap());
        assert_eq!(values(&normal), values(&Tensor::normal(key, sizes)));

        let uniform = values(&Tensor::uniform(key, &tiled, 2.0..3.0));
        assert!(uniform.iter().all(|value| (2.0..3.0).contains(value)));
        assert_eq!(uniform, values(&Tensor::uniform(key, sizes, 2.0..3.0)));

        let untyped = Array::random_bits(key, &[5, 7], DType::U16, None).unwrap();
        let bits = Tensor::<_, u16>::random_bits(key, &tiled);
        assert_eq!(values(&bits), untyped.to_vec::<u16>().unwrap());
    });
}

#[test]
fn the_element_type_is_f32_unless_the_path_names_another() {
    fn ones<T: Element>() -> DType {
        Tensor::<_, T>::ones(Batch.of(1)).as_array().dtype()
    }
    assert_eq!(Tensor::zeros(()).as_array().dtype(), DType::F32);
    assert_eq!(Tensor::<_, f64>::zeros(()).as_array().dtype(), DType::F64);
    assert_eq!(Tensor::<_, f64>::normal(Key::new(0), ()).as_array().dtype(), DType::F64);
    assert_eq!([ones::<f32>(), ones::<u8>()], [DType::F32, DType::U8]);
}

#[test]
fn from_vec_counts_its_values() {
    let error = Tensor::from_vec((Batch.of(2), Embed.of(3)), vec![0.0; 5]).unwrap_err();
    assert_eq!(error.to_string(), "from_vec: [Batch: 2, Embed: 3] takes 6 values, not 5");
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert!(Tensor::from_vec((Batch.of(1 << 32), Embed.of(1 << 32)), Vec::<f32>::new()).is_err());
}

#[test]
fn absurd_sizes_panic_at_the_caller() {
    let sizes = (Batch.of(1 << 40), Embed.of(1 << 40));
    assert!(panic_message(|| Tensor::zeros(sizes)).starts_with("zeros: cannot make [Batch: "));
    assert!(panic_message(|| Tensor::<_, f64>::ones(sizes)).starts_with("ones: cannot make"));
}

#[test]
fn a_tensor_beyond_memory_is_poisoned() {
    let error = (Tensor::zeros(Batch.of(1 << 50)).sum(Batch) + 1.0).item().unwrap_err();
    assert_eq!(error.kind(), isoshard::ErrorKind::OutOfMemory);
}

#[test]
fn formatting_shows_the_layout_and_moves_nothing() {
    strictly(|runtime| {
        let sizes = (Batch.over((X, Y)).of(8), Prime(Prime(Batch)).of(16));
        let x = Tensor::ones(mesh().layout(sizes));
        assert_eq!(format!("{x}"), "[Batch@(X, Y): 8, Batch'': 16]");
        assert_eq!(
            format!("{x:?}"),
            "f32[Batch@(X, Y): 8, Batch'': 16] as P(('X', 'Y'), None) on X=2,Y=2"
        );
        assert_eq!(format!("{:?}", Tensor::full((), 1_u8)), "u8[]");
        assert_eq!(runtime.bytes_copied(), 0);
    });
}
