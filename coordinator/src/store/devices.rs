//! Stores devices, and the holds that exclude them from scheduling.

use std::collections::BTreeMap;

use benchfleet_shared::{
    device::{Backend, DeviceTarget},
    fleet::{DeviceHold, DeviceSelection, DeviceSummary},
    ids::{AgentId, DeviceId, JobId},
};
use benchfleet_tuning::selection::serving::DeviceGroup;
use postgres_types::Json;

use super::{
    connection::{Db, Row},
    searches::DeviceRequirements,
    statement::sql,
};
use crate::{
    error::Result,
    policy::devices::{DeviceAvailability, LostJobs},
};

/// Returns the registered devices, grouped by class and stacks. A device counts as online only if it meets
/// `requirements` and belongs to `private_agent` or, if that is `None`, belongs to the fleet and is not held.
pub async fn list_device_groups(
    db: &impl Db,
    private_agent: Option<AgentId>,
    requirements: &DeviceRequirements,
) -> Result<Vec<DeviceGroup>> {
    let sql = sql!(
        "SELECT class, backends, count(*) AS known,
             array_remove(array_agg(CASE WHEN $1::uuid IS NOT NULL OR hold IS NULL THEN online.id END), NULL)
                 AS online
         FROM devices
         LEFT JOIN (
             SELECT DISTINCT d.id
             FROM agents a, unnest(device_ids) device
             JOIN devices d ON d.id = device
             WHERE online_until > now()
                 AND coalesce(a.id = $1, NOT private)
                 AND NOT is_faulty
                 AND meets(a, d, $2)
                 AND d.id <> ALL(taken)
         ) online USING (id)
         WHERE backends <> '{}'
         GROUP BY class, backends
         ORDER BY class, backends"
    );
    let read_group = |row: &Row| DeviceGroup {
        class: row.get("class"),
        backends: row.get_json("backends"),
        online_devices: row.get("online"),
        known_count: row.get("known"),
    };
    Ok(db.query_rows(sql, &[&private_agent, &Json(requirements)]).await?.iter().map(read_group).collect())
}

/// Returns the devices of `node`, or all devices if `node` is `None`.
pub async fn list_devices(db: &impl Db, node: Option<&str>) -> Result<Vec<DeviceSummary>> {
    let sql = sql!(
        "SELECT node, local_id, class, backends, coalesce(online, false) AS online, seen_at, spool_bytes, hold,
             hold_reason, labels, paused, coalesce(is_allocated, false) AS is_allocated
         FROM devices
         LEFT JOIN (
             SELECT DISTINCT ON (device) device AS id, online_until > now() AS online, seen_at, spool_bytes, labels,
                 paused, device = ANY(taken) AS is_allocated
             FROM agents, unnest(device_ids) device
             ORDER BY device, online_until > now() DESC, seen_at DESC
         ) seen USING (id)
         WHERE coalesce(node = $1, true)
         ORDER BY node, local_id"
    );
    let read_device = |row: &Row| {
        let backends: BTreeMap<Backend, DeviceTarget> = row.get_json("backends");
        let availability = DeviceAvailability {
            hold: row.get("hold"),
            hold_reason: row.get("hold_reason"),
            is_online: row.get("online"),
            is_allocated: row.get("is_allocated"),
            pause_reason: row.get("paused"),
        };
        DeviceSummary {
            node: row.get("node"),
            id: row.get("local_id"),
            class: row.get("class"),
            stacks: backends.into_iter().map(|(backend, target)| (backend, target.stack)).collect(),
            online: availability.is_online,
            seen_at: row.get("seen_at"),
            hold: availability.hold,
            reason: availability.describe_pause(),
            spool_bytes: row.get("spool_bytes"),
            labels: row.get_optional_json("labels").unwrap_or_default(),
        }
    };
    Ok(db.query_rows(sql, &[&node]).await?.iter().map(read_device).collect())
}

/// Sets or clears the hold on `devices`. Returns `false` if no device matches.
pub async fn set_device_hold(db: &impl Db, devices: &DeviceSelection, hold: Option<DeviceHold>) -> Result<bool> {
    let sql = sql!(
        "UPDATE devices
         SET hold = $3, hold_reason = CASE WHEN $3::hold IS NOT NULL THEN $4 END, held_at = now(), troubles = '{}',
             is_faulty = is_faulty AND $3::hold IS NOT NULL
         WHERE node = $1 AND coalesce(local_id = $2, true)"
    );
    db.execute_statement(sql, &[&devices.node, &devices.id, &hold, &devices.reason]).await
}

/// Locks the rows of `devices`, in one order so that two transactions cannot deadlock.
pub async fn lock_devices(db: &impl Db, devices: &[DeviceId]) -> Result<()> {
    let sql = sql!("SELECT FROM devices WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE");
    db.query_rows(sql, &[&devices]).await.map(drop)
}

/// Quarantines `device`, also for local runs, until it is resumed.
pub async fn mark_device_faulty(db: &impl Db, device: DeviceId, reason: &str) -> Result<()> {
    let sql = sql!(
        "UPDATE devices SET is_faulty = true, hold = 'quarantined', hold_reason = $2, held_at = now() WHERE id = $1"
    );
    db.execute_statement(sql, &[&device, &reason]).await.map(drop)
}

pub async fn reset_lost_jobs(db: &impl Db, device: DeviceId) -> Result<()> {
    db.execute_statement(sql!("UPDATE devices SET troubles = '{}' WHERE id = $1 AND troubles <> '{}'"), &[&device])
        .await
        .map(drop)
}

/// Records that `device` lost `job`, and returns its consecutive lost jobs. Returns `None` if the device is already
/// held, or if the job belongs to a local run's private agent.
pub async fn record_lost_job(db: &impl Db, device: DeviceId, job: JobId) -> Result<Option<LostJobs>> {
    let sql = sql!(
        "UPDATE devices d
         SET troubles = troubles || definition_id
         FROM jobs last
         JOIN searches s ON s.id = search_id
         JOIN runs r ON r.id = s.run_id
         WHERE d.id = $1 AND last.id = $2 AND hold IS NULL AND r.agent_id IS NULL
         RETURNING cardinality(troubles) AS job_count,
             (SELECT count(DISTINCT lost) FROM unnest(troubles) lost) AS workload_count,
             EXISTS (
                 SELECT FROM jobs j
                 JOIN devices peer ON peer.id = j.device_id
                 WHERE (j.search_id, j.kind) = (s.id, last.kind)
                     AND j.state = 'done'
                     AND peer.id <> $1
                     AND peer.hold IS NULL
             ) AS has_peer_succeeded"
    );
    let read_lost_jobs = |row: Row| LostJobs {
        job_count: row.get("job_count"),
        workload_count: row.get("workload_count"),
        has_peer_succeeded: row.get("has_peer_succeeded"),
    };
    Ok(db.query_row(sql, &[&device, &job]).await?.map(read_lost_jobs))
}
