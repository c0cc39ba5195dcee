//! Stores a search's trials.

use benchfleet_shared::{
    ids::{DescriptorId, MeasurementId, SearchId},
    measurement::{Measurement, Nanos, Purpose, Status},
    values::Descriptor,
};
use benchfleet_tuning::{
    eligibility::TrialResult,
    search::{StoredTrial, TrialRecord, TrialState},
};
use benchfleet_workload::space::{Point, Space};
use itertools::Itertools;
use postgres_types::ToSql;

use super::{
    connection::{Db, Row},
    statement::sql,
};
use crate::error::Result;

#[derive(Debug, ToSql)]
#[postgres(name = "trials")]
struct TrialRow {
    search_id: SearchId,
    descriptor_id: DescriptorId,
    point: Vec<i32>,
    reused: bool,
    shortlisted: bool,
    attempts: i32,
    measurement_id: Option<MeasurementId>,
    status: Option<Status>,
    total_ns: Option<Nanos>,
    cut_short: bool,
    recalled: bool,
    step: i32,
    compile_ns: Option<Nanos>,
}

pub struct NewTrial<'a> {
    pub descriptor: DescriptorId,
    pub point: Point,
    /// The earlier result that the trial reuses, if any.
    pub reused_result: Option<&'a TrialResult>,
}

impl NewTrial<'_> {
    /// Returns `None` if the descriptor is not in the space.
    pub fn from_descriptor(space: &Space, params: &Descriptor) -> Option<Self> {
        Some(Self { descriptor: params.to_id(), point: space.definition.find_point(params)?, reused_result: None })
    }
}

/// Inserts the `trials` that the search does not have yet. If `shortlisted` is set, an existing trial that was stopped
/// early is marked to be measured again.
pub async fn insert_trials(
    db: &impl Db,
    search_id: SearchId,
    trials: &[NewTrial<'_>],
    shortlisted: bool,
) -> Result<()> {
    let build_row = |NewTrial { descriptor, point, reused_result: earlier }: &NewTrial| TrialRow {
        search_id,
        descriptor_id: *descriptor,
        point: point.iter().map(|index| index.cast_signed()).collect(),
        reused: earlier.is_some(),
        shortlisted,
        attempts: 0,
        measurement_id: earlier.map(|earlier| earlier.measurement),
        status: earlier.map(|earlier| earlier.evidence.status),
        total_ns: earlier.and_then(|earlier| Some(earlier.time.as_ref()?.total_ns)),
        cut_short: earlier.is_some_and(|earlier| earlier.is_stopped_early),
        recalled: false,
        step: 0,
        compile_ns: None,
    };
    let sql = sql!(
        "INSERT INTO trials (
             search_id, descriptor_id, point, reused, shortlisted, measurement_id, status, total_ns, cut_short, step
         )
         SELECT search_id, descriptor_id, point, reused, shortlisted, measurement_id, status, total_ns, cut_short,
             (SELECT step FROM searches WHERE id = $2)
         FROM unnest($1::trials[])
         ON CONFLICT (search_id, descriptor_id) DO UPDATE
         SET recalled = true, attempts = 0, step = excluded.step
         WHERE excluded.shortlisted AND trials.cut_short"
    );
    if !trials.is_empty() {
        db.execute_statement(sql, &[&trials.iter().map(build_row).collect_vec(), &search_id]).await?;
    }
    Ok(())
}

/// Sets the results of the trials that `measurements` answer, unless they already have one. A later measurement, from
/// an expired lease, is stored but does not change the trial.
pub async fn set_trial_results(db: &impl Db, measurements: &[Measurement]) -> Result<()> {
    let answers = measurements.iter().filter_map(|measurement| {
        let origin = measurement
            .origin
            .as_ref()
            .filter(|origin| !matches!(origin.purpose, Purpose::Final | Purpose::Overhead))?;
        Some((origin.search, measurement.params.to_id(), measurement.id, origin.compile_ns))
    });
    let answers = answers.unique_by(|(search, descriptor, ..)| (*search, *descriptor)).sorted();
    let (searches, descriptors, ids, compile_times): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = answers.multiunzip();
    let sql = sql!(
        "UPDATE trials t
         SET (measurement_id, status, total_ns, cut_short, recalled)
             = (SELECT id, status, total_ns, cut_short, false FROM measurements WHERE id = answer.id),
             compile_ns = answer.compile_ns
         FROM unnest($1::uuid[], $2::uuid[], $3::uuid[], $4::bigint[]) answer (search_id, descriptor_id, id, compile_ns)
         WHERE (t.search_id, t.descriptor_id) = (answer.search_id, answer.descriptor_id)
             AND (measurement_id IS NULL OR recalled)"
    );
    if !ids.is_empty() {
        db.execute_statement(sql, &[&searches, &descriptors, &ids, &compile_times]).await?;
    }
    Ok(())
}

/// Increments the attempt count of each of `descriptors` that has no result, because any of them may have been running
/// when its job ended.
pub async fn increment_attempt_counts(db: &impl Db, search: SearchId, descriptors: &[DescriptorId]) -> Result<()> {
    let sql = sql!(
        "UPDATE trials
         SET attempts = attempts + 1
         WHERE search_id = $1 AND descriptor_id = ANY($2) AND (status IS NULL OR recalled)"
    );
    db.execute_statement(sql, &[&search, &descriptors]).await.map(drop)
}

/// Resets the attempt counts of the trials without a result. Call it when a device turns out to have caused the
/// failures.
pub async fn reset_attempts(db: &impl Db, search: SearchId) -> Result<()> {
    db.execute_statement(sql!("UPDATE trials SET attempts = 0 WHERE search_id = $1 AND status IS NULL"), &[&search])
        .await
        .map(drop)
}

/// Makes the trials pending again whose failures have been overruled.
pub async fn reopen_overruled_trials(db: &impl Db, search: SearchId) -> Result<()> {
    let sql = sql!(
        "UPDATE trials t
         SET (measurement_id, status, reused, attempts, step)
             = (SELECT NULL::uuid, NULL::status, false, 0, step FROM searches WHERE id = $1)
         FROM overruled_failures o
         WHERE search_id = $1 AND status <> 'ok' AND o.measurement_id = t.measurement_id"
    );
    db.execute_statement(sql, &[&search]).await.map(drop)
}

pub async fn has_any_result(db: &impl Db, search: SearchId, descriptors: &[DescriptorId]) -> Result<bool> {
    let sql =
        sql!("SELECT FROM trials WHERE search_id = $1 AND descriptor_id = ANY($2) AND status IS NOT NULL LIMIT 1");
    Ok(db.query_row(sql, &[&search, &descriptors]).await?.is_some())
}

/// Deletes the trials whose outputs may have been verified against a consensus descriptor, so that they are scheduled
/// again.
pub async fn delete_verified_trials(db: &impl Db, search: SearchId) -> Result<()> {
    db.execute_statement(
        sql!("DELETE FROM trials WHERE search_id = $1 AND status IN ('ok', 'wrong_result')"),
        &[&search],
    )
    .await
    .map(drop)
}

/// Returns the search's trials, in the order in which they were queued.
pub async fn list_trials(db: &impl Db, search: SearchId) -> Result<Vec<TrialRecord>> {
    Ok(list_trials_since(db, search, 0, &[]).await?.into_iter().map(|(_, record)| record).collect())
}

/// Returns the trials that were queued in `first_step` or later, and those of `descriptors`.
pub async fn list_trials_since(
    db: &impl Db,
    search: SearchId,
    first_step: i32,
    descriptors: &[DescriptorId],
) -> Result<Vec<(DescriptorId, TrialRecord)>> {
    let sql = sql!(
        "SELECT descriptor_id, point, status, total_ns, compile_ns, attempts,
             CASE WHEN status = 'wrong_result' THEN (
                 SELECT output_check <> 'unchecked'
                 FROM measurements
                 WHERE id = measurement_id
             ) END AS has_mismatch,
             shortlisted OR recalled AS shortlisted, cut_short, recalled
         FROM (
             SELECT * FROM trials WHERE search_id = $1 AND step >= $2 AND step >= 0
             UNION ALL
             SELECT t.*
             FROM unnest($3::uuid[]) requested,
                 LATERAL (SELECT * FROM trials WHERE (search_id, descriptor_id) = ($1, requested) LIMIT 1) t
             WHERE step < $2
         ) changed
         ORDER BY step, descriptor_id"
    );
    let read_trial = |row: &Row| TrialRecord {
        point: row.get::<Vec<i32>>("point").iter().map(|index| index.cast_unsigned()).collect(),
        is_shortlisted: row.get("shortlisted"),
        compile_time: row.get("compile_ns"),
        was_lost: row.get::<i32>("attempts") > 0,
        state: TrialState::from(StoredTrial {
            status: row.get("status"),
            total_ns: row.get("total_ns"),
            attempts: row.get("attempts"),
            is_stopped_early: row.get("cut_short"),
            needs_full_measurement: row.get("recalled"),
            has_mismatch: row.get::<Option<bool>>("has_mismatch").unwrap_or(false),
        }),
    };
    let rows = db.query_rows(sql, &[&search, &first_step, &descriptors]).await?;
    Ok(rows.iter().map(|row| (row.get("descriptor_id"), read_trial(row))).collect())
}
