//! Connects to the fleet's coordinator, or starts a coordinator in this process on the embedded Postgres.

use std::{env, path::Path, time::Duration};

use anyhow::{Context, Result};
use benchfleet_coordinator::{Coordinator, CoordinatorSettings, embedded_postgres::EmbeddedPostgres, generate_token};
use benchfleet_shared::{client::Client, fleet::Role};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{UsageError, args::GlobalArgs};

pub struct Connection {
    pub client: Client,
    _local: Option<(DropGuard, EmbeddedPostgres)>,
}

impl Connection {
    pub async fn open(global: &GlobalArgs) -> Result<Self> {
        if let Some(address) = &global.coordinator {
            return Ok(Self { client: create_remote_client(global, address)?, _local: None });
        }
        let postgres = start_embedded_postgres(&global.resolve_data_dir()?).await?;
        let token = generate_token();
        let lease_timeout = Duration::from_secs(60);
        let coordinator = Coordinator::open(CoordinatorSettings {
            database: postgres.to_database(),
            lease_timeout,
            tokens: vec![(token.clone(), Role::Admin)],
            sample_retention: None,
            webhook: None,
        })
        .await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let client = Client::new(&format!("http://{}", listener.local_addr()?), &token, None)?;
        let shutdown = CancellationToken::new();
        tokio::spawn(coordinator.serve(listener, None, shutdown.clone()));
        Ok(Self { client, _local: Some((shutdown.drop_guard(), postgres)) })
    }
}

pub fn create_remote_client(global: &GlobalArgs, address: &str) -> Result<Client> {
    let token = env::var("BENCHFLEET_TOKEN")
        .map_err(|_| UsageError("BENCHFLEET_TOKEN is not set; set it to a coordinator token".into()))?;
    let read_file =
        |path: &Path| std::fs::read(path).map_err(|error| UsageError(format!("{}: {error}", path.display())));
    Ok(Client::new(address, &token, global.ca_cert.as_deref().map(read_file).transpose()?.as_deref())?)
}

pub async fn start_embedded_postgres(data_dir: &Path) -> Result<EmbeddedPostgres> {
    EmbeddedPostgres::start(data_dir)
        .await
        .with_context(|| format!("cannot start the database in {}", data_dir.display()))
}
