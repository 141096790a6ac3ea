//! Element types, casts, promotion, and elementwise operations.

use isoshard_core::linalg::{VectorNorm, vector_norm};
use isoshard_core::transform::vjp;
use isoshard_core::{Array, DType, Element, Float, bf16, f16};
use rand::prelude::*;

use crate::harness::{Case, case, several};
use crate::inputs::{ALL_FLOATS, between, drawn, floats, integers};
use crate::values::{assert_panics, assert_same, vector};

type Unary = fn(&Array) -> Array;
type Binary = fn(&Array, &Array) -> Array;

pub(crate) const UNARY: &[(&str, Unary)] = &[
    ("negative", |x| -x),
    ("abs", Array::abs),
    ("sign", Array::sign),
    ("floor", Array::floor),
    ("ceil", Array::ceil),
    ("round", Array::round),
    ("square", Array::square),
    ("reciprocal", Array::reciprocal),
    ("sqrt", |x| x.abs().sqrt()),
    ("rsqrt", |x| x.abs().rsqrt()),
    ("exp", Array::exp),
    ("expm1", Array::expm1),
    ("log", |x| x.abs().log()),
    ("log1p", |x| x.abs().log1p()),
    ("sin", Array::sin),
    ("cos", Array::cos),
    ("tanh", Array::tanh),
    ("sigmoid", Array::sigmoid),
    ("erf", Array::erf),
    ("erfc", Array::erfc),
    ("erfinv", |x| (x / 2.5).erfinv()),
    ("relu", Array::relu),
    ("silu", Array::silu),
    ("softplus", Array::softplus),
    ("gelu", Array::gelu),
    ("gelu_erf", Array::gelu_erf),
];

pub(crate) const BINARY: &[(&str, Binary)] = &[
    ("add", |a, b| a + b),
    ("subtract", |a, b| a - b),
    ("multiply", |a, b| a * b),
    ("divide", |a, b| a / b),
    ("pow", |a, b| a.abs().pow(b)),
    ("maximum", |a, b| a.maximum(b)),
    ("minimum", |a, b| a.minimum(b)),
    ("clip", |a, b| a.clip(b, 1.0)),
    ("mul_add", |a, b| a.mul_add(b, a)),
    ("select", |a, b| a.less(b * 0.5).select(a, b)),
];

pub(crate) fn cases() -> Vec<Case> {
    let unary = UNARY.iter().map(|(name, f)| case(*name, [floats(&[5, 7])], |x| f(&x[0])));
    let binary = BINARY
        .iter()
        .map(|(name, f)| case(*name, [floats(&[4, 1, 6]), floats(&[5, 6])], |x| f(&x[0], &x[1])));
    let mut cases: Vec<_> = unary.chain(binary).map(|case| case.in_types(ALL_FLOATS)).collect();
    cases.extend([
        several("comparisons", [floats(&[5, 1]), floats(&[5, 7])], |x| {
            let (a, b) = (x[0].round(), x[1].round());
            let either = a.less(&b) ^ a.greater_equal(0) | !a.is_close(&x[1], 0.1, 0.2);
            vec![either, a.equal(&b) & (1.0 / b).is_finite(), x[1].log().is_nan()]
        })
        .in_types(ALL_FLOATS),
        several("casts", [between(-300.0..300.0, &[4, 5])], |x| {
            DType::ALL.iter().map(|&dtype| x[0].cast(dtype)).collect()
        })
        .rough(),
        case("bitcast", [floats(&[9])], |x| x[0].cast(DType::F32).bitcast(DType::I32)),
        case("mixed floats", [floats(&[4, 5]), floats(&[5])], |x| {
            x[0].cast(DType::F16) * x[1].cast(DType::BF16) * x[0].greater(0)
        })
        .rough(),
        case("norm", [floats(&[4, 5])], |x| vector_norm(&x[0], VectorNorm::Two)),
        several("like", [floats(&[4, 5])], |x| vec![x[0].ones_like(), x[0].full_like(0.3) * &x[0]]),
        several(
            "mixed integers",
            [drawn(&[6], SmallRng::random::<i8>), integers(DType::U16, &[4, 6])],
            |x| vec![&x[0] * &x[1], x[0].less(&x[1])],
        ),
    ]);
    cases.extend([DType::I8, DType::U16, DType::I32, DType::U64].map(|dtype| {
        several(dtype.name(), [integers(dtype, &[5, 7]), integers(dtype, &[7])], |x| {
            let (a, b) = (&x[0], &x[1]);
            let bits = (a << (b & 7)) | !(a >> 3) ^ b;
            vec![(a + b) * a - b, a / b, -(a % b).abs(), bits, a.sign().maximum(b)]
        })
    }));
    cases
}

#[test]
fn every_type_keeps_its_values() {
    fn check<T: Element>(values: [T; 3]) {
        let folder = tempfile::tempdir().unwrap();
        let (array, path) = (vector(&values), folder.path().join("a.npy"));
        assert_eq!(array.to_vec::<T>().unwrap(), values);
        assert_eq!(array.zeros_like().full_like(false).maximum(&array).dtype(), T::DTYPE);
        match array.save_npy(&path) {
            Ok(()) => assert_same(&Array::load_npy(&path, None).unwrap(), &values),
            Err(error) => assert!(T::DTYPE == DType::BF16, "{error}"),
        }
    }
    macro_rules! extremes {
        ($($T:ty),*) => { $(check([<$T>::MIN, <$T>::default(), <$T>::MAX]);)* };
    }
    extremes!(i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64);
    check([true, false, true]);
}

#[test]
fn casts_saturate_wrap_and_round_once() {
    let x = vector(&[f64::NAN, -1.9, 300.7, f64::NEG_INFINITY, -0.0]);
    assert_same(&x.cast(DType::I8), &[0_i8, -1, 127, -128, 0]);
    assert_same(&x.cast(DType::U16), &[0_u16, 0, 300, 0, 0]);
    assert_same(&x.cast(DType::Bool), &[true, true, true, true, false]);
    assert_same(&vector(&[257, -1]).cast(DType::U8), &[1_u8, 255]);

    // By way of `f32`, each would first become a tie, and then round down to the even 1.
    let above_tie = |bits: i32| 1.0 + 2_f64.powi(-bits) + 2_f64.powi(-40);
    assert_same(&vector(&[above_tie(8)]).cast(DType::BF16), &[bf16::ONE + bf16::EPSILON]);
    assert_same(&vector(&[above_tie(11)]).cast(DType::F16), &[f16::ONE + f16::EPSILON]);
    assert_same(&(vector(&[bf16::ONE]) * above_tie(8)), &[bf16::ONE + bf16::EPSILON]);
    assert_eq!(f16::nearest(above_tie(11)), f16::ONE + f16::EPSILON);
    assert_eq!([f16::nearest(1e300), f16::nearest(1e-300)], [f16::INFINITY, f16::ZERO]);
}

#[test]
fn operands_meet_in_the_narrowest_type_that_holds_both() {
    use DType::*;
    let meet =
        |a, b| Array::ones(&[1], a, None).unwrap().maximum(Array::ones(&[], b, None).unwrap());
    for (a, b, both) in [
        (Bool, Bool, Bool),
        (Bool, U8, U8),
        (Bool, BF16, BF16),
        (U8, U32, U32),
        (I8, U8, I16),
        (I8, U32, I64),
        (I32, U16, I32),
        (F16, BF16, F32),
        (F16, F64, F64),
    ] {
        assert_eq!([meet(a, b).dtype(), meet(b, a).dtype()], [both; 2], "{a} and {b}");
    }
    for (a, b) in [(I8, U64), (U8, F32), (F64, I32)] {
        assert_panics(|| meet(a, b), &format!("maximum: {a} and {b} have no common type"));
    }
}

#[test]
fn a_scalar_takes_the_type_of_the_array() {
    let (bytes, truths) = (vector(&[1_u8, 200]), vector(&[true, false]));
    assert_same(&(&bytes + 255), &[0_u8, 199]);
    assert_same(&(vector(&[0_u64]) + u64::MAX), &[u64::MAX]);
    assert_same(&(3 - vector(&[0.5_f32])), &[2.5_f32]);
    assert_same(&truths.select(7, &bytes), &[7_u8, 200]);
    assert_same(&truths.select(0.5_f32, -1), &[0.5_f32, -1.0]);
    assert_panics(|| &bytes + 256, "add: 256 is out of the range of uint8");
    assert_panics(|| bytes.less(-1), "less: -1 is out of the range of uint8");
    assert_panics(|| 0.5 * &bytes, "multiply: the float 0.5 cannot meet uint8");
}

#[test]
fn an_operation_refuses_the_types_that_it_does_not_take() {
    let (whole, real, truths) = (vector(&[1]), vector(&[1.0]), vector(&[true]));
    assert_panics(|| whole.exp(), "exp: the elements must be floats, not int32");
    assert_panics(|| whole.gelu(), "gelu: the elements must be floats, not int32");
    assert_panics(|| &real % 2, "remainder: the elements must be integers, not float64");
    assert_panics(|| !&real, "must be integers or bool, not float64");
    assert_panics(|| &truths + &truths, "add: the elements must be numbers, not bool");
    assert_panics(|| whole.select(1, 2), "select: the condition must be of bool");
    assert_panics(|| whole.bitcast(DType::F64), "the bits of int32 do not make a float64");
    let [two, three] = [2, 3].map(|len| Array::zeros(&[len], DType::BF16, None).unwrap());
    assert_panics(|| &two + &three, "add: dimension 0 of bfloat16[2]");
    assert_panics(|| two.clip(0, &three), "clip: dimension 0 of bfloat16[2]");
}

#[test]
fn integers_wrap_and_divide_by_zero() {
    let (a, b) = (vector(&[i8::MIN, -7, 7, 127]), vector(&[-1_i8, 2, 0, 9]));
    assert_same(&(&a / &b), &[i8::MIN, -3, 0, 14]);
    assert_same(&(&a % &b), &[0_i8, -1, 0, 1]);
    assert_same(&(&a + &b), &[127_i8, -5, 7, -120]);
    assert_same(&(&a >> &b), &[-1_i8, -2, 7, 0]);
    assert_same(&a.sign(), &[-1_i8, -1, 1, 1]);
}

#[test]
fn comparisons_know_nan_and_the_zeros() {
    let (a, b) = (vector(&[1.0, 2.0, -0.0, f32::NAN]), vector(&[2.0, 1.0, 0.0, f32::NAN]));
    assert_same(&a.greater(&b), &[false, true, false, false]);
    assert_same(&a.greater_equal(&b), &[false, true, true, false]);
    assert_same(&a.less_equal(&b), &[true, false, true, false]);
    assert_same(&a.not_equal(&b), &[true, true, false, true]);
    assert_same(&a.is_nan(), &[false, false, false, true]);

    let infinity = f64::INFINITY;
    let a = vector(&[101.0, 102.0, 0.5, infinity, 1.0, f64::NAN]);
    let b = vector(&[100.0, 100.0, 0.0, infinity, infinity, f64::NAN]);
    assert_same(&a.is_close(&b, 0.01, 0.5), &[true, false, true, true, false, false]);
}

#[test]
fn whole_numbers_lie_to_each_side() {
    let x = vector(&[-0.5, 1.5, 2.5, -2.1]);
    assert_same(&x.ceil(), &[-0.0, 2.0, 3.0, -2.0]);
    assert_same(&x.round(), &[-0.0, 2.0, 2.0, -2.0]);
    assert_same(&x.clip(-1, 2), &[-0.5, 1.5, 2.0, -1.0]);
}

#[test]
fn gelu_has_the_higher_derivatives_of_its_definition() {
    fn derivative(order: usize, f: Unary, x: &Array) -> Array {
        if order == 0 {
            return f(x);
        }
        let (_, back) = vjp(std::slice::from_ref(x), |x| vec![derivative(order - 1, f, &x[0])]);
        back.call(&[x.ones_like()]).remove(0)
    }
    let by_tanh: Unary = |x| {
        let u = (x + x * x * x * 0.044715) * (2.0 / std::f64::consts::PI).sqrt();
        (u.tanh() + 1.0) * x / 2.0
    };
    let by_erf: Unary = |x| ((x / std::f64::consts::SQRT_2).erf() + 1.0) * x / 2.0;
    let x = vector(&[-7.0, -2.5, -0.75, 0.0, 0.1, 1.0, 3.0, 9.0]);
    for (f, definition) in [(Array::gelu as Unary, by_tanh), (Array::gelu_erf, by_erf)] {
        for order in 0..4 {
            let error = derivative(order, f, &x) - derivative(order, definition, &x);
            assert!(error.abs().max(0).item::<f64>().unwrap() < 1e-12, "order {order}");
        }
    }
}

#[test]
fn gelu_is_accurate_until_it_underflows_and_flat_or_straight_beyond() {
    let (huge, x) = (1e20, vector(&Vec::from_iter((-2100..1000).map(|at| f64::from(at) / 100.0))));
    for (dtype, epsilon, least) in [(DType::F32, 1.2e-7, -10.0), (DType::F64, 2.3e-16, -21.0)] {
        let x = x.maximum(least).cast(dtype).cast(DType::F64);
        let exponent = (&x + &x * &x * &x * 0.044715) * (8.0 / std::f64::consts::PI).sqrt();
        let exact = exponent.sigmoid() * &x;
        let error = (x.cast(dtype).gelu().cast(DType::F64) - &exact).abs();
        // The exponential magnifies the rounding of its argument.
        let allowed = exact.abs() * (exponent.minimum(0).abs() + 1.0) * (4.0 * epsilon);
        assert!(error.less_equal(allowed).all(0).item::<bool>().unwrap(), "{dtype}");

        let far = vector(&[-3e38, -huge, -22.0, 22.0, huge, 3e38]).cast(dtype);
        let (y, back) = vjp(std::slice::from_ref(&far), |x| vec![x[0].gelu()]);
        assert_eq!(y[0].fingerprint(), far.less(0).select(-0.0, &far).fingerprint());
        let slopes = back.call(&[far.ones_like()]).remove(0).cast(DType::F64);
        assert_eq!(slopes.to_vec::<f64>().unwrap(), [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
    }
}

#[test]
fn narrow_floats_round_once_forwards_and_backwards() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let activations: [Unary; 5] =
        [Array::exp, Array::silu, Array::gelu, Array::softplus, Array::rsqrt];
    for (dtype, f) in
        [DType::F16, DType::BF16].into_iter().flat_map(|d| activations.map(|f| (d, f)))
    {
        let both = |x: Array, dy: Array| {
            let (mut y, back) = vjp(&[x], |x| vec![f(&x[0])]);
            y.extend(back.call(&[dy]));
            y.iter().map(|y| y.cast(dtype).fingerprint().unwrap()).collect::<Vec<_>>()
        };
        let [x, dy] = [(); 2].map(|()| floats(&[200])(rng, dtype));
        assert_eq!(both(x.cast(DType::F32), dy.cast(DType::F32)), both(x, dy), "{dtype}");
    }
}
