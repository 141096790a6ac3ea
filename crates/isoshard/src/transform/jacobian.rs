//! Whole derivatives, of the first order and of the second.

use isoshard_core::transform as core;

use super::Loss;
use super::along::{Outline, assert_is_array, refuse};
use super::flat::Flat;
use crate::tree::node::{Node, Slot, Structure};
use crate::tree::retype::{Primed, Retype, Rows, Table, Unchanged};
use crate::type_level::{seal, sealed};
use crate::{Arguments, Array, Tree};

/// Trees that have a derivative with respect to the tree `X`.
///
/// | Part of `Self` | Becomes |
/// | --- | --- |
/// | `Tensor<S>` | `X` with [`S` before all axes](super::Lead) |
/// | `Array` | `X`, which must hold arrays, with this one's dimensions first |
/// | a struct | `BTreeMap<String, BTreeMap<String, Array>>`, by its paths and then by those of `X` |
/// | a container | the same container of these |
#[diagnostic::on_unimplemented(
    message = "no tensor can hold the derivative of `{Self}` with respect to `{X}`",
    label = "it would name an axis twice, or have more than six",
    note = "`rename` the axis in the function; `Prime<A>` is a second name for `A`"
)]
pub trait Jacobian<X>: Tree {
    /// The derivative.
    type Output: Tree;
    #[doc(hidden)]
    const CLASHES: bool;
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<R: Tree + Retype<Rows<X, Unchanged>>, X> Jacobian<X> for R {
    type Output = <R as Retype<Rows<X, Unchanged>>>::Output;
    const CLASHES: bool = <R as Retype<Rows<X, Unchanged>>>::CLASHES;
    seal!();
}

/// Trees with respect to which a loss has a second derivative.
///
/// It is the [`Jacobian`] of the gradient, whose axes are [primed](crate::Prime) and not sharded:
/// `Tensor<(Prime<N>, N)>` for `Tensor<N>`.
#[diagnostic::on_unimplemented(
    message = "no tensor can hold the second derivative with respect to `{Self}`",
    label = "it would name an axis twice, or have more than six"
)]
pub trait Hessian: Tree {
    /// The second derivative.
    type Output: Tree;
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<X: Tree + Retype<Rows<X, Primed>>> Hessian for X {
    type Output = <X as Retype<Rows<X, Primed>>>::Output;
    seal!();
}

/// The derivative of each element that `f` returns with respect to each element of `arguments`, in
/// reverse mode. The result's axes [come first](Jacobian). The work grows with the result's size.
///
/// ```
/// # use isoshard::prelude::*;
/// # axes!(In, Out);
/// let x = Tensor::from_vec(In.of(2), vec![3.0, 4.0])?;
/// let slopes: Tensor<(Out, In), f64> = jacobian(&x, |x| x.square().rename(In, Out));
/// assert_eq!(slopes.to_vec()?, [6.0, 0.0, 0.0, 8.0]);
///
/// let curvature: Tensor<(Prime<In>, In), f64> = hessian(&x, |x| x.sum(In).square());
/// assert_eq!(curvature.to_vec()?, [2.0; 4]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Panics
///
/// If a tensor of the result and one of the arguments use the same mesh axis or different meshes,
/// or `f` takes a tensor and returns an [`Array`]. Some of these are errors of `cargo build`.
#[track_caller]
pub fn jacobian<A: Arguments, R: Jacobian<A::Owned>>(
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> R,
) -> R::Output {
    first_order(arguments, f, |arrays, body| core::jacobian_reverse(arrays, body))
}

/// The [`jacobian`] in forward mode, whose work grows with the size of the arguments.
///
/// # Panics
///
/// As [`jacobian`].
#[track_caller]
pub fn jacobian_forward<A: Arguments, R: Jacobian<A::Owned>>(
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> R,
) -> R::Output {
    first_order(arguments, f, |arrays, body| core::jacobian_forward(arrays, body))
}

/// The [second derivative](Hessian) of `f`: forward mode over reverse mode.
///
/// # Panics
///
/// As [`grad`](super::grad) and [`jacobian`].
#[track_caller]
pub fn hessian<A: Arguments<Owned: Hessian>, L: Loss>(
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> L,
) -> <A::Owned as Hessian>::Output {
    let (flat, arrays) = Flat::<A, L>::new(arguments);
    let gradient = |x: Vec<Array>| core::value_and_grad(&x, flat.body(f)).1;
    let blocks = core::jacobian_forward(&arrays, gradient);
    let both = (&flat.arguments, &arrays[..]);
    Tree::from_node(assemble("hessian", blocks, both, both, Outline::primed))
}

/// Forward or reverse mode: it gives a block for each result and each argument.
type Mode = fn(&[Array], Box<dyn core::Body + '_>) -> Vec<Vec<Array>>;

#[track_caller]
fn first_order<A: Arguments, R: Jacobian<A::Owned>>(
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> R,
    mode: Mode,
) -> R::Output {
    const { assert!(!R::CLASHES, "the result uses a mesh axis twice") };
    let ((flat, arrays), mut results) = (Flat::<A, R>::new(arguments), Vec::new());
    let body = |x| {
        results = flat.body(f)(x);
        results.clone()
    };
    let blocks = mode(&arrays, Box::new(body));
    let (rows, columns) = ((flat.results(), &results[..]), (&flat.arguments, &arrays[..]));
    Tree::from_node(assemble("jacobian", blocks, rows, columns, |outline| outline))
}

/// The tree of the derivatives `blocks` of each of `rows` with respect to each of `columns`.
#[track_caller]
fn assemble(
    name: &str,
    mut blocks: Vec<Vec<Array>>,
    (rows, results): (&Structure, &[Array]),
    (columns, arguments): (&Structure, &[Array]),
    relabel: fn(Outline) -> Outline,
) -> Node {
    let outline = |slot: &Slot, array: &Array| {
        Some(Outline::of(slot.axes.as_ref()?, array, &(0..array.rank()).collect::<Vec<_>>()))
    };
    let (slots, in_table) = (columns.slots(), rows.leaves_in_structs());
    for (number, (row, result)) in rows.slots().iter().zip(results).enumerate() {
        let leading = outline(row, result).map(relabel);
        for ((block, column), argument) in blocks[number].iter_mut().zip(&slots).zip(arguments) {
            *block = block.cast(argument.dtype());
            match (&leading, outline(column, argument)) {
                _ if in_table[number] => {}
                (None, _) => assert_is_array(name, column, argument),
                (Some(_), None) => {}
                (Some(leading), Some(own)) => match leading.before(&own, block) {
                    Ok(placed) => *block = placed,
                    Err(fault) => refuse(name, column, fault),
                },
            }
        }
    }
    let mut blocks = blocks.into_iter();
    rows.graft(&mut |node| {
        if node.is_leaf() {
            return Some(columns.fill(blocks.next()?));
        }
        let by_path = |row| slots.iter().map(|slot| slot.path.clone()).zip(row).collect();
        let paths = node.is_struct().then(|| node.slots())?.into_iter().map(|slot| slot.path);
        Some(paths.zip(blocks.by_ref().map(by_path)).collect::<Table>().to_node())
    })
}
