//! Decides whether a stored descriptor belongs to a workload's current space.

use benchfleet_shared::{
    device::DeviceProperties,
    values::{Descriptor, Problem, Values},
};
use indexmap::IndexMap;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use crate::{
    Workload,
    space::{ParamList, SpaceDefinition},
};

/// The number of value combinations that are tried for the parameters that a descriptor lacks.
const MAX_COMPLETION_ATTEMPTS: usize = 1000;

/// A workload's space for one problem, as far as the known device properties determine it.
pub struct SpaceFilter {
    definition: SpaceDefinition,
    /// The parameters whose lists depend on an unknown device. Any value of theirs is accepted.
    unresolved_params: Vec<String>,
}

impl Workload {
    /// Returns `None` if the space cannot be evaluated for `problem`. Pushed data has no `device_properties`, so the
    /// lists and constraints that use them are then ignored.
    pub fn build_space_filter(
        &self,
        problem: &Problem,
        device_properties: Option<&DeviceProperties>,
    ) -> Option<SpaceFilter> {
        if let Some(device_properties) = device_properties {
            let definition = self.build_space_definition(problem, device_properties).ok()?;
            return Some(SpaceFilter { definition, unresolved_params: Vec::new() });
        }
        let is_device_property = |name: &str| name.starts_with("device.");
        let (unresolved, params): (IndexMap<String, ParamList>, IndexMap<String, ParamList>) = self
            .params
            .clone()
            .into_iter()
            .partition(|(_, list)| list.list_names().into_iter().any(is_device_property));
        let mut constraints: Vec<_> =
            self.constraints.iter().flat_map(|constraint| constraint.split_conjuncts()).collect();
        constraints.retain(|constraint| {
            !constraint.list_names().into_iter().any(|name| is_device_property(name) || unresolved.contains_key(name))
        });
        let definition = SpaceDefinition::new(&params, &constraints, &[problem]).ok()?;
        Some(SpaceFilter { definition, unresolved_params: unresolved.into_keys().collect() })
    }
}

impl SpaceFilter {
    /// Returns whether `params` has exactly the space's parameters, with values that its lists and constraints allow.
    /// A whole float equals the integer, because other tools write `16` as `16.0`.
    pub fn contains(&self, params: &Descriptor) -> bool {
        let names = || self.definition.names().iter().chain(&self.unresolved_params);
        params.0.len() == names().count()
            && names().all(|name| params.0.contains_key(name))
            && self.is_compatible(params)
    }

    /// Returns whether `params` is compatible, and lacks only parameters that may have been added since.
    pub fn contains_completion(&self, params: &Descriptor) -> bool {
        let is_known = |name: &String| self.definition.names().contains(name) || self.unresolved_params.contains(name);
        !params.0.is_empty() && params.0.keys().all(is_known) && self.is_compatible(params)
    }

    /// Returns whether the space has a descriptor that agrees with `params` on every parameter that both have. This
    /// also holds for a descriptor that was measured before a parameter was added or removed.
    pub fn is_compatible(&self, params: &Values) -> bool {
        let mut known_indices = Vec::new();
        for (name, list) in self.definition.names().iter().zip(self.definition.lists()) {
            let index = params.0.get(name).map(|expected| {
                let expected = expected.to_canonical();
                list.iter().position(|value| value.to_scalar().is_ok_and(|value| value.to_canonical() == expected))
            });
            if index == Some(None) {
                return false;
            }
            known_indices.push(index.flatten());
        }
        let attempt_count = if known_indices.contains(&None) { MAX_COMPLETION_ATTEMPTS } else { 1 };
        let mut rng = SmallRng::seed_from_u64(0);
        (0..attempt_count).any(|_| {
            let indices = known_indices.iter().zip(self.definition.lists());
            let point: Vec<u32> =
                indices.map(|(index, list)| index.unwrap_or_else(|| rng.random_range(0..list.len())) as u32).collect();
            self.definition.satisfies_constraints(&point)
        })
    }
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::device::Backend;

    use super::*;
    use crate::WorkloadFile;

    fn build_filter(device_properties: Option<&DeviceProperties>) -> SpaceFilter {
        let text = "name = 'w'\nkind = 'command'\ncommand = ['true']\nproblems = [{ n = 64 }]\n\
                    constraints = ['A * B <= n and B <= device.warp_size // 16']\n\
                    params = { A = [16, 32, 128], B = [1, 2, 4] }";
        let workload = WorkloadFile::parse("w.toml".as_ref(), text, false).unwrap().workload;
        workload.build_space_filter(&workload.problems[0], device_properties).unwrap()
    }

    #[test]
    fn constraints_on_an_unknown_device_are_ignored_and_the_others_apply() {
        let params: Descriptor = "A=16,B=4".parse().unwrap();
        assert!(build_filter(None).contains(&params));
        assert!(!build_filter(Some(&DeviceProperties::get_defaults(Backend::Cuda))).contains(&params));
        for outside in ["A=32,B=4", "A=17,B=1", "A=16", "A=16,B=1,C=1"] {
            assert!(!build_filter(None).contains(&outside.parse().unwrap()), "{outside}");
        }
        assert!(build_filter(None).contains(&serde_json::from_str(r#"{"A": 16.0, "B": 1}"#).unwrap()));
    }

    #[test]
    fn descriptor_with_other_parameters_is_compatible_if_it_can_be_completed() {
        for (params, expected) in [("A=32", true), ("A=32,B=2,C=9", true), ("A=128", false), ("A=17", false)] {
            assert_eq!(build_filter(None).is_compatible(&params.parse().unwrap()), expected, "{params}");
        }
    }
}
