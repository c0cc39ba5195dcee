//! Leases jobs to devices, and renews and lists the leases.

use std::time::Duration;

use benchfleet_shared::{
    ids::{AgentId, DeviceId, JobId, QueueId, SearchId},
    job::Job,
};

use super::{connection::Db, statement::sql};
use crate::error::Result;

/// A search of which a device holds a job of trials, or whose final or check waits in the same run.
pub struct HeldSearch {
    pub search: SearchId,
    /// Whether the device should take its next job from this search, and keep its buffers.
    pub is_preferred: bool,
}

/// Returns the searches of `held_jobs`. Those in the run of the last job are preferred, unless `queues` have a job of a
/// run with a higher priority, or with the same priority and no lease on this device within `time_slice`.
pub async fn list_held_searches(
    db: &impl Db,
    held_jobs: &[JobId],
    queues: &[QueueId],
    time_slice: Duration,
) -> Result<Vec<HeldSearch>> {
    let sql = sql!(
        "WITH preferred AS (
             SELECT own.id
             FROM jobs last
             JOIN runs own ON own.id = last.run_id
             WHERE last.id = $2
                 AND NOT EXISTS (
                     SELECT FROM runs r
                     WHERE r.id IN (SELECT run_id FROM jobs WHERE state = 'queued' AND queue = ANY($3))
                         AND r.id <> own.id
                         AND r.priority >= own.priority
                         AND (r.priority > own.priority OR NOT EXISTS (
                             SELECT FROM jobs
                             WHERE (run_id, device_id) = (r.id, last.device_id)
                                 AND leased_at > now() - make_interval(secs => $4)
                         ))
                 )
         )
         SELECT DISTINCT search_id, run_id IN (TABLE preferred) AS is_preferred
         FROM jobs
         WHERE (id = ANY($1) AND kind = 'measure')
             OR (state = 'queued' AND queue = ANY($3) AND kind IN ('final', 'check') AND run_id IN (TABLE preferred))"
    );
    let Some(last_job) = held_jobs.last().filter(|_| !queues.is_empty()) else { return Ok(Vec::new()) };
    let rows = db.query_rows(sql, &[&held_jobs, last_job, &queues, &time_slice.as_secs_f64()]).await?;
    Ok(rows
        .iter()
        .map(|row| HeldSearch { search: row.get("search_id"), is_preferred: row.get("is_preferred") })
        .collect())
}

#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub agent: AgentId,
    pub device: DeviceId,
    pub queues: &'a [QueueId],
    /// The leases that the device knows of.
    pub held_jobs: &'a [JobId],
    /// If set, only a job of one of these searches is claimed.
    pub searches: Option<&'a [SearchId]>,
}

/// Leases the next job to the device. If the device has a lease that it does not know of, the previous response was
/// lost, so that job is returned again.
///
/// Among the runs with the highest priority, the least recently served one is chosen. A multi-device job reserves the
/// additional devices, idle ones first: they finish their current jobs and claim no new ones.
pub async fn claim_job(
    db: &impl Db,
    Claim { agent, device, queues, held_jobs, searches }: Claim<'_>,
    timeout: Duration,
) -> Result<Option<Job>> {
    // The lateral join in `next` preserves the order of `candidates`. Sorting again would lock one job per candidate.
    let sql = sql!(
        "WITH held AS (
             SELECT id
             FROM jobs
             WHERE agent_id = $1 AND device_id = $2 AND state = 'leased' AND id <> ALL($5)
             LIMIT 1
         ), candidates AS MATERIALIZED (
             SELECT run_id, queue
             FROM (
                 SELECT run_id, queue, min(position) AS first_position
                 FROM jobs
                 WHERE state = 'queued' AND queue = ANY($4) AND coalesce(search_id = ANY($6), true)
                 GROUP BY run_id, queue
             ) waiting
             JOIN runs r ON r.id = run_id
             WHERE NOT EXISTS (TABLE held) AND (SELECT online_until > now() FROM agents WHERE id = $1)
             ORDER BY priority DESC,
                 (SELECT max(leased_at) FROM jobs WHERE run_id = r.id) NULLS FIRST,
                 run_id,
                 CASE WHEN $6 IS NOT NULL THEN first_position END,
                 array_position($4, queue) DESC
         ), next AS (
             SELECT id
             FROM candidates,
                 LATERAL (
                     SELECT id
                     FROM jobs
                     WHERE state = 'queued' AND (queue, run_id) = (candidates.queue, candidates.run_id)
                         AND coalesce(search_id = ANY($6), true)
                     ORDER BY position, id
                     LIMIT 1
                     FOR UPDATE SKIP LOCKED
                 ) first
             LIMIT 1
         )
         UPDATE jobs j
         SET state = 'leased',
             agent_id = $1,
             device_id = $2,
             leased_at = coalesce(leased_at, now()),
             expires_at = now() + make_interval(secs => $3),
             companions = CASE WHEN j.state = 'leased' OR (demand -> 'width')::integer <= 1 THEN companions
                 ELSE array(
                     SELECT d.id
                     FROM agents a, devices own, devices d
                     WHERE a.id = $1
                         AND own.id = $2
                         AND d.id = ANY(a.device_ids)
                         AND d.id <> $2
                         AND (d.class, d.backends) = (own.class, own.backends)
                         AND (a.private OR d.hold IS NULL)
                     ORDER BY d.id = ANY(taken),
                         EXISTS (
                             SELECT FROM jobs
                             WHERE agent_id = $1 AND state = 'leased' AND d.id = ANY(companions || device_id)
                         ),
                         d.local_id
                     LIMIT (demand -> 'width')::integer - 1
                 ) END
         FROM searches s, cells c, runs r
         WHERE j.id = (TABLE held UNION ALL TABLE next)
             AND j.state IN ('queued', 'leased')
             AND s.id = search_id
             AND c.id = cell_id
             AND r.id = j.run_id
         RETURNING j.id, search_id, j.run_id, track, definition_id, problem, target, body, labels, companions"
    );
    Ok(db.query_row(sql, &[&agent, &device, &timeout.as_secs_f64(), &queues, &held_jobs, &searches]).await?.map(
        |row| Job {
            id: row.get("id"),
            run: row.get("run_id"),
            search: row.get("search_id"),
            track: row.get("track"),
            definition: row.get("definition_id"),
            problem: row.get_json("problem"),
            target: row.get_json("target"),
            spec: row.get_json("body"),
            labels: row.get_json("labels"),
            additional_devices: row.get("companions"),
        },
    ))
}

/// Extends the leases on `jobs` that `agent` still holds, and returns their job ids.
pub async fn renew_leases(db: &impl Db, agent: AgentId, jobs: &[JobId], timeout: Duration) -> Result<Vec<JobId>> {
    let sql = sql!(
        "UPDATE jobs
         SET expires_at = now() + make_interval(secs => $3)
         WHERE id = ANY($2) AND agent_id = $1 AND state = 'leased'
         RETURNING id"
    );
    db.query_column(sql, &[&agent, &jobs, &timeout.as_secs_f64()]).await
}

pub async fn list_expired_jobs(db: &impl Db) -> Result<Vec<JobId>> {
    db.query_column(sql!("SELECT id FROM jobs WHERE state = 'leased' AND expires_at < now()"), &[]).await
}

pub async fn list_leased_jobs(db: &impl Db, agent: AgentId) -> Result<Vec<JobId>> {
    db.query_column(sql!("SELECT id FROM jobs WHERE state = 'leased' AND agent_id = $1"), &[&agent]).await
}
