//! What a factorisation or a solve moves between devices, to the byte.

use isoshard_core::linalg::{self, Triangular};
use isoshard_core::{Array, DType, ErrorKind, Explanation, Runtime, internal};

use super::{normal, positive_definite, tiled};
use crate::support::{run_and_explain, sharding};

/// The bytes in a tile of 16 by 16.
const TILE: u64 = 16 * 16 * 8;

fn placed(array: &Array, mesh: &str, spec: &str) -> Array {
    array.device_put(&sharding(mesh, spec)).unwrap()
}

fn cholesky(side: usize, mesh: &str, spec: &str) -> Explanation {
    tiled(16, true).run(|| {
        let a = placed(&positive_definite(side, DType::F64), mesh, spec);
        run_and_explain(&[a], true, |x| linalg::cholesky(&x[0]).unwrap()).1
    })
}

#[test]
fn cholesky_sends_each_finished_tile_once_to_those_that_need_it() {
    // The lower half needs the 3 tiles of the upper half's triangle, and gives nothing back.
    let rows = cholesky(64, "x=2", "x");
    assert_eq!(rows.bytes_moved(), 3 * TILE);
    assert!(rows.transfers().all(|transfer| transfer.from.id() < transfer.to.id()), "{rows}");
    assert!(rows.to_string().contains("= cholesky(%0): float64[64, 64] P('x') on x=2\n  exchange"));
    // The right half needs the square below the left half's triangle.
    assert_eq!(cholesky(64, "x=2", "None,x").bytes_moved(), 4 * TILE);
    // A replica is sent the triangle, and makes its own zeros.
    assert_eq!(cholesky(64, "x=2", "").bytes_moved(), 10 * TILE);
}

#[test]
fn cholesky_moves_less_than_a_gather_to_one_device_and_back() {
    for (mesh, spec) in [("x=4", "x"), ("x=4", "None,x"), ("x=2,y=2", "x,y")] {
        let one_way = 128 * 128 * 8 * 3 / 4;
        assert!(cholesky(128, mesh, spec).bytes_moved() < one_way, "{spec}");
    }
}

#[test]
fn a_triangular_solve_leaves_the_matrix_and_moves_the_vector() {
    for spec in ["x,y", "(x,y)", "None,(y,x)"] {
        tiled(16, true).run(|| {
            let a = placed(&positive_definite(128, DType::F64), "x=2,y=2", spec);
            let b = placed(&normal(2, &[128], DType::F64), "x=2,y=2", "");
            let (_, plan) =
                run_and_explain(&[a, b], true, |x| linalg::cho_solve(&x[0], &x[1]).unwrap());
            assert!(
                plan.bytes_moved() > 0 && plan.transfers().all(|t| t.bytes == 16 * 8),
                "{plan}"
            );
        });
    }
}

#[test]
fn explain_lists_each_result_of_lu() {
    let a = placed(&normal(1, &[32, 32], DType::F32), "x=2", "None,x");
    let plan =
        internal::explain(&[a], |x| linalg::lu(&x[0]).unwrap().to_vec()).unwrap().to_string();
    assert!(
        plan.contains(
            "%1, %2 = lu(%0): float32[32, 32] P(None, 'x') on x=2, uint64[32] P() on x=2"
        ),
        "{plan}"
    );
}

#[test]
fn forbidding_gathers_allows_computed_tiles_to_move_but_not_an_operand_s() {
    let a = positive_definite(64, DType::F64);
    let b = normal(2, &[64], DType::F64);
    Runtime::builder().tile(16).forbid_gathers(true).build().unwrap().run(|| {
        for spec in ["x", "None,x", "x,y", ""] {
            let a = placed(&a, "x=2,y=2", spec);
            let l = linalg::cholesky(&a).unwrap();
            assert_eq!(linalg::solve_triangular(&l, &b, Triangular::LOWER).err(), None);
        }
        assert_eq!(linalg::solve(&placed(&a, "x=2", "None,x"), &b).err(), None);
        let rows = placed(&a, "x=2", "x");
        assert_eq!(linalg::lu(&rows).unwrap_err().kind(), ErrorKind::Gather);
        let explained = internal::explain(&[rows], |x| linalg::lu(&x[0]).unwrap().to_vec());
        assert_eq!(explained.unwrap_err().kind(), ErrorKind::Gather);
    });
}

#[test]
fn thin_shards_share_tiles() {
    let a = positive_definite(512, DType::F32);
    Runtime::builder().isolated(true).build().unwrap().run(|| {
        let thin = [placed(&a, "x=1024", "x")];
        let (l, plan) = run_and_explain(&thin, true, |x| linalg::cholesky(&x[0]).unwrap());
        assert_eq!(l.fingerprint(), linalg::cholesky(&a).unwrap().fingerprint());
        // With a tile for each row, there would be 22 million.
        assert!(plan.transfers().count() < 20_000, "{}", plan.transfers().count());
    });
}
