//! Tests the order of the job queue, its leases, and the end of a search.

use std::time::Duration;

use benchfleet_shared::{
    api::RunState,
    fleet::{DeviceHold, DeviceSelection},
    job::JobOutcome,
    measurement::Nanos,
};

use super::fixture::{LONG_LEASE, TestAgent, TestDatabase, build_final, insert_run};
use crate::{
    policy::runs::Stage,
    store::{agents, devices, jobs, leases, runs, searches, searches::DeviceRequirements},
};

#[tokio::test]
async fn higher_priority_is_served_first_and_equal_priorities_alternate() {
    let (_database, db) = TestDatabase::start().await;
    let agent = TestAgent::register(&db, "a").await;
    for priority in [0, 0, 5] {
        let (_, search) = insert_run(&db, priority, DeviceRequirements::default()).await;
        jobs::enqueue_jobs(&db, search, &[build_final("K=1"), build_final("K=2")], 2).await.unwrap();
    }
    let mut served_runs = Vec::new();
    while let Some(job) = agent.claim_job(&db, LONG_LEASE).await {
        served_runs.push(job.run.0);
        jobs::complete_job(&db, job.id, Some(&JobOutcome::Done { consensus: None, stack: None, elapsed_ns: Nanos(1) }))
            .await
            .unwrap();
    }
    assert_eq!(served_runs, [3, 3, 1, 2, 1, 2]);
}

#[tokio::test]
async fn concurrent_claims_return_different_jobs_and_a_repeated_claim_returns_the_same_job() {
    let (database, mut db) = TestDatabase::start().await;
    let first_agent = TestAgent::register(&db, "a").await;
    let second_agent = TestAgent::register(&db, "b").await;
    let (_, search) = insert_run(&db, 0, DeviceRequirements::default()).await;
    jobs::enqueue_jobs(&db, search, &[build_final("K=1"), build_final("K=2")], 2).await.unwrap();

    // The first claim is uncommitted while the second one runs.
    let tx = db.transaction().await.unwrap();
    let first_job = first_agent.claim_job(&tx, LONG_LEASE).await.unwrap();
    let second_job = second_agent.claim_job(&database.open_connection().await, LONG_LEASE).await.unwrap();
    tx.commit().await.unwrap();
    assert_ne!(first_job.id, second_job.id);
    assert_eq!(first_agent.claim_job(&db, LONG_LEASE).await.unwrap().id, first_job.id);
}

#[tokio::test]
async fn lease_that_was_renewed_after_expiring_is_not_closed() {
    let (_database, db) = TestDatabase::start().await;
    let agent = TestAgent::register(&db, "a").await;
    let (_, search) = insert_run(&db, 0, DeviceRequirements::default()).await;
    jobs::enqueue_jobs(&db, search, &[build_final("K=1")], 2).await.unwrap();
    let job = agent.claim_job(&db, Duration::ZERO).await.unwrap().id;
    assert_eq!(leases::list_expired_jobs(&db).await.unwrap(), [job]);

    assert_eq!(leases::renew_leases(&db, agent.id, &[job], LONG_LEASE).await.unwrap(), [job]);
    assert!(jobs::complete_job(&db, job, None).await.unwrap().is_none());

    leases::renew_leases(&db, agent.id, &[job], Duration::ZERO).await.unwrap();
    assert!(jobs::complete_job(&db, job, None).await.unwrap().is_some());
    assert_eq!(leases::renew_leases(&db, agent.id, &[job], LONG_LEASE).await.unwrap(), []);
}

#[tokio::test]
async fn device_gets_a_job_only_if_it_meets_the_requirements_and_is_not_held() {
    let (_database, db) = TestDatabase::start().await;
    let other_agent = TestAgent::register(&db, "a").await;
    let selected_agent = TestAgent::register(&db, "b").await;
    for requirements in [
        DeviceRequirements { commands: true, ..DeviceRequirements::default() },
        DeviceRequirements { width: 2, ..DeviceRequirements::default() },
        DeviceRequirements { selector: [("node".into(), "b".into())].into(), ..DeviceRequirements::default() },
    ] {
        let (_, search) = insert_run(&db, 0, requirements).await;
        jobs::enqueue_jobs(&db, search, &[build_final("K=1")], 2).await.unwrap();
    }
    assert!(other_agent.claim_job(&db, LONG_LEASE).await.is_none());

    let choice = DeviceSelection { node: "b".into(), id: None, reason: None };
    devices::set_device_hold(&db, &choice, Some(DeviceHold::Drained)).await.unwrap();
    assert!(selected_agent.claim_job(&db, LONG_LEASE).await.is_none());
    devices::set_device_hold(&db, &choice, None).await.unwrap();
    assert_eq!(selected_agent.claim_job(&db, LONG_LEASE).await.unwrap().run.0, 3);
}

#[tokio::test]
async fn idle_device_keeps_its_queues_when_unused_requirements_are_deleted() {
    let (_database, db) = TestDatabase::start().await;
    let agent = TestAgent::register(&db, "a").await;
    searches::delete_unused_requirements(&db, Duration::ZERO).await.unwrap();
    let queues = agents::list_device_queues(&db, agent.id, agent.device.to_id()).await.unwrap().unwrap();
    assert_eq!(queues.len(), 2);
}

#[tokio::test]
async fn ending_a_search_closes_its_jobs_and_sets_the_state_of_its_run() {
    let (_database, db) = TestDatabase::start().await;
    for (stage, expected_state) in [(Stage::Tuning, RunState::Failed), (Stage::Shortlist, RunState::Done)] {
        let (run, search) = insert_run(&db, 0, DeviceRequirements::default()).await;
        jobs::enqueue_jobs(&db, search, &[build_final("K=1")], 2).await.unwrap();
        searches::set_planned_trial_count(&db, search, 1).await.unwrap();
        searches::set_stage(&db, search, stage).await.unwrap();
        searches::record_search_delay(&db, search, Some("busy"), Some(0)).await.unwrap();
        assert_eq!(runs::list_run_summaries(&db, &[run]).await.unwrap()[0].ended_at, None);

        searches::end_searches(&db, &[search], RunState::Failed, Some("deadline")).await.unwrap();
        let summary = runs::list_run_summaries(&db, &[run]).await.unwrap().remove(0);
        assert_eq!(summary.state, expected_state);
        assert!(summary.ended_at.is_some());
        assert_eq!(
            runs::list_search_reports(&db, run).await.unwrap()[0].message.as_deref(),
            Some("deadline; last error: busy")
        );
        assert_eq!(jobs::count_open_jobs(&db).await.unwrap().queued, 0);
    }
}
