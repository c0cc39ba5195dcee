//! The retry policy for posting a run's report to the webhook.

use std::time::Duration;

/// If a coordinator crashes while it posts a report, the report is due again after this time.
pub const CLAIM_TIMEOUT: Duration = Duration::from_mins(10);
/// A report is not posted once its run's deadline is older than this.
pub const MAX_REPORT_AGE: Duration = Duration::from_hours(48);
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_RETRIES: u32 = 14;

/// Returns the delay after a failed attempt, or `None` if it was the last. The delay doubles each time.
pub fn compute_retry_delay(earlier_attempts: u32) -> Option<Duration> {
    (earlier_attempts < MAX_RETRIES).then(|| FIRST_RETRY_DELAY * 2u32.pow(earlier_attempts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_last_about_a_day() {
        let delays: Vec<_> = (0..).map_while(compute_retry_delay).collect();
        assert_eq!(delays[..2], [5, 10].map(Duration::from_secs));
        assert_eq!(delays.iter().sum::<Duration>().as_secs() / 3600, 22);
    }
}
