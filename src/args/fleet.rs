//! The options of the services and of the fleet administration commands.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use benchfleet_agent::{AgentSettings, WorkerIsolation};
use benchfleet_shared::{
    fleet::{Role, TRANSIENT_LABEL},
    measurement::Labels,
};
use clap::{Args, Subcommand};

use super::{
    GlobalArgs,
    values::{LabelPairs, build_range_parser, parse_address, parse_duration, parse_labels, parse_name},
};

const DEFAULT_SPOOL_MIB: u32 = 1024;

#[derive(Args)]
pub struct NodeArgs {
    /// The node name [default: the host name]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    node_name: Option<String>,
    /// Use the CPU even if a GPU is present
    #[arg(long)]
    cpu: bool,
}

impl NodeArgs {
    pub fn has_any_option(&self) -> bool {
        self.node_name.is_some() || self.cpu
    }

    /// Builds the agent settings for a local run.
    pub fn build_settings(&self, global: &GlobalArgs) -> Result<AgentSettings> {
        let node = self
            .node_name
            .clone()
            .map_or_else(|| nix::unistd::gethostname().map(|name| name.display().to_string()), Ok)?;
        Ok(AgentSettings {
            node_name: node,
            data_dir: global.resolve_data_dir()?,
            private: true,
            include_cpu: self.cpu,
            spool_limit_bytes: u64::from(DEFAULT_SPOOL_MIB) << 20,
            isolation: WorkerIsolation::default(),
            allow_commands: false,
            labels: Default::default(),
            kubelet_socket: None,
            idle_timeout: None,
        })
    }
}

#[derive(Args)]
pub struct CoordinatorArgs {
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7400", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// The database URL, such as postgres://user@host/db [default: an embedded server in the data directory]
    #[arg(long, env = "BENCHFLEET_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: Option<String>,
    /// Use TLS to Postgres, and trust these certificate authorities, in PEM
    #[arg(long, env = "BENCHFLEET_DATABASE_CA", value_name = "FILE", requires = "database_url")]
    pub database_ca: Option<PathBuf>,
    /// Serve https with this certificate chain, in PEM
    #[arg(long, env = "BENCHFLEET_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's key, in PEM
    #[arg(long, env = "BENCHFLEET_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Delete raw samples older than this, such as 90d, unless a pick depends on them [default: keep all]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub keep_samples: Option<Duration>,
    /// The time without a heartbeat after which an agent's leases expire
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    pub lease_timeout: Duration,
}

#[derive(Args)]
pub struct AgentArgs {
    #[command(flatten)]
    node: NodeArgs,
    /// Lease no jobs while the spool contains this many MiB
    #[arg(long, value_name = "MIB", default_value_t = DEFAULT_SPOOL_MIB, value_parser = build_range_parser(1 << 20))]
    spool_limit: u32,
    /// When running as root, run workloads as this user name or uid [default: 65533]
    #[arg(long, env = "BENCHFLEET_WORKER_USER", value_name = "USER")]
    worker_user: Option<String>,
    /// Additional environment variables to pass to workloads
    #[arg(long, env = "BENCHFLEET_WORKER_ENV", value_name = "NAMES", value_delimiter = ',')]
    worker_env: Vec<String>,
    /// Allow command workloads, which can execute any program
    #[arg(long, env = "BENCHFLEET_ALLOW_COMMANDS")]
    allow_commands: bool,
    /// A node label for run selectors to match; may be repeated
    #[arg(long, env = "BENCHFLEET_NODE_LABELS", value_name = "NAME=VALUE", value_parser = parse_labels)]
    label: Vec<LabelPairs>,
    /// Also read labels from this Kubernetes Node object, in JSON
    #[arg(long, value_name = "FILE")]
    kubernetes_node: Option<PathBuf>,
    /// Use only GPUs that are allocated to no pod, according to this pod-resources socket
    #[arg(long, value_name = "SOCKET")]
    kubelet_socket: Option<PathBuf>,
    /// Exit after this long without a job, such as 10m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    exit_when_idle: Option<Duration>,
}

fn read_node_labels(path: &PathBuf) -> Result<Labels> {
    let node: serde_json::Value = serde_json::from_slice(&std::fs::read(path)?)?;
    let labels: Labels = serde_json::from_value(node["metadata"]["labels"].clone())?;
    // Kubernetes allows longer label names than selectors do.
    Ok(labels.into_iter().filter(|(key, _)| parse_name(key).is_ok()).collect())
}

impl AgentArgs {
    pub fn build_settings(&self, global: &GlobalArgs) -> Result<AgentSettings> {
        let confinement = WorkerIsolation { user: self.worker_user.clone(), env: self.worker_env.clone() };
        let spool_limit = u64::from(self.spool_limit) << 20;
        let read_labels = |path: &PathBuf| {
            read_node_labels(path).with_context(|| format!("cannot read node labels from {}", path.display()))
        };
        let mut labels = self.kubernetes_node.as_ref().map(read_labels).transpose()?.unwrap_or_default();
        labels.extend(self.exit_when_idle.map(|_| (TRANSIENT_LABEL.into(), "true".into())));
        labels.extend(self.label.concat());
        let commands = self.allow_commands;
        let kubelet = self.kubelet_socket.clone();
        let idle_limit = self.exit_when_idle;
        Ok(AgentSettings {
            private: false,
            spool_limit_bytes: spool_limit,
            isolation: confinement,
            allow_commands: commands,
            labels,
            kubelet_socket: kubelet,
            idle_timeout: idle_limit,
            ..self.node.build_settings(global)?
        })
    }
}

#[derive(Args)]
pub struct DeviceArgs {
    pub node: String,
    /// The device id [default: all devices of the node]
    pub device: Option<String>,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Create a token and print it; it cannot be shown again
    #[command(after_help = "Example:\n  benchfleet token create ci --role push,read")]
    Create {
        #[arg(value_parser = parse_name)]
        name: String,
        /// One or more of read, push, agent, submit and admin
        #[arg(long, required = true, value_delimiter = ',', value_parser = parse_role)]
        role: Vec<Role>,
    },
    /// List the tokens' names and roles
    #[command(after_help = "Example:\n  benchfleet token list")]
    List,
    /// Invalidate a token immediately
    #[command(after_help = "Example:\n  benchfleet token revoke ci")]
    Revoke {
        #[arg(value_parser = parse_name)]
        name: String,
    },
}

fn parse_role(text: &str) -> Result<Role, &'static str> {
    text.parse().map_err(|_| "unknown role; expected read, push, agent, submit or admin")
}
