//! Stores measurements, which are append-only.

use std::collections::{BTreeMap, HashMap};

use benchfleet_shared::{
    api::{FailedTrial, ProbeResult},
    device::DeviceName,
    ids::{JobId, MeasurementId, RunId, SegmentId, VerificationHash},
    measurement::{
        BenchTime, GpuConditions, LaunchGeometry, Measurement, Nanos, Purpose, Sample, Status, VerificationLevel,
    },
    overhead,
    pagination::FailureQuery,
    precision, stats,
};
use benchfleet_tuning::selection::{probes, summary::PushedMeasurement};
use itertools::Itertools;
use jiff::Timestamp;
use postgres_types::{Json, ToSql};
use serde_json::json;

use super::{
    catalogue::CatalogueBatch,
    connection::{Db, Row},
    statement::sql,
    trials,
};
use crate::error::Result;

#[derive(Debug, ToSql)]
#[postgres(name = "measurements")]
struct MeasurementRow<'a> {
    id: MeasurementId,
    segment_id: SegmentId,
    measured_at: Timestamp,
    received_at: Timestamp,
    status: Status,
    message: Option<&'a str>,
    labels: Option<Json<&'a BTreeMap<String, String>>>,
    conditions: Option<Json<GpuConditions>>,
    total_ns: Option<Nanos>,
    kernel_ns: Option<Vec<Nanos>>,
    min_ns: Option<Nanos>,
    kernel_min_ns: Option<Vec<Nanos>>,
    spread_ns: Option<Nanos>,
    kernel_spread_ns: Option<Vec<Nanos>>,
    launches: Option<Json<&'a [LaunchGeometry]>>,
    metrics: Option<Json<BTreeMap<String, f64>>>,
    uncertainty: Option<f32>,
    sample_total_ns: Option<Vec<Nanos>>,
    sample_kernel_ns: Option<Vec<Nanos>>,
    sample_metrics: Option<Json<Vec<&'a BTreeMap<String, f64>>>>,
    run_id: Option<RunId>,
    job_id: Option<JobId>,
    purpose: Option<Purpose>,
    output_check: Option<VerificationLevel>,
    terms: Option<VerificationHash>,
    cut_short: bool,
    thinned_samples: Option<i32>,
    statistics: Option<Json<serde_json::Value>>,
}

/// Returns the median, the minimum and the spread of `times`.
fn summarize_times(times: &[Nanos]) -> [Nanos; 3] {
    let times = times.iter().map(|time| time.as_f64()).collect_vec();
    [
        stats::compute_median(&times),
        times.iter().copied().fold(f64::INFINITY, f64::min),
        stats::compute_scaled_mad(&times),
    ]
    .map(Nanos::from_f64)
}

/// Returns the statistics of each metric in `samples`, for the `statistics` view.
fn compute_metric_statistics(samples: &[Sample]) -> serde_json::Value {
    let values = samples.iter().flat_map(|sample| &sample.metrics).map(|(name, value)| (name, *value)).into_group_map();
    let summarize_metric = |(name, values): (&String, Vec<f64>)| {
        let mean = stats::compute_mean(&values);
        let std_dev = stats::compute_std_dev(&values);
        let min = stats::compute_quantile(&values, 0.0);
        let max = stats::compute_quantile(&values, 1.0);
        let unit = overhead::get_metric_unit(name);
        let count = values.len();
        (name.clone(), json!({"unit": unit, "count": count, "mean": mean, "std_dev": std_dev, "min": min, "max": max}))
    };
    values.into_iter().map(summarize_metric).collect()
}

impl<'a> MeasurementRow<'a> {
    fn new(measurement: &'a Measurement, segment_id: SegmentId, now: Timestamp) -> Self {
        let samples = &measurement.samples;
        let origin = measurement.origin.as_ref();
        let totals = (!samples.is_empty()).then(|| samples.iter().map(|sample| sample.total_ns).collect_vec());
        let kernel_indices = 0..samples.first().map_or(0, |first| first.get_kernel_times().len());
        let summarize_kernel = |kernel_index: usize| {
            summarize_times(&samples.iter().map(|sample| sample.get_kernel_times()[kernel_index]).collect_vec())
        };
        let total = totals.as_deref().map(summarize_times);
        let kernel_summaries = kernel_indices.map(summarize_kernel).collect_vec();
        let collect_per_kernel =
            |index: usize| total.map(|_| kernel_summaries.iter().map(|summary| summary[index]).collect());
        let mut metrics = Sample::compute_median_metrics(samples);
        metrics.extend(measurement.metrics.clone());
        let has_kernels = samples.iter().any(|sample| sample.get_kernel_times() != [sample.total_ns]);
        let has_metrics = samples.iter().any(|sample| !sample.metrics.is_empty());
        let uncertainty = precision::compute_relative_uncertainty(
            &samples.iter().map(|sample| sample.total_ns.as_f64()).collect_vec(),
        );
        Self {
            id: measurement.id,
            segment_id,
            measured_at: measurement.measured_at.unwrap_or(now),
            received_at: now,
            status: measurement.status,
            message: measurement.message.as_deref(),
            labels: (!measurement.labels.is_empty()).then_some(Json(&measurement.labels)),
            conditions: measurement.conditions.map(Json),
            total_ns: total.map(|[median, ..]| median),
            kernel_ns: collect_per_kernel(0),
            min_ns: total.map(|[_, min, _]| min),
            kernel_min_ns: collect_per_kernel(1),
            spread_ns: total.map(|[.., spread]| spread),
            kernel_spread_ns: collect_per_kernel(2),
            launches: (!measurement.launches.is_empty()).then_some(Json(&measurement.launches)),
            metrics: (!metrics.is_empty()).then_some(Json(metrics)),
            uncertainty: uncertainty.is_finite().then_some(uncertainty as f32),
            sample_total_ns: totals,
            sample_kernel_ns: has_kernels
                .then(|| samples.iter().flat_map(|sample| sample.get_kernel_times()).copied().collect()),
            sample_metrics: has_metrics.then(|| Json(samples.iter().map(|sample| &sample.metrics).collect())),
            run_id: origin.map(|origin| origin.run),
            job_id: origin.map(|origin| origin.job),
            purpose: origin.map(|origin| origin.purpose),
            output_check: origin.map(|origin| origin.check),
            terms: origin.map(|origin| origin.verification_hash),
            cut_short: origin.is_some_and(|origin| origin.stopped_early),
            thinned_samples: None,
            statistics: has_metrics.then(|| Json(compute_metric_statistics(samples))),
        }
    }
}

/// Inserts the `measurements` that are not stored yet, and returns their count. Call it in a transaction.
pub async fn insert_measurements(db: &impl Db, measurements: &[Measurement], now: Timestamp) -> Result<usize> {
    let mut catalogue = CatalogueBatch::default();
    let mut rows = measurements
        .iter()
        .map(|measurement| MeasurementRow::new(measurement, catalogue.add_segment(measurement), now))
        .collect_vec();
    // The rows are sorted by id, so that two batches with the same records cannot deadlock.
    rows.sort_by_key(|row| row.id);
    catalogue.insert_rows(db).await?;
    let sql = sql!(
        "WITH new AS (
             INSERT INTO measurements (
                 id, segment_id, measured_at, received_at, status, message, labels, conditions, total_ns, kernel_ns,
                 min_ns, kernel_min_ns, spread_ns, kernel_spread_ns, launches, metrics, uncertainty, sample_total_ns,
                 sample_kernel_ns, sample_metrics, run_id, job_id, purpose, output_check, terms, cut_short, statistics
             )
             SELECT id, segment_id, measured_at, received_at, status, message, labels, conditions, total_ns,
                 kernel_ns, min_ns, kernel_min_ns, spread_ns, kernel_spread_ns, launches, metrics, uncertainty,
                 sample_total_ns, sample_kernel_ns, sample_metrics, run_id, job_id, purpose, output_check, terms,
                 cut_short, statistics
             FROM unnest($1::measurements[])
             ON CONFLICT DO NOTHING
             RETURNING segment_id, measured_at
         ), counted AS (
             SELECT segment_id,
                 count(*) AS added,
                 min(measured_at) AS earliest,
                 (SELECT cell_id FROM segments WHERE id = segment_id)
             FROM new
             GROUP BY segment_id
         )
         INSERT INTO outdated (track_id, cell_id, segment_ids, added, earliest)
         SELECT (SELECT track_id FROM cells WHERE id = cell_id),
             cell_id,
             array_agg(segment_id),
             sum(added),
             min(earliest)
         FROM counted
         GROUP BY cell_id
         RETURNING added"
    );
    let inserted_counts: Vec<i64> = db.query_column(sql, &[&rows]).await?;
    let from_agents = measurements.iter().filter(|measurement| measurement.origin.is_some());
    update_latest_results(db, &from_agents.map(|measurement| measurement.id).collect_vec()).await?;
    trials::set_trial_results(db, measurements).await?;
    Ok(inserted_counts.iter().sum::<i64>() as usize)
}

/// Indexes the agents' `measurements`. One that is sent again keeps its arrival time, and replaces no later result.
async fn update_latest_results(db: &impl Db, measurements: &[MeasurementId]) -> Result<()> {
    if measurements.is_empty() {
        return Ok(());
    }
    let sql = sql!(
        "INSERT INTO latest_results (
             segment_id, terms, purpose, status, measurement_id, run_id, definition_id, received_at, measured_at,
             output_check, total_ns, kernel_ns, cut_short
         )
         SELECT DISTINCT ON (segment_id, terms, purpose, status) segment_id, terms, purpose, status, id, run_id,
             (SELECT definition_id FROM jobs j JOIN searches s ON s.id = search_id WHERE j.id = job_id),
             received_at, measured_at, output_check, total_ns, kernel_ns, cut_short
         FROM measurements
         WHERE id = ANY($1) AND run_id IS NOT NULL AND purpose <> 'overhead'
         ORDER BY segment_id, terms, purpose, status, received_at DESC, id DESC
         ON CONFLICT (segment_id, terms, purpose, status) DO UPDATE
         SET (measurement_id, run_id, definition_id, received_at, measured_at, output_check, total_ns, kernel_ns,
                 cut_short)
             = (excluded.measurement_id, excluded.run_id, excluded.definition_id, excluded.received_at,
                 excluded.measured_at, excluded.output_check, excluded.total_ns, excluded.kernel_ns, excluded.cut_short)
         WHERE excluded.received_at > latest_results.received_at"
    );
    db.execute_statement(sql, &[&measurements]).await.map(drop)
}

pub(super) fn read_bench_time(row: &Row) -> Option<BenchTime> {
    Some(BenchTime { total_ns: row.get::<Option<Nanos>>("total_ns")?, kernel_ns: row.get("kernel_ns") })
}

/// Returns the latest `limit` measurements of each pushed segment in `segments`, newest first.
pub async fn list_recent_pushed_measurements(
    db: &impl Db,
    segments: &[SegmentId],
    limit: i64,
) -> Result<HashMap<SegmentId, Vec<PushedMeasurement>>> {
    let sql = sql!(
        "SELECT segment, m.*
         FROM unnest($1::uuid[]) WITH ORDINALITY requested (segment, ordinal),
             LATERAL (
                 SELECT id, measured_at, received_at, status, total_ns, kernel_ns, run_id IS NULL AS is_pushed
                 FROM measurements
                 WHERE segment_id = segment
                 ORDER BY measured_at DESC, id DESC
                 LIMIT $2
             ) m
         WHERE is_pushed
         ORDER BY ordinal, measured_at DESC, id DESC"
    );
    let read_measurement = |row: &Row| PushedMeasurement {
        measured_at: row.get("measured_at"),
        received_at: row.get("received_at"),
        status: row.get("status"),
        time: read_bench_time(row),
    };
    let rows = db.query_rows(sql, &[&segments, &limit]).await?;
    Ok(rows.iter().map(|row| (row.get("segment"), read_measurement(row))).into_group_map())
}

/// Returns the run's failed trials, including the reused ones.
pub async fn list_failed_trials(
    db: &impl Db,
    run: RunId,
    query: &FailureQuery,
    limit: u32,
) -> Result<Vec<FailedTrial>> {
    let sql = sql!(
        "WITH failed AS (
             SELECT id
             FROM measurements
             WHERE run_id = $1 AND status <> 'ok'
             UNION
             SELECT measurement_id
             FROM trials
             JOIN searches ON id = search_id
             WHERE run_id = $1 AND reused AND status <> 'ok'
         )
         SELECT workload, problem, params, device_class, node, purpose, status, coalesce(message, '') AS message
         FROM failed
         JOIN measurements m USING (id)
         JOIN segments s ON s.id = segment_id
         JOIN descriptors d ON d.id = descriptor_id
         JOIN devices ON devices.id = device_id
         JOIN cells c ON c.id = cell_id
         JOIN tracks t ON t.id = track_id
         WHERE coalesce(workload = $2, true) AND coalesce(status = $3, true)
         ORDER BY received_at, m.id
         LIMIT $4 OFFSET $5"
    );
    let read_failure = |row: &Row| FailedTrial {
        workload: row.get("workload"),
        problem: row.get_json("problem"),
        params: row.get_json("params"),
        device_class: row.get("device_class"),
        node: row.get("node"),
        purpose: row.get("purpose"),
        status: row.get("status"),
        message: row.get("message"),
    };
    Ok(db
        .query_rows(sql, &[&run, &query.workload, &query.status, &i64::from(limit), &i64::from(query.offset)])
        .await?
        .iter()
        .map(read_failure)
        .collect())
}

pub(super) fn read_samples(row: &Row) -> Vec<Sample> {
    let get_times = |name| row.get::<Option<Vec<Nanos>>>(name).unwrap_or_default();
    let total_times = get_times("sample_total_ns");
    let kernel_times = get_times("sample_kernel_ns");
    let kernel_count = kernel_times.len() / total_times.len().max(1);
    let mut metrics = row.get_optional_json::<Vec<_>>("sample_metrics").into_iter().flatten();
    let build_sample = |(index, total_ns)| Sample {
        total_ns,
        kernel_ns: kernel_times[index * kernel_count..][..kernel_count].into(),
        metrics: metrics.next().unwrap_or_default(),
    };
    total_times.into_iter().enumerate().map(build_sample).collect()
}

pub async fn list_probe_results(db: &impl Db, run: RunId) -> Result<Vec<ProbeResult>> {
    let sql = sql!(
        "SELECT workload, problem, node, local_id, device_class, m.status, conditions, sample_total_ns,
             sample_kernel_ns, sample_metrics
         FROM searches s
         JOIN devices d ON d.id = s.device_id
         JOIN trials ON search_id = s.id
         JOIN measurements m ON m.id = measurement_id
         JOIN cells c ON c.id = cell_id
         JOIN tracks t ON t.id = track_id
         JOIN definitions ON definitions.id = s.definition_id
         WHERE s.run_id = $1 AND NOT recheck AND body -> 'kind' -> 'probe' IS NOT NULL
         ORDER BY workload, node, local_id, position"
    );
    let read_result = |row: &Row| ProbeResult {
        workload: row.get("workload"),
        problem: row.get_json("problem"),
        device: DeviceName { node: row.get("node"), id: row.get("local_id"), class: row.get("device_class") },
        status: row.get("status"),
        conditions: row.get_optional_json("conditions"),
        statistics: probes::compute_probe_statistics(&read_samples(row)),
    };
    Ok(db.query_rows(sql, &[&run]).await?.iter().map(read_result).collect())
}
