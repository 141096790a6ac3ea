//! Runs of float arithmetic whose value stays in vector registers from one operation to the next.
//!
//! A routine stores every result, and for `+` or `*` the store is most of the cost. A chain instead
//! holds as many vectors as fit in the registers, and takes those through all of its links. Each
//! link still rounds.

use super::Op;
use super::routine::{CHUNK, Chunks};
use crate::Float;
use crate::simd::{Kernel, MAX_VECTORS, Simd};

/// What becomes of the running value `x`, given an operand `a`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Link {
    Add,
    Sub,
    /// `a - x`.
    SubFrom,
    Mul,
    Div,
    /// `a / x`.
    DivInto,
    Maximum,
    Minimum,
    /// `x * x`.
    Square,
    /// Any NaN becomes the one NaN.
    Settle,
}

impl Link {
    /// The links for `op` with the running value on its left and on its right, if there are such.
    pub(super) fn of(op: Op) -> Option<[Link; 2]> {
        Some(match op {
            Op::Add => [Link::Add; 2],
            Op::Sub => [Link::Sub, Link::SubFrom],
            Op::Mul => [Link::Mul; 2],
            Op::Div => [Link::Div, Link::DivInto],
            Op::Maximum => [Link::Maximum; 2],
            Op::Minimum => [Link::Minimum; 2],
            _ => return None,
        })
    }
}

/// A chain that is ready to run.
pub(super) struct Chain<'a> {
    links: &'a [Link],
    /// The slot of the first value, then that of each link's operand.
    operands: &'a [usize],
    slots: &'a [Chunks],
    out: *mut u8,
    count: usize,
}

impl<'a> Chain<'a> {
    /// # Safety
    /// The chain must run on the type of its operands, and then [`apply`](super::routine::apply)'s
    /// demands must hold of them and of `count` chunks at `out`.
    #[inline]
    pub(super) unsafe fn new(
        links: &'a [Link],
        operands: &'a [usize],
        slots: &'a [Chunks],
        out: *mut u8,
        count: usize,
    ) -> Self {
        Chain { links, operands, slots, out, count }
    }
}

impl<T: Float> Kernel<T> for &Chain<'_> {
    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) {
        simd.enter(
            #[inline(always)]
            // SAFETY: the promise to `Chain::new`.
            move || unsafe { self.run_all::<T, S>(simd) },
        );
    }
}

impl Chain<'_> {
    /// # Safety
    /// The promise to [`Chain::new`] must hold of `T`.
    #[inline(always)]
    unsafe fn run_all<T: Float, S: Simd<T>>(&self, simd: S) {
        let Chain { mut links, operands, slots, out, count } = *self;
        let (first, mut operands) = (slots[operands[0]], &operands[1..]);
        let (out, len, mut at) = (out.cast::<T>(), count * CHUNK, 0);
        // SAFETY: each group of vectors ends within `len`, as a chunk is a whole number of vectors.
        unsafe {
            // While all operands are the same everywhere, one vector stands for all.
            let mut start = [simd.load(first.first.cast())];
            if first.step == 0 {
                let uniform = operands.iter().take_while(|&&slot| slots[slot].step == 0).count();
                follow(simd, &mut start, &links[..uniform], operands, slots, 0);
                (links, operands) = (&links[uniform..], &operands[uniform..]);
            }
            macro_rules! groups_of {
                ($N:literal) => {
                    while len - at >= $N * S::LANES {
                        let mut values = [start[0]; $N];
                        if first.step != 0 {
                            for (index, value) in values.iter_mut().enumerate() {
                                *value =
                                    simd.load(first.first.cast::<T>().add(at + index * S::LANES));
                            }
                        }
                        follow(simd, &mut values, links, operands, slots, at);
                        for (index, &value) in values.iter().enumerate() {
                            simd.store(out.add(at + index * S::LANES), value);
                        }
                        at += $N * S::LANES;
                    }
                };
            }
            // Half of the registers.
            if S::VECTORS == MAX_VECTORS {
                groups_of!(16);
                groups_of!(4);
            } else {
                groups_of!(8);
            }
            groups_of!(1);
        }
    }
}

/// Takes `values` through `links`, with the operands' elements from `at` on.
///
/// # Safety
/// Those elements must be readable.
#[inline(always)]
unsafe fn follow<T: Float, S: Simd<T>, const N: usize>(
    simd: S,
    values: &mut [S::Vector; N],
    links: &[Link],
    operands: &[usize],
    slots: &[Chunks],
    at: usize,
) {
    for (link, &slot) in links.iter().zip(operands) {
        let Chunks { first, step } = slots[slot];
        macro_rules! each {
            (|$x:ident, $a:ident| $value:expr) => {
                if N > 1 && step == 0 {
                    // SAFETY: the caller's promise.
                    let $a = unsafe { simd.load(first.cast()) };
                    each!(|$x| $value)
                } else {
                    let first = first.cast::<T>().wrapping_add(if step == 0 { 0 } else { at });
                    for (index, value) in values.iter_mut().enumerate() {
                        // SAFETY: the caller's promise.
                        let ($x, $a) = (*value, unsafe { simd.load(first.add(index * S::LANES)) });
                        *value = $value;
                    }
                }
            };
            (|$x:ident| $value:expr) => {
                for value in values.iter_mut() {
                    let $x = *value;
                    *value = $value;
                }
            };
        }
        match link {
            Link::Add => each!(|x, a| simd.add(x, a)),
            Link::Sub => each!(|x, a| simd.sub(x, a)),
            Link::SubFrom => each!(|x, a| simd.sub(a, x)),
            Link::Mul => each!(|x, a| simd.mul(x, a)),
            Link::Div => each!(|x, a| simd.div(x, a)),
            Link::DivInto => each!(|x, a| simd.div(a, x)),
            Link::Maximum => each!(|x, a| simd.maximum(x, a)),
            Link::Minimum => each!(|x, a| simd.minimum(x, a)),
            Link::Square => each!(|x| simd.mul(x, x)),
            Link::Settle => each!(|x| simd.canonical(x)),
        }
    }
}
