//! Collects the column names of an export.

use benchfleet_shared::values::Values;
use itertools::Itertools;

/// Returns the distinct keys of `rows` in order of first appearance.
pub fn collect_column_names<'a>(rows: impl Iterator<Item = &'a Values>) -> Vec<&'a String> {
    rows.flat_map(|values| values.0.keys()).unique().collect()
}
