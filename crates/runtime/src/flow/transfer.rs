//! Values that can leave the memory that they were made in, and those that cannot.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::{Deref, DerefMut};

/// A value of any size that can be turned into bytes and back, and so can move between devices that
/// share no memory. Other values are explicitly local.
///
/// The bytes are read back only by the same program, so they need no version.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not implement `Transfer`",
    note = "implement it, or keep the value local: bind it with `bind_local`, or return it inside `Local`"
)]
pub trait Transfer: Sized + Send + 'static {
    /// Writes the value.
    ///
    /// # Errors
    /// If `output` fails.
    fn encode(&self, output: &mut dyn Write) -> io::Result<()>;

    /// Reads exactly what [`encode`](Transfer::encode) wrote.
    ///
    /// # Errors
    /// If `input` fails, or holds no such value.
    fn decode(input: &mut dyn Read) -> io::Result<Self>;
}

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
    pub trait Value: Sized + Send + 'static {
        /// A copy that has gone through bytes, and their number, unless the value is local.
        fn ship(&self) -> std::io::Result<Option<(Self, usize)>>;
    }
}

impl<V: Transfer> sealed::Value for V {
    fn ship(&self) -> io::Result<Option<(Self, usize)>> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes)?;
        Ok(Some((V::decode(&mut &bytes[..])?, bytes.len())))
    }
}

impl<T: Send + 'static> sealed::Value for Local<T> {
    fn ship(&self) -> io::Result<Option<(Self, usize)>> {
        Ok(None)
    }
}

macro_rules! numbers {
    ($($T:ty)*) => {$(
        impl Transfer for $T {
            fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
                output.write_all(&self.to_le_bytes())
            }

            fn decode(input: &mut dyn Read) -> io::Result<Self> {
                let mut bytes = [0; size_of::<$T>()];
                input.read_exact(&mut bytes).map(|()| <$T>::from_le_bytes(bytes))
            }
        }
    )*};
}
numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

macro_rules! tuples {
    ($(($($T:ident $index:tt)*))*) => {$(
        #[allow(unused_variables, reason = "the empty tuple has no bytes")]
        impl<$($T: Transfer),*> Transfer for ($($T,)*) {
            fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
                $(self.$index.encode(output)?;)*
                Ok(())
            }

            fn decode(input: &mut dyn Read) -> io::Result<Self> {
                Ok(($($T::decode(input)?,)*))
            }
        }
    )*};
}
tuples!(() (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5));

impl Transfer for bool {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        u8::from(*self).encode(output)
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        Ok(u8::decode(input)? != 0)
    }
}

impl Transfer for char {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        u32::from(*self).encode(output)
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        char::from_u32(u32::decode(input)?).ok_or(ErrorKind::InvalidData.into())
    }
}

impl Transfer for String {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        self.len().encode(output).and_then(|()| output.write_all(self.as_bytes()))
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        String::from_utf8(Vec::decode(input)?)
            .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }
}

impl<V: Transfer> Transfer for Option<V> {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        self.is_some().encode(output)?;
        self.iter().try_for_each(|value| value.encode(output))
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        bool::decode(input)?.then(|| V::decode(input)).transpose()
    }
}

impl<V: Transfer> Transfer for Vec<V> {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        self.len().encode(output)?;
        self.iter().try_for_each(|value| value.encode(output))
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        (0..usize::decode(input)?).map(|_| V::decode(input)).collect()
    }
}

impl<V: Transfer, const N: usize> Transfer for [V; N] {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        self.iter().try_for_each(|value| value.encode(output))
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        let values: Vec<V> = (0..N).map(|_| V::decode(input)).collect::<io::Result<_>>()?;
        values.try_into().map_err(|_| ErrorKind::InvalidData.into())
    }
}
