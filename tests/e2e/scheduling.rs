//! This module tests job assignment, and whether a lost job is attributed to the device or to the descriptor.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    fake_agent::FakeAgent,
    harness::{Fleet, build_correct_params, wait_until},
};

pub fn submit_run(fleet: &Fleet, descriptor_count: i64, options: &str) {
    fleet
        .machine
        .write_square_workload(&["none"], &(0..descriptor_count).collect_vec())
        .run_json(&format!("run square.toml --detach {options}"));
    wait_until("the run's first job to be planned", || {
        fleet.machine.run_sql("SELECT count(*) FROM searches WHERE planned IS NULL") == "0"
    });
}

#[test]
fn expired_lease_is_offered_again_and_its_late_result_counts_once_despite_clock_skew() {
    let fleet = Fleet::start("--lease-timeout 1s");
    let first_agent = FakeAgent::new(&fleet, "n");
    let second_agent = FakeAgent::new(&fleet, "n");
    submit_run(&fleet, 1, "");
    let expired_job = first_agent.lease_job();
    let reoffered_job = second_agent.lease_job();
    assert!(expired_job["order"].is_object(), "the job has no `order`: {expired_job}");
    assert_ne!(
        expired_job["id"].as_str().unwrap(),
        reoffered_job["id"].as_str().unwrap(),
        "{expired_job} {reoffered_job}"
    );
    assert_eq!(expired_job["order"]["trials"], reoffered_job["order"]["trials"]);
    assert!(!first_agent.renew_lease(&expired_job), "{expired_job} {reoffered_job}");
    second_agent.push_measurements(&reoffered_job, "2999-01-01T00:00:00Z");
    first_agent.push_measurements(&expired_job, "1969-01-01T00:00:00Z");
    assert_eq!(fleet.machine.run_json("runs 1")["trials"], json!({"ok": 1}));
    let in_range_count_query =
        "SELECT count(*) FROM measurements, runs WHERE measured_at BETWEEN started_at - interval '1s' AND now()";
    assert_eq!(fleet.machine.run_sql(in_range_count_query), "2");
}

#[test]
fn runs_are_served_round_robin_unless_one_has_a_higher_priority() {
    let fleet = Fleet::start("");
    let agent = FakeAgent::new(&fleet, "n");
    for options in ["--priority -1", "", "--track small", "--track urgent --priority 5"] {
        submit_run(
            &fleet,
            200,
            &format!("--fresh {options} {}", if options.contains("urgent") { "--budget 2" } else { "" }),
        );
    }
    let served_runs = (0..7).map(|_| agent.process_next_job()["run"].as_i64().unwrap()).collect_vec();
    // The high-priority run has two search jobs and one final job.
    assert_eq!(served_runs, [4, 4, 4, 2, 3, 2, 3]);
}

#[test]
fn device_that_fails_where_its_peer_succeeds_is_quarantined_and_its_jobs_are_reassigned() {
    let fleet = Fleet::start("");
    let healthy_agent = FakeAgent::new(&fleet, "good");
    let faulty_agent = FakeAgent::new(&fleet, "bad");
    let fail_next_job =
        || faulty_agent.end_job(&faulty_agent.lease_job(), json!({"end": "trouble", "message": "ECC error"}));
    let get_hold = || fleet.call_api("devices", None)["devices"][0].get("hold").unwrap().clone();
    submit_run(&fleet, 16, "");
    for _ in 0..5 {
        fail_next_job();
    }
    assert_eq!(get_hold(), Value::Null, "the device must not be quarantined before a peer succeeds on the workload");
    healthy_agent.process_next_job();
    fail_next_job();
    assert_eq!(get_hold(), "quarantined");
    while healthy_agent.process_next_job()["order"]["kind"] != "final" {}
    assert_eq!(fleet.machine.run_json("runs 1")["trials"], json!({"ok": 16}));
    assert!(fleet.fetch_metrics().contains("state=\"quarantined\"} 1"));
}

#[test]
fn drained_device_gets_no_job_until_it_is_resumed() {
    let fleet = Fleet::start("");
    let agent = FakeAgent::new(&fleet, "node7");
    submit_run(&fleet, 1, "");
    fleet.machine.run_command("drain node8").assert_exit_code(1).assert_output_contains("did you mean `node7`?");
    fleet
        .machine
        .run_command("drain node7 --reason upgrade")
        .assert_exit_code(0)
        .assert_output_contains("drained, online")
        .assert_output_contains("upgrade");
    fleet.machine.run_command("run square.toml").assert_exit_code(1).assert_output_contains("all devices are held");
    fleet.machine.run_command("compare 1 main").assert_exit_code(1).assert_output_contains("run 1 is still running");
    std::thread::scope(|scope| {
        let lease_thread = scope.spawn(|| agent.lease_job());
        assert_eq!(fleet.machine.run_json("runs 1")["state"], "running");
        assert!(!lease_thread.is_finished());
        fleet.machine.run_json("resume node7 GPU-0");
        assert_eq!(lease_thread.join().unwrap()["run"], 1);
    });
}

#[test]
fn descriptor_that_crashes_two_nodes_is_skipped_in_later_runs() {
    let fleet = Fleet::start("");
    let agent = FakeAgent::new(&fleet, "n");
    // Runs the jobs before the final, and returns the number of those that had the descriptor.
    let count_crashes = |run: i64, options: &str| {
        submit_run(&fleet, 3, options);
        let mut crash_count = 0;
        while let job = agent.lease_job()
            && job["order"]["kind"] != "final"
        {
            if job["order"]["trials"][0]["params"] != build_correct_params(1) {
                agent.finish_job(&job);
                continue;
            }
            crash_count += 1;
            // The agent sends the request twice, as it does when the response is lost.
            for _ in 0..2 {
                agent.end_job(&job, json!({"end": "went_down", "during": build_correct_params(1)}));
            }
        }
        fleet.machine.run_json(&format!("cancel {run}"));
        crash_count
    };
    assert_eq!(count_crashes(1, ""), 2);
    assert_eq!(count_crashes(2, ""), 0);
    assert_eq!(count_crashes(3, "--fresh"), 2);
}

#[test]
fn descriptor_that_succeeds_after_a_node_crash_is_not_skipped() {
    let fleet = Fleet::start("");
    let agent = FakeAgent::new(&fleet, "n");
    for run in 1..=2 {
        submit_run(&fleet, 1, "--fresh");
        agent.end_job(&agent.lease_job(), json!({"end": "went_down", "during": build_correct_params(0)}));
        agent.process_next_job();
        fleet.machine.run_json(&format!("cancel {run}"));
    }
    submit_run(&fleet, 1, "");
    assert_eq!(agent.lease_job()["order"]["trials"][0]["params"], build_correct_params(0));
}

#[test]
fn final_that_fails_on_every_device_quarantines_no_device() {
    let fleet = Fleet::start("");
    let first_agent = FakeAgent::new(&fleet, "a");
    let second_agent = FakeAgent::new(&fleet, "b");
    submit_run(&fleet, 2, "");
    for _ in 0..2 {
        first_agent.process_next_job();
    }
    for _ in 0..6 {
        let job = second_agent.lease_job();
        assert_eq!(job["order"]["kind"], "final");
        second_agent.end_job(&job, json!({"end": "trouble", "message": "out of memory"}));
    }
    assert_eq!(fleet.call_api("devices", None)["devices"][1].get("hold"), Some(&Value::Null));
}
