//! Selects the winner of a final. Its rounds are interleaved on one device, so finalists are compared round by round,
//! and interference that slows a whole round cancels out.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use benchfleet_shared::{
    device::DeviceProperties,
    ids::JobId,
    measurement::{BenchTime, Nanos, VerificationLevel},
    precision, stats,
    values::Descriptor,
};
use itertools::Itertools;
use jiff::Timestamp;

use crate::selection::standings::Standing;

/// A difference is significant if it exceeds both this many standard errors and `MIN_EFFECT`.
const MIN_Z_SCORE: f64 = 2.5;
pub const MIN_EFFECT: f64 = 0.005;
/// The number of versions on each stack whose finals can make a stale pick.
const MAX_FALLBACK_VERSIONS: usize = 5;

/// The last completed final of at least one descriptor.
#[derive(Debug, Clone)]
pub struct CompletedFinal {
    pub job: JobId,
    pub version: String,
    pub stack: String,
    pub device_properties: DeviceProperties,
    /// The pick when the final was queued.
    pub incumbent: Option<Descriptor>,
    pub ended_at: Timestamp,
    /// When a search on the same version and stack last found that the expected outputs cannot be trusted.
    pub invalidated_at: Option<Timestamp>,
    /// The descriptors that passed.
    pub finalists: Vec<Finalist>,
}

#[derive(Debug, Clone)]
pub struct Finalist {
    pub params: Descriptor,
    pub time: BenchTime,
    pub rounds: Vec<Nanos>,
    pub measured_at: Timestamp,
    pub check: VerificationLevel,
}

impl Finalist {
    fn is_significantly_faster(&self, other: &Self) -> bool {
        let log_speedups = self
            .rounds
            .iter()
            .zip(&other.rounds)
            .map(|(time, other)| (other.as_f64() / time.as_f64()).ln())
            .collect_vec();
        let own_times = self.rounds.iter().map(|time| time.as_f64()).collect_vec();
        let other_times = other.rounds.iter().map(|time| time.as_f64()).collect_vec();
        let gains = own_times.iter().zip(&other_times).map(|(time, other)| other - time).collect_vec();
        // Two equal durations can differ by one tick of the timer in every round.
        stats::compute_median(&gains) > 1.25 * precision::estimate_timer_resolution(&[&own_times, &other_times])
            && stats::compute_median(&log_speedups)
                > (MIN_Z_SCORE * stats::compute_median_standard_error(&log_speedups)).max(MIN_EFFECT)
    }
}

/// Returns the finals of one cell that can make a pick: those on `current_version` and on each stack's newest few
/// versions, unless they have been invalidated.
pub fn select_valid_finals(finals: Vec<CompletedFinal>, current_version: &str) -> Vec<CompletedFinal> {
    let valid =
        finals.into_iter().filter(|completed| completed.invalidated_at.is_none_or(|date| date <= completed.ended_at));
    let mut newest_first = valid.sorted_by_key(|completed| Reverse(completed.ended_at)).collect_vec();
    let mut versions_by_stack: HashMap<String, HashSet<String>> = HashMap::new();
    newest_first.retain(|completed| {
        let versions = versions_by_stack.entry(completed.stack.clone()).or_default();
        if versions.len() < MAX_FALLBACK_VERSIONS {
            versions.insert(completed.version.clone());
        }
        completed.version == current_version || versions.contains(&completed.version)
    });
    newest_first
}

/// Returns the winner and its ties after `finals`, which are on one version and stack, oldest first. Each is judged
/// among its eligible finalists. A winner that a later final did not include, such as a narrowed one, stays unless that
/// final's winner is ahead of it in `standings`.
pub fn select_champion<'a>(
    finals: &[&'a CompletedFinal],
    is_eligible: impl Fn(&Finalist) -> bool,
    standings: &[Standing],
) -> Option<(&'a Finalist, Vec<&'a Finalist>)> {
    let find_rank = |finalist: &Finalist| {
        let descriptor = finalist.params.to_id();
        standings.iter().position(|standing| standing.descriptor == descriptor).unwrap_or(usize::MAX)
    };
    let mut champion: Option<(&Finalist, Vec<&Finalist>)> = None;
    for completed in finals {
        let finalists = completed.finalists.iter().filter(|finalist| is_eligible(finalist)).collect_vec();
        let Some((winner, ties)) = select_winner(&finalists, completed.incumbent.as_ref()) else { continue };
        let is_unbeaten = champion.as_ref().is_some_and(|(champion, _)| {
            finalists.iter().all(|finalist| finalist.params != champion.params)
                && find_rank(champion) < find_rank(winner)
        });
        if !is_unbeaten {
            champion = Some((winner, ties));
        }
    }
    champion
}

/// Returns the winner and the finalists that tie with it. `incumbent` wins unless another finalist is significantly
/// faster.
pub fn select_winner<'a>(
    finalists: &[&'a Finalist],
    incumbent: Option<&Descriptor>,
) -> Option<(&'a Finalist, Vec<&'a Finalist>)> {
    let ranked = finalists.iter().copied().sorted_by_key(|finalist| finalist.time.total_ns).collect_vec();
    let is_unbeaten = |finalist: &&Finalist| !ranked.iter().any(|other| other.is_significantly_faster(finalist));
    let unbeaten_incumbent =
        ranked.iter().copied().find(|finalist| Some(&finalist.params) == incumbent).filter(is_unbeaten);
    let winner = unbeaten_incumbent.or(ranked.iter().copied().find(is_unbeaten)).or(ranked.first().copied())?;
    let ties =
        ranked.iter().copied().filter(|other| other.params != winner.params && !winner.is_significantly_faster(other));
    Some((winner, ties.collect()))
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::{device::Backend, values::Scalar};
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    /// Simulates 30 rounds with 4% noise and 5% spikes, on a device whose times drift by up to 50%.
    fn simulate_final(times: &[f64], rng: &mut SmallRng) -> Vec<Finalist> {
        let drift = (0..30).map(|_| rng.random_range(1.0..1.5)).collect_vec();
        let mut build_finalist = |(index, time): (usize, &f64)| {
            let mut draw_noise = || rng.random_range(0.96..1.04) * if rng.random_bool(0.05) { 3.0 } else { 1.0 };
            let rounds = drift.iter().map(|drift| Nanos::from_f64(time * drift * draw_noise())).collect_vec();
            Finalist {
                params: Descriptor::from_iter([("K", Scalar::Int(index as i64))]),
                time: BenchTime { total_ns: Nanos::compute_median(rounds.iter().copied()), kernel_ns: Vec::new() },
                rounds,
                measured_at: Timestamp::UNIX_EPOCH,
                check: VerificationLevel::Verified,
            }
        };
        times.iter().enumerate().map(&mut build_finalist).collect()
    }

    fn count_matching_finals(times: &[f64], predicate: impl Fn(&Finalist, usize) -> bool) -> usize {
        let mut rng = SmallRng::seed_from_u64(6);
        let mut run_final = |_: &u32| {
            let finalists = simulate_final(times, &mut rng);
            let (winner, ties) = select_winner(&finalists.iter().collect_vec(), Some(&finalists[0].params)).unwrap();
            predicate(winner, ties.len())
        };
        (0..200).filter(&mut run_final).count()
    }

    #[test]
    fn equally_fast_finalist_ties_and_the_incumbent_wins() {
        assert!(
            count_matching_finals(&[1e6, 1e6], |winner, tie_count| winner.params.to_string() == "K=0"
                && tie_count == 1)
                >= 190
        );
    }

    #[test]
    fn faster_finalist_wins_despite_drift_and_spikes() {
        assert!(
            count_matching_finals(&[1e6, 0.92e6, 2e6], |winner, tie_count| winner.params.to_string() == "K=1"
                && tie_count == 0)
                >= 198
        );
    }

    #[test]
    fn one_timer_tick_does_not_unseat_the_incumbent_but_two_do() {
        let mut finalists = simulate_final(&[2e4, 1e4], &mut SmallRng::seed_from_u64(0));
        for (challenger_ticks, expected) in [(9, "K=0"), (8, "K=1")] {
            finalists[0].rounds = vec![Nanos(10 * 1024); 7];
            finalists[1].rounds = vec![Nanos(challenger_ticks * 1024); 7];
            let (winner, _) = select_winner(&finalists.iter().collect_vec(), Some(&finalists[0].params)).unwrap();
            assert_eq!(winner.params.to_string(), expected);
        }
    }

    fn build_final(version: i64, stack: &str) -> CompletedFinal {
        CompletedFinal {
            job: JobId(Default::default()),
            version: version.to_string(),
            stack: stack.into(),
            device_properties: DeviceProperties::get_defaults(Backend::Cuda),
            incumbent: None,
            ended_at: Timestamp::from_second(version).unwrap(),
            invalidated_at: None,
            finalists: Vec::new(),
        }
    }

    fn list_valid_versions(finals: Vec<CompletedFinal>, current_version: &str) -> String {
        select_valid_finals(finals, current_version).iter().map(|completed| &completed.version).join(" ")
    }

    #[test]
    fn each_stack_keeps_five_versions_and_the_current_one() {
        let finals = (1..=8).map(|version| build_final(version, "a")).chain([build_final(0, "b")]).collect();
        assert_eq!(list_valid_versions(finals, "2"), "8 7 6 5 4 2 0");
    }

    #[test]
    fn invalidation_applies_only_to_earlier_finals() {
        let invalidated_at = Timestamp::from_second(2).ok();
        let finals = [1, 3].map(|version| CompletedFinal { invalidated_at, ..build_final(version, "a") });
        assert_eq!(list_valid_versions(finals.into(), "1"), "3");
    }

    #[test]
    fn empty_final_has_no_winner() {
        assert!(select_winner(&[], None).is_none());
    }
}
