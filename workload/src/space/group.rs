//! Groups of parameters that are connected by constraints. The parameters are bound one at a time, in an order that
//! lets each constraint prune as early as possible.

use std::{cmp::Ordering, ops::Range};

use benchfleet_shared::validation::ValidationError;
use itertools::Itertools;
use rand::{Rng, RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::{
    SpaceSize,
    definition::{Constraint, SpaceDefinition},
};
use crate::expr::Value;

/// The rows of a group with more rows than this are counted but not stored.
const MAX_ROWS: usize = 1_000_000;
/// Work is measured in constraint evaluations. Up to this amount of work, every group is counted exactly.
const ALWAYS_EXACT_WORK: f64 = 2e7;
/// Up to this amount of work, a group of at most `MAX_EXACT_ROWS` rows is counted exactly.
const MAX_WORK: f64 = 1.2e9;
const MAX_EXACT_ROWS: f64 = 1e7;
/// The work limit for estimating a group's size or for finding one random row.
const SAMPLING_WORK: u64 = 4_000_000;

pub(super) struct ParameterGroup {
    /// The parameters, in the order in which they are bound.
    binding_order: Vec<usize>,
    /// Entry `n` lists the constraints that can be evaluated once the first `n` parameters are bound.
    constraints_by_depth: Vec<Vec<usize>>,
    rows: Option<Vec<u32>>,
    pub size: SpaceSize,
}

impl ParameterGroup {
    pub fn partition_parameters(definition: &SpaceDefinition) -> Result<Vec<Self>, ValidationError> {
        let mut groups = Vec::new();
        let mut pending_constraints = (0..definition.constraints.len()).collect_vec();
        while !pending_constraints.is_empty() {
            groups.push(Self::extract_connected_group(definition, &mut pending_constraints));
        }
        let unconstrained_params = (0..definition.lists.len())
            .filter(|param| !definition.constraints.iter().any(|constraint| constraint.params.contains(param)));
        groups.extend(unconstrained_params.map(|param| Self::new(vec![param], vec![Vec::new(); 2])));
        groups.into_iter().map(|group| group.count_rows(definition)).collect()
    }

    pub fn from_points(width: usize, points: impl IntoIterator<Item = Vec<u32>>) -> Self {
        let points = points.into_iter().sorted().dedup().collect_vec();
        let size = SpaceSize { count: points.len() as f64, is_exact: true };
        Self {
            binding_order: (0..width).collect(),
            constraints_by_depth: Vec::new(),
            rows: Some(points.concat()),
            size,
        }
    }

    /// Returns whether the group contains the row of `point`, or `None` if the rows are not stored. Enumeration
    /// produces the rows in sorted order, so this is a binary search.
    pub fn contains_point(&self, point: &[u32]) -> Option<bool> {
        let rows = self.rows.as_ref()?;
        let width = self.binding_order.len();
        let mut low = 0;
        let mut high = self.size.count as usize;
        while low < high {
            let middle = low.midpoint(high);
            match rows[middle * width..][..width].iter().cmp(self.binding_order.iter().map(|&param| &point[param])) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Some(true),
                Ordering::Greater => high = middle,
            }
        }
        Some(false)
    }

    fn new(order: Vec<usize>, tests: Vec<Vec<usize>>) -> Self {
        Self {
            binding_order: order,
            constraints_by_depth: tests,
            rows: None,
            size: SpaceSize { count: 0.0, is_exact: true },
        }
    }

    /// Removes one connected component from `pending_constraints` and returns its group. Orders the parameters
    /// greedily, by the constraint that adds the fewest combinations.
    fn extract_connected_group(definition: &SpaceDefinition, pending_constraints: &mut Vec<usize>) -> Self {
        let mut group = Self::new(Vec::new(), vec![Vec::new()]);
        let iter_params = |constraint: usize| definition.constraints[constraint].params.iter().copied();
        let mut linked = vec![pending_constraints.remove(0)];
        let mut visited_count = 0;
        while let Some(&constraint) = linked.get(visited_count) {
            linked.extend(
                pending_constraints
                    .extract_if(.., |other| iter_params(*other).any(|param| iter_params(constraint).contains(&param))),
            );
            visited_count += 1;
        }
        loop {
            let iter_unbound_params =
                |constraint: usize| iter_params(constraint).filter(|param| !group.binding_order.contains(param));
            let ready = linked.extract_if(.., |constraint| iter_unbound_params(*constraint).next().is_none()).collect();
            let compute_log_growth = |&constraint: &usize| {
                iter_unbound_params(constraint).map(|param| (definition.lists[param].len() as f64).ln()).sum::<f64>()
            };
            let cheapest =
                linked.iter().min_by(|left, right| compute_log_growth(left).total_cmp(&compute_log_growth(right)));
            let next_param = cheapest.and_then(|&constraint| {
                iter_unbound_params(constraint).min_by_key(|&param| definition.lists[param].len())
            });
            group.constraints_by_depth[group.binding_order.len()] = ready;
            let Some(param) = next_param else { return group };
            group.binding_order.push(param);
            group.constraints_by_depth.push(Vec::new());
        }
    }

    fn count_rows(mut self, definition: &SpaceDefinition) -> Result<Self, ValidationError> {
        let combination_count: f64 =
            self.binding_order.iter().map(|&param| definition.lists[param].len() as f64).product();
        let mut estimate = None;
        if combination_count > ALWAYS_EXACT_WORK {
            let (count, work) = RowEnumerator::new(&self, definition).estimate_size()?;
            estimate = Some(count.round());
            if work > ALWAYS_EXACT_WORK && (count > MAX_EXACT_ROWS || work > MAX_WORK) {
                self.size = SpaceSize { count: count.round(), is_exact: false };
                return Ok(self);
            }
        }
        let mut enumerator = RowEnumerator::new(&self, definition);
        let finished = enumerator.enumerate_rows(0, None)?;
        let count = enumerator.row_count;
        let rows = enumerator.rows;
        if finished {
            self.size.count = count as f64;
            self.rows = (count <= MAX_ROWS).then_some(rows);
        } else {
            let create_work_limit_error = || {
                ValidationError::new(
                    "constraints",
                    "evaluating the constraints exceeds the work limit; use shorter lists in them",
                )
            };
            self.size =
                SpaceSize { count: estimate.ok_or_else(create_work_limit_error)?.max(count as f64), is_exact: false };
        }
        Ok(self)
    }

    pub fn iter_rows(&self) -> Option<impl ExactSizeIterator<Item = &[u32]>> {
        let rows = self.rows.as_ref()?;
        let width = self.binding_order.len();
        Some((0..self.size.count as usize).map(move |row| &rows[row * width..][..width]))
    }

    pub fn write_row(&self, row: &[u32], point: &mut [u32]) {
        for (&param, &value_index) in self.binding_order.iter().zip(row) {
            point[param] = value_index;
        }
    }

    pub fn sample_row(&self, definition: &SpaceDefinition, rng: &mut impl Rng) -> Option<Vec<u32>> {
        if let Some(rows) = &self.rows {
            let count = self.size.count as usize;
            let width = self.binding_order.len();
            return (count > 0).then(|| rows[rng.random_range(0..count) * width..][..width].to_vec());
        }
        let mut enumerator = RowEnumerator::new(self, definition);
        while enumerator.work < SAMPLING_WORK {
            if enumerator.sample_path(rng).is_ok_and(|(row_estimate, _)| row_estimate > 0.0) {
                return Some(enumerator.row);
            }
        }
        None
    }
}

/// A constraint whose evaluation failed. The failure is an error only if no other constraint excludes the descriptor,
/// so `A != 0` guards `6 % A == 0` regardless of their order.
type FailedConstraint<'a> = Option<&'a Constraint>;

struct RowEnumerator<'a> {
    group: &'a ParameterGroup,
    definition: &'a SpaceDefinition,
    values: Vec<Value>,
    row: Vec<u32>,
    work: u64,
    row_count: usize,
    rows: Vec<u32>,
}

impl<'a> RowEnumerator<'a> {
    fn new(group: &'a ParameterGroup, definition: &'a SpaceDefinition) -> Self {
        let values = definition.lists.iter().map(|list| list[0].clone()).collect();
        Self {
            group,
            definition,
            values,
            row: vec![0; group.binding_order.len()],
            work: 0,
            row_count: 0,
            rows: Vec::new(),
        }
    }

    fn get_value_indices(&self, depth: usize) -> Range<u32> {
        0..self.definition.lists[self.group.binding_order[depth]].len() as u32
    }

    fn bind_parameter(&mut self, depth: usize, value_index: u32) {
        let param = self.group.binding_order[depth];
        self.values[param] = self.definition.lists[param][value_index as usize].clone();
        self.row[depth] = value_index;
    }

    /// Evaluates the constraints that become evaluable at `depth`, and returns whether none of them is false.
    fn check_constraints(&mut self, depth: usize, failed_constraint: &mut FailedConstraint<'a>) -> bool {
        self.work += u64::from(self.group.constraints_by_depth[depth].is_empty());
        self.group.constraints_by_depth[depth].iter().all(|&index| {
            let constraint = &self.definition.constraints[index];
            constraint.predicate.eval_predicate(&self.values, &mut self.work).unwrap_or_else(|_| {
                failed_constraint.get_or_insert(constraint);
                true
            })
        })
    }

    fn report_failed_constraint(&self, failed_constraint: FailedConstraint) -> Result<(), ValidationError> {
        let Some(constraint) = failed_constraint else { return Ok(()) };
        let cause = constraint
            .predicate
            .eval(&self.values)
            .expect_err("the constraint already failed to evaluate with these values");
        let bindings = constraint
            .params
            .iter()
            .map(|&param| format!(" {}={}", self.definition.names()[param], self.values[param]))
            .join("");
        let message = if bindings.is_empty() { cause.to_string() } else { format!("{cause}, for{bindings}") };
        Err(ValidationError::new(format!("constraints.{}", constraint.index), message))
    }

    /// Enumerates every row depth-first. Returns `false` if the work limit is exceeded.
    fn enumerate_rows(
        &mut self,
        depth: usize,
        mut failed_constraint: FailedConstraint<'a>,
    ) -> Result<bool, ValidationError> {
        if !self.check_constraints(depth, &mut failed_constraint) {
            return Ok(self.work as f64 <= 2.0 * MAX_WORK);
        }
        if depth == self.row.len() {
            self.report_failed_constraint(failed_constraint)?;
            self.row_count += 1;
            if self.row_count <= MAX_ROWS {
                self.rows.extend_from_slice(&self.row);
            }
            return Ok(self.work as f64 <= 2.0 * MAX_WORK);
        }
        for value_index in self.get_value_indices(depth) {
            self.bind_parameter(depth, value_index);
            if !self.enumerate_rows(depth + 1, failed_constraint)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Follows one random path until it reaches a row or no value is valid. Returns unbiased estimates of the row count
    /// and of the work to enumerate the rows, using Knuth's tree size estimator: the product of the branching factors
    /// along the path.
    fn sample_path(&mut self, rng: &mut impl Rng) -> Result<(f64, f64), ValidationError> {
        let mut path_count = 1.0;
        let mut work = 0.0;
        let mut failed_constraint = None;
        for depth in 0..self.row.len() {
            let initial_work = self.work;
            let valid_choices = self.get_value_indices(depth).filter_map(|value_index| {
                let mut failed_constraint = failed_constraint;
                self.bind_parameter(depth, value_index);
                self.check_constraints(depth + 1, &mut failed_constraint).then_some((value_index, failed_constraint))
            });
            let valid_choices = valid_choices.collect_vec();
            work += path_count * (self.work - initial_work) as f64;
            path_count *= valid_choices.len() as f64;
            let Some(&(value_index, chosen_failure)) = valid_choices.choose(rng) else { return Ok((0.0, work)) };
            self.bind_parameter(depth, value_index);
            failed_constraint = chosen_failure;
        }
        self.report_failed_constraint(failed_constraint).map(|()| (path_count, work))
    }

    fn estimate_size(&mut self) -> Result<(f64, f64), ValidationError> {
        let mut rng = SmallRng::seed_from_u64(0);
        let mut row_sum = 0.0;
        let mut work_sum = 0.0;
        let mut descent_count = 0.0;
        // 1000 successful paths bring the error to a few percent. If few paths reach a row, more paths are needed.
        let mut success_count = 0;
        while self.work < SAMPLING_WORK && (success_count < 1000 && descent_count < 20_000.0) {
            let (row_estimate, work_estimate) = self.sample_path(&mut rng)?;
            row_sum += row_estimate;
            work_sum += work_estimate;
            descent_count += 1.0;
            success_count += usize::from(row_estimate > 0.0);
            if descent_count == 200.0 && work_sum / descent_count < ALWAYS_EXACT_WORK / 10.0 {
                break;
            }
        }
        Ok((row_sum / descent_count, work_sum / descent_count))
    }
}
