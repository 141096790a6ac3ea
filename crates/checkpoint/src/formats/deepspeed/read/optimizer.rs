//! The optimizer files: the master weights and the optimizer's state, in flat buffers.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::super::packing::{Buffer, Packing};
use super::super::rank_file::RankFile;
use super::super::{SCALER_KEYS, step_of};
use super::folder::Folder;
use super::model::Model;
use super::slice::Shapes;
use crate::error::{error, refuse};
use crate::formats::listing::file_name;
use crate::io::Storage;
use crate::model::{
    Entry, Format, Group, Layout, Role, StoredType, TensorView, Value, View, elements,
};
use crate::{Error, Result, quoted};

/// The most kinds of state, and the most bytes in the name of one. Each makes a tensor for every
/// parameter, at a few bytes in the file.
const MOST_FIELDS: usize = 64;
const LONGEST_FIELD: usize = 256;

/// What the optimizer files of one slice hold.
pub(super) struct Optimizer {
    pub(super) format: Format,
    /// The master weights, and each one's state.
    pub(super) entries: Vec<Entry>,
    pub(super) groups: Vec<Group>,
    pub(super) extras: Vec<(String, Value)>,
    /// Whether there is padding between parameters.
    pub(super) is_aligned: bool,
    /// Why some of the state cannot be given to the parameters.
    pub(super) obstacle: Option<Error>,
}

impl Optimizer {
    pub(super) fn read(
        folder: &mut Folder,
        model: &Model,
        slice: usize,
        shapes: &[Shapes],
    ) -> Result<Self> {
        let (head, head_path) = folder.load(RankFile::Optimizer { slice, rank: 0 })?;
        let in_head = |error: Error| error.in_file(&head_path);
        let first = Saved::parse(&head, model, shapes, &folder.storage).map_err(in_head)?;
        let mut obstacle = None;
        let flats = (0..shapes.len()).map(|index| {
            Flat::new(&first, index, &shapes[index], model.ranks, &mut obstacle).map_err(in_head)
        });
        let mut flats: Vec<_> = flats.collect::<Result<_>>()?;
        first.add_to(&mut flats).map_err(in_head)?;
        for rank in 1..model.ranks {
            let (file, path) = folder.load(RankFile::Optimizer { slice, rank })?;
            let mut add = || {
                let saved = Saved::parse(&file, model, shapes, &folder.storage)?;
                saved.compare(&first, &head_path, folder)?;
                saved.add_to(&mut flats)
            };
            add().map_err(|error| error.in_file(&path))?;
        }

        let mut entries = Vec::new();
        flats.into_iter().zip(shapes).for_each(|(flat, shapes)| flat.finish(shapes, &mut entries));
        Ok(Optimizer {
            format: first.format,
            entries,
            groups: groups(&first.groups, shapes, &first.steps, folder),
            extras: scaler(first.root),
            is_aligned: first.paddings.iter().flatten().flatten().any(|&padding| padding > 0),
            obstacle: obstacle.map(in_head),
        })
    }
}

/// The loss scaler and what goes with it.
pub(super) fn scaler(optimizer: &Value) -> Vec<(String, Value)> {
    let item = |key: &&str| Some((key.to_string(), optimizer.get(key)?.clone()));
    SCALER_KEYS.iter().filter_map(item).collect()
}

/// One of PyTorch's `param_groups`, whose "parameters" are flat buffers.
pub(super) struct SavedGroup {
    pub(super) settings: Vec<(String, Value)>,
    /// The keys of its buffers in the optimizer's state.
    pub(super) ids: Vec<usize>,
    /// Apex's optimizers count in the group.
    pub(super) step: Option<Value>,
}

impl SavedGroup {
    /// The `param_groups` of `optimizer`, which must have `flats` buffers if that is known.
    pub(super) fn all(optimizer: &Value, flats: Option<usize>) -> Result<Vec<Self>> {
        let parse = |(index, group): (usize, &Value)| {
            let items = group.named_items::<&Value>()?.into_iter().filter(|it| it.0 != "params");
            let settings = items.map(|(key, value)| (key.to_owned(), value.clone())).collect();
            let ids = group.optional("params")?.unwrap_or(vec![index]);
            Ok(SavedGroup { settings, ids, step: group.optional::<&Value>("step")?.cloned() })
        };
        let groups = optimizer.field::<&[Value]>("param_groups")?.iter().enumerate().map(parse);
        let groups: Vec<_> = groups.collect::<Result<_>>()?;
        let listed: usize = groups.iter().map(|group| group.ids.len()).sum();
        if let Some(flats) = flats.filter(|flats| *flats != listed) {
            refuse!(
                Format,
                "its groups have {listed} flat buffers, but the model file has {flats}"
            );
        }
        Ok(groups)
    }
}

/// The groups, from the parameters and the step of each flat buffer.
pub(super) fn groups(
    saved: &[SavedGroup],
    shapes: &[Shapes],
    steps: &[Option<u64>],
    folder: &mut Folder,
) -> Vec<Group> {
    let mut flats = shapes.iter().zip(steps);
    let group = |SavedGroup { settings, ids, .. }: &SavedGroup| {
        let flats: Vec<_> = flats.by_ref().take(ids.len()).collect();
        let keys = flats.iter().flat_map(|(shapes, _)| shapes.iter().map(|(key, _)| key.clone()));
        let mut step = flats.first().and_then(|(_, step)| **step);
        if flats.iter().any(|(_, other)| **other != step) {
            folder.note("the sub-groups of one group are at different steps, which are left out");
            step = None;
        }
        Group { parameters: keys.collect(), settings: settings.clone(), step }
    };
    saved.iter().map(group).collect()
}

/// The state of each buffer in `groups`, from a PyTorch optimizer's `state_dict`.
pub(super) fn states<'a>(
    optimizer: &'a Value,
    groups: &[SavedGroup],
) -> Result<Vec<Option<&'a Value>>> {
    let items = optimizer.field::<&[(Value, Value)]>("state")?.iter();
    let by_id: FxHashMap<_, _> = items.filter_map(|(id, it)| Some((id.as_usize()?, it))).collect();
    Ok(groups.iter().flat_map(|group| &group.ids).map(|id| by_id.get(id).copied()).collect())
}

/// One rank's file, with the differences between stages and releases taken out.
struct Saved<'a> {
    root: &'a Value,
    format: Format,
    groups: Vec<SavedGroup>,
    paddings: Option<Vec<Vec<usize>>>,
    // The rest have an item for each flat buffer.
    masters: Vec<&'a TensorView>,
    states: Vec<FxHashMap<&'a str, &'a Value>>,
    steps: Vec<Option<u64>>,
}

impl<'a> Saved<'a> {
    fn parse(file: &'a Value, model: &Model, shapes: &[Shapes], storage: &Storage) -> Result<Self> {
        let (root, model_name) =
            (file.field::<&Value>("optimizer_state_dict")?, file_name(&model.path));
        if root.get("ds_zero_partition_groups").is_some() {
            refuse!(Unsupported, "an expert-parallel DeepSpeed checkpoint is not read");
        }
        // `BF16_Optimizer` has the layout of stage 1, and does not say so.
        let (format, masters, base) =
            match (root.optional("zero_stage")?.unwrap_or(1_i64), model.is_sharded) {
                (1, false) => {
                    (Format::Zero1, "single_partition_of_fp32_groups", "base_optimizer_state")
                }
                (2, false) => {
                    (Format::Zero2, "single_partition_of_fp32_groups", "base_optimizer_state")
                }
                (3, true) => (Format::Zero3, "fp32_flat_groups", "optimizer_state_dict"),
                (stage, _) => refuse!(Format, "it is of stage {stage}, and {model_name} is not"),
            };
        let counts = root.field::<&Value>("partition_count")?;
        for count in counts.as_sequence().unwrap_or(std::slice::from_ref(counts)) {
            let (count, ranks) = (count.to::<usize>()?, model.ranks);
            if count != ranks {
                refuse!(
                    Format,
                    "it is one of {count} partitions, but {model_name} has {ranks} ranks"
                );
            }
        }
        let (masters, flats) = (root.field::<Vec<&TensorView>>(masters)?, shapes.len());
        let base = root.field::<&Value>(base)?;
        // An elastic checkpoint has only a list of states.
        let (groups, states) = match base.as_sequence() {
            Some(states) => {
                let group = |id| SavedGroup { settings: Vec::new(), ids: vec![id], step: None };
                ((0..flats).map(group).collect(), states.iter().map(Some).collect())
            }
            None => {
                let groups = SavedGroup::all(base, Some(flats))?;
                let states = states(base, &groups)?;
                (groups, states)
            }
        };
        let paddings = root.optional::<Vec<Vec<usize>>>("param_alignment_paddings")?;
        let is_padded_alike =
            |it: &Vec<Vec<_>>| it.iter().map(Vec::len).eq(shapes.iter().map(Vec::len));
        if masters.len() != flats
            || states.len() != flats
            || !paddings.as_ref().is_none_or(is_padded_alike)
        {
            refuse!(Format, "its groups are not those of {model_name}");
        }

        let mut saved = Saved {
            root,
            format,
            groups,
            paddings,
            masters,
            states: Vec::new(),
            steps: Vec::new(),
        };
        let shared_step = root.optional("base_optimizer_state_step")?;
        let owners = saved.groups.iter().flat_map(|group| group.ids.iter().map(move |_| group));
        for (state, group) in states.into_iter().zip(owners) {
            let items = state.map(Value::named_items::<&Value>).transpose()?.into_iter().flatten();
            let mut state: FxHashMap<_, _> = items.filter(|(_, value)| !value.is_none()).collect();
            check_fields(&state)?;
            let step = state.remove("step").or(group.step.as_ref()).or(shared_step);
            saved.steps.push(step.map(|step| step_of(step, storage)).transpose()?);
            saved.states.push(state);
        }
        Ok(saved)
    }

    /// Refuses a file from another job or step than the first rank's.
    fn compare(&self, first: &Saved, path: &Path, folder: &mut Folder) -> Result<()> {
        let name = file_name(path);
        if let Some((ours, theirs)) = self.steps.iter().zip(&first.steps).find(|(a, b)| a != b) {
            let (ours, theirs) = (ours.unwrap_or(0), theirs.unwrap_or(0));
            refuse!(Format, "it was saved at step {ours}, but {name} at step {theirs}");
        }
        let is_like = |(a, b): (&FxHashMap<_, _>, &FxHashMap<_, _>)| {
            a.len() == b.len() && a.keys().all(|field| b.contains_key(field))
        };
        if (self.format, &self.paddings) != (first.format, &first.paddings)
            || !self.groups.iter().map(|it| &it.ids).eq(first.groups.iter().map(|it| &it.ids))
            || !self.states.iter().zip(&first.states).all(is_like)
        {
            refuse!(Format, "its stage, its groups or its optimizer are not those of {name}");
        }
        for (ours, theirs) in self.groups.iter().zip(&first.groups) {
            for ((key, ours), (_, theirs)) in ours.settings.iter().zip(&theirs.settings) {
                if folder.is_same(ours, theirs) {
                    continue;
                }
                if key == "lr" {
                    refuse!(Format, "its learning rate is not that of {name}");
                }
                // Some optimizers keep statistics of a rank's own part among the settings.
                folder.note("the ranks' group settings differ, and only the first rank's are read");
            }
        }
        Ok(())
    }

    fn add_to(&self, flats: &mut [Flat]) -> Result<()> {
        for (index, flat) in flats.iter_mut().enumerate() {
            let about = |name: &str, error: Error| error.about(format!("{name} of buffer {index}"));
            flat.masters.push(self.masters[index]).map_err(|error| about("the weights", error))?;
            for (name, field) in &mut flat.fields {
                let tensor = self.states[index][name.as_str()].to();
                tensor
                    .and_then(|it| field.push(it))
                    .map_err(|error| about(&quoted(name), error))?;
            }
        }
        Ok(())
    }
}

fn check_fields(state: &FxHashMap<&str, &Value>) -> Result<()> {
    let (count, longest) = (state.len(), state.keys().map(|name| name.len()).max().unwrap_or(0));
    if count > MOST_FIELDS {
        refuse!(Unsupported, "it has {count} kinds of state, and the limit is {MOST_FIELDS}");
    } else if longest > LONGEST_FIELD {
        refuse!(
            Unsupported,
            "a state's name has {longest} bytes, and the limit is {LONGEST_FIELD}"
        );
    }
    Ok(())
}

/// A group of stages 1 and 2, or a sub-group of stage 3.
struct Flat {
    masters: Buffer,
    fields: Vec<(String, Field)>,
}

/// One item of the optimizer's state for a flat buffer.
enum Field {
    /// A value for each element.
    Elements(Buffer),
    /// One value for all, which each rank repeats.
    Scalar(StoredType, Vec<View>),
}

impl Field {
    fn push(&mut self, tensor: &TensorView) -> Result<()> {
        match self {
            Field::Elements(buffer) => buffer.push(tensor)?,
            Field::Scalar(dtype, views) if *dtype == tensor.dtype && tensor.shape.is_empty() => {
                views.push(tensor.view.clone());
            }
            Field::Scalar(dtype, _) => {
                refuse!(Format, "it is not one {dtype}, as the first rank's is")
            }
        }
        Ok(())
    }
}

impl Flat {
    fn new(
        first: &Saved,
        index: usize,
        shapes: &Shapes,
        ranks: usize,
        obstacle: &mut Option<Error>,
    ) -> Result<Self> {
        let padding = |place: usize| first.paddings.as_ref().map_or(0, |all| all[index][place]);
        let lengths = shapes.iter().map(|(_, shape)| elements(shape));
        let packing = Arc::new(match first.format {
            Format::Zero3 => Packing::even(lengths, ranks)?,
            _ => {
                let padded =
                    lengths.enumerate().map(|(place, len)| len.saturating_add(padding(place)));
                Packing::joined(padded, ranks)?
            }
        });
        let mut state: Vec<_> = first.states[index].iter().collect();
        state.sort_by_key(|(name, _)| **name);
        let mut fields = Vec::new();
        for (&name, value) in state {
            let field = match value.as_view() {
                Some(it) if it.shape.is_empty() => Field::Scalar(it.dtype, Vec::new()),
                Some(it) if Buffer::fits(&packing, 0, it) => {
                    Field::Elements(Buffer::new(it.dtype, &packing))
                }
                _ => {
                    obstacle.get_or_insert(error!(
                        Unsupported,
                        "the optimizer's {} is neither a tensor with a value for each element nor a \
                         scalar one, and cannot be divided among the parameters",
                        quoted(name)
                    ));
                    continue;
                }
            };
            fields.push((name.to_owned(), field));
        }
        Ok(Flat { masters: Buffer::new(first.masters[index].dtype, &packing), fields })
    }

    fn finish(self, shapes: &Shapes, entries: &mut Vec<Entry>) {
        let cut = |buffer: Buffer| {
            let buffer = Arc::new(buffer);
            shapes.iter().enumerate().map(move |(index, (key, shape))| {
                Entry::new(key.clone(), buffer.dtype, shape, buffer.layout(index, shape))
            })
        };
        entries.extend(cut(self.masters));
        for (name, field) in self.fields {
            let named = |entry| as_state(entry, &name);
            match field {
                Field::Elements(buffer) => entries.extend(cut(buffer).map(named)),
                Field::Scalar(dtype, views) => {
                    let layout = Layout::replicas(&[], views);
                    let entry = |(key, _): &(String, _)| {
                        Entry::new(key.clone(), dtype, &[], layout.clone())
                    };
                    entries.extend(shapes.iter().map(entry).map(named));
                }
            }
        }
    }
}

/// `entry` as the optimizer's `field` for the parameter of its key.
pub(super) fn as_state(entry: Entry, field: &str) -> Entry {
    let name = format!("optim.{field}.{}", entry.key);
    Entry { name, role: Role::Optimizer(field.to_owned()), ..entry }
}
