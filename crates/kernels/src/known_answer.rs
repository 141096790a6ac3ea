//! The test that an instruction set must pass before it is used.
//!
//! Feature flags say that instructions exist, and not that a processor, its emulator or the
//! compiler gets them right. So each tuned set takes awkward numbers through every vector operation,
//! a product and a math function, once in a process. All of them must give the same digest.

use std::sync::OnceLock;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::expression::{Compiled, Expression, Input, Op, Term, evaluate};
use crate::simd::{Half, Kernel, MAX_LANES, Simd};
use crate::{DType, Float, Isa, View, ViewMut, dot, is_in_default_mode};

/// The digests in `f32` and in `f64`.
const ANSWERS: [u64; 2] = [0x92b9_9314_7105_5e9c, 0x9a39_b2f1_e06f_ecd6];

impl Isa {
    /// Every instruction set that runs here and has given the known answers, fastest last.
    pub fn available() -> Vec<Isa> {
        tested().to_vec()
    }

    /// The fastest of those.
    pub fn best() -> Isa {
        *tested().last().unwrap_or(&Isa::PORTABLE)
    }
}

fn tested() -> &'static [Isa] {
    static TRUSTED: OnceLock<Vec<Isa>> = OnceLock::new();
    match TRUSTED.get() {
        Some(trusted) => trusted,
        // Here every set would fail through no fault of its own, so the test is left to a later call.
        None if !is_in_default_mode() => &[Isa::PORTABLE],
        None => TRUSTED.get_or_init(|| trusted(digests)),
    }
}

fn trusted(digests: impl Fn(Isa) -> [u64; 2]) -> Vec<Isa> {
    let passes = |&isa: &Isa| {
        let is_right = digests(isa) == ANSWERS;
        if !is_right {
            // Nothing else would tell the user why all is so much slower.
            eprintln!(
                "isoshard: the {isa} kernels failed their known-answer test and are not used"
            );
        }
        is_right
    };
    [Isa::PORTABLE].into_iter().chain(Isa::detected().filter(passes)).collect()
}

fn digests(isa: Isa) -> [u64; 2] {
    let narrow = [f32::MIN_POSITIVE, f32::MAX, f32::EPSILON];
    let wide = [f64::MIN_POSITIVE, f64::MAX, f64::EPSILON];
    [digest(isa, DType::F32, narrow), digest(isa, DType::F64, wide)]
}

fn digest<T: Float>(isa: Isa, dtype: DType, [least, most, epsilon]: [T; 3]) -> u64 {
    let (one, third) = (T::ONE, T::ONE / T::from(3.0));
    #[rustfmt::skip]
    let awkward: [T; MAX_LANES] = [
        T::ZERO, -T::ZERO, one, -one, one + epsilon, one - epsilon, third, T::from(-3.0),
        least, least * third, -least * epsilon, most, most + most, -most - most, T::NAN, -T::NAN,
    ];
    let mut results = Vec::new();
    T::dispatch(isa, Operations { awkward: &awkward, results: &mut results });
    T::dispatch_widest(isa, Operations { awkward: &awkward, results: &mut results });
    results.extend(product::<T>(isa));
    results.extend(exponentials(isa, dtype, &awkward));

    // Each step is a bijection, so no single wrong word goes unnoticed.
    let words = cast_slice::<T, u32>(&results);
    words.iter().fold(0, |digest, &word| {
        (digest ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    })
}

/// So many numbers whose sums and products are not exact.
fn ordinary<T: Float>(len: u16) -> Vec<T> {
    (0..len).map(|index| T::from(f32::from(index % 97) - 48.0) / T::from(7.0)).collect()
}

/// Three leaves, for a whole tile of any width, a ragged one, and a row more than either has.
fn product<T: Float>(isa: Isa) -> Vec<T> {
    let shape @ [rows, columns, terms] = [13, 120, 130];
    let (values, mut out) = (ordinary::<T>(120 * 130), vec![T::ZERO; rows * columns]);
    let a = View::new(&values[..rows * terms], &[rows, terms]);
    let b = View::new(&values, &[terms, columns]);
    let a = a.spread(&[Some(0), Some(2)], &shape);
    let b = b.spread(&[Some(2), Some(1)], &shape);
    dot(isa, &[a], &[b], None, ViewMut::new(&mut out, &[rows, columns]));
    out
}

/// A function that the compiler vectorises, with integer steps and subnormal results.
fn exponentials<T: Float>(isa: Isa, dtype: DType, awkward: &[T]) -> Vec<T> {
    let mut x = [awkward, &ordinary(46), &[T::from(-100.0), T::from(-730.0)]].concat();
    let mut exp = Expression::default();
    let input = exp.push(dtype, Term::Input(0));
    exp.apply(dtype, Op::Exp, &[input]);
    let shape = [x.len()];
    let in_place = match dtype {
        DType::F32 => ViewMut::<u32>::new(cast_slice_mut(&mut x), &shape).into(),
        _ => ViewMut::<u64>::new(cast_slice_mut(&mut x), &shape).into(),
    };
    evaluate(isa, &Compiled::new(&exp), &[Input::Output], &[0], in_place);
    x
}

/// Every operation of [`Simd`], on every pair of the awkward numbers.
struct Operations<'a, T> {
    awkward: &'a [T; MAX_LANES],
    results: &'a mut Vec<T>,
}

impl<T: Float> Kernel<T> for Operations<'_, T> {
    fn run<S: Simd<T>>(mut self, simd: S) {
        simd.enter(
            #[inline(always)]
            || {
                self.arithmetic(simd);
                self.columns(simd);
                self.halves::<S, false>(simd);
                self.halves::<S, true>(simd);
            },
        );
    }
}

impl<T: Float> Operations<'_, T> {
    #[inline(always)]
    fn arithmetic<S: Simd<T>>(&mut self, simd: S) {
        // The compiler would gladly work these out by itself.
        let awkward = std::hint::black_box(self.awkward);
        for &other in awkward {
            self.record(
                simd,
                #[inline(always)]
                |first| {
                    // SAFETY: a vector from `first` on lies within `MAX_LANES`.
                    let a = unsafe { simd.load(awkward.as_ptr().add(first)) };
                    let b = simd.splat(other);
                    // Only a fused operation leaves the product's rounding error.
                    let product = simd.mul(a, b);
                    let fused = [simd.fma(a, b, a), simd.fnma(a, b, product)];
                    let [sum, difference, ratio] = [simd.add(a, b), simd.sub(a, b), simd.div(a, b)];
                    let [least, most] = [simd.minimum(a, b), simd.maximum(a, b)];
                    [sum, difference, product, ratio, fused[0], fused[1], least, most, simd.root(a)]
                },
            );
        }
    }

    #[inline(always)]
    fn columns<S: Simd<T>>(&mut self, simd: S) {
        let matrix = ordinary::<T>(MAX_LANES as u16 * 5);
        self.record(
            simd,
            #[inline(always)]
            // SAFETY: the matrix has `MAX_LANES` rows of five.
            |first| unsafe { simd.load_columns(matrix.as_ptr().add(first * 5), 5) },
        );
    }

    #[inline(always)]
    fn halves<S: Simd<T>, const IS_BRAIN: bool>(&mut self, simd: S) {
        // Steps this long pass through subnormals and NaNs of both types.
        let half = |index: usize| Half::<IS_BRAIN>((index as u16).wrapping_mul(0x01ff));
        let matrix: Vec<_> = (0..MAX_LANES * 9).map(half).collect();
        self.record(
            simd,
            #[inline(always)]
            // SAFETY: the matrix has `MAX_LANES` rows of nine.
            |first| unsafe { [simd.load_halves(matrix.as_ptr().add(first))] },
        );
        self.record(
            simd,
            #[inline(always)]
            // SAFETY: as above.
            |first| unsafe { simd.load_half_columns(matrix.as_ptr().add(first * 9), 9) },
        );
    }

    /// Appends `N` results of `MAX_LANES` lanes each, which `vectors` gives from a first lane on.
    #[inline(always)]
    fn record<S: Simd<T>, const N: usize>(
        &mut self,
        simd: S,
        vectors: impl Fn(usize) -> [S::Vector; N],
    ) {
        let mut rows = [[T::ZERO; MAX_LANES]; N];
        for first in (0..MAX_LANES).step_by(S::LANES) {
            for (row, vector) in rows.iter_mut().zip(vectors(first)) {
                // SAFETY: the lanes divide the row.
                unsafe { simd.store(row.as_mut_ptr().add(first), simd.canonical(vector)) };
            }
        }
        self.results.extend(rows.as_flattened());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answers_are_those_of_plain_rust() {
        assert_eq!(digests(Isa::PORTABLE), ANSWERS);
    }

    #[test]
    fn all_that_this_processor_has_is_trusted() {
        assert_eq!(Isa::available()[1..], Isa::detected().collect::<Vec<_>>());
        if cfg!(target_arch = "aarch64") {
            assert_eq!(Isa::best().name(), "neon");
        }
    }

    #[test]
    fn one_wrong_bit_leaves_the_portable_kernels() {
        assert_eq!(trusted(|_| [ANSWERS[0], ANSWERS[1] ^ 1]), [Isa::PORTABLE]);
    }
}
