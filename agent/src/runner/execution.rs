//! Runs batches of trials on a device that it has locked.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use benchfleet_shared::{
    device::DeviceName,
    ids::SearchId,
    job::{Job, JobOutcome, JobSpec},
    values::Descriptor,
};
use benchfleet_tuning::trial::{EarlyStopping, TrialExecutor, TrialLoop};
use benchfleet_worker_protocol::{CommandContext, ErrorKind, cache};
use benchfleet_workload::{WorkloadKind, command::Command};
use itertools::Itertools;
use tokio::time::sleep;

use super::{preparation::PreparedJob, window::Batch};
use crate::{
    crash_marker::CrashMarker,
    device_lock::{DeviceGuard, DeviceLock},
    discovery::PhysicalDevice,
    error::Error,
    executors::{CommandExecutor, JobAbort, KernelExecutor, ProbeExecutor, classify_error, find_command_stack},
    jit_warmup::JitWarmup,
    node::Node,
    reporting::Reporter,
    supervisor::{Supervisor, WorkerProcess},
};

/// A device that another run is waiting for is kept for at least this long, because a new worker is costly.
const MIN_TURN_DURATION: Duration = Duration::from_secs(5);

/// The number of searches whose times are remembered for early stopping.
const MAX_REMEMBERED_SEARCHES: usize = 16;

/// The results of a batch that belong in its job's outcome.
pub struct BatchResult {
    pub consensus: Option<Descriptor>,
    pub command_stack: Option<String>,
}

pub struct BatchExecutor<'a> {
    node: &'a Node,
    device: &'a PhysicalDevice,
    name: DeviceName,
    lock: &'a DeviceLock,
    supervisor: Supervisor,
    /// A GPU stays locked for as long as its worker runs, because another process's worker could not measure beside it.
    guard: Option<DeviceGuard>,
    jit_warmup: JitWarmup,
    pub crash_marker: CrashMarker,
    /// The most recently served search is last.
    early_stopping: VecDeque<(SearchId, EarlyStopping)>,
}

impl<'a> BatchExecutor<'a> {
    pub fn new(node: &'a Node, device_index: usize) -> Result<Self, Error> {
        let device = &node.devices[device_index];
        Ok(Self {
            node,
            device,
            name: device.to_device(&node.settings.node_name).name,
            lock: &node.device_locks[device_index],
            supervisor: Supervisor::new(node.launcher.clone()),
            guard: None,
            jit_warmup: JitWarmup::new(node.launcher.clone()),
            crash_marker: CrashMarker::new(&node.spool.directory).map_err(|cause| node.spool.wrap_io_error(cause))?,
            early_stopping: VecDeque::new(),
        })
    }

    pub fn has_worker(&self) -> bool {
        self.supervisor.has_worker()
    }

    /// Stops the workers, and unlocks the device.
    pub fn close_device(&mut self) {
        self.supervisor.stop_worker();
        self.jit_warmup.stop_workers();
        self.guard = None;
    }

    /// Closes the device if another run is waiting for it, and this one has had its turn.
    pub fn yield_device(&mut self) {
        if self.guard.as_ref().is_some_and(|guard| guard.acquired_at.elapsed() > MIN_TURN_DURATION)
            && self.lock.is_contended()
        {
            self.close_device();
        }
    }

    /// Returns whether another process is using the device, on which `prepared` could not run.
    pub async fn is_device_busy(&mut self, prepared: &PreparedJob) -> bool {
        self.close_device();
        let _guard = self.lock.acquire_guard().await;
        if prepared.context.workload.kind.get_properties().runs_commands {
            let command_context =
                CommandContext { devices: self.device.views[..1].into(), ..CommandContext::default() };
            let process = WorkerProcess::spawn_for_commands(&self.node.launcher, command_context).await;
            return process.is_err_and(|error| error.kind == ErrorKind::DeviceBusy);
        }
        let is_busy = self.supervisor.is_device_busy().await;
        self.supervisor.stop_worker();
        is_busy
    }

    /// Executes `batch`, and aborts it if one of its devices is allocated to another pod. Dropping the future kills the
    /// worker.
    pub async fn execute_batch(&mut self, batch: &Batch) -> Result<BatchResult, JobAbort> {
        let node = self.node;
        let devices = [&[self.name.to_id()], &batch.job.additional_devices[..]].concat();
        if !node.is_any_allocated(&devices, Duration::ZERO).await {
            tokio::select! {
                result = self.execute_on_locked_devices(batch) => return result,
                () = node.wait_for_allocation_state(&devices, true) => {}
            }
        }
        tracing::info!(device = self.name.id, "the device is allocated to another pod; releasing the job");
        self.close_device();
        // The next heartbeat reports the allocation; until then the coordinator may offer the job to this device again.
        sleep(super::RETRY_DELAY * u32::from(!batch.job.additional_devices.is_empty())).await;
        Err(JobAbort::Outcome(JobOutcome::Released))
    }

    /// Locks the job's devices, and returns them with the guards that last only for this batch. All runners lock
    /// devices in the same order, which prevents deadlock.
    async fn lock_devices(
        &mut self,
        job: &Job,
        runs_commands: bool,
    ) -> io::Result<(Vec<&'a PhysicalDevice>, Vec<DeviceGuard>)> {
        if !runs_commands && !self.device.is_cpu() {
            if self.guard.is_none() {
                self.guard = Some(self.lock.acquire_guard().await?);
            }
            return Ok((vec![self.device], Vec::new()));
        }
        if runs_commands {
            self.close_device();
        }
        let Node { devices, device_locks, settings, .. } = self.node;
        let is_leased = |device: &PhysicalDevice| {
            let device_id = device.to_device(&settings.node_name).name.to_id();
            device_id == self.name.to_id() || job.additional_devices.contains(&device_id)
        };
        let (leased_devices, mut locks): (Vec<_>, Vec<_>) =
            devices.iter().zip(device_locks).filter(|(device, _)| is_leased(device)).unzip();
        locks = locks.into_iter().unique_by(|lock| Arc::as_ptr(lock).addr()).collect();
        let mut guards = Vec::new();
        for lock in locks {
            guards.push(lock.acquire_guard().await?);
        }
        Ok((leased_devices, guards))
    }

    async fn execute_on_locked_devices(&mut self, batch: &Batch) -> Result<BatchResult, JobAbort> {
        let Batch { job, spec, compile_reports, .. } = batch;
        let prepared = batch.prepared.as_deref().map_err(JobAbort::clone)?;
        let PreparedJob { context, device_info, version, verification_hash, .. } = prepared;
        let workload = &context.workload;
        let node = self.node;
        // An open device starts its first trial at once, and that writes the marker.
        if !(prepared.is_pipelined && self.has_worker()) {
            self.crash_marker.write_record(job.id, None);
        }
        let runs_commands = workload.kind.get_properties().runs_commands;
        let (leased_devices, _guards) =
            self.lock_devices(job, runs_commands).await.map_err(JobAbort::from_infrastructure)?;

        let _package_guards = node.package_locks.lock_packages(&leased_devices).await;

        let command_stack = match &workload.kind {
            WorkloadKind::Command(command) => find_command_stack(&node.launcher, command, &job.target.stack).await?,
            WorkloadKind::Kernel(_) | WorkloadKind::Probe(_) => None,
        };
        let stack = command_stack.as_ref().unwrap_or(&job.target.stack);
        let reporter = Reporter {
            job,
            workload,
            version,
            verification_hash: *verification_hash,
            compile_reports,
            device: &self.name,
            node,
            stack,
        };
        let early_stopping = select_early_stopping(&mut self.early_stopping, job.search);
        let crash_marker = &mut self.crash_marker;
        let supervisor = &mut self.supervisor;
        let consensus = match &workload.kind {
            WorkloadKind::Kernel(kernel) => {
                supervisor.assign_problem(device_info.get_address(), job.definition, context.clone());
                if device_info.cpu {
                    self.jit_warmup.compile_job(device_info, job, kernel, context).await;
                } else if let Err(error) = supervisor.open_device().await {
                    classify_error(error)?;
                }
                let executor = KernelExecutor { supervisor, reporter, crash_marker, is_cpu: device_info.cpu };
                run_trials(executor, early_stopping, spec).await
            }
            WorkloadKind::Probe(probe) => {
                let case =
                    probe.find_case(&job.problem).expect("validation accepts only the probe's cases as problems");
                // A worker that has timed a kernel traces its launches, which slows them.
                supervisor.stop_worker();
                supervisor.assign_problem(device_info.get_address(), job.definition, context.clone());
                run_trials(ProbeExecutor { supervisor, reporter, crash_marker, case }, early_stopping, spec).await
            }
            WorkloadKind::Command(command) => {
                let command_context = build_command_context(node, prepared, command, &leased_devices)?;
                let executor = CommandExecutor { command, command_context, worker: None, reporter, crash_marker };
                run_trials(executor, early_stopping, spec).await
            }
        }?;
        Ok(BatchResult { consensus, command_stack })
    }
}

fn select_early_stopping(states: &mut VecDeque<(SearchId, EarlyStopping)>, search: SearchId) -> &mut EarlyStopping {
    let index = states.iter().position(|(remembered, _)| *remembered == search);
    let state = index.and_then(|index| states.remove(index)).unwrap_or((search, EarlyStopping::default()));
    if states.len() == MAX_REMEMBERED_SEARCHES {
        states.pop_front();
    }
    &mut states.push_back_mut(state).1
}

fn build_command_context(
    node: &Node,
    PreparedJob { context, bundle_directory, .. }: &PreparedJob,
    command: &Command,
    leased_devices: &[&PhysicalDevice],
) -> Result<CommandContext, JobAbort> {
    if !node.settings.allow_commands {
        return Err(JobAbort::from_infrastructure("the agent was not started with --allow-commands"));
    }
    // A device was drained just as the job was leased.
    if leased_devices.len() < command.devices as usize {
        return Err(JobAbort::Outcome(JobOutcome::Released));
    }
    let views = leased_devices.iter().filter_map(|device| device.find_view(context.device_properties.backend));
    Ok(CommandContext {
        bundle: context.workload.bundle.clone(),
        bundle_directory: bundle_directory.clone(),
        scratch_root: node.launcher.scratch_directory().join(cache::COMMANDS_DIRECTORY),
        devices: views.filter(|_| command.devices > 0).cloned().collect(),
        timeout: context.workload.timeout,
    })
}

async fn run_trials(
    mut executor: impl TrialExecutor<Abort = JobAbort>,
    early_stopping: &mut EarlyStopping,
    spec: &JobSpec,
) -> Result<Option<Descriptor>, JobAbort> {
    TrialLoop::new(&mut executor, early_stopping).run_job(spec).await
}
