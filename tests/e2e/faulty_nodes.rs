//! This module tests how a failure that contradicts a success is charged to a device or to its descriptor.

use std::fs;

use serde_json::{Value, json};

use crate::{
    harness::{Fleet, Process, get_only_pick_params},
    nightly::run_nightly_schedule,
};

/// Starts a fleet with the command `c.toml`, and returns the directory of its marker files. The command reports `X` ms.
/// Its result is wrong while `wrong-X` or `wrong-NODE` exists, and once for each `once-NODE`.
fn start_fleet() -> (Fleet, String) {
    let fleet = Fleet::start("");
    let directory = fleet.machine.create_writable_directory();
    let script = format!(
        "cd {directory}; verdict=pass\n\
         if [ -e wrong-$1 ] || [ -e wrong-$NODE ] || rm once-$NODE 2>/dev/null; then verdict=fail; fi\n\
         write_result \"{{\\\"samples\\\": [{{\\\"total_ns\\\": ${{1}}000000}}], \\\"verdict\\\": \\\"$verdict\\\"}}\""
    );
    fleet.machine.write_command_workload(&script, "devices = 0\nrounds = 2\nparams = { X = [1, 2, 9] }");
    (fleet, directory)
}

/// Starts an agent whose commands see `node` in the variable `NODE`, and `bin-NODE` at the start of `PATH`.
fn start_agent(fleet: &mut Fleet, node: &str) -> Process {
    let path = format!("{}:/usr/bin:/bin", fleet.machine.get_path(&format!("bin-{node}")).display());
    let original_length = fleet.machine.env.len();
    fleet.machine.env.extend([("NODE".into(), node.into()), ("PATH".into(), path)]);
    let agent = fleet.start_agent(&format!("{node} --allow-commands --worker-env NODE"));
    fleet.machine.env.truncate(original_length);
    agent
}

fn list_quarantined_nodes(fleet: &Fleet) -> Vec<Value> {
    let devices = fleet.call_api("devices", None);
    let quarantined = devices["devices"].as_array().unwrap().iter().filter(|device| device["hold"] == "quarantined");
    quarantined.map(|device| device["node"].clone()).collect()
}

fn list_open_findings(fleet: &Fleet) -> Value {
    let findings = fleet.machine.run_json("findings --open");
    findings["findings"].as_array().unwrap().iter().map(|finding| json!([finding["kind"], finding["node"]])).collect()
}

fn run_schedule(fleet: &Fleet) -> Value {
    fleet.machine.run_json("schedule add nightly c --cron @yearly");
    run_nightly_schedule(fleet)
}

#[test]
fn device_that_computes_wrongly_is_quarantined_and_removes_no_pick() {
    let (mut fleet, directory) = start_fleet();
    let _healthy = start_agent(&mut fleet, "healthy");
    fleet.machine.run_json("run c.toml");
    let _faulty = start_agent(&mut fleet, "faulty");
    fs::write(format!("{directory}/wrong-faulty"), "").unwrap();
    fleet
        .machine
        .run_command("run c.toml --selector node=faulty")
        .assert_exit_code(1)
        .assert_output_contains("was quarantined: `c` with X=");
    assert_eq!(list_quarantined_nodes(&fleet), ["faulty"]);
    assert_eq!(list_open_findings(&fleet), json!([["faulty_device", "faulty"]]));
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("best c")), json!({"X": 1}));
    assert_eq!(fleet.machine.run_json("run c.toml")["reused"], 3);
    fleet.machine.run_json("resume faulty");
    assert_eq!(list_open_findings(&fleet), json!([]));
}

#[test]
fn run_on_a_healthy_and_a_faulty_node_finds_the_fastest_descriptor() {
    let (mut fleet, directory) = start_fleet();
    fs::write(format!("{directory}/wrong-faulty"), "").unwrap();
    let _agents = ["faulty", "healthy"].map(|node| start_agent(&mut fleet, node));
    fleet.machine.replace_in_file("c.toml", "[1, 2, 9]", "'range(1, 30)'");
    let result = fleet.machine.run_json("run c.toml");
    assert_eq!(result["trials"], json!({"ok": 29}));
    assert_eq!(get_only_pick_params(&result), json!({"X": 1}));
    assert_eq!(list_quarantined_nodes(&fleet), ["faulty"]);
}

#[test]
fn faulty_node_that_runs_a_new_version_first_removes_no_pick() {
    let (mut fleet, directory) = start_fleet();
    let _agents = ["faulty", "healthy"].map(|node| start_agent(&mut fleet, node));
    fleet.machine.run_json("run c.toml --selector node=healthy");
    fs::write(format!("{directory}/wrong-faulty"), "").unwrap();
    fleet.machine.replace_in_file("c.sh", "verdict=pass", "verdict=pass # edited");
    fleet.machine.run_command("run c.toml --selector node=faulty").assert_exit_code(1);
    assert_eq!(list_quarantined_nodes(&fleet), ["faulty"]);
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("best c")), json!({"X": 1}));
    assert_eq!(list_open_findings(&fleet), json!([["faulty_device", "faulty"]]));
}

#[test]
fn node_without_the_program_is_quarantined_and_removes_no_pick() {
    let (mut fleet, _) = start_fleet();
    fs::create_dir(fleet.machine.get_path("bin-installed")).unwrap();
    fs::copy("/bin/sh", fleet.machine.get_path("bin-installed/interpreter")).unwrap();
    fleet.machine.replace_in_file("c.toml", "['./c.sh'", "['interpreter', 'c.sh'");
    let _installed = start_agent(&mut fleet, "installed");
    let picks = fleet.machine.run_json("run c.toml")["picks"].take();
    let _bare = start_agent(&mut fleet, "bare");
    fleet.machine.run_command("run c.toml --selector node=bare").assert_exit_code(1);
    assert_eq!(list_quarantined_nodes(&fleet), ["bare"]);
    assert_eq!(fleet.machine.run_json("best c")["picks"], picks);
}

#[test]
fn wrong_result_that_does_not_recur_is_a_finding_without_a_quarantine() {
    let (mut fleet, directory) = start_fleet();
    let _first = start_agent(&mut fleet, "first");
    fleet.machine.run_json("run c.toml");
    let _second = start_agent(&mut fleet, "second");
    fs::write(format!("{directory}/once-second"), "").unwrap();
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("run c.toml --selector node=second")), json!({"X": 1}));
    assert_eq!(list_open_findings(&fleet), json!([["faulty_device", "second"]]));
    assert!(list_quarantined_nodes(&fleet).is_empty());
}

#[test]
fn pick_that_turns_wrong_everywhere_is_a_correctness_finding() {
    let (mut fleet, directory) = start_fleet();
    let _agents = ["first", "second"].map(|node| start_agent(&mut fleet, node));
    fleet.machine.run_json("run c.toml");
    fs::write(format!("{directory}/wrong-1"), "").unwrap();
    let report = run_schedule(&fleet);
    assert_eq!(report["findings"][0]["kind"], "wrong_pick", "{report:#}");
    assert_eq!(report["unmeasured"], json!([]));
    assert_eq!(fleet.machine.run_json("findings")["unmeasured"], json!([]));
    assert_eq!(list_open_findings(&fleet), json!([["wrong_pick", null]]));
    assert!(list_quarantined_nodes(&fleet).is_empty());
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("best c")), json!({"X": 2}));

    fs::remove_file(format!("{directory}/wrong-1")).unwrap();
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("run c.toml")), json!({"X": 1}));
    assert_eq!(list_open_findings(&fleet), json!([]));
}

#[test]
fn nightly_check_finds_the_device_that_has_become_faulty() {
    let (mut fleet, directory) = start_fleet();
    let _agents = ["first", "second"].map(|node| start_agent(&mut fleet, node));
    fleet.machine.run_json("run c.toml --selector node=first");
    fs::write(format!("{directory}/wrong-first"), "").unwrap();
    let report = run_schedule(&fleet);
    assert_eq!(list_quarantined_nodes(&fleet), ["first"], "{report:#}");
    assert_eq!(list_open_findings(&fleet), json!([["faulty_device", "first"]]));
    assert_eq!(get_only_pick_params(&fleet.machine.run_json("best c")), json!({"X": 1}));
    fleet.machine.run_command("report").assert_output_contains("Faulty devices");
}
