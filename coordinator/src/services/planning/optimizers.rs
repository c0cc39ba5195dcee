//! Creates and caches each search's Bayesian optimizer, with priors from the workload's earlier measurements.

use std::sync::{Arc, Mutex};

use benchfleet_shared::{
    ids::{SearchId, TrackId},
    measurement::MAIN_TRACK,
    values::Values,
};
use benchfleet_tuning::{
    search::{BayesianOptimizer, MAX_PRIORS},
    selection::nearest::compute_distance,
};
use benchfleet_workload::{Workload, space::Space};
use itertools::Itertools;

use crate::{
    error::Result,
    services::cache::Cache,
    store::{
        Db,
        priors::{
            PriorSource, {self},
        },
        searches::Search,
    },
};

/// Selects up to `MAX_PRIORS` sources, round-robin from three categories: the same cell on another version or stack,
/// the nearest problem on this class, and this problem on another class. Sources that differ in both problem and class
/// come last.
fn select_prior_sources(sources: Vec<PriorSource>, search: &Search) -> Vec<PriorSource> {
    let get_category =
        |source: &PriorSource| match (source.problem == search.problem, source.device_class == search.device_class) {
            (true, true) => 0,
            (false, true) => 1,
            (true, false) => 2,
            (false, false) => 3,
        };
    let get_distance =
        |source: &PriorSource| compute_distance(&source.problem, &search.problem).unwrap_or(f64::INFINITY);
    // Results for this search's own cell, version and stack are reused as trials, or are excluded by `--fresh`.
    let other_sources = sources.into_iter().filter(|source| {
        get_category(source) > 0 || (&source.version, &source.stack) != (&search.version, &search.target.stack)
    });
    let sources_by_category = other_sources
        .sorted_by(|left, right| get_distance(left).total_cmp(&get_distance(right)))
        .into_group_map_by(get_category);
    let keyed_sources = sources_by_category.into_iter().flat_map(|(category, group)| {
        (0..).zip(group).map(move |(round, source)| ((category == 3, round, category), source))
    });
    keyed_sources.sorted_by_key(|(sort_key, _)| *sort_key).map(|(_, source)| source).take(MAX_PRIORS).collect()
}

const CACHE_SIZE: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct OptimizerCacheKey {
    search: SearchId,
    has_priors: bool,
}

pub struct OptimizerCache {
    optimizers: Cache<OptimizerCacheKey, Mutex<BayesianOptimizer>>,
}

fn build_cache_keys(search: SearchId) -> [OptimizerCacheKey; 2] {
    [false, true].map(|has_priors| OptimizerCacheKey { search, has_priors })
}

impl OptimizerCache {
    pub fn new() -> Self {
        Self { optimizers: Cache::new(CACHE_SIZE) }
    }

    pub(super) fn evict_optimizer(&self, search: SearchId) {
        for key in build_cache_keys(search) {
            self.optimizers.remove(key);
        }
    }

    /// Returns the search's optimizer. A search keeps the first priors that it finds; one that has none queries for
    /// them again at each step.
    pub(super) async fn get_or_create_optimizer(
        &self,
        db: &impl Db,
        search: &Search,
        workload: &Workload,
        space: &Arc<Space>,
    ) -> Result<Arc<Mutex<BayesianOptimizer>>> {
        let [key_without_priors, key_with_priors] = build_cache_keys(search.id);
        if let Some(optimizer) = self.optimizers.get(key_with_priors) {
            return Ok(optimizer);
        }
        let tracks = [search.track, TrackId::new(&workload.name, MAIN_TRACK)];
        let sources = if search.budget.covers_space(space) {
            Vec::new()
        } else {
            priors::list_prior_sources(db, &tracks).await?
        };
        let mut prior_results = Vec::new();
        for source in select_prior_sources(sources, search) {
            let results = priors::list_prior_results(db, &source).await?.into_iter();
            prior_results.push(
                results
                    .filter_map(|(params, time)| Some((space.definition.project_descriptor(&params)?, time)))
                    .collect_vec(),
            );
        }
        let key = if prior_results.is_empty() { key_without_priors } else { key_with_priors };
        if let Some(optimizer) = self.optimizers.get(key) {
            return Ok(optimizer);
        }
        let scope: [&Values; 2] = [&search.problem, &search.target.properties.to_values()];
        let launches = workload.as_kernel().into_iter().flat_map(|kernel| &kernel.launch).filter(|launch| launch.timed);
        let block = launches
            .map(|launch| space.definition.bind_expressions(&launch.block, &scope))
            .find(|block| !block.is_empty());
        let space = space.clone();
        let optimizer = tokio::task::spawn_blocking(move || {
            BayesianOptimizer::new(&space, block.unwrap_or_default(), &prior_results)
        });
        Ok(self.optimizers.get_or_insert(key, Mutex::new(optimizer.await?)))
    }
}
