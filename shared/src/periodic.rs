//! Runs background work at an interval.

use std::{fmt::Display, time::Duration};

use tracing::Instrument;

/// Calls `task` for ever, with `interval` between the end of one call and the start of the next. An error is logged
/// in a span with `task_name`, and does not stop the task.
pub async fn run_periodically<E, F>(task_name: &'static str, interval: Duration, mut task: impl FnMut() -> F) -> !
where
    E: Display,
    F: Future<Output = Result<(), E>>,
{
    loop {
        let iteration = task();
        async { log_error(iteration.await) }.instrument(tracing::warn_span!("periodic", task = task_name)).await;
        tokio::time::sleep(interval).await;
    }
}

/// Logs the error of one item of a task, so that the task can continue with the next item.
pub fn log_error(result: Result<(), impl Display>) {
    if let Err(error) = result {
        tracing::warn!("{error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn task_runs_again_after_an_error() {
        let mut call_count = 0;
        let task = run_periodically("test", Duration::from_secs(10), || {
            call_count += 1;
            async { Err("failure") }
        });
        tokio::time::timeout(Duration::from_secs(35), task).await.unwrap_err();
        assert_eq!(call_count, 4);
    }
}
