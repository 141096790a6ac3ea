//! `isoshard cholesky`: the Cholesky factor of a matrix from a file, or of a seeded one.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use isoshard::layout::{NamedSharding, PartitionSpec};
use isoshard::{Array, Error, Key, RuntimeBuilder, linalg};
use isoshard_core::internal::{ByteSize, allowing_gathers, display_path};
use isoshard_core::linalg::{Flaws, Residual, seeded_positive_definite};
use serde_json::{Value, json};

use crate::failure::{Failure, refuse};
use crate::measure::{self, Job, Machine, Measurement};
use crate::options::{self, Compute, FloatType};
use crate::progress::Progress;
use crate::report::Report;
use crate::text::{merged, number_json};
use crate::{grid, inputs, memory, parse};

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A symmetric positive definite matrix [default: a seeded one]
    #[arg(value_name = "A.npy", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with_all = ["size", "dtype", "seed"])]
    file: Option<PathBuf>,

    /// Rows and columns of the seeded matrix
    #[arg(long, value_name = "N", default_value_t = 2048)]
    size: usize,

    /// Element type of the seeded matrix
    #[arg(long, value_name = "TYPE", value_enum, default_value_t = FloatType::Float64)]
    dtype: FloatType,

    /// Seed of the seeded matrix
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    seed: i64,

    /// Rows and columns of a tile [default: by the size and the threads]
    #[arg(long, value_name = "N", value_parser = parse::count::<NonZeroUsize>)]
    tile: Option<NonZeroUsize>,

    /// Names and sizes of the mesh's axes [default: x=4,y=2 with a spec, else one device; on several
    /// ranks, a grid over them]
    #[arg(long)]
    mesh: Option<String>,

    /// Partition spec of the matrix and its factor [default: rows over the mesh's first axis,
    /// columns over the others]
    #[arg(long)]
    spec: Option<String>,

    #[command(flatten)]
    compute: Compute,
}

const EXAMPLES: &str = "\
Examples:
  isoshard cholesky --size 256
  isoshard cholesky --size 256 --mesh x=2,y=2 --tile 64 --explain
  isoshard cholesky A.npy -o L.npy";

impl Arguments {
    pub(crate) fn run(&self, runtime: RuntimeBuilder) -> Result<impl Report + use<>, Failure> {
        let sharding = self.sharding()?;
        self.compute.check_outputs(self.file.as_slice())?;
        let runtime = runtime.tile(self.tile.map_or(0, NonZeroUsize::get));
        self.compute.start(runtime, sharding.mesh())?.run(|| {
            let progress = Progress::start();
            let a = self.matrix(&sharding, &progress)?;
            let (l, report) = self.factor(a, &progress).map_err(|failure| match &self.file {
                Some(file) => failure.about(display_path(file)),
                None => failure,
            })?;
            measure::save(&l, self.compute.output.as_deref(), &progress)?;
            Ok(report)
        })
    }

    fn sharding(&self) -> Result<NamedSharding, Failure> {
        if self.mesh.is_none() && self.spec.is_none() && self.compute.span()?.is_none() {
            return Ok(options::one_device());
        }
        let mesh = self.compute.mesh(self.mesh.as_deref())?;
        if self.spec.is_some() {
            return options::sharding(&mesh, "--spec", self.spec.as_deref());
        }
        Ok(NamedSharding::new(&mesh, PartitionSpec::new(grid::axes(&mesh)))?)
    }

    fn matrix(&self, sharding: &NamedSharding, progress: &Progress) -> Result<Array, Failure> {
        let is_isolated = self.compute.isolated;
        if self.file.is_some() {
            progress.step("reading the file");
            let check = |header: &[Array]| Job::plan(header, cholesky)?.check_memory(is_isolated);
            let shardings = std::slice::from_ref(sharding);
            return Ok(inputs::load(self.file.as_slice(), shardings, check)?.remove(0));
        }
        progress.step("making the matrix");
        let (side, dtype) = (self.size, self.dtype.into());
        let bytes = memory::footprint(dtype, &[side, side], sharding, is_isolated);
        memory::check("the matrix and its factor", bytes.saturating_mul(2))?;
        Ok(allowing_gathers(|| {
            seeded_positive_definite(Key::new(self.seed.cast_unsigned()), side, dtype, sharding)
        })?)
    }

    /// `--forbid-gathers` is about the factorisation, so the checks around it are exempt.
    fn factor(&self, a: Array, progress: &Progress) -> Result<(Array, Factorisation), Failure> {
        let job = Job::plan(std::slice::from_ref(&a), cholesky)?;
        progress.step("checking the matrix");
        let Flaws { not_finite, asymmetric } = allowing_gathers(|| Flaws::of(&a))?;
        if let Some([row, column]) = not_finite {
            refuse!("the matrix holds NaN or an infinity, first at [{row}, {column}]");
        }
        let (l, measurement) = job.run(&self.compute, progress, "cholesky").map_err(|failure| {
            // The asymmetry may well be the cause, and there will be no report to warn of it.
            let Some(place) = asymmetric else { return failure };
            Failure::new(format_args!("{failure}; also, {}", asymmetry(place)))
        })?;
        progress.step("taking the residual");
        let residual = allowing_gathers(|| Residual::of(&a, asymmetric.is_none(), &l))?;
        Ok((
            l,
            Factorisation {
                measurement,
                residual,
                asymmetric,
                machine: Machine::of(a.sharding().mesh()),
            },
        ))
    }
}

fn cholesky(operands: &[Array]) -> Result<Array, Error> {
    linalg::cholesky(&operands[0])
}

fn asymmetry([row, column]: [usize; 2]) -> String {
    format!(
        "the matrix is not symmetric: [{row}, {column}] differs from [{column}, {row}], and only \
         the lower triangle is used"
    )
}

struct Factorisation {
    measurement: Measurement,
    residual: Residual,
    asymmetric: Option<[usize; 2]>,
    machine: Machine,
}

impl Report for Factorisation {
    fn to_json(&self) -> Value {
        let Factorisation { measurement, residual, asymmetric, machine } = self;
        let sharding = &measurement.result.sharding;
        let own = json!({
            "mesh": sharding.mesh().to_string(),
            "spec": sharding.spec().to_string(),
            "residual": number_json(residual.ratio),
            "residual_is_estimate": residual.sampled_columns.is_some(),
            "symmetric": asymmetric.is_none(),
        });
        merged([own, measurement.result.to_json(), measurement.to_json(), machine.to_json()])
    }

    fn warning(&self) -> Option<String> {
        self.asymmetric.map(asymmetry)
    }
}

impl fmt::Display for Factorisation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Measurement { result, time, effort, bytes_moved, fingerprint, explanation } =
            &self.measurement;
        if let Some(explanation) = explanation {
            writeln!(f, "{explanation}\n")?;
        }
        writeln!(f, "factor       {result} {}", result.sharding)?;
        writeln!(f, "time         {time:.1?} with {}", self.machine)?;
        write!(f, "{effort}")?;
        writeln!(f, "moved        {}", ByteSize(*bytes_moved))?;
        write!(f, "residual     {:.2e} (LAPACK's ratio, good below 30", self.residual.ratio)?;
        if let Some(columns) = self.residual.sampled_columns {
            write!(f, "; estimated from {columns} columns")?;
        }
        write!(f, ")\nfingerprint  {fingerprint}")
    }
}
