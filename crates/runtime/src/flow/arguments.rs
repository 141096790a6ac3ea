//! What a task declares, and what its body is lent for each declaration.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Instant;

use bytemuck::Pod;
use smallvec::SmallVec;

use self::sealed::Sealed;
use super::declarations::{Declared, Futures, Lending};
use super::part::Brand;
use super::{Future, Mutable, Part, Value, View, ViewMut};
use crate::data::Mode;
use crate::extent::{Band, Outline};
use crate::{Cause, Link};

mod sealed {
    pub trait Sealed {}
}

/// Declares that a task reads a [`Part`], a [`Held`] value or a `&`[`Future`]. Its body gets a
/// [`View`], or a reference to the value.
pub fn read<P: Readable>(what: P) -> Reads<P::Owned> {
    Reads(what.into_owned())
}

/// Declares that a task reads and writes a [`Part`] or a [`Held`] value. Its body gets a [`ViewMut`],
/// or a mutable reference.
pub fn rw<P: Writable>(what: P) -> Updates<P> {
    Updates(what)
}

/// Declares that a task replaces a [`Part`]. Its body gets a [`ViewMut`] of zeros, so what it leaves
/// unwritten does not depend on where it runs. The old values are not fetched.
pub fn write<T, const N: usize>(part: Part<'_, T, N>) -> Writes<Part<'_, T, N>> {
    Writes(part)
}

/// An argument made by [`read`].
#[derive(Clone, Copy, Debug)]
pub struct Reads<P>(P);

/// An argument made by [`rw`].
#[derive(Clone, Copy, Debug)]
pub struct Updates<P>(P);

/// An argument made by [`write`](write()).
#[derive(Clone, Copy, Debug)]
pub struct Writes<P>(P);

type Invariant<V> = fn(V) -> V;

/// A name for a whole value that a flow has borrowed. It is cheap to copy.
pub struct Held<'f, V> {
    pub(super) buffer: usize,
    /// Exposed, from a mutable borrow that outlasts the flow.
    pub(super) address: usize,
    pub(super) marker: PhantomData<(Brand<'f>, Invariant<V>)>,
}

/// What [`read`] takes. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a task cannot read `{Self}`",
    note = "it reads a `Part`, a `Held` value or a `&Future`"
)]
pub trait Readable: Sealed {
    #[doc(hidden)]
    type Owned;

    #[doc(hidden)]
    fn into_owned(self) -> Self::Owned;
}

/// What [`rw`] takes. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a task cannot write `{Self}`",
    note = "it writes a `Held` value, or a `Part` of data that was bound mutably"
)]
pub trait Writable: Sealed {}

/// The arguments of a task of the flow `'f`: one that [`read`], [`rw`] or [`write`](write()) made, or a tuple,
/// an array or a `Vec` of arguments. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not declare a task's arguments",
    note = "wrap each in `read`, `rw` or `write`"
)]
pub trait Arguments<'f>: Sealed + Send {
    /// What the body gets, in the same arrangement.
    type Views<'t>;

    #[doc(hidden)]
    fn each_part<'a>(&'a self, visit: &mut impl FnMut(Declared<'a>));

    #[doc(hidden)]
    fn add_futures(&self, _: &mut Futures) {}

    /// # Safety
    /// All that was declared must be the caller's to use in that way during `'t`, and `self` must be
    /// left alone for as long. `lending` must have the declarations' loans.
    #[doc(hidden)]
    unsafe fn lend<'t>(&mut self, lending: &mut Lending) -> Result<Self::Views<'t>, Cause>;
}

impl<V> Held<'_, V> {
    fn declared(&self, mode: Mode) -> Declared<'_> {
        let outline = Outline { axes: &[], band: Band::ALL };
        Declared {
            buffer: self.buffer,
            outline,
            mode,
            bytes: size_of::<V>(),
            is_borrowed: true,
            is_value: true,
            is_turned: false,
        }
    }

    fn pointer(&self) -> *mut V {
        std::ptr::with_exposed_provenance_mut(self.address)
    }
}

impl<V> Clone for Held<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Held<'_, V> {}

impl<V> fmt::Debug for Held<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Held").finish_non_exhaustive()
    }
}

/// A future that a task reads, with room for its own copy of the value.
#[derive(Debug)]
pub struct Input<'f, V>(Future<'f, V>, Option<V>);

impl<T, const N: usize, M> Sealed for Part<'_, T, N, M> {}
impl<V> Sealed for Held<'_, V> {}
impl<V> Sealed for &Future<'_, V> {}
impl<P> Sealed for Reads<P> {}
impl<P> Sealed for Updates<P> {}
impl<P> Sealed for Writes<P> {}
impl<A: Sealed> Sealed for Vec<A> {}
impl<A: Sealed, const K: usize> Sealed for [A; K] {}

impl<T, const N: usize> Writable for Part<'_, T, N, Mutable> {}
impl<V> Writable for Held<'_, V> {}

impl<T, const N: usize, M> Readable for Part<'_, T, N, M> {
    type Owned = Self;

    fn into_owned(self) -> Self {
        self
    }
}

impl<V: Sync> Readable for Held<'_, V> {
    type Owned = Self;

    fn into_owned(self) -> Self {
        self
    }
}

impl<'f, V> Readable for &Future<'f, V> {
    type Owned = Input<'f, V>;

    fn into_owned(self) -> Input<'f, V> {
        Input(self.share(), None)
    }
}

impl<'f, T: Pod + Send + Sync, const N: usize, M: Send> Arguments<'f> for Reads<Part<'f, T, N, M>> {
    type Views<'t> = View<'t, T, N>;

    #[inline]
    fn each_part<'a>(&'a self, visit: &mut impl FnMut(Declared<'a>)) {
        visit(self.0.declared(Mode::Read));
    }

    #[inline]
    unsafe fn lend<'t>(&mut self, lending: &mut Lending) -> Result<Self::Views<'t>, Cause> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.0.view(lending) })
    }
}

impl<'f, T: Pod + Send + Sync, const N: usize> Arguments<'f> for Updates<Part<'f, T, N>> {
    type Views<'t> = ViewMut<'t, T, N>;

    #[inline]
    fn each_part<'a>(&'a self, visit: &mut impl FnMut(Declared<'a>)) {
        visit(self.0.declared(Mode::Update));
    }

    #[inline]
    unsafe fn lend<'t>(&mut self, lending: &mut Lending) -> Result<Self::Views<'t>, Cause> {
        // SAFETY: the caller's promise, for a part that was declared as written.
        Ok(ViewMut { view: unsafe { self.0.view(lending) }, borrow: PhantomData })
    }
}

impl<'f, T: Pod + Send + Sync, const N: usize> Arguments<'f> for Writes<Part<'f, T, N>> {
    type Views<'t> = ViewMut<'t, T, N>;

    #[inline]
    fn each_part<'a>(&'a self, visit: &mut impl FnMut(Declared<'a>)) {
        visit(self.0.declared(Mode::Overwrite));
    }

    unsafe fn lend<'t>(&mut self, lending: &mut Lending) -> Result<Self::Views<'t>, Cause> {
        // SAFETY: the caller's promise, for a part that was declared as written.
        let mut view = ViewMut { view: unsafe { self.0.view(lending) }, borrow: PhantomData };
        view.fill(T::zeroed());
        Ok(view)
    }
}

impl<'f, V: Send + Sync + 'static> Arguments<'f> for Reads<Held<'f, V>> {
    type Views<'t> = &'t V;

    fn each_part<'a>(&'a self, visit: &mut impl FnMut(Declared<'a>)) {
        visit(self.0.declared(Mode::Read));
    }

    unsafe fn lend<'t>(&mut self, _: &mut Lending) -> Result<&'t V, Cause> {
        // SAFETY: the caller's promise; the flow has borrowed the value.
        Ok(unsafe { &*self.0.pointer() })
    }
}

impl<'f, V: Send + 'static> Arguments<'f> for Updates<Held<'f, V>> {
    type Views<'t> = &'t mut V;

    fn each_part<'a>(&'a self, visit: &mut impl FnMut(Declared<'a>)) {
        visit(self.0.declared(Mode::Update));
    }

    unsafe fn lend<'t>(&mut self, _: &mut Lending) -> Result<&'t mut V, Cause> {
        // SAFETY: the caller's promise; the flow has borrowed the value mutably.
        Ok(unsafe { &mut *self.0.pointer() })
    }
}

impl<'f, V: Value + Sync> Arguments<'f> for Reads<Input<'f, V>> {
    type Views<'t> = &'t V;

    fn each_part<'a>(&'a self, _: &mut impl FnMut(Declared<'a>)) {}

    fn add_futures(&self, futures: &mut Futures) {
        futures.0.push(Arc::clone(&self.0.0.promise) as _);
    }

    unsafe fn lend<'t>(&mut self, lending: &mut Lending) -> Result<&'t V, Cause> {
        let Input(future, copy) = &mut self.0;
        let mut value = future.promise.value.get().ok_or(Cause::Cancelled)?;
        if let (Some(&from), Some((to, monitor))) = (future.promise.device.get(), lending.device)
            && from != to
            && let Some(codec) = V::CODEC
        {
            let start = Instant::now();
            let bytes = (codec.encode)(value).map_err(Cause::of_io)?;
            value = copy.insert((codec.decode)(&bytes).map_err(Cause::of_io)?);
            monitor.moved(Link::Devices, bytes.len(), start);
        }
        // SAFETY: `self` keeps the value alive, and the caller leaves `self` alone.
        Ok(unsafe { &*std::ptr::from_ref(value) })
    }
}

impl<'f, A: Arguments<'f>> Arguments<'f> for Vec<A> {
    type Views<'t> = Vec<A::Views<'t>>;

    fn each_part<'a>(&'a self, visit: &mut impl FnMut(Declared<'a>)) {
        self.iter().for_each(|argument| argument.each_part(visit));
    }

    fn add_futures(&self, futures: &mut Futures) {
        self.iter().for_each(|argument| argument.add_futures(futures));
    }

    unsafe fn lend<'t>(&mut self, lending: &mut Lending) -> Result<Self::Views<'t>, Cause> {
        // SAFETY: the caller's promise, and the order is that of `each_part`.
        self.iter_mut().map(|argument| unsafe { argument.lend(lending) }).collect()
    }
}

impl<'f, A: Arguments<'f>, const K: usize> Arguments<'f> for [A; K] {
    type Views<'t> = [A::Views<'t>; K];

    fn each_part<'a>(&'a self, visit: &mut impl FnMut(Declared<'a>)) {
        self.iter().for_each(|argument| argument.each_part(visit));
    }

    fn add_futures(&self, futures: &mut Futures) {
        self.iter().for_each(|argument| argument.add_futures(futures));
    }

    unsafe fn lend<'t>(&mut self, lending: &mut Lending) -> Result<Self::Views<'t>, Cause> {
        // SAFETY: the caller's promise, and the order is that of `each_part`.
        let views = self.iter_mut().map(|argument| unsafe { argument.lend(lending) });
        let views: SmallVec<[_; K]> = views.collect::<Result<_, _>>()?;
        Ok(views.into_inner().unwrap_or_else(|_| unreachable!("there is a view for each")))
    }
}

macro_rules! tuples {
    ($(($($A:ident $index:tt)*))*) => {$(
        impl<$($A: Sealed),*> Sealed for ($($A,)*) {}

        #[allow(unused_variables, reason = "the empty tuple declares nothing")]
        impl<'f, $($A: Arguments<'f>),*> Arguments<'f> for ($($A,)*) {
            type Views<'t> = ($($A::Views<'t>,)*);

            #[inline]
            fn each_part<'a>(&'a self, visit: &mut impl FnMut(Declared<'a>)) {
                $(self.$index.each_part(visit);)*
            }

            fn add_futures(&self, futures: &mut Futures) {
                $(self.$index.add_futures(futures);)*
            }

            #[inline]
            unsafe fn lend<'t>(&mut self, lending: &mut Lending) -> Result<Self::Views<'t>, Cause> {
                // SAFETY: the caller's promise, and the order is that of `each_part`.
                Ok(($(unsafe { self.$index.lend(lending) }?,)*))
            }
        }
    )*};
}
tuples! {
    () (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6) (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
}
