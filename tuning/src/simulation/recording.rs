//! A space with recorded samples for each descriptor.

use std::collections::HashMap;

use benchfleet_shared::{job::Trial, measurement::Nanos, validation::ValidationError, values::Descriptor};
use benchfleet_workload::{
    expr::{BoundExpr, Expr},
    space::{ParamList, Point, Space, SpaceDefinition},
};
use itertools::Itertools;

/// The parameters that are the block's sizes, by Kernel Tuner's convention.
const BLOCK_PARAMS: [&str; 3] = ["block_size_x", "block_size_y", "block_size_z"];

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("no descriptor in the recording has a time")]
    NoTimes,
    #[error("the parameter names of descriptor {0} differ from those of the first descriptor with a time")]
    InconsistentParameters(Descriptor),
    #[error(transparent)]
    InvalidSpace(#[from] ValidationError),
}

pub struct Recording {
    pub(super) space: Space,
    /// A descriptor that failed has no samples.
    pub(super) samples: HashMap<Point, Vec<Nanos>>,
    pub(super) compile_times: HashMap<Point, Nanos>,
    pub(super) block_sizes: Vec<BoundExpr>,
}

impl Recording {
    pub fn new(entries: Vec<(Descriptor, Vec<Nanos>)>) -> Result<Self, RecordingError> {
        let (first, _) = entries.iter().find(|(_, times)| !times.is_empty()).ok_or(RecordingError::NoTimes)?;
        let collect_list = |name: &String| {
            let values = entries.iter().filter_map(|(params, _)| params.0.get(name)).unique_by(ToString::to_string);
            let values =
                values.sorted_by(|left, right| left.as_f64().unwrap_or(0.0).total_cmp(&right.as_f64().unwrap_or(0.0)));
            (name.clone(), ParamList::Listed(values.cloned().collect()))
        };
        let rules = SpaceDefinition::new(&first.0.keys().map(collect_list).collect(), &[], &[])?;
        let mut samples = HashMap::new();
        for (params, times) in entries {
            samples.insert(rules.find_point(&params).ok_or(RecordingError::InconsistentParameters(params))?, times);
        }
        let block_params = BLOCK_PARAMS.iter().filter(|name| rules.names().iter().any(|param| param == *name));
        let block_sizes =
            rules.bind_expressions(&block_params.filter_map(|name| name.parse::<Expr>().ok()).collect_vec(), &[]);
        Ok(Self {
            space: Space::from_points(rules, samples.keys().cloned()),
            samples,
            compile_times: HashMap::new(),
            block_sizes,
        })
    }

    /// Adds the compile times of recorded descriptors, which the search learns as it tries them.
    pub fn with_compile_times(self, times: Vec<(Descriptor, Nanos)>) -> Self {
        let points =
            times.into_iter().filter_map(|(params, time)| Some((self.space.definition.find_point(&params)?, time)));
        Self { compile_times: points.collect(), ..self }
    }

    /// Returns the mean of the descriptor's samples in ns, or `None` if it failed.
    pub fn compute_mean_time(&self, params: &Descriptor) -> Option<f64> {
        let samples =
            self.samples.get(&self.space.definition.find_point(params)?).filter(|samples| !samples.is_empty())?;
        Some(samples.iter().map(|time| time.as_f64()).sum::<f64>() / samples.len() as f64)
    }

    pub fn find_best_time(&self) -> f64 {
        let times = self
            .samples
            .keys()
            .filter_map(|point| self.compute_mean_time(&self.space.definition.get_descriptor(point)));
        times.fold(f64::INFINITY, f64::min)
    }

    pub(super) fn locate_trial(&self, trial: &Trial) -> Point {
        self.space.definition.project_descriptor(&trial.params).expect("every trial comes from the space")
    }
}
