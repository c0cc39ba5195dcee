//! Reserves a share of a spent budget for the part of the space that no earlier search had.

use std::collections::HashSet;

use benchfleet_workload::space::{Point, Space, SpaceDefinition};
use itertools::Itertools;
use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};

/// The number of random points that are drawn to find one that a relaxed constraint has added.
const DRAWS_PER_NEW_POINT: usize = 200;

#[derive(Debug, Default)]
pub struct Exploration {
    /// The points in the new part that the search measures first.
    pub points: Vec<Point>,
    /// The number of trials that are not answered by earlier results. The optimizer proposes those beyond `points`.
    pub reserved_trials: usize,
}

/// Plans the exploration of the points in `space` that are in none of `searched_spaces`. It substitutes each new value
/// into `best_point`, and adds random new points. `known_points` have results already.
pub fn plan_exploration(
    space: &Space,
    searched_spaces: &[SpaceDefinition],
    best_point: &Point,
    known_points: &HashSet<Point>,
    budget: usize,
) -> Exploration {
    if searched_spaces.is_empty() {
        return Exploration::default();
    }
    let mut rng = SmallRng::seed_from_u64(0);
    let mut neighbours = list_new_values(&space.definition, searched_spaces)
        .map(|(param_index, value_index)| {
            let mut point = best_point.clone();
            point[param_index] = value_index;
            point
        })
        .filter(|point| space.contains(point) && !known_points.contains(point))
        .collect_vec();
    neighbours.shuffle(&mut rng);
    let random_count = budget.div_ceil(4);
    let is_new = |point: &Point| {
        let params = space.definition.get_descriptor(point);
        !known_points.contains(point) && searched_spaces.iter().all(|searched| searched.find_point(&params).is_none())
    };
    let draws = std::iter::from_fn(|| space.sample_point(&mut rng)).take(DRAWS_PER_NEW_POINT * random_count.min(50));
    let point_count = neighbours.len().max(random_count).min(budget / 2);
    let points = neighbours.into_iter().chain(draws.filter(is_new)).unique().take(point_count).collect_vec();
    Exploration { reserved_trials: (2 * points.len()).min(budget / 2), points }
}

/// Returns the parameter index and the value index of each value that no list in `searched_spaces` has.
fn list_new_values<'a>(
    definition: &'a SpaceDefinition,
    searched_spaces: &'a [SpaceDefinition],
) -> impl Iterator<Item = (usize, u32)> + 'a {
    definition.names().iter().zip(definition.lists()).enumerate().flat_map(move |(param_index, (name, list))| {
        let searched_lists = searched_spaces.iter().filter_map(|searched| {
            Some(&searched.lists()[searched.names().iter().position(|searched_name| searched_name == name)?])
        });
        let searched_values: HashSet<_> = searched_lists.flatten().map(|value| value.to_source_text().ok()).collect();
        let values = (0..).zip(list).filter(move |(_, value)| !searched_values.contains(&value.to_source_text().ok()));
        values.map(move |(value_index, _)| (param_index, value_index))
    })
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::device::{Backend, DeviceProperties};
    use benchfleet_workload::WorkloadFile;

    use super::*;

    fn build_definition(keys: &str) -> SpaceDefinition {
        let text = format!("name = 'w'\nkind = 'command'\ncommand = ['true']\nparams.V = 'range(40)'\n{keys}");
        let workload = WorkloadFile::parse("w.toml".as_ref(), &text, false).unwrap().workload;
        workload.build_space_definition(&workload.problems[0], &DeviceProperties::get_defaults(Backend::Host)).unwrap()
    }

    fn plan_after(searched_keys: &str, keys: &str) -> Exploration {
        let space = Space::new(build_definition(keys)).unwrap();
        plan_exploration(&space, &[build_definition(searched_keys)], &vec![7, 0], &HashSet::new(), 20)
    }

    #[test]
    fn new_value_is_first_tried_with_the_best_descriptor() {
        let exploration = plan_after("params.F = [0]", "params.F = [0, 1]");
        assert_eq!(exploration.points[0], [7, 1]);
        assert!(exploration.points.iter().all(|point| point[1] == 1));
        assert_eq!(exploration.points.len(), 5);
        assert_eq!(exploration.reserved_trials, 10);
    }

    #[test]
    fn relaxed_constraint_is_explored_and_an_unchanged_or_narrowed_space_is_not() {
        let exploration = plan_after("params.F = [0]\nconstraints = ['V < 39']", "params.F = [0]");
        assert_eq!(exploration.points, [[39, 0]]);
        assert_eq!(plan_after("params.F = [0]", "params.F = [0]").reserved_trials, 0);
        assert_eq!(plan_after("params.F = [0, 1]", "params.F = [0]").reserved_trials, 0);
    }
}
