//! Decides when a device is quarantined, and describes why a device is unavailable.

use benchfleet_shared::fleet::DeviceHold;

/// The number of consecutive lost jobs that quarantines a device that cannot be opened.
const MAX_LOST_JOBS_IF_UNUSABLE: i32 = 4;
/// The number of consecutive lost jobs that quarantines a device whose failures are specific to it.
const MAX_LOST_JOBS: i32 = 5;
/// If a device loses jobs of this many workloads, the workloads are not the cause.
const MIN_DISTINCT_WORKLOADS: i64 = 3;

/// The consecutive jobs that a device has lost with nothing measured.
#[derive(Debug, Clone, Copy)]
pub struct LostJobs {
    pub job_count: i32,
    pub workload_count: i64,
    /// Another device has completed a job of the same search and kind as the last lost one.
    pub has_peer_succeeded: bool,
}

/// Returns whether `lost_jobs` justifies a quarantine. One workload that fails on every device must not quarantine the
/// fleet, so the cause must be specific to this device.
pub fn requires_quarantine(lost_jobs: LostJobs, is_unusable: bool) -> bool {
    let is_device_specific = lost_jobs.has_peer_succeeded || lost_jobs.workload_count >= MIN_DISTINCT_WORKLOADS;
    (is_unusable && lost_jobs.job_count >= MAX_LOST_JOBS_IF_UNUSABLE)
        || (is_device_specific && lost_jobs.job_count >= MAX_LOST_JOBS)
}

#[derive(Debug, Clone, Default)]
pub struct DeviceAvailability {
    pub hold: Option<DeviceHold>,
    pub hold_reason: Option<String>,
    pub is_online: bool,
    /// The kubelet has allocated the device to another pod.
    pub is_allocated: bool,
    /// The reason why the device's agent leases no jobs.
    pub pause_reason: Option<String>,
}

impl DeviceAvailability {
    /// Returns the reason that the list of devices shows.
    pub fn describe_pause(&self) -> Option<String> {
        let allocation = self.is_allocated.then(|| "allocated to another pod, or the kubelet does not respond".into());
        let pause_reason = allocation.or_else(|| self.pause_reason.clone()).filter(|_| self.is_online);
        self.hold_reason.clone().or(pause_reason)
    }

    /// Returns the reason why a scheduled run cannot use the device, if it cannot.
    pub fn describe_absence(&self) -> Option<String> {
        match (self.hold, &self.hold_reason) {
            (Some(hold), Some(reason)) => Some(format!("{hold}: {reason}")),
            (Some(hold), None) => Some(hold.to_string()),
            (None, _) if !self.is_online => Some("the agent is offline".into()),
            (None, _) => self.is_allocated.then(|| "allocated to another pod".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quarantine_requires_a_device_specific_failure() {
        let one_workload = LostJobs { job_count: 50, workload_count: 1, has_peer_succeeded: false };
        assert!(!requires_quarantine(one_workload, false));
        assert!(requires_quarantine(LostJobs { job_count: 5, has_peer_succeeded: true, ..one_workload }, false));
        assert!(requires_quarantine(LostJobs { job_count: 5, workload_count: 3, ..one_workload }, false));
        assert!(!requires_quarantine(LostJobs { job_count: 4, workload_count: 3, ..one_workload }, false));
        assert!(requires_quarantine(LostJobs { job_count: 4, ..one_workload }, true));
        assert!(!requires_quarantine(LostJobs { job_count: 3, ..one_workload }, true));
    }

    #[test]
    fn hold_takes_precedence_over_other_absence_reasons() {
        let online = DeviceAvailability { is_online: true, ..DeviceAvailability::default() };
        let drained = DeviceAvailability {
            hold: Some(DeviceHold::Drained),
            hold_reason: Some("repair".into()),
            ..DeviceAvailability::default()
        };
        assert_eq!(online.describe_absence(), None);
        assert_eq!(drained.describe_absence().unwrap(), "drained: repair");
        assert_eq!(DeviceAvailability::default().describe_absence().unwrap(), "the agent is offline");
        assert_eq!(
            DeviceAvailability { is_allocated: true, ..online }.describe_absence().unwrap(),
            "allocated to another pod"
        );
    }

    #[test]
    fn pause_reason_of_an_offline_agent_is_not_shown() {
        let offline = DeviceAvailability { pause_reason: Some("disk full".into()), ..DeviceAvailability::default() };
        assert_eq!(offline.describe_pause(), None);
        assert_eq!(DeviceAvailability { is_online: true, ..offline }.describe_pause().unwrap(), "disk full");
    }
}
