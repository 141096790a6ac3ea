//! An expression at every index of a space, which is cut into planes for the machine.

use std::ptr;

use smallvec::{SmallVec, smallvec};

use super::compile::{Compiled, Leaf};
use super::machine::{Machine, Source};
use super::operand::{Input, Output, Raw};
use crate::loops::{Axis, Loops};
use crate::strided::Strided;
use crate::{Dims, Isa};

/// One number for the output or what stands in for it, then one for each leaf.
pub(super) type Numbers = SmallVec<[usize; 12]>;

/// Writes `expression` at each index of `out`. Any NaN in the result is the one NaN.
///
/// The inputs have the shape of `out`, and are broadcast by their zero strides.
/// [`Term::Index`](super::Term::Index) counts from `corner`.
///
/// ```
/// # use isoshard_kernels::expression::{Compiled, Expression, Op, Term, evaluate};
/// # use isoshard_kernels::{DType, Isa, View, ViewMut};
/// let mut sum = Expression::default();
/// let terms = [Term::Input(0), Term::Index(0)].map(|term| sum.push(DType::I64, term));
/// sum.apply(DType::I64, Op::Add, &terms);
///
/// let (x, mut out) = (View::new(&[10_u64, 20, 30], &[3]), [0_u64; 3]);
/// evaluate(Isa::best(), &Compiled::new(&sum), &[x.into()], &[5], ViewMut::new(&mut out, &[3]).into());
/// assert_eq!(out, [15, 26, 37]);
/// ```
///
/// # Panics
/// If the shapes differ, or the elements of a view have another size than the expression says.
pub fn evaluate(
    isa: Isa,
    expression: &Compiled,
    inputs: &[Input],
    corner: &[usize],
    mut out: Output,
) {
    let out = out.raw();
    assert_eq!(out.size, expression.dtype.size(), "evaluate: the result has another size");
    let leaves = Leaves::new(expression, inputs, (corner, out.shape), Some(out));
    let Some(mut outer) = leaves.loops(out.shape, out.strides) else { return };
    let along = outer.pop();
    let crossed = (1..along.strides.len()).find(|&operand| along.strides[operand] > 1);
    let down = crossed.and_then(|leaf| outer.take_contiguous(leaf)).unwrap_or_else(|| outer.pop());

    Machine::with(isa, expression, &mut leaves.sources(&down, &along), |machine| {
        outer.for_each(|offsets| {
            leaves.aim(machine, |leaf| offsets[1 + leaf]);
            let first = out.first.wrapping_add(offsets[0] * out.size);
            let (step_down, across) = (down.strides[0] * out.size, along.strides[0] * out.size);
            // SAFETY: the plane lies in every view. The output is exclusive, so that no leaf
            // overlaps it but itself.
            unsafe {
                machine.plane(Strided { first, down: step_down, across }, [down.len, along.len])
            };
        });
    });
}

/// Where the leaves of an expression lie. An index is a leaf of bytes whose addresses are its values.
pub(super) struct Leaves<'a> {
    places: SmallVec<[Place<'a>; 8]>,
    /// A one with zeros on either side, of which the strides of each index are a window.
    unit: Dims,
}

struct Place<'a> {
    first: *const u8,
    size: usize,
    /// The strides, or else the axis of an index.
    strides: Result<&'a [usize], usize>,
}

impl<'a> Leaves<'a> {
    /// Checks the inputs against the expression and the shape. `out` is for [`Input::Output`].
    #[inline]
    pub(super) fn new(
        expression: &Compiled,
        inputs: &'a [Input],
        (corner, shape): (&[usize], &[usize]),
        out: Option<Raw<'a>>,
    ) -> Self {
        let mut leaves = Leaves { places: SmallVec::new(), unit: Dims::new() };
        for &leaf in &expression.leaves {
            leaves.places.push(match leaf {
                Leaf::Input { number, size } => {
                    let raw = inputs[number].raw().or(out).expect("a reduction is not in place");
                    assert_eq!(raw.size, size, "input {number} has elements of another size");
                    assert!(raw.shape.iter().eq(shape), "input {number} has another shape");
                    Place { first: raw.first, size, strides: Ok(raw.strides) }
                }
                Leaf::Index { axis } => {
                    assert!(axis < shape.len(), "there is no axis {axis} to count along");
                    leaves.unit =
                        (0..2 * shape.len()).map(|at| usize::from(at == shape.len())).collect();
                    Place {
                        first: ptr::without_provenance(corner[axis]),
                        size: 1,
                        strides: Err(axis),
                    }
                }
            });
        }
        leaves
    }

    /// The strides of a leaf, in elements.
    #[inline]
    pub(super) fn strides(&self, leaf: usize) -> &[usize] {
        let rank = self.unit.len() / 2;
        self.places[leaf].strides.unwrap_or_else(|axis| &self.unit[rank - axis..][..rank])
    }

    /// Loops over the first axes, which have the lengths `shape`, in the order of `strides`.
    #[inline]
    pub(super) fn loops(&self, shape: &[usize], strides: &[usize]) -> Option<Loops<Numbers>> {
        let strides =
            |operand: usize| operand.checked_sub(1).map_or(strides, |leaf| self.strides(leaf));
        Loops::with(shape, smallvec![0; 1 + self.places.len()], strides)
    }

    /// The leaves over planes with these axes.
    #[inline]
    pub(super) fn sources(
        &self,
        down: &Axis<Numbers>,
        along: &Axis<Numbers>,
    ) -> SmallVec<[Source; 8]> {
        let strides = down.strides[1..].iter().zip(&along.strides[1..]);
        let source = |(&Place { first, size, .. }, (down, across)): (&Place, (&usize, &usize))| {
            Source::new(Strided { first, down: down * size, across: across * size })
        };
        self.places.iter().zip(strides).map(source).collect()
    }

    /// Lets the machine's plane start `offset` elements into each leaf.
    #[inline]
    pub(super) fn aim(&self, machine: &mut Machine, offset: impl Fn(usize) -> usize) {
        for (leaf, (source, place)) in machine.sources.iter_mut().zip(&self.places).enumerate() {
            source.plane.first = place.first.wrapping_add(offset(leaf) * place.size);
        }
    }
}
