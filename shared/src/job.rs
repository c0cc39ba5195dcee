//! Jobs, which are batches of trials that are leased to a device, and their outcomes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    device::DeviceTarget,
    ids::{DefinitionId, DeviceId, JobId, RunId, SearchId},
    measurement::{Labels, Nanos, Purpose, VerificationLevel},
    values::{Descriptor, Problem},
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub id: JobId,
    pub run: RunId,
    pub search: SearchId,
    pub track: String,
    /// The id of the workload as it was submitted. An agent fetches each definition once.
    pub definition: DefinitionId,
    pub problem: Problem,
    pub target: DeviceTarget,
    #[serde(rename = "order")]
    pub spec: JobSpec,
    /// The run's labels, which are attached to the measurements.
    pub labels: Labels,
    /// Additional devices of the same node that are leased with the job.
    #[serde(rename = "companions")]
    pub additional_devices: Vec<DeviceId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schemars(rename = "Order")]
pub enum JobSpec {
    /// Verifies and times each trial, in the order in which their compilations finish.
    Measure {
        trials: Vec<Trial>,
        #[serde(rename = "standard")]
        oracle: VerificationOracle,
        /// The best time so far, provided that no other device can have measured it.
        #[serde(rename = "leader")]
        best_time: Option<Nanos>,
        /// Whether its trial may have caused the loss of an earlier job. The device then leases no job ahead.
        #[serde(default)] // Jobs stored before schema 8 have no such field.
        is_retry: bool,
    },
    /// Hashes a command's program, which is part of its stack. It has no trials.
    Inspect,
    /// Finds the output that most trials agree on, then verifies the trials against it and times them.
    Vote { trials: Vec<Trial> },
    /// Verifies the trials and times them in interleaved rounds.
    Final {
        trials: Vec<Trial>,
        #[serde(rename = "standard")]
        oracle: VerificationOracle,
    },
    /// Runs like a final, but adds a point to a time series instead of producing a pick.
    Check {
        trials: Vec<Trial>,
        #[serde(rename = "standard")]
        oracle: VerificationOracle,
    },
}

impl JobSpec {
    pub fn get_trials(&self) -> &[Trial] {
        match self {
            Self::Measure { trials, .. }
            | Self::Vote { trials }
            | Self::Final { trials, .. }
            | Self::Check { trials, .. } => trials,
            Self::Inspect => &[],
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub params: Descriptor,
    pub purpose: Purpose,
}

/// The source of the expected outputs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Standard")]
pub enum VerificationOracle {
    Reference,
    #[serde(rename = "stand_in")]
    Consensus(Descriptor),
    #[serde(rename = "nothing")]
    Disabled,
}

impl VerificationOracle {
    pub fn to_verification_level(&self) -> VerificationLevel {
        match self {
            Self::Reference => VerificationLevel::Verified,
            Self::Consensus(_) => VerificationLevel::CrossChecked,
            Self::Disabled => VerificationLevel::Unchecked,
        }
    }
}

/// The outcome of a job. The agent sends it after all of the job's measurements have been acknowledged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "end", rename_all = "snake_case")]
#[schemars(rename = "JobEnd")]
pub enum JobOutcome {
    /// Every trial has a measurement. After a vote, `stand_in` is the elected descriptor.
    Done {
        #[serde(rename = "stand_in")]
        consensus: Option<Descriptor>,
        /// The stack of the job's measurements, if a command's program is part of it.
        stack: Option<String>,
        /// The time since the job was leased, or since the device finished its previous job if that was later.
        elapsed_ns: Nanos,
    },
    /// The agent is shutting down. The remaining trials are requeued, and the attempt is not counted.
    #[serde(rename = "handed_back")]
    Released,
    /// Another process is using the GPU. The remaining trials are requeued, and the attempt is not counted.
    #[serde(rename = "busy")]
    DeviceBusy,
    /// An infrastructure error occurred. The remaining trials are requeued, a limited number of times.
    #[serde(rename = "trouble")]
    InfrastructureError {
        message: String,
        /// The descriptor that was running, if it is known.
        #[serde(rename = "during")]
        running_descriptor: Option<Descriptor>,
    },
    /// No worker could open the device, so the error is not attributed to the workload.
    #[serde(rename = "unusable")]
    DeviceUnusable { message: String },
    /// The node crashed while this descriptor ran. The next agent on the node reports it, even after a long delay.
    #[serde(rename = "went_down")]
    NodeCrashed {
        #[serde(rename = "during")]
        running_descriptor: Descriptor,
    },
    /// No descriptor can be evaluated on this problem, because the workload's inputs or reference failed.
    #[serde(rename = "broken")]
    WorkloadError { message: String },
    /// The expected outputs cannot tell a correct kernel from an incomplete one, so no earlier result is valid either.
    InconclusiveOracle { message: String },
}
