//! Stores the entities that measurements refer to. Their ids are hashes, so they are inserted without a prior lookup.

use std::collections::BTreeMap;

use benchfleet_shared::{
    api::WorkloadSummary,
    device::DeviceName,
    ids::{CellId, DefinitionId, DescriptorId, DeviceId, SegmentId, TrackId},
    measurement::{MAIN_TRACK, Measurement},
    values::{Descriptor, Problem},
};
use itertools::Itertools;
use postgres_types::{Json, ToSql};

use super::{
    connection::{Db, Row},
    statement::sql,
};
use crate::error::Result;

/// Returns the id of the same cell on `main`, whose trials other tracks reuse.
pub fn compute_main_cell_id(workload: &str, problem: &Problem, device_class: &str) -> CellId {
    CellId::new(TrackId::new(workload, MAIN_TRACK), problem.to_id(), device_class)
}

#[derive(Debug, ToSql)]
#[postgres(name = "tracks")]
struct TrackRow<'a> {
    id: TrackId,
    workload: &'a str,
    name: &'a str,
    definition_id: Option<DefinitionId>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "cells")]
struct CellRow<'a> {
    id: CellId,
    track_id: TrackId,
    problem: Json<&'a Problem>,
    device_class: &'a str,
}

#[derive(Debug, ToSql)]
#[postgres(name = "descriptors")]
struct DescriptorRow<'a> {
    id: DescriptorId,
    params: Json<&'a Descriptor>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "segments")]
struct SegmentRow<'a> {
    id: SegmentId,
    cell_id: CellId,
    descriptor_id: DescriptorId,
    device_id: DeviceId,
    version: &'a str,
    stack: &'a str,
    pushed: bool,
    variant: &'a str,
}

/// A batch of rows to insert if they are missing. The rows are sorted by key, so that two writers cannot deadlock.
#[derive(Default)]
pub struct CatalogueBatch<'a> {
    tracks: BTreeMap<TrackId, TrackRow<'a>>,
    cells: BTreeMap<CellId, CellRow<'a>>,
    descriptors: BTreeMap<DescriptorId, DescriptorRow<'a>>,
    devices: BTreeMap<DeviceId, &'a DeviceName>,
    segments: BTreeMap<SegmentId, SegmentRow<'a>>,
}

impl<'a> CatalogueBatch<'a> {
    pub fn add_track(&mut self, workload: &'a str, name: &'a str) -> TrackId {
        let id = TrackId::new(workload, name);
        self.tracks.insert(id, TrackRow { id, workload, name, definition_id: None });
        id
    }

    pub fn add_cell(
        &mut self,
        workload: &'a str,
        track: &'a str,
        problem: &'a Problem,
        device_class: &'a str,
    ) -> CellId {
        let track_id = self.add_track(workload, track);
        let id = CellId::new(track_id, problem.to_id(), device_class);
        self.cells.insert(id, CellRow { id, track_id, problem: Json(problem), device_class });
        id
    }

    pub fn add_segment(&mut self, measurement: &'a Measurement) -> SegmentId {
        let cell_id =
            self.add_cell(&measurement.workload, &measurement.track, &measurement.problem, &measurement.device.class);
        let descriptor_id = measurement.params.to_id();
        let device_id = measurement.device.to_id();
        let pushed = measurement.origin.is_none();
        let id = measurement.compute_segment_id(cell_id, descriptor_id, device_id);
        self.descriptors.insert(descriptor_id, DescriptorRow { id: descriptor_id, params: Json(&measurement.params) });
        self.devices.insert(device_id, &measurement.device);
        let version = &measurement.version;
        let stack = &measurement.stack;
        let variant = measurement.variant.as_deref().unwrap_or_default();
        self.segments.insert(id, SegmentRow { id, cell_id, descriptor_id, device_id, version, stack, pushed, variant });
        id
    }

    pub async fn insert_rows(&self, db: &impl Db) -> Result<()> {
        let sql = sql!(
            "INSERT INTO tracks (id, workload, name)
             SELECT id, workload, name
             FROM unnest($1::tracks[])
             ON CONFLICT DO NOTHING"
        );
        db.execute_statement(sql, &[&self.tracks.values().collect_vec()]).await?;

        let sql = sql!(
            "INSERT INTO cells (id, track_id, problem, device_class)
             SELECT id, track_id, problem, device_class
             FROM unnest($1::cells[])
             ON CONFLICT DO NOTHING"
        );
        db.execute_statement(sql, &[&self.cells.values().collect_vec()]).await?;

        let sql = sql!(
            "INSERT INTO descriptors (id, params)
             SELECT id, params
             FROM unnest($1::descriptors[])
             ON CONFLICT DO NOTHING"
        );
        db.execute_statement(sql, &[&self.descriptors.values().collect_vec()]).await?;

        let (ids, nodes, local_ids, classes): (Vec<DeviceId>, Vec<_>, Vec<_>, Vec<_>) =
            self.devices.iter().map(|(id, name)| (*id, &name.node, &name.id, &name.class)).multiunzip();
        let sql = sql!(
            "INSERT INTO devices (id, node, local_id, class)
             SELECT *
             FROM unnest($1::uuid[], $2::text[], $3::text[], $4::text[])
             ON CONFLICT DO NOTHING"
        );
        db.execute_statement(sql, &[&ids, &nodes, &local_ids, &classes]).await?;

        let sql = sql!(
            "INSERT INTO segments (id, cell_id, descriptor_id, device_id, version, stack, pushed, variant)
             SELECT id, cell_id, descriptor_id, device_id, version, stack, pushed, variant
             FROM unnest($1::segments[])
             ON CONFLICT DO NOTHING"
        );
        db.execute_statement(sql, &[&self.segments.values().collect_vec()]).await.map(drop)
    }
}

pub struct StoredTrack {
    pub id: TrackId,
    pub workload: String,
    pub definition: Option<DefinitionId>,
}

fn read_track(row: &Row) -> StoredTrack {
    StoredTrack { id: row.get("id"), workload: row.get("workload"), definition: row.get("definition_id") }
}

pub async fn get_track(db: &impl Db, id: TrackId) -> Result<Option<StoredTrack>> {
    let sql = sql!("SELECT id, workload, definition_id FROM tracks WHERE id = $1");
    Ok(db.query_row(sql, &[&id]).await?.as_ref().map(read_track))
}

pub async fn list_track_names(db: &impl Db, workload: &str) -> Result<Vec<String>> {
    db.query_column(sql!("SELECT name FROM tracks WHERE workload = $1 ORDER BY name"), &[&workload]).await
}

/// Returns the track called `name` of each workload that has one.
pub async fn list_tracks_by_name(db: &impl Db, name: &str) -> Result<Vec<StoredTrack>> {
    let rows = db
        .query_rows(sql!("SELECT id, workload, definition_id FROM tracks WHERE name = $1 ORDER BY workload"), &[&name])
        .await?;
    Ok(rows.iter().map(read_track).collect())
}

/// Sets the current definition of `track`. A change marks its cells as outdated, because picks must lie in the new
/// definition's space.
pub async fn set_definition(db: &impl Db, track: TrackId, definition: DefinitionId) -> Result<()> {
    let sql = sql!(
        "WITH changed AS (
             UPDATE tracks
             SET definition_id = $2
             WHERE id = $1 AND definition_id IS DISTINCT FROM $2
             RETURNING id
         )
         INSERT INTO outdated (track_id, cell_id)
         SELECT track_id, cells.id
         FROM cells
         JOIN changed ON changed.id = track_id"
    );
    db.execute_statement(sql, &[&track, &definition]).await.map(drop)
}

/// A cell, without its track.
pub struct NamedCell {
    pub workload: String,
    pub problem: Problem,
    pub device_class: String,
}

impl NamedCell {
    pub(super) fn from_row(row: &Row) -> Self {
        Self { workload: row.get("workload"), problem: row.get_json("problem"), device_class: row.get("device_class") }
    }
}

pub struct StoredCell {
    pub id: CellId,
    pub problem: Problem,
    pub device_class: String,
}

fn read_cell(row: &Row) -> StoredCell {
    StoredCell { id: row.get("id"), problem: row.get_json("problem"), device_class: row.get("device_class") }
}

pub async fn list_cells(db: &impl Db, ids: &[CellId]) -> Result<Vec<StoredCell>> {
    Ok(db.query_rows(sql!("SELECT * FROM cells WHERE id = ANY($1)"), &[&ids]).await?.iter().map(read_cell).collect())
}

/// Returns the problems on `tracks` that are stored with a whole float, such as `4096.0`.
pub async fn list_problems_with_whole_floats(db: &impl Db, tracks: &[TrackId]) -> Result<Vec<(TrackId, Problem)>> {
    let sql =
        sql!(r"SELECT track_id, problem FROM cells WHERE track_id = ANY($1) AND problem::text ~ '\.0[,}]' ORDER BY id");
    Ok(db.query_rows(sql, &[&tracks]).await?.iter().map(|row| (row.get("track_id"), row.get_json("problem"))).collect())
}

pub async fn list_track_cells(db: &impl Db, track: TrackId) -> Result<Vec<StoredCell>> {
    Ok(db.query_rows(sql!("SELECT * FROM cells WHERE track_id = $1"), &[&track]).await?.iter().map(read_cell).collect())
}

/// Returns the workload called `name`, or all workloads if `name` is `None`.
pub async fn list_workloads(db: &impl Db, name: Option<&str>) -> Result<Vec<WorkloadSummary>> {
    let sql = sql!(
        "SELECT workload,
             sum(
                 coalesce((SELECT measurements FROM tallies WHERE track_id = t.id), 0)
                 + (SELECT coalesce(sum(added), 0) FROM outdated WHERE track_id = t.id)
             )::bigint AS measurement_count
         FROM tracks t
         WHERE $1::text IS NULL OR workload = $1
         GROUP BY workload
         ORDER BY workload"
    );
    let rows = db.query_rows(sql, &[&name]).await?;
    Ok(rows
        .iter()
        .map(|row| WorkloadSummary { name: row.get("workload"), measurements: row.get("measurement_count") })
        .collect())
}
