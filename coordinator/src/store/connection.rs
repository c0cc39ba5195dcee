//! Runs statements on a connection or in a transaction, and reads their rows.

use deadpool_postgres::GenericClient;
use postgres_types::{FromSql, Json, ToSql};
use serde::de::DeserializeOwned;

use super::statement::Statement;
use crate::error::Result;

pub type QueryParameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A result row. Its columns can be read only by name.
pub struct Row(tokio_postgres::Row);

impl Row {
    pub fn get<'a, T: FromSql<'a>>(&'a self, column: &str) -> T {
        self.0.get(column)
    }

    pub fn get_json<T: DeserializeOwned>(&self, column: &str) -> T {
        self.get::<Json<T>>(column).0
    }

    pub fn get_optional_json<T: DeserializeOwned>(&self, column: &str) -> Option<T> {
        self.get::<Option<Json<T>>>(column).map(|json| json.0)
    }
}

/// A connection or a transaction.
pub trait Db: Sync {
    /// Returns the result rows. The statement is prepared once per connection.
    fn query_rows(&self, statement: Statement, args: QueryParameters) -> impl Future<Output = Result<Vec<Row>>> + Send;

    /// Returns the result rows, and plans the statement for these `args`. Use it where the best plan depends on them.
    fn query_unprepared(
        &self,
        statement: Statement,
        args: QueryParameters,
    ) -> impl Future<Output = Result<Vec<Row>>> + Send;

    /// Returns whether any row was changed.
    fn execute_statement(
        &self,
        statement: Statement,
        args: QueryParameters,
    ) -> impl Future<Output = Result<bool>> + Send;

    fn query_row(
        &self,
        statement: Statement,
        args: QueryParameters,
    ) -> impl Future<Output = Result<Option<Row>>> + Send {
        async move { Ok(self.query_rows(statement, args).await?.pop()) }
    }

    /// Returns the values of a statement that has one column.
    fn query_column<T: for<'a> FromSql<'a>>(
        &self,
        statement: Statement,
        args: QueryParameters,
    ) -> impl Future<Output = Result<Vec<T>>> + Send {
        async move { Ok(self.query_rows(statement, args).await?.iter().map(|row| row.0.get(0)).collect()) }
    }
}

impl<T: GenericClient> Db for T {
    async fn query_rows(&self, statement: Statement, args: QueryParameters<'_>) -> Result<Vec<Row>> {
        let prepared = self.prepare_cached(statement.as_str()).await?;
        Ok(self.query(&prepared, args).await?.into_iter().map(Row).collect())
    }

    async fn query_unprepared(&self, statement: Statement, args: QueryParameters<'_>) -> Result<Vec<Row>> {
        Ok(self.query(statement.as_str(), args).await?.into_iter().map(Row).collect())
    }

    async fn execute_statement(&self, statement: Statement, args: QueryParameters<'_>) -> Result<bool> {
        let prepared = self.prepare_cached(statement.as_str()).await?;
        Ok(self.execute(&prepared, args).await? > 0)
    }
}
