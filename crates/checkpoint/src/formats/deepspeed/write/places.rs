//! Where each tensor goes, gathered file by file and then joined over the slices.

use isoshard_layout::affine::Sizes;
use rustc_hash::FxHashMap;

use super::super::find;
use super::super::split::Split;
use super::job::{Job, TrainedGroup};
use crate::error::refuse;
use crate::io::Output;
use crate::model::{Entry, Layout, Placed, StoredType, TensorView, Value, View};
use crate::torch::Archive;
use crate::{Result, quoted};

/// Starts a file whose archive has its name, so that a reader can tell if files are swapped.
pub(super) fn archive<'a>(output: &'a mut Output, folder: &str, name: &str) -> Result<Archive<'a>> {
    Ok(Archive::named(output.file(&format!("{folder}/{name}"))?, name.trim_end_matches(".pt")))
}

/// The places of the tensors so far.
pub(super) struct Places<'a, 'j> {
    pub(super) job: &'j Job<'a>,
    pub(super) split: &'j Split,
    /// The slice whose files are being laid out. They come in order.
    pub(super) slice: usize,
    places: Vec<(&'a Entry, StoredType, Slices)>,
    /// The index in `places` for a name, a type, and whether the place is a flat buffer.
    indices: FxHashMap<(&'a str, StoredType, bool), usize>,
}

/// The shape and the place of each slice of a tensor.
type Slices = Vec<(Sizes, Place)>;

/// Where one slice of a tensor goes.
enum Place {
    Copies(Vec<View>),
    Packed(Layout),
}

impl<'a, 'j> Places<'a, 'j> {
    pub(super) fn new(job: &'j Job<'a>, split: &'j Split) -> Self {
        Places { job, split, slice: 0, places: Vec::new(), indices: FxHashMap::default() }
    }

    /// The shape of this slice of `entry`.
    pub(super) fn shape(&self, entry: &Entry) -> Result<Sizes> {
        self.split.slice_shape(entry, self.slice)
    }

    fn slices(&mut self, entry: &'a Entry, dtype: StoredType, is_packed: bool) -> &mut Slices {
        let index =
            *self.indices.entry((&entry.name, dtype, is_packed)).or_insert(self.places.len());
        if index == self.places.len() {
            self.places.push((entry, dtype, Vec::new()));
        }
        &mut self.places[index].2
    }

    /// Adds a storage with this slice of `entry`.
    pub(super) fn copy(
        &mut self,
        archive: &mut Archive,
        entry: &'a Entry,
        dtype: StoredType,
    ) -> Result<TensorView> {
        let (tensor, slice) = (archive.tensor(dtype, &self.shape(entry)?)?, self.slice);
        let slices = self.slices(entry, dtype, false);
        match slices.get_mut(slice) {
            Some((_, Place::Copies(views))) => views.push(tensor.view.clone()),
            _ => slices.push((tensor.shape.clone(), Place::Copies(vec![tensor.view.clone()]))),
        }
        Ok(tensor)
    }

    /// Records that this slice of `entry` lies in a flat buffer.
    pub(super) fn pack(
        &mut self,
        entry: &'a Entry,
        dtype: StoredType,
        shape: Sizes,
        layout: Layout,
    ) {
        self.slices(entry, dtype, true).push((shape, Place::Packed(layout)));
    }

    /// `value`, with a storage for each tensor that it names.
    pub(super) fn value(&mut self, archive: &mut Archive, value: &Value) -> Result<Value> {
        value.put_tensors(|name| {
            let Some(&entry) = self.job.by_name.get(name) else {
                refuse!(Format, "the state names a tensor {} that is not there", quoted(name));
            };
            self.copy(archive, entry, self.job.options.dtype_of(entry))
        })
    }

    /// The same for each of `items`.
    pub(super) fn items<'i>(
        &mut self,
        archive: &mut Archive,
        items: &'i [(String, Value)],
    ) -> Result<Vec<(&'i str, Value)>> {
        items.iter().map(|(key, value)| Ok((key.as_str(), self.value(archive, value)?))).collect()
    }

    /// PyTorch's `param_groups`, where each group has as many flat buffers as `counts` says.
    pub(super) fn param_groups(
        &mut self,
        archive: &mut Archive,
        counts: &[usize],
    ) -> Result<Value> {
        let (mut groups, mut next) = (Vec::new(), 0);
        for (group, count) in self.job.groups.iter().zip(counts) {
            let mut items = self.items(archive, group.settings)?;
            items.push(("params", Value::list(next..next + count)));
            groups.push(Value::dict(items));
            next += count;
        }
        Ok(Value::list(groups))
    }

    /// Each tensor, and all its shards.
    pub(super) fn finish(self) -> Result<Vec<Placed<'a>>> {
        let layout = |(shape, place): (Sizes, Place)| match place {
            Place::Copies(views) => (shape.clone(), Layout::replicas(&shape, views)),
            Place::Packed(layout) => (shape, layout),
        };
        let placed = |(entry, dtype, slices): (_, _, Vec<_>)| {
            let (_, layout) = self.split.join(entry, slices.into_iter().map(layout).collect())?;
            Ok(Placed { entry, dtype, layout })
        };
        self.places.into_iter().map(placed).collect()
    }
}

/// The step of `group`, if it has one, in the form that its optimizer counts in.
pub(super) fn step(archive: &mut Archive, group: &TrainedGroup) -> Result<Option<Value>> {
    let Some(step) = group.step else { return Ok(None) };
    // DeepSpeed's own optimizers, which have this setting, count in an integer.
    Ok(Some(if find(group.settings, "bias_correction").is_some() {
        step.into()
    } else {
        archive.step(step)?
    }))
}
