//! Stores confirmations, which repeat a failure on its device and on a peer, and the failures that they overrule.

use std::time::Duration;

use benchfleet_shared::{
    device::DeviceName,
    ids::{DeviceId, JobId, MeasurementId, SearchId},
    measurement::Status,
    values::Descriptor,
};
use benchfleet_tuning::eligibility::confirmation::{ConfirmationResults, Peer};
use postgres_types::Json;

use super::{
    checks,
    connection::{Db, Row},
    results::hash_node_name,
    statement::sql,
};
use crate::{error::Result, store::searches::Search};

pub struct JobFailure {
    pub measurement: MeasurementId,
    pub params: Descriptor,

    pub is_device_faulty: bool,
    /// Whether the search has already had a failure of this descriptor confirmed.
    pub was_confirmed: bool,
}

/// Returns the failures of `job`, without those of variants and of confirmations.
pub async fn list_job_failures(db: &impl Db, search: SearchId, job: JobId) -> Result<Vec<JobFailure>> {
    let sql = sql!(
        "SELECT m.id, params, is_faulty,
             EXISTS (SELECT FROM searches WHERE parent_id = $1 AND incumbent::jsonb = params::jsonb) AS was_confirmed
         FROM measurements m
         JOIN segments s ON s.id = segment_id
         JOIN descriptors d ON d.id = descriptor_id
         JOIN devices v ON v.id = device_id
         WHERE job_id = $2 AND status <> 'ok' AND status <> 'unsupported'
             AND purpose NOT IN ('overhead', 'confirmation')
         ORDER BY m.id"
    );
    let read_failure = |row: &Row| JobFailure {
        measurement: row.get("id"),
        params: row.get_json("params"),

        is_device_faulty: row.get("is_faulty"),
        was_confirmed: row.get("was_confirmed"),
    };
    Ok(db.query_rows(sql, &[&search, &job]).await?.iter().map(read_failure).collect())
}

/// Returns the available devices that could run `search` if its run had no selector.
pub async fn list_peers(db: &impl Db, search: &Search) -> Result<Vec<Peer>> {
    let sql = sql!(
        "SELECT d.id, d.node, meets(a, d, s.demand) AS is_selected
         FROM searches s
         JOIN runs r ON r.id = s.run_id,
             agents a,
             unnest(a.device_ids) device
         JOIN devices d ON d.id = device
         WHERE s.id = $1
             AND d.class = $2
             AND $3::jsonb IN (SELECT value FROM jsonb_each(d.backends))
             AND coalesce(a.id = r.agent_id, NOT a.private)
             AND a.online_until > now()
             AND (a.private OR d.hold IS NULL)
             AND NOT d.is_faulty
             AND d.id <> ALL(a.taken)
             AND meets(a, d, s.demand || '{\"selector\": {}}')"
    );
    let read_peer = |row: &Row| Peer {
        device: row.get("id"),
        node: hash_node_name(row.get("node")),
        is_selected: row.get("is_selected"),
    };
    let target = Json(search.target.without_executable());
    Ok(db.query_rows(sql, &[&search.id, &search.device_class, &target]).await?.iter().map(read_peer).collect())
}

pub async fn set_awaits_confirmation(db: &impl Db, search: SearchId, is_waiting: bool) -> Result<()> {
    let sql = sql!("UPDATE searches SET awaits_confirmation = $2 WHERE id = $1");
    db.execute_statement(sql, &[&search, &is_waiting]).await.map(drop)
}

pub async fn has_running_confirmation(db: &impl Db, parent: SearchId) -> Result<bool> {
    let sql = sql!("SELECT FROM searches WHERE parent_id = $1 AND state = 'running' LIMIT 1");
    Ok(db.query_row(sql, &[&parent]).await?.is_some())
}

/// Returns the running confirmations whose device is offline, held or allocated to another pod.
pub async fn list_unservable_confirmations(db: &impl Db) -> Result<Vec<SearchId>> {
    let sql = sql!(
        "SELECT s.id
         FROM searches parent
         JOIN searches s ON s.parent_id = parent.id
         JOIN devices d ON d.id = s.device_id
         WHERE parent.awaits_confirmation AND parent.state = 'running' AND s.state = 'running'
             AND (d.is_faulty OR NOT EXISTS (
                 SELECT FROM agents
                 WHERE d.id = ANY(device_ids) AND d.id <> ALL(taken) AND online_until > now()
                     AND (private OR d.hold IS NULL)
             ))"
    );
    db.query_column(sql, &[]).await
}

/// Makes the searches due whose confirmations have all ended.
pub async fn release_confirmed_searches(db: &impl Db) -> Result<()> {
    let sql = sql!(
        "UPDATE searches
         SET due = true
         WHERE id IN (
             SELECT id
             FROM searches s
             WHERE awaits_confirmation AND state = 'running'
                 AND NOT EXISTS (SELECT FROM searches WHERE parent_id = s.id AND state = 'running')
             FOR NO KEY UPDATE SKIP LOCKED
         )"
    );
    db.execute_statement(sql, &[]).await.map(drop)
}

/// A failure with the statuses of its confirmations.
pub struct ConfirmedFailure {
    pub measurement: MeasurementId,
    pub device: DeviceName,
    pub params: Descriptor,
    pub status: Status,
    pub message: String,
    pub results: ConfirmationResults,
}

/// Returns the failures that the confirmations of `parent` have repeated, unless they are overruled already.
pub async fn list_confirmed_failures(db: &impl Db, parent: SearchId) -> Result<Vec<ConfirmedFailure>> {
    let sql = sql!(
        "SELECT m.id, node, local_id, class, params, m.status, coalesce(m.message, '') AS message, outcomes.*
         FROM measurements m
         JOIN segments g ON g.id = segment_id
         JOIN descriptors d ON d.id = descriptor_id
         JOIN devices v ON v.id = g.device_id,
             LATERAL (
                 SELECT array_agg(t.status) FILTER (WHERE s.device_id <> v.id) AS on_peer,
                     array_agg(t.status) FILTER (WHERE s.device_id = v.id) AS on_suspect
                 FROM searches s
                 LEFT JOIN trials t ON search_id = s.id
                 WHERE parent_id = $1 AND failure_id = m.id
             ) outcomes
         WHERE m.id IN (SELECT failure_id FROM searches WHERE parent_id = $1)
             AND NOT EXISTS (SELECT FROM overruled_failures WHERE measurement_id = m.id)
         ORDER BY v.id, m.id"
    );
    let read_failure = |row: &Row| ConfirmedFailure {
        measurement: row.get("id"),
        device: DeviceName { node: row.get("node"), id: row.get("local_id"), class: row.get("class") },
        params: row.get_json("params"),
        status: row.get("status"),
        message: row.get("message"),
        results: ConfirmationResults { on_peer: row.get("on_peer"), on_suspect: row.get("on_suspect") },
    };
    Ok(db.query_rows(sql, &[&parent]).await?.iter().map(read_failure).collect())
}

/// Queues each confirmation of `failure` another `repeat_count` times.
pub async fn repeat_confirmations(
    db: &impl Db,
    parent: SearchId,
    failure: MeasurementId,
    repeat_count: usize,
) -> Result<()> {
    let sql = sql!("SELECT id FROM searches WHERE parent_id = $1 AND failure_id = $2");
    let confirmations: Vec<SearchId> = db.query_column(sql, &[&parent, &failure]).await?;
    checks::repeat_checks(db, &confirmations.repeat(repeat_count), None).await
}

/// Makes the search of `failure` try its descriptor again. The failure still counts as evidence.
pub async fn overrule_failure(db: &impl Db, failure: MeasurementId) -> Result<()> {
    let sql = sql!(
        "INSERT INTO overruled_failures (measurement_id, is_device_fault) VALUES ($1, false) ON CONFLICT DO NOTHING"
    );
    db.execute_statement(sql, &[&failure]).await.map(drop)
}

/// Charges all failures of `device` within `period` to the device, and marks their cells as outdated. A failure that a
/// healthy peer has confirmed remains the descriptor's.
pub async fn charge_failures_to_device(db: &impl Db, device: DeviceId, period: Duration) -> Result<()> {
    let sql = sql!(
        "WITH failures AS (
             SELECT m.id, cell_id
             FROM runs r
             JOIN measurements m ON m.run_id = r.id
             JOIN segments s ON s.id = segment_id
             WHERE r.deadline > now() - make_interval(secs => $2)
                 AND received_at > now() - make_interval(secs => $2)
                 AND device_id = $1 AND status <> 'ok' AND status <> 'unsupported'
                 AND NOT EXISTS (
                     SELECT FROM segments peer
                     JOIN latest_results confirmed ON confirmed.segment_id = peer.id
                     JOIN devices d ON d.id = peer.device_id
                     WHERE (peer.cell_id, peer.descriptor_id, peer.version, peer.stack)
                             = (s.cell_id, s.descriptor_id, s.version, s.stack)
                         AND (confirmed.purpose, confirmed.status) = ('confirmation', m.status)
                         AND NOT d.is_faulty
                 )
         ), charged AS (
             INSERT INTO overruled_failures (measurement_id, is_device_fault)
             SELECT id, true FROM failures ORDER BY id
             ON CONFLICT (measurement_id) DO UPDATE
             SET is_device_fault = true
         )
         INSERT INTO outdated (track_id, cell_id)
         SELECT track_id, id FROM cells WHERE id IN (SELECT cell_id FROM failures)"
    );
    db.execute_statement(sql, &[&device, &period.as_secs_f64()]).await.map(drop)
}
