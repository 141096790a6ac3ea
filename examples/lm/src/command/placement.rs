//! The mesh that the user gives, or leaves to the advisor.

use std::io::{self, Write};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::Args;
use isoshard::advise::Advisor;
use isoshard::prelude::*;
use isoshard::{Explanation, Runtime, cluster, layout};
use isoshard_lm::axes::{Data, Meshes, Model, Store};
use isoshard_lm::ranks::on_leader;

/// The most devices whose layouts are tried. Each try plans the whole model.
const MOST_ADVISED: usize = 64;

#[derive(Debug, Args)]
pub(crate) struct Placement {
    /// Sizes of any of the axes data (splits the batch), fsdp (splits the batch, the weights and their
    /// moments) and model (splits heads, hidden units and the vocabulary), such as data=2,model=2.
    /// With auto=N, the sizes for N devices that are estimated to be quickest [default: data=1; on N ranks,
    /// model=N to generate and data=N to fine-tune]
    #[arg(long, global = true)]
    mesh: Option<Request>,

    /// What the mesh is made of: cpu, opencl or cuda; kinds that take turns, such as cuda,cpu; or each device,
    /// such as cuda:2,cuda:3
    #[arg(long, global = true, default_value = "cpu")]
    devices: String,

    /// With --mesh auto=N, the memory that each device has
    #[arg(long, global = true, value_name = "MIB")]
    device_memory: Option<u32>,
}

#[derive(Clone, Debug)]
enum Request {
    Given(Meshes),
    Devices(usize),
}

impl FromStr for Request {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mesh: layout::Mesh = text.parse()?;
        let Some(devices) = mesh.axis_size("auto") else {
            return Meshes::new(&mesh).map(Request::Given);
        };
        ensure!(mesh.axes().count() == 1, "auto goes with no other axis");
        ensure!(devices <= MOST_ADVISED, "auto takes up to {MOST_ADVISED} devices");
        Ok(Request::Devices(devices))
    }
}

impl Placement {
    /// The mesh for the work that `explain` plans on any. If none is asked for, the `usual` axis spans the
    /// ranks.
    pub(crate) fn choose(
        &self,
        usual: &str,
        explain: &dyn Fn(&Meshes) -> Result<Explanation, Error>,
    ) -> Result<Meshes> {
        let mesh =
            self.sizes(usual, explain)?.weights.untyped().on(&self.devices).context("--devices")?;
        Runtime::current().open(&mesh)?;
        Meshes::new(&mesh)
    }

    fn sizes(
        &self,
        usual: &str,
        explain: &dyn Fn(&Meshes) -> Result<Explanation, Error>,
    ) -> Result<Meshes> {
        let meshes = match (&self.mesh, cluster::devices()) {
            // The ranking depends on a rank's threads, so one decides.
            (&Some(Request::Devices(devices)), _) => {
                let advised = || Ok(self.advised(devices, explain)?.weights.untyped().to_string());
                return on_leader(advised)?.parse();
            }
            (Some(Request::Given(meshes)), _) => meshes.clone(),
            (None, 1) => "data=1".parse()?,
            (None, devices) => format!("{usual}={devices}").parse()?,
        };
        ensure!(self.device_memory.is_none(), "--device-memory needs --mesh auto=N");
        Ok(meshes)
    }

    fn advised(
        &self,
        devices: usize,
        explain: &dyn Fn(&Meshes) -> Result<Explanation, Error>,
    ) -> Result<Meshes> {
        let mut advisor = Advisor::new(&by_prime_factors(devices)?)?;
        if let Some(mebibytes) = self.device_memory {
            advisor = advisor.memory(u64::from(mebibytes) << 20);
        }
        let ranking = advisor.bindings(|mesh| explain(&named(mesh)))?;
        let uses_all = |mesh| named(mesh).weights.untyped().devices().len() == devices;
        let best = ranking
            .choices()
            .iter()
            .find(|choice| uses_all(&choice.layout))
            .unwrap_or(ranking.best());
        let (meshes, peak) = (named(&best.layout), best.estimate.peak_memory.div_ceil(1 << 20));
        let _ = writeln!(
            io::stderr(),
            "chose --mesh {}, with up to {peak} MiB on a device",
            meshes.weights.untyped()
        );
        Ok(meshes)
    }
}

/// A mesh whose axes can be dealt out to give any factors of `devices`.
fn by_prime_factors(mut devices: usize) -> Result<layout::Mesh> {
    let mut axes = vec![("unit".to_owned(), 1); usize::from(devices == 1)];
    while let Some(factor) = (2..=devices).find(|&factor| devices.is_multiple_of(factor)) {
        axes.push((format!("factor{}", axes.len()), factor));
        devices /= factor;
    }
    Ok(layout::Mesh::new(axes)?)
}

/// The same sizes under the names that `--mesh` takes.
fn named(mesh: &Mesh<(Data, Store, Model)>) -> Meshes {
    let sizes =
        [("data", mesh.size(Data)), ("fsdp", mesh.size(Store)), ("model", mesh.size(Model))];
    let axes = sizes.into_iter().filter(|&(axis, size)| size > 1 || axis == "data");
    Meshes::new(&layout::Mesh::new(axes).expect("it is no larger")).expect("these are its axes")
}
