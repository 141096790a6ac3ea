//! `isoshard einsum`: any contraction or sum of arrays from files.

use std::cmp::Reverse;
use std::fmt;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use isoshard::layout::{Mesh, NamedSharding, PartitionSpec};
use isoshard::{Array, DType, RuntimeBuilder};
use isoshard_core::internal::{ByteSize, display_path};
use serde_json::{Value, json};

use crate::failure::{Failure, refuse};
use crate::inputs;
use crate::measure::{self, Job, Machine, Measurement};
use crate::options::{self, Compute};
use crate::progress::Progress;
use crate::report::Report;
use crate::text::{counted, merged, number_json};

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Subscripts as in NumPy, such as 'ij,jk->ik'
    subscripts: String,

    /// One .npy file for each operand
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,

    /// Names and sizes of the mesh's axes [default: x=4,y=2 with specs, else one device; on several
    /// ranks, one over them]
    #[arg(long)]
    mesh: Option<String>,

    /// Partition spec of an operand, once for each file [default: all replicated]
    #[arg(long = "spec", value_name = "SPEC")]
    specs: Vec<String>,

    #[command(flatten)]
    compute: Compute,
}

const EXAMPLES: &str = "\
Examples:
  isoshard einsum 'ij,jk->ik' A.npy B.npy -o C.npy
  isoshard einsum 'ij->' A.npy --mesh x=3 --spec x,None --explain";

impl Arguments {
    pub(crate) fn run(&self, runtime: RuntimeBuilder) -> Result<impl Report + use<>, Failure> {
        let shardings = self.shardings()?;
        self.compute.check_outputs(&self.files)?;
        self.compute.start(runtime, &shardings[0].mesh().clone())?.run(|| self.contract(shardings))
    }

    fn shardings(&self) -> Result<Vec<NamedSharding>, Failure> {
        let (files, specs) = (self.files.len(), self.specs.len());
        if specs == 0 && self.mesh.is_none() {
            let whole = vec![options::one_device(); files];
            let Some(devices) = self.compute.span()? else { return Ok(whole) };
            let mesh = self.compute.place(Mesh::new([("x", devices)])?)?;
            // A pipe can be read only once.
            let headers = inputs::headers(&self.files, &whole)?;
            return headers.map_or(Ok(vec![NamedSharding::replicated(&mesh); files]), |headers| {
                spread(&headers, mesh)
            });
        } else if specs != 0 && specs != files {
            let (files, specs) = (counted(files, "file"), counted(specs, "spec"));
            refuse!("{specs} for {files}; give one --spec for each file, 'P()' to replicate it");
        }
        let mesh = self.compute.mesh(self.mesh.as_deref())?;
        let sharding = |(number, file): (usize, &PathBuf)| {
            let flag = format!("--spec number {}, for {}", number + 1, display_path(file));
            options::sharding(&mesh, &flag, self.specs.get(number).map(String::as_str))
        };
        self.files.iter().enumerate().map(sharding).collect()
    }

    fn contract(&self, shardings: Vec<NamedSharding>) -> Result<Contraction, Failure> {
        let progress = Progress::start();
        progress.step("reading the files");
        let einsum =
            |operands: &[Array]| Array::einsum(&self.subscripts, &Vec::from_iter(operands));
        let operands = inputs::load(&self.files, &shardings, |headers| {
            Job::plan(headers, einsum)?.check_memory(self.compute.isolated)
        })?;
        let attempt = || Job::plan(&operands, einsum)?.run(&self.compute, &progress, "einsum");
        let (result, measurement) =
            attempt().map_err(|failure| failure.about(inputs::names(&self.files)))?;

        let value = (result.rank() == 0).then(|| Scalar::of(&result)).transpose()?;
        measure::save(&result, self.compute.output.as_deref(), &progress)?;
        let machine = Machine::of(shardings[0].mesh());
        Ok(Contraction { shardings, measurement, value, machine })
    }
}

/// Splits the largest operand's longest dimension over the axis `x` of `mesh`, and replicates the other operands,
/// so that none has to move.
fn spread(operands: &[Array], mesh: Mesh) -> Result<Vec<NamedSharding>, Failure> {
    let mut shardings = vec![NamedSharding::replicated(&mesh); operands.len()];
    let largest = (0..operands.len()).min_by_key(|&number| Reverse(operands[number].len()));
    let largest = largest.expect("a file is required");
    let shape = operands[largest].shape();
    let longest = (0..shape.len()).min_by_key(|&dim| Reverse(shape[dim]));
    let dims = (0..shape.len()).map(|dim| (Some(dim) == longest).then_some("x"));
    shardings[largest] = NamedSharding::new(&mesh, PartitionSpec::new(dims))?;
    Ok(shardings)
}

/// The value of a result without dimensions.
struct Scalar {
    exact: f64,
    /// The fewest digits that single it out in its own type.
    digits: String,
}

impl Scalar {
    fn of(result: &Array) -> Result<Self, Failure> {
        fn read<T: isoshard::Float>(result: &Array) -> Result<Scalar, Failure> {
            let value: T = result.item()?;
            Ok(Scalar { exact: value.into(), digits: format!("{value:?}") })
        }
        if result.dtype() == DType::F32 { read::<f32>(result) } else { read::<f64>(result) }
    }
}

struct Contraction {
    shardings: Vec<NamedSharding>,
    measurement: Measurement,
    value: Option<Scalar>,
    machine: Machine,
}

impl Report for Contraction {
    fn to_json(&self) -> Value {
        let Contraction { shardings, measurement, value, machine } = self;
        let specs: Value = shardings.iter().map(|sharding| sharding.spec().to_string()).collect();
        let layout = json!({ "mesh": shardings[0].mesh().to_string(), "specs": specs });
        let value = value.as_ref().map(|value| json!({ "value": number_json(value.exact) }));
        let always =
            [layout, measurement.result.to_json(), measurement.to_json(), machine.to_json()];
        merged(always.into_iter().chain(value))
    }
}

impl fmt::Display for Contraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Measurement { result, time, effort, bytes_moved, fingerprint, explanation } =
            &self.measurement;
        if let Some(explanation) = explanation {
            writeln!(f, "{explanation}\n")?;
        }
        writeln!(f, "result       {result} {}", result.sharding)?;
        if let Some(value) = &self.value {
            writeln!(f, "value        {}", value.digits)?;
        }
        writeln!(f, "time         {time:.1?} with {}", self.machine)?;
        write!(f, "{effort}")?;
        writeln!(f, "moved        {}", ByteSize(*bytes_moved))?;
        write!(f, "fingerprint  {fingerprint}")
    }
}
