//! The coordinator: `http` calls `services`, which use `store` for all SQL and `policy` for decisions.
//!
//! Postgres is its only state, so coordinators on one database are interchangeable.

mod background_tasks;
mod cron;
pub mod embedded_postgres;
mod error;
mod export;
mod http;
mod policy;
mod services;
mod store;

use std::{io, time::Duration};

use benchfleet_shared::fleet::Role;
pub use reqwest::Url;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

use self::{background_tasks::BackgroundTasks, services::Services, store::database::ConnectionPool};
pub use self::{error::Error, http::server::TlsConfig, services::tokens::generate_token, store::database::Database};

pub struct CoordinatorSettings {
    pub database: Database,
    pub lease_timeout: Duration,
    /// These tokens are valid in addition to those in the database, and are never stored.
    pub tokens: Vec<(String, Role)>,
    /// The retention period of raw samples. `None` keeps them indefinitely.
    pub sample_retention: Option<Duration>,
    /// The URL to which scheduled runs' reports are posted. It is a secret, and is never stored or logged.
    pub webhook: Option<Url>,
}

pub struct Coordinator {
    settings: CoordinatorSettings,
    pool: ConnectionPool,
    services: Services,
    shutdown: CancellationToken,
}

impl Coordinator {
    /// Connects to the database and migrates its schema.
    pub async fn open(settings: CoordinatorSettings) -> Result<Self, Error> {
        let pool = settings.database.create_pool();
        store::database::run_migrations(&pool).await?;
        let shutdown = CancellationToken::new();
        let services = Services::new(&pool, settings.lease_timeout, settings.tokens.clone(), &shutdown);
        Ok(Self { settings, pool, services, shutdown })
    }

    /// Creates an admin token if the database has none. The token is committed only after `save_token` has succeeded.
    pub async fn create_initial_admin_token(
        &self,
        save_token: impl FnOnce(&str) -> io::Result<()>,
    ) -> Result<bool, Error> {
        self.services.tokens.create_initial_admin_token(save_token).await
    }

    /// Serves until `stop` is cancelled and the open requests are answered.
    pub async fn serve(self, listener: TcpListener, tls: Option<TlsConfig>, stop: CancellationToken) -> io::Result<()> {
        let Self { settings, pool, services, shutdown } = self;
        let mut tasks = JoinSet::new();
        BackgroundTasks::new(services.clone(), settings.database, pool, settings.lease_timeout).spawn_all(
            &mut tasks,
            settings.webhook,
            settings.sample_retention,
        );
        let shutdown_trigger = shutdown.clone();
        tasks.spawn(async move {
            stop.cancelled().await;
            shutdown_trigger.cancel();
        });
        // Without one of its tasks the coordinator would appear healthy while runs stall, so it exits for a restart.
        let task_panic = async { while let Some(Ok(())) = tasks.join_next().await {} };
        tokio::select! {
            result = http::server::serve_http(http::build_router(services), listener, tls, shutdown) => result,
            () = task_panic => Err(io::Error::other("a background task has panicked")),
        }
    }
}
