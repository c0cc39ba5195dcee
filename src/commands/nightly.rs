//! Executes the commands for scheduled runs and their results.

use std::process::ExitCode;

use anyhow::Result;
use benchfleet_shared::{
    client::retry_transient,
    comparison::ComparisonQuery,
    finding::{Acknowledgement, FindingQuery},
    overhead::OverheadQuery,
    pagination::MAX_LIMIT,
    report::ReportStyle,
    schedule::Publication,
};

use super::{
    query::resolve_run_id,
    upload::{read_workloads, upload_missing_files},
};
use crate::{
    args::{GlobalArgs, NightlyCommand},
    connection::Connection,
    show::{
        print_output, {self},
    },
};

pub async fn execute_nightly_command(global: &GlobalArgs, command: NightlyCommand) -> Result<ExitCode> {
    let connection = Connection::open(global).await?;
    let client = &connection.client;
    let track = global.resolve_track();
    match command {
        NightlyCommand::Publish { paths } => {
            let files = read_workloads(&paths)?;
            upload_missing_files(client, &files).await?;
            let publication = Publication { workloads: files.into_iter().map(|file| file.workload).collect(), track };
            print_output(
                global,
                &retry_transient(|| client.publish_workloads(&publication)).await?,
                show::nightly::format_published_workloads,
            )?;
        }
        NightlyCommand::Schedule(command) => super::schedule::execute_schedule_command(global, client, command).await?,
        NightlyCommand::Report { run, markdown } => {
            let report = client.get_report(resolve_run_id(client, run, Some(track)).await?).await?;
            print_output(global, &report, |report| {
                report.render_text(if markdown { ReportStyle::Markdown } else { ReportStyle::Text })
            })?;
        }
        NightlyCommand::Findings { name, open, kind, node } => {
            let mut query = FindingQuery {
                open,
                kind,
                node,
                limit: Some(MAX_LIMIT),
                ..FindingQuery::from_track(&track, name.as_deref())
            };
            let mut response = client.list_findings(&query).await?;
            while response.findings.len() as u32 == query.offset + MAX_LIMIT {
                query.offset += MAX_LIMIT;
                response.findings.extend(client.list_findings(&query).await?.findings);
            }
            print_output(global, &response, show::nightly::format_findings)?;
        }
        NightlyCommand::Acknowledge { finding, note } => {
            let finding = client.acknowledge_finding(finding, &Acknowledgement { note }).await?;
            print_output(global, &finding, |finding| format!("Finding {} is {}.", finding.id, finding.get_state()))?;
        }
        NightlyCommand::Overhead { name, run } => {
            print_output(
                global,
                &client.get_overhead(&name, &OverheadQuery { track, run, limit: None, offset: 0 }).await?,
                show::nightly::format_overhead,
            )?;
        }
        NightlyCommand::Compare { a, b, workload, threshold } => {
            let comparison = client
                .get_comparison(&ComparisonQuery {
                    a,
                    b,
                    workload,
                    track,
                    threshold_pct: threshold,
                    limit: None,
                    offset: 0,
                })
                .await?;
            print_output(global, &comparison, show::nightly::format_comparison)?;
            return Ok(ExitCode::from(u8::from(!comparison.passed)));
        }
    }
    Ok(ExitCode::SUCCESS)
}
