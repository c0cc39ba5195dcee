//! Formats lists of devices, tokens and workloads.

use benchfleet_shared::{
    api::WorkloadList,
    fleet::{DeviceList, DeviceSummary, TokenList},
    measurement::format_labels,
};
use itertools::Itertools;

use super::{format_local_time, format_table};

pub fn format_devices(DeviceList { devices }: &DeviceList) -> String {
    if devices.is_empty() {
        return "No devices yet. They appear when an agent starts, or a workload runs on this machine.".into();
    }
    let format_row = |device: &DeviceSummary| {
        let state = match device.seen_at {
            _ if device.online => "online".into(),
            Some(seen_at) => format!("last seen {}", format_local_time(seen_at)),
            None => "no agent".into(),
        };
        let state = device.hold.map(|hold| hold.to_string()).into_iter().chain([state]).join(", ");
        let stacks = device.stacks.values().cloned().collect::<Vec<_>>().join("\n");
        [
            device.node.clone(),
            device.id.clone(),
            device.class.clone(),
            state,
            stacks,
            format_labels(&device.labels, "\n"),
            device.reason.clone().unwrap_or_default(),
        ]
    };
    format_table(["Node", "Device", "Class", "State", "Stacks", "Labels", "Reason"], devices.iter().map(format_row))
}

pub fn format_workloads(WorkloadList { workloads }: &WorkloadList) -> String {
    if workloads.is_empty() {
        return "No workloads yet. Start with `benchfleet run FILE`.".into();
    }
    format_table(
        ["Workload", ">Measurements"],
        workloads.iter().map(|workload| [workload.name.clone(), workload.measurements.to_string()]),
    )
}

pub fn format_tokens(TokenList { tokens }: &TokenList) -> String {
    if tokens.is_empty() {
        return "No tokens are stored. Create one with `benchfleet token create NAME --role ROLE`.".into();
    }
    let rows = tokens
        .iter()
        .map(|token| [token.name.clone(), token.roles.iter().join(", "), format_local_time(token.created_at)]);
    format_table(["Name", "Roles", "Created"], rows)
}
