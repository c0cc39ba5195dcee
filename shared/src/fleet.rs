//! The API's request and response bodies for agents, devices and tokens.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use postgres_types::{FromSql, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    device::{Backend, Device},
    ids::{DeviceId, JobId},
    job::Job,
    measurement::Labels,
    schema::TimestampSchema,
};

/// The version of the protocol between agents and coordinators. A coordinator rejects an agent with another version.
/// Increment it when either side starts to depend on a new feature.
pub const PROTOCOL_VERSION: u32 = 4;

/// The label of a short-lived agent, whose absence is not reported.
pub const TRANSIENT_LABEL: &str = "transient";

/// A set of permissions of a token. `docs/security.md` lists the routes of each role.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    ToSql,
    FromSql,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[postgres(name = "token_role", rename_all = "snake_case")]
pub enum Role {
    Read,
    Push,
    Agent,
    Submit,
    Admin,
}

impl Role {
    /// Returns whether this role is in `roles`, or is `Admin`, which has the permissions of every role.
    pub fn is_allowed_by(&self, roles: &[Self]) -> bool {
        *self == Self::Admin || roles.contains(self)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub roles: Vec<Role>,
}

/// A token's secret. It is returned only once, when the token is created.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Secret")]
pub struct TokenSecret {
    pub token: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TokenSummary {
    pub name: String,
    pub roles: Vec<Role>,
    #[schemars(with = "TimestampSchema")]
    pub created_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Tokens")]
pub struct TokenList {
    pub tokens: Vec<TokenSummary>,
}

/// The reason why no jobs are assigned to a device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSql, FromSql, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[postgres(name = "hold", rename_all = "snake_case")]
#[schemars(rename = "Hold")]
pub enum DeviceHold {
    Drained,
    Quarantined,
}

/// The devices to drain or resume.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "DeviceChoice")]
pub struct DeviceSelection {
    pub node: String,
    /// The id of one device. By default, all devices of the node are selected.
    pub id: Option<String>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeviceSummary {
    pub node: String,
    pub id: String,
    pub class: String,
    /// The stack of each backend. It is empty for a device that appears only in pushed measurements.
    pub stacks: BTreeMap<Backend, String>,
    pub online: bool,
    #[schemars(with = "Option<TimestampSchema>")]
    pub seen_at: Option<Timestamp>,
    pub hold: Option<DeviceHold>,
    /// The reason for the hold, or else the reason why the device's agent is paused.
    pub reason: Option<String>,
    /// The size of the spool of the device's agent.
    pub spool_bytes: Option<i64>,
    /// The labels of the device's agent.
    pub labels: Labels,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Devices")]
pub struct DeviceList {
    pub devices: Vec<DeviceSummary>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Registration {
    pub protocol: u32,
    /// Whether the agent accepts only the runs that specify its id.
    pub private: bool,
    pub devices: Vec<Device>,
    /// The labels that selectors match, in addition to `node` and `class`.
    pub labels: Labels,
    /// Whether the agent runs command workloads.
    pub commands: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Registered")]
pub struct RegistrationResponse {
    pub protocol: u32,
    pub lease_timeout: Duration,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Heartbeat {
    /// The jobs for which the agent holds a lease.
    pub jobs: Vec<JobId>,
    /// The reason why the agent accepts no jobs, if it is paused.
    pub paused: Option<String>,
    pub spool_bytes: i64,
    /// The agent's devices that are currently allocated to other pods.
    #[serde(rename = "taken")]
    pub unavailable_devices: Vec<DeviceId>,
}

/// The jobs whose leases the agent still holds.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Held")]
pub struct HeartbeatResponse {
    pub jobs: Vec<JobId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeaseRequest {
    pub device: DeviceId,
    /// The jobs that the device already holds, in the order in which it leased them.
    pub held_jobs: Vec<JobId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Lease")]
pub struct LeaseResponse {
    pub job: Option<Job>,
}

impl DeviceSummary {
    /// Returns the device's state as one word. The state is `pushed` if no agent has ever served the device.
    pub fn get_state(&self) -> String {
        match self.hold {
            Some(hold) => hold.to_string(),
            None if self.seen_at.is_none() => "pushed".into(),
            None if !self.online => "offline".into(),
            None if self.reason.is_some() => "paused".into(),
            None => "online".into(),
        }
    }
}
