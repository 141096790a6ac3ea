//! `finetune`: from its flags to the settings of a new or a resumed run.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use isoshard::Array;
use isoshard_lm::files::{Folder, Run, Settings, read_text};
use isoshard_lm::models::Sizes;
use isoshard_lm::models::config::Config;
use isoshard_lm::models::gpt2::Gpt2;
use isoshard_lm::models::llama::Llama;
use isoshard_lm::ranks::{agree, kept_by_leader, on_leader};
use isoshard_lm::train::{Examples, Recipe};

use crate::trainer::Trainer;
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
    seed: Option<u64>,
}

impl Arguments {
    pub(crate) fn run(&self, common: &Common) -> Result<()> {
        // It may be standard input, which only the leader has.
        let (text, run) = (kept_by_leader(|| read_text(&self.text))?, Run::claim(&self.output)?);
        let earlier = match self.resume {
            true => Some(run.settings()?),
            false => run.check_vacant().map(|()| None)?,
        };
        let model = agree(self.model(earlier.as_ref()))?;
        let folder = &Folder::open(if run.has_state() { run.path() } else { &model })?;
        let Sizes { context, vocabulary, .. } = folder.config.sizes();

        let tokens = on_leader(|| folder.tokenizer()?.encode(&text.expect("the leader has it")))?;
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocabulary) {
            bail!("{:?} has token {token}, and the model knows {vocabulary}", self.text);
        }
        let usual = Recipe { length: Recipe::default().length.min(context), ..Recipe::default() };
        let recipe @ Recipe { length, .. } =
            self.recipe(earlier.as_ref().map_or(usual, |it| it.recipe));
        ensure!(length <= context, "--length is {length}, and the model's context holds {context}");
        let text = Array::from_slice(&[tokens.len()], &tokens, None)?.fingerprint()?.to_string();
        let examples =
            Examples::new(tokens, &recipe).context(format!("cannot train on {:?}", self.text))?;

        let one_pass = examples.windows().div_ceil(recipe.batch) as u32;
        let steps =
            self.steps.map_or(earlier.as_ref().map_or(one_pass, |it| it.steps), NonZeroU32::get);
        let settings = Settings { model, text, steps, recipe };
        agree(earlier.iter().try_for_each(|earlier| check_same(earlier, &settings, &run)))?;
        let micro_batch = self.micro_batch.map_or(recipe.batch, |rows| rows.get().into());
        let trainer = Trainer {
            common,
            folder,
            run,
            settings,
            examples,
            micro_batch,
            save_every: self.save_every,
        };
        match &folder.config {
            Config::Gpt2(config) => trainer.train::<Gpt2>(config),
            // Steps are far smaller than 16 bits resolve.
            Config::Llama(config) => trainer.train::<Llama<f32>>(config),
        }
    }

    /// The model to start from. A folder's path is absolute, since a run may be resumed from elsewhere.
    fn model(&self, earlier: Option<&Settings>) -> Result<PathBuf> {
        let known = earlier.map(|settings| &settings.model);
        let Some(asked) = &self.model else {
            return Ok(known.cloned().unwrap_or(DEFAULT_MODEL.into()));
        };
        let absolute = std::path::absolute(asked).context("--model")?;
        Ok(if asked.exists() || known == Some(&absolute) { absolute } else { asked.clone() })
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

/// Checks that only the last step has changed.
fn check_same(earlier: &Settings, asked: &Settings, run: &Run) -> Result<()> {
    let advice = match run.has_state() {
        true => format!(
            "to train on with other settings, start a new run with --model {:?}",
            run.path()
        ),
        false => "it has saved no step, so start it again without --resume".into(),
    };
    ensure!(earlier.text == asked.text, "the run was started on another text; {advice}");
    let (old, new) = (serde_json::to_value(earlier)?, serde_json::to_value(asked)?);
    for (name, old) in old.as_object().into_iter().flatten().filter(|(name, _)| *name != "steps") {
        ensure!(*old == new[name], "the run's {name} is {old}, not {}; {advice}", new[name]);
    }
    Ok(())
}
