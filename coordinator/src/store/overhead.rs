//! Reads the measurements of variants, and stores their overheads relative to their baselines.

use benchfleet_shared::{
    ids::{CellId, MeasurementId, RunId, SearchId, TrackId},
    measurement::Sample,
    overhead::{MetricOverhead, OverheadRow},
};
use itertools::Itertools;
use postgres_types::Json;

use super::{
    connection::{Db, Row},
    measurements::read_samples,
    statement::sql,
};
use crate::error::Result;

pub struct PendingOverhead {
    pub variant_measurement: MeasurementId,
    pub baseline_samples: Vec<Sample>,
    pub variant_samples: Vec<Sample>,
}

/// Returns the samples of the baseline and of the variant, for each variant in `cells` that has no overhead yet. The
/// baseline is the unmodified command in the same job, and therefore on the same device.
pub async fn list_pending_overheads(db: &impl Db, cells: &[CellId]) -> Result<Vec<PendingOverhead>> {
    let sql = sql!(
        "SELECT v.id AS variant_id, pair.*
         FROM segments s
         JOIN measurements v ON v.segment_id = s.id,
             LATERAL (
                 SELECT b.id
                 FROM measurements b
                 JOIN segments plain ON plain.id = b.segment_id
                 WHERE b.job_id = v.job_id
                     AND b.purpose <> 'search'
                     AND plain.variant = ''
                     AND plain.descriptor_id = s.descriptor_id
                 ORDER BY b.purpose DESC
                 LIMIT 1
             ) baseline,
             LATERAL (
                 SELECT sample_total_ns, sample_kernel_ns, sample_metrics, id = v.id AS is_variant
                 FROM measurements
                 WHERE id IN (baseline.id, v.id)
             ) pair
         WHERE cell_id = ANY($1)
             AND variant <> ''
             AND v.status = 'ok'
             AND NOT EXISTS (SELECT FROM overheads WHERE measurement_id = v.id)
         ORDER BY v.id, is_variant"
    );
    let rows = db.query_rows(sql, &[&cells]).await?;
    let read_pair = |(baseline, variant): (&Row, &Row)| PendingOverhead {
        variant_measurement: variant.get("variant_id"),
        baseline_samples: read_samples(baseline),
        variant_samples: read_samples(variant),
    };
    Ok(rows.iter().tuples().map(read_pair).collect())
}

pub async fn insert_overhead(
    db: &impl Db,
    track: TrackId,
    measurement: MeasurementId,
    metrics: &[MetricOverhead],
) -> Result<()> {
    let sql = sql!(
        "INSERT INTO overheads (measurement_id, track_id, run_id, metrics)
         SELECT id, $2, run_id, $3
         FROM measurements
         WHERE id = $1"
    );
    db.execute_statement(sql, &[&measurement, &track, &Json(metrics)]).await.map(drop)
}

/// Returns the overheads of `run` or, if `run` is `None`, of the track's latest run that has overheads.
pub async fn list_overheads(db: &impl Db, track: TrackId, run: Option<RunId>) -> Result<Vec<OverheadRow>> {
    let sql = sql!(
        "SELECT p.*, labels ->> 'variant.revision' AS revision, labels ->> 'variant.mode' AS mode, entry
         FROM overheads o
         JOIN performance p ON id = measurement_id,
             jsonb_array_elements(o.metrics) entry
         WHERE track_id = $1 AND run_id = coalesce($2, (SELECT max(run_id) FROM overheads WHERE track_id = $1))
         ORDER BY (entry ->> 'overhead_pct')::float8 DESC NULLS LAST, variant, entry ->> 'metric', id"
    );
    let read_row = |row: &Row| OverheadRow {
        variant: row.get("variant"),
        revision: row.get("revision"),
        mode: row.get("mode"),
        statistics: row.get_json("entry"),
        run: row.get("run"),
        node: row.get("node"),
        device: row.get("device"),
        device_class: row.get("device_class"),
        problem: row.get_json("problem"),
        params: row.get_json("params"),
        labels: row.get_optional_json("labels").unwrap_or_default(),
    };
    Ok(db.query_rows(sql, &[&track, &run]).await?.iter().map(read_row).collect())
}

/// Returns the labels of the variants that failed in `search`.
pub async fn list_failed_variants(db: &impl Db, search: SearchId) -> Result<Vec<String>> {
    let sql = sql!(
        "SELECT DISTINCT variant
         FROM jobs j
         JOIN measurements ON job_id = j.id
         JOIN segments s ON s.id = segment_id
         WHERE search_id = $1 AND purpose <> 'search' AND variant <> '' AND status <> 'ok'
         ORDER BY 1"
    );
    db.query_column(sql, &[&search]).await
}
