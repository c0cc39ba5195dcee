//! Stores the descriptors that are wrong or crash in each cell.

use std::collections::HashSet;

use benchfleet_shared::ids::{CellId, DescriptorId, TrackId};
use benchfleet_tuning::selection::cell::Defect;
use itertools::Itertools;

use super::{
    connection::{Db, Row},
    statement::sql,
};
use crate::error::Result;

/// Makes `defects` the only ones of `cells`.
pub async fn replace_defects(db: &impl Db, cells: &[CellId], defects: &[(CellId, Defect)]) -> Result<()> {
    let sql = sql!(
        "WITH current (cell_id, version, descriptor_id) AS (
             SELECT * FROM unnest($2::uuid[], $3::text[], $4::uuid[])
         ), deleted AS (
             DELETE FROM defects d
             WHERE cell_id = ANY($1)
                 AND NOT EXISTS (
                     SELECT FROM current c
                     WHERE (c.cell_id, c.version, c.descriptor_id) = (d.cell_id, d.version, d.descriptor_id)
                 )
         )
         INSERT INTO defects (cell_id, version, descriptor_id)
         TABLE current
         ON CONFLICT DO NOTHING"
    );
    let (defect_cells, versions, descriptors): (Vec<CellId>, Vec<_>, Vec<_>) =
        defects.iter().map(|(cell, defect)| (*cell, &defect.version, defect.descriptor)).multiunzip();
    db.execute_statement(sql, &[&cells, &defect_cells, &versions, &descriptors]).await.map(drop)
}

/// Returns the defects on `tracks` that apply to each pair of a device class and a descriptor in `keys`. One from
/// another class applies unless this class has passed the descriptor on that problem and version.
pub async fn list_class_defects(
    db: &impl Db,
    tracks: &[TrackId],
    keys: Vec<(&str, DescriptorId)>,
) -> Result<HashSet<(String, Defect)>> {
    let sql = sql!(
        "SELECT DISTINCT requested.device_class, version, descriptor_id
         FROM cells c
         JOIN defects d ON cell_id = c.id
         JOIN unnest($2::text[], $3::uuid[]) requested (device_class, descriptor_id) USING (descriptor_id)
         WHERE track_id = ANY($1)
             AND (c.device_class = requested.device_class OR NOT EXISTS (
                 SELECT FROM cells own
                 JOIN segments s ON s.cell_id = own.id
                 JOIN measurements ON segment_id = s.id
                 WHERE own.track_id = ANY($1) AND own.device_class = requested.device_class
                     AND own.problem::jsonb = c.problem::jsonb
                     AND (s.descriptor_id, s.version) = (d.descriptor_id, d.version) AND status = 'ok'
             ))"
    );
    let read_defect = |row: &Row| {
        (row.get("device_class"), Defect { version: row.get("version"), descriptor: row.get("descriptor_id") })
    };
    let (classes, descriptors): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
    Ok(db.query_rows(sql, &[&tracks, &classes, &descriptors]).await?.iter().map(read_defect).collect())
}
