//! Stores a scheduled run's checks: searches that measure one descriptor on one device.

use std::time::Duration;

use benchfleet_shared::{
    finding::UnmeasuredDevice,
    fleet::TRANSIENT_LABEL,
    ids::{RunId, SearchId, TrackId},
    measurement::Labels,
    values::Descriptor,
};
use postgres_types::Json;
use uuid::Uuid;

use super::{
    connection::{Db, Row},
    searches::Search,
    statement::sql,
};
use crate::{
    error::Result,
    policy::{devices::DeviceAvailability, rechecks::ReviewedCheck},
};

/// Inserts a copy of each check in `templates`. The copies measure `descriptor`; if it is `None`, they are rechecks of
/// the same descriptor.
pub async fn repeat_checks(db: &impl Db, templates: &[SearchId], descriptor: Option<&Descriptor>) -> Result<()> {
    let sql = sql!(
        "INSERT INTO searches (
             id, run_id, position, cell_id, definition_id, version, stack, target, devices, device_id, budget, demand,
             queue, stage, incumbent, recheck, parent_id, failure_id
         )
         SELECT new, run_id, position, cell_id, definition_id, version, stack, target, devices, device_id, budget,
             demand, queue, stage, coalesce($3, incumbent), $3::json IS NULL, parent_id, failure_id
         FROM unnest($1::uuid[], $2::uuid[]) requested (id, new)
         JOIN searches USING (id)"
    );
    let ids: Vec<_> = templates.iter().map(|_| Uuid::now_v7()).collect();
    db.execute_statement(sql, &[&templates, &ids, &descriptor.map(Json)]).await.map(drop)
}

/// Returns the checks in the search's run, cell and stack whose descriptor differs from the search's pick.
pub async fn list_checks_of_previous_pick(db: &impl Db, search: &Search) -> Result<Vec<SearchId>> {
    let sql = sql!(
        "SELECT id
         FROM searches
         WHERE (run_id, cell_id, stack, stage) = ($1, $2, $3, 'checking') AND NOT recheck AND incumbent::jsonb <> $4"
    );
    db.query_column(sql, &[&search.run, &search.cell, &search.target.stack, &Json(&search.incumbent)]).await
}

/// Returns the scheduled runs whose checks have all ended and have not been reviewed.
pub async fn list_unreviewed_runs(db: &impl Db) -> Result<Vec<RunId>> {
    let sql = sql!(
        "SELECT id
         FROM runs r
         WHERE unreviewed
             AND NOT EXISTS (SELECT FROM searches WHERE run_id = r.id AND state = 'running' AND stage = 'checking')"
    );
    db.query_column(sql, &[]).await
}

/// Marks `run` as reviewed. Returns `true` only to the caller that changed the flag, and only if the run is neither
/// cancelled nor past its deadline.
pub async fn mark_run_reviewed(db: &impl Db, run: RunId) -> Result<bool> {
    let sql = sql!(
        "UPDATE runs
         SET unreviewed = false, announce_at = now()
         WHERE id = $1 AND unreviewed
         RETURNING deadline > now() AND NOT EXISTS (SELECT FROM searches WHERE run_id = $1 AND state = 'cancelled')"
    );
    Ok(db.query_column::<bool>(sql, &[&run]).await? == [true])
}

/// Returns the run's successful checks in the series that have suspects.
pub async fn list_checks_to_review(db: &impl Db, run: RunId) -> Result<Vec<ReviewedCheck>> {
    let sql = sql!(
        "SELECT s.id, w.id AS detector_id, stack, device_id = ANY(suspects) AS is_suspect
         FROM searches s
         JOIN trials t ON search_id = s.id
         JOIN watches w USING (cell_id, descriptor_id)
         WHERE run_id = $1 AND stage = 'checking' AND status = 'ok' AND suspects <> '{}' AND parent_id IS NULL"
    );
    let read_check = |row: &Row| ReviewedCheck {
        search: row.get("id"),
        detector: row.get("detector_id"),
        stack: row.get("stack"),
        is_suspect: row.get("is_suspect"),
    };
    Ok(db.query_rows(sql, &[&run]).await?.iter().map(read_check).collect())
}

pub struct CheckCounts {
    pub check_count: i64,
    pub device_count: i64,
}

/// Counts the checks that produced a result.
pub async fn count_completed_checks(db: &impl Db, run: RunId) -> Result<CheckCounts> {
    let sql = sql!(
        "SELECT count(*) AS check_count, count(DISTINCT device_id) AS device_count
         FROM searches
         WHERE run_id = $1 AND stage = 'checking' AND state = 'done' AND parent_id IS NULL"
    );
    let row = db.query_row(sql, &[&run]).await?.expect("an aggregate returns one row");
    Ok(CheckCounts { check_count: row.get("check_count"), device_count: row.get("device_count") })
}

pub(super) fn read_unmeasured_device(row: &Row) -> UnmeasuredDevice {
    UnmeasuredDevice {
        node: row.get("node"),
        device: row.get("local_id"),
        workload: row.get("workload"),
        reason: row.get("reason"),
    }
}

/// Returns the run's failed checks, at most one per device, without those that a finding reports.
pub async fn list_failed_checks(db: &impl Db, run: RunId) -> Result<Vec<UnmeasuredDevice>> {
    let sql = sql!(
        "SELECT DISTINCT ON (node, local_id) node, local_id, workload,
             concat_ws(': ', s.message, left(m.message, 300)) AS reason
         FROM searches s
         JOIN devices d ON d.id = device_id
         JOIN cells c ON c.id = cell_id
         JOIN tracks t ON t.id = track_id
         LEFT JOIN trials ON search_id = s.id
         LEFT JOIN measurements m ON m.id = measurement_id
         WHERE s.run_id = $1 AND stage = 'checking' AND state = 'failed' AND parent_id IS NULL
             AND NOT EXISTS (
                 SELECT FROM findings f
                 WHERE f.track_id = t.id AND NOT withdrawn AND coalesce(resolved_at >= s.ended_at, true)
                     AND CASE kind
                         WHEN 'faulty_device' THEN f.device_id = d.id
                         WHEN 'wrong_pick' THEN (f.cell_id, f.descriptor_id) = (s.cell_id, trials.descriptor_id)
                     END
             )
         ORDER BY node, local_id, position"
    );
    Ok(db.query_rows(sql, &[&run]).await?.iter().map(read_unmeasured_device).collect())
}

/// Returns the fleet's devices that match `selector` and are unavailable. A device that has been offline for longer
/// than `max_offline_time` is excluded.
pub async fn list_absent_devices(
    db: &impl Db,
    selector: &Labels,
    max_offline_time: Duration,
) -> Result<Vec<UnmeasuredDevice>> {
    let sql = sql!(
        "SELECT node, local_id, hold, hold_reason, bool_or(online_until > now()) AS is_online,
             NOT bool_or(online_until > now() AND d.id <> ALL(taken)) AS is_allocated
         FROM agents a, unnest(device_ids) device
         JOIN devices d ON d.id = device
         WHERE NOT private
             AND online_until > now() - make_interval(secs => $2)
             AND NOT backends ? 'host'
             AND NOT a.labels ? $3
             AND a.labels || jsonb_build_object('node', node, 'class', class) @> $1
         GROUP BY d.id
         ORDER BY node, local_id"
    );
    let read_absence = |row: &Row| {
        let availability = DeviceAvailability {
            hold: row.get("hold"),
            hold_reason: row.get("hold_reason"),
            is_online: row.get("is_online"),
            is_allocated: row.get("is_allocated"),
            pause_reason: None,
        };
        let reason = availability.describe_absence()?;
        Some(UnmeasuredDevice { node: row.get("node"), device: row.get("local_id"), workload: None, reason })
    };
    let rows = db.query_rows(sql, &[&Json(selector), &max_offline_time.as_secs_f64(), &TRANSIENT_LABEL]).await?;
    Ok(rows.iter().filter_map(read_absence).collect())
}

pub async fn list_run_tracks(db: &impl Db, run: RunId) -> Result<Vec<TrackId>> {
    db.query_column(
        sql!("SELECT DISTINCT track_id FROM searches JOIN cells c ON c.id = cell_id WHERE run_id = $1"),
        &[&run],
    )
    .await
}
