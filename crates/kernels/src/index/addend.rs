//! The types that can be summed.

use std::ops::Add;

use bytemuck::Pod;

/// `f32`, `f64`, or an unsigned integer, which also stands for the signed one of its size.
pub trait Addend: Pod {
    /// The sum of no terms before its root: -0. Adding it changes no bit, and no root equals it, so
    /// a partial result can tell "nothing" from "zero".
    const NOTHING: Self;

    /// The sum. Integers wrap.
    fn plus(self, other: Self) -> Self;

    /// The last step of a sum: -0 becomes +0.
    #[inline(always)]
    fn root(self) -> Self {
        self.plus(Self::zeroed())
    }
}

macro_rules! addends {
    ($nothing:literal, $plus:ident: $($T:ty),*) => {$(
        impl Addend for $T {
            const NOTHING: Self = $nothing;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }
        }
    )*};
}
addends!(-0.0, add: f32, f64);
addends!(0, wrapping_add: u8, u16, u32, u64);
