//! From a key to the bits, and the uniform and normal numbers, that all sampling starts with.

use isoshard_kernels::expression::Op;
use isoshard_layout::NamedSharding;

use super::key::child;
use crate::array_type::ArrayType;
use crate::dtype::{Literal, epsilon};
use crate::error::or_panic;
use crate::primitive::operation::Form;
use crate::{Array, DType};

/// One block of 64 random bits for each element of an array. Every method makes its numbers from the
/// same blocks; [`child`](Source::child) gives others.
pub(super) struct Source {
    key: Array,
    /// The row-major index of each element.
    counters: Array,
}

impl Source {
    /// The source of an array with the shape and sharding of `of`. It is recorded where `near` is, or
    /// else where `key` is. If `of` is unplaced, the numbers adopt the key's mesh.
    pub(super) fn new(key: &Array, of: &ArrayType, near: &Array) -> Self {
        // It is sent once, before any other key is derived from it.
        let key = match of.sharding.is_unplaced() || key.of().mesh() == of.mesh() {
            true => key.clone(),
            false => or_panic(key.device_put(&NamedSharding::replicated(of.mesh()))),
        };
        let near = if near.is_traced() { near } else { &key };
        let of = ArrayType { dtype: DType::I64, ..of.clone() };
        let index = |dim| near.beside(Form::Iota(dim), &of);
        let mut counters = if of.shape.is_empty() { near.zeros_of(&of) } else { index(0) };
        for (dim, &len) in of.shape.iter().enumerate().skip(1) {
            let rows = with(Op::Mul, &counters, len as u64);
            counters = Array::elementwise(Op::Add, &[&rows, &index(dim)]);
        }
        Source { key, counters: reinterpret(&counters, DType::U64) }
    }

    /// The source of the key numbered `number` among those that this one's splits into.
    pub(super) fn child(&self, number: u64) -> Source {
        Source { key: child(&self.key, number), counters: self.counters.clone() }
    }

    /// Bits of an unsigned type. Those narrower than a block come from the xor of its words.
    pub(super) fn bits(&self, dtype: DType) -> Array {
        let blocks = Array::elementwise(Op::Threefry, &[&self.key, &self.counters]);
        if dtype == DType::U64 {
            return blocks;
        }
        Array::elementwise(Op::Xor, &[&with(Op::ShiftRight, &blocks, 32), &blocks]).convert(dtype)
    }

    /// Numbers in `[0, 1)`, in `f32` or `f64`: the leading bits, as the fraction of a float.
    pub(super) fn unit(&self, dtype: DType) -> Array {
        let (bits, spare, one) = match dtype {
            DType::F32 => (DType::U32, 9, 1.0_f32.to_bits().into()),
            _ => (DType::U64, 12, 1.0_f64.to_bits()),
        };
        let fraction = with(Op::ShiftRight, &self.bits(bits), spare);
        reinterpret(&with(Op::Or, &fraction, one), dtype) - 1.0
    }

    /// [`unit`](Source::unit) moved up by half a step, exactly, so that it is neither 0 nor 1.
    pub(super) fn open_unit(&self, dtype: DType) -> Array {
        self.unit(dtype) + epsilon(dtype) / 2.0
    }

    /// Standard normal numbers, in `f32` or `f64`.
    pub(super) fn normal(&self, dtype: DType) -> Array {
        Array::elementwise(Op::Deviate, &[&self.unit(dtype)])
    }

    /// Booleans, each true with the given probability, rounded up to a multiple of 2⁻²³.
    pub(super) fn mask(&self, probability: f64) -> Array {
        let unit = self.unit(DType::F32);
        Array::elementwise(Op::Less, &[&unit, &unit.scalar(probability)])
    }
}

/// `op` of integers and a constant of their type, which must fit it.
pub(super) fn with(op: Op, integers: &Array, constant: u64) -> Array {
    Array::elementwise(op, &[integers, &integers.literal(Literal::new(constant), integers.dtype())])
}

fn reinterpret(array: &Array, dtype: DType) -> Array {
    Array::elementwise_as(Op::Bitcast, &[array], dtype)
}
