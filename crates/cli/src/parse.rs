//! Counts, sizes and shapes, as people type them.

use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use crate::failure::{Failure, refuse};

/// Reads a count, of a type that excludes zero.
pub(crate) fn count<T: FromStr<Err = ParseIntError>>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow => "it is too large",
        _ => "it must be a whole number, at least 1",
    })
}

/// Reads a size such as `4096`, `256MiB`, `2 GB` or `1.5g`. A lone letter is a binary unit.
pub(crate) fn size(text: &str) -> Result<usize, String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let power = unit.chars().next().and_then(|prefix| "kmgt".find(prefix)).map_or(0, |at| at + 1);
    let base = match &unit[power.min(1)..] {
        "b" => Some(1000_u64),
        "" => Some(1024),
        "i" | "ib" if power > 0 => Some(1024),
        _ => None,
    };
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(base)
        .map(|(n, base)| n * base.pow(power as u32) as f64);
    let bytes = bytes.filter(|bytes| (1.0..=isize::MAX as f64 / 2.0).contains(bytes));
    bytes
        .map(|bytes| bytes as usize)
        .ok_or_else(|| "expected a size such as 256MiB or 2GB".to_owned())
}

/// Reads `8,4`, `8x4`, and what Python prints: `(8, 4)`, `[8, 4]`, `(8,)` and `()`.
pub(crate) fn shape(text: &str) -> Result<Vec<usize>, Failure> {
    let text = text.trim();
    let inside = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
    let sizes = [('(', ')'), ('[', ']')].into_iter().find_map(inside).unwrap_or(text).trim();
    if sizes.is_empty() {
        return Ok(Vec::new());
    }
    let size = |size: &str| match size.trim().parse() {
        Ok(size) => Ok(size),
        Err(_) => refuse!("{:?} is not a size; write whole numbers, as in 8,4", size.trim()),
    };
    sizes.strip_suffix(',').unwrap_or(sizes).split([',', 'x', '×']).map(size).collect()
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        let sizes = ["4096", "7B", "256MiB", " 2 GB", "1.5g", "64Ki", "3kb"].map(size);
        assert_eq!(sizes, [4096, 7, 256 << 20, 2_000_000_000, 3 << 29, 65536, 3000].map(Ok));
        let bad = ["", "MiB", "0", "-1M", "1ib", "1MiBs", "nan", "1e30", "1,5G", "1é"];
        assert!(bad.iter().all(|text| size(text).is_err()));
    }
}
