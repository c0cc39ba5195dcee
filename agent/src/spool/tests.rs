use std::{collections::BTreeSet, sync::Mutex};

use benchfleet_shared::ids::MeasurementId;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::json;
use uuid::Uuid;

use super::*;

/// Rejects a batch in which a workload name is an HTTP status code, and randomly fails after storing a batch.
struct UnreliableReceiver {
    stored: Mutex<BTreeSet<MeasurementId>>,
    rng: Mutex<SmallRng>,
}

impl Receiver for &UnreliableReceiver {
    async fn receive_measurements(&self, push: &PushRequest) -> client::Result<()> {
        let build_rejection =
            |status: u16| client::Error::Rejected { status: status.try_into().unwrap(), detail: String::new() };
        if let Some(status) = push.measurements.iter().find_map(|measurement| measurement.workload.parse().ok()) {
            return Err(build_rejection(status));
        }
        self.stored.lock().unwrap().extend(push.measurements.iter().map(|measurement| measurement.id));
        if self.rng.lock().unwrap().random_bool(0.05) { Err(build_rejection(503)) } else { Ok(()) }
    }
}

fn build_unreliable_receiver(seed: u64) -> UnreliableReceiver {
    UnreliableReceiver { stored: Mutex::default(), rng: Mutex::new(SmallRng::seed_from_u64(seed)) }
}

fn build_measurement(workload: &str) -> Measurement {
    let device = json!({"node": "n", "id": "0", "class": "c"});
    serde_json::from_value(json!({"id": Uuid::new_v4(), "workload": workload, "device": device})).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn valid_records_are_delivered_and_invalid_ones_are_retained_under_random_faults() {
    for seed in 0..6 {
        let directory = tempfile::tempdir().unwrap();
        let receiver = build_unreliable_receiver(seed);
        let mut rng = SmallRng::seed_from_u64(seed);
        let open_spool = || Spool::open(directory.path().into(), u64::MAX, &receiver).unwrap();
        let mut spool = open_spool();
        let mut valid_ids = BTreeSet::new();
        let mut invalid_count = 0;
        for step in 0..40 {
            match rng.random_range(0..12) {
                0 => {
                    spool.commit_measurements().await;
                    spool = open_spool();
                }
                1 => spool.flush().await.unwrap(),
                // A cancelled flush simulates a killed process.
                2 => drop(tokio::time::timeout(Duration::ZERO, spool.flush()).await),
                kind @ 3..=6 => {
                    let path = directory.path().join(format!("{step}.json"));
                    match kind {
                        3 => fs::write(path, "{\"id\": ").unwrap(),
                        4 => fs::create_dir(path).unwrap(),
                        _ => spool.add_measurement(build_measurement(["422", "500"][kind - 5])),
                    }
                    invalid_count += 1;
                }
                _ => {
                    let record = build_measurement("good");
                    valid_ids.insert(record.id);
                    spool.add_measurement(record);
                }
            }
        }
        spool.flush().await.unwrap();
        assert_eq!(*receiver.stored.lock().unwrap(), valid_ids);
        assert_eq!(spool.list_files(PENDING_EXTENSION).unwrap().len(), 0);
        assert_eq!(spool.list_files(REJECTED_EXTENSION).unwrap().len(), invalid_count);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn measurement_is_sent_directly_when_the_spool_write_fails() {
    let directory = tempfile::tempdir().unwrap();
    let receiver = build_unreliable_receiver(1);
    let record = build_measurement("good");
    let spool = Spool::open(directory.path().join("spool"), u64::MAX, &receiver).unwrap();
    fs::remove_dir_all(&spool.directory).unwrap();
    spool.add_measurement(record.clone());
    spool.commit_measurements().await;
    assert!(receiver.stored.lock().unwrap().contains(&record.id));
    assert!(spool.get_usage().1.unwrap().contains("cannot be used"));
}

#[test]
fn spool_with_a_newer_format_is_rejected_and_not_modified() {
    let directory = tempfile::tempdir().unwrap();
    let receiver = build_unreliable_receiver(1);
    for (name, content) in [("format", "3\n"), ("a.refused", "")] {
        fs::write(directory.path().join(name), content).unwrap();
    }
    let error = Spool::open(directory.path().into(), 1, &receiver).err().unwrap().to_string();
    assert!(error.contains("the spool has format 3"), "{error}");
    assert!(directory.path().join("a.refused").exists());
}
