//! Tracing a function once, and running its optimised program many times.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use isoshard_core::transform::{Function, is_traced};

use super::cache::{Cache, Program};
use super::flat::Flat;
use crate::type_level::{seal, sealed};
use crate::{Arguments, Array, Error, Explanation, Tree};

/// How many programs a jitted function keeps unless told otherwise.
const CAPACITY: usize = 64;

/// Makes `f` a function that is traced once and then runs as one optimised program, with the bits
/// that `f` gives.
///
/// `f` takes up to twelve [arguments](Arguments), each owned or borrowed, and returns a [`Tree`].
/// A closure needs the types of its parameters written out. The memory of an owned argument is
/// reused if nothing else holds it. Once a program has run twice, a call may wait for its work.
///
/// ```
/// # use isoshard::prelude::*;
/// # axes!(Batch);
/// let step = jit(|x: Tensor<Batch>, rate: &Tensor<()>| &x - &x * rate);
/// let (mut x, rate) = (Tensor::full(Batch.of(2), 8.0), Tensor::full((), 0.5));
/// for _ in 0..3 {
///     x = step.call(x, &rate);
/// }
/// assert_eq!((x.to_vec()?, step.traces()), (vec![1.0, 1.0], 1));
/// # Ok::<(), Error>(())
/// ```
///
/// `f` is traced again for arguments with another structure, constant, size, element type or
/// sharding. A Rust number is a constant, so pass one that changes from call to call as a tensor,
/// like `rate` above. If a constant is new in 64 calls in a row, there is a warning on standard error.
/// Whatever else `f` reads is frozen when it is traced.
pub fn jit<F: Signature<Types, N>, Types, const N: usize>(f: F) -> Jit<F, N> {
    Jit { f, cache: Mutex::new(Cache::new(CAPACITY)) }
}

/// Functions that take `N` arguments and can be called many times. `Types` is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be jitted",
    note = "`jit` takes a `Fn` of up to twelve arguments; pass more in a tuple or a struct"
)]
pub trait Signature<Types, const N: usize> {
    sealed!();
}

/// A function of `N` arguments with its programs, from [`jit`]. It is `Send` and `Sync` if `F` is.
pub struct Jit<F, const N: usize> {
    f: F,
    cache: Mutex<Cache>,
}

impl<F, const N: usize> Jit<F, N> {
    /// Starts afresh, keeping the `capacity` most recently used programs instead of 64.
    #[must_use]
    pub fn with_capacity(self, capacity: usize) -> Self {
        Jit { cache: Mutex::new(Cache::new(capacity)), ..self }
    }

    /// How many programs have been traced. If it grows with every call, a constant is changing.
    pub fn traces(&self) -> usize {
        self.cache().traces
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        // Only a constant's `==` can panic under the lock, and that leaves the cache whole.
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The program for these arguments. The lock is not held while `f` runs.
    fn program<A: Arguments, R: Tree>(
        &self,
        flat: &Flat<A, R>,
        arrays: &[Array],
        f: impl Fn(A::Traced<'_>) -> R,
    ) -> Arc<Program> {
        if let Some(program) = self.cache().find(&flat.arguments, arrays) {
            return program;
        }
        let function = Function::trace("jit", arrays, flat.body(f));
        let results = flat.results().clone();
        let program = Arc::new(Program::new((flat.arguments.clone(), arrays), function, results));
        if !program.function.captures_traced() {
            self.cache().insert(Arc::clone(&program));
        }
        program
    }

    fn run<A: Arguments, R: Tree>(&self, arguments: A, f: impl Fn(A::Traced<'_>) -> R) -> R {
        let (flat, arrays) = Flat::<A, R>::new(arguments);
        if !is_traced(&arrays) {
            let program = self.program(&flat, &arrays, &f);
            if !program.function.captures_traced() {
                return R::from_node(program.results.fill(program.function.call(arrays)));
            }
        }
        // Another transform is at work. It must see the uses of each value in the order of the
        // plain function, since that is the order in which cotangents are added.
        f(A::lend(&flat.to_arguments(arrays)))
    }

    fn plan<A: Arguments, R: Tree>(
        &self,
        arguments: A,
        f: impl Fn(A::Traced<'_>) -> R,
    ) -> Result<Explanation, Error> {
        let (flat, arrays) = Flat::<A, R>::new(arguments);
        self.program(&flat, &arrays, f).function.explain()
    }
}

impl<F, const N: usize> fmt::Debug for Jit<F, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jit").field("traces", &self.traces()).finish_non_exhaustive()
    }
}

/// [`Signature`] again, with the result's type apart. As a bound of `call`, it lets the function's
/// parameters decide the types of literals.
pub trait Takes<A, R> {}

macro_rules! arity {
    ($(#[$visibility:meta])? $n:literal: $($a:ident $A:ident),*) => {
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<Body: Fn($($A),*) -> R, $($A,)* R> Signature<($($A,)* R,), $n> for Body {
            seal!();
        }

        impl<Body: Fn($($A),*) -> R, $($A,)* R> Takes<($($A,)*), R> for Body {}

        $(#[$visibility])?
        #[allow(clippy::too_many_arguments, reason = "they are the user's function's")]
        impl<Body> Jit<Body, $n> {
            /// Calls the function. There is such a method for each number of arguments.
            pub fn call<$($A: Arguments,)* R: Tree>(&self, $($a: $A),*) -> R
            where
                Body: Takes<($($A,)*), R> + Fn($($A::Traced<'_>),*) -> R,
            {
                self.run(($($a,)*), |($($a,)*)| (self.f)($($a),*))
            }

            /// What [`call`](Self::call) would do, without doing it: see [`explain`](crate::explain).
            ///
            /// # Errors
            ///
            /// If an operation cannot be planned.
            pub fn explain<$($A: Arguments,)* R: Tree>(&self, $($a: $A),*) -> Result<Explanation, Error>
            where
                Body: Takes<($($A,)*), R> + Fn($($A::Traced<'_>),*) -> R,
            {
                self.plan(($($a,)*), |($($a,)*)| (self.f)($($a),*))
            }
        }
    };
}
arity!(#[doc(hidden)] 0:);
arity!(#[doc(hidden)] 1: a A);
arity!(2: a A, b B);
arity!(#[doc(hidden)] 3: a A, b B, c C);
arity!(#[doc(hidden)] 4: a A, b B, c C, d D);
arity!(#[doc(hidden)] 5: a A, b B, c C, d D, e E);
arity!(#[doc(hidden)] 6: a A, b B, c C, d D, e E, f F);
arity!(#[doc(hidden)] 7: a A, b B, c C, d D, e E, f F, g G);
arity!(#[doc(hidden)] 8: a A, b B, c C, d D, e E, f F, g G, h H);
arity!(#[doc(hidden)] 9: a A, b B, c C, d D, e E, f F, g G, h H, i I);
arity!(#[doc(hidden)] 10: a A, b B, c C, d D, e E, f F, g G, h H, i I, j J);
arity!(#[doc(hidden)] 11: a A, b B, c C, d D, e E, f F, g G, h H, i I, j J, k K);
arity!(#[doc(hidden)] 12: a A, b B, c C, d D, e E, f F, g G, h H, i I, j J, k K, l L);
