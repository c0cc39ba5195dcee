//! The HTTP client of the command line and the agent. Calls are idempotent unless documented otherwise.

use std::{iter, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Url};
use rustls::crypto::CryptoProvider;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    api::*,
    comparison::{Comparison, ComparisonQuery},
    finding::{Acknowledgement, Finding, FindingList, FindingQuery},
    fleet::*,
    ids::{AgentId, DefinitionId, FileHash, FindingId, JobId, RunId},
    job::JobOutcome,
    overhead::{OverheadQuery, OverheadReport},
    pagination::RunQuery,
    pick::PickHistory,
    portfolio::{Portfolio, PortfolioQuery},
    report::Report,
    schedule::*,
    table::{PerformanceTable, TableQuery},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The message omits the address, because the address may contain a password.
    #[error("the coordinator's address is invalid; expected an HTTP or HTTPS URL such as http://host:7400")]
    InvalidAddress,
    #[error("the CA bundle contains no PEM certificate")]
    InvalidCaBundle,
    #[error("the request to the coordinator failed: {}", format_error_chain(.0))]
    Transport(#[from] reqwest::Error),
    #[error("{detail}")]
    Rejected { status: StatusCode, detail: String },
}

fn format_error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl Error {
    /// Returns whether a retry of the same call may succeed.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::InvalidAddress | Self::InvalidCaBundle => false,
            Self::Transport(error) => !error.is_builder(),
            Self::Rejected { status, .. } => status.is_server_error() || [408, 429].contains(&status.as_u16()),
        }
    }

    /// Returns whether the coordinator rejected the request's content, as opposed to its credentials or timing.
    pub fn is_invalid_input(&self) -> bool {
        matches!(self, Self::Rejected { status, .. } if [400, 413, 422].contains(&status.as_u16()))
    }

    /// Returns whether the coordinator failed while processing the request, as opposed to being unavailable or busy.
    pub fn is_internal(&self) -> bool {
        matches!(self, Self::Rejected { status: StatusCode::INTERNAL_SERVER_ERROR, .. })
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Rejected { status: StatusCode::NOT_FOUND, .. })
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Retries `call` with jittered exponential backoff until it succeeds or returns an error that is not transient.
pub async fn retry_transient<T, F: Future<Output = Result<T>>>(call: impl FnMut() -> F) -> Result<T> {
    let backoff = ExponentialBuilder::new()
        .with_jitter()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(3))
        .without_max_times();
    let mut attempt_count = 0u32;
    let log_retry = |error: &Error, _| {
        attempt_count += 1;
        if attempt_count.is_power_of_two() {
            tracing::warn!("{error}; retrying after attempt {attempt_count}");
        }
    };
    call.retry(backoff).when(Error::is_transient).notify(log_retry).await
}

/// Returns the TLS crypto provider. The first call also installs it as the process's default.
#[allow(deprecated, reason = "ring builds in seconds, and the provider that replaces it in minutes")]
pub fn get_crypto_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().install_default().ok();
    CryptoProvider::get_default().expect("a default crypto provider is installed").clone()
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base_url: Url,
    token: String,
}

impl Client {
    /// Creates a client. `ca_certificates` is a PEM bundle to trust instead of the system's certificates.
    pub fn new(address: &str, token: &str, ca_certificates: Option<&[u8]>) -> Result<Self> {
        let base = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or(Error::InvalidAddress)?;
        get_crypto_provider();
        let mut http = reqwest::Client::builder()
            .http1_only()
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(120));
        if base.scheme() == "http" {
            // Loading the system's certificates is slow, and fails on a system without any.
            http = http.tls_certs_only([]);
        } else if let Some(pem) = ca_certificates {
            let certificates = Certificate::from_pem_bundle(pem).ok().filter(|bundle| !bundle.is_empty());
            http = http.tls_certs_only(certificates.ok_or(Error::InvalidCaBundle)?);
        }
        if matches!(base.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            http = http.no_proxy();
        }
        Ok(Self { http: http.build()?, base_url: base, token: token.trim().into() })
    }

    fn build_request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base_url.clone();
        url.path_segments_mut().expect("HTTP URLs have paths").pop_if_empty().extend(["api", "v1"]).extend(path);
        self.http.request(method, url).bearer_auth(&self.token)
    }

    fn build_get_request(&self, path: &[&str]) -> RequestBuilder {
        self.build_request(Method::GET, path)
    }

    fn build_post_request(&self, path: &[&str]) -> RequestBuilder {
        self.build_request(Method::POST, path)
    }

    pub async fn push_measurements(&self, push: &PushRequest) -> Result<PushResponse> {
        fetch_json(self.build_post_request(&["measurements"]).json(push)).await
    }

    pub async fn find_missing_files(&self, hashes: &FileHashList) -> Result<FileHashList> {
        fetch_json(self.build_post_request(&["files", "missing"]).json(hashes)).await
    }

    pub async fn upload_file(&self, hash: &FileHash, content: Vec<u8>) -> Result<()> {
        send_request(self.build_request(Method::PUT, &["files", &hash.to_string()]).body(content)).await.map(drop)
    }

    pub async fn download_file(&self, hash: &FileHash) -> Result<Vec<u8>> {
        Ok(send_request(self.build_get_request(&["files", &hash.to_string()])).await?.bytes().await?.into())
    }

    pub async fn get_definition<W: DeserializeOwned>(&self, id: DefinitionId) -> Result<W> {
        fetch_json(self.build_get_request(&["definitions", &id.to_string()])).await
    }

    pub async fn submit_run(&self, submission: &Submission<impl Serialize>) -> Result<SubmissionResponse> {
        fetch_json(self.build_post_request(&["runs"]).json(submission)).await
    }

    pub async fn list_runs(&self, query: &RunQuery) -> Result<RunList> {
        fetch_json(self.build_get_request(&["runs"]).query(query)).await
    }

    pub async fn get_run(&self, run: RunId) -> Result<RunReport> {
        fetch_json(self.build_get_request(&["runs", &run.to_string()])).await
    }

    pub async fn list_failures(&self, run: RunId) -> Result<FailureList> {
        fetch_json(self.build_get_request(&["runs", &run.to_string(), "failures"])).await
    }

    pub async fn cancel_run(&self, run: RunId) -> Result<RunSummary> {
        fetch_json(self.build_post_request(&["runs", &run.to_string(), "cancel"])).await
    }

    pub async fn list_workloads(&self) -> Result<WorkloadList> {
        fetch_json(self.build_get_request(&["workloads"])).await
    }

    pub async fn get_picks(&self, workload: &str, query: &PickQuery) -> Result<PickList> {
        fetch_json(self.build_get_request(&["workloads", workload, "best"]).query(query)).await
    }

    pub async fn get_pick_history(&self, workload: &str, query: &HistoryQuery) -> Result<PickHistory> {
        fetch_json(self.build_get_request(&["workloads", workload, "history"]).query(query)).await
    }

    pub async fn get_portfolio(&self, workload: &str, query: &PortfolioQuery) -> Result<Portfolio> {
        fetch_json(self.build_get_request(&["workloads", workload, "portfolio"]).query(query)).await
    }

    pub async fn get_table(&self, workload: &str, query: &TableQuery) -> Result<PerformanceTable> {
        fetch_json(self.build_get_request(&["workloads", workload, "table"]).query(query)).await
    }

    pub async fn export_picks(&self, workload: &str, query: &ExportQuery) -> Result<String> {
        Ok(send_request(self.build_get_request(&["workloads", workload, "export"]).query(query)).await?.text().await?)
    }

    pub async fn get_overhead(&self, workload: &str, query: &OverheadQuery) -> Result<OverheadReport> {
        fetch_json(self.build_get_request(&["workloads", workload, "overhead"]).query(query)).await
    }

    pub async fn list_findings(&self, query: &FindingQuery) -> Result<FindingList> {
        fetch_json(self.build_get_request(&["findings"]).query(query)).await
    }

    pub async fn acknowledge_finding(&self, finding: FindingId, acknowledgement: &Acknowledgement) -> Result<Finding> {
        fetch_json(self.build_post_request(&["findings", &finding.to_string(), "acknowledge"]).json(acknowledgement))
            .await
    }

    pub async fn get_report(&self, run: RunId) -> Result<Report> {
        fetch_json(self.build_get_request(&["runs", &run.to_string(), "report"])).await
    }

    pub async fn get_comparison(&self, query: &ComparisonQuery) -> Result<Comparison> {
        fetch_json(self.build_get_request(&["comparison"]).query(query)).await
    }

    pub async fn publish_workloads(&self, publication: &Publication<impl Serialize>) -> Result<PublicationResponse> {
        fetch_json(self.build_post_request(&["definitions"]).json(publication)).await
    }

    pub async fn list_schedules(&self) -> Result<ScheduleList> {
        fetch_json(self.build_get_request(&["schedules"])).await
    }

    pub async fn get_schedule(&self, name: &str) -> Result<Schedule> {
        fetch_json(self.build_get_request(&["schedules", name])).await
    }

    pub async fn set_schedule(&self, name: &str, settings: &ScheduleSettings) -> Result<Schedule> {
        fetch_json(self.build_request(Method::PUT, &["schedules", name]).json(settings)).await
    }

    pub async fn remove_schedule(&self, name: &str) -> Result<()> {
        send_request(self.build_request(Method::DELETE, &["schedules", name])).await.map(drop)
    }

    /// This call is not idempotent: a retry could start a second run.
    pub async fn start_schedule(&self, name: &str) -> Result<SubmissionResponse> {
        fetch_json(self.build_post_request(&["schedules", name, "start"])).await
    }

    /// Creates a sign-in link for the dashboard. The link is single-use and expires after ten minutes.
    pub async fn create_dashboard_link(&self) -> Result<Url> {
        let TokenSecret { token } = fetch_json(self.build_post_request(&["tickets"])).await?;
        let mut url = self.base_url.clone();
        url.path_segments_mut().expect("HTTP URLs have paths").pop_if_empty().push("sign-in");
        url.query_pairs_mut().append_pair("ticket", &token);
        Ok(url)
    }

    pub async fn list_devices(&self) -> Result<DeviceList> {
        fetch_json(self.build_get_request(&["devices"])).await
    }

    pub async fn drain_devices(&self, selector: &DeviceSelection) -> Result<DeviceList> {
        fetch_json(self.build_post_request(&["devices", "drain"]).json(selector)).await
    }

    pub async fn resume_devices(&self, selector: &DeviceSelection) -> Result<DeviceList> {
        fetch_json(self.build_post_request(&["devices", "resume"]).json(selector)).await
    }

    pub async fn list_tokens(&self) -> Result<TokenList> {
        fetch_json(self.build_get_request(&["tokens"])).await
    }

    /// This call is not idempotent: a retry fails because the name already exists.
    pub async fn create_token(&self, token: &NewToken) -> Result<TokenSecret> {
        fetch_json(self.build_post_request(&["tokens"]).json(token)).await
    }

    pub async fn revoke_token(&self, name: &str) -> Result<()> {
        send_request(self.build_request(Method::DELETE, &["tokens", name])).await.map(drop)
    }

    pub async fn register_agent(&self, agent: AgentId, registration: &Registration) -> Result<RegistrationResponse> {
        fetch_json(self.build_request(Method::PUT, &["agents", &agent.to_string()]).json(registration)).await
    }

    pub async fn deregister_agent(&self, agent: AgentId) -> Result<()> {
        send_request(self.build_request(Method::DELETE, &["agents", &agent.to_string()])).await.map(drop)
    }

    pub async fn send_heartbeat(&self, agent: AgentId, heartbeat: &Heartbeat) -> Result<HeartbeatResponse> {
        fetch_json(self.build_post_request(&["agents", &agent.to_string(), "heartbeat"]).json(heartbeat)).await
    }

    /// Long-polls for a job. Returns as soon as a job is available, or without a job after 25 seconds.
    pub async fn lease_job(&self, agent: AgentId, request: &LeaseRequest) -> Result<LeaseResponse> {
        fetch_json(self.build_post_request(&["agents", &agent.to_string(), "lease"]).json(request)).await
    }

    pub async fn complete_job(&self, job: JobId, outcome: &JobOutcome) -> Result<()> {
        send_request(self.build_post_request(&["jobs", &job.to_string(), "end"]).json(outcome)).await.map(drop)
    }
}

async fn send_request(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let document = response.json::<ErrorDocument>().await;
    let detail =
        document.map_or_else(|_| format!("the coordinator returned HTTP status {status}"), |document| document.detail);
    Err(Error::Rejected { status, detail })
}

async fn fetch_json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    Ok(send_request(request).await?.json().await?)
}
