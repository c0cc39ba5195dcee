//! A fake agent lets a test call the agent API one request at a time.

use benchfleet_shared::device::DeviceName;
use benchfleet_workload::Workload;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::harness::{ADMIN_TOKEN, Fleet};

pub struct FakeAgent<'a> {
    fleet: &'a Fleet,
    id: Uuid,
    device: DeviceName,
}

impl<'a> FakeAgent<'a> {
    pub fn new(fleet: &'a Fleet, node: &str) -> Self {
        let traits = json!({"backend": "opencl", "arch": "", "warp_size": 1, "compute_units": 1, "shared_memory": 1});
        Self::register(fleet, node, "MI250X", &json!({"opencl": {"stack": "s", "traits": traits}}))
    }

    pub fn register(fleet: &'a Fleet, node: &str, class: &str, backends: &Value) -> Self {
        let id = Uuid::new_v4();
        let device = DeviceName { node: node.into(), id: "GPU-0".into(), class: class.into() };
        let registration = json!({
            "protocol": benchfleet_shared::fleet::PROTOCOL_VERSION, "private": false, "labels": {}, "commands": false,
            "devices": [{"name": device, "backends": backends}],
        });
        fleet.put_json(&format!("agents/{id}"), &registration);
        Self { fleet, id, device }
    }

    pub fn lease_job(&self) -> Value {
        self.lease_job_ahead(&[])
    }

    pub fn lease_job_ahead(&self, held_jobs: &[Value]) -> Value {
        let held_ids: Vec<_> = held_jobs.iter().map(|job| &job["id"]).collect();
        let request = json!({"device": self.device.to_id(), "held_jobs": held_ids});
        self.fleet.call_api(&format!("agents/{}/lease", self.id), Some(&request))["job"].take()
    }

    /// Returns the next job or null, or `None` if the coordinator has stopped.
    pub fn try_lease_job(&self) -> Option<Value> {
        let url = format!("{}/api/v1/agents/{}/lease", self.fleet.url, self.id);
        let request = self
            .fleet
            .http_client
            .post(url)
            .bearer_auth(ADMIN_TOKEN)
            .json(&json!({"device": self.device.to_id(), "held_jobs": []}));
        Some(request.send().ok()?.json::<Value>().ok()?["job"].take())
    }

    pub fn fetch_workload(&self, job: &Value) -> Workload {
        let definition = self.fleet.call_api(&format!("definitions/{}", job["definition"].as_str().unwrap()), None);
        serde_json::from_value(definition).unwrap()
    }

    pub fn renew_lease(&self, job: &Value) -> bool {
        let heartbeat = json!({"jobs": [job["id"]], "spool_bytes": 0, "taken": []});
        let response = self.fleet.call_api(&format!("agents/{}/heartbeat", self.id), Some(&heartbeat));
        response["jobs"].as_array().unwrap().contains(&job["id"])
    }

    /// Pushes one successful measurement with the timestamp `measured_at` for each trial of `job`.
    pub fn push_measurements(&self, job: &Value, measured_at: &str) {
        self.push_results(job, |_| json!({"measured_at": measured_at, "samples": [{"total_ns": 5}]}));
    }

    /// Pushes one measurement for each trial of `job`, with the fields that `get_fields` returns for its `params`.
    pub fn push_results(&self, job: &Value, mut get_fields: impl FnMut(&Value) -> Value) {
        let workload = self.fetch_workload(job);
        let check = if job["order"]["standard"] == "nothing" { "unchecked" } else { "verified" };
        let build_measurement = |trial: &Value| {
            let origin = json!({"run": job["run"], "search": job["search"], "job": job["id"],
                "purpose": trial["purpose"], "check": check, "terms": workload.compute_verification_hash()});
            let mut measurement = json!({"id": Uuid::new_v4(), "workload": workload.name, "params": trial["params"],
                "problem": job["problem"], "version": workload.compute_version(), "stack": job["target"]["stack"],
                "device": self.device, "origin": origin});
            measurement.as_object_mut().unwrap().append(get_fields(&trial["params"]).as_object_mut().unwrap());
            measurement
        };
        let measurements: Vec<_> = job["order"]["trials"].as_array().unwrap().iter().map(build_measurement).collect();
        assert!(!measurements.is_empty(), "the job has no trials: {job}");
        assert_eq!(
            self.fleet.call_api("measurements", Some(&json!({"measurements": measurements})))["stored"],
            measurements.len()
        );
    }

    pub fn end_job(&self, job: &Value, outcome: Value) {
        self.fleet.call_api(&format!("jobs/{}/end", job["id"].as_str().unwrap()), Some(&outcome));
    }

    /// Leases a job, pushes its measurements, ends it and returns it.
    pub fn process_next_job(&self) -> Value {
        let job = self.lease_job();
        self.finish_job(&job);
        job
    }

    /// The job has taken so long that the next ones have one trial each.
    pub fn finish_job(&self, job: &Value) {
        self.push_measurements(job, "2026-01-01T00:00:00Z");
        self.end_job(job, json!({"end": "done", "elapsed_ns": 1_000_000_000}));
    }
}
