//! Reads the measurements on one side of a comparison.

use std::collections::HashMap;

use benchfleet_shared::{
    comparison::ComparisonSide,
    ids::{CellId, ProblemId},
};
use benchfleet_tuning::{
    detection::comparison::{ComparisonEntry, hash_environment},
    eligibility::Evidence,
    selection::summary::RECENT_MEASUREMENT_COUNT,
};
use postgres_types::Json;

use super::{
    catalogue::NamedCell,
    connection::{Db, QueryParameters},
    searches,
    statement::Statement,
};
use crate::{
    error::Result,
    store::{connection::Row, results::hash_node_name},
};

pub struct CellEntries {
    pub cell: NamedCell,
    /// It is `None` if the cell's search failed.
    pub id: Option<CellId>,
    pub entries: Vec<ComparisonEntry>,
}

/// Identifies a cell regardless of its track.
#[derive(PartialEq, Eq, Hash)]
pub struct CellKey {
    workload: String,
    problem: ProblemId,
    device_class: String,
}

impl CellKey {
    fn new(cell: &NamedCell) -> Self {
        Self {
            workload: cell.workload.clone(),
            problem: cell.problem.to_canonical().to_id(),
            device_class: cell.device_class.clone(),
        }
    }
}

pub(super) fn build_entries_statement(has_label: bool) -> Statement {
    let eligible_measurements = "
        FROM measurements
        WHERE NOT cut_short AND status <> 'unsupported'
            AND (status = 'ok' OR purpose IS DISTINCT FROM 'overhead')
            AND ($2::bigint IS NULL OR run_id = $2)
            AND ($3::jsonb IS NULL OR labels @> $3)";
    // Labels have their own index, and a label's measurements may be far from the newest in their segments.
    let latest = if !has_label {
        format!(
            "LATERAL (
                 SELECT * {eligible_measurements} AND segment_id = s.id
                 ORDER BY measured_at DESC
                 LIMIT $5
             ) m ON true"
        )
    } else {
        let row_number = "row_number() OVER (PARTITION BY segment_id ORDER BY measured_at DESC) AS ordinal";
        format!("(SELECT *, {row_number} {eligible_measurements}) m ON segment_id = s.id AND ordinal <= $5")
    };
    Statement::from_generated(format!(
        "SELECT workload, problem, device_class, cell_id, descriptor_id, device_id, version, stack, measured_at, status,
             total_ns, uncertainty, purpose, output_check, terms,
             CASE WHEN purpose IS NOT NULL THEN (SELECT node FROM devices WHERE id = device_id) END AS node,
             status <> 'ok' AND EXISTS (
                 SELECT FROM overruled_failures WHERE measurement_id = m.id AND is_device_fault
             ) AS is_device_fault
         FROM tracks t
         JOIN cells c ON track_id = t.id
         JOIN segments s ON cell_id = c.id
         JOIN {latest}
         WHERE coalesce(t.name = $1, c.id IN (SELECT cell_id FROM searches WHERE run_id = $2))
             AND coalesce(workload = $4, true)
             AND variant = ''"
    ))
}

fn read_entry(row: &Row) -> ComparisonEntry {
    let pushed = Evidence::from_pushed(row.get("device_id"), row.get("status"), row.get("measured_at"));
    let evidence = row.get::<Option<&str>>("node").map_or(pushed, |node| Evidence {
        node: hash_node_name(node),
        purpose: row.get("purpose"),
        check: row.get("output_check"),
        is_applicable: !row.get::<bool>("is_device_fault"),
        ..pushed
    });
    ComparisonEntry {
        descriptor: row.get("descriptor_id"),
        environment_hash: hash_environment(row.get("version"), row.get("stack")),
        verification_hash: row.get("terms"),
        evidence,
        time: row.get("total_ns"),
        uncertainty: row.get("uncertainty"),
    }
}

/// Returns the latest measurements of each segment on one side of a comparison.
pub async fn list_comparison_entries(
    db: &impl Db,
    side: &ComparisonSide,
    track: &str,
    workload: Option<&str>,
    is_candidate: bool,
) -> Result<HashMap<CellKey, CellEntries>> {
    let (track, run, labels) = match side {
        ComparisonSide::Run(run) => (None, Some(run), None),
        ComparisonSide::Track(name) => (Some(name.as_str()), None, None),
        ComparisonSide::Label(name, value) => (Some(track), None, Some(Json(HashMap::from([(name, value)])))),
    };
    let mut cells = HashMap::new();
    // The best plan depends on how common the label is.
    let args: QueryParameters = &[&track, &run, &labels, &workload, &RECENT_MEASUREMENT_COUNT];
    for row in db.query_unprepared(build_entries_statement(labels.is_some()), args).await? {
        let cell = NamedCell::from_row(&row);
        let key = CellKey::new(&cell);
        let cell_entries =
            cells.entry(key).or_insert(CellEntries { cell, id: row.get("cell_id"), entries: Vec::new() });
        cell_entries.entries.push(read_entry(&row));
    }
    // A search can fail without a measurement, and older measurements must not hide that failure on the candidate side.
    if is_candidate && labels.is_none() {
        for cell in searches::list_failed_cells(db, run.copied(), track).await? {
            if workload.is_none_or(|name| name == cell.workload) {
                cells.insert(CellKey::new(&cell), CellEntries { cell, id: None, entries: Vec::new() });
            }
        }
    }
    Ok(cells)
}
