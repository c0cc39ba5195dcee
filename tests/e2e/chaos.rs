//! This test kills agents, workers, coordinators and Postgres and closes connections while runs execute and records are
//! pushed. `CHAOS_FAULT_COUNT` sets the number of faults, and `CHAOS_SEED` sets the random seed.

use std::{
    collections::BTreeSet,
    io,
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use itertools::Itertools;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::SliceRandom};
use serde_json::json;

use crate::{
    api::build_record,
    harness::{ADMIN_TOKEN, Machine, Process, SLOW_DELAY, build_correct_params, get_only_pick_params, wait_until},
};

const FAULT_KIND_COUNT: usize = 6;

/// A `LoadBalancer` forwards connections to the coordinators round-robin, and can close all of them.
#[derive(Default)]
struct LoadBalancer {
    backends: Mutex<[String; 2]>,
    connections: Mutex<Vec<TcpStream>>,
}

impl LoadBalancer {
    fn forward_connections(self: Arc<Self>, listener: TcpListener) {
        for (connection_index, client) in listener.incoming().flatten().enumerate() {
            let Ok(server) = TcpStream::connect(&self.backends.lock().unwrap()[connection_index % 2][7..]) else {
                continue;
            };
            for (source, destination) in [(&client, &server), (&server, &client)] {
                let [mut source, mut destination, shutdown_handle] =
                    [source, destination, destination].map(|stream| stream.try_clone().unwrap());
                self.connections.lock().unwrap().push(shutdown_handle);
                thread::spawn(move || (io::copy(&mut source, &mut destination), destination.shutdown(Shutdown::Both)));
            }
        }
    }

    fn close_connections(&self) {
        for stream in self.connections.lock().unwrap().drain(..) {
            stream.shutdown(Shutdown::Both).ok();
        }
    }
}

/// Pushes batches until `stop_requested` is set, retrying each until it is acknowledged. Returns the record ids.
fn push_until_stopped(url: &str, stop_requested: &AtomicBool) -> BTreeSet<String> {
    benchfleet_shared::client::get_crypto_provider();
    let http_client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let mut acknowledged_ids = BTreeSet::new();
    while !stop_requested.load(Ordering::SeqCst) {
        let batch = (0..20).map(|k| build_record("pushed", k, "n", 100 + k, json!({}))).collect_vec();
        let send_batch = || {
            http_client
                .post(format!("{url}/api/v1/measurements"))
                .bearer_auth(ADMIN_TOKEN)
                .json(&json!({"measurements": batch}))
                .send()
        };
        wait_until("a push to be acknowledged", || send_batch().is_ok_and(|response| response.status() == 200));
        acknowledged_ids.extend(batch.iter().map(|record| record["id"].as_str().unwrap().to_string()));
        thread::sleep(Duration::from_millis(30));
    }
    acknowledged_ids
}

#[test]
fn acknowledged_records_are_stored_exactly_once_and_every_run_finishes() {
    let read_setting = |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let fault_count = read_setting("CHAOS_FAULT_COUNT", 12);
    let mut rng = SmallRng::seed_from_u64(read_setting("CHAOS_SEED", 1) as u64);
    let mut machine = Machine::new();
    let balancer = Arc::new(LoadBalancer::default());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    machine.env.push(("BENCHFLEET_COORDINATOR".into(), url.clone()));
    machine.write_square_workload(&["none"], &(SLOW_DELAY..SLOW_DELAY + 23).chain([0]).collect_vec());
    let start_coordinator = |index: usize| {
        let (process, url) = machine.start_coordinator("--listen 127.0.0.1:0 --lease-timeout 4s");
        balancer.backends.lock().unwrap()[index] = url;
        process
    };
    // Both coordinators start concurrently, so their schema migrations race.
    let mut coordinators = thread::scope(|scope| {
        [0, 1].map(|index| scope.spawn(move || start_coordinator(index))).map(|handle| handle.join().unwrap())
    });
    let server_balancer = balancer.clone();
    thread::spawn(move || server_balancer.forward_connections(listener));
    // Logging is off because the test does not read these processes' stderr, and a full pipe would block them.
    let spawn_without_logging =
        |arguments: &str| Process::start(machine.build_command(arguments).env("BENCHFLEET_LOG", "off"));
    let start_agent = |index: usize| spawn_without_logging(&format!("agent --node-name n{index} --data-dir n{index}"));
    let mut agents = [0, 1].map(start_agent);
    let run_json_with_retry = |arguments: &str| {
        let mut output = None;
        wait_until(arguments, || output.insert(machine.run_command(&format!("{arguments} --json"))).is_success());
        output.unwrap().parse_json()
    };
    wait_until("both agents to register", || run_json_with_retry("devices")["devices"].as_array().unwrap().len() == 2);

    let stop_requested = AtomicBool::new(false);
    let mut runs = Vec::new();
    let acknowledged_ids = thread::scope(|scope| {
        let push_thread = scope.spawn(|| push_until_stopped(&url, &stop_requested));
        let mut fault_kinds = (0..FAULT_KIND_COUNT).collect_vec();
        for _ in 0..fault_count / FAULT_KIND_COUNT {
            // The coordinator may correctly quarantine an agent that is killed repeatedly.
            for index in 0..2 {
                run_json_with_retry(&format!("resume n{index}"));
            }
            wait_until("an agent to be online", || {
                run_json_with_retry("devices")["devices"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|device| device["online"] == true)
            });
            wait_until("a run to be submitted", || {
                let mut run = spawn_without_logging(&format!("run square.toml --json --track t{}", runs.len()));
                let has_started = || run_json_with_retry("runs")["runs"][0]["track"] == format!("t{}", runs.len());
                wait_until("the run to start or its command to exit", || has_started() || run.has_exited());
                let is_submitted = has_started();
                if is_submitted {
                    runs.push(run);
                }
                is_submitted
            });
            fault_kinds.shuffle(&mut rng);
            for fault_kind in &fault_kinds {
                thread::sleep(Duration::from_millis(rng.random_range(100..1500)));
                let index = rng.random_range(0..2);
                match fault_kind {
                    0 | 1 => {
                        agents[index].send_signal([Signal::SIGKILL, Signal::SIGTERM][*fault_kind]);
                        wait_until("the agent to exit", || agents[index].has_exited());
                        agents[index] = start_agent(index);
                    }
                    2 => {
                        for worker in agents[index].find_children("worker") {
                            kill(worker, Signal::SIGKILL).ok();
                        }
                    }
                    3 => {
                        coordinators[index].send_signal(Signal::SIGKILL);
                        run_json_with_retry("workloads");
                        coordinators[index] = start_coordinator(index);
                    }
                    4 => {
                        run_json_with_retry("workloads");
                        let postmaster_pid =
                            machine.read_file("data/postgres/data/postmaster.pid").lines().next().unwrap().parse();
                        kill(Pid::from_raw(postmaster_pid.unwrap()), Signal::SIGKILL).unwrap();
                    }
                    _ => balancer.close_connections(),
                }
            }
        }
        stop_requested.store(true, Ordering::SeqCst);
        push_thread.join().unwrap()
    });

    for index in 0..2 {
        run_json_with_retry(&format!("resume n{index}"));
    }
    assert!(
        !runs.is_empty(),
        "no run was submitted: `CHAOS_FAULT_COUNT` is {fault_count}; the minimum is {FAULT_KIND_COUNT}"
    );
    for result in runs.into_iter().map(|run| run.wait_for_exit().assert_exit_code(0).parse_json()) {
        // The coordinator abandons a trial that three faults interrupted, and reports that in the search's message.
        let is_complete =
            result["trials"] == json!({"ok": 24}) && get_only_pick_params(&result) == build_correct_params(0);
        assert!(
            is_complete
                || result["searches"][0]["message"].as_str().is_some_and(|message| message.contains("abandoned")),
            "{result}"
        );
    }
    assert!(!acknowledged_ids.is_empty(), "no push was acknowledged");
    let stored_ids = machine.run_sql("SELECT id FROM performance WHERE workload = 'pushed' ORDER BY id");
    assert!(
        stored_ids.lines().eq(&acknowledged_ids),
        "the {} stored ids differ from the {} acknowledged ids",
        stored_ids.lines().count(),
        acknowledged_ids.len()
    );
    let measurement_count: i64 = run_json_with_retry("workloads")["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|workload| workload["measurements"].as_i64().unwrap())
        .sum();
    assert_eq!(machine.run_sql("SELECT count(*) FROM measurements"), measurement_count.to_string());
    assert_eq!(machine.run_sql("SELECT count(*) FROM jobs WHERE state IN ('queued', 'leased')"), "0");
    println!(
        "{fault_count} faults; {} pushed records and {measurement_count} measurements in all, each stored once",
        acknowledged_ids.len()
    );
}
