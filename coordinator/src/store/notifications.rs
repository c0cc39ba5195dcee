//! Notifies every coordinator, through `LISTEN`, that a queue has jobs.

use std::future::{pending, poll_fn};

use benchfleet_shared::ids::QueueId;
use tokio_postgres::AsyncMessage;

use super::{connection::Db, database::Database, statement::sql};
use crate::error::Result;

/// Sends a notification that `queue` has `count` new jobs. It is delivered when the transaction commits.
pub async fn notify_new_jobs(db: &impl Db, queue: QueueId, count: usize) -> Result<()> {
    db.query_rows(sql!("SELECT pg_notify('benchfleet_jobs', $1)"), &[&format!("{queue} {count}")]).await.map(drop)
}

/// Makes every long poll reload the list of queues that it may claim from.
pub async fn notify_new_queues(db: &impl Db) -> Result<()> {
    db.query_rows(sql!("NOTIFY benchfleet_jobs"), &[]).await.map(drop)
}

/// Calls `on_notification` with each queue and its number of new jobs, until the connection closes. The first call
/// passes `None`, because notifications sent before the subscription are lost.
pub async fn listen_for_notifications(
    database: &Database,
    on_notification: impl Fn(Option<(QueueId, usize)>),
) -> Result<()> {
    let (client, mut connection) = database.config.connect(database.tls.clone()).await?;
    let subscribe = async {
        client.batch_execute("LISTEN benchfleet_jobs").await?;
        on_notification(None);
        pending().await
    };
    let receive = async {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message? {
                let payload = notification.payload().split_once(' ');
                on_notification(payload.and_then(|(queue, count)| queue.parse().ok().zip(count.parse().ok())));
            }
        }
        Ok(())
    };
    tokio::select! {
        result = subscribe => result,
        result = receive => result,
    }
}
