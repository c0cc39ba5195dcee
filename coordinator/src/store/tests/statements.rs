//! Checks every statement of the store against the schema.

use itertools::Itertools;

use super::fixture::TestDatabase;
use crate::store::{comparison, statement::Statement, table};

fn list_statements() -> Vec<Statement> {
    let sort_names = table::SORTABLE_COLUMNS.into_iter().chain(["gflops"]);
    let sort_orders = sort_names.flat_map(|name| [name.to_string(), format!("-{name}")]);
    let pages = sort_orders.map(|sort| table::build_page_statement(&sort));
    let comparisons = [false, true].map(comparison::build_entries_statement);
    inventory::iter::<Statement>.into_iter().cloned().chain(pages).chain(comparisons).collect()
}

#[tokio::test]
async fn every_statement_prepares() {
    let (_database, db) = TestDatabase::start().await;
    let statements = list_statements();
    assert!(statements.len() > 150, "only {} statements are registered", statements.len());
    let mut failures = Vec::new();
    for statement in &statements {
        if let Err(error) = db.prepare(statement.as_str()).await {
            failures.push(format!("{}\n{error:?}", statement.as_str()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn every_insert_names_its_columns() {
    let statements = list_statements();
    let inserts =
        statements.iter().flat_map(|statement| statement.as_str().split("INSERT INTO ").skip(1)).collect_vec();
    assert!(inserts.len() > 20, "only {} inserts were found", inserts.len());
    for insert in inserts {
        assert!(insert.split_whitespace().nth(1).unwrap().starts_with('('), "INSERT INTO {insert}");
    }
}
