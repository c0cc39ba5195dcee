//! `table`: prints the performance table as text, as CSV, or as a summary for each parameter value.

use anyhow::{Result, ensure};
use benchfleet_shared::{
    client::Client,
    csv::CsvBuilder,
    pagination::MAX_LIMIT,
    table::{PerformanceTable, TableQuery},
};

use crate::{
    UsageError,
    args::{GlobalArgs, TableArgs},
    show,
};

/// The number of rows in text output if `--limit` is not specified.
const DEFAULT_TEXT_ROW_LIMIT: u32 = 40;

pub async fn print_table(global: &GlobalArgs, client: &Client, args: TableArgs) -> Result<()> {
    let TableArgs { name, class, node, run, status, r#where, sort, limit, csv, summary } = args;
    ensure!(!(csv && global.json), UsageError("specify --csv or --json, not both".into()));
    let row_limit = limit.unwrap_or(if csv || summary || global.json { u32::MAX } else { DEFAULT_TEXT_ROW_LIMIT });
    let r#where = (!r#where.is_empty()).then(|| r#where.join(","));
    let mut query = TableQuery {
        track: global.resolve_track(),
        class,
        node,
        run,
        status,
        r#where,
        sort,
        limit: None,
        offset: 0,
        after: None,
    };
    let mut table = PerformanceTable { rows: Vec::new() };
    let mut csv_table = CsvBuilder::default();
    let mut remaining_count = row_limit;
    while remaining_count > 0 {
        let page_size = remaining_count.min(MAX_LIMIT);
        query.limit = Some(page_size);
        let page = client.get_table(&name, &query).await?.rows;
        remaining_count = if page.len() < page_size as usize { 0 } else { remaining_count - page_size };
        query.after = page.last().map(|row| row.id);
        if csv { show::measurements::append_csv_rows(&mut csv_table, &page) } else { table.rows.extend(page) }
    }
    if summary {
        table.rows.retain(|row| row.variant.is_none());
        show::print_output(
            global,
            &show::parameter_sensitivity::SensitivitySummary::from_rows(&table.rows),
            show::parameter_sensitivity::SensitivitySummary::to_text,
        )
    } else if csv {
        show::write_stdout(&csv_table.to_csv())
    } else {
        let is_truncated = limit.is_none() && table.rows.len() == row_limit as usize;
        let truncation_notice =
            if is_truncated { "There may be more rows: specify --limit, or --csv for all." } else { "" };
        show::print_output(global, &table, |table| {
            show::measurements::format_measurements(&table.rows) + truncation_notice
        })
    }
}
