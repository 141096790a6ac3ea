//! Sets of elements, as boxes that do not overlap.

use isoshard_layout::Region;

#[derive(Debug, Default)]
pub(super) struct Regions(Vec<Region>);

impl Regions {
    /// Those of its elements that are in `region`.
    pub(super) fn within(&self, region: &Region) -> Vec<Region> {
        self.0.iter().filter_map(|own| own.intersection(region)).collect()
    }

    /// The elements of `region` that it lacks.
    pub(super) fn missing(&self, region: &Region) -> Vec<Region> {
        let mut missing = Regions(vec![region.clone()]);
        self.0.iter().filter(|own| own.overlaps(region)).for_each(|own| missing.remove(own));
        missing.0
    }

    pub(super) fn remove(&mut self, region: &Region) {
        let cut: Vec<_> = self.0.extract_if(.., |own| own.overlaps(region)).collect();
        for mut rest in cut {
            for (axis, hole) in region.ranges().iter().enumerate() {
                let all = rest.ranges()[axis].clone();
                let sides = [all.start..hole.start, hole.end..all.end];
                self.0.extend(
                    sides.into_iter().filter(|s| !s.is_empty()).map(|s| rest.with(axis, s)),
                );
                rest = rest.with(axis, all.start.max(hole.start)..all.end.min(hole.end));
            }
        }
    }

    /// Adds `region`, joined with its neighbours, so that a box filled piece by piece ends as one.
    pub(super) fn insert(&mut self, region: &Region) {
        if self.0.iter().any(|own| own.contains(region)) {
            return;
        }
        self.remove(region);
        let mut grown = region.clone();
        while let Some((place, both)) =
            self.0.iter().enumerate().find_map(|(place, own)| Some((place, joined(own, &grown)?)))
        {
            self.0.swap_remove(place);
            grown = both;
        }
        self.0.push(grown);
    }
}

/// The union of two boxes that share a whole face.
fn joined(a: &Region, b: &Region) -> Option<Region> {
    let mut differing = a.ranges().iter().zip(b.ranges()).enumerate().filter(|(_, (a, b))| a != b);
    let (axis, (own, other)) = differing.next().filter(|_| differing.next().is_none())?;
    (own.end == other.start || other.end == own.start)
        .then(|| a.with(axis, own.start.min(other.start)..own.end.max(other.end)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use isoshard_kernels::for_each_index;
    use rand::prelude::*;

    use super::*;

    /// With repeats, if the boxes overlap.
    fn elements(regions: &[Region]) -> Vec<Vec<usize>> {
        let mut all = Vec::new();
        for region in regions {
            for_each_index(&region.shape().collect::<Vec<_>>(), |index| {
                all.push(index.iter().zip(region.ranges()).map(|(i, r)| i + r.start).collect());
            });
        }
        all.sort();
        all
    }

    #[test]
    fn they_behave_as_sets_of_elements() {
        let rng = &mut SmallRng::seed_from_u64(0);
        for rank in 0..4 {
            let (mut regions, mut set) = (Regions::default(), BTreeSet::new());
            for _ in 0..500 {
                let starts: Vec<usize> = (0..rank).map(|_| rng.random_range(0..4)).collect();
                let region: Region =
                    starts.iter().map(|&at| at..rng.random_range(at + 1..6)).collect();
                let own = elements(std::slice::from_ref(&region));
                let (held, lacked): (Vec<_>, Vec<_>) =
                    own.iter().cloned().partition(|e| set.contains(e));
                assert_eq!(elements(&regions.within(&region)), held);
                assert_eq!(elements(&regions.missing(&region)), lacked);
                if rng.random() {
                    regions.insert(&region);
                    set.extend(own);
                } else {
                    regions.remove(&region);
                    set.retain(|element| !own.contains(element));
                }
                assert!(elements(&regions.0).iter().eq(&set));
            }
        }
    }

    #[test]
    fn tiles_join_to_one_box() {
        let mut regions = Regions::default();
        for_each_index(&[5, 7], |tile| regions.insert(&tile.iter().map(|&i| i..i + 1).collect()));
        assert_eq!(regions.0, [Region::whole(&[5, 7])]);
    }
}
