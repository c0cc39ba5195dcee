//! The coordinator's errors. `http` maps each to one status.

use std::error::Error as _;

use benchfleet_shared::validation::ValidationError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Validation(#[from] ValidationError),
    /// The request is valid, but conflicts with the current state.
    #[error("{0}")]
    Conflict(String),
    #[error("the database's schema has version {found}, but the latest supported is {known}; upgrade benchfleet")]
    NewerSchema { found: i64, known: i64 },
    #[error("the token is missing or wrong; send `Authorization: Bearer TOKEN`, or set BENCHFLEET_TOKEN")]
    Unauthorized,
    #[error("database: {0}{cause}", cause = .0.source().map_or_default(|cause| format!(": {cause}")))]
    Database(tokio_postgres::Error),
    #[error("database: {0}")]
    Pool(deadpool_postgres::PoolError),
    #[error("cannot migrate the database's schema: {0}")]
    Migration(#[from] refinery::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        // SQLSTATE classes 22 (data exception) and 54 (program limit exceeded) are caused by the request's data, such
        // as a NUL in a name.
        match error.as_db_error().filter(|error| ["22", "54"].contains(&&error.code().code()[..2])) {
            Some(db_error) => Self::Invalid(format!("the database rejected a value: {}", db_error.message())),
            None => Self::Database(error),
        }
    }
}

impl From<deadpool_postgres::PoolError> for Error {
    fn from(error: deadpool_postgres::PoolError) -> Self {
        match error {
            deadpool_postgres::PoolError::Backend(error) => Self::Database(error),
            other => Self::Pool(other),
        }
    }
}
