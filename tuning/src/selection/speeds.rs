//! Separates a descriptor's time from the speed of the device that measured it.

use std::collections::{BTreeMap, VecDeque};

use benchfleet_shared::{
    ids::{CellId, DescriptorId, DeviceId},
    measurement::Nanos,
    stats,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DescriptorTiming {
    pub descriptor: DescriptorId,
    pub device: DeviceId,
    pub time: Nanos,
}

/// The ratio of each device's times to a typical device's, estimated from descriptors that several devices measured.
///
/// The method is Tukey's median polish of log time = descriptor + device, so an outlier descriptor does not bias a
/// device's factor. Devices that share no descriptor, directly or transitively, cannot be compared and count as
/// typical.
pub struct DeviceSpeedFactors(BTreeMap<DeviceId, RelativeSpeed>);

struct RelativeSpeed {
    /// Identifies the connected set of devices that this device can be compared with.
    group: DeviceId,
    time_factor: f64,
}

impl DeviceSpeedFactors {
    pub fn from_timings(timings: &[DescriptorTiming]) -> Self {
        let mut by_descriptor = timings.iter().into_group_map_by(|timing| timing.descriptor);
        by_descriptor.retain(|_, shared| shared.len() > 1);
        let shared = timings.iter().filter(|timing| by_descriptor.contains_key(&timing.descriptor));
        let by_device: BTreeMap<_, _> = shared.into_group_map_by(|timing| timing.device).into_iter().collect();
        let compute_log_time = |timing: &DescriptorTiming| timing.time.as_f64().ln();

        let mut factors = BTreeMap::new();
        for &root_device in by_device.keys() {
            if factors.contains_key(&root_device) {
                continue;
            }
            // Median polish only refines an estimate. A breadth-first traversal provides the initial one, which a chain
            // of overlapping descriptors requires.
            let mut device_effects = BTreeMap::from([(root_device, 0.0)]);
            let mut descriptor_effects = BTreeMap::new();
            let compute_device_effect = |device: DeviceId, descriptor_effects: &BTreeMap<DescriptorId, f64>| {
                let residuals = by_device[&device]
                    .iter()
                    .filter_map(|timing| Some(compute_log_time(timing) - descriptor_effects.get(&timing.descriptor)?));
                stats::compute_median(&residuals.collect_vec())
            };
            let mut queue = VecDeque::from([root_device]);
            while let Some(device) = queue.pop_front() {
                let effect =
                    if device == root_device { 0.0 } else { compute_device_effect(device, &descriptor_effects) };
                device_effects.insert(device, effect);
                for timing in &by_device[&device] {
                    descriptor_effects.entry(timing.descriptor).or_insert_with(|| {
                        for other in &by_descriptor[&timing.descriptor] {
                            device_effects.entry(other.device).or_insert_with(|| {
                                queue.push_back(other.device);
                                0.0
                            });
                        }
                        compute_log_time(timing) - effect
                    });
                }
            }
            for _ in 0..3 {
                for (descriptor, effect) in &mut descriptor_effects {
                    *effect = stats::compute_median(
                        &by_descriptor[descriptor]
                            .iter()
                            .map(|timing| compute_log_time(timing) - device_effects[&timing.device])
                            .collect_vec(),
                    );
                }
                for (device, effect) in &mut device_effects {
                    *effect = compute_device_effect(*device, &descriptor_effects);
                }
            }
            // The lower median is used, so that the faster of two devices counts as typical.
            let median_effect = device_effects
                .values()
                .copied()
                .sorted_by(f64::total_cmp)
                .nth((device_effects.len() - 1) / 2)
                .unwrap_or(0.0);
            factors.extend(device_effects.into_iter().map(|(device, effect)| {
                (device, RelativeSpeed { group: root_device, time_factor: (effect - median_effect).exp() })
            }));
        }
        Self(factors)
    }

    /// Converts `time` on `device` to the time on a typical device.
    pub fn correct_time(&self, device: DeviceId, time: Nanos) -> Nanos {
        self.0.get(&device).map_or(time, |speed| Nanos::from_f64(time.as_f64() / speed.time_factor))
    }

    /// Returns whether all `devices` can be compared with each other.
    pub fn can_compare_devices(&self, devices: impl Iterator<Item = DeviceId>) -> bool {
        devices.map(|device| self.0.get(&device).map_or(device, |speed| speed.group)).all_equal()
    }

    /// Returns the factors as timings of synthetic descriptors, which other problems can add to their own timings.
    pub fn to_synthetic_timings(&self, source: CellId) -> Vec<DescriptorTiming> {
        let build_timing =
            |(&device, RelativeSpeed { group, time_factor }): (&DeviceId, &RelativeSpeed)| DescriptorTiming {
                descriptor: DescriptorId::from_identity(&(source, group)),
                device,
                time: Nanos::from_f64(1e9 * time_factor).max(Nanos(1)),
            };
        self.0.iter().map(build_timing).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn speeds_are_recovered_along_a_chain_of_overlaps(time_factors in prop::collection::vec(1.0..2f64, 2..20)) {
            let device_count = time_factors.len();
            let timings = (0..device_count).cartesian_product(0..4).map(|(device, offset)| {
                let descriptor = 2 * device + offset;
                let time = Nanos::from_f64(1e9 * (1 + descriptor) as f64 * time_factors[device]);
                DescriptorTiming {
                    descriptor: DescriptorId::from_identity(&descriptor),
                    device: DeviceId::from_identity(&device),
                    time,
                }
            });
            let speed_factors = DeviceSpeedFactors::from_timings(&timings.collect_vec());
            let sorted_factors = time_factors.iter().copied().sorted_by(f64::total_cmp).collect_vec();
            let median_factor = sorted_factors[(device_count - 1) / 2];
            for (device, time_factor) in time_factors.iter().enumerate() {
                let time = Nanos::from_f64(1e6 * time_factor);
                let corrected = speed_factors.correct_time(DeviceId::from_identity(&device), time);
                prop_assert!((corrected.as_f64() - 1e6 * median_factor).abs() < 3.0);
            }
        }
    }

    #[test]
    fn devices_without_a_shared_descriptor_are_not_corrected() {
        let timings = [1, 2].map(|i| DescriptorTiming {
            descriptor: DescriptorId::from_identity(&i),
            device: DeviceId::from_identity(&i),
            time: Nanos(100 * i),
        });
        assert_eq!(
            DeviceSpeedFactors::from_timings(&timings).correct_time(DeviceId::from_identity(&2), Nanos(200)),
            Nanos(200)
        );
    }
}
