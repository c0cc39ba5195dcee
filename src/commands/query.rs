//! Executes the commands that send a single query or update to the coordinator.

use anyhow::{Context, Result};
use benchfleet_shared::{
    api::{ExportFormat, ExportQuery, HistoryQuery, PickQuery},
    client::Client,
    fleet::{DeviceSelection, NewToken},
    ids::RunId,
    pagination::RunQuery,
    portfolio::PortfolioQuery,
};

use crate::{
    args::{CellArgs, DeviceArgs, GlobalArgs, QueryCommand, TokenCommand},
    connection::Connection,
    show::{
        print_output, {self},
    },
};

pub async fn execute_query_command(global: &GlobalArgs, query: QueryCommand) -> Result<()> {
    let connection = Connection::open(global).await?;
    let client = &connection.client;
    let track = global.resolve_track();
    let join_values = |values: Vec<String>, separator| (!values.is_empty()).then(|| values.join(separator));
    match query {
        QueryCommand::Best { name, stack, class, problem } => {
            let best = client
                .get_picks(
                    &name,
                    &PickQuery { stack, class, problem: join_values(problem, ","), ..PickQuery::from_track(&track) },
                )
                .await?;
            print_output(global, &best, |best| show::picks::format_picks(&best.picks))
        }
        QueryCommand::History { name } => print_output(
            global,
            &client.get_pick_history(&name, &HistoryQuery { track, class: None, limit: None, offset: 0 }).await?,
            show::portfolio::format_history,
        ),
        QueryCommand::Portfolio { n, cells: CellArgs { name, stack, class, problem, weight } } => {
            let [class, problem, weight] = [class, problem, weight].map(|values| join_values(values, ";"));
            let query = PortfolioQuery { n, track, stack, class, problem, weight };
            print_output(global, &client.get_portfolio(&name, &query).await?, show::portfolio::format_portfolio)
        }
        QueryCommand::Export { format, n, cells: CellArgs { name, stack, class, problem, weight } } => {
            let [class, problem, weight] = [class, problem, weight].map(|values| join_values(values, ";"));
            let pick_query = PickQuery { stack: stack.clone(), ..PickQuery::from_track(&track) };
            let content =
                client.export_picks(&name, &ExportQuery { format, n, track, stack, class, problem, weight }).await?;
            if client.get_picks(&name, &pick_query).await?.picks.iter().any(|pick| pick.stale) {
                eprintln!("warning: some picks are stale, from an earlier version or stack; see `benchfleet best`");
            }
            match format {
                ExportFormat::Csv | ExportFormat::Wisdom | ExportFormat::Header if global.json => {
                    print_output(global, &serde_json::json!({ "content": content }), |_| String::new())
                }
                _ => show::write_stdout(&content),
            }
        }
        QueryCommand::Table(args) => super::table::print_table(global, client, args).await,
        QueryCommand::Import(args) => super::import::import_results(global, client, args).await,
        QueryCommand::Runs { run: None } => {
            let query = RunQuery { track: global.chosen_track.clone(), ..RunQuery::default() };
            print_output(global, &client.list_runs(&query).await?, show::runs::format_runs)
        }
        QueryCommand::Runs { run: Some(run) } => {
            print_output(global, &client.get_run(run).await?, show::runs::format_run_details)
        }
        QueryCommand::Failures { run } => {
            let run = resolve_run_id(client, run, global.chosen_track.clone()).await?;
            let failures = client.list_failures(run).await?;
            let diagnostics = client.get_run(run).await?.collect_warnings();
            print_output(global, &failures, |failures| {
                format!("{}\n{}", show::runs::format_failures(failures, usize::MAX), diagnostics.join("\n"))
            })
        }
        QueryCommand::Cancel { run } => {
            print_output(global, &client.cancel_run(run).await?, |summary| format!("Run {run}: {}.", summary.state))
        }
        QueryCommand::Devices => print_output(global, &client.list_devices().await?, show::lists::format_devices),
        QueryCommand::Drain { devices: DeviceArgs { node, device: id }, reason } => print_output(
            global,
            &client.drain_devices(&DeviceSelection { node, id, reason }).await?,
            show::lists::format_devices,
        ),
        QueryCommand::Resume(DeviceArgs { node, device: id }) => print_output(
            global,
            &client.resume_devices(&DeviceSelection { node, id, reason: None }).await?,
            show::lists::format_devices,
        ),
        QueryCommand::Token(TokenCommand::Create { name, role: roles }) => {
            print_output(global, &client.create_token(&NewToken { name, roles }).await?, |secret| secret.token.clone())
        }
        QueryCommand::Token(TokenCommand::List) => {
            print_output(global, &client.list_tokens().await?, show::lists::format_tokens)
        }
        QueryCommand::Token(TokenCommand::Revoke { name }) => {
            client.revoke_token(&name).await?;
            print_output(global, &serde_json::json!({ "revoked": name }), |_| format!("Revoked `{name}`."))
        }
        QueryCommand::Workloads => print_output(global, &client.list_workloads().await?, show::lists::format_workloads),
    }
}

pub async fn resolve_run_id(client: &Client, run: Option<RunId>, track: Option<String>) -> Result<RunId> {
    if let Some(run) = run {
        return Ok(run);
    }
    let error_message =
        format!("there are no runs yet{}", track.as_ref().map_or_default(|name| format!(" on the track `{name}`")));
    let response = client.list_runs(&RunQuery { track, limit: Some(1), ..RunQuery::default() }).await?;
    Ok(response.runs.first().context(error_message)?.run)
}
