//! Manages the worker process of one device, and replaces it after a fatal error.

mod launcher;
mod process;

use std::time::Duration;

use benchfleet_shared::{
    ids::{ContentHash, DefinitionId},
    measurement::Status,
    values::Descriptor,
};
use benchfleet_worker_protocol::{
    DeviceAddress, ErrorKind, ProblemContext, StartupRequest, WorkerError, WorkerRequest,
};
use serde::de::DeserializeOwned;

pub use self::{
    launcher::{Launcher, WorkerIsolation, prepare_shared_cache_directory},
    process::WorkerProcess,
};

pub struct Supervisor {
    launcher: Launcher,
    assigned_problem: Option<AssignedProblem>,
    worker: Option<Worker>,
}

struct AssignedProblem {
    address: DeviceAddress,
    key: ContentHash,
    context: ProblemContext,
}

struct Worker {
    process: WorkerProcess,
    address: DeviceAddress,
    loaded_problem_key: Option<ContentHash>,
}

impl Supervisor {
    pub fn new(launcher: Launcher) -> Self {
        Self { launcher, assigned_problem: None, worker: None }
    }

    /// Sets the device and problem of subsequent requests. The worker retains its buffers while these are unchanged.
    pub fn assign_problem(&mut self, address: DeviceAddress, definition: DefinitionId, context: ProblemContext) {
        self.worker.take_if(|worker| worker.address != address);
        self.assigned_problem = Some(AssignedProblem {
            address,
            key: ContentHash::from_identity(&(definition, &context.problem)),
            context,
        });
    }

    pub fn has_worker(&self) -> bool {
        self.worker.is_some()
    }

    /// Starts the worker, unless it is running.
    pub async fn open_device(&mut self) -> Result<(), WorkerError> {
        self.worker = Some(self.take_worker().await?);
        Ok(())
    }

    pub fn stop_worker(&mut self) {
        self.worker = None;
    }

    /// Moves the worker out of `self`, spawning one if necessary, so that cancelling the caller's future also kills it.
    async fn take_worker(&mut self) -> Result<Worker, WorkerError> {
        if let Some(worker) = self.worker.take() {
            return Ok(worker);
        }
        let address = self.get_assigned_problem().address.clone();
        let open_device = async {
            let mut process = WorkerProcess::spawn(&self.launcher)?;
            process.send_request::<()>(&StartupRequest::Open(address.clone()), None).await.map(|()| process)
        };
        match open_device.await.map_err(|error| error.kind) {
            Ok(process) => Ok(Worker { process, address, loaded_problem_key: None }),
            Err(ErrorKind::Infrastructure(message)) => Err(ErrorKind::DeviceUnusable(message).into()),
            Err(kind) => Err(kind.into()),
        }
    }

    fn get_assigned_problem(&self) -> &AssignedProblem {
        self.assigned_problem.as_ref().expect("`assign_problem` must be called before any request")
    }

    pub async fn is_device_busy(&mut self) -> bool {
        self.stop_worker();
        self.open_device().await.is_err_and(|error| error.kind == ErrorKind::DeviceBusy)
    }

    pub async fn send_request<T: DeserializeOwned + Send + Sync>(
        &mut self,
        request: &WorkerRequest,
    ) -> Result<T, WorkerError> {
        let response =
            self.send_request_with_timeout(request, self.get_assigned_problem().context.workload.timeout).await;
        if response.as_ref().is_err_and(|error| error.requires_device_test) {
            self.test_device().await?;
        }
        // A worker that was killed on timeout could not check whether another process was using the device.
        let is_timeout = response
            .as_ref()
            .is_err_and(|error| error.requires_restart && error.get_trial_status() == Some(Status::Timeout));
        if is_timeout && self.is_device_busy().await { Err(ErrorKind::DeviceBusy.into()) } else { response }
    }

    /// Fails with an error of the machine unless a new worker can launch a built-in kernel.
    async fn test_device(&mut self) -> Result<(), WorkerError> {
        let mut worker = self.take_worker().await?;
        let response = worker.process.send_request::<()>(&WorkerRequest::TestDevice, None).await;
        response.map_err(|error| WorkerError::from_infrastructure(format!("a built-in kernel failed too: {error}")))?;
        self.worker = Some(worker);
        Ok(())
    }

    async fn send_request_with_timeout<T: DeserializeOwned>(
        &mut self,
        request: &WorkerRequest,
        execution_timeout: Duration,
    ) -> Result<T, WorkerError> {
        let mut worker = self.take_worker().await?;
        let task = self.get_assigned_problem();
        if worker.loaded_problem_key.replace(task.key) != Some(task.key) {
            worker.process.send_request::<()>(&WorkerRequest::LoadProblem(task.context.clone()), None).await?;
        }
        let response = worker.process.send_request(request, Some(execution_timeout)).await;
        self.worker = (!response.as_ref().is_err_and(|error| error.requires_restart)).then_some(worker);
        response
    }

    /// Sends `request`, and retries it once in a new worker if a reused worker fails. An earlier descriptor may have
    /// silently corrupted the reused worker, so a crash counts only if it is reproduced.
    pub async fn send_request_with_retry<T: DeserializeOwned + Send + Sync>(
        &mut self,
        request: &WorkerRequest,
    ) -> Result<T, WorkerError> {
        let is_reused = self.worker.as_ref().is_some_and(|worker| worker.loaded_problem_key.is_some());
        match self.send_request(request).await {
            Err(error) if is_reused && error.requires_restart && is_retryable_in_new_worker(&error) => {
                self.send_request(request).await
            }
            response => response,
        }
    }

    /// Warms the JIT cache for `params`, waiting for the launch only as long as its compilation may take. Errors are
    /// ignored, because they recur in the trial itself.
    pub async fn warm_jit_cache(&mut self, params: &Descriptor) {
        self.send_request_with_timeout::<()>(&WorkerRequest::WarmJitCache(params.clone()), Duration::ZERO).await.ok();
    }
}

fn is_retryable_in_new_worker(error: &WorkerError) -> bool {
    match &error.kind {
        ErrorKind::Trial(failure) => matches!(failure.status, Status::Crashed | Status::CompileError),
        ErrorKind::Infrastructure(_) => true,
        ErrorKind::Workload(_)
        | ErrorKind::InconclusiveOracle(_)
        | ErrorKind::DeviceUnusable(_)
        | ErrorKind::DeviceBusy
        | ErrorKind::DeviceChanged => false,
    }
}
