//! The shape of what indices take from a tensor.

use super::info::ShapeInfo;
use super::{Agree, Axes, Select};
use crate::Axis;
use crate::type_level::list::{List, Match, Splice, Tuple};
use crate::type_level::{seal, sealed};

/// Shapes whose axis `A` can be looked up by indices of the shape `I`. Other common axes are batch axes.
#[diagnostic::on_unimplemented(
    message = "cannot look up `{A}` of `{Self}` by indices of the shape `{I}`",
    label = "other common axes must be sharded alike, and the result can have six axes at most"
)]
pub trait Take<A, I>: Axes {
    /// `Self`, with the axes that only `I` has in place of `A`. They may include another `A`.
    type Output: Axes;
    #[doc(hidden)]
    const INDICES: ShapeInfo;
    #[doc(hidden)]
    const AXIS: ShapeInfo;
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<S, A: Axis, I, Kept: Axes + Agree<I>, Own: List, All: Tuple> Take<A, I> for S
where
    S: Select<A, Rest = Kept, List: Splice<A::Name, Own, Output = All>>,
    I: Axes<List: Match<Kept::List, Rest = Own>>,
{
    type Output = All::Axes;
    const INDICES: ShapeInfo = I::INFO;
    const AXIS: ShapeInfo = A::INFO;
    seal!();
}

/// What indices of the shape `I` take from the axis `A` of the shape `S`.
pub type Taken<S, A, I> = <S as Take<A, I>>::Output;
