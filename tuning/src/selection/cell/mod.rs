//! Derives one cell's picks from agents' finals and results.

#[cfg(test)]
pub(crate) mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Mutex,
};

use benchfleet_shared::{
    device::{DeviceProperties, get_device_stack},
    ids::DescriptorId,
    measurement::{Purpose, Status},
    pick::{Pick, TimedDescriptor},
    values::{Descriptor, Problem},
};
use benchfleet_workload::Workload;
use itertools::Itertools;

use super::{
    finals::{CompletedFinal, Finalist, select_champion},
    serving::StoredPick,
    standings::{Standing, rank_results},
};
use crate::eligibility::{Eligibility, TrialResult, assess_descriptor, is_defect};

/// A descriptor that returned a wrong result or crashed on a version.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Defect {
    pub version: String,
    pub descriptor: DescriptorId,
}

pub struct CellPick {
    pub stored: StoredPick,
    pub standings: Vec<Standing>,
}

/// A version and a stack.
type Environment<'a> = (&'a str, &'a str);

/// A stack and a set of parameter names.
type Projection<'a> = (&'a str, Vec<String>);

pub struct CellHistory<'a> {
    workload: &'a Workload,
    current_version: &'a str,
    problem: &'a Problem,
    device_class: &'a str,
    params: &'a HashMap<DescriptorId, Descriptor>,
    results: HashMap<Environment<'a>, Vec<&'a TrialResult>>,
    /// For each device stack, the stack of the last search on the current version. They differ by a command's
    /// executable.
    current_stacks: BTreeMap<&'a str, &'a str>,
    eligibility: HashMap<Environment<'a>, HashMap<DescriptorId, Eligibility>>,
    /// For a stack and a set of parameter names, the values of those parameters in the rejected descriptors.
    rejections: Mutex<HashMap<Projection<'a>, HashSet<DescriptorId>>>,
}

/// Returns the id of the part of `params` that has `names`.
fn project_descriptor(params: &Descriptor, names: &[String]) -> DescriptorId {
    let values = params.0.iter().filter(|(name, _)| names.contains(name));
    values.map(|(name, value)| (name, value.clone())).collect::<Descriptor>().to_id()
}

impl<'a> CellHistory<'a> {
    /// `params` must have the descriptors of all `results`.
    pub fn new(
        workload: &'a Workload,
        current_version: &'a str,
        problem: &'a Problem,
        device_class: &'a str,
        results: impl IntoIterator<Item = &'a TrialResult>,
        params: &'a HashMap<DescriptorId, Descriptor>,
    ) -> Self {
        let results = results.into_iter().into_group_map_by(|&result| (&*result.version, &*result.stack));
        let assess_environment = |results: &[&TrialResult]| {
            let evidence = results.iter().map(|result| (result.descriptor, result.evidence)).into_group_map();
            evidence.into_iter().map(|(descriptor, evidence)| (descriptor, assess_descriptor(evidence))).collect()
        };
        let eligibility =
            results.iter().map(|(environment, results)| (*environment, assess_environment(results))).collect();
        let current_results = results
            .values()
            .flatten()
            .copied()
            .filter(|result| result.version == current_version && result.evidence.is_applicable);
        let latest_results =
            current_results.into_grouping_map_by(|&result| get_device_stack(&result.stack)).max_by_key(|_, result| {
                (
                    matches!(result.evidence.purpose, Some(Purpose::Search | Purpose::Final)),
                    result.evidence.at,
                    result.measurement,
                )
            });
        let current_stacks =
            latest_results.into_iter().map(|(device_stack, result)| (device_stack, &*result.stack)).collect();
        Self {
            workload,
            current_version,
            problem,
            device_class,
            params,
            results,
            current_stacks,
            eligibility,
            rejections: Mutex::default(),
        }
    }

    fn get_eligibility(&self, environment: Environment, descriptor: DescriptorId) -> Eligibility {
        let assessed = self.eligibility.get(&environment).and_then(|assessed| assessed.get(&descriptor));
        assessed.copied().unwrap_or(Eligibility::Untested)
    }

    fn find_current_stack(&self, device_stack: &str) -> Option<&'a str> {
        self.current_stacks.get(device_stack).copied()
    }

    /// Returns the descriptor's eligibility on the current version and the devices with `stack`.
    pub fn assess_on_current_version(&self, descriptor: DescriptorId, stack: &str) -> Eligibility {
        let current_stack = self.find_current_stack(get_device_stack(stack));
        current_stack
            .map_or(Eligibility::Untested, |stack| self.get_eligibility((self.current_version, stack), descriptor))
    }

    pub fn is_eligible_on_any_stack(&self, descriptor: DescriptorId) -> bool {
        self.current_stacks.keys().any(|stack| self.assess_on_current_version(descriptor, stack).is_eligible())
    }

    /// Returns the device stacks on which the current version of `params` has failed. If a parameter has been added
    /// or removed, that is any descriptor with the same values for the others.
    pub fn list_failing_stacks(&self, params: &Descriptor) -> Vec<String> {
        let names = self.workload.params.keys().filter(|name| params.0.contains_key(*name)).cloned().collect_vec();
        let projection = project_descriptor(params, &names);
        let mut rejections = self.rejections.lock().expect("no panic while the cache is locked");
        let failing = self.current_stacks.iter().filter(|(_, stack)| {
            let rejected = rejections.entry((stack, names.clone())).or_insert_with(|| {
                self.list_rejected(stack)
                    .map(|descriptor| project_descriptor(&self.params[descriptor], &names))
                    .collect()
            });
            rejected.contains(&projection)
        });
        failing.map(|(device_stack, _)| device_stack.to_string()).collect()
    }

    /// Returns the descriptors that have failed on the current version and `stack`. If nothing compiles or launches
    /// there, such an error says nothing about one descriptor.
    fn list_rejected(&self, stack: &'a str) -> impl Iterator<Item = &DescriptorId> {
        let assessed = &self.eligibility[&(self.current_version, stack)];
        let has_any_passed = assessed.values().any(|eligibility| eligibility.is_eligible());
        assessed.iter().filter_map(move |(descriptor, eligibility)| match eligibility {
            Eligibility::Failed(failure) => {
                (has_any_passed || is_defect(failure.status) || failure.status == Status::Timeout).then_some(descriptor)
            }
            Eligibility::Eligible(_) | Eligibility::Untested => None,
        })
    }

    pub fn list_defects(&self) -> Vec<Defect> {
        let current = self.eligibility.iter().filter(|((version, stack), _)| {
            *version != self.current_version || self.find_current_stack(get_device_stack(stack)) == Some(stack)
        });
        let defects = current.flat_map(|((version, _), assessed)| {
            let defective = assessed.iter().filter(|(_, eligibility)| eligibility.is_defective());
            defective.map(|(descriptor, _)| Defect { version: version.to_string(), descriptor: *descriptor })
        });
        defects.unique().collect()
    }

    /// Returns at most one pick for each device stack: from the current version if possible, and otherwise from the
    /// version with the newest final. `finals` must have passed under the current verification settings.
    pub fn select_picks(&self, finals: &'a [CompletedFinal]) -> Vec<CellPick> {
        let by_environment = finals
            .iter()
            .sorted_by_key(|completed| completed.ended_at)
            .into_group_map_by(|&completed| (&*completed.version, &*completed.stack));
        let preferred_first = by_environment.into_iter().sorted_by_key(|((version, _), finals)| {
            (*version != self.current_version, Reverse(finals.last().map(|completed| completed.ended_at)))
        });
        let mut picks: Vec<CellPick> = Vec::new();
        for (environment @ (_, stack), finals) in preferred_first {
            if picks.iter().all(|pick| get_device_stack(&pick.stored.pick.stack) != get_device_stack(stack)) {
                picks.extend(self.select_pick(environment, &finals));
            }
        }
        picks
    }

    fn select_pick(&self, environment: Environment<'a>, finals: &[&CompletedFinal]) -> Option<CellPick> {
        let (version, stack) = environment;
        let properties = &finals.last()?.device_properties;
        let space = self.workload.build_space_filter(self.problem, Some(properties))?;
        let is_current_environment =
            version == self.current_version && self.find_current_stack(get_device_stack(stack)) == Some(stack);
        let ranking = rank_results(self.results.get(&environment)?.iter().copied());
        // The finals from before a parameter was added or removed count only until there is one with the new set.
        for requires_same_names in [true, false] {
            let is_servable = |params: &Descriptor| {
                let is_in_space =
                    if requires_same_names { space.contains(params) } else { space.is_compatible(params) };
                let is_assessed_here = requires_same_names && is_current_environment;
                is_in_space
                    && (is_assessed_here
                        || !self.list_failing_stacks(params).iter().any(|failing| failing == get_device_stack(stack)))
            };
            let is_eligible = |finalist: &Finalist| {
                self.get_eligibility(environment, finalist.params.to_id()).is_eligible()
                    && is_servable(&finalist.params)
            };
            let Some((winner, ties)) = select_champion(finals, is_eligible, &ranking) else { continue };
            let has_winners_names = |params: &Descriptor| {
                params.0.len() == winner.params.0.len()
                    && params.0.keys().all(|name| winner.params.0.contains_key(name))
            };
            let mut standings = ranking;
            standings.retain(|standing| {
                let params = &self.params[&standing.descriptor];
                has_winners_names(params) && is_servable(params)
            });
            let stored = StoredPick {
                pick: Pick {
                    stale: !(requires_same_names && is_current_environment),
                    ..self.build_pick(environment, properties, winner, &ties)
                },
                pushed: None,
                traits: Some(properties.clone()),
                failing_stacks: self.list_failing_stacks(&winner.params),
                is_defective_elsewhere: false,
            };
            return Some(CellPick { stored, standings });
        }
        None
    }

    fn build_pick(
        &self,
        (version, stack): Environment,
        properties: &DeviceProperties,
        winner: &Finalist,
        ties: &[&Finalist],
    ) -> Pick {
        let to_timed_descriptor =
            |finalist: &Finalist| TimedDescriptor { params: finalist.params.clone(), time: finalist.time.clone() };
        let mut metrics = self.workload.compute_metrics(&winner.params, self.problem, properties, winner.time.total_ns);
        Pick {
            workload: self.workload.name.clone(),
            problem: self.problem.clone(),
            device_class: self.device_class.into(),
            winner: to_timed_descriptor(winner),
            check: winner.check,
            version: version.into(),
            stack: stack.into(),
            stale: false,
            measured_at: winner.measured_at,
            ties: ties.iter().copied().map(to_timed_descriptor).collect(),
            gflops: metrics.remove("gflops"),
            nearest_to: None,
        }
    }
}
