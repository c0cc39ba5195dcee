//! Handles SIGINT (Ctrl-C) and SIGTERM.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Returns a token that the first signal cancels. A second signal exits the process immediately.
pub fn install_shutdown_handler() -> std::io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let token = CancellationToken::new();
    let handler_token = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if handler_token.is_cancelled() {
                std::process::exit(1);
            }
            handler_token.cancel();
        }
    });
    Ok(token)
}
