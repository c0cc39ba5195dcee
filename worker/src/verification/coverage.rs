//! Rejects expected outputs that would let an incomplete or empty kernel pass.

use std::ops::Range;

use benchfleet_worker_protocol::WorkerError;

use super::{
    Verifier,
    compare::OutputFormat,
    outputs::{ExecutionResult, StoredOutput, select_sample_windows},
};
use crate::{backend::Verification, buffers::split_into_chunks, session::CompiledTrial};

/// Counts of the elements of an expected output.
#[derive(Default)]
struct Coverage {
    element_count: usize,
    unwritten_count: usize,
    /// The elements that are unwritten or NaN.
    unusable_count: usize,
}

impl Coverage {
    /// `initial` is the output's `fill`, or `None` if it was poisoned. An element that equals its fill counts as
    /// unwritten, unless `poisoned_run`, the output of a run without that fill, shows otherwise.
    fn add_elements(
        &mut self,
        format: &OutputFormat,
        output: &[u8],
        initial: Option<&[u8]>,
        poisoned_run: Option<&[u8]>,
    ) {
        let mut initial_elements = format.split_elements(initial.unwrap_or_default());
        let mut poisoned_elements = format.split_elements(poisoned_run.unwrap_or_default());
        for element in format.split_elements(output) {
            let is_unchanged =
                initial_elements.next().map_or_else(|| format.is_poison(element), |initial| initial == element);
            let is_unwritten = poisoned_elements.next().is_none_or(|element| format.is_poison(element)) && is_unchanged;
            self.element_count += 1;
            self.unwritten_count += usize::from(is_unwritten);
            self.unusable_count += usize::from(is_unwritten || format.is_nan(element));
        }
    }

    /// Returns the reason why the output `name` is inconclusive, if it is.
    fn find_error(&self, name: &str) -> Option<String> {
        let Self { element_count, unwritten_count, unusable_count } = *self;
        if 2 * unusable_count <= element_count {
            return None;
        }
        let share_pct = (1000.0 * unusable_count as f64 / element_count as f64).floor() / 10.0;
        // Some devices propagate the poison's bits through arithmetic, so a computed NaN can look unwritten.
        let cause = if 2 * unwritten_count > unusable_count {
            "the `grid` is probably too small, or an input has no `fill`"
        } else {
            "an input probably has no `fill`, or a `range` outside the kernel's domain"
        };
        Some(format!(
            "leaves {share_pct}% of `{name}` unwritten or NaN ({unusable_count} of {element_count} elements); {cause}. \
             If that is intended, set `args.{name}.partial = true`"
        ))
    }
}

impl<D: Verification> Verifier<'_, D> {
    /// Returns the reason why `expected`, the result of `reference`, is inconclusive, if it is.
    pub(super) fn find_coverage_error(
        &mut self,
        reference: &CompiledTrial<D>,
        expected: &ExecutionResult<D>,
    ) -> Result<Option<String>, WorkerError> {
        let kernel = self.session.kernel.clone();
        let has_no_change = kernel
            .iter_outputs()
            .all(|(name, arg)| arg.fill.is_some() && !expected.modifications.buffers.contains(name));
        for output in expected.outputs.iter().filter(|output| !kernel.args[&output.format.name].partial) {
            let name = &output.format.name;
            if has_no_change {
                return Ok(Some(format!(
                    "leaves 100% of `{name}` equal to its `fill` and changes no other output; the inputs are probably \
                     all zero. If that is intended, set `args.{name}.partial = true`"
                )));
            }
            let mut error = self.measure_coverage(output, false)?.find_error(name);
            if error.is_some() && kernel.args[name].fill.is_some() {
                self.session.run_on_poisoned_outputs(reference)?;
                error = self.measure_coverage(output, true)?.find_error(name);
            }
            if error.is_some() {
                return Ok(error);
            }
        }
        Ok(None)
    }

    /// If under a quarter of a sample is unusable, the probability that over half of the output is, is below 1e-13.
    /// Otherwise all elements are counted. With `has_poisoned_run`, the buffers hold the outputs of that run.
    fn measure_coverage(&self, output: &StoredOutput<D>, has_poisoned_run: bool) -> Result<Coverage, WorkerError> {
        let buffers = &self.session.buffers;
        let format = &output.format;
        let count_ranges = |ranges: Vec<Range<usize>>| {
            let mut coverage = Coverage::default();
            for range in ranges {
                let bytes = buffers.manager.read_range(&output.snapshot.borrow_view(), range.clone())?;
                let initial = buffers.generate_initial_bytes(&format.name, range.clone())?;
                let poisoned_run =
                    has_poisoned_run.then(|| buffers.manager.read_range(&buffers.get_view(&format.name), range));
                coverage.add_elements(format, &bytes, initial.as_deref(), poisoned_run.transpose()?.as_deref());
            }
            Ok(coverage)
        };
        let sample = count_ranges(select_sample_windows(format.byte_count))?;
        if 4 * sample.unusable_count < sample.element_count {
            Ok(sample)
        } else {
            count_ranges(split_into_chunks(format.byte_count).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verification::compare::tests::{UNWRITTEN_F32, build_f32_format, encode_f32};

    fn find_error(output: &[f32], initial: Option<&[f32]>, poisoned_run: Option<&[f32]>) -> Option<String> {
        let mut coverage = Coverage::default();
        let [initial, poisoned_run] = [initial, poisoned_run].map(|values| values.map(encode_f32));
        coverage.add_elements(
            &build_f32_format(output.len()),
            &encode_f32(output),
            initial.as_deref(),
            poisoned_run.as_deref(),
        );
        coverage.find_error("y")
    }

    #[test]
    fn output_may_be_half_unwritten_or_nan_but_not_more() {
        assert_eq!(find_error(&[UNWRITTEN_F32, 1.0, 2.0, f32::NAN], None, None), None);
        let grid_error = find_error(&[1.0, UNWRITTEN_F32, UNWRITTEN_F32, UNWRITTEN_F32], None, None).unwrap();
        assert!(grid_error.contains("75% of `y` unwritten or NaN (3 of 4 elements); the `grid`"), "{grid_error}");
        assert!(find_error(&[1.0, f32::NAN, f32::NAN], None, None).unwrap().contains("66.6% of `y`"));
    }

    #[test]
    fn filled_output_is_unwritten_only_where_a_poisoned_run_leaves_it_too() {
        let output = [1.0, 0.0, 0.0];
        let find_error_after = |poisoned_run: Option<&[f32]>| find_error(&output, Some(&[0.0; 3]), poisoned_run);
        assert!(find_error_after(None).is_some());
        assert_eq!(find_error_after(Some(&output)), None);
        assert!(find_error_after(Some(&[1.0, UNWRITTEN_F32, UNWRITTEN_F32])).is_some());
    }
}
