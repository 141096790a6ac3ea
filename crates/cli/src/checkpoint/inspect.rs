//! `isoshard inspect`: what a checkpoint's headers say.

use std::fmt;
use std::path::PathBuf;

use clap::Args;
use isoshard::checkpoint::{Checkpoint, OpenOptions, OptimizerGroup, Setting, StoredTensor};
use isoshard_core::internal::ByteSize;
use serde_json::{Value, json};

use super::{Opening, names, reading_headers, shown, write_notes};
use crate::failure::Failure;
use crate::report::Report;
use crate::text::{counted, number_json, table};

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The checkpoint: a file or a folder
    #[arg(value_name = "CKPT")]
    path: PathBuf,

    #[command(flatten)]
    opening: Opening,
}

const EXAMPLES: &str = "\
Examples:
  isoshard inspect run/
  isoshard inspect model.safetensors --json";

impl Arguments {
    pub(crate) fn run(&self) -> Result<impl Report + use<>, Failure> {
        let _progress = reading_headers();
        let checkpoint = self.opening.open(OpenOptions::new(), &self.path)?;
        let layouts = checkpoint.tensors().map(StoredTensor::describe_layout);
        let layouts = layouts.collect::<Result<_, _>>()?;
        Ok(Listing { checkpoint, layouts })
    }
}

struct Listing {
    checkpoint: Checkpoint,
    layouts: Vec<String>,
}

/// Tied tensors count as tensors, but their elements count once.
struct Total {
    tensors: usize,
    elements: u64,
    bytes: u64,
}

impl Listing {
    fn total(&self, is_counted: impl Fn(&str) -> bool) -> Total {
        let mut total = Total { tensors: 0, elements: 0, bytes: 0 };
        for tensor in self.checkpoint.tensors().filter(|it| is_counted(names::role(it.role()).0)) {
            let bytes = if tensor.tied_to().is_some() { 0 } else { tensor.bytes() };
            total.tensors += 1;
            total.elements += bytes / tensor.dtype().size() as u64;
            total.bytes += bytes;
        }
        total
    }
}

fn setting_json(setting: &Setting) -> Value {
    match setting {
        Setting::None => Value::Null,
        Setting::Bool(truth) => json!(truth),
        Setting::Int(number) => json!(number),
        Setting::Float(number) => number_json(*number),
        Setting::Text(text) => json!(text),
        Setting::List(items) => items.iter().map(setting_json).collect(),
        other => json!(other.to_string()),
    }
}

fn settings_json(settings: &[(String, Setting)]) -> Value {
    settings.iter().map(|(key, setting)| (key, setting_json(setting))).collect()
}

fn settings_text(settings: &[(String, Setting)]) -> String {
    let shown = settings.iter().map(|(key, setting)| format!("{}={setting}", shown(key)));
    shown.collect::<Vec<_>>().join(" ")
}

impl Report for Listing {
    fn to_json(&self) -> Value {
        let tensor = |(tensor, layout): (StoredTensor, &String)| {
            let (role, field) = names::role(tensor.role());
            json!({
                "name": tensor.name(),
                "key": tensor.key(),
                "dtype": tensor.dtype().name(),
                "shape": tensor.shape(),
                "role": role,
                "field": field,
                "tied_to": tensor.tied_to(),
                "layout": layout,
            })
        };
        let group = |OptimizerGroup { parameters, settings, step, .. }: &OptimizerGroup| {
            let settings = settings_json(settings);
            json!({ "parameters": parameters, "settings": settings, "step": step })
        };
        let (checkpoint, total) = (&self.checkpoint, self.total(|_| true));
        json!({
            "format": checkpoint.format().name(),
            "ranks": checkpoint.ranks(),
            "tensor_parallel": checkpoint.tensor_parallel(),
            "file_count": checkpoint.files().count(),
            "elements": total.elements,
            "bytes": total.bytes,
            "tensors": checkpoint.tensors().zip(&self.layouts).map(tensor).collect::<Value>(),
            "groups": checkpoint.groups().iter().map(group).collect::<Value>(),
            "values": settings_json(&checkpoint.values()),
            "notes": checkpoint.notes(),
        })
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let checkpoint = &self.checkpoint;
        let files = counted(checkpoint.files().count(), "file");
        writeln!(f, "{}, in {files}\n", names::format_and_ranks(checkpoint))?;

        let mut rows = vec![["name", "type", "shape", "role", "stored as"].map(String::from)];
        rows.extend(checkpoint.tensors().zip(&self.layouts).map(|(tensor, layout)| {
            let tie = tensor.tied_to().map(|owner| format!("tied to {}", shown(owner)));
            [
                shown(tensor.name()),
                tensor.dtype().to_string(),
                format!("{:?}", tensor.shape()),
                names::role(tensor.role()).0.to_owned(),
                tie.unwrap_or_else(|| layout.clone()),
            ]
        }));
        writeln!(f, "{}\n", table(&rows, &[]))?;

        for (number, group) in checkpoint.groups().iter().enumerate() {
            let step = group.step.map(|step| format!(" at step {step}")).unwrap_or_default();
            let parameters = counted(group.parameters.len(), "parameter");
            writeln!(f, "group {number}: {parameters}{step}; {}", settings_text(&group.settings))?;
        }
        if let values @ [_, ..] = &checkpoint.values()[..] {
            writeln!(f, "values: {}", settings_text(values))?;
        }

        let line = |what: &str, Total { tensors, elements, bytes }: Total| {
            let (tensors, size) = (counted(tensors, "tensor"), ByteSize(bytes));
            format!("{what}: {tensors}, {}, {size}", counted(elements as usize, "element"))
        };
        let (optimizer, all) = (self.total(|role| role == "optimizer"), self.total(|_| true));
        let model = self.total(|role| !matches!(role, "optimizer" | "other"));
        if optimizer.tensors > 0 {
            writeln!(f, "{}\n{}", line("model", model), line("optimizer", optimizer))?;
        }
        write!(f, "{}", line("in all", all))?;
        write_notes(f, checkpoint.notes())
    }
}
