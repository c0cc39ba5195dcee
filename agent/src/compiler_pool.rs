//! The node's pool of compiler processes, which all its GPUs share. They write to the cache that the devices' workers
//! read.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, Weak,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use benchfleet_shared::{
    ids::ContentHash,
    measurement::{COMPILE_TIMEOUT_MESSAGE, Failure},
};
use benchfleet_worker_protocol::{CompileRequest, CompilerTarget, DeviceInfo, ErrorKind, WorkerError};
use procfs::Current;
use tokio::{
    sync::{Semaphore, watch},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    discovery::count_cores,
    supervisor::{Launcher, WorkerProcess},
};

/// The host memory that is budgeted for one compiler process.
const COMPILER_MEMORY_BYTES: u64 = 256 << 20;

/// The device memory that is budgeted for the context of one OpenCL compiler process. Together they may take a
/// sixteenth of the device's memory.
const CONTEXT_MEMORY_BYTES: u64 = 512 << 20;

/// Compilers leak memory, so a process is replaced after this many compilations.
const MAX_COMPILATIONS_PER_PROCESS: u32 = 256;

const PROCESS_IDLE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct CompileResult {
    /// The compiler's verdict, if it rejected the code. After any other error the device's worker compiles it again.
    pub failure: Option<Failure>,
    /// The time in a compiler process, without the wait for one.
    pub duration: Duration,
    pub finished_at: Instant,
}

/// A submitted compilation. Dropping the last reference cancels it.
pub struct Compilation {
    result: Arc<OnceLock<CompileResult>>,
    _task: AbortOnDropHandle<()>,
}

impl Compilation {
    /// Returns `None` until the compilation has finished.
    pub fn get_result(&self) -> Option<&CompileResult> {
        self.result.get()
    }
}

struct CompilerProcess {
    process: WorkerProcess,
    target: ContentHash,
    compilation_count: u32,
    idle_since: Instant,
}

#[derive(Default)]
struct PoolState {
    idle_processes: Vec<CompilerProcess>,
    compilations: HashMap<ContentHash, Weak<Compilation>>,
    /// The compilations that have succeeded since the pool was last idle.
    cached_keys: HashSet<ContentHash>,
}

pub struct CompilerPool {
    launcher: Launcher,
    slot_count: u32,
    slots: Semaphore,
    /// The slots that the unfinished compilations need, including those that are waiting.
    requested_slots: AtomicU32,
    state: Mutex<PoolState>,
    /// Notified whenever a compilation ends.
    changes: watch::Sender<()>,
}

/// Counts a compilation's slots as requested until it finishes or is cancelled.
struct SlotRequest {
    pool: Arc<CompilerPool>,
    slot_count: u32,
}

impl Drop for SlotRequest {
    fn drop(&mut self) {
        self.pool.requested_slots.fetch_sub(self.slot_count, Ordering::Relaxed);
        self.pool.changes.send_replace(());
    }
}

/// Returns the smallest limit of this process's cgroup and its ancestors.
fn read_cgroup_memory_limit() -> Option<u64> {
    let cgroup =
        procfs::process::Process::myself().ok()?.cgroups().ok()?.into_iter().find(|cgroup| cgroup.hierarchy == 0)?;
    let read_limit = |path: &Path| {
        std::fs::read_to_string(format!("/sys/fs/cgroup{}/memory.max", path.display())).ok()?.trim().parse().ok()
    };
    Path::new(&cgroup.pathname).ancestors().filter_map(read_limit).min()
}

/// Returns one for each core, as far as the memory of the host and of its cgroup allows. Compilers run at the lowest
/// priority, so no core is reserved for the measuring workers.
pub fn count_compiler_slots() -> u32 {
    let host_bytes = procfs::Meminfo::current().ok().and_then(|memory| memory.mem_available);
    let memory_bytes = host_bytes.into_iter().chain(read_cgroup_memory_limit()).min().unwrap_or(u64::MAX);
    (memory_bytes / 4 * 3 / COMPILER_MEMORY_BYTES).clamp(1, count_cores() as u64) as u32
}

impl CompilerPool {
    /// With a `slot_count` of 0, nothing is compiled ahead.
    pub fn new(launcher: Launcher, slot_count: u32, changes: watch::Sender<()>) -> Arc<Self> {
        let slots = Semaphore::new(slot_count as usize);
        Arc::new(Self {
            launcher,
            slot_count,
            slots,
            requested_slots: AtomicU32::new(0),
            state: Mutex::default(),
            changes,
        })
    }

    fn lock_state(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock().expect("the pool's mutex is not poisoned")
    }

    pub fn is_saturated(&self) -> bool {
        self.requested_slots.load(Ordering::Relaxed) >= self.slot_count.max(1)
    }

    /// Starts to compile for `device`, or joins an identical compilation. Returns `None` if there is nothing to wait
    /// for.
    pub fn submit_compilation(
        self: &Arc<Self>,
        device: &DeviceInfo,
        request: CompileRequest,
    ) -> Option<Arc<Compilation>> {
        let target = device.get_compiler_target();
        let key = ContentHash::from_identity(&(&target, &request));
        let mut state = self.lock_state();
        if self.slot_count == 0 || state.cached_keys.contains(&key) {
            return None;
        }
        let existing = state.compilations.get(&key).and_then(Weak::upgrade);
        existing.or_else(|| {
            let slot_request = self.request_slots(device, &target);
            let result = Arc::new(OnceLock::new());
            let task = tokio::spawn(run_compilation(slot_request, key, target, request, result.clone()));
            let compilation = Arc::new(Compilation { result, _task: AbortOnDropHandle::new(task) });
            state.compilations.insert(key, Arc::downgrade(&compilation));
            Some(compilation)
        })
    }

    /// A compiler that opens the device takes several slots, which limits the number of contexts.
    fn request_slots(self: &Arc<Self>, device: &DeviceInfo, target: &CompilerTarget) -> SlotRequest {
        let slot_count = match target {
            CompilerTarget::Toolchain(_) => 1,
            CompilerTarget::Device(_) => {
                self.slot_count.div_ceil((device.memory_bytes / 16 / CONTEXT_MEMORY_BYTES).max(1) as u32)
            }
        };
        self.requested_slots.fetch_add(slot_count, Ordering::Relaxed);
        SlotRequest { pool: self.clone(), slot_count }
    }

    /// Compiles in an idle process if there is one. A crash there counts only if a new process repeats it.
    async fn compile_unit(&self, target: &CompilerTarget, request: &CompileRequest) -> Result<(), WorkerError> {
        let target_hash = ContentHash::from_identity(target);
        if let Some(compiler) = self.take_idle_process(target_hash) {
            match self.compile_in_process(compiler, request).await {
                Err(error) if error.requires_restart && !error.to_string().contains(COMPILE_TIMEOUT_MESSAGE) => {}
                result => return result,
            }
        }
        let process = WorkerProcess::spawn_compiler(&self.launcher, target.clone()).await?;
        let compiler =
            CompilerProcess { process, target: target_hash, compilation_count: 0, idle_since: Instant::now() };
        self.compile_in_process(compiler, request).await
    }

    /// If no idle process has `target`, another is stopped to make room for a new one.
    fn take_idle_process(&self, target: ContentHash) -> Option<CompilerProcess> {
        let idle_processes = &mut self.lock_state().idle_processes;
        let index = idle_processes.iter().rposition(|compiler| compiler.target == target);
        let index = index.or((!idle_processes.is_empty()).then_some(0))?;
        Some(idle_processes.remove(index)).filter(|compiler| compiler.target == target)
    }

    async fn compile_in_process(
        &self,
        mut compiler: CompilerProcess,
        request: &CompileRequest,
    ) -> Result<(), WorkerError> {
        let result = compiler.process.compile_unit(request).await;
        compiler.compilation_count += 1;
        compiler.idle_since = Instant::now();
        if compiler.compilation_count < MAX_COMPILATIONS_PER_PROCESS
            && !result.as_ref().is_err_and(|error| error.requires_restart)
        {
            self.lock_state().idle_processes.push(compiler);
        }
        result
    }

    /// Stops idle processes, which would keep the drivers' libraries in use. Never returns.
    pub async fn stop_idle_processes(&self) {
        loop {
            tokio::time::sleep(PROCESS_IDLE_TIMEOUT / 2).await;
            let mut state = self.lock_state();
            state.idle_processes.retain(|compiler| compiler.idle_since.elapsed() < PROCESS_IDLE_TIMEOUT);
            state.compilations.retain(|_, compilation| compilation.strong_count() > 0);
            if state.idle_processes.is_empty() && state.compilations.is_empty() {
                state.cached_keys = HashSet::new();
            }
        }
    }
}

async fn run_compilation(
    slot_request: SlotRequest,
    key: ContentHash,
    target: CompilerTarget,
    request: CompileRequest,
    result: Arc<OnceLock<CompileResult>>,
) {
    let pool = &slot_request.pool;
    let _slots = pool.slots.acquire_many(slot_request.slot_count).await.expect("the semaphore is never closed");
    let started_at = Instant::now();
    let failure = match pool.compile_unit(&target, &request).await.map_err(|error| error.kind) {
        Ok(()) => {
            pool.lock_state().cached_keys.insert(key);
            None
        }
        // At the pool's low priority, a timeout may come from the host's load.
        Err(ErrorKind::Trial(failure)) if !failure.message.starts_with(COMPILE_TIMEOUT_MESSAGE) => Some(failure),
        Err(error) => {
            tracing::debug!(%error, "a compiler process failed");
            None
        }
    };
    result.get_or_init(|| CompileResult { failure, duration: started_at.elapsed(), finished_at: Instant::now() });
}
