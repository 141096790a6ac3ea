//! The part of a checkpoint that is not tensors.

use super::Value;

/// All that a checkpoint holds beside its tensors. A [`Value::Tensor`] in it names an entry.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// The whole object that was saved, for formats that store one: `torch.save` and DCP. The other
    /// fields then repeat parts of it, so that formats of a fixed form can find them.
    pub nest: Option<Value>,
    /// The optimizer's groups, in order.
    pub groups: Vec<Group>,
    /// Everything else at the top level, by key: step counts, the scheduler, the user's own values.
    pub extras: Vec<(String, Value)>,
}

/// Parameters that an optimizer treats alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// The keys of its parameters, in the optimizer's order.
    pub parameters: Vec<String>,
    /// The learning rate, the decay and so on, by PyTorch's names.
    pub settings: Vec<(String, Value)>,
    /// The number of updates so far, if all its parameters agree on it.
    pub step: Option<u64>,
}
