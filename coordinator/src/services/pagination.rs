//! Validates the page size of a request.

use benchfleet_shared::pagination::MAX_LIMIT;

use crate::error::{Error, Result};

pub(super) fn resolve_page_limit(requested_limit: Option<u32>, default_limit: u32) -> Result<u32> {
    let limit = requested_limit.unwrap_or(default_limit);
    if limit > MAX_LIMIT {
        return Err(Error::Invalid(format!(
            "limit: {limit} exceeds the maximum of {MAX_LIMIT}; paginate with `offset`"
        )));
    }
    Ok(limit)
}
