//! Monitors one descriptor on one problem across the devices of a class, one measurement at a time, and attributes each
//! change to the software or to one device.

use std::collections::{BTreeMap, BTreeSet};

use benchfleet_shared::{
    finding::FindingKind,
    ids::{ContentHash, DeviceId},
    measurement::Nanos,
    stats,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    HOUR, Micros,
    series::{NIGHTLY_WINDOW, Series, take_last_points},
    steps::{LogTimePoint, MIN_POINTS, StepChange, compute_level, estimate_noise},
};

/// A device is slow if its log time exceeds that of its peers by at least this gap.
const SLOW_DEVICE_GAP: f64 = 0.0392;
/// The gap must still be this large after three standard errors are subtracted.
const MIN_CONFIDENT_GAP: f64 = 0.03;
/// A slow device has recovered when its gap is below this.
const RECOVERY_GAP: f64 = 0.02;
const WINDOW_SIZE: usize = 20;
const MAX_PEERS: usize = 32;
/// A device whose last point is older than this is not a peer.
const MAX_PEER_AGE: Micros = 7 * 24 * HOUR;
/// The maximum time for which the attribution of a step waits for measurements from peers.
const PEER_TIMEOUT: Micros = 3 * 24 * HOUR;
const MAX_WAITING_DEVICES: usize = 8;
const MAX_RECHECK_DEVICES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeriesObservation {
    pub measured_at: Micros,
    pub device: DeviceId,
    /// The stack's hash, from [`hash_stack`].
    pub stack_hash: u16,
    /// The measured time, or `None` for a failure.
    pub time: Option<Nanos>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChangeEvent {
    pub kind: FindingKind,
    /// The slow device, or the device on which a class-wide step was first detected.
    pub device: DeviceId,
    pub since: Micros,
    pub detected_at: Micros,
    /// The change in the logarithm of the time.
    pub change: f64,
    pub resolved_at: Option<Micros>,
}

/// The detector's state, which is stored between nights. Any change to its fields requires a migration that empties
/// `watches`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ChangeDetector {
    /// The minimum duration of a change. Pushed results that repeat within one night do not confirm a change, whereas
    /// an agent repeats a measurement in order to confirm it.
    least_span: Micros,
    series: BTreeMap<DeviceId, Series>,
    /// The devices whose evaluation needs further results from their peers.
    waiting: BTreeSet<DeviceId>,
    pub events: Vec<ChangeEvent>,
}

/// Returns the number that identifies a stack in an [`SeriesObservation`].
pub fn hash_stack(stack: &str) -> u16 {
    ContentHash::from_identity(&stack).to_seed() as u16
}

/// Returns the median. Of two middle values, it returns the one nearer to zero.
fn compute_conservative_median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    let low = *sorted.get(sorted.len().checked_sub(1)? / 2)?;
    let high = sorted[sorted.len() / 2];
    Some(if low.abs() < high.abs() { low } else { high })
}

impl ChangeDetector {
    pub fn new(is_pushed: bool) -> Self {
        Self { least_span: if is_pushed { NIGHTLY_WINDOW } else { 0 }, ..Self::default() }
    }

    pub fn from_bytes(state: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(state)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("the detector's state contains only types that postcard can serialise")
    }

    /// Adds an observation. Observations must be added in ascending order.
    pub fn add_observation(
        &mut self,
        SeriesObservation { measured_at, device, stack_hash: stack, time }: SeriesObservation,
    ) {
        let series = self.series.entry(device).or_insert_with(|| Series::new(self.events.len()));
        series.failing = time.is_none();
        let Some(time) = time else { return };
        series.add_point(LogTimePoint { at: measured_at, value: time.as_f64().ln() as f32, stack });
        let mut pending_devices = std::mem::take(&mut self.waiting);
        pending_devices.insert(device);
        for device in pending_devices {
            let decision =
                self.detect_step(device, measured_at).and_then(|()| self.detect_slow_device(device, measured_at));
            if decision.is_none()
                && self.waiting.len() < MAX_WAITING_DEVICES
                && measured_at - self.series[&device].get_last_timestamp() < NIGHTLY_WINDOW
            {
                self.waiting.insert(device);
            }
        }
    }

    fn iter_peers(&self, device: DeviceId) -> impl Iterator<Item = &Series> {
        let device_series = &self.series[&device];
        let is_peer = move |(other_device, other): &(&DeviceId, &Series)| {
            **other_device != device
                && !other.points.is_empty()
                && device_series.get_last_timestamp() - other.get_last_timestamp() < MAX_PEER_AGE
        };
        self.series.iter().filter(is_peer).map(|(_, other)| other)
    }

    /// Records a step in the series of `device`, if there is one. Returns `None` while the peers have too few results.
    fn detect_step(&mut self, device: DeviceId, now: Micros) -> Option<()> {
        let device_series = &self.series[&device];
        let Some(step) = device_series.find_step(self.least_span) else { return Some(()) };
        let window_start = device_series.compute_window_start(step.since);
        let changed_points = device_series.split_at_time(step.since).1.to_vec();
        let is_same_step = |event: &ChangeEvent| {
            event.kind != FindingKind::SlowDevice && (0.5..2.0).contains(&(event.change / step.change))
        };
        let is_known = self.events[device_series.events_seen..].iter().any(is_same_step);
        let class_change = if is_known { None } else { self.find_class_change(device, step, window_start, now)? };
        if let Some(change) = class_change {
            self.record_step(device, StepChange { change, ..step }, now);
            for series in self.series.values_mut() {
                if !series.select_comparable_points(&changed_points, series.get_last_timestamp()).is_empty() {
                    series.reset_baseline(window_start, self.events.len());
                }
            }
        }
        self.series.get_mut(&device)?.reset_baseline(window_start, self.events.len());
        Some(())
    }

    /// Returns the class's change if the peers of `device` show `step` too, or if it has no peers. Returns `Some(None)`
    /// if they do not show it, and `None` while they have too few results.
    fn find_class_change(
        &self,
        device: DeviceId,
        step: StepChange,
        window_start: Micros,
        now: Micros,
    ) -> Option<Option<f64>> {
        let changed_points = self.series[&device].split_at_time(step.since).1;
        let iter_older_peers = || self.iter_peers(device).filter(|peer| peer.points[0].at < window_start);
        let peer_windows = iter_older_peers().map(|peer| {
            (peer.split_at_time(window_start).0, peer.select_comparable_points(changed_points, window_start))
        });
        let peer_windows = peer_windows.filter(|(_, after)| !after.is_empty()).take(MAX_PEERS).collect_vec();
        if peer_windows.iter().map(|(_, after)| after.len()).sum::<usize>() < 2 {
            let has_no_comparable_peer =
                peer_windows.is_empty() && iter_older_peers().all(|peer| peer.get_last_timestamp() >= window_start);
            return (has_no_comparable_peer || now - step.since > PEER_TIMEOUT).then_some(Some(step.change));
        }
        let compute_shift = |(before, after): &(&[LogTimePoint], Vec<LogTimePoint>)| {
            let baseline = compute_level(take_last_points(before, WINDOW_SIZE));
            compute_conservative_median(after.iter().map(|point| f64::from(point.value) - baseline))
        };
        let shifts = peer_windows.iter().filter_map(compute_shift).collect_vec();
        let is_shared = compute_conservative_median(shifts.iter().copied())? / step.change > 0.5;
        Some(is_shared.then(|| stats::compute_median(&[&shifts[..], &[step.change]].concat())))
    }

    fn record_step(&mut self, device: DeviceId, StepChange { since, change }: StepChange, now: Micros) {
        // A step resolves each earlier regression that it has mostly reverted.
        let mut net_change = change;
        for event in self.events.iter_mut().rev().filter(|event| event.kind != FindingKind::SlowDevice) {
            net_change += event.change;
            if event.resolved_at.is_none() && event.change * change < 0.0 && net_change / event.change < 0.25 {
                event.resolved_at = (event.kind == FindingKind::Regression).then_some(now);
            }
        }
        let kind = if change > 0.0 { FindingKind::Regression } else { FindingKind::Improvement };
        self.events.push(ChangeEvent { kind, device, since, detected_at: now, change, resolved_at: None });
    }

    /// Returns the gap between `points` of `device` and its peers' points in the same period, and its standard error.
    fn compute_peer_gap(&self, device: DeviceId, points: &[LogTimePoint]) -> Option<(f64, f64)> {
        let device_series = &self.series[&device];
        let window_start = device_series.compute_window_start(points.first()?.at);
        let peers = self.iter_peers(device).map(|peer| (peer, peer.select_comparable_points(points, window_start)));
        let (peers, peer_points): (Vec<_>, Vec<_>) =
            peers.filter(|(_, window)| !window.is_empty()).take(MAX_PEERS).unzip();
        let peer_level = stats::compute_median(&peer_points.iter().map(|window| compute_level(window)).collect_vec());
        let gap = Some(compute_level(points) - peer_level).filter(|gap| gap.is_finite())?;
        if gap < SLOW_DEVICE_GAP {
            return Some((gap, 0.0));
        }
        let iter_series = || peers.iter().copied().chain([device_series]).filter(|series| series.points.len() > 1);
        let noise = stats::compute_median(&iter_series().map(|series| estimate_noise(&series.points)).collect_vec())
            .max(estimate_noise(&device_series.points));
        let degrees_of_freedom = iter_series().map(|series| series.points.len() - 1).sum::<usize>() as f64;
        let peer_point_count = peer_points.iter().map(Vec::len).sum::<usize>() as f64;
        let standard_error = 1.25
            * noise
            * (1.0 / points.len() as f64 + 1.0 / peer_point_count).sqrt()
            * (1.0 + 4.0 / degrees_of_freedom);
        Some((gap, if peer_point_count < 2.0 { f64::INFINITY } else { standard_error }))
    }

    fn find_open_slow_device_event(&self, device: DeviceId) -> Option<usize> {
        let is_open = |event: &ChangeEvent| {
            event.kind == FindingKind::SlowDevice && event.device == device && event.resolved_at.is_none()
        };
        self.events.iter().position(is_open)
    }

    /// Opens or resolves the slow-device event of `device`. Returns `None` while the results are inconclusive.
    fn detect_slow_device(&mut self, device: DeviceId, now: Micros) -> Option<()> {
        let points = self.series[&device].get_recent_points(WINDOW_SIZE);
        if self.series.len() < 2 || points.len() < MIN_POINTS || now - points[0].at < self.least_span {
            return Some(());
        }
        let (gap, standard_error) = self.compute_peer_gap(device, points)?;
        match self.find_open_slow_device_event(device) {
            Some(index) if gap < RECOVERY_GAP => self.events[index].resolved_at = Some(now),
            None if gap >= SLOW_DEVICE_GAP => {
                let threshold = compute_level(points) - gap / 2.0;
                let is_still_slow =
                    take_last_points(points, MIN_POINTS).iter().all(|point| f64::from(point.value) > threshold);
                (is_still_slow && gap - 3.0 * standard_error >= MIN_CONFIDENT_GAP).then_some(())?;
                let kind = FindingKind::SlowDevice;
                let since = points[0].at;
                self.events.push(ChangeEvent { kind, device, since, detected_at: now, change: gap, resolved_at: None });
            }
            _ => {}
        }
        Some(())
    }

    /// Returns the devices whose last result is an anomaly that no finding explains and that more results might
    /// confirm.
    pub fn list_devices_to_recheck(&self) -> Vec<DeviceId> {
        let is_suspect = |(device, series): &(&DeviceId, &Series)| {
            let is_slower_than_peers = || {
                self.compute_peer_gap(**device, series.get_recent_points(1))
                    .is_some_and(|(gap, _)| gap >= SLOW_DEVICE_GAP)
            };
            !series.failing
                && (series.is_last_point_outlier()
                    || (self.find_open_slow_device_event(**device).is_none() && is_slower_than_peers()))
        };
        self.series.iter().filter(is_suspect).map(|(device, _)| *device).take(MAX_RECHECK_DEVICES).collect()
    }

    /// Returns the devices whose last measurement failed, provided that the descriptor has succeeded on some device.
    pub fn list_failing_devices(&self) -> Vec<DeviceId> {
        let has_succeeded = self.series.values().any(|series| !series.points.is_empty());
        self.series.iter().filter(|(_, series)| series.failing && has_succeeded).map(|(device, _)| *device).collect()
    }

    /// Returns the gap between each device's recent level and the median level on its stack, for each stack that has
    /// several devices.
    pub fn compute_device_gaps(&self) -> Vec<(DeviceId, f32)> {
        let newest_at = self.series.values().map(Series::get_last_timestamp).max().unwrap_or(0);
        let recent_series =
            self.series.iter().filter(|(_, series)| newest_at - series.get_last_timestamp() < MAX_PEER_AGE);
        let levels = recent_series.filter_map(|(device, series)| {
            Some((series.get_recent_points(1).last()?.stack, (*device, compute_level(series.get_recent_points(5)))))
        });
        let subtract_median = |stack_levels: Vec<(DeviceId, f64)>| {
            let median_level = stack_levels.iter().map(|(_, level)| *level).sorted_by(f64::total_cmp).collect_vec()
                [(stack_levels.len() - 1) / 2];
            stack_levels.into_iter().map(move |(device, level)| (device, (level - median_level) as f32))
        };
        levels
            .into_group_map()
            .into_values()
            .filter(|stack_levels| stack_levels.len() > 1)
            .flat_map(subtract_median)
            .collect()
    }
}
