//! The coordinator's periodic tasks. Each is safe to run on several coordinators at once.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use benchfleet_shared::{
    api::RunState,
    ids::SegmentId,
    periodic::{log_error, run_periodically},
};
use reqwest::Url;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{
    error::Result,
    services::Services,
    store::{
        agents, checks,
        database::{ConnectionPool, Database},
        derived, detectors, leases, notifications, retention, runs, schedules, searches,
    },
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PRUNING_INTERVAL: Duration = Duration::from_hours(24);
/// A search fails once no device has served it for this long. A node can reboot in that time.
const UNSERVED_TIMEOUT: Duration = Duration::from_mins(15);
const AGENT_RETENTION: Duration = Duration::from_hours(30 * 24);
const DEMAND_RETENTION: Duration = Duration::from_hours(1);
/// A track is analysed once no measurement has arrived for this long.
const ANALYSIS_QUIET_TIME: Duration = Duration::from_secs(30);
/// A track is also analysed once a measurement has waited for this long.
const MAX_ANALYSIS_DELAY: Duration = Duration::from_mins(10);

pub struct BackgroundTasks {
    services: Services,
    database: Database,
    pool: ConnectionPool,
    lease_timeout: Duration,
    /// The time at which this coordinator started, or the last time that it could not reach the database.
    last_outage: Mutex<Instant>,
}

impl BackgroundTasks {
    pub fn new(services: Services, database: Database, pool: ConnectionPool, lease_timeout: Duration) -> Arc<Self> {
        Arc::new(Self { services, database, pool, lease_timeout, last_outage: Mutex::new(Instant::now()) })
    }

    pub fn spawn_all(
        self: &Arc<Self>,
        tasks: &mut JoinSet<()>,
        webhook: Option<Url>,
        sample_retention: Option<Duration>,
    ) {
        // A local command usually ends within a second, so it never runs the tasks that have a start delay.
        macro_rules! spawn_task {
            ($name:literal, start_delay: $delay:expr, interval: $interval:expr, $method:ident($($argument:expr)?)) => {
                let this = self.clone();
                tasks.spawn(async move {
                    sleep($delay).await;
                    run_periodically($name, $interval, || this.$method($($argument)?)).await
                });
            };
        }
        let no_delay = Duration::ZERO;
        spawn_task!("listen for jobs", start_delay: no_delay, interval: POLL_INTERVAL, relay_notifications());
        spawn_task!("plan searches", start_delay: no_delay, interval: Duration::ZERO, plan_searches());
        spawn_task!("end overdue runs and leases", start_delay: no_delay, interval: POLL_INTERVAL, enforce_deadlines());
        spawn_task!("end unserved searches", start_delay: 5 * POLL_INTERVAL, interval: 5 * POLL_INTERVAL, end_unserved_searches());
        spawn_task!("delete unused rows", start_delay: POLL_INTERVAL, interval: 60 * POLL_INTERVAL, delete_unused_rows());
        spawn_task!("derive picks", start_delay: 2 * POLL_INTERVAL, interval: 2 * POLL_INTERVAL, derive_picks());
        spawn_task!("detect findings", start_delay: 10 * POLL_INTERVAL, interval: 10 * POLL_INTERVAL, detect_findings());
        spawn_task!("run schedules", start_delay: POLL_INTERVAL, interval: POLL_INTERVAL, run_schedules());
        if let Some(url) = webhook {
            spawn_task!("post reports", start_delay: POLL_INTERVAL, interval: POLL_INTERVAL, post_report(&url));
        }
        if let Some(age) = sample_retention {
            let interval = age.min(MAX_PRUNING_INTERVAL);
            spawn_task!("prune samples", start_delay: no_delay, interval: interval, prune_samples(age));
        }
    }

    /// No agent can renew a lease during an outage of the coordinator or the database. A missing heartbeat is therefore
    /// ignored until `lease_timeout` has elapsed since `last_outage`.
    fn has_recovered_from_outage(&self) -> bool {
        self.last_outage.lock().expect("the lock is never poisoned").elapsed() > self.lease_timeout
    }

    async fn relay_notifications(&self) -> Result<()> {
        notifications::listen_for_notifications(&self.database, |notification| {
            self.services.queue_notifier.wake_waiters(notification)
        })
        .await
    }

    async fn plan_searches(&self) -> Result<()> {
        let has_progressed = self.services.planning.advance_due_searches().await;
        if !matches!(has_progressed, Ok(true)) {
            self.services.planning.wait_for_due_search(POLL_INTERVAL).await;
        }
        has_progressed.map(drop)
    }

    async fn enforce_deadlines(&self) -> Result<()> {
        let result = self.end_overdue_runs_and_leases().await;
        if result.is_err() {
            *self.last_outage.lock().expect("the lock is never poisoned") = Instant::now();
        }
        result
    }

    async fn end_overdue_runs_and_leases(&self) -> Result<()> {
        let may_expire_leases = self.has_recovered_from_outage();
        let db = self.pool.get_connection().await?;
        let orphaned_runs = runs::list_orphaned_runs(&db).await?;
        let overdue_runs = runs::list_overdue_runs(&db).await?;
        let expired_jobs = if may_expire_leases { leases::list_expired_jobs(&db).await? } else { Vec::new() };
        drop(db);
        for run in orphaned_runs {
            self.services
                .runs
                .end_run(run, RunState::Cancelled, Some("the command that started the run has exited"))
                .await?;
        }
        for run in overdue_runs {
            self.services
                .runs
                .end_run(run, RunState::Failed, Some("the search was unfinished at the run's deadline"))
                .await?;
        }
        for job in expired_jobs {
            log_error(self.services.job_completion.expire_lease(job).await);
        }
        Ok(())
    }

    async fn end_unserved_searches(&self) -> Result<()> {
        if !self.has_recovered_from_outage() {
            return Ok(());
        }
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        let message = "the search's devices are drained or quarantined, have been offline for 15 minutes, \
                       or have changed their stack";
        searches::end_searches(
            &tx,
            &searches::lock_unservable_searches(&tx, UNSERVED_TIMEOUT).await?,
            RunState::Failed,
            Some(message),
        )
        .await?;
        let message = "the search's device has run no job for 15 minutes";
        searches::end_searches(
            &tx,
            &searches::lock_stalled_searches(&tx, UNSERVED_TIMEOUT).await?,
            RunState::Failed,
            Some(message),
        )
        .await?;
        Ok(tx.commit().await?)
    }

    async fn delete_unused_rows(&self) -> Result<()> {
        self.services.queue_notifier.remove_unused_notifiers();
        let db = self.pool.get_connection().await?;
        agents::delete_offline_agents(&db, AGENT_RETENTION).await?;
        searches::delete_unused_requirements(&db, DEMAND_RETENTION).await
    }

    /// Derives outdated picks in advance. A read derives the picks that it needs, so this task only reduces latency.
    async fn derive_picks(&self) -> Result<()> {
        let tracks = derived::list_outdated_tracks(&self.pool.get_connection().await?).await?;
        for track in tracks {
            log_error(self.services.derivation.derive_picks(track).await);
        }
        Ok(())
    }

    /// Updates findings in advance. As with picks, a read does not depend on this task.
    async fn detect_findings(&self) -> Result<()> {
        let tracks = detectors::list_tracks_due_for_analysis(
            &self.pool.get_connection().await?,
            ANALYSIS_QUIET_TIME,
            MAX_ANALYSIS_DELAY,
        )
        .await?;
        self.services.analysis.analyse_tracks(&tracks).await
    }

    async fn run_schedules(&self) -> Result<()> {
        let db = self.pool.get_connection().await?;
        let due_schedules = schedules::list_due_schedules(&db).await?;
        let unreviewed_runs = checks::list_unreviewed_runs(&db).await?;
        drop(db);
        for name in due_schedules {
            log_error(self.services.schedules.fire_schedule(&name, self.has_recovered_from_outage()).await);
        }
        for run in unreviewed_runs {
            log_error(self.services.review.review_checks(run).await);
        }
        Ok(())
    }

    async fn post_report(&self, url: &Url) -> Result<()> {
        self.services.webhook.post_due_report(url).await
    }

    async fn prune_samples(&self, min_age: Duration) -> Result<()> {
        let mut cursor = SegmentId(uuid::Uuid::nil());
        while let Some(last_segment) =
            retention::prune_samples(&self.pool.get_connection().await?, cursor, min_age).await?
        {
            cursor = last_segment;
        }
        Ok(())
    }
}
