//! Times whole programs, and prints JSON.

#[expect(dead_code, reason = "the example's own loop is not timed")]
#[path = "../examples/train/model.rs"]
mod model;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use isoshard::prelude::*;
use isoshard::{Array, Key, Runtime, layout};
use serde_json::{Value, json};

use crate::model::{Meshes, State, Teacher};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    /// A step of the `train` example
    Train,
    Softmax,
    LayerNorm,
    GeluTanh,
    GeluErf,
    /// A thousand eager additions of 16 elements
    Add,
    /// The gradient of a long chain, for each node
    Graph,
}

/// Gives the median time of one piece of work, up to its complete results
#[derive(Parser)]
struct Options {
    work: Work,
    #[arg(long)]
    threads: usize,
    #[arg(long, default_value = "1")]
    repeat: NonZeroUsize,
    #[arg(long, default_value = "data=1")]
    mesh: layout::Mesh,
    #[arg(long, default_value = "100000")]
    nodes: usize,
    /// Where x.npy, gain.npy, bias.npy and cotangent.npy are
    #[arg(long, default_value = ".")]
    folder: PathBuf,
    /// Also time the backward pass
    #[arg(long)]
    backward: bool,
    /// Save the results in that folder, as 0.npy, 1.npy and so on
    #[arg(long)]
    save: bool,
}

impl Options {
    /// The seconds of a first call of `work`, and the median of those that follow.
    fn time(&self, mut work: impl FnMut() -> Result<(), Error>) -> Result<[f64; 2], Error> {
        let once = |_| {
            let start = Instant::now();
            work().map(|()| start.elapsed().as_secs_f64())
        };
        let mut times = (0..=self.repeat.get()).map(once).collect::<Result<Vec<_>, _>>()?;
        times[1..].sort_by(f64::total_cmp);
        Ok([times[0], times[1 + self.repeat.get() / 2]])
    }

    fn train(&self) -> Result<Value, Error> {
        let (meshes, teacher) = (Meshes::new(&self.mesh)?, Teacher::new(&Key::new(0)));
        let keys = Key::new(2).split(200);
        let batches: Vec<_> = keys.iter().map(|key| teacher.examples(key, &meshes)).collect();
        let mut state = Some(State::new(&Key::new(1), &meshes));
        let (step, mut batches) = (jit(model::step), batches.iter().cycle());
        // Counting the bytes waits for all work.
        let finish = || Runtime::current().bytes_copied();
        finish();
        let [first, median] = self.time(|| {
            let (next, loss) = step.call(state.take().unwrap(), batches.next().unwrap());
            state = Some(next);
            finish();
            loss.wait()
        })?;
        let fingerprint = state.unwrap().mlp.fingerprint()?.to_string();
        Ok(json!({ "first_seconds": first, "seconds": median, "fingerprint": fingerprint }))
    }

    fn rows(&self) -> Result<Value, Error> {
        let load = |name: &str| Array::load_npy(self.folder.join(name).with_extension("npy"), None);
        let names = &["x", "gain", "bias"][..if self.work == Work::LayerNorm { 3 } else { 1 }];
        let arguments = names.iter().map(|name| load(name)).collect::<Result<Vec<_>, _>>()?;
        let function = |x: &Vec<Array>| match self.work {
            Work::Softmax => x[0].softmax(-1),
            Work::LayerNorm => x[0].layer_norm(-1, &x[1], &x[2], 1e-5),
            Work::GeluTanh => x[0].gelu(),
            _ => x[0].gelu_erf(),
        };
        let passes = jit(|x: &Vec<Array>, cotangent: &Array| {
            if !self.backward {
                return vec![function(x)];
            }
            let (result, pullback) = vjp(x, function);
            [vec![result], pullback.call(cotangent)].concat()
        });
        let (cotangent, mut results) = (load("cotangent")?, Vec::new());
        let [_, median] = self.time(|| {
            results.clear();
            results = passes.call(&arguments, &cotangent);
            results.iter().try_for_each(Array::wait)
        })?;
        for (number, result) in results.iter().enumerate().filter(|_| self.save) {
            result.save_npy(self.folder.join(format!("{number}.npy")))?;
        }
        Ok(json!({ "seconds": median }))
    }

    fn add(&self) -> Result<Value, Error> {
        let x = Array::from_fn(&[16], None, |index| index[0] as f32)?;
        let [_, median] = self.time(|| (0..1000).fold(x.clone(), |sum, _| &sum + &x).wait())?;
        Ok(json!({ "seconds": median }))
    }

    fn graph(&self) -> Result<Value, Error> {
        let x = Array::from_fn(&[16], None, |index| index[0] as f32 / 16.0)?;
        let chain = |x: &Array| (0..self.nodes / 2).fold(x.clone(), |y, _| (y + x).sin()).sum(0);
        let [_, median] = self.time(|| grad(&x, chain).wait())?;
        Ok(json!({ "seconds": median / self.nodes as f64 }))
    }
}

fn main() -> Result<(), Error> {
    let options = Options::parse();
    let measure = || match options.work {
        Work::Train => options.train(),
        Work::Add => options.add(),
        Work::Graph => options.graph(),
        _ => options.rows(),
    };
    println!("{}", Runtime::builder().threads(options.threads).build()?.run(measure)?);
    Ok(())
}
