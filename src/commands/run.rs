//! `run`: submits workloads and polls the run until it ends. Without a coordinator it also starts the agent.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use benchfleet_agent::{Agent, AgentSettings};
use benchfleet_shared::{
    api::{RunReport, RunState, Submission},
    client::{Client, retry_transient},
    ids::{RunId, SubmissionId},
    overhead::OverheadQuery,
};
use benchfleet_workload::Workload;
use tokio::{sync::Notify, time::timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::upload::{read_workloads, upload_missing_files};
use crate::{
    UsageError,
    args::{GlobalArgs, RunArgs},
    connection::Connection,
    progress::ProgressDisplay,
    show, signals,
};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After a final of the local agent, polls start at this interval and double.
const FINAL_POLL_INTERVAL: Duration = Duration::from_millis(10);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run_workloads(global: &GlobalArgs, args: RunArgs) -> Result<ExitCode> {
    let usage_error = match global.coordinator {
        None => args.detach.then_some("--detach requires --coordinator"),
        Some(_) => args
            .node
            .has_any_option()
            .then_some("--node-name and --cpu apply only to a local run; use --selector node=NAME"),
    };
    if let Some(message) = usage_error {
        return Err(UsageError(message.into()).into());
    }
    let (selector, labels) = args.options.parse_selector_and_labels()?;
    let files = read_workloads(&args.paths)?;
    let connection = Connection::open(global).await?;
    let client = &connection.client;
    let agent = match global.coordinator {
        None => {
            let commands = files.iter().any(|file| file.workload.kind.get_properties().runs_commands);
            Some(
                Agent::start(
                    AgentSettings { allow_commands: commands, ..args.node.build_settings(global)? },
                    client.clone(),
                )
                .await?,
            )
        }
        Some(_) => None,
    };
    upload_missing_files(client, &files).await?;
    let submission = Submission {
        id: SubmissionId(Uuid::new_v4()),
        workloads: files.into_iter().map(|file| file.workload).collect(),
        track: global.resolve_track(),
        budget: args.options.budget,
        time_budget: args.options.time_budget,
        priority: args.options.priority.unwrap_or(0),
        fresh: args.fresh,
        deadline: args.options.deadline,
        selector,
        labels,
        agent: agent.as_ref().map(Agent::id),
    };
    let submitted = retry_transient(|| client.submit_run(&submission)).await?;
    if args.detach {
        show::print_output(global, &submitted, |submitted| {
            format!("Submitted run {0}. `benchfleet runs {0}` shows it.", submitted.run)
        })?;
        return Ok(ExitCode::SUCCESS);
    }

    let run = submitted.run;
    let interrupted = signals::install_shutdown_handler()?;
    let finished = CancellationToken::new();
    let final_signal = agent.as_ref().map_or_default(Agent::get_final_signal);
    let follow_task = async {
        let _guard = finished.drop_guard_ref();
        finished
            .run_until_cancelled(interrupted.run_until_cancelled(wait_for_run(client, run, &final_signal)))
            .await
            .flatten()
    };
    let agent_task = async {
        let Some(agent) = agent else { return Ok(()) };
        let _guard = finished.drop_guard_ref();
        agent.run_jobs(finished.clone()).await
    };
    let (report, agent_result) = tokio::join!(follow_task, agent_task);
    let report = match report {
        Some(report) => report?,
        None => cancel_run(client, run).await?,
    };
    agent_result?;
    let has_variants = |workload: &&Workload| workload.kind.get_properties().variant_count > 0;
    for workload in submission.workloads.iter().filter(has_variants).filter(|_| !global.json) {
        let overhead = client
            .get_overhead(
                &workload.name,
                &OverheadQuery { track: global.resolve_track(), run: Some(run), limit: None, offset: 0 },
            )
            .await?;
        show::print_output(global, &overhead, show::nightly::format_overhead_summary)?;
    }
    print_run_result(global, client, &report).await
}

async fn wait_for_run(client: &Client, run: RunId, final_signal: &Notify) -> Result<RunReport> {
    let mut interval = MIN_POLL_INTERVAL;
    let mut progress = ProgressDisplay::new();
    let started_at = Instant::now();
    loop {
        let report = retry_transient(|| client.get_run(run)).await?;
        if report.summary.state != RunState::Running {
            return Ok(report);
        }
        progress.show_report(&report);
        // The interval grows with the run's duration, because a report uses CPU cores that may be measuring.
        let max_interval = (started_at.elapsed() / 20).clamp(MIN_POLL_INTERVAL, 10 * MIN_POLL_INTERVAL);
        interval = match timeout(interval, final_signal.notified()).await {
            Ok(()) => FINAL_POLL_INTERVAL,
            Err(_) => max_interval.min(2 * interval),
        };
    }
}

async fn cancel_run(client: &Client, run: RunId) -> Result<RunReport> {
    let cancelled = timeout(CANCEL_TIMEOUT, retry_transient(|| client.cancel_run(run))).await;
    cancelled.with_context(|| format!("cancelling run {run} timed out; retry with `benchfleet cancel {run}`"))??;
    eprintln!("Cancelled. The measurements are retained, and the next run reuses them.");
    Ok(client.get_run(run).await?)
}

async fn print_run_result(global: &GlobalArgs, client: &Client, report: &RunReport) -> Result<ExitCode> {
    show::print_output(global, report, show::runs::format_run_summary)?;
    for diagnostic in report.collect_warnings() {
        eprintln!("{}", show::strip_control_characters(&diagnostic));
    }
    if report.summary.state == RunState::Failed {
        let failures = client.list_failures(report.summary.run).await?;
        if !failures.failures.is_empty() {
            eprint!(
                "The most frequent failure:\n{}",
                show::strip_control_characters(&show::runs::format_failures(&failures, 1))
            );
        }
    }
    Ok(if report.summary.state == RunState::Done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
