//! Launches the kernels that fill, hash and compare large buffers.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
};

use benchfleet_worker_protocol::WorkerError;
use benchfleet_workload::{
    ElementType,
    plan::{CompilationUnit, KernelCall},
};

use super::random::{QUANTILE_COUNT, RandomFill};
use crate::{
    backend::{ArgumentValue, GUARD_BYTES, KernelLaunch, Verification},
    elements::{decode_element, get_poison_byte},
    verification::ErrorLimits,
};

const GPU_BLOCK_SIZE: u32 = 256;
const MIN_CHUNK_BYTES: usize = 64 << 10;
const MAX_CHUNK_COUNT: usize = 4096;

/// The device computes in `f32`, so it accepts only errors that are below the limit by this factor.
const ROUNDING_MARGIN: f64 = 1.0 - 1e-5;

/// The order is that of the enumeration in `kernels.cu`.
enum Encoding {
    F32,
    F64,
    Table8,
    Table16,
    I32,
    U32,
    I64,
    U64,
    Integer8,
    Integer16,
}

impl Encoding {
    fn from_element(element: ElementType) -> Self {
        let is_signed = element.get_integer_range().map(|range| *range.start() < 0);
        match (element.get_byte_size(), is_signed) {
            (1, None) => Self::Table8,
            (2, None) => Self::Table16,
            (4, None) => Self::F32,
            (_, None) => Self::F64,
            (1, Some(_)) => Self::Integer8,
            (2, Some(_)) => Self::Integer16,
            (4, Some(true)) => Self::I32,
            (4, Some(false)) => Self::U32,
            (_, Some(true)) => Self::I64,
            (_, Some(false)) => Self::U64,
        }
    }
}

/// The division of a buffer among the blocks of a launch.
#[derive(Clone, Copy)]
struct Chunking {
    byte_count: usize,
    element_bytes: usize,
    chunk_bytes: usize,
}

impl Chunking {
    fn new(byte_count: usize, element_bytes: usize) -> Self {
        Self {
            byte_count,
            element_bytes,
            chunk_bytes: byte_count.div_ceil(MAX_CHUNK_COUNT).next_power_of_two().max(MIN_CHUNK_BYTES),
        }
    }

    fn count_chunks(self) -> usize {
        self.byte_count.div_ceil(self.chunk_bytes)
    }
}

/// A part of an output that the host must examine.
pub struct SuspectChunk {
    pub range: Range<usize>,
    /// The number of elements that the device could not prove correct, if it has counted them.
    pub suspect_count: Option<usize>,
}

pub struct BufferKernels<'a, D: Verification> {
    device: &'a D,
    program: D::Program,
    block_size: u32,
    results: RefCell<D::Memory>,
    table: RefCell<D::Memory>,
    /// The type whose values `table` holds, if it holds any.
    table_element: Cell<Option<ElementType>>,
}

fn build_kernel_error(error: WorkerError) -> WorkerError {
    WorkerError::from_infrastructure(format!("a built-in buffer kernel failed: {error}"))
}

impl<'a, D: Verification> BufferKernels<'a, D> {
    pub fn new(device: &'a D) -> Result<Self, WorkerError> {
        let block_size = if device.device_info().cpu { 1 } else { GPU_BLOCK_SIZE };
        let source = format!("#define BLOCK_SIZE {block_size}\n{}", include_str!("kernels.cu"));
        let unit =
            CompilationUnit::from_built_in_entries(&["fill_random", "fill_words", "hash_words", "count_suspects"]);
        Ok(Self {
            device,
            program: device.compile_program(&source, &unit).map_err(build_kernel_error)?,
            block_size,
            results: RefCell::new(device.allocate_buffer(8 * MAX_CHUNK_COUNT)?),
            table: RefCell::new(device.allocate_buffer(4 << 16)?),
            table_element: Cell::new(None),
        })
    }

    /// Passes `buffers`, then the element count and the chunk length, and then `scalars`.
    fn launch_kernel(
        &self,
        entry: &str,
        chunking: Chunking,
        buffers: &[&D::Memory],
        scalars: &[&[u8]],
    ) -> Result<(), WorkerError> {
        let element_count = ((chunking.byte_count / chunking.element_bytes) as u64).to_le_bytes();
        let chunk_length = ((chunking.chunk_bytes / chunking.element_bytes) as u32).to_le_bytes();
        let scalars = [&element_count[..], &chunk_length].into_iter().chain(scalars.iter().copied());
        let buffers = buffers.iter().map(|memory| ArgumentValue::Buffer(*memory));
        let call = KernelCall::from_built_in_entry(entry, self.block_size, chunking.count_chunks() as u32);
        let args = buffers.chain(scalars.map(|bytes| ArgumentValue::Scalar(bytes.into()))).collect();
        self.device
            .run_launch(&KernelLaunch { program: &self.program, call: &call, args }, &|_| {})
            .map_err(build_kernel_error)?;
        Ok(())
    }

    /// Calls `launch` with `byte_count` bytes of zeroed results, and returns them.
    fn collect_results(
        &self,
        byte_count: usize,
        launch: impl FnOnce(&D::Memory) -> Result<(), WorkerError>,
    ) -> Result<Vec<u8>, WorkerError> {
        let mut results = self.results.borrow_mut();
        let mut bytes = vec![0; byte_count];
        self.device.fill_buffer(&mut results, GUARD_BYTES, byte_count, 0)?;
        launch(&results)?;
        self.device.read_buffer(&results, GUARD_BYTES, &mut bytes).map(|()| bytes)
    }

    pub fn fill_random(&self, memory: &D::Memory, byte_count: usize, fill: RandomFill) -> Result<(), WorkerError> {
        let encoding = Encoding::from_element(fill.element);
        let mut table = self.table.borrow_mut();
        if matches!(encoding, Encoding::Table8 | Encoding::Table16) {
            let mut codes = Vec::new();
            for quantile in 0..QUANTILE_COUNT {
                fill.encode_quantile(quantile, &mut codes);
                codes.resize(codes.len().next_multiple_of(2), 0);
            }
            self.table_element.set(None);
            self.device.write_buffer(&mut table, GUARD_BYTES, &codes)?;
        }
        let [scale, offset] = fill.compute_scale_and_offset().map(u64::to_le_bytes);
        let [encoding, is_symmetric] = [encoding as u32, fill.is_symmetric().into()].map(u32::to_le_bytes);
        let chunking = Chunking::new(byte_count, fill.element.get_byte_size());
        self.launch_kernel(
            "fill_random",
            chunking,
            &[memory, &table],
            &[&encoding, &fill.seed.to_le_bytes(), &scale, &offset, &is_symmetric],
        )
    }

    /// `byte_count` must be a multiple of 4.
    pub fn fill_words(&self, memory: &D::Memory, byte_count: usize, word: u32) -> Result<(), WorkerError> {
        self.launch_kernel("fill_words", Chunking::new(byte_count, 4), &[memory], &[&word.to_le_bytes()])
    }

    /// Returns the hashes of all chunks. `byte_count` must be a multiple of 4.
    pub fn hash_words(&self, memory: &D::Memory, byte_count: usize) -> Result<Vec<u8>, WorkerError> {
        let chunking = Chunking::new(byte_count, 4);
        self.collect_results(8 * chunking.count_chunks(), |results| {
            self.launch_kernel("hash_words", chunking, &[memory, results], &[])
        })
    }

    fn load_value_table(&self, element: ElementType) -> Result<(), WorkerError> {
        let element_bytes = element.get_byte_size();
        if element_bytes <= 2 && self.table_element.get() != Some(element) {
            let decode_code = |code: u32| decode_element(element, &code.to_le_bytes()[..element_bytes]) as f32;
            let values: Vec<_> =
                (0..1 << (8 * element_bytes)).flat_map(|code| decode_code(code).to_le_bytes()).collect();
            self.device.write_buffer(&mut self.table.borrow_mut(), GUARD_BYTES, &values)?;
            self.table_element.set(Some(element));
        }
        Ok(())
    }

    /// Returns the chunks in which `actual` may differ from `expected` by more than `limits`.
    pub fn find_suspect_chunks(
        &self,
        [expected, actual]: [&D::Memory; 2],
        byte_count: usize,
        element: ElementType,
        limits: ErrorLimits,
    ) -> Result<Vec<SuspectChunk>, WorkerError> {
        self.load_value_table(element)?;
        // An integer's error often equals its limit, and is exact in an `f32` while that is small.
        let is_exact = element.get_integer_range().is_some() && limits.relative == 0.0 && limits.absolute < 1e6;
        let absolute = if is_exact { limits.absolute.floor() } else { limits.absolute * ROUNDING_MARGIN };
        let [relative, absolute] =
            [limits.relative * ROUNDING_MARGIN, absolute].map(|limit| (limit as f32).to_le_bytes());
        let encoding = (Encoding::from_element(element) as u32).to_le_bytes();
        let scalars: [&[u8]; 4] = [&encoding, &[get_poison_byte(element); 8], &relative, &absolute];
        let chunking = Chunking::new(byte_count, element.get_byte_size());
        let counts = self.collect_results(4 * chunking.count_chunks(), |results| {
            self.launch_kernel("count_suspects", chunking, &[expected, actual, &self.table.borrow(), results], &scalars)
        })?;
        let counts = counts.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes) as usize);
        let chunks = (0..byte_count).step_by(chunking.chunk_bytes).zip(counts).filter(|(_, count)| *count > 0);
        let build_chunk = |(start, count)| SuspectChunk {
            range: start..byte_count.min(start + chunking.chunk_bytes),
            suspect_count: Some(count),
        };
        Ok(chunks.map(build_chunk).collect())
    }
}
