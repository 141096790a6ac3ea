//! Learned costs, and the file that keeps them between runs.

use std::path::Path;

use isoshard_runtime::{Costs, Link, LinkCost, TaskCost};
use serde_json::{Value, json};

use crate::Error;
use crate::document::read_document;
use crate::error::refuse;
use crate::file::{display_path, write_atomically};

const FORMAT: &str = "isoshard-costs";
const VERSION: u64 = 1;

/// What a runtime has learned: how long each kind of task takes, by size and kind of device, and how
/// fast each link is. It decides only the order of work, never a result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CostModel(pub(super) Costs);

impl CostModel {
    /// The seconds that a task of this name is expected to take when it touches about so many bytes.
    /// A task that was given no name goes by its spawn site, as in `src/main.rs:12:9`.
    pub fn task_seconds(&self, name: &str, bytes: usize) -> Option<f64> {
        let size = TaskCost::size_of(bytes);
        let costs = self.0.tasks.iter().filter(|cost| cost.name == name && cost.size == size);
        costs.map(|cost| cost.seconds.into()).reduce(f64::min)
    }

    /// The seconds that so many bytes are expected to take over `link`, if it has been used.
    pub fn link_seconds(&self, link: Link, bytes: usize) -> Option<f64> {
        let cost = self.0.links.iter().find(|cost| cost.link == link)?;
        Some(cost.seconds(bytes))
    }

    /// Writes it as a JSON file, which appears whole or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let task = |cost: &TaskCost| {
            let TaskCost { device, name, size, seconds, runs } = cost;
            json!({
                "device": device, "name": name, "size": size, "seconds": seconds, "runs": runs,
            })
        };
        let link = |cost: &LinkCost| {
            let LinkCost { link, latency, bytes_per_second } = cost;
            json!({ "link": link.name(), "latency": latency, "bytes_per_second": bytes_per_second })
        };
        let (tasks, links): (Value, Value) =
            (self.0.tasks.iter().map(task).collect(), self.0.links.iter().map(link).collect());
        let model = json!({ "format": FORMAT, "version": VERSION, "tasks": tasks, "links": links });
        write_atomically(path.as_ref(), |file| writeln!(file, "{model:#}"))
    }

    /// Reads what [`save`](CostModel::save) wrote.
    ///
    /// # Errors
    /// If the file cannot be read, is no cost model, comes from a later version, or is over 16 MiB.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        load(path.as_ref()).map(CostModel).map_err(|error| error.about(display_path(path.as_ref())))
    }
}

fn load(path: &Path) -> Result<Costs, Error> {
    let model = read_document(path, "cost model", (FORMAT, VERSION))?;
    Ok(Costs { tasks: entries(&model, "tasks", task)?, links: entries(&model, "links", link)? })
}

/// The list under `key`. `parse` gives the name of the field that it cannot use.
fn entries<T>(
    model: &Value,
    key: &str,
    parse: fn(&Value) -> Result<T, &'static str>,
) -> Result<Vec<T>, Error> {
    let Some(list) = model[key].as_array() else { refuse!(Format, "it has no list of \"{key}\"") };
    let entry = |(index, entry)| match parse(entry) {
        Ok(entry) => Ok(entry),
        Err(field) => refuse!(Format, "{key}[{index}] has no valid \"{field}\""),
    };
    list.iter().enumerate().map(entry).collect()
}

fn task(entry: &Value) -> Result<TaskCost, &'static str> {
    let text = |key| entry[key].as_str().map(str::to_owned).ok_or(key);
    Ok(TaskCost {
        device: text("device")?,
        name: text("name")?,
        size: entry["size"].as_u64().and_then(|size| size.try_into().ok()).ok_or("size")?,
        seconds: seconds(entry, "seconds")? as f32,
        runs: entry["runs"].as_u64().and_then(|runs| runs.try_into().ok()).ok_or("runs")?,
    })
}

fn link(entry: &Value) -> Result<LinkCost, &'static str> {
    let rate = entry["bytes_per_second"].as_f64().filter(|rate| *rate > 0.0);
    Ok(LinkCost {
        link: Link::ALL.iter().copied().find(|link| entry["link"] == link.name()).ok_or("link")?,
        latency: seconds(entry, "latency")?,
        bytes_per_second: rate.ok_or("bytes_per_second")?,
    })
}

fn seconds(entry: &Value, key: &'static str) -> Result<f64, &'static str> {
    entry[key].as_f64().filter(|seconds| (0.0..1e9).contains(seconds)).map(f64::abs).ok_or(key)
}
