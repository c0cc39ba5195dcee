//! `doctor`: lists backends and tests devices.

use std::process::ExitCode;

use anyhow::Result;
use benchfleet_agent::doctor::{BackendReport, DeviceReport, DoctorReport, run_diagnostics};
use itertools::Itertools;

use crate::{args::GlobalArgs, show};

pub async fn run_doctor(global: &GlobalArgs, include_cpu: bool) -> Result<ExitCode> {
    let diagnosis = run_diagnostics(include_cpu).await?;
    show::print_output(global, &diagnosis, |DoctorReport { backends, devices }| {
        let verdict = if devices.is_empty() { "\nNo device can be used." } else { "" };
        format!(
            "{}{}{verdict}",
            backends.iter().map(format_backend_report).join(""),
            devices.iter().map(format_device_report).join("")
        )
    })?;
    let is_healthy = !diagnosis.devices.is_empty() && diagnosis.devices.iter().all(|device| device.ok);
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn format_backend_report(BackendReport { backend, libraries, devices, missing }: &BackendReport) -> String {
    let state = missing.clone().unwrap_or_else(|| format!("{devices} device{}", if *devices == 1 { "" } else { "s" }));
    format!("{backend}: {state}\n{}", libraries.iter().map(|path| format!("  {path}\n")).join(""))
}

fn format_device_report(DeviceReport { name, id, stack, tests, timer, .. }: &DeviceReport) -> String {
    let lines = tests.iter().map(|test| {
        let (verdict, detail) =
            if test.ok { ("ok", test.detail.lines().next().unwrap_or_default()) } else { ("FAILED", &*test.detail) };
        format!("  {verdict:<6} {}: {detail}\n", test.name)
    });
    let timer_line = timer.as_ref().map_or_default(|timer| {
        let error_ns = timer.measured_ns.as_f64() - timer.expected_ns.as_f64();
        format!(
            "  timer: {}; a kernel of {} measured {}, an error of {:+.2} µs ({:+.1}%)\n",
            timer.name,
            timer.expected_ns,
            timer.measured_ns,
            error_ns / 1e3,
            100.0 * error_ns / timer.expected_ns.as_f64()
        )
    });
    format!("\n{name}, {id}\n  {stack}\n{}{timer_line}", lines.format(""))
}
