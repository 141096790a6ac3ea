//! How long the tasks of a plan would take in isolated mode, without making any.
//!
//! Blocks are cut into tasks by the rules that the lowering uses, the work of each is counted in
//! [`Unit`]s, and the tasks are dealt out to the threads. Alike tasks are counted together, so the
//! time that this takes grows with the mesh, and not with the arrays.

mod drivers;
mod moves;
mod rates;
mod steps;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use isoshard_runtime::Weight;

pub(crate) use self::rates::{Rates, Unit};
use super::tiles;
use crate::Runtime;
use crate::plan::{Origin, Plan};

/// About as many bytes as stay in the last cache from one use to the next.
const CACHE_BYTES: f64 = (16 << 20) as f64;
/// With so many tasks for each thread, none waits for long at the end.
const PLENTY: usize = 32;

/// Seconds of the clock, by what they are spent on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Times {
    pub(crate) computing: f64,
    pub(crate) copying: f64,
    pub(crate) scheduling: f64,
}

impl Times {
    pub(crate) fn total(self) -> f64 {
        self.computing + self.copying + self.scheduling
    }

    /// Adds the time of `plan`.
    pub(crate) fn add(&mut self, plan: &Plan, rates: &Rates, runtime: &Runtime) {
        let bytes = plan.values.iter().flat_map(|value| {
            value.placement.blocks().map(|(_, b)| b.len() as f64 * value.dtype.size() as f64)
        });
        let missed = rates[Unit::MissedByte] * (1.0 - CACHE_BYTES / bytes.sum::<f64>()).max(0.0);
        let mut forecast = Forecast { plan, rates, runtime, missed, tasks: Vec::new() };
        for (id, value) in plan.values.iter().enumerate() {
            let purpose = match &value.origin {
                Origin::Operand => continue,
                &Origin::Move(from, _) => {
                    forecast.transfers(from, id);
                    &mut self.copying
                }
                Origin::Compute(step) => {
                    forecast.step(id, step);
                    &mut self.computing
                }
            };
            *purpose += elapsed(&forecast.tasks, runtime.threads());
            // One thread submits all tasks, and the others soon run out of small ones.
            let count: f64 = forecast.tasks.drain(..).map(|tasks| tasks.count).sum();
            self.scheduling += count * rates[Unit::Task];
        }
    }
}

struct Forecast<'a> {
    plan: &'a Plan,
    rates: &'a Rates,
    runtime: &'a Runtime,
    /// The seconds that a byte takes, on average, for not being in the cache.
    missed: f64,
    /// Those of the value at hand.
    tasks: Vec<Tasks>,
}

/// Tasks that are alike.
struct Tasks {
    count: f64,
    seconds_each: f64,
    weight: Weight,
}

impl Forecast<'_> {
    /// Notes `count` tasks that take `seconds` together, of a job with so much `work`.
    fn spawn(&mut self, count: f64, seconds: f64, work: usize) {
        let weight = tiles::weight(self.runtime, work);
        self.tasks.push(Tasks { count, seconds_each: seconds / count, weight });
    }
}

/// The time that `threads` take for `tasks`, if each goes to the first that is free. Light ones stay
/// with the thread that submits them.
fn elapsed(tasks: &[Tasks], threads: usize) -> f64 {
    let of = |weight| tasks.iter().filter(move |tasks| tasks.weight == weight);
    let seconds =
        |weight| of(weight).fold(0.0, |sum, tasks| sum + tasks.count * tasks.seconds_each);
    let light = seconds(Weight::Light);
    let count = of(Weight::Heavy).map(|tasks| tasks.count).sum::<f64>();
    if count > (PLENTY * threads) as f64 {
        return light.max((light + seconds(Weight::Heavy)) / threads as f64);
    }
    // Floats that are not negative have the order of their bits.
    let mut ends = BinaryHeap::from([Reverse(light.to_bits())]);
    ends.extend((1..threads.min(count as usize + 1)).map(|_| Reverse(0)));
    for tasks in of(Weight::Heavy) {
        for _ in 0..tasks.count.round() as usize {
            let Reverse(end) = &mut *ends.peek_mut().expect("there is a thread");
            *end = (f64::from_bits(*end) + tasks.seconds_each).to_bits();
        }
    }
    ends.into_iter().map(|Reverse(end)| f64::from_bits(end)).fold(0.0, f64::max)
}
