//! This module tests schedules and the reports of scheduled runs.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::mpsc,
    thread,
};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{Fleet, Machine, Process, SLOW_DELAY, wait_until};

fn wait_for_report(fleet: &Fleet, run: &Value) -> Value {
    wait_until("the run to finish", || {
        fleet.call_api(&format!("runs/{run}"), None)["state"].as_str().unwrap() != "running"
    });
    fleet.call_api(&format!("runs/{run}/report"), None)
}

pub fn run_nightly_schedule(fleet: &Fleet) -> Value {
    wait_for_report(fleet, &fleet.machine.run_json("schedule start nightly")["run"])
}

/// Starts a webhook server that answers the first request with status 500. Returns its URL and a channel that receives
/// the `text` field of each later request.
fn start_webhook_server() -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (sender, receiver) = mpsc::channel();
    let url = format!("http://{}/secret-value", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (request_index, mut stream) in listener.incoming().flatten().map(BufReader::new).enumerate() {
            let headers =
                stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect_vec();
            let mut body =
                vec![0; headers.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap()];
            stream.read_exact(&mut body).unwrap();
            let status = if request_index == 0 { 500 } else { 200 };
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
            let text = serde_json::from_slice::<Value>(&body).unwrap()["text"].as_str().unwrap().to_string();
            if request_index > 0 {
                sender.send(text).ok();
            }
        }
    });
    (url, receiver)
}

#[test]
fn schedule_fires_once_on_two_coordinators_after_an_outage_and_runs_never_overlap() {
    let mut machine = Machine::new();
    let (webhook_url, webhook_messages) = start_webhook_server();
    machine.env.push(("BENCHFLEET_WEBHOOK_URL".into(), webhook_url));
    let fleet = Fleet::start_on(machine, "--lease-timeout 2s");
    let _second_coordinator = fleet.machine.start_coordinator("--listen 127.0.0.1:0 --lease-timeout 2s");
    let machine = &fleet.machine;
    let writable_directory = fleet.machine.create_writable_directory();
    machine.write_command_workload(
        &format!("until [ -e {writable_directory}/go ]; do sleep 0.1; done"),
        "devices = 0\nrounds = 1",
    );
    let add_arguments = "schedule add nightly c --cron @yearly --selector rack=2 --label night=yes";
    machine.run_command(add_arguments).assert_exit_code(2).assert_output_contains("`c` was never published");
    machine.run_json("publish c.toml");
    machine.run_json(add_arguments);
    machine.run_command(add_arguments).assert_exit_code(1).assert_output_contains("already");

    let _other_rack_agent = fleet.start_agent("a --allow-commands --label rack=1");
    let backdate_schedule = || machine.run_sql("UPDATE schedules SET next_at = now() - interval '3 years'");
    let wait_for_schedule_message = |expected_text: &str| {
        wait_until(expected_text, || machine.run_command("schedule list").get_text().contains(expected_text))
    };
    backdate_schedule();
    wait_for_schedule_message("delayed: no device can run `c`");
    assert!(fleet.fetch_metrics().contains("schedule_missed{schedule=\"nightly\"} 1"));
    let _agent = fleet.start_agent("b --allow-commands --label rack=2");
    wait_until("the run to start", || machine.run_sql("SELECT count(*) FROM runs") == "1");
    backdate_schedule();
    wait_for_schedule_message("because run 1 was still running");
    machine.write_file("writable/go", "");
    assert!(webhook_messages.recv().unwrap().starts_with("*Run 1 of nightly: done after"));
    assert_eq!(machine.run_sql("SELECT DISTINCT run, node, labels ->> 'night' FROM performance"), "1|b|yes");
    // The warning about the rejected request is the log line that could leak the URL.
    wait_until("the webhook failure to be logged", || machine.read_file("coordinator.log").contains("webhook"));
    assert!(!machine.read_file("coordinator.log").contains("secret-value"));

    machine.run_json("schedule pause nightly");
    backdate_schedule();
    machine.run_json("schedule update nightly --deadline 1h");
    let resumed_schedule = machine.run_json("schedule resume nightly")["schedules"][0].take();
    assert!(resumed_schedule["next_at"].as_str().unwrap().ends_with("-01-01T00:00:00Z"));
    assert_eq!(resumed_schedule["timetable"]["selector"]["rack"], "2");
    machine.run_json("schedule remove nightly");
    assert_eq!(machine.run_sql("SELECT count(*) FROM runs"), "1");
}

#[test]
fn report_distinguishes_a_slow_device_from_a_software_regression_after_one_run() {
    let mut fleet = Fleet::start("");
    let writable_directory = fleet.machine.create_writable_directory();
    let mut start_agent = |node: &str| {
        fleet.machine.env.push(("NODE".into(), node.into()));
        fleet.start_agent(&format!("{node} --allow-commands --worker-env NODE"))
    };
    let _agents = ["a", "b", "c"].map(&mut start_agent);
    let machine = &fleet.machine;
    let publish_workload = |total_ns: i64| {
        let script = format!(
            r#"write_result "{{\"samples\": [{{\"total_ns\": $(({total_ns} + $(cat {writable_directory}/$NODE || echo 0)))}}]}}""#
        );
        machine.write_command_workload(&script, "devices = 0\nrounds = 1").run_json("publish c.toml");
    };
    publish_workload(1000);
    machine.run_json("schedule add nightly c --cron @yearly");
    for index in 0..5 {
        let report = run_nightly_schedule(&fleet);
        assert_eq!(report["findings"], json!([]));
        assert_eq!(report["checks"], 3 * index.min(1));
    }

    publish_workload(1100);
    let report = run_nightly_schedule(&fleet);
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(finding["kind"], "regression", "{finding}");
    assert!(finding.to_string().contains("\"source\""), "{finding}");
    machine
        .run_command("report --markdown")
        .assert_output_contains("### Regressions: the software")
        .assert_output_contains("- +10.0% c on Host");
    machine.run_command("compare 5 6").assert_exit_code(1).assert_output_contains("slower");

    machine.write_file("writable/b", "300");
    let report = run_nightly_schedule(&fleet);
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(finding["kind"], "slow_device");
    assert_eq!(finding["node"], "b");
    assert_eq!(report["still_open"], 1);

    machine.write_file("writable/c", "nonsense(");
    let report = run_nightly_schedule(&fleet);
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(finding["kind"], "faulty_device");
    assert_eq!(finding["node"], "c");
    let report = run_nightly_schedule(&fleet);
    assert_eq!(report["checks"], 2, "the quarantined device gets no check");
    assert_eq!(report["still_open"], 3, "{report:#}");

    machine.write_command_workload("exit 1", "devices = 0").run_command("run c.toml --track pr").assert_exit_code(1);
    machine.run_command("compare main pr").assert_exit_code(1).assert_output_contains("broken");
    machine.run_command("run c.toml").assert_exit_code(1);
    machine.run_command("compare main pr").assert_exit_code(1).assert_output_contains("broken");
}

#[test]
fn picks_and_probes_are_remeasured_and_a_changed_pick_is_measured_with_the_previous_one() {
    let fleet = Fleet::start("");
    let machine = &fleet.machine;
    let _agents = [fleet.start_agent("a"), fleet.start_agent("b")];
    machine.write_file(
        "p.toml",
        "name = 'p'\nkind = 'probe'\nprobe = 'enqueue-latency'\nproblems = [{ case = 'single' }]",
    );
    machine.write_square_workload(&["none"], &[SLOW_DELAY]).run_json("publish square.toml p.toml");
    machine.run_json("schedule add nightly square p --cron @yearly");
    assert_eq!(run_nightly_schedule(&fleet)["state"], "done");

    machine.run_json("drain b --reason upgrade");
    machine.write_square_workload(&["none"], &[SLOW_DELAY, 0]).run_json("publish square.toml");
    let report = run_nightly_schedule(&fleet);
    assert_eq!(report["trials"], json!({"ok": 1}));
    assert_eq!(report["reused"], 1);
    let nightly_query = "SELECT DISTINCT workload, node, params ->> 'DELAY' FROM performance WHERE run = 2 AND purpose = 'nightly' ORDER BY 1, 3";
    assert_eq!(machine.run_sql(nightly_query), format!("p|a|\nsquare|a|0\nsquare|a|{SLOW_DELAY}"));
    machine
        .run_command("report")
        .assert_output_contains("drained: upgrade")
        .assert_output_contains(&format!("DELAY={SLOW_DELAY} → FLAW=none DELAY=0"));
}

#[test]
fn example_nightly_script_is_accepted() {
    let fleet = Fleet::start("");
    let mut command = fleet.machine.build_script_command("examples/nightly.sh");
    for _ in 0..2 {
        Process::start(&mut command).wait_for_exit().assert_exit_code(0).assert_output_contains("0 2 * * * UTC");
    }
}
