//! Keeps the outputs of an execution, and compares others with them: on the device if both are there.

use std::{cell::OnceCell, ops::Range, rc::Rc};

use benchfleet_worker_protocol::WorkerError;
use benchfleet_workload::kernel::Kernel;
use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::compare::{ErrorLimits, OutputFormat};
use crate::{
    backend::{Verification, get_or_try_init},
    buffers::{BufferSet, MemoryManager, Modifications, Snapshot, SuspectChunk, View, split_into_chunks},
};

const WINDOW_BYTES: usize = 4096;
const WINDOW_COUNT: usize = 256;

/// The number of elements from which the typical magnitude is estimated. With fewer than the minimum in the sampled
/// windows, the output is sparse, and all of it is read.
const MAGNITUDE_SAMPLE_SIZE: usize = 4000;
const MIN_MAGNITUDE_SAMPLE_SIZE: usize = 100;

/// Returns a random window from each of `WINDOW_COUNT` equal parts of a buffer, or none if it is too small to sample.
pub fn select_sample_windows(byte_count: usize) -> Vec<Range<usize>> {
    let part_windows = byte_count / WINDOW_BYTES / WINDOW_COUNT;
    let mut rng = SmallRng::seed_from_u64(0);
    let starts = (0..WINDOW_COUNT).filter(|_| part_windows >= 4).map(|part| {
        (part * (byte_count / WINDOW_BYTES) / WINDOW_COUNT + rng.random_range(0..part_windows)) * WINDOW_BYTES
    });
    starts.map(|start| start..start + WINDOW_BYTES).collect()
}

pub fn list_output_formats<D: Verification>(buffers: &BufferSet<D>, kernel: &Kernel) -> Vec<OutputFormat> {
    let formats = kernel.iter_outputs().map(|(name, arg)| OutputFormat {
        name: name.clone(),
        element: arg.element,
        tolerance: kernel.resolve_tolerance(arg),
        byte_count: buffers.get_view(name).byte_count,
    });
    formats.collect()
}

/// Returns whether the output has only poison bytes or only NaNs: it was never written, or computed from unwritten
/// data. One window in its middle usually decides.
pub fn is_unwritten<D: Verification>(buffers: &BufferSet<D>, format: &OutputFormat) -> Result<bool, WorkerError> {
    let view = buffers.get_view(&format.name);
    let middle = format.byte_count / 2 / WINDOW_BYTES * WINDOW_BYTES;
    let (mut is_all_poison, mut is_all_nan) = (true, true);
    for range in std::iter::once(middle..format.byte_count.min(middle + WINDOW_BYTES))
        .chain(split_into_chunks(format.byte_count))
    {
        let bytes = buffers.manager.read_range(&view, range)?;
        is_all_poison &= format.is_poison(&bytes);
        is_all_nan &= format.split_elements(&bytes).all(|element| format.is_nan(element));
        if !is_all_poison && !is_all_nan {
            return Ok(false);
        }
    }
    Ok(true)
}

pub struct StoredOutput<D: Verification> {
    pub format: OutputFormat,
    pub snapshot: Rc<Snapshot<D>>,
    limits: OnceCell<ErrorLimits>,
}

impl<D: Verification> StoredOutput<D> {
    pub fn new(format: OutputFormat, snapshot: Rc<Snapshot<D>>) -> Self {
        Self { format, snapshot, limits: OnceCell::new() }
    }

    fn sample_magnitudes(&self, manager: &MemoryManager<D>, ranges: &[Range<usize>]) -> Result<Vec<f64>, WorkerError> {
        let element_count = ranges.iter().map(Range::len).sum::<usize>() / self.format.element.get_byte_size();
        let step = (element_count / MAGNITUDE_SAMPLE_SIZE) | 1;
        let mut magnitudes = Vec::new();
        for range in ranges {
            let bytes = manager.read_range(&self.snapshot.borrow_view(), range.clone())?;
            magnitudes.extend(self.format.iter_magnitudes(&bytes).step_by(step));
        }
        Ok(magnitudes)
    }

    fn get_limits(&self, manager: &MemoryManager<D>) -> Result<ErrorLimits, WorkerError> {
        let OutputFormat { tolerance, byte_count, .. } = self.format;
        let compute_limits = || {
            let mut magnitudes = Vec::new();
            if tolerance.absolute.is_none() && tolerance.relative > Some(0.0) {
                magnitudes = self.sample_magnitudes(manager, &select_sample_windows(byte_count))?;
                if magnitudes.len() < MIN_MAGNITUDE_SAMPLE_SIZE {
                    magnitudes = self.sample_magnitudes(manager, &split_into_chunks(byte_count).collect_vec())?;
                }
            }
            Ok(self.format.compute_limits(&magnitudes))
        };
        get_or_try_init(&self.limits, compute_limits).copied()
    }

    /// Returns a description of the first element of `actual` that is beyond the tolerance, if any.
    pub fn find_mismatch(&self, manager: &MemoryManager<D>, actual: &View<D>) -> Result<Option<String>, WorkerError> {
        let format = &self.format;
        let limits = self.get_limits(manager)?;
        let expected = self.snapshot.borrow_view();
        let chunks = match expected.get_memory().zip(actual.get_memory()) {
            Some(memories) => manager.get_kernels()?.find_suspect_chunks(
                memories.into(),
                format.byte_count,
                format.element,
                limits,
            )?,
            None => {
                split_into_chunks(format.byte_count).map(|range| SuspectChunk { range, suspect_count: None }).collect()
            }
        };
        let compare_range = |range: &Range<usize>| {
            let [expected, actual] = [&expected, actual].map(|view| manager.read_range(view, range.clone()));
            Ok::<_, WorkerError>(format.find_mismatch(limits, &expected?, &actual?))
        };
        let mut chunks = chunks.into_iter();
        while let Some(SuspectChunk { range, .. }) = chunks.next() {
            let Some(mut mismatch) = compare_range(&range)? else { continue };
            mismatch.index += range.start / format.element.get_byte_size();
            for SuspectChunk { range, suspect_count } in chunks {
                mismatch.is_count_exact &= suspect_count.is_none();
                mismatch.count += match suspect_count {
                    Some(count) => count,
                    None => compare_range(&range)?.map_or(0, |later| later.count),
                };
            }
            return Ok(Some(format.describe_mismatch(limits, &mismatch)));
        }
        Ok(None)
    }
}

/// The state of the buffers after an execution.
pub struct ExecutionResult<D: Verification> {
    pub outputs: Vec<StoredOutput<D>>,
    pub modifications: Modifications,
}

impl<D: Verification> ExecutionResult<D> {
    pub fn capture_outputs(
        buffers: &BufferSet<D>,
        kernel: &Kernel,
        modifications: Modifications,
    ) -> Result<Self, WorkerError> {
        let outputs = list_output_formats(buffers, kernel).into_iter().map(|format| {
            let snapshot = buffers.manager.take_snapshot(&buffers.get_view(&format.name));
            snapshot.map(|snapshot| StoredOutput::new(format, snapshot))
        });
        Ok(Self { outputs: outputs.try_collect()?, modifications })
    }

    /// Returns a description of the first input that only the execution with `actual` has modified.
    pub fn find_modified_input(&self, actual: &Modifications) -> Option<String> {
        let name = actual.inputs.iter().find(|name| !self.modifications.inputs.contains(name))?;
        Some(format!(
            "a kernel modified the input `{name}`, which the reference or consensus descriptor leaves unchanged; \
             if that is intended, set `args.{name}.mutable = true`"
        ))
    }

    /// Returns a description of the first output that differs in `buffers`.
    pub fn find_output_mismatch(&self, buffers: &BufferSet<D>) -> Result<Option<String>, WorkerError> {
        let mut mismatches = self
            .outputs
            .iter()
            .map(|output| output.find_mismatch(&buffers.manager, &buffers.get_view(&output.format.name)));
        mismatches.find_map(Result::transpose).transpose()
    }

    pub fn accepts_outputs(&self, manager: &MemoryManager<D>, other: &Self) -> Result<bool, WorkerError> {
        let pairs = self.outputs.iter().zip(&other.outputs);
        let mut mismatches =
            pairs.map(|(expected, actual)| expected.find_mismatch(manager, &actual.snapshot.borrow_view()));
        Ok(mismatches.find_map(Result::transpose).transpose()?.is_none())
    }
}
