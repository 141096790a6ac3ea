//! The state dictionaries of PyTorch's optimizers in a nest of values.

use super::{Object, Value};

/// The most containers around an optimizer, as in `app.optimizers.0`.
const DEEPEST_WRAPPING: usize = 3;

impl Value {
    /// Whether it is what an optimizer's `state_dict()` gives.
    pub(crate) fn has_groups(&self) -> bool {
        let groups = self.get("param_groups").and_then(Value::as_sequence);
        self.is_dictionary() && groups.is_some_and(|groups| groups.iter().all(Value::is_dictionary))
    }

    /// Whether it is that, or flattened to the keys `state.KEY.FIELD` and `param_groups.KEY.FIELD`.
    pub(crate) fn is_optimizer(&self) -> bool {
        let mut keys = self.dictionary().iter().filter_map(|(key, _)| key.as_text());
        self.has_groups() || keys.any(|key| key.starts_with("param_groups."))
    }

    /// The optimizers in it, in order.
    pub(crate) fn optimizers(&self) -> Vec<&Value> {
        let mut found = Vec::new();
        self.find_optimizers(0, &mut found);
        found
    }

    /// It without the optimizers that have no tensor, or `None` if nothing else is in it.
    pub(crate) fn without_bare_optimizers(&self) -> Option<Value> {
        let is_bare = |optimizer: &&Value| optimizer.tensor_names().is_empty();
        if !self.optimizers().iter().any(is_bare) {
            return Some(self.clone());
        } else if self.is_optimizer() {
            return None;
        }
        if let Some(elements) = self.as_sequence() {
            let rest: Vec<_> = elements.iter().map(Value::without_bare_optimizers).collect();
            return rest.iter().any(Option::is_some).then(|| Value::list(rest));
        }
        let rest =
            |(key, value): &(Value, Value)| Some((key.clone(), value.without_bare_optimizers()?));
        let items: Vec<_> = self.dictionary().iter().filter_map(rest).collect();
        (!items.is_empty()).then(|| match self.as_object() {
            Some(object) => Object { items, ..object.clone() }.into(),
            None => Value::dict(items),
        })
    }

    fn dictionary(&self) -> &[(Value, Value)] {
        self.as_items().filter(|_| self.is_dictionary()).unwrap_or_default()
    }

    fn find_optimizers<'a>(&'a self, depth: usize, found: &mut Vec<&'a Value>) {
        if self.is_optimizer() {
            found.push(self);
        } else if depth < DEEPEST_WRAPPING {
            let values = self.dictionary().iter().map(|(_, value)| value);
            for inner in values.chain(self.as_sequence().unwrap_or_default()) {
                inner.find_optimizers(depth + 1, found);
            }
        }
    }
}
