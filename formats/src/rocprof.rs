//! Reads rocprofv3's CSV kernel trace. The whole trace is one sample, with its kernels in order of start time.

use benchfleet_shared::{csv, measurement::Nanos, validation::ValidationError, values::Problem};

use crate::results::{ImportedResults, ResultRecord};

const REQUIRED_COLUMNS: [&str; 3] = ["Kernel_Name", "Start_Timestamp", "End_Timestamp"];
/// The name prefix of the runtime's internal copy and fill kernels.
const RUNTIME_KERNEL_PREFIX: &str = "__amd_rocclr_";

/// Parses a kernel trace. Returns `None` if `text` is not rocprofv3 output.
pub fn parse_trace(text: &str) -> Result<Option<ImportedResults>, ValidationError> {
    let is_header =
        |line: &&str| REQUIRED_COLUMNS.iter().all(|name| line.to_lowercase().contains(&name.to_lowercase()));
    let Some(header) = text.split(['\n', '\r']).take(100).find(is_header) else {
        let is_statistics = text.lines().take(100).any(|line| line.contains("TotalDurationNs"));
        if is_statistics {
            return Err(ValidationError::from_message(
                "the file contains rocprofv3 statistics; use the *_kernel_trace.csv file instead",
            ));
        }
        return Ok(None);
    };
    let mut layout = None;
    let mut kernels = Vec::new();
    for row in csv::read_csv_rows(text, header).1 {
        let (line, row) = row.map_err(ValidationError::from_message)?;
        // Concatenated traces repeat the header.
        if let [Some(name_index), Some(start_index), Some(end_index)] =
            REQUIRED_COLUMNS.map(|name| row.iter().position(|cell| cell.eq_ignore_ascii_case(name)))
        {
            layout = Some((
                [name_index, start_index, end_index],
                row.len(),
                row.iter().position(|cell| cell.eq_ignore_ascii_case("Kind")),
            ));
            continue;
        }
        let Some(([name_index, start_index, end_index], column_count, kind_index)) =
            layout.filter(|_| row.iter().any(|cell| !cell.is_empty()))
        else {
            continue;
        };
        if row.len() < column_count || row.iter().skip(column_count).any(|cell| !cell.is_empty()) {
            return Err(ValidationError::new(
                format!("line {line}"),
                format!("the row has {} values, but the header has {column_count} columns", row.len()),
            ));
        }
        if row[name_index].is_empty()
            || kind_index.is_some_and(|kind_index| !row[kind_index].eq_ignore_ascii_case("KERNEL_DISPATCH"))
        {
            return Err(ValidationError::new(
                format!("line {line}"),
                "the row is not a kernel dispatch; remove totals and other rows",
            ));
        }
        let parse_timestamp = |column_index: usize| {
            let cell = &row[column_index];
            // A data frame may have converted the timestamps to floats, which are exact only up to about 9e15.
            let parse_float = || {
                cell.parse()
                    .ok()
                    .filter(|float: &f64| float.fract() == 0.0 && (0.0..9e15).contains(float) && cell.ends_with(".0"))
                    .map(|float| float as u64)
            };
            cell.parse::<u64>().ok().or_else(parse_float).ok_or_else(|| {
                ValidationError::new(
                    format!("line {line}"),
                    format!("`{cell}` is not an integer timestamp; use the unmodified output of rocprofv3"),
                )
            })
        };
        let start = parse_timestamp(start_index)?;
        let end = parse_timestamp(end_index)?;
        if end < start {
            let message = format!("`End_Timestamp` {end} is before `Start_Timestamp` {start}");
            return Err(ValidationError::new(format!("line {line}"), message));
        }
        if !row[name_index].starts_with(RUNTIME_KERNEL_PREFIX) {
            kernels.push((start, end));
        }
    }
    kernels.sort_unstable();
    let Some(&(first_start, _)) = kernels.first() else {
        return Err(ValidationError::from_message("the trace contains no application kernel"));
    };
    let last_end = kernels.iter().map(|(_, end)| *end).max().unwrap_or(first_start);
    let duration = last_end - first_start;
    let Some(total) = i64::try_from(duration).ok().filter(|total| *total > 0) else {
        let message = format!("the trace's duration of {duration} ns is outside the range 1 to 2^63 - 1");
        return Err(ValidationError::from_message(message));
    };
    let times = vec![Nanos(total)];
    let kernel_ns = kernels.iter().map(|(start, end)| Nanos((end - start).cast_signed())).collect();
    let records = vec![ResultRecord { times, kernel_ns, ..ResultRecord::default() }];
    Ok(Some(ImportedResults { device: None, problem: Problem::default(), records }))
}
