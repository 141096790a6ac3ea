//! The model files: what the parameters are, and all that the optimizer does not hold.

use std::path::{Path, PathBuf};

use isoshard_layout::affine::AffineMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::config::{Config, OBSERVED};
use super::super::packing::dealt_order;
use super::super::rank_file::RankFile;
use super::super::split::{INFO, Split};
use super::super::{COMPUTE_TYPE, LAYOUT_KEYS, find};
use super::folder::Folder;
use super::slice::{Gathered, Slice, flats, frozen};
use crate::error::{refuse, some_of};
use crate::formats::companions::companions;
use crate::formats::listing::{file_name, parent};
use crate::formats::marks::{UNIVERSAL_LATEST, ZERO_LATEST};
use crate::model::{
    Checkpoint, Entry, Format, Group, MODULE_STATE, Role, StoredType, TensorView, Value,
};
use crate::{Error, Result, quoted};

/// The keys that DeepSpeed sets to `None` in a job without such a part. A client's `None` is a value.
const OPTIONAL_KEYS: [&str; 5] =
    ["optimizer", "lr_scheduler", "data_sampler", "random_ltd", "ds_autoep_layers"];

/// What the first model file says of the whole job.
pub(super) struct Model {
    pub(super) path: PathBuf,
    pub(super) ranks: usize,
    /// Whether each rank has a model file, with placeholders for the parameters: stage 3.
    pub(super) is_sharded: bool,
    pub(super) extras: Vec<(String, Value)>,
    /// The keys of `module`, with their places in it and their types.
    pub(super) keys: FxHashMap<String, (usize, StoredType)>,
    /// Each alias, and the key of its owner.
    pub(super) aliases: FxHashMap<String, String>,
    pub(super) slices: Vec<Slice>,
}

impl Model {
    pub(super) fn read(folder: &mut Folder, is_sharded: bool) -> Result<Self> {
        let file = |slice, rank| match is_sharded {
            true => RankFile::ShardedModel { slice, rank },
            false => RankFile::Model { slice },
        };
        let (first, path) = folder.load(file(0, 0))?;
        let in_first = |error: Error| error.in_file(&path);
        let mut model = Model::new(&first, &path, is_sharded, folder).map_err(in_first)?;
        for slice in 0..count(&first, "mp_world_size").map_err(in_first)? {
            let (head, head_path) = if slice == 0 {
                (first.clone(), path.clone())
            } else {
                folder.load(file(slice, 0))?
            };
            let mut gathered = (model.compare(&first, &head, folder))
                .and_then(|()| Gathered::new(&model, &head, folder))
                .map_err(|error| error.in_file(&head_path))?;
            for rank in 1..if is_sharded { model.ranks } else { 1 } {
                let (other, path) = folder.load(file(slice, rank))?;
                (model.compare(&first, &other, folder))
                    .and_then(|()| gathered.add_rank(&other, &head_path))
                    .map_err(|error| error.in_file(&path))?;
            }
            model.slices.push(gathered.finish());
        }
        Ok(model)
    }

    fn new(file: &Value, path: &Path, is_sharded: bool, folder: &mut Folder) -> Result<Self> {
        if file.get("module").is_some_and(Value::is_none) {
            refuse!(Unsupported, "a pipeline-parallel DeepSpeed checkpoint is not read");
        }
        if file.get("ds_autoep_layers").is_some_and(|layers| !layers.is_none()) {
            refuse!(Unsupported, "an expert-parallel DeepSpeed checkpoint is not read");
        }
        let mut extras = Vec::new();
        for (key, value) in file.to::<&[(Value, Value)]>()? {
            match key.as_text() {
                Some(key) if LAYOUT_KEYS.contains(&key) => {}
                Some(key) if OPTIONAL_KEYS.contains(&key) && value.is_none() => {}
                Some(key) => extras.push((key.to_owned(), value.clone())),
                None => folder.note("client state under a key that is not text is left out"),
            }
        }

        let shared = file.optional::<&Value>("shared_params")?.map(Value::named_items::<&str>);
        let shared: FxHashMap<_, _> = shared.transpose()?.into_iter().flatten().collect();
        let (flats, frozen) = (flats(file)?.unwrap_or_default(), frozen(file)?.unwrap_or_default());
        // `shared_params` goes by the first address, and so takes for aliases both parameters without
        // elements and other views that start there.
        let owners: FxHashSet<_> = flats.iter().flatten().chain(&frozen).map(|it| &*it.0).collect();
        let (mut keys, mut aliases) = (FxHashMap::default(), FxHashMap::default());
        let (mut viewed, mut others) = (FxHashMap::default(), Vec::new());
        let mut earlier = FxHashMap::default();
        let module = file.field::<&Value>("module")?.named_items::<&Value>()?;
        let placeholders = placeholder_owners(&module, &owners);
        for &(key, value) in &module {
            let Some(tensor) = value.as_view() else {
                others.push((key, value.clone()));
                continue;
            };
            keys.insert(key.to_owned(), (keys.len(), tensor.dtype));
            // Older releases and jobs without ZeRO list no aliases, but their views show them.
            let twin = (tensor.elements() > 0).then(|| *viewed.entry(tensor).or_insert(key));
            earlier.insert(key, tensor);
            let is_stored = |owner: &&str| {
                twin.is_some() && earlier.get(owner).is_some_and(|owner| is_alike(owner, tensor))
            };
            let listed = shared.get(key).copied().filter(|owner| is_sharded || is_stored(owner));
            // A module that the model has under two names is listed under neither.
            let unlisted = placeholders.get(tensor).copied().flatten().filter(|_| is_sharded);
            let owner = listed.or(twin).or(unlisted);
            if let Some(owner) = owner.filter(|it| *it != key && !owners.contains(key)) {
                aliases.insert(key.to_owned(), owner.to_owned());
            }
        }
        if !others.is_empty() {
            extras.push((MODULE_STATE.to_owned(), Value::dict(others)));
        }
        let ranks = count(file, "dp_world_size")?;
        Ok(Model {
            path: path.into(),
            ranks,
            is_sharded,
            extras,
            keys,
            aliases,
            slices: Vec::new(),
        })
    }

    /// Refuses a model file from another job or step than the first.
    fn compare(&self, first: &Value, other: &Value, folder: &mut Folder) -> Result<()> {
        for key in ["dp_world_size", "mp_world_size", "global_steps"] {
            let number = |file: &Value| file.get(key).and_then(Value::as_int).unwrap_or(0);
            let (ours, theirs, name) = (number(first), number(other), file_name(&self.path));
            if ours != theirs {
                refuse!(Format, "its {key} is {theirs}, but that of {name} is {ours}");
            }
        }
        let items = other.to::<&[(Value, Value)]>()?.iter();
        let items: FxHashMap<_, _> =
            items.filter_map(|(key, it)| Some((key.as_text()?, it))).collect();
        let differs = |(key, ours): &(String, Value)| {
            items.get(key.as_str()).is_some_and(|theirs| !folder.is_same(ours, theirs))
        };
        if self.extras.iter().any(differs) {
            folder
                .note("the ranks saved different client state, and only the first rank's is read");
        }
        Ok(())
    }

    /// The cut between the tensor-parallel ranks.
    pub(super) fn split(&self) -> Result<Split> {
        let slices = self.slices.len();
        if slices == 1 {
            return Ok(Split::whole(1));
        }
        let stored = find(&self.extras, INFO).map(Split::stored).transpose();
        let split = stored.map_err(|error| error.in_file(&self.path))?.flatten();
        let path = crate::display_path(&self.path);
        match split {
            Some(split) if split.slices == slices => Ok(split),
            Some(split) => {
                refuse!(Format, "{path}: its maps are for {} ranks, not {slices}", split.slices)
            }
            None => refuse!(
                Unsupported,
                "{path}: it has {slices} tensor-parallel ranks, but no affine map of their cut, as \
                 in Megatron-DeepSpeed and older AutoTP; read what ds_to_universal makes of it"
            ),
        }
    }

    /// The full tensors, from the same list of entries for each slice.
    pub(super) fn join(&self, split: &Split, slices: Vec<Vec<Entry>>) -> Result<Vec<Entry>> {
        let mut slices = slices.into_iter();
        let mut entries = slices.next().unwrap_or_default();
        let by_name = |list: Vec<Entry>| list.into_iter().map(|it| (it.name.clone(), it)).collect();
        let mut others: Vec<FxHashMap<_, _>> = slices.map(by_name).collect();
        let mut join_all = || {
            for entry in &mut entries {
                let mut parts = vec![(entry.shape.clone(), entry.layout.clone())];
                for (slice, other) in (1..).zip(&mut others) {
                    let other = other.remove(&entry.name).filter(|it| it.dtype == entry.dtype);
                    let Some(Entry { shape, layout, .. }) = other else {
                        refuse!(
                            Format,
                            "mp_rank_{slice:02} has no like of {}",
                            quoted(&entry.name)
                        );
                    };
                    parts.push((shape, layout));
                }
                (entry.shape, entry.layout) = split.join(entry, parts)?;
            }
            match others.iter().flat_map(|other| other.keys()).min() {
                Some(name) => refuse!(Format, "{} is only on other ranks", quoted(name)),
                None => Ok(()),
            }
        };
        join_all().map_err(|error| error.in_file(&self.path))?;
        Ok(entries)
    }

    /// Undoes `round_robin_gradients`, whose order holds for one number of ranks only. Where the
    /// configuration is not stored, adds what the layout shows of it to the extras.
    pub(super) fn restore_order(&mut self, groups: &mut [Group], is_aligned: bool) {
        let gathered = |group: &Group| {
            let mut keys = group.parameters.clone();
            for (key, index) in group.parameters.iter().zip(dealt_order(keys.len(), self.ranks)) {
                keys[index].clone_from(key);
            }
            keys
        };
        let Config { is_stored, mut is_dealt, .. } = Config::of(&self.extras);
        if !is_stored && find(&self.extras, OBSERVED).is_none() {
            let place = |key: &String| self.keys.get(key).map(|(place, _)| *place);
            let is_in_order = |keys: &[String]| keys.is_sorted_by_key(place);
            is_dealt = !groups.iter().all(|group| is_in_order(&group.parameters))
                && groups.iter().all(|group| is_in_order(&gathered(group)));
            let observed = Config::observed(is_dealt, is_aligned);
            self.extras.extend(observed.map(|options| (OBSERVED.to_owned(), options)));
        }
        for group in groups.iter_mut().filter(|_| is_dealt) {
            group.parameters = gathered(group);
        }
    }

    /// The checkpoint of full tensors `entries`, with the aliases and the tensors of the extras.
    pub(super) fn finish(
        mut self,
        format: Format,
        mut folder: Folder,
        mut entries: Vec<Entry>,
        mut groups: Vec<Group>,
    ) -> Result<Checkpoint> {
        self.record_compute_types(&entries);
        let owners: FxHashMap<_, _> = entries.iter().map(|entry| (&entry.name, entry)).collect();
        let alias = |(key, owner): (&String, &String)| Some(owners.get(owner)?.alias(key));
        let aliases: Vec<_> = self.aliases.iter().filter_map(alias).collect();
        entries.extend(aliases);
        let names: FxHashSet<_> = entries.iter().map(|entry| &entry.name).collect();
        let mut lost: Vec<_> = self.keys.keys().filter(|key| !names.contains(key)).collect();
        if !lost.is_empty() {
            lost.sort();
            folder.note(format!("the files have only placeholders for {}", some_of(&lost)));
        }
        entries.sort_by_cached_key(|entry| {
            let field = if let Role::Optimizer(field) = &entry.role { Some(field) } else { None };
            (field.cloned(), self.keys.get(&entry.key).map_or(usize::MAX, |(place, _)| *place))
        });

        for (key, value) in &mut self.extras {
            *value = value.take_tensors(key, &Role::Other, &mut entries)?;
        }
        for (index, group) in groups.iter_mut().enumerate() {
            for (key, value) in &mut group.settings {
                let name = format!("optim.param_groups.{index}.{key}");
                *value = value.take_tensors(&name, &Role::Other, &mut entries)?;
            }
        }
        let mut checkpoint = Checkpoint::new(format, folder.storage, entries);
        (checkpoint.state.groups, checkpoint.state.extras) = (groups, self.extras);
        (checkpoint.ranks, checkpoint.tensor_parallel) = (self.ranks, self.slices.len());
        checkpoint.notes = folder.notes;
        // A tag folder without a pointer beside it may lie anywhere.
        let top = parent(folder.path);
        if [ZERO_LATEST, UNIVERSAL_LATEST].iter().any(|pointer| top.join(pointer).is_file()) {
            checkpoint.companions = companions(top, &mut checkpoint.storage)?;
        }
        Ok(checkpoint)
    }

    /// Adds the optimizer's own values to the extras.
    pub(super) fn add_extras(&mut self, extras: Vec<(String, Value)>, folder: &mut Folder) {
        for (key, value) in extras {
            if find(&self.extras, &key).is_some() {
                folder.note(format!("the client's '{key}' is left out for the optimizer's"));
                self.extras.retain(|(other, _)| *other != key);
            }
            self.extras.push((key, value));
        }
    }

    fn record_compute_types(&mut self, entries: &[Entry]) {
        let weights = entries.iter().filter(|entry| entry.role == Role::Weight);
        let types: Vec<_> =
            weights.filter_map(|it| Some((it, self.keys.get(&it.key)?.1))).collect();
        if types.iter().all(|(master, dtype)| master.dtype == *dtype) {
            return;
        }
        let value = match types.iter().all(|(_, dtype)| *dtype == types[0].1) {
            true => types[0].1.name().into(),
            false => Value::dict(types.iter().map(|(it, dtype)| (it.key.as_str(), dtype.name()))),
        };
        self.extras.retain(|(key, _)| key != COMPUTE_TYPE);
        self.extras.push((COMPUTE_TYPE.to_owned(), value));
    }
}

/// The parameter that each empty tensor of `module` stands for, or `None` if several share it. DeepSpeed
/// gives each parameter a placeholder with a storage of its own, which all of its names have in common.
fn placeholder_owners<'a>(
    module: &[(&'a str, &'a Value)],
    owners: &FxHashSet<&str>,
) -> FxHashMap<&'a TensorView, Option<&'a str>> {
    let mut found = FxHashMap::default();
    for &(key, value) in module.iter().filter(|(key, _)| owners.contains(key)) {
        if let Some(tensor) = value.as_view().filter(|tensor| tensor.elements() == 0) {
            found.entry(tensor).and_modify(|owner| *owner = None).or_insert(Some(key));
        }
    }
    found
}

/// Whether two tensors would be one if they started at one address.
fn is_alike(a: &TensorView, b: &TensorView) -> bool {
    (a.dtype, &a.shape, &a.view.addresses.strides) == (b.dtype, &b.shape, &b.view.addresses.strides)
}

/// A number of ranks. A universal checkpoint has no files that would confirm it.
fn count(file: &Value, key: &str) -> Result<usize> {
    const MOST: usize = AffineMap::MAX_RANKS;
    match file.field(key)? {
        count @ 1..=MOST => Ok(count),
        count => refuse!(Format, "its {key} is {count}, and must be from 1 to {MOST}"),
    }
}
