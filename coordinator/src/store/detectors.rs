//! Reads the change detector's input, and stores its state between analyses.

use std::{collections::HashMap, time::Duration};

use benchfleet_shared::{
    ids::{CellId, ContentHash, DescriptorId, DetectorId, DeviceId, SegmentId, TrackId},
    measurement::{Nanos, Purpose},
};
use benchfleet_tuning::detection::{SeriesObservation, causes::MeasurementContext, hash_stack};
use itertools::Itertools;
use jiff::Timestamp;
use postgres_types::ToSql;

use super::{
    connection::{Db, QueryParameters, Row},
    measurements::read_bench_time,
    statement::sql,
};
use crate::error::Result;

/// The number of measurements on each side of a step that are compared to find its cause.
const CONTEXT_COUNT: i64 = 3;

/// The series of one descriptor in one cell, which has new measurements.
pub struct PendingSeries {
    pub id: DetectorId,
    pub cell: CellId,
    pub descriptor: DescriptorId,
    pub pushed: bool,
    pub segments: Vec<SegmentId>,
    pub earliest_measured_at: Timestamp,
}

#[derive(Debug, ToSql)]
#[postgres(name = "watches")]
pub struct DetectorRow {
    pub id: DetectorId,
    pub track_id: TrackId,
    pub cell_id: CellId,
    pub descriptor_id: DescriptorId,
    pub horizon: Timestamp,
    pub state: Vec<u8>,
    pub tail: Vec<SegmentId>,
    pub suspects: Vec<DeviceId>,
    pub failing: Vec<DeviceId>,
    pub compared: Vec<DeviceId>,
    pub gaps: Vec<f32>,
}

pub struct DetectorCheckpoint {
    pub processed_until: Timestamp,
    pub state: Vec<u8>,
    pub later_segments: Vec<SegmentId>,
}

/// Returns the tracks whose newest unanalysed measurement is older than `quiet_time`, or whose oldest is older than
/// `max_delay`.
pub async fn list_tracks_due_for_analysis(
    db: &impl Db,
    quiet_time: Duration,
    max_delay: Duration,
) -> Result<Vec<TrackId>> {
    let sql = sql!(
        "SELECT track_id
         FROM unwatched
         GROUP BY track_id
         HAVING max(marked_at) < now() - make_interval(secs => $1)
             OR min(marked_at) < now() - make_interval(secs => $2)"
    );
    db.query_column(sql, &[&quiet_time.as_secs_f64(), &max_delay.as_secs_f64()]).await
}

/// Returns the subset of `tracks` with measurements that the detector has not analysed.
pub async fn list_unanalysed_tracks(db: &impl Db, tracks: &[TrackId]) -> Result<Vec<TrackId>> {
    let sql = sql!(
        "SELECT id
         FROM unnest($1::uuid[]) id
         WHERE EXISTS (SELECT FROM unwatched WHERE track_id = id) OR EXISTS (SELECT FROM outdated WHERE track_id = id)"
    );
    db.query_column(sql, &[&tracks]).await
}

/// Deletes the track's pending-analysis markers, and returns the series that they refer to. Concurrent analyses of
/// `track` block until the transaction ends.
pub async fn take_pending_series(db: &impl Db, track: TrackId) -> Result<Vec<PendingSeries>> {
    db.query_rows(
        sql!("SELECT pg_advisory_xact_lock($1)"),
        &[&ContentHash::from_identity(&("watch", track)).to_seed().cast_signed()],
    )
    .await?;
    let sql = sql!(
        "WITH taken AS (
             DELETE FROM unwatched WHERE track_id = $1 RETURNING *
         ), marked AS (
             SELECT id, min(earliest) AS earliest
             FROM taken, unnest(segment_ids) id
             GROUP BY id
         )
         SELECT cell_id, descriptor_id, pushed, array_agg(id) AS segment_ids, min(earliest) AS earliest
         FROM marked
         JOIN segments USING (id)
         WHERE variant = ''
         GROUP BY 1, 2, 3
         ORDER BY 1, 2, 3"
    );
    let read_series = |row: &Row| {
        let (cell, descriptor, pushed) = (row.get("cell_id"), row.get("descriptor_id"), row.get("pushed"));
        let id = DetectorId::new(cell, descriptor, pushed);
        PendingSeries {
            id,
            cell,
            descriptor,
            pushed,
            segments: row.get("segment_ids"),
            earliest_measured_at: row.get("earliest"),
        }
    };
    Ok(db.query_rows(sql, &[&track]).await?.iter().map(read_series).collect())
}

/// Returns the checkpoints of `changed_series` that are still valid: those that no new measurement precedes.
pub async fn list_valid_checkpoints(
    db: &impl Db,
    changed_series: &[PendingSeries],
) -> Result<HashMap<DetectorId, DetectorCheckpoint>> {
    let sql = sql!(
        "SELECT w.*
         FROM unnest($1::uuid[], $2::timestamptz[]) requested (key, earliest),
             LATERAL (SELECT id, horizon, state, tail FROM watches WHERE id = key AND horizon < earliest OFFSET 0) w"
    );
    let (ids, earliest_timestamps): (Vec<_>, Vec<_>) =
        changed_series.iter().map(|series| (series.id, series.earliest_measured_at)).unzip();
    let read_checkpoint = |row: &Row| {
        (
            row.get("id"),
            DetectorCheckpoint {
                processed_until: row.get("horizon"),
                state: row.get("state"),
                later_segments: row.get("tail"),
            },
        )
    };
    Ok(db.query_rows(sql, &[&ids, &earliest_timestamps]).await?.iter().map(read_checkpoint).collect())
}

/// Returns all segments of each of `changed_series`.
pub async fn list_series_segments(
    db: &impl Db,
    changed_series: &[&PendingSeries],
) -> Result<HashMap<DetectorId, Vec<SegmentId>>> {
    let sql = sql!(
        "SELECT watch,
             array(
                 SELECT id
                 FROM segments
                 WHERE (cell_id, descriptor_id, pushed, variant) = (cell, descriptor, kind, '')
             ) AS segment_ids
         FROM unnest($1::uuid[], $2::uuid[], $3::uuid[], $4::bool[]) requested (watch, cell, descriptor, kind)"
    );
    let (ids, cells, descriptors, pushed): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        changed_series.iter().map(|series| (series.id, series.cell, series.descriptor, series.pushed)).multiunzip();
    Ok(db
        .query_rows(sql, &[&ids, &cells, &descriptors, &pushed])
        .await?
        .iter()
        .map(|row| (row.get("watch"), row.get("segment_ids")))
        .collect())
}

/// Returns the measurements of each segment in `ranges` after its timestamp: the pushed ones, and those with one of
/// `purposes`.
pub async fn list_observations(
    db: &impl Db,
    ranges: &[(SegmentId, Timestamp)],
    purposes: &[Purpose],
) -> Result<HashMap<SegmentId, Vec<SeriesObservation>>> {
    let sql = sql!(
        "SELECT segment, s.*, m.*
         FROM unnest($1::uuid[], $2::timestamptz[]) ranges (segment, after),
             LATERAL (SELECT device_id, stack FROM segments WHERE id = segment OFFSET 0) s,
             LATERAL (
                 SELECT array_agg(measured_at) AS dates, array_agg(total_ns) AS times
                 FROM measurements
                 WHERE segment_id = segment
                     AND measured_at > after
                     AND status <> 'unsupported'
                     AND NOT cut_short
                     AND (purpose IS NULL OR purpose = ANY($3))
             ) m
         WHERE dates IS NOT NULL"
    );
    let (segments, start_timestamps): (Vec<_>, Vec<_>) = ranges.iter().copied().unzip();
    let read_observations = |row: &Row| {
        let device = row.get("device_id");
        let stack = hash_stack(row.get("stack"));
        let points = row.get::<Vec<Timestamp>>("dates").into_iter().zip(row.get::<Vec<_>>("times"));
        (
            row.get("segment"),
            points
                .map(|(at, time)| SeriesObservation {
                    measured_at: at.as_microsecond(),
                    device,
                    stack_hash: stack,
                    time,
                })
                .collect(),
        )
    };
    Ok(db.query_rows(sql, &[&segments, &start_timestamps, &purposes]).await?.iter().map(read_observations).collect())
}

pub async fn upsert_detectors(db: &impl Db, rows: &[DetectorRow]) -> Result<()> {
    let sql = sql!(
        "INSERT INTO watches (
             id, track_id, cell_id, descriptor_id, horizon, state, tail, suspects, failing, compared, gaps
         )
         SELECT id, track_id, cell_id, descriptor_id, horizon, state, tail, suspects, failing, compared, gaps
         FROM unnest($1::watches[])
         ON CONFLICT (id) DO UPDATE
         SET (horizon, state, tail, suspects, failing, compared, gaps) =
             (excluded.horizon, excluded.state, excluded.tail, excluded.suspects, excluded.failing,
                 excluded.compared, excluded.gaps)"
    );
    db.execute_statement(sql, &[&rows]).await.map(drop)
}

/// Returns the device's last [`CONTEXT_COUNT`] measurements before `since`, and as many from `since` on. Both lists
/// start with the one nearest to `since`.
pub async fn list_measurement_contexts(
    db: &impl Db,
    series: &PendingSeries,
    device: DeviceId,
    since: Timestamp,
    purposes: &[Purpose],
) -> Result<[Vec<MeasurementContext>; 2]> {
    let read_context = |row: &Row| {
        let labels = row.get_optional_json::<HashMap<String, String>>("labels").into_iter().flatten();
        let segment_attributes =
            [("source", "version"), ("stack", "stack")].map(|(name, column)| (name.into(), row.get(column)));
        let facts = labels.map(|(name, value)| (format!("label {name}"), value)).chain(segment_attributes).collect();
        Some(MeasurementContext { time: read_bench_time(row)?, attributes: facts })
    };
    macro_rules! select_context {
        ($comparison:literal, $order:literal) => {
            sql!(concat!(
                "SELECT version, stack, m.*
                 FROM segments s, LATERAL (
                     SELECT measured_at, labels, total_ns, kernel_ns
                     FROM measurements
                     WHERE segment_id = s.id AND measured_at ",
                $comparison,
                " $1 AND status = 'ok' AND NOT cut_short
                         AND (purpose IS NULL OR purpose = ANY($2))
                     ORDER BY measured_at ",
                $order,
                " LIMIT $7
                 ) m
                 WHERE (cell_id, descriptor_id, device_id, pushed, variant) = ($3, $4, $5, $6, '')
                 ORDER BY measured_at ",
                $order,
                " LIMIT $7"
            ))
        };
    }
    let args: QueryParameters =
        &[&since, &purposes, &series.cell, &series.descriptor, &device, &series.pushed, &CONTEXT_COUNT];
    let before = db.query_rows(select_context!("<", "DESC"), args).await?;
    let after = db.query_rows(select_context!(">=", "ASC"), args).await?;
    Ok([before, after].map(|rows| rows.iter().filter_map(read_context).collect()))
}

/// Returns each device's gaps to its peers in the track's series. A series that ended more than `max_age` before the
/// newest one is excluded.
pub async fn list_series_gaps(db: &impl Db, track: TrackId, max_age: Duration) -> Result<HashMap<DeviceId, Vec<f64>>> {
    let sql = sql!(
        "WITH own AS (
             SELECT compared, gaps, horizon
             FROM watches
             WHERE track_id = $1 AND compared <> '{}'
         )
         SELECT compared, gaps
         FROM own
         WHERE horizon > (SELECT max(horizon) FROM own) - make_interval(secs => $2)"
    );
    let read_gaps = |row: &Row| {
        row.get::<Vec<DeviceId>>("compared").into_iter().zip(row.get::<Vec<f32>>("gaps").into_iter().map(f64::from))
    };
    Ok(db.query_rows(sql, &[&track, &max_age.as_secs_f64()]).await?.iter().flat_map(read_gaps).into_group_map())
}

/// Replaces the device gaps of `track`. Each gap is in percent.
pub async fn replace_device_gaps(db: &impl Db, track: TrackId, gaps: Vec<(DeviceId, f64)>) -> Result<()> {
    let (devices, gaps): (Vec<_>, Vec<_>) = gaps.into_iter().unzip();
    db.execute_statement(sql!("DELETE FROM device_gaps WHERE track_id = $1"), &[&track]).await?;
    let sql = sql!(
        "INSERT INTO device_gaps (track_id, device_id, gap_pct)
         SELECT $1, *
         FROM unnest($2::uuid[], $3::float8[])"
    );
    db.execute_statement(sql, &[&track, &devices, &gaps]).await.map(drop)
}

/// Returns each device's gap in percent, on each of `tracks` that compares it with other devices.
pub async fn list_device_gaps(db: &impl Db, tracks: &[TrackId]) -> Result<HashMap<DeviceId, Vec<f64>>> {
    let sql = sql!("SELECT device_id, array_agg(gap_pct) AS gaps FROM device_gaps WHERE track_id = ANY($1) GROUP BY 1");
    Ok(db.query_rows(sql, &[&tracks]).await?.iter().map(|row| (row.get("device_id"), row.get("gaps"))).collect())
}

pub struct SeriesPoint {
    pub node: String,
    pub device: String,
    pub measured_at: Timestamp,
    pub total_ns: Nanos,
}

/// Returns the latest measured times of `descriptor` in `cell`, oldest first.
pub async fn list_recent_points(db: &impl Db, cell: CellId, descriptor: DescriptorId) -> Result<Vec<SeriesPoint>> {
    let sql = sql!(
        "WITH own AS (
             SELECT id, device_id
             FROM segments
             WHERE (cell_id, descriptor_id, variant) = ($1, $2, '')
         ), shown AS (
             SELECT device_id
             FROM own
             GROUP BY 1
             ORDER BY device_id IN (
                 SELECT device_id
                 FROM findings
                 WHERE track_id = (SELECT track_id FROM cells WHERE id = $1) AND (cell_id, descriptor_id) = ($1, $2)
             ) DESC, count(*) DESC, 1
             LIMIT 8
         )
         SELECT *
         FROM (
             SELECT node, local_id, m.*
             FROM shown
             JOIN own USING (device_id)
             JOIN devices d ON d.id = device_id,
                 LATERAL (
                     SELECT measured_at, total_ns
                     FROM measurements
                     WHERE segment_id = own.id AND status = 'ok' AND NOT cut_short
                     ORDER BY measured_at DESC
                     LIMIT 400
                 ) m
             ORDER BY measured_at DESC
             LIMIT 1500
         ) latest
         ORDER BY measured_at"
    );
    let read_point = |row: &Row| SeriesPoint {
        node: row.get("node"),
        device: row.get("local_id"),
        measured_at: row.get("measured_at"),
        total_ns: row.get("total_ns"),
    };
    Ok(db.query_rows(sql, &[&cell, &descriptor]).await?.iter().map(read_point).collect())
}
