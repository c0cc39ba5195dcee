//! Prometheus metrics: this coordinator's counters, and the fleet's state from the database.

use std::{sync::Arc, time::Duration};

use benchfleet_shared::{
    api::RunState,
    fleet::{DeviceSummary, TRANSIENT_LABEL},
};
use itertools::Itertools;
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::{
    error::Result,
    store::{database::ConnectionPool, devices, jobs, runs, schedules},
};

type MetricLabels = Vec<(&'static str, String)>;

pub struct Metrics {
    requests: Family<MetricLabels, Counter>,
    request_durations: Family<MetricLabels, Histogram>,
    pub stored_measurements: Counter,
    pub expired_leases: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let durations = Family::new_with_constructor(
            (|| Histogram::new([0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0])) as fn() -> _,
        );
        Self {
            requests: Family::default(),
            request_durations: durations,
            stored_measurements: Counter::default(),
            expired_leases: Counter::default(),
        }
    }

    pub fn count_request(&self, route: &str, status: u16, duration: Duration) {
        self.requests.get_or_create(&vec![("route", route.into()), ("status", status.to_string())]).inc();
        self.request_durations.get_or_create(&vec![("route", route.into())]).observe(duration.as_secs_f64());
    }
}

fn build_label(name: &'static str, value: &str) -> (&'static str, String) {
    (name, value.into())
}

fn build_gauges(values: impl IntoIterator<Item = (MetricLabels, i64)>) -> Family<MetricLabels, Gauge> {
    let family = Family::<MetricLabels, Gauge>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).set(value);
    }
    family
}

pub struct MonitoringService {
    pub(super) pool: ConnectionPool,
    pub(super) metrics: Arc<Metrics>,
}

impl MonitoringService {
    pub async fn check_database(&self) -> Result<()> {
        self.pool.check_connection().await
    }

    pub async fn render_metrics(&self) -> Result<String> {
        let db = self.pool.get_connection().await?;
        let mut agent_devices = devices::list_devices(&db, None).await?;
        let job_counts = jobs::count_open_jobs(&db).await?;
        let running_runs = runs::list_running_runs(&db).await?;
        agent_devices.retain(|device| device.seen_at.is_some());
        let state_counts = agent_devices
            .iter()
            .counts_by(|device| vec![build_label("class", &device.class), build_label("state", &device.get_state())]);
        let build_node_gauges = |get_value: fn(&DeviceSummary) -> Option<i64>| {
            build_gauges(
                agent_devices
                    .iter()
                    .filter_map(|device| Some((vec![build_label("node", &device.node)], get_value(device)?)))
                    .into_grouping_map()
                    .max(),
            )
        };
        let metrics = &self.metrics;
        let mut registry = Registry::with_prefix("benchfleet");
        registry.register("requests", "Requests that this coordinator answered", metrics.requests.clone());
        registry.register("request_seconds", "Request duration in seconds", metrics.request_durations.clone());
        registry.register(
            "measurements_stored",
            "Measurements that this coordinator stored",
            metrics.stored_measurements.clone(),
        );
        registry.register("leases_expired", "Leases that this coordinator expired", metrics.expired_leases.clone());
        registry.register(
            "devices",
            "Agents' devices by class and state",
            build_gauges(state_counts.into_iter().map(|(labels, count)| (labels, count as i64))),
        );
        let job_counts = [("queued", job_counts.queued), ("leased", job_counts.leased)]
            .map(|(state, count)| (vec![build_label("state", state)], count));
        registry.register("jobs", "Queued and leased jobs", build_gauges(job_counts));
        registry.register(
            "runs",
            "Runs in progress",
            build_gauges([(vec![build_label("state", "running")], running_runs.len() as i64)]),
        );
        let seen_timestamps = build_node_gauges(|device| {
            Some(device.seen_at.filter(|_| !device.labels.contains_key(TRANSIENT_LABEL))?.as_second())
        });
        registry.register("agent_seen_timestamp_seconds", "Unix time of each node's last heartbeat", seen_timestamps);
        registry.register(
            "spool_bytes",
            "Size of each node's spool in bytes",
            build_node_gauges(|device| device.spool_bytes),
        );
        let now = schedules::get_database_time(&db).await?;
        let mut missed_schedules = Vec::new();
        for schedule in schedules::list_schedules(&db).await?.into_iter().filter(|schedule| !schedule.settings.paused) {
            let last_run = runs::list_run_summaries(&db, schedule.last_run.as_slice()).await?.pop();
            let has_failed = last_run.is_some_and(|run| run.state == RunState::Failed);
            let is_missed =
                has_failed || schedule.status_message.is_some() || schedule.next_at.duration_until(now).as_mins() > 5;
            missed_schedules.push((vec![build_label("schedule", &schedule.name)], is_missed.into()));
        }
        registry.register(
            "schedule_missed",
            "1 if the schedule is overdue or was skipped, or its last run failed",
            build_gauges(missed_schedules),
        );
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a `String` cannot fail");
        Ok(text)
    }
}
