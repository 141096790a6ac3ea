//! Bad input is an error that names its cause.

use isoshard_core::{Array, DType, Error, ErrorKind, linalg};

use crate::dense::Dense;

#[track_caller]
fn assert_refuses<R>(outcome: Result<R, Error>, kind: ErrorKind, words: &str) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// The identity, but for one element.
fn with_element([rows, columns]: [usize; 2], at: [usize; 2], value: f64) -> Array {
    Dense::new(rows, columns, |i, j| if [i, j] == at { value } else { f64::from(i == j) })
        .to_array(DType::F64)
}

#[test]
fn elements_that_are_not_finite() {
    let kind = ErrorKind::NotFinite;
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for shape @ [rows, columns] in [[1, 1], [140, 140], [9, 4], [4, 9], [8300, 2]] {
            for at in [[0, 0], [rows - 1, 0], [0, columns - 1], [rows - 1, columns - 1]] {
                let (a, good) = (with_element(shape, at, bad), with_element(shape, at, 1.0));
                assert_refuses(linalg::qr(&a), kind, "NaN or infinity");
                assert_refuses(linalg::qr_r(&a), kind, "NaN or infinity");
                assert_refuses(linalg::svd(&a), kind, "svd: an operand holds NaN");
                assert_refuses(linalg::svdvals(&a), kind, "svdvals");
                assert_refuses(linalg::lstsq(&a, &good, None), kind, "lstsq");
                assert_refuses(linalg::lstsq(&good, &a, None), kind, "lstsq");
            }
        }
        let a = with_element([140, 140], [139, 2], bad);
        assert_refuses(linalg::eigh(&a), kind, "eigh");
        assert_refuses(linalg::eigvalsh(&a), kind, "eigvalsh");
    }
    let long = Dense::new(4, 1, |_, _| f64::MAX).to_array(DType::F64);
    assert_refuses(linalg::qr_r(&long), kind, "overflows");
}

#[test]
fn eigh_does_not_read_above_the_diagonal() {
    for at in [[2, 3], [2, 139]] {
        let values = linalg::eigvalsh(&with_element([140, 140], at, f64::NAN)).unwrap();
        assert_eq!(values.to_vec::<f64>().unwrap(), [1.0; 140]);
    }
}

#[test]
fn shapes_types_and_cutoffs() {
    let ones = |shape: &[usize]| Array::ones(shape, DType::F32, None).unwrap();
    assert_refuses(linalg::qr(&ones(&[3])), ErrorKind::Shape, "not a matrix");
    assert_refuses(linalg::svd(&ones(&[2, 3, 3])), ErrorKind::Shape, "`vmap` for a batch");
    assert_refuses(linalg::eigh(&ones(&[2, 3])), ErrorKind::Shape, "not square");
    let bytes = Array::ones(&[2, 2], DType::U8, None).unwrap();
    assert_refuses(linalg::svdvals(&bytes), ErrorKind::DType, "uint8");
    assert_refuses(linalg::lstsq(&ones(&[2, 2]), &bytes, None), ErrorKind::DType, "uint8");
    for b in [ones(&[]), ones(&[3]), ones(&[3, 2]), ones(&[2, 1, 1])] {
        assert_refuses(linalg::lstsq(&ones(&[2, 3]), &b, None), ErrorKind::Shape, "the 2 rows");
    }
    for rcond in [-1.0, f64::NAN] {
        assert_refuses(
            linalg::lstsq(&ones(&[2, 3]), &ones(&[2]), Some(rcond)),
            ErrorKind::Argument,
            "rcond",
        );
    }
}
