//! The commands for schedules and their results.

use std::{path::PathBuf, time::Duration};

use benchfleet_shared::{
    finding::FindingKind,
    ids::{FindingId, RunId},
    measurement::Labels,
    values::collect_unique_pairs,
};
use benchfleet_workload::MAX_BUDGET;
use clap::{Args, Subcommand};

use super::values::{LabelPairs, build_range_parser, parse_duration, parse_labels, parse_name};
use crate::UsageError;

#[derive(Subcommand)]
pub enum NightlyCommand {
    /// Store workloads as their track's current versions, without running them
    #[command(after_help = "Example:\n  benchfleet publish gemm.toml probes/")]
    Publish {
        /// Workload files, or directories that contain them
        #[arg(required = true)]
        paths: Vec<PathBuf>,
    },
    /// Run sets of workloads on a cron schedule
    #[command(subcommand, after_help = "Example:\n  benchfleet schedule add nightly gemm flops --cron '0 2 * * *'")]
    Schedule(ScheduleCommand),
    /// Summarise a run, its changed picks and its regressions
    #[command(after_help = "Example:\n  benchfleet report 7 --markdown")]
    Report {
        /// The run id [default: the track's latest run]
        run: Option<RunId>,
        #[arg(long, conflicts_with = "json")]
        markdown: bool,
    },
    /// List regressions, improvements and slow devices
    #[command(after_help = "Example:\n  benchfleet findings gemm --open")]
    Findings {
        /// The workload name [default: all workloads]
        #[arg(value_parser = parse_name)]
        name: Option<String>,
        /// Only findings that are neither resolved nor acknowledged
        #[arg(long)]
        open: bool,
        /// Only findings of this kind: regression, improvement, slow_device, faulty_device or wrong_pick
        #[arg(long)]
        kind: Option<FindingKind>,
        /// Only this node's slow devices
        #[arg(long)]
        node: Option<String>,
    },
    /// Acknowledge a finding; it remains listed
    #[command(after_help = "Example:\n  benchfleet acknowledge 12 --note 'overhead of the bounds check'")]
    Acknowledge {
        finding: FindingId,
        #[arg(long)]
        note: Option<String>,
    },
    /// Show the overhead of a command workload's variants, largest first
    #[command(after_help = "Example:\n  benchfleet overhead sort")]
    Overhead {
        #[arg(value_parser = parse_name)]
        name: String,
        /// The run id [default: the latest run that measured variants]
        #[arg(long)]
        run: Option<RunId>,
    },
    /// Compare two runs, tracks or label values; exits with 1 if B is slower or broken in any cell
    #[command(after_help = "Examples:\n  benchfleet compare main pr-123\n  benchfleet compare 7 8\n  \
        benchfleet compare revision=4f2a9c1 revision=77b01de")]
    Compare {
        a: String,
        b: String,
        /// Compare only this workload [default: all workloads that both sides have]
        #[arg(long, value_name = "NAME", value_parser = parse_name)]
        workload: Option<String>,
        /// Ignore changes smaller than this percentage [default: 3]
        #[arg(long, value_name = "PERCENT")]
        threshold: Option<f64>,
    },
}

/// The options that runs and schedules share.
#[derive(Args)]
pub struct RunOptions {
    /// The maximum number of descriptors to evaluate per problem and class [default: the workload's, or 200]
    #[arg(long, value_name = "N", value_parser = build_range_parser(MAX_BUDGET))]
    pub budget: Option<u32>,
    /// The maximum device time for the trials of one problem on one class, such as 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub time_budget: Option<Duration>,
    /// Runs with a higher priority get devices first; equal priorities are served round-robin [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// End the run after this long [default: 24h, and 12h for a schedule]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub deadline: Option<Duration>,
    /// Use only nodes with this label, or this `node` or `class`; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_labels)]
    selector: Vec<LabelPairs>,
    /// A label for the measurements, such as revision=4f2a9c1; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_labels)]
    label: Vec<LabelPairs>,
}

impl RunOptions {
    pub fn parse_selector_and_labels(&self) -> Result<(Labels, Labels), UsageError> {
        let collect_labels =
            |pairs: &[LabelPairs]| collect_unique_pairs(pairs.concat()).map_err(|error| UsageError(error.to_string()));
        Ok((collect_labels(&self.selector)?, collect_labels(&self.label)?))
    }
}

#[derive(Args)]
pub struct ScheduleArgs {
    #[arg(value_parser = parse_name)]
    pub name: String,
    /// The names of published workloads
    #[arg(value_parser = parse_name)]
    pub workloads: Vec<String>,
    /// A cron expression (minute, hour, day, month and weekday), such as '0 2 * * *'
    #[arg(long)]
    pub cron: Option<String>,
    /// The time zone, such as Europe/Amsterdam [default: UTC]
    #[arg(long, value_name = "ZONE", visible_alias = "timezone")]
    pub time_zone: Option<String>,
    #[command(flatten)]
    pub options: RunOptions,
}

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Add a schedule
    #[command(
        after_help = "Example:\n  benchfleet schedule add nightly gemm --cron '0 2 * * *' --time-zone Asia/Tokyo"
    )]
    Add {
        #[command(flatten)]
        args: ScheduleArgs,
        /// Replace an existing schedule with the same name
        #[arg(long)]
        replace: bool,
    },
    /// List the schedules, and when each fires next
    #[command(after_help = "Example:\n  benchfleet schedule list")]
    List,
    /// Update the specified options, and leave the others unchanged
    #[command(after_help = "Example:\n  benchfleet schedule update nightly --deadline 6h")]
    Update(ScheduleArgs),
    /// Pause a schedule
    #[command(after_help = "Example:\n  benchfleet schedule pause nightly")]
    Pause { name: String },
    /// Resume a schedule, from its next scheduled time
    #[command(after_help = "Example:\n  benchfleet schedule resume nightly")]
    Resume { name: String },
    /// Start a schedule's run immediately
    #[command(after_help = "Example:\n  benchfleet schedule start nightly")]
    Start { name: String },
    /// Remove a schedule; its runs and results are retained
    #[command(after_help = "Example:\n  benchfleet schedule remove nightly")]
    Remove { name: String },
}
