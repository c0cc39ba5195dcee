//! A problem's buffers on the device, each between two guard zones. The host holds at most one chunk of a large one.

mod fill;
mod kernels;
mod memory;
mod random;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use benchfleet_shared::{ids::ContentHash, measurement::Status};
use benchfleet_worker_protocol::{InputSet, WorkerError};
use benchfleet_workload::{
    expr::Scope,
    kernel::{Arg, Fill, Kernel},
    plan::LaunchPlan,
};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use self::fill::Generator;
pub use self::{
    kernels::SuspectChunk,
    memory::{MemoryManager, Snapshot, View, split_into_chunks},
};
use crate::{
    backend::{GUARD_BYTES, Verification},
    elements::get_poison_byte,
};

/// The `fill` of a buffer, and what is known about it.
struct InitialContents<D: Verification> {
    generator: Generator,
    /// The hash of the filled buffer, once it has been filled.
    hash: Option<blake3::Hash>,
    /// A copy, if the buffer has had to be restored and the device cannot generate it.
    copy: Option<Rc<Snapshot<D>>>,
    is_all_zero: bool,
}

impl<D: Verification> InitialContents<D> {
    fn new(
        name: &str,
        arg: &Arg,
        byte_count: usize,
        scope: Scope,
        input_set: InputSet,
    ) -> Result<Option<Self>, WorkerError> {
        let generator = Generator::new(name, arg, byte_count, scope, input_set).map_err(WorkerError::from_workload)?;
        Ok(generator.map(|generator| Self { generator, hash: None, copy: None, is_all_zero: false }))
    }

    fn fill_memory(
        &mut self,
        manager: &MemoryManager<D>,
        memory: &mut D::Memory,
        byte_count: usize,
    ) -> Result<(), WorkerError> {
        if let Some(byte) = self.generator.get_uniform_byte() {
            self.is_all_zero = byte == 0;
            manager.fill_bytes(memory, byte_count, byte)?;
        } else if let Some(random) = self
            .generator
            .as_random()
            .filter(|random| manager.is_large(byte_count) && manager.device.supports_element(random.element))
        {
            manager.get_kernels()?.fill_random(memory, byte_count, random)?;
        } else if let Some(copy) = &self.copy {
            manager.copy_to_memory(&copy.borrow_view(), memory)?;
        } else {
            self.is_all_zero = true;
            for range in split_into_chunks(byte_count) {
                let bytes = self.generator.generate_bytes(range.clone()).map_err(WorkerError::from_workload)?;
                self.is_all_zero &= bytes.iter().all(|byte| *byte == 0);
                manager.device.write_buffer(memory, GUARD_BYTES + range.start, &bytes)?;
            }
            if self.hash.is_some() {
                self.copy = Some(manager.take_snapshot(&View::from_memory(memory, byte_count))?);
            }
        }
        if self.hash.is_none() {
            self.hash = Some(manager.compute_hash(&View::from_memory(memory, byte_count))?);
        }
        Ok(())
    }
}

struct DeviceBuffer<D: Verification> {
    memory: D::Memory,
    byte_count: usize,
    /// `None` if the buffer is filled with the poison byte instead.
    initial: Option<InitialContents<D>>,
    poison: u8,
    /// Random bytes that differ for each buffer, so that an out-of-bounds copy between buffers is also detected.
    guard_pattern: Vec<u8>,
    /// Whether the contents are known to differ from the initial ones.
    is_dirty: bool,
    /// Whether a kernel has run since the contents and the guard zones were last inspected.
    is_uninspected: bool,
    /// Whether the guard zones have been written since they were last in doubt.
    has_guards: bool,
}

impl<D: Verification> DeviceBuffer<D> {
    fn get_view(&self) -> View<'_, D> {
        View::from_memory(&self.memory, self.byte_count)
    }

    fn is_modified(&self, manager: &MemoryManager<D>) -> Result<bool, WorkerError> {
        let Some(initial) = &self.initial else { return Ok(false) };
        Ok(initial.hash != Some(manager.compute_hash(&self.get_view())?))
    }
}

/// The buffers with a `fill` that an execution has changed.
#[derive(Default)]
pub struct Modifications {
    pub buffers: Vec<String>,
    /// Those of `buffers` that are inputs and are not declared `mutable`.
    pub inputs: Vec<String>,
}

pub struct BufferSet<'a, D: Verification> {
    pub manager: MemoryManager<'a, D>,
    buffers: BTreeMap<String, DeviceBuffer<D>>,
    input_set: InputSet,
}

impl<'a, D: Verification> BufferSet<'a, D> {
    pub fn new(device: &'a D) -> Self {
        Self { manager: MemoryManager::new(device), buffers: BTreeMap::new(), input_set: InputSet::Primary }
    }

    pub fn input_set(&self) -> InputSet {
        self.input_set
    }

    /// Changes the seeds of the buffers that have a random fill, unless `input_set` is already selected.
    pub fn select_input_set(
        &mut self,
        kernel: &Kernel,
        input_set: InputSet,
        problem_scope: Scope,
    ) -> Result<(), WorkerError> {
        if std::mem::replace(&mut self.input_set, input_set) == input_set {
            return Ok(());
        }
        for (name, buffer) in &mut self.buffers {
            let arg = &kernel.args[name];
            if matches!(arg.fill, Some(Fill::Random)) {
                buffer.initial = InitialContents::new(name, arg, buffer.byte_count, problem_scope, input_set)?;
                buffer.is_dirty = true;
            }
        }
        Ok(())
    }

    pub fn get_memory(&self, name: &str) -> &D::Memory {
        &self.buffers[name].memory
    }

    /// Returns the current contents of the buffer `name`.
    pub fn get_view(&self, name: &str) -> View<'_, D> {
        self.buffers[name].get_view()
    }

    /// Returns a part of the initial contents of the buffer `name`, or `None` if it has no `fill`.
    pub fn generate_initial_bytes(&self, name: &str, range: Range<usize>) -> Result<Option<Vec<u8>>, WorkerError> {
        let bytes = self.buffers[name].initial.as_ref().map(|initial| initial.generator.generate_bytes(range));
        bytes.transpose().map_err(WorkerError::from_workload)
    }

    /// Allocates the buffers of `plan`. Existing buffers with the required length are reused.
    pub fn allocate_buffers(
        &mut self,
        kernel: &Kernel,
        plan: &LaunchPlan,
        problem_scope: Scope,
    ) -> Result<(), WorkerError> {
        let is_workspace = |arg: &Arg| arg.evaluate_length("", problem_scope).is_err();
        let sizes = plan.buffers.iter().map(|buffer| (buffer, &kernel.args[&buffer.name]));
        let sizes: Vec<_> =
            sizes.map(|(buffer, arg)| (buffer, arg, buffer.len * arg.element.get_byte_size())).collect();
        // Free the workspaces of earlier descriptors first, so that they cannot cause an allocation failure.
        self.buffers.retain(|name, allocation| {
            !is_workspace(&kernel.args[name])
                || sizes
                    .iter()
                    .any(|(buffer, _, byte_count)| buffer.name == *name && *byte_count == allocation.byte_count)
        });
        let capacity = self.manager.device.get_capacity();
        let fixed_sizes =
            sizes.iter().filter(|(_, arg, _)| !is_workspace(arg)).map(|(.., byte_count)| *byte_count as u64);
        let total_bytes: u64 = fixed_sizes.clone().sum();
        let largest_bytes = fixed_sizes.max().unwrap_or(0);
        if total_bytes > capacity.total_bytes || largest_bytes > capacity.max_buffer_bytes {
            let message = format!(
                "the problem's buffers do not fit on this device: they need {total_bytes} bytes in total and \
                 {largest_bytes} for the largest; the limits are {} and {}",
                capacity.total_bytes, capacity.max_buffer_bytes
            );
            return Err(WorkerError::from_failure(Status::Unsupported, message));
        }
        let mut missing_buffers: Vec<_> =
            sizes.into_iter().filter(|(buffer, ..)| !self.buffers.contains_key(&buffer.name)).collect();
        missing_buffers.sort_by_key(|(_, arg, _)| is_workspace(arg));
        for (buffer, arg, byte_count) in missing_buffers {
            let memory = self.manager.allocate_buffer(byte_count).map_err(|cause| {
                if cause.get_trial_status().is_some() {
                    return cause;
                }
                let message = format!("cannot allocate {byte_count} bytes for `{}`: {cause}", buffer.name);
                if is_workspace(arg) {
                    WorkerError::from_failure(Status::LaunchError, message)
                } else {
                    WorkerError::from_infrastructure(message)
                }
            })?;
            let mut guard_pattern = vec![0; GUARD_BYTES];
            SmallRng::seed_from_u64(ContentHash::from_identity(&buffer.name).to_seed()).fill(&mut guard_pattern[..]);
            let allocation = DeviceBuffer {
                memory,
                byte_count,
                initial: InitialContents::new(&buffer.name, arg, byte_count, problem_scope, self.input_set)?,
                poison: get_poison_byte(arg.element),
                guard_pattern,
                is_dirty: true,
                is_uninspected: false,
                has_guards: false,
            };
            self.buffers.insert(buffer.name.clone(), allocation);
        }
        self.manager.buffer_bytes = self.buffers.values().map(|buffer| buffer.byte_count as u64).sum();
        Ok(())
    }

    /// Makes [`Self::restore_buffers`] undo whatever the executions since the last inspection have done.
    pub fn invalidate_uninspected_buffers(&mut self) -> Result<(), WorkerError> {
        for buffer in self.buffers.values_mut().filter(|buffer| buffer.is_uninspected) {
            buffer.is_dirty = buffer.is_dirty || buffer.is_modified(&self.manager)?;
            buffer.has_guards = false;
            buffer.is_uninspected = false;
        }
        Ok(())
    }

    /// Rewrites the dirty buffers of `plan` that have a `fill`, and poisons all that have none. A kernel therefore
    /// finds no trace of an earlier execution in its outputs or workspaces.
    pub fn restore_buffers(&mut self, plan: &LaunchPlan) -> Result<(), WorkerError> {
        for name in plan.buffers.iter().map(|buffer| &buffer.name) {
            let buffer = self.buffers.get_mut(name).expect("`allocate_buffers` was called for `plan`");
            if !buffer.has_guards {
                for offset in [0, GUARD_BYTES + buffer.byte_count] {
                    self.manager.device.write_buffer(&mut buffer.memory, offset, &buffer.guard_pattern)?;
                }
                buffer.has_guards = true;
            }
            match &mut buffer.initial {
                Some(initial) if buffer.is_dirty => {
                    initial.fill_memory(&self.manager, &mut buffer.memory, buffer.byte_count)?
                }
                Some(_) => {}
                None => self.manager.fill_bytes(&mut buffer.memory, buffer.byte_count, buffer.poison)?,
            }
            buffer.is_dirty = false;
            buffer.is_uninspected = true;
        }
        Ok(())
    }

    pub fn poison_buffer(&mut self, name: &str) -> Result<(), WorkerError> {
        let buffer = self.buffers.get_mut(name).expect("the buffer is allocated");
        buffer.is_dirty = true;
        self.manager.fill_bytes(&mut buffer.memory, buffer.byte_count, buffer.poison)
    }

    pub fn mark_dirty(&mut self, names: &[String]) {
        for (_, buffer) in self.buffers.iter_mut().filter(|(name, _)| names.contains(name)) {
            buffer.is_dirty = true;
        }
    }

    /// Checks the guard zones after an execution, and finds the buffers that differ from their `fill`.
    pub fn inspect_buffers(&mut self, kernel: &Kernel, plan: &LaunchPlan) -> Result<Modifications, WorkerError> {
        let mut modifications = Modifications::default();
        let mut guard = vec![0; GUARD_BYTES];
        for name in plan.buffers.iter().map(|buffer| &buffer.name) {
            let buffer = self.buffers.get_mut(name).expect("`allocate_buffers` was called for `plan`");
            for (offset, side) in [(GUARD_BYTES + buffer.byte_count, "past the end"), (0, "before the start")] {
                self.manager.device.read_buffer(&buffer.memory, offset, &mut guard)?;
                if guard != buffer.guard_pattern {
                    return Err(WorkerError::from_fatal_failure(
                        Status::WrongResult,
                        format!("a kernel wrote {side} of `{name}`"),
                    ));
                }
            }
            buffer.is_dirty = buffer.is_modified(&self.manager)?;
            buffer.is_uninspected = false;
            if let Some(initial) = buffer.initial.as_ref().filter(|_| buffer.is_dirty) {
                modifications.buffers.push(name.clone());
                if is_read_only_input(kernel, name, initial.is_all_zero) {
                    modifications.inputs.push(name.clone());
                }
            }
        }
        Ok(modifications)
    }
}

/// Returns whether the filled buffer `name` is an input that is not declared `mutable`. An input is a buffer that the
/// reference takes. Without a reference, it is one whose fill is not all zero, as that of a counter is.
fn is_read_only_input(kernel: &Kernel, name: &String, is_all_zero: bool) -> bool {
    let arg = &kernel.args[name];
    let is_input = if kernel.reference.is_empty() {
        !is_all_zero
    } else {
        kernel.reference.iter().any(|launch| launch.args.contains(name))
    };
    is_input && !arg.output && !arg.mutable
}
