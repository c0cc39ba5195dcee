use benchfleet_shared::{
    job::{JobSpec, VerificationOracle},
    measurement::{Nanos, Purpose, Status},
};
use benchfleet_workload::space::{ParamList, Space, SpaceDefinition};
use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::*;

fn build_space(value_count: u32) -> Space {
    let params = [("A".into(), ParamList::Computed(format!("range({value_count})").parse().unwrap()))].into();
    Space::new(SpaceDefinition::new(&params, &[], &[]).unwrap()).unwrap()
}

/// Each of `open_job_count` jobs has been leased.
fn build_pacing(dispatch: Dispatch, device_count: usize, open_job_count: usize) -> Pacing {
    let active_device_count = open_job_count.min(device_count);
    Pacing { dispatch, device_count, active_device_count, queued_job_count: 0, max_in_flight: 8, mean_trial_time: None }
}

fn build_state<'a>(space: &'a Space, records: &'a [TrialRecord], history: &'a SearchHistory) -> SearchState<'a> {
    let checking = OracleState::Available(VerificationOracle::Reference);
    let budget = Budget { max_trials: 200, used_time_fraction: None };
    SearchState {
        space,
        budget,
        pacing: build_pacing(Dispatch::Batched, 1, history.open_jobs.len()),
        seed: 1,
        oracle_state: checking,
        incumbent: None,
        makes_pick: true,
        trials: records,
        history,
    }
}

impl SearchState<'_> {
    fn plan_with_new_optimizer(&self) -> SearchAction {
        self.plan_next_action(&mut BayesianOptimizer::new(self.space, Vec::new(), &[]))
    }
}

fn build_trials(outcomes: impl IntoIterator<Item = TrialState>) -> Vec<TrialRecord> {
    (0..)
        .zip(outcomes)
        .map(|(value_index, outcome)| TrialRecord { state: outcome, ..TrialRecord::new_pending(vec![value_index]) })
        .collect()
}

fn build_timed_trials<const N: usize>(times: [i64; N]) -> Vec<TrialRecord> {
    build_trials(times.map(|time| TrialState::Timed(Nanos(time))))
}

fn extract_only_job(action: SearchAction) -> JobSpec {
    let SearchAction::Queue(jobs) = action else { panic!("expected queued jobs, found {action:?}") };
    jobs.into_iter().exactly_one().unwrap()
}

fn list_descriptors(job: &JobSpec, purpose: Purpose) -> Vec<String> {
    job.get_trials().iter().filter(|trial| trial.purpose == purpose).map(|trial| trial.params.to_string()).collect()
}

#[test]
fn each_descriptor_is_queued_once_despite_lost_jobs() {
    let mut rng = SmallRng::seed_from_u64(5);
    for _ in 0..40 {
        let space = build_space(rng.random_range(1..120));
        let budget = Budget { max_trials: rng.random_range(1..60), used_time_fraction: None };
        let device_count = rng.random_range(1..=MAX_DEVICES);
        let dispatch = if rng.random() { Dispatch::Batched } else { Dispatch::Pipelined };
        let mut records = Vec::<TrialRecord>::new();
        let mut history = SearchHistory::default();
        loop {
            let pacing = build_pacing(dispatch, device_count, history.open_jobs.len());
            let SearchAction::Queue(jobs) =
                (SearchState { budget, pacing, ..build_state(&space, &records, &history) }).plan_with_new_optimizer()
            else {
                panic!("the search ended before it queued a final")
            };
            if matches!(jobs[..], [JobSpec::Final { .. }]) {
                break;
            }
            history.open_jobs.extend(jobs);
            let list_search_points = |job: &JobSpec| {
                job.get_trials()
                    .iter()
                    .filter(|trial| trial.purpose == Purpose::Search)
                    .map(|trial| space.definition.find_point(&trial.params).unwrap())
                    .collect_vec()
            };
            let in_flight = history.open_jobs.iter().flat_map(list_search_points).collect_vec();
            assert!(in_flight.len() <= 8 || budget.covers_space(&space));
            assert!(in_flight.iter().all_unique());
            for point in in_flight {
                match records.iter().find(|trial| trial.point == point) {
                    Some(trial) => assert_eq!(trial.state, TrialState::Pending),
                    None => records.push(TrialRecord::new_pending(point)),
                }
            }
            let ended_job = history.open_jobs.remove(rng.random_range(0..history.open_jobs.len()));
            for point in list_search_points(&ended_job).into_iter().take(rng.random_range(0..10)) {
                records.iter_mut().find(|trial| trial.point == point).unwrap().state = TrialState::Timed(Nanos(100));
            }
        }
        assert_eq!(records.len(), budget.count_planned_trials(&space));
        assert!(history.open_jobs.is_empty());
        assert!(records.iter().all(|trial| trial.state != TrialState::Pending));
    }
}

#[test]
fn incumbent_is_tried_first() {
    let action =
        SearchState { incumbent: Some(vec![777]), ..build_state(&build_space(9999), &[], &SearchHistory::default()) }
            .plan_with_new_optimizer();
    assert_eq!(list_descriptors(&extract_only_job(action), Purpose::Search)[0], "A=777");
}

#[test]
fn final_contains_the_leaders_within_the_margin_and_the_incumbent() {
    let records = build_timed_trials([900, 100, 108, 104, 109, 125]);
    let action =
        SearchState { incumbent: Some(vec![0]), ..build_state(&build_space(6), &records, &SearchHistory::default()) }
            .plan_with_new_optimizer();
    assert_eq!(list_descriptors(&extract_only_job(action), Purpose::Final), ["A=1", "A=3", "A=2", "A=4", "A=0"]);
}

#[test]
fn next_fastest_descriptors_get_a_final_when_all_finalists_fail() {
    let space = build_space(5);
    let records = build_timed_trials([10, 15, 20, 40, 50]);
    let mut history = SearchHistory::default();
    for expected in [&["A=0", "A=1", "A=2"][..], &["A=3", "A=4"]] {
        let job = extract_only_job(build_state(&space, &records, &history).plan_with_new_optimizer());
        assert_eq!(list_descriptors(&job, Purpose::Final), expected);
        history.eliminated.extend(job.get_trials().iter().map(|trial| trial.params.clone()));
        history.completed_jobs.push(job);
    }
    assert!(matches!(build_state(&space, &records, &history).plan_with_new_optimizer(), SearchAction::Failed(_)));
}

#[test]
fn vote_without_a_quorum_is_repeated_with_more_voters() {
    let space = build_space(50);
    let records = build_trials([TrialState::Timed(Nanos(5)), TrialState::Failed(Status::CompileError)]);
    let history =
        SearchHistory { completed_jobs: vec![JobSpec::Vote { trials: Vec::new() }], ..SearchHistory::default() };
    let job = extract_only_job(
        SearchState { oracle_state: OracleState::NeedsVote, ..build_state(&space, &records, &history) }
            .plan_with_new_optimizer(),
    );
    assert_eq!(list_descriptors(&job, Purpose::Search).len(), 7);
    assert_eq!(list_descriptors(&job, Purpose::Control), ["A=0"]);

    let action = SearchState {
        oracle_state: OracleState::NeedsVote,
        ..build_state(&space, &build_timed_trials([1; 5]), &history)
    }
    .plan_with_new_optimizer();
    assert_eq!(action, SearchAction::NoMajority);
}

#[test]
fn consensus_descriptor_that_most_descriptors_contradict_produces_no_pick() {
    let space = build_space(5);
    let records =
        build_trials([[TrialState::Timed(Nanos(5)); 2].as_slice(), &[TrialState::OutputMismatch; 3]].concat());
    let voted =
        SearchHistory { completed_jobs: vec![JobSpec::Vote { trials: Vec::new() }], ..SearchHistory::default() };
    for (history, expected) in [(SearchHistory::default(), SearchAction::RepeatVote), (voted, SearchAction::NoMajority)]
    {
        let checking = OracleState::Available(VerificationOracle::Consensus(space.definition.get_descriptor(&[0])));
        assert_eq!(
            SearchState { oracle_state: checking, ..build_state(&space, &records, &history) }.plan_with_new_optimizer(),
            expected
        );
    }
}

#[test]
fn slow_incumbent_does_not_win_by_default_when_the_leaders_fail() {
    let space = build_space(5);
    let records = build_timed_trials([10, 15, 20, 40, 900]);
    let mut history = SearchHistory::default();
    let plan_action = |history: &SearchHistory| {
        SearchState { incumbent: Some(vec![4]), ..build_state(&space, &records, history) }.plan_with_new_optimizer()
    };
    history.completed_jobs.push(extract_only_job(plan_action(&history)));
    history.eliminated = [0, 1, 2].map(|value_index| space.definition.get_descriptor(&[value_index])).into();
    let second_final = extract_only_job(plan_action(&history));
    assert_eq!(list_descriptors(&second_final, Purpose::Final), ["A=3", "A=4"]);
    history.completed_jobs.push(second_final);
    assert_eq!(plan_action(&history), SearchAction::Done(None));
}

#[test]
fn jobs_on_several_devices_include_the_incumbent_as_a_control() {
    let space = build_space(99);
    let records = build_timed_trials([50, 10]);
    let history = SearchHistory::default();
    for (device_count, incumbent, expected) in
        [(1, Some(vec![0]), None), (4, Some(vec![0]), Some("A=0")), (4, None, Some("A=1"))]
    {
        let SearchAction::Queue(jobs) = (SearchState {
            pacing: build_pacing(Dispatch::Batched, device_count, 0),
            incumbent,
            ..build_state(&space, &records, &history)
        })
        .plan_with_new_optimizer() else {
            panic!("expected the search to queue jobs")
        };
        assert_eq!(jobs.len(), device_count);
        assert!(jobs.iter().all(|job| list_descriptors(job, Purpose::Control).pop().as_deref() == expected));
    }
}

#[test]
fn first_jobs_on_several_devices_share_a_descriptor() {
    let SearchAction::Queue(jobs) = (SearchState {
        pacing: build_pacing(Dispatch::Batched, 8, 0),
        ..build_state(&build_space(8), &[], &SearchHistory::default())
    })
    .plan_with_new_optimizer() else {
        panic!("expected the search to queue jobs")
    };
    let shared = list_descriptors(&jobs[0], Purpose::Search);
    assert_eq!(jobs.len(), 8);
    assert!(jobs[1..].iter().all(|job| list_descriptors(job, Purpose::Control) == shared));
}

#[test]
fn final_starts_when_the_time_budget_is_exhausted() {
    let space = build_space(99);
    let records = build_timed_trials([50, 10]);
    let history = SearchHistory::default();
    let plan_job = |time_fraction| {
        let budget = Budget { max_trials: 200, used_time_fraction: Some(time_fraction) };
        extract_only_job(SearchState { budget, ..build_state(&space, &records, &history) }.plan_with_new_optimizer())
    };
    assert!(matches!(plan_job(0.9), JobSpec::Measure { .. }));
    assert!(matches!(plan_job(1.0), JobSpec::Final { .. }));
}

#[test]
fn trial_of_a_lost_job_is_retried_alone() {
    let mut records = build_trials([TrialState::Timed(Nanos(7)), TrialState::Pending, TrialState::Pending]);
    records[2].was_lost = true;
    let job =
        extract_only_job(build_state(&build_space(50), &records, &SearchHistory::default()).plan_with_new_optimizer());
    assert_eq!(list_descriptors(&job, Purpose::Search), ["A=2"]);
    assert!(matches!(job, JobSpec::Measure { is_retry: true, best_time: Some(Nanos(7)), .. }));
}
