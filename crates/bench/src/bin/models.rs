//! A language model's prefill, decoding and fine-tuning step, timed. Prints one JSON object.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use isoshard::prelude::*;
use isoshard::{Array, DType, Runtime, bf16};
use isoshard_lm::axes::{Meshes, Tokens};
use isoshard_lm::files::{Folder, weights};
use isoshard_lm::generate::{Options, Prompt, generate};
use isoshard_lm::models::config::Config;
use isoshard_lm::models::{LanguageModel, gpt2::Gpt2, llama::Llama};
use isoshard_lm::sample::Sampling;
use isoshard_lm::train::{Recipe, State, step};
use serde_json::json;

/// The tokens of a prompt, and of a row in training.
const LENGTH: usize = 128;

#[derive(Debug, Parser)]
struct Arguments {
    work: Work,
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: PathBuf,
    #[arg(long, default_value = "data=1")]
    mesh: Meshes,
    #[arg(long, default_value_t = 2)]
    threads: usize,
    #[arg(long, default_value_t = 5)]
    repeat: usize,
    /// The rows that are decoded, or trained on, together.
    #[arg(long, default_value_t = 1)]
    rows: usize,
    #[arg(long)]
    micro_batch: Option<usize>,
    #[arg(long)]
    no_dropout: bool,
    /// Save the tasks of one more run, as a trace that Perfetto opens.
    #[arg(long)]
    trace: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Work {
    /// All logits of one prompt.
    Prefill,
    /// A token after such a prompt, as the mean of 32 in a row.
    Decode,
    /// A step of AdamW.
    Step,
    /// A sum of as many bytes as the weights have.
    Read,
}

impl Arguments {
    /// The shortest time of a piece of work, and the bytes of the weights.
    fn time<M: LanguageModel>(&self, folder: &Folder, config: &M::Config) -> Result<(f64, usize)> {
        let model: M = weights::load(&folder.weights()?, config, &self.mesh)?;
        let size = |leaf: &Array| leaf.len() * leaf.dtype().size();
        let bytes = model.leaves().iter().map(|(_, leaf)| size(leaf)).sum();
        let token = |number: usize| (number * 7919 % model.sizes().vocabulary) as u32;
        let row = |row: usize| (0..=LENGTH).map(|place| token(1000 * row + place)).collect();
        let rows: Vec<Vec<u32>> = (0..self.rows).map(row).collect();
        let seconds = match self.work {
            Work::Prefill => {
                let prefill = jit(|model: &M, tokens: Tokens| model.apply(&tokens, None));
                self.best(|| timed(|| prefill.call(&model, self.mesh.tokens(&rows, LENGTH)).wait()))
            }
            Work::Decode => self.best(|| self.decode(&model, &rows)),
            Work::Step => {
                let recipe = Recipe { dropout: !self.no_dropout, ..Recipe::default() };
                let (step, mut state) = (jit(step::<M>), Some(State::new(model, &recipe)));
                let micro_batch = self.micro_batch.unwrap_or(self.rows);
                self.best(|| {
                    timed(|| {
                        let (old, rows) = (state.take(), self.mesh.tokens(&rows, LENGTH + 1));
                        let old = old.expect("the last step left one");
                        let (new, _) = step.call(old, rows, recipe.key(0), micro_batch);
                        state.insert(new).wait()
                    })
                })
            }
            Work::Read => {
                let ones = Array::ones(&[bytes / 4], DType::F32, None)?;
                self.best(|| timed(|| ones.sum(..).wait()))
            }
        };
        Ok((seconds?, bytes))
    }

    fn decode(&self, model: &impl LanguageModel, rows: &[Vec<u32>]) -> Result<f64> {
        const TOKENS: usize = 32;
        let prompts = Prompt::seeded(0, rows.iter().map(|row| row[..LENGTH].to_vec()));
        let options =
            Options { tokens: 1 + TOKENS, sampling: Sampling::default(), ends: Vec::new() };
        let mut times = Vec::new();
        generate(model, &self.mesh, &prompts, &options, &mut |row, _, _| {
            times.extend((row == 0).then(Instant::now));
            Ok(())
        })?;
        Ok((times[TOKENS] - times[0]).as_secs_f64() / TOKENS as f64)
    }

    /// The least of the times that `work` returns, after one run that warms up.
    fn best(&self, mut work: impl FnMut() -> Result<f64>) -> Result<f64> {
        work()?;
        let best = (0..self.repeat).try_fold(f64::INFINITY, |best, _| Ok(best.min(work()?)));
        if let Some(path) = &self.trace {
            Runtime::current().record(work).1.save_trace(path)?;
        }
        best
    }
}

fn timed(work: impl FnOnce() -> Result<(), Error>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let folder = Folder::open(&arguments.model)?;
    let (seconds, bytes) =
        Runtime::builder().threads(arguments.threads).build()?.run(|| match &folder.config {
            Config::Gpt2(config) => arguments.time::<Gpt2>(&folder, config),
            Config::Llama(config) if arguments.work == Work::Step => {
                arguments.time::<Llama>(&folder, config)
            }
            Config::Llama(config) => arguments.time::<Llama<bf16>>(&folder, config),
        })?;
    println!("{}", json!({ "seconds": seconds, "bytes": bytes }));
    Ok(())
}
