//! Reads the latest results of agents' trials, and the finals.

use std::collections::HashMap;

use benchfleet_shared::{
    device::DeviceTarget,
    ids::{CellId, ContentHash, DefinitionId, DescriptorId, JobId, MeasurementId, VerificationHash},
};
use benchfleet_tuning::{
    eligibility::{Evidence, TrialResult},
    selection::finals::{CompletedFinal, Finalist},
};
use itertools::Itertools;

use super::{
    connection::{Db, Row},
    measurements::read_bench_time,
    statement::sql,
};
use crate::error::Result;

/// Selects results. A field that is `None` matches all.
#[derive(Clone, Copy, Default)]
pub struct ResultFilter<'a> {
    pub cells: &'a [CellId],
    pub version: Option<&'a str>,
    pub stack: Option<&'a str>,
    pub descriptors: Option<&'a [DescriptorId]>,
}

/// Identifies the verification settings of a stored measurement.
#[derive(Clone, Copy)]
pub struct StoredSettings {
    pub hash: VerificationHash,
    /// A workload that has these settings, if one is known.
    pub definition: Option<DefinitionId>,
}

impl StoredSettings {
    fn from_row(row: &Row) -> Self {
        Self { hash: row.get("terms"), definition: row.get("definition_id") }
    }
}

pub struct StoredResult {
    pub cell: CellId,
    pub settings: StoredSettings,
    /// Its `is_applicable` only says that it was not charged to its device.
    pub result: TrialResult,
}

pub async fn list_results(db: &impl Db, filter: ResultFilter<'_>) -> Result<Vec<StoredResult>> {
    let sql = sql!(
        "SELECT r.*, cell_id, descriptor_id, device_id, version, stack, node,
             coalesce(is_device_fault, false) AS is_device_fault
         FROM segments s
         JOIN latest_results r ON segment_id = s.id
         JOIN devices d ON d.id = device_id
         LEFT JOIN overruled_failures USING (measurement_id)
         WHERE cell_id = ANY($1)
             AND NOT pushed
             AND coalesce(version = $2, true)
             AND coalesce(stack = $3, true)
             AND coalesce(descriptor_id = ANY($4), true)"
    );
    let read_result = |row: &Row| {
        let evidence = Evidence {
            device: row.get("device_id"),
            node: hash_node_name(row.get("node")),
            purpose: row.get("purpose"),
            status: row.get("status"),
            check: row.get("output_check"),
            at: row.get("received_at"),
            is_applicable: !row.get::<bool>("is_device_fault"),
        };
        let result = TrialResult {
            measurement: row.get("measurement_id"),
            run: row.get("run_id"),
            descriptor: row.get("descriptor_id"),
            version: row.get("version"),
            stack: row.get("stack"),
            evidence,
            verification_hash: row.get("terms"),
            time: read_bench_time(row),
            is_stopped_early: row.get("cut_short"),
            measured_at: row.get("measured_at"),
        };
        StoredResult { cell: row.get("cell_id"), settings: StoredSettings::from_row(row), result }
    };
    let ResultFilter { cells, version, stack, descriptors } = filter;
    Ok(db.query_rows(sql, &[&cells, &version, &stack, &descriptors]).await?.iter().map(read_result).collect())
}

pub(super) fn hash_node_name(node: &str) -> ContentHash {
    ContentHash::from_identity(&node)
}

pub async fn list_failure_messages(
    db: &impl Db,
    measurements: &[MeasurementId],
) -> Result<HashMap<MeasurementId, String>> {
    let sql = sql!("SELECT id, message FROM measurements WHERE id = ANY($1) AND message IS NOT NULL");
    Ok(db.query_rows(sql, &[&measurements]).await?.iter().map(|row| (row.get("id"), row.get("message"))).collect())
}

pub struct StoredFinal {
    pub cell: CellId,
    pub settings: StoredSettings,
    /// Its `finalists` are empty. [`list_finalists`] returns them.
    pub completed: CompletedFinal,
}

/// Returns each completed final in `cells` that is the last one that some descriptor passed, on its version and stack
/// and under its verification settings.
pub async fn list_last_finals(db: &impl Db, cells: &[CellId]) -> Result<Vec<StoredFinal>> {
    let sql = sql!(
        "WITH last AS (
             SELECT DISTINCT ON (g.cell_id, g.version, g.stack, terms, descriptor_id) j.id, g.version, g.stack, terms
             FROM searches s
             JOIN jobs j ON search_id = s.id
             JOIN measurements m ON job_id = j.id
             JOIN segments g ON g.id = segment_id
             WHERE s.cell_id = ANY($1) AND stage <> 'checking' AND kind = 'final' AND j.state = 'done'
                 AND purpose = 'final' AND status = 'ok'
             ORDER BY g.cell_id, g.version, g.stack, terms, descriptor_id, j.ended_at DESC
         )
         SELECT last.*, cell_id, definition_id, target, j.incumbent, j.ended_at,
             (
                 SELECT max(ended_at)
                 FROM searches
                 WHERE divided AND (cell_id, version, stack) = (s.cell_id, last.version, last.stack)
             ) AS invalidated_at
         FROM (SELECT DISTINCT * FROM last) last
         JOIN jobs j USING (id)
         JOIN searches s ON s.id = search_id"
    );
    let read_final = |row: &Row| {
        let completed = CompletedFinal {
            job: row.get("id"),
            version: row.get("version"),
            stack: row.get("stack"),
            device_properties: row.get_json::<DeviceTarget>("target").properties,
            incumbent: row.get_optional_json("incumbent"),
            ended_at: row.get("ended_at"),
            invalidated_at: row.get("invalidated_at"),
            finalists: Vec::new(),
        };
        StoredFinal { cell: row.get("cell_id"), settings: StoredSettings::from_row(row), completed }
    };
    Ok(db.query_rows(sql, &[&cells]).await?.iter().map(read_final).collect())
}

/// Returns the descriptors that passed each final in `jobs`.
pub async fn list_finalists(db: &impl Db, jobs: &[JobId]) -> Result<HashMap<JobId, Vec<Finalist>>> {
    let sql = sql!(
        "SELECT job_id, params, total_ns, kernel_ns, sample_total_ns, measured_at, output_check
         FROM measurements m
         JOIN segments s ON s.id = segment_id
         JOIN descriptors d ON d.id = descriptor_id
         WHERE job_id = ANY($1) AND purpose = 'final' AND status = 'ok'
         ORDER BY m.id"
    );
    let read_finalist = |row: &Row| {
        let finalist = Finalist {
            params: row.get_json("params"),
            time: read_bench_time(row)?,
            rounds: row.get("sample_total_ns"),
            measured_at: row.get("measured_at"),
            check: row.get("output_check"),
        };
        Some((row.get("job_id"), finalist))
    };
    Ok(db.query_rows(sql, &[&jobs]).await?.iter().filter_map(read_finalist).into_group_map())
}
