//! The rule by which the host compares elements. It decides about every element that the device cannot prove correct.

use benchfleet_shared::stats;
use benchfleet_workload::{ElementType, kernel::Tolerance};

use crate::elements::{decode_element, decode_integer, get_poison_byte};

const UNWRITTEN: &str = "unwritten";

#[derive(Debug, Clone)]
pub struct OutputFormat {
    pub name: String,
    pub element: ElementType,
    pub tolerance: Tolerance,
    pub byte_count: usize,
}

/// An element may differ by `absolute + relative * abs(expected)`.
#[derive(Debug, Clone, Copy)]
pub struct ErrorLimits {
    pub relative: f64,
    pub absolute: f64,
}

/// The first element that is beyond the tolerance.
#[derive(Debug)]
pub struct Mismatch {
    pub index: usize,
    expected: Vec<u8>,
    actual: Vec<u8>,
    /// The number of all such elements.
    pub count: usize,
    pub is_count_exact: bool,
}

impl OutputFormat {
    pub fn split_elements<'b>(&self, bytes: &'b [u8]) -> std::slice::ChunksExact<'b, u8> {
        bytes.chunks_exact(self.element.get_byte_size())
    }

    pub fn count_elements(&self) -> usize {
        self.byte_count / self.element.get_byte_size()
    }

    /// Returns whether `bytes` are all poison. An output of a single byte may equal the poison byte by coincidence.
    pub fn is_poison(&self, bytes: &[u8]) -> bool {
        self.byte_count > 1 && bytes.iter().all(|&byte| byte == get_poison_byte(self.element))
    }

    pub fn is_nan(&self, element_bytes: &[u8]) -> bool {
        decode_element(self.element, element_bytes).is_nan()
    }

    /// Returns the magnitudes of the elements in `bytes` that are finite and not 0.
    pub fn iter_magnitudes(&self, bytes: &[u8]) -> impl Iterator<Item = f64> {
        self.split_elements(bytes)
            .map(|bytes| decode_element(self.element, bytes).abs())
            .filter(|magnitude| magnitude.is_normal())
    }

    /// The default absolute limit follows the median of `magnitudes`. The rounding error of a sum scales with that
    /// magnitude, even where the sum is near zero. With a mean, a few outliers would loosen the limit for all elements.
    pub fn compute_limits(&self, magnitudes: &[f64]) -> ErrorLimits {
        let relative = self.tolerance.relative.unwrap_or(0.0);
        let typical_magnitude = if magnitudes.is_empty() { 0.0 } else { stats::compute_median(magnitudes) };
        ErrorLimits { relative, absolute: self.tolerance.absolute.unwrap_or(relative * typical_magnitude) }
    }

    fn is_mismatch(&self, ErrorLimits { relative, absolute }: ErrorLimits, expected: &[u8], actual: &[u8]) -> bool {
        let element = self.element;
        let expected_value = decode_element(element, expected);
        let actual_value = decode_element(element, actual);
        // Large integers lose precision when they are converted to floats.
        let integers = decode_integer(element, expected).zip(decode_integer(element, actual));
        let error = integers
            .map_or((expected_value - actual_value).abs(), |(expected, actual)| (expected - actual).abs() as f64);
        let is_close = expected_value.is_finite() && error <= absolute + relative * expected_value.abs();
        // An unwritten element does not match a computed NaN. An 8-bit float has no bits to tell them apart.
        let has_same_origin = expected.len() == 1 || self.is_poison(expected) == self.is_poison(actual);
        let is_same_nan = expected_value.is_nan() && actual_value.is_nan() && has_same_origin;
        !(is_close || is_same_nan)
    }

    /// Compares corresponding parts of two outputs. The index is relative to their start.
    pub fn find_mismatch(&self, limits: ErrorLimits, expected: &[u8], actual: &[u8]) -> Option<Mismatch> {
        if expected == actual {
            return None;
        }
        let pairs = self.split_elements(expected).zip(self.split_elements(actual)).enumerate();
        let mut mismatches =
            pairs.filter(|(_, (expected, actual))| expected != actual && self.is_mismatch(limits, expected, actual));
        let (index, (expected, actual)) = mismatches.next()?;
        Some(Mismatch {
            index,
            expected: expected.into(),
            actual: actual.into(),
            count: 1 + mismatches.count(),
            is_count_exact: true,
        })
    }

    pub fn describe_mismatch(&self, ErrorLimits { relative, absolute }: ErrorLimits, mismatch: &Mismatch) -> String {
        let Self { name, element, .. } = self;
        let element = *element;
        let format_element = |bytes: &[u8]| match decode_integer(element, bytes) {
            _ if bytes.iter().all(|&byte| byte == get_poison_byte(element)) => UNWRITTEN.into(),
            Some(integer) => integer.to_string(),
            None if element == ElementType::F64 => format!("{:?}", decode_element(element, bytes)),
            None => format!("{:?}", decode_element(element, bytes) as f32),
        };
        let Mismatch { index, count, .. } = mismatch;
        let actual = format_element(&mismatch.actual);
        let expected = format_element(&mismatch.expected);
        if expected == UNWRITTEN {
            return format!(
                "{name}[{index}] is {actual}, but the reference or consensus descriptor does not write it; \
                 check both grids"
            );
        }
        let qualifier = if mismatch.is_count_exact { "" } else { "about " };
        format!(
            "{name}[{index}] is {actual}, but should be {expected}; {qualifier}{count} of {} values \
             are beyond the tolerance (relative {relative:e}, absolute {absolute:.1e})",
            self.count_elements()
        )
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub const UNWRITTEN_F32: f32 = f32::from_bits(u32::MAX);

    pub fn encode_f32(values: &[f32]) -> Vec<u8> {
        values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    pub fn build_f32_format(element_count: usize) -> OutputFormat {
        let tolerance = Tolerance { relative: Some(1e-4), absolute: None };
        OutputFormat { name: "y".into(), element: ElementType::F32, tolerance, byte_count: 4 * element_count }
    }

    fn describe_mismatch(format: &OutputFormat, expected: &[u8], actual: &[u8]) -> Option<String> {
        let limits = format.compute_limits(&Vec::from_iter(format.iter_magnitudes(expected)));
        format.find_mismatch(limits, expected, actual).map(|mismatch| format.describe_mismatch(limits, &mismatch))
    }

    fn describe_f32_mismatch(expected: &[f32], actual: &[f32]) -> Option<String> {
        describe_mismatch(&build_f32_format(expected.len()), &encode_f32(expected), &encode_f32(actual))
    }

    #[test]
    fn only_differences_within_tolerance_are_accepted() {
        let nan = f32::NAN;
        let infinity = f32::INFINITY;
        for (expected, actual, should_match) in [
            ([10.0, -10.0, 1e-9], [10.0001, -10.0, 1e-5], true),
            ([1e-8, 2e-8, 3e-8], [0.0, 0.0, 0.0], false),
            ([1e9, 1.0, 1.0], [1e9, 1.0, 1.01], false),
            ([1.0, 1.0, 1.0], [1.0, nan, 1.0], false),
            ([1.0, nan, infinity], [1.0, -nan, infinity], true),
            ([1.0, 1.0, nan], [1.0, 1.0, UNWRITTEN_F32], false),
            ([1.0, 1.0, UNWRITTEN_F32], [1.0, 1.0, nan], false),
            ([1.0, 1.0, infinity], [1.0, 1.0, 5.0], false),
            ([0.0, 0.0, 0.0], [0.0, -0.0, 0.0], true),
        ] {
            assert_eq!(
                describe_f32_mismatch(&expected, &actual).is_none(),
                should_match,
                "expected {expected:?}, actual {actual:?}"
            );
        }
    }

    #[test]
    fn element_unwritten_by_reference_reports_grid_hint() {
        assert!(describe_f32_mismatch(&[1.0, UNWRITTEN_F32], &[1.0, 2.0]).unwrap().ends_with("check both grids"));
    }

    #[test]
    fn large_integers_are_compared_exactly() {
        let format = OutputFormat { element: ElementType::U64, tolerance: Tolerance::default(), ..build_f32_format(2) };
        let [expected, actual] = [1u64 << 60, (1 << 60) + 1].map(u64::to_le_bytes);
        assert!(describe_mismatch(&format, &expected, &actual).unwrap().starts_with("y[0] is 1152921504606846977,"));
    }
}
