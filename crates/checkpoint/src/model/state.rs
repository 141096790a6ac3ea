//! The part of a checkpoint that is not tensors.

use serde::{Deserialize, Serialize};

use super::Value;
use super::json::{fields, present};

/// The keys under which a model's state dictionary is saved, in order of preference.
pub(crate) const MODEL_KEYS: [&str; 5] =
    ["model", "state_dict", "module", "model_state_dict", "model_state"];

/// Our key among the extras for the items of a model's state dictionary that are not tensors.
pub(crate) const MODULE_STATE: &str = "module_extra_state";

/// All that a checkpoint holds beside its tensors. A [`Value::Tensor`] in it names an entry.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct State {
    /// The whole object that was saved, for formats that store one: `torch.save` and DCP. The other
    /// fields then repeat parts of it, so that formats of a fixed form can find them.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub nest: Option<Value>,
    /// The optimizer's groups, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Group>,
    /// Everything else at the top level, by key: step counts, the scheduler, the user's own values.
    #[serde(with = "fields", skip_serializing_if = "Vec::is_empty")]
    pub extras: Vec<(String, Value)>,
}

impl State {
    /// The key of the extra that has the constants of a saved tree, by their paths.
    pub const TREE_CONSTANTS: &str = "tree_constants";

    /// Whether there is nothing in it.
    pub fn is_empty(&self) -> bool {
        self.nest.is_none() && self.groups.is_empty() && self.extras.is_empty()
    }

    /// The extra with what a model's `get_extra_state` returned, which belongs among its weights.
    pub(crate) fn module_state(&self) -> Option<&(String, Value)> {
        let is_of_module = |(key, _): &(Value, Value)| {
            key.as_text().is_some_and(|key| key.ends_with("_extra_state"))
        };
        self.extras.iter().find(|(key, value)| {
            let items = value.as_items().unwrap_or_default();
            let is_models = MODEL_KEYS.contains(&key.as_str()) && !items.is_empty();
            key == MODULE_STATE || (is_models && items.iter().all(is_of_module))
        })
    }

    /// Takes out the groups of an optimizer that has no tensors, or none left.
    pub(crate) fn drop_groups(&mut self) {
        self.groups.clear();
        self.nest = self.nest.as_ref().and_then(Value::without_bare_optimizers);
    }
}

/// Parameters that an optimizer treats alike.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Group {
    /// The keys of its parameters, in the optimizer's order.
    pub parameters: Vec<String>,
    /// The learning rate, the decay and so on, by PyTorch's names.
    #[serde(with = "fields")]
    pub settings: Vec<(String, Value)>,
    /// The number of updates so far, if all its parameters agree on it.
    pub step: Option<u64>,
}
