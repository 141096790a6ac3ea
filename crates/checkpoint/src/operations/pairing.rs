//! Which tensor of one checkpoint stands for which of another.
//!
//! Formats name the same thing differently: `norm.weight` and `model.norm.weight`,
//! `optim.exp_avg.norm.weight` and `optimizer.state.3.exp_avg`. So tensors that find no partner by
//! name look for one by what they are: the same key, and the same kind of role.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::formats::with_hugging_face_names;
use crate::model::{Entry, Role};
use crate::{Checkpoint, Result};

/// Llama's tensors with Hugging Face's names and order of rows, on a side that needs those to be
/// compared with the other.
pub(super) fn translated(
    [first, second]: [&Checkpoint; 2],
    notes: &mut Vec<String>,
) -> Result<[Option<Vec<Entry>>; 2]> {
    let is_whole = |pair: &Pair| pair.iter().all(Option::is_some);
    if pairs(&first.entries, &second.entries).iter().any(is_whole) {
        return Ok([None, None]);
    }
    Ok([with_hugging_face_names(first, notes)?, with_hugging_face_names(second, notes)?])
}

/// The index of a tensor in each list. One may be absent.
pub(super) type Pair = [Option<usize>; 2];

/// Every tensor of the two lists once: the first's in order, then the rest of the second's.
pub(super) fn pairs(first: &[Entry], second: &[Entry]) -> Vec<Pair> {
    let sides = [first, second];
    let mut partners = sides.map(|entries| vec![None; entries.len()]);
    link(sides, &mut partners, |entry| Some(&entry.name));
    link(sides, &mut partners, |entry| match &entry.role {
        Role::Optimizer(field) => Some((Some(field), &entry.key)),
        _ => entry.is_in_model().then_some((None, &entry.key)),
    });
    let [of_first, of_second] = partners;
    let alone = (0..second.len()).filter(|&at| of_second[at].is_none());
    let paired = of_first.into_iter().enumerate().map(|(at, partner)| [Some(at), partner]);
    paired.chain(alone.map(|at| [None, Some(at)])).collect()
}

/// Links tensors without a partner whose `identity` is the same, and is theirs alone on each side.
fn link<'a, K: Eq + Hash>(
    sides: [&'a [Entry]; 2],
    partners: &mut [Vec<Option<usize>>; 2],
    identity: impl Fn(&'a Entry) -> Option<K>,
) {
    let [first, second] = [0, 1].map(|side| {
        let mut places = FxHashMap::default();
        let free = (0..sides[side].len()).filter(|&at| partners[side][at].is_none());
        for (key, at) in free.filter_map(|at| Some((identity(&sides[side][at])?, at))) {
            places.entry(key).and_modify(|place| *place = None).or_insert(Some(at));
        }
        places
    });
    for (key, at) in first {
        if let Some((at, other)) = at.zip(second.get(&key).copied().flatten()) {
            (partners[0][at], partners[1][other]) = (Some(other), Some(at));
        }
    }
}
