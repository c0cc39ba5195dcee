//! These benchmarks load a coordinator through HTTP, with fsync on. Command-line arguments select benchmarks by name.

mod agents;
mod findings;
#[expect(dead_code)]
#[path = "../../tests/e2e/harness.rs"]
mod harness;
mod pages;
mod records;

use std::fs;

fn read_memory_megabytes(process: &harness::Process, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().unwrap() / 1000.0
}

fn main() {
    let selected_names: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let benchmarks: [(&str, fn()); _] = [
        ("ingest", records::benchmark_ingest),
        ("best", records::benchmark_best),
        ("agents", agents::benchmark_agents),
        ("findings", findings::benchmark_findings),
        ("pages", pages::benchmark_pages),
    ];
    for (name, run_benchmark) in benchmarks {
        if selected_names.is_empty() || selected_names.iter().any(|selected_name| selected_name == name) {
            run_benchmark();
        }
    }
}
