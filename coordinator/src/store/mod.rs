//! Contains all SQL, in one file per subject. Each function takes a connection or a transaction, and the calling
//! service decides which.
//!
//! Locks are acquired in this order: schedules, runs, searches, and then devices or a track's derivation lock. Jobs and
//! trials are changed under their search's lock, or in a single statement.

pub mod agents;
pub mod catalogue;
pub mod checks;
pub mod comparison;
pub mod confirmations;
mod connection;
pub mod database;
pub mod defects;
pub mod definitions;
pub mod derived;
pub mod detectors;
pub mod devices;
pub mod failure_findings;
pub mod findings;
pub mod jobs;
pub mod leases;
pub mod measurements;
pub mod notifications;
pub mod overhead;
pub mod priors;
pub mod results;
pub mod retention;
pub mod runs;
pub mod schedules;
pub mod searches;
mod standings_codec;
mod statement;
pub mod table;
#[cfg(test)]
mod tests;
pub mod tokens;
pub mod trials;

pub use self::connection::Db;
