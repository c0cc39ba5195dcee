//! Collects rounds of samples until a stopping rule is met, and repeats the rounds that had interference.

use std::{
    thread,
    time::{Duration, Instant},
};

use benchfleet_shared::measurement::Sample;
use benchfleet_tuning::trial::{StoppingRule, WARM_UP};
use benchfleet_worker_protocol::{TimingResult, WorkerError};

use super::telemetry::{
    SensorReading, {self},
};

/// The interval between sensor readings. Samples are kept only if the readings before and after show no interference.
const SENSOR_INTERVAL: Duration = Duration::from_millis(20);
const MAX_RETRIES: u32 = 5;
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(50);

/// Calls `run_round` with the round's index until `rule` is met. Each call returns `subject_count` samples, one for
/// each subject. Unless `is_warmed_up` is set, warm-up rounds run first, and have no index.
pub fn collect_samples(
    subject_count: usize,
    rule: StoppingRule,
    is_warmed_up: bool,
    read_sensors: impl Fn() -> SensorReading,
    mut run_round: impl FnMut(Option<usize>) -> Result<Vec<Sample>, WorkerError>,
) -> Result<Vec<TimingResult>, WorkerError> {
    let mut samples = vec![Vec::<Sample>::new(); subject_count];
    let mut readings = Vec::new();
    let mut sampling_time = Duration::ZERO;
    let mut retry_count = 0;
    let is_met = |samples: &[Vec<Sample>], sampling_time| {
        let get_totals =
            |subject_samples: &Vec<Sample>| subject_samples.iter().map(|sample| sample.total_ns.as_f64()).collect();
        rule.is_met(&samples.iter().map(get_totals).collect::<Vec<_>>(), sampling_time)
    };
    loop {
        // The device lowers its clock frequencies while the host compiles or waits.
        let start_time = Instant::now();
        while (!is_warmed_up || retry_count > 0) && start_time.elapsed() < WARM_UP {
            run_round(None)?;
        }
        let mut reading = read_sensors();
        let interference = loop {
            if let Some(interference) = reading.detect_interference() {
                break interference;
            }
            if is_met(&samples, sampling_time) {
                let conditions = telemetry::summarize_conditions(&readings, retry_count);
                return Ok(samples.into_iter().map(|samples| TimingResult { samples, conditions }).collect());
            }
            let valid_sample_count = samples[0].len();
            let start_time = Instant::now();
            loop {
                let round = run_round(Some(samples[0].len()))?;
                for (subject_samples, sample) in samples.iter_mut().zip(round) {
                    subject_samples.push(sample);
                }
                // Evaluate the rule only periodically, because that takes longer than a short kernel.
                let is_check_due = samples[0].len() < 32 || samples[0].len().is_multiple_of(8);
                if start_time.elapsed() >= SENSOR_INTERVAL
                    || (is_check_due && is_met(&samples, sampling_time + start_time.elapsed()))
                {
                    break;
                }
            }
            reading = read_sensors();
            if reading.detect_interference().is_some() {
                for subject_samples in &mut samples {
                    subject_samples.truncate(valid_sample_count);
                }
            } else {
                sampling_time += start_time.elapsed();
                readings.push(reading.clone());
            }
        };
        if retry_count == MAX_RETRIES {
            return Err(interference.into());
        }
        thread::sleep(INITIAL_RETRY_DELAY * (1 << retry_count));
        retry_count += 1;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use benchfleet_shared::measurement::{BenchTime, Nanos};
    use benchfleet_worker_protocol::ErrorKind;

    use super::*;

    fn build_round(total_ns: i64) -> Result<Vec<Sample>, WorkerError> {
        Ok(vec![BenchTime { total_ns: Nanos(total_ns), kernel_ns: Vec::new() }.into()])
    }

    #[test]
    fn contended_samples_are_retried_and_power_capped_samples_are_kept() {
        let read_count = Cell::new(0);
        let rule = StoppingRule::from_round_count(4);
        let read_sensors = || SensorReading {
            process_count: if read_count.replace(read_count.get() + 1) == 1 { 2 } else { 1 },
            power_capped: true,
            ..SensorReading::default()
        };
        let timing = collect_samples(1, rule, true, read_sensors, |_| {
            build_round(if read_count.get() == 1 { 900 } else { 100 })
        })
        .unwrap()
        .remove(0);
        assert_eq!(Vec::from_iter(timing.samples.iter().map(|sample| sample.total_ns.0)), [100; 4]);
        let conditions = timing.conditions.unwrap();
        assert_eq!(conditions.retaken, 1);
        assert!(conditions.power_capped);
    }

    #[test]
    fn persistent_thermal_throttling_is_an_infrastructure_error() {
        let read_throttled_sensors = || SensorReading { thermal_slowdown: true, ..SensorReading::default() };
        assert!(matches!(
            collect_samples(1, StoppingRule::from_round_count(4), true, read_throttled_sensors, |_| build_round(100))
                .unwrap_err()
                .kind,
            ErrorKind::Infrastructure(_)
        ));
    }
}
