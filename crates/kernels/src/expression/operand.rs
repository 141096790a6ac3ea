//! Views of elements whose type is known only at run time.

use bytemuck::Pod;

use crate::{Dims, View, ViewMut};

/// Elements to read, of any type, by their size.
#[derive(Clone, Debug)]
pub enum Input<'a> {
    /// Of one byte.
    U8(View<'a, u8>),
    /// Of two bytes.
    U16(View<'a, u16>),
    /// Of four bytes.
    U32(View<'a, u32>),
    /// Of eight bytes.
    U64(View<'a, u64>),
    /// What the output holds before the call, for [`evaluate`](super::evaluate) to work in place.
    Output,
}

/// Elements to write, of any type, by their size.
#[derive(Debug)]
pub enum Output<'a> {
    /// Of one byte.
    U8(ViewMut<'a, u8>),
    /// Of two bytes.
    U16(ViewMut<'a, u16>),
    /// Of four bytes.
    U32(ViewMut<'a, u32>),
    /// Of eight bytes.
    U64(ViewMut<'a, u64>),
}

/// Where the elements of a view lie. Strides count elements.
#[derive(Clone, Copy)]
pub(super) struct Raw<'a> {
    pub(super) first: *const u8,
    /// The bytes in an element.
    pub(super) size: usize,
    pub(super) shape: &'a [usize],
    pub(super) strides: &'a [usize],
}

macro_rules! sizes {
    ($($Size:ident $T:ty),*) => {
        $(
            impl<'a> From<View<'a, $T>> for Input<'a> {
                fn from(view: View<'a, $T>) -> Self {
                    Input::$Size(view)
                }
            }

            impl<'a> From<ViewMut<'a, $T>> for Output<'a> {
                fn from(view: ViewMut<'a, $T>) -> Self {
                    Output::$Size(view)
                }
            }
        )*

        impl Input<'_> {
            /// Its memory, unless that is the output's.
            #[inline]
            pub(super) fn raw(&self) -> Option<Raw<'_>> {
                match self {
                    $(Input::$Size(view) => Some(Raw {
                        first: view.pointer().cast(),
                        size: size_of::<$T>(),
                        shape: view.shape(),
                        strides: view.strides(),
                    }),)*
                    Input::Output => None,
                }
            }
        }

        impl Output<'_> {
            /// Its memory, which may be written.
            #[inline]
            pub(super) fn raw(&mut self) -> Raw<'_> {
                match self {
                    $(Output::$Size(view) => Raw {
                        first: view.pointer().cast_const().cast(),
                        size: size_of::<$T>(),
                        shape: view.shape(),
                        strides: view.strides(),
                    },)*
                }
            }
        }
    };
}
sizes!(U8 u8, U16 u16, U32 u32, U64 u64);

impl<'a> Raw<'a> {
    /// # Safety
    /// As for [`View::from_raw`].
    pub(super) unsafe fn view<T: Pod>(self) -> View<'a, T> {
        assert_eq!(self.size, size_of::<T>(), "the elements have another size");
        let [shape, strides] = [self.shape, self.strides].map(Dims::from_slice);
        // SAFETY: the caller's promise.
        unsafe { View::from_raw(self.first.cast(), shape, strides) }
    }

    /// # Safety
    /// As for [`ViewMut::from_raw`].
    pub(super) unsafe fn view_mut<T: Pod>(self) -> ViewMut<'a, T> {
        assert_eq!(self.size, size_of::<T>(), "the elements have another size");
        let [shape, strides] = [self.shape, self.strides].map(Dims::from_slice);
        // SAFETY: the caller's promise.
        unsafe { ViewMut::from_raw(self.first.cast_mut().cast(), shape, strides) }
    }
}

/// Evaluates `$body` with `$T` as the unsigned integer of `$size` bytes.
macro_rules! by_size {
    ($size:expr, $T:ident => $body:expr) => {
        by_size!($size, $T => $body; 1 u8, 2 u16, 4 u32, _ u64)
    };
    ($size:expr, $T:ident => $body:expr; $($bytes:tt $Type:ty),*) => {
        match $size {
            $($bytes => {
                type $T = $Type;
                $body
            })*
        }
    };
}
pub(super) use by_size;
