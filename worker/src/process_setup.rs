//! Sets up the worker process: its user and its parent death signal.

use std::{
    env,
    ffi::c_int,
    io,
    sync::atomic::{AtomicI32, Ordering},
};

use benchfleet_worker_protocol::IDS_VARIABLE;
use itertools::Itertools;
use nix::{
    sys::{
        prctl,
        signal::{SigHandler, Signal, killpg, signal},
    },
    unistd::{
        Gid, Uid, getpid, getppid, {self},
    },
};

/// Kills the worker's process group when the agent exits. A worker with a hung kernel never reads the socket again, so
/// it and its children would outlive a killed agent. No driver or compiler handles `SIGPWR`.
#[expect(unsafe_code)]
pub fn set_parent_death_signal() -> io::Result<()> {
    static AGENT_PID: AtomicI32 = AtomicI32::new(0);
    extern "C" fn kill_process_group(_: c_int) {
        // The signal is also delivered when only the thread that spawned the worker has exited.
        if getppid().as_raw() != AGENT_PID.load(Ordering::Relaxed) {
            killpg(getpid(), Signal::SIGKILL).ok();
        }
    }
    AGENT_PID.store(getppid().as_raw(), Ordering::Relaxed);
    // SAFETY: the handler calls only async-signal-safe functions.
    unsafe { signal(Signal::SIGPWR, SigHandler::Handler(kill_process_group)) }?;
    Ok(prctl::set_pdeathsig(Signal::SIGPWR)?)
}

/// Switches to the user and groups in `IDS_VARIABLE`. A worker calls it first. The switch does not precede `exec`,
/// because that user may have no access to the binary or its libraries.
pub fn switch_to_worker_user() -> io::Result<()> {
    let Ok(ids) = env::var(IDS_VARIABLE) else { return Ok(()) };
    let ids: Vec<u32> = ids.split(' ').map(str::parse).try_collect().map_err(io::Error::other)?;
    unistd::setgroups(&ids[1..].iter().copied().map(Gid::from_raw).collect_vec())?;
    unistd::setgid(Gid::from_raw(ids[1]))?;
    unistd::setuid(Uid::from_raw(ids[0]))?;
    prctl::set_no_new_privs()?;
    // After a user switch, root owns the process's files in /proc, and drivers read some of them.
    Ok(prctl::set_dumpable(true)?)
}

/// Makes this process the last to get a core, and the first to be killed when memory runs out.
#[expect(unsafe_code)]
pub fn lower_priority() {
    // SAFETY: the call takes only an integer.
    unsafe { nix::libc::nice(19) };
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
}
