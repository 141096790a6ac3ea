//! What an advisor answers, and putting arrays where it says.

use std::fmt;

use isoshard_core::advice::Ranked;

use super::Estimate;
use crate::layout::NamedSharding;
use crate::tree::node::At;
use crate::{Error, ErrorKind, Tree};

/// The layouts that were estimated and fit the budget, quickest first. There is at least one.
#[derive(Clone, Debug)]
pub struct Ranking<L> {
    choices: Vec<Choice<L>>,
    over_budget: usize,
    is_exhaustive: bool,
}

/// A layout, and what the function would cost under it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice<L> {
    /// [`Shardings`], or a typed [`Mesh`](crate::Mesh).
    pub layout: L,
    /// Its time, its transfers and its memory.
    pub estimate: Estimate,
}

impl<L> Ranking<L> {
    pub(super) fn new<K>(ranked: Ranked<K>, wrap: impl Fn(K) -> L) -> Self {
        let Ranked { layouts, over_budget, is_exhaustive } = ranked;
        let choice = |(layout, estimate)| Choice { layout: wrap(layout), estimate };
        Ranking { choices: layouts.into_iter().map(choice).collect(), over_budget, is_exhaustive }
    }

    /// The first choice.
    pub fn best(&self) -> &Choice<L> {
        &self.choices[0]
    }

    /// All choices. Those of the same time go by the bytes that they move, and then by their memory.
    pub fn choices(&self) -> &[Choice<L>] {
        &self.choices
    }

    /// The number of layouts that were estimated and do not fit.
    pub fn over_budget(&self) -> usize {
        self.over_budget
    }

    /// Whether every layout was tried, rather than those that a search came by.
    pub fn is_exhaustive(&self) -> bool {
        self.is_exhaustive
    }
}

/// A sharding for each leaf of a function's arguments. It prints as their specs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shardings(pub(super) Vec<NamedSharding>);

impl Shardings {
    /// The shardings, in the order of the [leaves](Tree::leaves).
    pub fn as_slice(&self) -> &[NamedSharding] {
        &self.0
    }

    /// `arguments`, with each [`Array`](crate::Array) [put](crate::Array::device_put) where it belongs.
    ///
    /// # Errors
    /// If they have another number of leaves than those that were ranked for, or a leaf has too few
    /// dimensions.
    pub fn apply<T: Tree>(&self, arguments: &T) -> Result<T, Error> {
        let mut node = arguments.to_node();
        let leaves = node.leaves();
        if leaves.len() != self.0.len() {
            let (wanted, given) = (self.0.len(), leaves.len());
            let message = format!("apply: the shardings are for {wanted} leaves, not {given}");
            return Err(Error::new(ErrorKind::Argument, message));
        }
        for ((path, leaf), sharding) in leaves.into_iter().zip(&self.0) {
            if leaf.axes.is_none() {
                leaf.array = (leaf.array.device_put(sharding))
                    .map_err(|cause| cause.about(format_args!("apply{}", At(&path))))?;
            }
        }
        Ok(T::from_node(node))
    }
}

impl fmt::Display for Shardings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let specs: Vec<_> = self.0.iter().map(|sharding| sharding.spec().to_string()).collect();
        f.pad(&specs.join(", "))
    }
}
