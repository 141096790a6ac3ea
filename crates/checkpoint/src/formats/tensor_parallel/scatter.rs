//! Splits full tensors into a file for each rank, by rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use isoshard_layout::affine::{AffineMap, Sizes};
use rustc_hash::FxHashMap;

use super::cut::Cut;
use super::rules::{MOST, Rule, Rules, Split};
use crate::error::{refuse, some_of};
use crate::formats::WriteOptions;
use crate::formats::safetensors::{Planned, lay_out};
use crate::io::{BlobId, Output};
use crate::model::{Checkpoint, Entry, Layout, Placed, Stored, StoredType, Value, View};
use crate::{Result, quoted, torch};

/// The number of ranks to write.
pub(super) fn degree(source: &Checkpoint, options: &WriteOptions) -> Result<usize> {
    match options.tensor_parallel.unwrap_or(source.tensor_parallel) {
        ranks @ 1..=MOST => Ok(ranks),
        ranks => refuse!(Argument, "there cannot be {ranks} tensor-parallel ranks"),
    }
}

/// The tensors that each rank's file is to hold.
pub(super) struct Scatter<'a> {
    ranks: usize,
    tensors: Vec<Scattered<'a>>,
    ignored: Vec<&'a str>,
}

/// One name in the ranks' files.
struct Scattered<'a> {
    name: String,
    dtype: StoredType,
    /// The full tensors that go into it.
    entries: Vec<&'a Entry>,
    how: How,
}

enum How {
    Replicated(Sizes),
    Cut(Cut),
    Mapped(AffineMap),
}

impl How {
    fn shard_shape(&self, rank: usize) -> Sizes {
        match self {
            How::Replicated(shape) => shape.clone(),
            How::Cut(cut) => cut.shard_shape(rank),
            How::Mapped(map) => map.shards()[rank].shape.clone(),
        }
    }

    fn stored(&self, index: usize, blobs: &[BlobId]) -> Result<Stored> {
        let views = blobs
            .iter()
            .enumerate()
            .map(|(rank, &blob)| View::dense(blob, 0, &self.shard_shape(rank)));
        let map = match self {
            How::Replicated(shape) => AffineMap::replicated(shape, blobs.len()),
            How::Cut(cut) => return cut.stored(index, views),
            How::Mapped(map) => map.clone(),
        };
        Ok(Stored { map, views: views.map(Some).collect() })
    }
}

/// What surrounds the tensors in each `torch.save` file.
#[derive(Default)]
pub(super) struct Surroundings<'a> {
    /// The key under which the tensors go, beside whatever `values` has there.
    pub(super) within: Option<&'a str>,
    pub(super) values: Vec<(String, Value)>,
}

impl Surroundings<'_> {
    fn around(&self, mut tensors: Vec<(Value, Value)>) -> Value {
        let mut items = Vec::new();
        for (key, value) in &self.values {
            match value.as_items().filter(|_| Some(&**key) == self.within) {
                Some(beside) => tensors.extend_from_slice(beside),
                None => items.push((Value::from(&**key), value.clone())),
            }
        }
        match self.within {
            Some(key) => items.push((key.into(), Value::dict(tensors))),
            None => items.extend(tensors),
        }
        Value::dict(items)
    }
}

impl<'a> Scatter<'a> {
    pub(super) fn new(
        entries: &'a [Entry],
        rules: &Rules,
        ranks: usize,
        options: &WriteOptions,
    ) -> Result<Self> {
        let mut groups = Vec::<(String, Option<&Rule>, Vec<Option<&Entry>>)>::new();
        let (mut positions, mut ignored, mut uncovered) =
            (FxHashMap::default(), Vec::new(), Vec::new());
        for entry in entries {
            let (rule, part, name) = match rules.for_full(&entry.name) {
                _ if rules.maps.contains_key(&entry.name) => (None, 0, entry.name.clone()),
                Some((rule, part, name)) if rule.split != Split::Ignored => {
                    (Some(rule), part, name)
                }
                found => {
                    if found.is_some() { &mut ignored } else { &mut uncovered }.push(&*entry.name);
                    continue;
                }
            };
            let position = *positions.entry(name).or_insert_with_key(|name| {
                groups.push((
                    name.clone(),
                    rule,
                    vec![None; rule.map_or(1, |rule| rule.full_names().len())],
                ));
                groups.len() - 1
            });
            // The files must read back as they were meant, so no earlier rule may take the name.
            let (name, first_rule, members) = &mut groups[position];
            let reader = rules
                .for_stored(name)
                .map(|(rule, _)| rule)
                .filter(|_| !rules.maps.contains_key(name));
            let address = |rule: Option<&Rule>| rule.map(std::ptr::from_ref);
            if [*first_rule, reader].map(address) != [address(rule); 2]
                || members[part].replace(entry).is_some()
            {
                refuse!(Argument, "two rules or tensors claim the stored name {}", quoted(name));
            }
        }
        if !uncovered.is_empty() {
            refuse!(Argument, "no rule says how to split these: {}", some_of(&uncovered));
        }
        let tensors = groups.into_iter().map(|(name, rule, members)| {
            let subject = quoted(&name);
            Scattered::new(name, rule, members, (rules, ranks), options)
                .map_err(|error| error.about(subject))
        });
        Ok(Scatter { ranks, tensors: tensors.collect::<Result<_>>()?, ignored })
    }

    /// The tensors of which some ranks get more than others.
    pub(super) fn uneven(&self) -> impl Iterator<Item = &'a Entry> {
        let is_uneven =
            |tensor: &&Scattered| matches!(&tensor.how, How::Cut(cut) if !cut.is_even());
        self.tensors.iter().filter(is_uneven).map(|tensor| tensor.entries[0])
    }

    /// Refuses uneven shards, which the code of `maker` does not load.
    pub(super) fn evenly(self, maker: &str) -> Result<Self> {
        if let Some(Entry { name, shape, .. }) = self.uneven().next() {
            let (name, ranks) = (quoted(name), self.ranks);
            refuse!(
                Argument,
                "{name} is {shape:?}, which {ranks} ranks cannot share equally, as {maker} needs"
            );
        }
        Ok(self)
    }

    /// Lays out the file of each rank: safetensors if its name ends so, and otherwise `torch.save`.
    pub(super) fn lay_out(
        self,
        output: &mut Output,
        name_of: impl Fn(usize) -> String,
        surroundings: &Surroundings,
    ) -> Result<Vec<Placed<'a>>> {
        if !self.ignored.is_empty() {
            output.notes.push(format!(
                "the rules ignore these, so they were left out: {}",
                some_of(&self.ignored)
            ));
        }
        let mut blobs = vec![Vec::new(); self.tensors.len()];
        for rank in 0..self.ranks {
            let shapes: Vec<_> =
                self.tensors.iter().map(|tensor| tensor.how.shard_shape(rank)).collect();
            let planned: Vec<_> = (self.tensors.iter().zip(&shapes))
                .map(|(tensor, shape)| Planned { name: &tensor.name, dtype: tensor.dtype, shape })
                .collect();
            let name = name_of(rank);
            let made = if name.ends_with(".safetensors") {
                lay_out(output, &name, &planned, &BTreeMap::new())?
            } else {
                lay_out_archive(output, &name, &planned, surroundings)?
            };
            blobs.iter_mut().zip(made).for_each(|(blobs, blob)| blobs.push(blob));
        }
        let mut placed = Vec::new();
        for (Scattered { dtype, entries, how, .. }, blobs) in self.tensors.into_iter().zip(blobs) {
            let shared = Arc::new((how, blobs));
            placed.extend(entries.into_iter().enumerate().map(|(index, entry)| {
                let shared = Arc::clone(&shared);
                Placed {
                    entry,
                    dtype,
                    layout: Layout::new(move || shared.0.stored(index, &shared.1)),
                }
            }));
        }
        Ok(placed)
    }
}

fn lay_out_archive(
    output: &mut Output,
    name: &str,
    planned: &[Planned],
    surroundings: &Surroundings,
) -> Result<Vec<BlobId>> {
    let mut archive = torch::Archive::new(output.file(name)?);
    let (mut blobs, mut tensors) = (Vec::new(), Vec::new());
    for &Planned { name, dtype, shape } in planned {
        let tensor = archive.tensor(dtype, shape)?;
        blobs.push(tensor.view.blob);
        tensors.push((name.into(), tensor.into()));
    }
    archive.finish(&surroundings.around(tensors))?;
    Ok(blobs)
}

impl<'a> Scattered<'a> {
    fn new(
        name: String,
        rule: Option<&Rule>,
        members: Vec<Option<&'a Entry>>,
        (rules, ranks): (&Rules, usize),
        options: &WriteOptions,
    ) -> Result<Self> {
        if let (Some(rule), Some(part)) = (rule, members.iter().position(Option::is_none)) {
            let absent =
                rule.full_names()[part].filled(&rule.pattern.captures(&name).unwrap_or_default());
            refuse!(Argument, "its part {} is not among the tensors", quoted(&absent));
        }
        let entries: Vec<_> = members.into_iter().flatten().collect();
        let (first, dtype) = (entries[0], options.dtype_of(entries[0]));
        if let Some(other) = entries.iter().find(|entry| options.dtype_of(entry) != dtype) {
            refuse!(
                Argument,
                "its parts {} and {} differ in type",
                quoted(&first.name),
                quoted(&other.name)
            );
        }
        let shapes: Vec<_> = entries.iter().map(|entry| &entry.shape[..]).collect();
        let how = match rule.map(|rule| (rule, rule.split)) {
            Some((rule, Split::Axis(axis))) => {
                How::Cut(Cut::of_tensors(rule, axis, &shapes, ranks)?)
            }
            Some(_) => How::Replicated(first.shape.clone()),
            None => {
                let map = &rules.maps[&name];
                if map.shape() != shapes[0]
                    || !map.shards().iter().map(|shard| shard.rank).eq(0..ranks)
                {
                    let (shape, stated) = (map.shape(), map.shards().len());
                    refuse!(
                        Argument,
                        "its map is for {shape:?} on {stated} ranks, not {:?} on {ranks}",
                        shapes[0]
                    );
                }
                How::Mapped(map.clone())
            }
        };
        Ok(Scattered { name, dtype, entries, how })
    }
}
