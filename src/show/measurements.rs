//! Formats the rows of the performance table as text or CSV.

use benchfleet_shared::{
    csv::CsvBuilder,
    measurement::{LaunchGeometry, Nanos},
    table::TableRow,
};
use itertools::Itertools;

use super::{format_local_time, format_table};

fn format_dimensions(row: &TableRow, get_dimensions: fn(&LaunchGeometry) -> &Vec<u32>) -> String {
    row.launches.iter().map(|launch| get_dimensions(launch).iter().join("x")).join(" ")
}

fn format_optional(value: Option<impl ToString>) -> String {
    value.map_or_default(|value| value.to_string())
}

pub fn format_measurements(rows: &[TableRow]) -> String {
    if rows.is_empty() {
        return "No measurement matches the filters. Omit them to list the available names and values.".into();
    }
    let format_row = |row: &TableRow| {
        let format_rate = |name: &str| format_optional(row.metrics.get(name).map(|rate| format!("{rate:.2}")));
        let custom_metrics = row.metrics.iter().filter(|(name, _)| !["gflops", "gb_per_s"].contains(&name.as_str()));
        [
            row.run.map_or(format_local_time(row.measured_at), |run| {
                format!("{run} {}", row.variant.clone().unwrap_or(format_optional(row.purpose)))
            }),
            format!("{} {}", row.node, row.device),
            row.problem.to_string(),
            row.params.to_string(),
            format_dimensions(row, |launch| &launch.grid),
            format_dimensions(row, |launch| &launch.block),
            row.total_ns
                .map_or(row.status.to_string(), |time| format!("{}{time}", if row.stopped_early { "~" } else { "" })),
            format_optional(row.min_ns),
            format_optional(row.spread_ns),
            if row.kernel_ns.len() > 1 { row.kernel_ns.iter().join(" + ") } else { String::new() },
            format_rate("gflops"),
            format_rate("gb_per_s"),
            custom_metrics.map(|(name, value)| format!("{name}={}", (value * 1e4).round() / 1e4)).join("\n"),
        ]
    };
    let headings = [
        "Run or date",
        "Device",
        "Problem",
        "Descriptor",
        "Grid",
        "Block",
        ">Median",
        ">Min",
        ">Spread",
        "Kernels",
        ">GFLOP/s",
        ">GB/s",
        "Metrics",
    ];
    format_table(headings, rows.iter().map(format_row))
}

pub fn append_csv_rows(csv_table: &mut CsvBuilder, rows: &[TableRow]) {
    for row in rows {
        csv_table
            .start_row()
            .add_number("run", format_optional(row.run))
            .add_text("purpose", format_optional(row.purpose))
            .add_text("measured_at", row.measured_at);
        csv_table
            .add_text("node", &row.node)
            .add_text("device", &row.device)
            .add_text("device_class", &row.device_class);
        csv_table
            .add_text("version", &row.version)
            .add_text("stack", &row.stack)
            .add_values("problem", &row.problem)
            .add_values("params", &row.params);
        csv_table
            .add_text("grid", format_dimensions(row, |launch| &launch.grid))
            .add_text("block", format_dimensions(row, |launch| &launch.block));
        csv_table
            .add_text("status", row.status)
            .add_number("samples", row.samples)
            .add_number("uncertainty", format_optional(row.uncertainty));
        for (column, time) in [("total_ns", row.total_ns), ("min_ns", row.min_ns), ("spread_ns", row.spread_ns)] {
            csv_table.add_number(column, format_optional(time.map(|time| time.0)));
        }
        csv_table.add_text("cut_short", row.stopped_early).add_text("variant", format_optional(row.variant.as_ref()));
        for (suffix, times) in
            [("ns", &row.kernel_ns), ("min_ns", &row.kernel_min_ns), ("spread_ns", &row.kernel_spread_ns)]
        {
            for (kernel_index, Nanos(time)) in times.iter().enumerate() {
                csv_table.add_number(&format!("kernel{kernel_index}_{suffix}"), time);
            }
        }
        for (name, value) in &row.metrics {
            csv_table.add_number(&format!("metrics.{name}"), value);
        }
    }
}
