//! The families of distributions: checking their operands, and giving each call one trace.

use isoshard_kernels::Dims;
use isoshard_layout::NamedSharding;

use super::gamma::log_of_draws;
use super::source::Source;
use super::{Key, scalar, vector};
use crate::array::{Domain, size_mismatch};
use crate::array_type::{ArrayType, common_mesh};
use crate::dtype::wide;
use crate::error::{or_panic, refuse};
use crate::graph::Function;
use crate::{Array, DType, Error};

/// A family of distributions. Parameters broadcast as in NumPy, and a vector or a list of classes lies
/// along the last dimension. `isoshard::random` gives the families their types, and documents them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Law {
    /// Of a location and a scale.
    Normal,
    /// Of the two ends.
    Uniform,
    /// Of a location and a scale.
    Cauchy,
    /// Of a location and a scale.
    HalfNormal,
    /// Of the degrees of freedom, a location and a scale.
    StudentT,
    /// Of the chance of `true`.
    Bernoulli(Odds),
    /// Of the chance of each class.
    Categorical(Odds),
    /// Of the probability of each class, in so many trials.
    Multinomial(u32),
    /// Of the concentrations.
    Dirichlet,
    /// Of the mean, and what [`factor_and_inverse`](super::factor_and_inverse) gives.
    MultivariateNormal,
}

/// How chances are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Odds {
    /// As they are.
    Probabilities,
    /// As what a sigmoid or a softmax turns into probabilities.
    Logits,
}

impl Law {
    /// The name of its type.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Draws of the given shape. Without a sharding of their own, they are split as the parameters.
    ///
    /// # Panics
    /// Unless the parameters are floats that broadcast to the shape, on the mesh of the sharding.
    #[track_caller]
    pub fn sample(
        self,
        key: &Key,
        parameters: &[Array],
        shape: &[usize],
        sharding: &NamedSharding,
    ) -> Array {
        let space = or_panic(self.space(parameters, shape, sharding));
        let dims = space.dims().take(shape.len());
        let placed = or_panic(ArrayType::from_dims(space.dtype, space.mesh(), dims)).sharding;
        fused(&key.near(&space.sharding), parameters, space.dtype, |key, parameters| {
            let draws = self.draw(key, &space, parameters);
            if placed.is_unplaced() { draws } else { or_panic(draws.placed(&placed)) }
        })
    }

    /// The logarithm of the density or the probability at each value of `x`, or with `is_log` false,
    /// the density or the probability itself.
    ///
    /// # Panics
    /// If `x` is of another kind of type than the draws, or it and the parameters do not fit.
    #[track_caller]
    pub fn density(self, parameters: &[Array], x: &Array, is_log: bool) -> Array {
        let dtype = or_panic(self.check_values(parameters, x));
        fused(x, parameters, dtype, |x, parameters| {
            let widened = if x.dtype().is_float() { x.convert(wide(dtype)) } else { x.clone() };
            let log = self.log_density(&widened, x.dtype(), parameters);
            if is_log { log } else { log.exp() }
        })
    }

    fn draw(self, key: &Array, space: &ArrayType, parameters: &[Array]) -> Array {
        let (source, dtype) = (Source::new(key, space, key), wide(space.dtype));
        match (self, parameters) {
            (Law::Normal, [loc, scale]) => source.normal(dtype).mul_add(scale, loc),
            (Law::Uniform, [low, high]) => source.unit(dtype).mul_add(high - low, low),
            (Law::Cauchy, [loc, scale]) => scalar::cauchy(&source, dtype).mul_add(scale, loc),
            (Law::HalfNormal, [loc, scale]) => source.normal(dtype).abs().mul_add(scale, loc),
            (Law::StudentT, [freedom, loc, scale]) => {
                scalar::student_t(&source, freedom).mul_add(scale, loc)
            }
            (Law::Bernoulli(odds), [chance]) => scalar::bernoulli(&source, odds, chance),
            (Law::Categorical(odds), [chances]) => vector::categorical(&source, odds, chances),
            (Law::Multinomial(trials), [chances]) => {
                vector::multinomial(key, space, trials, chances)
            }
            (Law::Dirichlet, [concentration]) => log_of_draws(&source, concentration).softmax(-1),
            (Law::MultivariateNormal, [mean, factor, _]) => {
                vector::times_matrix(&source.normal(dtype), factor) + mean
            }
            _ => unreachable!("{self:?} has another number of parameters"),
        }
    }

    /// `x` had the type `given` before it was widened.
    fn log_density(self, x: &Array, given: DType, parameters: &[Array]) -> Array {
        match (self, parameters) {
            (Law::Normal, [loc, scale]) => scalar::log_normal(x, loc, scale),
            (Law::Uniform, [low, high]) => scalar::log_uniform(x, low, high),
            (Law::Cauchy, [loc, scale]) => scalar::log_cauchy(x, loc, scale),
            (Law::HalfNormal, [loc, scale]) => scalar::log_half_normal(x, loc, scale),
            (Law::StudentT, [freedom, loc, scale]) => scalar::log_student_t(x, freedom, loc, scale),
            (Law::Bernoulli(odds), [chance]) => scalar::log_bernoulli(x, odds, chance),
            (Law::Categorical(odds), [chances]) => vector::log_categorical(x, odds, chances),
            (Law::Multinomial(trials), [chances]) => vector::log_multinomial(x, trials, chances),
            (Law::Dirichlet, [concentration]) => vector::log_dirichlet(x, given, concentration),
            (Law::MultivariateNormal, [mean, factor, inverse]) => {
                vector::log_multivariate_normal(x, [mean, factor, inverse])
            }
            _ => unreachable!("{self:?} has another number of parameters"),
        }
    }

    fn is_of_vectors(self) -> bool {
        matches!(self, Law::Multinomial(_) | Law::Dirichlet | Law::MultivariateNormal)
    }

    fn is_categorical(self) -> bool {
        matches!(self, Law::Categorical(_))
    }

    /// Checks the parameters on their own, and returns those that broadcast against values.
    fn broadcasting(self, parameters: &[Array]) -> Result<&[Array], Error> {
        let (name, first) = (self.name(), &parameters[0]);
        for parameter in parameters {
            Domain::Floats.common_type(name, [parameter])?;
        }
        if !self.is_of_vectors() && !self.is_categorical() {
            return Ok(parameters);
        }
        let Some(&len) = first.shape().last() else {
            refuse!(Shape, "{name}: {first} has no dimension for vectors or classes");
        };
        match parameters.get(1) {
            Some(factor) if factor.shape()[0] != len => {
                Err(size_mismatch((first, first.rank() - 1), (factor, 0)).about(name))
            }
            None if len == 0 => refuse!(Shape, "{name}: {first} has no classes"),
            _ => Ok(&parameters[..1]),
        }
    }

    /// The type of the random numbers behind draws of `shape`, with the parameters' element type.
    fn space(
        self,
        parameters: &[Array],
        shape: &[usize],
        sharding: &NamedSharding,
    ) -> Result<ArrayType, Error> {
        let (name, broadcasting) = (self.name(), self.broadcasting(parameters)?);
        let dtype = Domain::Floats.common_type(name, parameters)?;
        let of = ArrayType::new(dtype, shape, Some(sharding)).map_err(|error| error.about(name))?;
        let types: Vec<_> = parameters.iter().map(Array::of).chain([&of]).cloned().collect();
        let mesh = common_mesh(name, &types)?;

        let mut dims: Vec<_> = of.dims().collect();
        dims.extend(parameters[0].of().dims().last().filter(|_| self.is_categorical()));
        for parameter in broadcasting {
            let pairs = || parameter.shape().iter().rev().zip(dims.iter().rev());
            let is_whole = !self.is_of_vectors() || parameter.shape().last() == shape.last();
            let spreads = pairs().all(|(&len, dim)| len == 1 || len == dim.0);
            let Some(first) =
                dims.len().checked_sub(parameter.rank()).filter(|_| is_whole && spreads)
            else {
                refuse!(
                    Shape,
                    "{name}: {parameter} does not broadcast to draws of the shape {shape:?}"
                );
            };
            for (own, dim) in parameter.of().dims().zip(&mut dims[first..]) {
                if sharding.is_unplaced() && own.0 == dim.0 && dim.1.is_empty() {
                    *dim = own;
                }
            }
        }
        ArrayType::from_dims(dtype, mesh, dims)
    }

    /// The element type of the densities at `x`, if that fits the parameters.
    fn check_values(self, parameters: &[Array], x: &Array) -> Result<DType, Error> {
        let (name, broadcasting) = (self.name(), self.broadcasting(parameters)?);
        let domain = match self {
            Law::Bernoulli(_) => Domain::Truths,
            Law::Categorical(_) | Law::Multinomial(_) => Domain::Integers,
            _ => Domain::Floats,
        };
        domain.common_type(name, [x])?;
        let all = || parameters.iter().chain([x]);
        common_mesh(name, &all().map(|array| array.of().clone()).collect::<Vec<_>>())?;

        if self.is_of_vectors() && x.shape().last() != parameters[0].shape().last() {
            refuse!(Shape, "{name}: {x} and {} differ in their last dimension", parameters[0]);
        }
        let mut shape: Dims = x.shape().iter().rev().copied().collect();
        shape.insert_many(0, self.is_categorical().then_some(1));
        for parameter in broadcasting {
            shape.resize(shape.len().max(parameter.rank()), 1);
            for (&len, size) in parameter.shape().iter().rev().zip(&mut shape) {
                if *size == 1 {
                    *size = len;
                } else if len != 1 && len != *size {
                    refuse!(
                        Shape,
                        "{name}: {parameter} does not broadcast with {x} and the other parameters"
                    );
                }
            }
        }
        Domain::Floats.common_type(name, all().filter(|array| array.dtype().is_float()))
    }
}

/// `body` as one operation. It gets the parameters in the type that computes for `dtype`, and a float
/// that it returns is rounded to `dtype`. If any operand is traced, all of it is recorded.
fn fused(
    first: &Array,
    parameters: &[Array],
    dtype: DType,
    body: impl FnOnce(&Array, &[Array]) -> Array,
) -> Array {
    let operands: Vec<_> = [first].into_iter().chain(parameters).cloned().collect();
    let function = Function::trace("a distribution", &operands, |operands| {
        let parameters: Vec<_> = operands[1..].iter().map(|x| x.convert(wide(dtype))).collect();
        let result = body(&operands[0], &parameters);
        vec![if result.dtype().is_float() { result.convert(dtype) } else { result }]
    });
    function.call(operands).remove(0)
}
