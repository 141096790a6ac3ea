//! The functions that run as several routines, one after another.
//!
//! A long function is one chain of dependent operations, and the processor can look only far enough ahead to
//! overlap two or three of those. A stage's chain is short, so many more overlap.

use smallvec::{SmallVec, smallvec};

use super::Op;
use super::routine::{Routine, routine};
use crate::math::{self, Real};
use crate::{DType, Float};

type Stages = SmallVec<[Routine; 3]>;

/// The routines of `op`, if it runs in stages. Each takes the operand, and then what the stages before it gave,
/// the latest first.
pub(super) fn stages(op: Op, dtype: DType) -> Option<Stages> {
    match dtype {
        DType::F32 => of::<f32>(op),
        DType::F64 => of::<f64>(op),
        _ => None,
    }
}

fn of<T: Float + Real>(op: Op) -> Option<Stages> {
    let gelu_exponent = routine!(|x: T| math::gelu_exponent(x));
    let gelu_divisor = routine!(|_x: T, exponent: T| math::gelu_divisor(exponent));
    Some(match op {
        Op::Sigmoid => smallvec![
            routine!(|x: T| math::decay(x)),
            routine!(|x: T, decay: T| math::sigmoid_from_decay(x, decay).canonical()),
        ],
        Op::Gelu => smallvec![
            gelu_exponent,
            gelu_divisor,
            routine!(|x: T, divisor: T| (x / divisor).canonical()),
        ],
        Op::GeluSlope => smallvec![
            gelu_exponent,
            gelu_divisor,
            routine!(|x: T, divisor: T| math::gelu_slope_from_divisor(x, divisor).canonical()),
        ],
        Op::Erfc => smallvec![
            routine!(|x: T| math::erfc_excess(x)),
            routine!(|x: T, excess: T| math::erfc_growth(x, excess)),
            routine!(
                |x: T, growth: T, excess: T| math::erfc_from_stages(x, growth, excess).canonical()
            ),
        ],
        _ => return None,
    })
}
