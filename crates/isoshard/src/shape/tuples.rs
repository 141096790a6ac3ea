//! Groups of labels: `()`, one label, or a tuple of two to six.

use std::fmt::Debug;

use super::info::{AxisInfo, ShapeInfo};
use super::{Binding, Size};
use crate::type_level::list::{Cons, List, Nil, Tuple};
use crate::type_level::{seal, sealed};
use crate::{Axis, MeshAxis, Name, Sharded};

/// `()`, one axis, or a tuple of two to six axes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of tensor axes",
    note = "write `()`, one axis such as `Batch` or `Prime<Batch>`, or a tuple of two to six"
)]
pub trait Axes: Copy + Default + Debug + Send + Sync + 'static {
    /// The same axes, unsharded.
    type Names: Axes;
    /// An index along each axis: `[usize; RANK]`.
    type Index: Copy + Default + AsMut<[usize]>;
    #[doc(hidden)]
    type List: List;
    #[doc(hidden)]
    const INFO: ShapeInfo;
    sealed!();
}

/// `()`, one mesh axis, or a tuple of two to six mesh axes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a mesh axis or a tuple of mesh axes",
    note = "declare mesh axes with `mesh_axes!`"
)]
pub trait MeshAxes: Copy + Default + Debug + Send + Sync + 'static {
    /// The axis named `N`, split over these mesh axes: `N` itself if there are none.
    type Split<N: Name>: Axis<Name = N, Over = Self>;
    #[doc(hidden)]
    type List: List;
    #[doc(hidden)]
    const LABELS: &'static [&'static str];
    sealed!();
}

/// Axes with their sizes: `()`, `Batch.of(8)`, or a tuple such as `(X.of(4), Y.of(2))`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of sizes",
    note = "write `()`, one size such as `Batch.of(8)`, or a tuple of two to six"
)]
pub trait Sizes {
    /// The axes alone.
    type Axes;
    #[doc(hidden)]
    fn into_sizes(self) -> Vec<usize>;
    sealed!();
}

/// Mesh axes with what they stand for: `Data.bound_to(["x"])`, or a tuple of such.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of bindings",
    note = "write one such as `Data.bound_to([\"x\"])`, or a tuple of two to six"
)]
pub trait Bindings {
    /// The mesh axes alone.
    type Axes;
    #[doc(hidden)]
    fn into_bindings(self) -> Vec<Vec<String>>;
    sealed!();
}

macro_rules! list {
    () => { Nil };
    ($key:ty => $item:ty $(, $keys:ty => $items:ty)*) => {
        Cons<$key, $item, list!($($keys => $items),*)>
    };
}

macro_rules! split {
    (0, $name:ty) => { $name };
    ($rank:tt, $name:ty) => { Sharded<$name, Self> };
}

// `(A)` is `A`, so the same text serves rank one, which is the bare label.
macro_rules! rank {
    ($rank:tt: $($value:ident $A:ident $Key:ident),*) => {
        #[allow(unused_parens)]
        const _: () = {
            #[diagnostic::do_not_recommend]
            impl<$($A: Axis),*> Axes for ($($A),*) {
                type Names = ($($A::Name),*);
                type Index = [usize; $rank];
                type List = list!($($A::Name => $A),*);
                const INFO: ShapeInfo = &[$(
                    AxisInfo { name: <$A::Name as Name>::INFO, over: <$A::Over>::LABELS }
                ),*];
                seal!();
            }

            #[diagnostic::do_not_recommend]
            impl<$($A: MeshAxis),*> MeshAxes for ($($A),*) {
                type Split<N: Name> = split!($rank, N);
                type List = list!($($A => $A),*);
                const LABELS: &'static [&'static str] = &[$($A::LABEL),*];
                seal!();
            }

            #[diagnostic::do_not_recommend]
            impl<$($Key, $A: Axis),*> Tuple for list!($($Key => $A),*) {
                type Axes = ($($A),*);
            }

            #[diagnostic::do_not_recommend]
            impl<$($A),*> Sizes for ($(Size<$A>),*) {
                type Axes = ($($A),*);
                fn into_sizes(self) -> Vec<usize> {
                    let ($($value),*) = self;
                    vec![$($value.1),*]
                }
                seal!();
            }

            #[diagnostic::do_not_recommend]
            impl<$($A),*> Bindings for ($(Binding<$A>),*) {
                type Axes = ($($A),*);
                fn into_bindings(self) -> Vec<Vec<String>> {
                    let ($($value),*) = self;
                    vec![$($value.1),*]
                }
                seal!();
            }
        };
    };
}
rank!(0:);
rank!(1: a A KeyA);
rank!(2: a A KeyA, b B KeyB);
rank!(3: a A KeyA, b B KeyB, c C KeyC);
rank!(4: a A KeyA, b B KeyB, c C KeyC, d D KeyD);
rank!(5: a A KeyA, b B KeyB, c C KeyC, d D KeyD, e E KeyE);
rank!(6: a A KeyA, b B KeyB, c C KeyC, d D KeyD, e E KeyE, f F KeyF);
