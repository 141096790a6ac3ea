//! Finds the model and the optimizers in a saved training state, by the forms that are usual.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::copy::read_count;
use crate::io::Storage;
use crate::model::{Checkpoint, Entry, Group, Layout, MODEL_KEYS, Role, Value};

/// The most containers around a model, as in `app.model`.
const DEEPEST_WRAPPING: usize = 3;

/// Makes `nest`, whose tensors are the entries of `checkpoint`, its state. Gives each entry its role
/// and its key.
pub(in crate::formats) fn adopt(checkpoint: &mut Checkpoint, nest: Value) -> Result<()> {
    let Checkpoint { entries, storage, state, notes, .. } = checkpoint;
    let positions = entries.iter().enumerate().map(|(index, entry)| (entry.name.clone(), index));
    let mut roles = Roles { positions: positions.collect(), entries, storage };

    if let Some(model) = find_model(&nest, 0) {
        roles.entries.iter_mut().for_each(|entry| entry.role = Role::Other);
        roles.assign(model, |path| Some((Role::Weight, Value::dotted("", path))))?;
    }
    let optimizers = nest.optimizers();
    for (index, optimizer) in optimizers.iter().enumerate() {
        // Each optimizer numbers its own parameters from zero.
        let prefix = if optimizers.len() > 1 { format!("optimizer{index}") } else { String::new() };
        state.groups.extend(roles.optimizer(optimizer, &prefix)?);
    }

    let items = nest.as_items().filter(|_| nest.is_dictionary() && !nest.is_optimizer());
    let items = items.unwrap_or_default().iter().map(|(key, value)| (key.clone(), value));
    let elements = (0_usize..).map(Value::from).zip(nest.as_sequence().unwrap_or_default());
    for (key, value) in items.chain(elements) {
        let is_other = |leaf: &&Value| roles.entry(leaf).is_some_and(|it| it.role == Role::Other);
        let is_in_groups = match value.as_sequence() {
            Some(list @ [_, ..]) => list.iter().all(Value::has_groups),
            _ => value.has_groups(),
        };
        let rest = value.map_tensors(&mut |_, leaf| Ok(Some(leaf).filter(is_other).cloned()))?;
        let name = || Value::dotted("", std::slice::from_ref(&key));
        state.extras.extend(rest.filter(|_| !is_in_groups).map(|rest| (name(), rest)));
    }
    if roles.entries.iter().any(|entry| entry.name.split('.').any(|part| part == "_parameters")) {
        notes.push(
            "this is a pickled module, not its state_dict(): names follow its attributes, \
             and its parameters are read as plain tensors"
                .into(),
        );
    }
    state.nest = Some(nest);
    Ok(())
}

fn find_model(nest: &Value, depth: usize) -> Option<&Value> {
    let is_model = |model: &&Value| model.as_items().is_some() && !model.tensor_names().is_empty();
    if let Some(model) = MODEL_KEYS.iter().find_map(|key| nest.get(key).filter(is_model)) {
        return Some(model);
    }
    // A model further in is the only one if no tensor lies outside the container around it.
    let items = nest.as_items().filter(|_| depth < DEEPEST_WRAPPING)?;
    let mut holders = items.iter().filter(|(_, value)| !value.tensor_names().is_empty());
    match (holders.next(), holders.next()) {
        (Some((_, wrapper)), None) => find_model(wrapper, depth + 1),
        _ => None,
    }
}

struct Roles<'a> {
    entries: &'a mut [Entry],
    positions: HashMap<String, usize>,
    storage: &'a Storage,
}

impl Roles<'_> {
    fn position(&self, tensor: &Value) -> Option<usize> {
        self.positions.get(tensor.as_tensor()?).copied()
    }

    fn entry(&self, tensor: &Value) -> Option<&Entry> {
        self.position(tensor).map(|position| &self.entries[position])
    }

    /// Gives each tensor in `part` the role and the key for its path there.
    fn assign(
        &mut self,
        part: &Value,
        describe: impl Fn(&[Value]) -> Option<(Role, String)>,
    ) -> Result<()> {
        let mut visit = |path: &[Value], tensor: &Value| {
            if let Some((position, described)) = self.position(tensor).zip(describe(path)) {
                (self.entries[position].role, self.entries[position].key) = described;
            }
            Ok(Some(tensor.clone()))
        };
        part.map_tensors(&mut visit).map(drop)
    }

    /// Describes the tensors of an optimizer's `state_dict()`, and gives its groups.
    fn optimizer(&mut self, optimizer: &Value, prefix: &str) -> Result<Vec<Group>> {
        self.assign(optimizer, |path| {
            let name = Value::dotted("", path);
            Some(match name.strip_prefix("state.").and_then(|rest| rest.rsplit_once('.')) {
                Some((key, field)) => (Role::Optimizer(field.into()), key.into()),
                None => (Role::Other, name),
            })
        })?;
        let id_of = |id: &Value| Value::dotted("", std::slice::from_ref(id));
        let states = optimizer.get("state").and_then(Value::as_items).unwrap_or_default();
        let mut states: HashMap<_, _> =
            states.iter().map(|(id, state)| (id_of(id), state)).collect();
        let mut groups = Vec::new();
        for saved in optimizer.get("param_groups").and_then(Value::as_sequence).unwrap_or_default()
        {
            let sequence = |key| saved.get(key).and_then(Value::as_sequence).unwrap_or_default();
            let (ids, names) = (sequence("params"), sequence("param_names"));
            let (mut group, mut steps) = (Group::default(), HashSet::new());
            for (index, id) in ids.iter().enumerate() {
                // Nothing else tells which parameter a number stands for. The order of the model's
                // tensors does not, since groups are made in any order and leave some out.
                let name = names.get(index).filter(|_| names.len() == ids.len());
                let key = match id.as_text().or(name.and_then(Value::as_text)) {
                    Some(name) => name.into(),
                    None => Value::dotted(prefix, std::slice::from_ref(id)),
                };
                if let Some(state) = states.remove(&id_of(id)) {
                    let role = |path: &[Value]| Role::Optimizer(Value::dotted("", path));
                    self.assign(state, |path| Some((role(path), key.clone())))?;
                    steps.insert(state.get("step").map_or(Ok(None), |step| self.step(step))?);
                }
                group.parameters.push(key);
            }
            group.step = steps.iter().next().copied().flatten().filter(|_| steps.len() == 1);
            let items = saved.as_items().unwrap_or_default().iter();
            group.settings = (items.map(|(key, value)| (id_of(key), value.clone())))
                .filter(|(key, _)| key != "params" && key != "param_names")
                .collect();
            groups.push(group);
        }
        Ok(groups)
    }

    /// The count in a number, or in a tensor of one element.
    fn step(&self, step: &Value) -> Result<Option<u64>> {
        let Some(entry) = self.entry(step).filter(|entry| entry.elements() == 1) else {
            return Ok(step.as_count());
        };
        // One replica is enough here. Copying compares the others.
        let view = entry.layout.stored()?.views.into_iter().flatten().next();
        let layout = view.map_or(entry.layout.clone(), |view| Layout::whole(&entry.shape, view));
        read_count(self.storage, &Entry { layout, ..entry.clone() })
    }
}
