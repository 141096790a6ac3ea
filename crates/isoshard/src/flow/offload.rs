//! Tasks that a GPU can do as well as the CPU.

use std::panic::Location;

use isoshard_core::internal::{self, flow_error};
use isoshard_gpu::{Card, Factor, Kernel, Operation, Order};
use isoshard_runtime::Cause;
use isoshard_runtime::flow::kernels::check_product;
use isoshard_runtime::flow::offload::{Lent, Offload};
use isoshard_runtime::gpu::{Operand, Session};

use super::{Arguments, Outcome, Part, Pod, Task, kernels, read, rw, write};
use crate::{Error, Runtime, WideFloat};

/// Each of these tasks runs on the GPU that it is [placed](Task::on) on, or that owns the first shard that it
/// writes. Otherwise it runs where the learned costs have it finish first: on the CPU, or on one of the runtime's
/// [`gpus`](crate::RuntimeBuilder::gpus). Its data stays there until another task or the flow's end calls for it.
impl<'f, 'env> Task<'f, 'env> {
    /// Spawns [`kernels::dot`], which stores `a b` in `c`.
    ///
    /// # Errors
    /// As [`Flow::spawn`](super::Flow::spawn).
    ///
    /// # Panics
    /// If the shapes do not fit.
    #[track_caller]
    pub fn dot<T: WideFloat + Pod, A: Send, B: Send>(
        self,
        a: Part<'f, T, 2, A>,
        b: Part<'f, T, 2, B>,
        c: Part<'f, T>,
    ) -> Result<(), Error> {
        check_product("dot", [a.shape(), b.shape(), c.shape()]);
        let space = [a.shape()[0], b.shape()[1], a.shape()[1]];
        self.spawn_offering(
            (read(a), read(b), write(c)),
            |(a, b, c)| kernels::dot(a, b, c),
            move |card, session, parts| {
                let [a, b, c] = operands(parts).map(Operand::complete);
                let factors =
                    [a.spread(&[Some(0), Some(2)], &space), b.spread(&[Some(2), Some(1)], &space)];
                let factors = factors.map(|whole| Factor { dtype: T::DTYPE, slabs: vec![whole] });
                card.run(session, Operation::Dot { factors, carry: None }, c)
            },
        )
    }

    /// Spawns [`kernels::eliminate`], which takes `a b` from `c`, or from the triangle of it that is given.
    ///
    /// # Errors
    /// As [`Flow::spawn`](super::Flow::spawn).
    ///
    /// # Panics
    /// If the shapes do not fit.
    #[track_caller]
    pub fn eliminate<T: WideFloat + Pod, A: Send, B: Send>(
        self,
        a: Part<'f, T, 2, A>,
        b: Part<'f, T, 2, B>,
        c: Part<'f, T>,
    ) -> Result<(), Error> {
        check_product("eliminate", [a.shape(), b.shape(), c.shape()]);
        self.spawn_offering(
            (read(a), read(b), rw(c)),
            |(a, b, c)| kernels::eliminate(a, b, c),
            |card, session, parts| {
                let [a, b, c] = operands(parts);
                let (order, only) = (Order::Ascending, c.written_triangle());
                card.run(
                    session,
                    Operation::Eliminate { a: a.complete(), b: b.complete(), order, only },
                    c,
                )
            },
        )
    }

    /// Spawns a task that runs `kernel` if it is on a GPU, and `body` if it is on the CPU. Results depend on
    /// the place unless the two give the same bits.
    ///
    /// # Errors
    /// As [`Flow::spawn`](super::Flow::spawn). A kernel that does not compile fails its task.
    ///
    /// # Panics
    /// If it could run on a GPU, and an argument is not a [`Part`]. On a GPU the task fails if it declares
    /// [`write`](write()) for elements of other than 1, 2, 4 or 8 bytes, which take [`rw`].
    ///
    /// # Safety
    /// Nothing checks the kernel. It must declare a `PART` for each argument, of up to four axes and in a type of
    /// the same size, and then its values. It must touch only elements of those parts, and write only those that
    /// the task may write.
    #[allow(unsafe_code, reason = "it passes on the caller's promise")]
    #[track_caller]
    pub unsafe fn spawn_kernel<A: Arguments<'f>, R: Outcome<Value = ()>>(
        self,
        kernel: &Kernel,
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
    ) -> Result<(), Error> {
        let kernel = kernel.clone();
        // SAFETY: the caller's promise.
        self.spawn_offering(arguments, body, move |card, session, parts| unsafe {
            card.run_users(session, &kernel, &parts)
        })
    }

    #[track_caller]
    fn spawn_offering<A: Arguments<'f>, R: Outcome<Value = ()>>(
        self,
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
        work: impl FnOnce(&Card, &mut Session, Vec<Lent>) -> Result<(), Cause> + Send + 'static,
    ) -> Result<(), Error> {
        if !self.scope.may_offload(self.options.device) {
            return self.spawn(arguments, body);
        }
        let offer = Box::new(|device| {
            let cards = internal::cards_for(&Runtime::current(), device)?;
            let gpus = cards.iter().map(|card| card.gpu().clone()).collect();
            Ok(Offload {
                gpus,
                work: Box::new(move |number, session, parts| work(&cards[number], session, parts)),
            })
        });
        self.scope
            .spawn_offering((self.options, Location::caller()), arguments, body, offer)
            .map_err(flow_error)
    }
}

fn operands(parts: Vec<Lent>) -> [Operand; 3] {
    <[Lent; 3]>::try_from(parts).expect("the task has three parts").map(|part| part.operand)
}
