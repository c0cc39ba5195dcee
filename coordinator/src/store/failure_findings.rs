//! Stores the findings that come from a failure: wrong picks and faulty devices. They belong to no change detector.

use benchfleet_shared::{
    finding::FindingKind,
    fleet::DeviceSelection,
    ids::{CellId, DescriptorId, DeviceId, FindingId, MeasurementId},
};

use super::{
    connection::{Db, Row},
    statement::sql,
};
use crate::error::Result;

/// Inserts a finding for the measurement `failure`, unless its track has an open one of that `kind` for the same
/// faulty device, or for the same wrong descriptor and cell.
pub async fn insert_failure_finding(db: &impl Db, kind: FindingKind, failure: MeasurementId) -> Result<()> {
    let sql = sql!(
        "INSERT INTO findings (
             watch_id, track_id, cell_id, descriptor_id, kind, device_id, since, detected_at, change_pct, cause
         )
         SELECT m.id, track_id, cell_id, descriptor_id, $1, device_id, measured_at, received_at, 0,
             json_build_object('changed', '[]'::json, 'failure', concat_ws(': ', status, left(message, 300)))
         FROM measurements m
         JOIN segments s ON s.id = segment_id
         JOIN cells c ON c.id = cell_id
         WHERE m.id = $2
             AND NOT EXISTS (
                 SELECT FROM findings f
                 WHERE f.track_id = c.track_id AND f.kind = $1 AND resolved_at IS NULL
                     AND CASE WHEN $3 THEN f.device_id = s.device_id
                         ELSE (f.cell_id, f.descriptor_id) = (s.cell_id, s.descriptor_id) END
             )"
    );
    db.execute_statement(sql, &[&kind, &failure, &kind.is_about_device()]).await.map(drop)
}

pub struct OpenFailureFinding {
    pub id: FindingId,
    pub kind: FindingKind,
    pub cell: CellId,
    pub descriptor: DescriptorId,
    /// Whether the failure behind it has been charged to its device.
    pub is_device_fault: bool,
}

pub async fn list_open_failure_findings(db: &impl Db, cells: &[CellId]) -> Result<Vec<OpenFailureFinding>> {
    let sql = sql!(
        "SELECT id, kind, cell_id, descriptor_id, coalesce(is_device_fault, false) AS is_device_fault
         FROM findings
         LEFT JOIN overruled_failures ON measurement_id = watch_id
         WHERE cell_id = ANY($1) AND resolved_at IS NULL AND kind IN ('faulty_device', 'wrong_pick')"
    );
    let read_finding = |row: &Row| OpenFailureFinding {
        id: row.get("id"),
        kind: row.get("kind"),
        cell: row.get("cell_id"),
        descriptor: row.get("descriptor_id"),
        is_device_fault: row.get("is_device_fault"),
    };
    Ok(db.query_rows(sql, &[&cells]).await?.iter().map(read_finding).collect())
}

pub async fn resolve_finding(db: &impl Db, id: FindingId) -> Result<()> {
    db.execute_statement(sql!("UPDATE findings SET resolved_at = now() WHERE id = $1"), &[&id]).await.map(drop)
}

/// Counts the workloads on which `device` has an open finding as a faulty device.
pub async fn count_workloads_with_fault(db: &impl Db, device: DeviceId) -> Result<i64> {
    let sql = sql!(
        "SELECT count(DISTINCT workload)
         FROM findings
         JOIN tracks t ON t.id = track_id
         WHERE device_id = $1 AND kind = 'faulty_device' AND resolved_at IS NULL"
    );
    Ok(db.query_column(sql, &[&device]).await?[0])
}

/// Resolves the findings of `devices` as faulty devices, because an operator has resumed them.
pub async fn resolve_device_findings(db: &impl Db, devices: &DeviceSelection) -> Result<()> {
    let sql = sql!(
        "UPDATE findings
         SET resolved_at = now()
         FROM devices d
         WHERE d.id = device_id AND node = $1 AND coalesce(local_id = $2, true)
             AND kind = 'faulty_device' AND resolved_at IS NULL"
    );
    db.execute_statement(sql, &[&devices.node, &devices.id]).await.map(drop)
}
