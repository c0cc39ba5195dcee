//! `import`: stores another tool's results.

use anyhow::Result;
use benchfleet_formats as formats;
use benchfleet_shared::{
    api::{PushRequest, PushResponse},
    client::Client,
    validation::check_measurement,
};
use itertools::Itertools;

use crate::{
    UsageError,
    args::{GlobalArgs, ImportArgs},
    show,
};

/// The maximum number of samples in one request, which keeps its size far below the coordinator's limit.
const MAX_SAMPLES_PER_REQUEST: usize = 200_000;

pub async fn import_results(
    global: &GlobalArgs,
    client: &Client,
    ImportArgs { file, workload, device_class, problem }: ImportArgs,
) -> Result<()> {
    let build_file_error = |cause: &dyn std::fmt::Display| UsageError(format!("{}: {cause}", file.display()));
    let mut results = formats::read_file(&file).map_err(|error| build_file_error(&error))?;
    results.problem = problem.unwrap_or(results.problem);
    let measurements = results
        .into_measurements(&workload, &global.resolve_track(), device_class.as_deref())
        .map_err(|error| build_file_error(&error))?;
    // Validate all measurements before sending any, so that an invalid file is never partially stored.
    for (number, measurement) in (1..).zip(&measurements) {
        check_measurement(measurement, jiff::Timestamp::now())
            .map_err(|error| build_file_error(&format!("result {number}: {error}")))?;
    }
    let class = measurements.iter().map(|measurement| &measurement.device.class).unique().join(" and ");
    let max_sample_count = measurements.iter().map(|measurement| measurement.samples.len()).max().unwrap_or(0);
    let batches = measurements.into_iter().chunks((MAX_SAMPLES_PER_REQUEST / (max_sample_count + 20)).max(1));
    let mut total = PushResponse::default();
    for push in batches.into_iter().map(|batch| PushRequest { measurements: batch.collect() }).collect_vec() {
        let PushResponse { stored, duplicates } = client.push_measurements(&push).await?;
        total = PushResponse { stored: total.stored + stored, duplicates: total.duplicates + duplicates };
    }
    show::print_output(global, &total, |total| {
        format!("Stored {} results for {class}; {} were duplicates.", total.stored, total.duplicates)
    })
}
