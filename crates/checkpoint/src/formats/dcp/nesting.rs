//! Between a nested state dictionary and DCP's flat items, as its default planner goes.
//!
//! An item's name is its keys joined by dots. Keys have dots of their own, so each item's path is
//! kept too: text for a dictionary's key, and an integer for a list's index.

use std::collections::HashMap;

use crate::Result;
use crate::error::{refuse, some_of};
use crate::model::Value;

/// The most keys in a path.
const LONGEST_PATH: usize = 64;

/// The most elements of all lists together that have no item, as an empty dictionary has none.
const MOST_GAPS: usize = 1 << 16;

/// The items of `nest`, with their paths. What they do not keep is told in `notes`.
pub(super) fn flatten<'a>(
    nest: &'a Value,
    notes: &mut Vec<String>,
) -> Result<Vec<(Vec<Value>, &'a Value)>> {
    if opened_items(nest).is_none() {
        refuse!(Argument, "DCP holds a dictionary whose keys are text");
    }
    let mut flattener = Flattener::default();
    flattener.descend(nest, false);
    let Flattener { items, empty, numbered, attributes, .. } = flattener;
    for (names, what) in [
        (empty, "left out, since DCP has no empty dictionaries"),
        (numbered, "integer keys became text, as DCP needs, in"),
        (attributes, "left out, since DCP keeps no attributes of a dictionary"),
    ] {
        notes.extend((!names.is_empty()).then(|| format!("{what}: {}", some_of(&names))));
    }
    Ok(items)
}

#[derive(Default)]
struct Flattener<'a> {
    path: Vec<Value>,
    items: Vec<(Vec<Value>, &'a Value)>,
    /// The dictionaries without items. If one were itself an item, `dcp.load` would take the checkpoint
    /// for one of PyTorch 2.3, and look for other keys.
    empty: Vec<String>,
    /// The dictionaries with integers for keys.
    numbered: Vec<String>,
    /// The tensors among the attributes of dictionaries.
    attributes: Vec<String>,
}

impl<'a> Flattener<'a> {
    /// An optimizer's state `is_restored` on reading, and so loses nothing.
    fn descend(&mut self, value: &'a Value, is_restored: bool) {
        let has_room = self.path.len() < LONGEST_PATH;
        match (value, opened_items(value)) {
            (_, Some(pairs)) if has_room => {
                if !is_restored {
                    self.note_losses(value, pairs);
                }
                let has_groups = value.has_groups();
                for (key, part) in pairs {
                    let key = Value::dotted("", std::slice::from_ref(key));
                    let is_state = has_groups && key == "state";
                    self.under(key.into(), part, is_state);
                }
            }
            (Value::List(elements), _) if has_room && is_opened(value) => {
                (0_usize..)
                    .zip(&elements[..])
                    .for_each(|(at, it)| self.under(at.into(), it, false));
            }
            _ => self.items.push((self.path.clone(), value)),
        }
    }

    fn under(&mut self, key: Value, value: &'a Value, is_restored: bool) {
        self.path.push(key);
        self.descend(value, is_restored);
        self.path.pop();
    }

    fn note_losses(&mut self, dictionary: &Value, pairs: &[(Value, Value)]) {
        let state = dictionary.as_object().and_then(|object| object.state.as_ref());
        let tensors = state.into_iter().flat_map(Value::tensor_names);
        self.attributes.extend(tensors.map(|name| name.to_string()));
        let name = || match &self.path[..] {
            [] => "the state dictionary".into(),
            path => Value::dotted("", path),
        };
        if pairs.is_empty() {
            self.empty.push(name());
        } else if pairs.iter().any(|(key, _)| key.as_text().is_none()) {
            self.numbered.push(name());
        }
    }
}

/// The items of a dictionary whose keys can be spelled in a name.
fn opened_items(value: &Value) -> Option<&[(Value, Value)]> {
    let is_key = |(key, _): &(Value, Value)| matches!(key, Value::Text(_) | Value::Int(_));
    value.as_items().filter(|pairs| value.is_dictionary() && pairs.iter().all(is_key))
}

/// A list is one item, unless a tensor or a dictionary is in it.
fn is_opened(value: &Value) -> bool {
    match value {
        Value::List(elements) => elements.iter().any(is_opened),
        _ => value.is_tensor() || value.is_dictionary(),
    }
}

/// Whether `path` is one that the default planner could have given to the item `name`.
pub(super) fn leads_to(path: &[Value], name: &str) -> bool {
    let is_key = |key: &Value| matches!(key, Value::Text(_) | Value::Int(0..));
    matches!(path, [Value::Text(_), ..])
        && path.len() <= LONGEST_PATH
        && path.iter().all(is_key)
        && Value::dotted("", path) == name
}

/// The nest that has these items. Each path has passed [`leads_to`].
pub(super) fn unflatten(items: &[(Vec<Value>, Value)]) -> Result<Value> {
    gather(items.iter().collect(), 0, &mut 0)
}

/// The container of `items`, whose paths agree in their first `depth` keys.
fn gather(items: Vec<&(Vec<Value>, Value)>, depth: usize, gaps: &mut usize) -> Result<Value> {
    let is_list = match items[..] {
        [(path, value)] if path.len() == depth => return Ok(value.clone()),
        [(path, _), ..] => matches!(path.get(depth), Some(Value::Int(_))),
        [] => false,
    };
    let (mut positions, mut groups) = (HashMap::new(), Vec::<(&Value, Vec<_>)>::new());
    for item @ (path, _) in items {
        let Some(key) = path.get(depth).filter(|key| key.as_int().is_some() == is_list) else {
            let name = crate::quoted(&Value::dotted("", path));
            refuse!(Format, "the path to {name} clashes with another");
        };
        let position = *positions.entry((key.as_text(), key.as_int())).or_insert(groups.len());
        if position == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[position].1.push(item);
    }
    let part = |(key, items): (&Value, _)| Ok((key.clone(), gather(items, depth + 1, gaps)?));
    let parts = groups.into_iter().map(part).collect::<Result<Vec<_>>>()?;
    if !is_list {
        let dictionary = Value::dict(parts);
        return Ok(if dictionary.has_groups() { restored(&dictionary) } else { dictionary });
    }
    let len = parts.iter().filter_map(|(index, _)| index.as_usize()).max().unwrap_or(0) + 1;
    *gaps += len - parts.len();
    if *gaps > MOST_GAPS {
        refuse!(Format, "the lists have over {MOST_GAPS} elements that are not stored");
    }
    let mut elements = vec![Value::Dict([].into()); len];
    for (index, part) in parts {
        elements[index.to::<usize>()?] = part;
    }
    Ok(Value::list(elements))
}

/// An optimizer's state dictionary as it was before it was flattened. `load_state_dict` demands a `state`
/// even if it is empty, and silently ignores the state of the parameter 0 under the key `"0"`.
fn restored(optimizer: &Value) -> Value {
    let groups = optimizer.get("param_groups").and_then(Value::as_sequence).unwrap_or_default();
    let ids = groups.iter().filter_map(|group| group.get("params")?.as_sequence()).flatten();
    let ids: HashMap<_, _> = ids.filter_map(|id| Some((id.as_int()?.to_string(), id))).collect();
    let numbered = |(key, state): &(Value, Value)| {
        let id = key.as_text().and_then(|key| ids.get(key).copied());
        (id.unwrap_or(key).clone(), state.clone())
    };
    let mut items = optimizer.as_items().unwrap_or_default().to_vec();
    match items.iter_mut().find(|(key, _)| key.as_text() == Some("state")) {
        Some((_, Value::Dict(states))) => *states = states.iter().map(numbered).collect(),
        Some(_) => {}
        None => items.insert(0, ("state".into(), Value::Dict([].into()))),
    }
    Value::dict(items)
}
