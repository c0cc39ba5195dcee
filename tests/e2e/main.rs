//! These end-to-end tests run the `benchfleet` binary against a real Postgres server and a real OpenCL device.

mod api;
mod browser;
mod chaos;
mod commands;
mod conformance;
mod dashboard;
mod docs;
mod eligibility_model;
mod fake_agent;
mod faulty_nodes;
mod findings;
mod fleet;
mod harness;
mod history;
mod local;
mod native;
mod nightly;
mod operating;
mod pushed_picks;
mod scheduling;
mod search;
mod security;
mod selection;
mod upgrade;
mod verification;
mod voting;
