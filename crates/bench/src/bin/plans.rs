//! A training step of GPT-2 small, planned for a mesh and never run. Prints one JSON object.

use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use isoshard::checkpoint::placeholder;
use isoshard::prelude::*;
use isoshard_lm::axes::{Meshes, Seq, Tokens};
use isoshard_lm::files::weights;
use isoshard_lm::models::{LanguageModel, config::Gpt2Config, gpt2::Gpt2};
use isoshard_lm::train::{Recipe, State, step};
use serde_json::json;

#[derive(Debug, Parser)]
struct Arguments {
    #[arg(long, default_value = "data=64")]
    mesh: Meshes,
    /// The rows of the batch, each as long as the model's context.
    #[arg(long, default_value_t = 512)]
    rows: usize,
}

fn main() -> Result<()> {
    let Arguments { mesh, rows } = Arguments::parse();
    let model: Gpt2 = weights::outline(&Gpt2Config::default(), &mesh);
    let parameters: usize = model.leaves().iter().map(|(_, leaf)| leaf.len()).sum();
    let recipe = Recipe { batch: rows, length: model.sizes().context, ..Recipe::default() };
    let state = State::new(model, &recipe);
    let layout = mesh.rows(rows).join(Seq.of(recipe.length + 1));
    let tokens: Tokens = placeholder(&Tensor::full((), 0_u32)).broadcast_to(layout);

    let start = Instant::now();
    let explanation = jit(step::<Gpt2>).explain(state, tokens, recipe.key(0), rows)?;
    let planning = start.elapsed();
    let devices = explanation.devices();
    let counting = start.elapsed() - planning;

    let count = mesh.weights.untyped().devices().len() as u64;
    let gradients = (parameters * size_of::<f32>()) as u64;
    let report = json!({
        "planning_seconds": planning.as_secs_f64(),
        "counting_seconds": counting.as_secs_f64(),
        "most_received": devices.iter().map(|device| device.bytes_received).max(),
        "most_sent": devices.iter().map(|device| device.bytes_sent).max(),
        "mean": explanation.bytes_moved() / count,
        "ring": 2 * (count - 1) * gradients / count,
    });
    println!("{report}");
    Ok(())
}
