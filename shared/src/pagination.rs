//! Filters and pagination for the API's lists. By default a list is complete, unless it has a default `limit`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measurement::Status;

pub const MAX_LIMIT: u32 = 100_000;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NameQuery {
    /// Selects the names that contain this text.
    pub contains: Option<String>,
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeviceQuery {
    pub node: Option<String>,
    pub class: Option<String>,
    pub online: Option<bool>,
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunQuery {
    pub track: Option<String>,
    pub schedule: Option<String>,
    pub workload: Option<String>,
    /// The maximum number of runs; 50 by default.
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FailureQuery {
    pub workload: Option<String>,
    pub status: Option<Status>,
    /// The maximum number of failures; 1,000 by default.
    pub limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

pub fn select_page<T>(items: impl IntoIterator<Item = T>, limit: Option<u32>, offset: u32) -> Vec<T> {
    items.into_iter().skip(offset as usize).take(limit.map_or(usize::MAX, |limit| limit as usize)).collect()
}

impl NameQuery {
    pub fn filter_items<T>(&self, items: Vec<T>, get_name: impl Fn(&T) -> &str) -> Vec<T> {
        let is_match = |item: &T| self.contains.as_ref().is_none_or(|text| get_name(item).contains(text));
        select_page(items.into_iter().filter(is_match), self.limit, self.offset)
    }
}
