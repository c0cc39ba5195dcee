//! Fetches what a leased job needs, and submits its compilations.

use std::{path::PathBuf, sync::Arc};

use benchfleet_shared::{
    client::retry_transient,
    ids::{ContentHash, DefinitionId, VerificationHash},
    job::{Job, JobOutcome, Trial},
    values::Descriptor,
};
use benchfleet_worker_protocol::{CompileRequest, DeviceInfo, ProblemContext};
use benchfleet_workload::{Workload, kernel::Kernel, plan::LaunchPlan};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::window::{HeldJob, WaitingTrial};
use crate::{discovery::PhysicalDevice, executors::JobAbort, file_cache, node::Node};

pub struct PreparedJob {
    pub context: ProblemContext,
    /// The workload's hashes, which are costly to compute for each measurement.
    pub version: String,
    pub verification_hash: VerificationHash,
    /// The node's copy of the workload's files.
    pub bundle_directory: PathBuf,
    pub device_info: DeviceInfo,
    /// Whether its trials are compiled while the device measures.
    pub is_pipelined: bool,
}

pub struct JobPreparer<'a> {
    node: &'a Node,
    device: &'a PhysicalDevice,
    cached_workload: Option<(DefinitionId, Arc<Workload>)>,
    /// The problem of the previous job, whose reference has been submitted.
    previous_problem: Option<ContentHash>,
}

impl<'a> JobPreparer<'a> {
    pub fn new(node: &'a Node, device: &'a PhysicalDevice) -> Self {
        Self { node, device, cached_workload: None, previous_problem: None }
    }

    pub async fn prepare_job(&mut self, job: Job, cancellation: CancellationToken) -> HeldJob {
        let leased_at = Instant::now();
        let prepared = cancellation.run_until_cancelled(self.fetch_inputs(&job)).await;
        let prepared = prepared.unwrap_or(Err(JobAbort::Outcome(JobOutcome::Released))).map(Arc::new);
        let problem_key = ContentHash::from_identity(&(job.definition, &job.problem));
        let is_new_problem = self.previous_problem.replace(problem_key) != Some(problem_key);
        let submit_plan = |plan_launches: &dyn Fn(&Kernel) -> Option<LaunchPlan>| {
            let Some(PreparedJob { context, device_info, is_pipelined: true, .. }) = prepared.as_deref().ok() else {
                return Vec::new();
            };
            let units = context.workload.as_kernel().and_then(plan_launches).into_iter().flat_map(|plan| plan.units);
            let requests =
                units.map(|unit| CompileRequest { workload_directory: context.workload_directory.clone(), unit });
            requests.filter_map(|request| self.node.compiler_pool.submit_compilation(device_info, request)).collect()
        };
        let Job { problem, target, .. } = &job;
        let reference_compilations = submit_plan(&|kernel| {
            kernel
                .plan_reference(&Descriptor::default(), problem, &target.properties)
                .ok()
                .filter(|_| is_new_problem && kernel.check)
        });
        let submit_trial = |trial: &Trial| WaitingTrial {
            trial: trial.clone(),
            compilations: submit_plan(&|kernel| kernel.plan_launches(&trial.params, problem, &target.properties).ok()),
        };
        let waiting_trials = job.spec.get_trials().iter().map(submit_trial).collect();
        HeldJob {
            job: Arc::new(job),
            prepared,
            cancellation,
            leased_at,
            problem_key,
            waiting_trials,
            reference_compilations,
        }
    }

    async fn fetch_inputs(&mut self, job: &Job) -> Result<PreparedJob, JobAbort> {
        let workload = self.fetch_workload(job.definition).await?;
        let bundle_directory = file_cache::fetch_bundle(&self.node.cache_dir, &self.node.client, &workload)
            .await
            .map_err(|error| JobAbort::from_infrastructure(format!("cannot cache the workload's files: {error}")))?;
        let backend = job.target.properties.backend;
        let device_info = self.device.find_view(backend).cloned();
        let device_info =
            device_info.ok_or_else(|| JobAbort::from_infrastructure(format!("the device has no {backend} backend")))?;
        Ok(PreparedJob {
            is_pipelined: workload.kind.get_properties().can_pipeline && !device_info.cpu,
            version: workload.compute_version(),
            verification_hash: workload.compute_verification_hash(),
            context: ProblemContext {
                workload_directory: bundle_directory.join(&workload.bundle.directory),
                workload,
                problem: job.problem.clone(),
                device_properties: job.target.properties.clone(),
            },
            bundle_directory,
            device_info,
        })
    }

    async fn fetch_workload(&mut self, definition_id: DefinitionId) -> Result<Arc<Workload>, JobAbort> {
        if let Some((_, workload)) = self.cached_workload.as_ref().filter(|(cached_id, _)| *cached_id == definition_id)
        {
            return Ok(workload.clone());
        }
        let workload = retry_transient(|| self.node.client.get_definition(definition_id))
            .await
            .map_err(JobAbort::from_infrastructure)?;
        Ok(self.cached_workload.insert((definition_id, Arc::new(workload))).1.clone())
    }
}
