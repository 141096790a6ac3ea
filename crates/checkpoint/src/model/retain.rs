//! Leaving tensors out of a checkpoint.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Checkpoint, Entry, Role, Value};

impl Checkpoint {
    /// Keeps the entries that `is_kept` accepts, and takes the others out of the state too.
    ///
    /// The optimizer's groups go with the last of its tensors. If the owner of tied elements goes, the
    /// first alias that stays becomes their owner.
    pub fn retain(&mut self, is_kept: impl FnMut(&Entry) -> bool) {
        let (kept, dropped): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.entries).into_iter().partition(is_kept);
        self.entries = kept;
        let names: FxHashSet<_> = dropped.iter().map(|entry| entry.name.as_str()).collect();

        let mut heirs = FxHashMap::<String, String>::default();
        for entry in &mut self.entries {
            if let Some(owner) = entry.tied_to.take_if(|owner| names.contains(owner.as_str())) {
                let heir = heirs.entry(owner).or_insert_with(|| entry.name.clone());
                entry.tied_to = Some(heir.clone()).filter(|heir| *heir != entry.name);
            }
        }

        let prune = |value: &Value| {
            let is_kept = |leaf: &&Value| leaf.as_tensor().is_none_or(|name| !names.contains(name));
            let pruned = value.map_tensors(&mut |_, leaf| Ok(Some(leaf).filter(is_kept).cloned()));
            pruned.expect("only the closure can fail")
        };
        let state = &mut self.state;
        state.nest = state.nest.as_ref().and_then(prune);
        // A learning rate can be a tensor too.
        let settings = state.groups.iter_mut().map(|group| &mut group.settings);
        for values in settings.chain([&mut state.extras]) {
            values.retain_mut(|(_, value)| prune(value).map(|pruned| *value = pruned).is_some());
        }

        let is_optimizers = |entry: &Entry| matches!(entry.role, Role::Optimizer(_));
        if dropped.iter().any(is_optimizers) && !self.entries.iter().any(is_optimizers) {
            state.drop_groups();
        }
        let keys: FxHashSet<_> = self.entries.iter().map(|entry| &entry.key).collect();
        let gone: FxHashSet<_> =
            dropped.iter().map(|entry| &entry.key).filter(|key| !keys.contains(key)).collect();
        for group in &mut state.groups {
            group.parameters.retain(|key| !gone.contains(key));
        }
    }
}
