//! The coordinator's application logic, with one service for each subject. Services own the transactions, and each
//! holds references to the services that it depends on.

pub mod agents;
pub mod analysis;
mod cache;
pub mod catalogue;
mod check_assignment;
pub mod comparisons;
mod confirmations;
pub mod definitions;
pub mod derivation;
pub mod devices;
pub mod findings;
pub mod ingest;
pub mod job_completion;
pub mod metrics;
pub mod overviews;
mod pagination;
pub mod picks;
pub mod planning;
pub mod portfolios;
mod queue_notifier;
pub mod reports;
mod results;
pub mod review;
pub mod runs;
pub mod schedules;
pub mod submission;
pub mod tokens;
pub mod webhook;

use std::{sync::Arc, time::Duration};

use axum::extract::FromRef;
use benchfleet_shared::fleet::Role;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use self::{
    agents::AgentService,
    analysis::AnalysisService,
    cache::Cache,
    catalogue::CatalogueService,
    comparisons::ComparisonService,
    definitions::DefinitionService,
    derivation::DerivationService,
    devices::DeviceService,
    findings::FindingService,
    ingest::IngestService,
    job_completion::JobCompletionService,
    metrics::{Metrics, MonitoringService},
    overviews::OverviewService,
    picks::PickService,
    planning::{OptimizerCache, PlanningService},
    portfolios::PortfolioService,
    queue_notifier::QueueNotifier,
    reports::ReportService,
    review::ReviewService,
    runs::RunService,
    schedules::ScheduleService,
    submission::SubmissionService,
    tokens::TokenService,
    webhook::WebhookService,
};
use crate::{services::confirmations::ConfirmationService, store::database::ConnectionPool};

const DEFINITION_CACHE_SIZE: usize = 64;
const SPACE_CACHE_SIZE: usize = 64;
const TRIAL_CACHE_SIZE: usize = 512;

/// Connects the services to each other. A handler extracts the ones that it needs as its `State`.
#[derive(Clone, FromRef)]
pub struct Services {
    pub agents: Arc<AgentService>,
    pub analysis: Arc<AnalysisService>,
    pub catalogue: Arc<CatalogueService>,
    pub comparisons: Arc<ComparisonService>,
    pub definitions: Arc<DefinitionService>,
    pub derivation: Arc<DerivationService>,
    pub devices: Arc<DeviceService>,
    pub findings: Arc<FindingService>,
    pub ingest: Arc<IngestService>,
    pub job_completion: Arc<JobCompletionService>,
    pub monitoring: Arc<MonitoringService>,
    pub overviews: Arc<OverviewService>,
    pub picks: Arc<PickService>,
    pub planning: Arc<PlanningService>,
    pub portfolios: Arc<PortfolioService>,
    pub reports: Arc<ReportService>,
    pub review: Arc<ReviewService>,
    pub runs: Arc<RunService>,
    pub schedules: Arc<ScheduleService>,
    pub submission: Arc<SubmissionService>,
    pub tokens: Arc<TokenService>,
    pub webhook: Arc<WebhookService>,
    pub metrics: Arc<Metrics>,
    pub queue_notifier: Arc<QueueNotifier>,
}

impl Services {
    /// Creates the services. `static_tokens` are valid in addition to those in the database. Cancelling `shutdown` ends
    /// the long polls.
    pub fn new(
        pool: &ConnectionPool,
        lease_timeout: Duration,
        static_tokens: Vec<(String, Role)>,
        shutdown: &CancellationToken,
    ) -> Self {
        let token_hashes =
            static_tokens.into_iter().map(|(token, role)| (tokens::hash_token(token.trim()), role)).collect();
        let metrics = Arc::new(Metrics::new());
        let queue_notifier = Arc::new(QueueNotifier::default());
        let searches_due = Arc::new(Notify::new());
        let definitions = Arc::new(DefinitionService { pool: pool.clone(), cache: Cache::new(DEFINITION_CACHE_SIZE) });
        let derivation = Arc::new(DerivationService { pool: pool.clone(), definitions: definitions.clone() });
        let analysis = Arc::new(AnalysisService {
            pool: pool.clone(),
            definitions: definitions.clone(),
            derivation: derivation.clone(),
        });
        let confirmations = Arc::new(ConfirmationService { pool: pool.clone(), definitions: definitions.clone() });
        let planning = Arc::new(PlanningService {
            confirmations: confirmations.clone(),
            pool: pool.clone(),
            definitions: definitions.clone(),
            derivation: derivation.clone(),
            optimizers: OptimizerCache::new(),
            spaces: Cache::new(SPACE_CACHE_SIZE),
            trial_caches: Cache::new(TRIAL_CACHE_SIZE),
            requests: planning::PlanningRequests::default(),
            searches_due: searches_due.clone(),
        });
        let review = Arc::new(ReviewService {
            pool: pool.clone(),
            analysis: analysis.clone(),
            searches_due: searches_due.clone(),
        });
        let job_completion = Arc::new(JobCompletionService {
            pool: pool.clone(),
            confirmations,
            searches_due: searches_due.clone(),
            planning: planning.clone(),
            metrics: metrics.clone(),
        });
        let agents = Arc::new(AgentService {
            pool: pool.clone(),
            job_completion: job_completion.clone(),
            planning: planning.clone(),
            queue_notifier: queue_notifier.clone(),
            lease_timeout,
            shutdown: shutdown.clone(),
        });
        let devices = Arc::new(DeviceService { pool: pool.clone() });
        let catalogue = Arc::new(CatalogueService { pool: pool.clone(), derivation: derivation.clone() });
        let picks = Arc::new(PickService {
            pool: pool.clone(),
            definitions: definitions.clone(),
            catalogue: catalogue.clone(),
        });
        let portfolios = Arc::new(PortfolioService { pool: pool.clone(), picks: picks.clone() });
        let runs = Arc::new(RunService { pool: pool.clone(), picks: picks.clone() });
        let reports = Arc::new(ReportService {
            pool: pool.clone(),
            catalogue: catalogue.clone(),
            runs: runs.clone(),
            analysis: analysis.clone(),
        });
        let comparisons = Arc::new(ComparisonService { pool: pool.clone(), derivation: derivation.clone() });
        let findings =
            Arc::new(FindingService { pool: pool.clone(), catalogue: catalogue.clone(), analysis: analysis.clone() });
        let ingest = Arc::new(IngestService { pool: pool.clone(), metrics: metrics.clone() });
        let monitoring = Arc::new(MonitoringService { pool: pool.clone(), metrics: metrics.clone() });
        let overviews = Arc::new(OverviewService { pool: pool.clone(), analysis: analysis.clone() });
        let submission = Arc::new(SubmissionService {
            pool: pool.clone(),
            derivation: derivation.clone(),
            searches_due: searches_due.clone(),
        });
        let schedules = Arc::new(ScheduleService {
            pool: pool.clone(),
            definitions: definitions.clone(),
            submission: submission.clone(),
            searches_due: searches_due.clone(),
        });
        let tokens = Arc::new(TokenService { pool: pool.clone(), static_token_hashes: token_hashes });
        let webhook = Arc::new(WebhookService { pool: pool.clone(), reports: reports.clone() });
        Self {
            agents,
            analysis,
            catalogue,
            comparisons,
            definitions,
            derivation,
            devices,
            findings,
            ingest,
            job_completion,
            monitoring,
            overviews,
            picks,
            planning,
            portfolios,
            reports,
            review,
            runs,
            schedules,
            submission,
            tokens,
            webhook,
            metrics,
            queue_notifier,
        }
    }
}
