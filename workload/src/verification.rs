//! The settings outside the version that decide whether an execution passes, and their order by strictness.

use std::{collections::BTreeMap, time::Duration};

use crate::{Workload, kernel::Tolerance};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct VerificationSettings {
    pub timeout: Duration,
    /// The rule for each buffer. It is `None` if benchfleet compares no outputs.
    buffers: Option<BTreeMap<String, BufferRule>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct BufferRule {
    /// It is `None` unless the buffer is an output.
    tolerance: Option<Tolerance>,
    is_mutable: bool,
    is_partial: bool,
}

impl Workload {
    pub fn get_verification_settings(&self) -> VerificationSettings {
        let buffers = self.as_kernel().filter(|kernel| kernel.check).map(|kernel| {
            let rules = kernel.args.iter().map(|(name, arg)| {
                let tolerance = arg.output.then(|| kernel.resolve_tolerance(arg));
                (name.clone(), BufferRule { tolerance, is_mutable: arg.mutable, is_partial: arg.partial })
            });
            rules.collect()
        });
        VerificationSettings { timeout: self.timeout, buffers }
    }
}

impl VerificationSettings {
    /// Returns whether all outputs that pass under `self` also pass under `other`. A buffer that only one of them has
    /// is ignored, because the two then belong to different versions.
    pub fn is_as_strict_as(&self, other: &Self) -> bool {
        match (&self.buffers, &other.buffers) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(rules), Some(other_rules)) => rules
                .iter()
                .all(|(name, rule)| other_rules.get(name).is_none_or(|other_rule| rule.is_as_strict_as(other_rule))),
        }
    }
}

impl BufferRule {
    fn is_as_strict_as(&self, other: &Self) -> bool {
        let is_tolerance_as_strict = self.tolerance.zip(other.tolerance).is_none_or(|(tolerance, other)| {
            // Without `absolute`, that bound is derived from the expected values, so it is comparable only with itself.
            let is_absolute_as_strict = match (tolerance.absolute, other.absolute) {
                (Some(absolute), other_absolute) => absolute <= other_absolute.unwrap_or(0.0),
                (None, None) => true,
                (None, Some(_)) => tolerance.relative == Some(0.0),
            };
            tolerance.relative <= other.relative && is_absolute_as_strict
        });
        is_tolerance_as_strict && (other.is_mutable || !self.is_mutable) && (other.is_partial || !self.is_partial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT_RULE: BufferRule = BufferRule {
        tolerance: Some(Tolerance { relative: Some(1e-4), absolute: None }),
        is_mutable: false,
        is_partial: false,
    };

    fn build_settings(rule: BufferRule) -> VerificationSettings {
        VerificationSettings { timeout: Duration::ZERO, buffers: Some([("y".into(), rule)].into()) }
    }

    fn build_tolerance_settings(relative: f64, absolute: Option<f64>) -> VerificationSettings {
        build_settings(BufferRule { tolerance: Some(Tolerance { relative: Some(relative), absolute }), ..DEFAULT_RULE })
    }

    #[test]
    fn each_relaxation_is_less_strict_than_the_default() {
        let default_settings = build_settings(DEFAULT_RULE);
        assert!(default_settings.is_as_strict_as(&default_settings));
        for relaxed in [
            VerificationSettings::default(),
            build_tolerance_settings(1e-3, None),
            build_settings(BufferRule { is_mutable: true, ..DEFAULT_RULE }),
            build_settings(BufferRule { is_partial: true, ..DEFAULT_RULE }),
        ] {
            assert!(default_settings.is_as_strict_as(&relaxed), "{relaxed:?}");
            assert!(!relaxed.is_as_strict_as(&default_settings), "{relaxed:?}");
        }
    }

    #[test]
    fn explicit_and_derived_absolute_tolerances_are_not_ordered() {
        let derived = build_tolerance_settings(1e-4, None);
        let explicit = build_tolerance_settings(1e-4, Some(1e-6));
        assert!(!derived.is_as_strict_as(&explicit));
        assert!(!explicit.is_as_strict_as(&derived));
        assert!(explicit.is_as_strict_as(&build_tolerance_settings(1e-4, Some(1e-5))));
        assert!(build_tolerance_settings(1e-4, Some(0.0)).is_as_strict_as(&derived));
    }
}
