//! `finetune`: training on a text file, saving and resuming.

use std::io::{self, Write};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use isoshard::Array;
use isoshard::prelude::*;
use isoshard_lm::axes::Meshes;
use isoshard_lm::files::{Folder, Run, read_text, weights};
use isoshard_lm::models::config::Config;
use isoshard_lm::models::gpt2::Gpt2;
use isoshard_lm::models::llama::Llama;
use isoshard_lm::models::{LanguageModel, Sizes};
use isoshard_lm::train::{Examples, Recipe, State, step};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::{Common, DEFAULT_MODEL, number};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// A UTF-8 text file
    text: PathBuf,

    /// The folder for the new model and the run's checkpoint
    #[arg(short, long, value_name = "FOLDER", default_value = "finetuned")]
    output: PathBuf,

    /// Continue the run in that folder, on any mesh, with the settings that it has
    #[arg(long)]
    resume: bool,

    /// The step to stop after, counted from the start of the run [default: one pass over the text]
    #[arg(long, value_name = "N")]
    steps: Option<NonZeroU32>,

    /// Save every N steps, as well as at the end and on Ctrl-C
    #[arg(long, value_name = "N", default_value = "100")]
    save_every: NonZeroU32,

    /// Take each batch N rows at a time, to save memory. It changes no result
    #[arg(long, value_name = "N")]
    micro_batch: Option<NonZeroU16>,

    /// A folder, or a name on the Hugging Face Hub [default: distilbert/distilgpt2]
    #[arg(long)]
    model: Option<PathBuf>,

    /// Rows in each step [default: 4]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroU16>,

    /// Tokens in each row [default: 128, or the model's context if that is shorter]
    #[arg(long, value_name = "N")]
    length: Option<NonZeroU32>,

    /// AdamW's learning rate [default: 5e-5]
    #[arg(long, value_parser = number("0 or more", |rate| rate >= 0.0))]
    rate: Option<f64>,

    /// Steps in which the rate rises from zero [default: 0]
    #[arg(long, value_name = "N")]
    warmup: Option<u64>,

    /// The weight decay of matrices [default: 0.01]
    #[arg(long, value_parser = number("0 or more", |decay| decay >= 0.0))]
    decay: Option<f64>,

    /// Leave out the dropout that the model's configuration has
    #[arg(long)]
    no_dropout: bool,

    /// The seed of the order of the text's windows, and of dropout [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    seed: Option<i64>,
}

/// All that is ready before the weights are read.
struct Job<'a> {
    arguments: &'a Arguments,
    common: &'a Common,
    folder: &'a Folder,
    run: Run,
    examples: Examples,
}

impl Arguments {
    pub(crate) fn run(&self, common: &Common) -> Result<()> {
        let text = read_text(&self.text)?;
        let earlier = match self.resume {
            true => Some(Run::open(&self.output)?),
            false => Run::check_vacant(&self.output).map(|()| None)?,
        };
        // A run may be resumed from another working folder.
        let asked = self.model.as_ref().map(|model| model.canonicalize().unwrap_or(model.clone()));
        let model =
            asked.or(earlier.as_ref().map(|run| run.model.clone())).unwrap_or(DEFAULT_MODEL.into());
        let folder = &Folder::open(if earlier.as_ref().is_some_and(Run::has_state) {
            &self.output
        } else {
            &model
        })?;
        let Sizes { context, vocabulary, .. } = folder.config.sizes();

        let tokens = folder.tokenizer()?.encode(&text)?;
        drop(text);
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocabulary) {
            bail!("{:?} has token {token}, and the model knows {vocabulary}", self.text);
        }
        let usual = Recipe { length: Recipe::default().length.min(context), ..Recipe::default() };
        let recipe = self.recipe(earlier.as_ref().map_or(usual, |run| run.recipe));
        ensure!(
            recipe.length <= context,
            "--length is {}, and the model's context holds {context}",
            recipe.length
        );
        let text = Array::from_slice(&tokens, &[tokens.len()], None)?.fingerprint()?.to_string();
        let run = Run { path: self.output.clone(), model, text, recipe };
        earlier.iter().try_for_each(|earlier| check_same(earlier, &run))?;

        let examples =
            Examples::new(tokens, &recipe).context(format!("cannot train on {:?}", self.text))?;
        let job = Job { arguments: self, common, folder, run, examples };
        match &folder.config {
            Config::Gpt2(config) => job.run::<Gpt2>(config),
            // Steps are far smaller than 16 bits resolve.
            Config::Llama(config) => job.run::<Llama<f32>>(config),
        }
    }

    /// `otherwise`, with what the flags say instead.
    fn recipe(&self, otherwise: Recipe) -> Recipe {
        Recipe {
            batch: self.batch.map_or(otherwise.batch, |rows| rows.get().into()),
            length: self.length.map_or(otherwise.length, |tokens| tokens.get() as usize),
            rate: self.rate.unwrap_or(otherwise.rate),
            warmup: self.warmup.unwrap_or(otherwise.warmup),
            decay: self.decay.unwrap_or(otherwise.decay),
            dropout: otherwise.dropout && !self.no_dropout,
            seed: self.seed.unwrap_or(otherwise.seed),
        }
    }
}

fn check_same(earlier: &Run, run: &Run) -> Result<()> {
    let advice =
        format!("to train on with other settings, start a new run with --model {:?}", run.path);
    ensure!(earlier.text == run.text, "the run was started on another text; {advice}");
    let (old, new) = (serde_json::to_value(earlier)?, serde_json::to_value(run)?);
    for (name, old) in old.as_object().into_iter().flatten() {
        ensure!(*old == new[name], "the run's {name} is {old}, not {}; {advice}", new[name]);
    }
    Ok(())
}

impl Job<'_> {
    fn run<M: LanguageModel>(mut self, config: &M::Config) -> Result<()> {
        let (step, recipe) = (jit(step::<M>), self.run.recipe);
        let micro_batch = self.arguments.micro_batch.map_or(recipe.batch, |rows| rows.get().into());
        let meshes = &self.common.placement.choose(&|meshes| {
            let state = State::new(weights::outline::<M>(config, meshes), &recipe);
            let rows = meshes.tokens(&vec![[]; recipe.batch], recipe.length + 1);
            step.explain(state, rows, recipe.key(0), micro_batch)
        })?;
        let mut state: State<M> = if self.run.has_state() {
            self.run.load(config, meshes)?
        } else {
            let model = weights::load(&self.folder.weights()?, config, meshes)?;
            self.run.start(self.folder)?;
            State::new(model, &recipe)
        };
        let mut done = u32::try_from(state.optimizer.steps.item()?)?;
        let one_pass = self.examples.windows().div_ceil(recipe.batch) as u32;
        let last = self.arguments.steps.map_or(one_pass, NonZeroU32::get);
        ensure!(done <= last, "the run is at step {done} already, past --steps {last}");

        let is_interrupted = interruptions()?;
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")?;
        let bar = ProgressBar::new(last.into()).with_style(style).with_position(done.into());
        bar.reset_eta();
        let mut losses = Vec::new();
        while done < last && !is_interrupted.load(Ordering::Relaxed) {
            let (start, rows) = (Instant::now(), self.examples.rows(done, meshes)?);
            let loss;
            (state, loss) = step.call(state, rows, recipe.key(done), micro_batch);
            let loss = loss.item()?;
            done += 1;
            ensure!(loss.is_finite(), "the loss of step {done} is {loss}; try a lower --rate");
            state.wait()?;
            let seconds = start.elapsed().as_secs_f64();
            bar.suspend(|| {
                self.say(&format!("step {done}/{last}  loss {loss:.7}  {seconds:.2} s"))
            });
            bar.inc(1);
            losses.push(loss);
            if done < last && done % self.arguments.save_every == 0 {
                self.run.save(&state)?;
                bar.suspend(|| self.say(&format!("saved step {done}")));
            }
        }
        bar.finish_and_clear();
        self.run.save(&state)?;
        ensure!(done == last, "interrupted, and saved step {done}; continue with --resume");
        self.report(&state, meshes, done, &losses)
    }

    fn report<M: LanguageModel>(
        &self,
        state: &State<M>,
        meshes: &Meshes,
        steps: u32,
        losses: &[f32],
    ) -> Result<()> {
        let weights = state.model.fingerprint()?;
        let moments = state.optimizer.moments().to_vec().fingerprint()?;
        self.say(&format!("saved step {steps} in {:?}", self.run.path));
        self.say(&format!(
            "fingerprint of the weights {weights}\nfingerprint of the moments {moments}"
        ));
        if self.common.json {
            let (weights, moments) = (weights.to_string(), moments.to_string());
            let mesh = meshes.weights.untyped().to_string();
            let report = json!({
                "mesh": mesh, "steps": steps, "losses": losses, "weights": weights, "moments": moments,
            });
            writeln!(io::stdout(), "{report}")?;
        }
        Ok(())
    }

    /// Training goes on when nobody reads any more.
    fn say(&self, line: &str) {
        if !self.common.json {
            let _ = writeln!(io::stdout(), "{line}");
        }
    }
}

/// A flag that Ctrl-C or `SIGTERM` sets. A second such signal ends the process at once.
fn interruptions() -> io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&is_interrupted))?;
        flag::register(signal, Arc::clone(&is_interrupted))?;
    }
    Ok(is_interrupted)
}
