//! Reads, hashes and copies memory that is on the device, or on the host if it is small or the device has no room.

use std::{
    cell::{OnceCell, Ref, RefCell},
    io::{Read, Seek, SeekFrom, Write},
    ops::Range,
    rc::{Rc, Weak},
};

use benchfleet_shared::measurement::Status;
use benchfleet_worker_protocol::{WorkerError, cache};
use itertools::Either;
use tempfile::SpooledTempFile;

use super::kernels::BufferKernels;
use crate::backend::{GUARD_BYTES, Verification, get_or_try_init};

/// The most that the host holds of one buffer at a time.
const CHUNK_BYTES: usize = 4 << 20;

/// Up to these sizes, a transfer to the host costs less than compiling and launching a kernel.
const MAX_SMALL_GPU_BYTES: usize = 256 << 10;
const MAX_SMALL_CPU_BYTES: usize = CHUNK_BYTES;

pub fn split_into_chunks(byte_count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..byte_count).step_by(CHUNK_BYTES).map(move |start| start..byte_count.min(start + CHUNK_BYTES))
}

fn build_file_error(error: std::io::Error) -> WorkerError {
    WorkerError::from_infrastructure(format!("cannot use the temporary copy of a buffer: {error}"))
}

enum Location<D: Verification> {
    Device(D::Memory),
    /// In memory up to the size of a chunk, and otherwise in a file.
    Host(RefCell<SpooledTempFile>),
}

/// A copy of a buffer.
pub struct Snapshot<D: Verification> {
    location: RefCell<Location<D>>,
    /// The hash that it had on the device, where a kernel's wild write can reach it.
    device_hash: Option<blake3::Hash>,
    byte_count: usize,
}

impl<D: Verification> Snapshot<D> {
    pub fn borrow_view(&self) -> View<'_, D> {
        View { source: Source::Snapshot(self.location.borrow()), byte_count: self.byte_count }
    }
}

enum Source<'a, D: Verification> {
    Buffer(&'a D::Memory),
    Snapshot(Ref<'a, Location<D>>),
}

/// The contents of a buffer or of a snapshot.
pub struct View<'a, D: Verification> {
    source: Source<'a, D>,
    pub byte_count: usize,
}

impl<'a, D: Verification> View<'a, D> {
    pub fn from_memory(memory: &'a D::Memory, byte_count: usize) -> Self {
        Self { source: Source::Buffer(memory), byte_count }
    }

    fn locate_contents(&self) -> Either<&D::Memory, &RefCell<SpooledTempFile>> {
        match &self.source {
            Source::Buffer(memory) => Either::Left(memory),
            Source::Snapshot(location) => match &**location {
                Location::Device(memory) => Either::Left(memory),
                Location::Host(file) => Either::Right(file),
            },
        }
    }

    /// Returns `None` if the contents are on the host.
    pub fn get_memory(&self) -> Option<&D::Memory> {
        self.locate_contents().left()
    }
}

pub struct MemoryManager<'a, D: Verification> {
    pub device: &'a D,
    /// The total size of the problem's buffers.
    pub buffer_bytes: u64,
    kernels: OnceCell<BufferKernels<'a, D>>,
    device_snapshots: RefCell<Vec<Weak<Snapshot<D>>>>,
}

impl<'a, D: Verification> MemoryManager<'a, D> {
    pub fn new(device: &'a D) -> Self {
        Self { device, buffer_bytes: 0, kernels: OnceCell::new(), device_snapshots: RefCell::default() }
    }

    /// Returns whether kernels process a buffer of `byte_count`, rather than the host.
    pub fn is_large(&self, byte_count: usize) -> bool {
        byte_count > if self.device.device_info().cpu { MAX_SMALL_CPU_BYTES } else { MAX_SMALL_GPU_BYTES }
    }

    pub fn get_kernels(&self) -> Result<&BufferKernels<'a, D>, WorkerError> {
        get_or_try_init(&self.kernels, || BufferKernels::new(self.device))
    }

    /// If the device is full, its snapshots move to the host, so that they never cause a descriptor's failure.
    pub fn allocate_buffer(&self, byte_count: usize) -> Result<D::Memory, WorkerError> {
        self.device.allocate_buffer(byte_count).or_else(|_| {
            self.require_intact_snapshots()?;
            for snapshot in self.device_snapshots.take().iter().filter_map(Weak::upgrade) {
                let location = self.copy_to_host(&snapshot.borrow_view())?;
                snapshot.location.replace(location);
            }
            self.device.allocate_buffer(byte_count)
        })
    }

    pub fn fill_bytes(&self, memory: &mut D::Memory, byte_count: usize, byte: u8) -> Result<(), WorkerError> {
        // A CPU's driver fills on one core, and a kernel on all.
        let kernel_bytes =
            if self.device.device_info().cpu && self.is_large(byte_count) { byte_count / 4 * 4 } else { 0 };
        if kernel_bytes > 0 {
            self.get_kernels()?.fill_words(memory, kernel_bytes, u32::from_le_bytes([byte; 4]))?;
        }
        self.device.fill_buffer(memory, GUARD_BYTES + kernel_bytes, byte_count - kernel_bytes, byte)
    }

    pub fn read_range(&self, view: &View<D>, range: Range<usize>) -> Result<Vec<u8>, WorkerError> {
        let mut bytes = vec![0; range.len()];
        match view.locate_contents() {
            Either::Left(memory) => self.device.read_buffer(memory, GUARD_BYTES + range.start, &mut bytes)?,
            Either::Right(file) => {
                let mut file = file.borrow_mut();
                file.seek(SeekFrom::Start(range.start as u64))
                    .and_then(|_| file.read_exact(&mut bytes))
                    .map_err(build_file_error)?;
            }
        }
        Ok(bytes)
    }

    /// Hashes of the same size and location are comparable.
    pub fn compute_hash(&self, view: &View<D>) -> Result<blake3::Hash, WorkerError> {
        let mut hasher = blake3::Hasher::new();
        let mut hashed_bytes = 0;
        if let Some(memory) = view.get_memory().filter(|_| self.is_large(view.byte_count)) {
            hashed_bytes = view.byte_count / 4 * 4;
            hasher.update(&self.get_kernels()?.hash_words(memory, hashed_bytes)?);
        }
        Ok(hasher.update(&self.read_range(view, hashed_bytes..view.byte_count)?).finalize())
    }

    pub fn copy_to_memory(&self, source: &View<D>, target: &mut D::Memory) -> Result<(), WorkerError> {
        if let Some(memory) = source.get_memory() {
            return self.device.copy_buffer(memory, target, source.byte_count);
        }
        split_into_chunks(source.byte_count).try_for_each(|range| {
            self.device.write_buffer(target, GUARD_BYTES + range.start, &self.read_range(source, range)?)
        })
    }

    fn copy_to_host(&self, source: &View<D>) -> Result<Location<D>, WorkerError> {
        let mut file = tempfile::spooled_tempfile_in(CHUNK_BYTES, cache::get_scratch_directory());
        for range in split_into_chunks(source.byte_count) {
            file.write_all(&self.read_range(source, range)?).map_err(build_file_error)?;
        }
        Ok(Location::Host(RefCell::new(file)))
    }

    /// Fails like a crash if a kernel has changed a snapshot. In a reused worker an earlier descriptor may have done
    /// that, so the agent repeats the trial in a new one.
    pub fn require_intact_snapshots(&self) -> Result<(), WorkerError> {
        for snapshot in self.device_snapshots.borrow().iter().filter_map(Weak::upgrade) {
            if snapshot.device_hash != Some(self.compute_hash(&snapshot.borrow_view())?) {
                return Err(WorkerError::from_fatal_failure(
                    Status::Crashed,
                    "a kernel wrote to memory far outside its buffers",
                ));
            }
        }
        Ok(())
    }

    /// A tenth of the device stays free, for what its driver allocates at a launch.
    fn has_room(&self, byte_count: usize) -> bool {
        let mut snapshots = self.device_snapshots.borrow_mut();
        snapshots.retain(|snapshot| snapshot.strong_count() > 0);
        let snapshot_bytes: usize =
            snapshots.iter().filter_map(Weak::upgrade).map(|snapshot| snapshot.byte_count).sum();
        self.buffer_bytes + (snapshot_bytes + byte_count) as u64 <= self.device.get_capacity().total_bytes / 10 * 9
    }

    pub fn take_snapshot(&self, source: &View<D>) -> Result<Rc<Snapshot<D>>, WorkerError> {
        let byte_count = source.byte_count;
        let allocation =
            (self.is_large(byte_count) && self.has_room(byte_count)).then(|| self.device.allocate_buffer(byte_count));
        let Some(Ok(mut memory)) = allocation else {
            return Ok(Rc::new(Snapshot {
                location: RefCell::new(self.copy_to_host(source)?),
                device_hash: None,
                byte_count,
            }));
        };
        self.copy_to_memory(source, &mut memory)?;
        let device_hash = Some(self.compute_hash(&View::from_memory(&memory, byte_count))?);
        let snapshot = Rc::new(Snapshot { location: RefCell::new(Location::Device(memory)), device_hash, byte_count });
        self.device_snapshots.borrow_mut().push(Rc::downgrade(&snapshot));
        Ok(snapshot)
    }
}
