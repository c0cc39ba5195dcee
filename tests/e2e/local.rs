//! This module tests the command line on a single machine with the embedded Postgres server.

use std::{fs, os::unix::process::CommandExt, process::Command};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{User, geteuid},
};
use serde_json::json;

use crate::harness::{ADMIN_TOKEN, Fleet, Machine, Process, REPOSITORY_ROOT, is_alive, wait_until};

#[test]
fn check_needs_no_database_and_reports_error_locations() {
    let machine = Machine::new();
    assert_eq!(machine.run_json(&format!("check {REPOSITORY_ROOT}/examples/reduction.toml"))["descriptors"], 24);
    machine.write_square_workload(&["none"], &[0]).replace_in_file("square.toml", "timeout", "timeuot");
    for command in ["check", "run"] {
        machine
            .run_command(&format!("{command} square.toml"))
            .assert_exit_code(2)
            .assert_output_contains("square.toml:7: unknown key `timeuot`; did you mean `timeout`?");
    }
    assert!(!machine.get_path("data").exists());
}

#[test]
fn check_reports_when_its_count_is_an_estimate() {
    let machine = Machine::new();
    machine.write_square_workload(&["none"], &[0]).replace_in_file(
        "square.toml",
        "DELAY = [0]",
        "DELAY = 'range(900)'\nA = 'range(900)'\nB = 'range(900)'",
    );
    machine.replace_in_file("square.toml", "FLAW == 'none' or DELAY == 0", "(A + B + DELAY) % 2 == 0");
    machine.run_command("check square.toml").assert_exit_code(0).assert_output_contains("about 3.6e8 (an estimate)");
}

#[test]
fn run_without_an_eligible_device_reports_the_reason() {
    let mut machine = Machine::new();
    machine.write_square_workload(&["none"], &[0]).replace_in_file("square.toml", ", opencl = \"square.cu\"", "");
    machine.run_command("run square.toml").assert_exit_code(1).assert_output_contains("it needs hip or cuda, but CPU");
    machine.write_square_workload(&["none"], &[0]).replace_in_file(
        "square.toml",
        "DELAY == 0\"",
        "DELAY == 0\", \"device.warp_size == 64\"",
    );
    machine
        .run_command("run square.toml")
        .assert_exit_code(1)
        .assert_output_contains("no descriptor meets the constraints here");
    machine.env.push(("OCL_ICD_VENDORS".into(), "my headers".into()));
    machine.run_command("run square.toml").assert_exit_code(1).assert_output_contains("`pocl-opencl-icd`");
}

#[test]
fn interrupted_run_keeps_its_measurements() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let machine = Machine::new();
        let run =
            machine.write_square_workload(&["none"], &Vec::from_iter(0..40)).spawn_command("run square.toml --json");
        wait_until("two measurements", || machine.count_measurements() >= 2);
        let workers = run.wait_for_workers();
        run.send_signal(signal);
        let output = run.wait_for_exit();
        if signal == Signal::SIGINT {
            assert_eq!(output.assert_exit_code(1).parse_json()["state"], "cancelled");
        }
        wait_until("the workers to exit", || !workers.iter().any(|worker| is_alive(*worker)));

        let stored_count = machine.count_measurements();
        let resumed_run = machine.run_json(&format!("run square.toml --budget {}", stored_count + 2));
        assert!(resumed_run["reused"].as_i64().unwrap() >= stored_count, "{resumed_run}");
    }
}

#[test]
fn commands_share_a_database_that_stops_after_the_last_exits_and_survives_a_killed_supervisor() {
    let machine = Machine::new();
    let commands: Vec<_> = (0..4).map(|_| machine.spawn_command("runs --json")).collect();
    for command in commands {
        assert_eq!(command.wait_for_exit().assert_exit_code(0).parse_json(), json!({"runs": []}));
    }
    let is_postgres_running = || machine.get_path("data/postgres/data/postmaster.pid").exists();
    wait_until("Postgres to stop", || !is_postgres_running());

    let fleet = Fleet::start_on(machine, "");
    let coordinator = fleet.coordinator_process.as_ref().unwrap();
    let killed_supervisors = coordinator.find_children("keep-postgres");
    assert!(!killed_supervisors.is_empty(), "the coordinator has no Postgres supervisor");
    for supervisor in &killed_supervisors {
        kill(*supervisor, Signal::SIGKILL).unwrap();
    }
    wait_until("a new Postgres supervisor", || {
        coordinator.find_children("keep-postgres").iter().any(|supervisor| !killed_supervisors.contains(supervisor))
    });
    wait_until("the database to accept queries", || fleet.send_request(ADMIN_TOKEN, "runs", None).0 == 200);
}

#[test]
fn run_works_as_an_unprivileged_user_with_a_long_home_path() {
    let machine = Machine::new();
    machine.write_square_workload(&["none"], &[0]);
    let binary_path = machine.get_path("benchfleet");
    assert!(Command::new("cp").arg(env!("CARGO_BIN_EXE_benchfleet")).arg(&binary_path).status().unwrap().success());
    let home_directory = machine.get_path(&"a long name".repeat(15));
    let mut command = Command::new(binary_path);
    command.args(["run", "square.toml"]).current_dir(machine.get_path("")).env_clear().env("HOME", &home_directory);
    command.env("PATH", "/usr/bin:/bin").env("TMPDIR", machine.get_path(""));
    if geteuid().is_root() {
        let nobody = User::from_name("nobody").unwrap().unwrap();
        std::os::unix::fs::chown(machine.get_path(""), Some(nobody.uid.as_raw()), None).unwrap();
        command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
    }
    Process::start(&mut command).wait_for_exit().assert_exit_code(0).assert_output_contains("verified");
    assert!(fs::exists(home_directory.join(".local/share/benchfleet/postgres")).unwrap());
}

#[test]
fn t1_file_is_checked_without_its_source_and_runs_once_converted() {
    let machine = Machine::new();
    let build_buffer_argument = |access| {
        json!({"Type": "float", "MemoryType": "Vector", "Size": 64, "FillType": "Random",
        "AccessType": access})
    };
    let t1_document = json!({
        "ConfigurationSpace": {"TuningParameters": [{"Name": "B", "Values": "[2**i for i in range(3)]"}]},
        "Search": {"Name": "Random"},
        "KernelSpecification": {"Language": "OpenCL", "KernelName": "twice", "KernelFile": "k.cl",
            "GlobalSize": {"X": "64"}, "LocalSize": {"X": "B"}, "Arguments": [build_buffer_argument("ReadOnly"), build_buffer_argument("WriteOnly")]},
    });
    machine.write_file("t1.json", &format!("\u{feff}{t1_document:#}").replace('\n', "\r\n"));
    machine
        .run_command("check t1.json")
        .assert_exit_code(0)
        .assert_output_contains("Descriptors: 3")
        .assert_output_contains("k.cl is missing from the workload's directory")
        .assert_output_contains("Search");
    machine.run_command("run t1.json").assert_exit_code(2).assert_output_contains("benchfleet convert");
    machine.write_file(
        "k.cl",
        "kernel void twice(global float *x, global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }",
    );
    machine.write_file("k.toml", machine.run_json("convert t1.json")["content"].as_str().unwrap());
    assert!(std::process::Command::new("gzip").arg(machine.get_path("k.toml")).status().unwrap().success());
    assert_eq!(machine.run_json("run k.toml.gz")["trials"], json!({"ok": 3}));
}

#[test]
fn init_writes_a_valid_workload_and_overwrites_nothing() {
    let machine = Machine::new();
    machine.run_json("init new");
    assert_eq!(machine.run_json("check new/gemm.toml")["name"], "gemm");
    machine.run_command("init").assert_exit_code(2).assert_output_contains("portable.h exists already");
    assert!(!machine.get_path("gemm.toml").exists());
    machine.run_command("completions zsh").assert_exit_code(0).assert_output_contains("#compdef benchfleet");
}

#[test]
fn options_that_would_have_no_effect_are_rejected() {
    let machine = Machine::new();
    machine.write_square_workload(&["none"], &[0]);
    for (arguments, expected_message) in [
        ("run square.toml --detach", "--coordinator"),
        ("run square.toml --node-name n --coordinator http://127.0.0.1:0", "--node-name"),
        ("run square.toml --label a=1 --label a=2", "`a`"),
        ("--json table square --csv", "--csv or --json"),
    ] {
        machine.run_command(arguments).assert_exit_code(2).assert_output_contains(expected_message);
    }
}
