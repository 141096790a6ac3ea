//! A short name for an array's exact contents.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::array::Audience;
use crate::{Array, Error, Runtime, cluster};

/// A hash of an array's element type, shape and values, whatever its layout.
///
/// It is the first 16 bytes of SHA-256 over the type's NumPy name and a zero byte, the rank and each
/// size as little-endian 64-bit numbers, and the little-endian elements in row-major order, with
/// every NaN as the one NaN. It prints as 32 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 16]);

impl Array {
    /// Waits for the values and hashes them.
    ///
    /// # Errors
    /// As [`Array::wait`].
    pub fn fingerprint(&self) -> Result<Fingerprint, Error> {
        let mut hash = Sha256::new_with_prefix(self.dtype().name()).chain_update([0]);
        for &number in [self.rank()].iter().chain(self.shape()) {
            hash.update((number as u64).to_le_bytes());
        }
        self.read_bytes(Audience::Leader, |bytes| {
            hash.update(bytes);
            Ok(())
        })?;
        let Fingerprint(own) = Fingerprint::of(hash);
        match Runtime::current().seat_on(self.sharding().mesh()) {
            Some(_) => cluster::on_leader(|| Ok(own)).map(Fingerprint),
            None => Ok(Fingerprint(own)),
        }
    }
}

impl Fingerprint {
    fn of(hash: Sha256) -> Self {
        Fingerprint(*hash.finalize().first_chunk().expect("the hash has 32 bytes"))
    }
}

/// The fingerprint of a lone array, and otherwise the hash of those of all `arrays` in turn.
///
/// # Errors
/// As [`Array::wait`].
pub fn joint_fingerprint(arrays: &[Array]) -> Result<Fingerprint, Error> {
    let each = arrays.iter().map(Array::fingerprint).collect::<Result<Vec<_>, _>>()?;
    Ok(match each[..] {
        [only] => only,
        _ => Fingerprint::of(each.iter().fold(Sha256::new(), |hash, it| hash.chain_update(it.0))),
    })
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:032x}", u128::from_be_bytes(self.0)))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
