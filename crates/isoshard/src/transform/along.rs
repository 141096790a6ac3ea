//! The axes that a transform takes away from its arguments, and puts before its results.

use std::fmt::Display;

use crate::layout::NamedSharding;
use crate::mesh::sharding_along;
use crate::shape::info::{AxisInfo, ShapeInfo};
use crate::shape::{Axes, Distinct};
use crate::tensor::operand::{Operand, positions};
use crate::tree::node::{At, Slot, Structure};
use crate::tree::retype::{StackAll, Unstack};
use crate::type_level::{seal, sealed};
use crate::{Arguments, Array, Tree};

/// What the arguments `A` can be mapped along.
///
/// | `Self` | Leaves of `A` | Each loses |
/// | --- | --- | --- |
/// | an axis, or a tuple of axes | tensors, or in a [`Stacked`](crate::Stacked) | those axes, found by name |
/// | `i32` | arrays | that dimension; `-1` is the last |
/// | `[i32; N]` | arrays, in a tuple of `N` items | the dimension given for its item |
#[diagnostic::on_unimplemented(
    message = "cannot map `{A}` along `{Self}`",
    label = "every tensor must have this axis, sharded the same way",
    note = "let the function capture what is not mapped, and pass a struct as a `Stacked`"
)]
pub trait Along<A> {
    /// The arguments at one index.
    type Example: Arguments;
    /// The axes as they are sharded in `A`, or [`Numbered`].
    type Axes;
    #[doc(hidden)]
    fn selection(self) -> Selection;
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<P: Distinct, A: Unstack<P>> Along<A> for P {
    type Example = A::Output;
    type Axes = A::Picked;
    fn selection(self) -> Selection {
        Selection::Named(A::Picked::INFO)
    }
    seal!();
}

#[diagnostic::do_not_recommend]
impl<A: Arguments> Along<A> for i32 {
    type Example = A;
    type Axes = Numbered;
    fn selection(self) -> Selection {
        Selection::Same(self)
    }
    seal!();
}

#[diagnostic::do_not_recommend]
impl<A: Arguments, const N: usize> Along<A> for [i32; N] {
    type Example = A;
    type Axes = Numbered;
    fn selection(self) -> Selection {
        Selection::ByItem(self.into())
    }
    seal!();
}

/// A dimension of arrays, which has no name and changes no type.
#[derive(Debug)]
#[non_exhaustive]
pub struct Numbered;

/// Axes that can go before those of each tensor in the tree `R`.
#[diagnostic::on_unimplemented(
    message = "cannot put `{Self}` before the axes of `{R}`",
    label = "the result would name an axis twice, or have more than six",
    note = "`rename` the axis in the function; `Prime<A>` is a second name for `A`"
)]
pub trait Lead<R> {
    /// `R` with these axes first in each tensor, and a [`Stacked`](crate::Stacked) for each struct.
    type Output: Tree;
    #[doc(hidden)]
    const CLASHES: bool;
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<S: Axes<List: StackAll<R>>, R> Lead<R> for S {
    type Output = <S::List as StackAll<R>>::Output;
    const CLASHES: bool = S::List::CLASHES;
    seal!();
}

#[diagnostic::do_not_recommend]
impl<R: Tree> Lead<R> for Numbered {
    type Output = R;
    const CLASHES: bool = false;
    seal!();
}

/// An [`Along`] without its type.
#[derive(Debug)]
pub enum Selection {
    Named(ShapeInfo),
    Same(i32),
    ByItem(Vec<i32>),
}

/// Where the selected axes are in the arguments of the transform `name`.
pub(super) struct Mapped {
    name: &'static str,
    /// For each array, its selected dimensions.
    pub(super) dimensions: Vec<Vec<usize>>,
    /// The axes, if they have names.
    leading: Option<Outline>,
}

impl Mapped {
    #[track_caller]
    pub(super) fn find(
        name: &'static str,
        selection: Selection,
        (structure, arrays): (&Structure, &[Array]),
    ) -> Self {
        assert!(!arrays.is_empty(), "{name}: the arguments hold no tensor or array");
        let numbers = match selection {
            Selection::Named(axes) => return Self::named(name, axes, structure, arrays),
            Selection::Same(number) => vec![number; arrays.len()],
            Selection::ByItem(numbers) => {
                let Some(items) = structure.items().filter(|items| items.len() == numbers.len())
                else {
                    panic!("{name}: {numbers:?} needs a tuple of {} arguments", numbers.len());
                };
                let each = items.iter().zip(numbers);
                each.flat_map(|(item, number)| vec![number; item.slots().len()]).collect()
            }
        };
        let mut dimensions = Vec::new();
        for ((slot, array), number) in structure.slots().iter().zip(arrays).zip(numbers) {
            assert_is_array(name, slot, array);
            let rank = array.rank() as i32;
            if !(-rank..rank).contains(&number) {
                refuse(name, slot, format_args!("{array} has no dimension {number}"));
            }
            dimensions.push(vec![number.rem_euclid(rank) as usize]);
        }
        Mapped { name, dimensions, leading: None }
    }

    #[track_caller]
    fn named(name: &'static str, axes: ShapeInfo, structure: &Structure, arrays: &[Array]) -> Self {
        let (mut dimensions, mut leading) = (Vec::new(), None::<Outline>);
        for (slot, array) in structure.slots().iter().zip(arrays) {
            // Only a `Stacked` can hold an array here. It promises a size, but no split.
            let Some(own) = &slot.axes else {
                dimensions.push(vec![0]);
                continue;
            };
            let found = positions(axes, own);
            let outline = Outline::of(axes, array, &found);
            if let Some(conflict) =
                leading.as_ref().and_then(|l| l.operand().conflict(&outline.operand()))
            {
                refuse(name, slot, conflict);
            }
            leading = leading.filter(|first| !first.sharding.is_unplaced()).or(Some(outline));
            dimensions.push(found);
        }
        let leading = leading.or_else(|| Some(Outline::of(axes, &arrays[0], &[0])));
        Mapped { name, dimensions, leading }
    }

    /// `results`, whose first dimensions are the selected ones, split as their types will say.
    #[track_caller]
    pub(super) fn settle(&self, structure: &Structure, mut results: Vec<Array>) -> Vec<Array> {
        for (slot, array) in structure.slots().iter().zip(&mut results) {
            match (&self.leading, &slot.axes) {
                (None, _) => assert_is_array(self.name, slot, array),
                (Some(_), None) => {}
                (Some(leading), Some(axes)) => {
                    let own: Vec<_> = (leading.sizes.len()..array.rank()).collect();
                    match leading.before(&Outline::of(axes, array, &own), array) {
                        Ok(placed) => *array = placed,
                        Err(fault) => refuse(self.name, slot, fault),
                    }
                }
            }
        }
        results
    }

    /// The axes with their splits, if they have names.
    pub(super) fn leading(&self) -> Option<Operand<'_>> {
        self.leading.as_ref().map(Outline::operand)
    }
}

/// Some of a tensor's axes, with their sizes and splits.
pub(super) struct Outline {
    axes: Vec<AxisInfo>,
    sizes: Vec<usize>,
    sharding: NamedSharding,
}

impl Outline {
    /// Those `dimensions` of `array`, under the names `axes`.
    pub(super) fn of(axes: &[AxisInfo], array: &Array, dimensions: &[usize]) -> Self {
        let sharding = sharding_along(array.sharding(), dimensions);
        let sizes = dimensions.iter().map(|&dimension| array.shape()[dimension]).collect();
        Outline { axes: axes.into(), sizes, sharding }
    }

    /// The primes of the same axes, which are not split.
    pub(super) fn primed(mut self) -> Self {
        for axis in &mut self.axes {
            axis.name.primes += 1;
            axis.over = &[];
        }
        Outline { sharding: NamedSharding::unplaced(), ..self }
    }

    /// `array`, which has these axes and then those of `inner`, split as they are.
    pub(super) fn before(&self, inner: &Outline, array: &Array) -> Result<Array, String> {
        let sharding = self.operand().join(&inner.operand())?;
        if sharding == *array.sharding() {
            return Ok(array.clone());
        }
        array.device_put(&sharding).map_err(|error| error.to_string())
    }

    fn operand(&self) -> Operand<'_> {
        Operand { axes: &self.axes, sizes: &self.sizes, sharding: &self.sharding }
    }
}

/// A tensor's type cannot follow a change to a dimension that has only a number.
#[track_caller]
pub(super) fn assert_is_array(name: &str, slot: &Slot, array: &Array) {
    if slot.axes.is_some() {
        let advice = "use tensors with named axes throughout, or arrays throughout";
        refuse(name, slot, format_args!("{array} is a `Tensor` among `Array`s; {advice}"));
    }
}

#[track_caller]
pub(super) fn refuse(name: &str, slot: &Slot, fault: impl Display) -> ! {
    panic!("{name}{}: {fault}", At(&slot.path))
}
