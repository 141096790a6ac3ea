//! `generate`: continuing prompts.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use isoshard::checkpoint::{Checkpoint, StoredType};
use isoshard::cluster::is_leader;
use isoshard::{Error, Explanation, Tensor, bf16, jit};
use isoshard_lm::axes::Meshes;
use isoshard_lm::files::{Folder, read_text, weights};
use isoshard_lm::generate::{Options, Prompt, advance, generate};
use isoshard_lm::models::config::Config;
use isoshard_lm::models::gpt2::Gpt2;
use isoshard_lm::models::llama::Llama;
use isoshard_lm::models::{Cache, LanguageModel};
use isoshard_lm::ranks::{agree, on_leader};
use isoshard_lm::sample::Sampling;
use serde_json::json;

use crate::transcript::{Row, Transcript};
use crate::{Common, DEFAULT_MODEL, number};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// The texts to continue
    #[arg(value_name = "PROMPT", required_unless_present = "file")]
    prompts: Vec<String>,

    /// Also continue each line of this file that is not blank
    #[arg(long)]
    file: Option<PathBuf>,

    /// A folder, or a name on the Hugging Face Hub
    #[arg(long, default_value = DEFAULT_MODEL)]
    model: PathBuf,

    /// The most new tokens for each prompt
    #[arg(long, value_name = "N", default_value = "50")]
    tokens: NonZeroUsize,

    /// Sample at this temperature [default: 0, the likeliest token; 1 with --top-k, --top-p or --seed]
    #[arg(long, value_name = "T", value_parser = number("0 or more", |t| t >= 0.0))]
    temperature: Option<f64>,

    /// Sample among the K likeliest tokens
    #[arg(long, value_name = "K")]
    top_k: Option<NonZeroUsize>,

    /// Sample among the fewest tokens whose probabilities add up to P
    #[arg(long, value_name = "P", value_parser = number("above 0 and at most 1", |p| p > 0.0 && p <= 1.0))]
    top_p: Option<f64>,

    /// The seed of the sampling [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    seed: Option<u64>,

    /// The most prompts that are worked on at once. It changes no result
    #[arg(long, value_name = "N", default_value = "16")]
    batch: NonZeroUsize,
}

/// All that is ready before the weights are read.
struct Job<'a> {
    common: &'a Common,
    checkpoint: Checkpoint,
    prompts: Vec<Prompt>,
    batch: usize,
    options: Options,
    transcript: Transcript,
}

impl Arguments {
    pub(crate) fn run(&self, common: &Common) -> Result<()> {
        // The file may be standard input, which only the leader has.
        let texts = on_leader(|| self.texts())?;
        let folder = Folder::open(&self.model)?;
        let tokenizer = folder.tokenizer()?;
        let tokens = texts.iter().map(|text| tokenizer.encode(text)).collect::<Result<Vec<_>>>()?;
        let prompts = Prompt::seeded(self.seed.unwrap_or(0), tokens);
        for (number, prompt) in (1..).zip(&prompts) {
            prompt
                .check(folder.config.sizes())
                .context(format!("cannot continue prompt {number}"))?;
        }
        let rows = texts
            .into_iter()
            .zip(&prompts)
            .map(|(text, it)| Row::new(text, tokenizer.after(&it.tokens)));
        let job = Job {
            common,
            transcript: Transcript::new(rows.collect(), common.json || !is_leader()),
            options: Options {
                tokens: self.tokens.get(),
                sampling: self.sampling(),
                ends: folder.ends()?,
            },
            checkpoint: folder.weights()?,
            batch: self.batch.get(),
            prompts,
        };
        let is_narrow = job.checkpoint.tensors().all(|tensor| tensor.dtype() == StoredType::BF16);
        match &folder.config {
            Config::Gpt2(config) => job.run::<Gpt2>(config),
            Config::Llama(config) if is_narrow => job.run::<Llama<bf16>>(config),
            Config::Llama(config) => job.run::<Llama<f32>>(config),
        }
    }

    fn texts(&self) -> Result<Vec<String>> {
        let mut texts = self.prompts.clone();
        if let Some(index) = texts.iter().position(String::is_empty) {
            bail!("prompt {} is empty; a model needs at least one token to continue", index + 1);
        }
        if let Some(path) = &self.file {
            texts.extend(
                read_text(path)?.lines().filter(|line| !line.trim().is_empty()).map(String::from),
            );
            ensure!(texts.len() > self.prompts.len(), "{path:?} has no prompts");
        }
        Ok(texts)
    }

    fn sampling(&self) -> Sampling {
        let samples = self.top_k.is_some() || self.top_p.is_some() || self.seed.is_some();
        Sampling {
            temperature: self.temperature.unwrap_or(if samples { 1.0 } else { 0.0 }) as f32,
            top_k: self.top_k.map(NonZeroUsize::get),
            top_p: self.top_p.map(|mass| (mass as f32).max(f32::MIN_POSITIVE)),
        }
    }
}

impl Job<'_> {
    /// The plan for the last token of a batch.
    fn explain<M: LanguageModel>(
        &self,
        config: &M::Config,
        meshes: &Meshes,
    ) -> Result<Explanation, Error> {
        let (model, rows) =
            (weights::outline::<M>(config, meshes), self.batch.min(self.prompts.len()));
        let longest = self.prompts.iter().map(|prompt| prompt.tokens.len()).max().unwrap_or(0);
        let capacity = longest.saturating_add(self.options.tokens).min(model.sizes().context);
        let (cache, zeros) =
            (Cache::new(model.sizes(), meshes, rows, capacity), Tensor::full(meshes.rows(rows), 0));
        jit(advance::<M>).explain(
            &model,
            cache,
            (meshes.tokens(&vec![[]; rows], 1), zeros.clone(), zeros),
        )
    }

    fn run<M: LanguageModel>(mut self, config: &M::Config) -> Result<()> {
        // There may be one prompt, and decoding is bound by reading the weights, so ranks split those.
        let meshes =
            &self.common.placement.choose("model", &|meshes| self.explain::<M>(config, meshes))?;
        let model: M = weights::load(&self.checkpoint, config, meshes)?;
        let start = Instant::now();
        for (first, prompts) in (0..).step_by(self.batch).zip(self.prompts.chunks(self.batch)) {
            // All ranks stop when the leader has lost its reader.
            let mut emit =
                |row, token, ending| agree(self.transcript.add(first + row, token, ending));
            generate(&model, meshes, prompts, &self.options, &mut emit)?;
        }
        if !is_leader() {
            return Ok(());
        }
        let (seconds, tokens) = (start.elapsed().as_secs_f64(), self.transcript.tokens());
        let mesh = meshes.weights.untyped().to_string();
        if self.common.json {
            let rows = self.transcript.to_json();
            writeln!(
                io::stdout(),
                "{}",
                json!({ "mesh": mesh, "seconds": seconds, "rows": rows })
            )?;
        } else {
            let rate = tokens as f64 / seconds;
            writeln!(
                io::stderr(),
                "{tokens} tokens in {seconds:.2} s on {mesh}, {rate:.1} a second"
            )?;
        }
        Ok(())
    }
}
