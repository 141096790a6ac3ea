//! A flow's program waiting for regions and values, while its other tasks go on.

use std::sync::Arc;

use super::declarations::{Declarations, Lending, written};
use super::future::Promised;
use super::scope::Site;
use super::{Arguments, Future, Scope, Value};
use crate::schedule::Task;
use crate::{Access, Cause, Failure};

impl<'f> Scope<'f, '_> {
    /// Runs `body` on this thread, as soon as the earlier tasks that conflict with it have finished.
    ///
    /// # Errors
    /// As [`Scope::spawn`].
    pub fn run<A: Arguments<'f>, R>(
        &self,
        site: Site,
        mut arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R,
    ) -> Result<R, Failure> {
        let list = Declarations::of(&arguments);
        let (access, after) = (self.access_for_program(site, &list)?, list.after());
        drop(list);
        let result = access.run_on_loans(&after, |loans| {
            let lending = &mut Lending { loans: loans.iter(), isa: self.isa, device: None };
            // SAFETY: these are the loans of the declared parts, to a task whose turn has come.
            Ok(body(unsafe { arguments.lend(lending) }?))
        });
        self.end_wait(site, result.as_ref().err())?;
        result
    }

    /// Waits for the value of `future`.
    ///
    /// # Errors
    /// The flow's failure, or else that the task was cancelled.
    pub fn wait<'a, V: Value + Sync>(
        &self,
        site: Site,
        future: &'a Future<'f, V>,
    ) -> Result<&'a V, Failure> {
        self.wait_for(site, Arc::clone(&future.promise) as _)?;
        future.promise.value.get().ok_or_else(|| match self.check(site) {
            Ok(()) => self.failure(site, Cause::Cancelled),
            Err(failure) => failure,
        })
    }

    /// Waits for the value of `future` and for the tasks that read it, and moves it out.
    ///
    /// # Errors
    /// As [`Scope::wait`].
    #[track_caller]
    pub fn take<V: Value + Sync>(&self, site: Site, future: Future<'f, V>) -> Result<V, Failure> {
        self.wait(site, &future)?;
        self.executor
            .queue
            .help_until(true, || Arc::strong_count(&future.promise) == 1 || self.is_idle());
        let promise = Arc::into_inner(future.promise)
            .expect("take: an argument that reads the future was made, and not yet spawned");
        Ok(promise.value.into_inner().expect("it was waited for"))
    }

    /// The access by which the program itself, on every rank, uses what `list` declares.
    fn access_for_program(&self, site: Site, list: &Declarations) -> Result<Access, Failure> {
        self.check(site)?;
        let access = self.access(site, &list.parts, None)?;
        if self.is_spread() {
            self.fetch_for_all(site, list);
        }
        self.note_writes(written(&list.parts), self.number());
        Ok(Access { moment: self.executor.queue.moment(), ..access })
    }

    fn wait_for(&self, site: Site, future: Arc<dyn Promised>) -> Result<(), Failure> {
        self.check_depth();
        let list = Declarations { futures: vec![future], ..Declarations::default() };
        if self.is_spread() {
            self.fetch_for_all(site, &list);
        }
        Task::demand(list.after().iter());
        self.end_wait(site, None)
    }

    /// Fails the flow if the program's wait has met a `failure`, on this rank or on another.
    fn end_wait(&self, site: Site, failure: Option<&Failure>) -> Result<(), Failure> {
        failure.inspect(|&failure| self.status.fail(self.number(), failure.clone()));
        match failure {
            _ if self.is_spread() => self.compare_notes(site),
            Some(_) => self.settle(),
            None => Ok(()),
        }
    }
}
