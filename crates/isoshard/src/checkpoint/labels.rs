//! What a tree's type says and its tensors do not: the names of axes, the variants of enums, and
//! which leaves are an optimizer's.
//!
//! Our own format keeps that, so that an export can leave the optimizer out, and a load can refuse
//! what has the right shape and the wrong meaning.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use isoshard_checkpoint::model::{Role, State, Value};
use isoshard_checkpoint::quoted;

use super::save::full_name;
use crate::optim::Settings;
use crate::shape::info::AxisInfo;
use crate::tree::constant::Value as Constant;
use crate::tree::node::{Leaf, Node};
use crate::{DType, Error, ErrorKind};

/// The key in a checkpoint's state of the names of each tensor's axes, with commas between them.
pub(super) const AXES: &str = "tree_axes";
/// That of each optimizer's rule, by the name of its count of steps.
pub(super) const RULES: &str = "tree_optimizers";
/// That of each enum's variant, by its path.
pub(super) const VARIANTS: &str = "tree_variants";

/// What the paths of each optimizer in `tree` start with, and its rule.
pub(super) fn optimizers(tree: &mut Node) -> Vec<(String, &'static str)> {
    let of_settings = |(path, constant): (String, &mut Arc<dyn Constant>)| {
        let settings: &Settings = (&**constant as &dyn Any).downcast_ref()?;
        Some((path.strip_suffix("settings")?.to_owned(), settings.rule_name()))
    };
    tree.constants().into_iter().filter_map(of_settings).collect()
}

/// The role of each leaf of `tree`. A `u64` without axes is a key or a count.
pub(super) fn roles(tree: &mut Node) -> Vec<Role> {
    let optimizers = optimizers(tree);
    let role = |(path, leaf): (String, &mut Leaf)| {
        let is_state = optimizers.iter().any(|(start, _)| path.starts_with(start));
        let is_key = leaf.array.dtype() == DType::U64 && leaf.array.rank() == 0;
        if is_state || is_key { Role::Other } else { Role::Weight }
    };
    tree.leaves().into_iter().map(role).collect()
}

/// The labels of `tree`, as they go into a checkpoint's state.
pub(super) fn extras(tree: &mut Node, prefix: &str) -> Vec<(String, Value)> {
    let entry = |path: &str, text: String| (full_name(prefix, path), Value::from(text));
    let rule = |(start, rule): (String, &str)| entry(&(start + "steps"), rule.to_owned());
    let rules: Vec<_> = optimizers(tree).into_iter().map(rule).collect();
    let variants = tree.variants("").into_iter().map(|(path, name)| entry(&path, name.to_owned()));
    let variants = variants.collect();
    let leaves = tree.leaves().into_iter();
    let named = leaves.map(|(path, leaf)| (path, names(leaf.axes.as_deref())));
    let axes = named.filter(|(_, names)| !names.is_empty());
    let axes = axes.map(|(path, names)| entry(&path, names.join(",")));
    let tables = [(AXES, axes.collect()), (RULES, rules), (VARIANTS, variants)].into_iter();
    let tables = tables.filter(|(_, table)| !table.is_empty());
    tables.map(|(key, table)| (key.to_owned(), Value::dict(table))).collect()
}

/// The names of the axes that a leaf's type has.
pub(super) fn names(axes: Option<&[AxisInfo]>) -> Vec<String> {
    axes.into_iter().flatten().map(|axis| axis.name.to_string()).collect()
}

/// The labels that a checkpoint has.
pub(super) struct Labels<'a> {
    axes: HashMap<&'a str, &'a str>,
    rules: HashMap<&'a str, &'a str>,
    variants: HashMap<&'a str, &'a str>,
}

impl<'a> Labels<'a> {
    pub(super) fn new(state: &'a State) -> Self {
        let table = |key: &str| {
            let table = state.extras.iter().find(|(own, _)| own == key);
            let items = table.and_then(|(_, table)| table.named_items::<&Value>().ok());
            let items = items.into_iter().flatten();
            items.filter_map(|(name, text)| Some((name, text.as_text()?))).collect()
        };
        Labels { axes: table(AXES), rules: table(RULES), variants: table(VARIANTS) }
    }

    /// Refuses the tensor called `name` if it has the `wanted` axes in another order. Other names are no fault.
    pub(super) fn check_axes(&self, name: &str, wanted: &[String]) -> Result<(), Error> {
        let Some(stored) = self.axes.get(name) else { return Ok(()) };
        let stored: Vec<_> = stored.split(',').collect();
        let place = |axis: &&str| wanted.iter().position(|own| own == axis);
        match stored.iter().map(place).collect::<Option<Vec<_>>>() {
            Some(order) if order.len() == wanted.len() && !order.is_sorted() => {
                let (name, stored, wanted) = (quoted(name), stored.join(", "), wanted.join(", "));
                let cause = format!(
                    "{name} is stored as ({stored}), and wanted as ({wanted}); a `Source` with the \
                     order {order:?} transposes it"
                );
                Err(Error::new(ErrorKind::Shape, cause))
            }
            _ => Ok(()),
        }
    }

    /// Refuses `tree` if an optimizer in it has another rule, or an enum another variant. `name_of` gives the
    /// stored name for a path.
    pub(super) fn check_kinds(
        &self,
        tree: &mut Node,
        name_of: impl Fn(&str) -> String,
    ) -> Result<(), Error> {
        let rules =
            optimizers(tree).into_iter().map(|(start, rule)| (start + "steps", rule)).collect();
        let kinds = [
            (&self.rules, rules, "is of an optimizer with the rule"),
            (&self.variants, tree.variants(""), "has the variant"),
        ];
        for (stored, wanted, words) in kinds {
            for (name, wanted) in wanted.iter().map(|(path, wanted)| (name_of(path), wanted)) {
                if let Some(stored) = stored.get(&*name).filter(|stored| *stored != wanted) {
                    let [name, stored, wanted] = [&*name, stored, wanted].map(quoted);
                    let cause = format!("{name} {words} {stored}, not {wanted}");
                    return Err(Error::new(ErrorKind::Argument, cause));
                }
            }
        }
        Ok(())
    }
}
