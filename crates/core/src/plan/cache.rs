//! Each thread's recent plans.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Plan;
use crate::Error;
use crate::operation::Operation;

/// A generation is full at this many plans times their devices, which is about what memory they take.
const GENERATION: usize = 1 << 14;

/// A plan that is not used for a whole generation is dropped.
#[derive(Default)]
struct Cache {
    young: FxHashMap<(Operation, bool), Arc<Plan>>,
    old: FxHashMap<(Operation, bool), Arc<Plan>>,
    young_size: usize,
}

/// The plan for `operation`.
pub(crate) fn cached(operation: Operation, forbid_gathers: bool) -> Result<Arc<Plan>, Error> {
    thread_local!(static CACHE: RefCell<Cache> = RefCell::default());
    // A constructor's key or value seldom comes twice, and there is nothing to plan.
    if operation.operands.is_empty() {
        return Plan::new(&operation, forbid_gathers).map(Arc::new);
    }
    let key = (operation, forbid_gathers);
    CACHE.with_borrow_mut(|cache| {
        if let Some(plan) = cache.young.get(&key) {
            return Ok(Arc::clone(plan));
        }
        let plan = match cache.old.remove(&key) {
            Some(plan) => plan,
            None => Arc::new(Plan::new(&key.0, forbid_gathers)?),
        };
        if cache.young_size >= GENERATION {
            (cache.old, cache.young_size) = (std::mem::take(&mut cache.young), 0);
        }
        cache.young_size += plan.output.sharding.mesh().devices().len().max(8);
        cache.young.insert(key, Arc::clone(&plan));
        Ok(plan)
    })
}
