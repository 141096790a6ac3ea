//! The textbook tiled Cholesky factorisation, as a flow. Try `--release -- 4096 512`, and add
//! `--devices cuda` or `--devices opencl` to offer its updates to a GPU on each rank.

#![forbid(unsafe_code)]

use std::process::ExitCode;

use isoshard::cluster::{self, is_leader};
use isoshard::flow::kernels::{cholesky, solve};
use isoshard::flow::{self, read, rw};
use isoshard::layout::Mesh;
use isoshard::{Error, Runtime};

/// Factors the lower triangle of the `n` by `n` matrix `a` in place, in tiles of side `b`.
pub(crate) fn factor(a: &mut [f64], n: usize, b: usize) -> Result<(), Error> {
    flow::run(|f| {
        let a = f.bind(a, [n, n]);
        let (t, tiles) = (|i, j| a.tile([b, b], [i, j]), n.div_ceil(b));
        for k in 0..tiles {
            f.spawn(rw(t(k, k).lower()), cholesky)?;
            for i in k + 1..tiles {
                f.spawn((read(t(k, k).lower()), rw(t(i, k).transposed())), |(l, x)| solve(l, x))?;
            }
            for j in k + 1..tiles {
                for i in j..tiles {
                    let c = if i == j { t(j, j).lower() } else { t(i, j) };
                    let (p, q) = (t(i, k), t(j, k).transposed());
                    f.task().eliminate(p, q, c)?;
                }
            }
        }
        Ok(())
    })
}

fn main() -> ExitCode {
    let Err(error) = compare() else { return ExitCode::SUCCESS };
    if is_leader() {
        eprintln!("error: {error}");
    }
    ExitCode::FAILURE
}

fn compare() -> Result<(), Box<dyn std::error::Error>> {
    let mut words: Vec<_> = std::env::args().skip(1).collect();
    let mut runtime = Runtime::builder();
    if let Some(flag) = words.iter().position(|word| word == "--devices") {
        let kind = words.get(flag + 1).ok_or("--devices needs a kind")?;
        let mesh = Mesh::new([("x", cluster::devices())])?.on(kind)?;
        runtime = runtime.gpus(mesh.devices().iter().copied().filter(|device| device.is_gpu()));
        words.drain(flag..flag + 2);
    }
    let argument =
        |place: usize, default| words.get(place).map_or(Ok(default), |text| text.parse());
    let (n, b): (usize, usize) = (argument(0, 1000)?, argument(1, 256)?);
    // Symmetric, and positive definite because its diagonal dominates.
    let element = |i: usize, j: usize| if i == j { n as f64 } else { 1.0 / (1 + i + j) as f64 };
    let matrix: Vec<f64> = (0..n * n).map(|at| element(at / n, at % n)).collect();

    let mut tiled = matrix.clone();
    let (result, timeline) = runtime.build()?.record(|| factor(&mut tiled, n, b));
    result?;
    // Under `mpirun`, each rank has recorded its own tasks.
    if is_leader() {
        println!("{timeline}");
    }

    let mut whole = matrix;
    factor(&mut whole, n, n)?;
    assert!(tiled == whole);
    if is_leader() {
        println!("tiles of {b} give the bits of one tile of {n}");
    }
    Ok(())
}
