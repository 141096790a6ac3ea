//! The object that `torch.save` and DCP are to hold: the source's own, or one in PyTorch's usual form.

use std::collections::{HashMap, HashSet};

use crate::error::error;
use crate::formats::WriteOptions;
use crate::io::FileWriter;
use crate::model::{Checkpoint, Entry, Group, Placed, Role, State, Value};
use crate::torch::Archive;
use crate::{Result, quoted};

/// Whose habits a training state follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::formats) enum Convention {
    /// `Optimizer.state_dict()`, which numbers the parameters.
    Torch,
    /// `get_state_dict()`, which names them.
    Dcp,
}

/// What a [`Value::Tensor`] stands for.
#[derive(Clone, Copy)]
pub(in crate::formats) enum Tensor<'a> {
    Entry(&'a Entry),
    /// A count that the source keeps for a whole group, and PyTorch in a tensor for each parameter.
    Step(u64),
}

/// A nest, and its tensors.
pub(in crate::formats) struct Contents<'a> {
    pub(in crate::formats) nest: Value,
    tensors: HashMap<String, Tensor<'a>>,
}

impl<'a> Contents<'a> {
    pub(in crate::formats) fn of(
        source: &'a Checkpoint,
        convention: Convention,
        notes: &mut Vec<String>,
    ) -> Self {
        let tensors = source.entries.iter().map(|entry| (entry.name.clone(), Tensor::Entry(entry)));
        let mut contents = Contents { nest: Value::None, tensors: tensors.collect() };
        let is_usable = |nest: &&Value| {
            let names: HashSet<_> = nest.tensor_names().into_iter().collect();
            source.entries.iter().all(|entry| names.contains(&*entry.name))
                && (convention == Convention::Torch || nest.is_dictionary())
        };
        contents.nest = match source.state.nest.as_ref().filter(is_usable) {
            Some(nest) => nest.clone(),
            None => contents.usual_form(source, convention, notes),
        };
        contents
    }

    pub(in crate::formats) fn tensor(&self, name: &str) -> Result<Tensor<'a>> {
        let absent = || error!(Format, "the state refers to {}, which is no tensor", quoted(name));
        self.tensors.get(name).copied().ok_or_else(absent)
    }

    fn usual_form(
        &mut self,
        source: &Checkpoint,
        convention: Convention,
        notes: &mut Vec<String>,
    ) -> Value {
        let (entries, module) = (&source.entries, source.state.module_state());
        let is_beside = |(key, _): &&(String, Value)| module.is_none_or(|(it, _)| it != key);
        let extras: Vec<_> = source.state.extras.iter().filter(is_beside).collect();
        let dictionary = |weights: Vec<(&String, &Entry)>| {
            let weights = weights
                .into_iter()
                .map(|(key, entry)| (Value::from(&**key), Value::tensor(&entry.name)));
            let others = module.and_then(|(_, items)| items.as_items()).unwrap_or_default();
            Value::dict(weights.chain(others.iter().cloned()))
        };
        let model = entries.iter().filter(|entry| entry.is_in_model());
        let mut left_out = |keys: Vec<&String>, reason| {
            let keys: Vec<_> = keys.into_iter().map(|key| quoted(key)).collect();
            notes.extend((!keys.is_empty()).then(|| format!("{reason}: {}", keys.join(", "))));
        };
        // Weights alone are written so that `load_state_dict` takes the file as it is.
        if model.clone().count() == entries.len()
            && source.state.groups.is_empty()
            && (convention == Convention::Torch || extras.is_empty())
        {
            let keys = extras.iter().map(|(key, _)| key).collect();
            left_out(keys, "left out, since a state dictionary holds only tensors");
            return dictionary(model.map(|entry| (&entry.name, entry)).collect());
        }

        // A tree is loaded by the paths of its leaves, so its tensors keep their names.
        if extras.iter().any(|(key, _)| key == State::TREE_CONSTANTS) {
            let tensors = entries.iter().map(|entry| (&*entry.name, Value::tensor(&entry.name)));
            return Value::dict(
                tensors.chain(extras.iter().map(|(key, value)| (&**key, value.clone()))),
            );
        }

        let weights = dictionary(model.map(|entry| (&entry.key, entry)).collect());
        let mut items = vec![("model", weights)];
        let name = if convention == Convention::Torch { "optimizer" } else { "optim" };
        items.extend(self.optimizer(source, convention).map(|optimizer| (name, optimizer)));
        let (foreign, extras): (Vec<_>, Vec<_>) = extras.into_iter().partition(|(_, value)| {
            value.class().is_some_and(|class| class.module.starts_with("deepspeed."))
        });
        let keys = foreign.into_iter().map(|(key, _)| key).collect();
        left_out(keys, "left out, since only DeepSpeed could load it");
        let (clashing, extras): (Vec<_>, Vec<_>) =
            extras.into_iter().partition(|(key, _)| items.iter().any(|(taken, _)| taken == key));
        let keys = clashing.into_iter().map(|(key, _)| key).collect();
        left_out(keys, "left out, since the model or the optimizer has the same key");
        items.extend(extras.into_iter().map(|(key, value)| (&**key, value.clone())));
        let named: HashSet<_> = items.iter().flat_map(|(_, value)| value.tensor_names()).collect();
        let others = entries.iter().filter(|entry| !named.contains(&*entry.name));
        items.extend(others.map(|entry| (&*entry.name, Value::tensor(&entry.name))));
        Value::dict(items)
    }

    /// The optimizer's state dictionary, if the source has its groups or any of its tensors.
    fn optimizer(&mut self, source: &Checkpoint, convention: Convention) -> Option<Value> {
        let grouped = source.state.groups.iter().flat_map(|group| &group.parameters);
        let mut keys: HashSet<_> = grouped.collect();
        let (mut fields, mut ungrouped) = (HashMap::<_, Vec<_>>::new(), Group::default());
        let mut weights = HashSet::new();
        for Entry { name, key, role, .. } in &source.entries {
            if let Role::Optimizer(field) = role {
                fields.entry(key).or_default().push((&**field, Value::tensor(name)));
                ungrouped.parameters.extend(keys.insert(key).then(|| key.clone()));
            } else {
                weights.insert(key);
            }
        }
        if fields.is_empty() && source.state.groups.is_empty() {
            return None;
        }
        let ungrouped = Some(&ungrouped).filter(|group| !group.parameters.is_empty());
        let (mut state, mut groups, mut count) = (Vec::new(), Vec::new(), 0_usize);
        for Group { parameters, settings, step } in source.state.groups.iter().chain(ungrouped) {
            let names = parameters.iter().map(|key| Value::from(&**key));
            let ids: Vec<_> = match convention {
                Convention::Torch => (count..count + parameters.len()).map(Value::from).collect(),
                Convention::Dcp => names.clone().collect(),
            };
            count += parameters.len();
            let step = step.map(|step| self.step(step));
            for (key, id) in parameters.iter().zip(&ids) {
                let Some(mut fields) = fields.remove(key) else { continue };
                let has_step = fields.iter().any(|(field, _)| *field == "step");
                fields.splice(..0, step.clone().filter(|_| !has_step).map(|step| ("step", step)));
                state.push((id.clone(), Value::dict(fields)));
            }
            let is_named = parameters.iter().all(|key| weights.contains(key));
            let names = (convention == Convention::Torch && is_named)
                .then(|| ("param_names", Value::list(names)));
            // DeepSpeed keeps the names that its optimizer was given, also those of frozen parameters.
            let is_stale = |key: &str| key == "param_names" && names.is_some();
            let settings = settings.iter().filter(|(key, _)| !is_stale(key));
            let settings: Vec<_> = settings.map(|(key, value)| (&**key, value.clone())).collect();
            groups.push(Value::dict(
                settings.into_iter().chain([("params", Value::list(ids))]).chain(names),
            ));
        }
        Some(Value::dict([("state", Value::dict(state)), ("param_groups", Value::list(groups))]))
    }

    fn step(&mut self, step: u64) -> Value {
        let mut name = format!("step {step}");
        while matches!(self.tensors.get(&name), Some(Tensor::Entry(_))) {
            name.push('~');
        }
        self.tensors.insert(name.clone(), Tensor::Step(step));
        Value::tensor(&name)
    }
}

/// Saves parts of a nest in archives, and gathers the places of their tensors for the copier.
pub(in crate::formats) struct Storages<'a> {
    pub(in crate::formats) contents: &'a Contents<'a>,
    pub(in crate::formats) options: &'a WriteOptions,
    pub(in crate::formats) placed: Vec<Placed<'a>>,
}

impl Storages<'_> {
    /// Tied tensors share a storage. Steps never do, since each parameter adds to its own.
    pub(in crate::formats) fn save<'f>(
        &mut self,
        value: &Value,
        mut archive: Archive<'f>,
    ) -> Result<FileWriter<'f>> {
        let mut saved = HashMap::<_, Value>::new();
        let root = value.map_tensors(&mut |_, tensor| {
            let Some(name) = tensor.as_tensor() else { return Ok(Some(tensor.clone())) };
            match self.contents.tensor(name)? {
                Tensor::Entry(entry) => {
                    let dtype = self.options.dtype_of(entry);
                    let owner = (entry.tied_to.as_ref().unwrap_or(&entry.name), dtype);
                    if let Some(view) = saved.get(&owner) {
                        return Ok(Some(view.clone()));
                    }
                    let view = archive.place(entry, dtype, &mut self.placed)?;
                    Ok(Some(saved.entry(owner).or_insert(view).clone()))
                }
                Tensor::Step(step) => archive.step(step).map(Some),
            }
        })?;
        archive.finish(&root.into())
    }
}
