//! The stored results that eligibility is decided from.

use benchfleet_shared::{
    ids::{ContentHash, DescriptorId, DeviceId, MeasurementId, RunId, VerificationHash},
    measurement::{BenchTime, Purpose, Status, VerificationLevel},
};
use benchfleet_workload::VerificationSettings;
use jiff::Timestamp;

/// What one measurement says about a descriptor's correctness.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Evidence {
    pub device: DeviceId,
    /// The hash of the device's node name.
    pub node: ContentHash,
    /// It is `None` for pushed data.
    pub purpose: Option<Purpose>,
    pub status: Status,
    pub check: VerificationLevel,
    pub at: Timestamp,
    /// Whether the result holds under the current verification settings, and was not charged to its device.
    pub is_applicable: bool,
}

impl Evidence {
    pub fn from_pushed(device: DeviceId, status: Status, at: Timestamp) -> Self {
        let node = ContentHash(device.0);
        Self { device, node, purpose: None, status, check: VerificationLevel::Unchecked, at, is_applicable: true }
    }
}

/// An agent's latest measurement of one descriptor on one device, for one purpose, status and verification hash.
#[derive(Debug, Clone)]
pub struct TrialResult {
    pub measurement: MeasurementId,
    pub run: RunId,
    pub descriptor: DescriptorId,
    pub version: String,
    pub stack: String,
    pub evidence: Evidence,
    pub verification_hash: VerificationHash,
    pub time: Option<BenchTime>,
    pub is_stopped_early: bool,
    pub measured_at: Timestamp,
}

/// Returns whether a result with `status` under `measured_with` would have been the same under `current`.
pub fn is_applicable(status: Status, measured_with: &VerificationSettings, current: &VerificationSettings) -> bool {
    match status {
        Status::Ok => measured_with.is_as_strict_as(current),
        Status::WrongResult => current.is_as_strict_as(measured_with),
        Status::Timeout => current.timeout <= measured_with.timeout,
        Status::CompileError | Status::LaunchError | Status::Crashed | Status::Unsupported => true,
    }
}
