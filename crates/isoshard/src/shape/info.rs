//! What a shape's type says, as constants for the code that runs.

use std::fmt;

/// The name of an axis. Within one tensor or one operation, the rules make it unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NameInfo {
    pub(crate) text: &'static str,
    pub(crate) primes: usize,
}

/// An axis: its name, and the labels of the mesh axes that split it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AxisInfo {
    pub(crate) name: NameInfo,
    pub(crate) over: &'static [&'static str],
}

/// The axes of a shape, in order.
pub(crate) type ShapeInfo = &'static [AxisInfo];

impl AxisInfo {
    /// Where `axes` has this axis's name, however it is sharded there.
    pub(crate) fn position_in(&self, axes: &[AxisInfo]) -> Option<usize> {
        axes.iter().position(|axis| axis.name == self.name)
    }
}

/// Whether two of `axes` are split over the same mesh axis.
pub(crate) const fn share_a_mesh_axis(axes: &[AxisInfo]) -> bool {
    let [first, others @ ..] = axes else { return false };
    any_split_over(others, first.over) || share_a_mesh_axis(others)
}

const fn any_split_over(axes: &[AxisInfo], labels: &[&str]) -> bool {
    let [first, others @ ..] = axes else { return false };
    intersect(first.over, labels) || any_split_over(others, labels)
}

const fn intersect(left: &[&str], right: &[&str]) -> bool {
    match (left, right) {
        ([], _) | (_, []) => false,
        ([a], [b, others @ ..]) => equal(a.as_bytes(), b.as_bytes()) || intersect(left, others),
        ([a, others @ ..], _) => intersect(&[a], right) || intersect(others, right),
    }
}

/// `==`, which a constant cannot call.
const fn equal(left: &[u8], right: &[u8]) -> bool {
    let mut same = 0;
    while same < left.len() && same < right.len() && left[same] == right[same] {
        same += 1;
    }
    same == left.len() && same == right.len()
}

impl fmt::Display for NameInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.text, "'".repeat(self.primes))
    }
}

impl fmt::Display for AxisInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.over {
            [] => write!(f, "{}", self.name),
            [label] => write!(f, "{}@{label}", self.name),
            labels => write!(f, "{}@({})", self.name, labels.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_mesh_axis_is_found_in_any_position() {
        let share = |splits: [&'static [&'static str]; 3]| {
            let name = NameInfo { text: "A", primes: 0 };
            share_a_mesh_axis(&splits.map(|over| AxisInfo { name, over }))
        };
        assert!(share([&["X"], &[], &["X"]]));
        assert!(share([&[], &["W", "X"], &["Y", "X"]]));
        assert!(!share([&["X"], &["XY", "Y"], &[]]));
    }
}
