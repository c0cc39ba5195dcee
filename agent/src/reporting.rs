//! Converts a trial's outcome into a measurement, and spools it.

use std::{collections::HashMap, time::Duration};

use benchfleet_shared::{
    device::DeviceName,
    ids::{DescriptorId, MeasurementId, VerificationHash},
    job::{Job, Trial},
    measurement::{Failure, LaunchGeometry, Measurement, MeasurementOrigin, Nanos, Status, VerificationLevel},
};
use benchfleet_tuning::trial::{Samples, TrialOutcome};
use benchfleet_worker_protocol::TimingResult;
use benchfleet_workload::Workload;
use jiff::Timestamp;
use uuid::Uuid;

use crate::node::Node;

/// What the compiler pool has found about a descriptor.
pub struct CompileReport {
    pub time: Nanos,
    pub failure: Option<Failure>,
}

pub struct Reporter<'a> {
    pub job: &'a Job,
    pub workload: &'a Workload,
    pub version: &'a str,
    pub verification_hash: VerificationHash,
    pub compile_reports: &'a HashMap<DescriptorId, CompileReport>,
    pub device: &'a DeviceName,
    pub node: &'a Node,
    /// The job's stack, unless a command's program on this node differs from the one that it names.
    pub stack: &'a str,
}

impl Reporter<'_> {
    /// Spools `measurement`. If one of the job's devices is allocated to another pod, the measurement may have been
    /// disturbed, so it is discarded and the job is cancelled.
    pub async fn spool_measurement(&self, measurement: Measurement) {
        let devices = [&[self.device.to_id()], &self.job.additional_devices[..]].concat();
        if self.node.is_any_allocated(&devices, Duration::ZERO).await {
            self.node.cancel_job(self.job.id);
            return std::future::pending().await;
        }
        self.node.spool.add_measurement(measurement);
    }

    /// Builds the measurement of `trial`. `check` applies unless the trial failed before its outputs were compared.
    pub fn build_measurement(
        &self,
        trial: &Trial,
        check: VerificationLevel,
        outcome: TrialOutcome<impl Into<TimingResult>>,
    ) -> Measurement {
        let Job { id: job, run, search, ref problem, ref target, .. } = *self.job;
        let stopped_early = matches!(outcome, TrialOutcome::StoppedEarly(_));
        let (timing, failure) = match outcome {
            TrialOutcome::Timed(samples) | TrialOutcome::StoppedEarly(samples) => (Some(samples.into()), None),
            TrialOutcome::Failed(failure) => (None, Some(failure)),
        };
        let check =
            if failure.as_ref().is_none_or(|failure| failure.compared) { check } else { VerificationLevel::Unchecked };
        let time = timing.as_ref().map(TimingResult::compute_median_time);
        Measurement {
            id: MeasurementId(Uuid::now_v7()),
            workload: self.workload.name.clone(),
            track: self.job.track.clone(),
            version: self.version.into(),
            stack: self.stack.into(),
            params: trial.params.clone(),
            problem: problem.clone(),
            device: self.device.clone(),
            measured_at: Some(Timestamp::now()),
            labels: self.job.labels.clone(),
            variant: None,
            status: failure.as_ref().map_or(Status::Ok, |failure| failure.status),
            message: failure.map(|failure| failure.message),
            conditions: timing.as_ref().and_then(|timing| timing.conditions),
            samples: timing.map_or_default(|timing| timing.samples),
            launches: self.list_timed_launches(trial),
            metrics: time
                .map_or_default(|time| self.workload.compute_metrics(&trial.params, problem, &target.properties, time)),
            origin: Some(MeasurementOrigin {
                run,
                search,
                job,
                purpose: trial.purpose,
                check,
                verification_hash: self.verification_hash,
                stopped_early,
                compile_ns: self.compile_reports.get(&trial.params.to_id()).map(|report| report.time),
            }),
        }
    }

    fn list_timed_launches(&self, trial: &Trial) -> Vec<LaunchGeometry> {
        let Job { problem, target, .. } = self.job;
        let plan = self
            .workload
            .as_kernel()
            .and_then(|kernel| kernel.plan_launches(&trial.params, problem, &target.properties).ok());
        plan.iter().flat_map(|plan| &plan.calls).filter(|call| call.timed).map(|call| call.to_geometry()).collect()
    }
}
