//! The valid descriptors of a workload for one problem and device.
//!
//! Parameters that no constraint connects are independent, so a space is the Cartesian product of small groups that are
//! enumerated separately. This allows exact counts and uniform samples of spaces that are too large to enumerate.

mod definition;
mod group;
#[cfg(test)]
mod tests;

use benchfleet_shared::validation::ValidationError;
use itertools::Itertools;
use rand::Rng;

pub use self::definition::{ParamList, Point, SpaceDefinition};
use self::group::ParameterGroup;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SpaceSize {
    pub count: f64,
    pub is_exact: bool,
}

pub struct Space {
    pub definition: SpaceDefinition,
    groups: Vec<ParameterGroup>,
}

impl Space {
    pub fn new(definition: SpaceDefinition) -> Result<Self, ValidationError> {
        let groups = ParameterGroup::partition_parameters(&definition)?;
        Ok(Self { definition, groups })
    }

    /// Creates a space that contains only `points`, such as the descriptors of a recording.
    pub fn from_points(definition: SpaceDefinition, points: impl IntoIterator<Item = Point>) -> Self {
        Self { groups: vec![ParameterGroup::from_points(definition.names().len(), points)], definition }
    }

    pub fn contains(&self, point: &[u32]) -> bool {
        let memberships: Option<Vec<_>> = self.groups.iter().map(|group| group.contains_point(point)).collect();
        memberships
            .map_or_else(|| self.definition.satisfies_constraints(point), |memberships| !memberships.contains(&false))
    }

    pub fn get_size(&self) -> SpaceSize {
        let count: f64 = self.groups.iter().map(|group| group.size.count).product();
        // Above 2^53, an `f64` product is rounded.
        SpaceSize { count, is_exact: count < 2f64.powi(53) && self.groups.iter().all(|group| group.size.is_exact) }
    }

    pub fn is_empty(&self) -> bool {
        self.get_size().count == 0.0
    }

    /// Returns every descriptor, or `None` if there are more than `limit` or a group's rows are not stored.
    pub fn list_points(&self, limit: usize) -> Option<Vec<Point>> {
        if self.get_size().count > limit as f64 {
            return None;
        } else if self.is_empty() {
            return Some(Vec::new());
        }
        let mut points = vec![vec![0; self.definition.names().len()]];
        for group in &self.groups {
            let rows = group.iter_rows()?.collect_vec();
            let extend_point = |(point, row): (&Point, &&[u32])| {
                let mut point = point.clone();
                group.write_row(row, &mut point);
                point
            };
            points = points.iter().cartesian_product(&rows).map(extend_point).collect();
        }
        Some(points)
    }

    /// Returns a random descriptor, or `None` if the space is empty or no valid descriptor is found within the work
    /// limit.
    pub fn sample_point(&self, rng: &mut impl Rng) -> Option<Point> {
        let mut point = vec![0; self.definition.names().len()];
        for group in &self.groups {
            group.write_row(&group.sample_row(&self.definition, rng)?, &mut point);
        }
        Some(point)
    }
}
