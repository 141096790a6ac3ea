//! A checkpoint's layouts, groups and other values, for people to read.

use std::fmt;

use isoshard_layout::affine::{Piece, ShardMap};

use crate::model::{Entry, State, Value};
use crate::{Result, quoted};

/// How a tensor is stored, such as `4 shards along axis 0` or `3 replicas`.
///
/// # Errors
/// If its layout does not fit the files.
pub fn describe_layout(entry: &Entry) -> Result<String> {
    let map = entry.layout.stored().map_err(|error| error.about(quoted(&entry.name)))?.map;
    let held = |shard: &ShardMap| shard.pieces.iter().map(Piece::len).sum::<usize>() as u64;
    let shards: Vec<_> = map.shards().iter().filter(|shard| held(shard) > 0).collect();
    let (count, elements) = (shards.len(), entry.elements());
    if count <= 1 {
        return Ok("whole".to_owned());
    }
    if shards.iter().all(|shard| held(shard) == elements) {
        return Ok(format!("{count} replicas"));
    }
    let is_cut = |&axis: &usize| shards.iter().any(|shard| shard.shape[axis] != entry.shape[axis]);
    let cut = if shards.iter().all(|shard| shard.shape.len() == entry.shape.len()) {
        let axes: Vec<_> = (0..entry.shape.len()).filter(is_cut).map(|n| n.to_string()).collect();
        let noun = if axes.len() == 1 { "axis" } else { "axes" };
        format!("shards along {noun} {}", axes.join(", "))
    } else if shards.iter().all(|shard| shard.shape.len() == 1) {
        "flat shards".to_owned()
    } else {
        "shards".to_owned()
    };
    let has_replicas = shards.iter().map(|shard| held(shard)).sum::<u64>() > elements;
    Ok(format!("{count} {cut}{}", if has_replicas { ", with replicas" } else { "" }))
}

/// Parameters that an optimizer treats alike.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OptimizerGroup {
    /// The keys of its parameters, in the optimizer's order.
    pub parameters: Vec<String>,
    /// The learning rate, the decay and so on, by PyTorch's names.
    pub settings: Vec<(String, Setting)>,
    /// The number of updates so far, if all its parameters agree on it.
    pub step: Option<u64>,
}

/// A small value that a checkpoint holds beside its tensors. It prints much as in Python.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Setting {
    /// `None`.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int` that fits 64 bits.
    Int(i64),
    /// A `float`.
    Float(f64),
    /// A `str`.
    Text(String),
    /// A list or a tuple of at most 16 of the above.
    List(Vec<Setting>),
    /// Anything else, of which this only says what it is: `a dictionary`.
    Other(String),
}

impl Setting {
    const LONGEST_LIST: usize = 16;

    fn new(value: &Value) -> Self {
        let list = || match value {
            Value::List(items) | Value::Tuple(items) if items.len() <= Self::LONGEST_LIST => {
                items.iter().map(Setting::scalar).collect::<Option<_>>().map(Setting::List)
            }
            _ => None,
        };
        Setting::scalar(value).or_else(list).unwrap_or_else(|| Setting::Other(value.kind()))
    }

    fn scalar(value: &Value) -> Option<Self> {
        Some(match value {
            Value::None => Setting::None,
            Value::Bool(truth) => Setting::Bool(*truth),
            Value::Int(number) => Setting::Int(*number),
            Value::Float(number) => Setting::Float(*number),
            Value::Text(text) => Setting::Text(text.to_string()),
            _ => return None,
        })
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Setting::None => f.write_str("None"),
            Setting::Bool(truth) => f.write_str(if *truth { "True" } else { "False" }),
            Setting::Int(number) => write!(f, "{number}"),
            Setting::Float(number) => write!(f, "{number:?}"),
            Setting::Text(text) => f.write_str(&quoted(text)),
            Setting::List(items) => {
                let items: Vec<_> = items.iter().map(Setting::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Setting::Other(kind) => write!(f, "<{kind}>"),
        }
    }
}

/// Named values, as users see them.
pub fn settings<'a>(
    values: impl IntoIterator<Item = (&'a str, &'a Value)>,
) -> Vec<(String, Setting)> {
    values.into_iter().map(|(key, value)| (key.to_owned(), Setting::new(value))).collect()
}

/// The optimizer's groups.
pub fn groups(state: &State) -> Vec<OptimizerGroup> {
    let groups = state.groups.iter().map(|group| OptimizerGroup {
        parameters: group.parameters.clone(),
        settings: settings(group.settings.iter().map(|(key, value)| (&**key, value))),
        step: group.step,
    });
    groups.collect()
}
