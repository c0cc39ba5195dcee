//! This benchmark measures change detection after one more night of measurements for 100,000 series.

use std::time::Instant;

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use uuid::Uuid;

use crate::{harness::Fleet, records::push_batches};

const SERIES_COUNT: usize = 100_000;
/// The detector keeps this many points for each series, so later nights have the same cost.
const NIGHT_COUNT: i64 = 64;

pub fn benchmark_findings() {
    let fleet = Fleet::start("");
    let mut rng = SmallRng::seed_from_u64(1);
    for night in 0..NIGHT_COUNT + 2 {
        let measured_at = jiff::Timestamp::from_second(1_750_000_000 + night * 86_400).unwrap();
        let format_record = |series_index: usize| {
            let id = Uuid::now_v7();
            let node = series_index % 4;
            let tile = series_index / 4 % 100;
            let n = series_index / 400;
            let total_ns = rng.random_range(985_000..1_015_000)
                * if night >= NIGHT_COUNT - 1 && series_index < 400 { 2 } else { 1 };
            let device = format!(r#""device":{{"node":"n{node}","id":"0","class":"c"}},"measured_at":"{measured_at}""#);
            let values = format!(r#""params":{{"TILE":{tile}}},"problem":{{"n":{n}}}"#);
            format!(r#"{{"id":"{id}","workload":"w",{values},{device},"samples":[{{"total_ns":{total_ns}}}]}}"#)
        };
        push_batches(&fleet, &crate::records::build_batches((0..SERIES_COUNT).map(format_record)));
        if night >= NIGHT_COUNT - 1 {
            let start_time = Instant::now();
            fleet.call_api("workloads/w/best", None);
            let picks_latency = start_time.elapsed();
            let finding_count = fleet.call_api("findings", None)["findings"].as_array().unwrap().len();
            println!(
                "night {}: picks after {picks_latency:.1?}, {finding_count} findings after {:.1?}",
                night + 1,
                start_time.elapsed()
            );
        }
    }
    println!(
        "{SERIES_COUNT} series: the coordinator's peak memory was {:.0} MB",
        crate::read_memory_megabytes(fleet.coordinator_process.as_ref().unwrap(), "VmHWM")
    );
}
