//! The commands and their options.

mod fleet;
mod nightly;
mod query;
mod values;

use std::path::PathBuf;

use anyhow::{Context, Result};
use benchfleet_shared::measurement::get_default_track;
use benchfleet_workload::{DEFAULT_BUDGET, MAX_BUDGET};
use clap::{Args, Parser, Subcommand};

use self::values::{build_range_parser, parse_name};
pub use self::{
    fleet::{AgentArgs, CoordinatorArgs, DeviceArgs, NodeArgs, TokenCommand},
    nightly::{NightlyCommand, RunOptions, ScheduleArgs, ScheduleCommand},
    query::{CellArgs, ImportArgs, QueryCommand, TableArgs},
};

/// Tunes and benchmarks GPU kernels, on this machine or across a fleet.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  benchfleet run gemm.toml\n\nA coordinator's token is read from BENCHFLEET_TOKEN."
)]
pub struct Cli {
    #[command(flatten)]
    pub global: GlobalArgs,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
    /// The URL of the fleet's coordinator; without it, commands run locally
    #[arg(long, global = true, env = "BENCHFLEET_COORDINATOR", value_name = "URL", hide_env_values = true)]
    pub coordinator: Option<String>,
    /// The certificate authorities to trust for an https coordinator, in PEM [default: the system's]
    #[arg(long, global = true, env = "BENCHFLEET_CA_CERT", value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
    /// The directory for the database, spool and caches [default: ~/.local/share/benchfleet; root: /var/lib/benchfleet]
    #[arg(long, global = true, env = "BENCHFLEET_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The track (an independent history of results) to use [default: main]
    #[arg(long = "track", global = true, value_name = "NAME", value_parser = parse_name)]
    pub chosen_track: Option<String>,
}

impl GlobalArgs {
    pub fn resolve_track(&self) -> String {
        self.chosen_track.clone().unwrap_or_else(get_default_track)
    }

    pub fn resolve_data_dir(&self) -> Result<PathBuf> {
        let is_root = nix::unistd::geteuid().is_root();
        let get_default_directory = || {
            if is_root { Some("/var/lib".into()) } else { dirs::data_dir() }
                .map(|directory: PathBuf| directory.join("benchfleet"))
        };
        self.data_dir
            .clone()
            .or_else(get_default_directory)
            .context("cannot determine the home directory; specify --data-dir")
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Write an example workload (a matrix multiplication) to use as a template
    #[command(after_help = "Example:\n  benchfleet init && benchfleet run gemm.toml --budget 24")]
    Init {
        #[arg(default_value = ".")]
        directory: PathBuf,
    },
    /// Tune workloads, locally or on the fleet, and print the picks
    #[command(after_help = "Example:\n  benchfleet run gemm.toml --budget 50")]
    Run(RunArgs),
    /// Validate a workload or a T1 file and count its descriptors; needs no device or database
    #[command(after_help = "Example:\n  benchfleet check gemm.toml")]
    Check {
        file: PathBuf,
        /// Also compile one descriptor for this GPU, such as gfx942 or sm_90; needs hiprtc or NVRTC
        #[arg(long, value_name = "ARCH")]
        compile: Vec<String>,
    },
    /// Convert a T1 file of KTT or Kernel Tuner to a workload, to be saved in the same directory
    #[command(after_help = "Example:\n  benchfleet convert gemm.json > gemm.toml")]
    Convert { file: PathBuf },
    /// Open the dashboard in a browser, already signed in
    #[command(after_help = "Example:\n  benchfleet dashboard")]
    Dashboard {
        /// Only print the link
        #[arg(long)]
        no_browser: bool,
    },
    /// List this machine's backends and test each device; needs no database
    #[command(after_help = "Example:\n  benchfleet doctor")]
    Doctor {
        /// Test the CPU even if a GPU is present
        #[arg(long)]
        cpu: bool,
    },
    /// Run the search against recorded times; needs no device or database
    #[command(
        after_help = "Example:\n  benchfleet simulate A100.json.gz --budget 50 --repeat 20 --prior A4000.json.gz"
    )]
    Simulate(SimulateArgs),
    #[command(flatten)]
    Query(QueryCommand),
    #[command(flatten)]
    Nightly(NightlyCommand),
    /// Serve the API for a fleet
    #[command(after_help = "Example:\n  benchfleet coordinator --listen 0.0.0.0:7400\n\n\
        BENCHFLEET_ADMIN_TOKEN sets a token with all permissions. If it is unset, the first start creates one.\n\
        BENCHFLEET_AGENT_TOKEN and BENCHFLEET_READ_TOKEN set tokens with those roles.\n\
        BENCHFLEET_WEBHOOK_URL names a Slack-compatible webhook for the reports of scheduled runs.")]
    Coordinator(CoordinatorArgs),
    /// Run a coordinator's jobs on this machine's devices
    #[command(after_help = "Example:\n  BENCHFLEET_TOKEN=... benchfleet agent --coordinator http://head:7400")]
    Agent(AgentArgs),
    /// Print a shell's completions
    #[command(
        after_help = "Example:\n  benchfleet completions bash > ~/.local/share/bash-completion/completions/benchfleet"
    )]
    Completions { shell: clap_complete::Shell },
    #[command(hide = true, name = benchfleet_worker::WORKER_COMMAND)]
    Worker,
    #[command(hide = true, name = benchfleet_coordinator::embedded_postgres::SUPERVISOR_COMMAND)]
    SupervisePostgres,
}

#[derive(Args)]
pub struct SimulateArgs {
    /// A Kernel Tuner cache or a T4 file, plain or gzipped
    pub recording: PathBuf,
    /// The maximum number of descriptors to evaluate
    #[arg(long, value_name = "N", default_value_t = DEFAULT_BUDGET, value_parser = build_range_parser(MAX_BUDGET))]
    pub budget: u32,
    /// The first seed
    #[arg(long, value_name = "S", default_value_t = 1)]
    pub seed: u64,
    /// The number of seeds to run
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = build_range_parser(10_000))]
    pub repeat: u32,
    /// The number of concurrent trials
    #[arg(long, value_name = "P", default_value_t = 1, value_parser = build_range_parser(64))]
    pub parallel: u32,
    /// A recording of another device class, tuned first with a budget of 100; may be repeated, and the first 4 are used
    #[arg(long, value_name = "RECORDING")]
    pub prior: Vec<PathBuf>,
}

#[derive(Args)]
pub struct RunArgs {
    /// Workload files, or directories that contain them
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub options: RunOptions,
    /// Do not reuse measurements from earlier runs
    #[arg(long)]
    pub fresh: bool,
    /// Submit the run and return immediately
    #[arg(long)]
    pub detach: bool,
    #[command(flatten, next_help_heading = "Without a coordinator")]
    pub node: NodeArgs,
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::Cli;

    /// Asserts that each `benchfleet` invocation in `text` parses, and returns the number of invocations.
    fn parse_invocations(text: &str) -> usize {
        let text = text.replace("\\\n", "");
        let invocations = text.lines().flat_map(|line| line.split("&&")).filter_map(|invocation| {
            let words = shlex::split(invocation)?.into_iter().skip_while(|word| word.contains('='));
            let words: Vec<_> = words.take_while(|word| !["|", ">", "&"].contains(&word.as_str())).collect();
            (words.first()? == "benchfleet").then_some(words)
        });
        let mut invocation_count = 0;
        for words in invocations {
            assert_eq!(Cli::try_parse_from(&words).err().map(|error| error.to_string()), None, "{words:?}");
            invocation_count += 1;
        }
        invocation_count
    }

    #[test]
    fn every_command_has_help_with_an_example_that_parses() {
        let mut pending_commands = vec![Cli::command()];
        while let Some(command) = pending_commands.pop() {
            let example = command.get_after_help().map_or_default(ToString::to_string);
            let name = command.get_name();
            assert!(command.get_about().is_some(), "`{name}` has no description");
            assert!(example.contains(name), "the example of `{name}` does not contain the command name");
            assert!(parse_invocations(&example) > 0, "{example}");
            pending_commands.extend(command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()).cloned());
        }
    }

    #[test]
    fn command_lines_in_the_documentation_parse() {
        let pages = std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
        let pages = pages.filter(|path| path.extension() == Some("md".as_ref()));
        let parse_page = |page: String| -> usize {
            page.split("```sh\n").skip(1).map(|block| parse_invocations(block.split("```").next().unwrap())).sum()
        };
        assert!(pages.map(|path| parse_page(std::fs::read_to_string(path).unwrap())).sum::<usize>() > 50);
    }
}
