//! `.npy` files, well formed and not. `tests/test_numpy.py` does the same with NumPy's own.

use isoshard_core::{Array, Error};
use isoshard_layout::NamedSharding;
use rand::prelude::*;

use crate::support::{assert_holds, isolated, sharding};

fn file(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let len = (header.len() as u32).to_le_bytes();
    [
        b"\x93NUMPY",
        &[version, 0][..],
        &len[..if version == 1 { 2 } else { 4 }],
        header.as_bytes(),
        data,
    ]
    .concat()
}

fn header(descr: &str, shape: &str) -> String {
    format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n")
}

fn load(bytes: &[u8], sharding: Option<&NamedSharding>) -> Result<Array, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.npy"), bytes).unwrap();
    isolated().run(|| Array::load_npy(folder.path().join("a.npy"), sharding))
}

#[test]
fn every_version_order_and_byte_order_reads_alike() {
    let target = sharding("x=2,y=2", "x,y");
    for (version, mark, order) in
        (1..=3).flat_map(|v| ["<", ">"].map(|m| ["False", "True"].map(|o| (v, m, o)))).flatten()
    {
        let stored =
            if order == "True" { [0_f64, 3., 1., 4., 2., 5.] } else { [0., 1., 2., 3., 4., 5.] };
        let data = stored.map(if mark == "<" { f64::to_le_bytes } else { f64::to_be_bytes });
        let header = format!("{{\"shape\":(2L,3L),'fortran_order':{order}, 'descr':'{mark}f8'}}");
        let array = load(&file(version, &header, data.as_flattened()), Some(&target)).unwrap();
        assert_holds(&array, &[2, 3], &[0_f64, 1., 2., 3., 4., 5.], &header);
        assert_eq!(array.sharding(), &target);
    }
}

#[test]
fn integers_halves_and_truths_have_numpys_codes() {
    let read = |descr, shape| load(&file(1, &header(descr, shape), &[0x3c, 0]), None).unwrap();
    assert_holds(&read("'>i2'", "(1,)"), &[1], &[0x3c00_i16], "int16");
    assert_holds(&read("'>f2'", "(1,)"), &[1], &[isoshard_core::f16::ONE], "float16");
    assert_holds(&read("'|b1'", "(2,)"), &[2], &[true, false], "any byte but 0 is true");
}

#[test]
fn saved_arrays_come_back_and_leave_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("é b.npy");
    for (shape, spec) in [(&[][..], ""), (&[5], "x"), (&[0, 3], "x"), (&[2, 7], "None,x")] {
        let values: Vec<u16> = (0..shape.iter().product::<usize>() as u16).collect();
        Array::from_slice(shape, &values, &sharding("x=3", spec)).unwrap().save_npy(&path).unwrap();
        assert_eq!(std::fs::metadata(&path).unwrap().len(), 128 + 2 * values.len() as u64);
        assert_holds(&Array::load_npy(&path, None).unwrap(), shape, &values, spec);
    }
    let error =
        Array::load_npy(&path, None).unwrap().save_npy(folder.path().join("no/c.npy")).unwrap_err();
    assert!(
        error.to_string().starts_with("cannot write ") && error.to_string().contains("no/c.npy")
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let plain = |descr: &str, shape: &str| file(1, &header(descr, shape), &[0; 16]);
    for (bytes, expected) in [
        (vec![], "the file is empty"),
        (b"1,2\n3,4\n5,6\n".to_vec(), "not a .npy file"),
        (b"PK\x03\x04 and so on".to_vec(), "such as a .npz file"),
        (file(4, "{}", &[]), "version 4.0"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "the header claims 4294967295 bytes"),
        (plain("'<f4'", "(5,)"), "claims float32[5], which takes 20 bytes, but only 16 follow"),
        (plain("'<f4'", "(4294967296, 4294967296)"), "the file is truncated"),
        (plain("'<f4'", "(0, 4294967296, 4294967296)"), "too large"),
        (plain("'<f4'", "(-1,)"), "negative"),
        (plain("'<f4'", &format!("({})", "1,".repeat(65))), "at most 64 dimensions"),
        (plain("'<f4'", &"(".repeat(50_000)), "not a number"),
        (plain("'<f16'", "(1,)"), "float128 is not supported"),
        (plain("'|V2'", "(2,)"), "bfloat16"),
        (plain("'<c8'", "(2,)"), "complex64 is not supported"),
        (plain("'|O'", "(2,)"), "object is not supported"),
        (plain("[('a', '<f4')]", "(2,)"), "records are not supported"),
        (file(1, "{'descr': '<f4'}", &[]), "lacks one of"),
    ] {
        let error = load(&bytes, None).unwrap_err().to_string();
        assert!(error.contains("a.npy: ") && error.contains(expected), "{error}");
    }
}

#[test]
fn a_cut_file_is_refused_and_a_damaged_one_never_panics() {
    let whole = file(2, &header("'<f4'", "(2, 3)"), &[0; 24]);
    for len in 1..whole.len() {
        assert!(load(&whole[..len], None).unwrap_err().to_string().contains("truncated"), "{len}");
    }
    let rng = &mut SmallRng::seed_from_u64(10);
    for _ in 0..500 {
        let mut damaged = whole.clone();
        *damaged.choose_mut(rng).unwrap() = rng.random();
        assert!(
            load(&damaged, None).ok().is_none_or(|array| array.len() * array.dtype().size() <= 24)
        );
    }
}
