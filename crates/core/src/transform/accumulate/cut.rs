//! The ways in which a call can work on some rows of a batch without the others.
//!
//! A dimension that runs along the batch has the same number of indices for each row, and those of
//! one row are together: one, or more where later dimensions were flattened into it.

use std::ops::Range;
use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_kernels::expression::{Expression, Term};
use smallvec::{SmallVec, smallvec};

use crate::array_type::ArrayType;
use crate::dtype::Literal;
use crate::linalg::Routine;
use crate::primitive::lookup::{Addressing, Lookup};
use crate::primitive::operation::{Form, Indices, Operation, dim_along};
use crate::primitive::rearrange::{Embedding, Rearrange};
use crate::primitive::section::{Pick, Section};
use crate::primitive::windows::Windows;
use crate::primitive::{Call, Mark, Primitive};
use crate::{Array, Error};

/// One way to cut a call into calls for some rows each.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cut {
    /// What is cut: an index of an operation's space, a dimension of a lookup's shape, or else a
    /// dimension of the array that the primitive describes.
    pub(super) index: usize,
    /// The dimension that is cut in each operand, or `None` for one that is needed whole.
    pub(super) operands: SmallVec<[Option<usize>; 3]>,
    /// That in each result. There is none if the call reduces over the rows.
    pub(super) results: Dims,
}

/// Every way to cut `call`, for a batch of so many `rows`.
pub(super) fn cuts(call: &Call, rows: usize) -> Vec<Cut> {
    let (operands, results) = (&call.operands, &call.results);
    // The same dimension of every operand and result.
    let alike = |dim: usize| Cut {
        index: dim,
        operands: smallvec![Some(dim); operands.len()],
        results: smallvec![dim; results.len()],
    };
    let all_but = |others: &[usize]| {
        (0..results[0].shape.len()).filter(|dim| !others.contains(dim)).map(alike).collect()
    };
    match &call.primitive {
        Primitive::Operation(operation) => {
            (0..operation.space.len()).filter_map(|index| of_operation(operation, index)).collect()
        }
        Primitive::Rearrange(Rearrange::Reshape(result)) => {
            let old = &operands[0].shape;
            (0..old.len()).filter_map(|dim| of_reshape((old, dim), &result.shape, rows)).collect()
        }
        Primitive::Rearrange(Rearrange::Reverse(dims)) => all_but(dims),
        Primitive::Rearrange(Rearrange::Roll { dim, .. }) => all_but(&[*dim]),
        Primitive::Order(order) => all_but(&[order.dim()]),
        Primitive::Rearrange(Rearrange::Extract(pieces)) => {
            let cut = |(index, &len): (usize, &usize)| {
                let results = pieces.iter().map(|(section, _)| spanning(section, index, len));
                Some(Cut { results: results.collect::<Option<_>>()?, ..alike(index) })
            };
            operands[0].shape.iter().enumerate().filter_map(cut).collect()
        }
        Primitive::Rearrange(Rearrange::Embed(embedding)) => {
            let cut = |(index, &len): (usize, &usize)| {
                let mut cut = alike(index);
                for (dim, section) in cut.operands.iter_mut().zip(&embedding.sections) {
                    *dim = Some(spanning(section, index, len)?);
                }
                Some(cut)
            };
            results[0].shape.iter().enumerate().filter_map(cut).collect()
        }
        Primitive::Windows(Windows::Unfold(slides, _)) => {
            (0..operands[0].shape.len() - slides.len()).map(alike).collect()
        }
        Primitive::Windows(Windows::Overlap(slides, result)) => {
            (0..result.shape.len() - slides.len()).map(alike).collect()
        }
        // Each micro-batch finds its own largest index, so it has no use for the second operand.
        Primitive::Lookup(Lookup::Check(_)) => (0..results[0].shape.len())
            .map(|dim| Cut { operands: smallvec![Some(dim)], ..alike(dim) })
            .collect(),
        Primitive::Lookup(Lookup::Take(addressing)) => (0..addressing.shape.len())
            .map(|dim| Cut { operands: lanes(addressing, dim).into_iter().collect(), ..alike(dim) })
            .collect(),
        Primitive::Lookup(Lookup::Scatter(addressing) | Lookup::ScatterAdd(addressing)) => {
            let cut = |index: usize| {
                let [table, indices] = lanes(addressing, index);
                let operands = smallvec![table, indices, Some(index)];
                Cut { index, operands, results: table.into_iter().collect() }
            };
            (0..addressing.shape.len()).map(cut).collect()
        }
        // The columns of a right-hand side are solved for one by one.
        Primitive::Routine(Routine::SolveTriangular(..) | Routine::LuSolve) => {
            let side = |number: usize| (number == 1).then_some(1);
            let cut = Cut { operands: (0..operands.len()).map(side).collect(), ..alike(1) };
            (results[0].shape.len() == 2).then_some(cut).into_iter().collect()
        }
        Primitive::Batched(batched) => (0..batched.depth()).map(alike).collect(),
        Primitive::Mark(Mark::Place(_)) => all_but(&[]),
        Primitive::Routine(_) | Primitive::Mark(_) | Primitive::Custom(_) => Vec::new(),
    }
}

/// The cut along `index`, unless an operand runs along that twice.
fn of_operation(operation: &Operation, index: usize) -> Option<Cut> {
    let only = |indices: &Indices| {
        let mut dims = (0..indices.len()).filter(|&dim| indices[dim] == Some(index));
        Some(dims.next()).filter(|_| dims.next().is_none())
    };
    Some(Cut {
        index,
        operands: operation.indices.iter().map(only).collect::<Option<_>>()?,
        results: (index < operation.rank).then_some(index).into_iter().collect(),
    })
}

/// The cut along `dim` of the `old` shape, if a dimension of the `new` one starts with the same rows.
fn of_reshape((old, dim): (&[usize], usize), new: &[usize], rows: usize) -> Option<Cut> {
    let before = |shape: &[usize], dim: usize| {
        let has_rows = shape[dim] > 0 && shape[dim].is_multiple_of(rows);
        has_rows.then(|| shape[..dim].iter().product::<usize>())
    };
    let outer = before(old, dim)?;
    let index = (0..new.len()).find(|&index| before(new, index) == Some(outer))?;
    Some(Cut { index, operands: smallvec![Some(dim)], results: smallvec![index] })
}

/// Which dimension of `section` is `dim` of its array, if it has all `len` indices of that.
fn spanning(section: &Section, dim: usize, len: usize) -> Option<usize> {
    let kept_before = section.0[..dim].iter().filter(|pick| pick.is_kept).count();
    (section.0[dim] == Pick::range(0..len)).then_some(kept_before)
}

/// The dimensions of the table and of the indices that run along `dim` of a lookup's shape.
fn lanes(addressing: &Addressing, dim: usize) -> [Option<usize>; 2] {
    [&addressing.table, &addressing.indices].map(|own| dim_along(own, dim))
}

impl Cut {
    pub(super) fn is_total(&self) -> bool {
        self.results.is_empty()
    }

    /// `primitive`, with what is cut given the length that `resize` makes of its own.
    pub(super) fn resized(
        &self,
        primitive: &Primitive,
        resize: impl Fn(usize) -> usize,
    ) -> Primitive {
        let (index, mut primitive) = (self.index, primitive.clone());
        let shorten = |len: &mut usize| *len = resize(*len);
        match &mut primitive {
            Primitive::Operation(Operation { space: shape, .. })
            | Primitive::Rearrange(Rearrange::Reshape(ArrayType { shape, .. }))
            | Primitive::Windows(Windows::Overlap(_, ArrayType { shape, .. }))
            | Primitive::Lookup(
                Lookup::Take(Addressing { shape, .. })
                | Lookup::Scatter(Addressing { shape, .. })
                | Lookup::ScatterAdd(Addressing { shape, .. }),
            ) => shorten(&mut shape[index]),
            Primitive::Rearrange(Rearrange::Extract(pieces)) => {
                let sections = Arc::make_mut(pieces).iter_mut().map(|(section, _)| section);
                sections.for_each(|section| shorten(&mut section.0[index].len));
            }
            Primitive::Rearrange(Rearrange::Embed(embedding)) => {
                let Embedding { sections, result, .. } = Arc::make_mut(embedding);
                sections.iter_mut().for_each(|section| shorten(&mut section.0[index].len));
                shorten(&mut result.shape[index]);
            }
            _ => {}
        }
        primitive
    }

    /// The operation of `call` with one more operand, a vector, in place of the index that is cut, if it
    /// uses that as a number. Given the global indices, it draws the whole batch's random numbers.
    pub(super) fn with_index_as_operand(&self, call: &Call) -> Option<Operation> {
        let Primitive::Operation(operation) = &call.primitive else { return None };
        let (old, index) = (operation.expression(&call.operands)?, Term::Index(self.index));
        old.terms().iter().find(|(_, term)| *term == index)?;
        let mut new = Expression::default();
        for &(dtype, term) in old.terms() {
            new.push(dtype, if term == index { Term::Input(call.operands.len()) } else { term });
        }
        let mut operation = Operation {
            form: Form::Fused(new.into(), operation.fold().map(|fold| fold.merge())),
            sharding: Some(call.results[0].sharding.clone()),
            ..operation.clone()
        };
        operation.indices.push(smallvec![Some(self.index)]);
        Some(operation)
    }
}

/// The indices `range` of `dim`, spread over the devices as all of them were.
pub(super) fn sliced(array: &Array, dim: usize, range: Range<usize>) -> Result<Array, Error> {
    if range.len() == array.shape()[dim] {
        return Ok(array.clone());
    }
    let section = Section::whole(array.shape()).with(dim, Pick::range(range));
    Array::apply(Rearrange::Extract([(section, array.sharding().clone())].into()), &[array])
}

/// `pieces` one after another along `dim`, split as each is.
pub(super) fn joined(pieces: &[Array], dim: usize) -> Result<Array, Error> {
    if let [only] = pieces {
        return Ok(only.clone());
    }
    let mut result = pieces[0].of().clone();
    result.shape[dim] = 0;
    let place = |piece| {
        let shape = Array::shape(piece);
        let start = result.shape[dim];
        result.shape[dim] += shape[dim];
        (Section::whole(shape).with(dim, Pick::range(start..result.shape[dim])), piece)
    };
    let sections: Vec<_> = pieces.iter().map(place).collect();
    Array::embed(sections, Literal::ZERO, result)
}
