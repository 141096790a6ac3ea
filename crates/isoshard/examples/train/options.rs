//! The command line.

use isoshard::cluster::devices;
use isoshard::layout::Mesh;

use crate::model::MESH_AXES;

pub(crate) const USAGE: &str = "\
Usage: train [--mesh MESH] [--devices KIND] [--steps N]

  --mesh MESH  Sizes of any of these axes, such as data=2,model=2 [default: data=1, or data=N on N ranks]
                 data   splits the batch
                 fsdp   splits the batch, the weights and the optimizer's state
                 model  splits the hidden units
  --devices KIND
               What the mesh is made of: cpu, opencl or cuda, or several in turn [default: cpu]
  --steps N    How many steps to train for [default: 200]";

#[derive(Debug)]
pub(crate) struct Options {
    pub(crate) mesh: Mesh,
    pub(crate) steps: u32,
    pub(crate) wants_help: bool,
}

impl Options {
    /// The options among `words`, or what is wrong with those.
    pub(crate) fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, String> {
        let mesh = parse_mesh(&format!("data={}", devices()))?;
        let mut options = Options { mesh, steps: 200, wants_help: false };
        let mut kinds = "cpu".to_owned();
        while let Some(word) = words.next() {
            let (flag, attached) =
                word.split_once('=').map_or((&*word, None), |(f, v)| (f, Some(v)));
            let mut value = || {
                attached
                    .map(String::from)
                    .or_else(|| words.next())
                    .ok_or(format!("{flag} needs a value"))
            };
            match flag {
                "--mesh" => options.mesh = parse_mesh(&value()?)?,
                "--devices" => kinds = value()?,
                "--steps" => {
                    let text = value()?;
                    let refusal =
                        |_| format!("--steps takes a count up to {}, not {text:?}", u32::MAX);
                    options.steps = text.parse().map_err(refusal)?;
                }
                "--help" | "-h" => options.wants_help = true,
                _ => return Err(format!("unexpected argument {word:?}")),
            }
        }
        options.mesh = options.mesh.on(&kinds).map_err(|fault| format!("--devices: {fault}"))?;
        Ok(options)
    }
}

fn parse_mesh(text: &str) -> Result<Mesh, String> {
    let mesh: Mesh = text.parse().map_err(|fault| format!("--mesh: {fault}"))?;
    if let Some((axis, _)) = mesh.axes().find(|(axis, _)| !MESH_AXES.contains(axis)) {
        return Err(format!("--mesh: the axis {axis:?} is none of {}", MESH_AXES.join(", ")));
    }
    Ok(mesh)
}
