//! Writes logs to standard error. `BENCHFLEET_LOG` overrides the level, and `BENCHFLEET_LOG_FORMAT=json` selects one
//! JSON object per line.

use std::io::{
    IsTerminal, {self},
};

use tracing_subscriber::EnvFilter;

pub fn init_logging(is_service: bool) {
    let default_filter = if is_service { "warn,benchfleet=info" } else { "warn" };
    let filter = EnvFilter::try_from_env("BENCHFLEET_LOG").unwrap_or_else(|_| default_filter.into());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    let logger = logger.with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
    match std::env::var("BENCHFLEET_LOG_FORMAT") {
        Ok(format) if format == "json" => logger.json().flatten_event(true).init(),
        _ if is_service => logger.init(),
        _ => logger.without_time().init(),
    }
}
