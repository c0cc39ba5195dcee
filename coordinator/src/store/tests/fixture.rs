//! Starts a Postgres server for each test, and inserts the rows that most tests need.

use std::{
    collections::BTreeMap,
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use benchfleet_shared::{
    api::Submission,
    device::{Backend, Device, DeviceName, DeviceProperties, DeviceTarget},
    fleet::{Heartbeat, PROTOCOL_VERSION, Registration},
    ids::{AgentId, DeviceId, RunId, SearchId, SubmissionId},
    job::{Job, JobSpec, Trial, VerificationOracle},
    measurement::Purpose,
    values::Problem,
};
use benchfleet_workload::{Workload, WorkloadFile};
use deadpool_postgres::Object;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;
use tempfile::TempDir;
use uuid::Uuid;

use crate::{
    embedded_postgres::cluster::{Cluster, build_connection_config},
    store::{
        Db, agents,
        catalogue::CatalogueBatch,
        database::{ConnectionPool, Database, run_migrations},
        definitions, leases, runs, searches,
        searches::{DeviceRequirements, NewSearch},
    },
};

pub const DEVICE_CLASS: &str = "class";
pub const LONG_LEASE: Duration = Duration::from_hours(1);

pub struct TestDatabase {
    server: Child,
    pool: ConnectionPool,
    _cluster: Cluster,
    _directory: TempDir,
}

impl TestDatabase {
    /// Returns a migrated database, with one connection to it.
    pub async fn start() -> (Self, Object) {
        let directory = TempDir::new().unwrap();
        let cluster = Cluster::open(directory.path()).unwrap();
        let server = cluster.build_server_command().args(["-c", "fsync=off"]).stderr(Stdio::null()).spawn().unwrap();
        let pool =
            Database::new(build_connection_config(&cluster.directory), rustls::RootCertStore::empty()).create_pool();
        let database = Self { server, pool, _cluster: cluster, _directory: directory };
        let deadline = Instant::now() + Duration::from_secs(60);
        while let Err(error) = database.pool.check_connection().await {
            assert!(Instant::now() < deadline, "Postgres did not start within 60 s: {error}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        run_migrations(&database.pool).await.unwrap();
        let connection = database.open_connection().await;
        (database, connection)
    }

    pub async fn open_connection(&self) -> Object {
        self.pool.get_connection().await.unwrap()
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.server.id().cast_signed()), Signal::SIGQUIT).unwrap();
        self.server.wait().unwrap();
    }
}

fn build_target() -> DeviceTarget {
    DeviceTarget { stack: "stack".into(), properties: DeviceProperties::get_defaults(Backend::Cuda) }
}

pub fn build_trial(params: &str, purpose: Purpose) -> Trial {
    Trial { params: params.parse().unwrap(), purpose }
}

pub fn build_final(params: &str) -> JobSpec {
    JobSpec::Final { trials: vec![build_trial(params, Purpose::Final)], oracle: VerificationOracle::Reference }
}

/// A registered agent with one device.
pub struct TestAgent {
    pub id: AgentId,
    pub device: DeviceName,
}

impl TestAgent {
    pub async fn register(db: &impl Db, node: &str) -> Self {
        let id = AgentId(Uuid::new_v4());
        let device = DeviceName { node: node.into(), id: "0".into(), class: DEVICE_CLASS.into() };
        let registration = Registration {
            protocol: PROTOCOL_VERSION,
            private: false,
            devices: vec![Device { name: device.clone(), backends: [(Backend::Cuda, build_target())].into() }],
            labels: BTreeMap::new(),
            commands: false,
        };
        agents::register_agent(db, id, &registration).await.unwrap();
        agents::record_heartbeat(db, id, &Heartbeat::default(), LONG_LEASE).await.unwrap();
        Self { id, device }
    }

    pub async fn claim_job(&self, db: &impl Db, timeout: Duration) -> Option<Job> {
        let queues = agents::list_device_queues(db, self.id, self.device.to_id()).await.unwrap().unwrap();
        let claim = leases::Claim {
            agent: self.id,
            device: self.device.to_id(),
            queues: &queues,
            held_jobs: &[],
            searches: None,
        };
        leases::claim_job(db, claim, timeout).await.unwrap()
    }
}

/// Inserts a run with one search of the workload `w`.
pub async fn insert_run(db: &impl Db, priority: i32, requirements: DeviceRequirements) -> (RunId, SearchId) {
    let text = "name = 'w'\nkind = 'probe'\nprobe = 'flops'";
    let workload = WorkloadFile::parse("w.toml".as_ref(), text, false).unwrap().workload;
    definitions::insert_definition(db, workload.to_id(), &workload).await.unwrap();
    let problem = Problem::default();
    let mut catalogue = CatalogueBatch::default();
    let cell = catalogue.add_cell("w", "main", &problem, DEVICE_CLASS);
    catalogue.insert_rows(db).await.unwrap();

    let submission = json!({"id": SubmissionId(Uuid::new_v4()), "workloads": [], "priority": priority});
    let submission: Submission<Workload> = serde_json::from_value(submission).unwrap();
    let run = runs::insert_run(db, &submission, LONG_LEASE, &Default::default()).await.unwrap().unwrap();
    let search = NewSearch {
        cell,
        device_class: DEVICE_CLASS.into(),
        definition: workload.to_id(),
        version: "version".into(),
        target: build_target(),
        requirements,
        eligible_devices: Vec::<DeviceId>::new().into(),
        pinned_device: None,
        checked_descriptor: None,
        confirmation: None,
        budget: 10,
        time_budget: None,
    };
    searches::insert_searches(db, run, &[search]).await.unwrap();
    (run, searches::lock_running_searches(db, run).await.unwrap()[0])
}
