//! The basic operations, as expressions of C.
//!
//! Nothing here is left undefined by C: integers wrap as unsigned ones, and every division, shift and
//! conversion is guarded.

use std::fmt::Display;

use isoshard_kernels::DType::{self, *};
use isoshard_kernels::ReduceOp;
use isoshard_kernels::expression::Op;

/// What the library's functions for `dtype` end in.
pub(super) fn suffix(dtype: DType) -> &'static str {
    match dtype {
        F16 => "f16",
        BF16 => "bf16",
        _ => c_type(dtype),
    }
}

/// The type that holds an element.
pub(crate) fn c_type(dtype: DType) -> &'static str {
    match dtype {
        F32 => "f32",
        F64 => "f64",
        _ if dtype.is_signed() => ["i8", "i16", "i32", "i64"][dtype.size().ilog2() as usize],
        _ => unsigned(dtype),
    }
}

fn unsigned(dtype: DType) -> &'static str {
    ["u8", "u16", "u32", "u64"][dtype.size().ilog2() as usize]
}

/// The element whose bits are the low ones of `bits`.
pub(super) fn of_bits(dtype: DType, bits: impl Display) -> String {
    match dtype {
        F32 => format!("F32_OF({bits})"),
        F64 => format!("F64_OF({bits})"),
        _ => format!("(({})({bits}))", c_type(dtype)),
    }
}

pub(super) fn literal(dtype: DType, bits: u64) -> String {
    of_bits(dtype, format_args!("{bits:#x}u"))
}

/// `value`, with any NaN as the one NaN.
pub(super) fn canonical(dtype: DType, value: &str) -> String {
    if dtype.is_float() {
        format!("canonical_{}({value})", suffix(dtype))
    } else {
        value.to_owned()
    }
}

/// The node over `a` and `b`.
pub(crate) fn combine(op: ReduceOp, dtype: DType) -> String {
    let op = match op {
        ReduceOp::Sum => Op::Add,
        ReduceOp::Prod => Op::Mul,
        ReduceOp::Max => Op::Maximum,
        ReduceOp::Min => Op::Minimum,
    };
    format!("({})", apply(op, (dtype, dtype), &["a", "b", ""].map(String::from)))
}

/// The root for the node `a`.
pub(crate) fn finish(op: ReduceOp, dtype: DType) -> String {
    if op == ReduceOp::Sum && dtype.is_float() {
        format!("root_{}(a)", suffix(dtype))
    } else {
        canonical(dtype, "a")
    }
}

/// The term that leaves every node as it is.
pub(crate) fn identity(op: ReduceOp, dtype: DType) -> String {
    let number = match op {
        ReduceOp::Sum => -0.0,
        ReduceOp::Prod => 1.0,
        ReduceOp::Max => f64::NEG_INFINITY,
        ReduceOp::Min => f64::INFINITY,
    };
    let [least, most] = limits(dtype);
    let bits = match dtype {
        F64 => number.to_bits(),
        F32 => (number as f32).to_bits().into(),
        _ => (number as i128).clamp(least, most) as u64,
    };
    literal(dtype, bits)
}

/// The least and the most of an integer type.
fn limits(dtype: DType) -> [i128; 2] {
    let count = 1_i128 << (8 * dtype.size());
    match dtype {
        Bool => [0, 1],
        _ if dtype.is_signed() => [-count / 2, count / 2 - 1],
        _ => [0, count - 1],
    }
}

/// `op` of the named operands, of which the last has the type `from`.
pub(super) fn apply(op: Op, (from, to): (DType, DType), [a, b, c]: &[String; 3]) -> String {
    let (result, name) = (c_type(to), suffix(from));
    let infix = match op {
        Op::Add => "+",
        Op::Sub => "-",
        Op::Mul => "*",
        Op::Div => "/",
        Op::Rem => "%",
        Op::And => "&",
        Op::Or => "|",
        Op::Xor => "^",
        Op::Less => "<",
        Op::LessEqual => "<=",
        Op::Equal => "==",
        _ => "",
    };
    match op {
        Op::Cast => cast(from, to, a),
        Op::Bitcast if matches!(from, F32 | F64) => of_bits(to, format_args!("bits_{name}({a})")),
        Op::Bitcast => of_bits(to, canonical(from, a)),
        Op::Select => format!("{a} ? {b} : {c}"),
        Op::Less | Op::LessEqual | Op::Equal => format!("(u8)({a} {infix} {b})"),
        _ if !from.is_float() => format!("({result})({})", integer((op, infix), from, [a, b])),
        Op::Add | Op::Sub | Op::Mul | Op::Div => format!("{a} {infix} {b}"),
        Op::Neg => format!("-{a}"),
        Op::Abs => format!("fabs({a})"),
        Op::Maximum | Op::Minimum => format!("{}_{name}({a}, {b})", op.name()),
        Op::Fma => format!("fma({a}, {b}, {c})"),
        Op::Sqrt => format!("sqrt({a})"),
        Op::Floor => format!("floor({a})"),
        Op::Round => format!("rint({a})"),
        Op::Binade => format!("binade_{name}({a})"),
        _ => unreachable!("{} is expanded, or does not take {from}", op.name()),
    }
}

/// An operation on integers or `bool`, in a type that may be wider.
fn integer((op, infix): (Op, &str), dtype: DType, [a, b]: [&str; 2]) -> String {
    let (wide, bits) = (if dtype.size() == 8 { "u64" } else { "u32" }, 8 * dtype.size());
    let (negated, is_short) =
        (format!("0 - ({wide}){a}"), format!("({}){b} < {bits}", unsigned(dtype)));
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor => {
            format!("({wide}){a} {infix} ({wide}){b}")
        }
        Op::Neg => negated,
        Op::Abs if dtype.is_signed() => format!("{a} < 0 ? {negated} : ({wide}){a}"),
        Op::Abs => a.to_owned(),
        Op::Not if dtype == Bool => format!("{a} ^ 1"),
        Op::Not => format!("~{a}"),
        Op::Maximum => format!("{a} < {b} ? {b} : {a}"),
        Op::Minimum => format!("{a} < {b} ? {a} : {b}"),
        Op::Div if dtype.is_signed() => {
            format!("{b} == 0 ? 0 : {b} == -1 ? {negated} : ({wide})({a} / {b})")
        }
        Op::Rem if dtype.is_signed() => format!("{b} == 0 || {b} == -1 ? 0 : {a} % {b}"),
        Op::Div | Op::Rem => format!("{b} == 0 ? 0 : {a} {infix} {b}"),
        Op::ShiftLeft => format!("{is_short} ? ({wide}){a} << {b} : 0"),
        Op::ShiftRight => format!("{is_short} ? {a} >> {b} : {a} >> {} >> 1", bits - 1),
        _ => unreachable!("{} is expanded, or does not take {dtype}", op.name()),
    }
}

/// As the CPU's casts, on the way to 16 bits it rounds to odd.
fn cast(from: DType, to: DType, a: &str) -> String {
    match (from, to) {
        _ if from == to => a.to_owned(),
        (F16 | BF16, _) => cast(F32, to, &format!("widen_{}({a})", suffix(from))),
        (_, Bool) => format!("(u8)({a} != 0)"),
        (F32, F16 | BF16) => format!("narrow_{}({a})", suffix(to)),
        (I64 | U64, F16 | BF16) => cast(F64, to, &format!("odd_{}({a})", suffix(from))),
        (F64 | I32 | U32, F16 | BF16) => cast(F32, to, &format!("odd_f32((f64){a})")),
        (_, F16 | BF16) => cast(F32, to, &format!("(f32){a}")),
        (F32 | F64, _) if to.is_integer() => {
            let (name, [least, most]) = (c_type(to), limits(to));
            let float = |edge: i128| match from {
                F32 => literal(F32, (edge as f32).to_bits().into()),
                _ => literal(F64, (edge as f64).to_bits()),
            };
            let (low, high) = (float(least), float(most + 1));
            let [least, most] = [least, most].map(|edge| literal(to, edge as u64));
            format!(
                "{a} != {a} ? ({name})0 : {a} <= {low} ? {least} : {a} >= {high} ? {most} : ({name}){a}"
            )
        }
        _ => format!("({}){a}", c_type(to)),
    }
}
