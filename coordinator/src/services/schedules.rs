//! Stores schedules, and fires each once when it is due.

use std::{sync::Arc, time::Duration};

use benchfleet_shared::{
    api::{RunState, Submission},
    ids::{RunId, SubmissionId},
    schedule::{Schedule, ScheduleSettings},
    suggest::suggest_name,
    validation::{ErrorPath, check_name},
};
use benchfleet_workload::Workload;
use itertools::Itertools;
use jiff::SignedDuration;
use tokio::sync::Notify;
use uuid::Uuid;

use super::{
    definitions::DefinitionService,
    submission::{MAX_WORKLOADS, SubmissionService, validate_settings},
};
use crate::{
    cron,
    error::{Error, Result},
    store::{Db, catalogue, database::ConnectionPool, runs, schedules},
};

/// The deadline ends a stalled run before the next nightly run is due.
const DEFAULT_DEADLINE: Duration = Duration::from_hours(12);
/// A schedule that is overdue by more than this was delayed by an outage.
const MAX_FIRING_DELAY: SignedDuration = SignedDuration::from_secs(10);

fn build_submission(timetable: &ScheduleSettings, workloads: Vec<Workload>) -> Submission<Workload> {
    let ScheduleSettings { track, selector, labels, deadline, budget, time_budget, priority, .. } = timetable.clone();
    let id = SubmissionId(Uuid::new_v4());
    let deadline = deadline.or(Some(DEFAULT_DEADLINE));
    Submission {
        id,
        workloads,
        track,
        budget,
        time_budget,
        priority,
        fresh: false,
        deadline,
        agent: None,
        selector,
        labels,
    }
}

async fn build_unknown_schedule_error(db: &impl Db, name: &str) -> Result<Error> {
    let schedule_names = schedules::list_schedules(db).await?.into_iter().map(|schedule| schedule.name);
    Ok(Error::NotFound(format!("there is no schedule `{name}`; {}", suggest_name(name, schedule_names))))
}

async fn lock_existing_schedule(db: &impl Db, name: &str) -> Result<Schedule> {
    match schedules::lock_schedule(db, name).await? {
        Some(schedule) => Ok(schedule),
        None => Err(build_unknown_schedule_error(db, name).await?),
    }
}

/// Returns the schedule's last run if it is still running.
async fn find_unfinished_run(db: &impl Db, schedule: &Schedule) -> Result<Option<RunId>> {
    let Some(run) = schedule.last_run else { return Ok(None) };
    Ok((runs::list_run_summaries(db, &[run]).await?[0].state == RunState::Running).then_some(run))
}

pub struct ScheduleService {
    pub(super) pool: ConnectionPool,
    pub(super) definitions: Arc<DefinitionService>,
    pub(super) submission: Arc<SubmissionService>,
    pub(super) searches_due: Arc<Notify>,
}

impl ScheduleService {
    pub async fn list_schedules(&self) -> Result<Vec<Schedule>> {
        schedules::list_schedules(&self.pool.get_connection().await?).await
    }

    pub async fn get_schedule(&self, name: &str) -> Result<Schedule> {
        lock_existing_schedule(&self.pool.get_connection().await?, name).await
    }

    /// Adds or replaces the schedule. A due firing stays due, unless `cron` or `time_zone` changes or the schedule was
    /// paused.
    pub async fn set_schedule(&self, name: &str, timetable: &ScheduleSettings) -> Result<Schedule> {
        check_name(name).at_path("name")?;
        validate_settings(&build_submission(timetable, Vec::new()))?;
        if !(1..=MAX_WORKLOADS).contains(&timetable.workloads.len()) {
            return Err(Error::Invalid(format!(
                "workloads: the list has {} entries; it must have from 1 to {MAX_WORKLOADS}",
                timetable.workloads.len()
            )));
        }
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        let next_at = cron::compute_next_firing_time(
            &timetable.cron,
            &timetable.time_zone,
            schedules::get_database_time(&tx).await?,
        )?;
        self.load_current_workloads(&tx, timetable).await?;
        let unchanged_schedule =
            schedules::lock_schedule(&tx, name).await?.filter(|Schedule { settings: previous, .. }| {
                (&previous.cron, &previous.time_zone, previous.paused) == (&timetable.cron, &timetable.time_zone, false)
            });
        let schedule = schedules::upsert_schedule(
            &tx,
            name,
            timetable,
            unchanged_schedule.map_or(next_at, |schedule| schedule.next_at),
        )
        .await?;
        tx.commit().await?;
        Ok(schedule)
    }

    pub async fn remove_schedule(&self, name: &str) -> Result<()> {
        let db = self.pool.get_connection().await?;
        if schedules::delete_schedule(&db, name).await? {
            Ok(())
        } else {
            Err(build_unknown_schedule_error(&db, name).await?)
        }
    }

    async fn load_current_workloads(&self, db: &impl Db, timetable: &ScheduleSettings) -> Result<Vec<Workload>> {
        let mut published_tracks = catalogue::list_tracks_by_name(db, &timetable.track).await?;
        published_tracks.retain(|track| track.definition.is_some());
        let mut workloads = Vec::new();
        for name in timetable.workloads.iter().unique() {
            let Some(definition) =
                published_tracks.iter().find(|track| track.workload == *name).and_then(|track| track.definition)
            else {
                let track = &timetable.track;
                let hint = suggest_name(name, published_tracks.iter().map(|track| &track.workload));
                return Err(Error::Invalid(format!(
                    "workloads: `{name}` was never published or run on `{track}`; {hint}"
                )));
            };
            workloads.push(Workload::clone(&*self.definitions.load_definition(db, definition).await?));
        }
        Ok(workloads)
    }

    async fn create_scheduled_run(&self, db: &impl Db, schedule: &Schedule) -> Result<RunId> {
        let submission =
            build_submission(&schedule.settings, self.load_current_workloads(db, &schedule.settings).await?);
        Ok(self.submission.start_run(db, &submission, Some(&schedule.name)).await?.expect("the submission ID is new"))
    }

    /// Starts a run of the schedule immediately, without changing its next firing time.
    pub async fn start_schedule(&self, name: &str) -> Result<RunId> {
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        let schedule = lock_existing_schedule(&tx, name).await?;
        if let Some(run) = find_unfinished_run(&tx, &schedule).await? {
            return Err(Error::Conflict(format!("run {run} of schedule `{name}` is still running")));
        }
        let run = self.create_scheduled_run(&tx, &schedule).await?;
        schedules::update_schedule_status(&tx, name, schedule.next_at, Some(run), None).await?;
        tx.commit().await?;
        self.searches_due.notify_one();
        Ok(run)
    }

    /// Starts the schedule's run if it is due. Agents need time to reconnect after an outage, so an overdue schedule
    /// waits until `has_recovered_from_outage` is true.
    pub async fn fire_schedule(&self, name: &str, has_recovered_from_outage: bool) -> Result<()> {
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        let schedule = schedules::lock_schedule(&tx, name).await?;
        let now = schedules::get_database_time(&tx).await?;
        let is_due = |schedule: &Schedule| {
            schedule.next_at <= now
                && !schedule.settings.paused
                && (has_recovered_from_outage || now < schedule.next_at + MAX_FIRING_DELAY)
        };
        let Some(schedule) = schedule.filter(is_due) else { return Ok(()) };
        let next_at = cron::compute_next_firing_time(&schedule.settings.cron, &schedule.settings.time_zone, now)?;
        let (next_at, run, message) = match find_unfinished_run(&tx, &schedule).await? {
            Some(run) => {
                (next_at, None, Some(format!("skipped {} because run {run} was still running", schedule.next_at)))
            }
            None => match self.create_scheduled_run(&tx, &schedule).await {
                Ok(run) => (next_at, Some(run), None),
                Err(Error::Conflict(cause)) => (schedule.next_at, None, Some(format!("delayed: {cause}"))),
                Err(other) => return Err(other),
            },
        };
        if run.is_some() || message != schedule.status_message {
            tracing::info!(schedule = name, run = run.map(|run| run.0), remark = message, "a schedule is due");
            schedules::update_schedule_status(&tx, name, next_at, run, message.as_deref()).await?;
        }
        tx.commit().await?;
        self.searches_due.notify_one();
        Ok(())
    }
}
