//! NumPy's `.npy` files.

mod header;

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
use crate::file::{display_path, io_error, write_atomically};
use crate::{Array, DType, Error, ErrorKind};

impl Array {
    /// Reads a `.npy` file straight into shards, or into an unplaced array for `None`.
    ///
    /// Versions 1 to 3 of the format are read, in C or Fortran order and either byte order.
    ///
    /// # Errors
    /// If the file cannot be read, is malformed or shorter than its header claims, holds another type
    /// than a [`DType`], does not fit the sharding, or would not fit in memory. The
    /// message names the file.
    pub fn load_npy<'a>(
        path: impl AsRef<Path>,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        load(path.as_ref(), sharding.into())
            .map_err(|error| error.about(display_path(path.as_ref())))
    }

    /// Waits for the values and writes them as a `.npy` file, which appears whole or not at all.
    /// A signal that ends the process meanwhile can leave a folder named `.isoshard-*` beside it.
    ///
    /// # Errors
    /// If the file cannot be written, for `bfloat16`, which NumPy lacks, and as [`Array::wait`].
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let header = Header::encode(self.dtype(), self.shape())?;
        self.wait()?;
        write_atomically(path.as_ref(), |file| {
            file.write_all(&header)?;
            self.read_bytes(Audience::All, |bytes| file.write_all(bytes).map_err(io_error))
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

/// The file at the start of its data, its header, and the array's type.
fn open(path: &Path, sharding: Option<&NamedSharding>) -> Result<(File, Header, ArrayType), Error> {
    let mut file = File::open(path).map_err(io_error)?;
    let (header, start) = Header::read(&mut file)?;
    let (dtype, shape) = (header.dtype, &header.shape);

    // A pipe has no length to check; its end is found by reading.
    let metadata = file.metadata().map_err(io_error)?;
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
    let (mut file, Header { dtype, is_big_endian, is_fortran_order, shape }, mut of) =
        open(path, sharding)?;
    // Fortran order is C order with the dimensions reversed, and transposing back is free.
    let reversed: Dims = (0..shape.len()).rev().collect();
    if is_fortran_order {
        let spec = PartitionSpec::new(reversed.iter().map(|&dim| of.sharding.spec().axes(dim)));
        of.sharding = NamedSharding::new(of.sharding.mesh(), spec)?;
        of.shape.reverse();
    }
    let array = with_type!(sized T = dtype => Array::from_chunks::<T>(of, |_, chunk| {
        let bytes = bytemuck::cast_slice_mut(chunk);
        read_exactly(&mut file, bytes, "data")?;
        if dtype == DType::Bool {
            // NumPy takes any other byte than 0 as true, and the kernels know only 1.
            bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
        } else if is_big_endian {
            bytes.chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse);
        }
        Ok(())
    }))?;
    Ok(if is_fortran_order { array.transpose(&reversed[..]) } else { array })
}
