//! Where a search starts, and the steps that it can take.
//!
//! The usual layouts of a training step are all made of a few of these. Giving a mesh axis to the
//! batch's class is data parallelism, and giving it to the hidden units of all layers is Megatron's
//! layout. Filling in the arguments that it leaves whole shards the weights fully.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::classes;
use super::space::{Layout, Space};
use crate::graph::Function;

/// Dimensions that are split together.
struct Group {
    /// Arguments, each with one of its dimensions.
    members: Vec<(usize, usize)>,
    /// The size of the first.
    len: usize,
    /// Whether a result has it, so that it is not only summed over.
    is_kept: bool,
}

/// A change to what one mesh axis splits.
#[derive(Clone, Copy)]
pub(super) struct Change {
    axis: usize,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    /// Split this group, and nothing else.
    Only(usize),
    /// Split it too, instead of other dimensions of its arguments.
    Split(usize),
    /// Split it in those arguments that the axis leaves whole.
    Add(usize),
    Unsplit(usize),
    /// Split each argument that the axis leaves whole, where its shard is longest.
    Fill,
}

pub(super) struct Changes<'a> {
    space: &'a Space<'a>,
    /// All classes of one size, where there are several, and each class: those of the most elements
    /// first. Then the dimensions of arguments that are alike, and of each argument.
    groups: Vec<Group>,
    /// The places of the classes.
    classes: Range<usize>,
}

impl<'a> Changes<'a> {
    pub(super) fn new(space: &'a Space<'a>, function: &Function) -> Self {
        let (arguments, results) = classes(function);
        let dims =
            (0..arguments.len()).flat_map(|a| space.dims(a).map(move |(d, len)| (a, d, len)));
        let grouped = |key: &dyn Fn(usize, usize, usize) -> Vec<usize>| {
            let mut groups = BTreeMap::new();
            for (argument, dim, len) in dims.clone() {
                let new = || Group { members: Vec::new(), len, is_kept: false };
                let group = groups.entry(key(argument, dim, len)).or_insert_with(new);
                if group.members.last().is_none_or(|(last, _)| *last != argument) {
                    group.members.push((argument, dim));
                    group.is_kept |= results.iter().any(|r| r.contains(&arguments[argument][dim]));
                }
            }
            let mut groups: Vec<_> = groups.into_values().collect();
            let elements = |&(argument, _): &(usize, _)| space.arguments[argument].0.len() as u128;
            groups.sort_by_key(|group| Reverse(group.members.iter().map(elements).sum::<u128>()));
            groups
        };
        let mut groups = grouped(&|_, _, len| vec![len]);
        let classes = grouped(&|argument, dim, _| vec![arguments[argument][dim]]);
        groups.retain(|group| classes.iter().all(|class| class.members != group.members));
        let places = groups.len()..groups.len() + classes.len();
        groups.extend(classes);
        groups.extend(grouped(&|argument, dim, _| [&arguments[argument][..], &[dim]].concat()));
        groups.extend(grouped(&|argument, dim, _| vec![argument, dim]));
        Changes { space, groups, classes: places }
    }

    /// Layouts to start from, the most promising first.
    pub(super) fn starts(&self) -> impl Iterator<Item = Layout> {
        let everywhere = move |layout, action| {
            let axes = 0..self.space.axes.len();
            axes.fold(layout, |layout, axis| self.apply(&Change { axis, action }, layout))
        };
        let of_groups = (0..self.classes.end)
            .map(move |group| everywhere(self.space.replicated(), Action::Only(group)));
        let plain = [self.spread(true), self.spread(false)].into_iter().chain(of_groups);
        let filled =
            plain.flat_map(move |layout| [layout.clone(), everywhere(layout, Action::Fill)]);
        filled.chain([self.space.replicated()])
    }

    /// The layout in which each axis in turn splits the class whose pieces are longest by then.
    fn spread(&self, prefers_kept: bool) -> Layout {
        let mut pieces: Vec<_> = self.groups.iter().map(|group| group.len).collect();
        let mut layout = self.space.replicated();
        for (axis, (_, size)) in self.space.axes.iter().enumerate() {
            let merit = |&group: &usize| {
                let is_ample = pieces[group] >= *size;
                (prefers_kept && is_ample && self.groups[group].is_kept, pieces[group])
            };
            if let Some(group) = self.classes.clone().max_by_key(merit) {
                pieces[group] = pieces[group].div_ceil(*size);
                layout = self.apply(&Change { axis, action: Action::Only(group) }, layout);
            }
        }
        layout
    }

    /// The changes to whole classes, and if `is_fine` also those to single arguments.
    pub(super) fn list(&self, is_fine: bool) -> Vec<Change> {
        let coarse = (0..self.classes.end).flat_map(|group| {
            [Action::Only, Action::Split, Action::Add, Action::Unsplit].map(|it| it(group))
        });
        let fine = (self.classes.end..self.groups.len())
            .filter(|_| is_fine)
            .flat_map(|group| [Action::Split(group), Action::Unsplit(group)]);
        let on_each_axis =
            |action| (0..self.space.axes.len()).map(move |axis| Change { axis, action });
        coarse.chain([Action::Fill]).chain(fine).flat_map(on_each_axis).collect()
    }

    pub(super) fn apply(&self, &Change { axis, action }: &Change, mut layout: Layout) -> Layout {
        let (Action::Only(group)
        | Action::Split(group)
        | Action::Add(group)
        | Action::Unsplit(group)) = action
        else {
            for argument in 0..self.space.arguments.len() {
                let piece = |&(dim, len): &(usize, usize)| {
                    let axes = self.space.axes.iter().zip(&layout);
                    let cutting = axes.filter(|(_, splits)| splits[argument] == Some(dim));
                    Reverse(cutting.fold(len, |len, ((_, size), _)| len.div_ceil(*size)))
                };
                let longest = self.space.dims(argument).min_by_key(piece).map(|(dim, _)| dim);
                layout[axis][argument] = layout[axis][argument].or(longest);
            }
            return layout;
        };
        if let Action::Only(_) = action {
            layout[axis].fill(None);
        }
        for &(argument, dim) in &self.groups[group].members {
            let split = &mut layout[axis][argument];
            *split = match action {
                Action::Add(_) => split.or(Some(dim)),
                Action::Unsplit(_) => split.filter(|&split| split != dim),
                _ => Some(dim),
            };
        }
        layout
    }
}
