//! Reads the `performance` view.

use benchfleet_shared::{
    measurement::Nanos,
    table::{TableQuery, TableRow},
    values::Values,
};
use postgres_types::Json;

use super::{
    connection::{Db, Row},
    statement::Statement,
};
use crate::error::Result;

pub const SORTABLE_COLUMNS: [&str; 9] =
    ["total_ns", "min_ns", "spread_ns", "measured_at", "run", "node", "device_class", "status", "samples"];

/// Builds the query for one page. Only a name in [`SORTABLE_COLUMNS`] is interpolated into the statement; any other
/// sort key is passed as `$8`.
pub(super) fn build_page_statement(sort: &str) -> Statement {
    let (name, direction, comparison) = sort.strip_prefix('-').map_or((sort, "ASC", ">"), |name| (name, "DESC", "<"));
    let json_expression = "coalesce(metrics -> $8, params::jsonb -> $8, problem::jsonb -> $8)";
    let sort_expression = SORTABLE_COLUMNS.into_iter().find(|column| *column == name).unwrap_or(json_expression);
    let cursor_value = format!("(SELECT {sort_expression} FROM performance WHERE id = $11)");
    // The inner query selects only ids, so that full rows are read only for the requested page.
    Statement::from_generated(format!(
        "SELECT p.*
         FROM unnest(array(
             SELECT id
             FROM performance
             WHERE workload = $1 AND track = $2 AND $8::text IS NOT NULL
                 AND coalesce(device_class = $3, true)
                 AND coalesce(node = $4, true)
                 AND ($5::bigint IS NULL OR run = $5)
                 AND coalesce(status = $6, true)
                 AND ($7::jsonb = '{{}}' OR problem::jsonb || params::jsonb @> $7)
                 AND ($11::uuid IS NULL OR CASE
                     WHEN {sort_expression} IS NOT DISTINCT FROM {cursor_value} THEN id > $11
                     ELSE coalesce({sort_expression} {comparison} {cursor_value}, {sort_expression} IS NULL)
                 END)
             ORDER BY {sort_expression} {direction} NULLS LAST, id
             LIMIT $9 OFFSET $10
         )) WITH ORDINALITY page (key, ordinal),
             LATERAL (SELECT * FROM performance WHERE id = key OFFSET 0) p
         ORDER BY ordinal"
    ))
}

pub async fn list_table_rows(
    db: &impl Db,
    workload: &str,
    query: &TableQuery,
    value_filter: &Values,
    limit: u32,
) -> Result<Vec<TableRow>> {
    let sort = query.sort.as_deref().unwrap_or("total_ns");
    let name = sort.strip_prefix('-').unwrap_or(sort);
    let TableQuery { track, class, node, run, status, offset, after, .. } = query;
    let value_filter = Json(value_filter);
    let limit = i64::from(limit);
    let offset = i64::from(*offset);
    // The statement is not prepared, so that the planner can eliminate the filters that are not set.
    let rows = db
        .query_unprepared(
            build_page_statement(sort),
            &[&workload, track, class, node, run, status, &value_filter, &name, &limit, &offset, after],
        )
        .await?;
    let read_row = |row: &Row| {
        let get_times = |column| row.get::<Option<Vec<Nanos>>>(column).unwrap_or_default();
        TableRow {
            id: row.get("id"),
            run: row.get("run"),
            purpose: row.get("purpose"),
            measured_at: row.get("measured_at"),
            node: row.get("node"),
            device: row.get("device"),
            device_class: row.get("device_class"),
            version: row.get("version"),
            stack: row.get("stack"),
            problem: row.get_json("problem"),
            params: row.get_json("params"),
            launches: row.get_optional_json("launches").unwrap_or_default(),
            status: row.get("status"),
            samples: row.get("samples"),
            stopped_early: row.get("cut_short"),
            total_ns: row.get("total_ns"),
            min_ns: row.get("min_ns"),
            spread_ns: row.get("spread_ns"),
            uncertainty: row.get("uncertainty"),
            kernel_ns: get_times("kernel_ns"),
            kernel_min_ns: get_times("kernel_min_ns"),
            kernel_spread_ns: get_times("kernel_spread_ns"),
            metrics: row.get_optional_json("metrics").unwrap_or_default(),
            variant: row.get("variant"),
            labels: row.get_optional_json("labels").unwrap_or_default(),
            message: row.get("message"),
        }
    };
    Ok(rows.iter().map(read_row).collect())
}
