//! A checkpoint of any format, as the training job that DeepSpeed is to resume.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::config::Config;
use super::super::{COMPUTE_TYPE, LAYOUT_KEYS, SCALER_KEYS, find, tensor_step};
use crate::copy::read_whole;
use crate::error::{error, refuse, some_of};
use crate::formats::WriteOptions;
use crate::model::{Checkpoint, Entry, Group, Role, StoredType, Value};
use crate::{Error, Result, quoted};

/// The release whose files we write. The loader wants to be told one.
const RELEASE: &str = "0.20.3";

/// All that DeepSpeed's files hold, whatever the stage and the ranks.
pub(super) struct Job<'a> {
    pub(super) options: &'a WriteOptions,
    pub(super) config: Config,
    pub(super) groups: Vec<TrainedGroup<'a>>,
    /// The model's state dictionary, in order.
    pub(super) module: Vec<(&'a Entry, Member<'a>)>,
    /// The job's own keys of the model file.
    pub(super) extras: Vec<(String, Value)>,
    /// The items of the model's state dictionary that are not tensors.
    pub(super) module_state: Option<&'a Value>,
    /// The loss scaler and what goes with it, as far as the source has them.
    pub(super) scaler: Vec<(String, Value)>,
    pub(super) by_name: FxHashMap<&'a str, &'a Entry>,
    /// The name of the checkpoint's folder.
    pub(super) tag: String,
}

/// What a tensor of the model is to DeepSpeed.
#[derive(Clone, Copy)]
pub(super) enum Member<'a> {
    /// A trained parameter, and the type that the job computes with it in.
    Trained(StoredType),
    Frozen,
    Buffer,
    /// Another name of this tensor.
    Alias(&'a Entry),
}

/// One of the optimizer's groups.
pub(super) struct TrainedGroup<'a> {
    pub(super) settings: &'a [(String, Value)],
    pub(super) step: Option<u64>,
    pub(super) parameters: Vec<Parameter<'a>>,
    /// The names of the state that has a value for each element.
    pub(super) fields: Vec<&'a str>,
    /// The state that has one value for the whole group.
    pub(super) scalars: Vec<(&'a str, &'a Entry)>,
}

/// A trained parameter.
pub(super) struct Parameter<'a> {
    pub(super) weight: &'a Entry,
    pub(super) compute: StoredType,
    /// Its state, for each of the group's fields.
    pub(super) state: Vec<&'a Entry>,
}

/// The entries of a checkpoint, by key.
struct Index<'a> {
    weights: FxHashMap<&'a str, &'a Entry>,
    state: FxHashMap<&'a str, Vec<(&'a str, &'a Entry)>>,
    compute: FxHashMap<&'a str, StoredType>,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        source: &'a Checkpoint,
        options: &'a WriteOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        if let Some(obstacle) = &source.optimizer_obstacle {
            return Err(obstacle.clone());
        }
        let index = Index::new(source, options);
        let mut groups = Vec::new();
        for (number, group) in source.state.groups.iter().enumerate() {
            if group.parameters.is_empty() {
                notes.push(format!(
                    "group {number} has no parameters, and DeepSpeed has no such groups"
                ));
                continue;
            }
            let group = TrainedGroup::new(group, &index, source);
            groups.push(
                group.map_err(|error| error.about(format!("the optimizer's group {number}")))?,
            );
        }
        if groups.is_empty() {
            refuse!(
                Argument,
                "DeepSpeed's files are laid out by the optimizer's groups, and the source has none: \
                 convert a checkpoint that has its optimizer's state"
            );
        }
        let extras = &source.state.extras;
        let is_scaler = |(key, _): &&(String, Value)| SCALER_KEYS.contains(&key.as_str());
        let mut job = Job {
            options,
            config: Config::of(extras),
            groups,
            module: Vec::new(),
            extras: Vec::new(),
            module_state: source.state.module_state().map(|(_, items)| items),
            scaler: extras.iter().filter(is_scaler).cloned().collect(),
            by_name: source.entries.iter().map(|entry| (entry.name.as_str(), entry)).collect(),
            tag: String::new(),
        };
        job.classify(source, notes)?;
        job.take_extras(extras, notes);
        job.note_unplaced(source, notes);
        Ok(job)
    }

    /// Whether the names of the optimizer files start with `bf16_`.
    pub(super) fn is_bf16(&self) -> bool {
        self.parameters().any(|parameter| parameter.compute == StoredType::BF16)
    }

    /// The release that the files say wrote them.
    pub(super) fn release(&self) -> Value {
        find(&self.extras, "ds_version").cloned().unwrap_or(RELEASE.into())
    }

    fn parameters(&self) -> impl Iterator<Item = &Parameter<'a>> {
        self.groups.iter().flat_map(|group| &group.parameters)
    }

    fn classify(&mut self, source: &'a Checkpoint, notes: &mut Vec<String>) -> Result<()> {
        let mut trained = FxHashMap::default();
        for Parameter { weight, compute, .. } in self.parameters() {
            if trained.insert(weight.name.as_str(), *compute).is_some() {
                refuse!(Format, "the optimizer's groups have {} twice", quoted(&weight.key));
            }
        }
        let (mut module, mut frozen, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
        for entry in source.entries.iter().filter(|entry| entry.is_in_model()) {
            let owner = entry.tied_to.as_deref().and_then(|owner| self.by_name.get(owner));
            let last = entry.key.rsplit('.').next().unwrap_or_default();
            let member = match (trained.get(entry.name.as_str()), owner, &entry.role) {
                (Some(&compute), ..) => Member::Trained(compute),
                (_, _, Role::Buffer) => Member::Buffer,
                (_, Some(owner), _) if owner.is_in_model() => Member::Alias(owner),
                (_, _, Role::Frozen) => Member::Frozen,
                // Stage 3 cuts one kind and repeats the other, and most formats do not tell them
                // apart. DeepSpeed refuses to load a tensor that is taken for the wrong kind.
                _ if last.contains("weight") || last.contains("bias") => {
                    frozen.push(&entry.key);
                    Member::Frozen
                }
                _ => {
                    buffers.push(&entry.key);
                    Member::Buffer
                }
            };
            module.push((entry, member));
        }
        for (keys, kind) in [(frozen, "frozen parameters"), (buffers, "buffers")] {
            if !keys.is_empty() {
                let keys = some_of(&keys);
                notes.push(format!("in no group, and by their names written as {kind}: {keys}"));
            }
        }
        self.module = module;
        Ok(())
    }

    fn take_extras(&mut self, extras: &[(String, Value)], notes: &mut Vec<String>) {
        for (key, value) in extras {
            let name = key.as_str();
            if LAYOUT_KEYS.contains(&name) {
                notes.push(format!(
                    "the client state {} is left out: the key is DeepSpeed's",
                    quoted(key)
                ));
            } else if !SCALER_KEYS.contains(&name)
                && name != COMPUTE_TYPE
                && !self.module_state.is_some_and(|state| std::ptr::eq(state, value))
            {
                self.extras.push((key.clone(), value.clone()));
            }
        }
        let step = self.groups.iter().filter_map(|group| group.step).max().unwrap_or(0);
        let required = [
            ("global_steps", step.into(), Some(format!("it is written as the optimizer's {step}"))),
            ("skipped_steps", 0.into(), Some("it is written as 0".into())),
            ("ds_version", RELEASE.into(), None),
            ("lr_scheduler", Value::None, None),
            ("optimizer", Value::None, None),
        ];
        for (key, value, note) in required {
            if find(&self.extras, key).is_none() {
                self.extras.push((key.to_owned(), value));
                notes.extend(note.map(|note| format!("the source has no {key}: {note}")));
            }
        }
        let steps = find(&self.extras, "global_steps").and_then(Value::as_usize);
        self.tag = format!("global_step{}", steps.map_or(step, |steps| steps as u64));
    }

    fn note_unplaced(&self, source: &Checkpoint, notes: &mut Vec<String>) {
        let settings = self.groups.iter().flat_map(|group| group.settings);
        let values = self.extras.iter().chain(&self.scaler).chain(settings).map(|(_, value)| value);
        let named: FxHashSet<_> =
            values.chain(self.module_state).flat_map(Value::tensor_names).collect();
        let trained: FxHashSet<_> = self.parameters().map(|it| &it.weight.key).collect();
        let is_placed = |entry: &&Entry| match entry.role {
            Role::Optimizer(_) => trained.contains(&entry.key),
            _ => entry.is_in_model() || named.contains(entry.name.as_str()),
        };
        let lost: Vec<_> =
            source.entries.iter().filter(|it| !is_placed(it)).map(|it| &it.name).collect();
        if !lost.is_empty() {
            notes.push(format!("DeepSpeed's files have no place for {}", some_of(&lost)));
        }
    }
}

fn no_weight(key: &str) -> Error {
    // With several optimizers, a number is spelled `optimizer1.0`.
    let number = key.strip_prefix("optimizer").unwrap_or(key);
    if !number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return error!(Argument, "the source has no weight for its parameter {}", quoted(key));
    }
    error!(
        Argument,
        "its parameters have only numbers, such as {}, and ZeRO needs to know which weight each is: \
         save an optimizer that was given named_parameters(), or what get_state_dict() returns",
        quoted(key)
    )
}

impl<'a> Index<'a> {
    fn new(source: &'a Checkpoint, options: &WriteOptions) -> Self {
        let (weights, state, compute) = Default::default();
        let mut index = Index { weights, state, compute };
        let recorded = find(&source.state.extras, COMPUTE_TYPE);
        let each = recorded.and_then(|types| types.named_items::<&str>().ok());
        let each: FxHashMap<_, _> = each.into_iter().flatten().collect();
        for entry in &source.entries {
            let key = entry.key.as_str();
            if let Role::Optimizer(field) = &entry.role {
                index.state.entry(key).or_default().push((field, entry));
            } else if entry.is_in_model() {
                let name = each.get(key).copied().or(recorded.and_then(Value::as_text));
                let recorded = name.and_then(StoredType::from_name).filter(|it| it.is_float());
                let compute = options.dtype.or(recorded).filter(|_| entry.dtype.is_float());
                index.compute.insert(key, compute.unwrap_or(entry.dtype));
                index.weights.insert(key, entry);
            }
        }
        index.state.values_mut().for_each(|state| state.sort_by_key(|(field, _)| *field));
        index
    }
}

impl<'a> TrainedGroup<'a> {
    fn new(group: &'a Group, index: &Index<'a>, source: &Checkpoint) -> Result<Self> {
        if find(&group.settings, "lr").is_none() {
            refuse!(
                Argument,
                "the source has no learning rate for it, and DeepSpeed loads settings"
            );
        }
        let state_of = |key: &String| index.state.get(key.as_str()).map_or(&[][..], Vec::as_slice);
        let (first_key, mut parameters) = (&group.parameters[0], Vec::new());
        let first = state_of(first_key);
        for key in &group.parameters {
            let Some(&weight) = index.weights.get(key.as_str()) else {
                return Err(no_weight(key));
            };
            if !state_of(key).iter().map(|it| it.0).eq(first.iter().map(|it| it.0)) {
                let (key, first) = (quoted(key), quoted(first_key));
                refuse!(
                    Argument,
                    "{key} and {first} do not have the same kinds of state, as ZeRO needs"
                );
            }
            parameters.push(Parameter {
                weight,
                compute: index.compute[key.as_str()],
                state: Vec::new(),
            });
        }

        let (fields, scalars) = Default::default();
        let mut trained = TrainedGroup {
            settings: &group.settings,
            step: group.step,
            parameters,
            fields,
            scalars,
        };
        for (place, &(field, _)) in first.iter().enumerate() {
            let entries: Vec<_> =
                group.parameters.iter().map(|key| state_of(key)[place].1).collect();
            trained.add_state(field, &entries, source)?;
        }
        match (trained.step, trained.fields.contains(&"exp_avg_sq")) {
            (None, true) => refuse!(Argument, "the source has its moments, but not its step"),
            (Some(step @ 1..), _) if trained.fields.is_empty() => {
                refuse!(Argument, "it is at step {step}, but the source has no state for it")
            }
            _ => Ok(trained),
        }
    }

    /// Adds `field`, of which `entries` has each parameter's.
    fn add_state(
        &mut self,
        field: &'a str,
        entries: &[&'a Entry],
        source: &Checkpoint,
    ) -> Result<()> {
        let shapes_match =
            entries.iter().zip(&self.parameters).all(|(a, b)| a.shape == b.weight.shape);
        if field != "step" && shapes_match {
            self.fields.push(field);
            self.parameters.iter_mut().zip(entries).for_each(|(it, entry)| it.state.push(entry));
            return Ok(());
        }
        if entries.iter().any(|entry| entry.elements() != 1) {
            refuse!(
                Argument,
                "its {} has not a value for each element, as ZeRO needs",
                quoted(field)
            );
        }
        let first = read_whole(&source.storage, entries[0])?;
        for entry in &entries[1..] {
            if read_whole(&source.storage, entry)? != first {
                let (one, other) = (quoted(&entries[0].name), quoted(&entry.name));
                refuse!(Argument, "{one} and {other} differ, and ZeRO keeps one for a group");
            }
        }
        if field == "step" {
            self.step = Some(tensor_step(entries[0], &source.storage)?);
        } else {
            self.scalars.push((field, entries[0]));
        }
        Ok(())
    }
}
