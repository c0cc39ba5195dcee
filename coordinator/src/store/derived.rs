//! Stores the data that is derived from measurements, and the markers that flag it as outdated.

use std::collections::HashMap;

use benchfleet_shared::{
    api::HistoryQuery,
    ids::{CellId, DescriptorId, SegmentId, TrackId},
    measurement::{Nanos, Status},
    pick::PickChange,
    report::ChangedPick,
    values::Descriptor,
};
use benchfleet_tuning::selection::{
    serving::StoredPick,
    speeds::DescriptorTiming,
    standings::Standing,
    summary::{Segment, SegmentSummary},
};
use itertools::Itertools;
use jiff::Timestamp;
use postgres_types::{Json, ToSql};

use super::{
    connection::{Db, Row},
    statement::sql,
};
use crate::{
    error::Result,
    store::{
        measurements::read_bench_time,
        standings_codec::{decode_standings, encode_standings},
    },
};

pub async fn list_outdated_tracks(db: &impl Db) -> Result<Vec<TrackId>> {
    db.query_column(sql!("SELECT DISTINCT track_id FROM outdated"), &[]).await
}

pub async fn is_track_outdated(db: &impl Db, track: TrackId) -> Result<bool> {
    Ok(db.query_row(sql!("SELECT FROM outdated WHERE track_id = $1 LIMIT 1"), &[&track]).await?.is_some())
}

pub async fn mark_cell_outdated(db: &impl Db, cell: CellId) -> Result<()> {
    db.execute_statement(
        sql!("INSERT INTO outdated (track_id, cell_id) SELECT track_id, id FROM cells WHERE id = $1"),
        &[&cell],
    )
    .await
    .map(drop)
}

/// Deletes the track's markers, and returns each outdated cell with its segments that have new measurements. Concurrent
/// derivations of `track` block until the transaction ends; other transactions see the markers until then.
pub async fn take_outdated_cells(db: &impl Db, track: TrackId) -> Result<HashMap<CellId, Vec<SegmentId>>> {
    db.query_rows(sql!("SELECT pg_advisory_xact_lock($1)"), &[&track.to_seed().cast_signed()]).await?;
    let sql = sql!(
        "WITH taken AS (
             DELETE FROM outdated WHERE track_id = $1 RETURNING *
         ), forwarded AS (
             INSERT INTO unwatched (track_id, segment_ids, earliest)
             SELECT track_id, segment_ids, earliest
             FROM taken
             WHERE added > 0
         ), tallied AS (
             INSERT INTO tallies (track_id, measurements)
             SELECT $1, coalesce(sum(added), 0)
             FROM taken
             ON CONFLICT (track_id) DO UPDATE
             SET measurements = tallies.measurements + excluded.measurements
         )
         SELECT cell_id, array_remove(array_agg(DISTINCT segment), NULL) AS segment_ids
         FROM taken
         LEFT JOIN LATERAL unnest(segment_ids) segment ON true
         GROUP BY cell_id"
    );
    Ok(db.query_rows(sql, &[&track]).await?.iter().map(|row| (row.get("cell_id"), row.get("segment_ids"))).collect())
}

#[derive(Debug, ToSql)]
#[postgres(name = "summaries")]
struct SummaryRow {
    segment_id: SegmentId,
    measured_at: Timestamp,
    status: Status,
    total_ns: Option<Nanos>,
    kernel_ns: Option<Vec<Nanos>>,
    time_count: i32,
    noise: Option<f64>,
    is_future_dated: bool,
}

pub async fn upsert_summaries(db: &impl Db, summaries: Vec<(SegmentId, SegmentSummary)>) -> Result<()> {
    let build_row = |(segment_id, SegmentSummary { measured_at, status, time, time_count, noise, is_future_dated })| {
        let (total_ns, kernel_ns) = time.map(|time| (time.total_ns, time.kernel_ns)).unzip();
        let time_count = time_count as i32;
        SummaryRow { segment_id, measured_at, status, total_ns, kernel_ns, time_count, noise, is_future_dated }
    };
    let sql = sql!(
        "INSERT INTO summaries (
             segment_id, measured_at, status, total_ns, kernel_ns, time_count, noise, is_future_dated
         )
         SELECT segment_id, measured_at, status, total_ns, kernel_ns, time_count, noise, is_future_dated
         FROM unnest($1::summaries[])
         ON CONFLICT (segment_id) DO UPDATE
         SET (measured_at, status, total_ns, kernel_ns, time_count, noise, is_future_dated)
             = (excluded.measured_at, excluded.status, excluded.total_ns, excluded.kernel_ns, excluded.time_count,
                 excluded.noise, excluded.is_future_dated)"
    );
    db.execute_statement(sql, &[&summaries.into_iter().map(build_row).collect_vec()]).await.map(drop)
}

pub async fn list_pushed_segments(db: &impl Db, cells: &[CellId]) -> Result<HashMap<CellId, Vec<Segment>>> {
    let sql = sql!(
        "SELECT cell_id, descriptor_id, device_id, version, stack, summaries.*
         FROM segments
         JOIN summaries ON segment_id = id
         WHERE cell_id = ANY($1) AND variant = ''"
    );
    let read_segment = |row: &Row| Segment {
        descriptor: row.get("descriptor_id"),
        device: row.get("device_id"),
        version: row.get("version"),
        stack: row.get("stack"),
        summary: SegmentSummary {
            measured_at: row.get("measured_at"),
            status: row.get("status"),
            time: read_bench_time(row),
            time_count: row.get::<i32>("time_count") as usize,
            noise: row.get("noise"),
            is_future_dated: row.get("is_future_dated"),
        },
    };
    Ok(db.query_rows(sql, &[&cells]).await?.iter().map(|row| (row.get("cell_id"), read_segment(row))).into_group_map())
}

pub async fn list_descriptors(db: &impl Db, ids: &[DescriptorId]) -> Result<HashMap<DescriptorId, Descriptor>> {
    let rows = db.query_rows(sql!("SELECT id, params FROM descriptors WHERE id = ANY($1)"), &[&ids]).await?;
    Ok(rows.iter().map(|row| (row.get("id"), row.get_json("params"))).collect())
}

/// A cell's pick on one stack, with the standings there.
pub struct PickDecision {
    pub cell: CellId,
    pub stored: StoredPick,
    pub standings: Vec<Standing>,
    pub speeds: Vec<DescriptorTiming>,
    pub is_unlinked: bool,
}

/// Replaces the picks of `cells` with `decisions`.
pub async fn replace_picks(db: &impl Db, cells: &[CellId], decisions: &[PickDecision]) -> Result<()> {
    db.execute_statement(sql!("DELETE FROM picks WHERE cell_id = ANY($1)"), &[&cells]).await?;
    let (cells, stacks, bodies, standings): (Vec<CellId>, Vec<_>, Vec<_>, Vec<_>) = decisions
        .iter()
        .map(|decision| {
            (decision.cell, &decision.stored.pick.stack, Json(&decision.stored), encode_standings(&decision.standings))
        })
        .multiunzip();
    let sql = sql!(
        "INSERT INTO picks (cell_id, stack, body, standings, speeds, unlinked)
         SELECT *
         FROM unnest($1::uuid[], $2::text[], $3::json[], $4::bytea[], $5::json[], $6::bool[])"
    );
    let (speeds, unlinked): (Vec<_>, Vec<_>) = decisions
        .iter()
        .map(|decision| ((!decision.speeds.is_empty()).then_some(Json(&decision.speeds)), decision.is_unlinked))
        .unzip();
    db.execute_statement(sql, &[&cells, &stacks, &bodies, &standings, &speeds, &unlinked]).await.map(drop)
}

/// The maximum number of cells, per class and stack, whose device speeds are read.
const MAX_TIMING_CELLS: i64 = 50;

/// Device speeds by class and stack.
pub type TimingsByClassAndStack = HashMap<(String, String), Vec<DescriptorTiming>>;

/// Returns the track's cells that need device speeds from other problems, and those speeds, from at most
/// [`MAX_TIMING_CELLS`] cells per class and stack.
pub async fn list_unlinked_cells(db: &impl Db, track: TrackId) -> Result<(Vec<CellId>, TimingsByClassAndStack)> {
    let sql = sql!("SELECT DISTINCT id FROM picks JOIN cells ON id = cell_id WHERE track_id = $1 AND unlinked");
    let cells: Vec<CellId> = db.query_column(sql, &[&track]).await?;
    let sql = sql!(
        "SELECT *
         FROM (
             SELECT device_class, stack, speeds,
                 row_number() OVER (PARTITION BY device_class, stack ORDER BY id) AS ordinal
             FROM picks
             JOIN cells ON id = cell_id
             WHERE track_id = $1 AND speeds IS NOT NULL AND $2
         ) numbered
         WHERE ordinal <= $3
         ORDER BY ordinal"
    );
    let read_timings = |row: &Row| {
        row.get_json::<Vec<DescriptorTiming>>("speeds")
            .into_iter()
            .map(|timing| ((row.get("device_class"), row.get("stack")), timing))
            .collect_vec()
    };
    let timings = db
        .query_rows(sql, &[&track, &!cells.is_empty(), &MAX_TIMING_CELLS])
        .await?
        .iter()
        .flat_map(read_timings)
        .into_group_map();
    Ok((cells, timings))
}

/// Returns the standings for each pair of cell and stack in `keys`.
pub async fn list_standings(db: &impl Db, keys: Vec<(CellId, &str)>) -> Result<HashMap<CellId, Vec<Standing>>> {
    let (cells, stacks): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
    let sql = sql!(
        "SELECT cell_id, standings
         FROM unnest($1::uuid[], $2::text[]) requested (cell_id, stack)
         JOIN picks USING (cell_id, stack)"
    );
    let read_standings = |row: &Row| (row.get("cell_id"), decode_standings(row.get("standings")));
    Ok(db.query_rows(sql, &[&cells, &stacks]).await?.iter().map(read_standings).collect())
}

pub async fn insert_pick_changes(db: &impl Db, track: TrackId, changes: &[PickChange]) -> Result<()> {
    let sql = sql!("INSERT INTO pick_changes (track_id, body) SELECT $1, unnest($2::json[])");
    db.execute_statement(sql, &[&track, &changes.iter().map(Json).collect_vec()]).await.map(drop)
}

pub async fn list_pick_changes(
    db: &impl Db,
    track: TrackId,
    query: &HistoryQuery,
    limit: u32,
) -> Result<Vec<PickChange>> {
    let sql = sql!(
        "SELECT body
         FROM pick_changes
         WHERE track_id = $1 AND ($2::text IS NULL OR body ->> 'device_class' = $2)
         ORDER BY id DESC
         LIMIT $3 OFFSET $4"
    );
    Ok(db
        .query_rows(sql, &[&track, &query.class, &i64::from(limit), &i64::from(query.offset)])
        .await?
        .iter()
        .map(|row| row.get_json("body"))
        .collect())
}

/// Returns the pick changes on `tracks` between `from` and `to`, with their workloads, oldest first.
pub async fn list_pick_changes_between(
    db: &impl Db,
    tracks: &[TrackId],
    from: Timestamp,
    to: Timestamp,
) -> Result<Vec<ChangedPick>> {
    let sql = sql!(
        "SELECT workload, body
         FROM pick_changes p
         JOIN tracks t ON t.id = track_id
         WHERE track_id = ANY($1) AND (body ->> 'at')::timestamptz BETWEEN $2 AND $3
         ORDER BY p.id"
    );
    let read_change = |row: &Row| ChangedPick { workload: row.get("workload"), change: row.get_json("body") };
    Ok(db.query_rows(sql, &[&tracks, &from, &to]).await?.iter().map(read_change).collect())
}

pub async fn list_track_picks(db: &impl Db, track: TrackId) -> Result<Vec<StoredPick>> {
    let sql = sql!("SELECT body FROM picks JOIN cells ON id = cell_id WHERE track_id = $1");
    Ok(db.query_rows(sql, &[&track]).await?.iter().map(|row| row.get_json("body")).collect())
}

pub async fn list_cell_picks(db: &impl Db, cells: &[CellId]) -> Result<HashMap<CellId, Vec<StoredPick>>> {
    let rows = db.query_rows(sql!("SELECT cell_id, body FROM picks WHERE cell_id = ANY($1)"), &[&cells]).await?;
    Ok(rows.iter().map(|row| (row.get("cell_id"), row.get_json("body"))).into_group_map())
}
