//! The stages of a search: a vote if there is no reference, the trials, and the final.

use std::collections::HashSet;

use benchfleet_shared::{
    job::{JobSpec, VerificationOracle},
    measurement::{Nanos, Purpose, Status},
};
use benchfleet_workload::space::Point;
use itertools::Itertools;

use super::{
    candidates::{CandidateGenerator, select_diverse_points},
    optimizer::BayesianOptimizer,
    records::{TrialRecord, TrialState},
    state::{OracleState, SearchState},
};

const MAX_VOTERS: usize = 8;

/// With this many successful descriptors, a vote without a majority is conclusive.
const QUORUM: usize = 5;
/// The fastest descriptors enter the final if their times are within this factor of the best time.
const TOP_FINALIST_MARGIN: f64 = 2.0;
const TOP_FINALIST_COUNT: usize = 3;
/// Further descriptors enter it if their times are within this factor, up to `MAX_FINALIST_COUNT` in total.
const EXTRA_FINALIST_MARGIN: f64 = 1.1;
const MAX_FINALIST_COUNT: usize = 5;
#[derive(Debug, PartialEq)]
pub enum SearchAction {
    /// The caller queues these jobs, of which there may be none, and waits.
    Queue(Vec<JobSpec>),
    /// Most descriptors contradict the consensus descriptor that an earlier run elected.
    RepeatVote,
    NoMajority,
    /// The search is complete. It has a message if something was skipped.
    Done(Option<String>),
    Failed(String),
}

impl SearchState<'_> {
    pub fn plan_next_action(&self, optimizer: &mut BayesianOptimizer) -> SearchAction {
        if self.space.is_empty() {
            return SearchAction::Done(Some("no descriptor meets the constraints here".into()));
        }
        let oracle = match &self.oracle_state {
            OracleState::Available(oracle) => oracle,
            // A single descriptor needs no vote, because there is no other to compare its outputs or its time with.
            OracleState::NeedsVote if self.space.get_size().count == 1.0 => &VerificationOracle::Disabled,
            OracleState::NeedsVote => return self.plan_vote(),
        };
        let jobs = self.plan_measure_jobs(oracle, optimizer);
        if jobs.is_empty() && self.history.open_jobs.is_empty() {
            self.plan_completion(oracle)
        } else {
            SearchAction::Queue(jobs)
        }
    }

    /// Returns the successful descriptors, fastest first. One that was stopped early ranks low, and reaches a final
    /// only if the faster ones fail.
    fn rank_descriptors(&self) -> Vec<(Nanos, &Point)> {
        self.iter_times().sorted().collect()
    }

    /// Returns up to `capacity` descriptors that differ from each other, and are therefore unlikely to share a defect.
    fn select_voters(&self, capacity: usize) -> Vec<Point> {
        let points = self.select_priority_points(&self.partition_pending_trials().1, capacity);
        let free_count = self.count_free_trials(&points, capacity);
        let random_points =
            CandidateGenerator::new(self.space, self.trials.iter().map(|trial| &trial.point).chain(&points))
                .sample_points(4 * free_count, &mut self.create_rng());
        [points.clone(), select_diverse_points(random_points, &points, free_count)].concat()
    }

    fn plan_vote(&self) -> SearchAction {
        if !self.history.open_jobs.is_empty() {
            return SearchAction::Queue(Vec::new());
        }
        let successful_points = self.rank_descriptors().into_iter().map(|(_, point)| point.clone()).collect_vec();
        let has_voted = !self.history.completed_jobs.is_empty();
        if has_voted && successful_points.len() >= QUORUM {
            return SearchAction::NoMajority;
        }
        let new_voters = self.select_voters(MAX_VOTERS - successful_points.len().min(QUORUM - 1));
        if new_voters.is_empty() && (has_voted || successful_points.is_empty()) {
            return if successful_points.is_empty() { self.finish_without_result() } else { SearchAction::NoMajority };
        }
        let earlier_voters = select_diverse_points(successful_points, &new_voters, MAX_VOTERS - new_voters.len());
        let trials =
            [self.build_trials(new_voters, Purpose::Search), self.build_trials(earlier_voters, Purpose::Control)]
                .concat();
        SearchAction::Queue(vec![JobSpec::Vote { trials }])
    }

    fn plan_completion(&self, oracle: &VerificationOracle) -> SearchAction {
        let mut ranking = self.rank_descriptors();
        if !self.makes_pick {
            return if ranking.is_empty() { self.finish_without_result() } else { SearchAction::Done(None) };
        }
        // A vote is a small sample, so the complete search must confirm its result.
        let mismatch_count = self.count_trials(|outcome| outcome == TrialState::OutputMismatch);
        if matches!(oracle, VerificationOracle::Consensus(_)) && mismatch_count >= ranking.len().max(1) {
            let has_voted = self.history.completed_jobs.iter().any(|job| matches!(job, JobSpec::Vote { .. }));
            return if has_voted { SearchAction::NoMajority } else { SearchAction::RepeatVote };
        }
        let eliminated: HashSet<Point> =
            self.history.eliminated.iter().filter_map(|params| self.space.definition.find_point(params)).collect();
        ranking.retain(|(_, point)| !eliminated.contains(*point));
        let has_failed = |point: &Point| {
            let is_failure =
                |trial: &TrialRecord| trial.point == *point && !matches!(trial.to_observation(), Some((_, Some(_))));
            eliminated.contains(point) || self.trials.iter().any(is_failure)
        };
        let eligible_incumbent = self.incumbent.iter().filter(|point| !has_failed(point));
        let is_within_margin = |time: Nanos, margin: f64| time.as_f64() <= ranking[0].0.as_f64() * margin;
        let has_precise_times = ranking.first().is_some_and(|(time, _)| self.is_long_execution(*time));
        let finalist_count = if has_precise_times { TOP_FINALIST_COUNT } else { MAX_FINALIST_COUNT };
        let leaders = ranking.iter().take(finalist_count).enumerate().filter(|(rank, (time, _))| {
            is_within_margin(
                *time,
                if *rank < TOP_FINALIST_COUNT { TOP_FINALIST_MARGIN } else { EXTRA_FINALIST_MARGIN },
            )
        });
        let finalists = leaders.map(|(_, (_, point))| *point).chain(eligible_incumbent).unique().cloned().collect_vec();
        // Finals repeat until the fastest remaining descriptor has passed one.
        match finalists.first() {
            None => self.finish_without_result(),
            Some(fastest) if self.collect_points(&self.history.completed_jobs, Purpose::Final).contains(fastest) => {
                let abandoned_count = self.count_trials(|outcome| outcome == TrialState::Abandoned);
                let format_warning =
                    || format!("{abandoned_count} trials were abandoned because their jobs were lost repeatedly");
                SearchAction::Done((abandoned_count > 0).then(format_warning))
            }
            Some(_) => SearchAction::Queue(vec![JobSpec::Final {
                trials: self.build_trials(finalists, Purpose::Final),
                oracle: oracle.clone(),
            }]),
        }
    }

    /// A descriptor that does not compile never reaches the device, and says nothing about its support.
    fn is_unsupported(&self) -> bool {
        let count_failures = |status| self.count_trials(|state| state == TrialState::Failed(status));
        let unsupported_count = count_failures(Status::Unsupported);
        unsupported_count > 0 && unsupported_count + count_failures(Status::CompileError) == self.trials.len()
    }

    fn finish_without_result(&self) -> SearchAction {
        if self.trials.is_empty() {
            SearchAction::Failed(
                "random sampling found no descriptor that meets `constraints`; too few are valid".into(),
            )
        } else if self.is_unsupported() {
            SearchAction::Done(Some("the device supports none of the descriptors that were tried".into()))
        } else if self.rank_descriptors().is_empty() {
            SearchAction::Failed(format!(
                "none of the {} descriptors that were tried returned a correct result",
                self.trials.len()
            ))
        } else {
            SearchAction::Failed("every descriptor that succeeded in the search failed in the final".into())
        }
    }
}
