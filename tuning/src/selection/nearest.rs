//! Finds the pick for a problem that may never have been measured. The exported header implements the same lookup in C.

use benchfleet_shared::{
    pick::Pick,
    values::{Problem, Scalar},
};

use super::serving::StoredPick;

/// Distances that differ by less than this are equal, so that rounding errors in logarithms have no effect.
pub const DISTANCE_TOLERANCE: f64 = 1e-9;

/// Returns `value` if it is a number. Strings and booleans have no distance, and must match exactly.
pub fn get_numeric_size(value: &Scalar) -> Option<f64> {
    value.as_f64().filter(|_| !matches!(value, Scalar::Bool(_)))
}

/// Applies a signed logarithm, which is also defined for zero and for negative sizes.
fn apply_log_scale(size: f64) -> f64 {
    size.abs().ln_1p().copysign(size)
}

/// Returns the sum of squared differences on the logarithmic scale, or `None` if the problems are not comparable.
pub fn compute_distance(measured: &Problem, requested: &Problem) -> Option<f64> {
    let compute_term = |(name, value): (&String, &Scalar)| match (get_numeric_size(value), requested.0.get(name)?) {
        (Some(measured_size), other) => {
            Some((apply_log_scale(measured_size) - apply_log_scale(get_numeric_size(other)?)).powi(2))
        }
        (None, other) => (value == other).then_some(0.0),
    };
    measured.0.iter().map(compute_term).sum::<Option<f64>>().filter(|_| measured.0.len() == requested.0.len())
}

/// Returns the nearest of one class's `picks` that is valid for `requested`. Of equally near picks, it returns the
/// first.
pub fn find_nearest_pick<'a>(
    picks: &'a [StoredPick],
    requested: &Problem,
    is_valid: impl Fn(&StoredPick) -> bool,
) -> Option<&'a Pick> {
    let mut best = (f64::INFINITY, None);
    for stored @ StoredPick { pick, .. } in picks {
        match compute_distance(&pick.problem, requested) {
            _ if pick.problem == *requested => return Some(pick),
            Some(distance)
                if distance < best.0 - DISTANCE_TOLERANCE && !stored.is_defective_elsewhere && is_valid(stored) =>
            {
                best = (distance, Some(pick))
            }
            _ => {}
        }
    }
    best.1
}
