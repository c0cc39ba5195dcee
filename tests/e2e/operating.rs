//! This module tests metrics, logs, retention, backups and version compatibility.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    api::{build_record, push_records},
    harness::{Fleet, Machine, wait_until},
};

#[test]
fn metrics_count_events_and_logs_can_be_json() {
    let mut machine = Machine::new();
    machine.env.push(("BENCHFLEET_LOG_FORMAT".into(), "json".into()));
    let fleet = Fleet::start_on(machine, "");
    let _agent = crate::fake_agent::FakeAgent::new(&fleet, "a\"b\\");
    push_records(&fleet, &[1, 2].map(|k| build_record("w", k, "n", 5, json!({}))));
    let metrics = fleet.fetch_metrics();
    for expected_line in [
        "benchfleet_measurements_stored_total 2",
        "benchfleet_requests_total{route=\"/api/v1/measurements\",status=\"200\"} 1",
        r#"benchfleet_spool_bytes{node="a\"b\\"} 0"#,
    ] {
        assert!(metrics.lines().contains(&expected_line), "{metrics}");
    }
    // The Slurm test asserts that this metric is absent, which is meaningful only if the name is correct.
    assert!(metrics.contains("seen_timestamp_seconds{"), "{metrics}");
    let first_log_entry: Value =
        serde_json::from_str(fleet.machine.read_file("coordinator.log").lines().next().unwrap()).unwrap();
    assert_eq!(first_log_entry["level"], "INFO");
}

#[test]
fn retention_prunes_old_samples_but_keeps_those_that_support_a_pick() {
    let fleet = Fleet::start("");
    let _agent = fleet.start_agent("a");
    for _ in 0..4 {
        fleet.machine.write_square_workload(&["none"], &[0]).run_json("run square.toml --fresh");
    }
    push_records(&fleet, &(1..=8).map(|total_ns| build_record("w", 0, "n", total_ns, json!({}))).collect_vec());
    let query_results =
        || ["best w", "table w", "best square", "table square"].map(|arguments| fleet.machine.run_json(arguments));
    let results_before = query_results();
    for (result, list_key) in results_before.iter().zip_eq(["picks", "rows", "picks", "rows"]) {
        assert!(!result[list_key].as_array().unwrap().is_empty(), "`{list_key}` is empty: {result}");
    }
    let count_pruned_by_purpose = || {
        fleet
            .machine
            .run_sql("SELECT purpose, count(*) FROM measurements WHERE sample_total_ns IS NULL GROUP BY 1 ORDER BY 1")
    };
    assert_eq!(count_pruned_by_purpose(), "");
    let _pruning_coordinator = fleet.machine.start_coordinator("--listen 127.0.0.1:0 --keep-samples 1s");
    wait_until("samples to be pruned, except for finals and the last five measurements", || {
        count_pruned_by_purpose() == "search|2\n|3"
    });
    fleet.machine.run_sql("INSERT INTO outdated SELECT track_id, id, array(SELECT id FROM segments) FROM cells");
    assert_eq!(query_results(), results_before);
}

#[test]
fn backup_restores_into_a_new_database_that_accepts_runs() {
    let source_fleet = Fleet::start("");
    let agent = source_fleet.start_agent("a");
    let picks =
        source_fleet.machine.write_square_workload(&["none"], &[0, 1]).run_json("run square.toml")["picks"].take();
    assert_eq!(picks.as_array().unwrap().len(), 1);
    let token = source_fleet.machine.run_json("token create reader --role read")["token"].take();
    source_fleet.machine.run_postgres_client("pg_dump", &["--format", "custom", "--file", "backup"]);
    drop(agent);

    let target_fleet = Fleet::start("");
    let backup_path = source_fleet.machine.get_path("backup");
    target_fleet.machine.run_postgres_client("createdb", &["restored"]);
    target_fleet.machine.run_postgres_client(
        "pg_restore",
        &["--no-owner", "--exit-on-error", "--dbname", "restored", backup_path.to_str().unwrap()],
    );
    let url =
        format!("postgres://benchfleet@/restored?host={}", target_fleet.machine.get_path("data/postgres").display());
    let restored_fleet = Fleet::start(&format!("--database-url {url}"));
    assert_eq!(restored_fleet.send_request(token.as_str().unwrap(), "workloads/square/best", None).1["picks"], picks);
    let _agent = restored_fleet.start_agent("a");
    let run = restored_fleet.machine.write_square_workload(&["none"], &[0, 1]).run_json("run square.toml");
    assert_eq!(run["run"], 2);
    assert_eq!(run["reused"], 2);
}
