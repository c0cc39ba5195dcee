//! Accepts HTTP and HTTPS connections.

use std::{io, path::Path, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{HeaderName, HeaderValue},
    middleware,
};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use benchfleet_shared::client::get_crypto_provider;
use hyper_util::rt::TokioTimer;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// The server closes a connection that sends no request for this long. Clients use a shorter idle timeout.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
/// The buffer limit per connection. Each device has one or two connections.
const MAX_BUFFER_BYTES: usize = 64 << 10;

pub struct TlsConfig(RustlsConfig);

impl TlsConfig {
    /// Loads a certificate chain and its private key from PEM files. The server's certificate is first in the chain.
    pub async fn from_pem_files(chain_path: &Path, key_path: &Path) -> io::Result<Self> {
        get_crypto_provider();
        RustlsConfig::from_pem_file(chain_path, key_path).await.map(Self)
    }
}

/// Serves requests until `shutdown` is cancelled, then waits up to `SHUTDOWN_TIMEOUT` for in-flight requests.
pub async fn serve_http(
    router: Router,
    listener: TcpListener,
    tls: Option<TlsConfig>,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let handle = Handle::new();
    let mut server = axum_server::from_tcp(listener.into_std()?)?.handle(handle.clone());
    server
        .http_builder()
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_BUFFER_BYTES);
    tokio::spawn(async move {
        shutdown.cancelled().await;
        handle.graceful_shutdown(Some(SHUTDOWN_TIMEOUT));
    });
    // With this header, the dashboard marks its cookies `Secure`, as it does behind a proxy that terminates TLS.
    let is_tls = tls.is_some();
    let set_forwarded_proto = move |mut request: Request| async move {
        if is_tls {
            request
                .headers_mut()
                .insert(HeaderName::from_static("x-forwarded-proto"), HeaderValue::from_static("https"));
        }
        request
    };
    let service = router.layer(middleware::map_request(set_forwarded_proto)).into_make_service();
    match tls {
        Some(TlsConfig(config)) => {
            server.acceptor(RustlsAcceptor::new(config).acceptor(NoDelayAcceptor)).serve(service).await
        }
        None => server.acceptor(NoDelayAcceptor).serve(service).await,
    }
}
