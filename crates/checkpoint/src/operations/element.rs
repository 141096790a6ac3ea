//! One stored element as text.

use half::{bf16, f16};

use crate::model::StoredType;

fn bits(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

/// The element as text. Two elements of one type have the same text only if they have the same bits.
pub(super) fn text(dtype: StoredType, bytes: &[u8]) -> String {
    use StoredType::*;
    let (bits, unused) = (bits(bytes), 128 - 8 * bytes.len());
    let float = |shown: String| match &shown[..] {
        "NaN" => format!("NaN({bits:#x})"),
        _ => shown,
    };
    match dtype {
        Bool if bits < 2 => (bits == 1).to_string(),
        Bool | U8 | U16 | U32 | U64 => bits.to_string(),
        I8 | I16 | I32 | I64 => ((bits << unused) as i128 >> unused).to_string(),
        F8E4M3 | F8E5M2 | F8E4M3Fnuz | F8E5M2Fnuz | F8E8M0 => {
            float(format!("{:?}", float8(dtype, bytes[0])))
        }
        F16 => float(format!("{:?}", f16::from_bits(bits as u16).to_f32())),
        BF16 => float(format!("{:?}", bf16::from_bits(bits as u16).to_f32())),
        F32 => float(format!("{:?}", f32::from_bits(bits as u32))),
        F64 => float(format!("{:?}", f64::from_bits(bits as u64))),
        C64 | C128 => {
            let part = if dtype == C64 { F32 } else { F64 };
            let (real, imaginary) = bytes.split_at(part.size());
            format!("({}, {})", text(part, real), text(part, imaginary))
        }
    }
}

fn float8(dtype: StoredType, bits: u8) -> f64 {
    use StoredType::*;
    let (fraction_bits, bias, is_nan) = match dtype {
        // This one is the upper byte of a `float16`.
        F8E5M2 => return f16::from_le_bytes([0, bits]).to_f64(),
        F8E8M0 if bits == 0xff => return f64::NAN,
        F8E8M0 => return 2f64.powi(i32::from(bits) - 127),
        F8E4M3 => (3, 7, bits & 0x7f == 0x7f),
        F8E4M3Fnuz => (3, 8, bits == 0x80),
        _ => (2, 16, bits == 0x80),
    };
    let (exponent, one) = (i32::from((bits & 0x7f) >> fraction_bits), 1 << fraction_bits);
    let significand = bits % one + if exponent > 0 { one } else { 0 };
    let size = f64::from(significand) * 2f64.powi(exponent.max(1) - bias - fraction_bits);
    match (is_nan, bits >> 7) {
        (true, _) => f64::NAN,
        (false, 0) => size,
        (false, _) => -size,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn elements_read_as_pytorch_shows_them() {
        use StoredType::*;
        let cases: [(StoredType, &[u8], &str); 12] = [
            (Bool, &[1], "true"),
            (I16, &[0xfe, 0xff], "-2"),
            (U64, &[0xff; 8], "18446744073709551615"),
            (F8E4M3, &[0x7e], "448.0"),
            (F8E4M3, &[0x81], "-0.001953125"),
            (F8E5M2, &[0x7b], "57344.0"),
            (F8E4M3Fnuz, &[0x7f], "240.0"),
            (F8E5M2Fnuz, &[0xff], "-57344.0"),
            (F8E8M0, &[126], "0.5"),
            (BF16, &[0, 0x80], "-0.0"),
            (F32, &[1, 0, 0xc0, 0x7f], "NaN(0x7fc00001)"),
            (C64, &[0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0], "(1.0, -2.0)"),
        ];
        for (dtype, bytes, expected) in cases {
            assert_eq!(text(dtype, bytes), expected, "{dtype}");
        }
    }

    #[test]
    fn other_bits_give_another_text() {
        for &dtype in StoredType::ALL.iter().filter(|dtype| dtype.size() <= 2) {
            let count = 1_u32 << (8 * dtype.size());
            let texts = (0..count).map(|bits| text(dtype, &bits.to_le_bytes()[..dtype.size()]));
            assert_eq!(texts.collect::<BTreeSet<_>>().len(), count as usize, "{dtype}");
        }
    }
}
