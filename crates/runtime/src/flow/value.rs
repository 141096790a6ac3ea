//! What a task can return: values that can travel, and those that cannot.

use std::io;
use std::ops::{Deref, DerefMut};

use crate::transfer::{Transfer, encoded};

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

fn decoded<V: Transfer>(mut bytes: &[u8]) -> io::Result<V> {
    V::decode(&mut bytes)
}
