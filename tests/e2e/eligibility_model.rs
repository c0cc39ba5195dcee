//! A model-based property test. Fake agents report results from a known truth, while a seeded sequence of runs, edits,
//! tolerance changes, pushes and node faults is applied. After each step, everything that is served is checked against
//! what the agents have reported. `MODEL_SEED_COUNT` sets the number of sequences.

use std::{sync::Mutex, thread};

use benchfleet_shared::ids::ContentHash;
use benchfleet_workload::Workload;
use itertools::Itertools;
use nix::sys::signal::Signal;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    fake_agent::FakeAgent,
    harness::{ADMIN_TOKEN, Fleet},
};

const STEP_COUNT: usize = 30;
const SIZES: [i64; 2] = [8, 64];
const UNMEASURED_SIZE: i64 = 20;
/// The last one stands for `check = false`.
const TOLERANCES: [f64; 3] = [1e-4, 1e-2, f64::INFINITY];
const NODES: [&str; 3] = ["a", "b", "unreliable"];

/// A descriptor at one size on one version.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
struct Subject {
    version: String,
    size: i64,
    value: i64,
}

impl Subject {
    fn from_pick(pick: &Value) -> Self {
        Self {
            version: pick["version"].as_str().unwrap().into(),
            size: pick["problem"]["n"].as_i64().unwrap(),
            value: pick["params"]["DELAY"].as_i64().unwrap(),
        }
    }

    fn get_true_error(&self) -> f64 {
        [0.0, 0.0, 0.0, 1e-3, 1e-1][ContentHash::from_identity(&("error", self)).to_seed() as usize % 5]
    }

    /// The times of one size differ from each other by at least 1%.
    fn get_true_time(&self) -> i64 {
        100_000 + 10_000 * (ContentHash::from_identity(&("time", self)).to_seed() % 8) as i64 + 1700 * self.value
    }
}

#[derive(Default)]
struct Model {
    /// The subjects that a healthy node has verified, with the tolerance.
    verifications: Vec<(Subject, f64)>,
    is_unreliable_node_faulty: bool,
    /// The versions on which the unreliable node has reported a false failure that is not known to be one.
    tainted_versions: Vec<String>,
}

impl Model {
    fn run_trial(&mut self, node: &str, subject: Subject, tolerance: f64) -> Value {
        if node == "unreliable" && self.is_unreliable_node_faulty && tolerance.is_finite() {
            self.tainted_versions.push(subject.version);
            return json!({"status": "wrong_result"});
        }
        self.verifications.push((subject.clone(), tolerance));
        if subject.get_true_error() > tolerance {
            return json!({"status": "wrong_result"});
        }
        json!({"samples": vec![json!({"total_ns": subject.get_true_time()}); 3]})
    }

    fn has_passed(&self, subject: &Subject, max_tolerance: f64) -> bool {
        self.verifications.iter().any(|(verified, tolerance)| {
            verified == subject && (subject.get_true_error()..=max_tolerance).contains(tolerance)
        })
    }

    fn is_known_wrong(&self, subject: &Subject, min_tolerance: f64) -> bool {
        self.verifications.iter().any(|(verified, tolerance)| {
            verified == subject && (min_tolerance..subject.get_true_error()).contains(tolerance)
        })
    }
}

fn get_tolerance(workload: &Workload) -> f64 {
    let kernel = workload.as_kernel().unwrap();
    if kernel.check { kernel.tolerance.relative.unwrap() } else { f64::INFINITY }
}

fn serve_jobs(agent: &FakeAgent, node: &str, model: &Mutex<Model>) {
    while let Some(job) = agent.try_lease_job() {
        if job.is_null() {
            continue;
        }
        let workload = agent.fetch_workload(&job);
        agent.push_results(&job, |params| {
            let version = workload.compute_version();
            let subject = Subject::from_pick(&json!({"version": version, "problem": job["problem"], "params": params}));
            model.lock().unwrap().run_trial(node, subject, get_tolerance(&workload))
        });
        agent.end_job(&job, json!({"end": "done", "elapsed_ns": 1_000_000}));
    }
}

struct Scenario<'a> {
    fleet: &'a Fleet,
    model: &'a Mutex<Model>,
    revision: u32,
    version: String,
    tolerance: f64,
    values: Vec<i64>,
}

impl Scenario<'_> {
    fn publish_workload(&mut self) {
        let machine = self.fleet.machine.write_square_workload(&["none"], &self.values);
        machine.write_file("bias.h", &format!("#define BIAS {}.0f\n", self.revision));
        machine.replace_in_file("square.toml", "{ n = 62 }", &SIZES.map(|size| format!("{{ n = {size} }}")).join(", "));
        let setting = if self.tolerance.is_finite() {
            format!("tolerance = {{ relative = {:e} }}", self.tolerance)
        } else {
            "check = false".into()
        };
        machine.replace_in_file("square.toml", "timeout", &format!("{setting}\ntimeout"));
        self.version = machine.run_json("publish square.toml")["workloads"][0]["version"].as_str().unwrap().into();
    }

    /// Applies a random step, and returns its description.
    fn apply_random_step(&mut self, rng: &mut SmallRng) -> &'static str {
        let (description, needs_publication) = match rng.random_range(0..11) {
            0 => {
                self.revision = rng.random_range(0..3);
                ("edit", true)
            }
            1 | 2 => {
                self.tolerance = *TOLERANCES.choose(rng).unwrap();
                ("tolerance", true)
            }
            3 | 4 => {
                self.values = (0..6).filter(|value| *value == 0 || rng.random_bool(0.6)).collect();
                ("lists", true)
            }
            5 => {
                let record = json!({"id": Uuid::new_v4(), "workload": "square", "problem": {"n": SIZES[0]},
                    "params": {"FLAW": "none", "DELAY": rng.random_range(0..9)}, "samples": [{"total_ns": 1}],
                    "device": {"node": "harness", "id": "0", "class": "MI250X"}});
                self.fleet.call_api("measurements", Some(&json!({"measurements": [record]})));
                ("push", false)
            }
            6 => {
                self.model.lock().unwrap().is_unreliable_node_faulty ^= true;
                self.fleet.machine.run_json("resume unreliable");
                ("fault", false)
            }
            step => {
                self.fleet.machine.run_command(if step == 7 { "run square.toml --fresh" } else { "run square.toml" });
                ("run", false)
            }
        };
        if needs_publication {
            self.publish_workload();
        }
        description
    }

    /// Returns the picks at `path` below the workload, or none if there are none.
    fn fetch_picks(&self, path: &str) -> Vec<Value> {
        let (status, mut response) = self.fleet.send_request(ADMIN_TOKEN, &format!("workloads/square/{path}"), None);
        assert!([200, 404].contains(&status), "`{path}` returned {status}: {response}");
        serde_json::from_value(response["picks"].take()).unwrap_or_default()
    }

    fn assert_pick_is_trustworthy(&self, pick: &Value) {
        let model = self.model.lock().unwrap();
        let subject = Subject::from_pick(pick);
        assert!(self.values.contains(&subject.value), "the pick is outside the lists: {pick}");
        if subject.version.is_empty() {
            return assert_eq!(pick["check"], "unchecked");
        }
        let max_tolerance =
            if pick["check"] == "verified" { self.tolerance.min(TOLERANCES[1]) } else { self.tolerance };
        assert!(model.has_passed(&subject, max_tolerance), "the pick has not passed at {max_tolerance}: {pick}");
        assert_eq!(pick["stale"], subject.version != self.version, "{pick}");
        let sizes = if pick["nearest_to"].is_null() { &[subject.size][..] } else { &SIZES };
        for &size in sizes {
            let current = Subject { version: self.version.clone(), size, value: subject.value };
            assert!(!model.is_known_wrong(&current, self.tolerance), "the pick is wrong at n={size}: {pick}");
        }
    }

    fn assert_interfaces_agree(&self) {
        let best = self.fetch_picks("best");
        for path in ["best", &format!("best?problem=n={UNMEASURED_SIZE}"), "export?format=json&n=1"] {
            for pick in self.fetch_picks(path) {
                self.assert_pick_is_trustworthy(&pick);
            }
        }
        assert_eq!(self.fetch_picks("export?format=json"), best);
        assert_eq!(self.fetch_picks("export?format=json&n=2"), best);
        for pick in &best {
            assert_eq!(
                self.fetch_picks(&format!("best?problem=n={}", pick["problem"]["n"])),
                std::slice::from_ref(pick)
            );
        }
    }

    /// After a run, each pick is the fastest correct descriptor, unless a fault has gone undetected.
    fn assert_picks_are_fastest(&self) {
        let devices = self.fleet.call_api("devices", None);
        let held_nodes = devices["devices"].as_array().unwrap().iter().filter(|device| !device["hold"].is_null());
        let held_nodes = held_nodes.map(|device| &device["node"]).collect_vec();
        assert!(held_nodes.iter().all(|node| *node == "unreliable"), "a healthy node is held: {devices:#}");
        let mut model = self.model.lock().unwrap();
        let is_tainted = model.tainted_versions.contains(&self.version);
        if !held_nodes.is_empty() {
            model.tainted_versions.clear();
        }
        if is_tainted {
            return;
        }
        let find_fastest = |size| {
            let subjects = self.values.iter().map(|&value| Subject { version: self.version.clone(), size, value });
            subjects.filter(|subject| subject.get_true_error() <= self.tolerance).min_by_key(Subject::get_true_time)
        };
        let expected = SIZES.into_iter().filter_map(find_fastest).collect_vec();
        let picks = self.fetch_picks("best");
        assert_eq!(picks.iter().filter(|pick| pick["stale"] == false).map(Subject::from_pick).collect_vec(), expected);
        let comparison = self.fleet.machine.run_command("compare main main --json").parse_json();
        let compared = comparison["cells"].as_array().unwrap().iter().filter(|cell| !cell["b"].is_null());
        let compared_values = compared.map(|cell| cell["b"]["params"]["DELAY"].as_i64().unwrap()).collect_vec();
        assert_eq!(compared_values, expected.iter().map(|subject| subject.value).collect_vec(), "{comparison:#}");
    }
}

/// Ends the fake agents' long polls, also if an assertion fails.
struct CoordinatorKiller<'a>(&'a Fleet);

impl Drop for CoordinatorKiller<'_> {
    fn drop(&mut self) {
        self.0.coordinator_process.as_ref().unwrap().send_signal(Signal::SIGKILL);
    }
}

#[test]
fn everything_served_has_passed_under_the_current_settings_and_all_interfaces_agree() {
    let seed_count = std::env::var("MODEL_SEED_COUNT").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seed_count {
        let fleet = &Fleet::start("--lease-timeout 600s");
        let model = &Mutex::new(Model::default());
        thread::scope(|scope| {
            let _killer = CoordinatorKiller(fleet);
            for node in NODES {
                let agent = FakeAgent::new(fleet, node);
                scope.spawn(move || serve_jobs(&agent, node, model));
            }
            let mut scenario = Scenario {
                fleet,
                model,
                revision: 0,
                version: String::new(),
                tolerance: TOLERANCES[1],
                values: vec![0, 1, 2, 3],
            };
            scenario.publish_workload();
            let mut rng = SmallRng::seed_from_u64(seed);
            for step_index in 0..STEP_COUNT {
                let description = scenario.apply_random_step(&mut rng);
                let Scenario { revision, tolerance, values, .. } = &scenario;
                println!("seed {seed}, step {step_index}: {description}; revision {revision}, {tolerance}, {values:?}");
                scenario.assert_interfaces_agree();
                if description == "run" {
                    scenario.assert_picks_are_fastest();
                }
            }
        });
    }
}
