//! Finding and replacing the tensors in a nest of values.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use super::{Entry, Object, Role, TensorView, Value};
use crate::Result;
use crate::error::refuse;

/// The most times that tensors may appear in one nest after their first. Containers that are shared
/// multiply them at no cost to the file.
const MOST_REPEATS: usize = 1 << 16;

/// The most bytes in the names of one nest's tensors together.
const MOST_NAME_BYTES: usize = 64 << 20;

impl Value {
    /// Replaces each [tensor](Value::is_tensor) with what `replace` gives for it and for
    /// the keys that lead to it. Parts without a change stay shared.
    ///
    /// `None` drops a tensor, and each container that this empties. In a sequence, `None` takes the
    /// place of what is dropped, so that its neighbours keep their names.
    ///
    /// # Errors
    /// Those of `replace`.
    pub fn map_tensors(
        &self,
        replace: &mut impl FnMut(&[Value], &Value) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        Ok(match (Walk { path: Vec::new(), replace }).value(self)? {
            Change::Kept => Some(self.clone()),
            Change::Replaced(value) => Some(value),
            Change::Dropped => None,
        })
    }

    /// Adds each [`Value::View`] to `entries`, named by `prefix` and the keys that lead to it, and
    /// gives the nest with a [`Value::Tensor`] in its place. Identical views are tied to the first.
    /// Where two paths spell one name, the later ones end in `~2`, `~3` and so on.
    ///
    /// # Errors
    /// If the nest repeats its tensors, or their names are long, beyond the limits, or it has a `DTensor`.
    pub fn take_tensors(
        &self,
        prefix: &str,
        role: &Role,
        entries: &mut Vec<Entry>,
    ) -> Result<Value> {
        let (mut seen, mut repeats) = (HashSet::new(), 0);
        let (mut names, mut name_bytes) = (HashMap::<String, usize>::new(), 0);
        let mut owners = HashMap::<Arc<TensorView>, usize>::new();
        let nest = self.map_tensors(&mut |path, tensor| {
            let mut name = Value::dotted(prefix, path);
            let view = match tensor {
                Value::View(view) => view,
                Value::Tensor(_) => return Ok(Some(tensor.clone())),
                _ => refuse!(
                    Unsupported,
                    "{} is one rank's part of a DTensor; those are read from a folder of files \
                     named as model_world_size_W_rank_R.pt",
                    crate::quoted(&name)
                ),
            };
            while let Some(count) = names.get_mut(&name) {
                *count += 1;
                name = format!("{name}~{count}");
            }
            names.insert(name.clone(), 1);
            name_bytes += name.len();
            repeats += usize::from(!seen.insert(Arc::as_ptr(view)));
            if repeats > MOST_REPEATS {
                refuse!(Format, "shared containers repeat tensors over {MOST_REPEATS} times");
            } else if name_bytes > MOST_NAME_BYTES {
                refuse!(Format, "the tensors' names have over {MOST_NAME_BYTES} bytes together");
            }
            let owner = *owners.entry(Arc::clone(view)).or_insert(entries.len());
            let owner = entries.get(owner).filter(|_| view.elements() > 0);
            let tied_to = owner.map(|owner| owner.name.clone());
            let tensor = Value::tensor(&name);
            entries.push(Entry { role: role.clone(), tied_to, ..view.entry(name) });
            Ok(Some(tensor))
        })?;
        Ok(nest.into())
    }

    /// Gives the nest with a [`Value::View`] in the place of each [`Value::Tensor`].
    ///
    /// # Errors
    /// Those of `view_of`, which is given the entry's name.
    pub fn put_tensors(
        &self,
        mut view_of: impl FnMut(&str) -> Result<TensorView>,
    ) -> Result<Value> {
        let nest = self.map_tensors(&mut |_, tensor| match tensor {
            Value::Tensor(name) => Ok(Some(view_of(name)?.into())),
            view => Ok(Some(view.clone())),
        })?;
        Ok(nest.into())
    }

    /// The name in each [`Value::Tensor`], in order.
    pub fn tensor_names(&self) -> Vec<Arc<str>> {
        let mut names = Vec::new();
        let _never_fails = self.map_tensors(&mut |_, tensor| {
            if let Value::Tensor(name) = tensor {
                names.push(Arc::clone(name));
            }
            Ok(Some(tensor.clone()))
        });
        names
    }

    /// `prefix` and a path from [`Value::map_tensors`], joined by dots. A tensor that was saved by
    /// itself is called `tensor`.
    pub fn dotted(prefix: &str, path: &[Value]) -> String {
        let mut name =
            String::from(if prefix.is_empty() && path.is_empty() { "tensor" } else { prefix });
        for (depth, key) in path.iter().enumerate() {
            let dot = if depth > 0 || !prefix.is_empty() { "." } else { "" };
            let _never_fails = match key {
                Value::Int(index) => write!(name, "{dot}{index}"),
                key => write!(name, "{dot}{}", key.as_text().unwrap_or_default()),
            };
        }
        name
    }
}

enum Change<T> {
    Kept,
    Replaced(T),
    Dropped,
}

impl<T> Change<T> {
    fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Change::Kept => Change::Kept,
            Change::Replaced(value) => Change::Replaced(convert(value)),
            Change::Dropped => Change::Dropped,
        }
    }

    /// The part after the change, with `nothing` for one that was dropped.
    fn apply(self, old: &T, nothing: T) -> T
    where
        T: Clone,
    {
        match self {
            Change::Kept => old.clone(),
            Change::Replaced(new) => new,
            Change::Dropped => nothing,
        }
    }

    fn is_kept(&self) -> bool {
        matches!(self, Change::Kept)
    }

    fn is_dropped(&self) -> bool {
        matches!(self, Change::Dropped)
    }
}

type Replace<'a> = dyn FnMut(&[Value], &Value) -> Result<Option<Value>> + 'a;

struct Walk<'a> {
    /// Only text and integers. Any other key is known by its position.
    path: Vec<Value>,
    replace: &'a mut Replace<'a>,
}

impl Walk<'_> {
    fn value(&mut self, value: &Value) -> Result<Change<Value>> {
        Ok(match value {
            _ if value.is_tensor() => match (self.replace)(&self.path, value)? {
                Some(new) if new == *value => Change::Kept,
                Some(new) => Change::Replaced(new),
                None => Change::Dropped,
            },
            Value::Tuple(elements) => self.sequence(elements)?.map(Value::tuple),
            Value::List(elements) => self.sequence(elements)?.map(Value::list),
            Value::Dict(items) => self.items(items)?.map(Value::dict),
            Value::Object(object) => self.object(object)?,
            _ => Change::Kept,
        })
    }

    fn under(&mut self, key: Value, value: &Value) -> Result<Change<Value>> {
        self.path.push(key);
        let change = self.value(value);
        self.path.pop();
        change
    }

    fn sequence(&mut self, elements: &[Value]) -> Result<Change<Vec<Value>>> {
        let (mut changed, mut dropped) = (None, 0);
        for (index, element) in elements.iter().enumerate() {
            let change = self.under(index.into(), element)?;
            dropped += usize::from(change.is_dropped());
            if !change.is_kept() {
                let new = change.apply(element, Value::None);
                changed.get_or_insert_with(|| elements.to_vec())[index] = new;
            }
        }
        Ok(match changed {
            None => Change::Kept,
            Some(_) if dropped == elements.len() => Change::Dropped,
            Some(elements) => Change::Replaced(elements),
        })
    }

    fn items(&mut self, items: &[(Value, Value)]) -> Result<Change<Vec<(Value, Value)>>> {
        let mut changed = None;
        for (index, (key, value)) in items.iter().enumerate() {
            // An optimizer that is pickled whole has its parameters for keys.
            let (new_key, new_value) = match key {
                Value::Text(_) | Value::Int(_) => (Change::Kept, self.under(key.clone(), value)?),
                _ => (
                    self.under(format!("key{index}").into(), key)?,
                    self.under(index.into(), value)?,
                ),
            };
            if changed.is_none() && new_key.is_kept() && new_value.is_kept() {
                continue;
            }
            let changed = changed.get_or_insert_with(|| items[..index].to_vec());
            if !new_key.is_dropped() && !new_value.is_dropped() {
                changed
                    .push((new_key.apply(key, Value::None), new_value.apply(value, Value::None)));
            }
        }
        Ok(match changed {
            None => Change::Kept,
            Some(items) if items.is_empty() => Change::Dropped,
            Some(items) => Change::Replaced(items),
        })
    }

    fn object(&mut self, object: &Object) -> Result<Change<Value>> {
        let class = self.value(&object.class)?;
        let arguments = self.sequence(&object.arguments)?;
        let appended = self.sequence(&object.appended)?;
        let items = self.items(&object.items)?;
        let state = object.state.as_ref().map_or(Ok(Change::Kept), |state| self.value(state))?;
        let contents_kept = arguments.is_kept() && appended.is_kept() && items.is_kept();
        if contents_kept && class.is_kept() && state.is_kept() {
            return Ok(Change::Kept);
        } else if arguments.is_dropped()
            || appended.is_dropped()
            || items.is_dropped()
            || (state.is_dropped() && object.items.is_empty() && contents_kept)
        {
            return Ok(Change::Dropped);
        }
        let new = Object {
            class: class.apply(&object.class, Value::None),
            arguments: arguments.apply(&object.arguments, Vec::new()),
            appended: appended.apply(&object.appended, Vec::new()),
            items: items.apply(&object.items, Vec::new()),
            state: state.map(Some).apply(&object.state, None),
            ..*object
        };
        Ok(Change::Replaced(new.into()))
    }
}
