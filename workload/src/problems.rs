//! Reads problems from a CSV file: a header of names, then a row for each problem.

use benchfleet_shared::{
    csv,
    validation::{ErrorPath, ValidationError},
    values::{Problem, Scalar},
};
use itertools::Itertools;

/// Parses CSV `text` into problems. Each error starts with the line number.
pub fn parse_problems(text: &str) -> Result<Vec<Problem>, ValidationError> {
    let is_content = |line: &&str| line.contains(char::is_alphanumeric) && !is_comment_or_directive(line);
    let header = text.trim_start_matches('\u{feff}').lines().find(is_content).unwrap_or_default();
    let (separator, rows) = csv::read_csv_rows(text, header);
    let mut names: Vec<String> = Vec::new();
    let mut problems: Vec<Problem> = Vec::new();
    for row in rows {
        let (line, record) = row.map_err(ValidationError::from_message)?;
        let cell_count = record
            .iter()
            .collect_vec()
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last_index| last_index + 1);
        let cells = record.iter().take(cell_count).collect_vec();
        if cells.first().is_none_or(|first_cell| is_comment_or_directive(first_cell)) {
            continue;
        }
        let location = format!("line {line}");
        if names.is_empty() {
            names = read_header(&cells).at_path(location)?;
        } else {
            problems.push(read_row(&names, &cells, problems.first(), separator).at_path(location)?);
        }
    }
    Ok(problems)
}

/// Returns whether `text` starts a comment or Excel's `sep=;` directive. A spreadsheet's `#DIV/0!` is neither.
fn is_comment_or_directive(text: &str) -> bool {
    text == "#" || text.starts_with("# ") || text.starts_with("sep=")
}

fn read_header(cells: &[&str]) -> Result<Vec<String>, ValidationError> {
    if let Some(cell) = cells.iter().filter(|cell| !cell.is_empty()).find(|cell| {
        !cell.starts_with(|character: char| character.is_ascii_alphabetic() || character == '_') || cell.contains(' ')
    }) {
        return Err(ValidationError::from_message(format!(
            "the first row must name the columns, such as m,n,k, but it contains `{cell}`"
        )));
    } else if let Some(name) = cells.iter().filter(|cell| !cell.is_empty()).duplicates().next() {
        return Err(ValidationError::from_message(format!("two columns are named `{name}`")));
    }
    Ok(cells.iter().map(|&cell| cell.into()).collect())
}

fn read_row(
    names: &[String],
    cells: &[&str],
    first_problem: Option<&Problem>,
    separator: u8,
) -> Result<Problem, ValidationError> {
    if cells.len() != names.len() {
        return Err(ValidationError::from_message(format!(
            "the row has {} values, but the header has {} columns: {}",
            cells.len(),
            names.len(),
            names.join(", ")
        )));
    }
    let parse_cell = |(name, &cell): (&String, &&str)| {
        let value = Scalar::from_unquoted_text(cell);
        let is_text = |value: &Scalar| matches!(value, Scalar::Text(_));
        let has_only_digits_and_separators = cell.starts_with(|character: char| character.is_ascii_digit())
            && cell
                .chars()
                .all(|character| character.is_ascii_digit() || character.is_whitespace() || ".,'".contains(character));
        // In locales where the dot is the thousands separator, the comma is the decimal separator, so it cannot be the
        // column separator.
        let has_ambiguous_dot = (separator != b',' || names.len() == 1)
            && cell.split_once('.').is_some_and(|(integer_part, fraction)| {
                (1..=3).contains(&integer_part.len()) && !integer_part.starts_with('0') && fraction.len() == 3
            });
        if cell.is_empty() {
            Err(ValidationError::from_message(format!("`{name}` has no value")))
        } else if has_only_digits_and_separators && (is_text(&value) || has_ambiguous_dot) {
            Err(ValidationError::from_message(format!(
                "`{cell}` is ambiguous; write `{name}` without a thousands separator, such as 1024 or 1.0240"
            )))
        } else if first_problem.is_some_and(|first_problem| is_text(&first_problem.0[name]) != is_text(&value)) {
            Err(ValidationError::from_message(format!(
                "`{name}` is `{cell}` in this row, which mixes numbers and text in one column"
            )))
        } else {
            Ok((name.clone(), value))
        }
    };
    // A column without a name is padding or the index of a data frame.
    names.iter().zip(cells).filter(|(name, _)| !name.is_empty()).map(parse_cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spreadsheet_exports_parse_like_plain_csv() {
        let expected = parse_problems("m,layout\n1024,NT\n8,NN\n").unwrap();
        assert_eq!(expected.iter().join("; "), "m=1024 layout=NT; m=8 layout=NN");
        assert_eq!(parse_problems("alpha,n\n1.125,2\n").unwrap()[0].to_string(), "alpha=1.125 n=2");
        for csv_text in [
            "\u{feff}m,layout\r\n1024,NT\r\n8,NN",
            "sep=;\nm;;layout\n1024;;NT\n8;;NN\n",
            ",m,layout\n0,1024,NT\n1,8,NN\n",
            "m;layout;\n1024;NT;\n;;\n8;NN;\n",
            "# shapes\n\nm\tlayout\n1024.0\tNT\n\n8\tNN\n",
            "\"m\", layout\n1.024E+03, NT\n\"8\",NN\n",
        ] {
            assert_eq!(parse_problems(csv_text).as_ref(), Ok(&expected), "unexpected problems for {csv_text:?}");
        }
    }

    #[test]
    fn invalid_or_ambiguous_csv_is_rejected_with_the_line_number() {
        for (csv_text, expected_prefix) in [
            ("1,2\n3,4\n", "line 1: the first row must name"),
            ("m,n\n1,2\n#DIV/0!,2\n", "line 3: `m` is `#DIV/0!`"),
            ("m,m\n1,2\n", "line 1: two columns"),
            ("m,n\n1,2\n3\n", "line 3: the row has 1 values"),
            ("m,n\n,2\n", "line 2: `m` has no value"),
            ("m,n\n\"1,024\",2\n", "line 2: `1,024` is ambiguous"),
            ("m;n\n1.024;2\n", "line 2: `1.024` is ambiguous"),
            ("m\n1.024\n", "line 2: `1.024` is ambiguous"),
            ("m,n\n1,2\nTotal,2\n", "line 3: `m` is `Total`"),
        ] {
            let error = parse_problems(csv_text).unwrap_err().to_string();
            assert!(error.starts_with(expected_prefix), "expected `{expected_prefix}` for {csv_text:?}, got: {error}");
        }
    }
}
