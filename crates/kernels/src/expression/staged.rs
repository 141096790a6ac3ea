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
    /// The stages of `result`, which is made from the `erfc` of `argument`.
    macro_rules! through_erfc {
        (|$x:ident| $argument:expr, |$erfc:ident| $result:expr) => {
            smallvec![
                routine!(|$x: T| math::erfc_excess($argument)),
                routine!(|$x: T, excess: T| math::erfc_growth($argument, excess)),
                routine!(|$x: T, growth: T, excess: T| {
                    let $erfc = math::erfc_from_stages($argument, growth, excess);
                    $result.canonical()
                }),
            ]
        };
    }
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
            routine!(|x: T, divisor: T| math::gelu_from_divisor(x, divisor).canonical()),
        ],
        Op::GeluSlope => smallvec![
            gelu_exponent,
            gelu_divisor,
            routine!(|x: T, divisor: T| math::gelu_slope_from_divisor(x, divisor).canonical()),
        ],
        Op::Erfc => through_erfc!(|x| x, |erfc| erfc),
        Op::GeluErf => {
            through_erfc!(|x| math::gelu_erfc_argument(x), |erfc| math::gelu_from_erfc(x, erfc))
        }
        _ => return None,
    })
}
