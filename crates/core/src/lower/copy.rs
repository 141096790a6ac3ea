//! The tasks that copy one part into another.

use std::sync::Arc;

use isoshard_gpu::{Function, Operation, Terms};
use isoshard_kernels::expression::{Compiled, Expression, Input, Output, Term, evaluate};
use isoshard_kernels::{self as kernels, Dims, Isa};
use isoshard_layout::{Device, Region};
use isoshard_runtime::ranks::{Key, Step};
use isoshard_runtime::{Access, Part, Read, Write};

use super::tiles;
use crate::dtype::with_type;
use crate::{DType, Runtime};

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Local,
    Transfer,
    /// For a user's eyes, so every NaN becomes the one NaN.
    Outward,
}

/// Submits the tasks that copy `from` into `to`. Those of a transfer count the bytes that they move.
pub(crate) fn copy(runtime: &Runtime, dtype: DType, from: &Part, to: &Part, is_transfer: bool) {
    submit(runtime, dtype, from, to, if is_transfer { Purpose::Transfer } else { Purpose::Local });
}

/// [`copy`] for values that leave an array.
pub(crate) fn copy_out(runtime: &Runtime, dtype: DType, from: &Part, to: &Part) {
    submit(runtime, dtype, from, to, Purpose::Outward);
}

/// Submits the sending of `part` to a rank, under a key.
pub(crate) fn send(
    runtime: &Runtime,
    step: &Step,
    dtype: DType,
    (to, key): (usize, Key),
    part: &Part,
) {
    if part.is_in_order() || part.size() / dtype.size() < runtime.grain() / 16 {
        return step.send(to, key, part);
    }
    // A message is packed element by element, where this copy is blocked and vectorised.
    let straight = runtime.allocate(&part.shape(), dtype, part.owner().unwrap_or(Device::cpu(0)));
    copy(runtime, dtype, part, &straight, false);
    step.send(to, key, &straight);
}

fn submit(runtime: &Runtime, dtype: DType, from: &Part, to: &Part, purpose: Purpose) {
    let (shape, isa) = (from.shape(), runtime.isa());
    let elements = from.size() / dtype.size();
    let is_for_the_host = [from, to].iter().any(|view| runtime.is_unwieldy(view, to));
    let settles = purpose == Purpose::Outward && dtype.is_float();
    let spawn = |tile: Region| {
        let access = Access::new([from.slice(&tile)], [to.slice(&tile)]).overwriting();
        let access = match purpose {
            Purpose::Transfer => access.named("transfer").transfer(),
            _ => access.named("copy"),
        };
        if let Some(gpu) = runtime.gpu_of(to).filter(|_| !is_for_the_host) {
            let canonical = settles.then(|| Arc::new(Function::new(&identity(dtype))));
            return gpu.spawn(access, move |reads, out| match canonical {
                Some(function) => Operation::Evaluate(Terms {
                    function,
                    inputs: reads.to_vec(),
                    corner: Dims::from_elem(0, out.shape().len()),
                }),
                None => Operation::Copy(reads[0].clone()),
            });
        }
        let weight = tiles::weight(runtime, elements);
        runtime.executor().spawn_kernel(access, weight, move |reads, writes| {
            let (from, to) = (&reads[0], &mut writes[0]);
            if settles {
                settle(isa, dtype, from, to);
            } else {
                with_type!(sized T = dtype => kernels::copy::<T>(isa, &from.view(), to.view()));
            }
            Ok(())
        });
    };
    tiles::for_each_tile(runtime, &shape, [from, to], spawn);
}

/// Copies floats on the host, with every NaN as the one NaN.
fn settle(isa: Isa, dtype: DType, from: &Read, to: &mut Write) {
    if let DType::F32 | DType::F64 = dtype {
        return with_type!(float T = dtype => kernels::canonical::<T>(isa, &from.view(), to.view()));
    }
    // That kernel has no form for 16 bits.
    let (from, function) = (from.view(), Compiled::new(&identity(dtype)));
    let corner = Dims::from_elem(0, from.shape().len());
    evaluate(isa, &function, &[Input::U16(from)], &corner, Output::U16(to.view()));
}

/// As every function does, it gives any NaN as the one NaN.
fn identity(dtype: DType) -> Expression {
    let mut expression = Expression::default();
    expression.push(dtype, Term::Input(0));
    expression
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Array, Element, bf16, f16};

    /// The bits that `values` have once they have left their array.
    fn copied_out<T: Element>(values: [T; 2]) -> [u16; 2] {
        let (runtime, array) =
            (Runtime::current(), Array::from_slice(&[2], &values, None).unwrap());
        let out = runtime.allocate(&[2], T::DTYPE, Device::cpu(0));
        copy_out(&runtime, T::DTYPE, array.parts().next().unwrap(), &out);
        Access::new([out], []).run(|reads, _| [0, 1].map(|at| reads[0].view().get(&[at]))).unwrap()
    }

    #[test]
    fn a_nan_of_16_bits_leaves_as_the_one_nan() {
        // A negative NaN with a payload, and negative infinity.
        assert_eq!(copied_out([0xfe01, 0xfc00].map(f16::from_bits)), [0x7e00, 0xfc00]);
        assert_eq!(copied_out([0xffc1, 0xff80].map(bf16::from_bits)), [0x7fc0, 0xff80]);
    }
}
