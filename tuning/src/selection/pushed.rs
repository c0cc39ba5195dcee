//! Selects picks from pushed data, which has no finals.

use std::{cmp::Reverse, collections::HashSet};

use benchfleet_shared::{ids::DescriptorId, measurement::VerificationLevel, stats};
use itertools::Itertools;

use super::{
    cell::Defect,
    finals::MIN_EFFECT,
    serving::{PushedMetadata, StoredPick, find_incumbent},
    speeds::DescriptorTiming,
    standings::{DeviceTime, MAX_TIME_AGE, Ranking, Standing, rank_descriptors},
    summary::{MAX_PLAUSIBLE_SPEEDUP, Segment},
};
use crate::eligibility::{Evidence, assess_descriptor};

/// The number of measurements that corroborate each other. Fewer can be outliers.
const MIN_CORROBORATING_COUNT: usize = 3;
/// A challenger replaces the incumbent if it is faster by this many standard errors. It gets a chance at every push.
const MIN_Z_SCORE: f64 = 3.0;
/// It always does if the logarithms of the times differ by this much, because a step in a short series looks like
/// noise.
const MAX_NOISE_MARGIN: f64 = 0.1;

pub struct PushedPick {
    pub winner: Standing,
    pub ranking: Ranking,
    pub version: String,
    pub stack: String,
    pub metadata: PushedMetadata,
}

/// Returns a pick for each stack of one cell, from the newest version that has an eligible descriptor on that stack.
/// `segments` must have only descriptors of the workload's space. `get_other_timings` returns the timings from other
/// problems on a stack.
pub fn select_pick_per_stack<'a>(
    segments: &[&Segment],
    previous_picks: &[StoredPick],
    get_other_timings: impl Fn(&str) -> &'a [DescriptorTiming],
) -> Vec<PushedPick> {
    let mut newest_first = remove_future_dated_outliers(segments.to_vec());
    // Ties are broken by identifiers, so that the input order has no effect.
    newest_first.sort_by_key(|&segment| {
        Reverse((segment.summary.measured_at, &segment.version, &segment.stack, segment.descriptor, segment.device))
    });
    let device_counts = newest_first.iter().unique_by(|segment| segment.device).counts_by(|segment| &segment.stack);
    let select_for_stack = |stack: &String| {
        let on_stack = || newest_first.iter().copied().filter(|segment| segment.stack == *stack);
        let mut failed_on_newer_versions = HashSet::new();
        for version in on_stack().map(|segment| &segment.version).unique() {
            let (mut candidates, failed) =
                partition_by_eligibility(on_stack().filter(|segment| segment.version == *version));
            candidates.retain(|segment| !failed_on_newer_versions.contains(&segment.descriptor));
            failed_on_newer_versions.extend(failed);
            let candidates = remove_implausible_outliers(remove_outdated_segments(candidates));
            let ranking = rank_descriptors(
                candidates.iter().filter_map(|segment| to_device_time(segment)).collect(),
                get_other_timings(stack),
            );
            let incumbent = find_incumbent(previous_picks, stack).map(|pick| pick.winner.params.to_id());
            let Some(winner) = select_winner(&ranking.standings, &candidates, incumbent) else { continue };
            let metadata = PushedMetadata {
                devices: device_counts.get(stack).copied().unwrap_or(0),
                newest: (newest_first[0].summary.measured_at, newest_first[0].version.clone()),
            };
            return Some(PushedPick {
                winner: winner.clone(),
                ranking,
                version: version.clone(),
                stack: stack.clone(),
                metadata,
            });
        }
        None
    };
    newest_first.iter().map(|segment| &segment.stack).unique().filter_map(select_for_stack).collect()
}

/// Returns the descriptors that returned a wrong result or crashed, with their versions.
pub fn list_pushed_defects(segments: &[Segment]) -> Vec<Defect> {
    let failures = segments.iter().filter(|segment| segment.summary.time.is_none());
    let failing_descriptors: HashSet<_> = failures.map(|segment| segment.descriptor).collect();
    let histories = segments
        .iter()
        .filter(|segment| failing_descriptors.contains(&segment.descriptor))
        .into_group_map_by(|segment| (&segment.version, &segment.stack, segment.descriptor));
    let defective =
        histories.into_iter().filter(|(_, history)| assess_descriptor(list_evidence(history)).is_defective());
    defective.map(|((version, _, descriptor), _)| Defect { version: version.clone(), descriptor }).unique().collect()
}

/// Returns the evidence in one descriptor's segments, without those of devices that stopped measuring it long ago.
fn list_evidence(history: &[&Segment]) -> Vec<Evidence> {
    let dates = history.iter().map(|segment| segment.summary.measured_at);
    let Some(newest_at) = dates.max() else { return Vec::new() };
    let recent = history.iter().filter(|segment| newest_at.duration_since(segment.summary.measured_at) <= MAX_TIME_AGE);
    recent
        .map(|segment| Evidence::from_pushed(segment.device, segment.summary.status, segment.summary.measured_at))
        .collect()
}

/// Returns the timed segments of the eligible descriptors, and the defective descriptors.
fn partition_by_eligibility<'a>(segments: impl Iterator<Item = &'a Segment>) -> (Vec<&'a Segment>, Vec<DescriptorId>) {
    let mut eligible_segments = Vec::new();
    let mut defective_descriptors = Vec::new();
    for (descriptor, history) in segments.into_group_map_by(|segment| segment.descriptor) {
        let eligibility = assess_descriptor(list_evidence(&history));
        if eligibility.is_eligible() {
            eligible_segments.extend(history.into_iter().filter(|segment| segment.summary.time.is_some()));
        } else if eligibility.is_defective() {
            defective_descriptors.push(descriptor);
        }
    }
    (eligible_segments, defective_descriptors)
}

fn count_times(segments: &[&Segment]) -> usize {
    segments.iter().map(|segment| segment.summary.time_count).sum()
}

/// Removes the few segments whose only time is dated in the future. If there are many, a clock is wrong, not the times.
fn remove_future_dated_outliers(segments: Vec<&Segment>) -> Vec<&Segment> {
    let (outliers, others): (Vec<&Segment>, Vec<_>) =
        segments.iter().partition(|segment| segment.summary.is_future_dated && segment.summary.time_count == 1);
    if outliers.len() < MIN_CORROBORATING_COUNT && count_times(&others) > 0 { others } else { segments }
}

/// Removes the segments that are much older than the newest, unless that would let a few records replace many.
fn remove_outdated_segments(segments: Vec<&Segment>) -> Vec<&Segment> {
    let Some(newest_at) = segments.iter().map(|segment| segment.summary.measured_at).max() else { return segments };
    let (recent, outdated): (Vec<&Segment>, Vec<_>) =
        segments.iter().partition(|segment| newest_at.duration_since(segment.summary.measured_at) <= MAX_TIME_AGE);
    let is_outnumbered =
        count_times(&recent) < MIN_CORROBORATING_COUNT && count_times(&outdated) >= MIN_CORROBORATING_COUNT;
    if is_outnumbered { segments } else { recent }
}

/// Removes the few single records that are implausibly faster than all other measurements.
fn remove_implausible_outliers(mut segments: Vec<&Segment>) -> Vec<&Segment> {
    let get_time = |segment: &Segment| segment.summary.time.as_ref().map(|time| time.total_ns).unwrap_or_default();
    segments.sort_by_key(|segment| (get_time(segment), segment.descriptor, segment.device));
    let is_outlier_count = |&count: &usize| {
        let (fastest, others) = segments.split_at(count);
        count_times(fastest) == count
            && count_times(others) >= MIN_CORROBORATING_COUNT
            && get_time(fastest[count - 1]).as_f64() * MAX_PLAUSIBLE_SPEEDUP < get_time(others[0]).as_f64()
    };
    let outlier_count = (1..MIN_CORROBORATING_COUNT.min(segments.len())).rfind(is_outlier_count);
    segments.split_off(outlier_count.unwrap_or(0))
}

fn to_device_time(segment: &Segment) -> Option<DeviceTime> {
    Some(DeviceTime {
        descriptor: segment.descriptor,
        device: segment.device,
        time: segment.summary.time.clone()?,
        check: VerificationLevel::Unchecked,
        measured_at: segment.summary.measured_at,
        is_precise: false,
    })
}

/// Returns the incumbent unless the leader is faster by more than the noise between repeated measurements. If nothing
/// was repeated, as in an imported search, the leader wins.
fn select_winner<'a>(
    standings: &'a [Standing],
    segments: &[&Segment],
    incumbent: Option<DescriptorId>,
) -> Option<&'a Standing> {
    let leader = standings.first()?;
    let noise_levels = segments.iter().filter_map(|segment| segment.summary.noise).collect_vec();
    let incumbent = standings.iter().find(|standing| Some(standing.descriptor) == incumbent);
    let Some(incumbent) = incumbent.filter(|_| !noise_levels.is_empty()) else { return Some(leader) };
    let compute_error = |standing: &Standing| {
        let own_segments = segments.iter().copied().filter(|segment| segment.descriptor == standing.descriptor);
        stats::MEDIAN_ERROR_FACTOR * stats::compute_median(&noise_levels)
            / (count_times(&own_segments.collect_vec()) as f64).sqrt()
    };
    let margin =
        (MIN_Z_SCORE * compute_error(leader).hypot(compute_error(incumbent))).clamp(MIN_EFFECT, MAX_NOISE_MARGIN);
    let log_speedup = (incumbent.time.total_ns.as_f64() / leader.time.total_ns.as_f64()).ln();
    Some(if log_speedup > margin { leader } else { incumbent })
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::{
        ids::DeviceId,
        measurement::{BenchTime, Nanos, Status},
    };
    use jiff::{SignedDuration, Timestamp};
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;
    use crate::selection::summary::{PushedMeasurement, SegmentSummary};

    /// Returns a segment with `times`, oldest first, whose last one is dated `days_ahead` of its arrival.
    fn build_segment(number: usize, times: &[f64], days_ahead: i64) -> Segment {
        let received_at = Timestamp::from_second(1 << 30).unwrap();
        let measurements = times.iter().rev().take(5).map(|time| PushedMeasurement {
            measured_at: received_at + SignedDuration::from_hours(24 * days_ahead),
            received_at,
            status: Status::Ok,
            time: Some(BenchTime { total_ns: Nanos::from_f64(*time), kernel_ns: Vec::new() }),
        });
        Segment {
            descriptor: DescriptorId::from_identity(&number),
            device: DeviceId::from_identity(&0),
            version: String::new(),
            stack: String::new(),
            summary: SegmentSummary::from_measurements(measurements.collect()).unwrap(),
        }
    }

    fn is_won_by_challenger(established_times: &[f64], challenger_times: &[f64], days_ahead: i64) -> bool {
        let segments = [build_segment(0, established_times, 0), build_segment(1, challenger_times, days_ahead)];
        let picks = select_pick_per_stack(&segments.each_ref(), &[], |_| &[]);
        picks[0].winner.descriptor == segments[1].descriptor
    }

    #[test]
    fn one_old_future_dated_or_implausible_record_does_not_win() {
        assert!(is_won_by_challenger(&[1e6; 5], &[5e5], 0));
        assert!(!is_won_by_challenger(&[1e6; 5], &[5e5], -31));
        assert!(!is_won_by_challenger(&[1e6; 5], &[5e5], 1));
        assert!(!is_won_by_challenger(&[1e6; 5], &[1e3], 0));
        assert!(!is_won_by_challenger(&[1e6; 5], &[1.5e6, 1.0], 0));
    }

    #[test]
    fn corroborated_records_win_despite_their_date_or_speed() {
        assert!(is_won_by_challenger(&[1e6; 5], &[1e3; 2], 0));
        assert!(is_won_by_challenger(&[1e6; 5], &[5e5; 2], 1));
        assert!(is_won_by_challenger(&[1e6], &[5e5; 5], -31));
    }

    /// Returns the winners of 60 nights with 1% noise, on each of which all descriptors are pushed.
    fn simulate_nights(rng: &mut SmallRng, get_mean_times: impl Fn(usize) -> [f64; 4]) -> Vec<DescriptorId> {
        let mut histories = [const { Vec::new() }; 4];
        let mut winners = Vec::new();
        for night in 0..60 {
            for (history, mean_time) in histories.iter_mut().zip(get_mean_times(night)) {
                let standard_normal = (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0;
                history.push(mean_time * (1.0 + 0.01 * standard_normal));
            }
            let segments =
                histories.iter().enumerate().map(|(number, times)| build_segment(number, times, 0)).collect_vec();
            let standings = rank_descriptors(segments.iter().filter_map(to_device_time).collect(), &[]).standings;
            let winner = select_winner(&standings, &segments.iter().collect_vec(), winners.last().copied());
            winners.push(winner.unwrap().descriptor);
        }
        winners
    }

    #[test]
    fn equal_descriptors_rarely_change_the_pick() {
        let mut rng = SmallRng::seed_from_u64(1);
        let change_counts = (0..300).map(|_| simulate_nights(&mut rng, |_| [1e6; 4]).iter().dedup().count() - 1);
        let unstable_count = change_counts.filter(|change_count| *change_count > 3).count();
        assert!(unstable_count <= 3, "the pick changed more than 3 times in {unstable_count} of 300 histories");
    }

    #[test]
    fn five_percent_gain_replaces_the_incumbent_within_a_week() {
        let mut rng = SmallRng::seed_from_u64(2);
        for _ in 0..50 {
            let winners = simulate_nights(&mut rng, |night| [1e6, 1e6, 1e6, if night < 30 { 1.1e6 } else { 0.95e6 }]);
            assert_eq!(winners[37], DescriptorId::from_identity(&3));
        }
    }
}
