//! The loop that applies one scalar function to a block of elements.
//!
//! It works on whole chunks, and each operand moves by a step of its own from chunk to chunk. An
//! operand that is the same everywhere is one chunk with a step of zero, so a single loop serves
//! every mixture of arrays and scalars. A chunk is read before it is written, which lets the loop
//! vectorise with no test for overlap and still work in place.

use std::mem::MaybeUninit;

use crate::Isa;

/// The elements in a chunk.
pub(super) const CHUNK: usize = 16;

/// A run of chunks that start `step` bytes apart, which is their size or zero.
#[derive(Clone, Copy)]
pub(super) struct Chunks {
    pub(super) first: *const u8,
    pub(super) step: usize,
}

/// The arguments of a [`Routine`].
pub(super) struct Call {
    pub(super) operands: [Chunks; 3],
    pub(super) out: *mut u8,
    /// The number of chunks.
    pub(super) count: usize,
}

/// [`apply`] for one function, and with the same demands.
pub(super) type Routine = unsafe fn(Isa, &Call);

/// Writes `function` of the operands' elements. An operand that is not needed has the type `()`.
///
/// # Safety
/// The chunks of the operands must be readable and those of the result writable, all aligned like
/// their elements. The result may overlap an operand only by coinciding with it.
#[inline(always)]
pub(super) unsafe fn apply<A: Copy, B: Copy, C: Copy, R: Copy>(
    call: &Call,
    function: impl Fn(A, B, C) -> R,
) {
    let Call { operands: [mut a, mut b, mut c], out, count } = *call;
    for chunk in 0..count {
        // SAFETY: the caller's promise.
        let (a, b, c) = unsafe { (a.next::<A>(), b.next::<B>(), c.next::<C>()) };
        let mut results = [MaybeUninit::uninit(); CHUNK];
        let mut lane = 0;
        while lane < CHUNK {
            results[lane] = MaybeUninit::new(function(a[lane], b[lane], c[lane]));
            lane += 1;
        }
        // SAFETY: the caller's promise.
        unsafe { out.cast::<[MaybeUninit<R>; CHUNK]>().add(chunk).write(results) };
    }
}

impl Call {
    /// Whether `test` holds of any element of the first operand.
    ///
    /// # Safety
    /// Its chunks must be readable.
    #[inline(always)]
    pub(super) unsafe fn any<T: Copy>(&self, isa: Isa, test: impl Fn(T) -> bool) -> bool {
        let Chunks { first, step } = self.operands[0];
        let len = if step == 0 { 1 } else { self.count * CHUNK };
        // SAFETY: the caller's promise. Chunks that are not all the same lie side by side.
        let elements = unsafe { std::slice::from_raw_parts(first.cast::<T>(), len) };
        isa.enter_widest(
            #[inline(always)]
            move || elements.iter().fold(false, |found, &element| found | test(element)),
        )
    }
}

impl Chunks {
    /// Reads a chunk and moves on.
    ///
    /// # Safety
    /// It must be readable.
    #[inline(always)]
    pub(super) unsafe fn next<T: Copy>(&mut self) -> [T; CHUNK] {
        let chunk = self.first.cast::<[T; CHUNK]>();
        self.first = self.first.wrapping_add(self.step);
        // SAFETY: the caller's promise.
        unsafe { chunk.read() }
    }
}

/// The [`Routine`] of a closure with typed parameters. It is compiled for every instruction set,
/// or only once after `portable`, which is for what is rare or does not vectorise.
macro_rules! routine {
    ($($portable:ident)? |$($x:ident: $X:ty),*| $body:expr) => {
        routine!(@pad [$($x: $X,)* _: (), _: (),] $body $(, $portable)?)
    };
    (@pad [$a:tt: $A:ty, $b:tt: $B:ty, $c:tt: $C:ty, $($rest:tt)*] $body:expr $(, $portable:ident)?) => {
        (|_isa: $crate::Isa, call: &$crate::expression::routine::Call| {
            let function = {
                #[inline(always)]
                |$a: $A, $b: $B, $c: $C| $body
            };
            let body = {
                #[inline(always)]
                // SAFETY: the closure is only reachable as an unsafe function that asks the same.
                move || unsafe { $crate::expression::routine::apply(call, function) }
            };
            routine!(@enter _isa, body $(, $portable)?)
        }) as $crate::expression::routine::Routine
    };
    (@enter $isa:ident, $body:ident) => { $isa.enter_widest($body) };
    (@enter $isa:ident, $body:ident, portable) => { $body() };
}
pub(super) use routine;
