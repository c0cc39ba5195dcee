//! Ranks a cell's eligible descriptors by their times, corrected for the speed of each device.

use benchfleet_shared::{
    ids::{DescriptorId, DeviceId},
    measurement::{BenchTime, Purpose, Status, VerificationLevel},
};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::speeds::{DescriptorTiming, DeviceSpeedFactors};
use crate::eligibility::{TrialResult, assess_descriptor};

/// A device's time of a descriptor is ignored if it is older than its latest time on any device by more than this.
pub const MAX_TIME_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub descriptor: DescriptorId,
    /// The time on a typical device of the class.
    pub time: BenchTime,
    pub check: VerificationLevel,
    pub measured_at: Timestamp,
}

/// An eligible descriptor's time on one device.
pub struct DeviceTime {
    pub descriptor: DescriptorId,
    pub device: DeviceId,
    pub time: BenchTime,
    pub check: VerificationLevel,
    pub measured_at: Timestamp,
    /// Whether it is from a final or a check. Such a time overrules those of short trials.
    pub is_precise: bool,
}

pub struct Ranking {
    /// The descriptors, fastest first.
    pub standings: Vec<Standing>,
    /// The speed factors that are estimated from this cell's measurements alone.
    pub speed_factors: DeviceSpeedFactors,
    /// Whether those measurements link all of the cell's devices, so that no timings from other problems are needed.
    pub are_devices_linked: bool,
}

/// Ranks the descriptors in `times`. `other_timings` are from the class's other problems, and link devices that this
/// cell does not.
pub fn rank_descriptors(times: Vec<DeviceTime>, other_timings: &[DescriptorTiming]) -> Ranking {
    let mut by_descriptor = times.into_iter().into_group_map_by(|time| time.descriptor);
    for device_times in by_descriptor.values_mut() {
        device_times.sort_by_key(|time| std::cmp::Reverse((time.measured_at, time.device)));
        let newest_at = device_times[0].measured_at;
        device_times.retain(|time| newest_at.duration_since(time.measured_at) <= MAX_TIME_AGE);
    }
    let timings = by_descriptor
        .values()
        .flatten()
        .map(|time| DescriptorTiming { descriptor: time.descriptor, device: time.device, time: time.time.total_ns })
        .sorted_by_key(|timing| (timing.descriptor, timing.device))
        .collect_vec();
    let cell_factors = DeviceSpeedFactors::from_timings(&timings);
    let are_devices_linked = cell_factors.can_compare_devices(timings.iter().map(|timing| timing.device));
    let combined_factors = (!are_devices_linked && !other_timings.is_empty())
        .then(|| DeviceSpeedFactors::from_timings(&[&timings[..], other_timings].concat()));
    let speed_factors = combined_factors.as_ref().unwrap_or(&cell_factors);
    let correct_time = |DeviceTime { device, time, .. }: &DeviceTime| BenchTime {
        total_ns: speed_factors.correct_time(*device, time.total_ns),
        kernel_ns: time.kernel_ns.iter().map(|&kernel| speed_factors.correct_time(*device, kernel)).collect(),
    };
    let build_standing = |device_times: &Vec<DeviceTime>| {
        let has_precise_time = device_times.iter().any(|time| time.is_precise);
        let trusted_times = device_times.iter().filter(|time| time.is_precise == has_precise_time);
        let DeviceTime { descriptor, check, measured_at, .. } = device_times[0];
        let time = BenchTime::compute_median(&trusted_times.map(correct_time).collect_vec());
        Standing { descriptor, time, check, measured_at }
    };
    let standings = by_descriptor
        .values()
        .map(build_standing)
        .sorted_by_key(|standing| (standing.time.total_ns, standing.descriptor))
        .collect();
    Ranking { standings, speed_factors: cell_factors, are_devices_linked }
}

/// Ranks the eligible descriptors among agents' `results` on one version and stack.
pub fn rank_results<'a>(results: impl IntoIterator<Item = &'a TrialResult>) -> Vec<Standing> {
    let by_descriptor = results.into_iter().into_group_map_by(|result| result.descriptor);
    let eligible = by_descriptor
        .into_values()
        .filter(|history| assess_descriptor(history.iter().map(|result| result.evidence)).is_eligible());
    rank_descriptors(eligible.flat_map(|history| list_device_times(&history)).collect(), &[]).standings
}

/// Returns one descriptor's latest time on each device, preferring a precise one. A search trial measures a descriptor
/// from scratch, so the times of earlier runs are dropped.
fn list_device_times(history: &[&TrialResult]) -> Vec<DeviceTime> {
    let successes =
        || history.iter().filter(|result| result.evidence.is_applicable && result.evidence.status == Status::Ok);
    let search_trials = successes().filter(|result| result.evidence.purpose == Some(Purpose::Search));
    let last_trial = search_trials.max_by_key(|result| result.evidence.at);
    let current = successes().filter(|result| {
        !result.is_stopped_early
            && last_trial.is_none_or(|trial| result.run == trial.run || result.evidence.at > trial.evidence.at)
    });
    let is_precise = |result: &TrialResult| result.evidence.purpose.is_some_and(Purpose::is_precise);
    let latest = current
        .into_grouping_map_by(|result| result.evidence.device)
        .max_by_key(|_, result| (is_precise(result), result.evidence.at, result.measurement));
    let build_time = |result: &&TrialResult| {
        Some(DeviceTime {
            descriptor: result.descriptor,
            device: result.evidence.device,
            time: result.time.clone()?,
            check: result.evidence.check,
            measured_at: result.measured_at,
            is_precise: is_precise(result),
        })
    };
    latest.into_values().filter_map(build_time).collect()
}
