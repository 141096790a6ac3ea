//! Seeded arrays for the cases.

use isoshard_kernels::random::threefry;
use isoshard_kernels::{self as kernels, DType, Dims, Isa, View, ViewMut};
use isoshard_layout::Device;
use isoshard_runtime::{Access, Cause, Part};

use crate::element::with;

/// A row-major array on the host.
#[derive(Clone)]
pub(super) struct Data {
    dtype: DType,
    shape: Dims,
    /// Those of each element.
    bits: Vec<u64>,
}

/// Bits that depend on nothing but `seed` and `number`.
fn noise(seed: usize, number: usize) -> u64 {
    let [high, low] = threefry([seed as u32, 0], [number as u32, 0]);
    u64::from(high) << 32 | u64::from(low)
}

/// The bits of a float below its exponent.
fn fraction_bits(dtype: DType) -> u32 {
    match dtype {
        DType::BF16 => 7,
        DType::F16 => 10,
        DType::F32 => 23,
        _ => 52,
    }
}

/// A number of either sign, whose magnitude is from `2^least` up to `2^(least + binades)` if it is a float.
fn moderate(dtype: DType, bits: u64, (least, binades): (i64, u64)) -> u64 {
    let (width, fraction) = (8 * dtype.size() as u32, fraction_bits(dtype));
    if !dtype.is_float() {
        return bits;
    }
    let bias = (1_u64 << (width - fraction - 2)) - 1;
    let exponent = (bias + (bits >> 53) % binades).saturating_add_signed(least).min(2 * bias);
    (bits >> 52 & 1) << (width - 1) | exponent << fraction | bits & ((1 << fraction) - 1)
}

impl Data {
    pub(super) fn from_fn(
        dtype: DType,
        shape: &[usize],
        element: impl FnMut(usize) -> u64,
    ) -> Self {
        let mask = if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - 8 * dtype.size()) };
        let bits = (0..shape.iter().product()).map(element).map(|bits| bits & mask).collect();
        Data { dtype, shape: shape.into(), bits }
    }

    /// Numbers near 1 and -1, whose sums show their order in the last bits.
    pub(super) fn plain(dtype: DType, shape: &[usize], seed: usize) -> Self {
        Data::from_fn(dtype, shape, |number| moderate(dtype, noise(seed, number), (-1, 2)))
    }

    /// Indices below `limit`.
    pub(super) fn indices(shape: &[usize], limit: u64) -> Self {
        Data::from_fn(DType::U64, shape, |number| noise(9, number) % limit)
    }

    /// A vector of any bits, of subnormal, moderate and halfway numbers, and of the ends of ranges. Those of
    /// seeds 0 and 1 begin with every pair of the last kind.
    pub(super) fn awkward(dtype: DType, len: usize, seed: usize) -> Self {
        let (sign, unit) = (1_u64 << (8 * dtype.size() - 1), 1_u64 << fraction_bits(dtype));
        let ends = match dtype.is_float() {
            true => [
                0,
                1,
                unit - 1,
                unit,
                moderate(dtype, 0, (0, 1)),
                sign - unit - 1,
                sign - unit,
                sign - unit / 2,
            ]
            .map(|end| [end, end | sign]),
            false => [0, 1, 2, 7, 8 * dtype.size() as u64, 31, 63, sign - 1].map(|end| [end, !end]),
        };
        let ends = ends.as_flattened();
        Data::from_fn(dtype, &[len], |number| {
            let bits = noise(seed, number);
            match noise(seed + 99, number) % 6 {
                _ if number < ends.len().pow(2) => {
                    ends[number / ends.len().pow(seed as u32 % 2) % ends.len()]
                }
                0 => bits,
                1 => bits >> (bits % 64),
                2 if dtype.is_float() => bits & (sign | (2 * unit - 1)),
                // Few bits are set, so that sums and casts meet ties.
                3 => moderate(
                    dtype,
                    bits & !((unit >> ((bits >> 56) % 24)).saturating_sub(1)),
                    (-26, 92),
                ),
                _ => moderate(dtype, bits, (-6, 13)),
            }
        })
    }

    /// The same elements in another shape.
    pub(super) fn shaped(self, shape: &[usize]) -> Self {
        Data { shape: shape.into(), ..self }
    }

    /// The elements in `bytes`, with every NaN as one.
    pub(super) fn elements(&self, bytes: &[u8]) -> Vec<u64> {
        let sign = 1_u64 << (8 * self.dtype.size() - 1);
        let element =
            |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let is_nan = |bits: u64| {
            self.dtype.is_float() && bits & !sign > sign - (1 << fraction_bits(self.dtype))
        };
        bytes
            .chunks(self.dtype.size())
            .map(element)
            .map(|bits| if is_nan(bits) { sign - 1 } else { bits })
            .collect()
    }

    /// A buffer of `device` with these elements.
    pub(super) fn store(&self, device: Device) -> Result<Part, Cause> {
        let part = Part::new(&self.shape, self.dtype.size(), Some(device));
        let stored = Access::new([], [part.clone()]).overwriting().run(|_, out| {
            with!(T sized self.dtype.size() => {
                let elements: Vec<_> = self.bits.iter().map(|&bits| bits as T).collect();
                kernels::copy(Isa::best(), &View::new(&elements, &self.shape), out[0].view());
            });
        });
        stored.map(|()| part).map_err(|failure| failure.cause)
    }
}

/// The bytes of `part`.
pub(super) fn load(part: Part) -> Result<Vec<u8>, Cause> {
    let (shape, size) = (part.shape(), part.element_size());
    let bytes = Access::new([part], []).run(|reads, _| {
        with!(T sized size => {
            let mut elements = vec![0 as T; shape.iter().product()];
            kernels::copy(Isa::best(), &reads[0].view(), ViewMut::new(&mut elements, &shape));
            bytemuck::cast_slice(&elements).to_vec()
        })
    });
    bytes.map_err(|failure| failure.cause)
}
