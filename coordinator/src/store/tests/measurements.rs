//! Tests the storage of measurements, and the queries that policy reads.

use benchfleet_shared::{
    ids::{MeasurementId, VerificationHash},
    job::Job,
    measurement::{Measurement, Nanos, Purpose, Status},
};
use benchfleet_tuning::search::TrialState;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::json;
use uuid::Uuid;

use super::fixture::{DEVICE_CLASS, LONG_LEASE, TestAgent, TestDatabase, build_final, insert_run};
use crate::store::{
    Db, catalogue, jobs, measurements, results, results::ResultFilter, searches::DeviceRequirements, trials,
    trials::NewTrial,
};

async fn lease_final(db: &impl Db) -> Job {
    let agent = TestAgent::register(db, "a").await;
    let (_, search) = insert_run(db, 0, DeviceRequirements::default()).await;
    jobs::enqueue_jobs(db, search, &[build_final("K=1")], 2).await.unwrap();
    agent.claim_job(db, LONG_LEASE).await.unwrap()
}

fn build_measurement(job: &Job, purpose: Purpose, status: Status) -> Measurement {
    let origin = json!({
        "run": job.run,
        "search": job.search,
        "job": job.id,
        "purpose": purpose,
        "check": "verified",
        "terms": VerificationHash::from_identity(&0),
    });
    let record = json!({
        "id": MeasurementId(Uuid::now_v7()),
        "workload": "w",
        "params": {"K": 1},
        "device": {"node": "a", "id": "0", "class": DEVICE_CLASS},
        "status": status,
        "samples": if status == Status::Ok { json!([{"total_ns": 10}, {"total_ns": 30}]) } else { json!([]) },
        "origin": origin,
    });
    serde_json::from_value(record).unwrap()
}

async fn insert_measurements_at_second(db: &impl Db, second: i64, records: &[Measurement]) -> usize {
    measurements::insert_measurements(db, records, Timestamp::from_second(second).unwrap()).await.unwrap()
}

#[tokio::test]
async fn measurement_is_stored_once_and_the_first_one_sets_the_trial_result() {
    let (_database, db) = TestDatabase::start().await;
    let job = lease_final(&db).await;
    let first = build_measurement(&job, Purpose::Search, Status::Ok);
    let second = build_measurement(&job, Purpose::Search, Status::Crashed);
    let trial = NewTrial { descriptor: first.params.to_id(), point: vec![0], reused_result: None };
    trials::insert_trials(&db, job.search, &[trial], false).await.unwrap();

    assert_eq!(insert_measurements_at_second(&db, 1, std::slice::from_ref(&first)).await, 1);
    assert_eq!(insert_measurements_at_second(&db, 2, &[first, second]).await, 1);
    assert_eq!(catalogue::list_workloads(&db, Some("w")).await.unwrap()[0].measurements, 2);
    assert_eq!(trials::list_trials(&db, job.search).await.unwrap()[0].state, TrialState::Timed(Nanos(20)));
}

#[tokio::test]
async fn latest_result_of_each_kind_is_kept_and_a_resent_one_replaces_none() {
    let (_database, db) = TestDatabase::start().await;
    let job = lease_final(&db).await;
    let first_final = build_measurement(&job, Purpose::Final, Status::Ok);
    let second_final = build_measurement(&job, Purpose::Final, Status::Ok);
    let failure = build_measurement(&job, Purpose::Final, Status::WrongResult);
    for (second, measurement) in (1..).zip([&first_final, &second_final, &failure, &first_final]) {
        insert_measurements_at_second(&db, second, std::slice::from_ref(measurement)).await;
    }
    let cell = catalogue::compute_main_cell_id("w", &job.problem, DEVICE_CLASS);
    let stored = results::list_results(&db, ResultFilter { cells: &[cell], ..Default::default() }).await.unwrap();
    let measurements = stored.iter().map(|stored| stored.result.measurement).sorted().collect_vec();
    assert_eq!(measurements, [second_final.id, failure.id]);
    assert_eq!(stored[0].settings.definition, Some(job.definition));
}
