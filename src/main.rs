//! The command-line interface. It contains only argument parsing and output formatting.

mod args;
mod commands;
mod connection;

mod logging;
mod progress;
mod show;
mod signals;

use std::process::ExitCode;

use anyhow::Result;
use benchfleet_coordinator::embedded_postgres;
use benchfleet_shared::client;
use benchfleet_workload::FileError;
use clap::Parser;

use self::args::{Cli, Command};

/// A usage error that the argument parser cannot detect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

fn main() -> ExitCode {
    dispatch_command(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("error: {}", show::strip_control_characters(&format!("{error:#}")));
        let is_input_error = |error: &client::Error| {
            error.is_invalid_input() || matches!(error, client::Error::InvalidAddress | client::Error::InvalidCaBundle)
        };
        let is_usage_error =
            error.is::<UsageError>() || error.is::<FileError>() || error.downcast_ref().is_some_and(is_input_error);
        ExitCode::from(if is_usage_error { 2 } else { 1 })
    })
}

fn dispatch_command(Cli { global, command }: Cli) -> Result<ExitCode> {
    match command {
        Command::Worker => benchfleet_worker::run_worker()?,
        Command::SupervisePostgres => embedded_postgres::run_supervisor(&global.resolve_data_dir()?)?,
        Command::Init { directory } => commands::init::write_example_workload(&global, &directory)?,
        Command::Completions { shell } => commands::init::print_completions(shell)?,
        Command::Check { file, compile } => commands::check::check_workload(&global, &file, &compile)?,
        Command::Convert { file } => commands::check::convert_t1_file(&global, &file)?,
        Command::Dashboard { no_browser } => block_on(false, commands::serve::open_dashboard(&global, !no_browser))?,
        Command::Simulate(args) => commands::simulate::run_simulation(&global, &args)?,
        Command::Doctor { cpu } => return block_on(false, commands::doctor::run_doctor(&global, cpu)),
        Command::Coordinator(args) => block_on(true, commands::serve::run_coordinator(&global, args))?,
        Command::Agent(args) => block_on(true, commands::serve::run_agent(&global, args))?,
        Command::Run(args) => return block_on(false, commands::run::run_workloads(&global, args)),
        Command::Nightly(command) => {
            return block_on(false, commands::nightly::execute_nightly_command(&global, command));
        }
        Command::Query(query) => block_on(false, commands::query::execute_query_command(&global, query))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(is_service: bool, future: impl Future<Output = Result<T>>) -> Result<T> {
    logging::init_logging(is_service);
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(future);
    // Dropping the runtime would block the exit until a large search space has been enumerated.
    runtime.shutdown_background();
    result
}
