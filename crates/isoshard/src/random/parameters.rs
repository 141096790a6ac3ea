//! A distribution without its types. It lines parameters up with values, by name if they have names,
//! and puts vectors last, which is how [`Law`] takes them.

use isoshard_core::internal::aligned;
use isoshard_core::random::Law;

use crate::layout::NamedSharding;
use crate::mesh::sharding_along;
use crate::shape::info::{AxisInfo, ShapeInfo};
use crate::tensor::operand::{Operand, positions};
use crate::{Array, Key};

/// An array, with its axes if it is a tensor's.
#[derive(Clone, Debug)]
pub struct Labelled {
    pub(super) array: Array,
    pub(super) axes: Option<ShapeInfo>,
}

/// Where the first parameter has its classes, or the elements of its vectors.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Axis(AxisInfo),
    Dimension(i32),
}

/// A family with its parameters.
#[derive(Clone, Debug)]
pub struct Parameters {
    pub(super) law: Law,
    pub(super) arrays: Vec<Labelled>,
    pub(super) event: Option<Event>,
}

impl Parameters {
    #[track_caller]
    pub(super) fn sample(
        &self,
        key: &Key,
        axes: Option<ShapeInfo>,
        sizes: &[usize],
        sharding: &NamedSharding,
    ) -> Array {
        let (arrays, order) = self.line_up(axes, sizes, sharding);
        if order.is_sorted() {
            return self.law.sample(key, &arrays, sizes, sharding);
        }
        if let Err(error) = sharding.check(sizes) {
            panic!("{}: {error}", self.law.name());
        }
        let sharding = sharding_along(sharding, &order);
        let sizes: Vec<_> = order.iter().map(|&dimension| sizes[dimension]).collect();
        aligned(&self.law.sample(key, &arrays, &sizes, &sharding), &order, order.len())
    }

    #[track_caller]
    pub(super) fn density(&self, Labelled { array, axes }: &Labelled, is_log: bool) -> Array {
        let (arrays, order) = self.line_up(*axes, array.shape(), array.sharding());
        self.law.density(&arrays, &reordered(array, &order), is_log)
    }

    /// The parameters as they broadcast against values, and the order of the values' dimensions then.
    #[track_caller]
    fn line_up(
        &self,
        axes: Option<ShapeInfo>,
        sizes: &[usize],
        sharding: &NamedSharding,
    ) -> (Vec<Array>, Vec<usize>) {
        let mut arrays: Vec<_> =
            self.arrays.iter().map(|labelled| labelled.array.clone()).collect();
        let (name, rank) = (self.law.name(), sizes.len());
        // A class is one number, so such values have no dimension for the event.
        let is_of_classes = matches!(self.law, Law::Categorical(_));
        let Some(axes) = axes else {
            let Some(Event::Dimension(written)) = self.event else {
                return (arrays, (0..rank).collect());
            };
            let (first, own) = (&arrays[0], arrays[0].rank() as i32);
            assert!((-own..own).contains(&written), "{name}: {first} has no dimension {written}");
            let dimension = written.rem_euclid(own) as usize;
            let in_values = (rank + dimension).checked_sub(first.rank()).filter(|_| !is_of_classes);
            arrays[0] = reordered(first, &with_last(first.rank(), Some(dimension)));
            return (arrays, with_last(rank, in_values));
        };
        let event = self.event.map(|event| match event {
            Event::Axis(axis) => axis,
            Event::Dimension(_) => unreachable!("only an array's dimensions have numbers"),
        });
        let order = with_last(rank, event.and_then(|event| event.position_in(axes)));
        let mut lined: Vec<_> = order.iter().map(|&dimension| axes[dimension]).collect();
        lined.extend(event.filter(|_| is_of_classes));
        for (labelled, array) in self.arrays.iter().zip(&mut arrays) {
            let Some(own) = labelled.axes else { continue };
            Operand::new(own, array).assert_meets(&Operand { axes, sizes, sharding }, name);
            *array = aligned(array, &positions(own, &lined), lined.len());
        }
        (arrays, order)
    }
}

/// The dimensions below `rank`, with `last` moved to the end.
fn with_last(rank: usize, last: Option<usize>) -> Vec<usize> {
    (0..rank).filter(|&dimension| Some(dimension) != last).chain(last).collect()
}

fn reordered(array: &Array, order: &[usize]) -> Array {
    if order.is_sorted() { array.clone() } else { array.transpose(order) }
}
