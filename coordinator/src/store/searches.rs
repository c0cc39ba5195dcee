//! Stores searches. Any change to a search or its jobs first locks the search's row.

use std::{sync::Arc, time::Duration};

use benchfleet_shared::{
    api::RunState,
    device::{DeviceTarget, build_command_stack},
    ids::{CellId, ContentHash, DefinitionId, DeviceId, MeasurementId, RunId, SearchId, TrackId},
    measurement::{Labels, Nanos},
    values::{Descriptor, Problem},
};
use benchfleet_tuning::search::Budget;
use benchfleet_workload::Workload;
use itertools::Itertools;
use postgres_types::Json;
use uuid::Uuid;

use super::{
    connection::{Db, QueryParameters, Row},
    notifications,
    statement::sql,
};
use crate::{
    error::Result,
    policy::runs::{Stage, decide_end_state, join_end_messages},
    store::catalogue::{NamedCell, compute_main_cell_id},
};

/// A search's requirements for a device, in addition to its class and stack. The SQL function `meets` evaluates them.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize)]
pub struct DeviceRequirements {
    pub selector: Labels,
    pub commands: bool,
    /// The number of devices that a job needs on one node.
    pub width: u32,
}

impl DeviceRequirements {
    pub fn from_workload(workload: &Workload, selector: Labels) -> Self {
        let properties = workload.kind.get_properties();
        Self { selector, commands: properties.runs_commands, width: properties.device_count }
    }
}

impl Default for DeviceRequirements {
    /// Returns the requirements that every device meets.
    fn default() -> Self {
        Self { selector: Labels::new(), commands: false, width: 1 }
    }
}

/// Deletes the requirements that no search has used for `min_age`. The default requirements are kept, so that an idle
/// device always has a queue to wait on.
pub async fn delete_unused_requirements(db: &impl Db, min_age: Duration) -> Result<()> {
    let sql = sql!(
        "DELETE FROM demands d
         WHERE demand <> $2
             AND used_at < now() - make_interval(secs => $1)
             AND NOT EXISTS (SELECT FROM searches WHERE state = 'running' AND demand = d.demand)"
    );
    db.execute_statement(sql, &[&min_age.as_secs_f64(), &Json(DeviceRequirements::default())]).await.map(drop)
}

/// The measurement that a confirmation repeats, and the search that it belongs to.
#[derive(Clone, Copy)]
pub struct ConfirmationSubject {
    pub parent: SearchId,
    pub failure: MeasurementId,
}

#[derive(Clone)]
pub struct NewSearch {
    pub cell: CellId,
    pub device_class: String,
    pub definition: DefinitionId,
    pub version: String,
    pub target: DeviceTarget,
    pub requirements: DeviceRequirements,
    /// The devices that could run the search now.
    pub eligible_devices: Arc<[DeviceId]>,
    /// If set, the only device that may run the search.
    pub pinned_device: Option<DeviceId>,
    /// If set, the search is a check that measures only this descriptor.
    pub checked_descriptor: Option<Descriptor>,
    /// If set, the check is a confirmation.
    pub confirmation: Option<ConfirmationSubject>,
    pub budget: i32,
    /// The time budget, in seconds.
    pub time_budget: Option<f64>,
}

/// Inserts `searches`. They are scheduled in the order of the slice.
pub async fn insert_searches(db: &impl Db, run: RunId, searches: &[NewSearch]) -> Result<()> {
    for requirements in
        searches.iter().map(|search| &search.requirements).unique().sorted_by_key(ContentHash::from_identity)
    {
        let sql = sql!(
            "INSERT INTO demands (demand)
             VALUES ($1)
             ON CONFLICT (demand) DO UPDATE
             SET used_at = now()
             RETURNING xmax = 0"
        );
        if db.query_column::<bool>(sql, &[&Json(requirements)]).await? == [true] {
            notifications::notify_new_queues(db).await?;
        }
    }
    let sql = sql!(
        "INSERT INTO searches (
             id, run_id, position, cell_id, definition_id, version, stack, target, devices, device_id, budget,
             time_budget, demand, incumbent, stage, queue, parent_id, failure_id, recheck
         )
         SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15,
             queue_of($16, $17::jsonb || $13::jsonb, $10, agent_id), $18, $19, $18::uuid IS NOT NULL
         FROM runs
         WHERE id = $2"
    );
    for (position, search) in (0i32..).zip(searches) {
        let NewSearch {
            cell,
            device_class,
            definition,
            version,
            target,
            pinned_device: device,
            budget,
            time_budget,
            ..
        } = search;
        let id = Uuid::now_v7();
        let stack = &target.stack;
        let device_target = Json(target.without_executable());
        let target = Json(target);
        let (parent, failure) = search.confirmation.map(|subject| (subject.parent, subject.failure)).unzip();
        let requirements = Json(&search.requirements);
        let checked_descriptor = search.checked_descriptor.as_ref().map(Json);
        let device_count = search.eligible_devices.len() as i32;
        let stage = <&str>::from(if checked_descriptor.is_some() { Stage::Checking } else { Stage::Tuning });
        let args: QueryParameters = &[
            &id,
            &run,
            &position,
            cell,
            definition,
            version,
            stack,
            &target,
            &device_count,
            device,
            budget,
            time_budget,
            &requirements,
            &checked_descriptor,
            &stage,
            device_class,
            &device_target,
            &parent,
            &failure,
        ];
        db.execute_statement(sql.clone(), args).await?;
    }
    Ok(())
}

fn read_stage(row: &Row) -> Stage {
    row.get::<&str>("stage").parse().expect("the schema's constraint allows only known stages")
}

pub struct Search {
    pub id: SearchId,
    pub run: RunId,
    pub track: TrackId,
    pub cell: CellId,
    pub definition: DefinitionId,
    pub problem: Problem,
    pub device_class: String,
    pub version: String,
    pub target: DeviceTarget,
    pub device_count: i32,
    pub budget: Budget,
    /// A device's mean wall time for one trial, or `None` until a job of trials has finished.
    pub mean_trial_time: Option<Duration>,
    /// The number of times that it has been planned.
    pub step: i32,
    pub fresh: bool,
    pub has_started: bool,
    pub stage: Stage,
    pub incumbent: Option<Descriptor>,
    pub consensus: Option<Descriptor>,
    pub consecutive_lost_jobs: i32,
    pub is_confirmation: bool,
    /// Whether it has queued confirmations whose results it has not applied yet.
    pub awaits_confirmation: bool,
}

impl Search {
    /// Returns the search's own cell and the corresponding cell on `main`. A search on `main` reuses no other track.
    pub fn get_reusable_cells(&self, workload: &str) -> [CellId; 2] {
        [self.cell, compute_main_cell_id(workload, &self.problem, &self.device_class)]
    }
}

pub async fn list_due_searches(db: &impl Db) -> Result<Vec<SearchId>> {
    db.query_column(
        sql!("SELECT id FROM searches WHERE state = 'running' AND due ORDER BY position, run_id LIMIT 100"),
        &[],
    )
    .await
}

/// Locks the search, clears its `due` flag and returns it. Returns `None` unless it is running, and is due or has a
/// leased job of trials.
pub async fn take_due_search(db: &impl Db, id: SearchId) -> Result<Option<Search>> {
    let sql = sql!(
        "UPDATE searches s
         SET due = false, step = step + 1
         FROM cells c, runs r
         WHERE s.id = $1 AND state = 'running' AND c.id = cell_id AND r.id = run_id
             AND (due OR EXISTS (SELECT FROM jobs WHERE search_id = $1 AND state = 'leased' AND kind = 'measure'))
         RETURNING s.*, track_id, problem, device_class, fresh, time_spent / time_budget AS time_used"
    );
    Ok(db.query_row(sql, &[&id]).await?.map(read_search))
}

pub async fn get_search(db: &impl Db, id: SearchId) -> Result<Option<Search>> {
    let sql = sql!(
        "SELECT s.*, track_id, problem, device_class, fresh, time_spent / time_budget AS time_used
         FROM searches s
         JOIN cells c ON c.id = cell_id
         JOIN runs r ON r.id = run_id
         WHERE s.id = $1"
    );
    Ok(db.query_row(sql, &[&id]).await?.map(read_search))
}

fn read_search(row: Row) -> Search {
    Search {
        id: row.get("id"),
        run: row.get("run_id"),
        track: row.get("track_id"),
        cell: row.get("cell_id"),
        definition: row.get("definition_id"),
        problem: row.get_json("problem"),
        device_class: row.get("device_class"),
        version: row.get("version"),
        target: row.get_json("target"),
        device_count: row.get("devices"),
        budget: Budget { max_trials: row.get::<i32>("budget") as usize, used_time_fraction: row.get("time_used") },
        mean_trial_time: Duration::from_secs_f64(row.get("time_spent"))
            .checked_div(row.get::<i32>("charged_trials").cast_unsigned()),
        step: row.get("step"),
        fresh: row.get("fresh"),
        has_started: row.get::<Option<i64>>("planned").is_some(),
        stage: read_stage(&row),
        incumbent: row.get_optional_json("incumbent"),
        consensus: row.get_optional_json("stand_in"),
        consecutive_lost_jobs: row.get("setbacks"),
        is_confirmation: row.get::<Option<SearchId>>("parent_id").is_some(),
        awaits_confirmation: row.get("awaits_confirmation"),
    }
}

/// Locks the search and sets its `due` flag. Returns its cell, or `None` if it is not running.
pub async fn mark_search_due(db: &impl Db, id: SearchId) -> Result<Option<CellId>> {
    let sql = sql!("UPDATE searches SET due = true WHERE id = $1 AND state = 'running' RETURNING cell_id");
    Ok(db.query_column(sql, &[&id]).await?.pop())
}

pub async fn set_stage(db: &impl Db, id: SearchId, stage: Stage) -> Result<()> {
    db.execute_statement(sql!("UPDATE searches SET stage = $2 WHERE id = $1"), &[&id, &<&str>::from(stage)])
        .await
        .map(drop)
}

/// Releases the waiting searches for which no search of the same run and definition is still tuning.
pub async fn release_waiting_searches(db: &impl Db) -> Result<()> {
    let sql = sql!(
        "UPDATE searches
         SET stage = 'released', due = true
         WHERE id IN (
             SELECT id
             FROM searches s
             WHERE state = 'running'
                 AND stage = 'waiting'
                 AND NOT EXISTS (
                     SELECT FROM searches other
                     WHERE other.state = 'running'
                         AND other.stage = 'tuning'
                         AND (other.run_id, other.definition_id) = (s.run_id, s.definition_id)
                 )
             FOR NO KEY UPDATE SKIP LOCKED
         )"
    );
    db.execute_statement(sql, &[]).await.map(drop)
}

/// Adds a finished job of `trial_count` trials to the search's time budget.
pub async fn charge_job_time(db: &impl Db, id: SearchId, elapsed: Nanos, trial_count: usize) -> Result<()> {
    let sql =
        sql!("UPDATE searches SET time_spent = time_spent + $2, charged_trials = charged_trials + $3 WHERE id = $1");
    db.execute_statement(sql, &[&id, &(elapsed.as_f64().max(0.0) / 1e9), &(trial_count as i32)]).await.map(drop)
}

pub async fn set_planned_trial_count(db: &impl Db, id: SearchId, planned: i64) -> Result<()> {
    db.execute_statement(sql!("UPDATE searches SET planned = $2 WHERE id = $1"), &[&id, &planned]).await.map(drop)
}

pub async fn set_incumbent(db: &impl Db, id: SearchId, incumbent: Option<&Descriptor>) -> Result<()> {
    db.execute_statement(sql!("UPDATE searches SET incumbent = $2 WHERE id = $1"), &[&id, &incumbent.map(Json)])
        .await
        .map(drop)
}

/// Records that `device` has reported a workload error, and returns the device of each such report in the search.
pub async fn record_workload_error(db: &impl Db, id: SearchId, device: DeviceId) -> Result<Vec<DeviceId>> {
    let sql = sql!(
        "UPDATE searches SET workload_errors = workload_errors || $2::uuid WHERE id = $1 RETURNING workload_errors"
    );
    Ok(db.query_column(sql, &[&id, &device]).await?.pop().unwrap_or_default())
}

/// Sets the stack of a command's search, which includes the hash of its program.
pub async fn set_stack(db: &impl Db, id: SearchId, stack: &str) -> Result<()> {
    let sql =
        sql!("UPDATE searches SET stack = $2, target = jsonb_set(target, '{stack}', to_jsonb($2::text)) WHERE id = $1");
    db.execute_statement(sql, &[&id, &stack]).await.map(drop)
}

/// Returns the stack of the last earlier search in the same cell that had a program on the same device stack.
pub async fn find_earlier_command_stack(db: &impl Db, id: SearchId) -> Result<Option<String>> {
    let sql = sql!(
        "SELECT earlier.stack
         FROM searches s
         JOIN searches earlier USING (cell_id, version)
         WHERE s.id = $1 AND earlier.stage <> 'checking' AND starts_with(earlier.stack, s.stack || $2)
         ORDER BY earlier.id DESC
         LIMIT 1"
    );
    Ok(db.query_column(sql, &[&id, &build_command_stack("", "")]).await?.pop())
}

/// Returns the last `limit` definitions that were searched in `cells`, on the version and stack of `search`. Its own
/// counts only if a search of it has finished.
pub async fn list_searched_definitions(
    db: &impl Db,
    search: &Search,
    cells: &[CellId],
    limit: i64,
) -> Result<Vec<DefinitionId>> {
    let sql = sql!(
        "SELECT definition_id
         FROM searches
         WHERE cell_id = ANY($1) AND version = $2 AND stack = $3 AND stage <> 'checking' AND planned IS NOT NULL
             AND (state IN ('done', 'failed') OR definition_id <> $5)
         GROUP BY definition_id
         ORDER BY max(run_id) DESC
         LIMIT $4"
    );
    db.query_column(sql, &[&cells, &search.version, &search.target.stack, &limit, &search.definition]).await
}

/// Records that the search found its expected outputs untrustworthy, which invalidates the earlier finals on its
/// version and stack once it has ended.
pub async fn invalidate_earlier_finals(db: &impl Db, id: SearchId) -> Result<()> {
    db.execute_statement(sql!("UPDATE searches SET divided = true WHERE id = $1"), &[&id]).await.map(drop)
}

pub async fn set_consensus(db: &impl Db, id: SearchId, consensus: Option<&Descriptor>) -> Result<()> {
    db.execute_statement(sql!("UPDATE searches SET stand_in = $2 WHERE id = $1"), &[&id, &consensus.map(Json)])
        .await
        .map(drop)
}

/// Returns the consensus descriptor of the last search in `cells` on the version and stack of `search`, unless that
/// search failed.
pub async fn find_earlier_consensus(db: &impl Db, search: &Search, cells: &[CellId]) -> Result<Option<Descriptor>> {
    let sql = sql!(
        "SELECT state, stand_in
         FROM searches
         WHERE cell_id = ANY($1) AND version = $2 AND stack = $3 AND (stand_in IS NOT NULL OR divided)
         ORDER BY id DESC
         LIMIT 1"
    );
    let row = db.query_row(sql, &[&cells, &search.version, &search.target.stack]).await?;
    Ok(row
        .filter(|row| row.get::<RunState>("state") != RunState::Failed)
        .and_then(|row| row.get_optional_json("stand_in")))
}

/// Stores `message` as the reason why the search is delayed, and adds `lost_job_increment` to its count of consecutive
/// lost jobs. `None` resets the count to zero.
pub async fn record_search_delay(
    db: &impl Db,
    id: SearchId,
    message: Option<&str>,
    lost_job_increment: Option<i32>,
) -> Result<()> {
    let sql = sql!("UPDATE searches SET message = $2, setbacks = coalesce(setbacks + $3, 0) WHERE id = $1");
    db.execute_statement(sql, &[&id, &message, &lost_job_increment]).await.map(drop)
}

/// Locks and returns the running searches that no device has been able to run for `timeout`, because their agents or
/// their stack are gone, or their devices are held. A search that is pinned to a held device is returned immediately.
pub async fn lock_unservable_searches(db: &impl Db, timeout: Duration) -> Result<Vec<SearchId>> {
    let sql = sql!(
        "SELECT s.id
         FROM searches s
         JOIN runs r ON r.id = run_id
         WHERE state = 'running'
             AND agent_id IS NULL
             AND (device_id IN (SELECT id FROM devices WHERE hold IS NOT NULL) OR queue NOT IN (
                 SELECT queues_of(a, d)
                 FROM agents a, unnest(device_ids) device
                 JOIN devices d ON d.id = device
                 WHERE online_until > now() - make_interval(secs => $1)
                     AND NOT is_faulty
                     AND (hold IS NULL OR held_at > now() - make_interval(secs => $1))
             ))
         ORDER BY s.id
         FOR NO KEY UPDATE OF s"
    );
    db.query_column(sql, &[&timeout.as_secs_f64()]).await
}

/// Locks and returns the running searches that are pinned to a device which has run no job for `timeout`, although
/// their jobs were queued.
pub async fn lock_stalled_searches(db: &impl Db, timeout: Duration) -> Result<Vec<SearchId>> {
    let sql = sql!(
        "SELECT id
         FROM searches s
         WHERE state = 'running'
             AND device_id IS NOT NULL
             AND (SELECT min(queued_at) FROM jobs WHERE search_id = s.id) < now() - make_interval(secs => $1)
             AND device_id NOT IN (
                 SELECT unnest(companions || device_id)
                 FROM jobs
                 WHERE run_id IN (
                     SELECT run_id FROM searches WHERE state = 'running' OR ended_at > now() - interval '1 min'
                 ) AND (state = 'leased' OR (state = 'done' AND ended_at > now() - make_interval(secs => $1)))
             )
         ORDER BY id
         FOR NO KEY UPDATE"
    );
    db.query_column(sql, &[&timeout.as_secs_f64()]).await
}

/// Returns the cells whose last search, in `run` or on `track`, has failed.
pub async fn list_failed_cells(db: &impl Db, run: Option<RunId>, track: Option<&str>) -> Result<Vec<NamedCell>> {
    let sql = sql!(
        "SELECT *
         FROM (
             SELECT DISTINCT ON (cell_id) workload, problem, device_class, state
             FROM searches
             JOIN cells c ON c.id = cell_id
             JOIN tracks t ON t.id = track_id
             WHERE (run_id = $1 OR t.name = $2) AND stage <> 'checking' AND state IN ('done', 'failed')
             ORDER BY cell_id, run_id DESC, state DESC
         ) last
         WHERE state = 'failed'"
    );
    Ok(db.query_rows(sql, &[&run, &track]).await?.iter().map(NamedCell::from_row).collect())
}

/// Ends the searches in `ids` that are still running, and their jobs. Each search's last error is appended to
/// `message`. Call it in a transaction.
pub async fn end_searches(db: &impl Db, ids: &[SearchId], state: RunState, message: Option<&str>) -> Result<()> {
    let sql = sql!(
        "SELECT id, stage, divided, message
         FROM searches
         WHERE id = ANY($1) AND state = 'running'
         ORDER BY id
         FOR NO KEY UPDATE"
    );
    let rows = db.query_rows(sql, &[&ids]).await?;
    if rows.is_empty() {
        return Ok(());
    }
    let ids: Vec<SearchId> = rows.iter().map(|row| row.get("id")).collect();
    let states = rows.iter().map(|row| decide_end_state(state, read_stage(row), row.get("divided"))).collect_vec();
    let messages = rows.iter().map(|row| join_end_messages(message, row.get("message"))).collect_vec();
    let sql = sql!(
        "UPDATE searches s
         SET ended_at = now(), state = ended.state, message = ended.message
         FROM unnest($1::uuid[], $2::state[], $3::text[]) ended (id, state, message)
         WHERE s.id = ended.id"
    );
    db.execute_statement(sql, &[&ids, &states, &messages]).await?;
    let sql = sql!(
        "UPDATE jobs SET state = 'lost', ended_at = now() WHERE search_id = ANY($1) AND state IN ('queued', 'leased')"
    );
    db.execute_statement(sql, &[&ids]).await.map(drop)
}

pub async fn lock_running_searches(db: &impl Db, run: RunId) -> Result<Vec<SearchId>> {
    db.query_column(
        sql!("SELECT id FROM searches WHERE run_id = $1 AND state = 'running' ORDER BY id FOR NO KEY UPDATE"),
        &[&run],
    )
    .await
}
