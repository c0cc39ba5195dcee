//! Tests the store on a real Postgres, without the binary.

mod fixture;
mod measurements;
mod queue;
mod statements;
