//! Computes a schedule's next firing time from its cron expression.

use benchfleet_shared::validation::{ErrorPath, ValidationError};
use croner::parser::{CronParser, Seconds, Year};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

/// Returns the first time after `now` that matches `cron` in `time_zone`. An error starts with the field's name.
///
/// The expression is matched against local time, and each local time fires once. A time in a daylight saving gap is
/// delayed by the length of the gap, and an ambiguous time resolves to its first occurrence.
pub fn compute_next_firing_time(cron: &str, time_zone: &str, now: Timestamp) -> Result<Timestamp, ValidationError> {
    let zone = TimeZone::get(time_zone).map_err(|_| {
        ValidationError::new("time_zone", format!("`{time_zone}` is not an IANA name such as Europe/Amsterdam"))
    })?;
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let pattern = parser.parse(cron).map_err(|cause| {
        ValidationError::new("cron", format!("`{cron}` is invalid ({cause}); expected five fields, as in `0 2 * * *`"))
    })?;
    let mut local_time: DateTime = zone.to_datetime(now);
    loop {
        local_time = pattern
            .find_next_occurrence(&local_time, false)
            .map_err(|_| ValidationError::new("cron", format!("`{cron}` matches no future time")))?;
        let timestamp = zone.to_timestamp(local_time).at_path("cron")?;
        if timestamp > now {
            return Ok(timestamp);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::iter::successors;

    use itertools::Itertools;
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn nightly_schedule_fires_once_a_day_across_daylight_saving_transitions() {
        for (zone, cron) in ["Europe/Amsterdam", "America/New_York", "Australia/Lord_Howe", "UTC"]
            .into_iter()
            .cartesian_product(["30 2 * * *", "30 1 * * *", "0 2 * * *", "0 3 * * *"])
        {
            let start: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
            // The coordinator computes the next time shortly after each firing.
            let get_next_time =
                |time: &Timestamp| compute_next_firing_time(cron, zone, *time + SignedDuration::from_millis(700)).ok();
            let times = successors(get_next_time(&start), get_next_time).take(366);
            let days = times.map(|time| TimeZone::get(zone).unwrap().to_datetime(time).date()).collect_vec();
            assert_eq!(days.len(), 366, "`{cron}` in {zone} stops firing");
            for (day, next_day) in days.into_iter().tuple_windows() {
                assert_eq!(day.tomorrow().unwrap(), next_day, "`{cron}` in {zone} does not fire once a day");
            }
        }
    }

    #[test]
    fn invalid_schedule_error_names_the_cause() {
        for (cron, zone, expected) in [
            ("0 2 * *", "UTC", "five fields"),
            ("0 0 30 2 *", "UTC", "matches no future time"),
            ("@daily", "CEST", "time_zone"),
        ] {
            let message = compute_next_firing_time(cron, zone, Timestamp::UNIX_EPOCH).unwrap_err().to_string();
            assert!(message.contains(expected), "the error for `{cron}` lacks `{expected}`: {message}");
        }
    }
}
