//! NumPy's `.npy` files.

mod header;
mod ranks;

use std::fs::File;
use std::io;
use std::path::Path;

use isoshard_kernels::Dims;
use isoshard_layout::{NamedSharding, PartitionSpec};

use self::header::{Header, read_exactly};
use crate::array::Audience;
use crate::array_type::ArrayType;
use crate::dtype::with_type;
use crate::error::refuse;
use crate::file::{display_path, write_atomically};
use crate::{Array, DType, Error, ErrorKind, Runtime};

impl Array {
    /// Reads a `.npy` file straight into shards, or into an unplaced array for `None`.
    ///
    /// Versions 1 to 3 of the format are read, in C or Fortran order and either byte order.
    ///
    /// On several ranks it is collective if the sharding has a mesh: each rank reads its own blocks of
    /// one file, which must not be a pipe. An unplaced array is read by the rank that asks for it.
    ///
    /// # Errors
    /// If the file cannot be read, is malformed or shorter than its header claims, holds another type
    /// than a [`DType`], does not fit the sharding, or would not fit in memory. The
    /// message names the file.
    pub fn load_npy<'a>(
        path: impl AsRef<Path>,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        let path = path.as_ref();
        match sharding.into() {
            Some(sharding) if spans_ranks(sharding) => ranks::load(path, sharding),
            sharding => load(path, sharding).map_err(|error| error.about(display_path(path))),
        }
    }

    /// Waits for the values and writes them as a `.npy` file, which appears whole or not at all.
    /// A signal that ends the process meanwhile can leave a folder named `.isoshard-*` beside it.
    ///
    /// On several ranks it is collective if the array is on a mesh: each rank writes its own blocks of
    /// one file. An unplaced array is written by the rank that asks for it.
    ///
    /// # Errors
    /// If the file cannot be written, for `bfloat16`, which NumPy lacks, and as [`Array::wait`].
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let header = Header::encode(self.dtype(), self.shape())?;
        self.wait()?;
        if spans_ranks(self.sharding()) {
            return ranks::save(self, &header, path.as_ref());
        }
        write_atomically(path.as_ref(), |file| {
            file.write_all(&header)?;
            self.read_bytes(Audience::All, |bytes| file.write_all(bytes).map_err(Error::from))
                .map_err(io::Error::other)
        })
    }
}

/// The array that [`Array::load_npy`] would give, without its values, from the header alone.
///
/// # Errors
/// As [`Array::load_npy`].
pub fn peek_npy(path: &Path, sharding: &NamedSharding) -> Result<Array, Error> {
    let about = |error: Error| error.about(display_path(path));
    let (_, _, of) = open(path, Some(sharding)).map_err(about)?;
    Ok(Array::poisoned(of, about(Error::new(ErrorKind::Io, "only the header was read"))))
}

fn spans_ranks(sharding: &NamedSharding) -> bool {
    Runtime::current().seat_on(sharding.mesh()).is_some()
}

/// The file at the start of its data, its header, and the array's type.
fn open(path: &Path, sharding: Option<&NamedSharding>) -> Result<(File, Header, ArrayType), Error> {
    let mut file = File::open(path)?;
    let (header, start) = Header::read(&mut file)?;
    let (dtype, shape) = (header.dtype, &header.shape);

    // A pipe has no length to check; its end is found by reading.
    let metadata = file.metadata()?;
    let claimed = shape.iter().fold(dtype.size() as u128, |n, &len| n.saturating_mul(len as u128));
    let held = metadata.len().saturating_sub(start);
    if metadata.is_file() && claimed > u128::from(held) && shape.len() <= isoshard_layout::MAX_RANK
    {
        refuse!(
            Format,
            "the file is truncated: its header claims {dtype}{shape:?}, which takes {claimed} bytes, \
             but only {held} follow"
        );
    }
    let of = ArrayType::new(dtype, shape, sharding)?;
    Ok((file, header, of))
}

fn load(path: &Path, sharding: Option<&NamedSharding>) -> Result<Array, Error> {
    let (mut file, header, of) = open(path, sharding)?;
    in_stored_order(&header, of, |of| {
        with_type!(sized T = header.dtype => Array::from_chunks::<T>(of, |_, chunk| {
            let bytes = bytemuck::cast_slice_mut(chunk);
            read_exactly(&mut file, bytes, "data")?;
            decode(&header, bytes);
            Ok(())
        }))
    })
}

/// The array of the type `of`, given how to `read` one in C order.
fn in_stored_order(
    header: &Header,
    mut of: ArrayType,
    read: impl FnOnce(ArrayType) -> Result<Array, Error>,
) -> Result<Array, Error> {
    if !header.is_fortran_order {
        return read(of);
    }
    // Fortran order is C order with the dimensions reversed, and transposing back is free.
    let reversed: Dims = (0..of.shape.len()).rev().collect();
    let spec = PartitionSpec::new(reversed.iter().map(|&dim| of.sharding.spec().axes(dim)));
    of.sharding = NamedSharding::new(of.sharding.mesh(), spec)?;
    of.shape.reverse();
    Ok(read(of)?.transpose(&reversed[..]))
}

/// Turns stored elements into those that arrays hold.
fn decode(header: &Header, bytes: &mut [u8]) {
    if header.dtype == DType::Bool {
        // NumPy takes any other byte than 0 as true, and the kernels know only 1.
        bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
    } else if header.is_big_endian {
        with_type!(sized T = header.dtype => {
            bytes.chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse)
        });
    }
}
