use benchfleet_shared::{
    ids::{ContentHash, DeviceId},
    measurement::VerificationLevel,
};

use super::*;

/// Parses results such as `a0 search ok, b1 nightly crashed`, one day apart. The device `b1` is on the node `b`. The
/// purpose `pushed` stands for none, and a fourth word marks a result that is not applicable.
pub fn parse_history(text: &str) -> Vec<Evidence> {
    let parse_result = |(day, text): (i64, &str)| {
        let words = text.split_whitespace().collect_vec();
        Evidence {
            device: DeviceId::from_identity(&words[0]),
            node: ContentHash::from_identity(&words[0].get(..1)),
            purpose: serde_json::from_value(words[1].into()).ok(),
            status: words[2].parse().unwrap(),
            check: VerificationLevel::Verified,
            at: Timestamp::from_second(day * 86_400).unwrap(),
            is_applicable: words.len() == 3,
        }
    };
    (0..).zip(text.split(',')).map(parse_result).collect()
}

#[track_caller]
fn assert_assessments(cases: &[(&str, &str)]) {
    for (history, expected) in cases {
        let actual = match assess_descriptor(parse_history(history)) {
            Eligibility::Eligible(_) => "eligible".into(),
            Eligibility::Untested => "untested".into(),
            Eligibility::Failed(failure) => failure.status.to_string(),
        };
        assert_eq!(actual, *expected, "{history}");
    }
}

#[test]
fn result_under_other_settings_says_nothing() {
    assert_assessments(&[
        ("a0 final ok looser", "untested"),
        ("a0 search wrong_result stricter, a0 search ok", "eligible"),
        ("a0 final ok looser, a0 search wrong_result", "wrong_result"),
    ]);
}

#[test]
fn after_a_success_only_defects_and_timeouts_while_tuning_count() {
    assert_assessments(&[
        ("a0 nightly compile_error", "compile_error"),
        ("a0 final ok, a0 search compile_error", "eligible"),
        ("a0 final ok, a0 nightly timeout", "eligible"),
        ("a0 search ok, a0 final timeout", "timeout"),
        ("a0 final ok, a0 nightly wrong_result", "wrong_result"),
    ]);
}

#[test]
fn wrong_result_is_cleared_only_by_a_new_search_trial_and_a_final() {
    assert_assessments(&[
        ("a0 final wrong_result, a0 nightly ok, a0 final ok", "wrong_result"),
        ("a0 final wrong_result, a0 search ok", "wrong_result"),
        ("a0 final wrong_result, a0 search ok, a0 final ok", "eligible"),
        ("a0 final crashed, a0 search ok", "eligible"),
        ("a0 final timeout, a0 control ok", "eligible"),
    ]);
    assert!(is_barred_from_finals(&parse_history("a0 search ok, a0 nightly wrong_result")));
    assert!(!is_barred_from_finals(&parse_history("a0 final wrong_result, a0 search ok")));
    assert!(!is_barred_from_finals(&parse_history("a0 search ok, a0 final timeout")));
}

#[test]
fn one_node_does_not_overrule_another() {
    assert_assessments(&[
        ("a0 final ok, b0 final wrong_result, b1 nightly wrong_result", "eligible"),
        ("a0 final ok, b0 final wrong_result, c0 confirmation wrong_result", "wrong_result"),
        ("a0 final ok, a1 final wrong_result", "eligible"),
        ("a0 final ok, a1 final wrong_result, a2 confirmation wrong_result", "wrong_result"),
    ]);
    let mut history = parse_history("a0 final ok, b0 final wrong_result");
    history[1].at += MAX_DISPUTING_AGE;
    assert!(assess_descriptor(history).is_defective());
}

#[test]
fn disputed_failure_expires_after_a_month_of_passed_checks() {
    let mut history = parse_history("b0 nightly crashed, a0 nightly ok, c0 nightly crashed");
    assert!(assess_descriptor(history.clone()).is_defective());
    for result in &mut history[1..] {
        result.at += MAX_DISPUTING_AGE;
    }
    assert!(assess_descriptor(history).is_eligible());
}

#[test]
fn pushed_wrong_result_on_any_device_disqualifies() {
    assert_assessments(&[
        ("a0 pushed wrong_result, b0 pushed ok", "wrong_result"),
        ("a0 pushed crashed, b0 pushed ok", "eligible"),
        ("a0 pushed ok, b0 pushed launch_error", "launch_error"),
    ]);
}
