//! Random fills. Each element is a function of its index alone, so the host and the kernel `fill_random` can generate
//! any part of a buffer, and produce the same bits.

use std::ops::Range;

use benchfleet_shared::values::Scalar;
use benchfleet_workload::ElementType;

use crate::elements::encode_element;

/// The number of equally likely values from which a float of 8 or 16 bits is drawn.
pub const QUANTILE_COUNT: u32 = 1 << 16;

#[derive(Debug, Clone, Copy)]
pub struct RandomFill {
    pub element: ElementType,
    pub seed: u64,
    pub low: f64,
    pub high: f64,
}

/// The finaliser of MurmurHash3, which is a bijection.
fn mix_bits(bits: u32) -> u32 {
    let bits = (bits ^ bits >> 16).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ bits >> 13).wrapping_mul(0xc2b2_ae35);
    bits ^ bits >> 16
}

impl RandomFill {
    /// An `f32` in a range around 0 is drawn with a sign, so that it is as precise near 0 as elsewhere, and never 0.
    pub fn is_symmetric(self) -> bool {
        self.element == ElementType::F32 && self.low == -self.high
    }

    /// Returns the bits of the factor and of the term that map a draw to the range.
    pub fn compute_scale_and_offset(self) -> [u64; 2] {
        let Self { low, high, .. } = self;
        match self.element {
            ElementType::F32 => {
                let scale = if self.is_symmetric() { high } else { high - low };
                [(scale as f32).min(f32::MAX), low as f32].map(|value| value.to_bits().into())
            }
            ElementType::F64 => [(high - low).min(f64::MAX), low].map(f64::to_bits),
            _ => [(high as i128 - low as i128).clamp(1, u64::MAX.into()) as u64, low as i128 as u64],
        }
    }

    pub fn encode_quantile(self, quantile: u32, bytes: &mut Vec<u8>) {
        let fraction = (f64::from(quantile) + 0.5) / f64::from(QUANTILE_COUNT);
        encode_element(self.element, &Scalar::Float(self.low + (self.high - self.low) * fraction), bytes);
    }

    pub fn generate_elements(self, indices: Range<usize>) -> Vec<u8> {
        let element_bytes = self.element.get_byte_size();
        let [scale, offset] = self.compute_scale_and_offset();
        let [scale_f32, offset_f32] = [scale, offset].map(|bits| f32::from_bits(bits as u32));
        let is_integer = self.element.get_integer_range().is_some();
        let first_key = self.seed as u32;
        let mut bytes = Vec::with_capacity(indices.len() * element_bytes);
        for index in indices {
            let second_key = ((self.seed >> 32) as u32).wrapping_add(((index >> 32) as u32).wrapping_mul(0x9e37_79b9));
            let draw = mix_bits(mix_bits(index as u32 ^ first_key).wrapping_add(second_key));
            let draw_64 = || u64::from(draw) << 32 | u64::from(mix_bits(draw.wrapping_add(first_key)));
            match self.element {
                ElementType::F32 if self.is_symmetric() => {
                    bytes.extend(((draw | 1).cast_signed() as f32 / (1u64 << 31) as f32 * scale_f32).to_le_bytes());
                }
                ElementType::F32 => {
                    bytes
                        .extend(((draw | 1) as f32 / (1u64 << 32) as f32).mul_add(scale_f32, offset_f32).to_le_bytes());
                }
                ElementType::F64 => {
                    let fraction = (draw_64() >> 11 | 1) as f64 / (1u64 << 53) as f64;
                    bytes.extend(fraction.mul_add(f64::from_bits(scale), f64::from_bits(offset)).to_le_bytes());
                }
                _ if is_integer => bytes.extend(&offset.wrapping_add(draw_64() % scale).to_le_bytes()[..element_bytes]),
                _ => self.encode_quantile(draw >> 16, &mut bytes),
            }
        }
        bytes
    }
}
