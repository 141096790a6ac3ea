//! The programs of one jitted function, by what they were traced for.

use std::collections::VecDeque;
use std::sync::Arc;

use isoshard_core::internal::seat;
use isoshard_core::transform::Function;
use isoshard_runtime::ranks::Seat;

use crate::layout::NamedSharding;
use crate::tree::node::Structure;
use crate::{Array, DType};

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
}

impl Cache {
    pub(super) fn new(capacity: usize) -> Self {
        Cache { programs: VecDeque::new(), capacity, traces: 0 }
    }

    pub(super) fn find(&mut self, arguments: &Structure, arrays: &[Array]) -> Option<Arc<Program>> {
        let place = self.programs.iter().position(|program| program.takes(arguments, arrays))?;
        let program = self.programs.remove(place)?;
        self.programs.push_front(Arc::clone(&program));
        Some(program)
    }

    pub(super) fn insert(&mut self, program: Arc<Program>) {
        self.traces += 1;
        self.programs.push_front(program);
        self.programs.truncate(self.capacity);
    }
}
