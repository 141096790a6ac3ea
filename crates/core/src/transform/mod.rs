//! Transforms, on flat lists of arrays. The `isoshard` crate gives them trees and types.
//!
//! Each traces a function, maps its graph to another by the rules of the primitives, and calls that.
//! The call is recorded in its turn if an argument is traced, so transforms nest in any order.
//! Arrays that are not of a float type have zeros for derivatives.

mod accumulate;
mod control;
mod examples;
mod forward;
mod jacobian;
mod reverse;
mod scan;
mod transpose;
mod vmap;

pub(crate) use self::accumulate::Accumulation;
pub use self::accumulate::accumulate;
pub use self::control::{custom_jvp, custom_vjp, recompute, stop_gradient};
pub(crate) use self::examples::{jvp_of_examples, transpose_of_examples};
pub use self::forward::jvp;
pub use self::jacobian::{jacobian_forward, jacobian_reverse};
pub use self::reverse::{Pullback, value_and_grad, vjp};
pub use self::scan::scan;
pub(crate) use self::transpose::transposed;
pub(crate) use self::vmap::batched;
pub use self::vmap::{vmap, vmap_with_clash};
use crate::array_type::ArrayType;
use crate::error::refuse;
pub use crate::graph::Function;
use crate::{Array, Error};

/// A function that a transform calls once, with stand-ins.
pub trait Body: FnOnce(Vec<Array>) -> Vec<Array> {}
impl<F: FnOnce(Vec<Array>) -> Vec<Array>> Body for F {}

/// Whether an enclosing transform records what is done with any of `arrays`.
pub fn is_traced(arrays: &[Array]) -> bool {
    crate::graph::innermost(arrays).is_some()
}

/// `arrays`, placed as `types` say. It is an error if they differ otherwise; `what` names them.
fn conform<'a>(
    what: &str,
    arrays: &[Array],
    types: impl ExactSizeIterator<Item = &'a ArrayType>,
) -> Result<Vec<Array>, Error> {
    if arrays.len() != types.len() {
        refuse!(Shape, "{what}: there are {} arrays for {} values", arrays.len(), types.len());
    }
    let place = |(array, of): (&Array, &ArrayType)| {
        if array.dtype() != of.dtype || array.shape() != &of.shape[..] {
            refuse!(Shape, "{what}: {array} does not have the element type and the shape of {of}");
        }
        array.placed(&of.sharding)
    };
    arrays.iter().zip(types).map(place).collect()
}

/// What a rule returned, placed as `of`.
fn settle(array: &Array, of: &ArrayType) -> Result<Array, Error> {
    let fits = array.dtype() == of.dtype && array.shape() == &of.shape[..];
    assert!(fits, "a rule gave {array} for {of}");
    array.placed(&of.sharding)
}

/// Adds a cotangent to those that a value of the type `of` has had so far.
fn add_cotangent(sum: &mut Option<Array>, term: &Array, of: &ArrayType) -> Result<(), Error> {
    let term = settle(term, of)?;
    *sum = Some(match sum.take() {
        Some(sum) => sum + term,
        None => term,
    });
    Ok(())
}
