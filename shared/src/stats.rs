//! Robust statistics on slices. Every function returns NaN for an empty slice.

/// The standard error of a median, as a multiple of that of the mean: sqrt(pi / 2).
pub const MEDIAN_ERROR_FACTOR: f64 = 1.2533;
/// The half-width of a 95% interval of a normal distribution, in standard deviations.
pub const NORMAL_QUANTILE_95: f64 = 1.96;

/// Returns the `q` quantile, with linear interpolation between ranks.
pub fn compute_quantile(values: &[f64], q: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let Some(last_index) = sorted.len().checked_sub(1) else { return f64::NAN };
    let rank = q * last_index as f64;
    let low = sorted[rank.floor() as usize];
    let high = sorted[rank.ceil() as usize];
    low + (high - low) * rank.fract()
}

pub fn compute_median(values: &[f64]) -> f64 {
    compute_quantile(values, 0.5)
}

pub fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Returns the sample standard deviation, or NaN for a single value.
pub fn compute_std_dev(values: &[f64]) -> f64 {
    let center = compute_mean(values);
    (values.iter().map(|value| (value - center).powi(2)).sum::<f64>() / values.len().saturating_sub(1) as f64).sqrt()
}

/// Returns the mean of the fastest five sixths. Interference only adds time, so only the slowest values are dropped.
pub fn compute_trimmed_mean(values: &[f64]) -> f64 {
    let mut fastest = values.to_vec();
    fastest.sort_unstable_by(f64::total_cmp);
    fastest.truncate(values.len() - values.len() / 6);
    compute_mean(&fastest)
}

/// Returns the median absolute deviation, scaled to match the standard deviation of normally distributed data.
pub fn compute_scaled_mad(values: &[f64]) -> f64 {
    let center = compute_median(values);
    1.4826 * compute_median(&values.iter().map(|value| (value - center).abs()).collect::<Vec<_>>())
}

/// Returns the standard error of the median. It is infinite for a single value.
pub fn compute_median_standard_error(values: &[f64]) -> f64 {
    match values.len() {
        1 => f64::INFINITY,
        count => MEDIAN_ERROR_FACTOR * compute_scaled_mad(values) / (count as f64 - 1.0).sqrt(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantile_interpolates_between_ranks() {
        assert_eq!(compute_median(&[4.0, 1.0, 3.0, 2.0]), 2.5);
        assert_eq!([0.0, 0.25, 1.0].map(|q| compute_quantile(&[10.0, 30.0, 20.0], q)), [10.0, 15.0, 30.0]);
    }

    #[test]
    fn outlier_changes_neither_median_nor_spread() {
        let baseline = [9.0, 10.0, 10.0, 11.0, 12.0];
        let with_outlier = [9.0, 10.0, 10.0, 11.0, 1e9];
        assert_eq!(compute_median(&baseline), compute_median(&with_outlier));
        assert_eq!(compute_scaled_mad(&baseline), compute_scaled_mad(&with_outlier));
    }

    #[test]
    fn trimmed_mean_drops_the_slowest_sixth() {
        assert_eq!(compute_trimmed_mean(&[1e9, 1.0, 2.0, 3.0, 4.0, 5.0]), 3.0);
    }

    #[test]
    fn degenerate_input_returns_nan_infinity_or_zero() {
        assert!(compute_median(&[]).is_nan());
        assert!(compute_median_standard_error(&[]).is_nan());
        assert_eq!(compute_median_standard_error(&[5.0]), f64::INFINITY);
        assert_eq!(compute_median_standard_error(&[5.0; 4]), 0.0);
    }
}
