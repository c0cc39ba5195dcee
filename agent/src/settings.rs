//! The settings of an agent.

use std::{path::PathBuf, time::Duration};

use benchfleet_shared::measurement::Labels;

use crate::supervisor::WorkerIsolation;

pub struct AgentSettings {
    pub node_name: String,
    pub data_dir: PathBuf,
    /// Whether the agent executes only the runs that specify its id.
    pub private: bool,
    /// Whether the CPU is used even if a GPU is present.
    pub include_cpu: bool,
    /// The spool size, in bytes, at which the agent stops leasing jobs.
    pub spool_limit_bytes: u64,
    /// The isolation settings of workers. A private agent runs its own user's workloads, and ignores them.
    pub isolation: WorkerIsolation,
    /// Whether command workloads are allowed.
    pub allow_commands: bool,
    /// The node labels that selectors match against.
    pub labels: Labels,
    /// The kubelet's pod-resources socket, on a node where other pods have priority for the GPUs.
    pub kubelet_socket: Option<PathBuf>,
    /// The time without a job after which the agent exits.
    pub idle_timeout: Option<Duration>,
}
