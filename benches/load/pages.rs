//! This benchmark measures the latency of each dashboard page and each read route with a million measurements.

use std::time::Instant;

use benchfleet_shared::stats;
use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use uuid::Uuid;

use crate::{
    harness::{ADMIN_TOKEN, Fleet},
    records::{build_batches, push_batches},
};

const PAGE_PATHS: &str = "/ /fleet /findings /workloads /runs /runs/1 /workloads/sweep /workloads/sweep/portfolio \
    /workloads/sweep/parameters /workloads/sweep/history /workloads/nightly /workloads/nightly/history /metrics";
const API_ROUTES: &str = "devices workloads findings runs/1/report workloads/sweep/best workloads/sweep/portfolio?n=4 \
    workloads/sweep/history workloads/sweep/table?limit=40 workloads/nightly/table?limit=40&sort=-measured_at \
    workloads/sweep/export?format=header comparison?a=night=1&b=night=99 openapi.json";

/// Half of the measurements are a sweep of 5,000 descriptors on 100 cells. The other half are 100 nights of five
/// problems on 1,000 GPUs.
pub fn benchmark_pages() {
    let fleet = Fleet::start("");
    let mut rng = SmallRng::seed_from_u64(1);
    let format_record = |workload: &str, gpu: usize, n: usize, k: usize, night: usize, total_ns: usize| {
        let id = Uuid::now_v7();
        let measured_at = jiff::Timestamp::from_second(1_750_000_000 + night as i64 * 86_400).unwrap();
        let device = format!(r#"{{"node":"n{}","id":"GPU-{}","class":"class {}"}}"#, gpu / 8, gpu % 8, gpu / 250);
        let values =
            format!(r#""params":{{"A":{},"B":{},"C":{}}},"problem":{{"n":{n}}}"#, k % 10, k / 10 % 10, k / 100);
        let other_fields = format!(
            r#""measured_at":"{measured_at}","labels":{{"night":"{night}"}},"samples":[{{"total_ns":{total_ns}}}]"#
        );
        format!(r#"{{"id":"{id}","workload":"{workload}",{values},"device":{device},{other_fields}}}"#)
    };
    let sweep = itertools::iproduct!(0..4, 0..25, 0..5000);
    push_batches(
        &fleet,
        &build_batches(
            sweep.map(|(class, n, k)| format_record("sweep", 250 * class, n, k, 0, rng.random_range(1000..9000))),
        ),
    );
    let nightly = itertools::iproduct!(0..100, 0..1000, 0..5).map(|(night, gpu, n)| {
        let base_time = if night > 60 && (n == 0 || gpu % 97 == 0) { 1100 } else { 1000 };
        format_record("nightly", gpu, n, 0, night, base_time * rng.random_range(985..1015))
    });
    push_batches(&fleet, &build_batches(nightly));
    let agent = fleet.start_agent("a");
    fleet.machine.write_square_workload(&["none"], &[0, 1]).run_json("run square.toml");
    drop(agent);
    let start_time = Instant::now();
    fleet.call_api("findings", None);
    println!("the first findings: {:.1?}", start_time.elapsed());
    fleet.machine.run_sql("VACUUM ANALYZE");
    for path in PAGE_PATHS
        .split_whitespace()
        .map(String::from)
        .chain(API_ROUTES.split_whitespace().map(|route| format!("/api/v1/{route}")))
    {
        let fetch_body = || {
            fleet
                .http_client
                .get(format!("{}{path}", fleet.url))
                .bearer_auth(ADMIN_TOKEN)
                .send()?
                .error_for_status()?
                .bytes()
        };
        let latencies_ms =
            (0..7).map(|_| (Instant::now(), fetch_body().unwrap()).0.elapsed().as_secs_f64() * 1e3).collect_vec();
        println!(
            "{path}: median {:.0} ms, at most {:.0}",
            stats::compute_median(&latencies_ms),
            stats::compute_quantile(&latencies_ms, 1.0)
        );
    }
}
