use benchfleet_shared::{
    finding::FindingKind::{
        Improvement, Regression, SlowDevice, {self},
    },
    ids::DeviceId,
    measurement::Nanos,
};
use distrs::Normal;
use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::*;

const DAY: Micros = 24 * HOUR;

/// Returns a time factor with 1% noise for each of 100 nights. `autocorrelation` applies to consecutive nights.
fn generate_noise_factors(spike_probability: f64, autocorrelation: f64, rng: &mut SmallRng) -> Vec<f64> {
    let mut noise = Normal::ppf(rng.random(), 0.0, 1.0);
    let draw_factor = |_| {
        let normal = Normal::ppf(rng.random(), 0.0, 1.0);
        noise = autocorrelation * noise + (1.0 - autocorrelation * autocorrelation).sqrt() * normal;
        (1.0 + 0.01 * noise) * if rng.random_bool(spike_probability) { rng.random_range(1.1..1.5) } else { 1.0 }
    };
    (0..100).map(draw_factor).collect()
}

fn build_observation(offset: Micros, device: usize, stack: u16, factor: f64) -> SeriesObservation {
    SeriesObservation {
        measured_at: DAY + offset,
        device: DeviceId::from_identity(&device),
        stack_hash: stack,
        time: Some(Nanos::from_f64(1e6 * factor)),
    }
}

/// Replays 100 nights. `ground_truth` returns a device's time factor and stack on a night, and `noise` has the spike
/// probability and the autocorrelation. Devices are measured minutes apart.
fn replay_nights(
    device_count: usize,
    noise: [f64; 2],
    seed: u64,
    ground_truth: impl Fn(usize, i64) -> (f64, u16),
) -> ChangeDetector {
    let mut rng = SmallRng::seed_from_u64(seed);
    let noise_factors = (0..device_count).map(|_| generate_noise_factors(noise[0], noise[1], &mut rng)).collect_vec();
    let mut detector = ChangeDetector::new(true);
    for (night, device) in (0..100).cartesian_product(0..device_count) {
        let (factor, stack) = ground_truth(device, night);
        let offset = night * DAY + device as Micros * HOUR / 20;
        detector.add_observation(build_observation(
            offset,
            device,
            stack,
            factor * noise_factors[device][night as usize],
        ));
    }
    detector
}

fn list_event_kinds(detector: &ChangeDetector) -> Vec<(FindingKind, bool)> {
    detector.events.iter().map(|event| (event.kind, event.resolved_at.is_some())).collect()
}

fn compute_step_factor(night: i64, start_night: i64, factor: f64) -> f64 {
    if night >= start_night { factor } else { 1.0 }
}

/// The environment variable `FINDINGS_SERIES` sets the number of series.
#[test]
fn noise_rarely_causes_findings_and_steps_are_detected_promptly() {
    let series_count: u64 = std::env::var("FINDINGS_SERIES").map_or(300, |count| count.parse().unwrap());
    let measure_false_positive_rate = |noise| {
        (0..series_count).map(|seed| replay_nights(1, noise, seed, |_, _| (1.0, 0)).events.len()).sum::<usize>() as f64
            / series_count as f64
    };
    let measure_detection = |factor: f64| {
        let measure_delay = |seed: u64| {
            let start_night = 40 + seed as i64 % 31;
            let detector =
                replay_nights(1, [0.02, 0.0], seed, |_, night| (compute_step_factor(night, start_night, factor), 0));
            let injected_event = detector
                .events
                .iter()
                .find(|event| event.kind == Regression && (event.since / DAY - 1 - start_night).abs() <= 5);
            injected_event.map(|event| event.detected_at / DAY - start_night)
        };
        let delays = (0..series_count).filter_map(measure_delay).sorted().collect_vec();
        (delays.len() as f64 / series_count as f64, delays[delays.len() / 2])
    };
    let spike_false_rate = measure_false_positive_rate([0.02, 0.0]);
    let drift_false_rate = measure_false_positive_rate([0.0, 0.5]);
    let small_step = measure_detection(1.02);
    let large_step = measure_detection(1.05);
    println!("false findings per series: {spike_false_rate:.4} with spikes, {drift_false_rate:.4} with drift");
    println!("detection rate and median delay in nights: {small_step:?} for a 2% step, {large_step:?} for a 5% step");
    assert!(spike_false_rate <= 0.02);
    assert!(drift_false_rate <= 0.15);
    assert!(small_step.0 >= 0.95);
    assert!(large_step.0 >= 0.98);
    assert!(large_step.1 <= 3);
}

#[test]
fn change_is_attributed_to_the_software_or_to_one_device() {
    type GroundTruth = fn(usize, i64) -> (f64, u16);
    type ExpectedEvents = &'static [(FindingKind, bool)];
    let cases: [(&str, GroundTruth, ExpectedEvents); _] = [
        ("devices differ by 2%", |device, _| (1.0 + 0.02 * (device % 2) as f64, 0), &[]),
        ("all devices regress", |_, night| (compute_step_factor(night, 60, 1.05), 0), &[(Regression, false)]),
        (
            "all devices regress on a new stack",
            |_, night| (compute_step_factor(night, 60, 1.1), (night / 60) as u16),
            &[(Regression, false)],
        ),
        (
            "one device slows down",
            |device, night| (if device == 1 { compute_step_factor(night, 60, 1.1) } else { 1.0 }, 0),
            &[(SlowDevice, false)],
        ),
        (
            "one device slows down, with a new stack each night",
            |device, night| (if device == 0 { compute_step_factor(night, 60, 1.1) } else { 1.0 }, night as u16),
            &[(SlowDevice, false)],
        ),
        (
            "a rolling upgrade reduces the time",
            |device, night| if night >= 30 + 5 * device as i64 { (0.9, 1) } else { (1.0, 0) },
            &[(Improvement, false)],
        ),
        (
            "one device is slow from the start",
            |device, _| (if device == 0 { 1.06 } else { 1.0 }, 0),
            &[(SlowDevice, false)],
        ),
        (
            "a slow device recovers",
            |device, night| (if device == 1 && (30..60).contains(&night) { 1.2 } else { 1.0 }, 0),
            &[(SlowDevice, true)],
        ),
        (
            "a rolling upgrade increases the time",
            |device, night| if night >= 30 + 5 * device as i64 { (1.1, 1) } else { (1.0, 0) },
            &[(Regression, false)],
        ),
        (
            "a small step follows a large step",
            |_, night| (compute_step_factor(night, 30, 3.0) * compute_step_factor(night, 45, 1.05), 0),
            &[(Regression, false), (Regression, false)],
        ),
        (
            "a regression is reverted",
            |_, night| (compute_step_factor(night, 30, 1.2) / compute_step_factor(night, 50, 1.2), 0),
            &[(Regression, true), (Improvement, false)],
        ),
    ];
    for ((name, ground_truth, expected), device_count) in cases.into_iter().cartesian_product([2, 3, 8]) {
        let results = (0..20)
            .map(|seed| list_event_kinds(&replay_nights(device_count, [0.02, 0.0], seed, ground_truth)))
            .collect_vec();
        let mismatches = results.iter().filter(|kinds| *kinds != expected).collect_vec();
        assert!(
            mismatches.len() <= 1,
            "case `{name}` on {device_count} devices: expected {expected:?}, found {mismatches:?}"
        );
    }
}

/// Replays ten stable nights on three devices, and then one night on which their times are multiplied by `factors`.
fn replay_outlier_night(is_pushed: bool, factors: [f64; 3]) -> ChangeDetector {
    let mut detector = ChangeDetector::new(is_pushed);
    for (night, device) in (0..11).cartesian_product(0..3) {
        let factor = if night < 10 { 1.0 + 0.002 * (night * 7 % 3) as f64 } else { factors[device] };
        detector.add_observation(build_observation(night * DAY + device as Micros, device, 0, factor));
    }
    detector
}

#[test]
fn outlier_is_confirmed_or_cleared_by_measuring_the_device_and_a_peer_again() {
    for (first_factors, recheck_factors, expected) in [
        ([1.1, 1.0, 1.0], [1.1, 1.0], Some(SlowDevice)),
        ([1.1, 1.1, 1.1], [1.1, 1.1], Some(Regression)),
        ([1.1, 1.0, 1.0], [1.0, 1.0], None),
    ] {
        for order in [[0, 0, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0]] {
            let mut detector = replay_outlier_night(false, first_factors);
            assert!(detector.events.is_empty());
            assert!(detector.list_devices_to_recheck().contains(&DeviceId::from_identity(&0)));
            for (minute, device) in (1..).zip(order) {
                detector.add_observation(build_observation(
                    10 * DAY + minute * HOUR / 60,
                    device,
                    0,
                    recheck_factors[device],
                ));
            }
            assert_eq!(
                list_event_kinds(&detector),
                Vec::from_iter(expected.map(|kind| (kind, false))),
                "first factors {first_factors:?}, recheck order {order:?}"
            );
            assert_eq!(detector.list_devices_to_recheck(), []);
        }
    }
}

#[test]
fn one_slow_night_of_pushed_results_causes_no_finding() {
    let mut detector = replay_outlier_night(true, [1.3; 3]);
    for index in 1..9 {
        detector.add_observation(build_observation(10 * DAY + index * HOUR / 10, 0, 0, 1.3));
    }
    for (night, device) in (11..30).cartesian_product(0..3) {
        detector.add_observation(build_observation(night * DAY, device, 0, 1.0));
    }
    assert_eq!(detector.events, []);
}
