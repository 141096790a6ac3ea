//! Users' own factorisations from the tile kernels, against the library's.

use isoshard::flow::{self, Tiled, kernels, read, rw, write};
use isoshard::{Array, DType, ErrorKind, Key, linalg};

use crate::support::{everywhere, threads};

#[allow(dead_code, reason = "an example's `main` is not called")]
#[path = "../../examples/cholesky.rs"]
mod cholesky;
#[allow(dead_code, reason = "an example's `main` is not called")]
#[path = "../../examples/stencil.rs"]
mod stencil;

const N: usize = 70;

fn general(seed: u64) -> Array {
    Array::normal(Key::new(seed), &[N, N], DType::F64, None).unwrap()
}

#[test]
fn the_textbook_cholesky_has_the_librarys_bits_and_leaves_the_upper_triangle() {
    let a = general(0).matmul(&general(0).transpose([1, 0]));
    let (original, l) =
        (a.to_vec::<f64>().unwrap(), linalg::cholesky(&a).unwrap().to_vec::<f64>().unwrap());
    let expected: Vec<_> =
        (0..N * N).map(|at| if at % N <= at / N { l[at] } else { original[at] }).collect();
    everywhere(|| {
        for tile in [9, 19, 100] {
            let mut a = original.clone();
            cholesky::factor(&mut a, N, tile).unwrap();
            assert!(a == expected, "tiles of {tile}");
        }
        let mut a = original.clone();
        a[40 * N + 40] = -1.0;
        let error = cholesky::factor(&mut a, N, 19).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotPositiveDefinite);
        assert!(
            error.to_string().contains("cholesky.rs:")
                && error.to_string().contains("pivot 2 of the tile"),
            "{error}"
        );
    });
}

#[test]
fn the_stencil_is_the_same_in_any_strips() {
    let (plate, steps) = threads(1).build().unwrap().run(|| stencil::simulate(256)).unwrap();
    assert!(steps > 100 && plate[20 * 258 + 128] >= 0.3);
    assert!(threads(3).build().unwrap().run(|| stencil::simulate(37)).unwrap() == (plate, steps));
}

#[test]
fn a_solve_out_of_core_has_the_librarys_bits() {
    let (a, b, cut) = (general(1), general(2), 24);
    let expected = linalg::solve(&a, &b).unwrap().fingerprint();
    threads(2).memory(64 << 10).build().unwrap().run(|| {
        let mut tiled = [&a, &b].map(|array| Tiled::<f64>::from_array(array, [16, 16]).unwrap());
        flow::run(|f| {
            let [a, b] = tiled.each_mut().map(|tiled| f.bind_tiled(tiled));
            let steps = || (0..N).step_by(cut).map(|start| (start, N.min(start + cut)));
            for (k, end) in steps() {
                let pivots = f.future(rw(a.slice([k..N, k..end])), kernels::lu)?;
                for rest in [a.slice([k..N, end..N]), b.slice([k..N, 0..N])] {
                    let ([rows, columns], height) = (rest.shape(), end - k);
                    let (top, below) = (
                        rest.slice([0..height, 0..columns]),
                        rest.slice([height..rows, 0..columns]),
                    );
                    f.spawn((read(&pivots), rw(rest)), |(pivots, rest)| {
                        kernels::swap_rows(pivots, rest)
                    })?;
                    f.spawn(
                        (read(a.slice([k..end, k..end]).strictly_lower()), rw(top)),
                        |(l, x)| kernels::solve(l, x),
                    )?;
                    f.spawn(
                        (read(a.slice([end..N, k..end])), read(top), rw(below)),
                        |(l, u, c)| kernels::eliminate(l, u, c),
                    )?;
                }
            }
            for (k, end) in steps().rev() {
                let x = b.slice([k..end, 0..N]);
                f.spawn((read(a.slice([k..end, k..end]).upper()), rw(x)), |(u, x)| {
                    kernels::solve(u, x)
                })?;
                let above = (read(a.slice([0..k, k..end])), read(x), rw(b.slice([0..k, 0..N])));
                f.spawn(above, |(u, x, c)| kernels::eliminate_backwards(u, x, c))?;
            }
            Ok(())
        })
        .unwrap();
        assert_eq!(tiled[1].to_array(None).unwrap().fingerprint(), expected);
    });
}

#[test]
fn dot_has_the_bits_of_matmul_and_no_kernel_leaves_its_band() {
    let (a, mut c) = (general(3).to_vec::<f64>().unwrap(), vec![0.0; N * N]);
    let error = flow::run(|f| {
        let (a, c) = (f.bind_ref(&a, [N, N]), f.bind(&mut c, [N, N]));
        f.spawn((read(a), write(c)), |(a, c)| kernels::dot(a, a.transposed(), c))?;
        f.spawn((read(a.lower()), rw(c)), |(a, c)| kernels::eliminate(a, a, c))
    });
    assert!(error.unwrap_err().to_string().contains("outside the triangle or band"));
    assert!(c == general(3).matmul(&general(3).transpose([1, 0])).to_vec::<f64>().unwrap());
}
