//! What an earlier release stored opens whole, and a newer schema or another protocol is refused.
//!
//! `scripts/create_release_fixture.py` wrote the files in `tests/released/0.1.0` with the binary of that release.

use std::{fs, process::Command};

use itertools::Itertools;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    fake_agent::FakeAgent,
    harness::{ADMIN_TOKEN, Fleet, REPOSITORY_ROOT, build_correct_params, get_only_pick_params, wait_until},
};

fn get_fixture_path(name: &str) -> String {
    format!("{REPOSITORY_ROOT}/tests/released/{name}")
}

/// A coordinator on a database that was loaded from SQL files.
struct UpgradedFleet {
    fleet: Fleet,
    /// Its embedded Postgres serves the database.
    database_host: Fleet,
}

impl UpgradedFleet {
    fn start(sql_files: &[String]) -> Self {
        let database_host = Fleet::start("");
        let machine = &database_host.machine;
        machine.run_postgres_client("createdb", &["old"]);
        for file in sql_files {
            machine.run_postgres_client("psql", &["-qv", "ON_ERROR_STOP=1", "-d", "old", "-f", file]);
        }
        machine.run_postgres_client("psql", &["-d", "old", "-c", "UPDATE runs SET deadline = now() + '1h'"]);
        let url = format!("postgres://benchfleet@/old?host={}", machine.get_path("data/postgres").display());
        Self { fleet: Fleet::start(&format!("--database-url {url}")), database_host }
    }

    fn start_from_release() -> Self {
        Self::start(&[get_fixture_path("0.1.0/database.sql")])
    }
}

/// A later release may add fields to a response, but must keep every value.
#[track_caller]
fn assert_contains_json(actual: &Value, expected: &Value, path: &str) {
    match expected {
        Value::Object(fields) => {
            for (name, value) in fields {
                let field = actual.get(name).unwrap_or_else(|| panic!("{path}.{name} is missing"));
                assert_contains_json(field, value, &format!("{path}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(actual.as_array().map(Vec::len), Some(items.len()), "length of {path}");
            for (index, item) in items.iter().enumerate() {
                assert_contains_json(&actual[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

#[test]
fn released_database_gives_the_same_responses_and_its_workloads_keep_their_versions() {
    let UpgradedFleet { fleet, .. } = &UpgradedFleet::start_from_release();
    let responses: Value =
        serde_json::from_slice(&fs::read(get_fixture_path("0.1.0/responses.json")).unwrap()).unwrap();
    assert_eq!(responses.as_object().unwrap().len(), 14);
    for (route, expected) in responses.as_object().unwrap() {
        assert_contains_json(&fleet.call_api(route, None), expected, route);
    }
    for name in ["kernel", "command"] {
        let published =
            fleet.machine.run_json(&format!("publish {}", get_fixture_path(&format!("workloads/{name}.toml"))));
        let version = responses[format!("workloads/{name}/best")]["picks"][0]["version"].as_str().unwrap();
        assert_eq!(published["workloads"], json!([{"name": name, "version": version, "changed": false}]));
    }
}

#[test]
fn released_detector_state_continues_its_series() {
    let UpgradedFleet { fleet, .. } = &UpgradedFleet::start_from_release();
    // The fixture's series stepped up to 11,000 ns, and now returns to its first level.
    let records = (21..=28).map(|night| {
        json!({
            "id": Uuid::from_u128(night), "workload": "pushed", "params": {"TILE": 16}, "problem": {"n": 256},
            "device": {"node": "n1", "id": "GPU-0", "class": "pushed class"},
            "measured_at": format!("2026-12-{night}T02:00:00Z"), "samples": [{"total_ns": 10_000 + night % 3}],
        })
    });
    fleet.call_api("measurements", Some(&json!({"measurements": records.collect_vec()})));
    let findings = fleet.call_api("findings?workload=pushed&kind=regression", None)["findings"].take();
    assert_contains_json(&findings, &json!([{"id": 1, "note": "expected", "withdrawn": false}]), "findings");
    assert!(findings[0]["resolved_at"].is_string(), "{findings}");
}

#[test]
fn released_spool_is_sent() {
    let UpgradedFleet { fleet, .. } = &UpgradedFleet::start_from_release();
    let agent_directory = fleet.machine.get_path("old");
    fs::create_dir(&agent_directory).unwrap();
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(get_fixture_path("0.1.0/spool"))
            .arg(&agent_directory)
            .status()
            .unwrap()
            .success()
    );
    let spool_paths = fs::read_dir(agent_directory.join("spool/fleet")).unwrap().map(|entry| entry.unwrap().path());
    let spooled_ids = spool_paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .map(|path| json!(path.file_stem().unwrap().to_str()))
        .collect_vec();
    assert_eq!(spooled_ids.len(), 2);

    let _agent = fleet.start_agent("old");
    wait_until("the spooled measurements", || {
        let rows = fleet.call_api("workloads/interrupted/table", None)["rows"].take();
        spooled_ids.iter().all(|id| rows.as_array().unwrap().iter().any(|row| row["id"] == *id))
    });
}

#[test]
fn unfinished_run_of_the_released_database_gets_its_next_job() {
    let UpgradedFleet { fleet, database_host } = &UpgradedFleet::start_from_release();
    let query_json = |query| {
        serde_json::from_str(&database_host.machine.run_postgres_client("psql", &["-AtXq", "-d", "old", "-c", query]))
            .unwrap()
    };
    let device: Value = query_json("SELECT row_to_json(devices) FROM devices WHERE backends ? 'opencl'");
    let job_id: Value = query_json("SELECT to_json(id) FROM jobs WHERE state = 'leased'");
    let agent = FakeAgent::register(fleet, "replacement", device["class"].as_str().unwrap(), &device["backends"]);
    agent.end_job(&json!({"id": job_id}), json!({"end": "handed_back"}));
    assert_eq!(agent.lease_job()["run"], 2);
}

#[test]
fn database_with_the_first_schema_is_migrated_and_its_unfinished_run_continues() {
    let sql_files =
        ["migrations/sql/V1__schema.sql", "tests/schema-1.sql"].map(|file| format!("{REPOSITORY_ROOT}/{file}"));
    let UpgradedFleet { fleet, .. } = &UpgradedFleet::start(&sql_files);
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("best square")), build_correct_params(0));
    assert_eq!(fleet.machine.run_json("table square")["rows"].as_array().unwrap().len(), 2);
    assert_eq!(fleet.machine.run_json("token list")["tokens"][0]["roles"], json!(["admin"]));
    assert_eq!(FakeAgent::new(fleet, "n").process_next_job()["run"], 2);
}

#[test]
fn agent_of_another_protocol_is_refused_with_the_upgrade_step() {
    let fleet = Fleet::start("");
    for (registration, upgrade_step) in [
        (json!({"protocol": 99, "another_field": true}), "upgrade the coordinator first"),
        (json!({"protocol": 2, "private": false, "devices": []}), "upgrade the agent"),
        (json!({"private": false, "devices": []}), "upgrade the agent"),
    ] {
        let url = format!("{}/api/v1/agents/{}", fleet.url, Uuid::nil());
        let response = fleet.http_client.put(url).bearer_auth(ADMIN_TOKEN).json(&registration).send().unwrap();
        assert_eq!(response.status(), 409, "{registration}");
        assert!(response.text().unwrap().contains(upgrade_step), "{registration}");
    }
}

#[test]
fn newer_schema_is_refused() {
    let fleet = Fleet::start("");
    fleet.machine.run_sql("INSERT INTO refinery_schema_history VALUES (99, 'later', '2030-01-01T00:00:00Z', '1')");
    fleet
        .machine
        .run_command("coordinator --listen 127.0.0.1:0")
        .assert_exit_code(1)
        .assert_output_contains("schema has version 99");
}

/// Removes the prose, which can be reworded freely.
fn remove_descriptions(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| !(["description", "summary"].contains(&name.as_str()) && field.is_string()));
            fields.values_mut().for_each(remove_descriptions);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_descriptions),
        _ => {}
    }
}

/// Clients are generated from this document. After an intended change, run the test with `INSTA_UPDATE=always`.
#[test]
fn openapi_document_matches_its_snapshot() {
    let mut document = Fleet::start("").call_api("openapi.json", None);
    remove_descriptions(&mut document);
    let paths = document["paths"].as_object().unwrap().iter();
    let schemas = document["components"]["schemas"].as_object().unwrap().iter();
    let lines = paths.chain(schemas).map(|(name, definition)| format!("{name} {definition}"));
    insta::assert_snapshot!("openapi", lines.sorted().join("\n"));
}
