//! The recent times of one descriptor on one device.

use serde::{Deserialize, Serialize};

use super::{
    HOUR, Micros,
    steps::{
        LogTimePoint, MIN_POINTS, SPIKE_THRESHOLD, StepChange, compute_level, {self},
    },
};

const MAX_POINTS: usize = 64;
/// The devices of a class are measured within this time of each other.
pub const NIGHTLY_WINDOW: Micros = 6 * HOUR;
/// A result that deviates from the baseline by more than this may be an outlier, and is then measured again.
const MIN_OUTLIER_DEVIATION: f64 = 0.02;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Series {
    pub points: Vec<LogTimePoint>,
    /// The timestamp of the last step, where the baseline starts.
    base: Micros,
    /// The number of events that existed at the last step.
    pub events_seen: usize,
    /// Whether the last measurement failed.
    pub failing: bool,
}

impl Series {
    pub fn new(events_seen: usize) -> Self {
        Self { events_seen, ..Self::default() }
    }

    pub fn add_point(&mut self, point: LogTimePoint) {
        if self.points.len() == MAX_POINTS {
            self.points.remove(0);
        }
        self.points.push(point);
    }

    pub fn reset_baseline(&mut self, since: Micros, events_seen: usize) {
        self.base = self.base.max(since);
        self.events_seen = events_seen;
    }

    pub fn split_at_time(&self, timestamp: Micros) -> (&[LogTimePoint], &[LogTimePoint]) {
        self.points.split_at(self.points.partition_point(|point| point.at < timestamp))
    }

    pub fn find_step(&self, min_span: Micros) -> Option<StepChange> {
        steps::find_step_change(&self.points, self.split_at_time(self.base).0.len(), min_span)
    }

    pub fn get_last_timestamp(&self) -> Micros {
        self.points.last().map_or(0, |point| point.at)
    }

    /// Returns the points from `start` on that have the same stack as the point of `others` that is nearest in time.
    pub fn select_comparable_points(&self, others: &[LogTimePoint], start: Micros) -> Vec<LogTimePoint> {
        let has_same_stack = |point: &&LogTimePoint| {
            let neighbours = &others[others.partition_point(|other| other.at < point.at).saturating_sub(1)..];
            neighbours
                .iter()
                .take(2)
                .min_by_key(|other| other.at.abs_diff(point.at))
                .is_some_and(|other| other.stack == point.stack)
        };
        self.split_at_time(start).1.iter().filter(has_same_stack).copied().collect()
    }

    /// Returns the last `max_count` points since the last step, or all of them if there are fewer.
    pub fn get_recent_points(&self, max_count: usize) -> &[LogTimePoint] {
        take_last_points(self.split_at_time(self.base).1, max_count)
    }

    /// Returns the earliest time at which a peer's point corresponds to this series' point at `timestamp`, and not to
    /// the previous point.
    pub fn compute_window_start(&self, timestamp: Micros) -> Micros {
        timestamp
            - self
                .split_at_time(timestamp)
                .0
                .last()
                .map_or(NIGHTLY_WINDOW, |previous| NIGHTLY_WINDOW.min((timestamp - previous.at) / 2))
    }

    pub fn is_last_point_outlier(&self) -> bool {
        let Some((latest, baseline)) = self.split_at_time(self.base).1.split_last() else { return false };
        let threshold =
            MIN_OUTLIER_DEVIATION.max(SPIKE_THRESHOLD * steps::estimate_noise(&self.points[..self.points.len() - 1]));
        baseline.len() >= MIN_POINTS && (f64::from(latest.value) - compute_level(baseline)).abs() > threshold
    }
}

pub fn take_last_points(points: &[LogTimePoint], max_count: usize) -> &[LogTimePoint] {
    &points[points.len().saturating_sub(max_count)..]
}
