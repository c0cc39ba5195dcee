//! This module tests token authentication and the API for pushed measurements.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::harness::{ADMIN_TOKEN, Fleet, Machine, get_only_pick_params};

pub fn build_record(workload: &str, k: i64, node: &str, total_ns: i64, overrides: Value) -> Value {
    let device = json!({"node": node, "id": "GPU-0", "class": "MI250X"});
    let mut record = json!({"id": Uuid::new_v4(), "workload": workload, "params": {"K": k}, "device": device,
        "samples": [{"total_ns": total_ns}]});
    record.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    record
}

fn build_date_field(day: i64) -> Value {
    json!({"measured_at": format!("2026-01-{day:02}T03:00:00Z")})
}

pub fn push_records(fleet: &Fleet, records: &[Value]) -> Value {
    fleet.call_api("measurements", Some(&json!({"measurements": records})))
}

#[test]
fn first_start_creates_an_admin_token_and_requests_require_it() {
    let mut machine = Machine::new();
    machine.env.push(("BENCHFLEET_ADMIN_TOKEN".into(), String::new()));
    let mut fleet = Fleet::start_on(machine, "");
    let path = fleet.machine.get_path("data/admin-token");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let token = fs::read_to_string(path).unwrap();
    fleet.restart_coordinator();
    assert_eq!(fleet.send_request(token.trim(), "devices", None).0, 200);
    for (invalid_token, path) in [("", "devices"), (ADMIN_TOKEN, "runs/1"), (&token[..20], "no-such-route")] {
        assert_eq!(fleet.send_request(invalid_token, path, None).1["status"], 401);
    }
    fleet.machine.run_command("agent").assert_exit_code(1).assert_output_contains("the token is missing or wrong");
}

#[test]
fn batch_with_an_invalid_record_stores_nothing_and_names_the_field() {
    let fleet = Fleet::start("");
    for (invalid_fields, field_path) in [
        (json!({"samples": []}), "samples"),
        (json!({"samples": [{"total_ns": 0}]}), "samples[0].total_ns"),
        (json!({"samples": [{"total_ns": 1.5}]}), "samples[0].total_ns"),
        (json!({"samples": [{"total_ns": 9, "kernel_ns": [4, 4]}, {"total_ns": 9}]}), "samples[1].kernel_ns"),
        (json!({"status": "crashed"}), "samples"),
        (json!({"problem": {"n": [1]}}), "problem.n"),
        (json!({"labels": {"a": "\0"}}), "labels"),
        (json!({"workload": ""}), "workload"),
        (json!({"parms": {}}), "parms"),
        (json!({"measured_at": "2999-01-01T00:00:00Z"}), "measured_at"),
    ] {
        let records = [build_record("w", 0, "n", 5, json!({})), build_record("w", 0, "n", 5, invalid_fields)];
        let (status, response) =
            fleet.send_request(ADMIN_TOKEN, "measurements", Some(&json!({"measurements": records})));
        assert_eq!(status, 422, "{response}");
        assert!(
            response["detail"].as_str().unwrap().starts_with(&format!("measurements[1].{field_path}: ")),
            "{response}"
        );
    }
    assert_eq!(fleet.send_request(ADMIN_TOKEN, "workloads/w", None).0, 404);
}

#[test]
fn records_pushed_concurrently_in_any_order_are_stored_once() {
    let fleet = Fleet::start("");
    let records: Vec<_> = (0..600)
        .map(|index| build_record("w", index % 50, &format!("n{}", index % 7), 1000 + index % 50, json!({})))
        .collect();
    let push_shuffled = |seed| {
        let mut records = records.clone();
        records.shuffle(&mut SmallRng::seed_from_u64(seed));
        records.chunks(100).map(|batch| push_records(&fleet, batch)["stored"].as_i64().unwrap()).sum::<i64>()
    };
    let stored_count: i64 = thread::scope(|scope| {
        [1, 2, 3].map(|seed| scope.spawn(move || push_shuffled(seed))).map(|handle| handle.join().unwrap())
    })
    .iter()
    .sum();
    assert_eq!(stored_count, 600);
    assert_eq!(fleet.machine.count_measurements(), 600);
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("best w")), json!({"K": 0}));
    assert_eq!(fleet.machine.count_measurements(), 600, "deriving picks must not change the measurement count");
}

#[test]
fn pushed_picks_follow_recent_correct_measurements_on_a_typical_device() {
    let fleet = Fleet::start("");
    let get_best_k = |workload: &str| {
        get_only_pick_params(&fleet.machine.run_json(&format!("best {workload}")))["K"].as_i64().unwrap()
    };
    let workload = "a/b?c'--";
    push_records(
        &fleet,
        &Vec::from_iter((1..20).flat_map(|day| {
            [
                build_record(workload, 0, "n", 100, build_date_field(day)),
                build_record(workload, 1, "n", 200, build_date_field(day)),
            ]
        })),
    );
    push_records(&fleet, &[build_record(workload, 0, "n", 900, build_date_field(20))]);
    assert_eq!(get_best_k(workload), 0, "a single outlier must not change the pick");
    push_records(
        &fleet,
        &[
            build_record(workload, 0, "n", 900, build_date_field(21)),
            build_record(workload, 0, "n", 900, build_date_field(22)),
        ],
    );
    assert_eq!(get_best_k(workload), 1);
    push_records(&fleet, &[build_record(workload, 1, "n", 1, json!({"status": "wrong_result", "samples": []}))]);
    assert_eq!(get_best_k(workload), 0);

    let uneven_times = [(0, "slow", 120), (2, "slow", 240), (1, "fast", 110), (2, "fast", 200)];
    push_records(&fleet, &uneven_times.map(|(k, node, total_ns)| build_record("uneven", k, node, total_ns, json!({}))));
    assert_eq!(get_best_k("uneven"), 0);
}

#[test]
fn pushed_picks_use_the_stack_that_most_devices_are_on() {
    let fleet = Fleet::start("");
    let build_stack_fields =
        |stack: &str, day| json!({"stack": stack, "measured_at": build_date_field(day)["measured_at"]});
    push_records(&fleet, &["a", "b", "c"].map(|node| build_record("w", 0, node, 100, build_stack_fields("old", 1))));
    for (node, expected) in [("a", 0), ("b", 1)] {
        push_records(&fleet, &[build_record("w", 1, node, 300, build_stack_fields("new", 2))]);
        assert_eq!(get_only_pick_params(&fleet.machine.run_json("best w")), json!({"K": expected}));
    }
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("best w --stack old")), json!({"K": 0}));
}

#[test]
fn device_speed_on_one_problem_corrects_its_times_on_another() {
    let fleet = Fleet::start("");
    let build_problem_record =
        |n: i64, k, node, total_ns| build_record("w", k, node, total_ns, json!({"problem": {"n": n}}));
    let get_best_k = || fleet.machine.run_json("best w --problem n=2")["picks"][0]["params"]["K"].take();
    push_records(&fleet, &[build_problem_record(2, 1, "fast", 1000), build_problem_record(2, 2, "slow", 1600)]);
    assert_eq!(get_best_k(), 1);
    push_records(&fleet, &[build_problem_record(1, 5, "fast", 100), build_problem_record(1, 5, "slow", 200)]);
    assert_eq!(get_best_k(), 2);
    push_records(&fleet, &[build_problem_record(2, 3, "fast", 900)]);
    assert_eq!(get_best_k(), 2);
    assert_eq!(fleet.machine.run_json("history w")["changes"].as_array().unwrap().len(), 3);
}

#[test]
fn lists_are_paginated_and_filtered() {
    let fleet = Fleet::start("");
    push_records(&fleet, &["ab", "b", "c"].map(|name| build_record(name, 0, name, 5, json!({}))));
    for (path, list_key, field, expected) in [
        ("workloads?limit=1&offset=1", "workloads", "name", &["b"][..]),
        ("workloads?contains=b", "workloads", "name", &["ab", "b"]),
        ("devices?offset=2", "devices", "node", &["c"]),
        ("devices?node=b&online=false", "devices", "node", &["b"]),
        ("workloads/b/best?offset=1", "picks", "workload", &[]),
        ("workloads/b/history?class=other", "changes", "device_class", &[]),
    ] {
        assert_eq!(
            Vec::from_iter(fleet.call_api(path, None)[list_key].as_array().unwrap().iter().map(|item| &item[field])),
            expected,
            "{path}"
        );
    }
}

#[test]
fn openapi_document_has_each_route_with_its_parameters_and_bodies() {
    let document = Fleet::start("").call_api("openapi.json", None);
    let push_operation = &document["paths"]["/api/v1/measurements"]["post"];
    assert_eq!(
        push_operation["requestBody"]["content"]["application/json"]["schema"]["$ref"],
        "#/components/schemas/Push"
    );
    for (path, path_item) in document["paths"].as_object().unwrap() {
        let operations = path_item.as_object().unwrap();
        assert!(!operations.is_empty(), "`{path}` has no operations");
        for operation in operations.values() {
            assert!(operation["summary"].is_string(), "{path}");
            assert!(operation["responses"].as_object().is_some_and(|responses| !responses.is_empty()), "{path}");
            assert_eq!(
                operation["parameters"][0]["name"].as_str().filter(|_| path.contains('{')),
                path.split(['{', '}']).nth(1)
            );
        }
    }
}
