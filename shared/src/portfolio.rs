//! Portfolios: small sets of descriptors that together perform best across all problems and device classes.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    measurement::{Nanos, VerificationLevel, get_default_track},
    schema::TimestampSchema,
    values::{Descriptor, Problem},
};

pub const MAX_MEMBERS: usize = 1000;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PortfolioQuery {
    pub n: usize,
    #[serde(default = "get_default_track")]
    pub track: String,
    pub stack: Option<String>,
    /// Selects these device classes, separated by `;`.
    pub class: Option<String>,
    /// Selects the problems with these values, such as `m=512,n=512;m=64`.
    pub problem: Option<String>,
    /// The weights of problems, such as `m=512:3;m=64:0.5`. The first match applies; the default weight is 1.
    pub weight: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Portfolio {
    /// The weighted geometric mean of the served cells' efficiencies; 0 if none is served.
    pub efficiency: f64,
    /// Whether it is proven that no set of this size is better.
    pub optimal: bool,
    pub descriptors: Vec<PortfolioMember>,
    /// The descriptor that would be added if the portfolio had one more member.
    pub next: Option<PortfolioMember>,
    pub cells: Vec<ServedCell>,
    pub worst: Option<ServedCell>,
    pub unserved: Vec<PortfolioCell>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Member")]
pub struct PortfolioMember {
    pub params: Descriptor,
    /// The weakest verification in the cells that the member serves.
    pub check: VerificationLevel,
    /// The oldest of the member's latest measurements in those cells.
    #[schemars(with = "TimestampSchema")]
    pub measured_at: Timestamp,
    /// The combined efficiency of this member and the preceding ones. `served` counts the cells that they serve.
    pub efficiency: f64,
    pub served: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Cell")]
pub struct PortfolioCell {
    pub problem: Problem,
    pub device_class: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ServedCell {
    #[serde(flatten)]
    pub cell: PortfolioCell,
    /// An index into `descriptors`.
    pub member: usize,
    /// Whether the times are from a version or stack that has been superseded.
    pub stale: bool,
    pub total_ns: Nanos,
    /// How the member's outputs were verified in this cell.
    pub check: VerificationLevel,
    /// The date of the member's latest measurement in this cell.
    #[schemars(with = "TimestampSchema")]
    pub measured_at: Timestamp,
    /// The best known time divided by the member's time.
    pub efficiency: f64,
}
