//! Connects to Postgres, with or without TLS, and migrates its schema.

use std::{path::PathBuf, time::Duration};

use benchfleet_shared::client::get_crypto_provider;
use deadpool_postgres::{Manager, Pool, Runtime};
use itertools::Itertools;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{connection::Db, statement::sql};
use crate::error::{Error, Result};

pub const POOL_SIZE: usize = 22;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(20);
/// JIT is off because every query is short, and compiling one takes longer than running it. The idle timeout releases
/// the locks of a coordinator that hangs or is disconnected.
const SESSION_OPTIONS: &str = "-c jit=off -c idle_in_transaction_session_timeout=2min";

#[derive(Clone)]
pub struct Database {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl Database {
    /// Parses `url`, including libpq's `sslmode` and `sslrootcert`. Whenever TLS is used, the certificate and its host
    /// name are verified.
    pub fn from_url(url: &str, mut ca_file: Option<PathBuf>) -> Result<Self> {
        let url = url.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
        let (base_url, options) = url.rsplit_once('?').unwrap_or((&url, ""));
        let (ca_options, other_options): (Vec<_>, Vec<_>) =
            options.split('&').partition(|option| option.starts_with("sslrootcert="));
        if let Some((_, path)) =
            form_urlencoded::parse(ca_options.concat().as_bytes()).find(|(_, path)| path != "system")
        {
            ca_file.get_or_insert(path.as_ref().into());
        }
        let url_without_ca =
            if ca_options.is_empty() { url.clone() } else { [base_url, &other_options.iter().join("&")].join("?") };
        // The URL may contain a password, so the error message omits it.
        let build_url_error =
            |_| Error::Invalid("the database URL is invalid; the format is postgres://user:password@host/db".into());
        let mut config: Config = url_without_ca.trim_end_matches('?').parse().map_err(build_url_error)?;
        if config.get_ssl_mode() == SslMode::Prefer && (ca_file.is_some() || !ca_options.is_empty()) {
            config.ssl_mode(SslMode::Require);
        }
        if config.get_ssl_mode() == SslMode::Disable && ca_file.is_some() {
            return Err(Error::Invalid(
                "a certificate authority file is set, but the database URL has sslmode=disable".into(),
            ));
        }
        let mut root_store = RootCertStore::empty();
        if let Some(path) = ca_file {
            let build_certificate_error =
                |cause| Error::Invalid(format!("cannot read certificates from {}: {cause}", path.display()));
            let certificates = CertificateDer::pem_file_iter(&path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let certificates = certificates.map_err(|error| build_certificate_error(error.to_string()))?;
            let (added_count, _) = root_store.add_parsable_certificates(certificates);
            if added_count == 0 {
                return Err(build_certificate_error("the file contains no valid PEM certificate".into()));
            }
        } else if config.get_ssl_mode() == SslMode::Require {
            root_store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        Ok(Self::new(config, root_store))
    }

    pub(crate) fn new(mut config: Config, root_store: RootCertStore) -> Self {
        if config.get_ssl_mode() == SslMode::Prefer {
            config.ssl_mode(SslMode::Disable);
        }
        config.options(format!("{SESSION_OPTIONS} {}", config.get_options().unwrap_or_default()));
        // With the operating system's defaults, detecting an unreachable server would take hours.
        config
            .keepalives_idle(CONNECTION_TIMEOUT)
            .keepalives_interval(CONNECTION_TIMEOUT / 4)
            .tcp_user_timeout(2 * CONNECTION_TIMEOUT);
        let tls = ClientConfig::builder_with_provider(get_crypto_provider()).with_safe_default_protocol_versions();
        let tls = tls
            .expect("the ring provider supports the default TLS versions")
            .with_root_certificates(root_store)
            .with_no_client_auth();
        Self { config, tls: MakeRustlsConnect::new(tls) }
    }

    pub(crate) fn create_pool(&self) -> ConnectionPool {
        let builder = Pool::builder(Manager::new(self.config.clone(), self.tls.clone())).max_size(POOL_SIZE);
        // The most recently used connection has the statements prepared and planned.
        let builder = builder.queue_mode(deadpool_postgres::QueueMode::Lifo);
        let builder = builder
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(CONNECTION_TIMEOUT))
            .create_timeout(Some(CONNECTION_TIMEOUT));
        ConnectionPool(builder.build().expect("the pool's runtime is set"))
    }
}

#[derive(Clone)]
pub struct ConnectionPool(Pool);

impl ConnectionPool {
    /// Returns a connection from the pool. Hold only one at a time: with two, a burst of requests could exhaust the
    /// pool and deadlock.
    pub async fn get_connection(&self) -> Result<deadpool_postgres::Object> {
        Ok(self.0.get().await?)
    }

    pub async fn check_connection(&self) -> Result<()> {
        self.get_connection().await?.execute_statement(sql!("SELECT 1"), &[]).await.map(drop)
    }
}

/// Applies the pending migrations. An advisory lock serialises coordinators that start concurrently.
pub async fn run_migrations(pool: &ConnectionPool) -> Result<()> {
    let mut db = pool.get_connection().await?;
    db.batch_execute("SET client_min_messages = warning; SELECT pg_advisory_lock(hashtext('benchfleet schema'))")
        .await?;
    let runner = benchfleet_migrations::runner().set_grouped(true);
    let known_version =
        runner.get_migrations().iter().map(|migration| i64::from(migration.version())).max().unwrap_or(0);
    let has_history = sql!("SELECT FROM to_regclass('refinery_schema_history') history WHERE history IS NOT NULL");
    let found_version = match db.query_row(has_history, &[]).await? {
        Some(_) => {
            let sql = sql!("SELECT coalesce(max(version), 0)::bigint FROM refinery_schema_history");
            db.query_column(sql, &[]).await?[0]
        }
        None => 0,
    };
    let migration_result = match found_version {
        version if version > known_version => Err(Error::NewerSchema { found: found_version, known: known_version }),
        _ => runner.run_async(&mut **db).await.map(drop).map_err(Into::into),
    };
    db.batch_execute("SELECT pg_advisory_unlock_all()").await?;
    migration_result
}
