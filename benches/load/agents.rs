//! This benchmark runs 1,000 fake agents that use the real protocol and sleep instead of measuring. It also measures
//! the memory of a real idle agent.

use std::{
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use benchfleet_shared::{
    api::{PushRequest, RunState, Submission},
    client::{Client, retry_transient},
    device::{Backend, Device, DeviceName, DeviceProperties, DeviceTarget},
    fleet::{Heartbeat, LeaseRequest, PROTOCOL_VERSION, Registration},
    ids::{AgentId, JobId},
    job::{Job, JobOutcome, Trial},
    measurement::Nanos,
    stats,
};
use benchfleet_workload::{Workload, WorkloadFile};
use itertools::Itertools;
use serde_json::json;
use tokio::{sync::Notify, time::sleep};
use uuid::Uuid;

use crate::{
    harness::{ADMIN_TOKEN, Fleet},
    read_memory_megabytes,
};

const AGENT_COUNT: usize = 1000;
const PROBLEM_COUNT: usize = 300;
const TRIAL_BUDGET: usize = 32;
/// A fake agent sleeps this long for each job on the `main` track.
const JOB_DURATION: Duration = Duration::from_secs(5);

#[derive(Default)]
struct AgentCounters {
    lease_notifier: Notify,
    completed_job_count: AtomicUsize,
    lost_lease_count: AtomicUsize,
}

fn build_push(job: &Job, device: &DeviceName, version: &str) -> PushRequest {
    let build_measurement = |trial: &Trial| {
        let origin = json!({"run": job.run, "search": job.search, "job": job.id, "purpose": trial.purpose,
            "check": "verified", "terms": Uuid::nil()});
        let sample = json!({"total_ns": 1_000_000 + trial.params.to_id().to_seed() % 1_000_000});
        json!({"id": Uuid::now_v7(), "workload": "square", "track": job.track, "params": trial.params,
            "problem": job.problem,
            "version": version, "stack": job.target.stack, "device": device, "samples": vec![sample; 7],
                "origin": origin})
    };
    serde_json::from_value(json!({"measurements": job.spec.get_trials().iter().map(build_measurement).collect_vec()}))
        .unwrap()
}

async fn run_fake_agent(url: String, index: usize, version: String, counters: Arc<AgentCounters>) {
    let client = Client::new(&url, ADMIN_TOKEN, None).unwrap();
    let id = AgentId(Uuid::new_v4());
    let device_name = DeviceName { node: format!("n{index}"), id: "GPU-0".into(), class: "MI250X".into() };
    let backends =
        [(Backend::Hip, DeviceTarget { stack: "s".into(), properties: DeviceProperties::get_defaults(Backend::Hip) })]
            .into();
    let registration = Registration {
        protocol: PROTOCOL_VERSION,
        private: false,
        commands: false,
        labels: Default::default(),
        devices: vec![Device { name: device_name.clone(), backends }],
    };
    retry_transient(|| client.register_agent(id, &registration)).await.unwrap();
    let current_job = Mutex::new(None::<JobId>);
    let heartbeat_loop = async {
        sleep(Duration::from_millis(5 * index as u64)).await;
        loop {
            let heartbeat =
                Heartbeat { jobs: current_job.lock().unwrap().into_iter().collect(), ..Heartbeat::default() };
            let renewed_jobs = retry_transient(|| client.send_heartbeat(id, &heartbeat)).await.unwrap().jobs;
            let is_lease_lost = heartbeat
                .jobs
                .iter()
                .any(|job| !renewed_jobs.contains(job) && *current_job.lock().unwrap() == Some(*job));
            counters.lost_lease_count.fetch_add(is_lease_lost.into(), Ordering::SeqCst);
            sleep(Duration::from_secs(5)).await;
        }
    };
    let job_loop = async {
        loop {
            let request = LeaseRequest { device: device_name.to_id(), held_jobs: Vec::new() };
            let Some(job) = retry_transient(|| client.lease_job(id, &request)).await.unwrap().job else {
                continue;
            };
            counters.lease_notifier.notify_waiters();
            *current_job.lock().unwrap() = Some(job.id);
            sleep(if job.track == "main" { JOB_DURATION } else { Duration::ZERO }).await;
            let push = build_push(&job, &device_name, &version);
            retry_transient(|| client.push_measurements(&push)).await.unwrap();
            *current_job.lock().unwrap() = None;
            let outcome =
                JobOutcome::Done { consensus: None, stack: None, elapsed_ns: Nanos(JOB_DURATION.as_nanos() as i64) };
            retry_transient(|| client.complete_job(job.id, &outcome)).await.unwrap();
            counters.completed_job_count.fetch_add(1, Ordering::SeqCst);
        }
    };
    tokio::join!(heartbeat_loop, job_loop);
}

#[tokio::main]
async fn simulate_fleet(fleet: &Fleet) {
    let client = Client::new(&fleet.url, ADMIN_TOKEN, None).unwrap();
    let WorkloadFile { workload, root, .. } = WorkloadFile::read(&fleet.machine.get_path("square.toml")).unwrap();
    for (path, hash) in &workload.bundle.files {
        client.upload_file(hash, fs::read(root.join(path)).unwrap()).await.unwrap();
    }
    let counters = Arc::new(AgentCounters::default());
    for index in 0..AGENT_COUNT {
        tokio::spawn(run_fake_agent(fleet.url.clone(), index, workload.compute_version(), counters.clone()));
    }
    while client.list_devices().await.unwrap().devices.len() < AGENT_COUNT {
        sleep(Duration::from_secs(1)).await;
    }
    sleep(Duration::from_secs(5)).await;
    let submit_and_wait = async |track: String, problem_count: usize, budget: usize| {
        let mut workload = workload.clone();
        workload.problems.truncate(problem_count);
        let submission = json!({"id": Uuid::new_v4(), "workloads": [workload], "track": track, "budget": budget});
        let submission: Submission<Workload> = serde_json::from_value(submission).unwrap();
        let start_time = Instant::now();
        let lease_notification = counters.lease_notifier.notified();
        let (submit_result, lease_latency) = tokio::join!(client.submit_run(&submission), async {
            lease_notification.await;
            start_time.elapsed()
        });
        let run = submit_result.unwrap().run;
        loop {
            sleep(Duration::from_millis(500)).await;
            match retry_transient(|| client.get_run(run)).await.unwrap().summary.state {
                RunState::Running => {}
                state => {
                    assert_eq!(state, RunState::Done);
                    break (lease_latency.as_secs_f64() * 1e3, start_time.elapsed());
                }
            }
        }
    };
    let mut latencies_ms = Vec::new();
    for index in 0..20 {
        latencies_ms.push(submit_and_wait(format!("small-{index}"), 1, 1).await.0);
    }
    let median = stats::compute_quantile(&latencies_ms, 0.5);
    let maximum = stats::compute_quantile(&latencies_ms, 1.0);
    println!("{AGENT_COUNT} idle agents: from submitting to a lease, median {median:.0} ms, at most {maximum:.0} ms");
    let initial_job_count = counters.completed_job_count.load(Ordering::SeqCst);
    let (first_lease_ms, run_duration) = submit_and_wait("main".into(), PROBLEM_COUNT, TRIAL_BUDGET).await;
    let job_count = counters.completed_job_count.load(Ordering::SeqCst) - initial_job_count;
    let lost_lease_count = counters.lost_lease_count.load(Ordering::SeqCst);
    println!(
        "{PROBLEM_COUNT} problems: {job_count} jobs of {JOB_DURATION:?} in {run_duration:.0?}, the first after {first_lease_ms:.0} ms; {lost_lease_count} leases lost"
    );

    let schedule =
        serde_json::from_value(json!({"workloads": ["square"], "cron": "@yearly", "budget": TRIAL_BUDGET})).unwrap();
    client.set_schedule("nightly", &schedule).await.unwrap();
    let start_time = Instant::now();
    let run = client.start_schedule("nightly").await.unwrap().run;
    let start_latency = start_time.elapsed();
    while retry_transient(|| client.get_run(run)).await.unwrap().summary.state == RunState::Running {
        sleep(Duration::from_secs(1)).await;
    }
    let run_duration = start_time.elapsed();
    let report = client.get_report(run).await.unwrap();
    println!(
        "nightly run: {} checks on {} devices, started in {start_latency:.1?}, {} after {run_duration:.0?}",
        report.checks, report.devices, report.summary.state
    );
    let start_time = Instant::now();
    tokio::task::block_in_place(|| {
        fleet.http_client.get(format!("{}/runs/{run}", fleet.url)).bearer_auth(ADMIN_TOKEN).send().unwrap()
    });
    println!("run page: {:.0?}", start_time.elapsed());
}

pub fn benchmark_agents() {
    let (_, hard_limit) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap();
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, hard_limit, hard_limit).unwrap();
    let fleet = Fleet::start("");
    let problems = (1..=PROBLEM_COUNT).map(|n| format!("{{ n = {n} }}")).join(", ");
    fleet.machine.write_square_workload(&["none"], &(0..2000).collect_vec()).replace_in_file(
        "square.toml",
        "{ n = 62 }",
        &problems,
    );
    simulate_fleet(&fleet);
    let unfinished_job_count = fleet.machine.run_sql("SELECT count(*) FROM jobs WHERE state <> 'done'");
    let peak_memory_mb = read_memory_megabytes(fleet.coordinator_process.as_ref().unwrap(), "VmHWM");
    println!("{unfinished_job_count} jobs are not done; the coordinator's peak memory was {peak_memory_mb:.0} MB");

    let fleet = Fleet::start("");
    let agent = fleet.start_agent("a");
    fleet.machine.write_square_workload(&["none"], &[0, 1]).run_json("run square.toml");
    thread::sleep(Duration::from_secs(4));
    println!(
        "an idle agent: {:.0} MB, {} workers",
        read_memory_megabytes(&agent, "VmRSS"),
        agent.find_children("worker").len()
    );
}
