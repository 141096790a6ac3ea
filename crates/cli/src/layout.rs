//! `isoshard layout`: which device holds what.

use std::fmt;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use isoshard::layout::{Device, Drawing, NamedSharding, Region};
use isoshard_core::internal::write_atomically;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::report::Report;
use crate::text::ranges_json;
use crate::{options, outputs, parse};

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Names and sizes of the mesh's axes, as in x=4,y=2
    #[arg(long)]
    mesh: String,

    /// Mesh axes that split each dimension, as in "P('x', None)" or x,None
    #[arg(long)]
    spec: String,

    /// Size of each dimension, as in 8,4 or 8x4; empty for a scalar
    #[arg(long)]
    shape: String,

    /// Also save the drawing as an SVG file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    svg: Option<PathBuf>,
}

const EXAMPLES: &str = "\
Examples:
  isoshard layout --mesh x=4,y=2 --spec x,y --shape 8,4
  isoshard layout --mesh x=2,y=2 --spec \"P(('x', 'y'), None)\" --shape 10x3 --svg rows.svg";

impl Arguments {
    pub(crate) fn run(&self) -> Result<impl Report + use<>, Failure> {
        let mesh = options::mesh(Some(&self.mesh))?;
        let sharding = options::sharding(&mesh, "--spec", Some(&self.spec))?;
        let shape = parse::shape(&self.shape).map_err(|failure| failure.about("--shape"))?;
        outputs::check(self.svg.as_slice(), &[])?;

        let (regions, drawing) = (sharding.regions(&shape)?, Drawing::new(&sharding, &shape)?);
        if let Some(path) = &self.svg {
            write_atomically(path, |file| file.write_all(drawing.to_svg().as_bytes()))?;
        }
        Ok(Shards { sharding, shape, regions, drawing })
    }
}

struct Shards {
    sharding: NamedSharding,
    shape: Vec<usize>,
    regions: Vec<Region>,
    drawing: Drawing,
}

impl Report for Shards {
    fn to_json(&self) -> Value {
        let mesh = self.sharding.mesh();
        let shard = |(device, region): (&Device, _)| {
            let (device, ranges) = (device.to_string(), ranges_json(region));
            json!({ "device": device, "ranges": ranges })
        };
        json!({
            "mesh": mesh.to_string(),
            "spec": self.sharding.spec().to_string(),
            "shape": self.shape,
            "shards": mesh.devices().iter().zip(&self.regions).map(shard).collect::<Value>(),
        })
    }
}

impl fmt::Display for Shards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.drawing.fmt(f)
    }
}
