//! The check of one device: its kernels, some whole programs, and the time of a product.

use std::fmt;
use std::time::{Duration, Instant};

use isoshard::layout::{Device, Mesh, NamedSharding};
use isoshard::{
    Array, DType, Error, Fingerprint, Key, Runtime, RuntimeBuilder, Tree, grad, jit, linalg,
};
use isoshard_core::linalg::seeded_positive_definite;
use isoshard_gpu::conformance;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::progress::Progress;
use crate::text::{counted, table};

/// A product is doubled in side until it takes this long, or has the largest side.
const LONG_ENOUGH: Duration = Duration::from_millis(60);
const LARGEST_SIDE: usize = 8192;

pub(super) struct Check {
    families: Vec<Family>,
    side: usize,
    time: Duration,
}

/// Cases of one kind, and what went wrong in any.
struct Family {
    name: &'static str,
    cases: usize,
    failures: Vec<String>,
}

type Program = fn(&NamedSharding) -> Result<Fingerprint, Error>;

/// Checks `device` under `runtime`, against the portable kernels under the same settings.
pub(super) fn run(
    device: Device,
    (runtime, builder): (&Runtime, &RuntimeBuilder),
    progress: &Progress,
) -> Result<Check, Failure> {
    let (mut families, step) =
        (Vec::new(), |name: &str| progress.step(format!("{device}: {name}")));
    if device.is_gpu() {
        let verdicts = conformance::check(device, step).map_err(Failure::new)?;
        families.extend(verdicts.into_iter().map(|verdict| Family {
            name: verdict.name,
            cases: verdict.cases,
            failures: verdict.failures,
        }));
    }
    let (here, reference) = (
        NamedSharding::replicated(&Mesh::with_devices([("x", 1)], [device])?),
        builder.clone().portable(true).build()?,
    );
    let programs: [(_, Program); 3] =
        [("matmul", product), ("cholesky", factor), ("a gradient", gradient)];
    let mut failures = Vec::new();
    for (name, program) in programs {
        step(name);
        let expected = reference.run(|| program(&NamedSharding::unplaced()))?;
        match runtime.run(|| program(&here)) {
            Ok(found) if found == expected => {}
            Ok(found) => {
                failures.push(format!("{name} has the fingerprint {found}, not {expected}"))
            }
            Err(error) => failures.push(format!("{name}: {error}")),
        }
    }
    families.push(Family { name: "whole programs", cases: programs.len(), failures });
    step("timing a product");
    let (side, time) = runtime.run(|| time_product(device, &here))?;
    Ok(Check { families, side, time })
}

fn normal(seed: u64, shape: &[usize], sharding: &NamedSharding) -> Result<Array, Error> {
    Array::normal(Key::new(seed), shape, DType::F32, sharding)
}

fn product(sharding: &NamedSharding) -> Result<Fingerprint, Error> {
    normal(0, &[200, 700], sharding)?.matmul(&normal(1, &[700, 150], sharding)?).fingerprint()
}

fn factor(sharding: &NamedSharding) -> Result<Fingerprint, Error> {
    let matrix =
        seeded_positive_definite(Key::new(0), 300, DType::F64, &NamedSharding::unplaced())?;
    linalg::cholesky(&matrix.device_put(sharding)?)?.fingerprint()
}

/// That of a tiny language model's loss.
fn gradient(sharding: &NamedSharding) -> Result<Fingerprint, Error> {
    let tokens: Vec<u32> = (0..101).map(|place| place * place % 37).collect();
    let [given, wanted] =
        [&tokens[..100], &tokens[1..]].map(|tokens| Array::from_slice(&[100], tokens, sharding));
    let gradient = jit(|table: Array, given: Array, wanted: Array| {
        grad(&table, |table| {
            table
                .take(0, &given)
                .tanh()
                .matmul(&table.transpose([1, 0]))
                .cross_entropy(1, &wanted)
                .mean(0)
        })
    });
    Tree::fingerprint(&gradient.call(normal(2, &[37, 24], sharding)?, given?, wanted?))
}

/// The side of a product of `f32`, and its best time of three, from operands in place to a complete result.
fn time_product(device: Device, sharding: &NamedSharding) -> Result<(usize, Duration), Error> {
    let runtime = Runtime::current();
    let memory =
        if device.is_gpu() { runtime.gpu_use(device)?.budget } else { runtime.memory_limit() };
    let mut side = 256;
    loop {
        let (a, b) = (normal(0, &[side, side], sharding)?, normal(1, &[side, side], sharding)?);
        let time = |_| {
            let start = Instant::now();
            a.matmul(&b).wait().map(|()| start.elapsed())
        };
        // The first may have to compile, and waits for the operands.
        let times = (0..4).map(time).collect::<Result<Vec<_>, _>>()?;
        let best = times[1..].iter().copied().fold(Duration::MAX, Duration::min);
        if best >= LONG_ENOUGH || side == LARGEST_SIDE || 256 * (2 * side).pow(2) > memory {
            return Ok((side, best));
        }
        side *= 2;
    }
}

impl Check {
    pub(super) fn has_passed(&self) -> bool {
        self.families.iter().all(|family| family.failures.is_empty())
    }

    fn gflops(&self) -> f64 {
        2.0 * (self.side as f64).powi(3) / self.time.as_secs_f64() / 1e9
    }

    pub(super) fn to_json(&self) -> Value {
        let families = self.families.iter().map(|Family { name, cases, failures }| {
            json!({ "name": name, "cases": cases, "failures": failures })
        });
        let seconds = self.time.as_secs_f64();
        json!({
            "checks": families.collect::<Value>(),
            "gemm": { "size": self.side, "seconds": seconds, "gflops": self.gflops() },
        })
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::new();
        for Family { name, cases, failures } in &self.families {
            let verdict = if failures.is_empty() {
                "the same bits".to_owned()
            } else {
                format!("{} FAILED", failures.len())
            };
            rows.push([format!("  {name}"), counted(*cases, "case"), verdict]);
            rows.extend(
                failures.iter().map(|failure| [String::new(), String::new(), failure.clone()]),
            );
        }
        writeln!(f, "{}", table(&rows, &[1]))?;
        write!(
            f,
            "  a float32 product of side {} takes {:.1?}: {:.0} GFLOP/s",
            self.side,
            self.time,
            self.gflops()
        )
    }
}
