//! This module tests the picks that pushed data makes.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    harness::{Fleet, get_only_pick_params},
    selection::compile_and_run_with_header,
};

/// Pushes a record of the workload `c` that is dated `hours_ago`. A `total_ns` of 0 stands for a wrong result.
fn push_record(fleet: &Fleet, problem: Value, params: Value, total_ns: i64, hours_ago: i64) {
    let record = json!({
        "id": Uuid::new_v4(), "workload": "c", "problem": problem, "params": params,
        "device": {"node": "n", "id": "0", "class": "gpu"},
        "measured_at": Timestamp::now() - SignedDuration::from_hours(hours_ago),
        "status": if total_ns == 0 { "wrong_result" } else { "ok" },
        "samples": if total_ns == 0 { json!([]) } else { json!([{"total_ns": total_ns}]) },
    });
    fleet.call_api("measurements", Some(&json!({"measurements": [record]})));
}

fn get_best_params(fleet: &Fleet, query: &str) -> Value {
    get_only_pick_params(&fleet.call_api(&format!("workloads/c/best?{query}"), None))
}

#[test]
fn incumbent_survives_noise_and_single_outliers_but_not_a_real_gain() {
    let fleet = Fleet::start("");
    for (hours_ago, first_ns, second_ns) in
        [(72, 1_000_000, 1_010_000), (48, 1_020_000, 995_000), (24, 1_010_000, 990_000)]
    {
        push_record(&fleet, json!({}), json!({"X": 1}), first_ns, hours_ago);
        push_record(&fleet, json!({}), json!({"X": 2}), second_ns, hours_ago);
        assert_eq!(get_best_params(&fleet, ""), json!({"X": 1}));
    }
    for (value, total_ns, hours_ago) in [(3, 500_000, 24 * 40), (4, 500_000, -20), (5, 900, 1)] {
        push_record(&fleet, json!({}), json!({"X": value}), total_ns, hours_ago);
        assert_eq!(get_best_params(&fleet, ""), json!({"X": 1}), "X={value} must not win");
    }
    assert_eq!(fleet.machine.run_json("portfolio c -n 1")["descriptors"][0]["params"], json!({"X": 1}));
    push_record(&fleet, json!({}), json!({"X": 6}), 800_000, 1);
    assert_eq!(get_best_params(&fleet, ""), json!({"X": 6}));
}

#[test]
fn whole_float_and_integer_are_one_problem() {
    let fleet = Fleet::start("");
    push_record(&fleet, json!({"n": 4096.0}), json!({"X": 1}), 900, 2);
    push_record(&fleet, json!({"n": 4096}), json!({"X": 2}), 500, 1);
    assert_eq!(get_best_params(&fleet, ""), json!({"X": 2}));
    assert_eq!(fleet.machine.run_json("portfolio c -n 1")["unserved"], json!([]));
}

#[test]
fn published_lists_apply_and_foreign_rows_break_no_export() {
    let fleet = Fleet::start("");
    push_record(&fleet, json!({"n": 8}), json!({"X": 1}), 900, 1);
    push_record(&fleet, json!({"n": 8}), json!({"X": 99}), 500, 1);
    push_record(&fleet, json!({"n": 16}), json!({"X": 1}), 900, 1);
    push_record(&fleet, json!({"n": 1.5}), json!({"X": 1}), 900, 1);
    push_record(&fleet, json!({"shape": "tall"}), json!({"X": 1}), 900, 1);
    push_record(&fleet, json!({"n": 32}), json!({"TILE": 1}), 900, 1);
    push_record(&fleet, json!({"n": "huge"}), json!({"X": 1}), 0, 1);
    for expected_value in [99, 1] {
        assert_eq!(get_best_params(&fleet, "problem=n=8"), json!({"X": expected_value}));
        fleet.machine.run_command("export c --format header").assert_exit_code(0).assert_output_contains("are omitted");
        let wisdom = fleet.machine.run_command("export c --format wisdom").assert_exit_code(0).get_text();
        assert_eq!(wisdom.matches("problem_size").count(), 2, "{wisdom}");
        fleet
            .machine
            .write_command_workload("", "problems = [{ n = 8 }]\nparams = { X = [1, 2] }")
            .run_json("publish c.toml");
    }
    fleet.machine.replace_in_file("c.toml", "X = [1, 2]", "X = [1, 2], Y = [0]");
    fleet.machine.run_json("publish c.toml");
    let result = fleet.machine.run_json("best c --problem n=8");
    assert_eq!(get_only_pick_params(&result), json!({"X": 1}));
    assert_eq!(result["picks"][0]["stale"], true);
}

#[test]
fn descriptor_that_is_wrong_at_one_size_serves_no_unmeasured_one() {
    let fleet = Fleet::start("");
    push_record(&fleet, json!({"n": 64}), json!({"X": 1}), 100, 1);
    push_record(&fleet, json!({"n": 1001}), json!({"X": 2}), 900, 1);
    assert_eq!(get_best_params(&fleet, "problem=n=65"), json!({"X": 1}));
    push_record(&fleet, json!({"n": 1001}), json!({"X": 1}), 0, 1);
    assert_eq!(get_best_params(&fleet, "problem=n=65"), json!({"X": 2}));
    assert_eq!(get_best_params(&fleet, "problem=n=64"), json!({"X": 1}));
    let main_body =
        r#"printf("%lld %lld", benchfleet_c_find("gpu", 65)->param_X, benchfleet_c_find("gpu", 64)->param_X);"#;
    assert_eq!(compile_and_run_with_header(&fleet.machine, "export c --format header", main_body), "2 1");
}
