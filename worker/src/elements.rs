//! Encodes and decodes the values of each element type.

use benchfleet_shared::values::Scalar;
use benchfleet_workload::ElementType;
use half::{bf16, f16};

/// An 8-bit float: a sign, an exponent and a mantissa.
struct Fp8Format {
    mantissa_bits: u8,
    bias: i32,
    /// The code of the largest finite value. Codes above it are infinite or NaN.
    max_finite_code: u8,
    /// Whether the code of negative zero is the only NaN.
    is_fnuz: bool,
}

impl Fp8Format {
    fn from_element(element: ElementType) -> Self {
        let (mantissa_bits, bias, max_finite_code) = match element {
            ElementType::E4m3 => (3, 7, 0x7e),
            ElementType::E5m2 => (2, 15, 0x7b),
            ElementType::E4m3Fnuz => (3, 8, 0x7f),
            _ => (2, 16, 0x7f),
        };
        Self { mantissa_bits, bias, max_finite_code, is_fnuz: max_finite_code == 0x7f }
    }

    fn decode_magnitude(&self, code: u8) -> f64 {
        let steps = 1u8 << self.mantissa_bits;
        let exponent = i32::from(code / steps);
        let fraction = f64::from(code % steps) / f64::from(steps);
        if exponent == 0 {
            fraction * 2f64.powi(1 - self.bias)
        } else {
            (1.0 + fraction) * 2f64.powi(exponent - self.bias)
        }
    }

    fn decode_byte(&self, byte: u8) -> f64 {
        let magnitude = match byte & 0x7f {
            0 if self.is_fnuz && byte != 0 => f64::NAN,
            code if code <= self.max_finite_code => self.decode_magnitude(code),
            0x7c => f64::INFINITY,
            _ => f64::NAN,
        };
        if byte < 0x80 { magnitude } else { -magnitude }
    }

    /// Encodes `value`, rounding to nearest with ties to even, and saturating at the largest finite value.
    fn encode_value(&self, value: f64) -> u8 {
        const CODES: [u8; 127] = const {
            let mut codes = [0; 127];
            let mut code = 0;
            while code < 127 {
                codes[code] = code as u8;
                code += 1;
            }
            codes
        };
        let rounds_above = |&code: &u8| {
            let midpoint = (self.decode_magnitude(code) + self.decode_magnitude(code + 1)) / 2.0;
            value.abs() > midpoint || (value.abs() == midpoint && code % 2 == 1)
        };
        let code = CODES[..usize::from(self.max_finite_code)].partition_point(rounds_above) as u8;
        if value < 0.0 && !(self.is_fnuz && code == 0) { code | 0x80 } else { code }
    }
}

/// Returns the byte that initialises a buffer without a `fill`: NaN for floats, and an unlikely value for integers.
pub fn get_poison_byte(element: ElementType) -> u8 {
    match element {
        ElementType::E4m3Fnuz | ElementType::E5m2Fnuz => 0x80,
        _ if element.get_integer_range().is_some() => 0xa5,
        _ => 0xff,
    }
}

/// Appends the encoding of `value` to `bytes`. [`ElementType::admit`] must have accepted `value`.
#[inline]
pub fn encode_element(element: ElementType, value: &Scalar, bytes: &mut Vec<u8>) {
    let x = match *value {
        Scalar::Int(integer) => return bytes.extend_from_slice(&integer.to_le_bytes()[..element.get_byte_size()]),
        Scalar::Float(x) => x,
        Scalar::Bool(_) | Scalar::Text(_) => unreachable!("`value` was validated as a number"),
    };
    match element {
        ElementType::F64 => bytes.extend(x.to_le_bytes()),
        ElementType::F32 => bytes.extend((x as f32).to_le_bytes()),
        ElementType::F16 => bytes.extend(f16::from_f64(x).to_le_bytes()),
        ElementType::Bf16 => bytes.extend(bf16::from_f64(x).to_le_bytes()),
        _ => bytes.push(Fp8Format::from_element(element).encode_value(x)),
    }
}

/// Decodes an integer element. Returns `None` if `element` is a floating-point type.
#[inline]
pub fn decode_integer(element: ElementType, bytes: &[u8]) -> Option<i128> {
    let range = element.get_integer_range()?;
    let unsigned = bytes.iter().rev().fold(0, |value, &byte| value << 8 | i128::from(byte));
    Some(if range.contains(&unsigned) { unsigned } else { unsigned - (1 << (8 * bytes.len())) })
}

#[inline]
pub fn decode_element(element: ElementType, bytes: &[u8]) -> f64 {
    const LENGTH_INVARIANT: &str = "`bytes` has the size of one element";
    match element {
        ElementType::F64 => f64::from_le_bytes(bytes.try_into().expect(LENGTH_INVARIANT)),
        ElementType::F32 => f32::from_le_bytes(bytes.try_into().expect(LENGTH_INVARIANT)).into(),
        ElementType::F16 => f16::from_le_bytes(bytes.try_into().expect(LENGTH_INVARIANT)).into(),
        ElementType::Bf16 => bf16::from_le_bytes(bytes.try_into().expect(LENGTH_INVARIANT)).into(),
        _ => decode_integer(element, bytes)
            .map_or_else(|| Fp8Format::from_element(element).decode_byte(bytes[0]), |integer| integer as f64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_to_vec(element: ElementType, value: Scalar) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode_element(element, &value, &mut bytes);
        bytes
    }

    #[test]
    fn fp8_formats_match_published_limits() {
        for (element, code_of_one, min_positive, max_finite) in [
            (ElementType::E4m3, 0x38, 2f64.powi(-9), 448.0),
            (ElementType::E5m2, 0x3c, 2f64.powi(-16), 57_344.0),
            (ElementType::E4m3Fnuz, 0x40, 2f64.powi(-10), 240.0),
            (ElementType::E5m2Fnuz, 0x40, 2f64.powi(-17), 57_344.0),
        ] {
            assert_eq!(decode_element(element, &[code_of_one]), 1.0);
            assert_eq!(decode_element(element, &[1]), min_positive);
            assert_eq!(decode_element(element, &encode_to_vec(element, Scalar::Float(-1e9))), -max_finite);
            assert!(decode_element(element, &[get_poison_byte(element)]).is_nan());
            for value in (0..=255).map(|byte| decode_element(element, &[byte])).filter(|value| value.is_finite()) {
                assert_eq!(decode_element(element, &encode_to_vec(element, Scalar::Float(value))), value);
            }
        }
        assert_eq!([1.0625, 1.1875].map(|tie| encode_to_vec(ElementType::E4m3, Scalar::Float(tie))[0]), [0x38, 0x3a]);
        assert_eq!(encode_to_vec(ElementType::E4m3Fnuz, Scalar::Float(-1e-9)), [0]);
    }

    #[test]
    fn e5m2_equals_upper_byte_of_f16() {
        for byte in 0..=255 {
            let actual = decode_element(ElementType::E5m2, &[byte]);
            let expected = decode_element(ElementType::F16, &[0, byte]);
            assert!(
                actual == expected || (actual.is_nan() && expected.is_nan()),
                "byte {byte:#x} decodes to {actual}; expected {expected}"
            );
        }
    }

    #[test]
    fn integer_encoding_preserves_sign() {
        assert_eq!(encode_to_vec(ElementType::I16, Scalar::Int(-2)), [0xfe, 0xff]);
        assert_eq!(
            [ElementType::I16, ElementType::U16].map(|element| decode_element(element, &[0xfe, 0xff])),
            [-2.0, 65_534.0]
        );
    }
}
