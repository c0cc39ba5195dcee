//! `schedule`: adds, lists, changes and removes schedules.

use anyhow::{Result, bail};
use benchfleet_shared::{
    client::Client,
    measurement::Labels,
    schedule::{ScheduleList, ScheduleSettings},
};

use crate::{
    UsageError,
    args::{GlobalArgs, RunOptions, ScheduleArgs, ScheduleCommand},
    show::{
        print_output, {self},
    },
};

/// Returns the schedule's name and its settings, in which the options in `args` override those of `current`.
fn apply_schedule_args(
    current: ScheduleSettings,
    args: ScheduleArgs,
    global: &GlobalArgs,
) -> Result<(String, ScheduleSettings)> {
    let ScheduleArgs { name, workloads, cron, time_zone, options } = args;
    let (selector, labels) = options.parse_selector_and_labels()?;
    let RunOptions { budget, time_budget, priority, deadline, .. } = options;
    let select_labels = |replacement: Labels, current| if replacement.is_empty() { current } else { replacement };
    let settings = ScheduleSettings {
        workloads: if workloads.is_empty() { current.workloads } else { workloads },
        cron: cron.unwrap_or(current.cron),
        time_zone: time_zone.unwrap_or(current.time_zone),
        track: global.chosen_track.clone().unwrap_or(current.track),
        selector: select_labels(selector, current.selector),
        labels: select_labels(labels, current.labels),
        deadline: deadline.or(current.deadline),
        budget: budget.or(current.budget),
        time_budget: time_budget.or(current.time_budget),
        priority: priority.unwrap_or(current.priority),
        paused: current.paused,
    };
    Ok((name, settings))
}

pub async fn execute_schedule_command(global: &GlobalArgs, client: &Client, command: ScheduleCommand) -> Result<()> {
    let set_paused = async |name: String, paused| {
        anyhow::Ok((name.clone(), ScheduleSettings { paused, ..client.get_schedule(&name).await?.settings }))
    };
    let (name, settings) = match command {
        ScheduleCommand::Add { args, replace } => {
            let cron = args.cron.as_ref().ok_or(UsageError("--cron is required, such as --cron '0 2 * * *'".into()))?;
            let existing =
                client.list_schedules().await?.schedules.into_iter().find(|existing| existing.name == args.name);
            if existing.is_some() && !replace {
                bail!("schedule `{}` already exists; use `schedule update` or --replace", args.name);
            }
            let paused = existing.is_some_and(|existing| existing.settings.paused);
            let defaults =
                serde_json::from_value(serde_json::json!({"workloads": [], "cron": cron, "paused": paused}))?;
            apply_schedule_args(defaults, args, global)?
        }
        ScheduleCommand::Update(args) => {
            apply_schedule_args(client.get_schedule(&args.name).await?.settings, args, global)?
        }
        ScheduleCommand::Pause { name } => set_paused(name, true).await?,
        ScheduleCommand::Resume { name } => set_paused(name, false).await?,
        ScheduleCommand::List => {
            return print_output(global, &client.list_schedules().await?, show::nightly::format_schedules);
        }
        ScheduleCommand::Start { name } => {
            let started = client.start_schedule(&name).await?;
            return print_output(global, &started, |started| {
                format!("Started run {0}. `benchfleet report {0}` shows it.", started.run)
            });
        }
        ScheduleCommand::Remove { name } => {
            client.remove_schedule(&name).await?;
            return print_output(global, &serde_json::json!({ "removed": name }), |_| format!("Removed `{name}`."));
        }
    };
    let schedule = client.set_schedule(&name, &settings).await?;
    if global.coordinator.is_none() {
        eprintln!("A schedule fires only while `benchfleet coordinator` and an agent run on this data directory.");
    }
    print_output(global, &ScheduleList { schedules: vec![schedule] }, show::nightly::format_schedules)
}
