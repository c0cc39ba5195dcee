//! Confirms a failure that contradicts a success, and charges it to the device if a second device disagrees.

use std::{sync::Arc, time::Duration};

use benchfleet_shared::{
    api::RunState,
    finding::FindingKind,
    ids::{DeviceId, JobId, SearchId},
    measurement::Labels,
};
use benchfleet_tuning::eligibility::confirmation::{
    FailureCause, REQUIRED_DISAGREEMENTS, find_failure_cause, needs_confirmation, select_peer,
};
use benchfleet_workload::Workload;
use itertools::Itertools;

use super::{definitions::DefinitionService, results::ResultLoader};
use crate::{
    error::Result,
    store::{
        Db,
        confirmations::{
            ConfirmedFailure, {self},
        },
        database::ConnectionPool,
        devices, failure_findings,
        results::ResultFilter,
        searches::{
            ConfirmationSubject, DeviceRequirements, NewSearch, Search, {self},
        },
    },
};

/// A faulty device's failures in this period before its quarantine are charged to it, and are tried again.
const FAULT_PERIOD: Duration = Duration::from_hours(24);
/// Failures that do not recur quarantine a device once they affect this many workloads. One can have a rare race.
const MAX_WORKLOADS_WITH_INTERMITTENT_FAULT: i64 = 2;

pub struct ConfirmationService {
    pub(super) pool: ConnectionPool,
    pub(super) definitions: Arc<DefinitionService>,
}

impl ConfirmationService {
    /// Queues confirmations for the failures of `job` that need them, and makes its search wait for them. The caller
    /// holds the search's lock. Returns whether any was queued.
    pub async fn request_confirmations(
        &self,
        db: &impl Db,
        search: SearchId,
        job: JobId,
        device: DeviceId,
    ) -> Result<bool> {
        let mut failures = confirmations::list_job_failures(db, search, job).await?;
        if failures.iter().any(|failure| failure.is_device_faulty) {
            devices::lock_devices(db, &[device]).await?;
            return confirmations::charge_failures_to_device(db, device, FAULT_PERIOD).await.map(|()| false);
        }
        failures.retain(|failure| !failure.was_confirmed);
        if failures.is_empty() {
            return Ok(false);
        }
        let search = searches::get_search(db, search).await?.expect("the job's search exists");
        let workload = self.definitions.load_definition(db, search.definition).await?;
        let descriptors = failures.iter().map(|failure| failure.params.to_id()).collect_vec();
        let filter = ResultFilter {
            cells: &search.get_reusable_cells(&workload.name),
            descriptors: Some(&descriptors),
            ..ResultFilter::default()
        };
        let results = ResultLoader::new(&self.definitions, &workload).load_results(db, filter).await?;
        let histories = results.iter().into_group_map_by(|result| result.descriptor);
        let contradictions = failures.iter().filter_map(|failure| {
            let history = histories.get(&failure.params.to_id())?;
            let result = history.iter().find(|result| result.measurement == failure.measurement)?;
            let comparable =
                history.iter().filter(|other| (&other.version, &other.stack) == (&result.version, &result.stack));
            let is_incumbent = search.incumbent.as_ref() == Some(&failure.params);
            needs_confirmation(&result.evidence, &comparable.map(|other| other.evidence).collect_vec(), is_incumbent)
                .then_some((failure, result.evidence, history))
        });
        let contradictions = contradictions.collect_vec();
        let peers = if contradictions.is_empty() { Vec::new() } else { confirmations::list_peers(db, &search).await? };
        let mut checks = Vec::new();
        for (failure, evidence, history) in contradictions {
            let all_evidence = history.iter().map(|result| result.evidence).collect_vec();
            let Some(peer) = select_peer(&peers, &evidence, &all_evidence) else { continue };
            checks.extend([peer, device].map(|device| NewSearch {
                cell: search.cell,
                device_class: search.device_class.clone(),
                definition: search.definition,
                version: search.version.clone(),
                target: search.target.clone(),
                requirements: DeviceRequirements::from_workload(&workload, Labels::new()),
                eligible_devices: [device].into(),
                pinned_device: Some(device),
                checked_descriptor: Some(failure.params.clone()),
                confirmation: Some(ConfirmationSubject { parent: search.id, failure: failure.measurement }),
                budget: 1,
                time_budget: None,
            }));
        }
        if !checks.is_empty() {
            searches::insert_searches(db, search.run, &checks).await?;
            confirmations::set_awaits_confirmation(db, search.id, true).await?;
        }
        Ok(!checks.is_empty())
    }

    /// Ends the confirmations whose device is unavailable, and makes the searches due that have no others to wait for.
    pub async fn release_searches(&self) -> Result<()> {
        let mut db = self.pool.get_connection().await?;
        let unservable = confirmations::list_unservable_confirmations(&db).await?;
        if !unservable.is_empty() {
            let tx = db.transaction().await?;
            searches::end_searches(&tx, &unservable, RunState::Failed, Some("the device is unavailable")).await?;
            tx.commit().await?;
        }
        confirmations::release_confirmed_searches(&db).await
    }

    /// Applies the results of the search's confirmations, or queues more if a device's fault is still in doubt.
    pub async fn settle_confirmations(&self, db: &impl Db, search: &Search, workload: &Workload) -> Result<Settlement> {
        if confirmations::has_running_confirmation(db, search.id).await? {
            return Ok(Settlement::Pending);
        }
        // Each other search that fails on the same device overrules its failures too.
        let suspects = confirmations::list_confirmed_failures(db, search.id).await?;
        devices::lock_devices(db, &suspects.iter().map(|failure| failure.device.to_id()).collect_vec()).await?;
        let failures = confirmations::list_confirmed_failures(db, search.id).await?;
        let mut quarantines = Vec::new();
        let mut is_pending = false;
        for device_failures in failures.chunk_by(|left, right| left.device == right.device) {
            match settle_device_failures(db, search, workload, device_failures).await? {
                Settlement::Pending => is_pending = true,
                Settlement::Complete { quarantines: device_quarantines } => quarantines.extend(device_quarantines),
            }
        }
        if is_pending {
            return Ok(Settlement::Pending);
        }
        confirmations::set_awaits_confirmation(db, search.id, false).await?;
        Ok(Settlement::Complete { quarantines })
    }
}

pub enum Settlement {
    /// Confirmations are still to run.
    Pending,
    /// It has a description of each quarantine that the confirmations have caused.
    Complete { quarantines: Vec<String> },
}

/// Settles one device's `failures` in turn, until one needs more confirmations or quarantines the device.
async fn settle_device_failures(
    db: &impl Db,
    search: &Search,
    workload: &Workload,
    failures: &[ConfirmedFailure],
) -> Result<Settlement> {
    let device_count = workload.kind.get_properties().device_count;
    for failure in failures {
        match find_failure_cause(failure.status, &failure.message, device_count, &failure.results) {
            FailureCause::Descriptor => {}
            FailureCause::Transient => confirmations::overrule_failure(db, failure.measurement).await?,
            FailureCause::SuspectedDeviceFault => {
                confirmations::repeat_confirmations(db, search.id, failure.measurement, REQUIRED_DISAGREEMENTS - 1)
                    .await?;
                return Ok(Settlement::Pending);
            }
            cause @ (FailureCause::IntermittentDeviceFault | FailureCause::DeviceFault) => {
                confirmations::overrule_failure(db, failure.measurement).await?;
                failure_findings::insert_failure_finding(db, FindingKind::FaultyDevice, failure.measurement).await?;
                let workload_count = failure_findings::count_workloads_with_fault(db, failure.device.to_id()).await?;
                let is_recurrent = device_count == 1 && workload_count >= MAX_WORKLOADS_WITH_INTERMITTENT_FAULT;
                if cause == FailureCause::DeviceFault || is_recurrent {
                    let quarantine = quarantine_faulty_device(db, &workload.name, failure).await?;
                    return Ok(Settlement::Complete { quarantines: vec![quarantine] });
                }
            }
        }
    }
    Ok(Settlement::Complete { quarantines: Vec::new() })
}

/// Quarantines the device of `failure`, and returns a description of that.
async fn quarantine_faulty_device(db: &impl Db, workload: &str, failure: &ConfirmedFailure) -> Result<String> {
    let ConfirmedFailure { device, params, status, message, .. } = failure;
    let reason =
        format!("`{workload}` with {params} passes on another device, but fails here with {status}: {message}");
    let reason = format!("{reason:.900}");
    tracing::warn!(node = device.node, device = device.id, reason, "quarantined a faulty device");
    devices::mark_device_faulty(db, device.to_id(), &reason).await?;
    confirmations::charge_failures_to_device(db, device.to_id(), FAULT_PERIOD).await?;
    Ok(format!("{} {} was quarantined: {reason}", device.node, device.id))
}
