//! Values that can leave the memory that they were made in.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

/// A value of any size that can be turned into bytes and back, and so can move between devices that
/// share no memory. Other values are explicitly local.
///
/// Derive it, or write the two methods, whose errors are those of `std::io`. The bytes are read back only by
/// the same program, so they need no version.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not implement `Transfer`",
    note = "derive it, or keep the value local: bind it with `bind_local`, or return it inside `Local`"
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

    /// Writes one value after another.
    #[doc(hidden)]
    fn encode_all(values: &[Self], output: &mut dyn Write) -> io::Result<()> {
        values.iter().try_for_each(|value| value.encode(output))
    }

    /// Reads `count` values.
    #[doc(hidden)]
    fn decode_all(count: usize, input: &mut dyn Read) -> io::Result<Vec<Self>> {
        (0..count).map(|_| Self::decode(input)).collect()
    }
}

/// The bytes of `value`.
pub(crate) fn encoded(value: &impl Transfer) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes).map(|()| bytes)
}

/// The value whose bytes these are.
pub(crate) fn decoded<V: Transfer>(mut bytes: &[u8]) -> io::Result<V> {
    V::decode(&mut bytes)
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

            fn encode_all(values: &[Self], output: &mut dyn Write) -> io::Result<()> {
                output.write_all(bytemuck::cast_slice(values))
            }

            fn decode_all(count: usize, input: &mut dyn Read) -> io::Result<Vec<Self>> {
                // A count that the input does not bear out must not take its memory.
                const AT_ONCE: usize = 1 << 20;
                let mut values = Vec::new();
                while values.len() < count {
                    let start = values.len();
                    values.resize(count.min(start + AT_ONCE), <$T>::default());
                    input.read_exact(bytemuck::cast_slice_mut(&mut values[start..]))?;
                }
                Ok(values)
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

impl<V: Transfer + Sync> Transfer for Arc<V> {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        V::encode(self, output)
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        V::decode(input).map(Arc::new)
    }
}

impl<V: Transfer> Transfer for Vec<V> {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        self.len().encode(output).and_then(|()| V::encode_all(self, output))
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        V::decode_all(usize::decode(input)?, input)
    }
}

impl<V: Transfer, const N: usize> Transfer for [V; N] {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        V::encode_all(self, output)
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        V::decode_all(N, input)?.try_into().map_err(|_| ErrorKind::InvalidData.into())
    }
}
