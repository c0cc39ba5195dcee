//! Stores findings. Rows are never deleted.

use std::collections::HashMap;

use benchfleet_shared::{
    finding::{Finding, FindingCause, FindingKind, FindingQuery, UnmeasuredDevice},
    ids::{DetectorId, DeviceId, FindingId, TrackId},
};
use itertools::Itertools;
use jiff::Timestamp;
use postgres_types::Json;

use super::{
    checks::read_unmeasured_device,
    connection::{Db, Row},
    detectors::PendingSeries,
    statement::sql,
};
use crate::error::Result;

/// Builds a statement that selects the columns of a [`Finding`], followed by `$rest`.
macro_rules! select_findings {
    ($rest:literal) => {
        sql!(concat!(
            "SELECT f.*, workload, t.name AS track, problem, device_class, params, node, local_id
             FROM findings f
             JOIN tracks t ON t.id = f.track_id
             JOIN cells c ON c.id = cell_id
             JOIN descriptors d ON d.id = descriptor_id
             JOIN devices v ON v.id = device_id ",
            $rest
        ))
    };
}

/// The fields of a finding that the detector computes.
#[derive(Debug, PartialEq)]
pub struct DetectedFinding {
    pub kind: FindingKind,
    pub device: DeviceId,
    pub since: Timestamp,
    pub detected_at: Timestamp,
    pub change_pct: f64,
    pub resolved_at: Option<Timestamp>,
    pub withdrawn: bool,
}

pub async fn list_detector_findings(
    db: &impl Db,
    detectors: &[DetectorId],
) -> Result<HashMap<DetectorId, Vec<(FindingId, DetectedFinding)>>> {
    let read_detected_finding = |row: &Row| DetectedFinding {
        kind: row.get("kind"),
        device: row.get("device_id"),
        since: row.get("since"),
        detected_at: row.get("detected_at"),
        change_pct: row.get("change_pct"),
        resolved_at: row.get("resolved_at"),
        withdrawn: row.get("withdrawn"),
    };
    let rows =
        db.query_rows(sql!("SELECT * FROM findings WHERE watch_id = ANY($1) ORDER BY id"), &[&detectors]).await?;
    Ok(rows.iter().map(|row| (row.get("watch_id"), (row.get("id"), read_detected_finding(row)))).into_group_map())
}

pub async fn insert_finding(
    db: &impl Db,
    track: TrackId,
    series: &PendingSeries,
    finding: &DetectedFinding,
    cause: &FindingCause,
) -> Result<()> {
    let sql = sql!(
        "INSERT INTO findings (
             watch_id, track_id, cell_id, descriptor_id, kind, device_id, since, detected_at, change_pct, cause,
             resolved_at
         )
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
    );
    let DetectedFinding { kind, device, since, detected_at, change_pct, resolved_at, .. } = finding;
    let PendingSeries { id, cell, descriptor, .. } = series;
    let cause = Json(cause);
    db.execute_statement(
        sql,
        &[id, &track, cell, descriptor, kind, device, since, detected_at, change_pct, &cause, resolved_at],
    )
    .await
    .map(drop)
}

pub async fn update_finding(
    db: &impl Db,
    id: FindingId,
    finding: &DetectedFinding,
    cause: &FindingCause,
) -> Result<()> {
    let sql = sql!(
        "UPDATE findings
         SET (device_id, since, detected_at, change_pct, cause, resolved_at, withdrawn)
             = ($2, $3, $4, $5, $6, $7, false)
         WHERE id = $1"
    );
    let DetectedFinding { device, since, detected_at, change_pct, resolved_at, .. } = finding;
    db.execute_statement(sql, &[&id, device, since, detected_at, change_pct, &Json(cause), resolved_at]).await.map(drop)
}

pub async fn withdraw_finding(db: &impl Db, id: FindingId) -> Result<()> {
    let sql =
        sql!("UPDATE findings SET withdrawn = true, resolved_at = coalesce(resolved_at, detected_at) WHERE id = $1");
    db.execute_statement(sql, &[&id]).await.map(drop)
}

pub async fn acknowledge_finding(db: &impl Db, id: FindingId, note: Option<&str>) -> Result<Option<Finding>> {
    let sql = sql!(
        "UPDATE findings
         SET acknowledged_at = coalesce(acknowledged_at, now()), note = coalesce($2, note)
         WHERE id = $1"
    );
    db.execute_statement(sql, &[&id, &note]).await?;
    Ok(db.query_row(select_findings!("WHERE f.id = $1"), &[&id]).await?.as_ref().map(read_finding))
}

fn read_finding(row: &Row) -> Finding {
    let kind: FindingKind = row.get("kind");
    let get_device_column = |column| kind.is_about_device().then(|| row.get(column));
    Finding {
        id: row.get("id"),
        kind,
        workload: row.get("workload"),
        track: row.get("track"),
        problem: row.get_json("problem"),
        params: row.get_json("params"),
        device_class: row.get("device_class"),
        node: get_device_column("node"),
        device: get_device_column("local_id"),
        since: row.get("since"),
        detected_at: row.get("detected_at"),
        change_pct: row.get("change_pct"),
        cause: row.get_json("cause"),
        resolved_at: row.get("resolved_at"),
        withdrawn: row.get("withdrawn"),
        acknowledged_at: row.get("acknowledged_at"),
        note: row.get("note"),
    }
}

/// Returns the findings on `tracks` that match `query`, newest first.
pub async fn list_findings(db: &impl Db, tracks: &[TrackId], query: &FindingQuery, limit: u32) -> Result<Vec<Finding>> {
    let sql = select_findings!(
        "WHERE f.track_id = ANY($1)
             AND coalesce(kind = $2, true)
             AND ($3::text IS NULL OR (node = $3 AND kind IN ('slow_device', 'faulty_device')))
             AND (NOT $4 OR (resolved_at IS NULL AND acknowledged_at IS NULL))
         ORDER BY detected_at DESC, f.id DESC
         LIMIT $5 OFFSET $6"
    );
    let limit = i64::from(limit);
    let offset = i64::from(query.offset);
    Ok(db
        .query_rows(sql, &[&tracks, &query.kind, &query.node, &query.open, &limit, &offset])
        .await?
        .iter()
        .map(read_finding)
        .collect())
}

pub async fn list_findings_detected_between(
    db: &impl Db,
    tracks: &[TrackId],
    from: Timestamp,
    to: Timestamp,
) -> Result<Vec<Finding>> {
    let sql = select_findings!("WHERE f.track_id = ANY($1) AND detected_at BETWEEN $2 AND $3 ORDER BY f.id");
    Ok(db.query_rows(sql, &[&tracks, &from, &to]).await?.iter().map(read_finding).collect())
}

/// Counts the findings other than improvements that were detected before `before`, and are neither resolved nor
/// acknowledged.
pub async fn count_open_findings(db: &impl Db, tracks: &[TrackId], before: Timestamp) -> Result<i64> {
    let sql = sql!(
        "SELECT count(*)
         FROM findings
         WHERE track_id = ANY($1)
             AND detected_at < $2
             AND kind <> 'improvement'
             AND resolved_at IS NULL
             AND acknowledged_at IS NULL"
    );
    Ok(db.query_column(sql, &[&tracks, &before]).await?[0])
}

/// Returns, for each device and workload, the latest failure that ended a series. A later successful measurement in the
/// same cell on that device supersedes it, because the descriptor may simply have been dropped. A failure that
/// has a finding of its own is omitted.
pub async fn list_failing_devices(db: &impl Db, tracks: &[TrackId]) -> Result<Vec<UnmeasuredDevice>> {
    let sql = sql!(
        "SELECT DISTINCT ON (node, local_id, workload) node, local_id, workload,
             concat_ws(': ', status, left(message, 300)) AS reason
         FROM watches w
         JOIN tracks t ON t.id = track_id,
             unnest(failing) device
         JOIN devices d ON d.id = device,
             LATERAL (
                 SELECT m.*
                 FROM segments s,
                     LATERAL (
                         SELECT status, message, measured_at
                         FROM measurements
                         WHERE segment_id = s.id
                         ORDER BY measured_at DESC
                         LIMIT 1
                     ) m
                 WHERE cell_id = w.cell_id
                     AND device_id = device
                     AND variant = ''
                     AND (descriptor_id = w.descriptor_id OR status = 'ok')
                 ORDER BY date_trunc('hour', measured_at) DESC, status DESC
                 LIMIT 1
             ) last
         WHERE track_id = ANY($1) AND failing <> '{}' AND status <> 'ok'
             AND NOT is_faulty
             AND NOT EXISTS (
                 SELECT FROM findings f
                 WHERE (f.cell_id, f.descriptor_id) = (w.cell_id, w.descriptor_id) AND kind = 'wrong_pick'
                     AND resolved_at IS NULL
             )
         ORDER BY node, local_id, workload, measured_at DESC
         LIMIT 10000"
    );
    Ok(db.query_rows(sql, &[&tracks]).await?.iter().map(read_unmeasured_device).collect())
}
