//! Joins the ranks' files into full tensors, by rules.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use isoshard_layout::affine::{Addresses, AffineMap, Sizes, Strides};
use rustc_hash::FxHashMap;

use super::cut::Cut;
use super::rules::{Rule, Rules, Split};
use crate::error::{error, refuse, some_of};
use crate::formats::safetensors::Header;
use crate::formats::sniff::{Container, container};
use crate::io::{BlobId, Storage};
use crate::model::{
    Checkpoint, Entry, Format, Layout, Stored, StoredType, TensorView, Value, View, checked_bytes,
};
use crate::{Error, Result, quoted, torch};

/// What the ranks' files hold, before any rule is applied.
#[derive(Debug, Default)]
pub(super) struct RankFiles {
    pub(super) storage: Storage,
    ranks: usize,
    tensors: Vec<Shards>,
    positions: FxHashMap<String, usize>,
    metadata: BTreeMap<String, String>,
    /// The first rank's values that hold no tensor.
    pub(super) extras: Vec<(String, Value)>,
    pub(super) notes: Vec<String>,
}

/// Each rank's shard of one name.
#[derive(Debug)]
struct Shards {
    name: String,
    dtype: StoredType,
    /// Ranks seldom differ in more than the place, so they share the rest.
    places: Vec<(BlobId, i64, Arc<Form>)>,
    /// Why the shards cannot be joined, which matters unless the rules ignore them.
    fault: Option<Error>,
}

#[derive(Debug, PartialEq)]
struct Form {
    shape: Sizes,
    strides: Strides,
    is_negated: bool,
}

impl RankFiles {
    /// Reads the headers of `paths`. The tensors of `torch.save` files are those `within` a key.
    pub(super) fn read(paths: &[PathBuf], within: Option<&str>) -> Result<Self> {
        let mut files = RankFiles::default();
        for path in paths {
            let file = files.storage.add_file(path)?;
            match container(&files.storage, file)? {
                Container::Safetensors => {
                    let Header { metadata, slots } = Header::read(&files.storage, file)?;
                    files.metadata.extend(metadata.into_iter().filter(|(key, _)| key != "format"));
                    for slot in slots {
                        let view = slot.view(&mut files.storage, file)?;
                        files.add(
                            slot.name,
                            TensorView { dtype: slot.dtype, shape: slot.shape, view },
                            path,
                        );
                    }
                }
                Container::Torch => {
                    let range = 0..files.storage.file_len(file);
                    let root = torch::read(&mut files.storage, file, range)?;
                    files.digest(&root, within, path).map_err(|error| error.in_file(path))?;
                }
            }
            files.ranks += 1;
            for shards in
                files.tensors.iter_mut().filter(|shards| shards.places.len() < files.ranks)
            {
                shards.fault.get_or_insert_with(|| error!(Format, "it is missing").in_file(path));
            }
        }
        Ok(files)
    }

    fn digest(&mut self, root: &Value, within: Option<&str>, path: &Path) -> Result<()> {
        let model = within.map_or(Ok(root), |key| root.field(key))?;
        let rest = model.map_tensors(&mut |keys, tensor| {
            self.add(Value::dotted("", keys), tensor.to::<&TensorView>()?.clone(), path);
            Ok(None)
        })?;
        if self.ranks > 0 {
            return Ok(());
        }
        let (mut left_out, beside) =
            (Vec::new(), if within.is_some() { Some(root) } else { rest.as_ref() });
        for (key, value) in
            beside.and_then(|beside| beside.named_items::<&Value>().ok()).unwrap_or_default()
        {
            if Some(key) == within {
                self.extras.extend(rest.clone().map(|rest| (key.into(), rest)));
            } else if holds_tensors(value) {
                left_out.push(key);
            } else {
                self.extras.push((key.into(), value.clone()));
            }
        }
        if !left_out.is_empty() {
            let keys = some_of(&left_out);
            self.notes.push(format!("each rank's own state beside the model was left out: {keys}"));
        }
        Ok(())
    }

    fn add(&mut self, name: String, TensorView { dtype, shape, view }: TensorView, path: &Path) {
        let position = *self.positions.entry(name).or_insert_with_key(|name| {
            self.tensors.push(Shards {
                name: name.clone(),
                dtype,
                places: Vec::new(),
                fault: None,
            });
            self.tensors.len() - 1
        });
        let shards = &mut self.tensors[position];
        let fault = match shards.places.len().cmp(&self.ranks) {
            std::cmp::Ordering::Less => Some("it is here, but not in every file before".into()),
            std::cmp::Ordering::Greater => Some("it is here twice".into()),
            _ if dtype != shards.dtype => {
                Some(format!("it is {dtype} here, and {} in rank 0", shards.dtype))
            }
            _ => None,
        };
        if let Some(fault) = fault {
            shards.fault.get_or_insert_with(|| error!(Format, "{fault}").in_file(path));
            return;
        }
        let View { blob, addresses: Addresses { offset, strides }, is_negated } = view;
        let form = Form { shape, strides, is_negated };
        let last = shards.places.last().map(|place| &place.2).filter(|last| ***last == form);
        shards.places.push((blob, offset, last.cloned().unwrap_or_else(|| form.into())));
    }

    /// The shape of the first rank's shard of the first tensor whose name has `ending`.
    pub(super) fn shape_of(&self, ending: &str) -> Option<&[usize]> {
        let shards = self.tensors.iter().find(|shards| shards.name.ends_with(ending))?;
        Some(&shards.places.first()?.2.shape)
    }

    pub(super) fn into_checkpoint(mut self, format: Format, rules: &Rules) -> Result<Checkpoint> {
        let is_covered =
            |name: &&str| rules.maps.contains_key(*name) || rules.for_stored(name).is_some();
        let names = self.tensors.iter().map(|shards| &*shards.name);
        let uncovered: Vec<_> = names.filter(|name| !is_covered(name)).collect();
        if !uncovered.is_empty() {
            refuse!(Unsupported, "no rule says how these are split: {}", some_of(&uncovered));
        }
        let (mut entries, mut ignored, mut padded) = (Vec::new(), Vec::new(), Vec::new());
        for shards in self.tensors.into_iter().map(Arc::new) {
            let name = &shards.name;
            let about = |error: Error| error.about(quoted(name));
            match (rules.maps.get(name), rules.for_stored(name), &shards.fault) {
                (None, Some((Rule { split: Split::Ignored, .. }, _)), _) => {
                    ignored.push(name.clone())
                }
                (_, _, Some(fault)) => return Err(about(fault.clone())),
                (Some(map), ..) => {
                    entries.push(shards.mapped(name.clone(), map.clone()).map_err(about)?)
                }
                (None, Some((rule, captures)), _) => {
                    let is_padded = shards.join(rule, &captures, &mut entries).map_err(about)?;
                    padded.extend(is_padded.then(|| name.clone()));
                }
                (None, None, _) => unreachable!("every name has a map or a rule"),
            }
        }
        for (names, what) in [
            (ignored, "the rules ignore these, so they were"),
            (padded, "the padding of these was"),
        ] {
            self.notes.extend(
                (!names.is_empty()).then(|| format!("{what} left out: {}", some_of(&names))),
            );
        }
        let mut checkpoint = Checkpoint::new(format, self.storage, entries);
        checkpoint.tensor_parallel = self.ranks;
        checkpoint.state.extras = self.extras;
        checkpoint.metadata = self.metadata;
        checkpoint.notes = self.notes;
        Ok(checkpoint)
    }
}

pub(super) fn holds_tensors(value: &Value) -> bool {
    value.map_tensors(&mut |_, _| Err(error!(Format, "a tensor"))).is_err()
}

impl Shards {
    fn view(&self, rank: usize) -> View {
        let (blob, offset, form) = &self.places[rank];
        View {
            blob: *blob,
            addresses: Addresses::new(*offset, &form.strides),
            is_negated: form.is_negated,
        }
    }

    fn views(&self) -> impl Iterator<Item = View> {
        (0..self.places.len()).map(|rank| self.view(rank))
    }

    /// Adds the full tensors to `entries`, and says whether padding was left out.
    fn join(
        self: &Arc<Self>,
        rule: &Rule,
        captures: &[&str],
        entries: &mut Vec<Entry>,
    ) -> Result<bool> {
        let shapes: Vec<_> = self.places.iter().map(|place| &place.2.shape[..]).collect();
        let names = rule.full_names().iter().map(|name| name.filled(captures));
        let Split::Axis(axis) = rule.split else {
            if let Some(rank) = shapes.iter().position(|shape| *shape != shapes[0]) {
                refuse!(
                    Format,
                    "its rule says that it is replicated, but rank 0 holds {:?} and rank {rank} {:?}",
                    shapes[0],
                    shapes[rank]
                );
            }
            let shards = Arc::clone(self);
            let layout = Layout::new(move || {
                let map = AffineMap::replicated(&shards.places[0].2.shape, shards.places.len());
                Ok(Stored { map, views: shards.views().map(Some).collect() })
            });
            entries
                .extend(names.map(|name| Entry::new(name, self.dtype, shapes[0], layout.clone())));
            return Ok(false);
        };
        let cut = Arc::new(Cut::of_shards(rule, axis, &shapes)?);
        for (index, name) in names.enumerate() {
            let (shape, cut, shards) = (cut.full_shape(index), Arc::clone(&cut), Arc::clone(self));
            checked_bytes(&shape, self.dtype)?;
            let layout = Layout::new(move || cut.stored(index, shards.views()));
            entries.push(Entry::new(name, self.dtype, &shape, layout));
        }
        Ok(cut.is_padded())
    }

    fn mapped(&self, name: String, map: AffineMap) -> Result<Entry> {
        let stated = map.shards().iter().map(|shard| (shard.rank, &shard.shape));
        let held = self.places.iter().map(|place| &place.2.shape).enumerate();
        if map.shards().len() != self.places.len() {
            refuse!(
                Format,
                "its map has {} ranks, and there are {} files",
                map.shards().len(),
                self.places.len()
            );
        }
        if let Some(((stated_rank, stated), (rank, held))) =
            stated.zip(held).find(|(stated, held)| stated != held)
        {
            refuse!(
                Format,
                "rank {rank} holds {held:?}, where its map gives {stated:?} to rank {stated_rank}"
            );
        }
        let (shape, stored) =
            (Sizes::from(map.shape()), Stored { map, views: self.views().map(Some).collect() });
        Ok(Entry::new(name, self.dtype, &shape, Layout::new(move || Ok(stored.clone()))))
    }
}
