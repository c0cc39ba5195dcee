//! This module tests a coordinator and its agents under injected faults.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::Command,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::harness::{Fleet, Process, SLOW_DELAY, build_correct_params, get_only_pick_params, is_alive, wait_until};

fn write_twelve_trial_workload(fleet: &Fleet) {
    fleet.machine.write_square_workload(&["none"], &Vec::from_iter((SLOW_DELAY..SLOW_DELAY + 11).chain([0])));
}

#[test]
fn run_completes_after_its_agent_and_coordinator_are_killed() {
    let mut fleet = Fleet::start("--lease-timeout 3s");
    let first_agent = fleet.start_agent("a");
    write_twelve_trial_workload(&fleet);
    let run = fleet.machine.spawn_command("run square.toml --json");
    wait_until("a measurement", || fleet.machine.count_measurements() > 0);
    drop(first_agent);
    let _second_agent = fleet.start_agent("b");
    fleet.restart_coordinator();
    let result = run.wait_for_exit().assert_exit_code(0).parse_json();
    assert_eq!(result["trials"], json!({"ok": 12}));
    assert_eq!(get_only_pick_params(&result), build_correct_params(0));
}

#[test]
fn stopping_agent_releases_its_job_and_a_killed_worker_fails_no_descriptor() {
    let fleet = Fleet::start("--lease-timeout 1h");
    let first_agent = fleet.start_agent("a");
    write_twelve_trial_workload(&fleet);
    let run = fleet.machine.spawn_command("run square.toml --json");
    wait_until("a measurement", || fleet.machine.count_measurements() > 0);
    for worker in first_agent.wait_for_workers() {
        kill(worker, Signal::SIGKILL).unwrap();
    }
    let stored_count = fleet.machine.count_measurements();
    wait_until("another measurement", || fleet.machine.count_measurements() > stored_count);
    first_agent.send_signal(Signal::SIGTERM);
    first_agent.wait_for_exit().assert_exit_code(0);
    let second_agent = fleet.start_agent("b");
    assert_eq!(run.wait_for_exit().assert_exit_code(0).parse_json()["trials"], json!({"ok": 12}));
    wait_until("the idle agent to stop its worker", || second_agent.find_children("worker").is_empty());
}

#[test]
fn measurements_spooled_during_an_outage_are_not_blocked_by_a_corrupt_record() {
    let mut fleet = Fleet::start("");
    let agent = fleet.start_agent("a");
    write_twelve_trial_workload(&fleet);
    fleet.machine.run_json("run square.toml --detach");
    wait_until("a measurement", || fleet.machine.count_measurements() > 0);
    fleet.kill_coordinator();
    let spool_directory = fleet.machine.get_path("a/spool/fleet");
    let count_spooled_files = || {
        fs::read_dir(&spool_directory)
            .unwrap()
            .filter(|file| file.as_ref().unwrap().path().extension() == Some("json".as_ref()))
            .count()
    };
    wait_until("the spool to contain two files", || count_spooled_files() > 1);
    drop(agent);
    let spooled_count = count_spooled_files();
    fs::write(spool_directory.join("0.json"), "{ torn").unwrap();
    fleet.restart_coordinator();
    fleet.machine.run_json("cancel 1");
    let _agent = fleet.start_agent("a");
    wait_until("the spool to empty", || count_spooled_files() == 0);
    assert!(fleet.machine.count_measurements() >= spooled_count as i64);
    assert!(spool_directory.join("0.refused").exists());
    assert_eq!(fleet.machine.run_json("runs 1")["trials"]["ok"], fleet.machine.count_measurements());
}

#[test]
fn run_requires_an_agent_and_ends_by_its_deadline() {
    let fleet = Fleet::start("");
    write_twelve_trial_workload(&fleet);
    fleet.machine.run_command("run square.toml").assert_exit_code(1).assert_output_contains("no agent is online");
    drop(fleet.start_agent("a"));
    fleet
        .machine
        .run_command("run square.toml --deadline 1s")
        .assert_exit_code(1)
        .assert_output_contains("unfinished at the run's deadline");
}

#[test]
fn probe_runs_on_every_device_of_a_class() {
    let fleet = Fleet::start("");
    let _agents = [fleet.start_agent("a"), fleet.start_agent("b")];
    fleet.machine.write_file(
        "p.toml",
        "name = 'p'\nkind = 'probe'\nprobe = 'enqueue-latency'\nproblems = [{ case = 'single' }]",
    );
    let probes = fleet.machine.run_json("run p.toml")["probes"].take();
    assert_eq!(probes[0]["device"]["node"], "a");
    assert_eq!(probes[1]["device"]["node"], "b");
}

#[test]
fn each_device_class_gets_a_pick() {
    let mut fleet = Fleet::start("");
    fleet.machine.env.push(("POCL_DEVICES".into(), "basic pthread".into()));
    let _agent = fleet.start_agent("a");
    let picks = fleet.machine.run_json("run features.toml")["picks"].take();
    assert_ne!(picks[0]["device_class"].as_str().unwrap(), picks[1]["device_class"].as_str().unwrap(), "{picks}");
}

#[test]
fn last_of_two_concurrent_runs_does_not_overwrite_a_faster_pick() {
    let fleet = Fleet::start("");
    let _agent = fleet.start_agent("a");
    write_twelve_trial_workload(&fleet);
    fleet.machine.run_json("run square.toml --detach");
    assert_eq!(
        get_only_pick_params(&fleet.machine.run_json("run square.toml --fresh --budget 1 --priority -1")),
        build_correct_params(0)
    );
}

fn get_first_device(fleet: &Fleet) -> Value {
    fleet.call_api("devices", None)["devices"][0].clone()
}

#[test]
fn agent_with_a_full_spool_leases_no_job_and_reports_the_reason() {
    let fleet = Fleet::start("--lease-timeout 4s");
    fs::create_dir_all(fleet.machine.get_path("a/spool/fleet")).unwrap();
    fleet.machine.write_file("a/spool/fleet/0.refused", &"x".repeat(1 << 20));
    let _agent = fleet.start_agent("a --spool-limit 1");
    let run = fleet.machine.write_square_workload(&["none"], &[0]).spawn_command("run square.toml");
    wait_until("the device's `reason` to be set", || {
        get_first_device(&fleet)["reason"].as_str().is_some_and(|reason| reason.contains("is full"))
    });
    assert_eq!(fleet.machine.count_measurements(), 0);
    assert!(fleet.fetch_metrics().contains("spool_bytes{node=\"a\"} 1048576"));
    fs::remove_file(fleet.machine.get_path("a/spool/fleet/0.refused")).unwrap();
    run.wait_for_exit().assert_exit_code(0);
}

#[test]
fn device_that_cannot_be_opened_is_quarantined_and_fails_no_trial() {
    let mut fleet = Fleet::start("");
    let icd_path = fleet.machine.get_path("pocl.icd");
    let system_icd = fs::read_dir("/etc/OpenCL/vendors")
        .unwrap()
        .flatten()
        .find(|entry| entry.path().to_string_lossy().contains("pocl"));
    let install_driver = || fs::copy(system_icd.as_ref().unwrap().path(), &icd_path).unwrap();
    fleet.machine.env.push(("OCL_ICD_VENDORS".into(), fleet.machine.get_path("").display().to_string()));
    install_driver();
    let _agent = fleet.start_agent("a");
    fs::remove_file(&icd_path).unwrap();
    let run = fleet.machine.write_square_workload(&["none"], &[0, 1]).spawn_command("run square.toml --json");
    wait_until("the device to be quarantined", || get_first_device(&fleet)["hold"] == "quarantined");
    fleet
        .machine
        .run_command("devices")
        .assert_output_contains("quarantined")
        .assert_output_contains("the device lost 4 consecutive jobs");
    install_driver();
    fleet.machine.run_json("resume a");
    assert_eq!(run.wait_for_exit().assert_exit_code(0).parse_json()["trials"], json!({"ok": 2}));
}

#[test]
fn workers_and_their_children_exit_with_the_agent_and_the_next_agent_reports_the_crash_marker() {
    let fleet = Fleet::start("--lease-timeout 1h");
    let agent = fleet.start_agent("a");
    fleet.machine.write_square_workload(&["hang"], &[0]).replace_in_file("square.toml", "3s", "1h");
    fleet.machine.run_json("run square.toml --detach");
    let spool_directory = fleet.machine.get_path("a/spool/fleet");
    let find_crash_marker = || {
        fs::read_dir(&spool_directory)
            .unwrap()
            .flatten()
            .map(|entry| entry.path())
            .find(|path| path.extension() == Some("running".as_ref()))
    };
    let read_crash_marker = || find_crash_marker().and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    wait_until("the hanging trial to start", || {
        read_crash_marker().contains("hang") && agent.find_children("worker").len() == 1
    });
    // The `sleep` process below simulates a compiler that the worker has started.
    let worker = agent.find_children("worker")[0];
    wait_until("the worker to load libpocl", || {
        fs::read_to_string(format!("/proc/{worker}/maps")).unwrap().contains("libpocl")
    });
    let worker_uid = fs::metadata(format!("/proc/{worker}")).unwrap().uid();
    let child = Process::start(Command::new("sleep").arg("600").uid(worker_uid).process_group(worker.as_raw()));
    drop(agent);
    wait_until("the worker and its child to exit", || {
        !is_alive(worker) && !is_alive(Pid::from_raw(child.id().cast_signed()))
    });

    // A different boot id in the crash marker simulates a reboot of the node.
    fs::write(find_crash_marker().unwrap(), read_crash_marker().replace("\"boot\":\"", "\"boot\":\"old")).unwrap();
    let _agent = fleet.start_agent("a");
    wait_until("the node crash to be recorded", || {
        fleet.machine.run_sql("SELECT params->>'FLAW' FROM downfalls") == "hang"
    });
}

#[test]
fn slurm_script_agent_runs_jobs_and_exits_when_idle() {
    let fleet = Fleet::start("");
    let mut command = fleet.machine.build_script_command("deploy/slurm/agent.sbatch");
    let agent = Process::start(command.envs([
        ("SLURMD_NODENAME", "n7"),
        ("SLURM_JOB_PARTITION", "gpu"),
        ("BENCHFLEET_IDLE", "8s"),
    ]));
    wait_until("the agent to be online", || get_first_device(&fleet)["online"] == true);
    fleet
        .machine
        .write_square_workload(&["none"], &[0])
        .run_json("run square.toml --selector partition=gpu --selector node=n7");
    agent.wait_for_exit().assert_exit_code(0).assert_output_contains("no work for 8s");
    assert_eq!(get_first_device(&fleet)["online"], false);
    assert!(!fleet.fetch_metrics().contains("seen_timestamp_seconds{"));
}

#[test]
fn agent_that_cannot_reach_the_kubelet_uses_no_device() {
    let fleet = Fleet::start("--lease-timeout 2s");
    let _agent = fleet.start_agent("a --kubelet-socket nowhere.sock");
    wait_until("the device's `reason` to be set", || {
        get_first_device(&fleet)["reason"].as_str().is_some_and(|reason| reason.contains("kubelet"))
    });
    fleet
        .machine
        .write_square_workload(&["none"], &[0])
        .run_command("run square.toml")
        .assert_exit_code(1)
        .assert_output_contains("no device can run");
}
