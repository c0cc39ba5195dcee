//! Selects the picks that fit a format with fixed columns. Pushed data and stale picks can have other names.

use std::collections::{BTreeMap, BTreeSet};

use benchfleet_shared::{pick::Pick, portfolio::PortfolioCell, values::Problem};
use benchfleet_tuning::selection::{nearest::get_numeric_size, serving::StoredPick};
use benchfleet_workload::Workload;
use itertools::Itertools;

/// The names of a problem's values, each with whether it is a number.
type ProblemShape<'a> = BTreeMap<&'a String, bool>;

fn get_problem_shape(problem: &Problem) -> ProblemShape<'_> {
    problem.0.iter().map(|(name, value)| (name, get_numeric_size(value).is_some())).collect()
}

fn get_shape(pick: &Pick) -> (ProblemShape<'_>, BTreeSet<&String>) {
    (get_problem_shape(&pick.problem), pick.winner.params.0.keys().collect())
}

/// Returns the picks and gaps that have the names and types of the workload's, or else the most common ones. A current
/// pick for one of the workload's own problems is always kept.
pub fn select_uniform_rows(
    picks: &[StoredPick],
    gaps: &[PortfolioCell],
    workload: Option<&Workload>,
) -> (Vec<StoredPick>, Vec<PortfolioCell>) {
    let is_own = |stored: &StoredPick| {
        stored.pushed.is_none()
            && !stored.pick.stale
            && workload.is_some_and(|workload| workload.problems.contains(&stored.pick.problem))
    };
    let counts = picks.iter().counts_by(|stored| get_shape(&stored.pick));
    let preferred = counts.into_iter().max_by_key(|(shape @ (problem_shape, param_names), count)| {
        let has_own_problem =
            workload.is_some_and(|workload| get_problem_shape(&workload.problems[0]) == *problem_shape);
        let has_own_params =
            workload.is_some_and(|workload| workload.params.keys().collect::<BTreeSet<_>>() == *param_names);
        (has_own_problem, has_own_params, *count, shape.clone())
    });
    let Some((shape, _)) = preferred else { return Default::default() };
    let uniform_picks = picks.iter().filter(|stored| get_shape(&stored.pick) == shape || is_own(stored));
    let uniform_gaps = gaps.iter().filter(|gap| get_problem_shape(&gap.problem) == shape.0);
    (uniform_picks.cloned().collect(), uniform_gaps.cloned().collect())
}
