//! Compiles a job's descriptors for a CPU device on all cores, before any is measured. Errors are ignored here: the
//! measuring worker reproduces and reports them.

use std::{collections::HashSet, sync::Mutex};

use benchfleet_shared::{
    ids::{ContentHash, DefinitionId},
    job::{Job, Trial},
    values::Descriptor,
};
use benchfleet_worker_protocol::{DeviceInfo, ProblemContext};
use benchfleet_workload::{kernel::Kernel, plan::LaunchPlan};
use futures_util::future::join_all;
use itertools::Itertools;

use crate::{
    discovery::count_cores,
    supervisor::{Launcher, Supervisor},
};
const MAX_WARMUP_WORKERS: usize = 16;
/// The number of copies of each buffer in a worker: the device buffer, its initial data, and a copy for comparison.
const BUFFER_COPY_COUNT: u64 = 3;

pub struct JitWarmup {
    launcher: Launcher,
    /// The hashes of the compilations that were submitted since the workers were last stopped.
    submitted_hashes: HashSet<ContentHash>,
    workers: Vec<Supervisor>,
}

impl JitWarmup {
    pub fn new(launcher: Launcher) -> Self {
        Self { launcher, submitted_hashes: HashSet::new(), workers: Vec::new() }
    }

    pub fn stop_workers(&mut self) {
        *self = Self::new(self.launcher.clone());
    }

    pub async fn compile_job(&mut self, device: &DeviceInfo, job: &Job, kernel: &Kernel, context: &ProblemContext) {
        let build_plan = |trial: &Trial| {
            let plan = kernel.plan_launches(&trial.params, &context.problem, &context.device_properties).ok()?;
            Some((trial.params.clone(), plan))
        };
        let plans =
            self.claim_unsubmitted_plans(context, job.spec.get_trials().iter().filter_map(build_plan).collect());
        if !plans.is_empty() {
            self.launch_plans(device, job.definition, kernel, context, plans).await;
        }
    }

    /// Returns the plans that were not yet submitted, and marks them as submitted. The key includes the block sizes,
    /// because PoCL does most of its compilation at a kernel's first launch with each block size.
    fn claim_unsubmitted_plans(
        &mut self,
        context: &ProblemContext,
        mut plans: Vec<(Descriptor, LaunchPlan)>,
    ) -> Vec<(Descriptor, LaunchPlan)> {
        plans.retain(|(_, plan)| {
            let blocks = plan.calls.iter().map(|call| call.block).collect_vec();
            self.submitted_hashes.insert(ContentHash::from_identity(&(
                context.workload_directory.as_os_str(),
                &plan.units,
                blocks,
            )))
        });
        plans
    }

    async fn launch_plans(
        &mut self,
        device: &DeviceInfo,
        definition: DefinitionId,
        kernel: &Kernel,
        context: &ProblemContext,
        plans: Vec<(Descriptor, LaunchPlan)>,
    ) {
        let sum_buffer_bytes = |plan: &LaunchPlan| {
            plan.buffers
                .iter()
                .map(|buffer| (buffer.len * kernel.args[&buffer.name].element.get_byte_size()) as u64)
                .sum()
        };
        let max_buffer_bytes: u64 = plans.iter().map(|(_, plan)| sum_buffer_bytes(plan)).max().unwrap_or(0);
        let memory_worker_limit =
            (device.memory_bytes / 2 / (BUFFER_COPY_COUNT * max_buffer_bytes + (256 << 20))) as usize;
        let worker_count = count_cores().min(MAX_WARMUP_WORKERS).min(memory_worker_limit.saturating_sub(1));
        self.workers.resize_with(worker_count, || Supervisor::new(self.launcher.clone()));
        if worker_count.min(plans.len()) < 2 {
            return;
        }
        let pending_plans = Mutex::new(plans.into_iter());
        let pop_plan = || pending_plans.lock().expect("the `pending_plans` mutex is not poisoned").next();
        let warmup_tasks = self.workers.iter_mut().map(async |worker| {
            worker.assign_problem(device.get_address(), definition, context.clone());
            while let Some((params, _)) = pop_plan() {
                worker.warm_jit_cache(&params).await;
            }
        });
        join_all(warmup_tasks.collect_vec()).await;
    }
}
