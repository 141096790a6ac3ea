//! A record of the tasks that ran: as figures, as a trace and as a graph.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use isoshard_runtime::{LinkEvent, Log, TaskEvent};
use serde_json::{Value, json};

use crate::Error;
use crate::file::write_atomically;

/// The tasks that ran during [`Runtime::record`](crate::Runtime::record), with their times and
/// dependencies. It prints as the run's time beside its lower bound.
#[derive(Clone, Debug)]
pub struct Timeline {
    /// With the tasks in program order.
    log: Log,
    start: Instant,
    elapsed: Duration,
    threads: usize,
}

impl Timeline {
    /// The timeline of what has been logged from `start` until now.
    pub(super) fn new(mut log: Log, start: Instant, threads: usize) -> Self {
        let elapsed = start.elapsed();
        log.tasks.sort_unstable_by_key(|task| task.sequence);
        Timeline { log, start, elapsed, threads }
    }

    /// The number of tasks.
    pub fn tasks(&self) -> usize {
        self.log.tasks.len()
    }

    /// The time of the whole run.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The time of all tasks' bodies together.
    pub fn work(&self) -> Duration {
        self.log.tasks.iter().filter(|task| !task.is_nested).map(|task| task.duration).sum()
    }

    /// The time of the longest chain of tasks that had to follow each other.
    pub fn critical_path(&self) -> Duration {
        let mut ends: Vec<Duration> = Vec::with_capacity(self.tasks());
        for task in &self.log.tasks {
            let start = self.predecessors(task).map(|earlier| ends[earlier]).max();
            ends.push(start.unwrap_or_default() + task.duration);
        }
        ends.into_iter().max().unwrap_or_default()
    }

    /// The time that no schedule of these tasks could beat: the critical path, or the work over the
    /// threads, whichever is longer.
    pub fn lower_bound(&self) -> Duration {
        self.critical_path().max(self.work() / self.threads as u32)
    }

    /// Writes a trace in Chrome's JSON format, which Perfetto opens. Each thread has a track of tasks,
    /// and each link one of transfers.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let thread = |thread: usize| {
            let name = if thread == 0 { "caller".to_owned() } else { format!("worker {thread}") };
            json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": thread + 1, "args": { "name": name } })
        };
        let events = (0..self.threads)
            .map(thread)
            .chain(
                self.log.tasks.iter().enumerate().map(|(index, task)| self.task_json(index, task)),
            )
            .chain(
                self.log
                    .links
                    .iter()
                    .enumerate()
                    .flat_map(|(index, event)| self.link_json(index, event)),
            );
        write_atomically(path.as_ref(), |file| {
            let process = json!({ "ph": "M", "name": "process_name", "pid": 1, "args": { "name": "isoshard" } });
            write!(file, "{{\"traceEvents\":[\n{process}")?;
            events.into_iter().try_for_each(|event| write!(file, ",\n{event}"))?;
            writeln!(file, "\n]}}")
        })
    }

    /// Writes the task graph in Graphviz's DOT language.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save_graph(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        write_atomically(path.as_ref(), |file| self.write_graph(file))
    }

    fn write_graph(&self, file: &mut dyn Write) -> io::Result<()> {
        writeln!(file, "digraph tasks {{\n  node [shape=box];")?;
        for (index, task) in self.log.tasks.iter().enumerate() {
            let name: String = task.name.to_string().chars().map(escape).collect();
            writeln!(file, "  t{index} [label=\"{name}\\n{:.1?}\"];", task.duration)?;
            self.predecessors(task)
                .try_for_each(|earlier| writeln!(file, "  t{earlier} -> t{index};"))?;
        }
        writeln!(file, "}}")
    }

    /// The places in the log of the tasks that `task` followed.
    fn predecessors(&self, task: &TaskEvent) -> impl Iterator<Item = usize> {
        let find =
            |sequence| self.log.tasks.binary_search_by_key(sequence, |task| task.sequence).ok();
        task.earlier.iter().filter_map(find)
    }

    fn task_json(&self, index: usize, task: &TaskEvent) -> Value {
        let mut arguments =
            json!({ "task": index, "after": self.predecessors(task).collect::<Value>() });
        task.device.inspect(|device| arguments["device"] = device.to_string().into());
        json!({
            "ph": "X", "name": task.name.to_string(), "pid": 1, "tid": task.thread + 1, "args": arguments,
            "ts": self.microseconds(task.start), "dur": task.duration.as_nanos() as f64 / 1e3,
        })
    }

    /// Transfers over one link may overlap, which only a pair of asynchronous events can show.
    fn link_json(&self, index: usize, event: &LinkEvent) -> [Value; 2] {
        [("b", event.start), ("e", event.start + event.duration)].map(|(phase, time)| {
            json!({
                "ph": phase, "name": event.link.name(), "cat": "link", "id": index, "pid": 1, "tid": 1,
                "ts": self.microseconds(time), "args": { "bytes": event.bytes },
            })
        })
    }

    fn microseconds(&self, time: Instant) -> f64 {
        (time - self.start).as_nanos() as f64 / 1e3
    }
}

/// `character` as it stands in a quoted label, where Graphviz also reads HTML's entities.
fn escape(character: char) -> String {
    match character {
        '"' | '\\' => format!("\\{character}"),
        '&' => "&amp;".to_owned(),
        _ if character.is_control() => character.escape_debug().to_string().replace('\\', "\\\\"),
        _ => character.to_string(),
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} tasks in {:.1?}, against a lower bound of {:.1?} (critical path {:.1?}; work {:.1?} over {} threads)",
            self.tasks(),
            self.elapsed,
            self.lower_bound(),
            self.critical_path(),
            self.work(),
            self.threads
        )
    }
}
