//! Stores the job queue, and the outcomes of jobs.

use benchfleet_shared::{
    device::DeviceName,
    ids::{JobId, QueueId, SearchId},
    job::{JobOutcome, JobSpec},
    values::Descriptor,
};
use benchfleet_tuning::{eligibility::eliminates_from_search, reuse::NodeCrash, search::SearchHistory};
use postgres_types::Json;
use uuid::Uuid;

use super::{
    connection::{Db, Row},
    notifications,
    searches::Search,
    statement::sql,
};
use crate::error::Result;

/// Enqueues a job for each of `specs`, and notifies the coordinators. The search's oldest jobs are offered to all
/// devices, one for each of `device_count` that does not work on it yet. The others are reserved for those that do.
pub async fn enqueue_jobs(db: &impl Db, search: SearchId, specs: &[JobSpec], device_count: usize) -> Result<()> {
    let reserved_queue = search.to_reserved_queue();
    if !specs.is_empty() {
        let sql = sql!(
            "INSERT INTO jobs (id, search_id, kind, body, run_id, position, queue, incumbent)
             SELECT new.id, s.id, body->>'kind', body, run_id, position, $4,
                 CASE WHEN body->>'kind' = 'final' THEN incumbent END
             FROM unnest($2::uuid[], $3::json[]) new (id, body), searches s
             WHERE s.id = $1"
        );
        let (ids, bodies): (Vec<_>, Vec<_>) = specs.iter().map(|spec| (Uuid::now_v7(), Json(spec))).unzip();
        db.execute_statement(sql, &[&search, &ids, &bodies, &reserved_queue]).await?;
    }
    let sql = sql!(
        "UPDATE jobs j
         SET queue = s.queue
         FROM searches s
         WHERE s.id = $1 AND j.queue = $2 AND j.state = 'queued'
             AND j.id = ANY(array(
                 SELECT id
                 FROM jobs
                 WHERE search_id = $1 AND state = 'queued'
                 ORDER BY queue = $2, id
                 LIMIT greatest(0, $3 - (
                     SELECT count(DISTINCT device_id) FROM jobs WHERE search_id = $1 AND state = 'leased'
                 ))
             ))
         RETURNING s.queue"
    );
    let offered: Vec<QueueId> = db.query_column(sql, &[&search, &reserved_queue, &(device_count as i64)]).await?;
    if let Some(queue) = offered.first() {
        notifications::notify_new_jobs(db, *queue, offered.len()).await?;
    }
    if specs.len() > offered.len() {
        notifications::notify_new_jobs(db, reserved_queue, specs.len() - offered.len()).await?;
    }
    Ok(())
}

pub struct QueueUsage {
    /// The number of devices that hold a job of the search.
    pub active_device_count: usize,
    pub queued_job_count: usize,
}

pub async fn get_queue_usage(db: &impl Db, search: SearchId) -> Result<QueueUsage> {
    let sql = sql!(
        "SELECT count(DISTINCT device_id) AS active, count(*) FILTER (WHERE state = 'queued') AS queued
         FROM jobs
         WHERE search_id = $1 AND state IN ('queued', 'leased')"
    );
    let row = db.query_row(sql, &[&search]).await?.expect("an aggregate returns one row");
    Ok(QueueUsage {
        active_device_count: row.get::<i64>("active") as usize,
        queued_job_count: row.get::<i64>("queued") as usize,
    })
}

pub async fn get_job_search(db: &impl Db, job: JobId) -> Result<Option<SearchId>> {
    Ok(db.query_column(sql!("SELECT search_id FROM jobs WHERE id = $1"), &[&job]).await?.pop())
}

pub struct EndedLease {
    pub spec: JobSpec,
    pub device: DeviceName,
    /// Whether the device holds another job of the same search.
    pub has_other_lease: bool,
}

/// Ends the lease. Returns `None` if it has already ended, or if `outcome` is `None` and the agent has renewed it in
/// the meantime.
pub async fn complete_job(db: &impl Db, job: JobId, outcome: Option<&JobOutcome>) -> Result<Option<EndedLease>> {
    let is_done = matches!(outcome, Some(JobOutcome::Done { .. }));
    let sql = sql!(
        "UPDATE jobs j
         SET state = CASE WHEN $2 THEN 'done' ELSE 'lost' END, ended_at = now()
         FROM devices d
         WHERE j.id = $1 AND state = 'leased' AND ($3 OR expires_at < now()) AND d.id = device_id
         RETURNING body, node, local_id, class, EXISTS (
             SELECT FROM jobs
             WHERE (search_id, agent_id, device_id) = (j.search_id, j.agent_id, j.device_id)
                 AND state = 'leased' AND id <> $1
         ) AS has_other_lease"
    );
    Ok(db.query_row(sql, &[&job, &is_done, &outcome.is_some()]).await?.map(|row| EndedLease {
        spec: row.get_json("body"),
        device: DeviceName { node: row.get("node"), id: row.get("local_id"), class: row.get("class") },
        has_other_lease: row.get("has_other_lease"),
    }))
}

/// Returns whether `job` is a final, and another final has completed on the same cell, version and stack since it was
/// queued.
pub async fn is_final_superseded(db: &impl Db, job: JobId) -> Result<bool> {
    let sql = sql!(
        "SELECT FROM jobs j
         JOIN searches s ON s.id = j.search_id
         JOIN searches other_search USING (cell_id, version, stack)
         JOIN jobs other ON other.search_id = other_search.id
         WHERE j.id = $1
             AND j.kind = 'final'
             AND other_search.stage <> 'checking'
             AND other.kind = 'final'
             AND other.state = 'done'
             AND other.ended_at > j.queued_at
         LIMIT 1"
    );
    Ok(db.query_row(sql, &[&job]).await?.is_some())
}

/// Returns the search's open and completed jobs. A final with an overruled failure is omitted, so that it is repeated.
pub async fn get_job_history(db: &impl Db, search: SearchId) -> Result<SearchHistory> {
    let sql = sql!(
        "SELECT body, false AS done
         FROM jobs
         WHERE search_id = $1 AND state IN ('queued', 'leased')
         UNION ALL
         SELECT body, true
         FROM jobs j
         WHERE search_id = $1 AND kind IN ('inspect', 'vote', 'final', 'check') AND state = 'done'
             AND NOT EXISTS (
                 SELECT FROM measurements m
                 JOIN overruled_failures ON measurement_id = m.id
                 WHERE job_id = j.id AND purpose = 'final' AND status <> 'ok'
             )"
    );
    let mut history = SearchHistory::default();
    for row in db.query_rows(sql, &[&search]).await? {
        let specs = if row.get("done") { &mut history.completed_jobs } else { &mut history.open_jobs };
        specs.push(row.get_json("body"));
    }
    Ok(history)
}

/// Returns the descriptors whose failures keep them out of the search's finals.
pub async fn list_eliminated_descriptors(db: &impl Db, search: SearchId) -> Result<Vec<Descriptor>> {
    let sql = sql!(
        "SELECT params, purpose, status
         FROM jobs j
         JOIN measurements ON job_id = j.id
         JOIN segments s ON s.id = segment_id
         JOIN descriptors d ON d.id = descriptor_id
         WHERE search_id = $1 AND purpose <> 'search' AND status <> 'ok'
             AND NOT EXISTS (SELECT FROM overruled_failures WHERE measurement_id = measurements.id)"
    );
    let rows = db.query_rows(sql, &[&search]).await?;
    let eliminations = rows.iter().filter(|row| eliminates_from_search(row.get("purpose"), row.get("status")));
    Ok(eliminations.map(|row| row.get_json("params")).collect())
}

/// Records, at most once per job, that the node crashed while it ran `descriptor`. A crash during a check is not
/// recorded, because it is attributed only to the device.
pub async fn record_node_crash(db: &impl Db, job: JobId, descriptor: &Descriptor) -> Result<()> {
    let sql = sql!(
        "INSERT INTO downfalls (job_id, cell_id, descriptor_id, params)
         SELECT j.id, cell_id, $2, $3
         FROM jobs j
         JOIN searches s ON s.id = search_id
         WHERE j.id = $1 AND stage <> 'checking'
         ON CONFLICT DO NOTHING"
    );
    db.execute_statement(sql, &[&job, &descriptor.to_id(), &Json(descriptor)]).await.map(drop)
}

/// Returns the node crashes on the search's cell, version and stack.
pub async fn list_node_crashes(db: &impl Db, search: &Search) -> Result<Vec<NodeCrash>> {
    let sql = sql!(
        "SELECT params, s.id = $4 AS is_in_this_search,
             EXISTS (
                 SELECT FROM segments g
                 JOIN measurements m ON segment_id = g.id
                 WHERE (g.cell_id, g.descriptor_id, g.version, g.stack) = ($1, d.descriptor_id, $2, $3)
                     AND status = 'ok'
                     AND m.job_id <> j.id
                     AND received_at > j.leased_at
             ) AS has_succeeded_since
         FROM downfalls d
         JOIN jobs j ON j.id = job_id
         JOIN searches s ON s.id = search_id
         WHERE d.cell_id = $1 AND version = $2 AND stack = $3"
    );
    let read_crash = |row: &Row| NodeCrash {
        params: row.get_json("params"),
        is_in_this_search: row.get("is_in_this_search"),
        has_succeeded_since: row.get("has_succeeded_since"),
    };
    let rows = db.query_rows(sql, &[&search.cell, &search.version, &search.target.stack, &search.id]).await?;
    Ok(rows.iter().map(read_crash).collect())
}

pub struct OpenJobCounts {
    pub queued: i64,
    pub leased: i64,
}

pub async fn count_open_jobs(db: &impl Db) -> Result<OpenJobCounts> {
    let sql = sql!(
        "SELECT (SELECT count(*) FROM jobs WHERE state = 'queued') AS queued,
             (SELECT count(*) FROM jobs WHERE state = 'leased') AS leased"
    );
    let row = db.query_row(sql, &[]).await?.expect("a select without a table returns one row");
    Ok(OpenJobCounts { queued: row.get("queued"), leased: row.get("leased") })
}
