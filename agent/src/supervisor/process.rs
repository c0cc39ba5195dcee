//! Sends requests to one worker process, with timeouts. An unexpected exit or a timeout becomes a typed error.

use std::{
    fs::File,
    io,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process::Stdio,
    time::Duration,
};

use benchfleet_shared::measurement::{COMPILE_TIMEOUT_MESSAGE, Failure, Status};
use benchfleet_worker_protocol::{
    CommandContext, CompileRequest, CompilerTarget, ErrorKind, Phase, StartupRequest, StepFile, Subject,
    WORKER_COMMAND, WorkerError, WorkerStep,
};
use nix::{
    sys::{
        memfd::{MFdFlags, memfd_create},
        signal::{Signal, killpg},
    },
    unistd::Pid,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixStream, unix::pipe},
    process::{Child, Command},
    task::JoinHandle,
    time::{Instant, timeout},
};

use super::launcher::Launcher;

const STARTUP_TIMEOUT: Duration = Duration::from_secs(120);
const COMPILE_TIMEOUT: Duration = Duration::from_secs(300);
/// The timeout for filling, copying and comparing buffers.
const BUFFER_OPERATION_TIMEOUT: Duration = Duration::from_secs(900);
/// The time, in addition to the workload's timeout, that a driver may take for JIT compilation at a first launch.
const FIRST_LAUNCH_GRACE_PERIOD: Duration = Duration::from_secs(60);
/// The allowance for host overhead in an execution. The worker enforces the exact timeout on the device time.
const HOST_OVERHEAD_ALLOWANCE: Duration = Duration::from_secs(1);
/// The timeout multiplier for the reference, which is written for correctness rather than speed.
const REFERENCE_TIMEOUT_FACTOR: u32 = 10;
/// The timeout for a worker to exit. A process that is blocked in a driver may never exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const STEP_POLL_INTERVAL: Duration = Duration::from_millis(100);
const TAIL_BYTES: usize = 2000;

pub struct WorkerProcess {
    child: Child,
    process_group: Pid,
    /// Whether the worker exits by itself, after all its child processes, once the socket is closed.
    exits_gracefully: bool,
    socket: BufReader<UnixStream>,
    step_file: StepFile,
    /// Resolves to the tail of the worker's stdout and stderr once the worker has exited.
    output_tail: JoinHandle<String>,
}

impl WorkerProcess {
    pub fn spawn(launcher: &Launcher) -> Result<Self, WorkerError> {
        Self::try_spawn(launcher)
            .map_err(|error| WorkerError::from_infrastructure(format!("cannot start a worker: {error}")))
    }

    pub async fn spawn_for_commands(launcher: &Launcher, context: CommandContext) -> Result<Self, WorkerError> {
        let mut process = Self::spawn(launcher)?;
        process.send_request::<()>(&StartupRequest::RunCommands(context), None).await?;
        process.exits_gracefully = true;
        Ok(process)
    }

    pub async fn spawn_compiler(launcher: &Launcher, target: CompilerTarget) -> Result<Self, WorkerError> {
        let mut process = Self::spawn(launcher)?;
        process.send_request::<()>(&StartupRequest::ServeCompilations(target), None).await.map(|()| process)
    }

    /// Compiles into the cache, in a process from [`Self::spawn_compiler`].
    pub async fn compile_unit(&mut self, request: &CompileRequest) -> Result<(), WorkerError> {
        self.send_request_in_phase(request, Phase::Compile, Some(COMPILE_TIMEOUT)).await
    }

    fn try_spawn(launcher: &Launcher) -> io::Result<Self> {
        let (agent_socket, worker_socket) = std::os::unix::net::UnixStream::pair()?;
        let (output_reader, output_writer) = io::pipe()?;
        let step_file = File::from(memfd_create("benchfleet-step", MFdFlags::MFD_CLOEXEC)?);
        // The binary's path is not used, because an upgrade may have replaced the file with another version.
        let mut command = Command::new("/proc/self/exe");
        launcher.configure_command(command.arg0("benchfleet").arg(WORKER_COMMAND).as_std_mut());
        command.stdin(Stdio::from(OwnedFd::from(worker_socket))).stdout(step_file.try_clone()?).stderr(output_writer);
        // The worker needs its own process group; otherwise Ctrl-C would be classified as a kernel crash.
        let child = command.process_group(0).spawn()?;
        agent_socket.set_nonblocking(true)?;
        let tail = tokio::spawn(read_output_tail(pipe::Receiver::from_owned_fd(output_reader.into())?));
        let group = Pid::from_raw(child.id().expect("a child that has not been reaped has a pid").cast_signed());
        Ok(Self {
            child,
            process_group: group,
            exits_gracefully: false,
            socket: BufReader::new(UnixStream::from_std(agent_socket)?),
            step_file: StepFile(step_file),
            output_tail: tail,
        })
    }

    /// Sends `request` and returns the response. `execution_timeout` is the workload's timeout, for a request that runs
    /// its kernels.
    pub async fn send_request<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        execution_timeout: Option<Duration>,
    ) -> Result<T, WorkerError> {
        self.send_request_in_phase(request, Phase::Prepare, execution_timeout).await
    }

    async fn send_request_in_phase<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        first_phase: Phase,
        execution_timeout: Option<Duration>,
    ) -> Result<T, WorkerError> {
        let mut step = WorkerStep { subject: Subject::Descriptor(0), phase: first_phase, sequence_number: 0 };
        self.step_file.write_step(step).map_err(WorkerError::from_infrastructure)?;
        let mut line = serde_json::to_vec(request).expect("a request serialises to JSON");
        line.push(b'\n');
        // A write error means that the worker has exited, which the read below detects.
        timeout(STARTUP_TIMEOUT, self.socket.write_all(&line)).await.ok();

        let kind =
            match self.read_response(&mut step, execution_timeout).await.map(|line| serde_json::from_slice(&line)) {
                None => self.kill_on_timeout(step, execution_timeout).await,
                // A driver error during buffer initialisation is not caused by a kernel.
                Some(Ok(Err(WorkerError { kind: kind @ ErrorKind::Trial(_), requires_restart: true, .. })))
                    if step.phase == Phase::Prepare =>
                {
                    ErrorKind::Infrastructure(kind.to_string())
                }
                Some(Ok(response)) => return response.map_err(|error| WorkerError { subject: step.subject, ..error }),
                Some(Err(_)) => self.classify_exit(step).await,
            };
        self.exits_gracefully = false;
        Err(WorkerError { subject: step.subject, ..kind.into() })
    }

    /// Returns the next line, or `None` if a step exceeds its timeout. It keeps `step` up to date.
    async fn read_response(&mut self, step: &mut WorkerStep, execution_timeout: Option<Duration>) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        let mut step_started_at = Instant::now();
        loop {
            let is_complete = timeout(STEP_POLL_INTERVAL, self.socket.read_until(b'\n', &mut line)).await.is_ok();
            if let Some(current_step) = self.step_file.read_step().filter(|current_step| current_step != step) {
                *step = current_step;
                step_started_at = Instant::now();
            }
            if is_complete {
                return Some(line);
            }
            if step_started_at.elapsed()
                > execution_timeout.map_or(STARTUP_TIMEOUT, |limit| compute_step_timeout(*step, limit))
            {
                return None;
            }
        }
    }

    async fn kill_on_timeout(&mut self, step: WorkerStep, execution_timeout: Option<Duration>) -> ErrorKind {
        timeout(EXIT_TIMEOUT, self.child.kill()).await.ok();
        let (status, message) = match (step.phase, execution_timeout) {
            (Phase::Prepare, _) | (_, None) => {
                return ErrorKind::Infrastructure("the worker did not respond before its timeout".into());
            }
            (Phase::Compile, _) => (Status::CompileError, format!("{COMPILE_TIMEOUT_MESSAGE} of {COMPILE_TIMEOUT:?}")),
            (_, Some(execution_timeout)) => (
                Status::Timeout,
                format!("the execution did not finish within {:?}", compute_execution_timeout(step, execution_timeout)),
            ),
        };
        ErrorKind::Trial(Failure::new(status, message))
    }

    async fn classify_exit(&mut self, step: WorkerStep) -> ErrorKind {
        let exit_status = timeout(EXIT_TIMEOUT, self.child.wait()).await.ok().and_then(Result::ok);
        let tail =
            timeout(HOST_OVERHEAD_ALLOWANCE, &mut self.output_tail).await.ok().and_then(Result::ok).unwrap_or_default();
        let signal = exit_status.and_then(|exit_status| Signal::try_from(exit_status.signal()?).ok());
        let exit_description = match (signal, exit_status) {
            (Some(Signal::SIGSEGV), _) => "was terminated by SIGSEGV (invalid memory access)".into(),
            (Some(signal), _) => format!("was terminated by {signal}"),
            (None, Some(exit_status)) => format!("exited with {exit_status}"),
            (None, None) => "sent a malformed message".into(),
        };
        let message = format!("the worker {exit_description}\n{tail}");
        let is_external_signal =
            matches!(signal, Some(Signal::SIGKILL | Signal::SIGTERM | Signal::SIGINT | Signal::SIGHUP));
        match step.phase {
            _ if is_external_signal => ErrorKind::Infrastructure(message.trim().into()),
            Phase::Prepare => ErrorKind::Infrastructure(message.trim().into()),
            Phase::Compile => {
                ErrorKind::Trial(Failure::new(Status::CompileError, format!("during compilation, {message}")))
            }
            _ => ErrorKind::Trial(Failure::new(Status::Crashed, message)),
        }
    }
}

/// Kills the whole process group, because compilers spawn child processes. It does not wait for them, because a process
/// that is blocked in a driver may never exit.
impl Drop for WorkerProcess {
    fn drop(&mut self) {
        if !self.exits_gracefully {
            killpg(self.process_group, Signal::SIGKILL).ok();
        }
        self.output_tail.abort();
    }
}

fn compute_execution_timeout(step: WorkerStep, execution_timeout: Duration) -> Duration {
    if step.subject == Subject::Reference { REFERENCE_TIMEOUT_FACTOR * execution_timeout } else { execution_timeout }
}

fn compute_step_timeout(step: WorkerStep, execution_timeout: Duration) -> Duration {
    match step.phase {
        Phase::Prepare | Phase::Inspect => BUFFER_OPERATION_TIMEOUT,
        Phase::Compile => COMPILE_TIMEOUT,
        Phase::Command => execution_timeout + STARTUP_TIMEOUT,
        Phase::FirstLaunch => compute_execution_timeout(step, execution_timeout) + FIRST_LAUNCH_GRACE_PERIOD,
        Phase::Execute => compute_execution_timeout(step, execution_timeout) + HOST_OVERHEAD_ALLOWANCE,
    }
}

/// Returns the last `TAIL_BYTES` of `output`. It reads continuously, because a kernel that prints would block on a full
/// pipe.
async fn read_output_tail(mut output: pipe::Receiver) -> String {
    let mut tail = Vec::with_capacity(8 * TAIL_BYTES);
    while output.read_buf(&mut tail).await.is_ok_and(|byte_count| byte_count > 0) {
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }
    String::from_utf8_lossy_owned(tail)
}
