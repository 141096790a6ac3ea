//! The programs of one jitted function, by what they were traced for.

use std::collections::VecDeque;
use std::sync::Arc;

use isoshard_core::internal::seat;
use isoshard_core::transform::Function;
use isoshard_runtime::ranks::Seat;

use crate::layout::NamedSharding;
use crate::tree::node::Structure;
use crate::{Array, DType};

/// After so many traces in a row that a constant alone has caused, the user is told.
const SUSPECT: usize = 64;

pub(super) struct Program {
    arguments: Structure,
    /// Of each argument. The arrays themselves are not kept alive.
    types: Vec<(DType, Vec<usize>, NamedSharding)>,
    /// What it captured has only the shards of this rank, if it was traced among several.
    seat: Option<Seat>,
    pub(super) function: Function,
    pub(super) results: Structure,
}

impl Program {
    pub(super) fn new(
        (arguments, arrays): (Structure, &[Array]),
        function: Function,
        results: Structure,
    ) -> Self {
        let types = arrays.iter().map(|x| (x.dtype(), x.shape().to_vec(), x.sharding().clone()));
        Program { arguments, types: types.collect(), seat: seat(), function, results }
    }

    fn takes(&self, arguments: &Structure, arrays: &[Array]) -> bool {
        let types = self.types.iter().map(|(dtype, shape, on)| (*dtype, &shape[..], on));
        types.eq(arrays.iter().map(|x| (x.dtype(), x.shape(), x.sharding())))
            && self.arguments.difference(arguments).is_none()
            && self.seat == seat()
    }
}

/// A constant need not be hashable, so this is searched in order. A loop finds its program first.
pub(super) struct Cache {
    /// The most recently used comes first.
    programs: VecDeque<Arc<Program>>,
    capacity: usize,
    /// How many programs were ever put in.
    pub(super) traces: usize,
    /// How many of the last calls were traced for a new constant.
    streak: usize,
}

impl Cache {
    pub(super) fn new(capacity: usize) -> Self {
        Cache { programs: VecDeque::new(), capacity, traces: 0, streak: 0 }
    }

    pub(super) fn find(&mut self, arguments: &Structure, arrays: &[Array]) -> Option<Arc<Program>> {
        let place = self.programs.iter().position(|program| program.takes(arguments, arrays))?;
        let program = self.programs.remove(place)?;
        self.streak = 0;
        self.programs.push_front(Arc::clone(&program));
        Some(program)
    }

    pub(super) fn insert(&mut self, program: Arc<Program>) {
        let last = self.programs.front().filter(|last| last.types == program.types);
        let change = last.and_then(|last| last.arguments.difference(&program.arguments));
        self.streak = if change.is_some() { self.streak + 1 } else { 0 };
        if let Some(change) = change.filter(|_| self.streak == SUSPECT) {
            eprintln!(
                "isoshard: a jitted function is traced anew at each call, since {change}; pass a \
                 number that changes as a tensor"
            );
        }
        self.traces += 1;
        self.programs.push_front(program);
        self.programs.truncate(self.capacity);
    }
}
