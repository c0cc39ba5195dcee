//! Compares the best times of two sets of measurements in one cell.

use benchfleet_shared::{
    comparison::ComparisonVerdict,
    ids::{ContentHash, DescriptorId, DeviceId, VerificationHash},
    measurement::{Nanos, Purpose},
    stats,
};
use itertools::Itertools;

use crate::{
    eligibility::{Evidence, assess_descriptor},
    selection::speeds::{DescriptorTiming, DeviceSpeedFactors},
};

/// The relative difference that is assumed between two devices of a class if no shared descriptor links them.
const UNKNOWN_DEVICE_MARGIN: f64 = 0.04;

pub struct ComparisonEntry {
    pub descriptor: DescriptorId,
    /// The hash of the version and the stack.
    pub environment_hash: ContentHash,
    /// The hash of an agent's verification settings.
    pub verification_hash: Option<VerificationHash>,
    pub evidence: Evidence,
    pub time: Option<Nanos>,
    pub uncertainty: Option<f32>,
}

pub fn hash_environment(version: &str, stack: &str) -> ContentHash {
    ContentHash::from_identity(&[version, stack])
}

impl ComparisonEntry {
    /// The fastest time of a search is biased low by noise.
    fn is_precise(&self) -> bool {
        self.evidence.purpose.is_some_and(Purpose::is_precise)
    }
}

pub struct BestDescriptor {
    pub descriptor: DescriptorId,
    pub time: Nanos,
    /// The half-width of the 95% confidence interval, as a fraction of `time`.
    noise: f64,
    devices: Vec<DeviceId>,
}

pub struct CellComparison {
    pub best: [Option<BestDescriptor>; 2],
    pub change: Option<f64>,
    pub margin: f64,
    pub verdict: ComparisonVerdict,
}

/// Returns the timed entries of the eligible descriptors on the newest version, stack and settings of `side`.
fn select_current_entries(side: &[ComparisonEntry]) -> Vec<&ComparisonEntry> {
    let get_settings = |entry: &ComparisonEntry| (entry.environment_hash, entry.verification_hash);
    let newest_settings = side.iter().max_by_key(|entry| (entry.evidence.at, entry.environment_hash)).map(get_settings);
    let current = side.iter().filter(|entry| Some(get_settings(entry)) == newest_settings);
    let histories = current.into_group_map_by(|entry| entry.descriptor).into_values();
    let eligible =
        histories.filter(|history| assess_descriptor(history.iter().map(|entry| entry.evidence)).is_eligible());
    eligible.flatten().filter(|entry| entry.time.is_some()).collect()
}

fn find_best_descriptor(entries: &[&ComparisonEntry], speed_factors: &DeviceSpeedFactors) -> Option<BestDescriptor> {
    let has_precise_entry = entries.iter().any(|entry| entry.is_precise());
    let trusted_entries = entries.iter().filter(|entry| entry.is_precise() || !has_precise_entry);
    let summarise = |(descriptor, descriptor_entries): (DescriptorId, Vec<&&ComparisonEntry>)| {
        let times = descriptor_entries
            .iter()
            .filter_map(|entry| Some(speed_factors.correct_time(entry.evidence.device, entry.time?).as_f64()))
            .collect_vec();
        let within_noise = stats::compute_median(
            &descriptor_entries.iter().map(|entry| entry.uncertainty.unwrap_or(0.0).into()).collect_vec(),
        );
        let between_noise = match times[..] {
            [_] => 0.0,
            [first, second] => (first - second).abs() / (first + second),
            _ => {
                stats::NORMAL_QUANTILE_95 * stats::compute_median_standard_error(&times) / stats::compute_median(&times)
            }
        };
        let noise = between_noise.max(within_noise);
        let devices = descriptor_entries.iter().map(|entry| entry.evidence.device).sorted().dedup().collect();
        BestDescriptor { descriptor, time: Nanos::from_f64(stats::compute_median(&times)), noise, devices }
    };
    trusted_entries
        .into_group_map_by(|entry| entry.descriptor)
        .into_iter()
        .map(summarise)
        .min_by_key(|best| (best.time, best.descriptor))
}

/// Compares the best times of the two sides. A change is significant if it exceeds both `threshold` and the noise.
pub fn compare_best_times(sides: [&[ComparisonEntry]; 2], threshold: f64) -> CellComparison {
    let sides = sides.map(select_current_entries);
    // A descriptor links devices only within one side, because its time may have changed between the sides.
    let times = sides.iter().enumerate().flat_map(|(side, entries)| {
        entries.iter().filter_map(move |entry| {
            Some(((DescriptorId::from_identity(&(side, entry.descriptor)), entry.evidence.device), entry.time?))
        })
    });
    let build_timing =
        |((descriptor, device), times)| DescriptorTiming { descriptor, device, time: Nanos::compute_median(times) };
    let timings =
        times.into_group_map().into_iter().map(build_timing).sorted_by_key(|timing| (timing.descriptor, timing.device));
    let speed_factors = DeviceSpeedFactors::from_timings(&timings.collect_vec());
    let best = sides.map(|entries| find_best_descriptor(&entries, &speed_factors));
    let [Some(old), Some(new)] = &best else {
        let verdict = match &best {
            [_, None] => ComparisonVerdict::Broken,
            _ => ComparisonVerdict::Fixed,
        };
        return CellComparison { best, change: None, margin: threshold, verdict };
    };
    let are_comparable = old.devices == new.devices
        || speed_factors.can_compare_devices(old.devices.iter().chain(&new.devices).copied());
    let margin = threshold.max(old.noise.hypot(new.noise)) + if are_comparable { 0.0 } else { UNKNOWN_DEVICE_MARGIN };
    let change = new.time.as_f64() / old.time.as_f64() - 1.0;
    let verdict = match change {
        slower if slower > margin => ComparisonVerdict::Slower,
        faster if faster < -margin => ComparisonVerdict::Faster,
        _ => ComparisonVerdict::Same,
    };
    CellComparison { best, change: Some(change), margin, verdict }
}
