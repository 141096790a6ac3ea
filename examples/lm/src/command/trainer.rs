//! The loop of `finetune`: steps, their progress, and saving.

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use isoshard::cluster::{all_gather, is_leader};
use isoshard::optim::global_norm;
use isoshard::prelude::*;
use isoshard_lm::axes::{Batch, Meshes};
use isoshard_lm::files::{Folder, Run, Settings, weights};
use isoshard_lm::models::LanguageModel;
use isoshard_lm::train::{Examples, State, loss, step};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::Common;

/// All that is ready before the weights are read.
#[derive(Debug)]
pub(crate) struct Trainer<'a> {
    pub(crate) common: &'a Common,
    pub(crate) folder: &'a Folder,
    pub(crate) run: Run,
    pub(crate) settings: Settings,
    pub(crate) examples: Examples,
    pub(crate) micro_batch: usize,
    pub(crate) save_every: NonZeroU32,
}

impl Trainer<'_> {
    pub(crate) fn train<M: LanguageModel>(mut self, config: &M::Config) -> Result<()> {
        let Settings { recipe, steps: last, .. } = self.settings.clone();
        let meshes = &self.common.placement.choose("data", &|meshes| {
            let state = State::new(weights::outline::<M>(config, meshes), &recipe);
            let rows = meshes.tokens(&vec![[]; recipe.batch], recipe.length + 1);
            jit(step::<M>).explain(state, rows, recipe.key(0), self.micro_batch)
        })?;
        let step = jit(step::<M>);
        let (mut state, mut done) = self.start::<M>(config, meshes)?;

        let (is_interrupted, mut losses) = (interruptions()?, Vec::new());
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")?;
        let bar = ProgressBar::new(last.into()).with_style(style).with_position(done.into());
        bar.reset_eta();
        if !is_leader() {
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        // A signal may reach one rank alone, or two in different steps.
        while done < last && !all_gather(is_interrupted.load(Ordering::Relaxed))?.contains(&true) {
            let (start, rows) = (Instant::now(), self.examples.rows(done, meshes)?);
            let (new, loss) = step.call(state, rows, recipe.key(done), self.micro_batch);
            let loss = new.wait().and_then(|()| loss.item())?;
            (state, done) = (new, done + 1);
            ensure!(loss.is_finite(), "the loss of step {done} is {loss}; try a lower --rate");
            let seconds = start.elapsed().as_secs_f64();
            bar.suspend(|| {
                self.say(&format!("step {done}/{last}  loss {loss:.7}  {seconds:.2} s"))
            });
            bar.inc(1);
            losses.push(loss);
            if done < last && done % self.save_every == 0 {
                bar.suspend(|| self.save(&state, done, meshes))?;
            }
        }
        bar.finish_and_clear();
        self.save(&state, done, meshes)?;
        ensure!(done == last, "interrupted, and saved step {done}; continue with --resume");
        self.report(&state, meshes, &losses)
    }

    /// The saved state, or else the first, and how many steps it has taken.
    fn start<M: LanguageModel>(
        &self,
        config: &M::Config,
        meshes: &Meshes,
    ) -> Result<(State<M>, u32)> {
        let Trainer { run, folder, settings: settings @ Settings { recipe, steps, .. }, .. } = self;
        let state = match run.has_state() {
            true => run.load(config, recipe, meshes)?,
            false => State::new(weights::load(&folder.weights()?, config, meshes)?, recipe),
        };
        let done = u32::try_from(state.optimizer.steps.item()?)?;
        ensure!(done <= *steps, "the run is at step {done} already, past --steps {steps}");
        run.record(settings)?;
        if !run.has_state() {
            run.furnish(folder)?;
        }
        Ok((state, done))
    }

    /// Saves a state that works. A loss shows only what the weights were before its step.
    fn save<M: LanguageModel>(
        &mut self,
        state: &State<M>,
        done: u32,
        meshes: &Meshes,
    ) -> Result<()> {
        let row = self.examples.rows(done, meshes)?.slice(Batch, ..1);
        let probe = jit(|model: &M| loss(model, &row, None).cast::<f64>() + global_norm(model));
        let is_sound = probe.call(&state.model).item()?.is_finite();
        ensure!(is_sound, "step {done} has diverged, and was not saved; try a lower --rate");
        self.run.save(state)?;
        self.say(&format!("saved step {done} in {:?}", self.run.path()));
        Ok(())
    }

    fn report<M: LanguageModel>(
        &self,
        state: &State<M>,
        meshes: &Meshes,
        losses: &[f32],
    ) -> Result<()> {
        let weights = state.model.fingerprint()?.to_string();
        let moments = state.optimizer.moments().to_vec().fingerprint()?.to_string();
        self.say(&format!("fingerprint of the weights {weights}"));
        self.say(&format!("fingerprint of the moments {moments}"));
        if self.common.json && is_leader() {
            let (mesh, steps) = (meshes.weights.untyped().to_string(), self.settings.steps);
            let report = json!({
                "mesh": mesh, "steps": steps, "losses": losses, "weights": weights, "moments": moments,
            });
            writeln!(io::stdout(), "{report}")?;
        }
        Ok(())
    }

    /// Training goes on when nobody reads any more.
    fn say(&self, line: &str) {
        if !self.common.json && is_leader() {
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
