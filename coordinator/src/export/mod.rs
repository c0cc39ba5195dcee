//! Exports picks for other programs, without I/O. User-supplied text is escaped, so it never becomes code or a
//! spreadsheet formula.

mod header;
mod names;
mod shape;

use benchfleet_shared::{
    api::ExportFormat, csv::CsvBuilder, pick::Pick, portfolio::PortfolioCell, validation::ValidationError,
    values::Scalar,
};
use benchfleet_tuning::selection::{nearest::get_numeric_size, serving::StoredPick};
use benchfleet_workload::Workload;
use itertools::Itertools;
use serde_json::json;

use self::names::collect_column_names;
use crate::export::shape::select_uniform_rows;

/// Serialises `picks` in `format`. `gaps` are the cells that were searched but have no pick.
pub fn export_picks(
    format: ExportFormat,
    workload_name: &str,
    picks: &[StoredPick],
    gaps: &[PortfolioCell],
    workload: Option<&Workload>,
) -> Result<String, ValidationError> {
    let plain_picks = picks.iter().map(|stored_pick| &stored_pick.pick).collect_vec();
    match format {
        ExportFormat::Json => Ok(format!("{:#}\n", json!({ "picks": plain_picks }))),
        ExportFormat::Csv => Ok(format_csv(&plain_picks)),
        ExportFormat::Wisdom => {
            let (mut uniform_picks, _) = select_uniform_rows(picks, gaps, workload);
            let has_whole_sizes = |stored: &StoredPick| stored.pick.problem.0.values().all(is_whole_size);
            if uniform_picks.iter().any(has_whole_sizes) {
                uniform_picks.retain(|stored| stored.pushed.is_none() || has_whole_sizes(stored));
            }
            format_wisdom(workload_name, &uniform_picks.iter().map(|stored| &stored.pick).collect_vec())
        }
        ExportFormat::Header => {
            let (uniform_picks, uniform_gaps) = select_uniform_rows(picks, gaps, workload);
            let header = header::generate_header(workload_name, &uniform_picks, &uniform_gaps, workload)?;
            Ok(match picks.len() - uniform_picks.len() {
                0 => header,
                count => format!("/* Picks with other problem or parameter names are omitted: {count}. */\n{header}"),
            })
        }
    }
}

fn format_csv(picks: &[&Pick]) -> String {
    let mut sheet = CsvBuilder::default();
    for pick in picks {
        let row = sheet.start_row().add_text("workload", &pick.workload).add_text("device_class", &pick.device_class);
        let row = row.add_values("problem", &pick.problem).add_values("params", &pick.winner.params);
        let row = row
            .add_number("total_ns", pick.winner.time.total_ns.0)
            .add_text("kernel_ns", pick.winner.time.kernel_ns.iter().map(|kernel_time| kernel_time.0).join(" "));
        row.add_text("check", pick.check)
            .add_text("version", &pick.version)
            .add_text("stack", &pick.stack)
            .add_text("stale", pick.stale);
    }
    sheet.to_csv()
}

fn is_whole_size(value: &Scalar) -> bool {
    get_numeric_size(value).is_some_and(|size| size >= 0.0 && size.fract() == 0.0)
}

/// Writes Kernel Launcher's wisdom format: a header line, then one line per pick, with times in milliseconds.
fn format_wisdom(workload_name: &str, picks: &[&Pick]) -> Result<String, ValidationError> {
    let parameter_names = collect_column_names(picks.iter().map(|pick| &*pick.winner.params));
    let size_names = collect_column_names(picks.iter().map(|pick| &*pick.problem));
    let format_pick = |pick: &&Pick| {
        let config = parameter_names.iter().map(|name| pick.winner.params.0.get(*name)).collect::<Option<Vec<_>>>();

        let problem = size_names
            .iter()
            .map(|name| pick.problem.0.get(*name).filter(|value| is_whole_size(value)))
            .collect::<Option<Vec<_>>>();
        let problem = problem.filter(|sizes| sizes.len() <= 3).ok_or_else(|| {
            ValidationError::from_message(format!(
                "the wisdom format requires every problem to have the same sizes, at most three non-negative \
                 integers, but one problem is {}",
                pick.problem
            ))
        })?;
        let config = config.ok_or_else(|| {
            ValidationError::from_message(format!(
                "the wisdom format requires the same parameters in every pick, but one pick has only {}",
                pick.winner.params
            ))
        })?;
        Ok(json!({
            "config": config,
            "problem_size": if problem.is_empty() { vec![&Scalar::Int(1)] } else { problem },
            "time": pick.winner.time.total_ns.as_f64() / 1e6,
            "environment": { "device_name": get_device_model(&pick.device_class) },
        }))
    };
    let header =
        json!({ "version": "1.0", "objective": "time", "tunable_parameters": parameter_names, "key": workload_name });
    [Ok(header)].into_iter().chain(picks.iter().map(format_pick)).map_ok(|line| format!("{line}\n")).collect()
}

/// Returns the device name that the driver reports: `class` without a suffix such as `(sm_90, 132 CU, 79 GiB)`.
fn get_device_model(class: &str) -> &str {
    class.rsplit_once(" (").filter(|(_, details)| details.contains(" CU")).map_or(class, |(model, _)| model)
}
