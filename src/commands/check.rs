//! `check` validates a workload file, and `convert` generates one from a T1 file.

use std::path::Path;

use anyhow::Result;
use benchfleet_shared::device::DeviceProperties;
use benchfleet_workload::WorkloadFile;
use serde::Serialize;

use crate::{args::GlobalArgs, show};

#[derive(Serialize)]
struct WorkloadCheckReport {
    name: String,
    /// The number of descriptors of the first problem. It saturates at `u128::MAX`.
    descriptors: u128,
    estimated: bool,
    problems: usize,
    version: String,
    assumed_device: Option<DeviceProperties>,
}

pub fn check_workload(global: &GlobalArgs, path: &Path, architectures: &[String]) -> Result<()> {
    let file = benchfleet_formats::t1::read_workload_or_t1(path)?;
    print_notes(&file);
    for architecture in architectures {
        let compiled =
            tokio::runtime::Runtime::new()?.block_on(benchfleet_agent::compile_for_architecture(&file, architecture));
        eprintln!("{} compiles for {architecture}.", compiled?);
    }
    let WorkloadFile { workload, space_summary, .. } = file;
    let is_kernel = workload.as_kernel().is_some();
    let report = WorkloadCheckReport {
        descriptors: space_summary.size.count as u128,
        estimated: !space_summary.size.is_exact,
        problems: workload.problems.len(),
        version: workload.compute_version(),
        assumed_device: space_summary.assumed_device,
        name: workload.name,
    };
    show::print_output(
        global,
        &report,
        |WorkloadCheckReport { name, descriptors, estimated, problems, assumed_device, .. }| {
            let count = if *estimated {
                format!("about {:.1e} (an estimate)", space_summary.size.count)
            } else {
                descriptors.to_string()
            };
            let problem_scope =
                if *problems > 1 { format!(" for the first of {problems} problems") } else { String::new() };
            let assumption_notice =
                assumed_device.as_ref().map(|properties| format!("\nAssuming {}.", properties.to_values()));
            let empty_notice = if *descriptors == 0 { " The constraints exclude every descriptor." } else { "" };
            let uncompiled_notice =
                if is_kernel && architectures.is_empty() { "\nIts source was not compiled." } else { "" };
            format!(
                "{name} is valid. Descriptors{problem_scope}: {count}.{empty_notice}{}{uncompiled_notice}",
                assumption_notice.unwrap_or_default()
            )
        },
    )
}

fn print_notes(file: &WorkloadFile) {
    for note in &file.warnings {
        eprintln!("note: {}", show::strip_control_characters(note));
    }
}

pub fn convert_t1_file(global: &GlobalArgs, path: &Path) -> Result<()> {
    let (file, content) = benchfleet_formats::t1::convert_file(path)?;
    print_notes(&file);
    show::print_output(global, &serde_json::json!({"content": content, "remarks": file.warnings}), |_| content.clone())
}
