//! Stores agents. All timestamps come from the database's clock, so clock skew between hosts has no effect.

use std::{collections::BTreeMap, time::Duration};

use benchfleet_shared::{
    fleet::{Heartbeat, Registration},
    ids::{AgentId, DeviceId, QueueId},
};
use itertools::Itertools;
use postgres_types::Json;

use super::{connection::Db, statement::sql};
use crate::error::Result;

pub async fn register_agent(db: &impl Db, agent: AgentId, registration: &Registration) -> Result<()> {
    let devices = registration.devices.iter().map(|device| (device.name.to_id(), device)).collect::<BTreeMap<_, _>>();
    for (device_id, device) in &devices {
        let sql = sql!(
            "INSERT INTO devices (id, node, local_id, class, backends)
             VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (id) DO UPDATE
             SET class = excluded.class, backends = excluded.backends"
        );
        db.execute_statement(
            sql,
            &[device_id, &device.name.node, &device.name.id, &device.name.class, &Json(&device.backends)],
        )
        .await?;
    }
    let sql = sql!(
        "INSERT INTO agents (id, private, device_ids, seen_at, online_until, commands, labels)
         VALUES ($1, $2, $3, now(), now(), $4, $5)
         ON CONFLICT (id) DO UPDATE
         SET device_ids = excluded.device_ids"
    );
    let Registration { private, commands, labels, .. } = registration;
    db.execute_statement(sql, &[&agent, private, &devices.keys().collect_vec(), commands, &Json(labels)])
        .await
        .map(drop)
}

/// Records a heartbeat, and marks the agent as online for `online_duration`. Returns `false` if `agent` is unknown.
pub async fn record_heartbeat(
    db: &impl Db,
    agent: AgentId,
    heartbeat: &Heartbeat,
    online_duration: Duration,
) -> Result<bool> {
    let sql = sql!(
        "UPDATE agents
         SET seen_at = now(),
             online_until = now() + make_interval(secs => $2),
             paused = left($3, 1000),
             spool_bytes = $4,
             taken = $5
         WHERE id = $1"
    );
    db.execute_statement(
        sql,
        &[
            &agent,
            &online_duration.as_secs_f64(),
            &heartbeat.paused,
            &heartbeat.spool_bytes,
            &heartbeat.unavailable_devices,
        ],
    )
    .await
}

pub async fn delete_offline_agents(db: &impl Db, min_age: Duration) -> Result<()> {
    let sql = sql!("DELETE FROM agents WHERE online_until < now() - make_interval(secs => $1)");
    db.execute_statement(sql, &[&min_age.as_secs_f64()]).await.map(drop)
}

/// Returns the queues from which `device` may claim jobs now, or `None` if `agent` has not registered the device.
pub async fn list_device_queues(db: &impl Db, agent: AgentId, device: DeviceId) -> Result<Option<Vec<QueueId>>> {
    let sql = sql!(
        "SELECT array(
             SELECT queues_of(a, d)
             WHERE online_until > now()
                 AND (private OR hold IS NULL)
                 AND NOT is_faulty
                 AND NOT EXISTS (
                     SELECT FROM jobs
                     WHERE agent_id = a.id AND state = 'leased' AND d.id = ANY(companions)
                 )
         )
         FROM devices d, agents a
         WHERE a.id = $1 AND d.id = $2 AND d.id = ANY(a.device_ids)"
    );
    Ok(db.query_column(sql, &[&agent, &device]).await?.pop())
}
