//! The flags that several subcommands share.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};
use isoshard::layout::{DeviceKind, Mesh, NamedSharding};
use isoshard::{DType, Runtime, RuntimeBuilder, gpu};
use isoshard_core::internal::squarest;

use crate::failure::Failure;
use crate::{outputs, parse, ranks};

/// The mesh for specs that come without one, in one process.
const DEFAULT_MESH: &str = "x=4,y=2";

/// The flags of every subcommand that computes.
#[derive(Debug, Args)]
pub(crate) struct Compute {
    /// Save the result as a .npy file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) output: Option<PathBuf>,

    /// What the mesh is made of: cpu, opencl or cuda; kinds that take turns, such as cuda,cpu; or each
    /// device, such as cuda:2,cuda:3. Without --mesh, the mesh spans them all [default: cpu]
    #[arg(long, value_name = "DEVICES")]
    devices: Option<String>,

    /// Keep within this much of each GPU's memory, and the rest on the host [default: most of it]
    #[arg(long, value_name = "SIZE", value_parser = parse::size, requires = "devices")]
    gpu_memory: Option<usize>,

    /// Compute N times and report the best time
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse::count::<NonZeroU32>)]
    pub(crate) repeat: NonZeroU32,

    /// List each transfer between devices, with its bytes
    #[arg(long)]
    pub(crate) explain: bool,

    /// Give every device private memory, so that each transfer is a real copy
    #[arg(long)]
    pub(crate) isolated: bool,

    /// Refuse a layout under which an operand would move between devices, but for the few terms
    /// that finish a leaf of 64 which a shard's edge cuts
    #[arg(long)]
    forbid_gathers: bool,

    /// Use the portable kernels instead of the processor's fastest
    #[arg(long)]
    portable: bool,

    /// Keep the arrays within this much memory, such as 256MiB or 2GB, and the rest on disk
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    memory: Option<usize>,

    /// Where to keep what --memory has no room for [default: $TMPDIR, or else /var/tmp]
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath, requires = "memory")]
    spill_folder: Option<PathBuf>,

    /// Save the last run's tasks as a trace that Perfetto opens, and report its lower bound. On
    /// several ranks, they are rank 0's
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) trace: Option<PathBuf>,

    /// Save the last run's task graph in Graphviz's DOT language, and report its lower bound. On
    /// several ranks, it is rank 0's
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) graph: Option<PathBuf>,
}

impl Compute {
    /// Starts a runtime in the modes asked for, and opens the GPUs of `mesh`.
    pub(crate) fn start(&self, runtime: RuntimeBuilder, mesh: &Mesh) -> Result<Runtime, Failure> {
        let mut runtime = runtime.isolated(self.isolated).forbid_gathers(self.forbid_gathers);
        if let Some(bytes) = self.memory {
            runtime = runtime.memory(bytes);
        }
        if let Some(folder) = &self.spill_folder {
            runtime = runtime.spill_folder(folder);
        }
        if let Some(bytes) = self.gpu_memory {
            runtime = runtime.gpu_memory(bytes);
        }
        // The spill folder may be missing on one machine alone.
        let runtime = ranks::agree(runtime.portable(self.portable).build().map_err(Failure::from))?;
        runtime.open(mesh)?;
        Ok(runtime)
    }

    /// The number of devices that a mesh must have to span the ranks or the GPUs, if there are such.
    pub(crate) fn span(&self) -> Result<Option<usize>, Failure> {
        let Some(text) = &self.devices else { return Ok(ranks::devices()) };
        let entries = text.trim().trim_end_matches(',').split(',');
        if text.contains(':') {
            return Ok(Some(entries.count()));
        }
        let kinds = entries.map(str::parse).collect::<Result<Vec<DeviceKind>, _>>();
        let kinds = kinds.map_err(|error| Failure::from(error).about("--devices"))?;
        let mut turns = Vec::new();
        for &kind in kinds.iter().filter(|kind| **kind != DeviceKind::Cpu) {
            let count =
                ranks::devices().map_or_else(|| gpu::list(kind).map(|all| all.len()), Ok)?;
            turns.push((count / kinds.iter().filter(|other| **other == kind).count()).max(1));
        }
        Ok(turns.into_iter().min().map(|turns| turns * kinds.len()).or(ranks::devices()))
    }

    /// `mesh` on the devices asked for.
    pub(crate) fn place(&self, mesh: Mesh) -> Result<Mesh, Failure> {
        let Some(devices) = &self.devices else { return Ok(mesh) };
        mesh.on(devices).map_err(|error| Failure::from(error).about("--devices"))
    }

    /// The mesh that `--mesh` gives. Where there is a [span](Compute::span), the default is the squarest grid of that.
    pub(crate) fn mesh(&self, text: Option<&str>) -> Result<Mesh, Failure> {
        let Some(devices) = text.map_or_else(|| self.span(), |_| Ok(None))? else {
            return self.place(mesh(text)?);
        };
        let [y, x] = squarest(devices);
        self.place(Mesh::new([("x", x), ("y", y)])?)
    }

    /// Checks that the files to be written can be, and replace none of the `inputs` or each other.
    pub(crate) fn check_outputs(&self, inputs: &[PathBuf]) -> Result<(), Failure> {
        let outputs: Vec<_> =
            [&self.output, &self.trace, &self.graph].into_iter().flatten().cloned().collect();
        ranks::on_leader(|| outputs::check(&outputs, inputs))
    }
}

/// The element type of a seeded matrix.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum FloatType {
    #[value(alias = "f32")]
    Float32,
    #[value(alias = "f64")]
    Float64,
}

impl From<FloatType> for DType {
    fn from(float: FloatType) -> DType {
        match float {
            FloatType::Float32 => DType::F32,
            FloatType::Float64 => DType::F64,
        }
    }
}

/// The mesh that `--mesh` gives, or the default one.
pub(crate) fn mesh(text: Option<&str>) -> Result<Mesh, Failure> {
    text.unwrap_or(DEFAULT_MESH).parse().map_err(|error| Failure::from(error).about("--mesh"))
}

/// The sharding that `flag` gives. Without a spec, every device holds the whole array.
pub(crate) fn sharding(
    mesh: &Mesh,
    flag: &str,
    spec: Option<&str>,
) -> Result<NamedSharding, Failure> {
    let Some(spec) = spec else { return Ok(NamedSharding::replicated(mesh)) };
    NamedSharding::parse(mesh, spec).map_err(|error| Failure::from(error).about(flag))
}

/// The whole array on a mesh of one device. Unlike an unplaced array's, this mesh can be typed back
/// in as `--mesh`.
pub(crate) fn one_device() -> NamedSharding {
    NamedSharding::replicated(&Mesh::new([("x", 1)]).expect("one device makes a mesh"))
}
