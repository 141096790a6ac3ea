//! The values of a flow: those that can travel, with their way into bytes, and those that cannot.

use std::io;
use std::ops::{Deref, DerefMut};
use std::ptr::with_exposed_provenance_mut;

use crate::transfer::{Transfer, decoded, encoded};

/// A task's result that stays in this process's memory, and so need not be [`Transfer`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Local<T>(pub T);

impl<T> Deref for Local<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Local<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// What a task can return: a [`Transfer`] type, or any other inside [`Local`]. This
/// trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the value of a task",
    note = "implement `Transfer` for it, or wrap it in `Local`"
)]
pub trait Value: sealed::Value {}
impl<V: Transfer> Value for V {}
impl<T: Send + 'static> Value for Local<T> {}

pub(super) mod sealed {
    use std::io;

    pub trait Value: Sized + Send + 'static {
        /// Its way into bytes and back, unless it is local.
        const CODEC: Option<Codec<Self>>;
    }

    #[derive(Debug)]
    pub struct Codec<V> {
        pub(in crate::flow) encode: fn(&V) -> io::Result<Vec<u8>>,
        pub(in crate::flow) decode: fn(&[u8]) -> io::Result<V>,
    }
}

impl<V: Transfer> sealed::Value for V {
    const CODEC: Option<sealed::Codec<V>> =
        Some(sealed::Codec { encode: encoded, decode: decoded });
}

impl<T: Send + 'static> sealed::Value for Local<T> {
    const CODEC: Option<sealed::Codec<Self>> = None;
}

/// A value that a flow has borrowed and that can travel, with its type forgotten.
#[derive(Clone, Copy)]
pub(super) struct Erased {
    /// Exposed.
    address: usize,
    /// [`Codec`](sealed::Codec)'s functions, for the value at an address.
    encode: unsafe fn(usize) -> io::Result<Vec<u8>>,
    decode: unsafe fn(usize, &[u8]) -> io::Result<()>,
}

impl Erased {
    /// The `V` at this exposed address.
    pub(super) fn at<V: Transfer>(address: usize) -> Self {
        Erased {
            address,
            // SAFETY: only `Erased::encode` calls it, with the address of a `V` that its caller may read.
            encode: |address| encoded(unsafe { &*with_exposed_provenance_mut::<V>(address) }),
            decode: |address, bytes| {
                let value = decoded(bytes)?;
                // SAFETY: only `Erased::decode` calls it, with the address of a `V` that its caller may write.
                unsafe { *with_exposed_provenance_mut::<V>(address) = value };
                Ok(())
            },
        }
    }

    /// The value's bytes.
    ///
    /// # Safety
    /// The value must still be borrowed, and no one else may use it meanwhile, since it need not be `Sync`.
    pub(super) unsafe fn encode(self) -> io::Result<Vec<u8>> {
        // SAFETY: the caller's promise.
        unsafe { (self.encode)(self.address) }
    }

    /// Replaces the value with the one whose bytes these are.
    ///
    /// # Safety
    /// As for [`Erased::encode`].
    pub(super) unsafe fn decode(self, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { (self.decode)(self.address, bytes) }
    }
}
