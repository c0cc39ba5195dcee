//! These benchmarks measure the throughput of pushing records and the latency of reading picks.

use std::{ops::Range, pin::pin, thread, time::Instant};

use benchfleet_shared::stats;
use itertools::Itertools;
use jiff::Timestamp;
use tokio_postgres::{NoTls, binary_copy::BinaryCopyInWriter, types::Type};
use uuid::Uuid;

use crate::harness::{ADMIN_TOKEN, Fleet};

const BATCH_SIZE: usize = 1000;
const CONNECTION_COUNT: usize = 4;

fn generate_samples(index: usize, sample_count: usize) -> impl Iterator<Item = i64> {
    (0..sample_count).map(move |sample_index| (1_000_000 + (index * 7919 + sample_index * 104_729) % 50_000) as i64)
}

/// Returns request bodies for the records in `indices`, spread over `series_count` series on ten problems and four
/// devices. The ids are random, as they are in most clients.
fn build_request_bodies(indices: Range<usize>, series_count: usize, sample_count: usize) -> Vec<String> {
    let format_record = |index: usize| {
        let id = Uuid::new_v4();
        let series_index = index % series_count;
        let samples =
            generate_samples(index, sample_count).map(|total_ns| format!(r#"{{"total_ns":{total_ns}}}"#)).join(",");
        let problem = series_index % 10;
        let node = series_index / 10 % 4;
        let descriptor = series_index / 40;
        let device = format!(r#"{{"node":"n{node}","id":"GPU-0","class":"MI250X"}}"#);
        let values = format!(r#""params":{{"TILE":{descriptor},"UNROLL":4}},"problem":{{"n":{problem}}}"#);
        format!(r#"{{"id":"{id}","workload":"w",{values},"device":{device},"samples":[{samples}]}}"#)
    };
    build_batches(indices.map(format_record))
}

pub fn build_batches(records: impl Iterator<Item = String>) -> Vec<String> {
    records
        .chunks(BATCH_SIZE)
        .into_iter()
        .map(|mut batch| format!(r#"{{"measurements":[{}]}}"#, batch.join(",")))
        .collect()
}

pub fn push_batches(fleet: &Fleet, bodies: &[String]) {
    let url = format!("{}/api/v1/measurements", fleet.url);
    let send_body = |body: &String| {
        fleet
            .http_client
            .post(&url)
            .bearer_auth(ADMIN_TOKEN)
            .body(body.clone())
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
    };
    thread::scope(|scope| {
        for thread_bodies in bodies.chunks(bodies.len().div_ceil(CONNECTION_COUNT)) {
            scope.spawn(move || {
                for body in thread_bodies {
                    send_body(body);
                }
            });
        }
    });
}

/// Pushes `bodies` and returns the seconds until the `best` route reflects them.
fn time_push(fleet: &Fleet, bodies: &[String]) -> f64 {
    let start_time = Instant::now();
    push_batches(fleet, bodies);
    assert_eq!(fleet.call_api("workloads/w/best", None)["picks"].as_array().unwrap().len(), 10);
    start_time.elapsed().as_secs_f64()
}

/// Returns the seconds that a binary `COPY` takes to load equivalent ids, series and samples into a table with the same
/// two indexes.
#[tokio::main(flavor = "current_thread")]
async fn time_binary_copy(fleet: &Fleet, record_count: usize, series_count: usize) -> f64 {
    let mut config = tokio_postgres::Config::new();
    config.host_path(fleet.machine.get_path("data/postgres")).user("benchfleet").dbname("postgres");
    let (client, connection) = config.connect(NoTls).await.unwrap();
    tokio::spawn(connection);
    let create_table = "CREATE TABLE bare (id uuid PRIMARY KEY, series uuid, at timestamptz, samples bigint[])";
    client.batch_execute(&format!("{create_table}; CREATE INDEX ON bare (series, at)")).await.unwrap();
    let series_ids = (0..series_count).map(|_| Uuid::new_v4()).collect_vec();
    let rows = (0..record_count)
        .map(|index| (Uuid::new_v4(), series_ids[index % series_count], generate_samples(index, 20).collect_vec()))
        .collect_vec();
    let start_time = Instant::now();
    let sink = client.copy_in("COPY bare FROM STDIN BINARY").await.unwrap();
    let mut writer =
        pin!(BinaryCopyInWriter::new(sink, &[Type::UUID, Type::UUID, Type::TIMESTAMPTZ, Type::INT8_ARRAY]));
    for (id, series, samples) in &rows {
        writer.as_mut().write(&[id, series, &Timestamp::now(), samples]).await.unwrap();
    }
    writer.finish().await.unwrap();
    start_time.elapsed().as_secs_f64()
}

pub fn benchmark_ingest() {
    const RECORD_COUNT: usize = 300_000;
    for series_count in [4000, RECORD_COUNT] {
        let fleet = Fleet::start("");
        let ingest_rate =
            RECORD_COUNT as f64 / time_push(&fleet, &build_request_bodies(0..RECORD_COUNT, series_count, 20));
        let copy_rate = RECORD_COUNT as f64 / time_binary_copy(&fleet, RECORD_COUNT, series_count);
        let peak_memory_mb = crate::read_memory_megabytes(fleet.coordinator_process.as_ref().unwrap(), "VmHWM");
        println!(
            "ingest, {series_count} series: {ingest_rate:.0} a second, COPY {copy_rate:.0}, ratio {:.2}; {peak_memory_mb:.0} MB",
            ingest_rate / copy_rate
        );
    }
}

pub fn benchmark_best() {
    let fleet = Fleet::start("");
    let mut stored_count = 0;
    for target_count in [100_000, 10_000_000] {
        while stored_count < target_count {
            let next_count = target_count.min(stored_count + 500_000);
            time_push(&fleet, &build_request_bodies(stored_count..next_count, 4000, 1));
            stored_count = next_count;
        }
        fleet.machine.run_sql("VACUUM ANALYZE");
        let time_request =
            |_| (Instant::now(), fleet.call_api("workloads/w/best", None)).0.elapsed().as_secs_f64() * 1e3;
        let latencies_ms = (0..3000).map(time_request).collect_vec();
        let median = stats::compute_quantile(&latencies_ms, 0.5);
        let p99 = stats::compute_quantile(&latencies_ms, 0.99);
        println!("best, {target_count} measurements: median {median:.2} ms, p99 {p99:.2} ms");
    }
}
