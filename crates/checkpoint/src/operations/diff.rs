//! Comparing the tensors of two checkpoints bit for bit, whatever their formats and layouts.

use std::fmt;

use isoshard_layout::Region;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::describe::{OptimizerGroup, groups};
use super::pairing::{pairs, translated};
use super::{Selection, element, listed, write_notes};
use crate::copy::{CopyOptions, Reader, Tally, TensorReader, for_each_slab, index_in, read_count};
use crate::model::{Entry, Role, StoredType};
use crate::{Checkpoint, Result, quoted};

/// What comparing two checkpoints found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The number of tensors that are in both, with the same type, shape and bits.
    pub equal: usize,
    /// All others, in the order of the first checkpoint and then of the second.
    pub differences: Vec<Difference>,
    /// What was not compared, and what differs but is not a tensor.
    pub notes: Vec<String>,
}

/// A tensor that is not the same in two checkpoints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// Its name in the first checkpoint that has it.
    pub name: String,
    /// What it is to the model.
    pub role: Role,
    /// How it differs.
    pub mismatch: Mismatch,
}

/// How a tensor differs. Each pair has the first checkpoint's side, then the second's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mismatch {
    /// The second checkpoint lacks it.
    OnlyInFirst,
    /// The first checkpoint lacks it.
    OnlyInSecond,
    /// The shapes differ.
    Shape([Vec<usize>; 2]),
    /// The shapes agree, but the element types differ.
    DType([StoredType; 2]),
    /// Some elements have other bits.
    #[non_exhaustive]
    Elements {
        /// The first of them, in row-major order.
        index: Vec<usize>,
        /// Its values, as text. A NaN comes with its bits.
        values: [String; 2],
        /// How many there are.
        count: u64,
    },
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Comparison { equal, differences, notes } = self;
        write!(f, "equal tensors: {equal} of {}", equal + differences.len())?;
        differences.iter().try_for_each(|difference| write!(f, "\n{difference}"))?;
        write_notes(f, notes)
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", quoted(&self.name), self.mismatch)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Mismatch::OnlyInFirst => write!(f, "only in the first checkpoint"),
            Mismatch::OnlyInSecond => write!(f, "only in the second checkpoint"),
            Mismatch::Shape([a, b]) => write!(f, "the shapes are {a:?} and {b:?}"),
            Mismatch::DType([a, b]) => write!(f, "the types are {a} and {b}"),
            Mismatch::Elements { index, values: [a, b], count: 1 } => {
                write!(f, "1 element differs, at {index:?}: {a} and {b}")
            }
            Mismatch::Elements { index, values: [a, b], count } => {
                write!(f, "{count} elements differ, first at {index:?}: {a} and {b}")
            }
        }
    }
}

/// A tensor as each checkpoint has it, if it does.
type Sides<'a> = [Option<&'a Entry>; 2];

/// Compares the selected tensors.
///
/// A tensor on one side only is a difference, unless the other side says the same in another way:
/// it has the owner of a tied tensor, or keeps the same step count in a group.
///
/// # Errors
/// If a pattern matches nothing, or what is selected is damaged or cannot be read.
pub fn diff(
    checkpoints: [&Checkpoint; 2],
    selection: &Selection,
    options: &CopyOptions,
) -> Result<Comparison> {
    let mut notes = Vec::new();
    checkpoints.iter().try_for_each(|checkpoint| selection.check_readable(checkpoint))?;
    let translated = translated(checkpoints, &mut notes)?;
    let entries =
        [0, 1].map(|side| &translated[side].as_ref().unwrap_or(&checkpoints[side].entries)[..]);
    let all = pair_up(entries, selection)?;
    let implied = Implied::new(checkpoints, &all);
    let (selected, skipped): (Vec<_>, Vec<_>) = all.into_iter().partition(|&(_, is)| is);
    if !skipped.is_empty() {
        let skipped: Vec<_> = skipped.into_iter().map(|(sides, _)| present(sides)).collect();
        notes.push(format!("not compared: {}", listed(&skipped)));
    }

    // Those that have to be read are filled in last.
    let mut outcomes = Vec::new();
    let (mut aliases, mut steps) = (Vec::new(), Vec::new());
    for (sides, _) in selected {
        let mismatch = match sides {
            [Some(a), Some(b)] if a.shape != b.shape => {
                Some(Mismatch::Shape([a, b].map(|entry| entry.shape.to_vec())))
            }
            [Some(a), Some(b)] if a.dtype != b.dtype => Some(Mismatch::DType([a.dtype, b.dtype])),
            [Some(_), Some(_)] => None,
            _ if implied.is_alias(sides) => {
                aliases.push(present(sides));
                continue;
            }
            _ if implied.is_step(sides)? => {
                steps.push(present(sides));
                continue;
            }
            [Some(_), None] => Some(Mismatch::OnlyInFirst),
            [None, _] => Some(Mismatch::OnlyInSecond),
        };
        outcomes.push((sides, Mutex::new(mismatch)));
    }
    compare_elements(checkpoints, &outcomes, options)?;

    if !aliases.is_empty() {
        notes.push(format!("on one side only, but tied to one on both: {}", listed(&aliases)));
    }
    if !steps.is_empty() {
        notes.push(format!("on one side only, but equal to a group's step: {}", listed(&steps)));
    }
    if !selection.is_weights_only {
        notes.extend(unlike_groups(checkpoints.map(|checkpoint| groups(&checkpoint.state))));
    }
    let count = outcomes.len();
    let differences = outcomes.into_iter().filter_map(|(sides, mismatch)| {
        let Entry { name, role, .. } = present(sides);
        Some(Difference {
            name: name.clone(),
            role: role.clone(),
            mismatch: mismatch.into_inner()?,
        })
    });
    let differences: Vec<_> = differences.collect();
    Ok(Comparison { equal: count - differences.len(), differences, notes })
}

fn present<'a>([first, second]: Sides<'a>) -> &'a Entry {
    first.or(second).expect("a pair has a side")
}

/// Every pair, and whether it is selected. One side is enough to match a pattern, or to tell that
/// a tensor is no weight.
fn pair_up<'a>(
    [first, second]: [&'a [Entry]; 2],
    selection: &Selection,
) -> Result<Vec<(Sides<'a>, bool)>> {
    let entries: Vec<_> = first.iter().chain(second).collect();
    let matched = selection.matches(&entries)?;
    let pairs = pairs(first, second).into_iter().map(|[a, b]| {
        let places = [a, b.map(|at| first.len() + at)];
        let sides = places.map(|at| at.map(|at| entries[at]));
        let is_wanted =
            !selection.is_weights_only || sides.into_iter().flatten().all(Entry::is_in_model);
        (sides, is_wanted && places.into_iter().flatten().any(|at| matched[at]))
    });
    Ok(pairs.collect())
}

/// What a checkpoint says without a tensor for it.
struct Implied<'a> {
    checkpoints: [&'a Checkpoint; 2],
    /// For each side, the owners of the elements that are compared with the other side.
    compared: [FxHashSet<&'a str>; 2],
    /// For each side, the step of each parameter's group.
    steps: [FxHashMap<&'a str, u64>; 2],
}

impl<'a> Implied<'a> {
    fn new(checkpoints: [&'a Checkpoint; 2], pairs: &[(Sides<'a>, bool)]) -> Self {
        let compared = [0, 1].map(|side| {
            let both = pairs.iter().filter(|(sides, is)| *is && sides.iter().all(Option::is_some));
            both.filter_map(|(sides, _)| sides[side]).map(owner).collect()
        });
        let steps = checkpoints.map(|checkpoint| {
            let groups = checkpoint.state.groups.iter();
            let counted = groups.filter_map(|group| Some((&group.parameters, group.step?)));
            counted.flat_map(|(keys, step)| keys.iter().map(move |key| (&key[..], step))).collect()
        });
        Implied { checkpoints, compared, steps }
    }

    /// Whether a tensor on one side is another name for elements that both sides have.
    fn is_alias(&self, sides: Sides) -> bool {
        self.compared[usize::from(sides[0].is_none())].contains(owner(present(sides)))
    }

    /// Whether a tensor on one side is a step count that the other side keeps in a group.
    fn is_step(&self, sides: Sides) -> Result<bool> {
        let (entry, side) = (present(sides), usize::from(sides[0].is_none()));
        let step = self.steps[1 - side].get(&entry.key[..]);
        let Some(&step) = step.filter(|_| entry.is_step()) else { return Ok(false) };
        Ok(read_count(&self.checkpoints[side].storage, entry)? == Some(step))
    }
}

fn owner(entry: &Entry) -> &str {
    entry.tied_to.as_ref().unwrap_or(&entry.name)
}

/// Reads the pairs that have no mismatch yet, and gives one to those whose elements differ.
fn compare_elements(
    checkpoints: [&Checkpoint; 2],
    outcomes: &[(Sides, Mutex<Option<Mismatch>>)],
    options: &CopyOptions,
) -> Result<()> {
    let readers = checkpoints.map(|checkpoint| Reader::new(&checkpoint.storage, options.replicas));
    let open = outcomes.iter().filter(|(_, mismatch)| mismatch.lock().is_none());
    let open: Vec<_> = open.filter_map(|([a, b], found)| Some((a.zip(*b)?, found))).collect();
    let tally = Tally::new(options, open.iter().map(|((entry, _), _)| entry.bytes()).sum());
    for_each_slab(
        &open,
        options,
        |&((a, b), found)| {
            let tensors = [readers[0].tensor(a)?, readers[1].tensor(b)?];
            let slabs = tensors[0].slabs(options.slab_elements(a.dtype.size()));
            Ok(((tensors, a.dtype, found), slabs))
        },
        |(tensors, dtype, found): &([TensorReader; 2], StoredType, _), region, buffers| {
            for (tensor, slab) in tensors.iter().zip([&mut buffers.slab, &mut buffers.other]) {
                slab.resize(region.len() * dtype.size(), 0);
                tensor.read(region, slab, &mut buffers.scratch)?;
            }
            if buffers.slab != buffers.other {
                let slabs = [&buffers.slab[..], &buffers.other[..]];
                merge(&mut Mutex::lock(found), unlike_elements(*dtype, region, slabs));
            }
            tally.add(buffers.slab.len());
            Ok(())
        },
    )?;
    readers.iter().try_for_each(|reader| reader.finish().map(drop))
}

fn unlike_elements(dtype: StoredType, region: &Region, slabs: [&[u8]; 2]) -> Mismatch {
    let [a, b] = slabs.map(|slab| slab.chunks_exact(dtype.size()));
    let mut unlike = a.zip(b).enumerate().filter(|(_, (a, b))| a != b);
    let (address, (a, b)) = unlike.next().expect("the slabs differ");
    let values = [a, b].map(|bytes| element::text(dtype, bytes));
    Mismatch::Elements {
        index: index_in(region, address),
        values,
        count: 1 + unlike.count() as u64,
    }
}

/// Slabs finish in any order, so the lowest index is kept, not the first to arrive.
fn merge(found: &mut Option<Mismatch>, mut new: Mismatch) {
    if let Some(Mismatch::Elements { index: old_index, values: old_values, count: old_count }) =
        found.take()
        && let Mismatch::Elements { index, values, count } = &mut new
    {
        *count += old_count;
        if old_index < *index {
            (*index, *values) = (old_index, old_values);
        }
    }
    *found = Some(new);
}

/// A line for each setting or step that both sides have, and that differs.
fn unlike_groups([first, second]: [Vec<OptimizerGroup>; 2]) -> Vec<String> {
    if first.len() != second.len() && !first.is_empty() && !second.is_empty() {
        return vec![format!("the optimizers have {} and {} groups", first.len(), second.len())];
    }
    let mut lines = Vec::new();
    for (number, (a, b)) in first.iter().zip(&second).enumerate() {
        if let Some((a, b)) = a.step.zip(b.step).filter(|(a, b)| a != b) {
            lines.push(format!("group {number} is at step {a}, and at step {b}"));
        }
        let others: FxHashMap<_, _> = b.settings.iter().map(|(key, value)| (key, value)).collect();
        for (key, a) in &a.settings {
            if let Some(b) = others.get(key).filter(|&&b| b != a) {
                lines.push(format!("{} of group {number} is {a}, and {b}", quoted(key)));
            }
        }
    }
    lines
}
