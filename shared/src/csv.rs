//! Reads CSV in the dialects that spreadsheets save, and writes CSV that is safe from formula injection.

use std::fmt::{Display, Write};

use indexmap::IndexSet;

use crate::values::{Scalar, Values};

/// Returns the separator, and the rows with their line numbers. The separator is detected from `header`, whose column
/// names contain none.
pub fn read_csv_rows<'a>(
    text: &'a str,
    header: &str,
) -> (u8, impl Iterator<Item = csv::Result<(u64, csv::StringRecord)>> + use<'a>) {
    let separator = b",;\t".iter().copied().find(|&byte| header.contains(char::from(byte))).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    let rows = reader.from_reader(text.as_bytes()).into_records();
    let attach_line_number = |row: csv::StringRecord| (row.position().map_or(0, csv::Position::line), row);
    (separator, rows.map(move |row| row.map(attach_line_number)))
}

/// Builds CSV row by row. A column is added when a row first uses it.
#[derive(Default)]
pub struct CsvBuilder {
    columns: IndexSet<String>,
    /// The completed rows, which may lack columns that were added later.
    rows: Vec<csv::StringRecord>,
    current_row: Vec<String>,
}

impl CsvBuilder {
    /// Starts a new row, which the `add_*` methods fill.
    pub fn start_row(&mut self) -> &mut Self {
        if !self.current_row.is_empty() {
            self.rows.push(self.current_row.as_slice().into());
            for cell in &mut self.current_row {
                cell.clear();
            }
        }
        self
    }

    pub fn add_number(&mut self, column: &str, number: impl Display) -> &mut Self {
        let column = self.columns.get_index_of(column).unwrap_or_else(|| self.columns.insert_full(column.into()).0);
        self.current_row.resize(self.columns.len(), String::new());
        write!(self.current_row[column], "{number}").expect("writing to a String cannot fail");
        self
    }

    pub fn add_text(&mut self, column: &str, text: impl Display) -> &mut Self {
        let text = text.to_string();
        let quote = if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
        self.add_number(column, format_args!("{quote}{text}"))
    }

    /// Adds a cell for each value, in a column with a name such as `params.TILE`.
    pub fn add_values(&mut self, group: &str, values: &Values) -> &mut Self {
        for (name, value) in &values.0 {
            let column = format!("{group}.{name}");
            if let Scalar::Text(text) = value {
                self.add_text(&column, text)
            } else {
                self.add_number(&column, value)
            };
        }
        self
    }

    pub fn to_csv(&self) -> String {
        if self.current_row.is_empty() {
            return String::new();
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        let header: csv::StringRecord = self.columns.iter().collect();
        let last_row = csv::StringRecord::from(self.current_row.as_slice());
        for row in [&header].into_iter().chain(&self.rows).chain([&last_row]) {
            let cells = row.iter().chain(std::iter::repeat("")).take(self.columns.len());
            writer.write_record(cells).expect("all rows have the same length, and writing to a Vec cannot fail");
        }
        String::from_utf8_lossy_owned(writer.into_inner().expect("flushing to a Vec cannot fail"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formula_text_is_escaped_but_negative_numbers_are_not() {
        let mut builder = CsvBuilder::default();
        builder.start_row().add_text("a", "=1+1").add_values("p", &Values::from_iter([("x", Scalar::Int(-3))]));
        builder.start_row().add_text("b", "x,\"y\"");
        assert_eq!(builder.to_csv(), "a,p.x,b\n'=1+1,-3,\n,,\"x,\"\"y\"\"\"\n");
    }
}
