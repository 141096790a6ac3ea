//! The tensors in the model files of one tensor-parallel rank.

use std::path::Path;
use std::sync::Arc;

use isoshard_layout::affine::Sizes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::config::OBSERVED;
use super::super::packing::{Buffer, Packing};
use super::folder::Folder;
use super::model::Model;
use crate::error::refuse;
use crate::formats::listing::file_name;
use crate::model::{Entry, Layout, Role, TensorView, Value, View, elements};
use crate::{Result, quoted};

/// Parameters by key, with the shapes of their slices.
pub(super) type Shapes = Vec<(String, Sizes)>;

/// What the model files of one tensor-parallel rank hold.
pub(super) struct Slice {
    /// The parameters of each flat buffer, unless the job ran without ZeRO.
    pub(super) flats: Option<Vec<Shapes>>,
    /// Buffers and frozen parameters.
    pub(super) fixed: Vec<Entry>,
    /// The trained parameters as the job computes with them. Stage 3 does not store them.
    pub(super) working: Vec<Entry>,
}

fn shapes(items: &Value) -> Result<Shapes> {
    Ok(items.named_items()?.into_iter().map(|(key, shape)| (key.to_owned(), shape)).collect())
}

pub(super) fn flats(file: &Value) -> Result<Option<Vec<Shapes>>> {
    let flats = file.optional::<&[Value]>("param_shapes")?;
    flats.map(|flats| flats.iter().map(shapes).collect()).transpose()
}

pub(super) fn frozen(file: &Value) -> Result<Option<Shapes>> {
    file.optional("frozen_param_shapes")?.map(shapes).transpose()
}

/// The tensors of the dictionary under `key`.
fn tensors<'a>(file: &'a Value, key: &str) -> Result<Vec<(&'a str, &'a TensorView)>> {
    let items = file.optional::<&Value>(key)?.map(Value::named_items::<&Value>).transpose()?;
    Ok(items.into_iter().flatten().filter_map(|(key, it)| Some((key, it.as_view()?))).collect())
}

/// One slice, while the model files of its ranks are read.
pub(super) struct Gathered {
    flats: Option<Vec<Shapes>>,
    working: Vec<Entry>,
    /// The tensors that each model file holds whole, and their views so far.
    whole: Vec<(Entry, Vec<View>)>,
    /// The frozen parameters of stage 3.
    cut: Vec<(String, Sizes, Buffer)>,
}

impl Gathered {
    pub(super) fn new(model: &Model, file: &Value, folder: &mut Folder) -> Result<Self> {
        let (flats, frozen) = (flats(file)?, frozen(file)?);
        let trained: FxHashSet<_> = flats.iter().flatten().flatten().map(|it| &*it.0).collect();
        let listed: FxHashSet<_> = frozen.iter().flatten().map(|it| &*it.0).collect();
        let buffers = file.optional::<Vec<&str>>("buffer_names")?;
        let buffers: FxHashSet<_> = buffers.into_iter().flatten().collect();
        let (mut working, mut whole, mut cut) = (Vec::new(), Vec::new(), Vec::new());
        for (key, tensor) in tensors(file, "module")? {
            let is_placeholder =
                model.is_sharded && tensor.shape[..] == [0] && !buffers.contains(key);
            if is_placeholder || model.aliases.contains_key(key) {
                continue;
            }
            let role = match key {
                _ if buffers.contains(key) => Role::Buffer,
                _ if trained.contains(key) || flats.is_none() => Role::Weight,
                // Stage 1 does not list what is frozen.
                _ if listed.contains(key) || frozen.is_none() => Role::Frozen,
                _ => Role::Buffer,
            };
            let entry = Entry { role, ..tensor.entry(key.to_owned()) };
            match entry.role {
                Role::Weight => working.push(entry),
                Role::Frozen if model.is_sharded && listed.contains(key) => {}
                _ => whole.push((entry, vec![tensor.view.clone()])),
            }
        }

        let fragments: FxHashMap<_, _> =
            tensors(file, "frozen_param_fragments")?.into_iter().collect();
        for (key, shape) in frozen.iter().flatten() {
            if !model.is_sharded && model.keys.contains_key(key) {
                continue;
            }
            let Some(&tensor) = fragments.get(key.as_str()) else {
                refuse!(Format, "the frozen parameter {} is listed, but not stored", quoted(key));
            };
            if model.is_sharded {
                let packing = Arc::new(Packing::even([elements(shape)], model.ranks)?);
                let mut buffer = Buffer::new(tensor.dtype, &packing);
                buffer.push(tensor).map_err(|error| error.about(quoted(key)))?;
                cut.push((key.clone(), shape.clone(), buffer));
            } else {
                let entry = Entry { role: Role::Frozen, ..tensor.entry(key.clone()) };
                whole.push((entry, vec![tensor.view.clone()]));
            }
        }
        let stage = file.get("ds_config").and_then(|it| it.get(OBSERVED)?.get("stage")?.as_int());
        if frozen.is_none() && (model.is_sharded || stage == Some(2)) {
            folder.note("no frozen parameters are stored, as with exclude_frozen_parameters");
        }
        Ok(Gathered { flats, working, whole, cut })
    }

    pub(super) fn add_rank(&mut self, file: &Value, head: &Path) -> Result<()> {
        let head = file_name(head);
        if flats(file)? != self.flats {
            refuse!(Format, "its parameters are not those of {head}");
        }
        let module: FxHashMap<_, _> = tensors(file, "module")?.into_iter().collect();
        for (entry, views) in &mut self.whole {
            let is_like = |it: &&&TensorView| (it.dtype, &it.shape) == (entry.dtype, &entry.shape);
            let Some(tensor) = module.get(entry.key.as_str()).filter(is_like) else {
                refuse!(Format, "it has no {} like that of {head}", quoted(&entry.key));
            };
            views.push(tensor.view.clone());
        }
        let fragments: FxHashMap<_, _> =
            tensors(file, "frozen_param_fragments")?.into_iter().collect();
        for (key, _, buffer) in &mut self.cut {
            let Some(tensor) = fragments.get(key.as_str()) else {
                refuse!(Format, "it has no part of {}, which {head} lists", quoted(key));
            };
            buffer.push(tensor).map_err(|error| error.about(quoted(key)))?;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Slice {
        let whole = (self.whole.into_iter())
            .map(|(entry, views)| Entry { layout: Layout::replicas(&entry.shape, views), ..entry });
        let cut = self.cut.into_iter().map(|(key, shape, buffer)| {
            let (dtype, layout) = (buffer.dtype, Arc::new(buffer).layout(0, &shape));
            Entry { role: Role::Frozen, ..Entry::new(key, dtype, &shape, layout) }
        });
        Slice { flats: self.flats, fixed: whole.chain(cut).collect(), working: self.working }
    }
}
