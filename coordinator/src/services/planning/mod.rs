//! Advances a search: loads its rows, computes the next step with `benchfleet_tuning::search`, and stores the result.

mod checks;
mod finalists;
mod next_action;
mod optimizers;
mod oracle;
mod requests;
mod reuse;
mod trial_cache;

use std::{cmp::Reverse, sync::Arc, time::Duration};

use benchfleet_shared::{
    api::RunState,
    device::get_device_stack,
    ids::{ContentHash, SearchId},
    job::JobSpec,
    measurement::Purpose,
    periodic::log_error,
    validation::ValidationError,
};
use benchfleet_tuning::{
    search::{MAX_ATTEMPTS, Pacing, SearchAction, SearchHistory},
    selection::serving::find_incumbent,
};
use benchfleet_workload::{Workload, space::Space};
use itertools::Itertools;
use tokio::sync::Notify;

use self::{
    next_action::{SearchContext, compute_next_action, load_pacing},
    reuse::initialize_search,
    trial_cache::TrialCache,
};
pub use self::{optimizers::OptimizerCache, requests::PlanningRequests};
use super::{cache::Cache, confirmations::Settlement, definitions::DefinitionService, derivation::DerivationService};
use crate::{
    error::Result,
    policy::runs::Stage,
    services::{
        confirmations::ConfirmationService,
        planning::{finalists::apply_stored_results, reuse::load_search_results},
    },
    store,
    store::{
        Db, confirmations,
        database::ConnectionPool,
        derived, jobs, overhead,
        searches::{
            Search, {self},
        },
        trials::{
            NewTrial, {self},
        },
    },
};

/// The limit is high enough that a search can abandon several consecutive descriptors without failing.
const MAX_CONSECUTIVE_LOST_JOBS: i32 = 10 * MAX_ATTEMPTS;

const MAX_SHORTLIST_SIZE: usize = 16;
const MAX_INSPECTIONS: usize = 8;

const NO_MAJORITY_MESSAGE: &str = "no majority of the descriptors agrees on the outputs, so none can be trusted; \
                           add a [[reference]], or set a `tolerance` if they differ only in rounding";

pub struct PlanningService {
    pub(super) pool: ConnectionPool,
    pub(super) definitions: Arc<DefinitionService>,
    pub(super) derivation: Arc<DerivationService>,
    pub(super) confirmations: Arc<ConfirmationService>,
    pub(super) optimizers: OptimizerCache,
    pub(super) spaces: Cache<ContentHash, Space>,
    pub(super) trial_caches: Cache<SearchId, TrialCache>,
    pub(super) requests: PlanningRequests,
    pub(super) searches_due: Arc<Notify>,
}

impl PlanningService {
    /// Starts new searches, and continues those that a stopped coordinator left due. Returns whether any was advanced.
    pub async fn advance_due_searches(&self) -> Result<bool> {
        self.confirmations.release_searches().await?;
        let db = self.pool.get_connection().await?;
        searches::release_waiting_searches(&db).await?;
        let due_searches = searches::list_due_searches(&db).await?;
        drop(db);
        let mut has_progressed = false;
        for search in due_searches {
            let result = self.advance_search(search).await;
            has_progressed |= result.is_ok();
            log_error(result);
        }
        Ok(has_progressed)
    }

    /// Waits until this coordinator has made a search due, for at most `timeout`.
    pub async fn wait_for_due_search(&self, timeout: Duration) {
        tokio::time::timeout(timeout, self.searches_due.notified()).await.ok();
    }

    /// Executes the search's next step. Does nothing unless the search is due or has trials on a device, so any
    /// coordinator may call it at any time.
    #[tracing::instrument(name = "plan", skip_all, fields(search = %search_id, run))]
    pub async fn advance_search(&self, search_id: SearchId) -> Result<()> {
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        let Some(mut search) = searches::take_due_search(&tx, search_id).await? else { return Ok(()) };
        tracing::Span::current().record("run", search.run.0);
        // The cache is put back only after the commit, because it may hold rows that this transaction has written.
        let mut trial_cache = self.trial_caches.remove(search_id).and_then(Arc::into_inner).unwrap_or_default();
        let workload = self.definitions.load_definition(&tx, search.definition).await?;
        let pacing = load_pacing(&tx, &search, &workload).await?;
        let step = self.plan_next_step(&tx, &mut search, &workload, pacing, &mut trial_cache).await?;
        let is_running = matches!(step, SearchAction::Queue(_));
        match step {
            SearchAction::Queue(job_specs) => {
                jobs::enqueue_jobs(&tx, search_id, &job_specs, pacing.device_count).await?
            }
            SearchAction::RepeatVote => {
                trials::delete_verified_trials(&tx, search_id).await?;
                searches::set_consensus(&tx, search_id, None).await?;
                searches::mark_search_due(&tx, search_id).await?;
            }
            SearchAction::NoMajority => {
                searches::invalidate_earlier_finals(&tx, search_id).await?;
                derived::mark_cell_outdated(&tx, search.cell).await?;
                searches::end_searches(&tx, &[search_id], RunState::Failed, Some(NO_MAJORITY_MESSAGE)).await?;
            }
            SearchAction::Done(_) if search.stage == Stage::Tuning && search.incumbent.is_some() => {
                searches::set_stage(&tx, search_id, Stage::Waiting).await?;
                // The new pick's series starts in the same scheduled run in which the previous pick's series ends.
                store::checks::repeat_checks(
                    &tx,
                    &store::checks::list_checks_of_previous_pick(&tx, &search).await?,
                    search.incumbent.as_ref(),
                )
                .await?;
            }
            SearchAction::Done(message) => {
                let failed_variants = overhead::list_failed_variants(&tx, search_id).await?.join(", ");
                let failure_message = (!failed_variants.is_empty()).then(|| {
                    format!("variants failed: {failed_variants}; `benchfleet failures {}` lists the errors", search.run)
                });
                searches::end_searches(&tx, &[search_id], RunState::Done, failure_message.or(message).as_deref())
                    .await?;
            }
            SearchAction::Failed(cause) => {
                searches::end_searches(&tx, &[search_id], RunState::Failed, Some(&cause)).await?
            }
        }
        tx.commit().await?;
        if is_running {
            self.trial_caches.get_or_insert(search_id, trial_cache);
        } else {
            self.optimizers.evict_optimizer(search_id);
            // This search may have been the last one that the workload's other searches were waiting for.
            self.searches_due.notify_one();
        }
        Ok(())
    }

    async fn plan_next_step(
        &self,
        db: &impl Db,
        search: &mut Search,
        workload: &Arc<Workload>,
        pacing: Pacing,
        trial_cache: &mut TrialCache,
    ) -> Result<SearchAction> {
        if search.consecutive_lost_jobs >= MAX_CONSECUTIVE_LOST_JOBS {
            return Ok(SearchAction::Failed(format!("{MAX_CONSECUTIVE_LOST_JOBS} consecutive jobs were lost")));
        }

        let mut quarantines = Vec::new();
        if search.awaits_confirmation {
            match self.confirmations.settle_confirmations(db, search, workload).await? {
                Settlement::Pending => {
                    self.searches_due.notify_one();
                    return Ok(SearchAction::Queue(Vec::new()));
                }
                Settlement::Complete { quarantines: new_quarantines } => quarantines = new_quarantines,
            }
        }
        if search.stage == Stage::Checking {
            return checks::plan_check_step(db, search, workload).await;
        }
        let properties = workload.kind.get_properties();
        // A probe is pinned to the device that has been quarantined.
        if !quarantines.is_empty()
            && (!properties.makes_pick
                || !confirmations::list_peers(db, search).await?.iter().any(|peer| peer.is_selected))
        {
            return Ok(SearchAction::Failed(quarantines.join("; ")));
        }
        if !search.has_started
            && properties.has_executable_in_stack
            && let Some(step) = plan_inspection(db, search).await?
        {
            return Ok(step);
        }
        let space = match self.get_or_build_space(workload, search).await? {
            Ok(space) => space,
            Err(error) => return Ok(SearchAction::Failed(error.to_string())),
        };
        if !search.has_started {
            initialize_search(db, &self.definitions, search, workload, &space).await?;
            self.refresh_incumbent(db, search).await?;
        }
        trials::reopen_overruled_trials(db, search.id).await?;
        if search.stage == Stage::Released && !workload.params.is_empty() {
            self.add_shortlist(db, search, &space).await?;
        }
        let optimizer = self.optimizers.get_or_create_optimizer(db, search, workload, &space).await?;
        let context = SearchContext { workload, space: &space, optimizer: &optimizer, pacing };
        let history = jobs::get_job_history(db, search.id).await?;
        trial_cache.refresh_trials(db, search, history.completed_jobs.len()).await?;
        let step = match compute_next_action(db, search, context, &trial_cache.records, &history).await? {
            SearchAction::Queue(specs) if specs.iter().all(|spec| matches!(spec, JobSpec::Measure { .. })) => {
                SearchAction::Queue(specs)
            }
            _ => self.plan_from_all_results(db, search, context, history).await?,
        };
        if let SearchAction::Queue(job_specs) = &step {
            let queued_trials =
                job_specs.iter().flat_map(JobSpec::get_trials).filter(|trial| trial.purpose == Purpose::Search);
            let queued_trials = queued_trials.filter_map(|trial| NewTrial::from_descriptor(&space, &trial.params));
            trials::insert_trials(db, search.id, &queued_trials.collect_vec(), false).await?;
        }
        Ok(step)
    }

    /// Plans a vote, a final or the search's end, without the cache. Finalists are selected by speed-corrected times
    /// and with the current pick, which another run may have replaced since this search started.
    async fn plan_from_all_results(
        &self,
        db: &impl Db,
        search: &mut Search,
        context: SearchContext<'_>,
        mut history: SearchHistory,
    ) -> Result<SearchAction> {
        let mut trials = trials::list_trials(db, search.id).await?;
        history.eliminated = jobs::list_eliminated_descriptors(db, search.id).await?;
        if context.workload.kind.get_properties().makes_pick {
            self.refresh_incumbent(db, search).await?;
            let results = load_search_results(db, &self.definitions, search, context.workload).await?;
            apply_stored_results(&results, context.space, &mut trials, &mut history);
        }
        compute_next_action(db, search, context, &trials, &history).await
    }

    /// Adds the other cells' picks as trials, so that a portfolio has descriptors measured in several cells. The most
    /// frequent winners come first.
    async fn add_shortlist(&self, db: &impl Db, search: &Search, space: &Space) -> Result<()> {
        self.derivation.derive_picks_in_transaction(db, search.track).await?;
        let picks = derived::list_track_picks(db, search.track).await?.into_iter().map(|stored| stored.pick);
        let other_picks =
            picks.filter(|pick| (&pick.problem, &pick.device_class) != (&search.problem, &search.device_class));
        let wins_by_descriptor = other_picks.map(|pick| pick.winner.params).into_group_map_by(|params| params.to_id());
        let ranked =
            wins_by_descriptor.iter().sorted_by_key(|(descriptor_id, wins)| (Reverse(wins.len()), **descriptor_id));
        let new_trials = ranked.filter_map(|(_, wins)| NewTrial::from_descriptor(space, &wins[0]));
        trials::insert_trials(db, search.id, &new_trials.take(MAX_SHORTLIST_SIZE).collect_vec(), true).await?;
        searches::set_stage(db, search.id, Stage::Shortlist).await
    }

    async fn refresh_incumbent(&self, db: &impl Db, search: &mut Search) -> Result<()> {
        self.derivation.derive_picks_in_transaction(db, search.track).await?;
        let picks = derived::list_cell_picks(db, &[search.cell]).await?.remove(&search.cell).unwrap_or_default();
        search.incumbent = find_incumbent(&picks, &search.target.stack).map(|pick| pick.winner.params.clone());
        searches::set_incumbent(db, search.id, search.incumbent.as_ref()).await
    }

    async fn get_or_build_space(
        &self,
        workload: &Arc<Workload>,
        search: &Search,
    ) -> Result<Result<Arc<Space>, ValidationError>> {
        let workload = workload.clone();
        let problem = search.problem.clone();
        let device_properties = search.target.properties.clone();
        let key = ContentHash::from_identity(&(
            &workload.params,
            &workload.constraints,
            workload.get_space_inputs(&problem, &device_properties),
        ));
        if let Some(space) = self.spaces.get(key) {
            return Ok(Ok(space));
        }
        let space = tokio::task::spawn_blocking(move || {
            Space::new(workload.build_space_definition(&problem, &device_properties)?)
        })
        .await?;
        Ok(space.map(|space| self.spaces.get_or_insert(key, space)))
    }
}

/// Returns the step that obtains the hash of a command's program, or `None` if the search can start. If a node lacks
/// the program, other devices get a chance.
async fn plan_inspection(db: &impl Db, search: &Search) -> Result<Option<SearchAction>> {
    let history = jobs::get_job_history(db, search.id).await?;
    let has_executable = get_device_stack(&search.target.stack) != search.target.stack;
    let max_inspections = if search.device_count > 1 { MAX_INSPECTIONS } else { 1 };
    if has_executable || history.completed_jobs.len() >= max_inspections {
        return Ok(None);
    }
    let is_queued = !history.open_jobs.is_empty();
    Ok(Some(SearchAction::Queue(if is_queued { Vec::new() } else { vec![JobSpec::Inspect] })))
}
