//! Workloads: the TOML file, its expressions and spaces, validation, the version hash and launch plans.

mod bundle;
mod collector;
pub mod command;
mod definition;
mod element;
pub mod expr;
mod file;
mod identity;
#[cfg(test)]
mod identity_tests;
pub mod kernel;
mod membership;
mod one_of;
pub mod plan;
pub mod probe;
mod problems;
pub mod signature;
pub mod space;
#[cfg(test)]
mod tests;
mod validate;
mod verification;

pub use self::{
    bundle::{Bundle, MAX_FILE_BYTES},
    definition::{DEFAULT_BUDGET, KindProperties, Workload, WorkloadKind},
    element::ElementType,
    file::{FileError, MAX_WORKLOAD_BYTES, WorkloadFile},
    membership::SpaceFilter,
    validate::{MAX_BUDGET, SpaceSummary},
    verification::VerificationSettings,
};
