//! Sizes as people read them.

use std::fmt;

/// A number of bytes that prints in binary units: `512 B`, `1.5 MiB`.
#[derive(Clone, Copy, Debug)]
pub struct ByteSize(pub u64);

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog2() / 10;
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        let decimals = usize::from(power > 0);
        f.pad(&format!("{:.decimals$} {unit}", self.0 as f64 / (1_u64 << (10 * power)) as f64))
    }
}
