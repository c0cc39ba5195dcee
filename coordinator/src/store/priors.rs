//! Reads the results of other searches, which a search uses as priors.

use benchfleet_shared::{
    ids::{CellId, TrackId},
    measurement::Nanos,
    values::{Descriptor, Problem},
};

use super::{
    connection::{Db, Row},
    statement::sql,
};
use crate::error::Result;

/// The number of a source's fastest descriptors that a prior includes.
const FASTEST_COUNT: i64 = 100;
/// The size of the additional sample that a prior takes from all of the source's descriptors.
const SAMPLE_SIZE: i64 = 200;

/// A cell's measurements under the version and stack of one of its picks.
pub struct PriorSource {
    pub cell: CellId,
    pub problem: Problem,
    pub device_class: String,
    pub version: String,
    pub stack: String,
}

pub async fn list_prior_sources(db: &impl Db, tracks: &[TrackId]) -> Result<Vec<PriorSource>> {
    let sql = sql!(
        "SELECT id, problem, device_class, stack, body #>> '{pick,version}' AS version
         FROM picks
         JOIN cells ON id = cell_id
         WHERE track_id = ANY($1)
         ORDER BY id, stack"
    );
    let read_source = |row: &Row| PriorSource {
        cell: row.get("id"),
        problem: row.get_json("problem"),
        device_class: row.get("device_class"),
        version: row.get("version"),
        stack: row.get("stack"),
    };
    Ok(db.query_rows(sql, &[&tracks]).await?.iter().map(read_source).collect())
}

/// Returns the latest results of the source's fastest descriptors and of a sample of the others. A failure's time is
/// `None`.
pub async fn list_prior_results(db: &impl Db, source: &PriorSource) -> Result<Vec<(Descriptor, Option<Nanos>)>> {
    let sql = sql!(
        "WITH latest AS (
             SELECT DISTINCT ON (descriptor_id) descriptor_id, m.total_ns
             FROM segments s,
                 LATERAL (
                     SELECT total_ns, measured_at
                     FROM measurements
                     WHERE segment_id = s.id
                     ORDER BY measured_at DESC
                     LIMIT 1
                 ) m
             WHERE cell_id = $1 AND version = $2 AND stack = $3 AND variant = ''
             ORDER BY descriptor_id, measured_at DESC
         )
         SELECT params, total_ns
         FROM descriptors d
         JOIN (
             (TABLE latest ORDER BY total_ns LIMIT $4)
             UNION (TABLE latest ORDER BY descriptor_id LIMIT $5)
         ) chosen ON d.id = descriptor_id"
    );
    let rows =
        db.query_rows(sql, &[&source.cell, &source.version, &source.stack, &FASTEST_COUNT, &SAMPLE_SIZE]).await?;
    Ok(rows.iter().map(|row| (row.get_json("params"), row.get("total_ns"))).collect())
}
