//! Formats command output as human-readable text or as JSON.

pub mod lists;
pub mod measurements;
pub mod nightly;
pub mod parameter_sensitivity;
pub mod picks;
pub mod portfolio;
pub mod probes;
pub mod runs;

use std::io::{
    ErrorKind, IsTerminal, Write, {self},
};

use comfy_table::{CellAlignment, Table, presets};
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use crate::args::GlobalArgs;

pub fn print_output<T: Serialize>(
    global: &GlobalArgs,
    value: &T,
    format_text: impl FnOnce(&T) -> String,
) -> anyhow::Result<()> {
    let output =
        if global.json { serde_json::to_string_pretty(value)? } else { strip_control_characters(&format_text(value)) };
    write_stdout(&format!("{}\n", output.trim_end()))
}

/// Writes `content` to standard output. Control characters are removed only if that is a terminal.
pub fn write_stdout(content: &str) -> anyhow::Result<()> {
    let content = if io::stdout().is_terminal() { &strip_control_characters(content) } else { content };
    match io::stdout().write_all(content.as_bytes()) {
        // The reader, such as `head`, has closed the pipe.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

/// Removes control characters, because names and logs from other users could contain terminal escape sequences.
pub fn strip_control_characters(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n' && character != '\t', "")
}

/// Formats a table, omitting columns that are empty in every row. A heading that starts with `>` is right-aligned.
pub fn format_table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let used_columns: Vec<_> = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(used_columns.iter().map(|&column| headings[column].trim_start_matches('>')));
    table.add_rows(rows.iter().map(|row| used_columns.iter().map(|&column| &row[column]).collect::<Vec<_>>()));
    for (column, &index) in table.column_iter_mut().zip(&used_columns) {
        column.set_padding((0, 2));
        if headings[index].starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

fn format_local_time(timestamp: Timestamp) -> String {
    timestamp.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M %Z").to_string()
}
