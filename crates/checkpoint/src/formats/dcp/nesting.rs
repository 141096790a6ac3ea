//! Between a nested state dictionary and DCP's flat items, as its default planner goes.
//!
//! An item's name is its keys joined by dots. Keys have dots of their own, so each item's path is
//! kept too: text for a dictionary's key, and an integer for a list's index.

use std::collections::HashMap;

use crate::Result;
use crate::error::refuse;
use crate::model::Value;

/// The most keys in a path.
const LONGEST_PATH: usize = 64;

/// The most elements of all lists together that have no item, as an empty dictionary has none.
const MOST_GAPS: usize = 1 << 16;

/// The items of `nest`, with their paths.
pub(super) fn flatten(nest: &Value) -> Result<Vec<(Vec<Value>, &Value)>> {
    let mut items = Vec::new();
    descend(nest, &mut Vec::new(), &mut items)?;
    Ok(items)
}

fn descend<'a>(
    value: &'a Value,
    path: &mut Vec<Value>,
    items: &mut Vec<(Vec<Value>, &'a Value)>,
) -> Result<()> {
    let is_key = |(key, _): &(Value, Value)| matches!(key, Value::Text(_) | Value::Int(_));
    let text = |key| Value::from(Value::dotted("", std::slice::from_ref(key)));
    let parts: Vec<_> = match (value, value.as_items().filter(|_| value.is_dictionary())) {
        (_, Some(pairs)) if pairs.iter().all(is_key) && path.len() < LONGEST_PATH => {
            pairs.iter().map(|(key, value)| (text(key), value)).collect()
        }
        _ if path.is_empty() => refuse!(Argument, "DCP holds a dictionary whose keys are text"),
        (Value::List(elements), _) if is_opened(value) && path.len() < LONGEST_PATH => {
            (0_usize..).map(Value::from).zip(elements.iter()).collect()
        }
        _ => {
            items.push((path.clone(), value));
            return Ok(());
        }
    };
    for (key, part) in parts {
        path.push(key);
        descend(part, path, items)?;
        path.pop();
    }
    Ok(())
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
        return Ok(Value::dict(parts));
    }
    let len = parts.iter().filter_map(|(index, _)| index.as_usize()).max().unwrap_or(0) + 1;
    *gaps += len - parts.len();
    if *gaps > MOST_GAPS {
        refuse!(Format, "the lists have over {MOST_GAPS} elements that are not stored");
    }
    let mut elements = vec![Value::None; len];
    for (index, part) in parts {
        elements[index.to::<usize>()?] = part;
    }
    Ok(Value::list(elements))
}
