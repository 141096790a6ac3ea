//! The tasks that copy one part into another.

use std::sync::Arc;

use isoshard_gpu::{Function, Operation, Terms};
use isoshard_kernels as kernels;
use isoshard_kernels::expression::{Expression, Term};
use isoshard_layout::{Device, Region};
use isoshard_runtime::ranks::{Key, Step};
use isoshard_runtime::{Access, Part};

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
    let spawn = |tile: Region| {
        let access = Access::new([from.slice(&tile)], [to.slice(&tile)]).overwriting();
        let access = match purpose {
            Purpose::Transfer => access.named("transfer").transfer(),
            _ => access.named("copy"),
        };
        if let Some(gpu) = runtime.gpu_of(to).filter(|_| !is_for_the_host) {
            let canonical =
                (purpose == Purpose::Outward && dtype.is_float()).then(|| identity(dtype));
            return gpu.spawn(access, move |reads, out| match canonical {
                Some(function) => Operation::Evaluate(Terms {
                    function,
                    inputs: reads.to_vec(),
                    corner: out.shape().into(),
                }),
                None => Operation::Copy(reads[0].clone()),
            });
        }
        runtime.executor().spawn_kernel(access, tiles::weight(runtime, elements), move |reads, writes| {
            let (from, to) = (&reads[0], &mut writes[0]);
            if purpose == Purpose::Outward && matches!(dtype, DType::F32 | DType::F64) {
                with_type!(float T = dtype => kernels::canonical::<T>(isa, &from.view(), to.view()));
            } else {
                with_type!(sized T = dtype => kernels::copy::<T>(isa, &from.view(), to.view()));
            }
            Ok(())
        });
    };
    tiles::for_each_tile(runtime, &shape, [from, to], spawn);
}

/// As every function does, it gives any NaN as the one NaN.
fn identity(dtype: DType) -> Arc<Function> {
    let mut expression = Expression::default();
    expression.push(dtype, Term::Input(0));
    Arc::new(Function::new(&expression))
}
