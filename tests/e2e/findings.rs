//! This module tests the findings and comparisons that are computed from pushed measurements.

use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::SliceRandom};
use serde_json::{Value, json};

use crate::{
    api::{build_record, push_records},
    harness::Fleet,
};

/// Returns 30 nights of records for three devices. The second kernel regresses on day 11, and the device on node `n2`
/// slows down on day 21.
fn generate_history(workload: &str) -> Vec<Value> {
    let mut rng = SmallRng::seed_from_u64(1);
    let build_nightly_record = |(day, device): (i64, i64)| {
        let slowdown_factor = rng.random_range(0.995..1.005) * if device == 2 && day > 20 { 1.2 } else { 1.0 };
        let kernel_times = [6e5, if day > 10 { 5e5 } else { 4e5 }].map(|time| (time * slowdown_factor) as i64);
        let overrides = json!({
            "measured_at": format!("2026-01-{day:02}T03:0{device}:00Z"),
            "version": if day > 10 { "v2" } else { "v1" },
            "labels": {"host": "same", "revision": format!("r{day}")},
            "samples": [{"total_ns": kernel_times[0] + kernel_times[1], "kernel_ns": kernel_times}],
        });
        build_record(workload, 0, &format!("n{device}"), 0, overrides)
    };
    (1..=30).cartesian_product(0..3).map(build_nightly_record).collect()
}

fn get_active_findings(fleet: &Fleet, workload: &str) -> Vec<Value> {
    let findings =
        fleet.call_api(&format!("findings?workload={workload}"), None)["findings"].as_array().unwrap().clone();
    let strip_identifiers = |mut finding: Value| {
        finding["id"].take();
        finding["workload"].take();
        finding
    };
    findings.into_iter().filter(|finding| finding["withdrawn"] == false).map(strip_identifiers).collect()
}

#[test]
fn findings_report_what_changed_and_are_independent_of_arrival_order() {
    let fleet = Fleet::start("");
    push_records(&fleet, &generate_history("bulk"));
    let findings = get_active_findings(&fleet, "bulk");
    let [slow_device, regression] = &findings[..] else { panic!("{findings:#?}") };
    assert_eq!(slow_device["kind"], "slow_device");
    assert_eq!(slow_device["node"], "n2");
    assert_eq!(slow_device["since"], "2026-01-21T03:02:00Z");
    assert_eq!(regression["kind"], "regression");
    assert_eq!(regression["since"], "2026-01-11T03:00:00Z");
    assert_eq!(regression["detected_at"], "2026-01-13T03:00:00Z");
    assert_eq!(regression.get("node"), Some(&Value::Null));
    assert_eq!(regression["kernel"]["index"], 1);
    assert!((regression["change_pct"].as_f64().unwrap() - 10.0).abs() < 1.0);
    let expected_changes =
        json!([{"what": "label revision", "from": "r10", "to": "r11"}, {"what": "source", "from": "v1", "to": "v2"}]);
    assert_eq!(regression["changed"], expected_changes);

    let mut rng = SmallRng::seed_from_u64(2);
    for (workload, shuffle_window, batch_size) in [("nightly", 3, 1), ("shuffled", 90, 10)] {
        let mut records = generate_history(workload);
        for window in records.chunks_mut(shuffle_window) {
            window.shuffle(&mut rng);
        }
        for batch in records.chunks(batch_size) {
            push_records(&fleet, batch);
            get_active_findings(&fleet, workload);
        }
        assert_eq!(get_active_findings(&fleet, workload), findings, "{workload}");
    }
    assert_eq!(
        fleet.machine.run_json("findings nightly")["findings"].as_array().unwrap().len(),
        2,
        "no finding must have been raised and then withdrawn"
    );
}

#[test]
fn acknowledged_or_withdrawn_finding_stays_listed() {
    let fleet = Fleet::start("");
    let build_dated_record = |day: i64, total_ns, overrides: Value| {
        let mut record = build_record("w", 0, "n", total_ns, overrides);
        record["measured_at"] = format!("2026-01-{day:02}T03:00:00Z").into();
        record
    };
    push_records(
        &fleet,
        &(1..=8)
            .map(|day| build_dated_record(day, 1000, json!({})))
            .chain([11, 15, 19].map(|day| build_dated_record(day, 2000, json!({}))))
            .collect_vec(),
    );
    fleet
        .machine
        .run_command("findings --open")
        .assert_exit_code(0)
        .assert_output_contains("regression")
        .assert_output_contains("+100.0%");
    fleet.machine.run_command("acknowledge 1 --note known").assert_exit_code(0);
    fleet.machine.run_command("findings --open").assert_output_contains("No findings");
    fleet.machine.run_command("findings").assert_output_contains("acknowledged: known");
    // Late records for the days in between turn the three slow measurements into isolated outliers.
    push_records(&fleet, &[9, 10, 12, 13, 14, 16, 17, 18].map(|day| build_dated_record(day, 1000, json!({}))));
    push_records(&fleet, &[build_dated_record(20, 0, json!({"status": "timeout", "samples": []}))]);
    fleet
        .machine
        .run_command("findings")
        .assert_output_contains("withdrawn: known")
        .assert_output_contains("n GPU-0 could not be measured on w: timeout");
    push_records(&fleet, &[build_dated_record(21, 1000, json!({}))]);
    assert_eq!(fleet.machine.run_json("findings")["unmeasured"], json!([]));
}

#[test]
fn compare_fails_on_software_regressions_and_corrects_for_device_speed() {
    let fleet = Fleet::start("");
    let build_revision_record = |revision: &str, node, total_ns| {
        build_record("w", 0, node, total_ns, json!({"labels": {"revision": revision}}))
    };
    let failure = json!({"track": "bad", "status": "wrong_result", "samples": []});
    push_records(
        &fleet,
        &[
            build_revision_record("a", "fast", 1000),
            build_revision_record("a", "slow", 1200),
            build_revision_record("b", "slow", 1210),
            build_revision_record("c", "fast", 1100),
            build_revision_record("d", "new", 1050),
        ],
    );
    push_records(
        &fleet,
        &[build_record("w", 0, "fast", 0, failure), build_record("w", 1, "fast", 500, json!({"track": "good"}))],
    );
    for (operands, exit_code, expected_verdict) in [
        ("revision=a revision=b", 0, "same"),
        ("revision=a revision=c", 1, "slower"),
        ("revision=a revision=c --threshold 15", 0, "same"),
        ("revision=a revision=d", 0, "same"),
        ("main bad", 1, "broken"),
        ("main good", 0, "faster"),
    ] {
        let comparison =
            fleet.machine.run_command(&format!("compare {operands} --json")).assert_exit_code(exit_code).parse_json();
        assert_eq!(comparison["cells"][0]["verdict"], expected_verdict, "{operands}");
    }
    fleet
        .machine
        .run_command("compare main revision=z")
        .assert_exit_code(1)
        .assert_output_contains("has no measurements");
}
