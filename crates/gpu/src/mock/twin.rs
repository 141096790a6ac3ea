//! Each operation by the CPU's kernel, which defines its bits.

use bytemuck::Pod;
use isoshard_kernels::expression::{self, Input, Output};
use isoshard_kernels::index::{self, Table};
use isoshard_kernels::{self as kernels, Carry, DType, Isa, Slabs, View, ViewMut, factor};
use isoshard_runtime::gpu::Operand;

use super::Block;
use crate::element::with;
use crate::{Factor, Operation, Terms};

/// The right to the mock's memory.
#[derive(Clone, Copy)]
struct Held<'a> {
    out: &'a Operand,
}

/// # Safety
/// Nothing else may touch the memory meanwhile, and `out` may overlap an input only by being one of an `Evaluate`.
pub(super) unsafe fn run(operation: &Operation, out: &Operand) {
    let (isa, held, size) = (Isa::best(), Held { out }, out.element_size());
    match operation {
        Operation::Copy(from) => {
            with!(T sized size => kernels::copy::<T>(isa, &held.view(from), held.target()))
        }
        Operation::Fill(bits) => with!(T sized size => kernels::fill(*bits as T, held.target())),
        Operation::Reverse(from, axes) => {
            with!(T sized size => kernels::reverse::<T>(&held.view(from), axes, held.target()))
        }
        Operation::Evaluate(Terms { function, inputs, corner }) => {
            expression::evaluate(isa, function.twin(), &held.inputs(inputs), corner, held.output());
        }
        Operation::Reduce { op, dtype, x } => {
            expression::reduce_any(isa, *dtype, *op, &held.input(x), held.output())
        }
        Operation::ReduceTerms { op, terms: Terms { function, inputs, corner }, len } => {
            let space = (&corner[..], &[out.shape(), &[*len]].concat()[..]);
            expression::evaluate_reduced(
                isa,
                function.twin(),
                *op,
                &held.inputs(inputs),
                space,
                held.output(),
            );
        }
        Operation::Merge { op, dtype, nodes, merges } => {
            expression::merge_any(isa, *dtype, *op, &held.inputs(nodes), merges, held.output());
        }
        Operation::Dot { factors: [a, b], carry } if size == 8 => {
            kernels::dot::<f64>(
                isa,
                &held.views(&a.slabs),
                &held.views(&b.slabs),
                held.carry(carry).as_ref(),
                held.target(),
            );
        }
        Operation::Dot { factors: [a, b], carry } => held.with_slabs(a, &mut |a| {
            held.with_slabs(b, &mut |b| {
                kernels::dot_widening(isa, a, b, held.carry(carry).as_ref(), held.target())
            });
        }),
        Operation::Eliminate { a, b, order, only } if size == 8 => {
            factor::eliminate::<f64>(
                isa,
                &held.view(a),
                &held.view(b),
                *order,
                *only,
                held.target(),
            );
        }
        Operation::Eliminate { a, b, order, only } => {
            factor::eliminate::<f32>(
                isa,
                &held.view(a),
                &held.view(b),
                *order,
                *only,
                held.target(),
            );
        }
        Operation::Take { table, first, indices, clears } => with!(T sized size => {
            if *clears {
                kernels::fill::<T>(0, held.target());
            }
            index::take::<T>(isa, &held.view(table), *first, &held.view(indices), held.target());
        }),
        &Operation::Scatter { ref indices, ref sources, axis, first, adds } => match adds {
            Some(dtype) => with!(T summing dtype => {
                index::scatter_add::<T>(isa, &held.view(indices), &held.view(sources), Table { view: held.target(), axis, first });
            }),
            None => with!(T sized size => {
                index::scatter::<T>(isa, &held.view(indices), &held.view(sources), Table { view: held.target(), axis, first });
            }),
        },
        Operation::AddNodes { dtype, nodes, merges } => {
            with!(T summing *dtype => index::add_nodes::<T>(isa, &held.view(nodes), merges, held.target()));
        }
    }
}

impl<'a> Held<'a> {
    fn view<T: Pod>(self, operand: &'a Operand) -> View<'a, T> {
        // SAFETY: an operand keeps within its block, whose bytes are initialised, and `run` has the memory.
        unsafe { View::from_raw(first(operand), operand.shape().into(), operand.strides().into()) }
    }

    /// Only one may live at a time.
    fn target<T: Pod>(self) -> ViewMut<'a, T> {
        // SAFETY: as for `view`, and no input overlaps it.
        unsafe {
            ViewMut::from_raw(first(self.out), self.out.shape().into(), self.out.strides().into())
        }
    }

    fn views<T: Pod>(self, operands: &'a [Operand]) -> Vec<View<'a, T>> {
        operands.iter().map(|operand| self.view(operand)).collect()
    }

    fn input(self, operand: &'a Operand) -> Input<'a> {
        let start = |operand| first::<u8>(operand);
        if start(operand) == start(self.out) && operand.strides() == self.out.strides() {
            return Input::Output;
        }
        with!(T sized operand.element_size() => self.view::<T>(operand).into())
    }

    fn inputs(self, operands: &'a [Operand]) -> Vec<Input<'a>> {
        operands.iter().map(|operand| self.input(operand)).collect()
    }

    fn output(self) -> Output<'a> {
        with!(T sized self.out.element_size() => self.target::<T>().into())
    }

    fn carry<T: Pod>(self, carry: &'a Option<(Operand, usize)>) -> Option<Carry<'a, T>> {
        carry.as_ref().map(|(sums, terms)| Carry { sums: self.view(sums), terms: *terms })
    }

    fn with_slabs(self, factor: &'a Factor, body: &mut dyn FnMut(Slabs)) {
        match factor.dtype {
            DType::BF16 => body(Slabs::BF16(&self.views(&factor.slabs))),
            DType::F16 => body(Slabs::F16(&self.views(&factor.slabs))),
            _ => body(Slabs::F32(&self.views(&factor.slabs))),
        }
    }
}

fn first<T>(operand: &Operand) -> *mut T {
    assert!(size_of::<T>() == 1 || size_of::<T>() == operand.element_size(), "wrong element type");
    operand
        .memory()
        .handle::<Block>()
        .0
        .pointer()
        .wrapping_add(operand.first() * operand.element_size())
        .cast()
}
