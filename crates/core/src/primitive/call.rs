//! Primitives with the types of their operands, and each thread's recent ones with their plans.

use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHasher};
use smallvec::SmallVec;

use super::{Mark, Primitive, Types};
use crate::Error;
use crate::array_type::ArrayType;
use crate::error::refuse;
use crate::linalg::Batched;
use crate::lower::Itineraries;
use crate::plan::Plan;

/// A generation is full at this many calls times their devices, which is about what memory they take.
const GENERATION: usize = 1 << 14;
/// It holds this many on any mesh, since planning takes time for every device, and running only for a rank's.
const LEAST_CALLS: usize = 64;

/// One use of a primitive, but for the values. It is planned when it is first run or explained.
#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) primitive: Primitive,
    pub(crate) operands: SmallVec<[ArrayType; 2]>,
    pub(crate) results: Types,
    /// Whether an operand or a result lies on a mesh with GPUs.
    pub(crate) has_gpus: bool,
    hash: u64,
    /// Where gathers are allowed, and where they are not.
    work: [OnceLock<Result<Work, Error>>; 2],
    /// What ranks have worked out of its plans.
    pub(crate) itineraries: Itineraries,
}

/// What it takes to carry out a call.
#[derive(Debug)]
pub(crate) enum Work {
    /// A plan for each result.
    Plans(Vec<Plan>),
    /// A tiled program for each example.
    Routine(Batched),
    /// Nothing: the results are the first operands.
    Identity,
}

impl From<Plan> for Work {
    fn from(plan: Plan) -> Self {
        Work::Plans(vec![plan])
    }
}

/// A call that is not used for a whole generation is dropped.
#[derive(Default)]
struct Cache {
    young: HashTable<Arc<Call>>,
    old: HashTable<Arc<Call>>,
    young_size: usize,
}

thread_local!(static CACHE: RefCell<Cache> = RefCell::default());

impl Call {
    /// The call of `primitive` on operands of these types.
    pub(crate) fn new<'a>(
        primitive: Primitive,
        operands: impl Iterator<Item = &'a ArrayType> + Clone,
    ) -> Result<Arc<Call>, Error> {
        let mut hasher: FxHasher = FxBuildHasher.build_hasher();
        primitive.hash(&mut hasher);
        operands.clone().for_each(|of| of.hash(&mut hasher));
        let hash = hasher.finish();
        let is_it = |call: &Arc<Call>| {
            call.primitive == primitive && call.operands.iter().eq(operands.clone())
        };
        if let Some(call) = CACHE.with_borrow(|cache| cache.young.find(hash, is_it).cloned()) {
            return Ok(call);
        }
        let call = match CACHE.with_borrow(|cache| cache.old.find(hash, is_it).cloned()) {
            Some(call) => call,
            None => {
                let operands: SmallVec<_> = operands.cloned().collect();
                let results = primitive.rules().results(&operands)?;
                let (work, itineraries) = Default::default();
                let has_gpus = results.iter().chain(&operands).any(|of| of.mesh().has_gpus());
                Arc::new(Call { primitive, operands, results, has_gpus, hash, work, itineraries })
            }
        };
        // These are never made twice, and hold a graph.
        if !matches!(call.primitive, Primitive::Custom(_) | Primitive::Mark(Mark::Accumulated(_))) {
            CACHE.with_borrow_mut(|cache| cache.insert(Arc::clone(&call)));
        }
        Ok(call)
    }

    pub(crate) fn name(&self) -> &'static str {
        self.primitive.rules().name()
    }

    /// Fails if the plan gathers an operand though that is forbidden.
    pub(crate) fn work(&self, forbid_gathers: bool) -> Result<&Work, Error> {
        let plan = || {
            let work = self.primitive.rules().plan(self, forbid_gathers)?;
            if let (true, Work::Plans(plans)) = (forbid_gathers, &work)
                && let Some(gathered) = plans.iter().find_map(Plan::gathered)
            {
                refuse!(
                    Gather,
                    "{self} would gather operand {gathered}, and gathers are forbidden; \
                     reshard it first, so that dimensions that meet are split alike \
                     and no mesh axis splits two of them"
                );
            }
            Ok(work)
        };
        self.work[usize::from(forbid_gathers)].get_or_init(plan).as_ref().map_err(Error::clone)
    }

    /// Whether an operand or a result lies on a mesh with axes.
    pub(crate) fn is_placed(&self) -> bool {
        self.operands.iter().chain(&self.results).any(|of| !of.sharding.is_unplaced())
    }
}

/// Shows `add of float32[8] P('x') on x=4 and ...`, or the result if there is no operand.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types = if self.operands.is_empty() { &self.results[..] } else { &self.operands[..] };
        let types: Vec<_> = types.iter().map(ArrayType::to_string).collect();
        write!(f, "{} of {}", self.name(), types.join(" and "))
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.primitive == other.primitive && self.operands == other.operands)
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Cache {
    fn insert(&mut self, call: Arc<Call>) {
        if self.young_size >= GENERATION {
            (self.old, self.young_size) = (std::mem::take(&mut self.young), 0);
        }
        let devices = call.results.iter().map(|of| of.mesh().devices().len());
        self.young_size +=
            devices.sum::<usize>().max(call.operands.len()).clamp(8, GENERATION / LEAST_CALLS);
        self.young.insert_unique(call.hash, call, |call| call.hash);
    }
}
