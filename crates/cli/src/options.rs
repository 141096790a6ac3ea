//! The flags that several subcommands share.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use isoshard::layout::{Mesh, NamedSharding};
use isoshard::{DType, Runtime, RuntimeBuilder};

use crate::failure::Failure;

/// The mesh for specs that come without one.
const DEFAULT_MESH: &str = "x=4,y=2";

/// The flags of every subcommand that computes.
#[derive(Debug, Args)]
pub(crate) struct Compute {
    /// Save the result as a .npy file
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,

    /// Compute N times and report the best time
    #[arg(long, value_name = "N", default_value = "1")]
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
}

impl Compute {
    /// Starts a runtime in the modes asked for.
    pub(crate) fn start(&self, runtime: RuntimeBuilder) -> Result<Runtime, Failure> {
        let runtime = runtime.isolated(self.isolated).forbid_gathers(self.forbid_gathers);
        Ok(runtime.portable(self.portable).build()?)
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
