//! Runs one program until it exits or times out, measures it, and kills all of its descendants.

use std::{
    collections::{BTreeMap, HashMap},
    io::{
        Read, {self},
    },
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus, Stdio},
    sync::mpsc::{
        RecvTimeoutError, {self},
    },
    thread,
    time::{Duration, Instant},
};

use benchfleet_shared::measurement::Status;
use benchfleet_worker_protocol::WorkerError;
use nix::{
    errno::Errno,
    libc,
    sys::{
        prctl,
        signal::{SigHandler, Signal, kill, signal},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, geteuid},
};
use procfs::process::{Process, all_processes};

use super::build_command_failure;
use crate::channel::AgentChannel;

const OUTPUT_TAIL_BYTES: usize = 4000;
/// The initial interval between memory polls. It doubles after each poll, up to `MAX_POLL_INTERVAL`.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The time to wait for killed processes to exit. A process that is blocked in a driver may never exit.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ProcessOutput {
    pub wall_time: Duration,
    pub metrics: BTreeMap<String, f64>,
    pub output_tail: String,
}

/// Makes this process a subreaper, so that a daemonised process remains its descendant. Also clears the parent death
/// signal: the worker detects the agent's exit through the channel instead.
#[expect(unsafe_code)]
pub fn become_subreaper() -> io::Result<()> {
    // A program shares the worker's process group, so that the agent can kill it if the worker exits. Scripts may
    // signal their process group, and the worker must survive that.
    extern "C" fn ignore_signal(_: libc::c_int) {}
    for signal_number in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
        // SAFETY: the handler does nothing. Unlike `SIG_IGN`, a handler is not inherited across `exec`.
        unsafe { signal(signal_number, SigHandler::Handler(ignore_signal)) }?;
    }
    prctl::set_pdeathsig(None)?;
    Ok(prctl::set_child_subreaper(true)?)
}

fn read_peak_virtual_kib(pid: i32) -> Option<i64> {
    Process::new(pid).ok()?.status().ok()?.vmpeak.map(u64::cast_signed)
}

/// Caches for each PID whether it is a descendant of this process, so that polling is cheap on a busy node.
#[derive(Default)]
struct ProcessTree(HashMap<i32, bool>);

impl ProcessTree {
    fn is_descendant(&mut self, pid: i32) -> bool {
        if let Some(is_descendant) = self.0.get(&pid) {
            return *is_descendant;
        }
        let worker_pid = std::process::id().cast_signed();
        let parent_pid = Process::new(pid)
            .and_then(|process| process.stat())
            .ok()
            .map(|stat| stat.ppid)
            .filter(|parent_pid| *parent_pid > 0);
        let is_descendant =
            parent_pid.is_some_and(|parent_pid| parent_pid == worker_pid || self.is_descendant(parent_pid));
        *self.0.entry(pid).or_insert(is_descendant)
    }

    fn list_descendants(&mut self) -> Vec<i32> {
        let processes = all_processes().into_iter().flatten().flatten();
        let mut pids: Vec<i32> = processes.map(|process| process.pid).collect();
        pids.sort_unstable();
        // Remove the entries of exited processes, because PIDs are reused.
        self.0.retain(|pid, _| pids.binary_search(pid).is_ok());
        pids.into_iter().filter(|pid| self.is_descendant(*pid)).collect()
    }
}

fn kill_descendants() {
    for pid in ProcessTree::default().list_descendants() {
        kill(Pid::from_raw(pid), Signal::SIGKILL).ok();
    }
}

/// Kills and reaps all descendants. Returns false if a process is still running after `KILL_TIMEOUT`.
fn kill_and_reap_descendants() -> bool {
    let start_time = Instant::now();
    while start_time.elapsed() < KILL_TIMEOUT {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Err(Errno::ECHILD) => return true,
            Ok(WaitStatus::StillAlive) => {
                kill_descendants();
                thread::sleep(MIN_POLL_INTERVAL);
            }
            _ => {}
        }
    }
    false
}

/// Waits for `pid` to exit. The resource usage includes the descendants that the process has waited for.
#[expect(unsafe_code)]
fn wait_for_exit(pid: u32) -> io::Result<(ExitStatus, libc::rusage)> {
    // SAFETY: all-zero bytes are a valid `rusage`, and both pointers refer to locals.
    unsafe {
        let mut status = 0;
        let mut usage = std::mem::zeroed();
        Errno::result(libc::wait4(pid.cast_signed(), &mut status, 0, &mut usage))?;
        Ok((ExitStatus::from_raw(status), usage))
    }
}

fn read_output_tail(mut output: impl Read) -> String {
    let mut output_tail = Vec::new();
    let mut chunk = vec![0; 1 << 16];
    while let Ok(byte_count @ 1..) = output.read(&mut chunk) {
        output_tail.extend(&chunk[..byte_count]);
        output_tail.drain(..output_tail.len().saturating_sub(OUTPUT_TAIL_BYTES));
    }
    String::from_utf8_lossy(&output_tail).replace('\0', "").trim().into()
}

fn build_metrics(wall_time: Duration, usage: &libc::rusage, peak_virtual_kib: i64) -> BTreeMap<String, f64> {
    let to_seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let wall_time = wall_time.as_secs_f64();
    let cpu_time = to_seconds(usage.ru_utime) + to_seconds(usage.ru_stime);
    let entries = [
        ("wall_time", wall_time),
        ("cpu_time", cpu_time),
        ("cpu_utilisation", 100.0 * cpu_time / wall_time),
        ("peak_resident_memory", 1024.0 * usage.ru_maxrss as f64),
        // A program may exit before the first poll.
        ("peak_virtual_memory", 1024.0 * peak_virtual_kib.max(usage.ru_maxrss) as f64),
        ("major_faults", usage.ru_majflt as f64),
        ("minor_faults", usage.ru_minflt as f64),
        ("voluntary_switches", usage.ru_nvcsw as f64),
        ("involuntary_switches", usage.ru_nivcsw as f64),
    ];
    entries.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

pub fn run_process(
    mut command: Command,
    timeout: Duration,
    channel: &AgentChannel,
) -> Result<ProcessOutput, WorkerError> {
    let (output_reader, output_writer) = io::pipe().map_err(WorkerError::from_infrastructure)?;
    command
        .stdin(Stdio::null())
        .stdout(output_writer.try_clone().map_err(WorkerError::from_infrastructure)?)
        .stderr(output_writer);
    let tail_thread = thread::spawn(|| read_output_tail(output_reader));
    let mut process_tree = ProcessTree::default();
    let (exit_sender, exit_receiver) = mpsc::channel();
    process_tree.list_descendants();
    let program = command.get_program().display().to_string();
    let working_directory = command.get_current_dir().expect("`command` has a working directory").display().to_string();
    let working_directory = working_directory.trim_end_matches(['/', '.']).to_owned();
    let start_time = Instant::now();
    let spawned = command.spawn().map(|child| child.id());
    // `command` holds the write end of the pipe open.
    drop(command);
    let pid = spawned.map_err(|error| {
        // An inaccessible directory in `PATH` turns "not found" into "permission denied".
        let hint = format!("check that it is installed and that user {} can execute it", geteuid());
        WorkerError::from_failure(Status::LaunchError, format!("cannot start `{program}`: {error}; {hint}"))
    })?;
    thread::spawn(move || exit_sender.send((wait_for_exit(pid), start_time.elapsed())).is_ok());

    let mut poll_interval = MIN_POLL_INTERVAL;
    let mut peak_virtual_kib = 0;
    let exit = loop {
        match exit_receiver.recv_timeout(poll_interval) {
            Err(RecvTimeoutError::Timeout) if start_time.elapsed() < timeout && !channel.is_closed() => {}
            exit => break exit.ok(),
        }
        let peaks = process_tree.list_descendants().into_iter().filter_map(read_peak_virtual_kib);
        peak_virtual_kib = peaks.fold(peak_virtual_kib, i64::max);
        poll_interval = MAX_POLL_INTERVAL.min(2 * poll_interval);
    };
    if !kill_and_reap_descendants() {
        return Err(WorkerError::from_infrastructure(format!(
            "a process of `{program}` is still running {KILL_TIMEOUT:?} after SIGKILL"
        )));
    }
    // Remove the directory's random name, which would prevent identical failures from being grouped.
    let output_tail = tail_thread.join().unwrap_or_default().replace(&working_directory, ".");
    let Some((exit, wall_time)) = exit.filter(|(_, wall_time)| *wall_time <= timeout) else {
        return Err(build_command_failure(
            Status::Timeout,
            format!("`{program}` did not finish within {timeout:?}"),
            &output_tail,
        ));
    };
    let (status, usage) = exit.map_err(WorkerError::from_infrastructure)?;
    if !status.success() {
        return Err(build_command_failure(Status::Crashed, format!("`{program}` ended with {status}"), &output_tail));
    }
    Ok(ProcessOutput { wall_time, metrics: build_metrics(wall_time, &usage, peak_virtual_kib), output_tail })
}
