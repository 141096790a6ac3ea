//! The search over the shardings of a function's arguments.
//!
//! If there are few layouts, it tries them all. Otherwise it starts from those that split whole classes
//! of dimensions, and descends from the best of them: first class by class, then argument by argument.
//! Each candidate is traced and planned afresh, so an estimate is never of anything but the real plans.

use isoshard_layout::{Mesh, NamedSharding};
use rustc_hash::FxHashMap;

use super::changes::{Change, Changes};
use super::space::{Layout, Space};
use super::{Calibration, Estimate, Limits, Ranked};
use crate::graph::Function;
use crate::{Array, Error};

/// Unless told otherwise, a search plans about this many operations times devices...
const EFFORT: usize = 1 << 20;
/// ...and tries a number of layouts in this range.
const LAYOUTS: (usize, usize) = (12, 4096);
/// The starting points that it descends from.
const DESCENTS: usize = 4;

/// Ranks shardings on `mesh` of those `arguments` that are free, which come with `true`.
///
/// # Errors
/// If no layout can be planned, or none fits.
pub fn rank_shardings(
    mesh: &Mesh,
    arguments: &[(Array, bool)],
    (calibration, limits): (&Calibration, Limits),
    body: &dyn Fn(Vec<Array>) -> Vec<Array>,
) -> Result<Ranked<Vec<NamedSharding>>, Error> {
    let space = Space::new(mesh, arguments);
    let trace = |layout: &Layout| Function::of_types("advise", space.types(layout), body);
    let whole = trace(&space.replicated());
    let size = (arguments.len() + whole.graph.nodes.len()).max(1) * mesh.devices().len();
    let most = limits.layouts.unwrap_or((EFFORT / size).clamp(LAYOUTS.0, LAYOUTS.1)).max(1);

    let estimate = |layout: &Layout| Ok(calibration.estimate(&trace(layout).explain()?));
    let mut search = Search {
        estimate: &estimate,
        limits,
        most,
        tried: Vec::new(),
        known: FxHashMap::default(),
    };
    let is_exhaustive = space.count() <= most;
    if is_exhaustive {
        (0..space.count()).for_each(|number| _ = search.estimate(&space.nth(number)));
    } else {
        search.explore(&Changes::new(&space, &whole));
    }
    let shardings = |layout| space.types(&layout).into_iter().map(|of| of.sharding).collect();
    let tried = search.tried.into_iter().map(|(layout, estimate)| (shardings(layout), estimate));
    Ranked::new(tried, limits, is_exhaustive)
}

struct Search<'a> {
    estimate: &'a dyn Fn(&Layout) -> Result<Estimate, Error>,
    limits: Limits,
    most: usize,
    tried: Vec<(Layout, Result<Estimate, Error>)>,
    /// The place of each layout in `tried`.
    known: FxHashMap<Layout, usize>,
}

impl Search<'_> {
    /// `None` if the layout cannot be planned, or is new and one too many.
    fn estimate(&mut self, layout: &Layout) -> Option<Estimate> {
        if !self.known.contains_key(layout) && self.tried.len() < self.most {
            self.known.insert(layout.clone(), self.tried.len());
            self.tried.push((layout.clone(), (self.estimate)(layout)));
        }
        self.tried[*self.known.get(layout)?].1.as_ref().ok().copied()
    }

    fn explore(&mut self, changes: &Changes) {
        let mut starts = Vec::new();
        for layout in changes.starts() {
            if self.tried.len() >= self.most.div_ceil(2).max(LAYOUTS.0) {
                break;
            } else if !self.known.contains_key(&layout) {
                starts.extend(self.estimate(&layout).map(|estimate| (layout, estimate)));
            }
        }
        starts.sort_by(|a, b| self.limits.compare(&a.1, &b.1));
        starts.truncate(DESCENTS);
        for is_fine in [false, true] {
            let list = changes.list(is_fine);
            starts.iter_mut().for_each(|start| self.descend(start, changes, &list));
            starts.sort_by(|a, b| self.limits.compare(&a.1, &b.1));
        }
    }

    /// Takes each change of `list` that helps, until none does.
    fn descend(&mut self, best: &mut (Layout, Estimate), changes: &Changes, list: &[Change]) {
        let mut failures = 0;
        for change in list.iter().cycle() {
            if failures == list.len() || self.tried.len() == self.most {
                return;
            }
            let layout = changes.apply(change, best.0.clone());
            match self.estimate(&layout).filter(|new| self.limits.compare(new, &best.1).is_lt()) {
                Some(estimate) => (*best, failures) = ((layout, estimate), 0),
                None => failures += 1,
            }
        }
    }
}
