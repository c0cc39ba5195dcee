//! Lists devices, and sets their holds: on request, or automatically after repeated failures.

use benchfleet_shared::{
    device::DeviceName,
    fleet::{DeviceHold, DeviceSelection, DeviceSummary},
    ids::{JobId, SearchId},
    suggest::suggest_name,
};
use itertools::Itertools;

use crate::{
    error::{Error, Result},
    policy::devices::requires_quarantine,
    store::{Db, database::ConnectionPool, devices, failure_findings, trials},
};

const MAX_REASON_BYTES: usize = 1000;

pub struct DeviceService {
    pub(super) pool: ConnectionPool,
}

impl DeviceService {
    pub async fn list_devices(&self) -> Result<Vec<DeviceSummary>> {
        devices::list_devices(&self.pool.get_connection().await?, None).await
    }

    /// Sets or clears a hold, and returns the node's devices. A job that is already leased runs to completion.
    pub async fn set_hold(&self, selection: &DeviceSelection, hold: Option<DeviceHold>) -> Result<Vec<DeviceSummary>> {
        if let Some(reason) = &selection.reason
            && reason.len() > MAX_REASON_BYTES
        {
            return Err(Error::Invalid(format!(
                "reason: the text has {} bytes; the limit is {MAX_REASON_BYTES}",
                reason.len()
            )));
        }
        let db = self.pool.get_connection().await?;
        let node = &selection.node;
        let has_changed = devices::set_device_hold(&db, selection, hold).await?;
        if hold.is_none() {
            failure_findings::resolve_device_findings(&db, selection).await?;
        }
        let node_devices = devices::list_devices(&db, Some(node)).await?;
        match &selection.id {
            _ if has_changed => Ok(node_devices),
            Some(id) if !node_devices.is_empty() => Err(Error::NotFound(format!(
                "node `{node}` has no device `{id}`; {}",
                suggest_name(id, node_devices.iter().map(|device| &device.id))
            ))),
            _ => {
                let nodes = devices::list_devices(&db, None).await?.into_iter().map(|device| device.node).dedup();
                Err(Error::NotFound(format!("there is no node `{node}`; {}", suggest_name(node, nodes))))
            }
        }
    }
}

/// Records a job that the device lost without a measurement, and quarantines the device if the policy requires it. One
/// workload that fails on every device must not quarantine the fleet, so the failures must be specific to this device.
pub async fn record_device_failure(
    db: &impl Db,
    device: &DeviceName,
    job: JobId,
    search: SearchId,
    cause: &str,
    is_unusable: bool,
) -> Result<()> {
    let Some(lost_jobs) = devices::record_lost_job(db, device.to_id(), job).await? else {
        return Ok(());
    };
    if requires_quarantine(lost_jobs, is_unusable) {
        let reason = format!("the device lost {} consecutive jobs; last error: {cause:.900}", lost_jobs.job_count);
        tracing::warn!(node = device.node, device = device.id, reason, "quarantined a device");
        let selection =
            DeviceSelection { node: device.node.clone(), id: Some(device.id.clone()), reason: Some(reason) };
        devices::set_device_hold(db, &selection, Some(DeviceHold::Quarantined)).await?;
        trials::reset_attempts(db, search).await?;
    }
    Ok(())
}
