//! The built-in probes and their cases. A case is stored as the problem `{case}`.

use benchfleet_shared::values::{Problem, Scalar};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Probe {
    StreamCreate,
    EnqueueLatency,
    Bandwidth,
    Flops,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ProbeCase {
    Streams(StreamKind),
    Latency(LaunchMode),
    Copy(CopyDirection),
    Flops,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum StreamKind {
    /// A stream created by the API call that takes no flags.
    Plain,
    Flagged {
        non_blocking: bool,
        priority: Option<StreamPriority>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum StreamPriority {
    Lowest,
    Highest,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum LaunchMode {
    Single,
    Batched,
    RoundTrip,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum CopyDirection {
    DeviceToDevice,
    HostToDevice,
    DeviceToHost,
}

impl Probe {
    fn list_cases(self) -> Vec<(&'static str, ProbeCase)> {
        let create_stream_case =
            |non_blocking, priority| ProbeCase::Streams(StreamKind::Flagged { non_blocking, priority });
        match self {
            Self::StreamCreate => vec![
                ("plain", ProbeCase::Streams(StreamKind::Plain)),
                ("default", create_stream_case(false, None)),
                ("non-blocking", create_stream_case(true, None)),
                ("default-lowest", create_stream_case(false, Some(StreamPriority::Lowest))),
                ("default-highest", create_stream_case(false, Some(StreamPriority::Highest))),
                ("non-blocking-lowest", create_stream_case(true, Some(StreamPriority::Lowest))),
                ("non-blocking-highest", create_stream_case(true, Some(StreamPriority::Highest))),
            ],
            Self::EnqueueLatency => vec![
                ("single", ProbeCase::Latency(LaunchMode::Single)),
                ("batched", ProbeCase::Latency(LaunchMode::Batched)),
                ("round-trip", ProbeCase::Latency(LaunchMode::RoundTrip)),
            ],
            Self::Bandwidth => vec![
                ("device-to-device", ProbeCase::Copy(CopyDirection::DeviceToDevice)),
                ("host-to-device", ProbeCase::Copy(CopyDirection::HostToDevice)),
                ("device-to-host", ProbeCase::Copy(CopyDirection::DeviceToHost)),
            ],
            Self::Flops => vec![("f32", ProbeCase::Flops)],
        }
    }

    pub fn list_problems(self) -> Vec<Problem> {
        self.list_cases()
            .into_iter()
            .map(|(name, _)| Problem::from_iter([("case", Scalar::Text(name.into()))]))
            .collect()
    }

    pub fn find_case(self, problem: &Problem) -> Option<ProbeCase> {
        self.list_problems().iter().position(|candidate| candidate == problem).map(|index| self.list_cases()[index].1)
    }

    /// Returns whether the probe has an output that is verified.
    pub fn is_checked(self) -> bool {
        matches!(self, Self::Bandwidth | Self::Flops)
    }
}
