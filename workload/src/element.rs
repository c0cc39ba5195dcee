//! The types of a kernel's arguments.

use std::ops::RangeInclusive;

use benchfleet_shared::values::Scalar;
use serde::{Deserialize, Serialize};

use crate::expr::{
    Value, {self},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ElementType {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    /// The Open Compute Project's 8-bit floats, as on NVIDIA and MI350.
    #[serde(alias = "fp8_e4m3", alias = "f8e4m3")]
    E4m3,
    #[serde(alias = "fp8_e5m2", alias = "f8e5m2")]
    E5m2,
    /// The variants with no infinity or negative zero, as on MI300.
    #[serde(alias = "fp8_e4m3fnuz", alias = "f8e4m3fnuz")]
    E4m3Fnuz,
    #[serde(alias = "fp8_e5m2fnuz", alias = "f8e5m2fnuz")]
    E5m2Fnuz,
    Bytes,
}

impl ElementType {
    pub fn get_byte_size(self) -> usize {
        match self {
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            _ => 1,
        }
    }

    /// Returns the range of an integer type, or `None` for a floating-point type.
    pub fn get_integer_range(self) -> Option<RangeInclusive<i128>> {
        let bits = 8 * self.get_byte_size();
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 | Self::Bytes => Some(0..=(1 << bits) - 1),
            _ => None,
        }
    }

    /// Returns the default relative tolerance. It allows for a different summation order or, in the narrow types, for a
    /// final rounding in the other direction.
    pub fn get_default_tolerance(self) -> f64 {
        match self {
            Self::F64 => 1e-10,
            Self::F32 => 1e-4,
            Self::F16 => 4e-3,
            Self::Bf16 => 2e-2,
            Self::E4m3 | Self::E4m3Fnuz => 0.125,
            Self::E5m2 | Self::E5m2Fnuz => 0.25,
            _ => 0.0,
        }
    }

    /// Converts `value` to a scalar of this type. An integer that is out of range is an error.
    pub fn convert_value(self, value: &Value) -> expr::Result<Scalar> {
        let Some(range) = self.get_integer_range() else { return value.to_float().map(Scalar::Float) };
        match value.to_integral()? {
            integer if range.contains(&integer.into()) => Ok(Scalar::Int(integer)),
            integer => Err(expr::Error::new(format!("{integer} does not fit in {self}"))),
        }
    }
}
