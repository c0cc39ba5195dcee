//! `coordinator`, `agent` and `dashboard`: the long-running commands.

use std::{env, fs, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use anyhow::{Context, Result};
use benchfleet_agent::Agent;
use benchfleet_coordinator::{Coordinator, CoordinatorSettings, Database, TlsConfig, Url};
use benchfleet_shared::fleet::Role;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;

use crate::{
    UsageError,
    args::{AgentArgs, CoordinatorArgs, GlobalArgs},
    connection, show, signals,
};

pub async fn run_coordinator(global: &GlobalArgs, args: CoordinatorArgs) -> Result<()> {
    let tls = match args.tls_cert.zip(args.tls_key) {
        Some((chain, key)) => Some(TlsConfig::from_pem_files(&chain, &key).await.map_err(|error| {
            UsageError(format!(
                "cannot use the certificate {} with the key {}: {error}",
                chain.display(),
                key.display()
            ))
        })?),
        None => None,
    };
    // Every device keeps a connection open, so the file descriptor limit is raised.
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit.min(65_536), hard_limit)?;
    let (database, _postgres) = match &args.database_url {
        Some(url) => (Database::from_url(url, args.database_ca).map_err(|error| UsageError(error.to_string()))?, None),
        None => connection::start_embedded_postgres(&global.resolve_data_dir()?)
            .await
            .map(|postgres| (postgres.to_database(), Some(postgres)))?,
    };
    let read_role_token =
        |role: Role| Some((read_secret(&format!("BENCHFLEET_{}_TOKEN", role.to_string().to_uppercase()))?, role));
    let tokens: Vec<_> = [Role::Admin, Role::Agent, Role::Read].into_iter().filter_map(read_role_token).collect();
    let needs_token = read_role_token(Role::Admin).is_none();
    let coordinator = Coordinator::open(CoordinatorSettings {
        database,
        lease_timeout: args.lease_timeout,
        tokens,
        sample_retention: args.keep_samples,
        webhook: read_webhook_url()?,
    })
    .await?;
    if needs_token {
        let path = global.resolve_data_dir()?.join("admin-token");
        let was_created = coordinator.create_initial_admin_token(|token| write_secret(&path, token)).await;
        if was_created.with_context(|| format!("cannot store the initial admin token in {}", path.display()))?
            || path.exists()
        {
            tracing::info!("the admin token is in {}", path.display());
        }
    }
    let listener = TcpListener::bind(args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let shutdown = signals::install_shutdown_handler()?;
    tracing::info!("listening on {}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
    Ok(coordinator.serve(listener, tls, shutdown).await?)
}

/// Reads a secret from the environment variable `name`. Secrets are not options, because other users can read a command
/// line.
fn read_secret(name: &str) -> Option<String> {
    env::var(name).ok().filter(|text| !text.trim().is_empty())
}

fn read_webhook_url() -> Result<Option<Url>, UsageError> {
    let Some(text) = read_secret("BENCHFLEET_WEBHOOK_URL") else {
        return Ok(None);
    };
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(Some)
        .ok_or(UsageError("BENCHFLEET_WEBHOOK_URL must be an http or https URL, such as https://host/path".into()))
}

fn write_secret(path: &Path, secret: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    writeln!(file, "{secret}")?;
    file.sync_all()
}

pub async fn run_agent(global: &GlobalArgs, args: AgentArgs) -> Result<()> {
    let address = global.coordinator.as_ref().ok_or_else(|| UsageError("`agent` requires --coordinator URL".into()))?;
    let client = connection::create_remote_client(global, address)?;
    let shutdown = signals::install_shutdown_handler()?;
    while let Some(agent) =
        shutdown.run_until_cancelled(Agent::start(args.build_settings(global)?, client.clone())).await
    {
        match agent?.run_jobs(shutdown.clone()).await {
            Err(error @ benchfleet_agent::Error::DeviceChanged) => tracing::warn!("{error}; registering again"),
            result => return Ok(result?),
        }
    }
    Ok(())
}

/// Prints and optionally opens a sign-in link. Without `--coordinator`, it serves the dashboard until it is
/// interrupted.
pub async fn open_dashboard(global: &GlobalArgs, open_browser: bool) -> Result<()> {
    let connection = connection::Connection::open(global).await?;
    let link = connection.client.create_dashboard_link().await?.to_string();
    show::print_output(global, &serde_json::json!({ "url": link }), |_| {
        format!("This link signs one browser in:\n{link}")
    })?;
    if open_browser && open::that_detached(&link).is_err() {
        eprintln!("Cannot start a browser; open the link manually.");
    }
    if global.coordinator.is_none() {
        eprintln!("Serving until Ctrl-C.");
        signals::install_shutdown_handler()?.cancelled().await;
    }
    Ok(())
}
