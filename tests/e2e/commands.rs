//! This module tests command workloads and the overhead of their variants.

use std::fs;

use itertools::Itertools;
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::harness::{Fleet, Machine, REPOSITORY_ROOT, get_only_pick_params, is_alive, wait_until};

impl Machine {
    /// Writes `script` to `c.sh`, and writes the workload `c.toml`, which runs it and includes `workload_keys`. If
    /// `workload_keys` defines the parameter `X`, the script receives its value as `$1`.
    pub fn write_command_workload(&self, script: &str, workload_keys: &str) -> &Self {
        self.write_file(
            "c.sh",
            &format!("#!/bin/sh\nwrite_result() {{ echo \"$1\" >\"$BENCHFLEET_RESULT\"; }}\n{script}\n"),
        );
        let argument = if workload_keys.contains("X =") { ", '{X}'" } else { "" };
        self.write_file(
            "c.toml",
            &format!("name = 'c'\nkind = 'command'\ncommand = ['./c.sh'{argument}]\nfiles = ['c.sh']\n{workload_keys}"),
        );
        self
    }

    /// Creates a directory that workers with any uid can write to, and returns its path.
    pub fn create_writable_directory(&self) -> String {
        fs::create_dir_all(self.get_path("writable")).unwrap();
        fs::set_permissions(self.get_path("writable"), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
        self.get_path("writable").display().to_string()
    }
}

fn get_rows(response: &Value) -> &[Value] {
    response["rows"].as_array().unwrap()
}

#[test]
fn each_program_failure_is_recorded_and_its_process_tree_is_killed() {
    let machine = Machine::new();
    let script = format!(
        r#"case $1 in
        wrong) write_result '{{"samples": [{{"total_ns": 1}}], "verdict": "fail", "message": "off by one"}}' ;;
        exit) echo out of luck in $PWD/x >&2; exit 3 ;;
        hang) setsid sh -c 'echo $$ >{}/pid; exec sleep 600' & sleep 600 ;;
        group) kill -USR1 $PPID ;;
        garbled) write_result '{{"samples": [{{"total": 1}}]}}' ;;
        'a; b') write_result '{{"samples": [{{"total_ns": 5e3, "kernel_ns": [1, 2]}}], "verdict": "pass"}}'; echo fine ;;
        esac"#,
        machine.create_writable_directory()
    );
    machine.write_command_workload(
        &script,
        "timeout = '2s'\nrounds = 3\nparams = { X = ['wrong', 'exit', 'hang', 'group', 'garbled', 'a; b', 'slow'] }",
    );
    let run = machine.run_json("run c.toml");
    assert_eq!(run["trials"], json!({"ok": 2, "wrong_result": 1, "crashed": 2, "timeout": 1, "launch_error": 1}));
    let pick = &run["picks"][0];
    assert_eq!(get_only_pick_params(&run), json!({"X": "a; b"}));
    assert_eq!(pick["check"], "verified");
    assert_eq!(pick["time"]["kernel_ns"], json!([1, 2]));
    machine
        .run_command("failures")
        .assert_output_contains("off by one")
        .assert_output_contains("out of luck in ./x")
        .assert_output_contains("samples[0].total");
    assert!(!is_alive(Pid::from_raw(machine.read_file("writable/pid").trim().parse().unwrap())));
    let best_row = machine.run_json("table c --limit 1")["rows"][0].take();
    assert_eq!(best_row["message"], "fine", "{best_row}");
    assert!(best_row["metrics"]["peak_resident_memory"].as_f64().unwrap() > 1e5, "{best_row}");
    assert_eq!(
        machine.run_json("run c.toml")["reused"],
        2,
        "failures must not be reused, as the node may have caused them"
    );
}

#[test]
fn variants_are_compared_with_the_baseline_command_and_never_picked() {
    let mut machine = Machine::new();
    machine.env.push(("MY_SECRET".into(), "secret-value".into()));
    let script = r#"[ -z "$BREAK" ] && write_result "{\"samples\": [{\"total_ns\": $(($1 * ${COST:-1000}))}], \"counters\": {\"calls\": 50}}""#;
    let variants = "variant = [{ label = 'traced', revision = 'abc', mode = 'full', wrapper = ['env', 'COST=1500'] },
        { label = 'cheat', env = { COST = '10' } }, { label = 'broken', env = { BREAK = '1' } }]";
    for params in ["[1, 2]", "[1]"] {
        machine.write_command_workload(
            script,
            &format!("devices = 0\nrounds = 4\nlabels = {{ compiler = 'cc' }}\nparams.X = {params}\n{variants}"),
        );
        let run = machine
            .run_command("run c.toml --json")
            .assert_exit_code(0)
            .assert_output_contains("variants failed: broken")
            .parse_json();
        assert_eq!(run["picks"][0]["time"]["total_ns"], 1000);
        let overhead = machine.run_json("overhead c");
        let time_rows = get_rows(&overhead).iter().filter(|row| row["metric"] == "reported_time").collect_vec();
        let format_row = |row: &Value| {
            format!("{} {:.1} {} {}", row["variant"], row["overhead_pct"].as_f64().unwrap(), row["count"], row["run"])
        };
        let run_id = run["run"].as_i64().unwrap();
        assert_eq!(format_row(time_rows[0]), format!("\"traced\" 50.0 4 {run_id}"));
        assert_eq!(format_row(time_rows[1]), format!("\"cheat\" -99.0 4 {run_id}"));
        assert!((time_rows[0]["cost_per_event"]["calls"].as_f64().unwrap() - 1e-8).abs() < 1e-15);
        assert_eq!(time_rows[0]["revision"], "abc");
        assert_eq!(time_rows[0]["mode"], "full");
        assert_eq!(time_rows[1]["labels"]["env.COST"], "10");
        assert!(time_rows[0]["labels"]["executable"].is_string());
        assert!(!overhead.to_string().contains("secret-value"));
        assert_eq!(get_rows(&overhead).iter().map(|row| &row["metric"]).unique().count(), 11);
    }
    let _coordinator = machine.start_coordinator("--listen 127.0.0.1:0");
    let filter = "WHERE run = 2 AND variant = 'traced' AND metric = 'reported_time'";
    assert_eq!(machine.run_sql(&format!("SELECT round(low_pct), revision FROM overhead {filter}")), "50|abc");
    assert_eq!(machine.run_sql(&format!("SELECT count, max, unit FROM statistics {filter}")), "4|1.5e-06|s");
}

#[test]
fn command_requires_an_agent_that_allows_it_and_leases_its_devices_together() {
    let mut fleet = Fleet::start("--lease-timeout 4s");
    fleet.machine.env.push(("POCL_DEVICES".into(), "pthread pthread pthread".into()));
    let _agent_without_commands = fleet.start_agent("a");
    let writable_directory = fleet.machine.create_writable_directory();
    let script = r#"echo "$BENCHFLEET_DEVICES [$CUDA_VISIBLE_DEVICES$BENCHFLEET_TOKEN]""#;
    fleet
        .machine
        .write_command_workload(script, "devices = 2\nrounds = 1")
        .run_command("run c.toml")
        .assert_exit_code(1)
        .assert_output_contains("--allow-commands and 2 identical devices");
    let agent = fleet.start_agent("b --allow-commands");
    let devices = fleet.call_api("devices", None)["devices"].take();
    let drained_device =
        devices.as_array().unwrap().iter().find(|device| device["id"].as_str().unwrap().ends_with("#0")).unwrap();
    fleet.call_api("devices/drain", Some(&json!({"node": "b", "id": drained_device["id"]})));
    fleet.machine.run_json("run c.toml");
    let table = fleet.machine.run_json("table c");
    assert!(!get_rows(&table).is_empty(), "the table has no rows: {table}");
    for row in get_rows(&table) {
        let message = row["message"].as_str().unwrap();
        assert_eq!(row["node"], "b", "{row}");
        assert!(message.contains("#1,"), "{row}");
        assert!(message.ends_with("#2 []"), "{row}");
    }
    fleet
        .machine
        .write_command_workload(script, "devices = 3")
        .run_command("run c.toml")
        .assert_exit_code(1)
        .assert_output_contains("3 identical devices");

    let read_pid = |pid_file: &str| Pid::from_raw(fleet.machine.read_file(pid_file).trim().parse().unwrap());
    let script = format!(
        "[ -e {writable_directory}/orphan_pid ] || {{ sleep 600 & echo $! >{writable_directory}/orphan_pid; kill -9 $PPID; wait; }}"
    );
    fleet.machine.write_command_workload(&script, "devices = 0\nrounds = 1").run_json("run c.toml");
    assert!(!is_alive(read_pid("writable/orphan_pid")), "a program that outlives its worker must be killed");

    fleet.machine.write_command_workload(
        &format!("setsid sh -c 'echo $$ >{writable_directory}/new; mv {writable_directory}/new {writable_directory}/pid; exec sleep 600' & wait"),
        "devices = 0",
    );
    fleet.machine.run_json("run c.toml --detach");
    wait_until("the program to write its pid", || fleet.machine.get_path("writable/pid").exists());
    drop(agent);
    wait_until("the program to exit after the agent is killed", || !is_alive(read_pid("writable/pid")));
}

#[test]
fn command_can_use_another_tools_file_as_its_result() {
    let machine = Machine::new();
    let script = r"printf 'Kernel_Name,Start_Timestamp,End_Timestamp\na,10,30\nb,35,50\n' >trace.csv";
    let run =
        machine.write_command_workload(script, "devices = 0\nrounds = 1\nresult = 'trace.csv'").run_json("run c.toml");
    assert_eq!(run["picks"][0]["time"], json!({"total_ns": 40, "kernel_ns": [20, 15]}));
    machine
        .write_command_workload("true", "devices = 0\nresult = 'trace.csv'")
        .run_command("run c.toml")
        .assert_exit_code(1)
        .assert_output_contains("result: No such file");
}

#[test]
fn example_command_runs() {
    let machine = Machine::new();
    for name in ["sort.py", "sort.toml"] {
        fs::copy(format!("{REPOSITORY_ROOT}/examples/{name}"), machine.get_path(name)).unwrap();
    }
    machine.replace_in_file("sort.toml", "100000", "1000");
    machine.replace_in_file("sort.toml", "rounds = 5", "rounds = 2");
    machine
        .run_command("run sort.toml")
        .assert_exit_code(0)
        .assert_output_contains("verified")
        .assert_output_contains("malloc traced")
        .assert_output_contains("numbers: ");
}
