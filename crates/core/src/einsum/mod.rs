//! `einsum`, as a chain of diagonals, sums and dot products in a fixed order.

mod subscripts;

use std::borrow::Borrow;

use isoshard_kernels::{Dims, ReduceOp};

use self::subscripts::{Label, Subscripts};
use crate::array::{Domain, size_mismatch};
use crate::dtype::wide;
use crate::primitive::operation::{Fold, Form};
use crate::{Array, Error};

impl Array {
    /// Multiplies and sums as NumPy's `einsum` does, with `...`, implicit outputs, repeated
    /// subscripts for diagonals, and broadcasting of dimensions of size 1.
    ///
    /// The order is part of the result, so it never depends on sizes. A subscript that only one
    /// operand has, and the output lacks, is summed first. Operands are then contracted from left to
    /// right. Several contracted subscripts nest in the order in which the left side has them.
    ///
    /// # Errors
    /// If the subscripts are malformed or do not fit the operands, the meshes differ, the elements
    /// have no common type of numbers, or the result is too large or needs a forbidden gather.
    pub fn einsum(subscripts: &str, operands: &[impl Borrow<Array>]) -> Result<Array, Error> {
        Array::contract(subscripts, &Vec::from_iter(operands.iter().map(Borrow::borrow)))
    }

    fn contract(subscripts: &str, operands: &[&Array]) -> Result<Array, Error> {
        if let [a, b] = *operands
            && operands.iter().any(|x| wide(x.dtype()) != x.dtype())
            && !operands.iter().any(|x| x.is_traced())
        {
            // As one operation, the product reads 16-bit floats where they lie.
            return Array::try_composed([a, b], |both| Array::contract(subscripts, &both))?
                .known_good();
        }
        let parsed = Subscripts::parse(subscripts, operands).and_then(|parsed| {
            check_sizes(&parsed, operands)?;
            Ok(parsed)
        });
        let Subscripts { operands: labels, output } =
            parsed.map_err(|error| error.about("einsum"))?;
        let dtype = Domain::Numbers.common_type("einsum", operands.iter().copied())?;

        let mut product: Option<Term> = None;
        for (number, operand) in operands.iter().enumerate() {
            let (earlier, later) = (labels[..number].concat(), labels[number + 1..].concat());
            let is_needed = |label: &Label| output.contains(label) || later.contains(label);
            let is_last = number + 1 == operands.len();

            let mut term =
                Term { array: operand.convert(wide(dtype)), labels: labels[number].clone() };
            let distinct = distinct(&[&term]);
            if distinct.len() < term.labels.len() {
                term = Term::apply(Form::Copy, &[&term], distinct)?;
            }
            let shared =
                term.labels.iter().filter(|label| is_needed(label) || earlier.contains(label));
            let kept: Vec<_> =
                if operands.len() == 1 { output.clone() } else { shared.copied().collect() };
            if kept.len() < term.labels.len() {
                term = Term::apply(Form::Fold(Fold::Reduce(ReduceOp::Sum)), &[&term], kept)?;
            } else if kept != term.labels {
                term = Term::apply(Form::Copy, &[&term], kept)?;
            }

            product = Some(match product {
                None => term,
                Some(left) => {
                    let pair = [&left, &term];
                    let needed = || self::distinct(&pair).into_iter().filter(is_needed).collect();
                    let kept = if is_last { output.clone() } else { needed() };
                    Term::apply(Form::Fold(Fold::Dot), &pair, kept)?
                }
            });
        }
        product.expect("subscripts name at least one operand").array.convert(dtype).known_good()
    }
}

/// An array with a label for each dimension.
struct Term {
    array: Array,
    labels: Vec<Label>,
}

impl Term {
    /// Applies `form`, keeping `kept` and reducing the other labels in order of appearance.
    fn apply(form: Form, terms: &[&Term], kept: Vec<Label>) -> Result<Term, Error> {
        let mut space = kept.clone();
        space.extend(distinct(terms).into_iter().filter(|label| !kept.contains(label)));
        let index =
            |label| space.iter().position(|other| other == label).expect("it is in the space");
        let indices: Vec<Dims> =
            terms.iter().map(|term| term.labels.iter().map(index).collect()).collect();
        let operands: Vec<_> =
            terms.iter().zip(&indices).map(|(t, along)| (&t.array, &along[..])).collect();
        Ok(Term {
            array: Array::indexed("einsum", form, &operands, kept.len(), terms[0].array.dtype())?,
            labels: kept,
        })
    }
}

/// The labels of `terms` in order of first appearance.
fn distinct(terms: &[&Term]) -> Vec<Label> {
    let mut labels = Vec::new();
    for &label in terms.iter().flat_map(|term| &term.labels) {
        if !labels.contains(&label) {
            labels.push(label);
        }
    }
    labels
}

/// Checks all sizes before any work is queued. A size of 1 broadcasts, but not within one operand.
fn check_sizes(subscripts: &Subscripts, operands: &[&Array]) -> Result<(), Error> {
    let dims = subscripts.operands.iter().enumerate().flat_map(|(number, labels)| {
        labels
            .iter()
            .enumerate()
            .map(move |(dim, label)| (label, number, dim, operands[number].shape()[dim]))
    });
    for (place, (label, number, dim, len)) in dims.clone().enumerate() {
        let clashes = |&(other, other_number, _, other_len): &(&Label, usize, usize, usize)| {
            other == label
                && other_len != len
                && (other_number == number || (len != 1 && other_len != 1))
        };
        if let Some((_, other, other_dim, _)) = dims.clone().take(place).find(clashes) {
            let error = size_mismatch((operands[other], other_dim), (operands[number], dim));
            return Err(match label {
                Label::Letter(letter) => error.about(format_args!("subscript '{letter}'")),
                Label::Broadcast(_) => error,
            });
        }
    }
    Ok(())
}
