//! The commands that send a single query or update to the coordinator.

use std::path::PathBuf;

use benchfleet_shared::{api::ExportFormat, ids::RunId, measurement::Status, values::Problem};
use clap::{Args, Subcommand};

use super::{DeviceArgs, TokenCommand, values::parse_name};

#[derive(Subcommand)]
pub enum QueryCommand {
    /// Show a workload's current picks
    #[command(after_help = "Example:\n  benchfleet best gemm --json")]
    Best {
        #[arg(value_parser = parse_name)]
        name: String,
        /// Use this stack, not each class's most common one
        #[arg(long)]
        stack: Option<String>,
        #[arg(long, visible_alias = "device-class")]
        class: Option<String>,
        /// The problem, such as m=512,n=512; an unmeasured problem uses the pick of the nearest one
        #[arg(long, value_name = "VALUES")]
        problem: Vec<String>,
    },
    /// Show when a workload's picks changed
    #[command(after_help = "Example:\n  benchfleet history gemm")]
    History {
        #[arg(value_parser = parse_name)]
        name: String,
    },
    /// Find the few descriptors that together serve all problems and classes best
    #[command(after_help = "Example:\n  benchfleet portfolio gemm -n 3 --weight m=512:2")]
    Portfolio {
        /// The maximum number of descriptors
        #[arg(short)]
        n: usize,
        #[command(flatten)]
        cells: CellArgs,
    },
    /// Write picks for other programs to standard output
    #[command(after_help = "Example:\n  benchfleet export gemm --format header > gemm_picks.h")]
    Export {
        /// The output format: json, csv, wisdom (Kernel Launcher) or header (C and C++)
        #[arg(long)]
        format: ExportFormat,
        /// Export a portfolio of this size, not each cell's own pick
        #[arg(short)]
        n: Option<usize>,
        #[command(flatten)]
        cells: CellArgs,
    },
    /// List a workload's measurements
    #[command(after_help = "Example:\n  benchfleet table gemm --where m=512 --sort=-gflops")]
    Table(TableArgs),
    /// Store results of Kernel Tuner, T4, Google Benchmark, nvbench or rocprofv3, plain or gzipped
    #[command(after_help = "Example:\n  benchfleet import cache.json --workload convolution")]
    Import(ImportArgs),
    /// List the latest runs, or show one
    #[command(after_help = "Example:\n  benchfleet runs 7")]
    Runs { run: Option<RunId> },
    /// Show a run's failed trials, grouped by cause
    #[command(after_help = "Example:\n  benchfleet failures 7")]
    Failures {
        /// The run id [default: the latest run]
        run: Option<RunId>,
    },
    /// Cancel a run; its measurements are retained
    #[command(after_help = "Example:\n  benchfleet cancel 7")]
    Cancel { run: RunId },
    /// List the known devices
    #[command(after_help = "Example:\n  benchfleet devices --coordinator http://head:7400")]
    Devices,
    /// Stop assigning jobs to a node's devices; running jobs finish
    #[command(after_help = "Example:\n  benchfleet drain node7 --reason 'driver upgrade'")]
    Drain {
        #[command(flatten)]
        devices: DeviceArgs,
        /// The reason that `devices` shows
        #[arg(long)]
        reason: Option<String>,
    },
    /// Resume assigning jobs to drained or quarantined devices
    #[command(after_help = "Example:\n  benchfleet resume node7")]
    Resume(DeviceArgs),
    /// Create, list and revoke tokens
    #[command(subcommand, after_help = "Example:\n  benchfleet token create nodes --role agent")]
    Token(TokenCommand),
    /// List the known workloads
    #[command(after_help = "Example:\n  benchfleet workloads")]
    Workloads,
}

#[derive(Args)]
pub struct CellArgs {
    #[arg(value_parser = parse_name)]
    pub name: String,
    /// Use this stack, not each class's most common one
    #[arg(long)]
    pub stack: Option<String>,
    /// Only this class; may be repeated
    #[arg(long, visible_alias = "device-class")]
    pub class: Vec<String>,
    /// Only problems with these values, such as m=512,n=512; may be repeated
    #[arg(long, value_name = "VALUES")]
    pub problem: Vec<String>,
    /// The weight of problems with these values, such as m=512:3; other problems have weight 1
    #[arg(long, value_name = "VALUES:WEIGHT")]
    pub weight: Vec<String>,
}

#[derive(Args)]
pub struct TableArgs {
    #[arg(value_parser = parse_name)]
    pub name: String,
    #[arg(long, visible_alias = "device-class")]
    pub class: Option<String>,
    #[arg(long)]
    pub node: Option<String>,
    #[arg(long)]
    pub run: Option<RunId>,
    /// Only measurements with this status, such as ok or compile_error
    #[arg(long)]
    pub status: Option<Status>,
    /// Only these values of parameters or of the problem, such as TILE=16,n=256
    #[arg(long, value_name = "VALUES")]
    pub r#where: Vec<String>,
    /// Sort by this column, parameter, size or metric; a `-` prefix sorts descending [default: total_ns]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub sort: Option<String>,
    /// The maximum number of rows [default: 40 for text output, otherwise all]
    #[arg(long, value_name = "ROWS")]
    pub limit: Option<u32>,
    #[arg(long, conflicts_with = "summary")]
    pub csv: bool,
    /// Print one row for each parameter value
    #[arg(long)]
    pub summary: bool,
}

#[derive(Args)]
pub struct ImportArgs {
    pub file: PathBuf,
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub workload: String,
    /// The device class [default: the device that the file specifies]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub device_class: Option<String>,
    /// The problem, such as n=4096 [default: the size that the file specifies, if any]
    #[arg(long, value_name = "VALUES")]
    pub problem: Option<Problem>,
}
