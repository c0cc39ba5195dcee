//! Posts each scheduled run's report, in the format of Slack's incoming webhooks.

use std::{sync::Arc, time::Duration};

use benchfleet_shared::{client::get_crypto_provider, report::ReportStyle};
use reqwest::{Client, Url};

use super::reports::ReportService;
use crate::{
    error::Result,
    policy::webhook::{CLAIM_TIMEOUT, MAX_REPORT_AGE, compute_retry_delay},
    store::{database::ConnectionPool, runs},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

async fn post_message(url: &Url, text: String) -> reqwest::Result<()> {
    get_crypto_provider();
    let client_builder = Client::builder().timeout(REQUEST_TIMEOUT);
    let client_builder = if url.scheme() == "http" { client_builder.tls_certs_only([]) } else { client_builder };
    let response = client_builder.build()?.post(url.clone()).json(&serde_json::json!({ "text": text })).send().await?;
    response.error_for_status().map(drop)
}

pub struct WebhookService {
    pub(super) pool: ConnectionPool,
    pub(super) reports: Arc<ReportService>,
}

impl WebhookService {
    pub async fn post_due_report(&self, url: &Url) -> Result<()> {
        let due_report =
            runs::claim_due_report(&self.pool.get_connection().await?, CLAIM_TIMEOUT, MAX_REPORT_AGE).await?;
        let Some(runs::DueReport { run, earlier_attempts }) = due_report else { return Ok(()) };
        let retry_delay =
            match post_message(url, self.reports.build_report(run).await?.render_text(ReportStyle::Slack)).await {
                Ok(()) => None,
                Err(error) => {
                    tracing::warn!(run = run.0, "cannot post the report to the webhook: {}", error.without_url());
                    compute_retry_delay(earlier_attempts)
                }
            };
        runs::record_report_attempt(&self.pool.get_connection().await?, run, retry_delay).await
    }
}
