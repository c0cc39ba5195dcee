//! Aggregates a pushed segment's recent measurements into one summary.

use benchfleet_shared::{
    ids::{DescriptorId, DeviceId},
    measurement::{BenchTime, Status},
    stats,
};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

/// The number of measurements in a summary. Their median ignores up to two spikes, and follows a change within days.
pub const RECENT_MEASUREMENT_COUNT: i64 = 5;
/// A single record that is this many times faster than all others is taken for an error in its unit or its launch.
pub const MAX_PLAUSIBLE_SPEEDUP: f64 = 20.0;
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);
/// The median absolute difference of two independent normal values, in standard deviations.
const MEDIAN_PAIR_DIFFERENCE: f64 = 0.954;

pub struct PushedMeasurement {
    pub measured_at: Timestamp,
    pub received_at: Timestamp,
    pub status: Status,
    pub time: Option<BenchTime>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SegmentSummary {
    /// The date of the latest measurement, or that of its arrival if it was dated later.
    pub measured_at: Timestamp,
    /// The status of the latest measurement.
    pub status: Status,
    /// The median time, or `None` if the latest measurement failed.
    pub time: Option<BenchTime>,
    pub time_count: usize,
    /// The standard deviation of the logarithms of the times, if there are several.
    pub noise: Option<f64>,
    pub is_future_dated: bool,
}

impl SegmentSummary {
    pub fn from_measurements(newest_first: Vec<PushedMeasurement>) -> Option<Self> {
        let PushedMeasurement { measured_at, received_at, status, .. } = *newest_first.first()?;
        let mut times = newest_first.into_iter().filter_map(|measurement| measurement.time).collect_vec();
        // The median of two times is their mean, which one implausible record would halve.
        if times.len() == 2 {
            let slowest = times[0].total_ns.max(times[1].total_ns).as_f64();
            times.retain(|time| time.total_ns.as_f64() * MAX_PLAUSIBLE_SPEEDUP >= slowest);
        }
        let log_times = times.iter().map(|time| time.total_ns.as_f64().ln()).collect_vec();
        let differences = log_times.iter().array_combinations().map(|[left, right]| (left - right).abs()).collect_vec();
        Some(Self {
            measured_at: measured_at.min(received_at),
            status,
            time: (status == Status::Ok).then(|| BenchTime::compute_median(&times)),
            time_count: times.len(),
            noise: (!differences.is_empty()).then(|| stats::compute_median(&differences) / MEDIAN_PAIR_DIFFERENCE),
            is_future_dated: measured_at.duration_since(received_at) > MAX_CLOCK_SKEW,
        })
    }
}

/// The pushed measurements of one descriptor on one device, under one version and stack.
#[derive(Debug, Clone)]
pub struct Segment {
    pub descriptor: DescriptorId,
    pub device: DeviceId,
    pub version: String,
    pub stack: String,
    pub summary: SegmentSummary,
}
