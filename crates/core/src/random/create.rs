//! Constructors of random arrays, shuffling and dropout.

use std::borrow::Borrow;
use std::f64::consts::SQRT_2;
use std::mem::take;
use std::ops::Range;

use isoshard_kernels::expression::Op;
use isoshard_layout::{NamedSharding, PartitionSpec};

use super::Key;
use super::source::{Source, with};
use crate::array_type::ArrayType;
use crate::dtype::{epsilon, wide};
use crate::error::{or_panic, refuse};
use crate::{Array, DType, Dimension, Error, Float, Integer};

impl Array {
    /// Random bits of an unsigned type: those of `jax.random.bits`.
    ///
    /// # Errors
    /// If `dtype` is another type, and as [`Array::full`].
    pub fn random_bits<'a>(
        key: impl Borrow<Key>,
        shape: &[usize],
        dtype: DType,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        if !matches!(dtype, DType::U8 | DType::U16 | DType::U32 | DType::U64) {
            refuse!(DType, "random_bits: the type must be an unsigned integer, not {dtype}");
        }
        let of = ArrayType::new(dtype, shape, sharding.into())?;
        draw(key.borrow(), &of, |source| source.bits(dtype))
    }

    /// Numbers drawn evenly from `range`: in `f32` and `f64`, those of `jax.random.uniform`. Rounding
    /// can give the upper end, unless the range is `0.0..1.0` in one of those two types.
    ///
    /// # Errors
    /// If the range is reversed, or its width is not finite, and as [`Array::full`].
    pub fn uniform<'a, T: Float>(
        key: impl Borrow<Key>,
        shape: &[usize],
        range: Range<T>,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        let (Range { start, end }, dtype) = (ordered("uniform", &range)?, wide(T::DTYPE));
        let width = if dtype == DType::F32 { f64::from((end - start) as f32) } else { end - start };
        if !width.is_finite() {
            refuse!(Argument, "uniform: the width of {range:?} is not a finite {dtype}");
        }
        draw(key.borrow(), &ArrayType::new(T::DTYPE, shape, sharding.into())?, |source| {
            let unit = source.unit(dtype);
            Array::elementwise(Op::Fma, &[&unit, &unit.scalar(width), &unit.scalar(start)])
        })
    }

    /// Standard normal numbers: in `f32` and `f64`, those of `jax.random.normal` but for the last few
    /// bits.
    ///
    /// # Errors
    /// If `dtype` is not a float type, and as [`Array::full`].
    pub fn normal<'a>(
        key: impl Borrow<Key>,
        shape: &[usize],
        dtype: DType,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        if !dtype.is_float() {
            refuse!(DType, "normal: the type must be a float, not {dtype}");
        }
        let of = ArrayType::new(dtype, shape, sharding.into())?;
        draw(key.borrow(), &of, |source| source.normal(wide(dtype)))
    }

    /// Standard normal numbers, given that they lie in `range` or at its upper end. Either end may be
    /// infinite.
    ///
    /// # Errors
    /// If the range is reversed, or comes no nearer to zero than 6, and as [`Array::full`].
    pub fn truncated_normal<'a, T: Float>(
        key: impl Borrow<Key>,
        shape: &[usize],
        range: Range<T>,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        let Range { start, end } = ordered("truncated_normal", &range)?;
        // In a tail few floats lie between the values of `erf` at the two ends.
        let distance = start.max(-end);
        if distance > 6.0 {
            refuse!(Argument, "truncated_normal: {range:?} is more than 6 from zero");
        }
        let dtype = if distance > 1.0 { DType::F64 } else { wide(T::DTYPE) };
        let limit = 1.0 - epsilon(dtype) / 2.0;
        let [low, high] =
            [start, end].map(|end| isoshard_kernels::math::erf(end / SQRT_2).clamp(-limit, limit));
        draw(key.borrow(), &ArrayType::new(T::DTYPE, shape, sharding.into())?, |source| {
            let unit = source.unit(dtype);
            let [width, low, start, end] = [high - low, low, start, end].map(|x| unit.scalar(x));
            let even = Array::elementwise(Op::Fma, &[&unit, &width, &low]);
            (Array::elementwise(Op::Erfinv, &[&even]) * SQRT_2).maximum(&start).minimum(&end)
        })
    }

    /// Integers drawn evenly from `range`. No probability is off by more than 2⁻⁶⁴ of itself.
    ///
    /// # Errors
    /// If the range is empty, and as [`Array::full`].
    pub fn randint<'a, T: Integer>(
        key: impl Borrow<Key>,
        shape: &[usize],
        range: Range<T>,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        let [start, end]: [i128; 2] = [range.start.into(), range.end.into()];
        if start >= end {
            refuse!(Argument, "randint: the range {range:?} is empty");
        }
        draw(key.borrow(), &ArrayType::new(T::DTYPE, shape, sharding.into())?, |source| {
            with(Op::Add, &below(source, (end - start) as u64), start as u64)
        })
    }

    /// A mask, whose elements are each true with the given probability. That is rounded to an `f32`,
    /// and then up to a multiple of 2⁻²³.
    ///
    /// # Errors
    /// If `probability` is not from 0 to 1, and as [`Array::full`].
    pub fn bernoulli<'a>(
        key: impl Borrow<Key>,
        shape: &[usize],
        probability: f64,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        check_probability("bernoulli", probability)?;
        let of = ArrayType::new(DType::Bool, shape, sharding.into())?;
        draw(key.borrow(), &of, |source| source.mask(probability))
    }

    /// The `i64`s below `len`, in an order drawn evenly from all: the one that sorts so many
    /// [`random_bits`](Array::random_bits) of `u64`.
    ///
    /// # Errors
    /// As [`Array::full`].
    pub fn permutation<'a>(
        key: impl Borrow<Key>,
        len: usize,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        let of = ArrayType::new(DType::I64, &[len], sharding.into())?;
        draw(key.borrow(), &of, |source| source.bits(DType::U64).argsort(0))
    }

    /// The array with its slices along `dim` in the order of a [`permutation`](Array::permutation). It
    /// keeps its sharding. If `dim` is split, the longest other dimension carries that split meanwhile,
    /// which takes two all-to-alls.
    ///
    /// # Panics
    /// If there is no such dimension.
    #[track_caller]
    pub fn shuffle(&self, dim: impl Dimension, key: impl Borrow<Key>) -> Array {
        let dim = or_panic(self.resolve_one("shuffle", dim));
        let along = self.of().dims().nth(dim);
        let of = or_panic(ArrayType::from_dims(DType::I64, self.of().mesh(), along));
        Array::composed([self, &key.borrow().near(self.sharding())], |[x, key]| {
            let order = Source::new(key, &of, x).bits(DType::U64).argsort(0);
            let shuffled = or_panic(with_whole_lanes(x, dim)).take(dim, &order);
            if of.sharding.is_unplaced() {
                shuffled
            } else {
                or_panic(shuffled.placed(x.sharding()))
            }
        })
    }

    /// Zeroes each element with probability `rate`, and divides the others by `1 - rate`. It keeps those
    /// where [`Array::bernoulli`] of `1 - rate` is true.
    ///
    /// # Panics
    /// If `rate` is not from 0 to 1, or the elements are not floats.
    #[track_caller]
    pub fn dropout(&self, key: impl Borrow<Key>, rate: f64) -> Array {
        or_panic(check_probability("dropout", rate));
        assert!(self.dtype().is_float(), "dropout: the elements of {self} are not floats");
        if rate == 0.0 {
            return self.clone();
        }
        // Where nothing is kept, a division by zero would still spoil the gradient.
        let divisor = if rate == 1.0 { 1.0 } else { 1.0 - rate };
        Array::composed([self, &key.borrow().near(self.sharding())], |[x, key]| {
            let keep = Source::new(key, x.of(), x).mask(1.0 - rate);
            let scaled = x.convert(wide(x.dtype())) / divisor;
            Array::elementwise(Op::Select, &[&keep, &scaled, &scaled.scalar(0.0)])
                .convert(x.dtype())
        })
    }
}

/// `x` with the mesh axes of `dim` on its longest other dimension, if it has one to split. Otherwise a
/// lookup of all rows would have each device contribute as much as the whole array.
fn with_whole_lanes(x: &Array, dim: usize) -> Result<Array, Error> {
    let mut axes: Vec<_> = x.of().dims().map(|(_, axes)| axes.to_vec()).collect();
    let others = (0..x.rank()).filter(|&other| other != dim && x.shape()[other] > 1);
    let (freed, longest) = (take(&mut axes[dim]), others.max_by_key(|&other| x.shape()[other]));
    let Some(longest) = longest.filter(|_| !freed.is_empty()) else { return Ok(x.clone()) };
    axes[longest].extend(freed);
    x.device_put(&NamedSharding::new(x.of().mesh(), PartitionSpec::new(axes))?)
}

/// The array of the type `of` that `numbers` makes, in one pass.
fn draw(key: &Key, of: &ArrayType, numbers: impl FnOnce(&Source) -> Array) -> Result<Array, Error> {
    // A poisoned key poisons what follows from it, whether or not its failure is known yet.
    let key = match key.near(&of.sharding).known_good() {
        Ok(key) => key,
        Err(error) => return Ok(Array::poisoned(of.clone(), error)),
    };
    let array =
        Array::composed([&key], |[key]| numbers(&Source::new(key, of, key)).convert(of.dtype));
    if of.sharding.is_unplaced() {
        return array.known_good();
    }
    let array = array.known_good()?;
    if *array.sharding() == of.sharding {
        Ok(array.spelled(&of.sharding))
    } else {
        array.device_put(&of.sharding)
    }
}

/// Numbers below `count`: the whole part of its product with a fraction of 128 random bits.
fn below(source: &Source, count: u64) -> Array {
    let [high, low] = [0, 1].map(|number| source.child(number).bits(DType::U64));
    let part = with(Op::Mul, &high, count);
    let carry = Array::elementwise(Op::Less, &[&add(&part, &upper_product(&low, count)), &part]);
    add(&upper_product(&high, count), &carry.convert(DType::U64))
}

/// The upper 64 bits of `x * factor`, by long multiplication with digits of 32 bits.
fn upper_product(x: &Array, factor: u64) -> Array {
    const DIGIT: u64 = u32::MAX as u64;
    let (upper, lower) = (|x: &_| with(Op::ShiftRight, x, 32), |x: &_| with(Op::And, x, DIGIT));
    let times = |digit: Array| [factor >> 32, factor & DIGIT].map(|by| with(Op::Mul, &digit, by));
    let ([top, first], [second, bottom]) = (times(upper(x)), times(lower(x)));
    let first = add(&first, &upper(&bottom));
    let second = add(&second, &lower(&first));
    add(&add(&top, &upper(&first)), &upper(&second))
}

fn add(a: &Array, b: &Array) -> Array {
    Array::elementwise(Op::Add, &[a, b])
}

/// `range` in `f64`, if its ends are numbers in order.
fn ordered<T: Float>(name: &str, range: &Range<T>) -> Result<Range<f64>, Error> {
    if range.start.partial_cmp(&range.end).is_none() {
        refuse!(Argument, "{name}: {range:?} is not a range of numbers");
    } else if range.start > range.end {
        refuse!(Argument, "{name}: the range {range:?} is reversed");
    }
    Ok(range.start.into()..range.end.into())
}

fn check_probability(name: &str, probability: f64) -> Result<(), Error> {
    if !(0.0..=1.0).contains(&probability) {
        refuse!(Argument, "{name}: {probability} is not a probability");
    }
    Ok(())
}
