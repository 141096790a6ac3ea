//! The header of a `.npy` file: a magic string, a version, a length, and a Python dictionary.

use std::io::{ErrorKind, Read};

use crate::error::refuse;
use crate::{DType, Error};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The longest dictionary that is read. NumPy itself stops at 10,000 bytes unless told otherwise.
const MAX_LEN: usize = 1 << 16;

#[derive(Clone, Hash)]
pub(super) struct Header {
    pub(super) dtype: DType,
    pub(super) is_big_endian: bool,
    pub(super) is_fortran_order: bool,
    pub(super) shape: Vec<usize>,
}

impl Header {
    /// Reads the header, and returns it with its size in bytes.
    pub(super) fn read(file: &mut impl Read) -> Result<(Header, u64), Error> {
        let mut start = Vec::new();
        file.take(8).read_to_end(&mut start)?;
        let width = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, minor]) => refuse!(
                Format,
                "version {major}.{minor} of the .npy format is not supported, only 1 to 3"
            ),
            _ if start.is_empty() => refuse!(Format, "the file is empty"),
            _ if start.starts_with(b"PK") => refuse!(
                Format,
                "this is a zip archive, such as a .npz file; unzip it and give one .npy file"
            ),
            None if !MAGIC.starts_with(&start) => refuse!(Format, "this is not a .npy file"),
            _ => refuse!(Format, "the file is truncated within its header"),
        };
        let mut len = [0; 4];
        read_exactly(file, &mut len[..width], "header")?;
        let len = u32::from_le_bytes(len) as usize;
        if len > MAX_LEN {
            refuse!(Format, "the header claims {len} bytes, and the limit is {MAX_LEN}");
        }
        let mut text = vec![0; len];
        read_exactly(file, &mut text, "header")?;
        let header = Parser { rest: &String::from_utf8_lossy(&text) }.dictionary()?;
        Ok((header, (start.len() + width + len) as u64))
    }

    /// The header of a little-endian array in C order, in version 1.
    pub(super) fn encode(dtype: DType, shape: &[usize]) -> Result<Vec<u8>, Error> {
        let order = if dtype.size() == 1 { '|' } else { '<' };
        let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
        let sizes = sizes.join(", ") + if shape.len() == 1 { "," } else { "" };
        let Some(code) = code(dtype) else {
            refuse!(DType, "save_npy: NumPy has no {dtype}; cast it to float32, which is exact");
        };
        let text =
            format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
        // Spaces and a line feed pad it so that the data starts at a multiple of 64.
        let prefix = MAGIC.len() + 4;
        let len = (prefix + text.len() + 1).next_multiple_of(64) - prefix;
        let text = format!("{text:width$}\n", width = len - 1);
        Ok([MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat())
    }
}

/// Fills `bytes`, which belong to the named `part` of the file.
pub(super) fn read_exactly(
    file: &mut impl Read,
    bytes: &mut [u8],
    part: &str,
) -> Result<(), Error> {
    match file.read_exact(bytes) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            refuse!(Format, "the file is truncated within its {part}")
        }
        result => result.map_err(Error::from),
    }
}

/// NumPy's code for a type, such as `f4`. It has none for `bfloat16`.
fn code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 => return None,
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    Some(format!("{kind}{}", dtype.size()))
}

/// A type that is not supported, in the words that NumPy's users know.
fn describe(code: &str) -> String {
    let bits =
        code.get(1..).and_then(|size| size.parse::<u8>().ok()).map(|size| u32::from(size) * 8);
    match (code.chars().next(), bits) {
        (Some('f'), Some(bits)) => format!("float{bits}"),
        (Some('c'), Some(bits)) => format!("complex{bits}"),
        (Some('V'), Some(16)) => "void16, as which NumPy writes bfloat16,".to_owned(),
        (Some('O'), _) => "object".to_owned(),
        _ => format!("{:?}", code.chars().take(20).collect::<String>()),
    }
}

/// Reads just the dictionary that the format defines, so nothing nests and nothing is evaluated.
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn dictionary(mut self) -> Result<Header, Error> {
        let (mut descr, mut order, mut shape) = (None, None, None);
        self.expect("{")?;
        while !self.eat("}") {
            let key = self.string()?;
            self.expect(":")?;
            match key {
                "descr" if self.eat("[") => refuse!(
                    DType,
                    "arrays of records are not supported; save one field as float32 or float64"
                ),
                "descr" => descr = Some(self.string()?),
                "fortran_order" if self.eat("True") => order = Some(true),
                "fortran_order" => order = self.expect("False").map(|()| Some(false))?,
                "shape" => shape = Some(self.sizes()?),
                _ => refuse!(
                    Format,
                    "the header has a key other than descr, fortran_order and shape"
                ),
            }
            self.separator("}")?;
        }
        let (Some(descr), Some(is_fortran_order), Some(shape)) = (descr, order, shape) else {
            refuse!(Format, "the header lacks one of descr, fortran_order and shape");
        };
        let name = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
        let is_named =
            |dtype: &DType| code(*dtype).is_some_and(|code| code == name || dtype.name() == name);
        let Some(dtype) = DType::ALL.iter().copied().find(is_named) else {
            refuse!(
                DType,
                "the element type {} is not supported; save it as bool, an integer, or a float of at most 64 bits",
                describe(name)
            );
        };
        Ok(Header { dtype, is_big_endian: descr.starts_with('>'), is_fortran_order, shape })
    }

    fn sizes(&mut self) -> Result<Vec<usize>, Error> {
        let mut sizes = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            let text = self.rest.trim_start();
            self.rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
            let Ok(size) = text[..text.len() - self.rest.len()].parse() else {
                refuse!(
                    Format,
                    "the header's shape has a size that is negative, too large or not a number"
                );
            };
            sizes.push(size);
            // Python 2 wrote long integers with this suffix.
            self.eat("L");
            self.separator(")")?;
        }
        Ok(sizes)
    }

    fn string(&mut self) -> Result<&'a str, Error> {
        let quote = if self.eat("\"") { "\"" } else { self.expect("'").map(|()| "'")? };
        let Some((text, rest)) = self.rest.split_once(quote) else {
            refuse!(Format, "the header is malformed: a quote is not closed");
        };
        self.rest = rest;
        Ok(text)
    }

    /// A comma, which may be left out before `close`.
    fn separator(&mut self, close: &str) -> Result<(), Error> {
        if self.rest.trim_start().starts_with(close) { Ok(()) } else { self.expect(",") }
    }

    fn expect(&mut self, token: &str) -> Result<(), Error> {
        if !self.eat(token) {
            let found: String = self.rest.trim().chars().take(20).collect();
            refuse!(Format, "the header is malformed: expected {token} at {found:?}");
        }
        Ok(())
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }
}
