//! This module tests how a GPU's jobs are leased ahead, compiled in the pool and measured as they become ready.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    fake_agent::FakeAgent,
    harness::{Fleet, REPOSITORY_ROOT, wait_until},
    native::create_machine_with_libraries,
    scheduling::submit_run,
};

fn lease_jobs(agent: &FakeAgent, count: usize) -> Vec<Value> {
    let mut jobs = Vec::new();
    while jobs.len() < count {
        jobs.push(agent.lease_job_ahead(&jobs));
    }
    jobs
}

fn list_search_trials(job: &Value) -> Vec<Value> {
    let trials = job["order"]["trials"].as_array().unwrap().iter();
    trials.filter(|trial| trial["purpose"] == "search").map(|trial| trial["params"].clone()).collect()
}

#[test]
fn device_leases_ahead_from_one_search_and_gets_a_lost_response_again() {
    let fleet = Fleet::start("");
    let agent = FakeAgent::new(&fleet, "n");
    submit_run(&fleet, 500, "--budget 100");
    let jobs = lease_jobs(&agent, 20);
    assert_eq!(jobs.iter().flat_map(list_search_trials).map(|params| params.to_string()).unique().count(), 20);
    assert_eq!(fleet.machine.run_sql("SELECT count(*) FROM trials"), "20", "a fifth of the budget may be in flight");
    assert_eq!(agent.lease_job_ahead(&jobs[1..])["id"], jobs[0]["id"]);

    agent.finish_job(&jobs[0]);
    assert_eq!(list_search_trials(&agent.lease_job_ahead(&jobs[1..])).len(), 1);
}

#[test]
fn run_of_higher_priority_interrupts_leasing_ahead() {
    let fleet = Fleet::start("");
    let agent = FakeAgent::new(&fleet, "n");
    submit_run(&fleet, 50, "--priority -1");
    let jobs = lease_jobs(&agent, 2);
    submit_run(&fleet, 50, "--fresh --priority -2");
    let jobs = [jobs.clone(), vec![agent.lease_job_ahead(&jobs)]].concat();
    submit_run(&fleet, 50, "--fresh");
    assert_eq!(jobs[2]["run"], 1);
    assert_eq!(agent.lease_job_ahead(&jobs)["run"], 3);
}

#[test]
fn at_most_eight_devices_work_on_one_search() {
    let fleet = Fleet::start("");
    let agents = (0..9).map(|index| FakeAgent::new(&fleet, &format!("n{index}"))).collect_vec();
    submit_run(&fleet, 100, "");
    assert!(agents[..8].iter().all(|agent| agent.lease_job()["run"] == 1));
    wait_until("jobs to be queued ahead", || fleet.machine.run_sql("SELECT count(*) FROM jobs") == "16");
    submit_run(&fleet, 1, "--fresh --priority -1");
    assert_eq!(agents[8].lease_job()["run"], 2);
}

#[test]
fn descriptor_that_kills_nodes_is_found_among_the_many_that_they_held() {
    let fleet = Fleet::start("--lease-timeout 1s");
    let agent = FakeAgent::new(&fleet, "n");
    submit_run(&fleet, 40, "");
    let fatal_params = list_search_trials(&lease_jobs(&agent, 32)[7]).remove(0);
    wait_until("the leases to expire", || {
        fleet.machine.run_sql("SELECT count(*) FROM jobs WHERE state = 'lost'") == "32"
    });

    let mut crash_count = 0;
    loop {
        let job = agent.lease_job();
        if job["order"]["kind"] == "final" {
            break;
        } else if list_search_trials(&job).contains(&fatal_params) {
            assert_eq!(job["order"]["is_retry"], true);
            agent.end_job(&job, json!({"end": "went_down", "during": fatal_params}));
            crash_count += 1;
        } else {
            agent.finish_job(&job);
        }
    }
    assert_eq!(crash_count, 2);
    assert_eq!(fleet.machine.run_json("runs 1")["trials"], json!({"ok": 39}));
}

#[test]
#[ignore = "make test-backends"]
fn slow_compilation_holds_up_no_other_trial() {
    let machine = create_machine_with_libraries("fake-cuda");
    machine.write_file("blocked_source", "#define FLAW rounding");
    let run =
        machine.write_square_workload(&["rounding", "none"], &[0, 1, 2, 3]).spawn_command("run square.toml --json");
    wait_until("the other trials to be measured", || machine.count_measurements() == 4);
    fs::remove_file(machine.get_path("blocked_source")).unwrap();
    assert_eq!(run.wait_for_exit().assert_exit_code(0).parse_json()["trials"], json!({"ok": 5}));
}

#[test]
#[ignore = "make test-backends"]
fn two_local_runs_take_turns_on_one_gpu() {
    let machine = create_machine_with_libraries("fake-cuda");
    machine.write_file("blocked_source", "#define FLAW rounding");
    let first_run = machine.write_square_workload(&["rounding", "none"], &[0]).spawn_command("run square.toml --json");
    wait_until("the first run to use the GPU", || machine.count_measurements() == 1);
    let second_output = machine.run_command("run templates.toml --data-dir second").assert_exit_code(0);
    fs::remove_file(machine.get_path("blocked_source")).unwrap();
    for output in [second_output, first_run.wait_for_exit().assert_exit_code(0)] {
        assert!(!output.get_text().contains("another process"), "{}", output.get_text());
    }
}

#[test]
#[ignore = "make test-backends"]
fn opencl_gpu_loads_the_binaries_of_the_compiler_pool() {
    let mut machine = create_machine_with_libraries("fake-opencl-gpu");
    machine.env.retain(|(name, _)| name != "OCL_ICD_VENDORS");
    machine.env.push((
        "OPENCL_DYLIB_PATH".into(),
        format!("{REPOSITORY_ROOT}/target/backends/fake-opencl-gpu/libopencl-gpu.so"),
    ));
    machine.write_file("calls", "");
    let result = machine.write_square_workload(&["none", "rounding", "syntax"], &[0]).run_json("run square.toml");
    assert_eq!(result["trials"], json!({"ok": 2, "compile_error": 1}));
    assert!(!result["picks"][0]["device_class"].as_str().unwrap().starts_with("CPU"));
    assert_eq!(machine.read_file("calls").matches("clCreateProgramWithBinary").count(), 3);
}
