//! The options of a job that decide where its parameters lie.

use super::find;
use crate::model::Value;

/// Our key among the extras for the options that the files betray, where they lack the job's
/// configuration. DeepSpeed stores only a path if that is what it was given.
pub(super) const OBSERVED: &str = "zero_optimization";

/// The default of `sub_group_size`.
const SUB_GROUP: usize = 1_000_000_000;

/// The options under `zero_optimization` that the resuming job is taken to keep.
#[derive(Clone, Copy, Debug)]
pub(super) struct Config {
    /// Whether the checkpoint holds the job's configuration.
    pub(super) is_stored: bool,
    /// `round_robin_gradients`, of stages 1 and 2.
    pub(super) is_dealt: bool,
    /// `parameter_alignment`, of stages 1 and 2.
    pub(super) is_aligned: bool,
    /// `sub_group_size`, of stage 3.
    pub(super) sub_group: usize,
}

/// DeepSpeed stores the configuration as it was given, and reads it with Pydantic, which takes these too.
fn is_true(option: &Value) -> bool {
    let is_word = |text: &str| matches!(&*text.to_lowercase(), "on" | "t" | "true" | "y" | "yes");
    option.as_bool() == Some(true)
        || number(option) == Some(1.0)
        || option.as_text().is_some_and(is_word)
}

/// JSON gives the usual `1e9` as a float, and a template may give any number as text.
fn number(option: &Value) -> Option<f64> {
    option.as_float().or_else(|| option.as_text()?.trim().parse().ok())
}

impl Config {
    pub(super) fn of(extras: &[(String, Value)]) -> Self {
        let stored = find(extras, "ds_config").filter(|config| config.as_items().is_some());
        let options = stored.map_or(find(extras, OBSERVED), |config| config.get(OBSERVED));
        let option = |key| options.and_then(|options| options.get(key));
        let is_set = |key| option(key).is_some_and(is_true);
        Config {
            is_stored: stored.is_some(),
            is_dealt: is_set("round_robin_gradients"),
            is_aligned: is_set("parameter_alignment"),
            sub_group: option("sub_group_size")
                .and_then(number)
                .map_or(SUB_GROUP, |size| size as usize),
        }
    }

    /// Whether those options that bear on stage 3, or else on the others, have their defaults.
    pub(super) fn is_default(self, is_sharded: bool) -> bool {
        if is_sharded { self.sub_group == SUB_GROUP } else { !self.is_dealt && !self.is_aligned }
    }

    /// The value for [`OBSERVED`], unless both options are off.
    pub(super) fn observed(is_dealt: bool, is_aligned: bool) -> Option<Value> {
        let options = [("round_robin_gradients", is_dealt), ("parameter_alignment", is_aligned)];
        (is_dealt || is_aligned).then(|| Value::dict(options))
    }
}
