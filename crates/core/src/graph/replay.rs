//! Running a program that is called again and again from a script of its tasks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use isoshard_runtime::{Binding, Layout, Part, Script};
use parking_lot::Mutex;

use super::Program;
use crate::array::Frame;
use crate::primitive::Primitive;
use crate::runtime::Cutting;
use crate::{Array, Runtime};

/// The most occasions that a program remembers.
const MOST_OCCASIONS: usize = 4;

/// A script, unless the program can have none.
type Recorded = Option<Arc<Replay>>;

/// The scripts of one program.
#[derive(Debug, Default)]
pub(super) struct Replays {
    has_run: AtomicBool,
    /// The latest first. A script is recorded when its occasion comes a second time.
    known: Mutex<Vec<(Occasion, Option<Recorded>)>>,
}

/// All that a program's tasks depend on, beside the program.
#[derive(Debug, PartialEq)]
struct Occasion {
    settings: Cutting,
    layout: Layout,
    /// Whether the memory of each input may be taken over.
    is_free: Vec<bool>,
}

#[derive(Debug)]
struct Replay {
    script: Arc<Script>,
    outputs: Vec<Frame>,
}

impl Replays {
    pub(super) fn scripts(&self) -> usize {
        self.known.lock().iter().filter(|(_, replay)| matches!(replay, Some(Some(_)))).count()
    }

    /// The finished outputs of `program`, if it has a script for such `inputs`.
    pub(super) fn play(&self, program: &Program, inputs: &[Array]) -> Option<Vec<Array>> {
        // Most programs run once.
        if !self.has_run.swap(true, Ordering::Relaxed) {
            return None;
        }
        let runtime = Runtime::current();
        // A script has no errands, and runs on the host.
        if !runtime.executor().plays_scripts()
            || (program.is_placed && runtime.seat().is_some())
            || program.has_gpus
        {
            return None;
        }
        let binding = Binding::of(parts(inputs)?)?;
        let is_free = inputs.iter().map(|input| input.owns_its_memory(&runtime)).collect();
        let occasion =
            Occasion { settings: runtime.cutting(), layout: binding.layout().clone(), is_free };
        let replay = {
            let mut known = self.known.lock();
            let Some(place) = known.iter().position(|(other, _)| *other == occasion) else {
                known.truncate(MOST_OCCASIONS - 1);
                known.insert(0, (occasion, None));
                return None;
            };
            known[..=place].rotate_right(1);
            let record = || Replay::record(program, inputs, &binding, &occasion.is_free, &runtime);
            known[0].1.get_or_insert_with(record).clone()?
        };
        let mut parts = runtime.executor().play(&replay.script, &binding)?.into_iter();
        Some(replay.outputs.iter().map(|frame| frame.around(&mut parts)).collect())
    }
}

impl Replay {
    fn record(
        program: &Program,
        inputs: &[Array],
        binding: &Binding,
        is_free: &[bool],
        runtime: &Runtime,
    ) -> Recorded {
        // A factorisation has many large tasks, and a schedule of its own.
        let mut primitives = program.graph.nodes.iter().map(|node| &node.call.primitive);
        if primitives.any(|p| matches!(p, Primitive::Routine(_) | Primitive::Batched(_))) {
            return None;
        }
        let (recorder, stand_ins) = (runtime.recorder(), binding.stand_ins());
        let mut unused = stand_ins.iter().cloned();
        let inputs = inputs.iter().map(|input| Some(input.frame()?.around(&mut unused)));
        let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
        // These stand for the other handles to the inputs.
        let held = inputs.iter().zip(is_free).filter(|(_, is_free)| !**is_free);
        let _held: Vec<_> = held.map(|(input, _)| input.clone()).collect();
        let outputs = program.run(inputs, &recorder);
        let script = recorder.executor().script(&stand_ins, parts(&outputs)?)?;
        let outputs = outputs.iter().map(Array::frame).collect::<Option<_>>()?;
        Some(Arc::new(Replay { script: Arc::new(script), outputs }))
    }
}

/// The shards of all `arrays` in turn, if all have theirs.
fn parts(arrays: &[Array]) -> Option<impl Iterator<Item = &Part>> {
    let shards = arrays
        .iter()
        .map(|array| array.shards().ok().filter(|(all, own)| all.holding() == own.len()));
    Some(shards.collect::<Option<Vec<_>>>()?.into_iter().flat_map(|(_, shards)| shards.parts()))
}
