//! Stores runs, and reads the data for their reports.

use std::{collections::BTreeMap, time::Duration};

use benchfleet_shared::{
    api::{RunState, RunSummary, SearchReport, Submission},
    finding::UnmeasuredDevice,
    ids::{RunId, SubmissionId},
    measurement::{Nanos, Status},
    pagination::RunQuery,
    values::Descriptor,
};
use benchfleet_tuning::search::MAX_ATTEMPTS;
use benchfleet_workload::Workload;
use postgres_types::Json;

use super::{
    connection::{Db, QueryParameters, Row},
    statement::sql,
};
use crate::{
    error::Result,
    policy::runs::{SearchCounts, decide_run_state},
};

/// The attributes of a scheduled run that are not part of its submission.
#[derive(Default)]
pub struct ScheduledRunContext<'a> {
    pub schedule: Option<&'a str>,
    pub warnings: Vec<String>,
    pub absent_devices: Vec<UnmeasuredDevice>,
}

/// Inserts a run, and returns its id. Returns `None` if `submission` has already created a run.
pub async fn insert_run(
    db: &impl Db,
    submission: &Submission<Workload>,
    deadline: Duration,
    context: &ScheduledRunContext<'_>,
) -> Result<Option<RunId>> {
    let sql = sql!(
        "INSERT INTO runs (
             submission_id, track, fresh, agent_id, deadline, priority, labels, schedule, remarks, absent, unreviewed
         )
         VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5), $6, $7, $8, $9, $10, $8::text IS NOT NULL)
         ON CONFLICT DO NOTHING
         RETURNING id"
    );
    let Submission { id, track, fresh, agent, priority, labels, .. } = submission;
    let ScheduledRunContext { schedule, warnings, absent_devices } = context;
    let args: QueryParameters = &[
        id,
        track,
        fresh,
        agent,
        &deadline.as_secs_f64(),
        priority,
        &Json(labels),
        schedule,
        warnings,
        &Json(absent_devices),
    ];
    Ok(db.query_column(sql, args).await?.pop())
}

/// The work and the devices that a scheduled run skipped when it started.
pub struct RunOmissions {
    pub warnings: Vec<String>,
    pub absent_devices: Vec<UnmeasuredDevice>,
}

pub async fn get_omissions(db: &impl Db, run: RunId) -> Result<Option<RunOmissions>> {
    let row = db.query_row(sql!("SELECT remarks, absent FROM runs WHERE id = $1"), &[&run]).await?;
    Ok(row.map(|row| RunOmissions {
        warnings: row.get("remarks"),
        absent_devices: row.get_optional_json("absent").unwrap_or_default(),
    }))
}

pub struct DueReport {
    pub run: RunId,
    pub earlier_attempts: u32,
}

/// Claims, for `claim_timeout`, an ended run whose report is due to be sent to the webhook.
pub async fn claim_due_report(db: &impl Db, claim_timeout: Duration, max_age: Duration) -> Result<Option<DueReport>> {
    let sql = sql!(
        "UPDATE runs
         SET announce_at = now() + make_interval(secs => $1)
         WHERE id = (
             SELECT id
             FROM runs r
             WHERE announce_at <= now()
                 AND deadline > now() - make_interval(secs => $2)
                 AND NOT EXISTS (SELECT FROM searches WHERE run_id = r.id AND state = 'running')
             ORDER BY id
             LIMIT 1
             FOR NO KEY UPDATE SKIP LOCKED
         )
         RETURNING id, announcements"
    );
    let row = db.query_row(sql, &[&claim_timeout.as_secs_f64(), &max_age.as_secs_f64()]).await?;
    Ok(row
        .map(|row| DueReport { run: row.get("id"), earlier_attempts: row.get::<i32>("announcements").cast_unsigned() }))
}

/// Records an attempt to send the run's report. If `retry_delay` is `None`, the report is never due again.
pub async fn record_report_attempt(db: &impl Db, run: RunId, retry_delay: Option<Duration>) -> Result<()> {
    let sql = sql!(
        "UPDATE runs
         SET announcements = announcements + 1, announce_at = now() + make_interval(secs => $2)
         WHERE id = $1"
    );
    db.execute_statement(sql, &[&run, &retry_delay.map(|delay| delay.as_secs_f64())]).await.map(drop)
}

pub async fn find_run_by_submission(db: &impl Db, submission: SubmissionId) -> Result<Option<RunId>> {
    Ok(db.query_column(sql!("SELECT id FROM runs WHERE submission_id = $1"), &[&submission]).await?.pop())
}

/// Returns the ids of the runs that match `query`, newest first.
pub async fn list_run_ids(db: &impl Db, query: &RunQuery, limit: u32) -> Result<Vec<RunId>> {
    let sql = sql!(
        "SELECT id
         FROM runs r
         WHERE coalesce(track = $1, true)
             AND ($2::text IS NULL OR schedule = $2)
             AND ($3::text IS NULL OR EXISTS (
                 SELECT FROM searches
                 JOIN cells c ON c.id = cell_id
                 JOIN tracks t ON t.id = track_id
                 WHERE run_id = r.id AND workload = $3
             ))
         ORDER BY id DESC
         LIMIT $4 OFFSET $5"
    );
    db.query_column(sql, &[&query.track, &query.schedule, &query.workload, &i64::from(limit), &i64::from(query.offset)])
        .await
}

/// Returns the times of a search's trials, without its shortlist, in the order of measurement. `search_index` is the
/// search's index among the run's tuning searches.
pub async fn get_search_trace(db: &impl Db, run: RunId, search_index: i64) -> Result<Vec<(Descriptor, Option<Nanos>)>> {
    let sql = sql!(
        "SELECT params, t.total_ns
         FROM trials t
         JOIN measurements m ON m.id = measurement_id
         JOIN descriptors d ON d.id = descriptor_id
         WHERE NOT shortlisted
             AND search_id = (
                 SELECT id
                 FROM searches
                 WHERE run_id = $1 AND stage <> 'checking'
                 ORDER BY position OFFSET $2
                 LIMIT 1
             )
         ORDER BY measured_at, m.id
         LIMIT 10000"
    );
    Ok(db
        .query_rows(sql, &[&run, &search_index])
        .await?
        .iter()
        .map(|row| (row.get_json("params"), row.get("total_ns")))
        .collect())
}

/// Returns the summaries of `runs`, newest first.
pub async fn list_run_summaries(db: &impl Db, runs: &[RunId]) -> Result<Vec<RunSummary>> {
    let sql = sql!(
        "SELECT r.id, r.track, r.priority, r.started_at, r.schedule, r.labels, r.unreviewed, s.*
         FROM runs r,
             LATERAL (
                 SELECT array_agg(DISTINCT workload) AS workloads,
                     max(ended_at) AS last_ended_at,
                     count(*) FILTER (WHERE state = 'running') AS running,
                     count(*) FILTER (WHERE state = 'cancelled') AS cancelled,
                     count(*) FILTER (WHERE state = 'failed' AND stage <> 'checking') AS failed_tuning,
                     count(*) FILTER (WHERE state <> 'failed' AND planned > 0 AND parent_id IS NULL) AS productive
                 FROM searches
                 JOIN cells c ON c.id = cell_id
                 JOIN tracks t ON t.id = track_id
                 WHERE run_id = r.id
             ) s
         WHERE r.id = ANY($1)
         ORDER BY r.id DESC"
    );
    let read_summary = |row: &Row| {
        let counts = SearchCounts {
            running: row.get("running"),
            cancelled: row.get("cancelled"),
            failed_tuning: row.get("failed_tuning"),
            productive: row.get("productive"),
        };
        let state = decide_run_state(counts, row.get("unreviewed"));
        RunSummary {
            run: row.get("id"),
            track: row.get("track"),
            workloads: row.get("workloads"),
            priority: row.get("priority"),
            state,
            started_at: row.get("started_at"),
            ended_at: if state == RunState::Running { None } else { row.get("last_ended_at") },
            schedule: row.get("schedule"),
            labels: row.get_json("labels"),
        }
    };
    Ok(db.query_rows(sql, &[&runs]).await?.iter().map(read_summary).collect())
}

pub async fn list_search_reports(db: &impl Db, run: RunId) -> Result<Vec<SearchReport>> {
    let sql = sql!(
        "SELECT workload, problem, device_class, stack, state, message, coalesce(planned, 0) AS planned, tried.*
         FROM searches s
         JOIN cells c ON c.id = cell_id
         JOIN tracks t ON t.id = track_id,
             LATERAL (
                 SELECT count(*) AS settled, min(total_ns) AS best_ns
                 FROM trials
                 WHERE search_id = s.id AND NOT shortlisted AND (status IS NOT NULL OR attempts >= $2)
             ) tried
         WHERE run_id = $1 AND stage <> 'checking'
         ORDER BY position"
    );
    let read_report = |row: &Row| SearchReport {
        workload: row.get("workload"),
        problem: row.get_json("problem"),
        device_class: row.get("device_class"),
        stack: row.get("stack"),
        state: row.get("state"),
        message: row.get("message"),
        settled: row.get("settled"),
        planned: row.get("planned"),
        best_ns: row.get("best_ns"),
    };
    Ok(db.query_rows(sql, &[&run, &MAX_ATTEMPTS]).await?.iter().map(read_report).collect())
}

#[derive(Default)]
pub struct TrialCounts {
    pub measured: BTreeMap<Status, i64>,
    pub reused: i64,
}

pub async fn count_trials(db: &impl Db, run: RunId) -> Result<TrialCounts> {
    let sql = sql!(
        "SELECT status, reused, count(*) AS trial_count
         FROM trials
         JOIN searches ON id = search_id
         WHERE run_id = $1 AND status IS NOT NULL AND NOT shortlisted
         GROUP BY status, reused"
    );
    let mut counts = TrialCounts::default();
    for row in db.query_rows(sql, &[&run]).await? {
        if row.get("reused") {
            counts.reused += row.get::<i64>("trial_count");
        } else {
            counts.measured.insert(row.get("status"), row.get("trial_count"));
        }
    }
    Ok(counts)
}

pub async fn list_overdue_runs(db: &impl Db) -> Result<Vec<RunId>> {
    let sql = sql!(
        "SELECT DISTINCT run_id
         FROM searches
         JOIN runs r ON r.id = run_id
         WHERE state = 'running' AND deadline < now()"
    );
    db.query_column(sql, &[]).await
}

/// Returns the unfinished runs whose private agent is offline, because the command that hosted it was killed.
pub async fn list_orphaned_runs(db: &impl Db) -> Result<Vec<RunId>> {
    let sql = sql!(
        "SELECT DISTINCT run_id
         FROM searches
         JOIN runs r ON r.id = run_id
         WHERE state = 'running'
             AND agent_id IS NOT NULL
             AND NOT EXISTS (SELECT FROM agents WHERE id = agent_id AND online_until > now())"
    );
    db.query_column(sql, &[]).await
}

pub async fn list_running_runs(db: &impl Db) -> Result<Vec<RunId>> {
    db.query_column(sql!("SELECT DISTINCT run_id FROM searches WHERE state = 'running'"), &[]).await
}
